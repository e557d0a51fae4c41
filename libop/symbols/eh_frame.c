#include "libop/symbols/eh_frame.h"

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <errno.h>

enum { INDEX_VERSION = 1, INDEX_ENTRY_SIZE = 8 };

/* libdw splits the section into entries, but leaves their addresses encoded. */
static bool read_entry(const struct op_extents *extents, Dwarf_Off offset, Dwarf_Off *next,
		       Dwarf_CFI_Entry *ret)
{
	Elf_Data data = { .d_buf = (void *)extents->entries.next, .d_size = extents->entries.left };

	return offset < data.d_size &&
	       !dwarf_next_cfi(extents->object->bytes.next, &data, true, offset, next, ret);
}

/* A value in the format of @encoding. Linkers use only those of fixed size for addresses. */
static uint64_t take_value(const struct op_extents *extents, struct op_cursor *cursor,
			   uint8_t encoding)
{
	switch (encoding & 0x0f) {
	case DW_EH_PE_absptr:
		return op_field(cursor, op_object_word_size(extents->object));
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
static uint8_t encoding_at(const struct op_extents *extents, Dwarf_Off offset)
{
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	if (!read_entry(extents, offset, &next, &entry) || !dwarf_cfi_cie_p(&entry))
		return DW_EH_PE_omit;

	struct op_cursor data =
		op_cursor_over(entry.cie.augmentation_data, entry.cie.augmentation_data_size);

	for (const char *letter = entry.cie.augmentation; *letter; letter++) {
		if (strchr("zSB", *letter))
			continue;

		uint8_t encoding = (uint8_t)op_field(&data, 1);

		if (*letter == 'P')
			take_value(extents, &data, encoding);
		if (data.failed || !strchr("LPR", *letter))
			return DW_EH_PE_omit;
		if (*letter == 'R')
			return encoding;
	}
	return DW_EH_PE_absptr;
}

/* The size is 0 if @entry describes no function. */
static struct op_span function_of(const struct op_extents *extents, const Dwarf_CFI_Entry *entry)
{
	if (dwarf_cfi_cie_p(entry) || entry->fde.start > entry->fde.end)
		return (struct op_span){ 0 };

	uint8_t encoding = encoding_at(extents, entry->fde.CIE_pointer);
	struct op_cursor fields =
		op_cursor_over(entry->fde.start, (size_t)(entry->fde.end - entry->fde.start));
	uint64_t here = extents->entries_address + (uint64_t)(fields.next - extents->entries.next);
	uint64_t address = take_value(extents, &fields, encoding);
	uint64_t size = take_value(extents, &fields, encoding);
	bool is_relative = (encoding & 0xf0) == DW_EH_PE_pcrel;

	if (fields.failed || size > UINT32_MAX || (!is_relative && (encoding & 0xf0)))
		return (struct op_span){ 0 };
	return (struct op_span){ address + (is_relative ? here : 0), (uint32_t)size, 0 };
}

static bool use_linkers_index(struct op_extents *extents)
{
	const Elf64_Phdr *segment = op_object_segment(extents->object, PT_GNU_EH_FRAME);

	if (!segment)
		return false;

	struct op_cursor header = op_object_at(extents->object, segment->p_vaddr);
	const uint8_t *format = op_cursor_take(&header, 4, 1);

	if (!format || format[0] != INDEX_VERSION || (format[1] & 0xf0) != DW_EH_PE_pcrel)
		return false;
	extents->entries_address = segment->p_vaddr + 4 + take_value(extents, &header, format[1]);
	extents->entries = op_object_at(extents->object, extents->entries_address);
	if (format[2] != DW_EH_PE_udata4 || format[3] != (DW_EH_PE_datarel | DW_EH_PE_sdata4))
		return false;

	uint64_t count = op_cursor_u32(&header);

	extents->index = op_field_bytes(&header, count * INDEX_ENTRY_SIZE);
	extents->index_address = segment->p_vaddr;
	return extents->index.left;
}

int op_extents_init(struct op_extents *extents, const struct op_object *object)
{
	const struct op_section *section = op_object_section(object, ".eh_frame");
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	*extents = (struct op_extents){ .object = object };
	if (use_linkers_index(extents))
		return 0;
	if (section) {
		extents->entries = op_object_content(object, section);
		extents->entries_address = section->address;
	}
	for (Dwarf_Off at = 0; read_entry(extents, at, &next, &entry) && next > at; at = next) {
		struct op_span function = function_of(extents, &entry);

		if (function.size &&
		    op_spans_add(&extents->spans, function.start, function.size, 0)) {
			op_extents_free(extents);
			return -ENOMEM;
		}
	}
	return op_spans_finish(&extents->spans, NULL, NULL);
}

void op_extents_free(struct op_extents *extents)
{
	op_spans_free(&extents->spans);
}

/* Column 0 is where the function starts, and column 1 where its entry is. */
static uint64_t indexed(const struct op_extents *extents, size_t row, size_t column)
{
	return extents->index_address +
	       (uint64_t)(int32_t)op_field_at(extents->index, row * INDEX_ENTRY_SIZE + column * 4,
					      4);
}

static size_t count_up_to(const struct op_extents *extents, uint64_t address)
{
	size_t low = 0;
	size_t high = extents->index.left / INDEX_ENTRY_SIZE;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (indexed(extents, middle, 0) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct op_span op_extents_before(const struct op_extents *extents, uint64_t address)
{
	const struct op_span *own = op_spans_before(&extents->spans, address);
	size_t count = count_up_to(extents, address);
	Dwarf_CFI_Entry entry;
	Dwarf_Off next;

	if (count && read_entry(extents, indexed(extents, count - 1, 1) - extents->entries_address,
				&next, &entry)) {
		struct op_span function = function_of(extents, &entry);

		if (function.start == indexed(extents, count - 1, 0))
			return function;
	}
	return own ? *own : (struct op_span){ 0 };
}

uint64_t op_extents_next(const struct op_extents *extents, uint64_t address)
{
	size_t count = count_up_to(extents, address);

	return count < extents->index.left / INDEX_ENTRY_SIZE
		       ? indexed(extents, count, 0)
		       : op_spans_next(&extents->spans, address);
}
