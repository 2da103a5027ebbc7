#include "util/output/diff.h"

#include "util/base/escape.h"
#include "util/output/fields.h"
#include "util/output/location.h"
#include "util/output/summary.h"

enum diff_column {
	CHANGE,
	PERCENT,
	WEIGHT_BEFORE,
	WEIGHT_AFTER,
	SYMBOL,
	LABEL,
	DSO,
	DSO_BEFORE,
	ADDRESS,
	/* The rest are for blocks. */
	OFFSET,
	LENGTH,
	COUNT_BEFORE,
	COUNT_AFTER,
	REMARK,
	COLUMNS,
};

static const struct column columns[COLUMNS] = {
	[CHANGE] = { "change", "Change", COLUMN_CHANGE, 0 },
	[PERCENT] = { "percent", "%", COLUMN_PERCENT, 1 },
	[WEIGHT_BEFORE] = { "before", "Before", COLUMN_COUNT, 2 },
	[WEIGHT_AFTER] = { "after", "After", COLUMN_COUNT, 2 },
	[DSO] = { "dso", "Image", COLUMN_PATH, 1 },
	[DSO_BEFORE] = { "dso_before", NULL, COLUMN_PATH, 0 },
	[SYMBOL] = { "symbol", NULL, COLUMN_TEXT, 0 },
	[LABEL] = { NULL, "Symbol", COLUMN_TEXT, 0 },
	[ADDRESS] = { "address", NULL, COLUMN_ADDRESS, 0 },
	[OFFSET] = { "offset", NULL, COLUMN_NUMBER, 0 },
	[LENGTH] = { "length", NULL, COLUMN_NUMBER, 0 },
	[COUNT_BEFORE] = { "count_before", NULL, COLUMN_COUNT, 0 },
	[COUNT_AFTER] = { "count_after", NULL, COLUMN_COUNT, 0 },
	[REMARK] = { NULL, "Note", COLUMN_TEXT, 0 },
};

static const char *const side_names[SIDES] = { "before", "after" };

static struct cell row_label(const struct diff *diff, const struct diff_row *row)
{
	if (!diff->options.by_block)
		return cell_text(row->symbol ? symbol_name(row->symbol) : UNKNOWN_NAME);
	return row->image ? cell_location(image_locate(row->image, row->offset)) :
			    (struct cell){ 0 };
}

static struct cell block_cell(const struct diff_row *row, size_t column)
{
	switch (column) {
	case ADDRESS:
		return cell_number(image_address(row->image, row->offset));
	case OFFSET:
		return symbol_own_name(row->symbol) ?
			       cell_number(row->offset - row->symbol->start) :
			       (struct cell){ 0 };
	case LENGTH:
		return cell_number(row->length);
	default:
		return cell_number(row->count[column - COUNT_BEFORE]);
	}
}

static struct cell diff_cell(const struct report_table *table, size_t index, size_t column)
{
	const struct diff *diff = table->context;
	const struct diff_row *row = &diff->rows.items[index];

	switch (column) {
	case CHANGE:
		return (struct cell){ .is_known = true, .change = diff_change(row->weight) };
	case PERCENT:
		return row->weight[BEFORE] ? cell_real(diff_percent(row->weight)) :
					     (struct cell){ 0 };
	case WEIGHT_BEFORE:
	case WEIGHT_AFTER:
		return cell_number(row->weight[column - WEIGHT_BEFORE]);
	case DSO:
		return cell_text(diff_row_dso(row));
	case DSO_BEFORE:
		return cell_text(row->dso[BEFORE]);
	case SYMBOL:
		return cell_text(symbol_own_name(row->symbol));
	case LABEL:
		return row_label(diff, row);
	case REMARK:
		return cell_text(row->image ? NULL : "all of it: not the same build");
	default:
		if (row->image)
			return block_cell(row, column);
		return row->symbol && !symbol_own_name(row->symbol) ? cell_number(row->offset) :
								      (struct cell){ 0 };
	}
}

static struct report_table diff_table(const struct diff *diff, uint64_t row_limit)
{
	struct report_table table = {
		.column_count = diff->options.by_block ? COLUMNS : OFFSET,
		.row_count = min_u64(row_limit, diff->rows.count),
		.cell = diff_cell,
		.context = (void *)diff,
	};

	memcpy(table.columns, columns, sizeof(columns));
	if (diff->options.by_block)
		table.columns[LABEL].type = COLUMN_PLACE;
	return table;
}

const char *diff_shortfall(const struct profile *profile)
{
	if (profile_is_exact(profile))
		return NULL;
	if (profile->is_sampled || profile->recording->mode == RECORDING_SAMPLE)
		return "it is sampled";
	if (profile->counts.uncounted_loops.count)
		return "the turns of a loop are not counted";
	return profile->has_flow ? "it has gaps" : "its trace does not tell what ran";
}

static void write_side_text(struct output *output, const struct diff *diff, enum diff_side side)
{
	const struct profile *profile = diff->inputs[side].profile;
	const char *shortfall = diff_shortfall(profile);

	output_printf(output, "%-7s %s %ss in ", side_names[side],
		      format_count(diff->total[side]).text, profile_weight_noun(profile));
	escape_text(output, diff->inputs[side].name);
	output_string(output, " (");
	escape_text(output, profile->source);
	output_printf(output, "%s, %s%s)\n",
		      profile->recording->mode == RECORDING_SNAPSHOT ? ", snapshots only" : "",
		      shortfall				    ? "an estimate: " :
		      weight_is_timed(profile->weight_kind) ? "no gaps" :
							      "exact",
		      shortfall ?: "");
	if (!weight_is_timed(profile->weight_kind))
		return;

	CLEANUP(time_remarks_deinit) struct time_remarks remarks;

	time_remarks_init(&remarks, profile);
	output_printf(output, "        %s\n        %s\n", remarks.total, remarks.resolution);
	if (side == AFTER && remarks.distortion)
		output_printf(output, "note    %s\n", remarks.distortion);
}

