# shellcheck shell=sh
# Copies a running master's store and raft log as they were at one moment, which is what a power cut would leave.
# Arguments: the directory to fill, the store, and the raft log's directory.
set -euf
stage=$1 store=$2 wal=$3
newline='
'
IFS=$newline

# A line for each file: what tells one state of it from another, `|`, and its name in the copy.
list() {
    cd "$2" && find . -type f ! -name 'ADM-MARK*' ! -name 'LOG*' ! -path './logs/*' ! -path './.adm-aside-*' \
        -exec stat -c "%i %s %y|$1/%n" {} +
}

rm -rf "$stage"
mkdir -m 700 "$stage" "$stage/store" "$stage/wal"
needed=$(du -sk "$store" "$wal" | awk '{ sum += $1 } END { print sum + 262144 }')
[ "$(df -Pk "$stage" | awk 'END { print $4 }')" -gt "$needed" ] || { echo "$stage needs $needed KiB free" >&2 && exit 1; }
copied='' tries=0
# When two listings agree, no file has changed since the first, and each was copied after that.
while :; do
    listing=$(list store "$store" && list wal "$wal") || listing=$copied$newline
    [ -z "$copied" ] || [ "$listing" != "$copied" ] || break
    tries=$((tries + 1))
    [ "$tries" -le 500 ] || { echo "its files never stood still" >&2 && exit 1; }
    whole=
    for line in $listing; do
        name=${line#*|}
        case $newline$copied$newline in
        *"$newline$line$newline"*) ;;
        *)
            case $name in store/*) from=$store ;; *) from=$wal ;; esac
            mkdir -p "$stage/${name%/*}"
            # One that has vanished meanwhile is not in the next listing.
            cp -p "$from/${name#*/}" "$stage/$name" || if [ -e "$from/${name#*/}" ]; then exit 1; else continue; fi
            ;;
        esac
        whole=$whole${whole:+$newline}$line
    done
    copied=$whole
done

for part in store wal; do
    for line in $(list "$part" "$stage/$part"); do
        case $copied$newline in *"|${line#*|}$newline"*) ;; *) rm "$stage/${line#*|}" ;; esac
    done
done
[ -e "$stage/store/CURRENT" ] || { echo "$store holds no store" >&2 && exit 1; }
