#include "libdb/odb_symbols.h"

#include <inttypes.h>

#include "libdb/odb_columns.h"
#include "libdb/odb_file.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

#define MAGIC "OPSNAMES"

enum { SECTION_SYMBOLS };

static const struct odb_column columns[] = {
	ODB_COLUMN(struct op_symbol, offset, ODB_DELTA),
	ODB_COLUMN(struct op_symbol, size, ODB_PLAIN),
	{ 0 },
};

struct odb_symbols_name odb_symbols_name(struct op_id id)
{
	struct odb_symbols_name name;

	snprintf(name.text, sizeof(name.text), "%016" PRIx64 "%016" PRIx64 ".symbols", id.high,
		 id.low);
	return name;
}

int odb_symbols_save(int images_fd, struct op_id id, const struct op_symtab *table)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };
	struct odb_section section = { SECTION_SYMBOLS, 0, (uint32_t)table->symbols.count };

	odb_columns_write(&content, ODB_ROWS(&table->symbols), columns);
	OP_FOR_EACH (symbol, &table->symbols)
		op_buffer_add_string(&content, op_symtab_name(table, symbol));
	odb_file_begin(&file, MAGIC);
	odb_file_add(&file, section, &content);

	int err = odb_file_end(&file);

	return err ? err : op_publish(images_fd, odb_symbols_name(id).text, file.data, file.size);
}

static int decode_symbols(void *context, struct odb_section section, struct op_cursor *content)
{
	struct op_symtab *table = context;

	if (table->symbols.count)
		return -EBADMSG;
	if (!op_array_reserve(&table->symbols, section.rows))
		return -ENOMEM;
	table->symbols.count = section.rows;
	odb_columns_read(content, ODB_ROWS(&table->symbols), columns);

	size_t names_size = content->left;

	table->names.size = 0;
	op_buffer_add(&table->names, content->next, names_size);
	OP_FOR_EACH (symbol, &table->symbols) {
		symbol->name = (uint32_t)(names_size - content->left);
		op_cursor_string(content);
	}
	return table->names.failed ? -ENOMEM : 0;
}

int odb_symbols_load(int images_fd, struct op_id id, struct op_symtab *table,
		     struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	int err = odb_file_load(images_fd, odb_symbols_name(id).text, &file, error);

	if (!err)
		err = odb_file_read(op_cursor_over(file.data, file.size), MAGIC, SECTION_SYMBOLS,
				    decode_symbols, table, error);
	if (!err)
		op_symtab_finish(table);
	return err;
}
