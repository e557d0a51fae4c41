#include "libop/unwind/program.h"

#include <dwarf.h>

enum { MOST_REMEMBERED = 32, PRIMARY_MASK = 0xc0, OPERAND_MASK = 0x3f, NOT_SAVED = OP_SAVED_COUNT };

struct machine {
	const struct op_architecture *architecture;
	const struct op_cie *cie;
	struct op_cursor program;
	uint64_t distance;
	struct op_rule rule;
	/* What the common entry left. */
	struct op_rule initial;
	struct op_rule remembered[MOST_REMEMBERED];
	size_t remembered_count;
};

static uint64_t take_unsigned(struct machine *machine)
{
	return op_field_uleb(&machine->program);
}

/* An offset in bytes. It wraps around like the addresses that it is added to. */
static uint64_t take_factored(struct machine *machine, bool is_signed)
{
	return op_field_leb(&machine->program, is_signed) * (uint64_t)machine->cie->data_factor;
}

static struct op_cursor take_block(struct machine *machine)
{
	return op_field_bytes(&machine->program, take_unsigned(machine));
}

static bool fits(uint64_t number)
{
	return (uint64_t)(int32_t)number == number;
}

static size_t saved_as(const struct machine *machine, uint64_t number)
{
	if (number == machine->cie->return_register)
		return OP_SAVED_RETURN_ADDRESS;
	for (size_t saved = OP_SAVED_FRAME_POINTER; saved < OP_SAVED_COUNT; saved++)
		if (number == machine->architecture->saved[saved])
			return saved;
	return NOT_SAVED;
}

static void put(struct machine *machine, uint64_t target, enum op_place_kind place, uint64_t number)
{
	size_t saved = saved_as(machine, target);
	bool is_known =
		fits(number) && (place != OP_PLACE_IN_REGISTER || number < OP_UNWIND_REGISTERS);

	if (saved == NOT_SAVED)
		return;
	machine->rule.places[saved] = (uint8_t)(is_known ? place : OP_PLACE_LOST);
	machine->rule.numbers[saved] = is_known ? (int32_t)number : 0;
	/* Until a rule is handed on, this tells a return address that is lost from one that is not
	 * there to be had. */
	if (saved == OP_SAVED_RETURN_ADDRESS)
		machine->rule.reserved = false;
}

static void undefine(struct machine *machine, uint64_t target)
{
	put(machine, target, OP_PLACE_LOST, 0);
	machine->rule.reserved |= saved_as(machine, target) == OP_SAVED_RETURN_ADDRESS;
}

static void restore(struct machine *machine, uint64_t target)
{
	size_t saved = saved_as(machine, target);

	if (saved != NOT_SAVED)
		put(machine, target, machine->initial.places[saved],
		    (uint64_t)machine->initial.numbers[saved]);
}

static void set_frame_address(struct machine *machine, enum op_rule_kind kind, uint64_t base,
			      uint64_t offset, uint64_t extra)
{
	bool is_known = base < OP_UNWIND_REGISTERS && fits(offset) && extra <= INT16_MAX;

	machine->rule.kind = (uint8_t)(is_known ? kind : OP_RULE_UNSUPPORTED);
	machine->rule.base = is_known ? (uint8_t)base : OP_UNWIND_REGISTERS;
	machine->rule.offset = is_known ? (int32_t)offset : 0;
	machine->rule.extra = (int16_t)(is_known ? extra : 0);
}

static bool take_operation(struct op_cursor *expression, uint8_t operation)
{
	if (!expression->left || *expression->next != operation)
		return false;
	op_field(expression, 1);
	return true;
}

/* The register of an expression that starts with "register + offset"; else one out of range. */
static uint64_t take_base(struct op_cursor *expression, uint64_t *offset)
{
	uint64_t base = op_field(expression, 1) - DW_OP_breg0;

	*offset = op_field_leb(expression, true);
	return expression->failed ? UINT64_MAX : base;
}

