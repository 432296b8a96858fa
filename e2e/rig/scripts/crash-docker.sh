#!/bin/sh
# Does to a test host's Docker what a power cut does. /proc shows this host's processes only.
set -eu
: "${HOST_CGROUP:?}"

kill -KILL "$(cat /run/docker.pid)"
while :; do
    survivors=$(
        {
            grep -lsxE 'dockerd|containerd|containerd-shim|runc' /proc/[0-9]*/comm || true
            grep -lsF "/$HOST_CGROUP/" /proc/[0-9]*/cgroup || true
        } | cut -d / -f 3
    )
    [ -n "$survivors" ] || break
    for pid in $survivors; do
        kill -KILL "$pid" 2>/dev/null || true
    done
    sleep 0.05
done

# Mounts inherited from the real machine are listed too, but lie hidden and cannot be unmounted.
cut -d ' ' -f 2 /proc/mounts | grep -E '^/(var/lib|run)/docker/' | sort -r |
    while read -r mount_point; do
        umount --lazy "$mount_point" 2>/dev/null || true
    done
rm -rf /run/docker /run/docker.pid /run/docker.sock /run/containerd
