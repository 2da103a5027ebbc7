#include "util/image/image_set.h"

#include "util/base/hashmap.h"
#include "util/image/kernel.h"
#include "util/image/kinds.h"
#include "util/image/locate.h"

#define HASH_PREFIX "hash:"
#define NAME_PREFIX "name:"

struct image_entry {
	struct image_identity identity;
	struct image_state *state;
};

struct image_set {
	struct image_search search;
	struct kernel *kernel;
	struct hashmap entries; /* in the order of the images' indices */
};

struct image_set *image_set_create(const struct image_search *search)
{
	struct image_set *set = xcalloc(1, sizeof(*set));

	image_search_init(&set->search, search);
	set->kernel = kernel_create(&set->search);
	hashmap_init(&set->entries, sizeof(struct image_identity), sizeof(struct image_entry));
	return set;
}

void image_set_destroy(struct image_set *set)
{
	if (!set)
		return;
	hashmap_for_each(struct image_entry, entry, &set->entries)
		image_state_destroy(entry->state);
	hashmap_deinit(&set->entries);
	kernel_destroy(set->kernel);
	image_search_deinit(&set->search);
	free(set);
}

size_t image_set_count(const struct image_set *set)
{
	return set->entries.count;
}

struct image *image_set_at(const struct image_set *set, size_t index)
{
	return &((struct image_entry *)hashmap_entry(&set->entries, index))->state->image;
}

struct kernel *image_set_kernel(const struct image_set *set)
{
	return set->kernel;
}

const struct image_search *image_set_search(const struct image_set *set)
{
	return &set->search;
}

struct image_identity identity_of_hash(uint64_t hash)
{
	return (struct image_identity){ IDENTITY_HASH, build_id_of_hash(hash) };
}

struct image_identity identity_of_file(const char *path, const struct build_id *id)
{
	if (id && id->size)
		return (struct image_identity){ IDENTITY_BUILD_ID, *id };
	return (struct image_identity){ IDENTITY_NAME, identity_of_hash(hash_string(path)).bytes };
}

static char *identity_format(const struct image_identity *identity, const char *path)
{
	if (identity->form == IDENTITY_NAME)
		return xasprintf(NAME_PREFIX "%s", path);
	return xasprintf("%s%s", identity->form == IDENTITY_HASH ? HASH_PREFIX : "",
			 build_id_format(&identity->bytes).text);
}

struct image_identity identity_parse(const char *text, const char *path)
{
	bool hashed = starts_with(text, HASH_PREFIX);
	struct image_identity identity = { hashed ? IDENTITY_HASH : IDENTITY_BUILD_ID,
					   { .size = 0 } };

	if (build_id_parse(text + (hashed ? strlen(HASH_PREFIX) : 0), &identity.bytes))
		return identity;
	return identity_of_file(path, NULL);
}

static struct image_identity key_of(const struct image_identity *identity)
{
	struct image_identity key = *identity;

	key.bytes.size = 0; /* a padded build id is the same id */
	return key;
}

struct image *image_set_lookup(const struct image_set *set, const struct image_identity *identity)
{
	struct image_identity key = key_of(identity);
	const struct image_entry *entry = hashmap_find(&set->entries, &key);

	return entry ? &entry->state->image : NULL;
}

struct image_state *image_set_intern(struct image_set *set, const struct image_kind *kind,
				     const char *path, const struct image_identity *identity,
				     bool *added)
{
	struct image_identity key = key_of(identity);
	struct image_entry *entry = hashmap_insert(&set->entries, &key);

	*added = !entry->state;
	if (entry->state)
		return entry->state;

	AUTO_FREE char *text = identity_format(identity, path);

	entry->state = image_state_create(kind, path, text);
	entry->state->image.index = hashmap_index(&set->entries, entry);
	entry->state->search = &set->search;
	if (identity->form == IDENTITY_BUILD_ID)
		entry->state->build_id = identity->bytes;
	return entry->state;
}
