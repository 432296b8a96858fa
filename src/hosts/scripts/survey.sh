# shellcheck shell=sh
# Lists each directory given, and prints adm's files in it, as NUL-terminated pairs of tag and value.
printf '\000'
for directory; do
    printf 'directory\000%s\000' "$directory"
    [ -e "$directory" ] || continue
    if [ ! -r "$directory" ] || ! cd "$directory" 2>/dev/null; then
        printf 'unreadable\000\000'
        continue
    fi
    for entry in * .[!.]* ..?*; do
        [ -e "$entry" ] || [ -L "$entry" ] || continue
        printf 'entry\000%s\000' "$entry"
    done
    for file in ADM-MARK config.json started.json masked; do
        [ -f "$file" ] || continue
        printf '%s\000' "$file"
        tr -d '\000' <"$file"
        printf '\000'
    done
done
printf 'end\000\000'
