#include "util/analysis/ranking.h"

#include "util/profile/profile.h"

void ranking_init(struct ranking *ranking)
{
	*ranking = (struct ranking){ 0 };
	for (int view = 0; view < RANKING_VIEWS; view++)
		hashmap_init(&ranking->rows[view], sizeof(uint64_t[2]), sizeof(struct ranking_row));
}

static void rows_clear(struct hashmap *rows)
{
	hashmap_for_each(struct ranking_row, row, rows) {
		free(row->dso);
		free(row->symbol);
	}
	hashmap_deinit(rows);
}

void ranking_deinit(struct ranking *ranking)
{
	for (int view = 0; view < RANKING_VIEWS; view++)
		rows_clear(&ranking->rows[view]);
	free(ranking->source);
}

void ranking_clear(struct ranking *ranking)
{
	ranking_deinit(ranking);
	ranking_init(ranking);
}

static void heat_add(struct heat *heat, struct heat other)
{
	heat->total += other.total;
	heat->recent += other.recent;
}

/* Copies the names of @added if it is new. */
static void rows_add(struct hashmap *rows, const struct ranking_row *added)
{
	struct ranking_row *row = hashmap_insert(rows, added->key);

	if (!row->heat.total) {
		row->dso = added->dso ? xstrdup(added->dso) : NULL;
		row->symbol = added->symbol ? xstrdup(added->symbol) : NULL;
		row->offset = added->offset;
	}
	heat_add(&row->heat, added->heat);
}

static uint64_t hash_name(const char *name)
{
	return name ? hash_string(name) : 0;
}

static void ranking_add_part(struct ranking *ranking, const struct block_part *part,
			     uint64_t weight)
{
	const struct symbol *symbol = part->function->symbol;
	struct image *image = part->image;
	struct ranking_row row = { .dso = image ? (char *)image->path : NULL,
				   .heat = { weight, (double)weight } };

	heat_add(&ranking->heat, row.heat);
	row.key[0] = hash_name(row.dso);
	rows_add(&ranking->rows[RANKING_DSO], &row);

	row.symbol = symbol ? (char *)symbol_name(symbol) : NULL;
	row.key[1] = symbol ? hash_name(*symbol->raw_name ? symbol->raw_name : row.symbol) : 0;
	rows_add(&ranking->rows[RANKING_FUNCTION], &row);

	row.key[0] = image ? hash_name(image->identity) : 0;
	row.key[1] = row.offset = part->offset;
	if (image)
		row.offset =
			symbol ? part->offset - symbol->start : image_address(image, part->offset);
	rows_add(&ranking->rows[RANKING_BLOCK], &row);
}

void ranking_fill(struct ranking *ranking, struct profile *profile)
{
	const struct recording *recording = profile->recording;
	CLEANUP(block_parts_deinit) struct block_parts parts;

	block_parts_init(&parts, profile, &profile->functions);
	array_for_each(part, &parts.list) {
		uint64_t weight = profile_weigh(profile, part->cost);

		if (weight)
			ranking_add_part(ranking, part, weight);
	}
	ranking->source = xstrdup(profile->source);
	ranking->is_sampled = profile->is_sampled;
	ranking->unit_label = recording_unit_label(recording);
	ranking->weight_kind = profile->weight_kind;
	ranking->samples = profile->is_sampled ? profile->total.count : 0;
	ranking->snapshots = recording->snapshots.count + recording->aux_samples;
	ranking->losses = counts_gap_count(&profile->counts) + recording->lost_records +
			  recording->lost_samples;
}

static int compare_totals(const void *left, const void *right)
{
	const struct ranking_row *a = left;
	const struct ranking_row *b = right;

	return compare_u64(b->heat.total, a->heat.total) ?: memcmp(a->key, b->key, sizeof(a->key));
}

static int compare_recent(const void *left, const void *right)
{
	double a = ((const struct ranking_row *)left)->heat.recent;
	double b = ((const struct ranking_row *)right)->heat.recent;

	return (b > a) - (b < a) ?: compare_totals(left, right);
}

struct ranking_row *ranking_sorted(const struct ranking *ranking, enum ranking_view view,
				   bool by_total)
{
	const struct hashmap *rows = &ranking->rows[view];
	struct ranking_row *sorted = xmemdup(rows->entries, rows->count * sizeof(*sorted));

	qsort(sorted, rows->count, sizeof(*sorted), by_total ? compare_totals : compare_recent);
	return sorted;
}

/* Keeps the head of each order, and leaves half of the room free. */
static void ranking_forget(struct ranking *ranking, enum ranking_view view)
{
	struct hashmap *rows = &ranking->rows[view];
	struct hashmap kept;

	hashmap_init(&kept, rows->key_size, rows->entry_size);
	for (int by_total = 0; by_total <= 1; by_total++) {
		AUTO_FREE struct ranking_row *sorted = ranking_sorted(ranking, view, by_total);

		for (size_t i = 0; i < RANKING_MAX_ROWS / 4; i++) {
			if (!hashmap_find(&kept, sorted[i].key))
				rows_add(&kept, &sorted[i]);
		}
	}
	rows_clear(rows);
	*rows = kept;
}

void ranking_merge(struct ranking *ranking, struct ranking *other)
{
	for (int view = 0; view < RANKING_VIEWS; view++) {
		hashmap_for_each(const struct ranking_row, row, &other->rows[view])
			rows_add(&ranking->rows[view], row);
		if (ranking->rows[view].count > RANKING_MAX_ROWS)
			ranking_forget(ranking, view);
	}
	if (!ranking->source && other->source) {
		ranking->source = xstrdup(other->source);
		ranking->is_sampled = other->is_sampled;
		ranking->weight_kind = other->weight_kind;
		ranking->unit_label = other->unit_label;
	}
	heat_add(&ranking->heat, other->heat);
	ranking->samples += other->samples;
	ranking->snapshots += other->snapshots;
	ranking->losses += other->losses;
	ranking_clear(other);
}

void ranking_cool(struct ranking *ranking)
{
	ranking->heat.recent /= 2;
	for (int view = 0; view < RANKING_VIEWS; view++) {
		hashmap_for_each(struct ranking_row, row, &ranking->rows[view])
			row->heat.recent /= 2;
	}
}
