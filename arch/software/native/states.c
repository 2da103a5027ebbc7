#include "arch/software/native/states.h"

#include <elf.h>
#include <sys/uio.h>

#include "arch/software/native/boot.h"
#include "util/base/file.h"
#include "util/image/build_id_cache.h"
#include "util/image/image_set.h"
#include "util/image/unwind.h"
#include "util/record/kernel/proc.h"
#include "util/record/mapping.h"

/* Copying so much of a stack takes about a tenth of a millisecond. */
#define STACK_COPY_SIZE (256 * KIB)
#define COPY_ATTEMPTS 3
#define SP_INDEX 4

struct held_thread {
	struct note_state note;
	struct shown_state shown;
	uint64_t stack_address;
	struct buffer stack;
};

struct held_process {
	pid_t pid;
	bool is_dying; /* its memory stays as it is, so any part can still be read */
	struct proc_code code;
	struct image **images; /* one for each mapping of ->code, once it is opened */
	ARRAY(struct held_thread) threads;
};

static void forget_held(struct states *states)
{
	array_for_each(process, &states->held) {
		array_for_each(thread, &process->threads)
			buffer_deinit(&thread->stack);
		array_deinit(&process->threads);
		proc_code_deinit(&process->code);
		free(process->images);
	}
	array_deinit(&states->held);
}

void states_deinit(struct states *states)
{
	forget_held(states);
	image_set_destroy(states->images);
}

/* The read ends at the first page that is not readable, as a rule the end of the stack. */
static void copy_stack(struct held_thread *thread, uint64_t address)
{
	AUTO_FREE uint8_t *bytes = xmalloc(STACK_COPY_SIZE);
	struct iovec here = { bytes, STACK_COPY_SIZE };
	struct iovec there = { (void *)(uintptr_t)address, STACK_COPY_SIZE };
	ssize_t size = process_vm_readv(thread->note.tid, &here, 1, &there, 1, 0);

	thread->stack_address = address;
	thread->stack.size = 0;
	if (size > 0)
		buffer_append(&thread->stack, bytes, size);
}

/* Retries if the state changes during the copy, as it does when a system call returns. */
static bool copy_thread(struct held_thread *thread, const struct channel *channel)
{
	for (int attempt = 0; attempt < COPY_ATTEMPTS; attempt++) {
		if (!channel_read_state(channel, &thread->shown))
			continue;

		uint64_t sp = thread->shown.registers[SP_INDEX];

		copy_stack(thread, sp - RED_ZONE_SIZE);
		/* After a stack overflow, the red zone may lie in a page that is not mapped. */
		if (!thread->stack.size)
			copy_stack(thread, sp);
		if (channel_still_shows(channel, &thread->shown))
			return true;
	}
	buffer_deinit(&thread->stack);
	return false;
}

static struct held_process *held_process_of(struct states *states, size_t first,
					    const struct channel *channel)
{
	for (size_t i = first; i < states->held.count; i++) {
		if (states->held.items[i].pid == channel->pid)
			return &states->held.items[i];
	}
	array_push(&states->held, (struct held_process){ .pid = channel->pid });

	struct held_process *process = array_last(&states->held);

	proc_code_init(&process->code, channel->pid, channel->ring.tid, false);
	process->images = xcalloc(process->code.mappings.count, sizeof(struct image *));
	return process;
}

/* Copies one thread, or returns NULL. The processes from index @first on are of this snapshot. */
static struct held_thread *copy_state(struct states *states, size_t first, struct unit *unit,
				      const struct channel *channel)
{
	struct held_thread thread = { .note = { .snapshot = unit->source.next_snapshot,
						.time = unit_take_time(unit),
						.pid = channel->pid,
						.tid = channel->ring.tid } };

	/* The segment from before an exec can stay for a while, in the parent of a vfork. */
	if (channel->state != CHANNEL_LIVE || channel_fate(channel) != THREAD_RUNS ||
	    channel->has_final_state || !copy_thread(&thread, channel))
		return NULL;

	struct held_process *process = held_process_of(states, first, channel);

	array_push(&process->threads, thread);
	return array_last(&process->threads);
}

void states_copy(struct states *states, struct unit *unit)
{
	size_t first = states->held.count;

	array_for_each(channel, &unit->channels)
		copy_state(states, first, unit, *channel);
}

struct unwinding {
	struct image_set *images;
	struct held_process *process;
	struct held_thread *thread;
};

static bool has_copy_of(const struct held_thread *thread, uint64_t address, size_t size)
{
	return thread->stack.size >= size &&
	       address - thread->stack_address <= thread->stack.size - size;
}

static bool read_stack(void *context, uint64_t address, void *bytes, size_t size)
{
	const struct unwinding *unwinding = context;
	struct held_thread *thread = unwinding->thread;

	if (!has_copy_of(thread, address, size) && unwinding->process->is_dying)
		copy_stack(thread, address);
	if (!has_copy_of(thread, address, size))
		return false;
	memcpy(bytes, thread->stack.bytes + (address - thread->stack_address), size);
	return true;
}

