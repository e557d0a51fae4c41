/* Frame programs and walks on made-up bytes, which is all that can run of arm64 here. */
#include <dwarf.h>

#include "libop/unwind/program.h"
#include "libop/unwind/walk.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

enum { STACK = 0x7000, X29 = 29, X30 = 30, SP = 31, PC = 32, RBP = 6, RSP = 7 };

#define BYTES(...)                                                                                 \
	op_cursor_over((const uint8_t[]){ __VA_ARGS__ }, sizeof((uint8_t[]){ __VA_ARGS__ }))

struct wanted {
	uint32_t distance;
	struct op_rule rule;
};

static int take_rule(void *context, uint32_t distance, const struct op_rule *rule)
{
	struct wanted *wanted = context;

	if (distance <= wanted->distance)
		wanted->rule = *rule;
	return 0;
}

static struct op_rule rule_at(const struct op_architecture *architecture, struct op_cursor program,
			      uint32_t distance)
{
	struct op_cie x86_64 = { .code_factor = 1,
				 .data_factor = -8,
				 .return_register = 16,
				 .program = BYTES(DW_CFA_def_cfa, RSP, 8, DW_CFA_offset | 16, 1) };
	struct op_cie arm64 = { .code_factor = 4,
				.data_factor = -8,
				.return_register = X30,
				.program = BYTES(DW_CFA_def_cfa, SP, 0) };
	struct wanted wanted = { distance };

	require_ok(op_run_frame_program(architecture, architecture == &op_arm64 ? &arm64 : &x86_64,
					&(struct op_fde){ 0, 0x100, program }, take_rule, &wanted));
	return wanted.rule;
}

static struct op_walk start_on_arm64(const uint64_t *registers, const uint64_t *stack, size_t words)
{
	struct op_sample sample = {
		.user_registers = { PERF_SAMPLE_REGS_ABI_64, { registers, PC + 1 } },
		.user_stack = { (const uint8_t *)stack, words * sizeof(*stack) },
	};
	struct op_walk walk;

	require(op_walk_start(&walk, &op_arm64, &sample));
	return walk;
}

/* stp x29, x30, [sp, #-32]! */
#define ARM64_PROLOGUE                                                                             \
	BYTES(DW_CFA_advance_loc | 1, DW_CFA_def_cfa_offset, 32, DW_CFA_offset | X29, 4,           \
	      DW_CFA_offset | X30, 3)

static void step_to(struct op_walk *walk, struct op_rule rule, uint64_t pc)
{
	ck_assert_int_eq(op_walk_step(walk, &rule), OP_STEP_TO_CALLER);
	ck_assert_uint_eq(walk->frame.pc, pc);
}

START_TEST(arm64_leaf_returns_through_its_link_register_and_no_caller_does)
{
	const uint64_t registers[] = { [X29] = STACK, [X30] = 0x1004, [SP] = STACK, [PC] = 0x500 };
	const uint64_t stack[] = { 0, UINT64_C(0x002a000000002008), 0, 0 };
	struct op_walk walk = start_on_arm64(registers, stack, OP_COUNT_OF(stack));
	struct op_rule at_entry = rule_at(&op_arm64, ARM64_PROLOGUE, 0);

	step_to(&walk, at_entry, 0x1004);
	ck_assert_uint_eq(op_frame_address(&walk.frame), 0x1003);
	step_to(&walk, rule_at(&op_arm64, ARM64_PROLOGUE, 4), 0x2008);
	ck_assert_uint_eq(walk.frame.registers[SP], STACK + 32);
	ck_assert_int_eq(op_walk_step(&walk, &at_entry), OP_STEP_NO_RULE);
}
END_TEST

START_TEST(arm64_finds_its_stack_pointer_again_after_generated_code)
{
	const uint64_t registers[] = { [X29] = STACK, [SP] = STACK, [PC] = 0x500 };
	const uint64_t stack[] = { STACK + 48, 0x1004, 9, 9, 9, 9, 0, 0x2008, 9, 9 };
	struct op_walk walk = start_on_arm64(registers, stack, OP_COUNT_OF(stack));

	step_to(&walk, (struct op_rule){ OP_RULE_FRAME_POINTER }, 0x1004);
	step_to(&walk, rule_at(&op_arm64, ARM64_PROLOGUE, 4), 0x2008);
	ck_assert_uint_eq(walk.frame.registers[SP], STACK + 80);
}
END_TEST

START_TEST(arm64_signal_frame_gives_back_the_link_register)
{
	enum { SAVED = 312 / 8 };
	const uint64_t registers[] = { [SP] = STACK, [PC] = 0x500 };
	const uint64_t stack[] = { [SAVED + X30] = 0x2008,
				   [SAVED + SP] = STACK + 4096,
				   [SAVED + PC] = 0x1000 };
	struct op_walk walk = start_on_arm64(registers, stack, OP_COUNT_OF(stack));
	struct op_walk shorter = start_on_arm64(registers, stack, OP_COUNT_OF(stack) - 1);
	struct op_rule signal = { OP_RULE_SIGNAL };

	step_to(&walk, signal, 0x1000);
	ck_assert_uint_eq(op_frame_address(&walk.frame), 0x1000);
	step_to(&walk, rule_at(&op_arm64, ARM64_PROLOGUE, 0), 0x2008);
	ck_assert_int_eq(op_walk_step(&shorter, &signal), OP_STEP_STACK_ENDS);
}
END_TEST

