/* The shadow stack, on made-up events in functions that have only names. */
#include "tests/unit/unit.h"
#include "util/profile/call_stack.h"

#define PID 7
#define FUNCTION_SIZE 0x100
#define BRANCH_SIZE 5

enum {
	MAIN = 0x1000,
	MIDDLE = 0x2000,
	LEAF = 0x3000,
	HANDLER = 0x4000,
	STUB = 0x5000,
	COLD = 0x6000,
};

struct fixture {
	struct machine *machine;
	struct function_table functions;
	struct call_stacks stacks;
	struct buffer text;
	const struct thread *thread;
	unsigned int entered, left, cut;
};

static void count_entry(void *context, UNUSED struct call_stack *stack, UNUSED struct frame *frame)
{
	((struct fixture *)context)->entered++;
}

static void count_exit(void *context, UNUSED struct call_stack *stack, UNUSED struct frame *frame,
		       bool is_cut)
{
	struct fixture *fixture = context;

	fixture->left++;
	fixture->cut += is_cut;
}

static int set_up(void **state)
{
	static const char *const names[] = { "main",	"middle",   "leaf",
					     "handler", "leaf@plt", "middle.cold" };
	static const uint8_t code[FUNCTION_SIZE];
	struct fixture *fixture = xcalloc(1, sizeof(*fixture));

	fixture->machine = machine_create(NULL);
	for (size_t i = 0; i < ARRAY_SIZE(names); i++)
		machine_write_code(fixture->machine,
				   &(struct written_code){ PID, MAIN * (i + 1), code, sizeof(code),
							   names[i], "made up", false },
				   1);
	function_table_init(&fixture->functions);
	call_stacks_init(&fixture->stacks, &fixture->functions, NULL,
			 &(struct call_observer){ count_entry, count_exit, fixture, NULL });
	*state = fixture;
	return 0;
}

static int tear_down(void **state)
{
	struct fixture *fixture = *state;

	call_stacks_finish(&fixture->stacks);
	assert_int_equal(fixture->left, fixture->entered);
	call_stacks_deinit(&fixture->stacks);
	function_table_deinit(&fixture->functions);
	machine_destroy(fixture->machine);
	buffer_deinit(&fixture->text);
	free(fixture);
	return 0;
}

static void take(struct fixture *fixture, struct flow_event event)
{
	struct code_view view = machine_view(fixture->machine, PID, 2);

	event.region = code_view_find(&view, event.from);
	event.to_region = code_view_find(&view, event.to);
	event.thread = fixture->thread;
	call_stacks_take(&fixture->stacks, &event);
}

/* Two instructions, of which the one at @from branches. */
static void branch(struct fixture *fixture, enum branch_kind kind, uint64_t from, uint64_t to)
{
	take(fixture, (struct flow_event){ .type = FLOW_RUN,
					   .flags = FLOW_TAKEN,
					   .kind = kind,
					   .size = BRANCH_SIZE,
					   .from = from,
					   .to = to,
					   .start = from - 1,
					   .instructions = 2 });
}

static struct call_stack *stack_of(struct fixture *fixture)
{
	return call_stacks_of(&fixture->stacks, fixture->thread);
}

static const char *names_on_stack(struct fixture *fixture)
{
	fixture->text.size = 0;
	array_for_each(frame, &stack_of(fixture)->frames)
		buffer_printf(&fixture->text, "%s%s", fixture->text.size ? " " : "",
			      frame->function->symbol->raw_name);
	return buffer_string(&fixture->text);
}

#define assert_stack(names) assert_string_equal(names_on_stack(*state), names)

TEST(calls_and_returns_nest_and_count_their_own_instructions)
{
	branch(*state, BRANCH_CALL, MAIN + 8, MIDDLE);
	branch(*state, BRANCH_CALL, MIDDLE + 8, LEAF);
	assert_stack("main middle leaf");
	branch(*state, BRANCH_RETURN, LEAF + 8, MIDDLE + 8 + BRANCH_SIZE);
	branch(*state, BRANCH_CONDITIONAL, MIDDLE + 16, MIDDLE + 32);
	assert_stack("main middle");
	assert_int_equal(stack_of(*state)->instructions, 8);
}

TEST(a_call_of_the_next_instruction_is_none)
{
	branch(*state, BRANCH_CALL, MAIN + 8, MAIN + 8 + BRANCH_SIZE);
	assert_stack("main");
}

