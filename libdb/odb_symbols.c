#include "libdb/odb_symbols.h"

#include "libdb/odb_columns.h"
#include "libdb/odb_file.h"
#include "libdb/odb_images.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

#define MAGIC "OPSNAMES"

enum { SECTION_SYMBOLS, SECTION_NOTES };

static const struct odb_column columns[] = {
	ODB_COLUMN(struct op_symbol, offset, ODB_DELTA),
	ODB_COLUMN(struct op_symbol, size, ODB_PLAIN),
	{ 0 },
};

int odb_symbols_add(struct op_buffer *file, const struct op_symtab *batch)
{
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };
	struct odb_section section = { SECTION_SYMBOLS, 0, (uint32_t)batch->symbols.count };

	odb_columns_write(&content, ODB_ROWS(&batch->symbols), columns);
	OP_FOR_EACH (symbol, &batch->symbols)
		op_buffer_add_string(&content, op_symtab_name(batch, symbol));
	if (!file->size)
		odb_file_begin(file, MAGIC);
	odb_file_add(file, section, &content);
	return file->failed ? -ENOMEM : 0;
}

void odb_symbols_add_notes(struct op_buffer *file, struct op_buffer *notes)
{
	odb_file_add(file, (struct odb_section){ .type = SECTION_NOTES }, notes);
}

int odb_symbols_save(int images_fd, struct op_id id, struct op_buffer *file)
{
	int err = odb_file_end(file);

	return err ? err
		   : op_publish(images_fd, odb_kept_name(id, ODB_KEPT_SYMBOLS).text, file->data,
				file->size);
}

struct loader {
	const odb_offsets *wanted;
	struct op_symtab *table;
	struct op_buffer *notes;
};

static int decode_symbols(const struct loader *loader, struct odb_section section,
			  struct op_cursor *content)
{
	const odb_offsets *wanted = loader->wanted;
	OP_AUTO(op_freep) struct op_symbol *symbols = calloc(section.rows + 1, sizeof(*symbols));
	size_t next = 0;

	if (!symbols)
		return -ENOMEM;
	odb_columns_read(content, (struct odb_rows){ symbols, section.rows, sizeof(*symbols) },
			 columns);
	for (const struct op_symbol *symbol = symbols; symbol < symbols + section.rows; symbol++) {
		const char *name = op_cursor_string(content);

		while (next < wanted->count && wanted->items[next] < symbol->offset)
			next++;
		if (next < wanted->count && wanted->items[next] - symbol->offset < symbol->size &&
		    op_symtab_add(loader->table, *symbol, name, strlen(name)))
			return -ENOMEM;
	}
	return 0;
}

static int decode_section(void *context, struct odb_section section, struct op_cursor *content)
{
	const struct loader *loader = context;

	if (section.type == SECTION_SYMBOLS)
		return decode_symbols(loader, section, content);
	if (loader->notes)
		op_buffer_add(loader->notes, content->next, content->left);
	return 0;
}

int odb_symbols_load(int images_fd, struct op_id id, const odb_offsets *wanted,
		     struct op_symtab *table, struct op_buffer *notes, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	int err = odb_file_load(images_fd, odb_kept_name(id, ODB_KEPT_SYMBOLS).text, &file, error);

	if (!err)
		err = odb_file_read(op_cursor_over(file.data, file.size), MAGIC, SECTION_NOTES,
				    decode_section, &(struct loader){ wanted, table, notes },
				    error);
	if (!err)
		op_symtab_finish(table);
	return err;
}
