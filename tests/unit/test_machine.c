/* Address spaces and threads over time. The files here do not exist: only their placement counts.
 */
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "tests/unit/unit.h"
#include "util/base/memory.h"
#include "util/space/machine.h"

#define PAGE UINT64_C(0x1000)
#define PID 7

static void free_machine(struct machine **machine)
{
	machine_destroy(*machine);
}

#define MACHINE CLEANUP(free_machine) struct machine *machine = machine_create(NULL)

static void map(struct machine *machine, int32_t pid, const char *path, uint64_t start,
		uint64_t size, uint64_t offset, uint64_t time)
{
	machine_map(machine, &(struct machine_mapping){ pid, start, size, offset, .path = path },
		    time);
}

static void write_text(struct machine *machine, uint64_t address, const char *text, uint64_t time)
{
	machine_write_code(
		machine,
		&(struct written_code){ PID, address, text, strlen(text), NULL, NULL, false },
		time);
}

static const struct region *find(struct machine *machine, int32_t pid, uint64_t address,
				 uint64_t time)
{
	struct code_view view = machine_view(machine, pid, time);

	return code_view_find(&view, address);
}

static const char *path_at(struct machine *machine, int32_t pid, uint64_t address, uint64_t time)
{
	const struct region *region = find(machine, pid, address, time);

	return region ? region->image->path : "nothing";
}

/* The byte of code at @address, or 0. */
static char byte_at(struct machine *machine, uint64_t address, uint64_t time)
{
	const struct region *region = find(machine, PID, address, time);
	const uint8_t *bytes;

	return region && region_code(region, address, &bytes) ? *bytes : 0;
}

TEST(an_addition_shows_in_the_whole_view)
{
	MACHINE;

	map(machine, PID, "/none/a", PAGE, PAGE, 0, 100);
	map(machine, PID, "/none/b", 8 * PAGE, PAGE, 0, 200);
	map(machine, PID, "/none/a", PAGE, PAGE, 0, 300);
	assert_string_equal(path_at(machine, PID, 8 * PAGE, 0), "/none/b");
	assert_string_equal(path_at(machine, PID, 9 * PAGE, 200), "nothing");
	assert_int_equal(machine_view(machine, PID, 0).until, UINT64_MAX);
	assert_int_equal(machine_view(machine, PID, 0).id, machine_view(machine, PID, 999).id);
	assert_int_not_equal(machine_view(machine, PID + 1, 0).id, 0);
}

TEST(a_replacement_starts_a_view_and_cuts_what_was_there)
{
	MACHINE;

	map(machine, PID, "/none/a", PAGE, 3 * PAGE, 0x5000, 100);
	map(machine, PID, "/none/b", 2 * PAGE, PAGE, 0, 200);
	assert_int_equal(machine_view(machine, PID, 199).until, 200);
	assert_int_not_equal(machine_view(machine, PID, 199).id,
			     machine_view(machine, PID, 200).id);
	assert_string_equal(path_at(machine, PID, 2 * PAGE, 199), "/none/a");
	assert_string_equal(path_at(machine, PID, 2 * PAGE, 200), "/none/b");
	assert_int_equal(find(machine, PID, PAGE, 200)->end, 2 * PAGE);
	assert_int_equal(find(machine, PID, 3 * PAGE, 200)->offset, 0x7000);
}

TEST(regions_are_joined_and_shared)
{
	MACHINE;

	map(machine, PID, "/none/a", PAGE, PAGE, 0, 1);
	map(machine, PID, "/none/a", 3 * PAGE, PAGE, 2 * PAGE, 2);
	map(machine, PID, "/none/a", 2 * PAGE, PAGE, PAGE, 3);
	map(machine, PID + 1, "/none/a", PAGE, 3 * PAGE, 0, 4);
	map(machine, PID + 1, "/none/a", 4 * PAGE, PAGE, 0, 5);
	assert_ptr_equal(find(machine, PID, PAGE, 9), find(machine, PID + 1, 3 * PAGE, 9));
	assert_int_equal(find(machine, PID + 1, 4 * PAGE, 9)->start, 4 * PAGE);
}

