#!/bin/sh
# Installs the Debian packages that the given make goals need, where they are missing.
set -eu

packages="gcc make libc6-dev libdw-dev libelf-dev libzstd-dev zlib1g-dev libzydis-dev
	libtraceevent-dev libarchive-dev libcapstone-dev libiberty-dev libopencsd-dev qemu-user lowdown"
tests="g++ binutils libcmocka-dev libipt-dev linux-perf python3-pytest python3-pytest-xdist sqlite3
	libc6-dbg tmux zstd valgrind gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	pkgconf libdebuginfod1 graphviz parallel strace g++-aarch64-linux-gnu"

for goal in "$@"; do
	case $goal in
	test-sanitizers | test-races) packages="$packages $tests clang libclang-rt-14-dev" ;;
	test* | bench) packages="$packages $tests" ;;
	lint*) packages="$packages $tests clang clang-format clang-tidy flake8 shellcheck" ;;
	esac
	# A goal with needs of its own lists them in tests/FOLDER/GOAL.packages.
	for list in "$(dirname "$0")"/*/"$goal".packages; do
		if [ -f "$list" ]; then
			packages="$packages $(cat "$list")"
		fi
	done
done

if ! command -v dpkg-query >/dev/null; then
	echo "setup: this is not Debian; install the equivalents of: $packages" >&2
	exit 1
fi

missing=
for package in $packages; do
	if ! dpkg-query -W -f '${Status}\n' "$package" 2>/dev/null | grep -q 'ok installed'; then
		missing="$missing $package"
	fi
done
[ -n "$missing" ] || exit 0

echo "setup: installing$missing"
as_root=
[ "$(id -u)" -eq 0 ] || as_root=sudo
$as_root apt-get update -qq
# shellcheck disable=SC2086 # one word per package
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
