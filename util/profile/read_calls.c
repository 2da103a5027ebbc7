/* Parses the records of a stored profile's call stacks. */
#include "util/profile/record_parser.h"

#define MAX_DIGESTS (1 << 20)

bool parse_calls(struct record_parser *parser)
{
	struct origin *origin = array_last(&parser->profile->origins);

	origin->has_calls = true;
	origin->has_every_call = get(parser);
	origin->facts.starts_midway = get(parser);
	return true;
}

bool parse_stack_faults(struct record_parser *parser)
{
	for (size_t i = 0; i < STACK_FAULTS; i++)
		parser->profile->call_sums.faults[i] += get(parser);
	return true;
}

bool parse_place(struct record_parser *parser)
{
	struct profile *profile = parser->profile;
	struct hashmap *places = profile->digests.list.count ?
					 &array_last(&profile->digests.list)->places :
					 &profile->call_sums.places;
	size_t known = places->count;
	struct call_place place = { .image = get_image(parser) };

	place.offset = get(parser);
	return call_places_add(places, place) == known;
}

/* A place of the sums that came earlier, or NO_PLACE. */
static uint32_t get_place(struct record_parser *parser)
{
	return get_up_to(parser, parser->profile->call_sums.places.count) - 1;
}

bool parse_site(struct record_parser *parser)
{
	struct call_sums *sums = &parser->profile->call_sums;
	struct site_key key;

	key.site = get_place(parser);
	key.caller = get_place(parser);
	key.callee = get_place(parser);

	struct site_sums *site = hashmap_insert(&sums->sites, &key);

	site->frames = get(parser);
	site->calls = get(parser);
	site->self = get(parser);
	site->callee_total = get(parser);
	site->arc_total = get(parser);
	site->site_total = get(parser);
	if (cursor_left(&parser->fields)) {
		struct site_times *times =
			array_reach(&sums->site_times, hashmap_index(&sums->sites, site));

		times->self = get_elapsed(parser);
		times->callee_total = get_elapsed(parser);
		times->arc_total = get_elapsed(parser);
		times->site_total = get_elapsed(parser);
	}
	return key.callee != NO_PLACE;
}

bool parse_chain(struct record_parser *parser)
{
	struct hashmap *chains = &parser->profile->call_sums.chains;
	size_t known = chains->count;
	struct chain_key key;

	key.parent = known - get_up_to(parser, known);
	key.function = get_place(parser);

	struct chain_sums *chain = hashmap_insert(chains, &key);

	chain->self = get(parser);
	chain->calls = get(parser);
	if (cursor_left(&parser->fields))
		*array_reach(&parser->profile->call_sums.chain_times, known) = get_elapsed(parser);
	return key.parent < known && key.function != NO_PLACE && chains->count > known &&
	       known < MAX_CONTEXTS;
}

static void get_buffer(struct record_parser *parser, struct buffer *buffer)
{
	struct cursor bytes = get_bytes(parser, PROFILE_MAX_BODY_SIZE);

	if (cursor_left(&bytes))
		buffer_append(buffer, bytes.next, cursor_left(&bytes));
}

bool parse_digest(struct record_parser *parser)
{
	struct call_digest digest;

	call_digest_init(&digest);
	digest.recording = get(parser);
	get_buffer(parser, &digest.sites);
	get_buffer(parser, &digest.transitions);
	get_buffer(parser, &digest.log);
	digest.is_timed = get(parser);
	array_push(&parser->profile->digests.list, digest);
	return parser->profile->digests.list.count <= MAX_DIGESTS;
}

bool parse_stretch(struct record_parser *parser)
{
	struct digest_stretch stretch;

	if (!parser->profile->digests.list.count)
		return false;
	stretch.thread = get_up_to(parser, UINT32_MAX);
	stretch.queue = get_up_to(parser, UINT32_MAX);
	stretch.unit = get(parser);
	stretch.time = get(parser);
	stretch.size = get(parser);
	array_push(&array_last(&parser->profile->digests.list)->stretches, stretch);
	return true;
}
