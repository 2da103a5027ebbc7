#include "tests/oracle/libipt/recording.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#include "tests/oracle/tool.h"
#include "util/base/file.h"
#include "util/perfdata/reader.h"
#include "util/pt/info.h"

#define RAW_PID 0
#define SECTION_CACHE_LIMIT (4 * GIB)

struct thread {
	int32_t tid;
	int32_t pid;
};

void recording_init(struct recording *recording)
{
	*recording = (struct recording){ .cache = pt_iscache_alloc(NULL) };
	pt_config_init(&recording->config);
	must_ipt(pt_iscache_set_limit(recording->cache, SECTION_CACHE_LIMIT), "section cache");
	hashmap_init(&recording->sections, sizeof(int), sizeof(struct section));
	hashmap_init(&recording->processes, sizeof(int32_t), sizeof(struct process));
	hashmap_init(&recording->threads, sizeof(int32_t), sizeof(struct thread));
	hashmap_init(&recording->streams, sizeof(struct stream_key), sizeof(struct stream));
}

void recording_deinit(struct recording *recording)
{
	hashmap_for_each(struct section, section, &recording->sections)
		free(section->path);
	hashmap_for_each(struct process, process, &recording->processes)
		array_deinit(&process->mappings);
	hashmap_for_each(struct stream, stream, &recording->streams)
		buffer_deinit(&stream->packets);
	hashmap_deinit(&recording->sections);
	hashmap_deinit(&recording->processes);
	hashmap_deinit(&recording->threads);
	hashmap_deinit(&recording->streams);
	free(recording->vdso_file);
	pt_iscache_free(recording->cache);
}

/* libipt wants a file. The recordings are this kernel's, so this process has the same vDSO. */
static const char *vdso_file(struct recording *recording, size_t size)
{
	if (!recording->vdso_file) {
		int fd = memfd_create("vdso", 0);

		if (fd < 0 || write(fd, (void *)getauxval(AT_SYSINFO_EHDR), size) != (ssize_t)size)
			err(1, "cannot copy the vDSO");
		recording->vdso_file = xasprintf("/proc/self/fd/%d", fd);
	}
	return recording->vdso_file;
}

static void add_mapping(struct recording *recording, int32_t pid, uint64_t time,
			const struct perfdata_mmap *mmap)
{
	bool is_vdso = !strcmp(mmap->path, "[vdso]");
	const char *file = is_vdso ? vdso_file(recording, mmap->size) : mmap->path;
	int id = pt_iscache_add_file(recording->cache, file, mmap->file_offset, mmap->size,
				     mmap->start);

	/* There is no such file. If the trace runs into the mapping, that is an error then. */
	if (id < 0)
		return;

	struct section *section = hashmap_insert(&recording->sections, &id);
	struct process *process = hashmap_insert(&recording->processes, &pid);

	if (!section->path)
		*section = (struct section){ id, xstrdup(mmap->path), mmap->start,
					     mmap->file_offset, mmap->size };
	array_push(&process->mappings, (struct mapping){ id, time });
}

static void add_fork(struct recording *recording, int32_t pid, int32_t parent_pid)
{
	struct process *child = hashmap_insert(&recording->processes, &pid);
	const struct process *parent = hashmap_find(&recording->processes, &parent_pid);

	if (!parent || parent == child)
		return;
	array_for_each(mapping, &parent->mappings)
		array_push(&child->mappings, *mapping);
}

static void add_trace(struct recording *recording, const struct perfdata_record *record)
{
	const struct perfdata_payload *payload = &record->auxtrace.payload;
	struct stream_key key = { record->cpu < 0 ? record->tid : -1, record->cpu };
	struct stream *stream = hashmap_insert(&recording->streams, &key);

	if (payload->bytes)
		buffer_append(&stream->packets, payload->bytes, payload->size);
	else
		must(file_read_at(payload->fd, "trace",
				  buffer_extend(&stream->packets, payload->size), payload->size,
				  payload->offset));
}

/* @cpuid is as "GenuineIntel,6,85,4". */
static void set_errata(struct pt_config *config, const char *cpuid)
{
	struct pt_cpu *cpu = &config->cpu;

	if (cpuid && sscanf(cpuid, "GenuineIntel,%hu,%hhu,%hhu", &cpu->family, &cpu->model,
			    &cpu->stepping) == 3) {
		cpu->vendor = pcv_intel;
		pt_cpu_errata(&config->errata, cpu);
	}
}

static void add_info(struct recording *recording, const struct perfdata_metadata *metadata,
		     struct cursor cursor)
{
	uint64_t words[PT_INFO_FIXED_WORDS];

	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = cursor_u64(&cursor);

	const struct perfdata_event *event =
		perfdata_event_by_type(metadata, words[PT_INFO_PMU_TYPE]);

