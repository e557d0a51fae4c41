#include "libop/symbols/tables.h"

#include <sys/param.h>

uint64_t op_dynamic_value(const struct op_object *object, uint64_t tag)
{
	const Elf64_Phdr *segment = op_object_segment(object, PT_DYNAMIC);
	size_t word = op_object_word_size(object);

	if (!segment)
		return 0;

	struct op_cursor entries =
		op_bytes_slice(object->bytes, segment->p_offset, segment->p_filesz);

	for (uint64_t found; (found = op_field(&entries, word));) {
		uint64_t value = op_field(&entries, word);

		if (found == tag)
			return value;
	}
	return 0;
}

static struct op_cursor dynamic_table(const struct op_object *object, uint64_t tag)
{
	uint64_t address = op_dynamic_value(object, tag);

	return address ? op_object_at(object, address) : (struct op_cursor){ .failed = true };
}

/* Only the hash tables tell how many dynamic symbols there are. */
static uint64_t count_dynamic_symbols(const struct op_object *object)
{
	struct op_cursor hash = dynamic_table(object, DT_HASH);

	if (hash.left)
		return op_field_at(hash, 4, 4);
	hash = dynamic_table(object, DT_GNU_HASH);

	uint64_t buckets = op_cursor_u32(&hash);
	uint64_t first = op_cursor_u32(&hash);
	uint64_t filter_words = op_cursor_u32(&hash);
	uint64_t last = 0;

	op_field_bytes(&hash, 4 + filter_words * op_object_word_size(object));
	while (buckets-- && !hash.failed) {
		uint64_t start = op_cursor_u32(&hash);

		last = MAX(last, start);
	}
	if (last < first)
		return first;
	/* The lowest bit marks the end of a chain. */
	hash = op_bytes_from(hash, (last - first) * 4);
	while (!(op_cursor_u32(&hash) & 1) && !hash.failed)
		last++;
	return hash.failed ? 0 : last + 1;
}

static size_t symbol_size(const struct op_object *object)
{
	return object->is_64_bit ? sizeof(Elf64_Sym) : sizeof(Elf32_Sym);
}

struct op_symbol_table op_symbol_table(const struct op_object *object, uint32_t type)
{
	struct op_symbol_table table = { .object = object, .is_dynamic = type == SHT_DYNSYM };

	OP_FOR_EACH (section, &object->sections) {
		if (section->type != type || section->link >= object->sections.count)
			continue;
		table.entries = op_object_content(object, section);
		table.names = op_object_content(object, &object->sections.items[section->link]);
	}
	if (type == SHT_DYNSYM && !object->sections.count) {
		table.entries = op_bytes_slice(dynamic_table(object, DT_SYMTAB), 0,
					       count_dynamic_symbols(object) * symbol_size(object));
		table.names = op_bytes_slice(dynamic_table(object, DT_STRTAB), 0,
					     op_dynamic_value(object, DT_STRSZ));
	}
	table.count = table.entries.left / symbol_size(object);
	return table;
}

Elf64_Sym op_symbol_at(const struct op_symbol_table *table, size_t number)
{
	Elf64_Sym wide = { 0 };
	Elf32_Sym narrow;

	if (number >= table->count)
		return wide;
	if (table->object->is_64_bit) {
		memcpy(&wide, table->entries.next + number * sizeof(wide), sizeof(wide));
		return wide;
	}
	memcpy(&narrow, table->entries.next + number * sizeof(narrow), sizeof(narrow));
	return (Elf64_Sym){ narrow.st_name,  narrow.st_info,  narrow.st_other,
			    narrow.st_shndx, narrow.st_value, narrow.st_size };
}

static int each_in(const struct op_object *object, struct op_cursor table, bool has_addends,
		   op_relocation_fn *take, void *context)
{
	size_t word = op_object_word_size(object);
	int err = 0;

	while (!err && table.left >= (has_addends ? 3 : 2) * word) {
		struct op_relocation relocation = { .address = op_field(&table, word) };
		uint64_t info = op_field(&table, word);

		relocation.type =
			(uint32_t)(object->is_64_bit ? ELF64_R_TYPE(info) : ELF32_R_TYPE(info));
		relocation.symbol =
			(uint32_t)(object->is_64_bit ? ELF64_R_SYM(info) : ELF32_R_SYM(info));
		relocation.addend =
			has_addends
				? op_field(&table, word)
				: op_field_at(op_object_at(object, relocation.address), 0, word);
		err = take(context, &relocation);
	}
	return err;
}

static struct op_cursor sized_table(const struct op_object *object, uint64_t tag, uint64_t size_tag)
{
	return op_bytes_slice(dynamic_table(object, tag), 0, op_dynamic_value(object, size_tag));
}

int op_each_relocation(const struct op_object *object, op_relocation_fn *take, void *context)
{
	/* A static program has no dynamic segment, but may have the sections. */
	static const char *const names[] = { ".rela.plt", ".rela.dyn", ".rela.iplt",
					     ".rel.plt",  ".rel.dyn",  ".rel.iplt" };
	int err = 0;

	if (op_dynamic_value(object, DT_SYMTAB)) {
		err = each_in(object, sized_table(object, DT_JMPREL, DT_PLTRELSZ),
			      op_dynamic_value(object, DT_PLTREL) == DT_RELA, take, context);
		if (!err)
			err = each_in(object, sized_table(object, DT_RELA, DT_RELASZ), true, take,
				      context);
		if (!err)
			err = each_in(object, sized_table(object, DT_REL, DT_RELSZ), false, take,
				      context);
		return err;
	}
	for (size_t i = 0; !err && i < sizeof(names) / sizeof(*names); i++) {
		const struct op_section *section = op_object_section(object, names[i]);

		if (section)
			err = each_in(object, op_object_content(object, section),
				      section->type == SHT_RELA, take, context);
	}
	return err;
}
