#include "util/record/kernel/synthesize.h"

#include "util/image/build_id_cache.h"
#include "util/record/kernel/layout.h"
#include "util/record/kernel/proc.h"
#include "util/record/kernel/sysfs.h"

enum mapping_choice {
	MAPPINGS_NONE,
	MAPPINGS_OF_CODE,
	MAPPINGS_OF_FILES, /* also those of data; see record_plan_saves_stacks() */
};

static void emit_thread(const struct side_band *side_band, pid_t pid, pid_t tid, pid_t parent)
{
	AUTO_FREE char *directory = xasprintf("/proc/%d/task/%d", pid, tid);
	AUTO_FREE char *name = sysfs_text(directory, "comm");
	struct side_band_stamp stamp = { .pid = pid, .tid = tid };

	if (!name)
		return;
	/* FORK_EXEC keeps a reader from copying the parent's mappings. */
	side_band_task(side_band, stamp, PERF_RECORD_FORK, PERF_RECORD_MISC_FORK_EXEC, parent,
		       parent);
	side_band_name(side_band, stamp, 0, name);
}

/* False if the thread shows no mappings, as a main thread that has exited does. */
static bool emit_mappings(const struct side_band *side_band, pid_t pid, pid_t tid,
			  enum mapping_choice choice)
{
	CLEANUP(proc_code_deinit) struct proc_code code;

	proc_code_init(&code, pid, tid, choice == MAPPINGS_OF_FILES);
	array_for_each(mapping, &code.mappings)
		side_band_mapping(side_band, (struct side_band_stamp){ .pid = pid, .tid = pid },
				  mapping);
	return code.mappings.count;
}

/* Its threads' names and its @mappings. A process that has gone gives nothing. */
static void emit_process(const struct side_band *side_band, pid_t pid, enum mapping_choice mappings)
{
	CLEANUP(id_list_deinit) struct id_list tids = { 0 };

	proc_list_threads(pid, &tids);
	emit_thread(side_band, pid, pid, proc_status_id(pid, "PPid"));
	array_for_each(tid, &tids.ids) {
		if (mappings && emit_mappings(side_band, pid, *tid, mappings))
			mappings = MAPPINGS_NONE;
		if (*tid != pid)
			emit_thread(side_band, pid, *tid, pid);
	}
}

static void emit_all_processes(const struct side_band *side_band, enum mapping_choice mappings)
{
	CLEANUP(id_list_deinit) struct id_list pids = { 0 };

	proc_list_processes(&pids);
	array_for_each(pid, &pids.ids)
		emit_process(side_band, *pid, mappings);
}

void synthesize_target(const struct side_band *side_band, const struct target *target)
{
	/* Until its exec the workload runs our code, which matters only if that can be recorded. */
	bool is_running = !target->at_exec || target->plan->options.start_disabled;
	enum mapping_choice mappings =
		record_plan_saves_stacks(target->plan) ? MAPPINGS_OF_FILES : MAPPINGS_OF_CODE;
	pid_t last = -1;

	if (target->system_wide)
		emit_all_processes(side_band, mappings);
	array_for_each(thread, &target->threads) {
		if (thread->pid != last)
			emit_process(side_band, thread->pid, is_running ? mappings : MAPPINGS_NONE);
		last = thread->pid;
	}
}

static void emit_kernel_mapping(const struct side_band *side_band, const char *name, uint64_t start,
				uint64_t size, uint64_t file_offset)
{
	struct buffer record = { 0 };

	side_band_begin(&record, PERF_RECORD_MMAP, PERF_RECORD_MISC_KERNEL);
	side_band_append_pair(&record, -1, 0);
	buffer_append_u64(&record, start);
	buffer_append_u64(&record, size);
	buffer_append_u64(&record, file_offset);
	side_band_append_name(&record, name);
	side_band_finish(side_band, &record, (struct side_band_stamp){ .pid = -1 });
}

static void emit_generated_code(const struct side_band *side_band,
				const struct kernel_symbol *symbol)
{
	uint16_t type_and_flags[2] = { strcmp(symbol->owner, "bpf") != 0 ?
					       PERF_RECORD_KSYMBOL_TYPE_OOL :
					       PERF_RECORD_KSYMBOL_TYPE_BPF };
	struct buffer record = { 0 };

	side_band_begin(&record, PERF_RECORD_KSYMBOL, 0);
	buffer_append_u64(&record, symbol->address);
	buffer_append_u32(&record, symbol->size);
	buffer_append(&record, type_and_flags, sizeof(type_and_flags));
	side_band_append_name(&record, symbol->name);
	side_band_finish(side_band, &record, (struct side_band_stamp){ .pid = -1 });
}

struct error *synthesize_kernel(const struct side_band *side_band, const char *root)
{
	CLEANUP(kernel_layout_deinit) struct kernel_layout layout = { 0 };

	TRY(kernel_layout_read(&layout, root));

	/* The name ends in a symbol and the file offset is its address, which undoes KASLR. */
	AUTO_FREE char *kernel = xasprintf(KERNEL_NAME "%s", layout.start_name);

	emit_kernel_mapping(side_band, kernel, layout.text_start,
			    layout.text_end - layout.text_start, layout.text_start);
	array_for_each(module, &layout.modules) {
		AUTO_FREE char *name = xasprintf("[%s]", module->name);

		emit_kernel_mapping(side_band, name, module->address, module->size, 0);
	}
	array_for_each(symbol, &layout.symbols) {
		if (kernel_symbol_is_generated(symbol))
			emit_generated_code(side_band, symbol);
	}
	return NULL;
}
