/*
 * pprof's profile.proto, gzipped. A function has one location, and both have its index plus one as
 * their id. A chain of inlined calls has one more, with a line for each of its functions. Fields
 * may come in any order, so each is written when it is first needed.
 */
#define ZLIB_CONST
#include <zlib.h>

#include "util/base/varint.h"
#include "util/output/export/export.h"

#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define GZIP_MEMORY_LEVEL 8
#define CHUNK_SIZE (64 * KIB)

#define FIELD_SHIFT 3
#define WIRE_SIZED 2

enum {
	PROFILE_SAMPLE_TYPE = 1,
	PROFILE_SAMPLE,
	PROFILE_MAPPING,
	PROFILE_LOCATION,
	PROFILE_FUNCTION,
	PROFILE_STRING
};
enum {
	VALUE_TYPE = 1,
	VALUE_UNIT
};
enum {
	SAMPLE_LOCATION = 1,
	SAMPLE_VALUE
};
enum {
	MAPPING_ID = 1,
	MAPPING_FILE = 5,
	MAPPING_BUILD_ID,
	MAPPING_HAS_FUNCTIONS
};
enum {
	LOCATION_ID = 1,
	LOCATION_MAPPING,
	LOCATION_ADDRESS,
	LOCATION_LINE
};
enum {
	LINE_FUNCTION = 1,
	LINE_NUMBER
};
enum {
	FUNCTION_ID = 1,
	FUNCTION_NAME,
	FUNCTION_SYSTEM_NAME,
	FUNCTION_FILE,
	FUNCTION_LINE
};

struct inlined_chain {
	const struct function *function;
	uint64_t outer; /* the id of a location */
};

struct pprof {
	const struct export_context *export;
	z_stream gzip;
	struct buffer pending; /* fields of the profile that are not yet compressed */
	struct buffer message; /* the one being made */
	uint64_t string_count;
	bool *has_mapping; /* by image index */
	bool has_calls;
	struct hashmap chains; /* of struct inlined_chain */
};

static void put_number(struct buffer *message, unsigned int field, uint64_t value)
{
	buffer_append_varint(message, field << FIELD_SHIFT);
	buffer_append_varint(message, value);
}

static void put_bytes(struct buffer *message, unsigned int field, const void *bytes, size_t size)
{
	buffer_append_varint(message, field << FIELD_SHIFT | WIRE_SIZED);
	buffer_append_sized(message, bytes, size);
}

static void pprof_compress(struct pprof *pprof, int flush)
{
	uint8_t chunk[CHUNK_SIZE];

	pprof->gzip.next_in = pprof->pending.bytes;
	pprof->gzip.avail_in = pprof->pending.size;
	do {
		pprof->gzip.next_out = chunk;
		pprof->gzip.avail_out = sizeof(chunk);
		deflate(&pprof->gzip, flush);
		output_bytes(pprof->export->output, chunk, sizeof(chunk) - pprof->gzip.avail_out);
	} while (!pprof->gzip.avail_out);
	pprof->pending.size = 0;
}

static void pprof_end_message(struct pprof *pprof, unsigned int field)
{
	put_bytes(&pprof->pending, field, pprof->message.bytes, pprof->message.size);
	pprof->message.size = 0;
	if (pprof->pending.size >= CHUNK_SIZE)
		pprof_compress(pprof, Z_NO_FLUSH);
}

static uint64_t pprof_add_string(struct pprof *pprof, const char *text)
{
	AUTO_FREE char *plain = export_plain(text, 0, 0);

	put_bytes(&pprof->pending, PROFILE_STRING, plain, strlen(plain));
	return pprof->string_count++;
}

static void pprof_put_string(struct pprof *pprof, unsigned int field, const char *text)
{
	if (text)
		put_number(&pprof->message, field, pprof_add_string(pprof, text));
}

