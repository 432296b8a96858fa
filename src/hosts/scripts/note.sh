# shellcheck shell=sh
# Arguments: the line that marks a home as ours, the home, a file's name, and its text. With no text, the
# file is removed.
set -eu
if [ -z "$4" ]; then
    ! grep -qsxF "$1" "$2/ADM-MARK" || rm -f "$2/$3"
    exit 0
fi
if ! grep -qsxF "$1" "$2/ADM-MARK"; then
    echo "$2 does not carry this cluster's mark" >&2
    exit 1
fi
printf '%s' "$4" >"$2/$3.$$"
sync "$2/$3.$$"
mv -f "$2/$3.$$" "$2/$3"
sync "$2"
