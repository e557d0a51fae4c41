#include "libop/symbols/binary.h"

#include <gelf.h>
#include <string.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/symtab.h"
#include "libop/symbols/eh_frame.h"
#include "libop/symbols/object.h"

enum { LARGEST_PLT_ENTRY = 16 };

struct op_code_section {
	uint64_t offset;
	uint64_t size;
	uint64_t address;
};

struct op_binary {
	struct op_symtab functions;
	/* Every function that has unwind information, named or not. */
	struct op_symtab ranges;
	OP_ARRAY(struct op_code_section) sections;
};

/* One symbol table. libbfd has no public way to a symbol's size, so that comes from the raw one. */
struct table {
	asymbol **symbols;
	size_t count;
	Elf_Data *raw;
};

static void table_free(struct table *table)
{
	free(table->symbols);
}

/* @type is SHT_SYMTAB or SHT_DYNSYM. A file without such a table gives an empty one. */
static int load_table(const struct op_object *object, unsigned type, struct table *table)
{
	bool is_dynamic = type == SHT_DYNSYM;
	long size = is_dynamic ? bfd_get_dynamic_symtab_upper_bound(object->bfd)
			       : bfd_get_symtab_upper_bound(object->bfd);

	if (size <= 0)
		return 0;
	table->symbols = malloc((size_t)size);
	if (!table->symbols)
		return -ENOMEM;

	long count = is_dynamic ? bfd_canonicalize_dynamic_symtab(object->bfd, table->symbols)
				: bfd_canonicalize_symtab(object->bfd, table->symbols);

	table->count = count > 0 ? (size_t)count : 0;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(object->elf, section));) {
		GElf_Shdr header;

		if (gelf_getshdr(section, &header) && header.sh_type == type)
			table->raw = elf_getdata(section, NULL);
	}
	return 0;
}

static uint64_t size_of(const struct table *table, size_t number)
{
	GElf_Sym raw;

	/* libbfd keeps the file's order, without the null symbol. */
	if (!gelf_getsym(table->raw, (int)number + 1, &raw) ||
	    raw.st_value != bfd_asymbol_value(table->symbols[number]))
		return 0;
	/* The C runtime's stubs have no size, and code whose names were stripped may follow them.
	 */
	if (!raw.st_size && raw.st_info == GELF_ST_INFO(STB_LOCAL, STT_FUNC))
		return 1;
	return raw.st_size;
}

/* Add @symbol, whose offset is still an address, unless that lies outside the file's code. */
static int add_at_address(const struct op_binary *binary, struct op_symtab *table,
			  struct op_symbol symbol, const char *name, size_t length)
{
	OP_FOR_EACH (section, &binary->sections) {
		uint64_t into = symbol.offset - section->address;

		if (into < section->size) {
			symbol.offset = section->offset + into;
			symbol.size = MIN(symbol.size, section->size - into);
			return op_symtab_add(table, symbol, name, length);
		}
	}
	return 0;
}

static bool names_code(const asymbol *symbol)
{
	return (symbol->section->flags & SEC_CODE) && symbol->value < symbol->section->size &&
	       !(symbol->flags & (BSF_SECTION_SYM | BSF_FILE)) && symbol->name && symbol->name[0] &&
	       symbol->name[0] != '$' && strncmp(symbol->name, ".L", 2) != 0;
}

/* With @labels_too, also the symbols that have no size. */
static int add_functions(struct op_binary *binary, const struct table *table, bool labels_too)
{
	for (size_t i = 0; i < table->count; i++) {
		const asymbol *symbol = table->symbols[i];

		if (!names_code(symbol))
			continue;

		struct op_symbol function = { .offset = bfd_asymbol_value(symbol),
					      .size = size_of(table, i) };

		function.rank = (function.size ? 2U : 0U) + !(symbol->flags & BSF_LOCAL);
		if ((function.size || labels_too) &&
		    add_at_address(binary, &binary->functions, function, symbol->name,
				   strcspn(symbol->name, "@")))
			return -ENOMEM;
	}
	return 0;
}

static int by_address(const void *a, const void *b)
{
	return OP_COMPARE(bfd_asymbol_value(a), bfd_asymbol_value(b));
}

static int add_plt_stubs(struct op_binary *binary, const struct op_object *object,
			 const struct table *dynamic)
{
	OP_AUTO(op_freep) asymbol *stubs = NULL;
	long count = dynamic->count
			     ? bfd_get_synthetic_symtab(object->bfd, 0, NULL, (long)dynamic->count,
							dynamic->symbols, &stubs)
			     : 0;

	if (count <= 0)
		return 0;
	qsort(stubs, (size_t)count, sizeof(*stubs), by_address);
	for (const asymbol *stub = stubs; stub < stubs + count; stub++) {
		struct op_symbol function = { .offset = bfd_asymbol_value(stub),
					      .size = LARGEST_PLT_ENTRY,
					      .rank = 4 };

		if (stub + 1 < stubs + count)
			function.size =
				MIN(function.size, bfd_asymbol_value(stub + 1) - function.offset);
		/* "*ABS*+0x..." is a stub whose target is chosen at run time. */
		if (stub->name[0] != '*' && add_at_address(binary, &binary->functions, function,
							   stub->name, strlen(stub->name)))
			return -ENOMEM;
	}
	return 0;
}

