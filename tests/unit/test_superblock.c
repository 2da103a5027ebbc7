/* Superblocks are made for hot code, follow it when it changes its ways, and lose no count. */
#include "tests/unit/unit.h"
#include "util/flow/cache.h"
#include "util/flow/superblock_guards.h"
#include "util/flow/walker.h"

#define PID 7
#define BASE 0x1000
#define ELSEWHERE 0x8000
#define ROUNDS 20000

/* Five endless loops. The names are offsets in the code. */
enum {
	TEST_AND_SKIP = 0x00,
	SKIPPED = 0x02,
	LOOP_BACK = 0x03,
	DISPATCH = 0x05,
	FIRST_CASE = 0x07,
	SECOND_CASE = 0x09,
	FIRST_CALL = 0x0b,
	SECOND_CALL = 0x10,
	CALLEE = 0x17,
	SYSTEM_CALL = 0x1a,
	RESUMED = 0x1c,
	RECURSE = 0x1e,
};

static const uint8_t code[] = {
	0x74, 0x01,		      /* TEST_AND_SKIP: je LOOP_BACK */
	0x90,			      /* SKIPPED: nop */
	0x75, 0xfb,		      /* LOOP_BACK: jne TEST_AND_SKIP */
	0xff, 0xe0,		      /* DISPATCH: jmp *%rax */
	0xeb, 0xfc,		      /* FIRST_CASE: jmp DISPATCH */
	0xeb, 0xfa,		      /* SECOND_CASE: jmp DISPATCH */
	0xe8, 0x07, 0x00, 0x00, 0x00, /* FIRST_CALL: call CALLEE */
	0xe8, 0x02, 0x00, 0x00, 0x00, /* SECOND_CALL: call CALLEE */
	0xeb, 0xf4,		      /* jmp FIRST_CALL */
	0x74, 0x00,		      /* CALLEE: je to the next */
	0xc3,			      /* ret */
	0x0f, 0x05,		      /* SYSTEM_CALL: syscall */
	0xeb, 0xfc,		      /* RESUMED: jmp SYSTEM_CALL */
	0x74, 0x00,		      /* RECURSE: je to the next */
	0xe8, 0xf9, 0xff, 0xff, 0xff, /* call RECURSE */
};

struct fixture {
	struct flow_scope scope;
	struct machine *machine;
	uint64_t time;
	uint64_t expected_gaps;
	struct counts counts;
	struct unit_boundary boundary;
	struct flow_cache *cache;
	struct walker walker;
};

static void resolve(const struct flow_scope *scope, UNUSED uint64_t time, UNUSED int32_t tid,
		    struct flow_context *context)
{
	const struct fixture *fixture = container_of(scope, struct fixture, scope);

	*context = (struct flow_context){
		.tid = PID,
		.view = machine_view(fixture->machine, PID, fixture->time),
		.selected = true,
		.until = UINT64_MAX,
	};
}

/* From now on, these bytes are at @address. */
static void write_code(struct fixture *fixture, uint64_t address, const uint8_t *bytes, size_t size)
{
	machine_write_code(fixture->machine,
			   &(struct written_code){ PID, address, bytes, size, NULL, NULL, false },
			   fixture->time + 1);
	fixture->time += 2;
}

static int set_up(void **state)
{
	struct fixture *fixture = xcalloc(1, sizeof(*fixture));

	fixture->scope.resolve = resolve;
	fixture->machine = machine_create(NULL);
	write_code(fixture, BASE, code, sizeof(code));
	counts_init(&fixture->counts);
	fixture->cache = flow_cache_create(
		&(struct flow_rules){ .return_stack = true, .max_deferred_outcomes = 63 },
		FLOW_COUNTS, &fixture->counts);
	fixture->cache->counter.boundary = &fixture->boundary;
	walker_init(&fixture->walker, fixture->cache, &fixture->scope);
	walker_set_mode(&fixture->walker, ISA_X86_64);
	walker_sync(&fixture->walker);
	*state = fixture;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	assert_int_equal(counts_gap_count(&fixture->counts), fixture->expected_gaps);
	walker_deinit(&fixture->walker);
	flow_cache_destroy(fixture->cache);
	boundary_deinit(&fixture->boundary);
	counts_deinit(&fixture->counts);
	machine_destroy(fixture->machine);
	free(fixture);
	return 0;
}

