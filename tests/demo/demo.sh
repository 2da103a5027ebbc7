#!/bin/sh
# Records bash in full, then takes a snapshot of gzip as it runs, and prints the hot blocks of each.
# Where nothing can trace, it samples bash. The argument is the itrace to use. Nothing is left behind.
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

ended_early() {
	cat >&2
	echo "demo: the recorder ended early" >&2
	exit 1
}

# Copies the recorder's messages up to the one that matches a pattern.
await() {
	while IFS= read -r message; do
		printf '%s\n' "$message" >&2
		if printf '%s\n' "$message" | grep -q "$1"; then
			return
		fi
	done
	ended_early
}

# bash exports the names of its functions, so it needs no debug package.
record_bash() {
	loop="for i in {1..$1}; do n=\$((n + i)); done"
	shift
	show itrace record "$@" -- bash -c "'$loop'"
	itrace record "$@" -- bash -c "$loop"
	run itrace report -n 10
}

# Only a trace unit can take snapshots, so this does not fall back to sampling.
if ! refusal=$(itrace record -S -N -o /dev/null -- true 2>&1); then
	title "No trace unit can serve on this machine"
	printf '%s\n' "$refusal" "'itrace doctor' tells what to change."
	title "An estimate, from samples"
	record_bash 200000 -e cpu-clock:u
	exit
fi

title "Every instruction of a program"
record_bash 5000

title "The last moments of a running program, on SIGUSR2"
seq 60000 >numbers.txt
mkfifo input messages
show "itrace record -S -- gzip <input >/dev/null &"
itrace record -S -- gzip 2>messages <input >/dev/null &
recorder=$!
exec 3<messages 4>input
# This is more than a pipe holds, so once it is written gzip has been at work, and it still runs.
# The shell's own descriptor is used, because opening the FIFO again would wait for a dead reader.
show "cat numbers.txt >input"
cat numbers.txt >&4 || ended_early <&3
run kill -USR2 $recorder
await 'snapshot 1' <&3
exec 4>&-
cat <&3 >&2
wait $recorder
run itrace report -n 10
