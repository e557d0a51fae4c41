#include "libdb/odb_jit.h"

#include <inttypes.h>
#include <sys/param.h>
#include <xxhash.h>

#include "libdb/odb_chain.h"
#include "libdb/odb_columns.h"
#include "libdb/odb_images.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

#define MAGIC "OPSJITED"

enum { SECTION_HEADER, SECTION_ENTRIES, SECTION_LINES };

static const struct odb_column columns[] = {
	ODB_COLUMN(struct odb_jit_entry, address, ODB_DELTA),
	ODB_COLUMN(struct odb_jit_entry, size, ODB_PLAIN),
	ODB_COLUMN(struct odb_jit_entry, since, ODB_DELTA),
	ODB_COLUMN(struct odb_jit_entry, until, ODB_DELTA),
	ODB_COLUMN(struct odb_jit_entry, moved_from, ODB_PLAIN),
	ODB_COLUMN(struct odb_jit_entry, flags, ODB_PLAIN),
	{ 0 },
};

static const struct odb_column line_columns[] = {
	ODB_COLUMN(struct odb_jit_line, code, ODB_DELTA),
	ODB_COLUMN(struct odb_jit_line, offset, ODB_DELTA),
	ODB_COLUMN(struct odb_jit_line, line, ODB_DELTA),
	ODB_COLUMN(struct odb_jit_line, position, ODB_DELTA),
	ODB_COLUMN(struct odb_jit_line, flags, ODB_PLAIN),
	{ 0 },
};

_Static_assert(sizeof(struct odb_jit_header) == 40, "stored as it is");

void odb_jit_free(struct odb_jit_log *log)
{
	op_array_free(&log->entries);
	op_buffer_free(&log->names);
	op_array_free(&log->lines);
	op_buffer_free(&log->files);
}

int odb_jit_add(struct odb_jit_log *log, struct odb_jit_entry entry, const char *name)
{
	if (log->names.size > UINT32_MAX)
		return -ENOMEM;
	entry.name = (uint32_t)log->names.size;
	op_buffer_add_string(&log->names, name);
	return !log->names.failed && op_array_push(&log->entries, entry) ? 0 : -ENOMEM;
}

int odb_jit_add_line(struct odb_jit_log *log, struct odb_jit_line line, const char *file)
{
	if (log->files.size >= ODB_NONE)
		return -ENOMEM;
	line.flags &= ~(uint32_t)ODB_JIT_NEW_FILE;
	line.file = log->lines.count ? log->lines.items[log->lines.count - 1].file : ODB_NONE;
	if (file && (line.file == ODB_NONE || strcmp(file, log->files.data + line.file) != 0)) {
		line.flags |= ODB_JIT_NEW_FILE;
		line.file = (uint32_t)log->files.size;
		op_buffer_add_string(&log->files, file);
	}
	return !log->files.failed && op_array_push(&log->lines, line) ? 0 : -ENOMEM;
}

int odb_jit_encode(const struct odb_jit_log *batch, struct op_buffer *bytes)
{
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };

	odb_file_begin(bytes, MAGIC);
	op_buffer_add(&content, &batch->header, sizeof(batch->header));
	odb_file_add(bytes, (struct odb_section){ .type = SECTION_HEADER }, &content);
	if (batch->lines.count) {
		odb_columns_write(&content, ODB_ROWS(&batch->lines), line_columns);
		op_buffer_add(&content, batch->files.data, batch->files.size);
		odb_file_add(bytes,
			     (struct odb_section){ SECTION_LINES, 0, (uint32_t)batch->lines.count },
			     &content);
	}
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

struct loader {
	struct odb_jit_log *log;
	/* NULL for the whole. */
	struct odb_jit_excerpt *excerpt;
	bool with_lines;
};

/* Every name in an excerpt takes this much, so the n-th entry has the n-th. */
enum { SHORT_NAME = 17 };

static void drop_account(struct odb_jit_log *log, uint32_t flags)
{
	size_t kept = 0;

	OP_FOR_EACH (entry, &log->entries) {
		if (!((entry->flags ^ flags) & ODB_JIT_FROM_DUMP))
			continue;
		memmove(log->names.data + kept * SHORT_NAME, log->names.data + entry->name,
			SHORT_NAME);
		entry->name = (uint32_t)(kept * SHORT_NAME);
		log->entries.items[kept++] = *entry;
	}
	log->entries.count = kept;
	log->names.size = kept * SHORT_NAME;
}

