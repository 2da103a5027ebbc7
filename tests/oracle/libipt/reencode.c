#include "tests/oracle/libipt/reencode.h"

#include "tests/oracle/hardware/slice.h"
#include "tests/oracle/libipt/code.h"
#include "tests/oracle/libipt/decode.h"

#define CPUS 2
#define INSTRUCTIONS_PER_TICK 3
#define KERNEL_TICKS 2000
#define INTERRUPT_ODDS 20000 /* one in so many blocks */
#define MIGRATION_ODDS 20    /* one in so many interrupts */

struct known_code {
	uint64_t address;
	struct code code;
	bool is_filtered;
};

struct reencoder {
	const struct recording *recording;
	const char *filtered; /* a part of the path of the file that is not traced, or NULL */
	struct hashmap code;
	struct random random;
	struct unit units[CPUS];
	struct unit *unit;
	size_t thread;
	struct known_code last; /* the last instruction; its outcome shows only with the next */
};

static const struct unit_options hardware = {
	.port = { .tsc = true, .mtc = true, .cyc = true, .aligned = true },
	.compress_returns = true,
	.virtualized = true,
	.sync_least = 2 * KIB,
	.sync_most = 16 * KIB,
};

static void begin_slice(struct reencoder *reencoder, uint64_t tsc)
{
	size_t cpu = random_below(&reencoder->random, CPUS);

	reencoder->unit = &reencoder->units[cpu];
	slice_begin(reencoder->unit, cpu, reencoder->thread, tsc, false);
}

static void arrive(struct reencoder *reencoder, uint64_t ip)
{
	struct unit *unit = reencoder->unit;
	const struct code *code = &reencoder->last.code;
	uint64_t next = reencoder->last.address + code->size;

	if (code->class == ptic_call && code->target != next)
		unit_call(unit, next);
	if (code->class == ptic_cond_jump)
		port_outcome(&unit->port, ip != next);
	else if (code->class == ptic_return)
		unit_return(unit, ip);
	else if (code->class != ptic_other && !code->target)
		port_deferrable_tip(&unit->port, ip);
	reencoder->last.code.class = ptic_other;
}

static void enable(struct reencoder *reencoder, uint64_t ip)
{
	if (unit_sync_is_due(reencoder->unit))
		unit_sync(reencoder->unit, ip);
	unit_enable(reencoder->unit, ip, ptem_64bit);
}

static void disable(struct reencoder *reencoder)
{
	if (reencoder->unit->enabled)
		unit_disable(reencoder->unit, 0);
	port_advance(&reencoder->unit->port, KERNEL_TICKS);
	reencoder->last.code.class = ptic_other;
}

static void interrupt_at(struct reencoder *reencoder, uint64_t ip)
{
	if (reencoder->unit->enabled) {
		arrive(reencoder, ip);
		unit_interrupt(reencoder->unit, ip);
	}
	disable(reencoder);
}

static void take_interrupt(struct reencoder *reencoder, uint64_t ip)
{
	interrupt_at(reencoder, ip);
	if (random_one_in(&reencoder->random, MIGRATION_ODDS))
		begin_slice(reencoder, slice_end(reencoder->unit));
	enable(reencoder, ip);
}

static struct known_code last_instruction(struct reencoder *reencoder, const struct pt_block *block)
{
	const struct recording *recording = reencoder->recording;
	struct known_code *known = hashmap_insert(&reencoder->code, &block->end_ip);

	if (!known->code.size) {
		known->code = code_at(recording, block->isid, block->end_ip);
		known->is_filtered = reencoder->filtered &&
				     strstr(recording_section(recording, block->isid)->path,
					    reencoder->filtered);
	}
	return *known;
}

static void encode_block(void *context, const struct pt_block *block)
{
	struct reencoder *reencoder = context;
	struct known_code last = last_instruction(reencoder, block);
	struct unit *unit = reencoder->unit;

	if (last.is_filtered && unit->enabled) {
		unit_disable(unit, block->ip);
		unit_forget_calls(unit);
		reencoder->last.code.class = ptic_other;
	} else if (unit->enabled) {
		arrive(reencoder, block->ip);
	} else if (!last.is_filtered) {
		enable(reencoder, block->ip);
	}
	port_advance(&unit->port, 1 + block->ninsn / INSTRUCTIONS_PER_TICK);
	if (last.is_filtered)
		return;
	if (unit_sync_is_due(unit))
		unit_sync(unit, block->end_ip);
	if (random_one_in(&reencoder->random, INTERRUPT_ODDS))
		take_interrupt(reencoder, block->end_ip);
	reencoder->last = last;
}

/* Tracing comes on again with the next block that is not filtered. */
static void encode_event(void *context, const struct pt_event *event)
{
	struct reencoder *reencoder = context;

	/* From version 2.1, libipt repeats at each PSB whether tracing is on. */
	if (event->status_update)
		return;
	if (event->type == ptev_disabled)
		disable(reencoder);
	else if (event->type == ptev_async_disabled)
		interrupt_at(reencoder, event->variant.async_disabled.at);
	else if (event->type == ptev_async_branch)
		interrupt_at(reencoder, event->variant.async_branch.from);
}

static void print_sections(const struct recording *recording)
{
	if (recording->processes.count != 1)
		errx(1, "the recording must be of one process");
	hashmap_for_each(struct section, section, &recording->sections)
		printf("section %" PRIx64 " %" PRIx64 " %" PRIx64 " %s\n", section->address,
		       section->size, section->offset, section->path);
}

static void reencode_without(const struct recording *recording, const char *filtered,
			     const struct unit_options *options)
{
	struct recording by_branch = *recording;
	struct reencoder reencoder = { .recording = recording,
				       .filtered = filtered,
				       .last.code.class = ptic_other };
	uint64_t tsc = FIRST_TSC;

	by_branch.config.flags.variant.block.end_on_call = true;
	by_branch.config.flags.variant.block.end_on_jump = true;
	hashmap_init(&reencoder.code, sizeof(uint64_t), sizeof(struct known_code));
	for (size_t cpu = 0; cpu < CPUS; cpu++)
		unit_init(&reencoder.units[cpu], options, &reencoder.random);

	print_sections(recording);
	hashmap_for_each(struct stream, stream, &recording->streams) {
		begin_slice(&reencoder, tsc);
		decode_blocks(&by_branch, stream, encode_block, encode_event, &reencoder);
		tsc = slice_end(reencoder.unit);
		reencoder.thread++;
	}

	for (size_t cpu = 0; cpu < CPUS; cpu++) {
		slice_save_trace(&reencoder.units[cpu], cpu);
		unit_deinit(&reencoder.units[cpu]);
	}
	hashmap_deinit(&reencoder.code);
}

void reencode(const struct recording *recording)
{
	reencode_without(recording, NULL, &hardware);
}

void reencode_filtered(const struct recording *recording)
{
	reencode_without(recording, "/libc.so", &hardware);
}

void reencode_long(const struct recording *recording)
{
	struct unit_options options = hardware;

	options.port.long_tnt = options.port.deferred_tips = true;
	options.port.cyc = false;
	reencode_without(recording, NULL, &options);
}
