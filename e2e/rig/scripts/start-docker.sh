#!/bin/sh
# Starts a test host's Docker daemon. It picks overlay2 where the file system allows that.
set -eu
: "${HOST_CGROUP:?}"

setsid --fork dockerd --bridge none --iptables=false --ip-forward=false \
    --exec-opt native.cgroupdriver=cgroupfs --cgroup-parent "/$HOST_CGROUP" \
    </dev/null >>/var/log/dockerd.log 2>&1
