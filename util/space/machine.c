/* Threads, processes and views. mapping.c puts the code of files into them. */
#include "util/space/machine.h"

#include <stdio.h>

#include "util/base/bisect.h"
#include "util/image/kinds.h"
#include "util/space/machine_state.h"

struct thread_name {
	uint64_t since;
	char *comm;
};

struct thread_history {
	struct thread thread;
	uint64_t since;
	struct thread_history *earlier; /* with the same tid */
	ARRAY(struct thread_name) names;
	char unnamed[sizeof(":-2147483648")];
};

struct tid_entry {
	int32_t tid;
	struct thread_history *newest;
};

static struct thread_history *history_of(const struct thread *thread)
{
	return container_of(thread, struct thread_history, thread);
}

static void thread_set_init(struct thread_set *set)
{
	*set = (struct thread_set){ 0 };
	hashmap_init(&set->newest_by_tid, sizeof(int32_t), sizeof(struct tid_entry));
}

static void thread_set_deinit(struct thread_set *set)
{
	array_for_each(history, &set->all) {
		array_for_each(name, &(*history)->names)
			free(name->comm);
		array_deinit(&(*history)->names);
		free(*history);
	}
	array_deinit(&set->all);
	hashmap_deinit(&set->newest_by_tid);
}

static struct thread *thread_set_at(const struct thread_set *set, size_t index)
{
	return &set->all.items[index]->thread;
}

static struct thread *thread_set_find(const struct thread_set *set, int32_t tid, uint64_t time)
{
	const struct tid_entry *entry = hashmap_find(&set->newest_by_tid, &tid);

	if (!entry)
		return NULL;

	struct thread_history *history = entry->newest;

	while (history->earlier && history->since > time)
		history = history->earlier;
	return &history->thread;
}

/* A new thread, which has @tid from @time on. */
static struct thread *thread_set_start(struct thread_set *set, int32_t pid, int32_t tid,
				       uint64_t time)
{
	struct tid_entry *entry = hashmap_insert(&set->newest_by_tid, &tid);
	struct thread_history *history = xcalloc(1, sizeof(*history));

	history->thread = (struct thread){ .index = set->all.count, .pid = pid, .tid = tid };
	history->since = time;
	history->earlier = entry->newest;
	snprintf(history->unnamed, sizeof(history->unnamed), ":%d", tid);
	entry->newest = history;
	array_push(&set->all, history);
	return &history->thread;
}

static void thread_rename(struct thread *thread, const char *comm, uint64_t time)
{
	struct thread_history *history = history_of(thread);

	if (!history->names.count || strcmp(array_last(&history->names)->comm, comm) != 0)
		array_push(&history->names, (struct thread_name){ time, xstrdup(comm) });
}

static bool thread_has_name(const struct thread *thread)
{
	return history_of(thread)->names.count;
}

const char *thread_comm(const struct thread *thread, uint64_t time)
{
	const struct thread_history *history = history_of(thread);
	const struct thread_name *names = history->names.items;

	if (!history->names.count)
		return thread->tid ? history->unnamed : "swapper";
	return names[bisect(i, history->names.count - 1, names[i + 1].since <= time)].comm;
}

/*
 * The time in a trace lags, so code may seem to run just before the exec or the change that the
 * record of its mapping follows. An address that is not mapped is tried in the next few versions.
 */
#define VERSIONS_AHEAD 4

struct space_entry {
	int32_t pid;
	struct space *space;
};

struct view_key {
	uint32_t space, process_version, kernel_version;
};

struct machine *machine_create(const struct image_search *search)
{
	struct machine *machine = xcalloc(1, sizeof(*machine));

	machine->images = image_set_create(search);
	region_store_init(&machine->regions);
	thread_set_init(&machine->threads);
	hashmap_init(&machine->spaces, sizeof(int32_t), sizeof(struct space_entry));
	machine->kernel = machine_space(machine, KERNEL_PID);
	pthread_mutex_init(&machine->views_lock, NULL);
	hashmap_init(&machine->views, sizeof(struct view_key), sizeof(struct view_key));
	hashmap_init(&machine->paths, sizeof(uint64_t), sizeof(struct path_facts));
	hashmap_init(&machine->poked, sizeof(uint64_t), sizeof(uint64_t));
	return machine;
}

