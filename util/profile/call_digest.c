#include "util/profile/call_digest.h"

void call_digest_init(struct call_digest *digest)
{
	*digest = (struct call_digest){ 0 };
	call_places_init(&digest->places);
}

void call_digest_deinit(struct call_digest *digest)
{
	hashmap_deinit(&digest->places);
	buffer_deinit(&digest->sites);
	buffer_deinit(&digest->transitions);
	buffer_deinit(&digest->log);
	array_deinit(&digest->stretches);
}

void call_digests_deinit(struct call_digests *digests)
{
	array_for_each(digest, &digests->list)
		call_digest_deinit(digest);
	array_deinit(&digests->list);
}
