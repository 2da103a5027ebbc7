#!/bin/sh
# What every script in the guest can call.

# trace_units [PARAMETER...]: loads the test module afresh, or with no parameter unloads it.
trace_units() {
	read -r loaded </.guest/loaded
	[ "$loaded" != "$*" ] || return 0
	if [ -n "$loaded" ]; then
		# What the last script left running has been killed, but may not have exited yet.
		while [ "$(cat /sys/module/trace_units/refcnt)" -gt 0 ]; do
			sleep 0.02
		done
		rmmod trace_units
	fi
	[ $# -eq 0 ] || insmod /.guest/modules/trace_units.ko "$@"
	echo "$*" >/.guest/loaded
}

paranoid() {
	echo "$1" >/proc/sys/kernel/perf_event_paranoid
}

# as_user COMMAND...: runs it without privileges. It may still take a CPU for itself.
as_user() (
	# shellcheck disable=SC3045 # BusyBox has it
	ulimit -r 1
	# shellcheck disable=SC2016 # for the inner shell
	exec su user -c 'PATH=/bin HOME=/.guest/homes/user; exec "$0" "$@"' -- "$@"
)

# control WORD: sends a command to the recorder behind the FIFOs ctl and ack, and waits for it.
control() {
	echo "$*" >ctl
	dd if=ack bs=5 count=1 status=none >>acks
}

# await_lines FILE COUNT
await_lines() {
	until [ -f "$1" ] && [ "$(wc -l <"$1")" -ge "$2" ]; do
		sleep 0.02
	done
}
