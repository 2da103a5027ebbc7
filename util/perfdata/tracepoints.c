#include "util/perfdata/tracepoints.h"

#include <endian.h>
#include <fcntl.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <traceevent/event-parse.h>

#include "util/base/file.h"
#include "util/base/memory.h"

/* A field of variable size holds a 16-bit offset and, above it, a 16-bit size. */
#define DYNAMIC_FIELD_BITS 16

/* libtraceevent trusts a sample, so it gets a copy with zeros as far as such a field can reach. */
#define PADDED_SIZE (4 << DYNAMIC_FIELD_BITS)

#define TRIAL_CPU_SECONDS 2
#define MAX_FAILED_TRIALS 4

enum format_verdict {
	UNTRIED,
	SOUND,
	HARMFUL
};

struct tracepoints {
	const struct perfdata_metadata *metadata;
	struct kernel_names names;
	struct tep_handle *library; /* once the formats are loaded */
	struct trace_seq text;
	uint8_t *padded;
	ARRAY(enum format_verdict) verdicts; /* by the index of the event */
	unsigned int failed_trials;
};

struct tracepoints *tracepoints_create(const struct perfdata_metadata *metadata,
				       const struct kernel_names *names)
{
	struct tracepoints *tracepoints = xcalloc(1, sizeof(*tracepoints));

	tracepoints->metadata = metadata;
	if (names)
		tracepoints->names = *names;
	return tracepoints;
}

void tracepoints_destroy(struct tracepoints *tracepoints)
{
	if (!tracepoints)
		return;
	if (tracepoints->library) {
		trace_seq_destroy(&tracepoints->text);
		tep_free(tracepoints->library);
	}
	free(tracepoints->padded);
	array_deinit(&tracepoints->verdicts);
	free(tracepoints);
}

static void load_machine(struct tep_handle *library, struct cursor *data)
{
	cursor_bytes(data, strlen(TRACING_DATA_MAGIC));
	cursor_string(data); /* the version */
	data->big_endian = cursor_u8(data);
	tep_set_file_bigendian(library, data->big_endian ? TEP_BIG_ENDIAN : TEP_LITTLE_ENDIAN);
	tep_set_long_size(library, cursor_u8(data) == 4 ? 4 : 8);
	cursor_u32(data); /* the page size */

	/* header_page and header_event describe ftrace's ring, which perf does not use. */
	for (int i = 0; i < 2; i++) {
		cursor_string(data);
		cursor_bytes(data, cursor_u64(data));
	}
}

static void load_system(struct tep_handle *library, struct cursor *data, const char *system)
{
	for (uint32_t count = cursor_u32(data); count && !data->overrun; count--) {
		struct cursor format = cursor_take(data, cursor_u64(data));

		if (cursor_left(&format))
			tep_parse_event(library, (const char *)format.next, cursor_left(&format),
					system);
	}
}

/* The kernel's constant strings, which some samples hold only the address of. */
static void load_strings(struct tep_handle *library, struct cursor *data)
{
	cursor_bytes(data, cursor_u32(data)); /* kallsyms */

	struct cursor strings = cursor_take(data, cursor_u32(data));

	if (cursor_left(&strings)) {
		AUTO_FREE char *text = xstrndup((const char *)strings.next, cursor_left(&strings));

		tep_parse_printk_formats(library, text);
	}
}

static char *find_function(void *context, unsigned long long *address, char **module)
{
	const struct kernel_names *names = context;
	uint64_t start = *address;
	const char *name = names->find(names->context, &start);

	*address = start;
	*module = NULL;
	return (char *)name;
}

