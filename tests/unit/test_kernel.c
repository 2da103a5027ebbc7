/* The parts of the kernel source that need no trace unit. */
#include <errno.h>
#include <link.h>

#include "tests/unit/fake_root.h"
#include "tests/unit/unit.h"
#include "util/base/file.h"
#include "util/record/kernel/call_timer.h"
#include "util/record/kernel/clock.h"
#include "util/record/kernel/filter.h"
#include "util/record/kernel/kcore.h"
#include "util/record/kernel/probe.h"
#include "util/record/kernel/ring_set.h"
#include "util/record/kernel/triggers.h"

#define TEXT_START 0x81000000
#define MODULE_START 0x81100000
#define BPF_START 0x81180000
#define MEMORY_SIZE (2 * MIB)

static void write_kernel(const struct fake_root *root)
{
	fake_root_write(root, "proc/kallsyms",
			"81000000 T _text\n81000100 T schedule\n81000180 t show\n810001c0 t show\n"
			"81000200 T last\n81000300 T _etext\n81020000 D jiffies\n"
			"81100010 t fake_open\t[fake]\n81180000 t bpf_prog_1\t[bpf]");
	fake_root_write(root, "proc/modules", "fake 4096 0 - Live 0x81100000 (OE)");
}

static void assert_filter(const struct fake_root *root, const char *text, const char *expected)
{
	CLEANUP(filter_list_deinit) struct filter_list list = { 0 };

	assert_success(filter_list_parse(&list, root->path, text));

	AUTO_FREE char *result = filter_list_format(&list);

	assert_string_equal(result, expected);
}

static void assert_bad_filter(const struct fake_root *root, const char *text, const char *words)
{
	CLEANUP(filter_list_deinit) struct filter_list list = { 0 };

	assert_failure(filter_list_parse(&list, root->path, text), words);
}

TEST(filters_become_numbers)
{
	write_kernel(*state);
	assert_filter(*state, "filter schedule", "filter 0x81000100/0x80");
	assert_filter(*state, "filter schedule / last", "filter 0x81000100/0x200");
	assert_filter(*state, "tracestop show #2/16", "stop 0x810001c0/0x10");
	assert_filter(*state, "start schedule, stop last", "start 0x81000100,stop 0x81000200");
	assert_filter(*state, "filter * filter 16/0x20",
		      "filter 0x81000000/0x300,filter 0x10/0x20");
	assert_bad_filter(*state, "filter show", "from 1 to 2");
	assert_bad_filter(*state, "filter show#3", "from 1 to 2");
	assert_bad_filter(*state, "filter last/schedule", "comes before");
	assert_bad_filter(*state, "filter main", "add @FILE");
	assert_bad_filter(*state, "filter 0x10", "is empty");
	assert_bad_filter(*state, "filter", "missing");
	assert_bad_filter(*state, "keep main", "not an action");
	assert_bad_filter(*state, "filter main @ /no/such/file", "cannot find");
	fake_root_write(*state, "proc/kallsyms", "00000000 T _text\n00000000 T _etext");
	assert_bad_filter(*state, "filter schedule", "kptr_restrict");
}

/* One segment of memory, in which each word holds its own address. */
static void write_kcore(const struct fake_root *root)
{
	CLEANUP(buffer_deinit) struct buffer core = { 0 };
	ElfW(Ehdr) header = { .e_ident = ELFMAG,
			      .e_phoff = sizeof(header),
			      .e_phentsize = sizeof(ElfW(Phdr)),
			      .e_phnum = 1 };
	ElfW(Phdr) segment = { .p_type = PT_LOAD,
			       .p_offset = sizeof(header) + sizeof(segment),
			       .p_vaddr = TEXT_START,
			       .p_filesz = MEMORY_SIZE };

	buffer_append(&core, &header, sizeof(header));
	buffer_append(&core, &segment, sizeof(segment));
	for (uint32_t offset = 0; offset < MEMORY_SIZE; offset += sizeof(offset))
		buffer_append_u32(&core, TEXT_START + offset);
	fake_root_write_bytes(root, "proc/kcore", core.bytes, core.size);
}