/* Linkers write "+ ((pc & 15) >= N) << 3". Returns N, or a number out of range. */
static uint64_t match_plt(struct op_cursor expression)
{
	static const uint8_t before[] = { DW_OP_breg16, 0, DW_OP_lit15, DW_OP_and };
	static const uint8_t after[] = { DW_OP_ge, DW_OP_lit3, DW_OP_shl, DW_OP_plus };
	const uint8_t *bytes = expression.next;

	return expression.left == sizeof(before) + 1 + sizeof(after) &&
			       !memcmp(bytes, before, sizeof(before)) &&
			       !memcmp(bytes + sizeof(before) + 1, after, sizeof(after)) &&
			       (uint8_t)(bytes[sizeof(before)] - DW_OP_lit0) < 16
		       ? (uint64_t)(bytes[sizeof(before)] - DW_OP_lit0)
		       : UINT64_MAX;
}

static void define_by_expression(struct machine *machine, struct op_cursor expression)
{
	uint64_t offset;
	uint64_t base = take_base(&expression, &offset);

	if (!expression.left) {
		set_frame_address(machine, OP_RULE_OFFSET, base, offset, 0);
	} else if (take_operation(&expression, DW_OP_deref)) {
		uint64_t extra = take_operation(&expression, DW_OP_plus_uconst)
					 ? op_field_uleb(&expression)
					 : 0;

		set_frame_address(machine, OP_RULE_STORED, base, offset,
				  expression.left || expression.failed ? UINT64_MAX : extra);
	} else {
		set_frame_address(machine, OP_RULE_PLT, base, offset, match_plt(expression));
	}
}

static void put_by_expression(struct machine *machine, uint64_t target, struct op_cursor expression)
{
	uint64_t offset;
	bool is_from_frame_pointer = take_base(&expression, &offset) ==
				     machine->architecture->saved[OP_SAVED_FRAME_POINTER];

	if (is_from_frame_pointer && !expression.left)
		put(machine, target, OP_PLACE_FROM_FRAME_POINTER, offset);
	else
		put(machine, target, OP_PLACE_LOST, 0);
}

/* The instructions about one register. Returns false for any other. */
static bool describe_register(struct machine *machine, uint8_t operation)
{
	struct op_cursor before = machine->program;
	uint64_t target = take_unsigned(machine);

	switch (operation) {
	case DW_CFA_offset_extended:
	case DW_CFA_offset_extended_sf:
		put(machine, target, OP_PLACE_FROM_FRAME_ADDRESS,
		    take_factored(machine, operation == DW_CFA_offset_extended_sf));
		return true;
	case DW_CFA_GNU_negative_offset_extended:
		put(machine, target, OP_PLACE_FROM_FRAME_ADDRESS,
		    0 - take_factored(machine, false));
		return true;
	case DW_CFA_restore_extended:
		restore(machine, target);
		return true;
	case DW_CFA_undefined:
		undefine(machine, target);
		return true;
	case DW_CFA_same_value:
		put(machine, target, OP_PLACE_IN_REGISTER, target);
		return true;
	case DW_CFA_register:
		put(machine, target, OP_PLACE_IN_REGISTER, take_unsigned(machine));
		return true;
	case DW_CFA_expression:
		put_by_expression(machine, target, take_block(machine));
		return true;
	case DW_CFA_val_offset:
	case DW_CFA_val_offset_sf:
		take_unsigned(machine);
		put(machine, target, OP_PLACE_LOST, 0);
		return true;
	case DW_CFA_val_expression:
		take_block(machine);
		put(machine, target, OP_PLACE_LOST, 0);
		return true;
	default:
		machine->program = before;
		return false;
	}
}

static bool describe_frame_address(struct machine *machine, uint8_t operation)
{
	uint64_t base = machine->rule.base;
	uint64_t offset = (uint64_t)machine->rule.offset;

	if (operation == DW_CFA_def_cfa_expression) {
		define_by_expression(machine, take_block(machine));
		return true;
	}
	if (operation == DW_CFA_def_cfa || operation == DW_CFA_def_cfa_sf ||
	    operation == DW_CFA_def_cfa_register)
		base = take_unsigned(machine);
	else if (operation != DW_CFA_def_cfa_offset && operation != DW_CFA_def_cfa_offset_sf)
		return false;
	if (operation == DW_CFA_def_cfa || operation == DW_CFA_def_cfa_offset)
		offset = take_unsigned(machine);
	else if (operation != DW_CFA_def_cfa_register)
		offset = take_factored(machine, true);
	/* The short forms change half of "register + offset", and mean nothing after anything else.
	 */
	if (operation != DW_CFA_def_cfa && operation != DW_CFA_def_cfa_sf &&
	    machine->rule.kind != OP_RULE_OFFSET)
		base = UINT64_MAX;
	set_frame_address(machine, OP_RULE_OFFSET, base, offset, 0);
	return true;
}

