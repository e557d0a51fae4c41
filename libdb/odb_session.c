#include "libdb/odb_session.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "libdb/odb_fence.h"
#include "libdb/odb_file.h"
#include "libdb/odb_table.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

static struct odb_entry slice_of(uint64_t sequence)
{
	return (struct odb_entry){ sequence, sequence, .kind = ODB_ENTRY_SLICE };
}

static bool is_as_named(const struct odb_entry *entry, const struct odb_info *info)
{
	return info->first_sequence == entry->first && info->last_sequence == entry->last &&
	       (!odb_entry_is_rollup(entry) ||
		(info->wall_start == entry->wall_start && info->wall_end == entry->wall_end));
}

int odb_session_load(int dir_fd, const struct odb_entry *entry, enum odb_extent extent,
		     struct odb_samples *samples, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	int err = odb_file_load(dir_fd, odb_entry_name(entry).text, &file, error);

	if (!err)
		err = odb_slice_decode_part(op_cursor_over(file.data, file.size), extent, samples,
					    error);
	if (!err && (!is_as_named(entry, &samples->info) ||
		     odb_entry_is_rollup(entry) != odb_is_rollup(samples)))
		return op_fail(error, -EBADMSG, "it holds another slice than its name says");
	return err;
}

bool odb_session_peek(int dir_fd, const struct odb_entry *entry, struct odb_info *info)
{
	if (odb_entry_is_rollup(entry)) {
		*info = (struct odb_info){ .first_sequence = entry->first,
					   .last_sequence = entry->last,
					   .end = entry->wall_end - entry->wall_start,
					   .wall_start = entry->wall_start,
					   .wall_end = entry->wall_end };
		return true;
	}

	OP_AUTO(op_closep)
	int fd = odb_entry_is_sealed(entry) ? op_open_regular(dir_fd, odb_entry_name(entry).text)
					    : -1;

	return fd >= 0 && pread(fd, info, sizeof(*info), ODB_FIRST_SECTION) == sizeof(*info) &&
	       is_as_named(entry, info) && info->wall_start <= info->wall_end;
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

/* These two return 0, -ENOMEM, -ENOENT if it has gone, or -EBADMSG after a warning. */

static int read_sealed(const struct odb_session *session, const struct odb_entry *entry,
		       enum odb_extent extent, struct odb_samples *samples)
{
	struct op_error error;
	int err =
		odb_session_load(session->dir_fd, entry,
				 odb_entry_is_rollup(entry) ? extent : ODB_WHOLE, samples, &error);

	if (!err || err == -ENOENT || err == -ENOMEM)
		return err;
	op_warn(&session->warner, "skipping %s/%s: %s", session->path, odb_entry_name(entry).text,
		error.message);
	return -EBADMSG;
}

static int read_live(const struct odb_session *session, uint64_t sequence,
		     struct odb_samples *samples)
{
	OP_AUTO(odb_samples_free) struct odb_samples live = { 0 };
	struct odb_entry slice = slice_of(sequence);
	struct table_results results;
	struct op_error error;

	if (read_tables(session, sequence, &live, &results))
		return -ENOMEM;

	/* Tables go only after their slice has come. If there is none even now, we saw them all. */
	int err = odb_session_load(session->dir_fd, &slice, ODB_WHOLE, samples, &error);

	if (!err || err == -ENOMEM)
		return err;
	odb_samples_free(samples);
	*samples = live;
	live = (struct odb_samples){ 0 };
	return samples->counters.count ? 0 : results.of[0] == -ENOENT ? -ENOENT : -EBADMSG;
}

struct reading {
	const struct odb_session *session;
	const struct odb_reader *reader;
	/* The last sequence number that is accounted for, and the last that was found gone. */
	uint64_t covered;
	uint64_t missed;
	/* The listing is out of date. */
	bool is_behind;
};

static int take_entry(struct reading *reading, const struct odb_entry *entry, bool is_judged)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	const struct odb_session *session = reading->session;
	const struct odb_reader *reader = reading->reader;
	bool is_rollup = odb_entry_is_rollup(entry);
	int err = entry->kind == ODB_ENTRY_LIVE
			  ? read_live(session, entry->first, &samples)
			  : read_sealed(session, entry, reader->extent, &samples);

	/* A link that leads nowhere has not gone, nor has a damaged table whose first sibling has.
	 */
	if (err == -ENOENT && entry->last > reading->missed &&
	    faccessat(session->dir_fd, odb_entry_name(entry).text, F_OK, AT_SYMLINK_NOFOLLOW) < 0) {
		reading->missed = entry->last;
		reading->is_behind = true;
	}
	if (err)
		return err == -ENOMEM ? err : 0;
	reading->covered = entry->last;
	if (reader->entry)
		*reader->entry = *entry;
	return is_judged || reader->wants(reader->context, &samples.info, is_rollup)
		       ? reader->take(reader->context, &samples)
		       : 0;
}

