/* The parts of a page's data. Each function writes one JSON value. */
#pragma once

#include "util/output/table.h"
#include "util/profile/profile.h"

/* {total, columns: [{key, title, type}], rows: [[cell]]}, with the first @limit rows. */
void page_write_table(struct output *output, const struct report_table *table, size_t limit);
/* [[rank, cumulative percent]] over all of @blocks, at ranks that suit a logarithmic axis. */
void page_write_curve(struct output *output, const struct report_table *blocks);
/*
 * {total, shortened, functions: [[symbol, dso, start]], nodes: [[parent, function, total, self,
 * calls]]}
 */
void page_write_flame(struct output *output, const struct call_tree *tree);
/*
 * {total, functions: [{name, symbol, dso, start, weight, raw, rows}]}. A row is an instruction,
 * [address, text, count, branch?], or the source line of those that follow, {file, line, code}.
 */
void page_write_code(struct output *output, struct profile *profile);
