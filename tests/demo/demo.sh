#!/bin/sh
# Records gzip in full, then takes a snapshot of another gzip as it runs, and prints the hot blocks
# of each. The argument is the itrace to use. Nothing is left behind.
set -eu

PATH=$(cd "$(dirname "$1")" && pwd):$PATH
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
trap 'exit 130' INT TERM
cd "$work"
# itrace copies the traced programs into the build-id cache under the home directory.
HOME=$work

title() {
	printf '\n== %s\n' "$1"
}

show() {
	printf '\n$ %s\n' "$*"
}

run() {
	show "$@"
	"$@"
}

# Copies the recorder's messages up to the one that matches a pattern.
await() {
	while IFS= read -r message; do
		printf '%s\n' "$message" >&2
		if printf '%s\n' "$message" | grep -q "$1"; then
			return
		fi
	done
	echo "demo: the recorder ended early" >&2
	return 1
}

seq 60000 >numbers.txt

title "Every instruction of a program"
run itrace record -- gzip -k numbers.txt
run itrace report -n 10

title "The last moments of a running program, on SIGUSR2"
mkfifo input messages
show "itrace record -S -- gzip <input >/dev/null &"
itrace record -S -- gzip 2>messages <input >/dev/null &
recorder=$!
exec 3<messages 4>input
# This is more than a pipe holds, so once it is written gzip has been at work, and it still runs.
run cp numbers.txt input
run kill -USR2 $recorder
await 'snapshot 1' <&3
exec 4>&-
cat <&3 >&2
wait $recorder
run itrace report -n 10