static int read_entry(struct reading *reading, const struct odb_entry *entry)
{
	const struct odb_reader *reader = reading->reader;
	struct odb_info info;

	if (!reader->wants || !odb_session_peek(reading->session->dir_fd, entry, &info))
		return take_entry(reading, entry, !reader->wants);
	if (reader->wants(reader->context, &info, odb_entry_is_rollup(entry)))
		return take_entry(reading, entry, true);
	reading->covered = entry->last;
	return 0;
}

static int read_listing(struct reading *reading, const odb_entries *entries)
{
	uint64_t last_live = 0;

	reading->is_behind = false;
	OP_FOR_EACH (entry, entries) {
		bool is_live = entry->kind == ODB_ENTRY_LIVE;

		if (entry->kind == ODB_ENTRY_DAMAGED || (is_live && entry->first == last_live) ||
		    entry->last < reading->missed || entry->last <= reading->covered)
			continue;
		if (entry->first <= reading->covered && reading->missed)
			return -ESTALE;
		if (entry->first <= reading->covered)
			continue;
		if (is_live)
			last_live = entry->first;

		int err = read_entry(reading, entry);

		if (err || reading->is_behind)
			return err;
	}
	return 0;
}

int odb_session_read_some(const struct odb_session *session, const struct odb_reader *reader)
{
	OP_AUTO(odb_entries_free) odb_entries entries = { 0 };
	struct reading reading = { session, reader, .covered = reader->after };
	int err;

	do {
		err = odb_list(session->dir_fd, &entries);
		if (!err)
			err = read_listing(&reading, &entries);
	} while (!err && reading.is_behind);
	return err;
}

int odb_session_read(const struct odb_session *session, odb_slice_fn *take, void *context)
{
	return odb_session_read_some(session,
				     &(struct odb_reader){ .take = take, .context = context });
}

int odb_session_last_sequence(int dir_fd, uint64_t *ret)
{
	OP_AUTO(odb_entries_free) odb_entries entries = { 0 };
	int err = odb_list(dir_fd, &entries);

	*ret = 0;
	OP_FOR_EACH (entry, &entries)
		if (entry->kind != ODB_ENTRY_DAMAGED)
			*ret = MAX(*ret, entry->last);
	return err;
}

static void remove_tables(int dir_fd, uint64_t sequence, const struct table_results *results)
{
	for (uint32_t counter = 0; counter < ODB_MAX_COUNTERS; counter++) {
		struct odb_name name = odb_live_name(sequence, counter);
		struct odb_entry kept = { sequence, sequence, ODB_ENTRY_DAMAGED,
					  .counter = counter };

		if (!results->of[counter])
			unlinkat(dir_fd, name.text, 0);
		else if (results->of[counter] == -EBADMSG)
			renameat(dir_fd, name.text, dir_fd, odb_entry_name(&kept).text);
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

bool odb_may_be_session(const char *name)
{
	return strcmp(name, ".") != 0 && strcmp(name, "..") != 0 &&
	       strcmp(name, ODB_FOLLOWERS_DIR) != 0;
}

bool odb_is_scratch(const char *name)
{
	return !strncmp(name, OP_SCRATCH_PREFIX, strlen(OP_SCRATCH_PREFIX));
}

static int remove_files(int dir_fd, bool only_scratch)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(dir_fd, ".");

	if (!dir)
		return op_errno();
	for (const struct dirent *file; (file = readdir(dir));) {
		struct odb_entry entry;
		bool is_ours = (!only_scratch && odb_entry_parse(file->d_name, &entry)) ||
			       odb_is_scratch(file->d_name);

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
static bool recover_tables(const struct odb_session *session, uint64_t sequence)
{
	OP_AUTO(odb_samples_free) struct odb_samples sealed = { 0 };
	struct op_error error;
	struct odb_entry slice = slice_of(sequence);
	int err = odb_session_load(session->dir_fd, &slice, ODB_WHOLE, &sealed, &error);

	/* The writer died while it removed the tables: what is left of them is not the whole. */
	if (!err) {
		remove_tables(session->dir_fd, sequence, &(struct table_results){ 0 });
		return false;
	}
	if (err == -ENOENT || err == -EBADMSG)
		err = odb_session_seal(session, sequence);
	if (err && err != -ENOTSUP)
		op_warn(&session->warner, "cannot seal %s/%s, which stays as it is: %s",
			session->path, odb_live_name(sequence, 0).text, strerror(-err));
	return !err;
}

int odb_session_recover(const struct odb_session *session)
{
	OP_AUTO(odb_entries_free) odb_entries entries = { 0 };
	int err = odb_remove_scratch(session->dir_fd);
	uint64_t last_live = 0;
	int sealed = 0;

	if (!err)
		err = odb_list(session->dir_fd, &entries);
	if (err)
		return err;
	OP_FOR_EACH (entry, &entries) {
		if (entry->kind != ODB_ENTRY_LIVE || entry->first == last_live)
			continue;
		last_live = entry->first;
		sealed += recover_tables(session, entry->first);
	}
	return sealed;
}

int odb_session_clear(int dir_fd)
{
	return remove_files(dir_fd, false);
}
