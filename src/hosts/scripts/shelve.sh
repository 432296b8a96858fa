# shellcheck shell=sh
# Moves partitions out of a stopped node's sight. Nothing is erased.
# Arguments: the line that marks a directory as this instance's, the partitions' ids, then its directories.
set -eu
owner=$1 ids=$2 aside=.adm-aside-newer-$(date -u +%Y%m%dT%H%M%SZ)
shift 2
for place; do
    grep -qsxF "$owner" "$place/ADM-MARK" || continue
    for id in $ids; do
        for partition in "$place/datapartition_$id"_* "$place/partition_$id"; do
            [ ! -e "$partition" ] || { mkdir -p "$place/$aside" && mv "$partition" "$place/$aside/"; }
        done
    done
done