TEST(fork_copies_and_exec_forgets)
{
	MACHINE;

	map(machine, PID, "/none/shell", PAGE, PAGE, 0, 10);
	machine_fork(machine, 8, 8, PID, PID, 20);
	map(machine, PID, "/none/parent", 4 * PAGE, PAGE, 0, 21);
	map(machine, 8, "/none/child", 6 * PAGE, PAGE, 0, 22);
	machine_exec(machine, 8, 30);
	map(machine, 8, "/none/tool", 0, 2 * PAGE, 0, 35);
	assert_string_equal(path_at(machine, 8, PAGE, 19), "/none/shell");
	assert_string_equal(path_at(machine, 8, 4 * PAGE, 25), "nothing");
	assert_string_equal(path_at(machine, PID, 6 * PAGE, 25), "nothing");
	assert_string_equal(path_at(machine, 8, PAGE, 30), "/none/tool");
	assert_string_equal(path_at(machine, 8, 6 * PAGE, 30), "nothing");
	/* A trace whose time lags finds the new program where the old one had nothing. */
	assert_string_equal(path_at(machine, 8, 0, 29), "/none/tool");
	assert_int_equal(find(machine, 8, 0, 29)->end, PAGE);
}

TEST(threads_have_names_over_time_and_tids_are_reused)
{
	MACHINE;

	machine_set_comm(machine, PID, PID, "shell", 10);
	machine_fork(machine, 8, 8, PID, PID, 20);
	machine_set_comm(machine, 8, 8, "tool", 30);
	machine_fork(machine, PID, 8, PID, PID, 40);

	const struct thread *first = machine_thread(machine, 8, 0);

	assert_string_equal(thread_comm(first, 29), "shell");
	assert_string_equal(thread_comm(first, 30), "tool");
	assert_ptr_equal(machine_thread(machine, 8, 39), first);
	assert_int_equal(machine_thread(machine, 8, 40)->pid, PID);
	assert_null(machine_thread(machine, 9, 40));
	assert_string_equal(thread_comm(machine_add_thread(machine, 9, 9, 50), 50), ":9");
	assert_ptr_equal(machine_add_thread(machine, -1, 9, 60), machine_thread_at(machine, 3));
	assert_int_equal(machine_thread_count(machine), 4);
}

TEST(written_code_has_versions)
{
	MACHINE;

	map(machine, PID, "//anon", PAGE, PAGE, 0, 1);
	write_text(machine, PAGE + 16, "aaaa", 10);
	map(machine, PID, "//anon", PAGE, PAGE, 0, 15);
	write_text(machine, PAGE + 17, "aa", 16);
	write_text(machine, PAGE + 16, "bbbb", 20);
	write_text(machine, PAGE + 16, "aaaa", 30);
	map(machine, PID, "/none/a", PAGE, PAGE, 0, 40);
	assert_int_equal(machine_view(machine, PID, 0).until, 20);
	assert_int_equal(byte_at(machine, PAGE + 16, 0), 'a');
	assert_int_equal(byte_at(machine, PAGE + 16, 20), 'b');
	assert_int_equal(byte_at(machine, PAGE + 16, 40), 0);
	assert_ptr_equal(find(machine, PID, PAGE + 16, 30), find(machine, PID, PAGE + 16, 10));

	const struct region *before = find(machine, PID, PAGE, 10);

	assert_int_equal(before->end, PAGE + 16);
	assert_int_equal(find(machine, PID, PAGE + 20, 10)->start, PAGE + 20);
	assert_non_null(strstr(image_problem(before->image)->hint, "jitdump"));
	assert_ptr_equal(find(machine, PID, PAGE + 16, 10)->image->base, before->image);
}

TEST(sizes_that_wrap_or_are_empty_do_no_harm)
{
	MACHINE;

	map(machine, PID, "/none/a", PAGE, 0, 0, 1);
	map(machine, PID, "/none/b", -PAGE, 2 * PAGE, 0, 2);
	write_text(machine, UINT64_MAX, "ab", 3);
	assert_null(find(machine, PID, PAGE, 9));
	assert_null(find(machine, PID, 0, 9));
	assert_string_equal(path_at(machine, PID, -PAGE, 9), "/none/b");
}

