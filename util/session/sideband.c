#include "util/session/sideband.h"

#include <sys/mman.h>
#include <sys/utsname.h>
#include <time.h>

#include "util/base/hashmap.h"
#include "util/elf/binary.h"
#include "util/image/build_id_cache.h"
#include "util/perfdata/metadata.h"
#include "util/perfdata/note.h"
#include "util/perfdata/record.h"
#include "util/space/jitdump.h"

/* The jitdump files that a recording names. Their code is queued on the recording's clock. */
struct jit_set {
	const struct image_search *search;
	const struct perfdata_time_conv *time_conv;
	struct code_queue *queue;
	struct hashmap jits;
	bool by_software; /* the recording has all the code that ran, and CLOCK_MONOTONIC */
};

struct jit {
	struct jit_key {
		int64_t pid;
		uint64_t path_hash;
	} key;
	char *path;
	struct jitdump *dump; /* NULL if it could not be opened */
	bool counts_cycles;
	bool is_timeless; /* its times cannot be converted, so all its names hold from the start */
	uint64_t clock_offset; /* to add to its times */
	uint64_t mapped_at;
};

/* The other arguments must outlive @set. */
static void jit_set_init(struct jit_set *set, const struct image_search *search,
			 const struct perfdata_time_conv *time_conv, struct code_queue *queue)
{
	*set = (struct jit_set){ .search = search, .time_conv = time_conv, .queue = queue };
	hashmap_init(&set->jits, sizeof(struct jit_key), sizeof(struct jit));
}

static void jit_set_deinit(struct jit_set *set)
{
	hashmap_for_each(struct jit, jit, &set->jits) {
		jitdump_close(jit->dump);
		free(jit->path);
	}
	hashmap_deinit(&set->jits);
}

static void jit_read(const struct jit_set *set, const struct jit *jit)
{
	struct jitdump_code made;

	while (jit->dump && jitdump_next(jit->dump, &made)) {
		uint64_t time = jit->counts_cycles ?
					perfdata_time_of_cycles(set->time_conv, made.time) :
					made.time + jit->clock_offset;

		if (jit->is_timeless)
			time = 0;
		code_queue_push(set->queue,
				&(struct written_code){ jit->key.pid, made.address, made.bytes,
							made.size, made.name, jit->path,
							.is_only_name = set->by_software },
				max_u64(time, jit->mapped_at));
	}
}

static bool uses_monotonic_clock(const struct perfdata_record *record)
{
	return record->event && record->event->attr.use_clockid &&
	       record->event->attr.clockid == CLOCK_MONOTONIC;
}

/* Reads the jitdump that @record maps. Each is tried only once. */
static struct error *jit_set_open(struct jit_set *set, const struct perfdata_record *record)
{
	const char *path = record->mmap.path;
	struct jit_key key = { record->pid, hash_string(path) };
	struct jit *jit = hashmap_insert(&set->jits, &key);
	struct jitdump_clock clock;

	if (jit->path)
		return NULL;
	jit->path = xstrdup(path);
	jit->mapped_at = record->time;
	TRY(jitdump_open(set->search, path, &jit->dump, &clock));
	jit->counts_cycles = clock.is_counter && set->time_conv->has_zero;
	jit->is_timeless = clock.is_counter && set->by_software;
	/* A compiler makes its file and maps it in one go, which relates the two clocks. */
	if (record->time && !clock.is_counter && !set->by_software && !uses_monotonic_clock(record))
		jit->clock_offset = record->time - clock.created;
	jit_read(set, jit);
	return NULL;
}

/* Reads what the files have gained. */
static void jit_set_read(struct jit_set *set)
{
	hashmap_for_each(struct jit, jit, &set->jits)
		jit_read(set, jit);
}

#define LARGEST_SAVED_CODE (1 * GIB)

/* What a file note says of the mapping that comes after it. */
struct noted_file {
	struct noted_key {
		int64_t pid;
		uint64_t address, path_hash;
	} key;
	uint64_t hash, changed;
};

struct sideband {
	struct machine *machine;
	const struct perfdata_metadata *metadata;
	const struct notifier *notifier;
	bool knows_host;
	size_t build_ids_taken;
	uint64_t mapping_count;
	struct perfdata_time_conv time_conv;
	struct buffer pieces; /* of the code that is being saved */
	struct code_queue waiting;
	struct hashmap noted_files;
	struct jit_set jits;
};

struct sideband *sideband_create(struct machine *machine, const struct perfdata_metadata *metadata,
				 const struct notifier *notifier)
{
	struct sideband *sideband = xmalloc(sizeof(*sideband));

	*sideband =
		(struct sideband){ .machine = machine, .metadata = metadata, .notifier = notifier };
	jit_set_init(&sideband->jits, image_set_search(machine_images(machine)),
		     &sideband->time_conv, &sideband->waiting);
	hashmap_init(&sideband->noted_files, sizeof(struct noted_key), sizeof(struct noted_file));
	return sideband;
}

