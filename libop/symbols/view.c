#include "libop/symbols/view.h"

#include <errno.h>
#include <stdio.h>

#include "libop/symbols/unpack.h"

static const char *const section_names[OP_DWARF_SECTIONS] = {
	[OP_DWARF_INFO] = "info",	  [OP_DWARF_ABBREV] = "abbrev",
	[OP_DWARF_STR] = "str",		  [OP_DWARF_STR_OFFSETS] = "str_offsets",
	[OP_DWARF_LINE_STR] = "line_str", [OP_DWARF_ADDR] = "addr",
	[OP_DWARF_RANGES] = "ranges",	  [OP_DWARF_RNGLISTS] = "rnglists",
	[OP_DWARF_LINE] = "line",
};

enum { FIRST_SECTION = 2, NAME_SIZE = 32 };

/* An ELF file whose sections hold a placeholder, until libelf is given their real bytes. */
struct headers {
	Elf64_Ehdr file;
	Elf64_Shdr sections[FIRST_SECTION + OP_DWARF_SECTIONS];
	char names[1 + OP_DWARF_SECTIONS][NAME_SIZE];
};

/* libdw trusts the last string to end. */
static void cut_after_last_string(struct op_cursor *strings)
{
	const uint8_t *end = strings->left ? memrchr(strings->next, 0, strings->left) : NULL;

	strings->left = end ? (size_t)(end - strings->next) + 1 : 0;
}

/* In a .dwo file, gcc gives each type unit a section of the same name as the compilation unit's,
 * which comes last. */
static const struct op_section *split_section(const struct op_object *object, const char *name)
{
	const struct op_section *found = op_debug_section(object, name, ".dwo");

	OP_FOR_EACH (section, &object->sections)
		if (found && !strcmp(section->name, found->name))
			found = section;
	return found;
}

int op_view_load(struct op_view *view, struct op_object *object, bool is_split)
{
	for (size_t i = 0; i < OP_DWARF_SECTIONS; i++)
		if (op_unpack_section(object,
				      is_split ? split_section(object, section_names[i])
					       : op_debug_section(object, section_names[i], ""),
				      &view->sections[i]))
			return -ENOMEM;
	cut_after_last_string(&view->sections[OP_DWARF_STR]);
	cut_after_last_string(&view->sections[OP_DWARF_LINE_STR]);
	return 0;
}

static void fill_headers(struct headers *headers, const struct op_view *view, bool is_split)
{
	headers->file = (Elf64_Ehdr){
		.e_ident = { ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, ELFCLASS64, ELFDATA2LSB,
			     EV_CURRENT },
		.e_type = ET_DYN,
		.e_version = EV_CURRENT,
		.e_shoff = offsetof(struct headers, sections),
		.e_ehsize = sizeof(Elf64_Ehdr),
		.e_shentsize = sizeof(Elf64_Shdr),
		.e_shnum = FIRST_SECTION + OP_DWARF_SECTIONS,
		.e_shstrndx = 1,
	};
	headers->sections[1] = (Elf64_Shdr){ .sh_type = SHT_STRTAB,
					     .sh_offset = offsetof(struct headers, names),
					     .sh_size = sizeof(headers->names) };
	for (unsigned i = 0; i < OP_DWARF_SECTIONS; i++) {
		snprintf(headers->names[1 + i], NAME_SIZE, ".debug_%s%s", section_names[i],
			 is_split ? ".dwo" : "");
		headers->sections[FIRST_SECTION + i] = (Elf64_Shdr){
			.sh_name = (1 + i) * NAME_SIZE,
			.sh_type = view->sections[i].left ? SHT_PROGBITS : SHT_NOBITS,
			.sh_size = 1,
		};
	}
}

int op_view_open(struct op_view *view, bool is_split)
{
	view->headers = calloc(1, sizeof(struct headers));
	if (!view->headers)
		return -ENOMEM;
	fill_headers(view->headers, view, is_split);
	elf_version(EV_CURRENT);
	view->elf = elf_memory(view->headers, sizeof(struct headers));
	for (size_t i = 0; i < OP_DWARF_SECTIONS; i++) {
		Elf_Data *data = elf_getdata(elf_getscn(view->elf, FIRST_SECTION + i), NULL);

		if (!data)
			return -ENOMEM;
		data->d_buf = (void *)view->sections[i].next;
		data->d_size = view->sections[i].left;
	}
	view->dwarf = dwarf_begin_elf(view->elf, DWARF_C_READ, NULL);
	return 0;
}

void op_view_close(struct op_view *view)
{
	dwarf_end(view->dwarf);
	elf_end(view->elf);
	free(view->headers);
	*view = (struct op_view){ 0 };
}

const char *op_die_string(Dwarf_Die *die, unsigned name)
{
	Dwarf_Attribute attribute;

	return dwarf_formstring(dwarf_attr(die, name, &attribute));
}

uint64_t op_die_number(Dwarf_Die *die, unsigned name, uint64_t fallback)
{
	Dwarf_Attribute attribute;
	Dwarf_Word value;

	return dwarf_formudata(dwarf_attr(die, name, &attribute), &value) ? fallback : value;
}
