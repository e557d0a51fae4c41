#include "libdb/odb_symbols.h"

#include "libdb/odb_chain.h"
#include "libdb/odb_columns.h"
#include "libdb/odb_images.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

#define MAGIC "OPSNAMES"

enum { SECTION_SYMBOLS, SECTION_NOTES, SECTION_RUNS, SECTION_OUTLINE };

static const struct odb_column columns[] = {
	ODB_COLUMN(struct op_symbol, offset, ODB_DELTA),
	ODB_COLUMN(struct op_symbol, size, ODB_PLAIN),
	{ 0 },
};

static const struct odb_column range_columns[] = {
	ODB_COLUMN(struct odb_run, offset, ODB_DELTA),
	ODB_COLUMN(struct odb_run, size, ODB_PLAIN),
	{ 0 },
};

static const struct odb_column run_columns[] = {
	ODB_COLUMN(struct odb_run, offset, ODB_DELTA),
	ODB_COLUMN(struct odb_run, size, ODB_PLAIN),
	ODB_COLUMN(struct odb_run, before, ODB_PLAIN),
	ODB_COLUMN(struct odb_run, after, ODB_PLAIN),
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

static int encode_link(struct odb_section section, struct op_buffer *content,
		       struct op_buffer *link)
{
	link->size = 0;
	odb_file_begin(link, MAGIC);
	odb_file_add(link, section, content);
	return odb_file_end(link);
}

int odb_symbols_encode_runs(const odb_runs *runs, struct op_buffer *link)
{
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };

	odb_columns_write(&content, ODB_ROWS(runs), run_columns);
	OP_FOR_EACH (run, runs)
		op_buffer_add_string(&content, run->name);
	return encode_link((struct odb_section){ SECTION_RUNS, 0, (uint32_t)runs->count }, &content,
			   link);
}

int odb_symbols_encode_end(struct op_cursor outline, struct op_buffer *link)
{
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };

	op_buffer_add(&content, outline.next, outline.left);
	return encode_link((struct odb_section){ .type = SECTION_OUTLINE }, &content, link);
}

struct decoder {
	const struct odb_symbols_reader *reader;
	bool awaits_end;
};

static int decode_runs(const struct odb_symbols_reader *reader, struct odb_section section,
		       struct op_cursor *content)
{
	OP_AUTO(op_freep) struct odb_run *runs = calloc(section.rows + 1, sizeof(*runs));

	if (!runs)
		return -ENOMEM;
	odb_columns_read(content, (struct odb_rows){ runs, section.rows, sizeof(*runs) },
			 section.type == SECTION_RUNS ? run_columns : range_columns);
	for (struct odb_run *run = runs; run < runs + section.rows; run++) {
		run->name = op_cursor_string(content);
		if (reader->take && reader->take(reader->context, run))
			return -ENOMEM;
	}
	return 0;
}

static int decode_section(void *context, struct odb_section section, struct op_cursor *content)
{
	struct decoder *decoder = context;
	struct op_buffer *extra = decoder->reader->extra;

	decoder->awaits_end = section.type == SECTION_RUNS;
	if (section.type == SECTION_SYMBOLS || section.type == SECTION_RUNS)
		return decode_runs(decoder->reader, section, content);
	if (extra)
		op_buffer_add(extra, content->next, content->left);
	return extra && extra->failed ? -ENOMEM : 0;
}

int odb_symbols_read(int images_fd, struct op_id id, const struct odb_symbols_reader *reader,
		     struct op_error *error)
{
	struct decoder decoder = { .reader = reader };
	struct odb_chain chain = { MAGIC, SECTION_OUTLINE, decode_section, .context = &decoder };
	int err =
		odb_chain_read(images_fd, odb_kept_name(id, ODB_KEPT_SYMBOLS).text, &chain, error);

	return !err && decoder.awaits_end ? op_fail(error, -EBADMSG, "it is cut short") : err;
}

bool odb_run_has_any(const struct odb_run *run, const odb_offsets *offsets)
{
	size_t low = 0;

	for (size_t high = offsets->count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (offsets->items[middle] < run->offset)
			low = middle + 1;
		else
			high = middle;
	}
	return low < offsets->count && offsets->items[low] - run->offset < run->size;
}

struct loader {
	const odb_offsets *wanted;
	struct op_symtab *table;
};

static int add_if_wanted(void *context, const struct odb_run *run)
{
	const struct loader *loader = context;
	struct op_symbol symbol = { run->offset, .size = run->size };

	return odb_run_has_any(run, loader->wanted)
		       ? op_symtab_add(loader->table, symbol, run->name, strlen(run->name))
		       : 0;
}

int odb_symbols_load(int images_fd, struct op_id id, const odb_offsets *wanted,
		     struct op_symtab *table, struct op_buffer *notes, struct op_error *error)
{
	struct loader loader = { wanted, table };
	int err = odb_symbols_read(images_fd, id,
				   &(struct odb_symbols_reader){ add_if_wanted, &loader, notes },
				   error);

	if (!err)
		op_symtab_finish(table);
	return err;
}