void sideband_destroy(struct sideband *sideband)
{
	if (!sideband)
		return;
	code_queue_deinit(&sideband->waiting);
	jit_set_deinit(&sideband->jits);
	buffer_deinit(&sideband->pieces);
	hashmap_deinit(&sideband->noted_files);
	free(sideband);
}

static bool is_guest(unsigned int misc)
{
	unsigned int mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;

	return mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER;
}

static void assume_own_vdso(struct sideband *sideband)
{
	const void *bytes;
	size_t size = vdso_of_running_kernel(&bytes);
	struct build_id vdso = build_id_of_bytes(bytes, size);

	machine_assume_build_id(sideband->machine, VDSO_NAME, &vdso);
}

/* perf leaves build ids out of a pipe or a compressed file. On the same host, ours are the ones. */
static void assume_host(struct sideband *sideband)
{
	const struct perfdata_metadata *metadata = sideband->metadata;
	struct utsname host;

	if (uname(&host) || strcmp(host.nodename, metadata->hostname) != 0 ||
	    strcmp(host.release, metadata->os_release) != 0)
		return;

	struct build_id kernel = build_id_of_running_kernel();

	assume_own_vdso(sideband);
	machine_assume_build_id(sideband->machine, KERNEL_NAME, &kernel);
}

/* Newer versions of perf identify the kernel but not its vDSO, which is built with it. */
static void take_kernel_id(struct sideband *sideband, const char *path, const struct build_id *id)
{
	if (!id->size || !starts_with(path, KERNEL_NAME))
		return;

	struct build_id running = build_id_of_running_kernel();

	if (build_id_equal(id, &running))
		assume_own_vdso(sideband);
}

/* In a pipe, the metadata grows as it is read. */
static void take_metadata(struct sideband *sideband)
{
	const struct perfdata_metadata *metadata = sideband->metadata;

	while (sideband->build_ids_taken < metadata->build_ids.count) {
		const struct perfdata_build_id *listed =
			&metadata->build_ids.items[sideband->build_ids_taken++];
		struct build_id id = build_id_make(listed->bytes, listed->size);

		if (is_guest(listed->cpumode))
			continue;
		machine_expect_build_id(sideband->machine, listed->path, &id);
		take_kernel_id(sideband, listed->path, &id);
	}
	if (!sideband->knows_host && metadata->hostname && metadata->os_release) {
		sideband->knows_host = true;
		assume_host(sideband);
	}
}

static struct noted_key noted_key(int64_t pid, uint64_t address, const char *path)
{
	return (struct noted_key){ pid, address, hash_string(path) };
}

static void take_file_note(struct sideband *sideband, const struct note_file *note)
{
	struct noted_key key = noted_key(note->pid, note->address, note->path);
	struct noted_file *file = hashmap_insert(&sideband->noted_files, &key);

	file->hash = note->hash;
	file->changed = note->changed;
}

static struct noted_file noted_file(const struct sideband *sideband,
				    const struct perfdata_record *record)
{
	struct noted_key key = noted_key(record->pid, record->mmap.start, record->mmap.path);
	const struct noted_file *file = hashmap_find(&sideband->noted_files, &key);

	return file ? *file : (struct noted_file){ 0 };
}

static void open_jit(struct sideband *sideband, const struct perfdata_record *record)
{
	struct error *error = jit_set_open(&sideband->jits, record);

	if (error)
		notify(sideband->notifier, "the JIT code of process %d is missing: %s", record->pid,
		       error->message);
	error_destroy(error);
}

