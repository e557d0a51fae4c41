#include "libop/symbols/cfi.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

enum { INDEX_VERSION = 1, INDEX_ENTRY_SIZE = 8 };

/* libdw splits the section into entries, but leaves their addresses encoded. */
static bool read_entry(const struct op_cfi *cfi, Dwarf_Off offset, Dwarf_Off *next,
		       Dwarf_CFI_Entry *ret)
{
	Elf_Data data = { .d_buf = (void *)cfi->entries.next, .d_size = cfi->entries.left };

	return offset < data.d_size && !dwarf_next_cfi(cfi->object->bytes.next, &data,
						       !cfi->is_debug_frame, offset, next, ret);
}

/* A value in the format of @encoding. Linkers use only those of fixed size for addresses. */
static uint64_t take_value(const struct op_object *object, struct op_cursor *cursor,
			   uint8_t encoding)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
		return op_field(cursor, op_object_word_size(object));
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

/* How the entries under @cie encode addresses; DW_EH_PE_omit if unknown. */
static uint8_t encoding_of(const struct op_object *object, const Dwarf_CIE *cie)
{
	struct op_cursor data = op_cursor_over(cie->augmentation_data, cie->augmentation_data_size);

	for (const char *letter = cie->augmentation; *letter; letter++) {
		if (strchr("zSBG", *letter))
			continue;

		uint8_t encoding = (uint8_t)op_field(&data, 1);

		if (*letter == 'P')
			take_value(object, &data, encoding);
		if (data.failed || !strchr("LPR", *letter))
			return DW_EH_PE_omit;
		if (*letter == 'R')
			return encoding;
	}
	return DW_EH_PE_absptr;
}

static struct op_cursor between(const uint8_t *start, const uint8_t *end)
{
	return op_cursor_over(start, start < end ? (size_t)(end - start) : 0);
}

static struct op_cie read_cie(const struct op_cfi *cfi, Dwarf_Off offset)
{
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	if (!read_entry(cfi, offset, &next, &entry) || !dwarf_cfi_cie_p(&entry))
		return (struct op_cie){ offset + 1, .encoding = DW_EH_PE_omit };
	return (struct op_cie){
		.position = offset + 1,
		.encoding = encoding_of(cfi->object, &entry.cie),
		.has_augmentation_size = entry.cie.augmentation[0] == 'z',
		.is_signal_frame = strchr(entry.cie.augmentation, 'S'),
		.code_factor = entry.cie.code_alignment_factor,
		.data_factor = entry.cie.data_alignment_factor,
		.return_register = entry.cie.return_address_register,
		.program =
			between(entry.cie.initial_instructions, entry.cie.initial_instructions_end),
	};
}

bool op_cfi_next(const struct op_cfi *cfi, uint64_t *offset, struct op_cie *cie, struct op_fde *ret)
{
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	if (!read_entry(cfi, *offset, &next, &entry) || next <= *offset)
		return false;
	*offset = next;
	*ret = (struct op_fde){ 0 };
	if (dwarf_cfi_cie_p(&entry))
		return true;
	if (!cie->position || cie->position != entry.fde.CIE_pointer + 1)
		*cie = read_cie(cfi, entry.fde.CIE_pointer);

	struct op_cursor fields = between(entry.fde.start, entry.fde.end);
	uint64_t here = cfi->address + (uint64_t)(entry.fde.start - cfi->entries.next);
	uint64_t start = take_value(cfi->object, &fields, cie->encoding);
	uint64_t size = take_value(cfi->object, &fields, cie->encoding);
	bool is_relative = (cie->encoding & 0xf0) == DW_EH_PE_pcrel;

	if (fields.failed || size > UINT32_MAX || (!is_relative && (cie->encoding & 0xf0)))
		return true;
	if (cie->has_augmentation_size)
		op_field_bytes(&fields, op_field_uleb(&fields));
	*ret = (struct op_fde){ start + (is_relative ? here : 0), (uint32_t)size, fields };
	return true;
}

/* Returns the header's formats, or NULL; and leaves @header after the address of the entries. */
static const uint8_t *read_header(const struct op_object *object, struct op_cursor *header,
				  uint64_t *header_address, uint64_t *entries_address)
{
	const Elf64_Phdr *segment = op_object_segment(object, PT_GNU_EH_FRAME);

	if (!segment)
		return NULL;
	*header = op_object_at(object, segment->p_vaddr);
	*header_address = segment->p_vaddr;

	const uint8_t *format = op_cursor_take(header, 4, 1);

	if (!format || format[0] != INDEX_VERSION || (format[1] & 0xf0) != DW_EH_PE_pcrel)
		return NULL;
	*entries_address = segment->p_vaddr + 4 + take_value(object, header, format[1]);
	return format;
}

struct op_cfi op_cfi_of(const struct op_object *object)
{
	const struct op_section *section = op_object_section(object, ".eh_frame");
	struct op_cfi cfi = { .object = object };
	struct op_cursor header;
	uint64_t unused;

	if (read_header(object, &header, &unused, &cfi.address))
		cfi.entries = op_object_at(object, cfi.address);
	/* Only the section tells where the entries end. */
	if (section && (!cfi.entries.left || section->address == cfi.address)) {
		cfi.entries = op_object_content(object, section);
		cfi.address = section->address;
	}
	return cfi;
}

struct op_cursor op_cfi_index(const struct op_object *object, uint64_t *address)
{
	struct op_cursor header;
	uint64_t unused;
	const uint8_t *format = read_header(object, &header, address, &unused);

	if (!format || format[2] != DW_EH_PE_udata4 ||
	    format[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return (struct op_cursor){ 0 };

	uint64_t count = op_cursor_u32(&header);

	return op_field_bytes(&header, count * INDEX_ENTRY_SIZE);
}