void machine_destroy(struct machine *machine)
{
	if (!machine)
		return;
	hashmap_deinit(&machine->poked);
	hashmap_deinit(&machine->paths);
	hashmap_deinit(&machine->views);
	pthread_mutex_destroy(&machine->views_lock);
	hashmap_for_each(struct space_entry, entry, &machine->spaces)
		space_destroy(entry->space);
	hashmap_deinit(&machine->spaces);
	thread_set_deinit(&machine->threads);
	region_store_deinit(&machine->regions);
	image_set_destroy(machine->images);
	free(machine);
}

struct image_set *machine_images(const struct machine *machine)
{
	return machine->images;
}

struct space *machine_space(struct machine *machine, int32_t pid)
{
	struct space_entry *entry = hashmap_insert(&machine->spaces, &pid);

	if (!entry->space)
		entry->space =
			space_create(&machine->regions, hashmap_index(&machine->spaces, entry));
	return entry->space;
}

static struct space *find_process(const struct machine *machine, int32_t pid)
{
	const struct space_entry *entry = hashmap_find(&machine->spaces, &pid);

	return entry && pid != KERNEL_PID ? entry->space : NULL;
}

static uint32_t view_id(struct machine *machine, const struct code_view *view)
{
	struct view_key key = { (view->process ?: machine->kernel)->index, view->process_version,
				view->kernel_version };

	pthread_mutex_lock(&machine->views_lock);

	uint32_t id = hashmap_index(&machine->views, hashmap_insert(&machine->views, &key)) + 1;

	pthread_mutex_unlock(&machine->views_lock);
	return id;
}

struct code_view machine_view(struct machine *machine, int32_t pid, uint64_t time)
{
	struct code_view view = { .machine = machine,
				  .process = find_process(machine, pid),
				  .kernel_version = space_version_at(machine->kernel, time) };

	view.until = space_version_end(machine->kernel, view.kernel_version);
	if (view.process) {
		view.process_version = space_version_at(view.process, time);
		view.until =
			min_u64(view.until, space_version_end(view.process, view.process_version));
	}
	view.id = view_id(machine, &view);
	return view;
}

/* What comes later may overlap what is there now, so it is cut to the hole around @address. */
static const struct region *find_ahead(const struct space *space, uint32_t version,
				       uint64_t address)
{
	for (uint32_t later = version + 1;
	     later < space->versions.count && later - version <= VERSIONS_AHEAD; later++) {
		const struct region *region = space_find(space, later, address);

		if (region)
			return space_fit_hole(space, version, region, address);
	}
	return NULL;
}

const struct region *code_view_find(const struct code_view *view, uint64_t address)
{
	const struct space *process = view->process;
	const struct region *region =
		process ? space_find(process, view->process_version, address) : NULL;

	if (!region)
		region = space_find(view->machine->kernel, view->kernel_version, address);
	if (!region && process)
		region = find_ahead(process, view->process_version, address);
	return region;
}

const struct thread *machine_thread(const struct machine *machine, int32_t tid, uint64_t time)
{
	return thread_set_find(&machine->threads, tid, time);
}

bool machine_has_replaced_code(const struct machine *machine)
{
	hashmap_for_each(const struct space_entry, entry, &machine->spaces) {
		if (entry->space != machine->kernel && entry->space->has_replaced_code)
			return true;
	}
	return false;
}

size_t machine_thread_count(const struct machine *machine)
{
	return machine->threads.all.count;
}

const struct thread *machine_thread_at(const struct machine *machine, size_t index)
{
	return thread_set_at(&machine->threads, index);
}

