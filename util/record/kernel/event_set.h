/*
 * Opens events on a target: one descriptor for each event, thread and CPU. An errno of
 * perf_event_open() is turned into a cause and a cure.
 */
#pragma once

#include "util/record/kernel/target.h"
#include "util/record/plan.h"

/* A thread on any CPU, any thread on a CPU, or a thread while it is on a CPU. -1 is "any". */
struct place {
	int tid;
	int cpu;
	uint32_t core_type; /* on a hybrid machine, that of the core PMU that it is for; else 0 */
};

#define PLACE_SELF ((struct place){ .tid = 0, .cpu = -1 })

/* Opens an event and closes it again. Returns 0 or an errno. */
int event_try(const struct perf_event_attr *attr, struct place place);

struct instance {
	struct place place;
	int fd;
	int ring; /* the index of the ring that it writes to, once there is one */
};

struct open_event {
	struct record_event *event;
	ARRAY(struct instance) instances; /* at least one, by thread and then by CPU */
	bool enabled; /* as the user sees it: a snapshot's pause does not count */
};

struct event_set {
	ARRAY(struct open_event) events;
};

/* Sets the bits of the attr that follow from the target: inheritance, and starting at the exec. */
void event_aim(struct record_event *event, const struct target *target, bool start_at_exec);

/* Finds the target's threads, and opens the events of @plan on them. */
MUST_CHECK struct error *event_set_open(struct event_set *set, const struct record_plan *plan,
					struct target *target);
/* The same for the threads that @target has now. */
MUST_CHECK struct error *event_set_add(struct event_set *set, const struct record_plan *plan,
				       const struct target *target);
/* Leaves it empty and ready for use. */
void event_set_close(struct event_set *set);

/* Fills in the events' ids, once the instances have their rings. */
MUST_CHECK struct error *event_set_identify(const struct event_set *set);
bool event_has_id(const struct record_event *event, uint64_t id);

/* PERF_EVENT_IOC_ENABLE or _DISABLE, which reach the copies that children have inherited. */
MUST_CHECK struct error *instance_switch(const struct instance *instance, bool on);
MUST_CHECK struct error *open_event_switch(const struct open_event *opened, bool on);
/* Enables the events that do not wait for the exec. */
MUST_CHECK struct error *event_set_start(struct event_set *set);
