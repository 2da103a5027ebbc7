#!/bin/bash
# Follows the README in a fresh Debian 13. It runs as root, in a copy of the checkout.
set -euo pipefail

fail() {
	echo "test-debian13: $1" >&2
	exit 1
}

step() {
	echo "== $1 (at $SECONDS s)"
}

# Shows a command's output, and keeps it for expect().
keep() {
	"$@" 2>&1 | tee /tmp/output
}

expect() {
	grep -Eq "$1" /tmp/output || fail "no line of the output matches '$1'"
}

expect_exact_histogram() {
	expect "^Recorded +intel_pt.*, $1"
	expect '^Counted .* exact'
	expect '^ *[0-9.]+% +[0-9.]+% '
}

expect_names() {
	expect '^ *[0-9.]+% .* [A-Za-z_][A-Za-z_0-9.]*\+0x'
}

readme_example() {
	awk -v wanted="$1" '/^```/ { inside = $0 == "```sh" && ++count == wanted; next } inside' README.md
}

as_a_user() {
	setpriv --reuid reader --regid reader --clear-groups env -i -C /home/reader HOME=/home/reader \
		PATH=/usr/local/bin:/usr/bin bash -e -c "$1"
}

grep -qx 'VERSION_ID="13"' /etc/os-release || fail "this is not Debian 13"
export WERROR=1

step "make setup demo"
keep make -s setup demo
expect_exact_histogram full
expect_exact_histogram snapshot
expect_names

step "the README's examples, without privileges and without QEMU"
make -s install
if compgen -c qemu-; then
	fail "QEMU is installed"
fi
useradd --create-home --user-group reader
keep as_a_user "$(readme_example 1)"
expect_exact_histogram full
expect_names
keep as_a_user "$(readme_example 2)"
expect_exact_histogram snapshot
make -s uninstall

step "make setup test"
echo "needs QEMU's plugins" >>tests/expected-skips.txt
[ -n "${ITRACE_CORPUS-}" ] || echo "ITRACE_CORPUS does not name" >>tests/expected-skips.txt
ITRACE_STRICT_SKIPS=1 make -s setup test
