# shellcheck shell=sh
# Arguments: the line that marks a directory as this instance's, a name for what is moved aside,
# a home to move whole or nothing, then directories whose contents move. Nothing is erased.
set -eu
owner=$1 aside=$2 home=$3
shift 3

# A place may be a mount point, so its contents move and it stays. The mark goes last.
for place; do
    grep -qsxF "$owner" "$place/ADM-MARK" || continue
    cd "$place"
    inner=$(find . -path './.adm-aside-*' -prune -o -name ADM-MARK ! -exec grep -qxF "$owner" {} \; -print)
    if [ -n "$inner" ]; then
        printf "%s holds another instance's directory: %s\n" "$place" "$inner" >&2
        exit 1
    fi
    mkdir -p "$aside"
    for entry in * .[!.]* ..?*; do
        case $entry in
        ADM-MARK | .adm-aside-* | lost+found) ;;
        *) if [ -e "$entry" ] || [ -L "$entry" ]; then mv -- "$entry" "$aside/"; fi ;;
        esac
    done
    mv ADM-MARK "$aside/"
done

if grep -qsxF "$owner" "$home/ADM-MARK" || { [ -d "$home" ] && [ ! -e "$home/ADM-MARK" ]; }; then
    mv "$home" "${home%/*}/$aside-${home##*/}"
fi
