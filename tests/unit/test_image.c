/* Build ids, the build-id cache, symbol tables, and images by identity. */
#include <elf.h>
#include <ftw.h>
#include <stdio.h>
#include <sys/stat.h>

#include "tests/unit/unit.h"
#include "util/base/file.h"
#include "util/elf/symbol_table.h"
#include "util/image/build_id_cache.h"
#include "util/image/image_set.h"

#define OWN_FILE "/proc/self/exe"

static int make_directory(void **state)
{
	*state = xasprintf("%s/itrace-test-XXXXXX", getenv("TMPDIR") ?: "/tmp");
	return !mkdtemp(*state);
}

static int remove_entry(const char *path, UNUSED const struct stat *status, UNUSED int type,
			UNUSED struct FTW *place)
{
	return remove(path);
}

static int remove_directory(void **state)
{
	AUTO_FREE char *path = *state;

	return nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

static void write_file(const char *path, const char *text)
{
	FILE *file = fopen(path, "w");

	fputs(text, file);
	fclose(file);
}

static void assert_content(const char *directory, const char *name, const char *text)
{
	AUTO_FREE char *path = xasprintf("%s/%s", directory, name);
	CLEANUP(buffer_deinit) struct buffer content = { 0 };

	assert_success(file_read_all(path, KIB, &content));
	assert_string_equal(buffer_string(&content), text);
}

TEST(build_ids_as_text_and_in_notes)
{
	static const struct {
		Elf32_Nhdr other;
		char other_name[4], other_content[4];
		Elf32_Nhdr header;
		char name[4];
		uint8_t id[4];
	} notes = { { 4, 1, NT_GNU_BUILD_ID }, "Xen", "?",
		    { 4, 3, NT_GNU_BUILD_ID }, "GNU", { 0xab, 0x01, 0xcd } };
	struct build_id id = build_id_of_notes(&notes, sizeof(notes)), padded;

	assert_string_equal(build_id_format(&id).text, "ab01cd");
	assert_int_equal(build_id_of_notes(&notes, sizeof(notes) - 1).size, 0);
	assert_true(build_id_parse("AB01cd0000", &padded));
	assert_true(build_id_equal(&id, &padded));
	assert_false(build_id_parse("ab0", &id));
	assert_false(build_id_parse("", &id));
	assert_int_equal(build_id_of_bytes("text", 4).size, 0);
}

TEST(the_cache_has_perfs_layout_and_no_way_out)
{
	AUTO_FREE char *cache = xasprintf("%s/cache", (char *)*state);
	const struct build_id first = { { 1, 2, 3 }, 3 }, second = { { 4, 5 }, 2 };

	assert_success(build_id_cache_add_bytes(cache, "/../up", &first, "code", 4));
	assert_content(cache, "_../up/010203/elf", "code");
	assert_success(build_id_cache_add_bytes(cache, "/stripped", &first, "co", 2));
	assert_content(cache, ".build-id/01/0203/elf", "code");
	assert_success(build_id_cache_add_bytes(cache, "/whole", &first, "code+names", 10));
	assert_content(cache, ".build-id/01/0203/elf", "code+names");

	assert_success(build_id_cache_add_bytes(cache, VDSO_NAME, &second, "clock", 5));
	assert_content(cache, ".build-id/04/05/vdso", "clock");
	assert_failure(build_id_cache_add_bytes(cache, "/x", &(struct build_id){ 0 }, "", 0),
		       "no build id");
	assert_failure(build_id_cache_add_bytes(OWN_FILE, "/x", &first, "", 0), "cannot create");
}

TEST(a_stored_identity_finds_the_image_in_the_cache)
{
	AUTO_CLOSE int fd = -1;
	uint64_t size;

	assert_success(file_open_regular(OWN_FILE, &fd, &size));

	struct build_id id = build_id_of_fd(fd);

	if (!id.size)
		skip(); /* this linker writes no build ids */
	assert_success(build_id_cache_add_fd(*state, "/gone/test", &id, fd));

	struct image_set *set = image_set_create(&(struct image_search){ .build_id_dir = *state });
	struct image *image = image_set_find(set, "/gone/test", build_id_format(&id).text);

	assert_null(image_problem(image));
	assert_int_equal(image_elf_class(image), sizeof(void *) == 8 ? ELFCLASS64 : ELFCLASS32);
	assert_non_null(image_symbol_named(image, __func__, NULL));
	assert_ptr_equal(image_set_file(set, OWN_FILE, NULL), image);
	image_set_destroy(set);
}

TEST(a_stored_hash_refuses_a_changed_file)
{
	AUTO_FREE char *path = xasprintf("%s/code", (char *)*state);
	struct image_set *sets[] = { image_set_create(NULL), image_set_create(NULL),
				     image_set_create(NULL) };

	write_file(path, "old");

	const char *identity = image_set_file(sets[0], path, NULL)->identity;

	assert_null(image_problem(image_set_find(sets[1], path, identity)));
	write_file(path, "new");

	struct image *refused = image_set_find(sets[2], path, identity);
	const uint8_t *bytes;

	assert_string_equal(refused->identity, identity);
	assert_non_null(strstr(image_problem(refused)->message, "content differs"));
	assert_int_equal(image_code(refused, 0, &bytes), 0);
	for (size_t i = 0; i < ARRAY_SIZE(sets); i++)
		image_set_destroy(sets[i]);
}

static const char *name_at(const struct symbol_table *table, uint64_t offset)
{
	const struct symbol *symbol = symbol_table_find(table, offset);

	return symbol ? symbol->raw_name : "nothing";
}

TEST(symbols_nest_and_have_aliases)
{
	static const struct symbol_entry entries[] = {
		{ 0x100, 0x100, "outer", BINDING_LOCAL, false, false, false },
		{ 0x140, 0x10, "inner", BINDING_LOCAL, false, false, false },
		{ 0x300, 0x900, "label", BINDING_GLOBAL, true, true, false },
		{ 0x400, 0x10, "weak_and_long", BINDING_WEAK, false, false, false },
		{ 0x400, 0x10, "__global", BINDING_GLOBAL, false, false, false },
		{ 0x400, 0x10, "copy@@V2", BINDING_GLOBAL, false, false, false },
		{ 0x400, 0x10, "cp", BINDING_GLOBAL, false, false, false },
		{ 0x20, 0x10, "copy@V1", BINDING_GLOBAL, false, false, false },
	};
	CLEANUP(symbol_table_deinit) struct symbol_table table = { 0 };

	for (size_t i = 0; i < ARRAY_SIZE(entries); i++)
		symbol_table_add(&table, entries[i]);
	symbol_table_settle(&table);
	assert_string_equal(name_at(&table, 0x1f), "nothing");
	assert_string_equal(name_at(&table, 0x14f), "inner");
	assert_string_equal(name_at(&table, 0x150), "outer");
	assert_string_equal(name_at(&table, 0x200), "nothing");
	assert_string_equal(name_at(&table, 0x3ff), "label");
	assert_string_equal(name_at(&table, 0x400), "copy@@V2");
	assert_string_equal(name_at(&table, 0x410), "nothing");

	const struct symbol *first = symbol_table_find_name(&table, "copy", NULL);
	const struct symbol *second = symbol_table_find_name(&table, "copy", first);

	assert_int_equal(first->start, 0x20);
	assert_ptr_equal(second, symbol_table_find_name(&table, "cp", NULL));
	assert_null(symbol_table_find_name(&table, "copy", second));
}

#define TEST_IN_DIRECTORY(name) \
	cmocka_unit_test_setup_teardown(name, make_directory, remove_directory)

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(build_ids_as_text_and_in_notes),
		TEST_IN_DIRECTORY(the_cache_has_perfs_layout_and_no_way_out),
		TEST_IN_DIRECTORY(a_stored_identity_finds_the_image_in_the_cache),
		TEST_IN_DIRECTORY(a_stored_hash_refuses_a_changed_file),
		cmocka_unit_test(symbols_nest_and_have_aliases),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
