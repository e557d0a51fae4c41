#include "libdb/odb_unwind.h"

#include "libdb/odb_file.h"
#include "libdb/odb_images.h"
#include "libop/base/cleanup.h"

#define MAGIC "OPSRULES"

enum section_type { SECTION_RULES, SECTION_ROWS };

enum { ROW_SIZE = 2 * sizeof(uint32_t) };

static const struct odb_column row_columns[] = {
	{ 0, sizeof(uint32_t), ODB_DELTA },
	{ sizeof(uint32_t), sizeof(uint32_t), ODB_PLAIN },
	{ 0 },
};

int odb_unwind_encode(struct odb_rows rows, struct op_cursor rules, struct op_buffer *file)
{
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };

	odb_file_begin(file, MAGIC);
	op_buffer_add(&content, rules.next, rules.left);
	odb_file_add(file, (struct odb_section){ .type = SECTION_RULES }, &content);
	odb_columns_write(&content, rows, row_columns);
	odb_file_add(file, (struct odb_section){ SECTION_ROWS, .rows = (uint32_t)rows.count },
		     &content);
	return odb_file_end(file);
}

struct parts {
	struct op_buffer *rows;
	struct op_buffer *rules;
};

static int take_section(void *context, struct odb_section section, struct op_cursor *content)
{
	const struct parts *parts = context;

	if (section.type == SECTION_RULES) {
		op_buffer_add(parts->rules, content->next, content->left);
		return parts->rules->failed ? -ENOMEM : 0;
	}

	void *room = op_buffer_extend(parts->rows, (size_t)section.rows * ROW_SIZE);

	if (parts->rows->failed)
		return -ENOMEM;
	odb_columns_read_more(content, (struct odb_rows){ room, section.rows, ROW_SIZE },
			      row_columns);
	return 0;
}

int odb_unwind_load(int images_fd, struct op_id id, struct op_buffer *rows, struct op_buffer *rules,
		    struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	int err = odb_file_load(images_fd, odb_kept_name(id, ODB_KEPT_UNWIND).text, &file, error);

	return err ? err
		   : odb_file_read(op_cursor_over(file.data, file.size), MAGIC, SECTION_ROWS,
				   take_section, &(struct parts){ rows, rules }, error);
}
