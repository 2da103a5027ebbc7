#include "util/record/kernel/synthesize.h"

#include <inttypes.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mman.h>

#include "util/perfdata/format.h"
#include "util/record/kernel/layout.h"
#include "util/record/kernel/target.h"

#define KERNEL_NAME "[kernel.kallsyms]"

/* What follows a record's body. */
struct stamp {
	pid_t pid, tid;
	uint64_t time;
	int cpu;
};

static void begin(struct buffer *record, uint32_t type, uint16_t misc)
{
	struct perf_event_header header = { .type = type, .misc = misc };

	buffer_append(record, &header, sizeof(header));
}

static void append_pair(struct buffer *record, uint32_t first, uint32_t second)
{
	buffer_append_u32(record, first);
	buffer_append_u32(record, second);
}

static void append_name(struct buffer *record, const char *name)
{
	buffer_append(record, name, strnlen(name, PATH_MAX - 1));
	buffer_append(record, "", 1);
	buffer_pad(record, PERFDATA_ALIGNMENT);
}

/* Every event of the kernel source samples TID, TIME and IDENTIFIER, and some the CPU. */
static void finish(const struct synthesizer *synthesizer, struct buffer *record, struct stamp stamp)
{
	append_pair(record, stamp.pid, stamp.tid);
	buffer_append_u64(record, stamp.time);
	if (synthesizer->event->attr.sample_type & PERF_SAMPLE_CPU)
		append_pair(record, stamp.cpu, 0);
	buffer_append_u64(record, synthesizer->event->ids.items[0].id);

	struct perf_event_header *header = (struct perf_event_header *)record->bytes;

	header->size = record->size;
	synthesizer->sink->record(synthesizer->sink, header);
	buffer_deinit(record);
}

static void emit_thread(const struct synthesizer *synthesizer, pid_t pid, pid_t tid, pid_t parent)
{
	AUTO_FREE char *directory = xasprintf("/proc/%d/task/%d", pid, tid);
	AUTO_FREE char *name = sysfs_text(directory, "comm");
	struct stamp stamp = { .pid = pid, .tid = tid };
	struct buffer record = { 0 };

	if (!name)
		return;
	/* FORK_EXEC keeps a reader from copying the parent's mappings. */
	begin(&record, PERF_RECORD_FORK, PERF_RECORD_MISC_FORK_EXEC);
	append_pair(&record, pid, parent);
	append_pair(&record, tid, parent);
	buffer_append_u64(&record, stamp.time);
	finish(synthesizer, &record, stamp);

	begin(&record, PERF_RECORD_COMM, 0);
	append_pair(&record, pid, tid);
	append_name(&record, name);
	finish(synthesizer, &record, stamp);
}

bool code_mapping_parse(const char *line, struct code_mapping *mapping)
{
	char access[5] = "";
	int path = 0;

	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &mapping->start, &mapping->end, access, &mapping->file_offset, &mapping->major,
		   &mapping->minor, &mapping->inode, &path) < 0 ||
	    !path || access[2] != 'x')
		return false;
	mapping->protection = PROT_EXEC | (access[0] == 'r' ? PROT_READ : 0) |
			      (access[1] == 'w' ? PROT_WRITE : 0);
	mapping->flags = access[3] == 's' ? MAP_SHARED : MAP_PRIVATE;
	mapping->path =
		line[path] && strncmp(line + path, "[anon:", 6) != 0 ? line + path : "//anon";
	return true;
}

static void emit_mapping(const struct synthesizer *synthesizer, pid_t pid,
			 const struct code_mapping *mapping)
{
	struct buffer record = { 0 };

	begin(&record, PERF_RECORD_MMAP2, PERF_RECORD_MISC_USER);
	append_pair(&record, pid, pid);
	buffer_append_u64(&record, mapping->start);
	buffer_append_u64(&record, mapping->end - mapping->start);
	buffer_append_u64(&record, mapping->file_offset);
	append_pair(&record, mapping->major, mapping->minor);
	buffer_append_u64(&record, mapping->inode);
	buffer_append_u64(&record, 0); /* the inode's generation */
	append_pair(&record, mapping->protection, mapping->flags);
	append_name(&record, mapping->path);
	finish(synthesizer, &record, (struct stamp){ .pid = pid, .tid = pid });
}

