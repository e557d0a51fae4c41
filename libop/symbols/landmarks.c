#include "libop/symbols/landmarks.h"

#include <fcntl.h>
#include <gelf.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/symbols/debug_file.h"

OP_DEFINE_CLEANUP(Elf, elf_end)

void op_landmarks_free(struct op_landmarks *landmarks)
{
	op_symtab_free(&landmarks->functions);
	op_array_free(&landmarks->segments);
}

static Elf *begin(int fd, GElf_Ehdr *header)
{
	elf_version(EV_CURRENT);

	OP_AUTO(elf_endp) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

	return elf && gelf_getehdr(elf, header) ? OP_TAKE(elf) : NULL;
}

/* The first section of @type that has @name, if that is not NULL. */
static Elf_Scn *find_section(Elf *elf, uint32_t type, const char *name, GElf_Shdr *ret)
{
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return NULL;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		const char *own =
			gelf_getshdr(section, ret) ? elf_strptr(elf, names, ret->sh_name) : NULL;

		if (own && (name ? !strcmp(own, name) : ret->sh_type == type))
			return section;
	}
	return NULL;
}

static uint32_t rank_of(const GElf_Sym *symbol, const char *name)
{
	unsigned binding = GELF_ST_BIND(symbol->st_info);

	return 4U * (binding != STB_LOCAL) + 2U * (name[0] != '_') + (binding != STB_WEAK);
}

static bool is_function(const GElf_Sym *symbol, const char *name)
{
	unsigned type = GELF_ST_TYPE(symbol->st_info);

	return type != STT_SECTION && type != STT_FILE && symbol->st_shndx != SHN_UNDEF &&
	       symbol->st_shndx < SHN_LORESERVE && name && name[0] && name[0] != '$' &&
	       strncmp(name, ".L", 2) != 0;
}

static int add_symbols(struct op_symtab *functions, Elf *elf, const GElf_Ehdr *file)
{
	GElf_Shdr table = { 0 };
	GElf_Shdr code;
	GElf_Sym symbol;
	size_t text = elf_ndxscn(find_section(elf, 0, ".text", &code));
	Elf_Data *data = elf_getdata(find_section(elf, SHT_SYMTAB, NULL, &table), NULL);

	for (int i = 0; data && gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(elf, table.sh_link, symbol.st_name);

		if (!is_function(&symbol, name) ||
		    !gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &code) ||
		    !(code.sh_flags & SHF_EXECINSTR))
			continue;
		/* All sections of a module are at 0, and only its .text has samples. */
		if (file->e_type == ET_REL && !code.sh_addr && symbol.st_shndx != text)
			continue;

		/* The lowest bit marks Thumb code. */
		uint64_t into =
			symbol.st_value - (file->e_machine == EM_ARM ? symbol.st_value & 1 : 0);

		if (file->e_type != ET_REL || into >= MAX(code.sh_addr, code.sh_size))
			into -= code.sh_addr;
		if (into < code.sh_size &&
		    op_symtab_add(functions,
				  (struct op_symbol){ .offset = code.sh_addr + into,
						      .size = code.sh_size - into,
						      .rank = rank_of(&symbol, name) },
				  name, strlen(name)))
			return -ENOMEM;
	}
	return 0;
}

static int add_debug_symbols(struct op_symtab *functions, int fd,
			     const struct op_binary_origin *origin)
{
	OP_AUTO(op_unmap_whole_file) struct op_cursor bytes = { 0 };
	OP_AUTO(op_object_close) struct op_object object = { 0 };
	OP_AUTO(op_object_close) struct op_object debug = { 0 };
	GElf_Ehdr header;

	if (op_map_whole_file(fd, &bytes) || op_object_open(&object, bytes) ||
	    !(op_debug_file_find(&object, origin, &debug) ||
	      op_debug_file_fetch(&object, origin, &debug)) ||
	    !debug.path)
		return 0;

	OP_AUTO(op_closep) int debug_fd = op_open_regular(AT_FDCWD, debug.path);
	OP_AUTO(elf_endp) Elf *elf = debug_fd < 0 ? NULL : begin(debug_fd, &header);

	return elf ? add_symbols(functions, elf, &header) : 0;
}

static void end_each_at_next(struct op_symtab *functions)
{
	struct op_symbol *symbols = functions->symbols.items;

	for (size_t i = 0; i < functions->symbols.count; i++) {
		symbols[i].outer = 0;
		if (i + 1 < functions->symbols.count)
			symbols[i].size =
				MIN(symbols[i].size, symbols[i + 1].offset - symbols[i].offset);
	}
}

int op_landmarks_load(struct op_landmarks *landmarks, int fd, const struct op_binary_origin *origin)
{
	GElf_Ehdr header;
	GElf_Phdr segment;
	GElf_Shdr text;
	OP_AUTO(elf_endp) Elf *elf = begin(fd, &header);

	if (!elf)
		return -ENOEXEC;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++)
		if (segment.p_type == PT_LOAD && !op_array_push(&landmarks->segments, segment))
			return -ENOMEM;
	if (find_section(elf, 0, ".text", &text))
		landmarks->text_address = text.sh_addr;
	if (add_symbols(&landmarks->functions, elf, &header) ||
	    (!landmarks->functions.symbols.count &&
	     add_debug_symbols(&landmarks->functions, fd, origin)))
		return -ENOMEM;
	op_symtab_finish(&landmarks->functions);
	end_each_at_next(&landmarks->functions);
	return 0;
}

uint64_t op_landmarks_address(const struct op_landmarks *landmarks, uint64_t offset)
{
	OP_FOR_EACH (segment, &landmarks->segments)
		if (offset - segment->p_offset < segment->p_filesz)
			return segment->p_vaddr + (offset - segment->p_offset);
	return offset;
}