/* How often the instruction at @offset in the code has run. */
static uint64_t count_at(struct fixture *fixture, uint64_t offset)
{
	uint64_t count = 0;

	walker_drain(&fixture->walker);
	counter_settle(&fixture->cache->counter);
	hashmap_for_each(const struct run_count, run, &fixture->counts.runs)
		count += BASE + offset - run->key.offset < run->key.size ? run->count : 0;
	return count;
}

struct census {
	unsigned int superblocks, guarded, rebuilds;
	/* Since the counter last settled: the uses of all exits and of guards, and stops. */
	uint64_t uses, failed_guards, stops;
};

static struct census take_census(struct fixture *fixture)
{
	const struct superblock_set *set = &fixture->cache->superblocks;
	struct census census = { 0 };

	walker_drain(&fixture->walker);
	for (uint32_t node = 1; node < fixture->cache->graph.count; node++) {
		uint32_t offset = superblock_set_head(set, node)->offset;

		if (offset == LINK_TO_NODE)
			continue;

		struct superblock *superblock = superblock_at(set, offset);

		census.superblocks++;
		census.rebuilds += superblock->rebuild_count;
		census.guarded += superblock->is_guarded;
		for (unsigned int i = 0; i < superblock->exit_count; i++) {
			uint32_t uses = superblock_exit_uses(superblock, i);

			census.uses += uses;
			census.failed_guards += i > superblock_end_exit(superblock) ? uses : 0;
			census.stops += superblock_accounts(superblock)[i].stops;
		}
	}
	return census;
}

static void run_loop(struct fixture *fixture, unsigned int rounds, bool skips)
{
	for (unsigned int i = 0; i < rounds; i++)
		walker_add_outcomes(&fixture->walker, skips << 1 | 1, 2);
}

TEST(only_hot_code_gets_a_superblock_and_that_grows_to_many_rounds)
{
	struct fixture *fixture = *state;

	walker_begin(&fixture->walker, BASE + TEST_AND_SKIP);
	run_loop(fixture, 2, true);
	assert_int_equal(take_census(fixture).superblocks, 0);
	run_loop(fixture, ROUNDS, true);
	assert_in_range(take_census(fixture).uses, 1, ROUNDS / 4);
	assert_int_equal(count_at(fixture, LOOP_BACK), ROUNDS + 2);
	assert_int_equal(count_at(fixture, SKIPPED), 0);
}

TEST(a_superblock_that_has_become_wrong_is_rebuilt)
{
	struct fixture *fixture = *state;

	walker_begin(&fixture->walker, BASE + TEST_AND_SKIP);
	run_loop(fixture, ROUNDS, true);

	unsigned int before = take_census(fixture).rebuilds;

	run_loop(fixture, ROUNDS, false);
	assert_true(take_census(fixture).rebuilds > before);
	assert_int_equal(count_at(fixture, SKIPPED), ROUNDS);
	run_loop(fixture, ROUNDS, false);
	assert_in_range(take_census(fixture).uses, 1, ROUNDS / 4);
	assert_int_equal(count_at(fixture, TEST_AND_SKIP), 3 * ROUNDS);
}

TEST(random_outcomes_leave_by_every_exit_and_are_all_counted)
{
	struct fixture *fixture = *state;
	uint64_t seed = 1, ran = 0;

	walker_begin(&fixture->walker, BASE + TEST_AND_SKIP);
	for (unsigned int i = 0; i < ROUNDS; i++) {
		bool skips = random_next(&seed) % 8;

		run_loop(fixture, 1, skips);
		ran += !skips;
		if (i == ROUNDS / 2)
			flow_cache_clear_superblocks(fixture->cache);
	}
	assert_true(take_census(fixture).uses > 0);
	assert_int_equal(count_at(fixture, SKIPPED), ran);
	assert_int_equal(count_at(fixture, LOOP_BACK), ROUNDS);
}

