#include "arch/software/native/mappings.h"

#include <gelf.h>
#include <sys/mman.h>

#include "arch/software/messages.h"
#include "util/base/file.h"
#include "util/record/kernel/proc.h"
#include "util/record/mapping.h"

#define RSEQ_SECTION "__rseq_cs"

/* The file that a decoder will find under the mapping's name, or -1. */
static int open_file(pid_t pid, const struct code_mapping *found)
{
	struct mapping mapping = { .pid = pid, .path = found->path, .inode = found->inode };

	if (found->flags != MAP_PRIVATE || !mapping_has_file(&mapping) ||
	    strstr(found->path, " (deleted)"))
		return -1;
	return mapping_open(&mapping, &(struct build_id){ 0 });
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

/* Any other file than an ELF file may be a cache of code, which is written while it is mapped. */
static void examine_file(pid_t pid, const struct code_mapping *mapping,
			 struct survey_message *survey)
{
	AUTO_CLOSE int fd = open_file(pid, mapping);

	elf_version(EV_CURRENT);

	Elf *elf = fd < 0 ? NULL : elf_begin(fd, ELF_C_READ, NULL);

	if (elf_kind(elf) == ELF_K_ELF) {
		survey->origin = mapping->protection & PROT_WRITE ? CODE_OVER_FILE : CODE_IN_FILE;
		survey->has_rseq = has_section(elf, RSEQ_SECTION);
	} else {
		survey->is_volatile = mapping->inode;
	}
	elf_end(elf);
}

char *mappings_find_rseq(pid_t pid, pid_t tid)
{
	CLEANUP(proc_code_deinit) struct proc_code code;

	proc_code_init(&code, pid, tid, false);
	array_for_each(mapping, &code.mappings) {
		struct survey_message survey = { 0 };

		examine_file(pid, mapping, &survey);
		if (survey.has_rseq)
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

void mappings_survey(struct unit *unit, struct channel *channel, struct message *message)
{
	struct survey_message *survey = &message->survey;
	CLEANUP(proc_code_deinit) struct proc_code code;

	proc_code_init_first(&code, channel->pid, channel->ring.tid, survey->address);

	struct code_mapping *mapping = code.mappings.items;

	if (!mapping || mapping->start >= survey->end || mapping->end <= survey->start) {
		survey->origin = CODE_ABSENT;
		return;
	}
	clip(mapping, survey->start, survey->end);
	*survey = (struct survey_message){ .start = mapping->start,
					   .end = mapping->end,
					   .origin = CODE_GENERATED,
					   .protection = mapping->protection };
	if (!strcmp(mapping->path, "[vsyscall]")) {
		survey->origin = CODE_VSYSCALL;
		return;
	}
	if (!strcmp(mapping->path, "[vdso]"))
		survey->origin = CODE_IN_FILE;
	else
		examine_file(channel->pid, mapping, survey);
	if (survey->origin == CODE_GENERATED)
		mapping->path = NULL;
	messages_announce_mapping(unit, channel, mapping, message);
}

void mappings_read_file(const struct channel *channel, struct message *message)
{
	uint64_t address = message->code.address;
	CLEANUP(proc_code_deinit) struct proc_code code;

	proc_code_init_first(&code, channel->pid, channel->ring.tid, address);

	const struct code_mapping *mapping = code.mappings.items;
	AUTO_CLOSE int fd =
		mapping && mapping->start <= address ? open_file(channel->pid, mapping) : -1;

	message->code.size = fd < 0 ? 0 :
				      pread(fd, message->text, sizeof(message->text),
					    mapping->file_offset + address - mapping->start);
}
