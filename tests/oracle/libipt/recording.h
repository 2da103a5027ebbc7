/*
 * A recording as libipt needs it: whole streams of packets in memory, and the code that each
 * stream's process had mapped.
 *
 * It takes full recordings, not snapshots. A per-CPU stream gets the code of the first process.
 */
#pragma once

#include <intel-pt.h>

#include "util/base/array.h"
#include "util/perfdata/record.h"

/* A part of a file at an address. */
struct section {
	int id; /* libipt's; the first member, so that it is the key of a table */
	char *path;
	uint64_t address;
	uint64_t offset;
	uint64_t size;
};

struct mapping {
	int section_id;
	uint64_t time;
};

struct process {
	int32_t pid;
	ARRAY(struct mapping) mappings; /* in order of time, the parent's before the fork too */
};

struct stream {
	struct stream_key {
		int32_t tid;
		int32_t cpu;
	} key;
	struct buffer packets;
};

struct recording {
	struct pt_config config; /* all but the trace itself */
	struct pt_image_section_cache *cache;
	char *vdso_file;
	struct hashmap sections;
	struct hashmap processes;
	struct hashmap threads;
	struct hashmap streams;
	struct perfdata_time_conv clock;
};

/* The code of one stream, as it changes while the stream is decoded. */
struct address_space {
	const struct recording *recording;
	const struct process *process;
	struct pt_image *image;
	size_t mapped; /* how many of the process's mappings are in ->image */
};

void recording_init(struct recording *recording);
void recording_deinit(struct recording *recording);
void recording_load_perf_data(struct recording *recording, const char *path);
void recording_load_raw_trace(struct recording *recording, const char *path);
/* @argument is FILE@ADDRESS. The file holds nothing but code. */
void recording_load_raw_image(struct recording *recording, const char *argument);

const struct section *recording_section(const struct recording *recording, int id);
struct pt_config recording_config(const struct recording *recording, const struct stream *stream);

void address_space_init(struct address_space *space, const struct recording *recording,
			const struct stream *stream, struct pt_image *image);
/* Follows the mappings up to the time of @event. */
void address_space_update(struct address_space *space, const struct pt_event *event);