static void pprof_add_sample_type(struct pprof *pprof, const char *type, const char *unit)
{
	pprof_put_string(pprof, VALUE_TYPE, type);
	pprof_put_string(pprof, VALUE_UNIT, unit);
	pprof_end_message(pprof, PROFILE_SAMPLE_TYPE);
}

/* The weight comes last, as that type is shown unless another is asked for. */
static void pprof_add_sample_types(struct pprof *pprof)
{
	struct export_value values[EXPORT_MAX_VALUES];

	if (pprof->has_calls)
		pprof_add_sample_type(pprof, "calls", "count");
	for (size_t i = export_values(pprof->export, (struct cost){ 0 }, values); i--;)
		pprof_add_sample_type(pprof, values[i].name, values[i].unit);
}

static void pprof_put_cost(struct pprof *pprof, struct cost cost)
{
	struct export_value values[EXPORT_MAX_VALUES];

	for (size_t i = export_values(pprof->export, cost, values); i--;)
		put_number(&pprof->message, SAMPLE_VALUE, values[i].value);
}

static void pprof_add_mapping(struct pprof *pprof, const struct image *image)
{
	struct build_id id;

	if (pprof->has_mapping[image->index])
		return;
	pprof->has_mapping[image->index] = true;
	put_number(&pprof->message, MAPPING_ID, image->index + 1);
	pprof_put_string(pprof, MAPPING_FILE, image->path);
	if (build_id_parse(image->identity, &id))
		pprof_put_string(pprof, MAPPING_BUILD_ID, image->identity);
	put_number(&pprof->message, MAPPING_HAS_FUNCTIONS, true);
	pprof_end_message(pprof, PROFILE_MAPPING);
}

static void pprof_put_line(struct pprof *pprof, const struct function *function)
{
	CLEANUP(buffer_deinit) struct buffer line = { 0 };

	put_number(&line, LINE_FUNCTION, function->index + 1);
	put_number(&line, LINE_NUMBER, export_function_line(pprof->export, function).line);
	put_bytes(&pprof->message, LOCATION_LINE, line.bytes, line.size);
}

/* Ends a location in the real @function. */
static void pprof_end_location(struct pprof *pprof, const struct function *function, uint64_t id)
{
	if (function->image)
		put_number(&pprof->message, LOCATION_MAPPING, function->image->index + 1);
	if (function->image && function->symbol && !function->is_inlined)
		put_number(&pprof->message, LOCATION_ADDRESS,
			   image_address(function->image, function->symbol->start));
	put_number(&pprof->message, LOCATION_ID, id);
	pprof_put_line(pprof, function);
	pprof_end_message(pprof, PROFILE_LOCATION);
}

static void pprof_add_function(struct pprof *pprof, const struct function *function)
{
	AUTO_FREE char *label = function_label(function);
	struct source_line source = export_function_line(pprof->export, function);

	put_number(&pprof->message, FUNCTION_ID, function->index + 1);
	pprof_put_string(pprof, FUNCTION_NAME, label);
	pprof_put_string(pprof, FUNCTION_SYSTEM_NAME,
			 function->symbol ? function->symbol->raw_name : NULL);
	pprof_put_string(pprof, FUNCTION_FILE, source.file);
	put_number(&pprof->message, FUNCTION_LINE, source.line);
	pprof_end_message(pprof, PROFILE_FUNCTION);
	if (function->image)
		pprof_add_mapping(pprof, function->image);
	pprof_end_location(pprof, function, function->index + 1);
}

/* The node of the real function that @node lies in. Only a shortened tree may lack that. */
static const struct call_node *host_of(const struct call_tree *tree, const struct call_node *node)
{
	while (node->function->is_inlined && node->parent != CALL_TREE_ROOT)
		node = &tree->nodes.items[node->parent];
	return node;
}