/* A pid of -1 says nothing: the kernel gives it for a thread that is exiting. */
static struct thread *find_or_start(struct machine *machine, int32_t pid, int32_t tid,
				    uint64_t time)
{
	struct thread *thread = thread_set_find(&machine->threads, tid, time);

	if (thread && thread->pid == -1)
		thread->pid = pid;
	if (thread && (thread->pid == pid || pid == -1))
		return thread;
	return thread_set_start(&machine->threads, pid, tid, time);
}

const struct thread *machine_add_thread(struct machine *machine, int32_t pid, int32_t tid,
					uint64_t time)
{
	return find_or_start(machine, pid, tid, time);
}

void machine_fork(struct machine *machine, int32_t pid, int32_t tid, int32_t parent_pid,
		  int32_t parent_tid, uint64_t time)
{
	const struct thread *parent = thread_set_find(&machine->threads, parent_tid, time);
	struct thread *child = thread_set_start(&machine->threads, pid, tid, time);

	if (parent && thread_has_name(parent))
		thread_rename(child, thread_comm(parent, time), time);
	if (pid == tid && pid != parent_pid && pid != KERNEL_PID)
		space_reset(machine_space(machine, pid), find_process(machine, parent_pid), time);
}

void machine_set_comm(struct machine *machine, int32_t pid, int32_t tid, const char *comm,
		      uint64_t time)
{
	thread_rename(find_or_start(machine, pid, tid, time), comm, time);
}

void machine_exec(struct machine *machine, int32_t pid, uint64_t time)
{
	if (pid != KERNEL_PID)
		space_reset(machine_space(machine, pid), NULL, time);
}

/* Turns code whose bytes are in the recording into patches. */

static uint64_t code_end(const struct written_code *code)
{
	return code->address + code->size;
}

static bool is_valid(const struct written_code *code)
{
	return code->address < code_end(code);
}

/* The length of the overlap of @code, from @address on, with @region; 0 if any byte differs. */
static size_t count_same(const struct region *region, const struct written_code *code,
			 uint64_t address)
{
	const uint8_t *bytes = NULL;
	size_t size = region ? region_code(region, address, &bytes) : 0;

	size = min_u64(size, code_end(code) - address);
	if (!size || !bytes ||
	    memcmp(bytes, (const uint8_t *)code->bytes + (address - code->address), size) != 0)
		return 0;
	return size;
}

static bool is_there(const struct space *space, const struct written_code *code)
{
	size_t same = 0;

	for (uint64_t address = code->address; address < code_end(code); address += same) {
		same = count_same(space_find(space, space->versions.count - 1, address), code,
				  address);
		if (!same)
			return false;
	}
	return true;
}

static struct image *origin_image(struct machine *machine, const char *origin)
{
	struct image_identity identity = identity_of_file(origin, NULL);

	return image_of_nothing(machine->images, origin, &identity,
				error_create("%s does not have that code", origin));
}

static const struct region *create_patch(struct machine *machine, const struct written_code *code,
					 const struct region *mapped)
{
	uint64_t offset = code->address;
	struct image *base;

	if (code->name) {
		base = origin_image(machine, code->origin);
	} else if (mapped) {
		base = mapped->image;
		offset = region_offset(mapped, code->address);
	} else {
		base = image_of_anonymous(machine->images, code->pid);
	}

	struct image *patch =
		image_of_patch(machine->images, base, offset, code->bytes, code->size, code->name);

	return region_intern(&machine->regions, patch, code->address, code_end(code), offset);
}

static void write_whole(struct machine *machine, const struct written_code *code, uint64_t time)
{
	struct space *space = machine_space(machine, code->pid);
	const struct region *mapped = space_find_mapped(space, code->address);

	if (count_same(mapped, code, code->address) == code->size)
		space_unwrite(space, code->address, code_end(code), time);
	else if (code->name || !is_there(space, code))
		space_write(space, create_patch(machine, code, mapped), time);
}

/* The first region of written code that has any of @code from @address on, or NULL. */
static const struct region *next_written(const struct space *space, const struct written_code *code,
					 uint64_t address)
{
	return address < code_end(code) ?
		       region_tree_first_in(&array_last(&space->versions)->written, address,
					    code_end(code)) :
		       NULL;
}

