#include "libdb/odb_session.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "libdb/odb_file.h"
#include "libdb/odb_slice.h"
#include "libdb/odb_table.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

#define DAMAGED_SUFFIX ".damaged"

/* A slice, or the live tables of one. */
struct entry {
	uint64_t first;
	uint64_t last;
	bool is_live;
};

typedef OP_ARRAY(struct entry) entry_list;

static void entries_free(entry_list *entries)
{
	op_array_free(entries);
}

struct odb_name odb_live_name(uint64_t sequence, uint32_t counter)
{
	struct odb_name name;

	snprintf(name.text, sizeof(name.text), "%010" PRIu64 ".%u.live", sequence, counter);
	return name;
}

struct odb_name odb_slice_name(uint64_t first_sequence, uint64_t last_sequence)
{
	struct odb_name name;

	snprintf(name.text, sizeof(name.text), "%010" PRIu64 "-%010" PRIu64 ".slice",
		 first_sequence, last_sequence);
	return name;
}

/* Returns what follows a slice's or live table's name at the start of @name, or NULL. */
static const char *parse_name(const char *name, struct entry *entry)
{
	char *end;

	entry->first = strtoull(name, &end, 10);
	if (*end != '.' && *end != '-')
		return NULL;
	entry->is_live = *end == '.';

	uint64_t second = strtoull(end + 1, NULL, 10);
	struct odb_name exact = entry->is_live ? odb_live_name(entry->first, (uint32_t)second)
					       : odb_slice_name(entry->first, second);
	size_t length = strlen(exact.text);

	entry->last = entry->is_live ? entry->first : second;
	if (!entry->first || entry->last < entry->first || entry->last > INT64_MAX)
		return NULL;
	return strncmp(name, exact.text, length) ? NULL : name + length;
}

static int list_entries(int dir_fd, entry_list *entries)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(dir_fd, ".");

	if (!dir)
		return op_errno();
	for (const struct dirent *file; (errno = 0, file = readdir(dir));) {
		struct entry entry;
		const char *rest = parse_name(file->d_name, &entry);

		if (rest && !*rest && !op_array_push(entries, entry))
			return -ENOMEM;
	}
	return -errno;
}

/* Oldest first; of those that start together, the one that replaces the others first. */
static int by_sequence(const void *left, const void *right)
{
	const struct entry *a = left;
	const struct entry *b = right;

	if (a->first != b->first)
		return OP_COMPARE(a->first, b->first);
	if (a->last != b->last)
		return OP_COMPARE(b->last, a->last);
	return OP_COMPARE(a->is_live, b->is_live);
}

static void sort_and_unique(entry_list *entries)
{
	size_t kept = 0;

	op_array_sort(entries, by_sequence);
	OP_FOR_EACH (entry, entries)
		if (!kept || by_sequence(entry, &entries->items[kept - 1]))
			entries->items[kept++] = *entry;
	entries->count = kept;
}

static int read_slice(int dir_fd, struct entry entry, struct odb_samples *samples,
		      struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	int err = odb_file_load(dir_fd, odb_slice_name(entry.first, entry.last).text, &file, error);

	if (!err)
		err = odb_slice_decode(op_cursor_over(file.data, file.size), samples, error);
	if (!err && (samples->info.first_sequence != entry.first ||
		     samples->info.last_sequence != entry.last))
		return op_fail(error, -EBADMSG, "it holds another slice than its name says");
	return err;
}

/* What reading each counter's table of one slice returned. */
struct table_results {
	int of[ODB_MAX_COUNTERS];
};

static int read_tables(const struct odb_session *session, uint64_t sequence,
		       struct odb_samples *samples, struct table_results *results)
{
	for (uint32_t counter = 0; counter < ODB_MAX_COUNTERS; counter++) {
		struct odb_name name = odb_live_name(sequence, counter);
		size_t counters_before = samples->counters.count;
		struct op_error error;
		int err = odb_table_read(session->dir_fd, name.text, samples, &error);

		results->of[counter] = err;
		if (err == -ENOMEM)
			return err;
		if (err && err != -ENOENT)
			op_warn(&session->warner, "skipping %s%s/%s: %s",
				samples->counters.count > counters_before ? "the end of " : "",
				session->path, name.text, error.message);
	}
	samples->info.first_sequence = sequence;
	samples->info.last_sequence = sequence;
	return 0;
}

/* Returns 0, -ENOMEM, or -ENOENT if there is nothing to use. */
static int read_entry(const struct odb_session *session, struct entry entry,
		      struct odb_samples *samples)
{
	struct op_error error;

	if (!entry.is_live) {
		int err = read_slice(session->dir_fd, entry, samples, &error);

		if (err && err != -ENOENT && err != -ENOMEM)
			op_warn(&session->warner, "skipping %s/%s: %s", session->path,
				odb_slice_name(entry.first, entry.last).text, error.message);
		return err && err != -ENOMEM ? -ENOENT : err;
	}

	OP_AUTO(odb_samples_free) struct odb_samples live = { 0 };
	struct table_results results;

	if (read_tables(session, entry.first, &live, &results))
		return -ENOMEM;

	/* Tables go only after their slice has come. If there is none even now, we saw them all. */
	int err = read_slice(session->dir_fd, entry, samples, &error);

	if (!err || err == -ENOMEM)
		return err;
	odb_samples_free(samples);
	*samples = live;
	live = (struct odb_samples){ 0 };
	return samples->counters.count ? 0 : -ENOENT;
}

