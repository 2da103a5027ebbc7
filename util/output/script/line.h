/*
 * A line is one thing that script prints, in no format yet: a sample made from the trace, a
 * recorded sample, or a gap. A printer takes lines, and the records that were asked for.
 */
#pragma once

#include "util/flow/event.h"
#include "util/isa/text.h"
#include "util/perfdata/record.h"
#include "util/session/session.h"

enum line_kind {
	LINE_BRANCH,
	LINE_INSTRUCTION,
	LINE_TRANSACTION,
	LINE_PTWRITE,
	LINE_PSB,
	LINE_CBR,
	LINE_MWAIT,
	LINE_PWRE,
	LINE_EXSTOP,
	LINE_PWRX,
	LINE_SAMPLE, /* a recorded one; those before it are made from the trace */
	LINE_GAP,
	LINE_FRAME, /* of the call stack that --last ends with */
	LINE_KINDS,
};

/* perf's flags of a branch, in the order of its letters "bcrosyiABEx". */
enum line_flag {
	FLAG_BRANCH = 1 << 0,
	FLAG_CALL = 1 << 1,
	FLAG_RETURN = 1 << 2,
	FLAG_CONDITIONAL = 1 << 3,
	FLAG_SYSTEM = 1 << 4,
	FLAG_ASYNC = 1 << 5,
	FLAG_INTERRUPT = 1 << 6,
	FLAG_ABORT = 1 << 7,
	FLAG_BEGIN = 1 << 8,
	FLAG_END = 1 << 9,
	FLAG_IN_TRANSACTION = 1 << 10,
	FLAG_VM_ENTRY = 1 << 11,
};

#define FLAG_LETTERS "bcrosyiABExg"
#define FLAG_COMBINATIONS (1 << 12)

/* An address of 0 stands for none, as in perf. */
struct mapped_address {
	uint64_t address;
	const struct region *region; /* or NULL */
};

struct line_branch {
	struct mapped_address from, to;
	struct perfdata_branch facts;
};

/* What only some lines have. */
struct line_stacks {
	bool has_callchain;
	ARRAY(struct mapped_address) callchain; /* innermost first */
	ARRAY(struct line_branch) branches;	/* newest first */
};

struct line {
	uint8_t kind;  /* enum line_kind */
	uint8_t size;  /* of the instruction at ->from, or 0 */
	uint8_t cause; /* enum gap_cause */
	uint8_t mode;  /* enum isa_mode, where ->size is known */
	bool has_own_address;
	uint16_t flags;		     /* enum line_flag */
	int32_t cpu;		     /* or -1 */
	uint32_t depth;		     /* of calls, where they are followed */
	const struct thread *thread; /* or NULL */
	uint64_t time;		     /* or 0 */
	uint64_t period;
	uint64_t payload; /* of a packet */
	struct mapped_address from, to;
	const struct line_stacks *stacks;     /* or NULL */
	const struct perfdata_record *record; /* of LINE_SAMPLE */
};

struct printer;

struct printer_ops {
	void (*line)(struct printer *printer, const struct line *line);
	void (*record)(struct printer *printer, const struct perfdata_record *record);
	/* Prints what it has held back, and frees it. */
	void (*finish)(struct printer *printer);
	/* For --last, before the frames of @thread. It may be NULL. */
	void (*state)(struct printer *printer, const struct thread *thread,
		      const struct thread_state *state);
};

struct printer {
	const struct printer_ops *ops;
};

static inline void print_line(struct printer *printer, const struct line *line)
{
	printer->ops->line(printer, line);
}

/* "branch", "ptwrite" and so on. */
const char *line_kind_name(enum line_kind kind);

/* As perf shows them. */
struct flags_text {
	char text[24];
	bool is_name; /* as "tr end  syscall", which leaves out the transaction; else letters */
};

struct flags_text line_flags_text(unsigned int flags);

/* perf's number and words for a gap. */
struct gap_text {
	unsigned int code;
	const char *message;
};

