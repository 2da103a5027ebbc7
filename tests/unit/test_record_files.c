/* What switching and replacing files needs: the history, the last switches, the directory form. */
#include <fcntl.h>
#include <sys/stat.h>

#include "tests/unit/unit.h"
#include "util/base/file.h"
#include "util/record/history.h"
#include "util/record/output_file.h"

/* Above the kernel's limit, so no such task exists. */
#define GONE (1 << 23)

struct small_record {
	struct perf_event_header header;
	int32_t ids[4];
};

#define RECORD(type, ...) \
	(&(struct small_record){ { type, 0, sizeof(struct small_record) }, { __VA_ARGS__ } }.header)

TEST(the_history_keeps_what_living_tasks_need)
{
	CLEANUP(history_deinit) struct history history = { 0 };
	const pid_t self = getpid(), parent = GONE, grandparent = GONE + 1, stranger = GONE + 2;

	history_add(&history, RECORD(PERF_RECORD_SAMPLE, self));
	history_add(&history, RECORD(PERF_RECORD_MMAP2, grandparent));
	history_add(&history, RECORD(PERF_RECORD_MMAP2, stranger));
	history_add(&history, RECORD(PERF_RECORD_FORK, parent, grandparent, parent));
	history_add(&history, RECORD(PERF_RECORD_FORK, self, parent, self));
	history_add(&history, RECORD(PERF_RECORD_FORK, self, self, stranger));
	history_add(&history, RECORD(PERF_RECORD_KSYMBOL, stranger));
	history_prune(&history);
	assert_int_equal(history.entries.count, 6);
	history_prune(&history);
	assert_int_equal(history.entries.count, 4);
	array_for_each(entry, &history.entries)
		assert_int_not_equal(entry->task, stranger);
}

TEST(only_the_newest_switches_are_kept)
{
	CLEANUP(switches_deinit) struct switches switches;
	const int count = 100000;

	switches_init(&switches);
	for (int i = 1; i <= count; i++)
		switches_add(&switches, 3, RECORD(PERF_RECORD_SWITCH_CPU_WIDE, i));
	switches_add(&switches, 3, RECORD(PERF_RECORD_SAMPLE, 0));

	const struct buffer *kept =
		&((struct cpu_switches *)hashmap_entry(&switches.cpus, 0))->records;

	assert_in_range(kept->size, 64 * KIB, 256 * KIB);
	switches_trim(&switches, 3);
	assert_in_range(kept->size, 1 * KIB, 2 * KIB);
	assert_int_equal(((const struct small_record *)(kept->bytes + kept->size))[-1].ids[0],
			 count);
}

static void make_recording(bool is_directory, bool publish, const char *content)
{
	CLEANUP(output_file_deinit) struct output_file file;

	assert_success(output_file_init(&file, "out", is_directory, -1));
	assert_success(file_write_all(file.destination.fd, "out", content, strlen(content)));
	if (is_directory) {
		AUTO_FREE char *copies = output_file_kcore_directory(&file);
		AUTO_FREE char *kcore = xasprintf("%s/kcore", copies);

		assert_int_equal(mkdir(copies, 0700), 0);
		assert_int_equal(close(creat(kcore, 0600)), 0);
	}
	if (publish)
		assert_success(output_file_publish(&file));
}

static void expect_content(const char *path, const char *content)
{
	CLEANUP(buffer_deinit) struct buffer found = { 0 };

	assert_success(file_read_all(path, KIB, &found));
	assert_string_equal(buffer_string(&found), content);
}

TEST(directories_and_files_replace_each_other)
{
	char scratch[] = "/tmp/itrace-test-XXXXXX";

	assert_true(mkdtemp(scratch) && !chdir(scratch));
	make_recording(true, true, "1");
	make_recording(true, true, "2");
	make_recording(true, true, "3");
	make_recording(true, false, "failed");
	expect_content("out/data", "3");
	expect_content("out.old/data", "2");
	make_recording(false, true, "4");
	make_recording(false, true, "5");
	expect_content("out", "5");
	expect_content("out.old", "4");
	assert_true(!unlink("out") && !unlink("out.old"));
	assert_int_equal(rmdir(scratch), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_history_keeps_what_living_tasks_need),
		cmocka_unit_test(only_the_newest_switches_are_kept),
		cmocka_unit_test(directories_and_files_replace_each_other),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