TEST(tail_calls_return_together_and_do_not_pile_up)
{
	branch(*state, BRANCH_CALL, MAIN + 8, MIDDLE);
	branch(*state, BRANCH_JUMP, MIDDLE + 8, LEAF);
	for (int i = 0; i < 10; i++) {
		branch(*state, BRANCH_JUMP, LEAF + 8, HANDLER);
		branch(*state, BRANCH_JUMP, HANDLER + 8, LEAF);
	}
	assert_stack("main middle leaf");
	branch(*state, BRANCH_RETURN, LEAF + 16, MAIN + 8 + BRANCH_SIZE);
	assert_stack("main");
}

TEST(a_stub_gives_way_to_its_function)
{
	branch(*state, BRANCH_CALL, MAIN + 8, STUB);
	branch(*state, BRANCH_INDIRECT_JUMP, STUB + 1, LEAF);
	assert_stack("main leaf");
	assert_int_equal(array_last(&stack_of(*state)->frames)->site, MAIN + 8);
}

TEST(a_cold_part_lies_on_its_function)
{
	branch(*state, BRANCH_CALL, MAIN + 8, MIDDLE);
	branch(*state, BRANCH_CONDITIONAL, MIDDLE + 8, COLD);
	assert_stack("main middle middle.cold");
	assert_false(array_last(&stack_of(*state)->frames)->at_entry);
	branch(*state, BRANCH_JUMP, COLD + 8, MIDDLE + 16);
	assert_stack("main middle");
}

TEST(a_long_jump_unwinds_to_the_function_that_it_lands_in)
{
	branch(*state, BRANCH_CALL, MAIN + 8, MIDDLE);
	branch(*state, BRANCH_CALL, MIDDLE + 8, LEAF);
	branch(*state, BRANCH_INDIRECT_JUMP, LEAF + 8, MAIN + 64);
	assert_stack("main");
}

TEST(a_return_from_the_outermost_frame_reveals_its_caller)
{
	branch(*state, BRANCH_RETURN, LEAF + 8, MIDDLE + 16);
	assert_stack("middle");
	assert_int_equal(stack_of(*state)->frames.items[0].origin, FRAME_INFERRED);
}

TEST(a_handler_is_called_by_what_it_interrupts)
{
	branch(*state, BRANCH_CALL, MAIN + 8, LEAF);
	take(*state, (struct flow_event){ .type = FLOW_INTERRUPT,
					  .flags = FLOW_ENDS_TRACE,
					  .from = LEAF + 8,
					  .to = FLOW_NO_ADDRESS });
	take(*state, (struct flow_event){ .type = FLOW_BEGIN, .to = HANDLER });
	assert_stack("main leaf handler");
	take(*state, (struct flow_event){ .type = FLOW_INTERRUPT,
					  .flags = FLOW_ENDS_TRACE,
					  .from = HANDLER + 8,
					  .to = FLOW_NO_ADDRESS });
	take(*state, (struct flow_event){ .type = FLOW_BEGIN, .to = LEAF + 8 });
	assert_stack("main leaf");
}

TEST(a_gap_cuts_the_frames_of_its_thread_only)
{
	static const struct thread other = { 0, PID, PID + 1 };
	struct fixture *fixture = *state;

	branch(fixture, BRANCH_CALL, MAIN + 8, MIDDLE);
	fixture->thread = &other;
	branch(fixture, BRANCH_CALL, MIDDLE + 8, LEAF);
	take(fixture, (struct flow_event){ .type = FLOW_GAP });
	assert_stack("");
	assert_int_equal(fixture->cut, 2);
	fixture->thread = NULL;
	assert_stack("main middle");
}

TEST(endless_recursion_starts_the_stack_again)
{
	for (int i = 0; i < CALL_STACK_MAX_DEPTH + 2; i++)
		branch(*state, BRANCH_CALL, LEAF + 8, LEAF);
	assert_stack("leaf leaf leaf");
}

#define FIXTURE_TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		FIXTURE_TEST(calls_and_returns_nest_and_count_their_own_instructions),
		FIXTURE_TEST(a_call_of_the_next_instruction_is_none),
		FIXTURE_TEST(tail_calls_return_together_and_do_not_pile_up),
		FIXTURE_TEST(a_stub_gives_way_to_its_function),
		FIXTURE_TEST(a_cold_part_lies_on_its_function),
		FIXTURE_TEST(a_long_jump_unwinds_to_the_function_that_it_lands_in),
		FIXTURE_TEST(a_return_from_the_outermost_frame_reveals_its_caller),
		FIXTURE_TEST(a_handler_is_called_by_what_it_interrupts),
		FIXTURE_TEST(a_gap_cuts_the_frames_of_its_thread_only),
		FIXTURE_TEST(endless_recursion_starts_the_stack_again),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
