/* Works out, once for each event that differs, the step that the digester has to take. */
#include "util/profile/digester.h"

/* The place of @function, which has @address. */
static uint32_t digester_function(struct digester *digester, const struct function *function,
				  const struct region *region, uint64_t address)
{
	struct hashmap *places = &digester->digest.places;
	struct image *image = region ? region->image : NULL;
	uint64_t offset = region ? region_offset(region, address) : 0;

	if (image && digester_is_unsplit(digester, function))
		return call_places_add(places, (struct call_place){ offset, image->index });

	uint32_t *known = array_reach(&digester->function_places, function->index);

	if (!*known)
		*known = call_places_add(places, function_place(function, image, offset)) + 1;
	return *known - 1;
}

static enum digest_action transition_action(const struct transition *transition)
{
	if (!transition->source || transition->flags & (BY_SWITCH | TO_UPROBES | TO_UNSPLIT))
		return ACTION_WRITE;
	if (transition->kind == TRANSITION_NONE)
		return ACTION_STAY;
	if (transition->flags & THEN_PAUSES)
		return ACTION_WRITE;
	if (transition->kind == TRANSITION_JUMP && transition->flags & BY_NEW_STACK)
		return ACTION_WRITE;
	if (transition->kind == TRANSITION_JUMP)
		return transition->flags & TO_ENTRY ? ACTION_TAIL_CALL : ACTION_JUMP;
	return transition->kind == TRANSITION_CALL ? ACTION_CALL : ACTION_RETURN;
}

uint32_t digester_site_of(struct digester *digester, const struct digest_transition *known,
			  uint32_t caller)
{
	const struct transition *transition = &known->transition;
	const struct digest_site_key key = {
		.region = transition->region,
		.address = transition->from,
		.caller = caller,
		.callee = known->target,
		.size = transition->size,
		.origin = transition->kind == TRANSITION_CALL ? FRAME_CALL : FRAME_JUMP,
		.at_entry = !!(transition->flags & TO_CALLEE),
		.is_stub = !!(transition->flags & TO_STUB),
	};

	return digester_find_site(digester, &key, transition->function);
}

struct digest_step digester_add_transition(struct digester *digester,
					   const struct digest_transition *key)
{
	struct digest_transition *known = hashmap_insert(&digester->transitions, key);
	const struct transition *transition = &known->transition;
	struct digest_step *step = &known->step;

	if (step->action != ACTION_UNKNOWN)
		return *step;
	step->action = transition_action(transition);
	step->source = known->source;
	step->index = known - digester_transition(digester, 0);
	step->address = transition->to;
	if (step->action == ACTION_CALL) {
		step->address = transition->from + transition->size;
		step->site = digester_site_of(digester, known, known->source);
	}
	return *step;
}

struct digest_step digester_step_of(struct digester *digester, const struct flow_event *event)
{
	struct digest_transition key = { .transition = transition_of(&digester->finder, event),
					 .source = NO_PLACE };
	struct transition *transition = &key.transition;

	if (transition->source)
		key.source = digester_function(digester, transition->source, event->region,
					       event->start);
	key.target = digester_function(digester, transition->function, event->to_region, event->to);
	if (digester_is_unsplit(digester, transition->function))
		transition->flags |= TO_UNSPLIT;
	/* What seems to stay in such code may turn out to go to another function. */
	if (transition->flags & TO_UNSPLIT && transition->kind == TRANSITION_NONE &&
	    transition->source && !(transition->flags & THEN_PAUSES))
		transition->kind = TRANSITION_JUMP;
	return digester_add_transition(digester, &key);
}
