#!/bin/sh
# Debian has a user and a group called adm already.
set -eu
if [ "$1" = configure ]; then
    getent passwd adm-operator >/dev/null ||
        useradd --system --user-group --create-home --home-dir /var/lib/adm --shell /usr/sbin/nologin adm-operator
    if [ -d /run/systemd/system ]; then
        systemctl daemon-reload
        systemctl try-restart adm.service
    fi
fi
