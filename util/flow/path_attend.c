/* What is done for an exit now and then: linking it, counting its uses, and reviewing its path. */
#include "util/flow/paths.h"

#define CREDIT UINT8_MAX
/* A path is recorded again for a fault that at least this part of its uses get to. */
#define WORTHWHILE_PART 12
#define WRONG_PERCENT 55
/* How far past that fault it may then go at least. */
#define LEAST_GAIN 12
/* Divides the square of a head's tries, by which the next one gets dearer. */
#define PATIENCE 8

static void exit_resolve(struct path_exit *exit, struct graph *graph)
{
	uint32_t next =
		graph_successor(graph, &graph->nodes[exit->next.node / 2], exit->next.node % 2);

	exit->next = (struct path_link){ .node = next, next ? LINK_TO_NODE : LINK_REFUSES };
}

/* It grows along the path. */
static unsigned int exit_rank(const struct path_exit *exit)
{
	return exit->outcomes + exit->targets + exit->pops;
}

/* Whether the program leaves by this exit so often that the path should go that way. */
static bool path_misses_exit(struct path *path, unsigned int index)
{
	unsigned int rank = exit_rank(&path->exits[index]);
	uint64_t left = path_exit_count(path, index);
	uint64_t went_on = path_exit_count(path, path_end_exit(path));
	uint64_t total = 0;

	/* Each new try must be worth more, or a branch with many targets would never rest. */
	if (left < (uint64_t)CREDIT * (1 + path->forerunners * path->forerunners / PATIENCE))
		return false;
	for (unsigned int i = 0; i < path->exit_count; i++) {
		uint32_t count = path_exit_count(path, i);

		total += count;
		went_on +=
			i != path_end_exit(path) && exit_rank(&path->exits[i]) > rank ? count : 0;
	}
	if (left < total / WORTHWHILE_PART)
		return false;
	if (index == path_end_exit(path))
		return !path->is_longest;
	return left * 100 > (left + went_on) * WRONG_PERCENT;
}

static void path_replace(const struct path_run *run, struct path *old, const struct path_exit *exit)
{
	unsigned int reach = exit->outcomes + exit->targets;

	path_record(run, old->head, reach + max_u64(reach, LEAST_GAIN));

	struct path *fresh = path_at(run->paths, run->paths->heads[old->head]);

	if (fresh == old)
		return;
	fresh->forerunners = min_u64(old->forerunners + 1, UINT8_MAX);
	fresh->is_longest = fresh->pattern == old->pattern &&
			    fresh->step_count == old->step_count &&
			    exit == &old->exits[path_end_exit(old)];
	old->pattern = 0;
}

bool path_attend(const struct path_run *run, struct path *path, struct path_exit *exit)
{
	unsigned int index = exit - path->exits;
	struct exit_account *account = &path_accounts(path)[index];

	if (exit->next.offset == LINK_UNRESOLVED)
		exit_resolve(exit, run->graph);
	if (exit->next.offset == LINK_REFUSES)
		return false;
	if (!path->is_listed && !run->log) {
		path->is_listed = true;
		array_push(&run->paths->counted, path);
	}
	if (!account->granted)
		account->first_tick = run->tick;
	else if (path_misses_exit(path, index) && !path_set_is_full(run->paths))
		path_replace(run, path, exit);
	exit->credit = CREDIT;
	account->granted += CREDIT;
	return true;
}