TEST(a_guard_counts_the_other_target_of_an_indirect_branch)
{
	struct fixture *fixture = *state;
	uint64_t seed = 2, second = 0;

	walker_begin(&fixture->walker, BASE + DISPATCH);
	for (unsigned int i = 0; i < ROUNDS; i++) {
		bool is_rare = random_next(&seed) % 8 == 0;

		walker_add_target(&fixture->walker, BASE + (is_rare ? SECOND_CASE : FIRST_CASE));
		second += is_rare;
	}
	walker_add_target(&fixture->walker, BASE + DISPATCH);
	assert_true(take_census(fixture).failed_guards > 0);
	assert_int_equal(count_at(fixture, SECOND_CASE), second);
	assert_int_equal(count_at(fixture, FIRST_CASE), ROUNDS - second);
	assert_int_equal(fixture->counts.edges.count, 3);
	hashmap_for_each(const struct edge_count, edge, &fixture->counts.edges) {
		if (edge->key.to_offset == BASE + SECOND_CASE)
			assert_int_equal(edge->count, second);
	}
}

TEST(a_compressed_return_goes_to_its_own_caller)
{
	struct fixture *fixture = *state;
	uint64_t seed = 3;

	walker_begin(&fixture->walker, BASE + FIRST_CALL);
	for (unsigned int i = 0; i < 2 * ROUNDS + 1; i++)
		walker_add_outcomes(&fixture->walker, (random_next(&seed) % 4 == 0) << 1 | 1, 2);
	assert_true(take_census(fixture).uses > 0);
	assert_int_equal(take_census(fixture).guarded, 0);
	assert_int_equal(count_at(fixture, FIRST_CALL), ROUNDS + 1);
	assert_int_equal(count_at(fixture, SECOND_CALL), ROUNDS);
	assert_int_equal(count_at(fixture, CALLEE), 2 * ROUNDS + 1);
}

TEST(a_return_with_a_target_needs_no_call_on_the_stack)
{
	struct fixture *fixture = *state;
	uint64_t seed = 4, second = 0;

	walker_begin(&fixture->walker, BASE + CALLEE);
	for (unsigned int i = 0; i < ROUNDS; i++) {
		bool calls = random_next(&seed) % 4 == 0;

		walker_add_outcomes(&fixture->walker, 1, 1);
		walker_add_target(&fixture->walker, BASE + (calls ? SECOND_CALL : CALLEE));
		second += calls;
	}
	walker_add_outcomes(&fixture->walker, 1, 1);
	assert_in_range(take_census(fixture).uses, ROUNDS / 16, ROUNDS);
	assert_in_range(fixture->walker.returns.depth, 0, 1);
	assert_int_equal(count_at(fixture, SECOND_CALL), second);
	assert_int_equal(count_at(fixture, CALLEE), ROUNDS + 1);
}

/* Now and then the kernel restarts the call. */
TEST(a_superblock_leads_through_system_calls)
{
	struct fixture *fixture = *state;
	uint64_t seed = 5, resumed = 0;

	walker_begin(&fixture->walker, BASE + SYSTEM_CALL);
	for (unsigned int i = 0; i < ROUNDS; i++) {
		bool restarts = random_next(&seed) % 16 == 0;

		walker_add(&fixture->walker, TARGET_LEAVE, FLOW_NO_ADDRESS);
		walker_add(&fixture->walker, TARGET_ENABLE,
			   BASE + (restarts ? SYSTEM_CALL : RESUMED));
		resumed += !restarts;
	}
	walker_add(&fixture->walker, TARGET_LEAVE, FLOW_NO_ADDRESS);
	assert_in_range(take_census(fixture).uses, ROUNDS / 8, ROUNDS / 2);
	assert_int_equal(count_at(fixture, SYSTEM_CALL), ROUNDS + 1);
	assert_int_equal(count_at(fixture, RESUMED), resumed);
	assert_int_equal(fixture->counts.edges.count, 0);
}