/* Returns false unless the start of the file looks sound. */
static bool peek(int dir_fd, struct entry entry, struct odb_info *info)
{
	OP_AUTO(op_closep)
	int fd = entry.is_live
			 ? -1
			 : op_open_regular(dir_fd, odb_slice_name(entry.first, entry.last).text);

	return fd >= 0 && pread(fd, info, sizeof(*info), ODB_FIRST_SECTION) == sizeof(*info) &&
	       info->first_sequence == entry.first && info->last_sequence == entry.last &&
	       info->wall_start <= info->wall_end;
}

int odb_session_read(const struct odb_session *session, odb_slice_fn *take, void *context)
{
	return odb_session_read_some(session, NULL, take, context);
}

int odb_session_read_some(const struct odb_session *session, odb_wanted_fn *wanted,
			  odb_slice_fn *take, void *context)
{
	OP_AUTO(entries_free) entry_list entries = { 0 };
	uint64_t covered = 0;

	/* A listing can miss both a table that goes and the slice that comes while it runs. That
	 * slice is then there for all of a second listing. */
	for (int pass = 0; pass < 2; pass++) {
		int err = list_entries(session->dir_fd, &entries);

		if (err)
			return err;
	}
	sort_and_unique(&entries);
	OP_FOR_EACH (entry, &entries) {
		OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };

		if (entry->first <= covered)
			continue;

		bool is_judged = wanted && peek(session->dir_fd, *entry, &samples.info);

		if (is_judged && !wanted(context, &samples.info)) {
			covered = entry->last;
			continue;
		}

		int err = read_entry(session, *entry, &samples);

		if (err == -ENOENT)
			continue;
		if (!err && (is_judged || !wanted || wanted(context, &samples.info)))
			err = take(context, &samples);
		if (err)
			return err;
		covered = entry->last;
	}
	return 0;
}

int odb_session_last_sequence(int dir_fd, uint64_t *ret)
{
	OP_AUTO(entries_free) entry_list entries = { 0 };
	int err = list_entries(dir_fd, &entries);

	*ret = 0;
	OP_FOR_EACH (entry, &entries)
		*ret = MAX(*ret, entry->last);
	return err;
}

static void remove_tables(int dir_fd, uint64_t sequence, const struct table_results *results)
{
	for (uint32_t counter = 0; counter < ODB_MAX_COUNTERS; counter++) {
		struct odb_name name = odb_live_name(sequence, counter);
		char kept[sizeof(name.text) + sizeof(DAMAGED_SUFFIX)];

		if (!results->of[counter]) {
			unlinkat(dir_fd, name.text, 0);
		} else if (results->of[counter] == -EBADMSG) {
			snprintf(kept, sizeof(kept), "%s" DAMAGED_SUFFIX, name.text);
			renameat(dir_fd, name.text, dir_fd, kept);
		}
	}
}

int odb_session_seal(const struct odb_session *session, uint64_t sequence)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	struct table_results results;
	int err = read_tables(session, sequence, &samples, &results);

	/* A slice would hide a table that is whole but out of our reach. */
	for (size_t i = 0; i < ODB_MAX_COUNTERS && !err; i++)
		if (results.of[i] != -ENOENT && results.of[i] != -EBADMSG)
			err = results.of[i];
	if (!err && samples.counters.count) {
		err = odb_slice_encode(&samples, &file);
		if (!err)
			err = op_publish(session->dir_fd, odb_slice_name(sequence, sequence).text,
					 file.data, file.size);
	}
	if (!err)
		remove_tables(session->dir_fd, sequence, &results);
	return err;
}

static int remove_files(int dir_fd, bool only_scratch)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(dir_fd, ".");

	if (!dir)
		return op_errno();
	for (const struct dirent *file; (file = readdir(dir));) {
		struct entry entry;
		const char *rest = only_scratch ? NULL : parse_name(file->d_name, &entry);
		bool is_ours = (rest && (!*rest || !strcmp(rest, DAMAGED_SUFFIX))) ||
			       !strncmp(file->d_name, OP_SCRATCH_PREFIX, strlen(OP_SCRATCH_PREFIX));

		if (is_ours && unlinkat(dir_fd, file->d_name, 0) < 0 && errno != ENOENT)
			return op_errno();
	}
	return 0;
}

int odb_remove_scratch(int dir_fd)
{
	return remove_files(dir_fd, true);
}

/* Returns whether a slice was made. */
static bool recover_tables(const struct odb_session *session, struct entry entry)
{
	OP_AUTO(odb_samples_free) struct odb_samples sealed = { 0 };
	struct op_error error;
	int err = read_slice(session->dir_fd, entry, &sealed, &error);

	/* The writer died while it removed the tables: what is left of them is not the whole. */
	if (!err) {
		remove_tables(session->dir_fd, entry.first, &(struct table_results){ 0 });
		return false;
	}
	if (err == -ENOENT || err == -EBADMSG)
		err = odb_session_seal(session, entry.first);
	if (err && err != -ENOTSUP)
		op_warn(&session->warner, "cannot seal %s/%s, which stays as it is: %s",
			session->path, odb_live_name(entry.first, 0).text, strerror(-err));
	return !err;
}

int odb_session_recover(const struct odb_session *session)
{
	OP_AUTO(entries_free) entry_list entries = { 0 };
	int err = odb_remove_scratch(session->dir_fd);
	int sealed = 0;

	if (!err)
		err = list_entries(session->dir_fd, &entries);
	if (err)
		return err;
	sort_and_unique(&entries);
	OP_FOR_EACH (entry, &entries)
		sealed += entry->is_live && recover_tables(session, *entry);
	return sealed;
}

int odb_session_clear(int dir_fd)
{
	return remove_files(dir_fd, false);
}
