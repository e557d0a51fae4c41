#include "libop/symbols/binary.h"

#include <bfd.h>
#include <fcntl.h>
#include <gelf.h>
#include <libiberty/demangle.h>
#include <string.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"

/* libbfd has no public way to a symbol's size, so that alone comes from the raw table. */
struct reader {
	bfd *bfd;
	asymbol **symbols;
	size_t count;
	bool is_dynamic;
	Elf *elf;
	Elf_Data *raw_symbols;
};

static void reader_free(struct reader *reader)
{
	free(reader->symbols);
	elf_end(reader->elf);
	if (reader->bfd)
		bfd_close(reader->bfd);
}

/* A library does not print. */
static void stay_quiet(const char *format, va_list arguments)
{
	(void)format;
	(void)arguments;
}

static int open_reader(struct reader *reader, int fd)
{
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (copy < 0)
		return op_errno();
	bfd_init();
	bfd_set_error_handler(stay_quiet);
	elf_version(EV_CURRENT);
	reader->bfd = bfd_fdopenr("image", NULL, copy);
	reader->elf = elf_begin(fd, ELF_C_READ, NULL);
	/* Asked first, so that libbfd does not try its other formats on the file. */
	if (!reader->bfd || !reader->elf || elf_kind(reader->elf) != ELF_K_ELF)
		return -ENOEXEC;
	return bfd_check_format(reader->bfd, bfd_object) ? 0 : -ENOEXEC;
}

/* The full table, or of a stripped file the dynamic one. */
static int load_symbols(struct reader *reader)
{
	reader->is_dynamic = !(bfd_get_file_flags(reader->bfd) & HAS_SYMS) ||
			     bfd_get_symtab_upper_bound(reader->bfd) <= (long)sizeof(asymbol *);

	long size = reader->is_dynamic ? bfd_get_dynamic_symtab_upper_bound(reader->bfd)
				       : bfd_get_symtab_upper_bound(reader->bfd);

	if (size <= 0)
		return 0;
	reader->symbols = malloc((size_t)size);
	if (!reader->symbols)
		return -ENOMEM;

	long count = reader->is_dynamic
			     ? bfd_canonicalize_dynamic_symtab(reader->bfd, reader->symbols)
			     : bfd_canonicalize_symtab(reader->bfd, reader->symbols);

	reader->count = count > 0 ? (size_t)count : 0;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(reader->elf, section));) {
		GElf_Shdr header;

		if (gelf_getshdr(section, &header) &&
		    header.sh_type == (reader->is_dynamic ? SHT_DYNSYM : SHT_SYMTAB))
			reader->raw_symbols = elf_getdata(section, NULL);
	}
	return 0;
}

static uint64_t size_of(const struct reader *reader, size_t number)
{
	GElf_Sym raw;

	/* libbfd keeps the file's order, without the null symbol. */
	if (!gelf_getsym(reader->raw_symbols, (int)number + 1, &raw) ||
	    raw.st_value != bfd_asymbol_value(reader->symbols[number]))
		return 0;
	/* The C runtime's stubs have no size, and code whose names were stripped may follow them.
	 */
	if (!raw.st_size && raw.st_info == GELF_ST_INFO(STB_LOCAL, STT_FUNC))
		return 1;
	return raw.st_size;
}

static bool is_code(const asection *section)
{
	return (section->flags & SEC_CODE) && (section->flags & SEC_HAS_CONTENTS);
}

static bool names_code(const asymbol *symbol)
{
	return is_code(symbol->section) && symbol->value < symbol->section->size &&
	       !(symbol->flags & (BSF_SECTION_SYM | BSF_FILE)) && symbol->name && symbol->name[0] &&
	       symbol->name[0] != '$' && strncmp(symbol->name, ".L", 2) != 0;
}

static int add_functions(const struct reader *reader, struct op_symtab *table)
{
	for (size_t i = 0; i < reader->count; i++) {
		const asymbol *symbol = reader->symbols[i];

		if (!names_code(symbol))
			continue;

		uint64_t size = MIN(size_of(reader, i), symbol->section->size - symbol->value);
		struct op_symbol function = {
			.offset = (uint64_t)symbol->section->filepos + symbol->value,
			.size = size,
			.rank = (size ? 2U : 0U) + !(symbol->flags & BSF_LOCAL),
		};

		if (op_symtab_add(table, function, symbol->name, strcspn(symbol->name, "@")))
			return -ENOMEM;
	}
	op_symtab_finish(table);
	return 0;
}

static const struct op_code_section *section_at(const struct op_binary *binary, uint64_t offset)
{
	OP_FOR_EACH (section, &binary->sections)
		if (offset - section->offset < section->size)
			return section;
	return NULL;
}

/* Assembly often has no sizes. In a file that is not stripped, such code runs up to the next one.
 */
static void extend_sizeless(struct op_binary *binary)
{
	struct op_symbol *symbols = binary->functions.symbols.items;
	size_t count = binary->functions.symbols.count;

	for (size_t i = 0; i < count; i++) {
		if (symbols[i].size || symbols[i].outer)
			continue;

		const struct op_code_section *section = section_at(binary, symbols[i].offset);
		uint64_t end = section ? section->offset + section->size : symbols[i].offset;

		if (i + 1 < count)
			end = MIN(end, symbols[i + 1].offset);
		symbols[i].size = end - symbols[i].offset;
	}
}

int op_binary_read(int fd, struct op_binary *binary)
{
	OP_AUTO(reader_free) struct reader reader = { 0 };
	int err = open_reader(&reader, fd);

	if (err)
		return err;
	for (const asection *section = reader.bfd->sections; section; section = section->next) {
		struct op_code_section code = { (uint64_t)section->filepos, section->size,
						section->vma };

		if (is_code(section) && !op_array_push(&binary->sections, code))
			return -ENOMEM;
	}
	err = load_symbols(&reader);
	if (!err)
		err = add_functions(&reader, &binary->functions);
	if (!err && !reader.is_dynamic)
		extend_sizeless(binary);
	return err;
}

void op_binary_free(struct op_binary *binary)
{
	op_symtab_free(&binary->functions);
	op_array_free(&binary->sections);
}

uint64_t op_binary_address(const struct op_binary *binary, uint64_t offset)
{
	const struct op_code_section *section = section_at(binary, offset);

	return section ? section->address + (offset - section->offset) : offset;
}

char *op_demangle(const char *name)
{
	return cplus_demangle(name, DMGL_PARAMS | DMGL_ANSI | DMGL_AUTO);
}
