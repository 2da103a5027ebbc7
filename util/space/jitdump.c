#include "util/space/jitdump.h"

#include <byteswap.h>
#include <sys/stat.h>

#include "util/base/cursor.h"
#include "util/base/hashmap.h"
#include "util/base/heap.h"
#include "util/base/memory.h"
#include "util/base/units.h"
#include "util/image/locate.h"

#define MAGIC 0x4a695444
#define NEWEST_VERSION 2
#define FLAG_ARCH_TIMESTAMP 1
#define RECORD_HEADER_SIZE 16
/* From the header to the first record, if both are by one clock. */
#define LONGEST_START (3600 * NS_PER_SECOND)

enum record_type {
	RECORD_LOAD = 0,
	RECORD_MOVE = 1,
};

struct jit_function {
	uint64_t index;
	uint64_t position; /* of the record that loaded it */
};

struct jitdump {
	struct binary *file;
	bool big_endian;
	uint64_t position; /* of the next record */
	struct hashmap functions;
};

struct record {
	uint32_t type, size;
	uint64_t time;
	struct cursor body;
};

static struct cursor cursor_at(const struct jitdump *dump, uint64_t position)
{
	struct cursor cursor = cursor_over(dump->file->bytes, dump->file->size);

	cursor.big_endian = dump->big_endian;
	cursor_bytes(&cursor, position);
	return cursor;
}

static struct error *read_header(struct jitdump *dump, struct jitdump_clock *clock)
{
	struct cursor header = cursor_at(dump, 0);
	uint32_t magic = cursor_u32(&header);

	header.big_endian = dump->big_endian = magic == bswap_32(MAGIC);

	uint32_t version = cursor_u32(&header);

	dump->position = cursor_u32(&header);
	cursor_bytes(&header, 3 * sizeof(uint32_t)); /* the ELF machine, padding and the pid */
	clock->created = cursor_u64(&header);
	clock->is_counter = cursor_u64(&header) & FLAG_ARCH_TIMESTAMP;
	if (header.overrun || (magic != MAGIC && !dump->big_endian))
		return error_create("%s is not a jitdump file", dump->file->path);
	if (version > NEWEST_VERSION)
		return error_create("%s is a jitdump file of the unknown version %u",
				    dump->file->path, version);
	return NULL;
}

/* Node.js stamps its header with the time of day, and its records with CLOCK_MONOTONIC. */
static void correct_creation(const struct jitdump *dump, struct jitdump_clock *clock)
{
	struct cursor record = cursor_at(dump, dump->position);

	cursor_u64(&record); /* its type and size */

	uint64_t first = cursor_u64(&record);

	if (!record.overrun && first - clock->created > LONGEST_START)
		clock->created = first;
}

struct error *jitdump_open(const struct image_search *search, const char *path,
			   struct jitdump **dump, struct jitdump_clock *clock)
{
	struct jitdump *opened = xcalloc(1, sizeof(*opened));
	struct error *error =
		locate_by_path(search, path, &(struct build_id){ 0 }, &opened->file) ?:
			read_header(opened, clock);

	hashmap_init(&opened->functions, sizeof(uint64_t), sizeof(struct jit_function));
	if (error)
		jitdump_close(opened);
	else
		correct_creation(opened, clock);
	*dump = error ? NULL : opened;
	return error;
}

void jitdump_close(struct jitdump *dump)
{
	if (!dump)
		return;
	hashmap_deinit(&dump->functions);
	binary_close(dump->file);
	free(dump);
}

static bool read_record(const struct jitdump *dump, uint64_t position, struct record *record)
{
	struct cursor cursor = cursor_at(dump, position);

	record->type = cursor_u32(&cursor);
	record->size = cursor_u32(&cursor);
	record->time = cursor_u64(&cursor);
	record->body = cursor_take(&cursor, (uint64_t)record->size - RECORD_HEADER_SIZE);
	return !cursor.overrun;
}

static bool has_grown(struct jitdump *dump)
{
	struct binary *longer;
	struct stat status;

	if (stat(dump->file->path, &status) || (uint64_t)status.st_size <= dump->file->size)
		return false;
	error_destroy(binary_open(dump->file->path, &longer));
	if (!longer)
		return false;
	binary_close(dump->file);
	dump->file = longer;
	return true;
}

static bool parse_load(struct cursor body, struct jitdump_code *code, uint64_t *index)
{
	cursor_bytes(&body, 2 * sizeof(uint64_t)); /* pid and tid, and the address again */
	code->address = cursor_u64(&body);
	code->size = cursor_u64(&body);
	*index = cursor_u64(&body);
	code->name = cursor_string(&body);
	code->bytes = cursor_bytes(&body, code->size);
	return !body.overrun;
}

static bool take_load(struct jitdump *dump, struct cursor body, struct jitdump_code *code)
{
	uint64_t index;

	if (!parse_load(body, code, &index))
		return false;
	((struct jit_function *)hashmap_insert(&dump->functions, &index))->position =
		dump->position;
	return true;
}

static bool take_move(const struct jitdump *dump, struct cursor body, struct jitdump_code *code)
{
	cursor_bytes(&body, 3 * sizeof(uint64_t)); /* pid and tid, and two more addresses */

	uint64_t address = cursor_u64(&body);

	cursor_u64(&body); /* the size, which stays */

	uint64_t index = cursor_u64(&body);
	const struct jit_function *function = hashmap_find(&dump->functions, &index);
	struct record load;

	if (body.overrun || !function || !read_record(dump, function->position, &load) ||
	    !parse_load(load.body, code, &index))
		return false;
	code->address = address;
	return true;
}

bool jitdump_next(struct jitdump *dump, struct jitdump_code *code)
{
	struct record record;
	bool found = false;

	while (!found && (read_record(dump, dump->position, &record) ||
			  (has_grown(dump) && read_record(dump, dump->position, &record)))) {
		code->time = record.time;
		found = (record.type == RECORD_LOAD && take_load(dump, record.body, code)) ||
			(record.type == RECORD_MOVE && take_move(dump, record.body, code));
		dump->position += record.size;
	}
	return found;
}

struct queued_code {
	uint64_t time;
	uint64_t number; /* keeps the order of what has the same time */
	struct written_code code;
	char storage[];
};

void code_queue_deinit(struct code_queue *queue)
{
	array_for_each(item, &queue->heap)
		free(*item);
	array_deinit(&queue->heap);
}

static bool is_before(const struct queued_code *a, const struct queued_code *b)
{
	return (compare_u64(a->time, b->time) ?: compare_u64(a->number, b->number)) < 0;
}

void code_queue_push(struct code_queue *queue, const struct written_code *code, uint64_t time)
{
	size_t name_size = code->name ? strlen(code->name) + 1 : 0;
	struct queued_code *item = xmalloc(sizeof(*item) + code->size + name_size);

	*item = (struct queued_code){ time, queue->pushed++, *code };
	item->code.bytes = memcpy(item->storage, code->bytes, code->size);
	if (code->name)
		item->code.name = memcpy(item->storage + code->size, code->name, name_size);

	heap_push(&queue->heap, item, is_before);
}

void code_queue_release(struct code_queue *queue, struct machine *machine, uint64_t time)
{
	while (queue->heap.count && queue->heap.items[0]->time <= time) {
		AUTO_FREE struct queued_code *item = heap_pop(&queue->heap, is_before);

		machine_write_code(machine, &item->code, item->time);
	}
}
