#include "arch/software/channel.h"

#include "arch/software/stream.h"
#include "util/base/units.h"
#include "util/record/kernel/proc.h"

#define STREAM_POSITION_BITS 40

static struct shared_thread *shared_of(const struct channel *channel)
{
	return channel->segment.memory;
}

struct error *channel_create(const struct unit_settings *settings, struct channel **channel)
{
	struct segment segment;

	TRY(segment_init(&segment, shared_thread_size(settings), 0600));
	*channel = xcalloc(1, sizeof(**channel));
	(*channel)->settings = settings;
	(*channel)->segment = segment;
	shared_of(*channel)->magic = SHARED_MAGIC;
	return NULL;
}

void channel_destroy(struct channel *channel)
{
	if (!channel)
		return;
	segment_deinit(&channel->segment);
	free(channel->copy);
	free(channel);
}

/* The one of these @tasks whose id is @own in the PID namespace of @viewer, or 0. */
static pid_t find_task(const struct id_list *tasks, pid_t viewer, pid_t own)
{
	CLEANUP(id_list_deinit) struct id_list levels = { 0 };

	proc_list_ids(viewer, &levels);
	array_for_each(task, &tasks->ids) {
		CLEANUP(id_list_deinit) struct id_list ids = { 0 };

		proc_list_ids(*task, &ids);
		if (levels.ids.count && ids.ids.count >= levels.ids.count &&
		    ids.ids.items[levels.ids.count - 1] == own)
			return *task;
	}
	return 0;
}

/*
 * Sets the channel's ids, and returns the tid in the recorder's PID namespace. The pid comes from
 * shm_lpid, which the kernel translates and the program cannot forge.
 */
static pid_t identify(struct channel *channel)
{
	CLEANUP(id_list_deinit) struct id_list threads = { 0 };

	channel->own_pid = shared_load(shared_of(channel)->pid);
	channel->own_tid = shared_load(shared_of(channel)->tid);
	channel->pid = segment_last_user(&channel->segment);
	if (channel->own_tid == channel->own_pid)
		return channel->pid;
	if (channel->own_pid == channel->pid && proc_has_thread(channel->pid, channel->own_tid))
		return channel->own_tid;
	proc_list_threads(channel->pid, &threads);
	return find_task(&threads, channel->pid, channel->own_tid) ?: channel->pid;
}

bool channel_translate_ids(const struct channel *channel, struct fork_message *fork)
{
	CLEANUP(id_list_deinit) struct id_list children = { 0 };
	pid_t pid = channel->pid, tid = channel->ring.tid;

	if (channel->own_pid == pid)
		return true;
	if (fork->tid == channel->own_tid) {
		pid_t parent = pid == tid ? proc_status_id(pid, "PPid") : pid;

		*fork = (struct fork_message){ pid, tid, parent, parent, fork->nonce };
		return true;
	}
	proc_list_children(pid, tid, &children);

	pid_t child = find_task(&children, pid, fork->pid);

	*fork = (struct fork_message){ child, child, pid, tid, fork->nonce };
	return child;
}

void channel_open(struct channel *channel, int index)
{
	struct shared_thread *shared = shared_of(channel);

	channel->state = CHANNEL_LIVE;
	/* An AUX record finds its trace by thread and position, and a tid outlasts an exec. */
	if (stream_cuts_at_sync(channel->settings->isa))
		channel->base = (uint64_t)index << STREAM_POSITION_BITS;
	channel->page.aux_head = channel->page.aux_tail = channel->written = channel->base;
	channel->ring = (struct ring){ .control = &channel->page,
				       .aux = shared->ring,
				       .aux_size = channel->settings->ring_size,
				       .aux_old = channel->base,
				       .index = index,
				       .cpu = -1,
				       .tid = identify(channel) };
	shared->clock_offset = proc_clock_offset(channel->ring.tid) - proc_clock_offset(getpid());
}

bool channel_is_intact(const struct channel *channel)
{
	struct shared_thread *shared = shared_of(channel);

	return shared_load(shared->magic) == SHARED_MAGIC &&
	       (channel->state != CHANNEL_LIVE || shared_load(shared->tid) == channel->own_tid);
}

bool channel_receive(struct channel *channel, struct message *message)
{
	struct shared_thread *shared = shared_of(channel);

	if (channel->owes_answer || !shared_load(shared->posted))
		return false;
	channel->owes_answer = true;
	*message = shared->message;
	return true;
}

void channel_answer(struct channel *channel, const struct message *answer)
{
	struct shared_thread *shared = shared_of(channel);

	if (answer)
		shared->message = *answer;
	channel->owes_answer = false;
	shared_store(shared->posted, false);
	futex_advance(&shared->answers);
}

static bool is_sound_head(const struct channel *channel, uint64_t head)
{
	const struct unit_settings *settings = channel->settings;

	return head >= channel_head(channel) && head <= INT64_MAX &&
	       (settings->overwrite ||
		head - channel->ring.aux_old <= settings->ring_size - settings->step_size);
}

