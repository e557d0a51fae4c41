#include "libdb/odb_upkeep.h"

#include <sys/param.h>
#include <sys/statvfs.h>

#include "libdb/odb_ageing.h"
#include "libdb/odb_budget.h"
#include "libdb/odb_store.h"
#include "libdb/odb_store_files.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

#define LONGEST_INTERVAL (5 * OP_MINUTE)
#define SHORTEST_INTERVAL (200 * OP_MILLISECOND)

enum {
	/* Of the limit: what is kept free for the time until the next pass, and for scratch files.
	 */
	HEADROOM_DIVISOR = 8,
	/* Of the limit: the newest samples, whose stacks are worth more than old binaries. */
	SPARED_DIVISOR = 8,
	/* Of the limit: the most that can be asked for. */
	NEEDED_DIVISOR = 2,
	/* What a store may take however full the disk is. */
	LEAST_CEILING = 32 << 20,
	PASSES_PER_AGE = 12,
};

void odb_upkeep_free(struct odb_upkeep *upkeep)
{
	odb_uses_free(&upkeep->uses);
	op_set_free(&upkeep->unreadable);
	upkeep->ceiling = 0;
}

uint64_t odb_upkeep_interval(const struct op_retention *retention)
{
	uint64_t interval = LONGEST_INTERVAL;

	if (retention->keep)
		interval = MIN(interval, retention->keep / PASSES_PER_AGE);
	if (retention->tier_count)
		interval = MIN(interval, retention->tiers[0].age / PASSES_PER_AGE);
	return MAX(interval, SHORTEST_INTERVAL);
}

struct job {
	struct odb_pass pass;
	struct odb_outlook *outlook;
	/* Of the log, and of the store's other files beside the sessions. */
	uint64_t other_bytes;
	/* It is known what the sessions need of images/. */
	bool may_prune;
};

static void job_free(struct job *job)
{
	odb_history_free(&job->pass.history);
}

static uint64_t count_bytes(struct job *job)
{
	const struct odb_uses *uses = &job->pass.upkeep->uses;
	struct odb_outlook *outlook = job->outlook;

	outlook->samples = job->pass.history.bytes + job->other_bytes;
	outlook->images = uses->scratch_bytes;
	outlook->saved_images = 0;
	OP_FOR_EACH (use, &uses->all)
		*(use->is_saved ? &outlook->saved_images : &outlook->images) += odb_use_bytes(use);
	outlook->saved = uses->saved_bytes + outlook->saved_images;
	return outlook->samples + outlook->images;
}

static uint64_t excess_of(struct job *job)
{
	uint64_t limit = job->outlook->limit;
	uint64_t bytes = count_bytes(job) + MIN(job->pass.chores->needed, limit / NEEDED_DIVISOR);

	return bytes - MIN(bytes, limit - limit / HEADROOM_DIVISOR);
}

/* The store grows no further than the disk's floor. If others take the disk below that, it stays as
 * large as it is, and does not give up the history that may explain why. */
static void find_limit(struct job *job)
{
	const struct op_retention *retention = &job->pass.chores->retention;
	struct odb_upkeep *upkeep = job->pass.upkeep;
	struct odb_outlook *outlook = job->outlook;
	uint64_t bytes = count_bytes(job);
	uint64_t reach = bytes + bytes / (HEADROOM_DIVISOR - 1) + 1;
	struct statvfs disk;

	outlook->limit = retention->max_disk ? retention->max_disk : UINT64_MAX;
	if (!retention->min_free || fstatvfs(job->pass.chores->samples_fd, &disk) < 0 ||
	    !disk.f_blocks)
		return;

	uint64_t available = (uint64_t)disk.f_bavail * disk.f_frsize;
	uint64_t whole = (uint64_t)disk.f_blocks * disk.f_frsize;
	uint64_t floor = MIN(retention->min_free, whole / 2);
	uint64_t allowed = bytes + available - MIN(available, floor);

	if (allowed >= MIN(MAX(reach, upkeep->ceiling), outlook->limit))
		upkeep->ceiling = 0;
	else if (!upkeep->ceiling)
		upkeep->ceiling = available < floor ? reach : allowed;
	allowed = MAX(MAX(allowed, upkeep->ceiling), LEAST_CEILING);
	outlook->is_short_of_disk = allowed < outlook->limit;
	outlook->limit = MIN(outlook->limit, allowed);
}