static int add_to_excerpt(const struct loader *loader, struct odb_jit_entry entry, const char *name)
{
	struct odb_jit_excerpt *excerpt = loader->excerpt;
	struct odb_jit_log *log = loader->log;
	char text[SHORT_NAME] = "";

	if ((entry.flags & ODB_JIT_STARTS_OVER) && entry.until <= excerpt->time) {
		drop_account(log, entry.flags);
		excerpt->valid_from = MAX(excerpt->valid_from, entry.until);
	} else if (entry.flags & ODB_JIT_STARTS_OVER) {
		excerpt->next_start = MIN(excerpt->next_start, entry.until);
	}
	if (log->entries.count >= excerpt->most_entries) {
		excerpt->valid_until = MIN(excerpt->valid_until, entry.since);
		return 0;
	}
	if (*name)
		snprintf(text, sizeof(text), "%016" PRIx64, XXH3_64bits(name, strlen(name)));
	entry.name = (uint32_t)log->names.size;
	op_buffer_add(&log->names, text, sizeof(text));
	return !log->names.failed && op_array_push(&log->entries, entry) ? 0 : -ENOMEM;
}

/* They come before the entries of their batch, and count positions from its start. */
static int decode_lines(struct odb_jit_log *log, uint32_t count, struct op_cursor *content)
{
	OP_AUTO(op_freep) struct odb_jit_line *lines = calloc(count + 1, sizeof(*lines));

	if (!lines)
		return -ENOMEM;
	odb_columns_read(content, (struct odb_rows){ lines, count, sizeof(*lines) }, line_columns);
	for (struct odb_jit_line *line = lines; line < lines + count; line++) {
		line->position += (uint32_t)log->entries.count;
		if (odb_jit_add_line(log, *line,
				     line->flags & ODB_JIT_NEW_FILE ? op_cursor_string(content)
								    : NULL))
			return -ENOMEM;
	}
	return 0;
}

static int decode_section(void *context, struct odb_section section, struct op_cursor *content)
{
	const struct loader *loader = context;
	struct odb_jit_log *log = loader->log;

	if (section.type == SECTION_HEADER) {
		op_cursor_copy(content, &log->header, sizeof(log->header));
		return log->header.tick ? 0 : -EBADMSG;
	}
	if (section.type == SECTION_LINES)
		return decode_lines(log, section.rows, content);

	OP_AUTO(op_freep)
	struct odb_jit_entry *entries = calloc(section.rows + 1, sizeof(*entries));

	if (!entries)
		return -ENOMEM;
	odb_columns_read(content, (struct odb_rows){ entries, section.rows, sizeof(*entries) },
			 columns);
	for (uint32_t i = 0; i < section.rows; i++) {
		const char *name = op_cursor_string(content);

		if (loader->excerpt ? add_to_excerpt(loader, entries[i], name)
				    : odb_jit_add(log, entries[i], name))
			return -ENOMEM;
	}
	return 0;
}

static int load(int images_fd, struct op_id id, struct loader loader, struct op_error *error)
{
	struct odb_chain chain = { MAGIC, loader.with_lines ? SECTION_LINES : SECTION_ENTRIES,
				   decode_section, &loader, .may_be_growing = true };

	return odb_chain_read(images_fd, odb_kept_name(id, ODB_KEPT_JIT).text, &chain, error);
}

int odb_jit_load(int images_fd, struct op_id id, struct odb_jit_log *log, struct op_error *error)
{
	return load(images_fd, id, (struct loader){ log, .with_lines = true }, error);
}

int odb_jit_load_entries(int images_fd, struct op_id id, struct odb_jit_log *log,
			 struct op_error *error)
{
	return load(images_fd, id, (struct loader){ .log = log }, error);
}

int odb_jit_load_excerpt(int images_fd, struct op_id id, struct odb_jit_excerpt *excerpt,
			 struct odb_jit_log *log, struct op_error *error)
{
	excerpt->valid_from = 0;
	excerpt->valid_until = excerpt->next_start = UINT64_MAX;
	return load(images_fd, id, (struct loader){ log, .excerpt = excerpt }, error);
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
