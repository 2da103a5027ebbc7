#!/bin/sh
# Installs the Debian packages that the given make goals need, where they are missing. On other
# systems it checks for the libraries. A package that has two names is written OLD|NEW.
set -eu

packages="gcc make libc6-dev libdw-dev libelf-dev libzstd-dev zlib1g-dev libzydis-dev
	libtraceevent-dev libarchive-dev liblzma-dev libcapstone-dev libiberty-dev libopencsd-dev
	libncurses-dev lowdown"
tests="g++ binutils libcmocka-dev libipt-dev linux-perf python3-pytest python3-pytest-xdist sqlite3
	libc6-dbg tmux zstd valgrind gcc-aarch64-linux-gnu libc6-dev-arm64-cross
	pkgconf libdebuginfod1|libdebuginfod1t64 graphviz parallel strace g++-aarch64-linux-gnu
	golang-go musl-tools gdb xz-utils"

# What cannot be done without, as LIBRARY:HEADER.
libraries="dw:elfutils/libdw.h elf:gelf.h zstd:zstd.h z:zlib.h Zydis:Zydis/Zydis.h
	traceevent:traceevent/event-parse.h archive:archive.h lzma:lzma.h ncursesw:curses.h"
test_libraries="cmocka:cmocka.h ipt:intel-pt.h"

uses_emulated_unit=false

add_needs_of() {
	case $1 in
	test-debian13) ;;
	test* | bench | lint*)
		packages="$packages $tests"
		libraries="$libraries $test_libraries"
		command -v rustc >/dev/null || packages="$packages rustc"
		;;
	esac
	case $1 in
	test-sanitizers | test-races) packages="$packages clang libclang-rt-dev" ;;
	lint*) packages="$packages clang clang-format clang-tidy flake8 shellcheck" ;;
	esac
	case $1 in
	test | test-scenario | test-sanitizers | test-races | test-interop | bench)
		uses_emulated_unit=true
		;;
	demo | test-browser | test-install)
		[ "$(uname -m)" = x86_64 ] || uses_emulated_unit=true
		;;
	esac
	# A goal with needs of its own lists them in tests/FOLDER/GOAL.packages.
	for list in "$(dirname "$0")"/*/"$1".packages; do
		if [ -f "$list" ]; then
			packages="$packages $(cat "$list")"
		fi
	done
}

each_once() {
	# shellcheck disable=SC2086 # one word per item
	printf '%s\n' $1 | awk '!seen[$0]++'
}

# CC and the flags may be several words.
# shellcheck disable=SC2086
compiler_finds() {
	${CC:-cc} ${CPPFLAGS-} ${LDFLAGS-} -include stdint.h -include stddef.h -include stdarg.h \
		-include setjmp.h -include "$2" -o "$scratch/probe" "$scratch/probe.c" "-l$1" 2>/dev/null
}

check_libraries() {
	scratch=$(mktemp -d)
	trap 'rm -rf "$scratch"' EXIT
	echo 'int main(void) { return 0; }' >"$scratch/probe.c"
	if ! compiler_finds c stdio.h; then
		echo "setup: ${CC:-cc} cannot build a program; install a C compiler and libc's headers" >&2
		exit 1
	fi
	missing=
	for library in $(each_once "$libraries"); do
		if ! compiler_finds "${library%:*}" "${library#*:}"; then
			missing="$missing lib${library%:*} (${library#*:})"
		fi
	done
	if [ -n "$missing" ]; then
		echo "setup: this is not Debian; install the development files of:$missing" >&2
		exit 1
	fi
	echo "setup: this is not Debian, so nothing is installed; the required libraries are there"
}

is_installed() {
	case $installed in
	*" $1 "*) ;;
	*) return 1 ;;
	esac
}

apt_shows() {
	apt-cache show --no-all-versions "$1" 2>/dev/null | grep -q "$2"
}

# A static qemu-user, as Debian 13's is, cannot load the emulated unit's plugin.
qemu_is_static() {
	apt_shows qemu-user '^Package: ' && ! apt_shows qemu-user '^Depends:.*libc6'
}

find_missing() {
	missing=
	for package in $(each_once "$packages"); do
		old=${package%|*} new=${package#*|}
		if is_installed "$old" || is_installed "$new"; then
			continue
		elif [ "$old" != "$new" ] && apt_shows "$old" "^Package: $old\$"; then
			missing="$missing $old"
		else
			missing="$missing $new"
		fi
	done
	if $uses_emulated_unit && ! is_installed qemu-user && ! qemu_is_static; then
		missing="$missing qemu-user"
	fi
}

install_packages() {
	installed=$(dpkg-query -W -f '${Package} ${Status}\n' | awk '/ok installed/ { printf " %s ", $1 }')
	find_missing
	[ -n "$missing" ] || return 0
	as_root=
	[ "$(id -u)" -eq 0 ] || as_root=sudo
	$as_root apt-get update -qq
	# Only now does apt know what this release has.
	find_missing
	[ -n "$missing" ] || return 0
	echo "setup: installing$missing"
	# shellcheck disable=SC2086 # one word per package
	$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
}

for goal in "$@"; do
	add_needs_of "$goal"
done

if command -v dpkg-query >/dev/null && command -v apt-get >/dev/null; then
	install_packages
else
	check_libraries
fi
