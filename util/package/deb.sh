#!/bin/sh
# Makes a Debian package of a tree that 'make install PREFIX=/usr' has filled.
# usage: deb.sh TREE VERSION OUTPUT-DIRECTORY [LIBRARY THAT IT LOADS...]
set -eu

tree=$(realpath "$1")
version=$2
output=$(realpath "$3")
shift 3

install -D -m 644 LICENSE "$tree/usr/share/doc/itrace/copyright"
gzip -9n "$tree"/usr/share/man/man1/*.1
binaries=$(cd "$tree" && find usr/bin usr/lib -type f \( -name itrace -o -name '*.so*' \))
cd "$tree"
# shellcheck disable=SC2086 # the names have no spaces
strip --strip-unneeded $binaries

# dpkg-shlibdeps insists on a source package around it.
mkdir debian DEBIAN
touch debian/control
# shellcheck disable=SC2086
libraries=$(dpkg-shlibdeps -O --warnings=0 $binaries | sed 's/^shlibs:Depends=//')
rm -r debian

# These are loaded at their first use, so dpkg-shlibdeps does not see them.
for library in "$@"; do
	file=$(realpath "$("${CC:-cc}" -print-file-name="$library")")
	libraries="$libraries, $(dpkg-query --search "*/${file##*/}" | cut -d: -f1 | head -n 1)"
done

echo 'activate-noawait ldconfig' >DEBIAN/triggers
cat >DEBIAN/control <<END
Package: itrace
Version: $version
Architecture: $(dpkg --print-architecture)
Maintainer: The itrace authors
Section: devel
Priority: optional
Installed-Size: $(du -sk usr | cut -f1)
Depends: $libraries
Suggests: libdebuginfod1, linux-perf, qemu-user
Description: record and decode Intel PT and Arm CoreSight instruction traces
 itrace records every instruction that a program runs, with trace hardware or
 with a software trace unit, and reports exactly where they went. It reads and
 writes the perf.data files of perf.
END
chmod -R go-w,a+rX .
dpkg-deb --root-owner-group --build . "$output"
