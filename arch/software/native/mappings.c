#include "arch/software/native/mappings.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/mman.h>

#include "arch/software/messages.h"
#include "util/base/file.h"
#include "util/image/locate.h"
#include "util/record/mapping.h"

#define RSEQ_SECTION "__rseq_cs"

/* In /proc/PID/pagemap. */
#define PAGE_IS_PRESENT (UINT64_C(1) << 63)
#define PAGE_IS_SWAPPED (UINT64_C(1) << 62)
#define PAGE_IS_OF_FILE (UINT64_C(1) << 61)
#define PAGES_AT_ONCE 512

/* An upgrade replaces the files of a service that runs on. A decoder finds the cache's copies. */
static bool keeps_deleted_files(const struct unit *unit)
{
	return unit->targets.ids.count && unit->plan->build_id_cache;
}

/* The file that a decoder will find for the mapping, or -1. */
static int open_file(pid_t pid, const struct code_mapping *found, bool may_be_deleted)
{
	struct mapping mapping = { .pid = pid,
				   .start = found->start,
				   .size = found->end - found->start,
				   .path = found->path,
				   .inode = found->inode };

	if (found->flags != MAP_PRIVATE || !mapping_has_file(&mapping) ||
	    starts_with(found->path, "/memfd:") ||
	    (!may_be_deleted && strstr(found->path, DELETED_SUFFIX)))
		return -1;
	return mapping_open(&mapping, &(struct build_id){ 0 });
}

/* Whether a page has become a private copy, by a hot patch, a breakpoint or a relocation. */
static bool was_written_to(pid_t tid, const struct code_mapping *mapping)
{
	AUTO_FREE char *path = xasprintf("/proc/%d/pagemap", tid);
	AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
	uint64_t pages[PAGES_AT_ONCE], end = mapping->end / GUEST_PAGE_SIZE;

	for (uint64_t first = mapping->start / GUEST_PAGE_SIZE; first < end;
	     first += PAGES_AT_ONCE) {
		ssize_t size =
			pread(fd, pages, min_u64(end - first, PAGES_AT_ONCE) * sizeof(*pages),
			      first * sizeof(*pages));

		if (size <= 0)
			return true;
		for (size_t i = 0; i < size / sizeof(*pages); i++) {
			if (pages[i] & (PAGE_IS_PRESENT | PAGE_IS_SWAPPED) &&
			    !(pages[i] & PAGE_IS_OF_FILE))
				return true;
		}
	}
	return false;
}

static bool has_section(Elf *elf, const char *wanted)
{
	size_t names;
	GElf_Shdr header;

	if (elf_getshdrstrndx(elf, &names))
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *name = gelf_getshdr(section, &header) ?
					   elf_strptr(elf, names, header.sh_name) :
					   NULL;

		if (name && !strcmp(name, wanted) && header.sh_size)
			return true;
	}
	return false;
}

/* A mapped file that is not ELF may be a code cache, and be written while it is mapped. */
static void examine_file(pid_t pid, const struct code_mapping *mapping, bool may_be_deleted,
			 struct code_query *query)
{
	AUTO_CLOSE int fd = open_file(pid, mapping, may_be_deleted);

	elf_version(EV_CURRENT);

	Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);

	if (elf_kind(elf) == ELF_K_ELF) {
		query->origin = mapping->protection & PROT_WRITE ? CODE_OVER_FILE : CODE_IN_FILE;
		query->has_rseq = has_section(elf, RSEQ_SECTION);
	} else {
		query->is_volatile = mapping->inode;
	}
	elf_end(elf);
}

char *mappings_find_rseq(pid_t pid, pid_t tid)
{
	CLEANUP(proc_code_deinit) struct proc_code code;

	proc_code_init(&code, pid, tid, false);
	array_for_each(mapping, &code.mappings) {
		struct code_query query = { 0 };

		examine_file(pid, mapping, true, &query);
		if (query.has_rseq)
			return xstrdup(mapping->path);
	}
	return NULL;
}

static void clip(struct code_mapping *mapping, uint64_t start, uint64_t end)
{
	start = max_u64(start, mapping->start);
	mapping->file_offset += start - mapping->start;
	mapping->start = start;
	mapping->end = min_u64(end, mapping->end);
}