static void load(struct tracepoints *tracepoints)
{
	const struct buffer *tracing_data = &tracepoints->metadata->tracing_data;
	struct cursor data = cursor_over(tracing_data->bytes, tracing_data->size);
	struct tep_handle *library = tep_alloc();

	if (!library)
		memory_exhausted();
	tracepoints->library = library;
	tracepoints->padded = xcalloc(1, PADDED_SIZE);
	trace_seq_init(&tracepoints->text);
	tep_set_loglevel(TEP_LOG_NONE);
	if (tracepoints->names.find)
		tep_set_function_resolver(library, find_function, &tracepoints->names);

	load_machine(library, &data);
	load_system(library, &data, "ftrace");
	for (uint32_t count = cursor_u32(&data); count && !data.overrun; count--)
		load_system(library, &data, cursor_string(&data));
	load_strings(library, &data);
}

static bool fields_fit(const struct tep_format_field *field, int size)
{
	for (; field; field = field->next) {
		if (field->offset < 0 || field->size < 0 || field->size > size - field->offset)
			return false;
	}
	return true;
}

/* The library picks the format by the sample's first field, whatever the attr says. */
static bool fits_format(struct tep_handle *library, struct tep_record *raw, uint64_t config)
{
	const struct tep_event *first = tep_get_first_event(library);
	const struct tep_event *event = tep_find_event(library, config);

	return event && fields_fit(first->format.common_fields, raw->size) &&
	       fields_fit(event->format.common_fields, raw->size) &&
	       fields_fit(event->format.fields, raw->size) &&
	       tep_data_type(library, raw) == event->id;
}

static const char *describe(struct tracepoints *tracepoints, const struct perfdata_record *sample)
{
	struct tep_record raw = { .size = cursor_left(&sample->sample.raw), .cpu = sample->cpu };

	if (!tracepoints->library)
		load(tracepoints);
	raw.data = memcpy(tracepoints->padded, sample->sample.raw.next, raw.size);

	bool fits = fits_format(tracepoints->library, &raw, sample->event->attr.config);

	if (fits) {
		trace_seq_reset(&tracepoints->text);
		tep_print_event(tracepoints->library, &tracepoints->text, &raw, "%s",
				TEP_PRINT_INFO);
		trace_seq_terminate(&tracepoints->text);
	}
	memset(raw.data, 0, raw.size);
	return fits ? tracepoints->text.buffer : NULL;
}

_Noreturn static void run_trial(struct tracepoints *tracepoints,
				const struct perfdata_record *sample, int success_fd)
{
	setrlimit(RLIMIT_CORE, &(struct rlimit){ 0, 0 });
	setrlimit(RLIMIT_CPU, &(struct rlimit){ TRIAL_CPU_SECONDS, TRIAL_CPU_SECONDS });
	close(STDERR_FILENO);
	describe(tracepoints, sample);
	_exit(write(success_fd, "", 1) != 1);
}

/* A damaged format can crash the library, so each event's first sample is tried in a child. */
static bool survives_trial(struct tracepoints *tracepoints, const struct perfdata_record *sample)
{
	int fds[2];
	char success;

	if (pipe2(fds, O_CLOEXEC))
		return false;

	AUTO_CLOSE int result_fd = fds[0];
	pid_t child = fork();

	if (!child)
		run_trial(tracepoints, sample, fds[1]);
	close(fds[1]);
	if (child > 0)
		waitpid(child, NULL, 0);
	return read(result_fd, &success, 1) == 1;
}

const char *tracepoints_describe(struct tracepoints *tracepoints,
				 const struct perfdata_record *sample)
{
	if (sample->event->attr.type != PERF_TYPE_TRACEPOINT || !cursor_left(&sample->sample.raw) ||
	    !tracepoints->metadata->tracing_data.size)
		return NULL;

	enum format_verdict *verdict = array_reach(&tracepoints->verdicts, sample->event->index);

	if (*verdict == UNTRIED && tracepoints->failed_trials < MAX_FAILED_TRIALS) {
		*verdict = survives_trial(tracepoints, sample) ? SOUND : HARMFUL;
		tracepoints->failed_trials += *verdict == HARMFUL;
	}
	return *verdict == SOUND ? describe(tracepoints, sample) : NULL;
}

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
