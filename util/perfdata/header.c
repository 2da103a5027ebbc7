#include "util/perfdata/header.h"

#include <inttypes.h>
#include <zstd.h>

#include "util/base/units.h"
#include "util/perfdata/feature.h"
#include "util/perfdata/limits.h"

#define OLDEST_HEADER_SIZE offsetof(struct perfdata_file_header, features)

static struct perfdata_section read_section(struct cursor *bytes)
{
	struct perfdata_section section = { .offset = cursor_u64(bytes) };

	section.size = cursor_u64(bytes);
	return section;
}

static struct error *load(struct source *source, struct perfdata_section section, uint64_t limit,
			  const char *what, struct cursor *content)
{
	*content = (struct cursor){ 0 };
	if (section.size && !source_contains(source, section.offset, section.size))
		return error_create("%s: the file ends before %s", source->name, what);
	if (section.size > limit)
		return error_at(source->name, section.offset,
				"the size of %s is over the limit of %s", what,
				format_size(limit).text);
	source_select(source, section.offset, section.size);
	return source_peek(source, section.size, content);
}

/* A big-endian writer with 32-bit longs has the halves of each word the other way round. */
static void mend_feature_bits(uint64_t *words)
{
	if (__builtin_popcount(words[0] >> 32) <= __builtin_popcount(words[0]))
		return;
	for (size_t i = 0; i < PERFDATA_FEATURE_BITS / 64; i++)
		words[i] = words[i] << 32 | words[i] >> 32;
}

static struct error *read_file_header(struct source *source, uint64_t size,
				      struct perfdata_file_header *header)
{
	struct perfdata_section start = { .size = min_u64(size, sizeof(*header)) };
	struct cursor bytes;

	TRY(load(source, start, start.size, "the end of its header", &bytes));
	header->magic = cursor_u64(&bytes);
	header->size = cursor_u64(&bytes);
	header->attr_size = cursor_u64(&bytes);
	header->attrs = read_section(&bytes);
	header->data = read_section(&bytes);
	header->event_types = read_section(&bytes);
	for (size_t i = 0; i < ARRAY_SIZE(header->features); i++)
		header->features[i] = cursor_u64(&bytes);
	if (source->big_endian)
		mend_feature_bits(header->features);
	return NULL;
}

static struct error *read_event(struct source *source, struct perfdata_section entry,
				uint64_t *id_bytes_left, struct perfdata_metadata *metadata)
{
	uint8_t copy[PERFDATA_MAX_ATTR_SIZE];
	size_t attr_size = entry.size - sizeof(struct perfdata_section);
	struct cursor bytes;

	TRY(load(source, entry, sizeof(copy), "an event's attr", &bytes));
	if (cursor_left(&bytes) < entry.size)
		return error_create("%s: the file shrank while it was read", source->name);
	memcpy(copy, bytes.next, attr_size);
	cursor_bytes(&bytes, attr_size);

	struct cursor attr = cursor_over(copy, attr_size);
	struct perfdata_section ids = read_section(&bytes);

	attr.big_endian = source->big_endian;
	TRY(load(source, ids, *id_bytes_left, "an event's ids", &bytes));
	*id_bytes_left -= ids.size;
	return error_wrap(perfdata_add_event(metadata, attr, bytes), "%s", source->name);
}

static struct error *read_events(struct source *source, const struct perfdata_file_header *header,
				 struct perfdata_metadata *metadata)
{
	uint64_t id_bytes_left = PERFDATA_MAX_IDS * sizeof(uint64_t);
	struct perfdata_section entry = { header->attrs.offset, header->attr_size };

	if (entry.size < PERF_ATTR_SIZE_VER0 + sizeof(struct perfdata_section))
		return error_create("%s: the header has the impossible attr size %" PRIu64,
				    source->name, entry.size);
	for (uint64_t count = header->attrs.size / entry.size; count; count--) {
		TRY(read_event(source, entry, &id_bytes_left, metadata));
		entry.offset += entry.size;
	}
	return NULL;
}

