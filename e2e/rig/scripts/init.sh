#!/bin/sh
# Process 1 of new namespaces. Prints its id as seen from outside, then lives until stdin closes.
set -e
read -r outer_pid _ </proc/self/stat
mount -t proc proc /proc
ip link set lo up
echo "$outer_pid"
# A shell that waits for a child also reaps orphans, so `cat` must not be the last command.
cat >/dev/null
exit 0
