#include "util/perfdata/tracing_data.h"

#include <endian.h>
#include <string.h>

#include "util/base/file.h"
#include "util/base/memory.h"

#define VERSION "0.6"
#define MAX_FORMAT_SIZE MIB

static void append_string(struct buffer *data, const char *string)
{
	buffer_append(data, string, strlen(string) + 1);
}

/* A u64 size, and the content of a file under events/. */
static struct error *append_file(struct buffer *data, const char *tracefs, const char *name)
{
	AUTO_FREE char *path = xasprintf("%s/events/%s", tracefs, name);
	size_t start = data->size;

	buffer_append_u64(data, 0);
	TRY(file_read_all(path, MAX_FORMAT_SIZE, data));

	uint64_t size = data->size - start - sizeof(size);

	memcpy(data->bytes + start, &size, sizeof(size));
	return NULL;
}

static struct error *append_header(struct buffer *data, const char *tracefs)
{
	const uint8_t machine[] = { BYTE_ORDER == BIG_ENDIAN, sizeof(long) };

	buffer_append(data, TRACING_DATA_MAGIC, strlen(TRACING_DATA_MAGIC));
	append_string(data, VERSION);
	buffer_append(data, machine, sizeof(machine));
	buffer_append_u32(data, getpagesize());
	append_string(data, "header_page");
	TRY(append_file(data, tracefs, "header_page"));
	append_string(data, "header_event");
	return append_file(data, tracefs, "header_event");
}

/* A system may appear any number of times, so each tracepoint gets its own. */
static struct error *append_system(struct buffer *data, const char *tracefs, const char *tracepoint)
{
	const char *colon = strchr(tracepoint, ':');

	if (!colon)
		return error_create("'%s' is not of the form SYSTEM:NAME", tracepoint);

	AUTO_FREE char *system = xstrndup(tracepoint, colon - tracepoint);
	AUTO_FREE char *format = xasprintf("%s/%s/format", system, colon + 1);

	append_string(data, system);
	buffer_append_u32(data, 1);
	return append_file(data, tracefs, format);
}

struct error *tracing_data_build(const char *tracefs, const char *const *tracepoints, size_t count,
				 struct buffer *data)
{
	TRY(append_header(data, tracefs));
	buffer_append_u32(data, 0); /* ftrace's own formats */
	buffer_append_u32(data, count);
	for (size_t i = 0; i < count; i++)
		TRY(append_system(data, tracefs, tracepoints[i]));
	buffer_append_u32(data, 0); /* the size of kallsyms */
	buffer_append_u32(data, 0); /* of printk_formats */
	buffer_append_u64(data, 0); /* of saved_cmdlines */
	return NULL;
}
