#include "libdb/odb_listing.h"

#include <inttypes.h>
#include <string.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

/* The coarsest time stamps of any file system that can hold a store. */
#define STAMP_GRAIN (2 * OP_SECOND)

enum { SEQUENCE_DIGITS = 10 };

static const char *const suffixes[] = {
	[ODB_ENTRY_FLAT] = ".flat",
	[ODB_ENTRY_ROLLUP] = ".rollup",
	[ODB_ENTRY_SLICE] = ".slice",
	[ODB_ENTRY_LIVE] = ".live",
	[ODB_ENTRY_DAMAGED] = ".live.damaged",
};

void odb_entries_free(odb_entries *entries)
{
	op_array_free(entries);
}

struct odb_name odb_entry_name(const struct odb_entry *entry)
{
	const char *suffix = suffixes[entry->kind];
	struct odb_name name;

	if (odb_entry_is_rollup(entry))
		snprintf(name.text, sizeof(name.text),
			 "%010" PRIu64 "-%010" PRIu64 ".%" PRIu64 "-%" PRIu64 ".%" PRIu64 "%s",
			 entry->first, entry->last, entry->wall_start, entry->wall_end,
			 entry->length / OP_MILLISECOND, suffix);
	else if (entry->kind == ODB_ENTRY_SLICE)
		snprintf(name.text, sizeof(name.text), "%010" PRIu64 "-%010" PRIu64 "%s",
			 entry->first, entry->last, suffix);
	else
		snprintf(name.text, sizeof(name.text), "%010" PRIu64 ".%u%s", entry->first,
			 entry->counter, suffix);
	return name;
}

struct odb_name odb_live_name(uint64_t sequence, uint32_t counter)
{
	return odb_entry_name(
		&(struct odb_entry){ sequence, sequence, ODB_ENTRY_LIVE, .counter = counter });
}

struct odb_name odb_slice_name(uint64_t first_sequence, uint64_t last_sequence)
{
	return odb_entry_name(
		&(struct odb_entry){ first_sequence, last_sequence, .kind = ODB_ENTRY_SLICE });
}

/* Take @separator, unless it is 0, and a number up to @max that is padded to @width and no more. */
static bool take_number(const char **text, char separator, size_t width, uint64_t max,
			uint64_t *ret)
{
	const char *start = *text + (separator != 0);
	const char *next = start;
	uint64_t value = 0;

	if (separator && **text != separator)
		return false;
	for (; *next >= '0' && *next <= '9'; next++)
		if (__builtin_mul_overflow(value, 10, &value) ||
		    __builtin_add_overflow(value, *next - '0', &value))
			return false;

	size_t digits = (size_t)(next - start);

	if (digits < width || (digits > width && *start == '0') || value > max)
		return false;
	*text = next;
	*ret = value;
	return true;
}

static bool take_suffix(const char *text, enum odb_entry_kind first, enum odb_entry_kind last,
			struct odb_entry *entry)
{
	for (entry->kind = first; entry->kind <= last; entry->kind++)
		if (!strcmp(text, suffixes[entry->kind]))
			return true;
	return false;
}

bool odb_entry_parse(const char *name, struct odb_entry *entry)
{
	uint64_t number;

	*entry = (struct odb_entry){ 0 };
	if (!take_number(&name, 0, SEQUENCE_DIGITS, INT64_MAX, &entry->first) || !entry->first)
		return false;
	if (take_number(&name, '.', 1, UINT32_MAX, &number)) {
		entry->last = entry->first;
		entry->counter = (uint32_t)number;
		return take_suffix(name, ODB_ENTRY_LIVE, ODB_ENTRY_DAMAGED, entry);
	}
	if (!take_number(&name, '-', SEQUENCE_DIGITS, INT64_MAX, &entry->last) ||
	    entry->last < entry->first)
		return false;
	if (!take_number(&name, '.', 1, INT64_MAX, &entry->wall_start))
		return take_suffix(name, ODB_ENTRY_SLICE, ODB_ENTRY_SLICE, entry);
	if (!take_number(&name, '-', 1, INT64_MAX, &entry->wall_end) ||
	    entry->wall_end < entry->wall_start ||
	    !take_number(&name, '.', 1, OP_DAY / OP_MILLISECOND, &number))
		return false;
	entry->length = number * OP_MILLISECOND;
	return take_suffix(name, ODB_ENTRY_FLAT, ODB_ENTRY_ROLLUP, entry);
}

static int add_entries(int dir_fd, odb_entries *entries)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(dir_fd, ".");

	if (!dir)
		return op_errno();
	for (const struct dirent *file; (errno = 0, file = readdir(dir));) {
		struct odb_entry entry;

		if (odb_entry_parse(file->d_name, &entry) && !op_array_push(entries, entry))
			return -ENOMEM;
	}
	return -errno;
}

static int by_sequence(const void *left, const void *right)
{
	const struct odb_entry *a = left;
	const struct odb_entry *b = right;

	if (a->first != b->first)
		return OP_COMPARE(a->first, b->first);
	if (a->last != b->last)
		return OP_COMPARE(b->last, a->last);
	if (a->kind != b->kind)
		return OP_COMPARE(a->kind, b->kind);
	if (a->length != b->length)
		return OP_COMPARE(b->length, a->length);
	return a->counter != b->counter ? OP_COMPARE(a->counter, b->counter)
					: memcmp(a, b, sizeof(*a));
}

static bool may_have_changed_since(int dir_fd, uint64_t wall_time)
{
	struct stat status;

	return fstat(dir_fd, &status) < 0 ||
	       op_from_timespec(status.st_ctim) + STAMP_GRAIN >= wall_time;
}

int odb_list(int dir_fd, odb_entries *entries)
{
	uint64_t began = op_clock(CLOCK_REALTIME);
	size_t kept = 0;

	entries->count = 0;

	int err = add_entries(dir_fd, entries);

	/* A listing can miss both a file that goes and the one that comes for it while it runs.
	 * That one is then there for all of a second listing. */
	if (!err && may_have_changed_since(dir_fd, began))
		err = add_entries(dir_fd, entries);
	op_array_sort(entries, by_sequence);
	OP_FOR_EACH (entry, entries)
		if (!kept || by_sequence(entry, &entries->items[kept - 1]))
			entries->items[kept++] = *entry;
	entries->count = kept;
	return err;
}