TEST(the_kcore_copy_holds_the_code_alone)
{
	const uint64_t starts[] = { TEXT_START, MODULE_START, BPF_START };
	const struct fake_root *root = *state;
	AUTO_FREE char *directory = xasprintf("%s/copy", root->path);
	AUTO_FREE char *path = xasprintf("%s/kcore", directory);
	CLEANUP(buffer_deinit) struct buffer copy = { 0 };

	write_kernel(root);
	assert_failure(kcore_check(root->path), "CONFIG_PROC_KCORE");
	write_kcore(root);
	assert_success(kcore_save(root->path, directory));
	assert_true(sysfs_exists(directory, "kallsyms") && sysfs_exists(directory, "modules"));
	assert_success(file_read_all(path, MEMORY_SIZE / 4, &copy));

	const ElfW(Ehdr) *header = (const void *)copy.bytes;
	const ElfW(Phdr) *segments = (const void *)(copy.bytes + header->e_phoff);

	assert_int_equal(header->e_phnum, ARRAY_SIZE(starts));
	for (size_t i = 0; i < ARRAY_SIZE(starts); i++) {
		const uint32_t *words = (const void *)(copy.bytes + segments[i].p_offset);

		assert_int_equal(segments[i].p_vaddr, starts[i]);
		assert_int_equal(words[segments[i].p_filesz / 4 - 1],
				 starts[i] + segments[i].p_filesz - 4);
	}
}

/* Each function is int3s but for a call: to a thunk, to memory that is not mapped, or to itself. */
TEST(the_kcore_copy_of_x86_has_the_thunks_that_branches_reach)
{
	const uint32_t thunk = TEXT_START + 0x60040, unmapped = TEXT_START + 0xc0000;
	const uint32_t calls[][2] = { { TEXT_START + 0x100, thunk },
				      { TEXT_START + 0x180, unmapped },
				      { MODULE_START + 0x10, MODULE_START } };
	const struct fake_root *root = *state;
	AUTO_FREE char *directory = xasprintf("%s/copy", root->path);
	AUTO_FREE char *original = xasprintf("%s/proc/kcore", root->path);
	AUTO_FREE char *path = xasprintf("%s/kcore", directory);
	CLEANUP(buffer_deinit) struct buffer core = { 0 };

	write_kernel(root);
	write_kcore(root);
	assert_success(file_read_all(original, 2 * MEMORY_SIZE, &core));

	uint8_t *memory = memset(core.bytes + core.size - MEMORY_SIZE, 0xcc, MEMORY_SIZE);

	fake_root_write(root, "sys/devices/system/cpu/vulnerabilities/indirect_target_selection",
			"Mitigation: Aligned branch/return thunks");
	memset(memory + (unmapped - TEXT_START), 0, page_size());
	for (size_t i = 0; i < ARRAY_SIZE(calls); i++) {
		uint8_t *call = memory + (calls[i][0] - TEXT_START);

		call[0] = 0xe8;
		memcpy(call + 1, &(uint32_t){ calls[i][1] - calls[i][0] - 5 }, sizeof(uint32_t));
	}
	fake_root_write_bytes(root, "proc/kcore", core.bytes, core.size);
	assert_success(kcore_save(root->path, directory));
	core.size = 0;
	assert_success(file_read_all(path, MEMORY_SIZE, &core));

	const ElfW(Ehdr) *header = (const void *)core.bytes;
	const ElfW(Phdr) *segments = (const void *)(core.bytes + header->e_phoff);

	assert_int_equal(header->e_phnum, 4);
	assert_int_equal(segments[1].p_vaddr, thunk & ~(page_size() - 1));
	assert_int_equal(segments[1].p_filesz, page_size());
}

TEST(default_rings_shrink_and_chosen_ones_get_advice)
{
	const uint64_t lockable = 2 * (page_size() + 2 * MIB + 512 * KIB);
	struct ring_sizes sizes = { .data = { 2, 512 * KIB, 128 * KIB },
				    .aux = { 2, 4 * MIB, 128 * KIB } };

	assert_success(ring_sizes_fit(&sizes, lockable));
	assert_true(sizes.data.size == 512 * KIB && sizes.aux.size == 2 * MIB);
	assert_success(ring_sizes_fit(&sizes, 2 * page_size() + 768 * KIB));
	assert_true(sizes.data.size == 128 * KIB && sizes.aux.size == 256 * KIB);
	assert_failure(ring_sizes_fit(&sizes, 0), "ulimit -l");

	sizes = (struct ring_sizes){ .data = { 2, 512 * KIB, 128 * KIB },
				     .aux = { 2, 64 * MIB, 64 * MIB } };
	assert_failure(ring_sizes_fit(&sizes, lockable), "use -m,2M or");
	sizes.aux_by_snapshot = true;
	assert_failure(ring_sizes_fit(&sizes, lockable), "use -S2M or");
	sizes = (struct ring_sizes){ .data = { 2, 64 * MIB, 64 * MIB } };
	assert_failure(ring_sizes_fit(&sizes, lockable), "use -m2M or");
}