/* False if the thread shows no mappings, as a main thread that has exited does. */
static bool emit_mappings(const struct synthesizer *synthesizer, pid_t pid, pid_t tid)
{
	AUTO_FREE char *directory = xasprintf("/proc/%d/task/%d", pid, tid);
	AUTO_FREE char *maps = sysfs_text(directory, "maps");
	struct code_mapping mapping;
	bool any = maps && *maps;

	for (char *rest = maps, *line; (line = strsep(&rest, "\n"));) {
		if (code_mapping_parse(line, &mapping))
			emit_mapping(synthesizer, pid, &mapping);
	}
	return any;
}

void synthesize_process(const struct synthesizer *synthesizer, pid_t pid, bool mappings)
{
	AUTO_FREE char *directory = xasprintf("/proc/%d/task", pid);
	CLEANUP(id_list_deinit) struct id_list tids = { 0 };

	proc_list_ids(directory, &tids);
	emit_thread(synthesizer, pid, pid, proc_status_id(pid, "PPid"));
	array_for_each(tid, &tids.ids) {
		if (mappings && emit_mappings(synthesizer, pid, *tid))
			mappings = false;
		if (*tid != pid)
			emit_thread(synthesizer, pid, *tid, pid);
	}
}

void synthesize_all_processes(const struct synthesizer *synthesizer)
{
	CLEANUP(id_list_deinit) struct id_list pids = { 0 };

	proc_list_ids("/proc", &pids);
	array_for_each(pid, &pids.ids)
		synthesize_process(synthesizer, *pid, true);
}

static void emit_kernel_mapping(const struct synthesizer *synthesizer, const char *name,
				uint64_t start, uint64_t size, uint64_t file_offset)
{
	struct buffer record = { 0 };

	begin(&record, PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL);
	append_pair(&record, -1, 0);
	buffer_append_u64(&record, start);
	buffer_append_u64(&record, size);
	buffer_append_u64(&record, file_offset);
	append_name(&record, name);
	finish(synthesizer, &record, (struct stamp){ .pid = -1 });
}

static void emit_generated_code(const struct synthesizer *synthesizer,
				const struct kernel_symbol *symbol)
{
	uint16_t type_and_flags[2] = { strcmp(symbol->owner, "bpf") != 0 ?
					       PERF_RECORD_KSYMBOL_TYPE_OOL :
					       PERF_RECORD_KSYMBOL_TYPE_BPF };
	struct buffer record = { 0 };

	begin(&record, PERF_RECORD_KSYMBOL, 0);
	buffer_append_u64(&record, symbol->address);
	buffer_append_u32(&record, symbol->size);
	buffer_append(&record, type_and_flags, sizeof(type_and_flags));
	append_name(&record, symbol->name);
	finish(synthesizer, &record, (struct stamp){ .pid = -1 });
}

struct error *synthesize_kernel(const struct synthesizer *synthesizer, const char *root)
{
	CLEANUP(kernel_layout_deinit) struct kernel_layout layout = { 0 };

	TRY(kernel_layout_read(&layout, root));

	/* The name ends in a symbol and the file offset is its address, which undoes KASLR. */
	AUTO_FREE char *kernel = xasprintf(KERNEL_NAME "%s", layout.start_name);

	emit_kernel_mapping(synthesizer, kernel, layout.text_start,
			    layout.text_end - layout.text_start, layout.text_start);
	array_for_each(module, &layout.modules) {
		AUTO_FREE char *name = xasprintf("[%s]", module->name);

		emit_kernel_mapping(synthesizer, name, module->address, module->size, 0);
	}
	array_for_each(symbol, &layout.symbols) {
		if (kernel_symbol_is_generated(symbol))
			emit_generated_code(synthesizer, symbol);
	}
	return NULL;
}

void synthesize_lost(const struct synthesizer *synthesizer, int cpu, uint64_t time, uint64_t count)
{
	struct buffer record = { 0 };

	begin(&record, PERF_RECORD_LOST, 0);
	buffer_append_u64(&record, synthesizer->event->ids.items[0].id);
	buffer_append_u64(&record, count);
	finish(synthesizer, &record, (struct stamp){ -1, -1, time, cpu });
}
