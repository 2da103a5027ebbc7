/* libitrace. Its handles are the program's own objects under other names. */
#include "itrace/itrace.h"
#include "util/base/sort.h"
#include "util/profile/profile.h"
#include "util/session/count.h"
#include "util/session/stream.h"

struct itrace_recording {
	struct session_options options;
	struct notifier notifier;
	struct session *session;

	struct count_options counting;
	struct itrace_summary summary;
	struct itrace_block *blocks; /* NULL until it is counted */

	struct flow_stream *stream;
	bool stream_has_ended;
	const struct flow_event *pending; /* of the stream's last item */
	size_t pending_count;
	struct itrace_event event;
};

static inline struct itrace_error *export_error(struct error *error)
{
	return (struct itrace_error *)error;
}

/* @region is the one that holds @address, or NULL. */
static inline struct itrace_place export_place(const struct region *region, uint64_t address)
{
	if (!region)
		return (struct itrace_place){ NULL, address };
	return (struct itrace_place){ (struct itrace_image *)region->image,
				      region_offset(region, address) };
}

#define MOST_THREADS 1024

const char *itrace_error_message(const struct itrace_error *error)
{
	return ((const struct error *)error)->message;
}

const char *itrace_error_hint(const struct itrace_error *error)
{
	return ((const struct error *)error)->hint;
}

void itrace_error_free(struct itrace_error *error)
{
	error_destroy((struct error *)error);
}

/* The caller's header may be older than this library, or newer. */
static struct error *import_options(const struct itrace_options *given,
				    struct itrace_options *options)
{
	*options = (struct itrace_options){ 0 };
	if (!given)
		return NULL;
	if (given->size < sizeof(given->size))
		return error_usage("the options do not have their size set");
	for (size_t i = sizeof(*options); i < given->size; i++) {
		if (((const uint8_t *)given)[i])
			return error_usage(
				"the options need a newer libitrace than " ITRACE_VERSION);
	}
	memcpy(options, given, min_u64(given->size, sizeof(*options)));
	return NULL;
}

static struct error *load(struct itrace_recording *recording, const struct itrace_options *given)
{
	struct itrace_options options;

	TRY(import_options(given, &options));
	recording->notifier = (struct notifier){ options.warn, options.context };
	recording->counting.threads = min_u64(options.threads ?: 1, MOST_THREADS);
	recording->options.notifier = &recording->notifier;
	recording->options.search = (struct image_search){ .symfs = options.symfs,
							   .build_id_dir = options.build_id_dir,
							   .vmlinux = options.vmlinux,
							   .kallsyms = options.kallsyms };
	TRY(session_open(&recording->options, &recording->session));
	TRY(session_load(recording->session));
	/* The images have a copy; the caller's strings need not last. */
	recording->options.search = (struct image_search){ 0 };
	if (!recording->session->source)
		return error_create("%s has no instruction trace", recording->options.path);
	return NULL;
}

struct itrace_error *itrace_open(const char *path, const struct itrace_options *options,
				 struct itrace_recording **recording)
{
	struct itrace_recording *opened = xcalloc(1, sizeof(*opened));

	opened->options.path = xstrdup(path);

	struct error *error = load(opened, options);

	if (error)
		itrace_close(opened);
	*recording = error ? NULL : opened;
	return export_error(error);
}

void itrace_close(struct itrace_recording *recording)
{
	if (!recording)
		return;
	stream_close(recording->stream);
	free(recording->blocks);
	session_close(recording->session);
	free((char *)recording->options.path);
	free(recording);
}

struct itrace_place itrace_find(struct itrace_recording *recording, int32_t pid, uint64_t time,
				uint64_t address)
{
	struct code_view view = machine_view(recording->session->machine, pid, time);

	return export_place(code_view_find(&view, address), address);
}

void itrace_resolve(struct itrace_place place, struct itrace_location *location)
{
	struct image *image = (struct image *)place.image;
	struct location known = image_locate(image, place.offset);
	struct source_line source = image_source(image, place.offset);
	struct itrace_location found = {
		.size = location->size,
		.dso = known.dso,
		.identity = image ? image->identity : NULL,
		.address = known.address,
		.symbol = known.symbol,
		.symbol_offset = known.symbol ? known.offset : 0,
		.file = source.file,
		.line = source.line,
	};

	memset(location, 0, found.size);
	memcpy(location, &found, min_u64(found.size, sizeof(found)));
}

_Static_assert((int)ITRACE_GAP_OVERFLOW == GAP_OVERFLOW && (int)ITRACE_GAP_LOST == GAP_LOST &&
		       (int)ITRACE_GAP_NO_CODE == GAP_NO_CODE &&
		       (int)ITRACE_GAP_BAD_PACKET == GAP_BAD_PACKET,
	       "the kinds of gap are handed out as they are");

