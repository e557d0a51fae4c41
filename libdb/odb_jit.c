#include "libdb/odb_jit.h"

#include "libdb/odb_columns.h"
#include "libdb/odb_file.h"
#include "libdb/odb_images.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

#define MAGIC "OPSJITED"

enum { SECTION_HEADER, SECTION_ENTRIES };

static const struct odb_column columns[] = {
	ODB_COLUMN(struct odb_jit_entry, address, ODB_DELTA),
	ODB_COLUMN(struct odb_jit_entry, size, ODB_PLAIN),
	ODB_COLUMN(struct odb_jit_entry, since, ODB_DELTA),
	ODB_COLUMN(struct odb_jit_entry, until, ODB_DELTA),
	ODB_COLUMN(struct odb_jit_entry, moved_from, ODB_PLAIN),
	ODB_COLUMN(struct odb_jit_entry, flags, ODB_PLAIN),
	{ 0 },
};

_Static_assert(sizeof(struct odb_jit_header) == 40, "stored as it is");

void odb_jit_free(struct odb_jit_log *log)
{
	op_array_free(&log->entries);
	op_buffer_free(&log->names);
}

int odb_jit_add(struct odb_jit_log *log, struct odb_jit_entry entry, const char *name)
{
	if (log->names.size > UINT32_MAX)
		return -ENOMEM;
	entry.name = (uint32_t)log->names.size;
	op_buffer_add_string(&log->names, name);
	return !log->names.failed && op_array_push(&log->entries, entry) ? 0 : -ENOMEM;
}

int odb_jit_encode(const struct odb_jit_log *batch, struct op_buffer *bytes)
{
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };

	odb_file_begin(bytes, MAGIC);
	op_buffer_add(&content, &batch->header, sizeof(batch->header));
	odb_file_add(bytes, (struct odb_section){ .type = SECTION_HEADER }, &content);
	if (batch->entries.count) {
		odb_columns_write(&content, ODB_ROWS(&batch->entries), columns);
		op_buffer_add(&content, batch->names.data, batch->names.size);
		odb_file_add(
			bytes,
			(struct odb_section){ SECTION_ENTRIES, 0, (uint32_t)batch->entries.count },
			&content);
	}
	return odb_file_end(bytes);
}

static int decode_section(void *context, struct odb_section section, struct op_cursor *content)
{
	struct odb_jit_log *log = context;

	if (section.type == SECTION_HEADER) {
		op_cursor_copy(content, &log->header, sizeof(log->header));
		return log->header.tick ? 0 : -EBADMSG;
	}

	OP_AUTO(op_freep)
	struct odb_jit_entry *entries = calloc(section.rows + 1, sizeof(*entries));

	if (!entries)
		return -ENOMEM;
	odb_columns_read(content, (struct odb_rows){ entries, section.rows, sizeof(*entries) },
			 columns);
	for (uint32_t i = 0; i < section.rows; i++)
		if (odb_jit_add(log, entries[i], op_cursor_string(content)))
			return -ENOMEM;
	return 0;
}

int odb_jit_load(int images_fd, struct op_id id, struct odb_jit_log *log, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	int err = odb_file_load(images_fd, odb_kept_name(id, ODB_KEPT_JIT).text, &file, error);
	struct op_cursor rest = op_cursor_over(file.data, file.size);

	for (struct op_cursor batch; !err && (batch = odb_file_take(&rest)).left;)
		err = odb_file_read(batch, MAGIC, SECTION_ENTRIES, decode_section, log, error);
	return err;
}

struct op_id odb_jit_parent(int images_fd, struct op_id id)
{
	OP_AUTO(op_closep)
	int fd = op_open_regular(images_fd, odb_kept_name(id, ODB_KEPT_JIT).text);
	struct odb_jit_header header;

	return fd >= 0 && pread(fd, &header, sizeof(header), ODB_FIRST_SECTION) == sizeof(header)
		       ? header.parent
		       : (struct op_id){ 0 };
}
