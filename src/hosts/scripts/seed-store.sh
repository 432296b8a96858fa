# shellcheck shell=sh
# Puts an unpacked backup in the directories of a master that has never run.
# Arguments: the directory that it was unpacked to, the store, and the raft log's directory.
set -eu
stage=$1
shift
[ -e "$stage/store/CURRENT" ] || { echo "the backup holds no store" >&2 && exit 1; }
for part in store wal; do
    # What an earlier try has left.
    for entry in "$1"/*; do
        case ${entry##*/} in ADM-MARK | lost+found) ;; *) rm -rf "$entry" ;; esac
    done
    cp -a "$stage/$part/." "$1/"
    shift
done
rm -rf "$stage"
sync
