#include "libop/symbols/plt.h"

#include "libop/base/buffer.h"
#include "libop/base/cleanup.h"

struct stub {
	uint64_t slot;
	uint64_t size;
};

static const struct machine {
	unsigned number;
	uint32_t jump_slot;
	uint32_t global_data;
	uint32_t indirect;
	/* Stubs start at multiples of this, and are no longer than that. */
	unsigned alignment;
	unsigned largest;
} machines[] = {
	{ EM_X86_64, R_X86_64_JUMP_SLOT, R_X86_64_GLOB_DAT, R_X86_64_IRELATIVE, 8, 16 },
	{ EM_386, R_386_JMP_SLOT, R_386_GLOB_DAT, R_386_IRELATIVE, 8, 16 },
	{ EM_AARCH64, R_AARCH64_JUMP_SLOT, R_AARCH64_GLOB_DAT, R_AARCH64_IRELATIVE, 4, 24 },
};

void op_plt_free(struct op_plt *plt)
{
	op_array_free(&plt->slots);
}

bool op_plt_is_section(const struct op_section *code)
{
	return !strcmp(code->name, ".plt") || !strncmp(code->name, ".plt.", 5) ||
	       !strcmp(code->name, ".iplt");
}

/* Step over an instruction that starts with @opcode and is @size bytes long. */
static bool skip(struct op_cursor *code, const char *opcode, size_t size)
{
	if (code->left < size || memcmp(code->next, opcode, strlen(opcode)) != 0)
		return false;
	op_cursor_take(code, size, 1);
	return true;
}

/* What position-independent i386 code keeps in %ebx. Only mold has it point at .got. */
static uint64_t base_of_slots(const struct op_object *object, bool is_molds)
{
	const struct op_section *got = op_object_section(object, ".got");

	if (is_molds)
		return got ? got->address : 0;
	return op_dynamic_value(object, DT_PLTGOT);
}

static bool decode_x86(const struct op_object *object, uint64_t address, struct stub *ret)
{
	struct op_cursor start = op_object_at(object, address);
	struct op_cursor code = start;
	bool is_i386 = object->machine == EM_386;

	/* endbr; mold's move of the stub's number into a register; the prefix bnd. */
	skip(&code, is_i386 ? "\xf3\x0f\x1e\xfb" : "\xf3\x0f\x1e\xfa", 4);

	bool has_move = is_i386 ? skip(&code, "\xb9", 5) : skip(&code, "\x41\xbb", 6);

	skip(&code, "\xf2", 1);

	bool is_based = is_i386 && skip(&code, "\xff\xa3", 2);

	if (!is_based && !skip(&code, "\xff\x25", 2))
		return false;
	ret->slot = (uint64_t)(int32_t)op_cursor_u32(&code);

	size_t length = start.left - code.left;
	uint64_t next = op_field_at(code, 0, 1);

	if (is_based) {
		uint64_t base = base_of_slots(object, has_move || next == 0xcc);

		if (!base)
			return false;
		ret->slot += base;
	}
	ret->slot = is_i386 ? (uint32_t)ret->slot : ret->slot + address + length;
	/* A lazy stub goes on with a push. */
	ret->size = length > 8 || next == 0x68 ? 16 : 8;
	return !code.failed;
}

static bool decode_arm64(const struct op_object *object, uint64_t address, struct stub *ret)
{
	const uint32_t bti = 0xd503245f, adrp_x16 = 0x90000010, ldr_x17 = 0xf9400211,
		       br_x17 = 0xd61f0220;
	struct op_cursor code = op_object_at(object, address);
	uint32_t page = op_cursor_u32(&code);

	ret->size = 8;
	if (page == bti) {
		page = op_cursor_u32(&code);
		address += 4;
		ret->size += 4;
	}

	uint32_t load = op_cursor_u32(&code);
	uint64_t pages = (page >> 5 & 0x7ffff) << 2 | (page >> 29 & 3);

	if ((page & 0x9f00001f) != adrp_x16 || (load & 0xffc003ff) != ldr_x17)
		return false;
	ret->slot = (address & ~UINT64_C(0xfff)) + (((pages ^ 0x100000) - 0x100000) << 12) +
		    (load >> 10 & 0xfff) * 8;
	/* An addition and an authentication may come before the branch. */
	for (int i = 0; i < 3; i++) {
		ret->size += 4;
		if (op_cursor_u32(&code) == br_x17)
			return true;
	}
	return false;
}