bool channel_publish_head(struct channel *channel)
{
	struct shared_thread *shared = shared_of(channel);
	uint64_t cut = channel->base + shared_load(shared->cut);
	uint64_t head = channel->base + shared_load(shared->head);

	if (!stream_cuts_at_sync(channel->settings->isa))
		cut = head;
	if (!is_sound_head(channel, head) || !is_sound_head(channel, cut) || cut > head)
		return false;
	channel->written = head;
	channel->page.aux_head = cut;
	return true;
}

uint64_t channel_history(const struct channel *channel)
{
	uint64_t size = channel->settings->ring_size, head = channel_head(channel);
	uint64_t reach = channel->written + channel->settings->step_size;
	uint64_t oldest = max_u64(reach, channel->base + size) - size;

	return head - min_u64(oldest, head);
}

void channel_publish_tail(struct channel *channel)
{
	struct shared_thread *shared = shared_of(channel);
	uint64_t tail = channel->page.aux_tail - channel->base;

	if (channel->settings->overwrite || shared_load(shared->tail) == tail)
		return;
	shared_store(shared->tail, tail);
	futex_advance(&shared->answers);
}

/* Without the term precise, the best guess is that all ran but the block's last instruction. */
static uint64_t place_of_death(const struct channel *channel, uint64_t block)
{
	uint64_t instruction = shared_of(channel)->instruction;

	if (!channel->settings->precise)
		return block_last(block);
	return block_contains(block, instruction) ? instruction : block_start(block);
}

static void finish_from_progress(const struct channel *channel, struct stream *stream)
{
	thread_progress progress = shared_of(channel)->progress;

	if (progress[PROGRESS_BLOCK] <= BLOCK_CHANGING || !progress[PROGRESS_OUTCOMES])
		return;
	stream_outcomes(stream, progress[PROGRESS_OUTCOMES]);
	stream_interrupt(stream, place_of_death(channel, progress[PROGRESS_BLOCK]), false);
	stream_end_piece(stream);
}

static void finish_from_log(const struct channel *channel, struct stream *stream)
{
	struct branch_log log = shared_of(channel)->log;

	if (shared_of(channel)->progress[PROGRESS_BLOCK] <= BLOCK_CHANGING)
		return;
	for (size_t i = LOG_ENTRIES; i > log.left / LOG_STEP; i--) {
		stream_outcomes(stream, log.entries[i].outcomes);
		if (log.entries[i].target != LOG_NO_TARGET)
			stream->next = pt_encode_whole_ip(&stream->pt, stream->next, PT_OP_TIP,
							  log.entries[i].target);
	}
}

bool channel_finish_trace(struct channel *channel)
{
	struct shared_thread *shared = shared_of(channel);
	uint64_t head = channel->base + shared_load(shared->head);
	uint8_t packets[MOST_STEP_SIZE];
	struct stream stream = { .next = packets, .isa = channel->settings->isa };

	if (!is_sound_head(channel, head))
		return false;
	(channel->settings->logs_branches ? finish_from_log : finish_from_progress)(channel,
										    &stream);
	for (const uint8_t *byte = packets; byte < stream.next; byte++)
		shared->ring[head++ % channel->settings->ring_size] = *byte;
	channel->written = channel->page.aux_head = head;
	return true;
}

void channel_alert(struct channel *channel)
{
	shared_store(shared_of(channel)->outcome_limit, 0);
	futex_advance(&shared_of(channel)->answers);
}

bool channel_trace_is_off(const struct channel *channel)
{
	uint64_t *progress = (uint64_t *)&shared_of(channel)->progress;

	return shared_load(progress[PROGRESS_BLOCK]) == BLOCK_NONE;
}

bool channel_read_state(const struct channel *channel, struct shown_state *state)
{
	uint64_t version = shared_load(shared_of(channel)->state.version);

	*state = shared_of(channel)->state;
	state->version = version;
	return version % 2;
}

bool channel_still_shows(const struct channel *channel, const struct shown_state *state)
{
	/* An atomic add of 0 is a full barrier: a plain load could pass the reads of the copy. */
	return __atomic_fetch_add(&shared_of(channel)->state.version, 0, __ATOMIC_SEQ_CST) ==
	       state->version;
}

enum thread_fate channel_fate(const struct channel *channel)
{
	return shared_load(shared_of(channel)->fate);
}

/* A system has only so many segments, and most rings are far from full when their thread ends. */
static void keep_copy(struct channel *channel)
{
	struct ring *ring = &channel->ring;
	uint64_t size = channel_head(channel) - channel->base;

	if (size < ring->aux_size)
		ring->aux_size = round_up_to_power_of_two(size);
	channel->copy = xmemdup(ring->aux, ring->aux_size);
	ring->aux = channel->copy;
	segment_deinit(&channel->segment);
}

void channel_end(struct channel *channel)
{
	bool has_ring = channel->state == CHANNEL_LIVE;

	channel->state = CHANNEL_ENDED;
	channel->end_time = monotonic_ns();
	shared_store(shared_of(channel)->magic, 0);
	channel_alert(channel);
	if (has_ring && channel->settings->overwrite)
		keep_copy(channel);
}
