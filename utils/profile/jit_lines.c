#include "utils/profile/jit_lines.h"

#include "libdb/odb_images.h"
#include "libop/base/cleanup.h"
#include "libop/base/map.h"

struct row {
	/* The number of its code's birth. */
	uint32_t number;
	uint32_t offset;
	/* Its place among the log's lines. Of several at one offset, the last counts. */
	uint32_t index;
};

/* One process's lines. The rows are sorted. */
struct table {
	bool is_loaded;
	struct odb_jit_log log;
	OP_ARRAY(struct row) rows;
};

struct jit_lines {
	int images_fd;
	struct op_id id;
	struct op_warner warner;
	struct table by_depth[ODB_JIT_MOST_ANCESTORS + 1];
};

int jit_lines_create(int images_fd, struct op_id id, struct op_warner warner,
		     struct jit_lines **ret)
{
	*ret = malloc(sizeof(**ret));
	if (!*ret)
		return -ENOMEM;
	**ret = (struct jit_lines){ images_fd, id, .warner = warner };
	return 0;
}

void jit_lines_destroy(struct jit_lines *lines)
{
	for (size_t i = 0; lines && i < OP_COUNT_OF(lines->by_depth); i++) {
		odb_jit_free(&lines->by_depth[i].log);
		op_array_free(&lines->by_depth[i].rows);
	}
	free(lines);
}

/* In the two walks below, @nearest has the entry that was last passed at each address. */
static int pass_entry(struct op_map *nearest, struct odb_jit_entry *entry)
{
	return entry->size && (entry->flags & ODB_JIT_FROM_DUMP)
		       ? op_map_put(nearest, entry->address, entry)
		       : 0;
}

static int add_row(struct table *table, const struct op_map *nearest,
		   const struct odb_jit_line *line)
{
	const struct odb_jit_entry *entry = op_map_get(nearest, line->code);

	if (!entry || line->offset >= entry->size || line->offset == UINT32_MAX)
		return 0;

	struct row row = { (uint32_t)(entry - table->log.entries.items) + 1, line->offset,
			   (uint32_t)(line - table->log.lines.items) };

	return op_array_push(&table->rows, row) ? 0 : -ENOMEM;
}

static int add_late_rows(struct table *table)
{
	OP_AUTO(op_map_free) struct op_map nearest = { 0 };
	struct odb_jit_log *log = &table->log;
	size_t passed = 0;

	OP_FOR_EACH (line, &log->lines) {
		if (!(line->flags & ODB_JIT_LATE_LINE))
			continue;
		while (passed < line->position && passed < log->entries.count)
			if (pass_entry(&nearest, &log->entries.items[passed++]))
				return -ENOMEM;
		if (add_row(table, &nearest, line))
			return -ENOMEM;
	}
	return 0;
}

static int add_early_rows(struct table *table)
{
	OP_AUTO(op_map_free) struct op_map nearest = { 0 };
	struct odb_jit_log *log = &table->log;
	size_t ahead = log->entries.count;

	for (size_t i = log->lines.count; i--;) {
		const struct odb_jit_line *line = &log->lines.items[i];

		if (line->flags & ODB_JIT_LATE_LINE)
			continue;
		while (ahead > line->position)
			if (pass_entry(&nearest, &log->entries.items[--ahead]))
				return -ENOMEM;
		if (add_row(table, &nearest, line))
			return -ENOMEM;
		/* A table before this one was for code that never came. */
		if (line->flags & ODB_JIT_FIRST_LINE)
			op_map_remove(&nearest, line->code);
	}
	return 0;
}

static int by_place(const void *left, const void *right)
{
	const struct row *a = left;
	const struct row *b = right;

	if (a->number != b->number)
		return OP_COMPARE(a->number, b->number);
	return a->offset != b->offset ? OP_COMPARE(a->offset, b->offset)
				      : OP_COMPARE(a->index, b->index);
}

static int load_table(struct jit_lines *lines, uint32_t depth)
{
	struct table *table = &lines->by_depth[depth];
	struct op_id id = lines->id;
	struct op_error error;

	table->is_loaded = true;
	while (depth--)
		id = odb_jit_parent(lines->images_fd, id);

	int err = odb_jit_load(lines->images_fd, id, &table->log, &error);

	if (err && err != -ENOMEM) {
		op_warn(&lines->warner, "the source lines in images/%s are not used: %s",
			odb_kept_name(id, ODB_KEPT_JIT).text, error.message);
		return 0;
	}
	if (err || add_late_rows(table) || add_early_rows(table))
		return -ENOMEM;
	op_array_sort(&table->rows, by_place);
	op_array_free(&table->log.entries);
	op_buffer_free(&table->log.names);
	return 0;
}

static int open_table(struct jit_lines *lines, struct odb_jit_birth code, const struct table **ret)
{
	if (!code.number || code.depth >= OP_COUNT_OF(lines->by_depth))
		return -ENOENT;
	*ret = &lines->by_depth[code.depth];
	return (*ret)->is_loaded ? 0 : load_table(lines, code.depth);
}

/* How many rows are of earlier code, or of this at no more than @offset. */
static size_t count_up_to(const struct table *table, uint32_t number, uint32_t offset)
{
	struct row key = { number, offset, UINT32_MAX };
	size_t count = 0;

	for (size_t step = SIZE_MAX / 2 + 1; step; step /= 2)
		if (step <= table->rows.count - count &&
		    by_place(&table->rows.items[count + step - 1], &key) < 0)
			count += step;
	return count;
}

static int describe(const struct table *table, size_t row, struct op_source_frame *ret)
{
	const struct odb_jit_line *line = &table->log.lines.items[table->rows.items[row].index];

	if (line->file == ODB_NONE || !table->log.files.data[line->file])
		return -ENOENT;
	*ret = (struct op_source_frame){ NULL, table->log.files.data + line->file, line->line };
	return 0;
}

int jit_lines_find(struct jit_lines *lines, struct odb_jit_birth code, uint64_t offset,
		   struct op_source_frame *ret)
{
	const struct table *table;
	int err = offset < UINT32_MAX ? open_table(lines, code, &table) : -ENOENT;

	if (err)
		return err;

	size_t count = count_up_to(table, code.number, (uint32_t)offset);

	return count && table->rows.items[count - 1].number == code.number
		       ? describe(table, count - 1, ret)
		       : -ENOENT;
}

int jit_lines_first(struct jit_lines *lines, struct odb_jit_birth code, struct op_source_frame *ret)
{
	const struct table *table;
	int err = open_table(lines, code, &table);

	if (err)
		return err;
	for (size_t row = count_up_to(table, code.number - 1, UINT32_MAX);
	     row < table->rows.count && table->rows.items[row].number == code.number; row++)
		if (!describe(table, row, ret))
			return 0;
	return -ENOENT;
}
