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

struct loader {
	struct odb_jit_log *log;
	/* NULL for the whole. */
	struct odb_jit_excerpt *excerpt;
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

static int decode_section(void *context, struct odb_section section, struct op_cursor *content)
{
	const struct loader *loader = context;
	struct odb_jit_log *log = loader->log;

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
	struct odb_chain chain = { MAGIC, SECTION_ENTRIES, decode_section, &loader,
				   .may_be_growing = true };

	return odb_chain_read(images_fd, odb_kept_name(id, ODB_KEPT_JIT).text, &chain, error);
}

int odb_jit_load(int images_fd, struct op_id id, struct odb_jit_log *log, struct op_error *error)
{
	return load(images_fd, id, (struct loader){ .log = log }, error);
}

int odb_jit_load_excerpt(int images_fd, struct op_id id, struct odb_jit_excerpt *excerpt,
			 struct odb_jit_log *log, struct op_error *error)
{
	excerpt->valid_from = 0;
	excerpt->valid_until = excerpt->next_start = UINT64_MAX;
	return load(images_fd, id, (struct loader){ log, excerpt }, error);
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
