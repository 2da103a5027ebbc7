#include "util/perfdata/deferred.h"

#define CONTEXT_USER_DEFERRED ((uint64_t)-640)
#define MARK_AND_COOKIE_SIZE (2 * sizeof(uint64_t))

struct chain {
	struct chain_key {
		int64_t tid;
		uint64_t cookie;
	} key;
	bool is_kept;
	struct buffer addresses; /* in the file's byte order */
};

void deferred_chains_init(struct deferred_chains *deferred)
{
	*deferred = (struct deferred_chains){ 0 };
	hashmap_init(&deferred->chains, sizeof(struct chain_key), sizeof(struct chain));
}

void deferred_chains_deinit(struct deferred_chains *deferred)
{
	hashmap_for_each(struct chain, chain, &deferred->chains)
		buffer_deinit(&chain->addresses);
	hashmap_deinit(&deferred->chains);
	buffer_deinit(&deferred->joined_body);
	deferred_chains_init(deferred);
}

/* Returns whether @record is a sample with a cookie. */
static bool key_of_sample(const struct perfdata_record *record, struct chain_key *key)
{
	if (record->type != PERF_RECORD_SAMPLE ||
	    cursor_left(&record->sample.callchain) < MARK_AND_COOKIE_SIZE)
		return false;

	struct cursor tail = record->sample.callchain;

	tail.next = tail.end - MARK_AND_COOKIE_SIZE;

	uint64_t mark = cursor_u64(&tail);

	*key = (struct chain_key){ record->tid, cursor_u64(&tail) };
	return mark == CONTEXT_USER_DEFERRED;
}

static struct chain *find_chain(const struct deferred_chains *deferred, const struct chain_key *key)
{
	struct chain *chain = hashmap_find(&deferred->chains, key);

	return chain && chain->is_kept ? chain : NULL;
}

void deferred_chains_collect(struct deferred_chains *deferred, const struct perfdata_record *record)
{
	struct chain_key key;

	deferred->in_use |= key_of_sample(record, &key);
	if (record->type != PERFDATA_RECORD_CALLCHAIN_DEFERRED)
		return;
	key = (struct chain_key){ record->tid, record->user_chain.cookie };

	struct chain *chain = hashmap_insert(&deferred->chains, &key);
	const struct cursor *addresses = &record->user_chain.addresses;

	chain->is_kept = true;
	chain->addresses.size = 0;
	buffer_append(&chain->addresses, addresses->next, cursor_left(addresses));
}

bool deferred_chains_lack(const struct deferred_chains *deferred,
			  const struct perfdata_record *record)
{
	struct chain_key key;

	return key_of_sample(record, &key) && !find_chain(deferred, &key);
}

/* A hashmap cannot remove entries, so it is rebuilt when most of them are unused. */
static void forget_chain(struct deferred_chains *deferred, const struct chain_key *key)
{
	struct chain *chain = find_chain(deferred, key);
	struct hashmap old = deferred->chains;

	if (!chain)
		return;
	buffer_deinit(&chain->addresses);
	chain->is_kept = false;
	if (++deferred->forgotten <= old.count / 2)
		return;
	hashmap_init(&deferred->chains, old.key_size, old.entry_size);
	hashmap_for_each(struct chain, kept, &old) {
		if (kept->is_kept)
			*(struct chain *)hashmap_insert(&deferred->chains, &kept->key) = *kept;
	}
	hashmap_deinit(&old);
	deferred->forgotten = 0;
}

static void append_word(struct buffer *body, uint64_t word, bool big_endian)
{
	buffer_append_u64(body, big_endian ? htobe64(word) : htole64(word));
}

static void join_chain(struct buffer *body, const struct perfdata_record *record,
		       const struct chain *chain)
{
	const struct cursor *own = &record->sample.callchain;
	size_t own_size = cursor_left(own) - MARK_AND_COOKIE_SIZE;
	size_t user_size = chain ? sizeof(uint64_t) + chain->addresses.size : 0;

	body->size = 0;
	/* The chain's length comes just before it. */
	buffer_append(body, record->body.next, own->next - sizeof(uint64_t) - record->body.next);
	append_word(body, (own_size + user_size) / sizeof(uint64_t), own->big_endian);
	buffer_append(body, own->next, own_size);
	if (chain) {
		append_word(body, PERF_CONTEXT_USER, own->big_endian);
		buffer_append(body, chain->addresses.bytes, chain->addresses.size);
	}
	buffer_append(body, own->end, record->body.end - own->end);
}

const struct record_frame *deferred_chains_join(struct deferred_chains *deferred,
						const struct record_frame *frame,
						const struct perfdata_record *record)
{
	struct buffer *body = &deferred->joined_body;
	struct chain_key key;

	/* In time order a chain's record follows all its samples, so the chain can go now. */
	if (record->type == PERFDATA_RECORD_CALLCHAIN_DEFERRED)
		forget_chain(deferred,
			     &(struct chain_key){ record->tid, record->user_chain.cookie });
	if (!key_of_sample(record, &key))
		return NULL;
	join_chain(body, record, find_chain(deferred, &key));
	deferred->joined = *frame;
	deferred->joined.body.next = body->bytes;
	deferred->joined.body.end = body->bytes + body->size;
	deferred->joined.fd = -1;
	return &deferred->joined;
}
