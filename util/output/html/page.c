#include "util/output/html/page.h"

#include "util/output/html/parts.h"
#include "util/output/json.h"
#include "util/output/summary.h"

#define HISTOGRAM_BARS 60

/* Defines @name as a string with the content of the @files, which the assembler reads. */
#define EMBED(name, files)                                                            \
	__asm__(".pushsection .rodata\n" #name ":\n" files ".byte 0\n.popsection\n"); \
	extern const char(name)[] __attribute__((visibility("hidden")))
#define ASSET(file) ".incbin \"util/output/html/assets/" file "\"\n"

EMBED(page_markup, ASSET("page.html"));
EMBED(page_style, ASSET("page.css"));
EMBED(page_script, ASSET("common.js") ASSET("summary.js") ASSET("histogram.js") ASSET("flame.js")
			   ASSET("table.js") ASSET("code.js") ASSET("main.js"));

static void page_write_tables(struct output *output, const struct page *page)
{
	const char *separator = "{";

	for (enum view_kind kind = 0; kind < VIEW_KINDS; kind++) {
		if (!page->tables[kind])
			continue;
		output_printf(output, "%s\"%s\": ", separator, view_names[kind]);
		page_write_table(output, page->tables[kind], page->row_limit ?: SIZE_MAX);
		separator = ",\n";
	}
	output_char(output, '}');
}

static void page_write_data(struct output *output, const struct page *page)
{
	output_char(output, '{');
	summary_write_json(output, page->profile, view_names[page->first_table]);
	output_printf(output, "\"sampled\": %s, \"version\": \"%s\",\n\"histogram\": ",
		      json_bool(page->profile->is_sampled), ITRACE_VERSION);
	page_write_table(output, page->histogram, HISTOGRAM_BARS);
	output_string(output, ",\n\"curve\": ");
	page_write_curve(output, page->histogram);
	output_string(output, ",\n\"tables\": ");
	page_write_tables(output, page);
	if (page->tree_problem) {
		json_text(output, ",\n\"no_flame\": ", page->tree_problem->message);
	} else {
		output_string(output, ",\n\"flame\": ");
		page_write_flame(output, &page->profile->calls.tree);
	}
	output_string(output, ",\n\"code\": ");
	page_write_code(output, page->profile);
	output_char(output, '}');
}

void page_write(struct output *output, const struct page *page)
{
	output_string(output, page_markup);
	output_string(output, "<style>\n");
	output_string(output, page_style);
	output_string(output, "</style>\n<script type=\"application/json\" id=\"data\">\n");
	page_write_data(output, page);
	output_string(output, "\n</script>\n<script>\n\"use strict\";\n");
	output_string(output, page_script);
	output_string(output, "</script>\n");
}
