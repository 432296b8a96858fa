# shellcheck shell=sh
# Erases what a cluster has moved aside in one directory, and reports what lies aside there without any mark.
# Arguments: the cluster's UUID, and the directory.
set -eu
for aside in "$2"/.adm-aside-*; do
    [ -d "$aside" ] || continue
    [ -e "$aside/ADM-MARK" ] || printf 'adm: %s\n' "$aside"
    grep -qsxF "cluster=$1" "$aside/ADM-MARK" || continue
    # The mark goes last, so that an erasure which is cut off can be repeated.
    find "$aside" -mindepth 1 -maxdepth 1 ! -name ADM-MARK -exec rm -rf {} +
    rm -r "$aside"
done