static bool may_go(const struct odb_piece *piece)
{
	return !piece->is_gone && piece->entry.kind != ODB_ENTRY_LIVE;
}

/* Returns whether anything has gone. */
static bool expire(struct odb_pass *pass)
{
	uint64_t keep = pass->chores->retention.keep;
	bool has_deleted = false;

	OP_FOR_EACH (piece, &pass->history.pieces)
		if (keep && may_go(piece) && piece->dated + keep <= pass->history.now &&
		    !odb_pass_is_cancelled(pass))
			has_deleted |= !odb_history_remove(&pass->history,
							   pass->chores->current.dir_fd, piece);
	return has_deleted;
}

static void trace(struct job *job)
{
	const struct odb_chores *chores = job->pass.chores;

	if (!job->may_prune)
		job->may_prune = !odb_uses_trace(&job->pass.upkeep->uses, chores->images_fd,
						 chores->current.dir_fd, &job->pass.history);
}

static void prune(struct job *job)
{
	const struct odb_curator *curator = &job->pass.chores->curator;
	uint64_t oldest = UINT64_MAX;
	uint64_t newest = 0;

	OP_FOR_EACH (piece, &job->pass.history.pieces) {
		newest = MAX(newest, piece->entry.last);
		if (!piece->is_gone && piece->entry.kind != ODB_ENTRY_DAMAGED)
			oldest = MIN(oldest, piece->entry.first);
	}
	OP_FOR_EACH (use, &job->pass.upkeep->uses.all)
		if (job->may_prune && !use->is_saved && odb_use_bytes(use) &&
		    use->sequence < MIN(oldest, newest + 1) && !odb_pass_is_cancelled(&job->pass) &&
		    !curator->discard(curator->context, use->id))
			memset(use->bytes, 0, sizeof(use->bytes));
}

/* The least recently needed first, and of those the largest. */
static int by_last_use(const void *left, const void *right)
{
	const struct odb_use *a = *(struct odb_use *const *)left;
	const struct odb_use *b = *(struct odb_use *const *)right;

	return a->sequence != b->sequence
		       ? OP_COMPARE(a->sequence, b->sequence)
		       : OP_COMPARE(b->bytes[ODB_KEPT_FILE], a->bytes[ODB_KEPT_FILE]);
}

static void shed_binaries(struct job *job)
{
	const struct odb_chores *chores = job->pass.chores;
	OP_ARRAY(struct odb_use *) copies = { 0 };
	uint64_t excess = excess_of(job);

	OP_FOR_EACH (use, &job->pass.upkeep->uses.all)
		if (use->bytes[ODB_KEPT_FILE] && !use->is_saved && !op_array_push(&copies, use))
			break;
	op_array_sort(&copies, by_last_use);
	for (size_t i = 0; i < copies.count && excess && !odb_pass_is_cancelled(&job->pass); i++) {
		struct odb_use *use = copies.items[i];
		uint64_t before = odb_use_bytes(use);

		if (chores->curator.shed(chores->curator.context, use->id))
			continue;
		use->bytes[ODB_KEPT_FILE] = 0;
		use->bytes[ODB_KEPT_SYMBOLS] = odb_file_bytes(
			chores->images_fd, odb_kept_name(use->id, ODB_KEPT_SYMBOLS).text);
		excess += odb_use_bytes(use);
		excess -= MIN(excess, before);
		job->outlook->shed = ODB_SHED_BINARIES;
	}
	op_array_free(&copies);
}

