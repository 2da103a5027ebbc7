#include "util/output/location.h"

#include <inttypes.h>

#include "util/base/escape.h"

void location_format(struct buffer *text, const struct location *location)
{
	if (location->symbol)
		buffer_printf(text, "%s+0x%" PRIx64, location->symbol, location->offset);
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

	if (location.symbol && !location.offset)
		return xstrdup(location.symbol);
	location_format(&text, &location);
	return buffer_string(&text);
}

struct cell cell_location(struct location location)
{
	return (struct cell){ .is_known = true,
			      .text = location.symbol,
			      .number = location.symbol ? location.offset : location.address };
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
	return function && function->symbol ? symbol_name(function->symbol) : NULL;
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
