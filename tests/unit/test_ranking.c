#include "tests/unit/unit.h"
#include "util/analysis/ranking.h"

/* One period, in which the blocks from @first on each weigh @weight. */
static void add_period(struct ranking *ranking, uint64_t first, uint64_t count, uint64_t weight)
{
	CLEANUP(ranking_deinit) struct ranking period;

	ranking_init(&period);
	for (uint64_t offset = first; offset < first + count; offset++) {
		struct ranking_row *row =
			hashmap_insert(&period.rows[RANKING_BLOCK], (uint64_t[2]){ 0, offset });

		row->symbol = xstrdup("generated");
		row->offset = offset;
		row->heat = (struct heat){ weight, (double)weight };
	}
	period.heat = (struct heat){ count * weight, (double)(count * weight) };
	ranking_cool(ranking);
	ranking_merge(ranking, &period);
	assert_int_equal(period.rows[RANKING_BLOCK].count, 0);
}

static struct ranking_row hottest(const struct ranking *ranking, bool by_total)
{
	AUTO_FREE struct ranking_row *rows = ranking_sorted(ranking, RANKING_BLOCK, by_total);

	return rows[0];
}

TEST(recent_weight_halves_in_each_period)
{
	CLEANUP(ranking_deinit) struct ranking ranking;

	ranking_init(&ranking);
	add_period(&ranking, 1, 1, 100);
	add_period(&ranking, 2, 1, 20);
	assert_int_equal(hottest(&ranking, false).offset, 1);
	add_period(&ranking, 2, 1, 20);
	assert_int_equal(hottest(&ranking, false).offset, 2);
	assert_int_equal((int)hottest(&ranking, false).heat.recent, 30);
	assert_int_equal((int)ranking.heat.recent, 55);
	assert_int_equal(hottest(&ranking, true).offset, 1);
}

TEST(endless_new_code_keeps_the_size_the_hottest_and_the_total)
{
	const uint64_t periods = 40, blocks = 5000, once_hot = 1000000;
	CLEANUP(ranking_deinit) struct ranking ranking;

	ranking_init(&ranking);
	add_period(&ranking, 0, 1, once_hot);
	for (uint64_t i = 1; i <= periods; i++) {
		add_period(&ranking, i * blocks, blocks, 1);
		assert_true(ranking.rows[RANKING_BLOCK].count <= RANKING_MAX_ROWS);
	}
	assert_int_equal(hottest(&ranking, true).heat.total, once_hot);
	assert_string_equal(hottest(&ranking, true).symbol, "generated");
	assert_true(hottest(&ranking, false).offset >= periods * blocks);
	assert_int_equal(ranking.heat.total, once_hot + periods * blocks);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(recent_weight_halves_in_each_period),
		cmocka_unit_test(endless_new_code_keeps_the_size_the_hottest_and_the_total),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
