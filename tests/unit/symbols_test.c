/* Never a wrong name: an offset outside every function has none. */
#include "libdb/odb_symbols.h"
#include "libop/symbols/kallsyms.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

static void add(struct op_symtab *table, uint64_t offset, uint64_t size, uint32_t rank,
		const char *name)
{
	require_ok(op_symtab_add(table, (struct op_symbol){ offset, size, .rank = rank }, name,
				 strlen(name)));
}

static const char *name_at(const struct op_symtab *table, uint64_t offset)
{
	const struct op_symbol *symbol = op_symtab_find(table, offset);

	return symbol ? op_symtab_name(table, symbol) : "";
}

START_TEST(offset_gets_the_innermost_symbol_around_it_also_after_saving)
{
	enum { SPACE = 400, SYMBOLS = 40 };
	OP_AUTO(op_symtab_free) struct op_symtab table = { 0 };
	OP_AUTO(op_symtab_free) struct op_symtab loaded = { 0 };
	OP_AUTO(op_closep) int dir_fd = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	odb_offsets wanted = { 0 };
	uint32_t step = 1 + 3 * _i;
	struct rng rng = { _i };
	uint32_t sizes[SPACE] = { 0 };
	char names[SPACE][16] = { 0 };
	struct op_error error;

	for (int i = 0; i < SYMBOLS; i++) {
		uint32_t start = rng_below(&rng, SPACE);

		if (sizes[start])
			continue;
		sizes[start] = 1 + rng_below(&rng, i % 8 ? 10 : 80);
		snprintf(names[start], sizeof(names[start]), "f%d", i);
		add(&table, start, sizes[start], 0, names[start]);
	}
	op_symtab_finish(&table);
	for (uint32_t offset = 0; offset < SPACE; offset += step)
		require(op_array_push(&wanted, offset));
	require_ok(odb_symbols_add(&file, &table));
	require_ok(odb_symbols_save(dir_fd, (struct op_id){ 1 }, &file));
	require_ok(odb_symbols_load(dir_fd, (struct op_id){ 1 }, &wanted, &loaded, NULL, &error));
	op_array_free(&wanted);
	for (uint32_t offset = 0; offset < SPACE; offset++) {
		const char *expected = "";

		for (uint32_t start = 0; start <= offset; start++)
			if (offset < start + sizes[start])
				expected = names[start];
		require(!strcmp(name_at(&table, offset), expected));
		require(offset % step || !strcmp(name_at(&loaded, offset), expected));
	}
}
END_TEST

static const struct {
	const char *winner;
	uint32_t winners_rank;
	const char *loser;
} aliases[] = {
	{ "__global", 1, "local" },
	{ "long_plain_name", 0, "_x" },
	{ "zz", 0, "aaa" },
	{ "abc", 0, "abd" },
};

START_TEST(best_alias_wins_in_either_order)
{
	OP_AUTO(op_symtab_free) struct op_symtab table = { 0 };

	add(&table, 0x10, 1, aliases[_i].winners_rank, aliases[_i].winner);
	add(&table, 0x10, 8, 0, aliases[_i].loser);
	add(&table, 0x20, 8, 0, aliases[_i].loser);
	add(&table, 0x20, 1, aliases[_i].winners_rank, aliases[_i].winner);
	op_symtab_finish(&table);
	ck_assert_str_eq(name_at(&table, 0x17), aliases[_i].winner);
	ck_assert_str_eq(name_at(&table, 0x27), aliases[_i].winner);
}
END_TEST

static int collect(void *table, const struct op_symtab *batch)
{
	OP_FOR_EACH (symbol, &batch->symbols)
		add(table, symbol->offset, symbol->size, 0, op_symtab_name(batch, symbol));
	op_symtab_finish(table);
	return 0;
}

