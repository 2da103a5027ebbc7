#include "util/record/kernel/target.h"

#include "util/record/kernel/proc.h"
#include "util/record/kernel/sysfs.h"

static struct error *choose_cpus(struct target *target, const struct id_list *wanted)
{
	if (target->per_thread) {
		array_push(&target->cpus.ids, -1);
		array_push(&target->side_band_cpus.ids, -1);
		return NULL;
	}
	TRY(sysfs_online_cpus(target->plan->root, &target->side_band_cpus));
	if (!wanted->ids.count)
		wanted = &target->side_band_cpus;
	array_for_each(cpu, &wanted->ids) {
		if (!id_list_contains(&target->side_band_cpus, *cpu))
			return error_hint(error_create("-C: CPU %d is not online", *cpu),
					  "/sys/devices/system/cpu/online lists those that are");
		array_push(&target->cpus.ids, *cpu);
	}
	return NULL;
}

struct error *target_init(struct target *target, const struct record_plan *plan)
{
	const struct record_target *wanted = &plan->options.target;
	bool names_cpus = wanted->all_cpus || wanted->cpus.ids.count;
	bool names_tasks = wanted->pids.ids.count || wanted->tids.ids.count;

	*target = (struct target){ .plan = plan,
				   .system_wide = names_cpus && !names_tasks,
				   .per_thread = wanted->per_thread,
				   .at_exec = record_target_is_workload(wanted) };
	target->inherit = !wanted->no_inherit && !wanted->per_thread && !wanted->tids.ids.count;
	if (wanted->per_thread && names_cpus)
		return error_usage("--per-thread cannot be combined with -a or -C");
	pmu_find_hybrid_cores(plan->root, &target->cores);
	return choose_cpus(target, &wanted->cpus);
}

void target_deinit(struct target *target)
{
	id_list_deinit(&target->cpus);
	id_list_deinit(&target->side_band_cpus);
	array_deinit(&target->threads);
	pmu_set_deinit(&target->cores);
}

static int thread_compare(const void *a, const void *b)
{
	return ((const struct target_thread *)a)->tid - ((const struct target_thread *)b)->tid;
}

static void add_thread(struct target *target, pid_t pid, pid_t tid)
{
	array_push(&target->threads, (struct target_thread){ pid, tid });
}

void target_add_process(struct target *target, pid_t pid)
{
	CLEANUP(id_list_deinit) struct id_list tids = { 0 };

	proc_list_threads(pid, &tids);
	array_for_each(tid, &tids.ids)
		add_thread(target, pid, *tid);
}

static struct error *add_tasks(struct target *target, const struct id_list *ids, bool processes)
{
	array_for_each(id, &ids->ids) {
		pid_t pid = proc_status_id(*id, "Tgid");

		if (pid < 0)
			return error_hint(
				error_create("there is no %s %d: it has exited, or never was",
					     processes ? "process" : "thread", *id),
				"check the id with ps; to record a short command, give "
				"the command itself after --");
		if (processes)
			target_add_process(target, pid);
		else
			add_thread(target, pid, *id);
	}
	return NULL;
}

static struct error *list_threads(struct target *target)
{
	const struct record_plan *plan = target->plan;
	size_t kept = 0;

	if (target->system_wide)
		add_thread(target, -1, -1);
	if (target->at_exec)
		add_thread(target, plan->workload->pid, plan->workload->pid);
	TRY(add_tasks(target, &plan->options.target.pids, true));
	TRY(add_tasks(target, &plan->options.target.tids, false));
	array_sort(&target->threads, thread_compare);
	array_for_each(thread, &target->threads) {
		if (!kept || target->threads.items[kept - 1].tid != thread->tid)
			target->threads.items[kept++] = *thread;
	}
	target->threads.count = kept;
	return NULL;
}

struct error *target_find_threads(struct target *target, bool *grew)
{
	AUTO_FREE struct target_thread *known = target->threads.items;
	size_t known_count = target->threads.count;

	memset(&target->threads, 0, sizeof(target->threads));
	TRY(list_threads(target));
	*grew = false;
	array_for_each(thread, &target->threads)
		*grew |= !known ||
			 !bsearch(thread, known, known_count, sizeof(*known), thread_compare);
	return NULL;
}
