#include "libop/unwind/compile.h"

#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/set.h"
#include "libop/symbols/unpack.h"
#include "libop/unwind/program.h"

enum {
	PAGE = 4096,
	MOST_PARTS = 1024,
	/* Of the code at a program's entry, as far as it has no description. */
	LONGEST_ENTRY_CODE = 128,
	/* Searching every small gap of a large file would read all of its code. */
	SMALL_FILE = 1 << 20,
	LARGE_GAP = 64,
	PLT_ENTRY_SIZE = 16,
	/* Where a lazy entry has pushed its number. */
	PLT_AFTER_PUSH = 11,
};

/* A function, by its offsets in the whole file. */
struct function {
	uint32_t start;
	uint32_t end;
	uint32_t entry;
	/* Which of the compiler's sections has that. */
	uint32_t section;
};

struct compiler {
	const struct op_architecture *architecture;
	struct op_unwind_table *table;
	OP_SET(struct op_rule) rules;
	/* The ELF file in hand, and where it starts. */
	struct op_object object;
	uint64_t origin;
	struct op_cfi sections[2];
	OP_ARRAY(struct function) functions;
	uint64_t function_start;
};

static void compiler_free(struct compiler *compiler)
{
	op_set_free(&compiler->rules);
	op_object_close(&compiler->object);
	op_array_free(&compiler->functions);
}

/* A row takes the place of any that start at or after it. */
static int add_row(struct compiler *compiler, uint64_t start, const struct op_rule *rule)
{
	struct op_unwind_table *table = compiler->table;
	struct op_unwind_row row = { .start = (uint32_t)start };

	if (start > UINT32_MAX)
		return 0;
	if (op_set_intern(&compiler->rules, rule, &row.rule))
		return -ENOMEM;
	while (table->rows.count && table->rows.items[table->rows.count - 1].start >= start)
		table->rows.count--;
	if (table->rows.count ? table->rows.items[table->rows.count - 1].rule == row.rule
			      : rule->kind == OP_RULE_FRAME_POINTER)
		return 0;
	if (table->rows.count == OP_MOST_UNWIND_ROWS ||
	    compiler->rules.count > OP_MOST_UNWIND_RULES)
		return -EFBIG;
	return op_array_push(&table->rows, row) ? 0 : -ENOMEM;
}

static int add_range(struct compiler *compiler, uint64_t start, uint64_t end, struct op_rule rule)
{
	int err = add_row(compiler, start, &rule);

	return err ? err
		   : add_row(compiler, end, &(struct op_rule){ .kind = OP_RULE_FRAME_POINTER });
}

/* The offset in the whole file of the code at @address, or UINT64_MAX. */
static uint64_t offset_of(const struct compiler *compiler, uint64_t address, uint64_t size)
{
	OP_FOR_EACH (segment, &compiler->object.segments) {
		uint64_t into = address - segment->p_vaddr;

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    into < segment->p_filesz && size <= segment->p_filesz - into &&
		    segment->p_offset <= UINT32_MAX && segment->p_filesz <= UINT32_MAX)
			return compiler->origin + segment->p_offset + into;
	}
	return UINT64_MAX;
}

static int list_functions(struct compiler *compiler, uint32_t section)
{
	struct op_cie cie = { 0 };
	struct op_fde fde;

	for (uint64_t at = 0, next = 0;
	     at <= UINT32_MAX && op_cfi_next(&compiler->sections[section], &next, &cie, &fde);
	     at = next) {
		/* A linker leaves the entry of a function that it has dropped at address 0. */
		uint64_t start = fde.size && fde.start ? offset_of(compiler, fde.start, fde.size)
						       : UINT64_MAX;

		if (start <= UINT32_MAX - fde.size &&
		    !op_array_push(&compiler->functions,
				   (struct function){ (uint32_t)start, (uint32_t)start + fde.size,
						      (uint32_t)at, section }))
			return -ENOMEM;
	}
	return 0;
}

static int by_start(const void *left, const void *right)
{
	const struct function *a = left;
	const struct function *b = right;

	return a->start != b->start ? OP_COMPARE(a->start, b->start)
				    : OP_COMPARE(a->section, b->section);
}

/* As at a function's first instruction, after so many bytes have been pushed. */
static struct op_rule rule_at_entry(const struct op_architecture *architecture, int32_t pushed)
{
	struct op_rule rule = { OP_RULE_OFFSET, architecture->stack_pointer, .offset = pushed };