TEST(a_superblock_that_is_always_refused_is_rebuilt)
{
	struct fixture *fixture = *state;

	walker_begin(&fixture->walker, BASE + FIRST_CALL);
	for (unsigned int i = 0; i < ROUNDS; i++)
		walker_add_outcomes(&fixture->walker, 0xf, 4);
	assert_int_equal(count_at(fixture, CALLEE), 2 * ROUNDS);

	/* From here on no return is compressed. */
	for (unsigned int i = 0; i < ROUNDS; i++) {
		walker_add_outcomes(&fixture->walker, 1, 1);
		walker_add_target(&fixture->walker, BASE + FIRST_CALL);
	}
	assert_in_range(take_census(fixture).uses, ROUNDS / 16, ROUNDS);
	assert_int_equal(count_at(fixture, CALLEE), 3 * ROUNDS);
}

TEST(an_indirect_branch_ends_a_superblock_until_that_is_very_hot)
{
	struct fixture *fixture = *state;
	const unsigned int rounds = BUDGET_USES / 2;

	walker_begin(&fixture->walker, BASE + DISPATCH);
	for (unsigned int i = 0; i < 2 * rounds; i++)
		walker_add_target(&fixture->walker, BASE + (i % 2 ? SECOND_CASE : FIRST_CASE));
	assert_true(take_census(fixture).uses > rounds);
	assert_int_equal(take_census(fixture).guarded, 0);
	assert_int_equal(count_at(fixture, FIRST_CASE), rounds);
	assert_int_equal(count_at(fixture, DISPATCH), 2 * rounds);
	hashmap_for_each(const struct edge_count, edge, &fixture->counts.edges)
		assert_int_equal(edge->count, rounds);
	assert_int_equal(fixture->counts.edges.count, 2);
}

TEST(an_open_return_that_finds_the_stack_empty_is_a_gap)
{
	struct fixture *fixture = *state;

	for (; fixture->expected_gaps < 100; fixture->expected_gaps++) {
		walker_sync(&fixture->walker);
		walker_begin(&fixture->walker, BASE + FIRST_CALL);
		walker_add_outcomes(&fixture->walker, 0xf, 4);
		walker_begin(&fixture->walker, BASE + CALLEE);
		/* What comes after the return must not count. */
		walker_add_outcomes(&fixture->walker, 0xff, 8);
	}
	assert_int_equal(count_at(fixture, CALLEE), 3 * 100);
	assert_int_equal(count_at(fixture, FIRST_CALL), 100);
	assert_int_not_equal(take_census(fixture).superblocks, 0);
}

TEST(the_queue_may_end_anywhere_in_a_superblock)
{
	struct fixture *fixture = *state;
	uint64_t seed = 6, rounds = 0;

	walker_begin(&fixture->walker, BASE + TEST_AND_SKIP);
	while (rounds < ROUNDS) {
		unsigned int more = random_next(&seed) % 40;

		run_loop(fixture, more, true);
		walker_drain(&fixture->walker);
		rounds += more;
	}
	assert_true(take_census(fixture).stops > 0);
	assert_int_equal(count_at(fixture, LOOP_BACK), rounds);
	hashmap_for_each(const struct run_count, run, &fixture->counts.runs)
		assert_int_equal(run->taken, run->count);
}

