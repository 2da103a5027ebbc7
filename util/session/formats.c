/* The table of trace formats. No other file above util/pt and util/etm names one. */
#include "util/etm/source.h"
#include "util/pt/source.h"
#include "util/session/session.h"

static const struct trace_format *const formats[] = { &pt_format, &etm_format };

const struct trace_format *trace_format_of_type(uint32_t auxtrace_type)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (formats[i]->auxtrace_type == auxtrace_type)
			return formats[i];
	}
	return NULL;
}

const struct trace_format *trace_format_named(const char *name)
{
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (!strcmp(formats[i]->name, name))
			return formats[i];
	}
	return NULL;
}

const struct trace_format *trace_format_of_input(const struct session_options *options)
{
	if (options->raw_pt)
		return &pt_format;
	for (size_t i = 0; i < ARRAY_SIZE(formats); i++) {
		if (formats[i]->is_bare_trace && formats[i]->is_bare_trace(options->path))
			return formats[i];
	}
	return NULL;
}
