#!/bin/sh
# The cluster runs on, and its state in /var/lib/adm is kept.
set -eu
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
    systemctl disable --now adm.service
fi