	for (size_t saved = 0; saved < OP_SAVED_COUNT; saved++) {
		rule.places[saved] = OP_PLACE_IN_REGISTER;
		rule.numbers[saved] = architecture->saved[saved];
	}
	if (architecture->elf_machine == EM_X86_64) {
		rule.offset += (int32_t)sizeof(uint64_t);
		rule.places[OP_SAVED_RETURN_ADDRESS] = OP_PLACE_FROM_FRAME_ADDRESS;
		rule.numbers[OP_SAVED_RETURN_ADDRESS] = -(int32_t)sizeof(uint64_t);
	}
	return rule;
}

/* Only GNU ld describes its stubs. The first of a .plt, which is the way into the dynamic linker,
 * is left as it is. */
static int add_stubs(struct compiler *compiler, const struct op_section *section, uint64_t start,
		     uint64_t end)
{
	static const uint8_t lazy_push = 0x68;
	struct op_rule rule = rule_at_entry(compiler->architecture, 0);
	struct op_cursor code = op_object_content(&compiler->object, section);
	uint64_t first = compiler->origin + section->offset;
	bool is_x86 = compiler->architecture->elf_machine == EM_X86_64;

	end = MIN(end, first + code.left);
	if (!strcmp(section->name, ".plt")) {
		/* With "endbr64; push" the push ends two bytes sooner than with "jmp; push". */
		bool pushes_late = op_field_at(code, PLT_ENTRY_SIZE + 6, 1) == lazy_push;
		bool pushes_early = op_field_at(code, PLT_ENTRY_SIZE + 4, 1) == lazy_push;

		first += is_x86 && (pushes_late || pushes_early) ? PLT_ENTRY_SIZE
								 : 2 * PLT_ENTRY_SIZE;
		if (is_x86 && (pushes_late || pushes_early)) {
			rule.kind = OP_RULE_PLT;
			rule.extra = pushes_late ? PLT_AFTER_PUSH : PLT_AFTER_PUSH - 2;
		}
	}
	return MAX(start, first) < end ? add_range(compiler, MAX(start, first), end, rule) : 0;
}

/* The kernel returns from a handler through these, and some C libraries do not describe them. */
static int add_signal_return(struct compiler *compiler, uint64_t start, uint64_t end)
{
	static const uint8_t x86_64[] = { 0x48, 0xc7, 0xc0, 0x0f, 0, 0, 0, 0x0f, 0x05 };
	static const uint8_t arm64[] = { 0x68, 0x11, 0x80, 0xd2, 0x01, 0, 0, 0xd4 };
	bool is_x86 = compiler->architecture->elf_machine == EM_X86_64;
	size_t size = is_x86 ? sizeof(x86_64) : sizeof(arm64);
	struct op_cursor file = compiler->object.bytes;
	struct op_cursor gap = op_bytes_slice(file, start - compiler->origin, end - start);
	const uint8_t *found = gap.left >= (file.left < SMALL_FILE ? size : LARGE_GAP)
				       ? memmem(gap.next, gap.left, is_x86 ? x86_64 : arm64, size)
				       : NULL;
	uint64_t at = found ? start + (uint64_t)(found - gap.next) : 0;

	/* A return address is looked up one byte back, and during the call the pc is at the end. */
	return at > start ? add_range(compiler, at - 1, MIN(at + size + 1, end),
				      (struct op_rule){ .kind = OP_RULE_SIGNAL })
			  : 0;
}

static bool has_stubs(const struct op_section *section)
{
	return !strncmp(section->name, ".plt", 4) || !strcmp(section->name, ".iplt");
}

/* Give rules to what can be recognised in code that has no description. */
static int fill_gap(struct compiler *compiler, const struct op_section *section, uint64_t start,
		    uint64_t end)
{
	uint64_t address = op_field_at(compiler->object.bytes, offsetof(Elf64_Ehdr, e_entry), 8);
	uint64_t entry = address ? offset_of(compiler, address, 1) : UINT64_MAX;

	if (has_stubs(section))
		return add_stubs(compiler, section, start, end);
	if (entry < start || entry >= end)
		return add_signal_return(compiler, start, end);

	/* In a long gap, there is no telling where the next function starts. */
	bool is_alone = end - entry <= LONGEST_ENTRY_CODE;

	return is_alone ? add_range(compiler, entry, end,
				    (struct op_rule){ .kind = OP_RULE_OUTERMOST })
			: add_signal_return(compiler, start, end);
}

