#include "cmd/record/options.h"

const char *const record_help[] = {
	"usage: itrace record [OPTIONS] [-- COMMAND [ARGUMENTS]]\n"
	"\n"
	"Records the instructions that a command, a process or a CPU runs, into perf.data.\n"
	"Without -e it takes the trace hardware; else, for a command, the native unit, or\n"
	"the emulated one; else cpu-clock sampling. It exits with the command's status.\n",

	"\nEvents:\n"
	"  -e, --event EVENT        intel_pt/TERMS/uk, cs_etm/TERMS/uk, native/TERMS/,\n"
	"                           emulated/TERMS/, cpu-clock, another PMU event, or\n"
	"                           SYSTEM:TRACEPOINT\n"
	"      --filter FILTER      for the -e before it, as 'filter main @ ./program'\n"
	"  -F, --freq N             samples, or periodic snapshots, a second\n"
	"  -c, --count N            one sample every N events\n"
	"  -g                       call chains in samples, by frame pointer\n"
	"      --call-graph MODE    fp, or dwarf[,SIZE]: save the stack, to be unwound\n"
	"      --switch-events      record context switches\n"
	"      --counters EVENT,... also count these, in all and between snapshots\n"
	"      --sysroot DIR        where an emulated program's loader and libraries are\n",

	"\nTarget, if not the command:\n"
	"  -p, --pid PID,...        running processes\n"
	"  -t, --tid TID,...        running threads\n"
	"  -a, --all-cpus           every CPU\n"
	"  -C, --cpu CPU,...        these CPUs, as 0,2-3\n"
	"      --per-thread         one buffer per thread, not per CPU\n"
	"  -i, --no-inherit         do not follow new threads and processes\n",

	"\nMode, if not a full trace:\n"
	"  -S[e][SIZE]              keep only the latest trace, and save it on SIGUSR2;\n"
	"                           with e, also at the end (long form: --snapshot=...)\n"
	"      --snapshot-on WHAT   also save it on: crash, SYMBOL[@FILE], SYMBOL>DURATION\n"
	"                           or SYSTEM:TRACEPOINT; may be repeated\n"
	"      --max-snapshots N    ignore requests after the first N snapshots\n"
	"      --snapshot-interval DURATION\n"
	"                           ignore triggers this soon after a snapshot (100ms)\n"
	"      --aux-sample[=SIZE]  short pieces of trace at intervals\n"
	"  -m, --mmap-pages DATA[,AUX]\n"
	"                           buffer sizes, in pages or with K, M or G\n"
	"  -D, --delay MS           enable the events this late; -1 waits for --control\n"
	"      --control fifo:CTL[,ACK] | fd:CTL[,ACK]\n"
	"                           obey enable, disable, snapshot, stop, ping and evlist\n"
	"      --forward-signals LIST\n"
	"                           pass these on to the command and record on, as HUP,QUIT\n",

	"\nOutput:\n"
	"  -o, --output FILE        instead of perf.data; - is standard output\n"
	"  -z[N]                    compress all but the trace with zstd, at level 1 to 22\n"
	"      --switch-output[=signal|SIZE|TIME]\n"
	"                           go on in a new file on SIGUSR2, or as after 100M or 30s\n"
	"      --switch-max-files N keep only the newest N of those files\n"
	"      --max-size SIZE      stop when the recording has this size\n"
	"      --kcore              make FILE a directory, with a copy of the kernel's code\n"
	"      --buildid-dir DIR    save the traced images here instead of in ~/.debug\n"
	"  -N, --no-buildid-cache   do not save them\n"
	"  -q, --quiet              print only warnings and errors\n",

	"\nExamples:\n"
	"  itrace record -- gzip -k big.txt                    trace all of a command\n"
	"  itrace record -S -- ./server &                      keep its latest trace,\n"
	"  kill -USR2 $!                                       and save that now\n"
	"  itrace record -S --snapshot-on crash -- ./server    save what led to a crash\n"
	"  itrace record -S --snapshot-on 'serve>5ms' -- ./server\n"
	"                                                      catch a slow call\n"
	"  itrace record -e cpu-clock -g -p 1234 -- sleep 10   sample a running process\n",
	NULL,
};
