/* Call frame information, cached tables, and walks by either. */
#include "libdb/odb_images.h"
#include "libdb/odb_unwind.h"
#include "libop/unwind/compile.h"
#include "libop/unwind/walk.h"
#include "tests/fuzz/fuzz.h"

#define MAGIC "OPSRULES"

enum { STACK = 0x7000, STACK_WORDS = 80, MOST_STEPS = 64 };

/* Every word of the stack leads further up it, so that walks go on. */
static void walk_by(const struct op_unwind_table *table, const struct op_architecture *architecture)
{
	OP_AUTO(op_freep) uint64_t *stack = calloc(STACK_WORDS, sizeof(*stack));
	uint64_t registers[OP_UNWIND_REGISTERS + 1];
	struct op_sample sample = {
		.user_registers = { PERF_SAMPLE_REGS_ABI_64,
				    { registers, (uint64_t)__builtin_popcountll(
							 op_walk_register_mask(architecture)) } },
		.user_stack = { (const uint8_t *)stack, STACK_WORDS * sizeof(*stack) },
	};
	struct op_walk walk;

	for (size_t i = 0; i < STACK_WORDS; i++)
		stack[i] = STACK + 8 * (i + 3);
	for (size_t i = 0; i < OP_COUNT_OF(registers); i++)
		registers[i] = STACK;
	expect(op_walk_start(&walk, architecture, &sample));
	for (size_t i = 0; i < table->rows.count && i < MOST_STEPS; i++) {
		const struct op_unwind_row *row = &table->rows.items[i];
		const struct op_rule *rule = op_unwind_rule(table, row->start);

		expect(rule == &table->rules.items[row->rule]);
		if (op_walk_step(&walk, rule) != OP_STEP_TO_CALLER)
			op_walk_start(&walk, architecture, &sample);
	}
}

static void run_compiler(struct op_cursor input)
{
	const struct op_architecture *architectures[] = { &op_x86_64, &op_arm64 };

	for (size_t i = 0; i < OP_COUNT_OF(architectures); i++) {
		OP_AUTO(op_unwind_table_free) struct op_unwind_table table = { 0 };

		if (op_unwind_compile(input, architectures[i], &table))
			continue;
		expect(op_unwind_table_is_sound(&table));
		walk_by(&table, architectures[i]);
	}
}

static void run_cache(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer rows = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer rules = { 0 };
	const struct op_id id = { 1, 1 };
	struct op_error error;

	fuzz_seal(input, MAGIC, &file);
	fuzz_write(odb_kept_name(id, ODB_KEPT_UNWIND).text, bytes_of(&file));
	if (odb_unwind_load(AT_FDCWD, id, &rows, &rules, &error))
		return;

	struct op_unwind_table table = {
		{ (void *)rows.data, rows.size / sizeof(struct op_unwind_row) },
		{ (void *)rules.data, rules.size / sizeof(struct op_rule) },
	};

	if (op_unwind_table_is_sound(&table)) {
		walk_by(&table, &op_x86_64);
		walk_by(&table, &op_arm64);
	}
}

static void seed_cache(void)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	struct op_unwind_row rows[] = { { 0x10, 0 }, { 0x20, 1 }, { 0x30, 2 } };
	const struct op_rule rules[] = {
		{ OP_RULE_OFFSET,
		  7,
		  0,
		  16,
		  { -8, -16, 3 },
		  { OP_PLACE_FROM_FRAME_ADDRESS, OP_PLACE_FROM_FRAME_POINTER,
		    OP_PLACE_IN_REGISTER } },
		{ OP_RULE_FRAME_POINTER },
		{ OP_RULE_SIGNAL },
	};

	odb_unwind_encode((struct odb_rows){ rows, OP_COUNT_OF(rows), sizeof(*rows) },
			  op_cursor_over(rules, sizeof(rules)), &file);
	fuzz_seed_sealed(&file, MAGIC);
}

const struct fuzz_target unwind_targets[] = {
	{ "frame-programs", run_compiler },
	{ "unwind-cache", run_cache, seed_cache },
	{ 0 },
};
