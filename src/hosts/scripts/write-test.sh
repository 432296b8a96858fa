# shellcheck shell=sh
# Argument: a live mount. Writes, syncs and removes a file there. A mount that is full, or not this user's, passes.
export LC_ALL=C
file=$1/.adm-smoke-$$
said=$(timeout -s KILL 10 dd if=/dev/zero of="$file" bs=4096 count=1 conv=fsync 2>&1)
status=$?
timeout -s KILL 3 rm -f "$file" 2>/dev/null
case $status:$said in
0:* | *'Permission denied'* | *'not permitted'* | *'No space left'* | *'uota exceeded'*) exit 0 ;;
esac
printf '%s\n' "${said:-it does not answer}" | head -n 1 >&2
exit 1