/* The id of each node's location, for the caller to free. */
static uint64_t *pprof_locate_nodes(struct pprof *pprof, const struct call_tree *tree)
{
	size_t function_count = function_table_count(&pprof->export->profile->functions);
	uint64_t *ids = xcalloc(tree->nodes.count, sizeof(*ids));

	for (size_t i = CALL_TREE_ROOT + 1; i < tree->nodes.count; i++) {
		const struct call_node *node = &tree->nodes.items[i], *host = host_of(tree, node);
		const struct inlined_chain chain = { node->function, ids[node->parent] };
		size_t known = pprof->chains.count;

		ids[i] = 1 + (node == host ?
				      node->function->index :
				      function_count + hashmap_index(&pprof->chains,
								     hashmap_insert(&pprof->chains,
										    &chain)));
		if (pprof->chains.count == known)
			continue;
		for (; node != host; node = &tree->nodes.items[node->parent])
			pprof_put_line(pprof, node->function);
		pprof_end_location(pprof, host->function, ids[i]);
	}
	return ids;
}

static void pprof_add_tree(struct pprof *pprof, const struct call_tree *tree)
{
	AUTO_FREE uint64_t *locations = pprof_locate_nodes(pprof, tree);

	array_for_each(node, &tree->nodes) {
		uint64_t self = profile_weigh(pprof->export->profile, node->self);

		if (!node->function || !(self || node->self.count || node->calls) ||
		    !export_has_image(pprof->export, node->function->image))
			continue;
		for (const struct call_node *frame = node; frame->function;
		     frame = &tree->nodes.items[host_of(tree, frame)->parent])
			put_number(&pprof->message, SAMPLE_LOCATION,
				   locations[frame - tree->nodes.items]);
		if (pprof->has_calls)
			put_number(&pprof->message, SAMPLE_VALUE, node->calls);
		pprof_put_cost(pprof, node->self);
		pprof_end_message(pprof, PROFILE_SAMPLE);
	}
}

/* Without call stacks, each block is a sample of one frame. */
static void pprof_add_blocks(struct pprof *pprof)
{
	const struct export_context *export = pprof->export;
	CLEANUP(block_parts_deinit) struct block_parts parts;

	block_parts_init_shown(&parts, export->profile, &export->profile->functions);
	array_for_each(part, &parts.list) {
		if (!export_has_image(export, part->image))
			continue;
		put_number(&pprof->message, SAMPLE_LOCATION, part->function->index + 1);
		pprof_put_cost(pprof, part->cost);
		pprof_end_message(pprof, PROFILE_SAMPLE);
	}
}

struct error *pprof_write(const struct export_context *export)
{
	const struct profile *profile = export->profile;
	const struct image *program = export->dso ?: export_find_program(export);
	AUTO_FREE bool *has_mapping = xcalloc(image_set_count(profile->images), sizeof(bool));
	struct pprof pprof = { .export = export,
			       .has_mapping = has_mapping,
			       .has_calls = profile_has_stacks(profile) && !profile->is_sampled };

	if (deflateInit2(&pprof.gzip, Z_DEFAULT_COMPRESSION, Z_DEFLATED, GZIP_WINDOW_BITS,
			 GZIP_MEMORY_LEVEL, Z_DEFAULT_STRATEGY) != Z_OK)
		memory_exhausted();
	hashmap_init(&pprof.chains, sizeof(struct inlined_chain), sizeof(struct inlined_chain));
	pprof_add_string(&pprof, "");
	pprof_add_sample_types(&pprof);
	/* pprof takes the first mapping for the program. */
	if (program)
		pprof_add_mapping(&pprof, program);
	if (profile_has_stacks(profile))
		pprof_add_tree(&pprof, &profile->calls.tree);
	else
		pprof_add_blocks(&pprof);
	for (size_t i = 0; i < function_table_count(&export->profile->functions); i++)
		pprof_add_function(&pprof, function_table_at(&export->profile->functions, i));
	pprof_compress(&pprof, Z_FINISH);
	deflateEnd(&pprof.gzip);
	hashmap_deinit(&pprof.chains);
	buffer_deinit(&pprof.pending);
	buffer_deinit(&pprof.message);
	return NULL;
}