TEST(refusals_name_their_cure)
{
	struct limits limits = { .paranoid = 3, .refusal = { EACCES, EACCES, EACCES } };

	assert_failure(limits_check(&limits, REACH_OWN_CODE), "perf_event_paranoid=2");
	assert_failure(limits_check(&limits, REACH_CPUS), "CAP_SYS_ADMIN");
	limits.paranoid = 2;
	assert_failure(limits_check(&limits, REACH_OWN_CODE), "seccomp");
	assert_failure(limits_check(&limits, REACH_KERNEL), "perf_event_paranoid=1");
	assert_failure(limits_check(&limits, REACH_CPUS), "CAP_PERFMON");
	limits.refusal[REACH_OWN_CODE] = ENOSYS;
	assert_failure(limits_check(&limits, REACH_OWN_CODE), "CONFIG_PERF_EVENTS");
}

TEST(a_short_counter_is_extended)
{
	struct perfdata_time_conv_record conversion = { .shift = 10,
							.multiplier = 512,
							.zero = -100 };

	assert_int_equal(clock_convert(&conversion, 5001), 2400);
	conversion.is_short = true;
	conversion.cycles = 0x1fff0;
	conversion.mask = 0xffff;
	assert_int_equal(clock_convert(&conversion, 0x10), 0x20010 / 2 - 100);
}

TEST(calls_are_paired_by_thread_and_frame)
{
	CLEANUP(call_timer_deinit) struct call_timer timer;
	const struct call outer = { .tid = 1, .frame = 0x2000 };
	const struct call inner = { .tid = 1, .frame = 0x1000 };
	uint64_t duration;

	call_timer_init(&timer);
	call_timer_enter(&timer, outer, 100);
	call_timer_enter(&timer, inner, 110); /* left by longjmp() */
	call_timer_enter(&timer, inner, 150);
	for (uint32_t tid = 2; tid < 20000; tid++) {
		call_timer_enter(&timer, (struct call){ .tid = tid, .frame = outer.frame }, 151);
		assert_true(call_timer_return(
			&timer, (struct call){ .tid = tid, .frame = outer.frame }, 152, &duration));
	}
	assert_in_range(timer.calls.count, 2, 5000);
	assert_true(call_timer_return(&timer, inner, 160, &duration) && duration == 10);
	assert_false(call_timer_return(&timer, inner, 170, &duration));
	assert_true(call_timer_return(&timer, outer, 200, &duration) && duration == 100);
}

struct hit_counter {
	struct source_sink sink;
	int hits;
};

static void count_hit(struct source_sink *sink, const struct trigger_hit *hit)
{
	container_of(sink, struct hit_counter, sink)->hits += hit->tid == getpid();
}

static void watched_function(void)
{
	__asm__ volatile("nop");
}

TEST(a_breakpoint_stands_in_for_a_uprobe)
{
	void (*volatile call)(void) = watched_function;
	struct hit_counter counter = { .sink.trigger = count_hit };
	AUTO_FREE char *online = sysfs_text(HOST_ROOT, "sys/devices/system/cpu/online");
	struct record_plan *plan = fake_root_new_plan(*state);
	struct kernel_triggers *triggers;

	if (!probe_has_breakpoints()) {
		print_message("this kernel gives this user no hardware breakpoints\n");
		skip();
	}
	fake_root_write(*state, "sys/devices/system/cpu/online", online);
	array_push(&plan->options.target.pids.ids, getpid());
	array_push(&plan->options.triggers, (struct trigger){ 0 });
	assert_success(trigger_parse(array_last(&plan->options.triggers), "watched_function"));
	assert_success(kernel_triggers_open(plan, &triggers));
	for (int calls = 0; calls < 3; calls++, call()) {
		assert_success(kernel_triggers_read(triggers, &counter.sink));
		assert_int_equal(counter.hits, calls);
	}
	kernel_triggers_close(triggers);

	plan->options.triggers.items[0].kind = TRIGGER_DURATION;
	assert_failure(kernel_triggers_open(plan, &triggers), "mount -t tracefs");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		FAKE_ROOT_TEST(filters_become_numbers),
		FAKE_ROOT_TEST(the_kcore_copy_holds_the_code_alone),
		FAKE_ROOT_TEST(the_kcore_copy_of_x86_has_the_thunks_that_branches_reach),
		cmocka_unit_test(default_rings_shrink_and_chosen_ones_get_advice),
		cmocka_unit_test(refusals_name_their_cure),
		cmocka_unit_test(a_short_counter_is_extended),
		cmocka_unit_test(calls_are_paired_by_thread_and_frame),
		FAKE_ROOT_TEST(a_breakpoint_stands_in_for_a_uprobe),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