static void take_mmap(struct sideband *sideband, const struct perfdata_record *record)
{
	const struct perfdata_mmap *mmap = &record->mmap;
	bool in_kernel = (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
	struct build_id id = build_id_make(mmap->build_id, mmap->build_id_size);
	struct noted_file noted = noted_file(sideband, record);

	if (!in_kernel && !(mmap->protection & PROT_EXEC))
		return;
	sideband->mapping_count++;
	if (!in_kernel && jitdump_is_named(mmap->path)) {
		open_jit(sideband, record);
		return;
	}
	take_kernel_id(sideband, mmap->path, &id);
	machine_map(sideband->machine,
		    &(struct machine_mapping){
			    .pid = in_kernel ? KERNEL_PID : record->pid,
			    .start = mmap->start,
			    .size = mmap->size,
			    .offset = mmap->file_offset,
			    .path = mmap->path,
			    .build_id = id,
			    .hash = noted.hash,
			    .changed = noted.changed,
		    },
		    record->time);
}

static void take_comm(struct sideband *sideband, const struct perfdata_record *record)
{
	machine_set_comm(sideband->machine, record->pid, record->tid, record->comm, record->time);
	if (record->misc & PERF_RECORD_MISC_COMM_EXEC)
		machine_exec(sideband->machine, record->pid, record->time);
}

/* A recorder makes one up for each thread that is there already. Its mappings are then listed. */
static void take_fork(struct sideband *sideband, const struct perfdata_record *record)
{
	if (record->misc & PERF_RECORD_MISC_FORK_EXEC)
		machine_add_thread(sideband->machine, record->pid, record->tid, record->time);
	else
		machine_fork(sideband->machine, record->pid, record->tid, record->task.parent_pid,
			     record->task.parent_tid, record->time);
}

/* What is unregistered stays until something replaces it, since the time in a trace lags. */
static void take_ksymbol(struct sideband *sideband, const struct perfdata_record *record)
{
	const struct perfdata_ksymbol *symbol = &record->ksymbol;

	if (!(symbol->flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER))
		machine_add_kernel_symbol(sideband->machine, symbol->name, symbol->address,
					  symbol->size, record->time);
}

static void take_text_poke(struct sideband *sideband, const struct perfdata_record *record)
{
	const struct perfdata_text_poke *poke = &record->text_poke;
	const struct written_code code = { .pid = KERNEL_PID,
					   .address = poke->address,
					   .bytes = poke->new_bytes,
					   .size = poke->new_size };

	machine_poke_text(sideband->machine, &code, poke->old_bytes, poke->old_size, record->time);
}

static void take_bpf_event(struct sideband *sideband, const struct perfdata_record *record)
{
	struct perfdata_bpf_program program;
	struct written_code code = { .pid = KERNEL_PID };

	if (record->bpf_event.type != PERF_BPF_EVENT_PROG_LOAD ||
	    !perfdata_find_bpf_program(sideband->metadata, record->bpf_event.id, &program))
		return;
	while ((code.bytes = perfdata_next_bpf_function(&program, &code.address, &code.size)))
		machine_write_code(sideband->machine, &code, record->time);
}

static void take_saved_code(struct sideband *sideband, const struct note_code *saved)
{
	struct buffer *whole = &sideband->pieces;

	if (!saved->offset)
		whole->size = 0;
	if (saved->offset != whole->size || saved->total_size > LARGEST_SAVED_CODE || !saved->size)
		return;
	buffer_append(whole, saved->bytes, saved->size);
	if (whole->size != saved->total_size)
		return;
	if (*saved->name)
		machine_provide_file(sideband->machine, saved->name, whole->bytes, whole->size);
	if (saved->address)
		code_queue_push(&sideband->waiting,
				&(struct written_code){ .pid = saved->pid,
							.address = saved->address,
							.bytes = whole->bytes,
							.size = whole->size },
				saved->time);
}

static void take_note(struct sideband *sideband, const struct perfdata_record *record)
{
	struct note note;

	if (!note_parse(record->body.next, cursor_left(&record->body), &note))
		return;
	if (note.kind == NOTE_CODE)
		take_saved_code(sideband, &note.code);
	else if (note.kind == NOTE_FILE)
		take_file_note(sideband, &note.file);
	else if (note.kind == NOTE_RECORDING)
		sideband->jits.by_software = note.recording.unit != NOTE_UNIT_HARDWARE;
}

static void take_thread(struct sideband *sideband, const struct perfdata_record *record)
{
	if (record->tid != -1)
		machine_add_thread(sideband->machine, record->pid, record->tid, record->time);
}

static void take_switch(struct sideband *sideband, const struct perfdata_record *record)
{
	const struct perfdata_switch *change = &record->context_switch;

	take_thread(sideband, record);
	if (change->other_tid != -1)
		machine_add_thread(sideband->machine, change->other_pid, change->other_tid,
				   record->time);
}

void sideband_take(struct sideband *sideband, const struct perfdata_record *record)
{
	take_metadata(sideband);
	if (record->time)
		code_queue_release(&sideband->waiting, sideband->machine, record->time - 1);

	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		if (!is_guest(record->misc))
			take_mmap(sideband, record);
		break;
	case PERF_RECORD_COMM:
		take_comm(sideband, record);
		break;
	case PERF_RECORD_FORK:
		take_fork(sideband, record);
		break;
	case PERF_RECORD_SAMPLE:
	case PERF_RECORD_ITRACE_START:
	case PERF_RECORD_EXIT:
		take_thread(sideband, record);
		break;
	case PERF_RECORD_SWITCH:
	case PERF_RECORD_SWITCH_CPU_WIDE:
		take_switch(sideband, record);
		break;
	case PERF_RECORD_KSYMBOL:
		take_ksymbol(sideband, record);
		break;
	case PERF_RECORD_TEXT_POKE:
		take_text_poke(sideband, record);
		break;
	case PERF_RECORD_BPF_EVENT:
		take_bpf_event(sideband, record);
		break;
	case PERFDATA_RECORD_TIME_CONV:
		sideband->time_conv = record->time_conv;
		break;
	case NOTE_RECORD_TYPE:
		take_note(sideband, record);
		break;
	default:
		break;
	}
}

void sideband_advance(struct sideband *sideband, uint64_t time)
{
	jit_set_read(&sideband->jits);
	code_queue_release(&sideband->waiting, sideband->machine, time);
}

uint64_t sideband_mapping_count(const struct sideband *sideband)
{
	return max_u64(sideband->mapping_count, sideband->noted_files.count);
}
