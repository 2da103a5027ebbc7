#include "tests/unit/unit.h"
#include "util/base/crc32c.h"
#include "util/base/cursor.h"
#include "util/base/escape.h"
#include "util/base/hashmap.h"
#include "util/base/sort.h"
#include "util/base/units.h"

TEST(cursor_reads_both_byte_orders_and_keeps_an_overrun)
{
	struct cursor cursor = cursor_over("\1\2\3\4ab", 6);

	assert_int_equal(cursor_u16(&cursor), 0x0201);
	cursor.big_endian = true;
	assert_int_equal(cursor_u16(&cursor), 0x0304);
	assert_false(cursor.overrun);
	assert_string_equal(cursor_string(&cursor), "");
	assert_true(cursor.overrun);
	assert_int_equal(cursor_u8(&cursor), 0);
}

TEST(crc32c_is_the_same_in_steps_and_in_blocks)
{
	uint8_t bytes[1000];
	uint32_t crcs[16];

	assert_int_equal(crc32c(0, "123456789", 9), 0xe3069283);
	for (uint64_t i = 0, seed = 1; i < sizeof(bytes); i++)
		bytes[i] = random_next(&seed);
	crc32c_blocks(bytes, sizeof(bytes), 64, crcs);
	for (size_t i = 0; i < ARRAY_SIZE(crcs); i++) {
		uint32_t crc = 0;

		for (size_t at = i * 64; at < min_u64(sizeof(bytes), (i + 1) * 64); at++)
			crc = crc32c(crc, bytes + at, 1);
		assert_int_equal(crcs[i], crc);
	}
}

TEST(hashmap_keeps_entries_in_order_through_growth)
{
	struct pair {
		uint64_t key, value;
	};
	struct hashmap table;
	uint64_t expected = 0;

	hashmap_init(&table, sizeof(uint64_t), sizeof(struct pair));
	for (uint64_t i = 0; i < 3000; i++)
		((struct pair *)hashmap_insert(&table, &(uint64_t){ i % 1000 * 4096 }))->value++;
	hashmap_for_each(struct pair, pair, &table) {
		assert_int_equal(pair->key, expected++ * 4096);
		assert_int_equal(pair->value, 3);
	}
	assert_int_equal(expected, 1000);
	assert_null(hashmap_find(&table, &(uint64_t){ 1 }));
	hashmap_deinit(&table);
}

TEST(sorting_is_stable_for_few_items_and_for_many)
{
	struct sort_item items[3000];

	for (uint64_t count = 30, seed = 1; count <= ARRAY_SIZE(items); count *= 100) {
		for (size_t i = 0; i < count; i++)
			items[i] = (struct sort_item){ random_next(&seed) & 0x8000000100000603, i };
		sort_items(items, count);
		for (size_t i = 1; i < count; i++)
			assert_true(items[i - 1].key < items[i].key ||
				    (items[i - 1].key == items[i].key &&
				     items[i - 1].index < items[i].index));
	}
}

TEST(sizes_and_durations_parse_as_typed)
{
	static const struct {
		const char *text;
		uint64_t bytes;
	} sizes[] = { { "010", 10 }, { "0x1b", 27 }, { "64k", 65536 }, { " 1.5 MiB ", 1572864 } };
	uint64_t value;

	for (size_t i = 0; i < ARRAY_SIZE(sizes); i++) {
		assert_success(parse_size("-m", sizes[i].text, &value));
		assert_int_equal(value, sizes[i].bytes);
	}
	assert_failure(parse_size("-m", "-1", &value), "-m: '-1' is not a size");
	assert_failure(parse_size("-m", "1,5M", &value), "not a size");
	assert_failure(parse_size("-m", "1.2.3M", &value), "not a size");
	assert_failure(parse_size("-m", "99999999999999G", &value), "not a size");
	assert_success(parse_duration("-t", "1.000000001s", &value));
	assert_int_equal(value, 1000000001);
	assert_failure(parse_duration("-t", "5", &value), "not a duration");
}

TEST(id_lists_are_sorted_sets)
{
	struct id_list list = { 0 };

	assert_success(parse_id_list("-C", "7, 2-4,3\n", &list));
	assert_int_equal(list.ids.count, 4);
	assert_memory_equal(list.ids.items, ((int[]){ 2, 3, 4, 7 }), 4 * sizeof(int));
	assert_failure(parse_id_list("-C", "4-2", &list), "not a list");
	assert_failure(parse_id_list("-C", "", &list), "not a list");
	id_list_deinit(&list);
}

TEST(numbers_print_for_people)
{
	assert_string_equal(format_count(1234567).text, "1,234,567");
	assert_string_equal(format_size(4 * MIB).text, "4 MiB");
	assert_string_equal(format_size(1536).text, "1.5 KiB");
	assert_string_equal(format_duration(1250000).text, "1.25 ms");
}

static void assert_escaped(void (*escape)(struct output *, const char *), const char *name,
			   const char *expected)
{
	struct output output;

	output_open(&output, -1, "nowhere");
	escape(&output, name);
	output_char(&output, '\0');
	assert_string_equal(output.buffer, expected);
	assert_failure(output_close(&output), "cannot write nowhere");
}

TEST(hostile_names_residency_text)
{
	assert_escaped(escape_json, "\"\033\xff</é", "\"\\\"\\u001b\\\\xff\\u003c/é\"");
	assert_escaped(escape_csv, "=a,\"\n", "\"'=a,\"\"\\x0a\"");
	assert_escaped(escape_dot, "\"\\\xc2\x9b", "\\\"\\\\\\\\xc2\\\\x9b");
	assert_int_equal(escape_text_width("é\033"), 5);
	assert_int_equal(escape_text_width("日本e\u0301"), 5);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(cursor_reads_both_byte_orders_and_keeps_an_overrun),
		cmocka_unit_test(crc32c_is_the_same_in_steps_and_in_blocks),
		cmocka_unit_test(hashmap_keeps_entries_in_order_through_growth),
		cmocka_unit_test(sorting_is_stable_for_few_items_and_for_many),
		cmocka_unit_test(sizes_and_durations_parse_as_typed),
		cmocka_unit_test(id_lists_are_sorted_sets),
		cmocka_unit_test(numbers_print_for_people),
		cmocka_unit_test(hostile_names_residency_text),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