bool diff_counts_x86(const struct diff *diff)
{
	const struct profile *profile = diff->inputs[AFTER].profile;

	array_for_each(block, &profile->blocks) {
		if (profile->weight_kind == WEIGHT_INSTRUCTIONS && isa_is_x86(block->mode))
			return true;
	}
	return false;
}

static void write_choices_text(struct output *output, const struct diff *diff)
{
	AUTO_FREE char *part = chosen_part(diff->inputs[AFTER].profile->selection);
	AUTO_FREE char *rows = chosen_rows(diff->options.dsos, diff->options.symbols, 0);

	if (!part && !rows)
		return;
	output_printf(output, "only    %s%s", part ?: "", part && rows ? " " : "");
	escape_text(output, rows ?: "");
	output_char(output, '\n');
}

static void write_change(struct output *output, int64_t change)
{
	if (change)
		output_char(output, change > 0 ? '+' : '-');
	output_string(output, format_count(llabs(change)).text);
}

static void write_total_text(struct output *output, const struct diff *diff, bool color)
{
	output_string(output, "change  ");
	output_style(output, color, STYLE_BOLD);
	write_change(output, diff_change(diff->total));
	if (diff->total[BEFORE] && diff_change(diff->total))
		output_printf(output, " (%+.2f%%)", diff_percent(diff->total));
	output_style(output, color, STYLE_PLAIN);
	output_printf(output, "; %s of %s %s%s%s changed\n", format_count(diff->changed).text,
		      format_count(diff->rows.count).text,
		      diff->options.dsos || diff->options.symbols ? "selected " : "",
		      diff->options.by_block ? "block" : "function", plural(diff->rows.count));
}

static void write_rest_text(struct output *output, const struct diff *diff, size_t shown)
{
	int64_t rest = 0;

	for (size_t i = shown; i < diff->changed; i++)
		rest += diff_change(diff->rows.items[i].weight);
	write_change(output, rest);
	output_printf(output, " in %s more; -n 0 shows all\n",
		      format_count(diff->changed - shown).text);
}

void diff_write_text(struct output *output, const struct diff *diff, uint64_t row_limit,
		     const struct text_style *style)
{
	struct report_table table = diff_table(diff, min_u64(row_limit, diff->changed));

	write_side_text(output, diff, BEFORE);
	write_side_text(output, diff, AFTER);
	write_choices_text(output, diff);
	write_total_text(output, diff, style->color);
	if (diff_counts_x86(diff))
		output_string(output, "note    " DIFF_REP_REMARK "\n");
	if (!diff->changed)
		return;
	output_char(output, '\n');
	report_table_write_text(output, &table, style);
	if (table.row_count < diff->changed)
		write_rest_text(output, diff, table.row_count);
}

static void write_side_json(struct fields *fields, const struct diff *diff, enum diff_side side)
{
	const struct profile *profile = diff->inputs[side].profile;

	fields_break(fields, 1);
	fields_open(fields, side_names[side], '{');
	fields_string(fields, "input", diff->inputs[side].name);
	fields_string(fields, "source", profile->source);
	fields_string(fields, "mode", recording_mode_name(profile_mode(profile)));
	fields_bool(fields, "exact", profile_is_exact(profile));
	fields_number(fields, "total", diff->total[side]);
	fields_exit_status(fields, profile->recording);
	fields_close(fields, '}');
}

void diff_write_json(struct output *output, const struct diff *diff, uint64_t row_limit)
{
	const struct profile *before = diff->inputs[BEFORE].profile;
	const struct profile *after = diff->inputs[AFTER].profile;
	AUTO_FREE char *part = chosen_part(after->selection);
	AUTO_FREE char *rows = chosen_rows(diff->options.dsos, diff->options.symbols, 0);
	struct report_table table = diff_table(diff, row_limit);
	struct fields fields = fields_document(output, FIELDS_SPACED_JSON);

	fields_number(&fields, "schema", 1);
	fields_string(&fields, "by", diff->options.by_block ? "block" : "function");
	fields_string(&fields, "unit", diff_unit(before));
	fields_bool(&fields, "exact", profile_is_exact(before) && profile_is_exact(after));
	write_side_json(&fields, diff, BEFORE);
	write_side_json(&fields, diff, AFTER);
	fields_break(&fields, 1);
	fields_string(&fields, "selection", part);
	fields_string(&fields, "filter", rows);
	fields_break(&fields, 1);
	fields_signed(&fields, "change", diff_change(diff->total));
	if (diff->total[BEFORE])
		fields_real(&fields, "percent", "%.6f", diff_percent(diff->total));
	else
		fields_null(&fields, "percent");
	report_table_write_json(&fields, &table);
	fields_finish(&fields);
}

void diff_write_csv(struct output *output, const struct diff *diff, uint64_t row_limit)
{
	struct report_table table = diff_table(diff, row_limit);

	report_table_write_csv(output, &table);
}
