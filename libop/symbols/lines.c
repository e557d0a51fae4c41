#include "libop/symbols/lines.h"

#include <dwarf.h>
#include <limits.h>

#include "libop/base/cleanup.h"

struct reader {
	struct op_lines *lines;
	const struct op_view *view;
	const struct op_object *object;
	size_t offset_size;
	unsigned version;
	uint64_t instruction_size;
	int line_base;
	unsigned line_range;
	unsigned opcode_base;
	struct op_cursor operand_counts;
};

/* The registers of the line machine, and the sequence that it is in. */
struct state {
	uint64_t address;
	uint32_t file;
	uint32_t line;
	uint64_t start;
	size_t first_row;
	bool is_damaged;
};

void op_lines_free(struct op_lines *lines)
{
	OP_FOR_EACH (file, &lines->files)
		free(file->path);
	op_array_free(&lines->directories);
	op_array_free(&lines->files);
	op_array_free(&lines->rows);
	op_array_free(&lines->firsts);
	op_spans_free(&lines->sequences);
}

/* Without measuring it: the view has seen to it that each string ends. */
static const char *string_in(struct op_cursor strings, uint64_t offset)
{
	return offset < strings.left ? (const char *)strings.next + offset : "";
}

/* A value is a string, or else a number. */
static const char *take_value(const struct reader *reader, struct op_cursor *header, uint64_t form,
			      uint64_t *number)
{
	switch (form) {
	case DW_FORM_string:
		return op_cursor_string(header);
	case DW_FORM_line_strp:
		return string_in(reader->view->sections[OP_DWARF_LINE_STR],
				 op_field(header, reader->offset_size));
	case DW_FORM_strp:
		return string_in(reader->view->sections[OP_DWARF_STR],
				 op_field(header, reader->offset_size));
	case DW_FORM_udata:
		*number = op_field_uleb(header);
		break;
	case DW_FORM_data1:
		*number = op_field(header, 1);
		break;
	case DW_FORM_data2:
		*number = op_field(header, 2);
		break;
	case DW_FORM_data4:
		*number = op_field(header, 4);
		break;
	case DW_FORM_data8:
		*number = op_field(header, 8);
		break;
	case DW_FORM_data16:
		op_field_bytes(header, 16);
		break;
	case DW_FORM_block:
		op_field_bytes(header, op_field_uleb(header));
		break;
	default:
		op_cursor_fail(header);
	}
	return "";
}

static bool add_entry(struct op_lines *lines, bool is_file, const char *name, uint64_t directory)
{
	struct op_line_file entry = { name, directory, NULL };

	return is_file ? op_array_push(&lines->files, entry)
		       : op_array_push(&lines->directories, entry);
}

/* From DWARF 5 on, a list starts with the format of its entries. */
static bool take_described_list(const struct reader *reader, struct op_cursor *header, bool is_file)
{
	uint64_t fields = op_field(header, 1);
	struct op_cursor format = *header;

	for (uint64_t i = 0; i < 2 * fields; i++)
		op_field_uleb(header);
	for (uint64_t count = op_field_uleb(header); count && fields && !header->failed; count--) {
		struct op_cursor field = format;
		const char *name = "";
		uint64_t directory = 0;

		for (uint64_t i = 0; i < fields; i++) {
			uint64_t meaning = op_field_uleb(&field);
			uint64_t number = 0;
			const char *text =
				take_value(reader, header, op_field_uleb(&field), &number);

			if (meaning == DW_LNCT_path)
				name = text;
			else if (meaning == DW_LNCT_directory_index)
				directory = number;
		}
		if (!add_entry(reader->lines, is_file, name, directory))
			return false;
	}
	return true;
}

static bool take_lists(const struct reader *reader, struct op_cursor *header, const char *directory)
{
	struct op_lines *lines = reader->lines;

	if (reader->version >= 5)
		return take_described_list(reader, header, false) &&
		       take_described_list(reader, header, true);
	if (!add_entry(lines, false, directory ? directory : "", 0) ||
	    !add_entry(lines, true, "", 0))
		return false;
	for (const char *name; *(name = op_cursor_string(header));)
		if (!add_entry(lines, false, name, 0))
			return false;
	for (const char *name; *(name = op_cursor_string(header));) {
		if (!add_entry(lines, true, name, op_field_uleb(header)))
			return false;
		/* Its time and size. */
		op_field_uleb(header);
		op_field_uleb(header);
	}
	return true;
}

static bool add_row(struct op_lines *lines, struct state *state)
{
	if (lines->rows.count == state->first_row)
		state->start = state->address;

	struct op_line_row row = { (uint32_t)(state->address - state->start), state->file,
				   state->line };

	if (lines->rows.count > state->first_row) {
		struct op_line_row *last = &lines->rows.items[lines->rows.count - 1];

		state->is_damaged |= row.offset < last->offset;
		/* Of the rows at one address, the last describes the instruction. */
		if (row.offset == last->offset)
			*last = row;
		if (row.file == last->file && row.line == last->line)
			return true;
	}
	return op_array_push(&lines->rows, row);
}

static bool end_sequence(const struct reader *reader, struct state *state)
{
	struct op_lines *lines = reader->lines;

	if (lines->rows.count == state->first_row || state->is_damaged || !state->start ||
	    !op_object_code_at(reader->object, state->start))
		lines->rows.count = state->first_row;
	else if (op_spans_add(&lines->sequences, state->start, state->address - state->start,
			      lines->firsts.count - 1) ||
		 !op_array_push(&lines->firsts, lines->rows.count))
		return false;
	*state = (struct state){ .file = 1, .line = 1, .first_row = lines->rows.count };
	return true;
}

