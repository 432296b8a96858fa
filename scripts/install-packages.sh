#!/bin/sh
# Installs Debian packages, as root. Tests start their own Prometheus, so its package leaves no service behind.
set -eu
export DEBIAN_FRONTEND=noninteractive
apt-get update
apt-get install -y --no-install-recommends "$@"
case " $* " in
*" prometheus "*)
    if [ -d /run/systemd/system ]; then
        systemctl disable --now prometheus.service
    elif [ -x /etc/init.d/prometheus ]; then
        /etc/init.d/prometheus stop
        update-rc.d prometheus disable
    fi
    ;;
esac
