#include "libop/symbols/functions.h"

#include <sys/param.h>

#include "libop/base/cleanup.h"

void op_functions_free(struct op_functions *functions)
{
	op_symbols_free(&functions->symbols);
	op_plt_free(&functions->plt);
	op_extents_free(&functions->extents);
}

static int named(struct op_functions *functions, const struct op_span *symbol, uint64_t start,
		 uint64_t size, struct op_function *ret)
{
	const char *name = op_symbols_name(&functions->symbols, symbol);

	*ret = (struct op_function){ name && *name ? name : NULL, start, size };
	return name ? 0 : -ENOMEM;
}

/* Assembly often has no sizes. Such a label runs up to the next symbol or the next function. */
static uint64_t size_of_label(const struct op_functions *functions, const struct op_span *label)
{
	const struct op_symbols *symbols = &functions->symbols;
	struct op_span extent = op_extents_before(&functions->extents, label->start);
	uint64_t next_label = op_spans_next(&symbols->labels, label->start);
	uint64_t next_sized = op_spans_next(&symbols->sized, label->start);
	uint64_t next_extent = op_extents_next(&functions->extents, label->start);
	uint64_t size = MIN(next_extent, MIN(next_label, next_sized)) - label->start;

	if (op_spans_find(&symbols->sized, label->start))
		return 0;
	if (label->start - extent.start < extent.size)
		return MIN(size, extent.start + extent.size - label->start);
	/* The C runtime's stubs are such, and code whose names were stripped may follow them. */
	if (op_symbols_get(symbols, label).st_info == ELF64_ST_INFO(STB_LOCAL, STT_FUNC))
		return 1;
	return size;
}

/* Where a function leads that is nothing but a jump; else 0. */
static uint64_t jump_target(const struct op_object *object, const struct op_span *function)
{
	struct op_cursor start =
		op_bytes_slice(op_object_at(object, function->start), 0, function->size);
	struct op_cursor code = start;
	uint64_t first = op_field_at(code, 0, 4);
	uint64_t distance;

	/* endbr64, endbr32 and bti mark where an indirect call may land. */
	if (first == 0xfa1e0ff3 || first == 0xfb1e0ff3 || first == 0xd503245f)
		op_cursor_u32(&code);
	if (object->machine == EM_AARCH64) {
		uint32_t branch = op_cursor_u32(&code);

		if (branch >> 26 != 5)
			return 0;
		distance = ((((uint64_t)branch & 0x3ffffff) ^ 0x2000000) - 0x2000000 - 1) * 4;
	} else if (object->machine == EM_X86_64 || object->machine == EM_386) {
		uint64_t opcode = op_field(&code, 1);

		if (opcode != 0xe9 && opcode != 0xeb)
			return 0;
		distance = opcode == 0xe9 ? (uint64_t)(int32_t)op_cursor_u32(&code)
					  : (op_field(&code, 1) ^ 0x80) - 0x80;
	} else {
		return 0;
	}
	return code.failed ? 0 : function->start + (start.left - code.left) + distance;
}

/* The one function that only jumps to @address. With two, either name could be wrong. */
static const struct op_span *sole_jumper(const struct op_functions *functions, uint64_t address)
{
	const struct op_span *found = NULL;

	OP_FOR_EACH (function, &functions->symbols.sized.list) {
		if (jump_target(functions->object, function) != address)
			continue;
		if (found)
			return NULL;
		found = function;
	}
	return found;
}

static bool knows_nothing(const struct op_functions *functions)
{
	return !functions->symbols.sized.list.count && !functions->symbols.labels.list.count &&
	       !functions->go->count && op_extents_are_empty(&functions->extents);
}

static int find_without_size(struct op_functions *functions, const struct op_section *code,
			     uint64_t address, struct op_function *ret)
{
	if (!functions->has_extents && op_extents_init(&functions->extents, functions->object))
		return -ENOMEM;
	functions->has_extents = true;

	const struct op_span *label = op_spans_before(&functions->symbols.labels, address);

	if (label && label->start >= code->address && !op_plt_is_section(code)) {
		uint64_t size = size_of_label(functions, label);

		if (address - label->start < size)
			return named(functions, label, label->start, size, ret);
	}

	struct op_span extent = op_extents_before(&functions->extents, address);

	if (address - extent.start >= extent.size || extent.start < code->address)
		return knows_nothing(functions) ? -ENODATA : -ENOENT;

	const struct op_span *jumper =
		functions->is_vdso ? sole_jumper(functions, extent.start) : NULL;

	if (jumper)
		return named(functions, jumper, extent.start, extent.size, ret);
	*ret = (struct op_function){ NULL, extent.start, extent.size };
	return 0;
}

static bool may_hold_stubs(const struct op_section *code)
{
	return op_plt_is_section(code) || !*code->name;
}

/* Some linkers give stubs symbols, each in a form of its own. */
static const struct op_span *sized_symbol(const struct op_functions *functions,
					  const struct op_section *code, uint64_t address)
{
	const struct op_span *symbol = op_spans_find(&functions->symbols.sized, address);

	return symbol && symbol->start >= code->address && !op_plt_is_section(code) ? symbol : NULL;
}

int op_functions_find(struct op_functions *functions, uint64_t address, struct op_function *ret)
{
	const struct op_section *code = op_object_code_at(functions->object, address);
	const struct op_span *symbol = code ? sized_symbol(functions, code, address) : NULL;
	int err = -ENOENT;

	if (!code)
		return err;
	if (symbol)
		err = named(functions, symbol, symbol->start, symbol->size, ret);
	else if (op_go_function(functions->go, address, ret) && ret->offset >= code->address)
		err = 0;
	else if (may_hold_stubs(code))
		err = op_plt_find(&functions->plt, functions->object, &functions->symbols, address,
				  ret);
	if (err == -ENOENT)
		err = find_without_size(functions, code, address, ret);
	if (!err)
		ret->size = MIN(ret->size, code->size - (ret->offset - code->address));
	return err;
}

uint64_t op_functions_next(const struct op_functions *functions, uint64_t address)
{
	const struct op_section *code = op_object_code_at(functions->object, address);
	uint64_t next = op_spans_next(&functions->symbols.sized, address);

	if (!code || sized_symbol(functions, code, address))
		return next;

	const uint64_t others[] = {
		op_spans_next(&functions->symbols.labels, address),
		op_extents_next(&functions->extents, address),
		op_go_next(functions->go, address),
		may_hold_stubs(code) ? (address | (OP_PLT_GRAIN - 1)) + 1 : UINT64_MAX,
	};

	for (size_t i = 0; i < OP_COUNT_OF(others); i++)
		next = MIN(next, others[i]);
	return next;
}
