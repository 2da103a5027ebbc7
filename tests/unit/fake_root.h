/* A temporary tree that stands for /sys and /proc, with a plan whose root it is. */
#pragma once

#include "util/record/plan.h"

#define FAKE_PT_TYPE 8
#define FAKE_ETM_TYPE 9
#define FAKE_PT "sys/bus/event_source/devices/intel_pt/"
#define FAKE_ETM "sys/bus/event_source/devices/cs_etm/"

struct fake_root {
	char *path;
	struct record_plan plan;
	struct notifier notifier;
	struct buffer notices; /* what the plan's notifier was told, a line each */
};

/* cmocka's set-up and tear-down. It has two CPUs, a Skylake's intel_pt, and cs_etm with ETMv4. */
int fake_root_create(void **state);
int fake_root_destroy(void **state);
#define FAKE_ROOT_TEST(name) \
	cmocka_unit_test_setup_teardown(name, fake_root_create, fake_root_destroy)

/* Starts again with an empty plan, and returns it. */
struct record_plan *fake_root_new_plan(struct fake_root *root);

void fake_root_write_bytes(const struct fake_root *root, const char *name, const void *bytes,
			   size_t size);
/* Adds a newline. */
void fake_root_write(const struct fake_root *root, const char *name, const char *text);
/* A file, or a directory with all in it. */
void fake_root_remove(const struct fake_root *root, const char *name);
