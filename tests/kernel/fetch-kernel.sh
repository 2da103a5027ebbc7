#!/bin/sh
# fetch-kernel.sh SERIES FOLDER
# Unpacks Debian's current cloud kernel of a series, and its headers. Nothing is installed.
set -eu

# The release's own series is not in the names of its packages.
flavour=$1-cloud-amd64
[ "$1" != 6.1 ] || flavour=cloud-amd64

dependencies() {
	apt-cache depends "$@" | awk '$1 == "Depends:" && $2 ~ /^linux-(image|headers|kbuild)/ { print $2 }'
}

download() {
	packages=$(dependencies "linux-image-$flavour" "linux-headers-$flavour")
	# shellcheck disable=SC2046,SC2086 # one word per package
	[ -n "$packages" ] &&
		apt-get -qq -o APT::Sandbox::User=root download $packages $(dependencies $packages)
}

rm -rf "$2"
mkdir -p "$2"
cd "$2"
if ! download; then
	# The lists are missing, or name a kernel that has since been replaced.
	if [ "$(id -u)" -eq 0 ]; then apt-get -qq update; else sudo apt-get -qq update; fi
	download
fi
for package in *.deb; do
	dpkg-deb -x "$package" .
	rm "$package"
done

# The headers expect to be in /usr/src.
headers=$(echo usr/src/linux-headers-*-cloud-amd64)
sed -i "s|/usr/src|$PWD/usr/src|" "$headers/Makefile"
ln -s "$headers" headers
cp boot/vmlinuz-* vmlinuz