/* Returns false if memory is short. */
static bool step(const struct reader *reader, struct op_cursor *program, struct state *state)
{
	unsigned opcode = (unsigned)op_field(program, 1);
	struct op_cursor operands;

	if (opcode >= reader->opcode_base) {
		opcode -= reader->opcode_base;
		state->address += opcode / reader->line_range * reader->instruction_size;
		state->line += (uint32_t)reader->line_base + opcode % reader->line_range;
		return add_row(reader->lines, state);
	}
	switch (opcode) {
	case 0:
		operands = op_field_bytes(program, op_field_uleb(program));
		opcode = (unsigned)op_field(&operands, 1);
		if (opcode == DW_LNE_set_address)
			state->address = op_field(&operands, operands.left);
		return opcode != DW_LNE_end_sequence || end_sequence(reader, state);
	case DW_LNS_copy:
		return add_row(reader->lines, state);
	case DW_LNS_advance_pc:
		state->address += op_field_uleb(program) * reader->instruction_size;
		break;
	case DW_LNS_advance_line:
		state->line += (uint32_t)op_field_leb(program, true);
		break;
	case DW_LNS_set_file:
		state->file = (uint32_t)op_field_uleb(program);
		break;
	case DW_LNS_const_add_pc:
		state->address +=
			(255 - reader->opcode_base) / reader->line_range * reader->instruction_size;
		break;
	case DW_LNS_fixed_advance_pc:
		state->address += op_cursor_u16(program);
		break;
	default:
		for (uint64_t left = op_field_at(reader->operand_counts, opcode - 1, 1); left;
		     left--)
			op_field_uleb(program);
	}
	return true;
}

/* Leaves @table at the program, and returns the rest of the header, failed if it is unsound. */
static struct op_cursor take_header(struct reader *reader, struct op_cursor *table)
{
	uint64_t size = op_cursor_u32(table);

	reader->offset_size = size == UINT32_MAX ? 8 : 4;
	*table = op_field_bytes(table, size == UINT32_MAX ? op_cursor_u64(table) : size);
	reader->version = op_cursor_u16(table);
	/* The sizes of an address and a segment selector. */
	if (reader->version >= 5)
		op_cursor_u16(table);

	struct op_cursor header = op_field_bytes(table, op_field(table, reader->offset_size));

	reader->instruction_size = op_field(&header, 1);
	/* Operations per instruction, and whether rows start as statements. */
	op_field_bytes(&header, reader->version >= 4 ? 2 : 1);
	reader->line_base = ((int)op_field(&header, 1) ^ 0x80) - 0x80;
	reader->line_range = (unsigned)op_field(&header, 1);
	reader->opcode_base = (unsigned)op_field(&header, 1);
	reader->operand_counts = op_field_bytes(&header, reader->opcode_base - UINT64_C(1));
	if (reader->version < 2 || reader->version > 5 || !reader->line_range)
		op_cursor_fail(&header);
	return header;
}

int op_lines_read(struct op_lines *lines, const struct op_view *view, uint64_t offset,
		  const char *directory, const struct op_object *object)
{
	struct reader reader = { .lines = lines, .view = view, .object = object };
	struct op_cursor program = op_bytes_from(view->sections[OP_DWARF_LINE], offset);
	struct op_cursor header = take_header(&reader, &program);
	struct state state = { .file = 1, .line = 1 };

	lines->stored_size = header.left + program.left;

	bool has_memory =
		take_lists(&reader, &header, directory) && op_array_push(&lines->firsts, 0);

	while (has_memory && !header.failed && program.left)
		has_memory = step(&reader, &program, &state);
	if (has_memory && !op_spans_finish(&lines->sequences, NULL, NULL) && !header.failed)
		return 0;
	op_lines_free(lines);
	return header.failed ? 0 : -ENOMEM;
}

/* Each part counts from the one before, unless it is absolute. */
static char *join(const char *const *parts, size_t count)
{
	char path[3 * PATH_MAX + 3];
	size_t length = 0;

	for (size_t i = 0; i < count; i++) {
		size_t size = strnlen(parts[i], PATH_MAX);

		if (parts[i][0] == '/')
			length = 0;
		else if (size && length && path[length - 1] != '/')
			path[length++] = '/';
		memcpy(path + length, parts[i], size);
		length += size;
	}
	path[length] = '\0';
	return strdup(path);
}

int op_lines_file(struct op_lines *lines, uint64_t number, const char **ret)
{
	struct op_line_file *file =
		number < lines->files.count ? &lines->files.items[number] : NULL;

	*ret = NULL;
	if (!file || !*file->name || file->directory >= lines->directories.count)
		return 0;

	const struct op_line_file *directories = lines->directories.items;
	const char *parts[] = { directories[0].name,
				file->directory ? directories[file->directory].name : "",
				file->name };

	if (!file->path)
		file->path = join(parts, OP_COUNT_OF(parts));
	*ret = file->path;
	return *ret ? 0 : -ENOMEM;
}

int op_lines_find(struct op_lines *lines, uint64_t address, struct op_source_frame *frame)
{
	const struct op_span *sequence = op_spans_find(&lines->sequences, address);

	if (!sequence)
		return 0;

	size_t low = lines->firsts.items[sequence->value];
	size_t high = lines->firsts.items[sequence->value + 1];

	while (high - low > 1) {
		size_t middle = low + (high - low) / 2;

		if (lines->rows.items[middle].offset <= address - sequence->start)
			low = middle;
		else
			high = middle;
	}

	int err = op_lines_file(lines, lines->rows.items[low].file, &frame->file);

	frame->line = frame->file ? lines->rows.items[low].line : 0;
	return err;
}