static struct op_walk start_on_x86_64(uint64_t pc, uint64_t rbp, const uint64_t *stack,
				      size_t words)
{
	const uint64_t registers[17] = { [6] = rbp, [7] = STACK, [8] = pc };
	struct op_sample sample = {
		.user_registers = { PERF_SAMPLE_REGS_ABI_64,
				    { registers, OP_COUNT_OF(registers) } },
		.user_stack = { (const uint8_t *)stack, words * sizeof(*stack) },
	};
	struct op_walk walk;

	require(op_walk_start(&walk, &op_x86_64, &sample));
	return walk;
}

START_TEST(register_that_an_epilogue_has_popped_is_taken_as_it_is)
{
	const uint64_t stack[] = { 0x1005 };
	struct op_walk walk = start_on_x86_64(0x500, 0xabc0, stack, 1);

	step_to(&walk, rule_at(&op_x86_64, BYTES(DW_CFA_offset | RBP, 2), 0), 0x1005);
	require(walk.frame.known >> RBP & 1 && walk.frame.registers[RBP] == 0xabc0);
}
END_TEST

START_TEST(stub_has_pushed_a_word_from_its_eleventh_byte_on)
{
	struct op_rule rule = rule_at(&op_x86_64,
				      BYTES(DW_CFA_def_cfa_expression, 11, DW_OP_breg7, 8,
					    DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and, DW_OP_lit11,
					    DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus),
				      0);
	const uint64_t stack[] = { 0x1111, 0x2222 };
	struct op_walk before = start_on_x86_64(0x50a, 0, stack, 2);
	struct op_walk after = start_on_x86_64(0x50b, 0, stack, 2);

	step_to(&before, rule, 0x1111);
	step_to(&after, rule, 0x2222);
}
END_TEST

START_TEST(frame_pointer_of_zero_ends_only_a_chain)
{
	const struct op_rule none = { OP_RULE_FRAME_POINTER };
	const uint64_t stack[] = { 0, 0x1005 };
	struct op_walk chain = start_on_x86_64(0x500, STACK, stack, 2);
	struct op_walk stray = start_on_x86_64(0x500, 0, stack, 2);

	step_to(&chain, none, 0x1005);
	ck_assert_int_eq(op_walk_step(&chain, &none), OP_STEP_WAS_OUTERMOST);
	ck_assert_int_eq(op_walk_step(&stray, &none), OP_STEP_NO_FRAME_POINTER);
}
END_TEST

START_TEST(program_that_cannot_be_followed_is_unsupported_from_there_on)
{
	const struct op_cursor programs[] = {
		BYTES(DW_CFA_advance_loc | 4, DW_CFA_restore_state),
		BYTES(DW_CFA_advance_loc | 4, 0x3f),
		BYTES(DW_CFA_advance_loc | 4, DW_CFA_def_cfa, RSP),
		BYTES(DW_CFA_advance_loc | 4, DW_CFA_def_cfa, 99, 8),
		BYTES(DW_CFA_advance_loc | 4, DW_CFA_def_cfa_expression, 3, DW_OP_breg7, 8,
		      DW_OP_neg),
		BYTES(DW_CFA_advance_loc | 4, DW_CFA_val_offset, 16, 1),
	};

	for (size_t i = 0; i < OP_COUNT_OF(programs); i++) {
		ck_assert_int_eq(rule_at(&op_x86_64, programs[i], 3).kind, OP_RULE_OFFSET);
		ck_assert_int_eq(rule_at(&op_x86_64, programs[i], 4).kind, OP_RULE_UNSUPPORTED);
	}
	ck_assert_int_eq(rule_at(&op_x86_64, BYTES(DW_CFA_undefined, 16), 0).kind,
			 OP_RULE_OUTERMOST);
}
END_TEST

void add_unwind_tests(TCase *tests)
{
	tcase_add_test(tests, arm64_leaf_returns_through_its_link_register_and_no_caller_does);
	tcase_add_test(tests, arm64_finds_its_stack_pointer_again_after_generated_code);
	tcase_add_test(tests, arm64_signal_frame_gives_back_the_link_register);
	tcase_add_test(tests, register_that_an_epilogue_has_popped_is_taken_as_it_is);
	tcase_add_test(tests, stub_has_pushed_a_word_from_its_eleventh_byte_on);
	tcase_add_test(tests, frame_pointer_of_zero_ends_only_a_chain);
	tcase_add_test(tests, program_that_cannot_be_followed_is_unsupported_from_there_on);
}
