/* The check of one session: each file by itself, and then how they fit together. */
#include <inttypes.h>

#include "libdb/odb_audit.h"
#include "libdb/odb_table.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

/* A recorder replaces a few files a minute, so later rounds are short. */
enum { MOST_LISTINGS = 8 };

struct result {
	/* -ENOENT if it has gone. The message is in the audit's pool. */
	int err;
	const char *message;
	/* Of a damaged table, those before the damage. */
	uint64_t samples;
	/* Reports read it, and so not what it replaces. */
	bool is_read;
};

struct session_audit {
	struct odb_audit *audit;
	int dir_fd;
	const char *path;
	odb_entries listing;
	OP_SET(struct odb_entry) examined;
	/* By examined entry. */
	OP_ARRAY(struct result) results;
};

static void session_audit_free(struct session_audit *session)
{
	odb_entries_free(&session->listing);
	op_set_free(&session->examined);
	op_array_free(&session->results);
}

/* A roll-up may have dropped some. */
static bool are_calls_sound(const struct odb_samples *samples, const struct odb_counter *counter)
{
	uint64_t calls = 0;

	OP_FOR_EACH (row, &counter->calls)
		calls += row->cost.calls;
	return calls <= counter->stats.of[ODB_STORED] &&
	       (!calls || calls == counter->stats.of[ODB_STORED] || odb_is_rollup(samples));
}

static int check_sums(const struct odb_samples *samples, struct op_error *error)
{
	OP_FOR_EACH (counter, &samples->counters) {
		const uint64_t *of = counter->stats.of;
		uint64_t accounted =
			of[ODB_STORED] + of[ODB_FILTERED] + odb_stats_lost(&counter->stats);
		struct odb_count stacks = odb_counts_sum(&counter->counts[ODB_STACKS]);
		struct odb_count totals = odb_counts_sum(&counter->totals);

		if (of[ODB_RECEIVED] != accounted)
			return op_fail(error, -EBADMSG,
				       "it accounts for %" PRIu64 " of the %" PRIu64
				       " samples of %s that were received",
				       accounted, of[ODB_RECEIVED], counter->event.name);
		if (of[ODB_STORED] != stacks.samples)
			return op_fail(error, -EBADMSG,
				       "it has %" PRIu64 " of the %" PRIu64
				       " samples of %s that were stored",
				       stacks.samples, of[ODB_STORED], counter->event.name);
		if (!are_calls_sound(samples, counter))
			return op_fail(error, -EBADMSG,
				       "its histograms of %s do not have the calls of its paths",
				       counter->event.name);
		if (odb_is_rollup(samples) &&
		    (totals.samples != stacks.samples || totals.weight != stacks.weight))
			return op_fail(error, -EBADMSG,
				       "its totals of %s are not those of its stacks",
				       counter->event.name);
	}
	return 0;
}

static int examine(struct session_audit *session, const struct odb_entry *entry,
		   struct result *result)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	struct odb_name name = odb_entry_name(entry);
	bool is_sealed = odb_entry_is_sealed(entry);
	struct op_error error;
	int err = is_sealed ? odb_session_load(session->dir_fd, entry, ODB_WHOLE, &samples, &error)
			    : odb_table_read(session->dir_fd, name.text, &samples, &error);

	if (err == -ENOMEM)
		return err;
	result->is_read = is_sealed ? !err : samples.counters.count;
	if (result->is_read && odb_audit_add_needs(session->audit, &samples, is_sealed))
		return -ENOMEM;
	for (size_t i = 0; result->is_read && i < samples.counters.count; i++)
		result->samples +=
			odb_counts_sum(&samples.counters.items[i].counts[ODB_STACKS]).samples;
	if (!err)
		err = check_sums(&samples, &error);
	result->err = odb_audit_has_gone(session->dir_fd, name.text, &err, &error) ? -ENOENT : err;
	result->message = op_pool_intern(&session->audit->names, err ? error.message : "");
	return result->message ? 0 : -ENOMEM;
}

/* NULL if memory is short. */
static const struct result *result_of(struct session_audit *session, const struct odb_entry *entry)
{
	struct result result = { 0 };
	uint32_t number;

	if (op_set_intern(&session->examined, entry, &number))
		return NULL;
	if (number == session->results.count &&
	    ((entry->kind != ODB_ENTRY_DAMAGED && examine(session, entry, &result)) ||
	     !op_array_push(&session->results, result)))
		return NULL;
	return &session->results.items[number];
}

/* List again as long as files go, since then others have come for them. */
static int examine_all(struct session_audit *session)
{
	bool is_behind = true;

	for (int listings = 0; is_behind && listings < MOST_LISTINGS; listings++) {
		int err = odb_list(session->dir_fd, &session->listing);

		if (err)
			return err;
		is_behind = false;
		OP_FOR_EACH (entry, &session->listing) {
			const struct result *result = result_of(session, entry);

			if (!result)
				return -ENOMEM;
			is_behind |= result->err == -ENOENT;
		}
	}
	return 0;
}

