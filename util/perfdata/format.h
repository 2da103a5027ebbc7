/*
 * The perf.data format, as its reader and its writer both need it.
 *
 * The file form is a header, the events' ids and attrs, a data section of records, and after the
 * data a table with one section for each feature bit that is set. The pipe form is a short header
 * and then records only: events and features travel as records too. The directory form is a file
 * form named "data", with more records in data.0, data.1 and so on.
 *
 * Numbers are in the byte order of the writer, which the magic shows. A feature's string is a u32
 * length and that many bytes, padded with NULs. The kernel's records are in <linux/perf_event.h>.
 */
#pragma once

#include <linux/perf_event.h>

#include "util/base/common.h"

#define PERFDATA_MAGIC UINT64_C(0x32454c4946524550) /* "PERFILE2" on a little-endian machine */
#define PERFDATA_ALIGNMENT 8			    /* of records and of trace payloads */
#define PERFDATA_STRING_ALIGNMENT 64		    /* of the strings in features */
#define PERFDATA_MAX_RECORD_SIZE UINT16_MAX
#define PERFDATA_BUILD_ID_SIZE 20
#define PERFDATA_FEATURE_BITS 256

/* In a build id entry: ->size is valid. Without it the id has 20 bytes. */
#define PERFDATA_MISC_BUILD_ID_SIZE (1U << 15)

/* The records that a tool writes. They have no sample_id. */
enum perfdata_record_type {
	PERFDATA_RECORD_CALLCHAIN_DEFERRED = 22, /* the kernel's, but newer than our headers */
	PERFDATA_RECORD_FIRST_USER = 64,
	PERFDATA_RECORD_ATTR = 64,
	PERFDATA_RECORD_EVENT_TYPE = 65, /* obsolete: perf skips it */
	PERFDATA_RECORD_TRACING_DATA = 66,
	PERFDATA_RECORD_BUILD_ID = 67,
	PERFDATA_RECORD_FINISHED_ROUND = 68,
	PERFDATA_RECORD_ID_INDEX = 69,
	PERFDATA_RECORD_AUXTRACE_INFO = 70,
	PERFDATA_RECORD_AUXTRACE = 71,
	PERFDATA_RECORD_AUXTRACE_ERROR = 72,
	PERFDATA_RECORD_THREAD_MAP = 73,
	PERFDATA_RECORD_CPU_MAP = 74,
	PERFDATA_RECORD_STAT_CONFIG = 75,
	PERFDATA_RECORD_STAT = 76,
	PERFDATA_RECORD_STAT_ROUND = 77,
	PERFDATA_RECORD_EVENT_UPDATE = 78,
	PERFDATA_RECORD_TIME_CONV = 79,
	PERFDATA_RECORD_FEATURE = 80,
	PERFDATA_RECORD_COMPRESSED = 81, /* the rest is the next piece of one zstd stream */
	PERFDATA_RECORD_FINISHED_INIT = 82,
	PERFDATA_RECORD_COMPRESSED2 = 83, /* a u64 size, that much of the stream, and padding */
	PERFDATA_RECORD_BPF_METADATA = 84,
};

enum perfdata_feature {
	PERFDATA_FEATURE_TRACING_DATA = 1,
	PERFDATA_FEATURE_BUILD_ID = 2,	/* perfdata_build_id_record, repeated */
	PERFDATA_FEATURE_HOSTNAME = 3,	/* a string */
	PERFDATA_FEATURE_OSRELEASE = 4, /* a string */
	PERFDATA_FEATURE_VERSION = 5,	/* a string */
	PERFDATA_FEATURE_ARCH = 6,	/* a string, as from uname -m */
	PERFDATA_FEATURE_NRCPUS = 7,	/* u32 available, u32 online */
	PERFDATA_FEATURE_CPUDESC = 8,	/* a string */
	PERFDATA_FEATURE_CPUID = 9,	/* a string, as "GenuineIntel,6,85,4" */
	PERFDATA_FEATURE_CMDLINE = 11,	/* u32 count, strings */
	/* u32 count, u32 attr size, and for each event: attr, u32 id count, name, u64 ids */
	PERFDATA_FEATURE_EVENT_DESC = 12,
	PERFDATA_FEATURE_PMU_MAPPINGS = 16, /* u32 count, and for each: u32 type, name */
	PERFDATA_FEATURE_GROUP_DESC = 17, /* u32 count, and for each: name, u32 leader, u32 size */
	/* u64 count, and for each AUXTRACE record: u64 file offset, u64 header.size */
	PERFDATA_FEATURE_AUXTRACE = 18,
	PERFDATA_FEATURE_SAMPLE_TIME = 21, /* u64 first, u64 last */
	PERFDATA_FEATURE_BPF_PROG_INFO = 25,
	PERFDATA_FEATURE_COMPRESSED = 27, /* perfdata_compression */
	PERFDATA_FEATURE_LAST = 32,	  /* of perf 6.1; in a pipe it ends the features */
};