/* Batches of one size all stop at one exit, more often than its account can count. */
TEST(early_stops_keep_the_outcomes_right_however_many_they_are)
{
	struct fixture *fixture = *state;

	walker_begin(&fixture->walker, BASE + TEST_AND_SKIP);
	run_loop(fixture, ROUNDS, true);
	for (unsigned int settled = 0; settled < 2; settled++) {
		for (unsigned int i = 0; i < 2 * UINT16_MAX; i++) {
			run_loop(fixture, SUPERBLOCK_FEW_OUTCOMES + 3, true);
			walker_drain(&fixture->walker);
		}
		assert_int_equal(count_at(fixture, SKIPPED), 0);
		hashmap_for_each(const struct run_count, run, &fixture->counts.runs)
			assert_int_equal(run->taken, run->count);
	}
}

TEST(the_target_of_a_return_is_never_deferred)
{
	struct fixture *fixture = *state;

	walker_begin(&fixture->walker, BASE + FIRST_CALL);
	for (unsigned int i = 0; i < BUDGET_USES / 2; i++) {
		walker_add_outcomes(&fixture->walker, 1, 1);
		walker_add_target(&fixture->walker, BASE + FIRST_CALL);
	}
	/* The first return is compressed, and the target is that of the second. */
	walker_add_outcomes(&fixture->walker, 7, 3);
	walker_add_target(&fixture->walker, BASE + DISPATCH);
	assert_int_equal(count_at(fixture, SECOND_CALL), 1);
}

TEST(calls_may_nest_deeper_than_the_return_stack)
{
	struct fixture *fixture = *state;

	walker_begin(&fixture->walker, BASE + RECURSE);
	for (unsigned int i = 0; i < ROUNDS; i++)
		walker_add_outcomes(&fixture->walker, 0xf, 4);
	assert_true(take_census(fixture).uses > ROUNDS);
	assert_in_range(fixture->walker.returns.depth, RETURN_STACK_KEPT, RETURN_STACK_LIMIT);
	assert_int_equal(count_at(fixture, RECURSE), 4 * ROUNDS);
}

/* Goes from DISPATCH to ELSEWHERE and back. The first target may come after the outcome there. */
static void run_detours(struct fixture *fixture, bool defers)
{
	for (unsigned int i = 0; i < ROUNDS; i++) {
		walker_add_outcomes(&fixture->walker, 1, defers);
		walker_add_target(&fixture->walker, ELSEWHERE);
		walker_add_outcomes(&fixture->walker, 1, !defers);
		walker_add_target(&fixture->walker, BASE + DISPATCH);
	}
}

/* je to the next; jmp *%rax. The second has a nop first. */
static const uint8_t short_detour[] = { 0x74, 0x00, 0xff, 0xe0 };
static const uint8_t long_detour[] = { 0x90, 0x74, 0x00, 0xff, 0xe0 };

TEST(a_deferred_target_passes_its_guard)
{
	struct fixture *fixture = *state;

	write_code(fixture, ELSEWHERE, short_detour, sizeof(short_detour));
	walker_begin(&fixture->walker, BASE + DISPATCH);
	run_detours(fixture, false);
	run_detours(fixture, true);
	assert_true(take_census(fixture).guarded > 0);
	assert_int_equal(take_census(fixture).failed_guards, 0);
	assert_int_equal(count_at(fixture, DISPATCH), 2 * ROUNDS);
	assert_int_equal(count_at(fixture, ELSEWHERE - BASE), 2 * ROUNDS);
}

TEST(a_guard_does_not_hold_for_other_code_at_its_address)
{
	struct fixture *fixture = *state;
	uint64_t instructions = 0;

	write_code(fixture, ELSEWHERE, short_detour, sizeof(short_detour));
	walker_begin(&fixture->walker, BASE + DISPATCH);
	run_detours(fixture, false);
	assert_true(take_census(fixture).guarded > 0);
	write_code(fixture, ELSEWHERE, long_detour, sizeof(long_detour));
	walker_refresh_context(&fixture->walker);
	run_detours(fixture, false);

	assert_int_equal(count_at(fixture, DISPATCH), 2 * ROUNDS);
	hashmap_for_each(const struct run_count, run, &fixture->counts.runs)
		instructions += run->count * run->key.length;
	assert_int_equal(instructions, (3 + 4) * ROUNDS);
}

