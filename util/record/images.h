/*
 * The images that a recording needs, caught as their mappings go by.
 *
 * Each is identified by its build id and, for a trace, a hash of its code; else by a hash of its
 * content. It is copied into perf's build-id cache, so that the recording decodes after the file
 * was rebuilt or its container is gone.
 *
 * A path may no longer lead to the file that was mapped, so a file is only believed if it has
 * the mapping's inode or build id.
 */
#pragma once

#include "util/base/array.h"
#include "util/base/buffer.h"
#include "util/base/hashmap.h"
#include "util/elf/build_id.h"
#include "util/perfdata/writer.h"
#include "util/record/image_saver.h"
#include "util/record/plan.h"

/* A file note that was written before its hash was known. */
struct open_note {
	uint64_t position;
	size_t ticket;
	int64_t pid;
	uint64_t address;
	uint64_t changed;
	char *path;
};

struct images {
	const char *cache; /* NULL to copy nothing */
	const struct record_plan *plan;

	struct hashmap listed; /* the images that the current file has a build id record for */
	struct hashmap copied;
	struct hashmap hashed; /* the files that a build id does not identify, or not well enough */
	ARRAY(struct open_note) open_notes;
	struct image_saver *saver;
	struct buffer stamped;
	uint64_t missed; /* mappings whose file was out of reach */
	char *first_missed;
};

void images_init(struct images *images, const struct record_plan *plan);
void images_deinit(struct images *images);

/*
 * Returns @record or, for a mapping, maybe a copy that carries the image's build id in place of
 * its inode: that tells two builds at one path apart. The copy lasts until the next call.
 */
const struct perf_event_header *images_identify(struct images *images,
						const struct perf_event_header *record);
/* Writes what identifies a mapping's image, and the vDSO's bytes, unless the file has them. */
void images_list(struct images *images, const struct perf_event_header *record,
		 struct perfdata_writer *writer);
/* For a new output file, in which every image has to be listed again. */
void images_forget_listed(struct images *images);

/* How much of the saver's work to wait for. */
enum images_wait {
	IMAGES_NO_WAIT,
	IMAGES_WAIT_FOR_HASHES, /* which a file needs before it is closed */
	IMAGES_WAIT_FOR_COPIES,
};

/* Puts the hashes that are known by now into the file, and tells of a failure to save. */
void images_settle(struct images *images, struct perfdata_writer *writer, enum images_wait wait);