START_TEST(kernel_function_runs_to_the_next_symbol_of_its_own_image)
{
	static const struct {
		size_t image;
		uint64_t offset;
		const char *name;
	} expected[] = {
		{ 0, 0, "startup" },	  { 0, 0xff, "startup" },   { 0, 0x100, "global" },
		{ 0, 0x1ff, "global" },	  { 0, 0x200, "" },	    { 0, 0x300, "weak" },
		{ 0, 0x400, "" },	  { 0, 0x40000, "" },	    { 1, 0x0f, "" },
		{ 1, 0x10, "xfs_first" }, { 1, 0xfff, "xfs_last" }, { 1, 0x1000, "" },
	};
	struct op_symtab tables[2] = { 0 };
	struct op_kallsyms_request requests[] = { { NULL, 0x10000, 0, collect, &tables[0] },
						  { "xfs", 0x50000, 0x8000, collect, &tables[1] } };

	write_text("kallsyms", "0000000000000000 T hidden\n"
			       "0000000000010000 T _stext\n"
			       "0000000000010000 T startup\n"
			       "0000000000010100 t local\n"
			       "0000000000010100 T global\n"
			       "0000000000010180 t $x\n"
			       "not a symbol\n"
			       "0000000000010200 D data\n"
			       "0000000000010300 W weak\n"
			       "0000000000010400 T _etext\n"
			       "0000000000050100 t xfs_last\t[xfs]\n"
			       "0000000000050010 t xfs_first\t[xfs]\n"
			       "0000000000051000 t other\t[xfs2]\n"
			       "0000000000057000 d xfs_data\t[xfs]\n");

	OP_AUTO(op_fclosep) FILE *file = fopen("kallsyms", "re");

	require_ok(op_kallsyms_read(file, requests, OP_COUNT_OF(requests)));
	for (size_t i = 0; i < OP_COUNT_OF(expected); i++)
		ck_assert_str_eq(name_at(&tables[expected[i].image], expected[i].offset),
				 expected[i].name);
	op_symtab_free(&tables[0]);
	op_symtab_free(&tables[1]);
}
END_TEST

static int add_to_file(void *file, const struct op_symtab *batch)
{
	return odb_symbols_add(file, batch);
}

START_TEST(large_kernel_keeps_every_function_and_alias_across_batches)
{
	enum { FUNCTIONS = 10000, SIZE = 0x20, START = 0x10000 };
	OP_AUTO(op_fclosep) FILE *list = fopen("kallsyms", "w+e");
	OP_AUTO(op_closep) int dir_fd = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(op_symtab_free) struct op_symtab loaded = { 0 };
	struct op_kallsyms_request request = { NULL, START, 0, add_to_file, &file };
	odb_offsets last_bytes = { 0 };
	struct op_error error;
	char name[16];

	for (int i = 0; i < FUNCTIONS; i++) {
		int address = START + i * SIZE;

		fprintf(list, "%x t a%d\n%x t b%d\n%x T f%d\n", address, i, address, i, address, i);
		require(op_array_push(&last_bytes, i * SIZE + SIZE - 1));
	}
	fprintf(list, "%x T _etext\n", START + FUNCTIONS * SIZE);
	require_ok(fseek(list, 0, SEEK_SET));
	require_ok(op_kallsyms_read(list, &request, 1));
	require_ok(odb_symbols_save(dir_fd, (struct op_id){ 1 }, &file));
	require_ok(
		odb_symbols_load(dir_fd, (struct op_id){ 1 }, &last_bytes, &loaded, NULL, &error));
	for (int i = 0; i < FUNCTIONS; i++) {
		snprintf(name, sizeof(name), "f%d", i);
		require(!strcmp(name_at(&loaded, last_bytes.items[i]), name));
	}
	op_array_free(&last_bytes);
}
END_TEST

void add_symbols_tests(TCase *tests)
{
	add_seeded_test(tests, offset_gets_the_innermost_symbol_around_it_also_after_saving, 8);
	add_table_test(tests, best_alias_wins_in_either_order, aliases);
	tcase_add_test(tests, kernel_function_runs_to_the_next_symbol_of_its_own_image);
	tcase_add_test(tests, large_kernel_keeps_every_function_and_alias_across_batches);
}