/* @slot is the feature's entry in the table that follows the data. */
static struct error *read_feature(struct source *source, unsigned int feature,
				  struct perfdata_section slot, struct perfdata_metadata *metadata,
				  bool *cut)
{
	struct cursor content;

	if (!source_contains(source, slot.offset, slot.size)) {
		*cut = true;
		return NULL;
	}
	TRY(load(source, slot, slot.size, "a feature", &content));

	struct perfdata_section section = read_section(&content);

	if (!source_contains(source, section.offset, section.size)) {
		*cut = true;
		return NULL;
	}
	if (!perfdata_feature_is_known(feature))
		section.size = 0;
	TRY(load(source, section, PERFDATA_MAX_FEATURE_SIZE, "a feature", &content));
	return error_wrap(perfdata_take_feature(metadata, feature, content), "%s", source->name);
}

static struct error *read_features(struct source *source, const struct perfdata_file_header *header,
				   struct perfdata_metadata *metadata, bool *cut)
{
	struct perfdata_section slot = { header->data.offset + header->data.size, sizeof(slot) };

	for (unsigned int feature = 0; feature < PERFDATA_FEATURE_BITS; feature++) {
		if (!(header->features[feature / 64] >> (feature % 64) & 1))
			continue;
		TRY(read_feature(source, feature, slot, metadata, cut));
		slot.offset += slot.size;
	}
	return NULL;
}

static struct error *read_file_form(struct framer *framer, uint64_t header_size,
				    struct perfdata_metadata *metadata, bool *features_cut)
{
	struct source *source = &framer->source;
	struct perfdata_file_header header;

	if (!source->seekable)
		TRY(source_spool(source));
	TRY(read_file_header(source, header_size, &header));
	TRY(read_events(source, &header, metadata));

	framer->data = header.data;
	framer->unfinished = !header.data.size || header.event_types.offset == PERFDATA_UNFINISHED;
	framer->cut = !source_contains(source, header.data.offset, header.data.size);
	if (header.data.offset < OLDEST_HEADER_SIZE)
		return error_create("%s: the header does not say where the records are",
				    source->name);
	if (framer->unfinished)
		framer->data.size = UINT64_MAX;
	else if (!framer->cut)
		TRY(read_features(source, &header, metadata, features_cut));
	framer_rewind(framer);
	return NULL;
}

struct error *perfdata_read_header(struct framer *framer, struct perfdata_metadata *metadata,
				   bool *features_cut)
{
	struct source *source = &framer->source;
	struct cursor bytes;

	TRY(source_peek(source, sizeof(struct perfdata_pipe_header), &bytes));
	if (!cursor_left(&bytes))
		return error_create("%s is empty", source->name);

	uint64_t magic = cursor_u64(&bytes);

	source->big_endian = bytes.big_endian = magic == __builtin_bswap64(PERFDATA_MAGIC);
	if ((uint32_t)magic == ZSTD_MAGICNUMBER)
		return error_hint(
			error_create("%s is compressed, and not a perf.data file", source->name),
			"an archive cannot be read from a pipe: save it, and name it with -i");
	if (magic != PERFDATA_MAGIC && !source->big_endian)
		return error_create("%s is not a perf.data file", source->name);

	uint64_t size = cursor_u64(&bytes);

	if (bytes.overrun)
		return error_create("%s: the file ends before the end of its header", source->name);
	if (size >= OLDEST_HEADER_SIZE)
		return read_file_form(framer, size, metadata, features_cut);
	if (size != sizeof(struct perfdata_pipe_header))
		return error_create("%s: the header has the impossible size %" PRIu64, source->name,
				    size);
	framer->data = (struct perfdata_section){ .offset = size, .size = UINT64_MAX };
	source_advance(source, size);
	return NULL;
}