	if (!event || words[PT_INFO_SNAPSHOT_MODE])
		errx(1, "this is not a full Intel PT recording");
	set_errata(&recording->config, metadata->cpuid);
	recording->clock = (struct perfdata_time_conv){ .shift = words[PT_INFO_TIME_SHIFT],
							.multiplier = words[PT_INFO_TIME_MULT],
							.zero = words[PT_INFO_TIME_ZERO] };
	recording->config.cpuid_0x15_ebx = words[PT_INFO_TSC_CTC_NUMERATOR];
	recording->config.cpuid_0x15_eax = words[PT_INFO_TSC_CTC_DENOMINATOR];
	recording->config.nom_freq = words[PT_INFO_MAX_NONTURBO_RATIO];
	recording->config.mtc_freq = (event->attr.config & PT_CONFIG_MTC_PERIOD) >>
				     __builtin_ctzll(PT_CONFIG_MTC_PERIOD);
}

static void add_record(struct recording *recording, const struct perfdata_metadata *metadata,
		       const struct perfdata_record *record)
{
	if (record->pid > 0 && record->tid > 0)
		*(struct thread *)hashmap_insert(&recording->threads, &record->tid) =
			(struct thread){ record->tid, record->pid };

	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		if (record->mmap.protection & PROT_EXEC)
			add_mapping(recording, record->pid, record->time, &record->mmap);
		break;
	case PERF_RECORD_FORK:
		add_fork(recording, record->pid, record->task.parent_pid);
		break;
	case PERFDATA_RECORD_AUXTRACE_INFO:
		add_info(recording, metadata, record->auxtrace_info.words);
		break;
	case PERFDATA_RECORD_AUXTRACE:
		add_trace(recording, record);
		break;
	}
}

void recording_load_perf_data(struct recording *recording, const char *path)
{
	struct perfdata_reader *reader;

	must(perfdata_open(path, PERFDATA_TIME_ORDER, NULL, &reader));
	for (;;) {
		const struct perfdata_record *record;

		must(perfdata_next(reader, &record));
		if (!record)
			break;
		add_record(recording, perfdata_metadata(reader), record);
	}
	perfdata_close(reader);
}

void recording_load_raw_trace(struct recording *recording, const char *path)
{
	struct stream *stream = hashmap_insert(&recording->streams, &(struct stream_key){ -1, -1 });

	must(file_read_all(path, GIB, &stream->packets));
}

void recording_load_raw_image(struct recording *recording, const char *argument)
{
	const char *at = strrchr(argument, '@');

	if (!at)
		errx(2, "%s: an image is FILE@ADDRESS", argument);

	AUTO_FREE char *path = xstrndup(argument, at - argument);
	struct perfdata_mmap mmap = { .start = strtoull(at + 1, NULL, 0), .path = path };
	AUTO_CLOSE int fd = -1;

	must(file_open_regular(path, &fd, &mmap.size));
	add_mapping(recording, RAW_PID, 0, &mmap);
}

const struct section *recording_section(const struct recording *recording, int id)
{
	return hashmap_find(&recording->sections, &id);
}

struct pt_config recording_config(const struct recording *recording, const struct stream *stream)
{
	struct pt_config config = recording->config;

	config.begin = stream->packets.bytes;
	config.end = stream->packets.bytes + stream->packets.size;
	return config;
}

static bool replaces_code(const struct address_space *space, const struct mapping *mapping)
{
	const struct section *new = recording_section(space->recording, mapping->section_id);

	for (const struct mapping *other = space->process->mappings.items; other < mapping;
	     other++) {
		const struct section *old = recording_section(space->recording, other->section_id);

		if (old->address < new->address + new->size &&new->address <
		    old->address + old->size)
			return true;
	}
	return false;
}

/* A mapping that replaces nothing is made early, since another thread may make it at any time. */
static void map_until(struct address_space *space, uint64_t time)
{
	for (; space->mapped < space->process->mappings.count; space->mapped++) {
		const struct mapping *mapping = &space->process->mappings.items[space->mapped];

		if (mapping->time > time && replaces_code(space, mapping))
			return;
		must_ipt(pt_image_add_cached(space->image, space->recording->cache,
					     mapping->section_id, NULL),
			 "mapping");
	}
}

void address_space_init(struct address_space *space, const struct recording *recording,
			const struct stream *stream, struct pt_image *image)
{
	const struct thread *thread = hashmap_find(&recording->threads, &stream->key.tid);
	const struct process *process = thread ? hashmap_find(&recording->processes, &thread->pid) :
						 hashmap_entry(&recording->processes, 0);

	if (!process)
		errx(1, "thread %d has no code", stream->key.tid);
	*space = (struct address_space){ recording, process, image, 0 };
	map_until(space, 0);
}

void address_space_update(struct address_space *space, const struct pt_event *event)
{
	const struct perfdata_time_conv *clock = &space->recording->clock;

	if (event->has_tsc)
		map_until(space,
			  clock->zero + (uint64_t)((__uint128_t)event->tsc * clock->multiplier >>
						   clock->shift));
}