static int add_gap(struct compiler *compiler, uint64_t start, uint64_t end)
{
	int err = add_row(compiler, start, &(struct op_rule){ .kind = OP_RULE_FRAME_POINTER });

	OP_FOR_EACH (section, &compiler->object.code) {
		uint64_t first = compiler->origin + MIN(section->offset, UINT32_MAX);
		uint64_t last = first + MIN(section->size, UINT32_MAX);

		if (!err && MAX(start, first) < MIN(end, last)) {
			err = fill_gap(compiler, section, MAX(start, first), MIN(end, last));
			start = MIN(end, last);
		}
	}
	return err;
}

static int take_rule(void *context, uint32_t distance, const struct op_rule *rule)
{
	struct compiler *compiler = context;

	return add_row(compiler, compiler->function_start + distance, rule);
}

/* Returns where its last code ends, or -errno. */
static int64_t add_functions(struct compiler *compiler)
{
	struct op_cie cies[OP_COUNT_OF(compiler->sections)] = { 0 };
	uint64_t done = compiler->origin;
	uint64_t gap = done;
	uint64_t end = done;
	int err = 0;

	op_array_sort(&compiler->functions, by_start);
	OP_FOR_EACH (function, &compiler->functions) {
		struct op_cie *cie = &cies[function->section];
		uint64_t at = function->entry;
		struct op_fde fde;

		if (err || function->start < done ||
		    !op_cfi_next(&compiler->sections[function->section], &at, cie, &fde))
			continue;
		err = function->start > gap ? add_gap(compiler, gap, function->start) : 0;
		compiler->function_start = function->start;
		if (!err)
			err = op_run_frame_program(compiler->architecture, cie, &fde, take_rule,
						   compiler);
		done = function->end;
		/* The return from a handler ends with a system call, during which the pc is here.
		 */
		gap = done + cie->is_signal_frame;
	}
	OP_FOR_EACH (section, &compiler->object.code)
		end = MAX(end, compiler->origin + MIN(section->offset, UINT32_MAX) +
				       MIN(section->size, UINT32_MAX));
	if (!err)
		err = add_gap(compiler, gap, MAX(end, gap));
	return err ? err : (int64_t)MAX(end, done);
}

static int64_t add_object(struct compiler *compiler)
{
	struct op_object *object = &compiler->object;
	/* Go switches stacks in ways that only its frame pointers follow. */
	bool is_go = op_object_section(object, ".gopclntab") ||
		     op_object_section(object, ".data.rel.ro.gopclntab") ||
		     op_object_section(object, ".note.go.buildid");

	compiler->functions.count = 0;
	compiler->sections[0] = op_cfi_of(object);
	compiler->sections[1] = (struct op_cfi){ object, .is_debug_frame = true };
	if ((!is_go && op_unpack_section(object, op_debug_section(object, "frame", ""),
					 &compiler->sections[1].entries)) ||
	    list_functions(compiler, 0) || list_functions(compiler, 1))
		return -ENOMEM;
	return add_functions(compiler);
}

int op_unwind_compile(struct op_cursor file, const struct op_architecture *architecture,
		      struct op_unwind_table *table)
{
	OP_AUTO(compiler_free) struct compiler compiler = { architecture, .table = table };
	uint64_t end = MIN(file.left, UINT32_MAX);
	size_t parts = 0;

	for (; compiler.origin + SELFMAG <= end && parts < MOST_PARTS; compiler.origin += PAGE) {
		if (memcmp(file.next + compiler.origin, ELFMAG, SELFMAG) != 0)
			continue;
		parts++;

		int64_t result =
			op_object_open(&compiler.object, op_bytes_from(file, compiler.origin));

		if (!result && compiler.object.is_64_bit &&
		    compiler.object.machine == architecture->elf_machine)
			result = add_object(&compiler);
		op_object_close(&compiler.object);
		if (result < 0 && result != -ENOEXEC)
			return (int)result;
		/* Looking for more within a file that is itself ELF would mean reading all of it.
		 */
		if (!compiler.origin && result > 0)
			break;
		if (result > (int64_t)compiler.origin)
			compiler.origin = ((uint64_t)result - 1) / PAGE * PAGE;
	}
	OP_FOR_EACH (rule, &compiler.rules)
		if (!op_array_push(&table->rules, *rule))
			return -ENOMEM;
	return 0;
}
