#include "libopagent/dump.h"

#include <limits.h>
#include <search.h>
#include <sys/param.h>

#include "libop/base/buffer.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/jit/jitdump.h"

/* Both are well within what the recorder takes. */
enum { LONGEST_NAME = 32 << 10, LONGEST_FILE = PATH_MAX };

/* In the trees, where none overlap: a function, or the lowest address of lines that wait. */
struct range {
	uint64_t address;
	uint64_t size;
	/* The function's lines came before it, so further ones announce its successor. */
	bool had_early_lines;
	/* The lines that wait, as a record. */
	struct op_buffer record;
};

static int by_place(const void *left, const void *right)
{
	const struct range *a = left;
	const struct range *b = right;

	return a->address + a->size <= b->address ? -1 : b->address + b->size <= a->address;
}

static void destroy_range(void *range)
{
	if (range)
		op_buffer_free(&((struct range *)range)->record);
	free(range);
}

OP_DEFINE_CLEANUP(struct range, destroy_range)

/* One of those that overlap @key, or NULL. */
static struct range *find(void *const *tree, struct range key)
{
	struct range **found = tfind(&key, tree, by_place);

	return found ? *found : NULL;
}

static struct range *take(void **tree, struct range key)
{
	struct range *range = find(tree, key);

	if (range)
		tdelete(range, tree, by_place);
	return range;
}

/* Put a copy of @range in the place of all that it overlaps. */
static struct range *put(void **tree, struct range range)
{
	OP_AUTO(op_freep) struct range *copy = malloc(sizeof(*copy));

	for (struct range *old; (old = take(tree, range));)
		destroy_range(old);
	if (!copy)
		return NULL;
	*copy = range;
	return tsearch(copy, tree, by_place) ? OP_TAKE(copy) : NULL;
}

static int append(struct dump *dump, const struct op_buffer *record)
{
	return record->failed ? -ENOMEM
			      : dump_file_append(&dump->file,
						 op_cursor_over(record->data, record->size), false);
}

struct load {
	struct op_jitdump_record record;
	struct op_jitdump_load body;
};

static struct load load_of(struct dump *dump, struct range code, size_t name_length)
{
	return (struct load){
		{ OP_JITDUMP_LOAD, (uint32_t)(sizeof(struct load) + name_length + 1), op_now() },
		{ (uint32_t)dump->file.pid, (uint32_t)gettid(), code.address, code.address,
		  code.size, dump->loads++ },
	};
}

/* Without the instructions, for which reports have no use. An empty @name unloads. */
static int write_load(struct dump *dump, struct range code, const char *name)
{
	OP_AUTO(op_buffer_free) struct op_buffer record = { 0 };
	size_t length = strnlen(name, LONGEST_NAME);
	struct load load = load_of(dump, code, length);

	op_buffer_add(&record, &load, sizeof(load));
	op_buffer_add(&record, name, length);
	op_buffer_add(&record, "", 1);
	return append(dump, &record);
}

/* When the end of a function cannot be written, its name would pass to whatever comes there next.
 * The file has room for one more record, which has to do for all functions. */
static void unload_all(struct dump *dump)
{
	struct load load = load_of(dump, (struct range){ .size = UINT64_MAX }, 0);
	char record[sizeof(load) + 1] = "";

	memcpy(record, &load, sizeof(load));
	dump_file_append(&dump->file, op_cursor_over(record, sizeof(record)), true);
	tdestroy(OP_TAKE(dump->functions), destroy_range);
	dump->has_untracked_names = false;
}

/* Complete a record that encode_lines() made. */
static int write_lines(struct dump *dump, struct op_buffer *record, uint64_t code)
{
	if (!record->failed)
		memcpy(record->data + sizeof(struct op_jitdump_record), &code, sizeof(code));
	return append(dump, record);
}

int dump_load(struct dump *dump, const char *name, uint64_t address, uint64_t size)
{
	struct range code = { .address = address, .size = size };

	if (address + size < address)
		return -EINVAL;
	if (!size)
		return 0;

	const struct range *old = find(&dump->functions, code);
	int err = write_load(dump, code, name);

	if (err && (old || dump->has_untracked_names))
		unload_all(dump);
	if (err)
		return err;
	/* What sticks out of the new function keeps its name. */
	dump->has_untracked_names |= old && (old->address != address || old->size != size);

	struct range *function = put(&dump->functions, code);

	if (!function) {
		unload_all(dump);
		return -ENOMEM;
	}
	for (struct range *lines; (lines = take(&dump->early_lines, code)); destroy_range(lines)) {
		function->had_early_lines = true;
		err = err ? err : write_lines(dump, &lines->record, address);
	}
	return err;
}

int dump_unload(struct dump *dump, uint64_t address)
{
	const struct range *found =
		find(&dump->functions, (struct range){ MIN(address, UINT64_MAX - 1), .size = 1 });

	if (!found || found->address != address)
		return 0;

	OP_AUTO(destroy_rangep) struct range *function = take(&dump->functions, *found);
	int err = write_load(dump, *function, "");

	if (err)
		unload_all(dump);
	return err;
}

static const char *file_of(const struct debug_line_info *line)
{
	return line->filename ? line->filename : "";
}

/* All but the address of the code. */
static void encode_lines(const struct debug_line_info *lines, size_t count,
			 struct op_buffer *record)
{
	struct op_jitdump_record start = { OP_JITDUMP_LATE_LINES, .time = op_now() };

	op_buffer_add(record, &start, sizeof(start));
	op_buffer_add(record, &(struct op_jitdump_lines){ .count = count },
		      sizeof(struct op_jitdump_lines));
	for (size_t i = 0; i < count; i++) {
		struct op_jitdump_line line = { lines[i].vma, .line = lines[i].lineno };
		const char *file = file_of(&lines[i]);

		if (i && !strcmp(file, file_of(&lines[i - 1])))
			file = OP_JITDUMP_SAME_FILE;
		op_buffer_add(record, &line, sizeof(line));
		op_buffer_add(record, file, strnlen(file, LONGEST_FILE));
		op_buffer_add(record, "", 1);
	}
	/* One that is too large for this is too large for the file. */
	start.size = (uint32_t)record->size;
	if (!record->failed)
		memcpy(record->data, &start, sizeof(start));
}

int dump_lines(struct dump *dump, const struct debug_line_info *lines, size_t count)
{
	OP_AUTO(op_buffer_free) struct op_buffer record = { 0 };
	struct range lowest = { UINT64_MAX - 1, .size = 1 };

	for (size_t i = 0; i < count; i++)
		lowest.address = MIN(lowest.address, lines[i].vma);
	encode_lines(lines, count, &record);

	const struct range *function = find(&dump->functions, lowest);

	if (function && !function->had_early_lines)
		return write_lines(dump, &record, function->address);

	struct range *waiting = record.failed ? NULL : put(&dump->early_lines, lowest);

	if (!waiting)
		return -ENOMEM;
	waiting->record = record;
	record = (struct op_buffer){ 0 };
	return 0;
}
