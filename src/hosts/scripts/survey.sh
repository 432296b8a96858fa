# shellcheck shell=sh
# Lists each directory given, and prints adm's files in it, as NUL-terminated pairs of tag and value.
# One that ends in a slash also stands for every marked directory in it.
list() {
    printf 'directory\000%s\000' "$1"
    [ -e "$1" ] || return 0
    if [ ! -r "$1" ] || ! cd "$1" 2>/dev/null; then
        printf 'unreadable\000\000'
        return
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
}

printf '\000'
for directory; do
    list "${directory%/}"
    [ "$directory" != "${directory%/}" ] || continue
    for mark in "$directory"*/ADM-MARK; do
        [ ! -f "$mark" ] || list "${mark%/*}"
    done
done
printf 'end\000\000'
