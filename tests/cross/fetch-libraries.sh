#!/bin/sh
# fetch-libraries.sh FOLDER PACKAGE...
# Unpacks Debian's arm64 builds of the packages, with all that they need. Nothing is installed, and
# the lists of packages are kept apart from the system's.
set -eu

rm -rf "$1"
mkdir -p "$1/apt/lists/partial" "$1/apt/archives/partial"
cd "$1"
shift
: >apt/status

apt_arm64() {
	apt-get -qq -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root \
		-o Dir::State="$PWD/apt" -o Dir::State::status="$PWD/apt/status" -o Dir::Cache="$PWD/apt" \
		-o Acquire::Languages=none -o Debug::NoLocking=true "$@"
}

apt_arm64 update
apt_arm64 install --download-only --no-install-recommends --yes "$@"
# The cross compiler has its own files for linking with libc.
rm -f apt/archives/libc6-dev_*.deb
for package in apt/archives/*.deb; do
	dpkg-deb -x "$package" .
done
rm -r apt

# Links with absolute targets must stay inside the folder.
find . -type l -lname '/*' | while read -r link; do
	ln -rsfn ".$(readlink "$link")" "$link"
done
touch fetched
