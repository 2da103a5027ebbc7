#include "util/output/location.h"

#include <inttypes.h>

#include "util/base/escape.h"
#include "util/image/lookup.h"

void location_format(struct buffer *text, const struct location *location)
{
	uint64_t address;

	if (location->label && !location->offset && name_address_suffix(location->label, &address))
		buffer_printf(text, "%s", location->label);
	else if (location->label)
		buffer_printf(text, "%s+0x%" PRIx64, location->label, location->offset);
	else
		buffer_printf(text, "0x%" PRIx64, location->address);
}

void location_write(struct output *output, const struct location *location)
{
	CLEANUP(buffer_deinit) struct buffer text = { 0 };

	location_format(&text, location);
	escape_text(output, buffer_string(&text));
}

char *location_label(struct location location)
{
	struct buffer text = { 0 };

	if (location.label && !location.offset)
		return xstrdup(location.label);
	location_format(&text, &location);
	return buffer_string(&text);
}

struct cell cell_location(struct location location)
{
	return (struct cell){ .is_known = true,
			      .text = location.label,
			      .number = location.label ? location.offset : location.address };
}

void fields_location(struct fields *fields, struct location location)
{
	fields_string(fields, "dso", location.dso);
	fields_hex(fields, "address", location.address);
	fields_string(fields, "symbol", location.symbol);
	fields_optional(fields, "offset", location.symbol, location.offset);
}

void fields_source(struct fields *fields, struct source_line source)
{
	fields_string(fields, "file", source.file);
	fields_optional(fields, "line", source.file, source.line);
}

const char *function_name(const struct function *function)
{
	return function ? symbol_own_name(function->symbol) : NULL;
}

struct cell cell_function_address(const struct function *function)
{
	if (!function || !function->symbol || function->is_inlined)
		return (struct cell){ 0 };
	return cell_number(image_address(function->image, function->symbol->start));
}

const char *function_dso(const struct function *function)
{
	return function && function->image ? function->image->path : NULL;
}

char *function_label(const struct function *function)
{
	if (function->symbol && *symbol_name(function->symbol))
		return xstrdup(symbol_name(function->symbol));
	if (!function->image)
		return xstrdup(UNKNOWN_NAME);

	const char *path = function->image->path;

	return *path == '[' ? xstrdup(path) : xasprintf("[%s]", basename(path));
}

const char *branch_name(enum branch_kind kind)
{
	static const char *const names[] = {
		[BRANCH_CONDITIONAL] = "conditional",
		[BRANCH_JUMP] = "jump",
		[BRANCH_CALL] = "call",
		[BRANCH_INDIRECT_JUMP] = "indirect_jump",
		[BRANCH_INDIRECT_CALL] = "indirect_call",
		[BRANCH_RETURN] = "return",
		[BRANCH_FAR] = "far",
		[BRANCH_WAYPOINT] = NULL,
	};

	return names[kind];
}
