#include "libop/symbols/go.h"

#include "libop/symbols/tables.h"

#define MAGIC_1_16 0xfffffffaU
#define MAGIC_1_18 0xfffffff0U
#define MAGIC_1_20 0xfffffff1U

enum {
	NOTE_BUILD_ID = 4,
	MOST_CANDIDATES = 8,
	/* Words of the runtime's description of a module, which starts with the table's address. */
	MODULE_NAMES = 1,
	MODULE_LOWEST = 20,
	MODULE_HIGHEST = 21,
	MODULE_TEXT = 22,
	/* Which of a function's tables of values tells the inlined call. */
	INLINED_CALLS = 2,
};

struct function {
	uint64_t start;
	uint64_t size;
	const char *name;
	uint32_t unit;
	/* Where its tables start among the values, or 0. */
	uint32_t files;
	uint32_t lines;
	uint32_t inlined;
};

static uint64_t start_of(const struct op_go *go, uint64_t number)
{
	return go->text + op_field_at(go->functions, number * 2 * go->start_size, go->start_size);
}

/* Returns the offset of the names, or 0 if @table is none. */
static uint64_t read_header(struct op_go *go, struct op_cursor table, size_t word)
{
	struct op_cursor header = table;

	*go = (struct op_go){ .magic = op_cursor_u32(&header) };
	op_cursor_u16(&header);
	go->instruction_size = op_field(&header, 1);
	if ((go->magic != MAGIC_1_16 && go->magic != MAGIC_1_18 && go->magic != MAGIC_1_20) ||
	    op_field(&header, 1) != word)
		return 0;
	go->start_size = go->magic == MAGIC_1_16 ? word : 4;
	go->count = op_field(&header, word);
	/* The number of files, and the start of the text, which not every linker fills in. */
	op_field_bytes(&header, go->magic == MAGIC_1_16 ? word : 2 * word);

	uint64_t names = op_field(&header, word);

	go->names = op_bytes_from(table, names);
	go->units = op_bytes_from(table, op_field(&header, word));
	go->files = op_bytes_from(table, op_field(&header, word));
	go->values = op_bytes_from(table, op_field(&header, word));
	go->functions = op_bytes_from(table, op_field(&header, word));
	return !header.failed && go->count < go->functions.left / 2 / go->start_size ? names : 0;
}

struct search {
	uint64_t wanted;
	uint64_t found;
};

static int match_address(void *context, const struct op_relocation *relocation)
{
	struct search *search = context;

	search->found = relocation->addend;
	return relocation->address == search->wanted && !relocation->symbol;
}

static int match_addend(void *context, const struct op_relocation *relocation)
{
	struct search *search = context;

	search->found = relocation->address;
	return relocation->addend == search->wanted && !relocation->symbol;
}

/* Some linkers leave a pointer's value to its relocation. */
static uint64_t pointer_at(const struct op_object *object, uint64_t base, size_t number)
{
	size_t word = op_object_word_size(object);
	struct search search = { .wanted = base + number * word };
	uint64_t value = op_field_at(op_object_at(object, search.wanted), 0, word);

	return !value && op_each_relocation(object, match_address, &search) ? search.found : value;
}

/* The module says where the text starts, and proves that the table is not merely data. */
static bool fits_module(struct op_go *go, const struct op_object *object, uint64_t module,
			uint64_t names)
{
	if (pointer_at(object, module, MODULE_NAMES) != names)
		return false;
	go->text = go->magic == MAGIC_1_16 ? 0 : pointer_at(object, module, MODULE_TEXT);
	return start_of(go, 0) == pointer_at(object, module, MODULE_LOWEST) &&
	       start_of(go, go->count) == pointer_at(object, module, MODULE_HIGHEST);
}

/* Step to the next occurrence of @pattern. */
static bool seek(struct op_cursor *bytes, const void *pattern, size_t size)
{
	const uint8_t *found = bytes->left ? memmem(bytes->next, bytes->left, pattern, size) : NULL;

	if (found)
		*bytes = op_bytes_from(*bytes, (uint64_t)(found - bytes->next));
	return found;
}

static struct op_cursor loaded(const struct op_object *object, const Elf64_Phdr *segment)
{
	return op_bytes_slice(object->bytes, segment->p_offset,
			      segment->p_type == PT_LOAD ? segment->p_filesz : 0);
}

static uint64_t address_of(const Elf64_Phdr *segment, struct op_cursor rest)
{
	return segment->p_vaddr + segment->p_filesz - rest.left;
}

static bool find_module(struct op_go *go, const struct op_object *object, uint64_t table,
			uint64_t names)
{
	struct search search = { .wanted = table };
	int tries = MOST_CANDIDATES;

	OP_FOR_EACH (segment, &object->segments)
		for (struct op_cursor rest = loaded(object, segment);
		     (segment->p_flags & PF_W) &&
		     seek(&rest, &table, op_object_word_size(object)) && tries-- > 0;
		     op_field(&rest, 1))
			if (fits_module(go, object, address_of(segment, rest), names))
				return true;
	return op_each_relocation(object, match_addend, &search) &&
	       fits_module(go, object, search.found, names);
}