struct gap_text line_gap_text(enum gap_cause cause);
const char *line_comm(const struct line *line);
/* The bytes of its instruction; returns their number, which may be 0. */
size_t line_instruction(const struct line *line, const uint8_t **bytes);

/* One for each mode, made at its first use. A zeroed set is empty. */
struct line_disassemblers {
	ARRAY(struct disassembler) of_modes;
};

void line_disassemblers_deinit(struct line_disassemblers *set);
/* Appends the text of its instruction. Returns false if there is none. */
bool line_disassemble(const struct line *line, struct line_disassemblers *set, struct buffer *text);

static inline struct image *place_image(struct mapped_address place)
{
	return place.region ? place.region->image : NULL;
}

static inline uint64_t place_offset(struct mapped_address place)
{
	return place.region ? region_offset(place.region, place.address) : place.address;
}

static inline struct location place_locate(struct mapped_address place)
{
	return image_locate(place_image(place), place_offset(place));
}

static inline struct source_line place_source(struct mapped_address place)
{
	return image_source(place_image(place), place_offset(place));
}

static inline bool place_equals(struct mapped_address a, struct mapped_address b)
{
	return a.address == b.address && a.region == b.region;
}

static inline const char *place_dso(struct mapped_address place)
{
	return place.region ? place.region->image->path : "[unknown]";
}

/* How perf describes the branch in a flow event: its flags, and where it leads from and to. */

static inline struct mapped_address place_at(uint64_t address, const struct region *region)
{
	return (struct mapped_address){ address == FLOW_NO_ADDRESS ? 0 : address, region };
}

unsigned int far_branch_flags(enum instruction_trait trait);

/* Those of the last instruction of a run, whether it branched or not. */
static inline unsigned int run_flags(const struct flow_event *run)
{
	/* A table, since the processor could not foresee which case of a switch comes next. */
	static const uint8_t flags_of_kind[UINT8_MAX + 1] = {
		[BRANCH_CONDITIONAL] = FLAG_BRANCH | FLAG_CONDITIONAL,
		[BRANCH_JUMP] = FLAG_BRANCH,
		[BRANCH_INDIRECT_JUMP] = FLAG_BRANCH,
		[BRANCH_CALL] = FLAG_BRANCH | FLAG_CALL,
		[BRANCH_INDIRECT_CALL] = FLAG_BRANCH | FLAG_CALL,
		[BRANCH_RETURN] = FLAG_BRANCH | FLAG_RETURN,
	};

	if (unlikely(run->kind == BRANCH_FAR))
		return far_branch_flags(run->trait);
	/* perf takes Arm's indirect jumps for returns. */
	if (!isa_is_x86(run->mode) && run->kind == BRANCH_INDIRECT_JUMP)
		return FLAG_BRANCH | FLAG_RETURN;
	return flags_of_kind[run->kind];
}

/* Makes @line that of the last instruction of @run. */
static inline void describe_run_end(struct line *line, const struct flow_event *run)
{
	line->size = run->size;
	line->flags |= run_flags(run);
	if (run->flags & FLOW_ENDS_TRACE)
		line->flags |= FLAG_BRANCH | FLAG_END;
	if (run->flags & (FLOW_TAKEN | FLOW_ENDS_TRACE))
		line->to = place_at(run->to, run->to_region);
}

/* Makes @line that of the interrupt @event, which came after @previous. */
void describe_interrupt(struct line *line, const struct flow_event *event,
			const struct flow_event *previous, bool is_arm);

/* The values in the payload of a power event. */

#define MAX_PAYLOAD_VALUES 3

struct payload_value {
	const char *name; /* NULL after the last */
	unsigned int value;
};

struct payload_values {
	struct payload_value items[MAX_PAYLOAD_VALUES + 1];
};

/* In the order in which perf prints them. Other kinds of lines have none. */
struct payload_values payload_values(const struct line *line, const struct trace_facts *facts);
