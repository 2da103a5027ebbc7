/*
 * One record of a recording, parsed and in the host's byte order.
 *
 * Strings end in a NUL. What a record points to lasts until the next one is read. Arrays are
 * cursors, which know the writer's byte order: copy one, and read it with cursor_u64().
 */
#pragma once

#include "util/base/cursor.h"
#include "util/perfdata/metadata.h"

/* Where a piece of trace is. In a seekable file it is not read: whoever decodes it does that. */
struct perfdata_payload {
	uint64_t size;
	int fd;		      /* open as long as the reader is; -1 if the trace is in ->bytes */
	uint64_t offset;      /* in ->fd */
	const uint8_t *bytes; /* or NULL if it is in ->fd */
	struct trace_checksums *checksums; /* or NULL; they last as long as the reader */
};

struct perfdata_registers {
	uint64_t abi;	      /* PERF_SAMPLE_REGS_ABI_NONE if there are no values */
	struct cursor values; /* a u64 for each bit of the attr's mask */
};

/* A field is 0 or empty unless the event's sample_type has it. */
struct perfdata_sample {
	uint64_t ip;
	uint64_t address;
	uint64_t stream_id;
	uint64_t period;	 /* the attr's, if the sample has none */
	struct cursor counts;	 /* laid out by the attr's read_format */
	struct cursor callchain; /* u64 addresses and PERF_CONTEXT_ marks, innermost first */
	struct cursor raw;
	struct cursor branches; /* newest first; read them with perfdata_next_branch() */
	struct perfdata_registers user_registers;
	struct cursor user_stack;
	uint64_t weight;
	uint64_t data_source;
	uint64_t transaction;
	struct perfdata_registers interrupt_registers;
	uint64_t physical_address;
	uint64_t cgroup;
	uint64_t data_page_size;
	uint64_t code_page_size;
	struct perfdata_payload aux;
};

/* CALLCHAIN_DEFERRED. In time order, the reader has put it into its samples already. */
struct perfdata_user_chain {
	uint64_t cookie;
	struct cursor addresses;
};

struct perfdata_branch {
	uint64_t from;
	uint64_t to;
	bool mispredicted;
	bool predicted;
	bool in_transaction;
	bool aborted;
	uint16_t cycles;
	uint8_t type; /* PERF_BR_ */
};

/* MMAP and MMAP2. */
struct perfdata_mmap {
	uint64_t start;
	uint64_t size;
	uint64_t file_offset;
	const char *path;
	uint32_t protection; /* for MMAP: PROT_READ, with PROT_EXEC unless it maps data */
	uint32_t flags;
	uint32_t major, minor;
	uint64_t inode, inode_generation;
	uint8_t build_id[PERFDATA_BUILD_ID_SIZE];
	uint8_t build_id_size; /* or 0 */
};

/* FORK and EXIT. */
struct perfdata_task {
	int32_t parent_pid;
	int32_t parent_tid;
	uint64_t time;
};

/* SWITCH and SWITCH_CPU_WIDE. The record's pid and tid are those that leave or arrive. */
struct perfdata_switch {
	bool out;
	bool preempted;
	int32_t other_pid; /* next when out, else previous; -1 for SWITCH */
	int32_t other_tid;
};

struct perfdata_aux {
	uint64_t offset;
	uint64_t size;
	uint64_t flags; /* PERF_AUX_FLAG_ */
};

/* The record's tid and cpu are those of the ring. */
struct perfdata_auxtrace {
	struct perfdata_payload payload;
	uint64_t missing; /* bytes that the end of a cut recording took off the payload */
	uint64_t offset;
	uint64_t reference;
	uint32_t index;
};

struct perfdata_auxtrace_info {
	uint32_t type; /* enum perfdata_auxtrace_type */
	struct cursor words;
};

struct perfdata_auxtrace_error {
	uint32_t type;
	uint32_t code;
	uint64_t ip;
	uint64_t time;
	const char *message;
};

/* LOST, and LOST_SAMPLES, which has no id. */
struct perfdata_lost {
	uint64_t id;
	uint64_t count;
};

