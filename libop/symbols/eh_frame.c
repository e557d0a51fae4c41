#include "libop/symbols/eh_frame.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <gelf.h>

#include "libop/base/cursor.h"

/* libdw splits the section into entries, but leaves their addresses encoded. */
struct section {
	const unsigned char *ident;
	Elf_Data *data;
	uint64_t address;
};

static bool find_section(Elf *elf, struct section *ret)
{
	size_t names;

	if (elf_getshdrstrndx(elf, &names))
		return false;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const char *name = gelf_getshdr(section, &header)
					   ? elf_strptr(elf, names, header.sh_name)
					   : NULL;

		if (name && !strcmp(name, ".eh_frame")) {
			*ret = (struct section){ (const unsigned char *)elf_getident(elf, NULL),
						 elf_rawdata(section, NULL), header.sh_addr };
			return ret->ident && ret->ident[EI_DATA] == ELFDATA2LSB && ret->data &&
			       ret->data->d_buf;
		}
	}
	return false;
}

/* A value in the format of @encoding. Linkers use only those of fixed size for addresses. */
static uint64_t take_value(const struct section *section, struct op_cursor *cursor,
			   uint8_t encoding)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
		return section->ident[EI_CLASS] == ELFCLASS64 ? op_cursor_u64(cursor)
							      : op_cursor_u32(cursor);
	case DW_EH_PE_udata4:
		return op_cursor_u32(cursor);
	case DW_EH_PE_sdata4:
		return (uint64_t)(int32_t)op_cursor_u32(cursor);
	case DW_EH_PE_udata8:
	case DW_EH_PE_sdata8:
		return op_cursor_u64(cursor);
	default:
		op_cursor_fail(cursor);
		return 0;
	}
}

/* How the entries under the common entry at @offset encode addresses; DW_EH_PE_omit if unknown. */
static uint8_t encoding_at(const struct section *section, Dwarf_Off offset)
{
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	if (dwarf_next_cfi(section->ident, section->data, true, offset, &next, &entry) ||
	    !dwarf_cfi_cie_p(&entry))
		return DW_EH_PE_omit;

	struct op_cursor data =
		op_cursor_over(entry.cie.augmentation_data, entry.cie.augmentation_data_size);

	for (const char *letter = entry.cie.augmentation; *letter; letter++) {
		uint8_t encoding;

		if (strchr("zSB", *letter))
			continue;
		op_cursor_copy(&data, &encoding, sizeof(encoding));
		if (*letter == 'P')
			take_value(section, &data, encoding);
		if (data.failed || !strchr("LPR", *letter))
			return DW_EH_PE_omit;
		if (*letter == 'R')
			return encoding;
	}
	return DW_EH_PE_absptr;
}

int op_eh_frame_functions(Elf *elf, op_range_fn *take, void *context)
{
	struct section section;
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;
	int err = 0;

	if (!find_section(elf, &section))
		return 0;
	for (Dwarf_Off offset = 0;
	     !err && !dwarf_next_cfi(section.ident, section.data, true, offset, &next, &entry);
	     offset = next) {
		if (dwarf_cfi_cie_p(&entry))
			continue;

		uint8_t encoding = encoding_at(&section, entry.fde.CIE_pointer);
		struct op_cursor fields =
			op_cursor_over(entry.fde.start, (size_t)(entry.fde.end - entry.fde.start));
		uint64_t here = section.address +
				(uint64_t)(entry.fde.start - (const uint8_t *)section.data->d_buf);
		uint64_t address = take_value(&section, &fields, encoding);
		uint64_t size = take_value(&section, &fields, encoding);
		bool is_relative = (encoding & 0xf0) == DW_EH_PE_pcrel;

		if (!fields.failed && (is_relative || !(encoding & 0xf0)))
			err = take(context, address + (is_relative ? here : 0), size);
	}
	return err;
}