static int add_range(void *context, uint64_t address, uint64_t size)
{
	struct op_binary *binary = context;

	return add_at_address(binary, &binary->ranges,
			      (struct op_symbol){ .offset = address, .size = size }, "", 0);
}

static const struct op_code_section *section_at(const struct op_binary *binary, uint64_t offset)
{
	OP_FOR_EACH (section, &binary->sections)
		if (offset - section->offset < section->size)
			return section;
	return NULL;
}

/* Assembly often has no sizes. Such a label runs up to the next symbol or the next function. */
static void extend_labels(struct op_binary *binary)
{
	struct op_symbol *symbols = binary->functions.symbols.items;
	size_t count = binary->functions.symbols.count;
	const struct op_symbol *ranges = binary->ranges.symbols.items;
	size_t next_range = 0;

	for (size_t i = 0; i < count; i++) {
		if (symbols[i].size || symbols[i].outer)
			continue;

		const struct op_code_section *section = section_at(binary, symbols[i].offset);
		uint64_t end = section ? section->offset + section->size : symbols[i].offset;

		while (next_range < binary->ranges.symbols.count &&
		       ranges[next_range].offset <= symbols[i].offset)
			next_range++;
		if (next_range < binary->ranges.symbols.count)
			end = MIN(end, ranges[next_range].offset);
		if (i + 1 < count)
			end = MIN(end, symbols[i + 1].offset);
		symbols[i].size = end - symbols[i].offset;
	}
}

static int add_sections(struct op_binary *binary, const struct op_object *object)
{
	for (const asection *section = object->bfd->sections; section; section = section->next) {
		struct op_code_section code = { (uint64_t)section->filepos, section->size,
						section->vma };

		if ((section->flags & SEC_CODE) && (section->flags & SEC_HAS_CONTENTS) &&
		    !op_array_push(&binary->sections, code))
			return -ENOMEM;
	}
	return 0;
}

static int read_binary(int fd, const char *path, struct op_binary *binary)
{
	OP_AUTO(op_object_close) struct op_object object = { 0 };
	OP_AUTO(op_object_close) struct op_object debug = { 0 };
	OP_AUTO(table_free) struct table full = { 0 };
	OP_AUTO(table_free) struct table dynamic = { 0 };
	int err = op_object_open(&object, fd);

	if (err)
		return err;

	bool has_debug = op_object_open_debug(&object, path, &debug) &&
			 (bfd_get_file_flags(debug.bfd) & HAS_SYMS);

	if (add_sections(binary, &object) ||
	    load_table(has_debug ? &debug : &object, SHT_SYMTAB, &full) ||
	    load_table(&object, SHT_DYNSYM, &dynamic) || add_functions(binary, &full, true) ||
	    add_functions(binary, &dynamic, false) || add_plt_stubs(binary, &object, &dynamic) ||
	    op_eh_frame_functions(object.elf, add_range, binary))
		return -ENOMEM;
	op_symtab_finish(&binary->functions);
	op_symtab_finish(&binary->ranges);
	extend_labels(binary);
	return 0;
}

void op_binary_close(struct op_binary *binary)
{
	if (!binary)
		return;
	op_symtab_free(&binary->functions);
	op_symtab_free(&binary->ranges);
	op_array_free(&binary->sections);
	free(binary);
}

uint64_t op_binary_address(struct op_binary *binary, uint64_t offset)
{
	const struct op_code_section *section = section_at(binary, offset);

	return section ? section->address + (offset - section->offset) : offset;
}

OP_DEFINE_CLEANUP(struct op_binary, op_binary_close)

int op_binary_open(int fd, const struct op_binary_origin *origin, struct op_binary **ret)
{
	OP_AUTO(op_binary_closep) struct op_binary *binary = calloc(1, sizeof(*binary));
	int err = binary ? read_binary(fd, origin->path, binary) : -ENOMEM;

	if (!err)
		*ret = OP_TAKE(binary);
	return err;
}

int op_binary_function(struct op_binary *binary, uint64_t offset, struct op_function *ret)
{
	const struct op_symbol *symbol = op_symtab_find(&binary->functions, offset);
	const char *name = symbol ? op_symtab_name(&binary->functions, symbol) : NULL;

	if (!symbol)
		symbol = op_symtab_find(&binary->ranges, offset);
	if (!symbol)
		return binary->functions.symbols.count || binary->ranges.symbols.count ? -ENOENT
										       : -ENODATA;
	*ret = (struct op_function){ name, symbol->offset, symbol->size };
	return 0;
}
