/* The inside of a machine, for the files that implement it. */
#pragma once

#include "util/image/machine.h"
#include "util/image/space.h"
#include "util/image/thread_set.h"

struct machine {
	struct image_set *images;
	struct region_store regions;
	struct thread_set threads;
	struct table spaces;  /* by pid; a pid that is used again goes on in the same space */
	struct space *kernel; /* with the fixed regions, too */

	pthread_mutex_t views_lock;
	struct table views;

	struct table paths; /* what is known about each */
	struct table poked; /* the addresses of the text pokes so far */

	struct timespec recorded_at;
	const struct notifier *notifier; /* NULL unless that time is known */
};

struct path_facts {
	uint64_t hash; /* of the path */
	struct build_id build_id;
	struct image *image; /* for a mapping without a build id of its own, once there was one */
};

/* Creates it if need be. */
struct space *machine_space(struct machine *machine, int32_t pid);