struct perfdata_ksymbol {
	uint64_t address;
	uint32_t size;
	uint16_t type;	/* PERF_RECORD_KSYMBOL_TYPE_ */
	uint16_t flags; /* PERF_RECORD_KSYMBOL_FLAGS_ */
	const char *name;
};

struct perfdata_bpf_event {
	uint16_t type; /* PERF_BPF_EVENT_ */
	uint16_t flags;
	uint32_t id;
};

struct perfdata_text_poke {
	uint64_t address;
	uint16_t old_size, new_size;
	const uint8_t *old_bytes, *new_bytes;
};

struct perfdata_cgroup {
	uint64_t id;
	const char *path;
};

struct perfdata_time_conv {
	uint64_t shift;
	uint64_t multiplier;
	uint64_t zero;
	uint64_t cycles;
	uint64_t mask;
	bool has_zero;
	bool is_short; /* ->cycles and ->mask apply */
};

struct perfdata_stat {
	uint32_t cpu; /* an index into the CPU_MAP */
	uint32_t thread;
	uint64_t value;
	uint64_t time_enabled;
	uint64_t time_running;
};

struct perfdata_record {
	uint32_t type; /* enum perf_event_type or enum perfdata_record_type */
	uint16_t misc;
	uint16_t size;	    /* header.size */
	uint64_t position;  /* in its file; if it was compressed, that of the outer record */
	struct cursor body; /* all that follows the header, for types that have no member below */

	const struct perfdata_event *event; /* never NULL for a SAMPLE */
	uint64_t id;			    /* the sample id, or 0 */
	uint64_t time;			    /* or 0 */
	int32_t cpu;			    /* or -1 */
	/* Whom it is about: from the body if that names a thread, else from sample_id, else -1. */
	int32_t pid, tid;
	/* Who was running, from the sample or sample_id alone, or -1. */
	int32_t running_pid, running_tid;

	union {
		struct perfdata_sample sample;
		struct perfdata_user_chain user_chain;
		struct perfdata_mmap mmap;
		const char *comm; /* after an exec if ->misc has PERF_RECORD_MISC_COMM_EXEC */
		struct perfdata_task task;
		struct perfdata_switch context_switch;
		struct perfdata_aux aux;
		uint64_t hardware_id; /* AUX_OUTPUT_HW_ID */
		struct perfdata_auxtrace auxtrace;
		struct perfdata_auxtrace_info auxtrace_info;
		struct perfdata_auxtrace_error auxtrace_error;
		struct perfdata_lost lost;
		struct perfdata_ksymbol ksymbol;
		struct perfdata_bpf_event bpf_event;
		struct perfdata_text_poke text_poke;
		struct perfdata_cgroup cgroup;
		struct perfdata_time_conv time_conv;
		struct cursor id_index; /* read it with perfdata_next_id_index_entry() */
		const struct perfdata_build_id *build_id;
		struct perfdata_stat stat;
	};
};

/* These take the next item off an array, and return false at its end. */
bool perfdata_next_branch(struct cursor *branches, struct perfdata_branch *branch);
bool perfdata_next_id_index_entry(struct cursor *id_index, struct perfdata_id_index_entry *entry);

/* As perf names it, without PERF_RECORD_; NULL for an unknown type. */
const char *perfdata_record_name(uint32_t type);

/* Turns the CPU's time-stamp counter into the time of the records, as TIME_CONV describes. */

static inline uint64_t perfdata_time_of_cycles(const struct perfdata_time_conv *conv,
					       uint64_t cycles)
{
	unsigned int shift = conv->shift % 64;

	if (conv->is_short)
		cycles = conv->cycles + ((cycles - conv->cycles) & conv->mask);
	return conv->zero + (cycles >> shift) * conv->multiplier +
	       ((cycles & low_bits(shift)) * conv->multiplier >> shift);
}

/* The inverse, for a counter that does not wrap. It gives 0 if the conversion is not known. */
static inline uint64_t perfdata_cycles_of_time(const struct perfdata_time_conv *conv, uint64_t time)
{
	unsigned int shift = conv->shift % 64;
	uint64_t elapsed = time - conv->zero;

	if (!conv->has_zero || !conv->multiplier)
		return 0;
	return (elapsed / conv->multiplier << shift) +
	       (elapsed % conv->multiplier << shift) / conv->multiplier;
}
