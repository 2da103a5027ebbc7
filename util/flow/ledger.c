#include "util/flow/ledger.h"

#include "util/base/bisect.h"

#define SLOTS_SIZE ((EXIT_SLOTS + GRAPH_CAPACITY) * sizeof(struct ledger_slot))

_Static_assert(SUPERBLOCK_MAX_STEPS <= UINT16_MAX / NODE_MAX_LENGTH, "a length must fit");

struct ledger *ledger_create(struct counter *counter)
{
	struct ledger *ledger = xcalloc(1, sizeof(*ledger));

	ledger->counter = counter;
	ledger->slots = pages_alloc(SLOTS_SIZE);
	return ledger;
}

void ledger_destroy(struct ledger *ledger)
{
	if (!ledger)
		return;
	for (size_t i = 0; i < METERS; i++)
		array_deinit(&ledger->meters[i].runs);
	array_deinit(&ledger->list);
	array_deinit(&ledger->superblocks);
	pages_free(ledger->slots, SLOTS_SIZE);
	free(ledger);
}

static struct superblock *ledger_superblock(const struct ledger *ledger, uint32_t offset)
{
	return superblock_at(ledger->counter->superblocks, offset);
}

static struct ledger_slot *ledger_exits(const struct ledger *ledger, uint32_t offset)
{
	return &ledger->slots[(offset + offsetof(struct superblock, exits)) /
			      sizeof(struct superblock_exit)];
}

void ledger_add_superblock(struct ledger *ledger, uint32_t offset)
{
	struct superblock *superblock = ledger_superblock(ledger, offset);
	const struct superblock_step *steps = superblock_steps(superblock);
	uint16_t lengths[SUPERBLOCK_MAX_STEPS + 1] = { 0 }; /* of so many steps */

	array_push(&ledger->superblocks, offset);
	for (unsigned int i = 0; i < superblock->step_count; i++)
		lengths[i + 1] = lengths[i] + ledger->counter->graph->nodes[steps[i].node].length;
	for (unsigned int i = 0; i < superblock->exit_count; i++) {
		unsigned int count = superblock_accounts(superblock)[i].steps;

		ledger_exits(ledger, offset)[i] = (struct ledger_slot){
			.last_node = steps[count - 1].node,
			.length = lengths[count],
		};
	}
}

static uint32_t ledger_run_of(const struct ledger *ledger, uint32_t node)
{
	return counter_run_index(ledger->counter, &ledger->counter->graph->nodes[node]);
}

static void ledger_pay(const struct ledger *ledger, uint32_t run, enum elapsed_part meter,
		       uint64_t amount)
{
	array_reach(&ledger->counter->counts->shares, run)->parts[meter] += amount;
}

static uint32_t ledger_last_run(const struct ledger *ledger, const struct ledger_meter *meter)
{
	if (meter->first == ledger->list.count)
		return *array_last(&meter->runs);

	uint32_t slot = *array_last(&ledger->list);

	return ledger_run_of(ledger,
			     slot < EXIT_SLOTS ? ledger->slots[slot].last_node : slot - EXIT_SLOTS);
}

void ledger_charge(struct ledger *ledger, enum elapsed_part index, const struct span *span)
{
	struct ledger_meter *meter = &ledger->meters[index];
	const struct ledger_meter *other = &ledger->meters[!index];
	const uint32_t *items = ledger->list.items;
	struct ledger_slot *slots = ledger->slots;
	uint64_t rate = span->rate;

	for (size_t i = meter->first, end = rate ? ledger->list.count : 0; i < end; i++)
		slots[items[i]].rates.parts[index] += rate;
	array_for_each(run, &meter->runs)
		ledger_pay(ledger, *run, index,
			   rate * counts_run_at(ledger->counter->counts, *run)->key.length);
	if (span->rest)
		ledger_pay(ledger, ledger_last_run(ledger, meter), index, span->rest);
	meter->runs.count = 0;
	meter->first = ledger->list.count;

	_Static_assert(METERS == 2, "there is one other meter");
	if (!other->is_on || other->first == ledger->list.count)
		ledger->list.count = ledger->meters[0].first = ledger->meters[1].first = 0;
}

/* Adds the runs that a listed @slot stands for to those of @meter. */
static void ledger_carry(const struct ledger *ledger, struct ledger_meter *meter, uint32_t slot)
{
	if (slot >= EXIT_SLOTS) {
		array_push(&meter->runs, ledger_run_of(ledger, slot - EXIT_SLOTS));
		return;
	}

	const uint32_t *offsets = ledger->superblocks.items;
	size_t after = bisect(i, ledger->superblocks.count,
			      offsets[i] <= slot * sizeof(struct superblock_exit));
	struct superblock *superblock = ledger_superblock(ledger, offsets[after - 1]);
	const struct superblock_step *steps = superblock_steps(superblock);
	size_t index = &ledger->slots[slot] - ledger_exits(ledger, offsets[after - 1]);

	for (unsigned int i = 0; i < superblock_accounts(superblock)[index].steps; i++)
		array_push(&meter->runs, ledger_run_of(ledger, steps[i].node));
}

/* Backwards: a node gets the rates of all the exits at and after it. */
static void ledger_spread(const struct ledger *ledger, uint32_t offset)
{
	struct superblock *superblock = ledger_superblock(ledger, offset);
	const struct superblock_step *steps = superblock_steps(superblock);
	const struct ledger_slot *exits = ledger_exits(ledger, offset);
	struct share leaving[SUPERBLOCK_MAX_STEPS], sum = { 0 };

	memset(leaving, 0, superblock->step_count * sizeof(*leaving));
	for (unsigned int i = 0; i < superblock->exit_count; i++)
		share_add(&leaving[superblock_accounts(superblock)[i].steps - 1], exits[i].rates);
	for (unsigned int i = superblock->step_count; i--;) {
		share_add(&sum, leaving[i]);
		share_add(&ledger->slots[EXIT_SLOTS + steps[i].node].rates, sum);
	}
}

void ledger_settle(struct ledger *ledger)
{
	const struct graph *graph = ledger->counter->graph;

	for (struct ledger_meter *meter = ledger->meters; meter < ledger->meters + METERS;
	     meter++) {
		for (; meter->is_on && meter->first < ledger->list.count; meter->first++)
			ledger_carry(ledger, meter, ledger->list.items[meter->first]);
		meter->first = 0;
	}
	ledger->list.count = 0;
	array_for_each(offset, &ledger->superblocks)
		ledger_spread(ledger, *offset);
	ledger->superblocks.count = 0;
	for (uint32_t node = 0; node < graph->count; node++) {
		struct share *rates = &ledger->slots[EXIT_SLOTS + node].rates;

		for (size_t i = 0; i < METERS; i++) {
			if (rates->parts[i])
				ledger_pay(ledger, ledger_run_of(ledger, node), i,
					   rates->parts[i] * graph->nodes[node].length);
		}
		*rates = (struct share){ 0 };
	}
}
