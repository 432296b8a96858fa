#!/bin/sh
# Joins standard input and output to a TCP port. Arguments: the address, the port, and a line to print first.
# With bash, that line means that the port has answered.
if command -v bash >/dev/null; then
    # sshd sends end-of-file once nothing holds standard output or error, so only the reader keeps one.
    # shellcheck disable=SC2016
    exec bash -c '
        exec 3<>"/dev/tcp/$1/$2" || exit
        echo "$3"
        exec 2>/dev/null
        cat <&3 &
        exec >/dev/null
        cat >&3
        kill %1' bash "$@"
elif command -v socat >/dev/null; then
    echo "$3"
    exec socat - "TCP:$1:$2"
elif command -v nc >/dev/null; then
    echo "$3"
    exec nc "$1" "$2"
fi
echo 'the host has none of bash, socat and nc' >&2
exit 127