static bool try_table(struct op_go *go, const struct op_object *object, uint64_t address,
		      int *tries)
{
	size_t word = op_object_word_size(object);
	uint64_t names = address % word ? 0 : read_header(go, op_object_at(object, address), word);

	return names && (*tries)-- > 0 && find_module(go, object, address, address + names);
}

struct op_go op_go_find(const struct op_object *object)
{
	const struct op_section *section = op_object_section(object, ".gopclntab");
	int tries = MOST_CANDIDATES;
	struct op_go go;

	if (section && try_table(&go, object, section->address, &tries))
		return go;
	if (!op_object_section(object, ".go.buildinfo") &&
	    !op_object_note(object, "Go", NOTE_BUILD_ID).left)
		return (struct op_go){ 0 };
	/* An external linker merges the table with other data. All magic numbers end alike. */
	OP_FOR_EACH (segment, &object->segments)
		for (struct op_cursor rest = loaded(object, segment);
		     tries > 0 && seek(&rest, "\xff\xff\xff\0\0", 5); op_field(&rest, 1))
			if (try_table(&go, object, address_of(segment, rest) - 1, &tries))
				return go;
	return (struct op_go){ 0 };
}

/* A table is a run of pairs: a change of the value, and how much code the value then holds for.
 * Returns the value at @offset, or -1; *end is where it, or else the table, ends. */
static int32_t value_at(const struct op_go *go, uint32_t table, uint64_t offset, uint64_t *end)
{
	struct op_cursor pairs = op_bytes_from(go->values, table);
	uint32_t value = UINT32_MAX;

	for (*end = 0; table;) {
		uint32_t change = (uint32_t)op_field_uleb(&pairs);
		uint64_t length = op_field_uleb(&pairs);

		if (pairs.failed || !length || (!change && *end))
			break;
		value += (change >> 1) ^ -(change & 1);
		*end += length * go->instruction_size;
		if (offset < *end)
			return (int32_t)value;
	}
	return -1;
}

/* The last function that starts at or before @address, or else the first. */
static uint64_t number_at(const struct op_go *go, uint64_t address)
{
	uint64_t low = 0;
	uint64_t high = go->count;

	while (high - low > 1) {
		uint64_t middle = low + (high - low) / 2;

		if (start_of(go, middle) <= address)
			low = middle;
		else
			high = middle;
	}
	return low;
}

uint64_t op_go_next(const struct op_go *go, uint64_t address)
{
	uint64_t number = number_at(go, address);

	for (uint64_t i = number; go->count && i <= number + 1; i++)
		if (start_of(go, i) > address)
			return start_of(go, i);
	return UINT64_MAX;
}

static bool find_function(const struct op_go *go, uint64_t address, struct function *ret)
{
	if (!go->count)
		return false;

	uint64_t low = number_at(go, address);
	struct op_cursor fields = op_bytes_from(
		go->functions,
		op_field_at(go->functions, (2 * low + 1) * go->start_size, go->start_size));

	ret->start = go->text + op_field(&fields, go->start_size);
	ret->name = op_bytes_string(go->names, op_cursor_u32(&fields));
	/* Its arguments, deferred calls and stack depths. */
	op_field_bytes(&fields, 12);
	ret->files = op_cursor_u32(&fields);
	ret->lines = op_cursor_u32(&fields);

	uint32_t tables = op_cursor_u32(&fields);

	ret->unit = op_cursor_u32(&fields);
	op_field_bytes(&fields, go->magic == MAGIC_1_20 ? 8 : 4);
	ret->inlined =
		tables > INLINED_CALLS ? (uint32_t)op_field_at(fields, INLINED_CALLS * 4, 4) : 0;
	/* Padding, or code that is not Go's, may lie between a function's end and the next. */
	value_at(go, ret->lines, UINT64_MAX, &ret->size);
	return !fields.failed && *ret->name && ret->start == start_of(go, low) &&
	       ret->start <= address && address - ret->start < ret->size &&
	       address < start_of(go, low + 1);
}

bool op_go_function(const struct op_go *go, uint64_t address, struct op_function *ret)
{
	struct function function;

	if (!find_function(go, address, &function))
		return false;
	*ret = (struct op_function){ function.name, function.start, function.size };
	return true;
}

bool op_go_line(const struct op_go *go, uint64_t address, struct op_source_frame *ret)
{
	struct function function;
	uint64_t end;

	if (!find_function(go, address, &function))
		return false;

	uint64_t offset = address - function.start;
	int32_t file = value_at(go, function.files, offset, &end);
	int32_t line = value_at(go, function.lines, offset, &end);
	bool is_inlined = value_at(go, function.inlined, offset, &end) >= 0;
	struct op_cursor place =
		op_bytes_from(go->units, ((uint64_t)function.unit + (uint32_t)file) * 4);
	const char *path = op_bytes_string(go->files, op_cursor_u32(&place));

	if (file < 0 || line < 0 || place.failed || !*path)
		return false;
	*ret = (struct op_source_frame){ is_inlined ? NULL : function.name, path, (uint32_t)line };
	return true;
}