static struct odb_flaw flaw_in(const struct session_audit *session, const struct odb_entry *entry,
			       const char *what)
{
	struct odb_info info;
	bool has_times = odb_session_peek(session->dir_fd, entry, &info);

	return (struct odb_flaw){ .what = what,
				  .wall_start = has_times ? info.wall_start : 0,
				  .wall_end = has_times ? info.wall_end : 0 };
}

static void tell_of_failure(const struct session_audit *session, const struct odb_entry *entry,
			    const struct result *result)
{
	const struct odb_entry *end = session->listing.items + session->listing.count;
	struct odb_flaw flaw = flaw_in(session, entry, result->message);

	flaw.remedy = "restore it from a backup, or remove it";
	if (entry->kind == ODB_ENTRY_LIVE) {
		flaw.cost = result->samples ? "reports lack its samples from the damage on"
					    : "reports lack its samples";
		flaw.remedy = "start a recorder, which seals what can be read";
	} else if (result->is_read) {
		flaw.cost = "reports show its samples, which may be wrong";
	} else if (entry + 1 < end && entry[1].last <= entry->last &&
		   entry[1].kind != ODB_ENTRY_DAMAGED) {
		flaw.cost = "reports fall back on what is left of the files that it replaced";
	} else {
		flaw.cost = "reports lack its samples";
	}
	odb_audit_tell_error(session->audit, session->path, odb_entry_name(entry).text, result->err,
			     flaw);
}

/* The last file that reports read. Those within its range that they pass over follow it. */
struct cover {
	struct odb_entry entry;
	uint64_t samples;
	size_t replaced;
};

static void end_cover(const struct session_audit *session, const struct cover *cover)
{
	char what[128];

	if (!cover->replaced || session->audit->is_recording)
		return;
	snprintf(what, sizeof(what),
		 "a recorder died before it removed %zu file%s that this replaces", cover->replaced,
		 cover->replaced == 1 ? "" : "s");
	odb_audit_tell(session->audit, session->path, odb_entry_name(&cover->entry).text,
		       (struct odb_flaw){ .what = what,
					  .remedy = "none is needed; nothing is counted twice" });
}

static void judge_hidden(const struct session_audit *session, const struct odb_entry *entry,
			 const struct result *result, struct cover *cover)
{
	bool is_within = entry->last <= cover->entry.last;
	char what[256];

	if (is_within && result->samples <= cover->samples) {
		cover->replaced++;
		return;
	}
	snprintf(what, sizeof(what),
		 is_within ? "it has more samples than %s, which takes its place"
			   : "its sequence numbers overlap those of %s",
		 odb_entry_name(&cover->entry).text);

	struct odb_flaw flaw = flaw_in(session, entry, what);

	flaw.cost = "reports pass over it";
	flaw.remedy = "if it is from another store, move it to a session of its own";
	odb_audit_tell_error(session->audit, session->path, odb_entry_name(entry).text, -EBADMSG,
			     flaw);
}

static void note(const struct session_audit *session, const struct odb_entry *entry,
		 const char *what, const char *remedy)
{
	odb_audit_tell(session->audit, session->path, odb_entry_name(entry).text,
		       (struct odb_flaw){ .what = what, .remedy = remedy });
}

/* Goes through the listing as a reader does. */
static int judge_all(struct session_audit *session)
{
	struct odb_verdict *verdict = session->audit->verdict;
	struct cover cover = { 0 };

	OP_FOR_EACH (entry, &session->listing) {
		const struct result *result = result_of(session, entry);
		bool is_live = entry->kind == ODB_ENTRY_LIVE;

		if (!result)
			return -ENOMEM;
		if (result->err == -ENOENT)
			continue;
		verdict->files++;
		if (entry->kind == ODB_ENTRY_DAMAGED) {
			note(session, entry, "it was damaged, and a recorder sealed what it could",
			     "none is needed; it can be removed");
			continue;
		}
		/* The tables of one slice do not hide each other. */
		if (entry->first <= cover.entry.last && cover.entry.kind != ODB_ENTRY_LIVE) {
			judge_hidden(session, entry, result, &cover);
			continue;
		}
		if (result->err)
			tell_of_failure(session, entry, result);
		else if (is_live && !session->audit->is_recording)
			note(session, entry, "a recorder died before it sealed this",
			     "none is needed; reports read it, and the next start seals it");
		if (!result->is_read)
			continue;
		end_cover(session, &cover);
		cover = (struct cover){ *entry, .samples = result->samples };
		verdict->samples += result->samples;
	}
	end_cover(session, &cover);
	return 0;
}

static void find_strays(const struct session_audit *session)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(session->dir_fd, ".");
	struct odb_entry entry;

	for (const struct dirent *file; dir && (file = readdir(dir));)
		if (!odb_entry_parse(file->d_name, &entry))
			odb_audit_stray(session->audit, session->path, file->d_name);
}

int odb_audit_session(struct odb_audit *audit, int dir_fd, const char *path)
{
	OP_AUTO(session_audit_free) struct session_audit session = { audit, dir_fd, .path = path };
	int err = examine_all(&session);

	if (!err)
		err = judge_all(&session);
	if (!err)
		find_strays(&session);
	if (err && err != -ENOMEM)
		odb_audit_tell_error(audit, path, NULL, err,
				     (struct odb_flaw){ .what = strerror(-err) });
	return err == -ENOMEM ? err : 0;
}
