#!/bin/sh
# Adds a user to a test host, who logs in with root's key. The account files are mounted over
# the real machine's, which never change.
set -eu
: "${USER_NAME:?}" "${USER_RIGHTS:?}"

accounts=/run/accounts
if [ ! -d $accounts ]; then
    mkdir -m 755 $accounts
    cp /etc/passwd /etc/group $accounts
    (umask 077 && echo 'root:*:::::::' >$accounts/shadow)
    (umask 337 && echo 'Defaults !fqdn' >$accounts/sudoers)
    for file in passwd group shadow sudoers; do
        mount --bind $accounts/$file /etc/$file
    done
fi

id=$((61000 + $(wc -l <$accounts/passwd)))
home=/run/home/$USER_NAME
group=$id
case $USER_RIGHTS in
Sudo) echo "$USER_NAME ALL=(ALL) NOPASSWD: ALL" >>$accounts/sudoers ;;
Docker) group=$(stat -c %g /run/docker.sock) ;;
esac
echo "$USER_NAME:x:$id:$group::$home:/bin/sh" >>$accounts/passwd
echo "$USER_NAME:*:::::::" >>$accounts/shadow
install -d -o "$id" "$home" "$home/.ssh"
install -m 600 -o "$id" /root/.ssh/authorized_keys "$home/.ssh"