/* Only the part from @start to @end counts, but a deleted file is found by the whole mapping. */
static void describe_mapping(struct unit *unit, const struct channel *channel,
			     struct code_mapping mapping, uint64_t start, uint64_t end,
			     struct message *message)
{
	struct code_query *query = &message->query;

	*query = (struct code_query){ .origin = CODE_GENERATED, .protection = mapping.protection };
	if (!strcmp(mapping.path, "[vsyscall]"))
		query->origin = CODE_VSYSCALL;
	else if (!strcmp(mapping.path, "[vdso]"))
		query->origin = CODE_IN_FILE;
	else
		examine_file(channel->pid, &mapping, keeps_deleted_files(unit), query);
	clip(&mapping, start, end);
	query->start = mapping.start;
	query->end = mapping.end;
	/* The runtime has not seen what a process did before the attach. */
	if (unit->targets.ids.count && query->origin == CODE_IN_FILE && mapping.inode &&
	    was_written_to(channel->ring.tid, &mapping))
		query->origin = CODE_OVER_FILE;
	if (query->origin == CODE_GENERATED && !jitdump_is_named(mapping.path))
		mapping.path = NULL;
	if (query->origin != CODE_VSYSCALL)
		messages_announce_mapping(unit, channel, &mapping, message);
}

void mappings_query(struct unit *unit, struct channel *channel, struct message *message)
{
	struct code_query *query = &message->query;
	CLEANUP(proc_code_deinit) struct proc_code code;

	proc_code_init_first(&code, channel->pid, channel->ring.tid, query->address);

	const struct code_mapping *mapping = code.mappings.items;

	if (!mapping || mapping->start >= query->end || mapping->end <= query->start)
		query->origin = CODE_ABSENT;
	else
		describe_mapping(unit, channel, *mapping, query->start, query->end, message);
}

void query_cache_init(struct query_cache *cache, struct unit *unit, pid_t pid, pid_t tid)
{
	const struct channel stand_in = { .pid = pid, .ring.tid = tid };

	*cache = (struct query_cache){ .pid = pid };
	proc_code_init(&cache->code, pid, tid, false);
	array_for_each(mapping, &cache->code.mappings) {
		struct message message = { 0 };

		describe_mapping(unit, &stand_in, *mapping, 0, UINT64_MAX, &message);
		/* MESSAGE_LIST_CODE cannot carry watches, so this mapping needs its own query. */
		if (message.watch_count)
			message.query.origin = CODE_ABSENT;
		array_push(&cache->answers, message.query);
	}
}

void query_cache_deinit(struct query_cache *cache)
{
	proc_code_deinit(&cache->code);
	array_deinit(&cache->answers);
	*cache = (struct query_cache){ 0 };
}

static struct code_query cached_answer(const struct query_cache *cache, pid_t pid,
				       const struct code_mapping *mapping)
{
	for (size_t i = 0; pid == cache->pid && i < cache->answers.count; i++) {
		const struct code_mapping *then = &cache->code.mappings.items[i];

		if (then->start == mapping->start && then->end == mapping->end &&
		    then->file_offset == mapping->file_offset && then->inode == mapping->inode &&
		    then->protection == mapping->protection && then->flags == mapping->flags)
			return cache->answers.items[i];
	}
	return (struct code_query){ .start = mapping->start, .end = mapping->end };
}

void mappings_list(const struct query_cache *cache, const struct channel *channel,
		   struct message *message)
{
	CLEANUP(proc_code_deinit) struct proc_code code;
	size_t count = 0;

	proc_code_init(&code, channel->pid, channel->ring.tid, false);
	memset(message->listed, 0, sizeof(message->listed));
	array_for_each(mapping, &code.mappings) {
		if (mapping->start >= message->query.address && count < MAX_LISTED)
			message->listed[count++] = cached_answer(cache, channel->pid, mapping);
	}
}

void mappings_read_file(const struct unit *unit, const struct channel *channel,
			struct message *message)
{
	uint64_t address = message->code.address;
	CLEANUP(proc_code_deinit) struct proc_code code;

	proc_code_init_first(&code, channel->pid, channel->ring.tid, address);

	const struct code_mapping *mapping = code.mappings.items;
	AUTO_CLOSE int fd = mapping && mapping->start <= address ?
				    open_file(channel->pid, mapping, keeps_deleted_files(unit)) :
				    -1;

	message->code.size = fd < 0 ? 0 :
				      pread(fd, message->text, sizeof(message->text),
					    mapping->file_offset + address - mapping->start);
}