/* In small steps, since each may take files in images/ with it. The newest slice always stays. */
static void shed_time(struct job *job)
{
	struct odb_history *history = &job->pass.history;
	size_t end = history->pieces.count;
	uint64_t goal = UINT64_MAX;

	while (end && (history->pieces.items[--end].is_gone ||
		       !odb_entry_is_sealed(&history->pieces.items[end].entry)))
		continue;
	for (size_t i = 0; i < end && !odb_pass_is_cancelled(&job->pass); i++) {
		struct odb_piece *piece = &history->pieces.items[i];

		if (history->bytes <= goal) {
			prune(job);

			uint64_t excess = excess_of(job);

			if (!excess)
				return;
			goal = history->bytes - MIN(history->bytes, excess / 16 + 1);
		}
		if (may_go(piece) &&
		    !odb_history_remove(history, job->pass.chores->current.dir_fd, piece))
			job->outlook->shed = ODB_SHED_TIME;
	}
	prune(job);
}

static int shed(struct job *job)
{
	int result =
		odb_shed_stacks(&job->pass, excess_of(job), job->outlook->limit / SPARED_DIVISOR);

	if (result > 0)
		job->outlook->shed = ODB_SHED_STACKS;
	/* Time must not pay for a passing fault. A full disk is what deleting cures. */
	if (result < 0 && result != -ENOSPC && result != -EDQUOT)
		return result;
	shed_binaries(job);
	shed_time(job);
	return MIN(result, 0);
}

static void look_ahead(struct job *job)
{
	const struct odb_history *history = &job->pass.history;
	struct odb_outlook *outlook = job->outlook;
	uint64_t limit = outlook->limit;
	uint64_t fixed = job->other_bytes + limit / HEADROOM_DIVISOR + limit / SPARED_DIVISOR;

	count_bytes(job);
	OP_FOR_EACH (use, &job->pass.upkeep->uses.all)
		if (!use->is_saved)
			fixed += odb_use_bytes(use) - use->bytes[ODB_KEPT_FILE];
	OP_FOR_EACH (piece, &history->pieces) {
		if (piece->entry.kind == ODB_ENTRY_LIVE)
			fixed += piece->bytes;
		if (!outlook->oldest && !piece->is_gone)
			outlook->oldest = piece->wall_start;
	}
	outlook->projected = odb_project(&job->pass.chores->retention, history,
					 limit == UINT64_MAX ? limit : limit - MIN(limit, fixed));
	/* There is no need to guess once the oldest samples have had to go. */
	if (outlook->shed == ODB_SHED_TIME)
		outlook->projected = history->now - MIN(history->now, outlook->oldest);
}

/* History must not pay for what people leave beside the sessions, such as an archive of one. */
static bool is_ours(const char *name)
{
	return odb_is_scratch(name) || !strcmp(name, IDENTITY_FILE) ||
	       !strcmp(name, SETTINGS_FILE) || !strcmp(name, ODB_LOG_FILE) ||
	       !strcmp(name, ODB_OLD_LOG_FILE);
}

int odb_upkeep_run(struct odb_upkeep *upkeep, const struct odb_chores *chores,
		   struct odb_outlook *outlook)
{
	OP_AUTO(job_free) struct job job = { { upkeep, .chores = chores }, .outlook = outlook };
	struct odb_history *history = &job.pass.history;
	int err = odb_history_load(history, chores->current.dir_fd, chores->wall_time,
				   chores->steady_for);
	uint64_t newest = 0;

	*outlook = (struct odb_outlook){ 0 };
	if (err)
		return err;
	OP_FOR_EACH (piece, &history->pieces)
		newest = MAX(newest, piece->entry.last);
	odb_remove_replaced(&job.pass);

	bool has_expired = expire(&job.pass);
	int ageing_err = odb_roll_up_aged(&job.pass);

	err = odb_uses_update(&upkeep->uses, chores->images_fd, chores->samples_fd, newest + 1,
			      chores->current.warner);
	if (err)
		return err;
	job.other_bytes = odb_directory_bytes(chores->samples_fd, is_ours) +
			  odb_directory_bytes(chores->current.dir_fd, odb_is_scratch);
	find_limit(&job);
	if (has_expired || excess_of(&job)) {
		trace(&job);
		prune(&job);
	}
	if (excess_of(&job))
		err = shed(&job);
	look_ahead(&job);
	return odb_pass_is_cancelled(&job.pass) ? -ECANCELED : err ? err : ageing_err;
}
