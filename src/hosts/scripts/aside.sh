# shellcheck shell=sh
# Arguments: the cluster's UUID, the line that marks a directory as this instance's, a name for what is moved aside,
# a home to move whole or nothing, then directories whose contents move. Nothing is erased.
set -eu
cluster=$1 owner=$2 aside=$3 home=$4
shift 4

# A place may be a mount point, so its contents move and it stays. The mark goes last.
for place; do
    grep -qsxF "$owner" "$place/ADM-MARK" || continue
    cd "$place"
    inner=$(find . -path './.adm-aside-*' -prune -o -name ADM-MARK ! -exec grep -qxF "$owner" {} \; -print)
    if [ -n "$inner" ]; then
        printf "%s holds another instance's directory: %s\n" "$place" "$inner" >&2
        exit 1
    fi
    [ -d "$aside" ] || mkdir -m 700 "$aside"
    for entry in * .[!.]* ..?*; do
        case $entry in
        ADM-MARK | .adm-aside-* | lost+found) ;;
        *) if [ -e "$entry" ] || [ -L "$entry" ]; then mv -- "$entry" "$aside/"; fi ;;
        esac
    done
    mv ADM-MARK "$aside/"
done

if grep -qsxF "$owner" "$home/ADM-MARK" || { [ -d "$home" ] && [ ! -e "$home/ADM-MARK" ]; }; then
    moved=${home%/*}/$aside-${home##*/}
    mv "$home" "$moved"
    # Without a mark it could never be erased.
    [ -e "$moved/ADM-MARK" ] || printf 'cluster=%s\n%s\n' "$cluster" "$owner" >"$moved/ADM-MARK"
fi