static struct itrace_block *export_blocks(const struct profile *profile)
{
	size_t count = profile->blocks.count;
	AUTO_FREE struct sort_item *order = xcalloc(count, sizeof(*order));
	struct itrace_block *blocks = xcalloc(count, sizeof(*blocks));

	for (size_t i = 0; i < count; i++)
		order[i] = (struct sort_item){ ~profile->blocks.items[i].cost.count, i };
	sort_items(order, count);
	for (size_t rank = 0; rank < count; rank++) {
		const struct block *block = &profile->blocks.items[order[rank].index];

		blocks[rank] = (struct itrace_block){
			.place = { (struct itrace_image *)block->image, block->offset },
			.length = block->length,
			.count = block->count,
			.instructions = block->cost.count,
		};
	}
	return blocks;
}

static struct error *count_blocks(struct itrace_recording *recording)
{
	CLEANUP(profile_deinit) struct profile profile;

	profile_init(&profile);
	TRY(profile_from_trace(&profile, recording->session, &recording->counting));
	TRY(profile_resolve(&profile, &recording->options, WEIGHT_INSTRUCTIONS));
	recording->blocks = export_blocks(&profile);
	recording->summary = (struct itrace_summary){ .instructions = profile.total.count,
						      .blocks = profile.blocks.count,
						      .exact = profile_is_exact(&profile) };
	memcpy(recording->summary.gaps, profile.counts.gaps, sizeof(recording->summary.gaps));
	return NULL;
}

struct itrace_error *itrace_count(struct itrace_recording *recording,
				  const struct itrace_summary **summary)
{
	struct error *error = recording->blocks ? NULL : count_blocks(recording);

	*summary = error ? NULL : &recording->summary;
	return export_error(error);
}

const struct itrace_block *itrace_block_at(const struct itrace_recording *recording, uint64_t rank)
{
	return rank < recording->summary.blocks ? &recording->blocks[rank] : NULL;
}

static const enum itrace_event_type event_types[] = {
	[FLOW_RUN] = ITRACE_RUN, [FLOW_BEGIN] = ITRACE_BEGIN, [FLOW_INTERRUPT] = ITRACE_INTERRUPT,
	[FLOW_CUT] = ITRACE_END, [FLOW_GAP] = ITRACE_GAP,
};

static enum itrace_branch export_branch(enum branch_kind kind)
{
	switch (kind) {
	case BRANCH_CONDITIONAL:
		return ITRACE_BRANCH_CONDITIONAL;
	case BRANCH_JUMP:
	case BRANCH_INDIRECT_JUMP:
		return ITRACE_BRANCH_JUMP;
	case BRANCH_CALL:
	case BRANCH_INDIRECT_CALL:
		return ITRACE_BRANCH_CALL;
	case BRANCH_RETURN:
		return ITRACE_BRANCH_RETURN;
	case BRANCH_FAR:
		return ITRACE_BRANCH_FAR;
	default:
		return ITRACE_BRANCH_NONE;
	}
}

static struct itrace_event export_event(const struct flow_event *flow)
{
	struct itrace_event event = {
		.type = event_types[flow->type],
		.pid = flow->thread ? flow->thread->pid : -1,
		.tid = flow->thread ? flow->thread->tid : -1,
		.time = flow->time,
		.from = flow->from,
		.to = flow->to,
		.from_place = export_place(flow->region, flow->from),
		.to_place = export_place(flow->to_region, flow->to),
	};

	if (flow->type == FLOW_GAP)
		event.gap = (enum itrace_gap)gap_kind_of(flow->gap);
	if (flow->type == FLOW_RUN) {
		event.branch = export_branch(flow->kind);
		event.taken = flow->flags & FLOW_TAKEN;
		event.start = flow->start;
		event.instructions = flow->instructions;
	}
	return event;
}

static struct error *refill(struct itrace_recording *recording)
{
	static const struct stream_options options = { .detail = FLOW_BRANCHES };
	const struct stream_item *item;

	if (!recording->stream)
		TRY(stream_open(recording->session, &options, &recording->stream));
	TRY(stream_next(recording->stream, &item));
	recording->stream_has_ended = !item;
	recording->pending = item ? item->events : NULL;
	recording->pending_count = item ? item->count : 0;
	return NULL;
}

struct itrace_error *itrace_next_event(struct itrace_recording *recording,
				       const struct itrace_event **event)
{
	*event = NULL;
	while (!*event && !recording->stream_has_ended) {
		if (!recording->pending_count) {
			struct error *error = refill(recording);

			if (error)
				return export_error(error);
			continue;
		}

		const struct flow_event *flow = recording->pending++;

		recording->pending_count--;
		if (flow->type < ARRAY_SIZE(event_types)) {
			recording->event = export_event(flow);
			*event = &recording->event;
		}
	}
	return NULL;
}
