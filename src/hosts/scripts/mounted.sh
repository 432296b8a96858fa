# shellcheck shell=sh
# Arguments: a mount point, and `users` or nothing. Prints, after a NUL, `absent`, `dead`, `hung` or `live`; and
# then, if asked, a line for each user of the mount.
export LC_ALL=C
path=$(readlink -f "${1%/*}")/${1##*/}
printf '\000'
escaped=$(printf '%s' "$path" | sed 's/ /\\040/g')
device=$(point=$escaped awk '$5 == ENVIRON["point"] { last = / - fuse/ ? $3 : "" } END { print last }' /proc/self/mountinfo)
[ -n "$device" ] || exec echo absent
if ! said=$(timeout -s KILL 3 stat -f "$path" 2>&1); then
    case $said in *'not connected'* | *'connection abort'*) exec echo dead ;; *) exec echo hung ;; esac
fi
echo live
[ -n "$2" ] || exit 0
[ "$(id -u)" = 0 ] || exec echo "users that only root can see"

# A private copy of the mount is another container's. Links are only read, so nothing waits for a file system.
pattern=$(printf '%s' "$path" | sed 's/[][*?]/\\&/g')
# In another namespace it has another id, and may have another path.
ids=$(cat /proc/[0-9]*/mountinfo 2>/dev/null | awk -v device="$device" '$3 == device && !seen[$1]++ { printf "%s|", $1 }')
inside="^[0-9]+ [0-9]+ $device "
{
    find /proc/[0-9]*/fdinfo -type f -exec grep -lE "^mnt_id:[[:space:]]+(${ids}none)\$" {} +
    # In another namespace the same path may lead somewhere else.
    find /proc/[0-9]*/cwd -maxdepth 0 \( -lname "$pattern" -o -lname "$pattern/*" \) | while read -r cwd; do
        grep -lE "$inside" "${cwd%/*}/mountinfo"
    done
    grep -lE "^[^ ]+ [^ ]+ [^ ]+ $(printf '%02x:%02x' "${device%:*}" "${device#*:}") " /proc/[0-9]*/maps
    grep -lE "${inside}[^ ]+ [^ ]+ [^ ]+ - " /proc/[0-9]*/mountinfo
} 2>/dev/null | cut -d / -f 3 | sort -un | head -n 20 | while read -r pid; do
    if name=$(cat "/proc/$pid/comm" 2>/dev/null); then printf '%s (pid %s)\n' "$name" "$pid"; fi
done