/* The part of @code from @start to @end, as far as it reaches. */
static struct written_code code_part(struct written_code code, uint64_t start, uint64_t end)
{
	start = max_u64(start, code.address);
	code.size = min_u64(end, code_end(&code)) - start;
	code.bytes = (const uint8_t *)code.bytes + (start - code.address);
	code.address = start;
	return code;
}

/* Tells a function that was patched from other code in its place. @region has all of @part. */
static bool is_mostly_same(const struct region *region, const struct written_code *part)
{
	const uint8_t *bytes;
	size_t size = min_u64(region_code(region, part->address, &bytes), part->size);
	size_t same = 0;

	for (size_t i = 0; i < size; i++)
		same += bytes[i] == ((const uint8_t *)part->bytes)[i];
	return size == part->size && 2 * same >= size;
}

/* Names a function in saved code. A software unit saves code only once, so those bytes stay. */
static void write_name(struct machine *machine, const struct written_code *code, uint64_t time)
{
	const struct space *space = machine_space(machine, code->pid);
	AUTO_FREE uint8_t *bytes = xmemdup(code->bytes, code->size);
	struct written_code named = *code;

	for (const struct region *region = next_written(space, code, code->address); region;
	     region = next_written(space, code, region->end)) {
		struct written_code part = code_part(*code, region->start, region->end);
		const uint8_t *saved;

		if (is_mostly_same(region, &part) && region_code(region, part.address, &saved))
			memcpy(bytes + (part.address - code->address), saved, part.size);
	}
	named.bytes = bytes;
	write_whole(machine, &named, time);
}

/* Makes a new version of the function @name, which @region has all or some of. */
static void patch_function(struct machine *machine, const struct region *region, const char *name,
			   const struct written_code *part, uint64_t time)
{
	const struct image_extent *old = image_state(region->image)->layout.extents.items;
	AUTO_FREE uint8_t *bytes = xmemdup(old->bytes, old->size);

	memcpy(bytes + (region_offset(region, part->address) - old->offset), part->bytes,
	       part->size);

	struct image *patch = image_of_patch(machine->images, region->image->base, old->offset,
					     bytes, old->size, name);

	space_write(
		machine_space(machine, part->pid),
		region_intern(&machine->regions, patch, region->start, region->end, region->offset),
		time);
}

/* Code is saved by the page, which must not take their names from the functions in it. */
static void write_around_names(struct machine *machine, const struct written_code *code,
			       uint64_t time)
{
	const struct space *space = machine_space(machine, code->pid);
	uint64_t done = code->address;
	struct written_code rest;

	for (const struct region *region = next_written(space, code, done); region;
	     region = next_written(space, code, region->end)) {
		const char *name = image_patch_name(region->image);
		struct written_code part = code_part(*code, region->start, region->end);

		if (!name || !is_mostly_same(region, &part))
			continue;
		rest = code_part(*code, done, part.address);
		if (rest.size)
			write_whole(machine, &rest, time);
		if (count_same(region, &part, part.address) != part.size)
			patch_function(machine, region, name, &part, time);
		done = code_end(&part);
	}
	rest = code_part(*code, done, code_end(code));
	if (rest.size)
		write_whole(machine, &rest, time);
}

void machine_write_code(struct machine *machine, const struct written_code *code, uint64_t time)
{
	if (!is_valid(code))
		return;
	if (!code->name)
		write_around_names(machine, code, time);
	else if (code->is_only_name)
		write_name(machine, code, time);
	else
		write_whole(machine, code, time);
}

void machine_poke_text(struct machine *machine, const struct written_code *code,
		       const void *old_bytes, size_t old_size, uint64_t time)
{
	const struct region *mapped =
		space_find_mapped(machine_space(machine, code->pid), code->address);

	/* The image is from some other moment. The first poke tells what was there until then. */
	if (mapped && !hashmap_find(&machine->poked, &code->address))
		image_overwrite(mapped->image, region_offset(mapped, code->address), old_bytes,
				old_size);
	hashmap_insert(&machine->poked, &code->address);
	machine_write_code(machine, code, time);
}