/* The trace format, in AUXTRACE_INFO. */
enum perfdata_auxtrace_type {
	PERFDATA_AUXTRACE_INTEL_PT = 1,
	PERFDATA_AUXTRACE_INTEL_BTS = 2,
	PERFDATA_AUXTRACE_CS_ETM = 3,
	PERFDATA_AUXTRACE_ARM_SPE = 4,
};

/* An EVENT_UPDATE record is a u64 of these, the u64 id of the event, and the value. */
enum perfdata_event_update {
	PERFDATA_UPDATE_UNIT = 0,
	PERFDATA_UPDATE_SCALE = 1,
	PERFDATA_UPDATE_NAME = 2,
	PERFDATA_UPDATE_CPUS = 3,
};

struct perfdata_section {
	uint64_t offset;
	uint64_t size;
};

struct perfdata_pipe_header {
	uint64_t magic;
	uint64_t size; /* of this structure, which tells the two forms apart */
};

/* In event_types.offset while itrace is writing: data.size is only how far it has come. */
#define PERFDATA_UNFINISHED UINT64_C(0x676e6974697277) /* "writing" */

struct perfdata_file_header {
	uint64_t magic;
	uint64_t size;
	uint64_t attr_size; /* of one entry in ->attrs: an attr and the section of its ids */
	struct perfdata_section attrs;
	struct perfdata_section data; /* size 0 until the writer has finished */
	struct perfdata_section event_types;
	uint64_t features[PERFDATA_FEATURE_BITS / 64];
};

#define PERFDATA_COMPRESSION_ZSTD 1

struct perfdata_compression {
	uint32_t version;
	uint32_t type;
	uint32_t level;
	uint32_t ratio;
	uint32_t mmap_size; /* the most that one record decompresses to; perf relies on it */
};

/* @size bytes of trace follow it, which header.size does not count. */
struct perfdata_auxtrace_record {
	struct perf_event_header header;
	uint64_t size;
	uint64_t offset;
	uint64_t reference;
	uint32_t index;
	int32_t tid;
	int32_t cpu;
	uint32_t reserved;
};

/* @size bytes of tracing data follow it, which header.size does not count. */
struct perfdata_tracing_data_record {
	struct perf_event_header header;
	uint32_t size;
	uint32_t reserved;
};

struct perfdata_build_id_record {
	struct perf_event_header header;
	int32_t pid; /* -1 for the host */
	uint8_t id[PERFDATA_BUILD_ID_SIZE];
	uint8_t size;
	uint8_t reserved[3];
	char path[];
};

/* An ID_INDEX record is a u64 count and that many of these. */
struct perfdata_id_index_entry {
	uint64_t id;
	uint64_t index; /* of the ring */
	int64_t cpu;
	int64_t tid;
};

/* Old writers end it after ->zero. */
struct perfdata_time_conv_record {
	struct perf_event_header header;
	uint64_t shift;
	uint64_t multiplier;
	uint64_t zero;
	uint64_t cycles;
	uint64_t mask;
	uint8_t has_zero;
	uint8_t is_short;
	uint8_t reserved[6];
};

/* The limits on a recording. Each lies above what real files bring. */

#define PERFDATA_MAX_EVENTS 65536
#define PERFDATA_MAX_IDS (UINT64_C(1) << 22) /* of all events together */
#define PERFDATA_MAX_ATTR_SIZE 4096
#define PERFDATA_MAX_BUILD_IDS (UINT64_C(1) << 20)
#define PERFDATA_MAX_ARGUMENTS (UINT64_C(1) << 20)
#define PERFDATA_MAX_FEATURE_SIZE (128 * MIB)
#define PERFDATA_MAX_DIRECTORY_FILES 4096

/* One payload that has to be held in memory. In a seekable file it may have any size. */
#define PERFDATA_MAX_PIPED_PAYLOAD (2 * GIB)
#define PERFDATA_MAX_COMPRESSED_PAYLOAD (64 * MIB)

/* Records that wait for their turn in time order. Past it the oldest one goes at once. */
#define PERFDATA_MAX_QUEUE_SIZE (128 * MIB)
