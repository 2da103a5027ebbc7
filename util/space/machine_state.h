/* The inside of a machine, for the files that implement it. */
#pragma once

#include "util/base/array.h"
#include "util/base/hashmap.h"
#include "util/space/machine.h"
#include "util/space/space.h"
#include "util/space/thread.h"

/* All the threads that a machine ever had. */
struct thread_set {
	ARRAY(struct thread_history *) all;
	struct hashmap newest_by_tid;
};

struct machine {
	struct image_set *images;
	struct region_store regions;
	struct thread_set threads;
	struct hashmap spaces; /* by pid; a pid that is used again goes on in the same space */
	struct space *kernel;  /* with the fixed regions, too */

	pthread_mutex_t views_lock;
	struct hashmap views;

	struct hashmap paths; /* what is known about each */
	struct hashmap poked; /* the addresses of the text pokes so far */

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
