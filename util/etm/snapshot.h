/*
 * An Arm snapshot directory, as Arm DS, CSAL and OpenCSD write it.
 *
 * snapshot.ini lists a file for each device: cores, with dumps of their memory, and trace
 * sources, with their registers. Its trace metadata says which source traces which core into
 * which buffer. Only instruction trace is kept here; STM, ITM and the like are left out.
 */
#pragma once

#include "util/etm/frame.h"

/* Of one core, and of the distinct ones of all cores. */
#define ETM_DUMP_LIMIT 4096

struct etm_dump {
	char *path;
	uint64_t address;
	uint64_t offset; /* in the file */
	uint64_t size;	 /* 0 for all the rest of the file */
};

struct etm_core {
	char *name;
	enum etm_profile profile;
	ARRAY(struct etm_dump) dumps;
};

struct etm_snapshot_source {
	char *name;
	struct etm_unit unit; /* its CPU is an index into the cores, or -1 */
};

struct etm_trace_buffer {
	char *name;
	char *path;
	enum etm_framing framing; /* never PORT unless the metadata says so */
	bool dstream;		  /* in a probe's blocks, each of which has a trailer */
	ARRAY(struct etm_snapshot_source) sources;
	bool other_ids[ETM_TRACE_ID_COUNT]; /* of its sources that trace no instructions */
};

struct etm_snapshot {
	ARRAY(struct etm_core) cores;
	ARRAY(struct etm_trace_buffer) buffers; /* but those of other sources alone */
	uint64_t timestamp_frequency;		/* in Hz, or 0 */
};

/* Whether @path is a snapshot directory, or the snapshot.ini of one. */
bool etm_is_snapshot(const char *path);
/* @snapshot needs etm_snapshot_deinit() also after a failure. */
MUST_CHECK struct error *etm_snapshot_read(struct etm_snapshot *snapshot, const char *path);
void etm_snapshot_deinit(struct etm_snapshot *snapshot);
