# shellcheck shell=sh
# Takes or renews the lease in a directory, on this host's clock, and prints a verdict after a NUL.
# Arguments: the directory, the holder, its name, when its state was born, the lease's seconds, and `force` or nothing.
set -eu
directory=$1 holder=$2 name=$3 born=$4 seconds=$5 force=$6
mkdir -p "$directory"
cd "$directory"
exec 9<.
flock 9
now=$(date +%s)

field() {
    [ ! -f ADM-LEASE ] || sed -n "s/^$1=//p" ADM-LEASE
}

rival=$(field holder) rival_born=$(field born) until=$(field until)
if [ -n "$rival" ] && [ "$rival" != "$holder" ] && [ -z "$force" ]; then
    if [ "$rival_born" -gt "$born" ]; then
        printf '\000outdated 0 %s' "$(field name)"
        exit
    fi
    # A lease that ends later than a new one would was written before the clock was set back.
    if [ "$until" -gt "$now" ] && [ "$until" -le $((now + seconds)) ]; then
        printf '\000held %s %s' "$until" "$(field name)"
        exit
    fi
fi
printf 'adm-lease=1\nholder=%s\nborn=%s\nuntil=%s\nname=%s\n' "$holder" "$born" $((now + seconds)) "$name" >ADM-LEASE.new
mv -f ADM-LEASE.new ADM-LEASE
printf '\000granted 0 '