enum {
	MODEL_PAGES = 64,
	MODEL_STEPS = 400,
	MODEL_FILES = 3
};

struct model_page {
	int file; /* from 1 */
	uint64_t offset;
};

static void check_against_model(struct machine *machine, const struct model_page *pages,
				uint64_t time)
{
	for (uint64_t page = 0; page < MODEL_PAGES; page++) {
		const struct region *region = find(machine, PID, page * PAGE, time);

		if (!pages[page].file)
			continue;
		assert_int_equal(region->image->path[strlen("/none/")], '0' + pages[page].file);
		assert_int_equal(region_offset(region, page * PAGE), pages[page].offset);
	}
}

TEST(random_mappings_agree_with_a_page_table)
{
	MACHINE;
	AUTO_FREE struct model_page(*history)[MODEL_PAGES] = xcalloc(MODEL_STEPS, sizeof(*history));
	uint64_t seed = 1;

	for (uint64_t time = 1; time < MODEL_STEPS; time++) {
		uint64_t first = random_next(&seed) % MODEL_PAGES;
		uint64_t count = min_u64(1 + random_next(&seed) % 6, MODEL_PAGES - first);
		uint64_t offset = (first + random_next(&seed) % 2) * PAGE;
		int file = 1 + random_next(&seed) % MODEL_FILES;
		AUTO_FREE char *path = xasprintf("/none/%d", file);

		memcpy(history[time], history[time - 1], sizeof(*history));
		for (uint64_t i = 0; i < count; i++)
			history[time][first + i] = (struct model_page){ file, offset + i * PAGE };
		map(machine, PID, path, first * PAGE, count * PAGE, offset, time);
		machine_fork(machine, PID + time, PID + time, PID, PID, time);
		map(machine, PID + time, "/none/child", 0, 32 * PAGE, 0, time);
	}
	for (uint64_t time = 1; time < MODEL_STEPS; time++)
		check_against_model(machine, history[time], time);
}

enum {
	JIT_LOADS = 100000,
	JIT_SLOTS = 30000,
	JIT_SLOT_SIZE = 16,
	READERS = 3
};

static uint64_t jit_address(uint64_t load)
{
	return PAGE + load * 7919 % JIT_SLOTS * JIT_SLOT_SIZE;
}

static void *count_wrong_loads(void *machine)
{
	uintptr_t wrong = 0;

	for (uint64_t load = 0; load < JIT_LOADS; load += 13) {
		const struct region *region = find(machine, PID, jit_address(load), load);
		const uint8_t *bytes;

		wrong += region_code(region, region->start, &bytes) != sizeof(load) ||
			 memcmp(bytes, &load, sizeof(load)) != 0;
		wrong += find(machine, PID, region->end, load)->start != region->end;
	}
	return (void *)wrong;
}

TEST(many_jit_loads_are_read_by_several_threads)
{
	MACHINE;
	pthread_t readers[READERS];

	map(machine, PID, "//anon", PAGE, JIT_SLOTS * JIT_SLOT_SIZE, 0, 0);
	for (uint64_t load = 0; load < JIT_LOADS; load++)
		machine_write_code(machine,
				   &(struct written_code){ PID, jit_address(load), &load,
							   sizeof(load), "f", "jit-7.dump", false },
				   load);
	for (size_t i = 0; i < READERS; i++)
		assert_int_equal(pthread_create(&readers[i], NULL, count_wrong_loads, machine), 0);
	for (size_t i = 0; i < READERS; i++) {
		void *wrong;

		pthread_join(readers[i], &wrong);
		assert_null(wrong);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_addition_shows_in_the_whole_view),
		cmocka_unit_test(a_replacement_starts_a_view_and_cuts_what_was_there),
		cmocka_unit_test(regions_are_joined_and_shared),
		cmocka_unit_test(fork_copies_and_exec_forgets),
		cmocka_unit_test(threads_have_names_over_time_and_tids_are_reused),
		cmocka_unit_test(written_code_has_versions),
		cmocka_unit_test(sizes_that_wrap_or_are_empty_do_no_harm),
		cmocka_unit_test(random_mappings_agree_with_a_page_table),
		cmocka_unit_test(many_jit_loads_are_read_by_several_threads),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
