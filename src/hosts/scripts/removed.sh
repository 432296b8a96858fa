# shellcheck shell=sh
# Arguments: the line that marks a directory as this instance's, then directories whose marks are to say `removed`.
set -eu
owner=$1
shift
for directory; do
    grep -qsxF "$owner" "$directory/ADM-MARK" || continue
    cd "$directory"
    grep -q '^removed=' ADM-MARK && continue
    { cat ADM-MARK && date -u +removed=%Y-%m-%dT%H:%M:%SZ; } >ADM-MARK.$$
    sync ADM-MARK.$$
    mv -f ADM-MARK.$$ ADM-MARK
    sync .
done
