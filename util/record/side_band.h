/* Builds the records that the kernel would write, for a source that has to write them itself. */
#pragma once

#include "util/record/source.h"

struct side_band {
	struct source_sink *sink;
	/* Whose records they pass for. It samples TID, TIME and IDENTIFIER, and maybe the CPU. */
	const struct record_event *event;
};

/* Whom and when a record is about. */
struct side_band_stamp {
	pid_t pid, tid;
	uint64_t time;
	int cpu;
};

/* An executable mapping. */
struct code_mapping {
	uint64_t start, end;
	uint64_t file_offset;
	uint32_t major, minor;
	uint64_t inode;
	uint32_t protection, flags;
	const char *path; /* "//anon" without a file */
};

/* The parts of any record. side_band_finish() hands it to the sink and frees it. */
void side_band_begin(struct buffer *record, uint32_t type, uint16_t misc);
void side_band_append_pair(struct buffer *record, uint32_t first, uint32_t second);
void side_band_append_name(struct buffer *record, const char *name);
void side_band_finish(const struct side_band *side_band, struct buffer *record,
		      struct side_band_stamp stamp);

/* @type is PERF_RECORD_FORK or PERF_RECORD_EXIT. */
void side_band_task(const struct side_band *side_band, struct side_band_stamp stamp, uint32_t type,
		    uint16_t misc, pid_t parent_pid, pid_t parent_tid);
void side_band_name(const struct side_band *side_band, struct side_band_stamp stamp, uint16_t misc,
		    const char *name);
void side_band_mapping(const struct side_band *side_band, struct side_band_stamp stamp,
		       const struct code_mapping *mapping);
void side_band_aux(const struct side_band *side_band, struct side_band_stamp stamp, uint64_t offset,
		   uint64_t size, uint64_t flags);
void side_band_lost(const struct side_band *side_band, struct side_band_stamp stamp,
		    uint64_t count);
