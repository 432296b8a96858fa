#!/bin/sh
# Packs an adm binary as a tarball and a Debian package. Arguments: the binary, and the directory to put them in.
set -eu
umask 022
adm=$(realpath "$1") out=$(realpath -m "$2")
cd "$(dirname "$0")/.."
version=$("$adm" --version | cut -d ' ' -f 2)
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
usr=$work/root/usr
share=$usr/share

install -D "$adm" "$usr/bin/adm"
install -D -m 644 packaging/adm.service "$usr/lib/systemd/system/adm.service"
mkdir -p "$out" "$share/doc/adm" "$share/bash-completion/completions" "$share/zsh/vendor-completions" "$share/fish/vendor_completions.d"
"$adm" completions bash >"$share/bash-completion/completions/adm"
"$adm" completions zsh >"$share/zsh/vendor-completions/_adm"
"$adm" completions fish >"$share/fish/vendor_completions.d/adm.fish"
"$adm" man --out "$share/man/man1" >/dev/null
gzip -n "$share"/man/man1/*
cp -r README.md CHANGELOG.md docs manifests contrib "$share/doc/adm/"
cp LICENSE "$share/doc/adm/copyright"
tar -czf "$out/adm-$version-$(uname -m).tar.gz" --owner=0 --group=0 -C "$usr" --transform "s,^\.,adm-$version," .

# dpkg-shlibdeps insists on a source package's control file.
mkdir -p "$work/debian" "$work/root/DEBIAN" "$work/root/etc/adm/manifests"
touch "$work/debian/control"
libraries=$(cd "$work" && dpkg-shlibdeps -O "$usr/bin/adm")
cat >"$work/root/DEBIAN/control" <<END
Package: adm
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The adm project
Section: admin
Priority: optional
Depends: ${libraries#shlibs:Depends=}, openssh-client, passwd
Suggests: git
Description: operator for CubeFS that needs only SSH and Docker
 adm deploys, repairs, scales and upgrades a CubeFS cluster from a folder of YAML.
END
for script in postinst prerm; do
    install "packaging/$script.sh" "$work/root/DEBIAN/$script"
done
dpkg-deb --root-owner-group -Zgzip --build "$work/root" "$out"