/* Returns false if it is unknown. Sets *advance if the instruction moves on in the code. */
static bool execute(struct machine *machine, uint64_t *advance)
{
	uint8_t operation = (uint8_t)op_field(&machine->program, 1);
	uint8_t operand = operation & OPERAND_MASK;

	switch (operation & PRIMARY_MASK ? operation & PRIMARY_MASK : operation) {
	case DW_CFA_advance_loc:
		*advance = operand;
		return true;
	case DW_CFA_advance_loc1:
	case DW_CFA_advance_loc2:
	case DW_CFA_advance_loc4:
		*advance = op_field(&machine->program, 1U << (operation - DW_CFA_advance_loc1));
		return true;
	case DW_CFA_offset:
		put(machine, operand, OP_PLACE_FROM_FRAME_ADDRESS, take_factored(machine, false));
		return true;
	case DW_CFA_restore:
		restore(machine, operand);
		return true;
	case DW_CFA_remember_state:
		if (machine->remembered_count == MOST_REMEMBERED)
			return false;
		machine->remembered[machine->remembered_count++] = machine->rule;
		return true;
	case DW_CFA_restore_state:
		if (!machine->remembered_count)
			return false;
		machine->rule = machine->remembered[--machine->remembered_count];
		return true;
	case DW_CFA_GNU_args_size:
		take_unsigned(machine);
		return true;
	/* On arm64 the second says that return addresses are signed, and all are stripped anyway.
	 */
	case DW_CFA_nop:
	case DW_CFA_GNU_window_save:
		return true;
	default:
		return describe_frame_address(machine, operation) ||
		       describe_register(machine, operation);
	}
}

static struct op_rule finished(struct op_rule rule)
{
	if (rule.reserved)
		return (struct op_rule){ .kind = OP_RULE_OUTERMOST };
	if (rule.kind == OP_RULE_UNSUPPORTED ||
	    rule.places[OP_SAVED_RETURN_ADDRESS] == OP_PLACE_LOST)
		return (struct op_rule){ .kind = OP_RULE_UNSUPPORTED };
	return rule;
}

int op_run_frame_program(const struct op_architecture *architecture, const struct op_cie *cie,
			 const struct op_fde *fde, op_rule_fn *take, void *context)
{
	struct machine machine;
	bool is_sound = true;
	uint64_t advance = 0;

	if (cie->is_signal_frame)
		return take(context, 0, &(struct op_rule){ .kind = OP_RULE_SIGNAL });
	/* Not in one go, which would clear all that can be remembered for every function. */
	machine.architecture = architecture;
	machine.cie = cie;
	machine.program = cie->program;
	machine.distance = machine.remembered_count = 0;
	machine.rule = (struct op_rule){ .kind = OP_RULE_UNSUPPORTED };
	put(&machine, cie->return_register, OP_PLACE_IN_REGISTER, cie->return_register);
	for (size_t saved = OP_SAVED_FRAME_POINTER; saved < OP_SAVED_COUNT; saved++)
		put(&machine, architecture->saved[saved], OP_PLACE_IN_REGISTER,
		    architecture->saved[saved]);
	machine.initial = machine.rule;
	while (is_sound && machine.program.left)
		is_sound = execute(&machine, &advance) && !advance;
	is_sound &= !machine.program.failed && !fde->program.failed;
	machine.initial = machine.rule;
	machine.program = fde->program;
	while (is_sound && machine.program.left) {
		advance = 0;
		is_sound = execute(&machine, &advance) && !machine.program.failed;
		if (!advance || !is_sound)
			continue;

		struct op_rule rule = finished(machine.rule);
		int err = take(context, (uint32_t)machine.distance, &rule);

		if (err || __builtin_mul_overflow(advance, cie->code_factor, &advance) ||
		    advance >= fde->size - machine.distance)
			return err;
		machine.distance += advance;
	}

	struct op_rule rule =
		is_sound ? finished(machine.rule) : (struct op_rule){ .kind = OP_RULE_UNSUPPORTED };

	return take(context, (uint32_t)machine.distance, &rule);
}
