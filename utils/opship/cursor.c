#include "utils/opship/cursor.h"

#include <limits.h>
#include <sys/param.h>

#include "libdb/odb_file.h"
#include "libop/base/cleanup.h"

#define CURSOR_MAGIC "OPSCURSR"
#define OUTBOX_MAGIC "OPSOUTBX"

struct file_name {
	char text[NAME_MAX];
};

static struct file_name name_of(const struct cursor *cursor, const char *suffix)
{
	struct file_name name;

	snprintf(name.text, sizeof(name.text), "%s.%s", cursor->name, suffix);
	return name;
}

void cursor_free(struct cursor *cursor)
{
	op_array_free(&cursor->taken);
	op_buffer_free(&cursor->outbox);
}

static int load_outbox(struct cursor *cursor, struct op_error *error)
{
	struct file_name name = name_of(cursor, "outbox");
	int err = odb_file_load_bytes(cursor->dir_fd, name.text, OUTBOX_MAGIC, &cursor->outbox,
				      error);

	if (!err && cursor->progress.unsent > cursor->outbox.size)
		err = op_fail(error, -EBADMSG, "it is not that of the cursor");
	if (err)
		op_error_prefix(error, "%s", name.text);
	return err;
}

int cursor_load(struct cursor *cursor, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };
	struct file_name name = name_of(cursor, "cursor");
	int err = odb_file_load_bytes(cursor->dir_fd, name.text, CURSOR_MAGIC, &bytes, error);
	struct op_cursor content = op_cursor_over(bytes.data, bytes.size);

	cursor_free(cursor);
	*cursor = (struct cursor){ cursor->dir_fd, .name = cursor->name };
	if (err == -ENOENT)
		return 0;
	op_cursor_copy(&content, &cursor->progress, sizeof(cursor->progress));
	while (!err && content.left) {
		struct cursor_run run;

		op_cursor_copy(&content, &run, sizeof(run));
		if (!op_array_push(&cursor->taken, run))
			return op_fail_memory(error);
	}
	if (!err && content.failed)
		err = op_fail(error, -EBADMSG, "it is damaged");
	if (err)
		op_error_prefix(error, "%s", name.text);
	return err || !cursor->progress.unsent ? err : load_outbox(cursor, error);
}

static int save(const struct cursor *cursor, const char *suffix, const char *magic,
		const struct op_buffer *bytes, struct op_error *error)
{
	struct file_name name = name_of(cursor, suffix);
	int err = bytes->failed ? -ENOMEM
				: odb_file_save_bytes(cursor->dir_fd, name.text, magic,
						      op_cursor_over(bytes->data, bytes->size));

	return err ? op_fail_system(error, err, "cannot write %s", name.text) : 0;
}

int cursor_save(const struct cursor *cursor, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };

	op_buffer_add(&bytes, &cursor->progress, sizeof(cursor->progress));
	OP_FOR_EACH (run, &cursor->taken)
		op_buffer_add(&bytes, run, sizeof(*run));
	return save(cursor, "cursor", CURSOR_MAGIC, &bytes, error);
}

int cursor_commit(struct cursor *cursor, struct op_error *error)
{
	int err = cursor->outbox.size || cursor->outbox.failed
			  ? save(cursor, "outbox", OUTBOX_MAGIC, &cursor->outbox, error)
			  : 0;

	cursor->progress.unsent = cursor->outbox.size;
	return err ? err : cursor_save(cursor, error);
}

static bool may_be_of_one_time(struct cursor_run a, struct cursor_run b)
{
	return !a.wall_end || !b.wall_end ||
	       (a.wall_start <= b.wall_end && b.wall_start <= a.wall_end);
}

enum cursor_verdict cursor_judge(const struct cursor *cursor, struct cursor_run slices)
{
	bool has_first = false;
	bool has_last = false;
	bool has_any = false;

	OP_FOR_EACH (run, &cursor->taken) {
		if (run->first > slices.last || run->last < slices.first ||
		    !may_be_of_one_time(*run, slices))
			continue;
		has_any = true;
		has_first |= run->first <= slices.first;
		has_last |= run->last >= slices.last;
	}
	return has_first && has_last ? CURSOR_TAKEN : has_any ? CURSOR_TAKEN_IN_PART : CURSOR_NEW;
}

uint64_t cursor_gap(const struct cursor *cursor, struct cursor_run next)
{
	uint64_t before = 0;

	OP_FOR_EACH (run, &cursor->taken)
		if (run->first < next.first)
			before = MAX(before, run->last);
	return before && before < next.first ? next.first - before - 1 : 0;
}

int cursor_take(struct cursor *cursor, struct cursor_run slices)
{
	size_t count = cursor->taken.count;
	struct cursor_run *run = count ? &cursor->taken.items[count - 1] : NULL;

	if (!count || run->last + 1 != slices.first || !run->wall_end)
		return op_array_push(&cursor->taken, slices) ? 0 : -ENOMEM;
	run->last = slices.last;
	if (slices.wall_end) {
		run->wall_start = MIN(run->wall_start, slices.wall_start);
		run->wall_end = MAX(run->wall_end, slices.wall_end);
	}
	return 0;
}

void cursor_add_parcel(struct cursor *cursor, struct parcel parcel)
{
	uint64_t head[] = { parcel.tag, parcel.body.left };

	op_buffer_add(&cursor->outbox, head, sizeof(head));
	op_buffer_add(&cursor->outbox, parcel.body.next, parcel.body.left);
}

struct parcel cursor_next_parcel(const struct cursor *cursor, uint64_t *rest)
{
	uint64_t unsent = cursor->progress.unsent;
	struct op_cursor outbox =
		op_cursor_over(cursor->outbox.data + cursor->outbox.size - unsent, unsent);
	uint64_t tag = op_cursor_u64(&outbox);
	uint64_t size = op_cursor_u64(&outbox);
	const void *body = op_cursor_take(&outbox, size, 1);

	*rest = outbox.left;
	return (struct parcel){ tag, op_cursor_over(body, body ? size : 0) };
}
