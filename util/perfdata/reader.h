/*
 * Reads a recording one record at a time: a file, a pipe or a directory, from any writer.
 *
 * It streams, so memory does not grow with the recording. Records of every type are delivered,
 * unknown ones too, and those inside a compressed record follow it. A recording that is unfinished
 * or cut gives all its whole records and the whole part of its last payload; that is no error.
 */
#pragma once

#include "util/base/error.h"
#include "util/base/output.h"
#include "util/perfdata/record.h"

enum perfdata_order {
	PERFDATA_FILE_ORDER,
	/*
	 * A record that has a time is held back until a FINISHED_ROUND shows that no older one can
	 * come. The others, as AUXTRACE and what the recorder made up at the start, are delivered
	 * at once; a FINISHED_ROUND comes after the records that it released.
	 */
	PERFDATA_TIME_ORDER,
};

/* How far the reading has come. */
struct perfdata_progress {
	uint64_t records;
	uint64_t kept_bytes;	/* of records and payloads */
	uint64_t dropped_bytes; /* of a last record that is not whole */
	uint64_t damaged;	/* checksums of records that failed; known at the end */
	bool incomplete;	/* unfinished or cut; known at the end, at the latest */
};

struct perfdata_reader;

/* @path is a file, a FIFO, a directory, or "-" for stdin. @notifier, if any, hears of a cut. */
MUST_CHECK struct error *perfdata_open(const char *path, enum perfdata_order order,
				       const struct notifier *notifier,
				       struct perfdata_reader **reader);
/* The files of a directory, wherever they are: "data" first, then data.0 and on. */
MUST_CHECK struct error *perfdata_open_files(const char *name, const char *const *paths,
					     size_t count, enum perfdata_order order,
					     const struct notifier *notifier,
					     struct perfdata_reader **reader);
void perfdata_close(struct perfdata_reader *reader);

/*
 * Sets *@record to the next one, or to NULL at the end. On a pipe it waits for no more
 * than that.
 */
MUST_CHECK struct error *perfdata_next(struct perfdata_reader *reader,
				       const struct perfdata_record **record);

/* Has @output flushed before each wait for a pipe, so that results never wait for more input. */
void perfdata_tie(struct perfdata_reader *reader, struct output *output);

bool perfdata_is_seekable(const struct perfdata_reader *reader);
/* Starts another pass over a seekable input. The metadata and payload descriptors stay valid. */
MUST_CHECK struct error *perfdata_rewind(struct perfdata_reader *reader, enum perfdata_order order);

const struct perfdata_metadata *perfdata_metadata(const struct perfdata_reader *reader);
const struct perfdata_progress *perfdata_progress(const struct perfdata_reader *reader);
/* For messages: the path of the file, or "stdin". */
const char *perfdata_name(const struct perfdata_reader *reader);
/* The folder with the copies of kcore, kallsyms and modules that --kcore made, or NULL. */
const char *perfdata_kcore_directory(const struct perfdata_reader *reader);