/* The very file that is mapped, which may be in a container, or have been replaced. */
static struct image *open_image(struct image_set *images, pid_t pid,
				const struct code_mapping *code)
{
	struct mapping mapping = { .pid = pid,
				   .start = code->start,
				   .size = code->end - code->start,
				   .path = code->path,
				   .inode = code->inode };
	struct build_id id;

	if (!strcmp(code->path, VDSO_NAME)) {
		const void *bytes;
		size_t size = vdso_of_running_kernel(&bytes);

		id = build_id_of_bytes(bytes, size);
		return image_set_file(images, VDSO_NAME, &id);
	}

	AUTO_CLOSE int fd = mapping_has_file(&mapping) ? mapping_open(&mapping, &id) : -1;
	AUTO_FREE char *path = xasprintf("/proc/self/fd/%d", fd);

	return fd < 0 ? NULL : image_set_file(images, path, NULL);
}

static bool find_code(void *context, uint64_t address, struct image **image, uint64_t *offset)
{
	const struct unwinding *unwinding = context;
	struct held_process *process = unwinding->process;

	for (size_t i = 0; i < process->code.mappings.count; i++) {
		const struct code_mapping *code = &process->code.mappings.items[i];

		if (address < code->start || address >= code->end)
			continue;
		if (!process->images[i])
			process->images[i] = open_image(unwinding->images, process->pid, code);
		*image = process->images[i];
		*offset = code->file_offset + (address - code->start);
		return true;
	}
	return false;
}

static struct unwind_registers unwind_registers_of(const struct shown_state *shown)
{
	static const uint8_t numbers[] = { UNWIND_RAX, UNWIND_RCX, UNWIND_RDX, UNWIND_RBX,
					   UNWIND_RSP, UNWIND_RBP, UNWIND_RSI, UNWIND_RDI };
	struct unwind_registers registers = { .machine = EM_X86_64, .pc = shown->pc };

	for (size_t i = 0; i < ARRAY_SIZE(shown->registers); i++)
		unwind_set_register(&registers, i < ARRAY_SIZE(numbers) ? numbers[i] : i,
				    shown->registers[i]);
	return registers;
}

static void append_word(struct buffer *words, uint64_t word)
{
	buffer_append_u64(words, htole64(word));
}

/* Returns whether there was room for all. */
static bool append_frames(struct buffer *words, const struct unwind_frame *frames, size_t count)
{
	for (size_t first = 0, end = 0, runs = 0; first < count; first = end, runs++) {
		if (runs == NOTE_STATE_MOST_RUNS)
			return false;
		while (end < count && frames[end].address == frames[first].address &&
		       frames[end].is_return_address == frames[first].is_return_address)
			end++;
		append_word(words, frames[first].address);
		append_word(words, (end - first) << 1 | frames[first].is_return_address);
	}
	return true;
}

static void save_thread(struct unit *unit, struct unwinding *unwinding, struct unwind_frame *frames)
{
	const struct shown_state *shown = &unwinding->thread->shown;
	struct unwind_registers registers = unwind_registers_of(shown);
	struct unwind_target target = { read_stack, find_code, unwinding };
	struct note_state note = unwinding->thread->note;
	CLEANUP(buffer_deinit) struct buffer values = { 0 };
	CLEANUP(buffer_deinit) struct buffer runs = { 0 };
	enum unwind_end end;
	size_t count = unwind_stack(&registers, &target, frames, NOTE_STATE_MOST_FRAMES, &end);

	for (size_t i = 0; i < ARRAY_SIZE(shown->registers); i++)
		append_word(&values, shown->registers[i]);
	append_word(&values, shown->pc);
	append_word(&values, shown->flags);
	note.system_call = shown->system_call;
	note.is_whole_stack = append_frames(&runs, frames, count) && end == UNWIND_COMPLETE;
	note.registers = (struct note_bytes){ values.bytes, values.size };
	note.frames = (struct note_bytes){ runs.bytes, runs.size };
	unit->source.sink->state(unit->source.sink, &note);
}

void states_save(struct states *states, struct unit *unit)
{
	if (!states->held.count)
		return;
	if (!states->images)
		states->images = image_set_create(&(struct image_search){ .is_offline = true });

	AUTO_FREE struct unwind_frame *frames = xmalloc(NOTE_STATE_MOST_FRAMES * sizeof(*frames));

	array_for_each(process, &states->held) {
		array_for_each(thread, &process->threads)
			save_thread(unit, &(struct unwinding){ states->images, process, thread },
				    frames);
	}
	forget_held(states);
}

void states_save_dying(struct states *states, struct unit *unit, const struct channel *dying,
		       const struct death_message *death)
{
	size_t first = states->held.count;

	array_for_each(channel, &unit->channels) {
		if ((*channel)->pid != dying->pid)
			continue;

		struct held_thread *thread = copy_state(states, first, unit, *channel);

		if (!thread)
			continue;
		(*channel)->has_final_state = true;
		array_last(&states->held)->is_dying = true;
		if (*channel == dying) {
			thread->note.signal = death->signal;
			thread->note.signal_code = death->code;
			thread->note.fault_address = death->address;
		}
	}
	states_save(states, unit);
}
