#!/bin/sh
# Brings up the playground on the CubeFS image given, or on the stand-in if that cannot be had.
set -eu
image=${1:-cubefs/cfs-server:v3.5.3}
adm=${CARGO_TARGET_DIR:-target}/debug/adm

if "$adm" get cluster/playground >/dev/null 2>&1; then
    "$adm" playground up
else
    if ! docker image inspect "$image" >/dev/null 2>&1 && ! docker pull "$image"; then
        echo "$image is not here and cannot be pulled, so the demo uses adm's stand-in for it." >&2
        image=$(cargo run --quiet --locked --package adm-rig --example stand-in-image)
    fi
    "$adm" playground up --image "$image"
fi

echo "Here, \`adm\` is $adm."
if "$adm" get instances -o wide | grep -q adm-stand-in; then
    echo
    echo "THIS CLUSTER IS SIMULATED. Its servers are test doubles, not CubeFS: it stores nothing that you can rely on."
fi