struct loader {
	struct op_plt *plt;
	const struct machine *machine;
};

static int add_slot(void *context, const struct op_relocation *relocation)
{
	const struct loader *loader = context;

	if (relocation->type != loader->machine->jump_slot &&
	    relocation->type != loader->machine->global_data &&
	    relocation->type != loader->machine->indirect)
		return 0;
	return op_array_push(&loader->plt->slots, *relocation) ? 0 : -ENOMEM;
}

static int by_address(const void *a, const void *b)
{
	return OP_COMPARE(((const struct op_relocation *)a)->address,
			  ((const struct op_relocation *)b)->address);
}

static int load_slots(struct op_plt *plt, const struct op_object *object,
		      const struct machine *machine)
{
	if (plt->is_loaded)
		return 0;
	plt->slots.count = 0;
	if (op_each_relocation(object, add_slot, &(struct loader){ plt, machine }))
		return -ENOMEM;
	op_array_sort(&plt->slots, by_address);
	plt->is_loaded = true;
	return 0;
}

/* "" if the slot's content has no name; NULL if memory is short. */
static const char *target_of(const struct op_object *object, struct op_symbols *symbols,
			     const struct machine *machine, const struct op_relocation *slot,
			     uint64_t stub)
{
	if (slot->type == machine->indirect) {
		const struct op_span *resolver = op_spans_find(&symbols->resolvers, slot->addend);
		const struct op_span *label = op_spans_before(&symbols->labels, stub);

		/* lld may move the symbol from the resolver to the stub. */
		if (!resolver && label && label->start == stub)
			resolver = label;
		return resolver ? op_symbols_name(symbols, resolver) : "";
	}
	OP_FOR_EACH (table, &symbols->tables)
		if (table->object == object && table->is_dynamic)
			return op_bytes_string(table->names,
					       op_symbol_at(table, slot->symbol).st_name);
	return "";
}

static int name_stub(struct op_symbols *symbols, const char *target, const char **ret)
{
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };

	if (!target || !*target)
		return target ? -ENOENT : -ENOMEM;
	op_buffer_printf(&name, "%s@plt", target);

	const char *text = op_buffer_text(&name);

	*ret = name.failed ? NULL : op_pool_intern(&symbols->names, text);
	return *ret ? 0 : -ENOMEM;
}

/* From the earliest start that reaches @address, since a stub's tail may look like a stub. */
static bool find_stub(const struct op_object *object, const struct machine *machine,
		      const struct op_section *code, uint64_t address, uint64_t *start,
		      struct stub *ret)
{
	for (unsigned steps = machine->largest / machine->alignment; steps--;) {
		*start = address - address % machine->alignment - steps * machine->alignment;
		if (*start - code->address < code->size &&
		    (machine->number == EM_AARCH64 ? decode_arm64(object, *start, ret)
						   : decode_x86(object, *start, ret)) &&
		    address - *start < ret->size)
			return true;
	}
	return false;
}

int op_plt_find(struct op_plt *plt, const struct op_object *object, struct op_symbols *symbols,
		uint64_t address, struct op_function *ret)
{
	const struct op_section *code = op_object_code_at(object, address);
	const struct machine *machine = NULL;
	struct stub stub;

	for (size_t i = 0; i < OP_COUNT_OF(machines); i++)
		if (machines[i].number == object->machine)
			machine = &machines[i];
	if (!machine || !code || !find_stub(object, machine, code, address, &ret->offset, &stub))
		return -ENOENT;
	if (load_slots(plt, object, machine))
		return -ENOMEM;
	if (!plt->slots.count)
		return -ENOENT;

	const struct op_relocation *slot =
		bsearch(&(struct op_relocation){ .address = stub.slot }, plt->slots.items,
			plt->slots.count, sizeof(*slot), by_address);

	/* Outside a PLT, a function of the program's own may jump through the other kinds. */
	if (!slot || (slot->type != machine->jump_slot && !op_plt_is_section(code)))
		return -ENOENT;
	ret->size = stub.size;
	return name_stub(symbols, target_of(object, symbols, machine, slot, ret->offset),
			 &ret->name);
}
