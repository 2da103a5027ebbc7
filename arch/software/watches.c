#include "arch/software/watches.h"

#include <inttypes.h>
#include <sys/stat.h>

#include "util/image/lookup.h"
#include "util/record/kernel/proc.h"

void watches_init(struct watches *watches, const struct record_plan *plan)
{
	*watches = (struct watches){
		.plan = plan,
		.images = image_set_create(NULL),
		.matched = xcalloc(plan->options.triggers.count + 1, sizeof(bool)),
	};
}

void watches_deinit(struct watches *watches)
{
	if (watches->images)
		image_set_destroy(watches->images);
	free(watches->matched);
}

static bool names_function(const struct trigger *trigger)
{
	return trigger->kind == TRIGGER_FUNCTION || trigger->kind == TRIGGER_DURATION;
}

/* Tells of functions that share a name, other than the implementations of an IFUNC. */
static void list_namesakes(const struct watches *watches, const struct trigger *trigger,
			   struct image *image, const struct symbol_list *entries)
{
	CLEANUP(buffer_deinit) struct buffer choices = { 0 };
	size_t count = 0;

	array_for_each(symbol, &entries->symbols) {
		if (image_match_name(image, *symbol, trigger->name) != NAME_OF_CODE)
			continue;
		buffer_printf(&choices, "\n%s+0x%" PRIx64, basename(image->path),
			      image_address(image, (*symbol)->start));
		count++;
	}
	if (count > 1)
		notify(watches->plan->notifier,
		       "--snapshot-on %s watches %zu functions of that name; to choose one, give:%s",
		       trigger->text, count, buffer_string(&choices));
}

static struct error *check_place(struct image *image, const struct trigger *trigger,
				 const char *suffix)
{
	AUTO_FREE char *file = xstrndup(trigger->name, suffix - trigger->name);

	if (!image_is_called(image, file))
		return NULL;
	return error_hint(error_create("no function of %s starts at %s", image->path, suffix + 1),
			  "'itrace report --by function' lists those that ran");
}

static struct error *check_function(struct watches *watches, const struct trigger *trigger,
				    const char *file)
{
	CLEANUP(symbol_list_deinit) struct symbol_list entries = { 0 };
	AUTO_FREE char *real = realpath(file, NULL);
	struct image *image = image_set_file(watches->images, real ?: file, NULL);
	uint64_t address;
	const char *suffix = name_address_suffix(trigger->name, &address);

	image_find_entries(image, trigger->name, &entries);
	list_namesakes(watches, trigger, image, &entries);
	if (entries.symbols.count || image_imports(image, trigger->name))
		return NULL;
	if (suffix)
		return check_place(image, trigger, suffix);
	if (image_find_implementations(image, trigger->name, &entries))
		return error_hint(error_create("the resolver of the IFUNC '%s' in %s does not show "
					       "its implementations",
					       trigger->name, file),
				  "name one; 'itrace report --by function' lists those that ran");
	return error_hint(error_create("%s has no function '%s'", file, trigger->name),
			  "if it is in a library or another program, name that, as in %s@FILE",
			  trigger->name);
}

struct error *watches_check(struct watches *watches, const char *program)
{
	array_for_each(trigger, &watches->plan->options.triggers) {
		const char *file = trigger->file ?: program;

		if (names_function(trigger) && (strchr(file, '/') || !access(file, F_OK)))
			TRY(check_function(watches, trigger, file));
	}
	return NULL;
}

/* A file is named by a path to it or by its last part, also after an upgrade has replaced it. */
static bool is_for_file(const struct trigger *trigger, const char *mapped)
{
	const char *deleted = strstr(mapped, DELETED_SUFFIX);
	AUTO_FREE char *path =
		xstrndup(mapped, deleted ? (size_t)(deleted - mapped) : strlen(mapped));

	if (!trigger->file || !strcmp(trigger->file, basename(path)))
		return true;

	AUTO_FREE char *real = realpath(trigger->file, NULL);

	return real && !strcmp(real, path);
}