/* One random bit is wrong in each round: in an address, a mark or a return site. */
TEST(a_guard_fails_for_any_bit_but_those_of_a_deferral)
{
	AUTO_FREE struct flow_queue *queue = xcalloc(1, sizeof(*queue));
	const struct superblock_exit exit = { .targets = SUPERBLOCK_MAX_TARGETS,
					      .pops = SUPERBLOCK_MAX_POPS };
	const uint16_t deferrable = target_mark(63, 0);
	const size_t position = 1000;
	uint64_t seed = 7;

	for (unsigned int round = 0; round < ROUNDS; round++) {
		_Alignas(CACHE_LINE_SIZE) struct superblock_guards guards = { .guarded_pops = 0xd };
		struct held_guards expected = { exit.targets, exit.pops };
		uint32_t stack[SUPERBLOCK_MAX_POPS] = { 0 }, *top = &stack[exit.pops - 1];
		unsigned int index = random_next(&seed) % exit.targets,
			     bit = random_next(&seed) % 64;

		for (unsigned int i = 0; i < exit.targets; i++) {
			guards.addresses[i] = queue->addresses[i] = random_next(&seed);
			guards.marks[i] = target_mark(i, TARGET_BRANCH);
			guards.strict_bits[i] = i % 2 ? ~deferrable : UINT16_MAX;
			queue->marks[i] = target_mark(position + i, TARGET_BRANCH);
		}
		if (round % 3 == 0) {
			queue->addresses[index] ^= UINT64_C(1) << bit;
			expected.targets = index;
		} else if (round % 3 == 1) {
			queue->marks[index] += 1 << bit % 16;
			expected.targets =
				index % 2 && deferrable >> bit % 16 & 1 ? exit.targets : index;
		} else {
			*(top - index % exit.pops) = 1U << bit % 32;
			expected.pops = index % exit.pops == 1 ? exit.pops : index % exit.pops;
		}
		for (int has_avx2 = 0; has_avx2 <= cpu_has_avx2(); has_avx2++) {
			struct held_guards held =
				guards_check(&guards, &exit, queue, 0, position, top, has_avx2);

			assert_int_equal(held.targets, expected.targets);
			assert_int_equal(min_u64(held.pops, exit.pops), expected.pops);
		}
	}
}

#define FIXTURE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(only_hot_code_gets_a_superblock_and_that_grows_to_many_rounds),
		FIXTURE_TEST(a_superblock_that_has_become_wrong_is_rebuilt),
		FIXTURE_TEST(random_outcomes_leave_by_every_exit_and_are_all_counted),
		FIXTURE_TEST(a_guard_counts_the_other_target_of_an_indirect_branch),
		FIXTURE_TEST(a_compressed_return_goes_to_its_own_caller),
		FIXTURE_TEST(a_return_with_a_target_needs_no_call_on_the_stack),
		FIXTURE_TEST(a_superblock_leads_through_system_calls),
		FIXTURE_TEST(a_superblock_that_is_always_refused_is_rebuilt),
		FIXTURE_TEST(an_indirect_branch_ends_a_superblock_until_that_is_very_hot),
		FIXTURE_TEST(an_open_return_that_finds_the_stack_empty_is_a_gap),
		FIXTURE_TEST(the_queue_may_end_anywhere_in_a_superblock),
		FIXTURE_TEST(early_stops_keep_the_outcomes_right_however_many_they_are),
		FIXTURE_TEST(the_target_of_a_return_is_never_deferred),
		FIXTURE_TEST(calls_may_nest_deeper_than_the_return_stack),
		FIXTURE_TEST(a_deferred_target_passes_its_guard),
		FIXTURE_TEST(a_guard_does_not_hold_for_other_code_at_its_address),
		cmocka_unit_test(a_guard_fails_for_any_bit_but_those_of_a_deferral),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
