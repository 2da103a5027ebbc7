/* What script makes of a trace (--itrace) and which fields it prints (-F), in perf's spellings. */
#pragma once

#include "util/analysis/call_filter.h"
#include "util/base/error.h"

enum synthesis {
	SYNTH_INSTRUCTIONS = 1 << 0,
	SYNTH_BRANCHES = 1 << 1,
	SYNTH_CALLS = 1 << 2, /* these two narrow the branches */
	SYNTH_RETURNS = 1 << 3,
	SYNTH_TRANSACTIONS = 1 << 4,
	SYNTH_PTWRITES = 1 << 5,
	SYNTH_POWER = 1 << 6,
	SYNTH_ERRORS = 1 << 7,
	SYNTH_TIMELESS = 1 << 8,
};

enum period_unit {
	PERIOD_INSTRUCTIONS,
	PERIOD_NS,
	PERIOD_TICKS,
};

#define ITRACE_MAX_STACK 1024

struct itrace_options {
	unsigned int wanted; /* enum synthesis */
	uint64_t period;     /* between instruction samples; 0 until the options are set */
	enum period_unit period_unit;
	unsigned int callchain_size;	/* or 0 */
	unsigned int branch_stack_size; /* or 0 */
	uint64_t skip;			/* the first so many samples */
	bool hide_overflows, hide_losses;
};

/* Adds to @options what the letters of @text say. NULL and "" give the default. */
MUST_CHECK struct error *itrace_options_parse(struct itrace_options *options, const char *text);

enum script_field {
	FIELD_COMM = 1 << 0,
	FIELD_PID = 1 << 1,
	FIELD_TID = 1 << 2,
	FIELD_CPU = 1 << 3,
	FIELD_TIME = 1 << 4,
	FIELD_PERIOD = 1 << 5,
	FIELD_EVENT = 1 << 6,
	FIELD_IP = 1 << 7,
	FIELD_ADDR = 1 << 8,
	FIELD_SYM = 1 << 9,
	FIELD_SYMOFF = 1 << 10,
	FIELD_DSO = 1 << 11,
	FIELD_FLAGS = 1 << 12,
	FIELD_CALLINDENT = 1 << 13,
	FIELD_INSN = 1 << 14,
	FIELD_INSNLEN = 1 << 15,
	FIELD_SRCLINE = 1 << 16,
	FIELD_BRSTACK = 1 << 17,
	FIELD_SYNTH = 1 << 18,
	FIELD_TRACE = 1 << 19,
	FIELD_DISASM = 1 << 20,
};

/* Each class of events has its own fields. Branches and instructions count as hardware events. */
enum event_class {
	CLASS_HARDWARE,
	CLASS_SOFTWARE,
	CLASS_TRACEPOINT,
	CLASS_RAW,
	CLASS_BREAKPOINT,
	CLASS_SYNTH,
	CLASS_OTHER,
	EVENT_CLASSES,
};

struct field_choice {
	uint32_t fields; /* enum script_field */
	uint32_t asked;	 /* by name: they are printed even if the event does not have them */
	bool is_changed; /* by -F, in more than the flags */
};

struct field_choices {
	struct field_choice of[EVENT_CLASSES];
};

void field_choices_init(struct field_choices *choices);
/* Applies one -F: "[CLASS:]FIELD,..." replaces the fields, and "+FIELD,-FIELD" changes them. */
MUST_CHECK struct error *field_choices_parse(struct field_choices *choices, const char *text);

enum shown_records {
	SHOW_MMAP = 1 << 0,
	SHOW_TASK = 1 << 1,
	SHOW_SWITCH = 1 << 2,
	SHOW_LOST = 1 << 3,
	SHOW_TEXT_POKE = 1 << 4,
	SHOW_BPF = 1 << 5,
	SHOW_CGROUP = 1 << 6,
	SHOW_NAMESPACE = 1 << 7,
	SHOW_ROUND = 1 << 8,
};

enum script_format {
	SCRIPT_TEXT,
	SCRIPT_JSONL,
	SCRIPT_CSV,
};

enum script_header {
	HEADER_NONE,
	HEADER_FIRST,
	HEADER_ONLY,
};

#define SCRIPT_MAX_LAST 1000000

struct script_options {
	struct itrace_options itrace;
	struct field_choices fields;
	struct call_filter_options filter;
	uint64_t call_at; /* the instructions of a thread before the only call to show, or 0 */
	enum script_format format;
	enum script_header header;
	unsigned int shown; /* enum shown_records */
	bool nanoseconds;
	bool pad_dso; /* to one width, before an indented call */
	bool hide_callchains;
	bool disassembles_bytes; /* --xed */
	uint64_t last;		 /* print only so many branches of each thread, or 0 */
};

/* Whether only the lines inside certain calls are printed. */
static inline bool script_chooses_calls(const struct script_options *options)
{
	return options->filter.roots || options->call_at;
}

/* Whether any class of events prints one of @fields. */
bool script_prints_field(const struct script_options *options, uint32_t fields);
