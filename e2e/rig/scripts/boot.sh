#!/bin/sh
# Gives a test host its name and private directories, and starts sshd.
set -eu
: "${HOST_NAME:?}" "${HOST_DIR:?}" "${PUBLIC_KEY:?}"

hostname "$HOST_NAME"
for private in /root /etc/ssh /etc/docker /var/log /var/lib/docker /var/lib/cubefs /data; do
    mkdir -p "$HOST_DIR$private" "$private"
    mount --bind "$HOST_DIR$private" "$private"
done
mount -t tmpfs -o mode=755 tmpfs /run
# As under systemd. The mounts were made private first, so nothing reaches the real machine.
mount --make-rshared /

install -d -m 700 /root /root/.ssh
install -m 600 "$PUBLIC_KEY" /root/.ssh/authorized_keys
cp /usr/share/openssh/sshd_config /etc/ssh/
for type in ed25519 ecdsa; do
    ssh-keygen -q -t "$type" -N '' -C '' -f "/etc/ssh/ssh_host_${type}_key"
done
mkdir -m 755 /run/sshd
/usr/sbin/sshd -E /var/log/sshd.log
