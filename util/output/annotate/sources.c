#include "util/output/annotate/sources.h"

#include "util/base/array.h"
#include "util/base/file.h"
#include "util/output/style.h"

#define SOURCE_MAX_SIZE (64 * MIB)
#define LINE_MAX_SIZE 240
#define TAB_WIDTH 8
#define BYTE_ORDER_MARK "\xef\xbb\xbf"

struct source_file {
	uint64_t path_hash;
	struct buffer content;
	ARRAY(uint32_t) line_starts;
	struct error *problem;
	bool is_loaded;
};

void sources_init(struct sources *sources, bool is_enabled)
{
	*sources = (struct sources){ .is_enabled = is_enabled };
	hashmap_init(&sources->files, sizeof(uint64_t), sizeof(struct source_file));
}

void sources_deinit(struct sources *sources)
{
	hashmap_for_each(struct source_file, file, &sources->files) {
		buffer_deinit(&file->content);
		array_deinit(&file->line_starts);
		error_destroy(file->problem);
	}
	hashmap_deinit(&sources->files);
	buffer_deinit(&sources->line);
}

/* As compilers count them: a line ends at LF, CR LF or CR. */
static void source_file_find_lines(struct source_file *file)
{
	const uint8_t *bytes = file->content.bytes;
	size_t size = file->content.size, mark = strlen(BYTE_ORDER_MARK);
	size_t first = size >= mark && !memcmp(bytes, BYTE_ORDER_MARK, mark) ? mark : 0;

	for (size_t i = first; i < size; i++) {
		if (i == first || bytes[i - 1] == '\n' ||
		    (bytes[i - 1] == '\r' && bytes[i] != '\n'))
			array_push(&file->line_starts, i);
	}
}

static struct error *source_file_load(struct source_file *file, const char *path)
{
	AUTO_CLOSE int fd = -1;
	uint64_t size;

	TRY(file_open_regular(path, &fd, &size));
	if (size > SOURCE_MAX_SIZE)
		return error_create("cannot read %s: it is too large for a source file", path);
	if (size)
		TRY(file_read_at(fd, path, buffer_extend(&file->content, size), size, 0));
	source_file_find_lines(file);
	return NULL;
}

static const struct source_file *sources_file(struct sources *sources, const char *path)
{
	uint64_t hash = hash_string(path);
	struct source_file *file = hashmap_insert(&sources->files, &hash);

	if (!file->is_loaded && sources->is_enabled)
		file->problem = source_file_load(file, path);
	file->is_loaded = true;
	return file;
}

static void copy_line(struct buffer *line, const uint8_t *next, const uint8_t *end)
{
	for (; next < end && *next != '\n' && *next != '\r'; next++) {
		if (line->size >= LINE_MAX_SIZE &&
		    (!continues_character(*next) ||
		     line->size >= LINE_MAX_SIZE + sizeof(uint32_t))) {
			buffer_printf(line, "...");
			return;
		}
		if (*next == '\t')
			buffer_printf(line, "%*s", (int)(TAB_WIDTH - line->size % TAB_WIDTH), "");
		else
			buffer_append(line, next, 1);
	}
}

const char *sources_line(struct sources *sources, const struct source_line *place)
{
	const struct source_file *file = place->file ? sources_file(sources, place->file) : NULL;

	if (!file || !place->line || place->line > file->line_starts.count)
		return NULL;
	sources->line.size = 0;
	copy_line(&sources->line, file->content.bytes + file->line_starts.items[place->line - 1],
		  file->content.bytes + file->content.size);
	return buffer_string(&sources->line);
}

const struct error *sources_problem(struct sources *sources, const char *path)
{
	return sources_file(sources, path)->problem;
}
