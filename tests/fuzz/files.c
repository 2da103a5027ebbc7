/* The targets whose input is a file. */
#include <fcntl.h>
#include <stdio.h>
#include <zstd.h>

#include "cmd/common/command.h"
#include "tests/fuzz/targets.h"
#include "util/base/array.h"
#include "util/base/file.h"
#include "util/output/view/view.h"
#include "util/profile/stored.h"

#define INPUT "input"
#define RECORDED "-i " INPUT " --symfs ."
#define RAW_PT                                                                       \
	"--raw-pt " INPUT                                                            \
	" --image main.elf --image library.elf --image low.elf --image filtered.elf" \
	" --image 32-bit.elf --image 16-bit.elf --image kernel.elf"
#define ETM_UNITS 6
#define INI_SEPARATOR '\f'

#define TAR_BLOCK_SIZE 512
#define TAR_CHECKSUM_AT 148
#define TAR_CHECKSUM_SIZE 8
#define TAR_MAGIC_AT 257
#define TAR_MAGIC "ustar"

/* An input's size makes the choices, so that a file needs no prefix and stays usable as it is. */
#define PICK(choices, size) (choices)[(size) % ARRAY_SIZE(choices)]

static void write_file(const char *path, const void *bytes, size_t size)
{
	AUTO_CLOSE int fd = open(path, O_WRONLY | O_CREAT | O_CLOEXEC, 0600);

	if (file_write_all(fd, path, bytes, size) || ftruncate(fd, size))
		abort();
}

/* Spaces separate the words of @input and of @options. */
static void run(const struct command *command, const char *input, const char *options)
{
	AUTO_FREE char *line = xasprintf("%s %s %s", command->name, input, options);
	ARRAY(char *) words = { 0 };

	for (char *rest = line; rest && *rest;)
		array_push(&words, strsep(&rest, " "));
	array_push(&words, NULL);
	optind = 0;
	command->run(words.count - 1, words.items);
	array_deinit(&words);
}

/* On one thread, so that an input always takes the same way. */
static void run_alone(const struct command *command, const char *input, const char *options)
{
	AUTO_FREE char *all = xasprintf("-j1 %s", options);

	run(command, input, all);
}

static void run_report(const char *input, size_t size)
{
	static const char *const styles[] = { "--format text", "--format json",
					      "--format csv --unit-size 64" };
	AUTO_FREE char *options =
		xasprintf("--by %s %s", PICK(view_names, size), PICK(styles, size));

	run_alone(&report_command, input, options);
}

/* The packets, the counting path and the ordered path. */
static void run_all(const char *input, size_t size)
{
	static const char *const scripts[] = {
		"--itrace=bexwp --show-mmap-events --show-task-events --show-switch-events",
		"--itrace=bexwp --format jsonl",
		"--itrace=i50ig8l4e",
		"--call-ret-trace",
		"--last 5",
	};

	run(&dump_command, input, size % 7 ? "--stats" : "");
	run_report(input, size);
	run_alone(&script_command, input, PICK(scripts, size));
}

void fuzz_perfdata(const uint8_t *bytes, size_t size)
{
	write_file(INPUT, bytes, size);
	run_all(RECORDED, size);
}

void fuzz_pt(const uint8_t *bytes, size_t size)
{
	write_file(INPUT, bytes, size);
	run_all(RAW_PT, size);
}

/* The first byte picks one of the snapshots, each of another kind of unit, that share the trace. */
void fuzz_etm(const uint8_t *bytes, size_t size)
{
	if (!size)
		return;

	AUTO_FREE char *input = xasprintf("-i unit%d", bytes[0] % ETM_UNITS);

	write_file(INPUT, bytes + 1, size - 1);
	run_all(input, size);
}

/* The input is the ini files of a snapshot, with a form feed after each. */
void fuzz_snapshot(const uint8_t *bytes, size_t size)
{
	static const char *const paths[] = { "snapshot/snapshot.ini", "snapshot/trace.ini",
					     "snapshot/cpu_16.ini", "snapshot/etm_16.ini" };

	for (size_t i = 0, start = 0; i < ARRAY_SIZE(paths); i++) {
		const uint8_t *separator = memchr(bytes + start, INI_SEPARATOR, size - start);
		size_t end = separator ? (size_t)(separator - bytes) : size;

		write_file(paths[i], bytes + start, end - start);
		start = min_u64(end + 1, size);
	}
	run(&dump_command, "-i snapshot", "--stats");
	run_report("-i snapshot", size);
}

void fuzz_jitdump(const uint8_t *bytes, size_t size)
{
	write_file("jit-7.dump", bytes, size);
	run_report("-i jit.data --symfs .", size);
}

static void mend_tar_checksum(uint8_t *header)
{
	unsigned int sum = 0;

	memset(header + TAR_CHECKSUM_AT, ' ', TAR_CHECKSUM_SIZE);
	for (size_t i = 0; i < TAR_BLOCK_SIZE; i++)
		sum += header[i];
	snprintf((char *)header + TAR_CHECKSUM_AT, TAR_CHECKSUM_SIZE, "%06o", sum);
}

/* Returns the size of the frame. */
static size_t append_compressed(struct buffer *file, const uint8_t *bytes, size_t size)
{
	size_t room = ZSTD_compressBound(size);
	size_t used = ZSTD_compress(buffer_extend(file, room), room, bytes, size, 1);

	file->size -= room - used;
	return used;
}

/* The input is the tar, since few mutations would get past zstd and the checksums. */
void fuzz_archive(const uint8_t *bytes, size_t size)
{
	AUTO_FREE uint8_t *tar = xmemdup(bytes, size);
	CLEANUP(buffer_deinit) struct buffer frame = { 0 };

	for (size_t at = 0; at + TAR_BLOCK_SIZE <= size; at += TAR_BLOCK_SIZE) {
		if (!memcmp(tar + at + TAR_MAGIC_AT, TAR_MAGIC, strlen(TAR_MAGIC)))
			mend_tar_checksum(tar + at);
	}
	append_compressed(&frame, tar, size);
	write_file(INPUT, frame.bytes, frame.size);
	run_report("-i " INPUT, size);
}

static void write_profile(const uint8_t *body, size_t size)
{
	CLEANUP(buffer_deinit) struct buffer file = { 0 };
	struct profile_header header = { .version = PROFILE_VERSION, .body_size = size };

	buffer_extend(&file, sizeof(header));
	header.frame_size = append_compressed(&file, body, size);
	header.checksum = profile_checksum(file.bytes + sizeof(header), header.frame_size);
	memcpy(header.magic, PROFILE_MAGIC, PROFILE_MAGIC_SIZE);
	memcpy(file.bytes, &header, sizeof(header));
	write_file(INPUT, file.bytes, file.size);
}

/* The input is a whole file if it starts as one, and else the records. */
void fuzz_profile(const uint8_t *bytes, size_t size)
{
	static const char *const exports[] = { "--to callgrind",
					       "--to pprof",
					       "--to lcov",
					       "--to folded",
					       "--to autofdo --dso main.elf",
					       "--to bolt --dso main.elf" };

	if (size && bytes[0] == (uint8_t)PROFILE_MAGIC[0])
		write_file(INPUT, bytes, size);
	else
		write_profile(bytes, size);
	run_report(RECORDED, size);
	run(&export_command, RECORDED " -o -", PICK(exports, size));
	run(&merge_command, INPUT " shard.profile", "-o -");
}