/* A deleted file is still reachable as /proc/TID/exe or, for root alone, in map_files. */
static struct image *deleted_image(struct watches *watches, pid_t tid,
				   const struct code_mapping *mapping)
{
	AUTO_FREE char *program = xasprintf("/proc/%d/exe", tid);
	AUTO_FREE char *by_address = xasprintf("/proc/%d/map_files/%" PRIx64 "-%" PRIx64, tid,
					       mapping->start, mapping->end);
	struct stat status;
	bool is_program = !stat(program, &status) && status.st_ino == mapping->inode;

	return image_set_file(watches->images, is_program ? program : by_address, NULL);
}

/* A process in a container has its own files under the same paths. */
static struct image *mapped_image(struct watches *watches, pid_t tid,
				  const struct code_mapping *mapping)
{
	const char *path = mapping->path;

	if (strstr(path, DELETED_SUFFIX))
		return deleted_image(watches, tid, mapping);

	AUTO_FREE char *in_its_root = xasprintf("/proc/%d/root%s", tid, path);
	struct stat its, own;
	bool is_another =
		!stat(in_its_root, &its) &&
		(stat(path, &own) || own.st_dev != its.st_dev || own.st_ino != its.st_ino);

	return image_set_file(watches->images, is_another ? in_its_root : path, NULL);
}

static bool has_entries(struct image *image, const char *name)
{
	CLEANUP(symbol_list_deinit) struct symbol_list entries = { 0 };

	image_find_entries(image, name, &entries);
	return entries.symbols.count || image_imports(image, name);
}

static bool has_function(struct watches *watches, pid_t pid, const struct trigger *trigger)
{
	CLEANUP(proc_code_deinit) struct proc_code code;
	bool has = false;

	proc_code_init(&code, pid, pid, false);
	array_for_each(mapping, &code.mappings) {
		if (*mapping->path == '/' && is_for_file(trigger, mapping->path))
			has |= has_entries(mapped_image(watches, pid, mapping), trigger->name);
	}
	/* The attach says why the mappings cannot be read. */
	return has || !code.mappings.count;
}

struct error *watches_check_running(struct watches *watches, const struct id_list *pids)
{
	array_for_each(trigger, &watches->plan->options.triggers) {
		bool is_found = trigger->file;

		if (!names_function(trigger))
			continue;
		array_for_each(pid, &pids->ids)
			is_found |= has_function(watches, *pid, trigger);
		if (!is_found)
			return error_hint(
				error_create("process %d has no function '%s'", pids->ids.items[0],
					     trigger->name),
				"if it is in a file that is loaded later, name that, as in "
				"%s@FILE",
				trigger->name);
	}
	return NULL;
}

size_t watches_find(struct watches *watches, pid_t tid, const struct code_mapping *mapping,
		    struct watch *found)
{
	size_t count = 0;

	for (size_t i = 0; i < watches->plan->options.triggers.count; i++) {
		const struct trigger *trigger = &watches->plan->options.triggers.items[i];

		if (!names_function(trigger) || !is_for_file(trigger, mapping->path))
			continue;

		struct image *image = mapped_image(watches, tid, mapping);
		CLEANUP(symbol_list_deinit) struct symbol_list entries = { 0 };

		image_find_entries(image, trigger->name, &entries);
		array_for_each(entry, &entries.symbols) {
			const struct symbol *symbol = *entry;
			uint64_t distance = symbol->start - mapping->file_offset;

			if (!trigger->file && image_has_copy(image, symbol))
				continue;
			watches->matched[i] = true;
			if (distance < mapping->end - mapping->start && count < MAX_WATCHES)
				found[count++] =
					(struct watch){ .address = mapping->start + distance,
							.duration_ns = trigger->duration_ns,
							.size = symbol->size,
							.trigger = i };
		}
	}
	return count;
}

void watches_report_unmatched(const struct watches *watches)
{
	for (size_t i = 0; i < watches->plan->options.triggers.count; i++) {
		const struct trigger *trigger = &watches->plan->options.triggers.items[i];

		if (names_function(trigger) && !watches->matched[i])
			notify(watches->plan->notifier,
			       "--snapshot-on %s: no file that the command ran has a function '%s'",
			       trigger->text, trigger->name);
	}
}
