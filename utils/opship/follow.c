#include "utils/opship/follow.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "libdb/odb_fence.h"
#include "libdb/odb_file.h"
#include "libdb/odb_history.h"
#include "libdb/odb_store.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "utils/profile/when.h"

#define STATE_PATH ODB_SAMPLES_DIR "/" ODB_FOLLOWERS_DIR
#define AS_DIRECTORY (O_RDONLY | O_DIRECTORY | O_CLOEXEC)

/* A batch ends with the file that takes it to so many bytes on the disk. */
enum { BATCH_BYTES = 1 << 20, MOST_ATTEMPTS = 8 };

int followed_open(struct followed *store, const char *path, struct op_error *error)
{
	OP_AUTO(op_closep) int dir_fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	store->path = path;
	store->samples_fd = dir_fd < 0 ? -1 : openat(dir_fd, ODB_SAMPLES_DIR, AS_DIRECTORY);
	if (store->samples_fd < 0)
		return op_fail_system(error, op_errno(), "cannot read the store in %s%s", path,
				      errno == EACCES ? " (opcontrol --group shares one)" : "");
	store->images_fd = openat(dir_fd, ODB_IMAGES_DIR, O_PATH | O_DIRECTORY | O_CLOEXEC);
	if (mkdirat(store->samples_fd, ODB_FOLLOWERS_DIR, OP_DIRECTORY_MODE) && errno != EEXIST)
		return op_fail_system(error, op_errno(),
				      "the store's owner has to give this user %s/" STATE_PATH,
				      path);
	store->state_fd = openat(store->samples_fd, ODB_FOLLOWERS_DIR, AS_DIRECTORY | O_NOFOLLOW);
	if (store->state_fd < 0 || faccessat(store->state_fd, ".", W_OK, 0))
		return op_fail_system(error, op_errno(), "cannot write to %s/" STATE_PATH, path);
	if (flock(store->state_fd, LOCK_EX | LOCK_NB))
		return op_fail(error, -EBUSY, "another opship is following %s", path);
	return 0;
}

void followed_close(struct followed *store)
{
	op_closep(&store->samples_fd);
	op_closep(&store->images_fd);
	op_closep(&store->state_fd);
}

bool followed_is_there(const struct followed *store)
{
	struct stat status;

	return !fstat(store->state_fd, &status) && status.st_nlink;
}

struct pick {
	struct odb_entry entry;
	struct cursor_run run;
	enum cursor_verdict verdict;
};

/* What one session has for the next batch. */
struct plan {
	int dir_fd;
	bool is_current;
	OP_ARRAY(struct pick) picks;
};

static void plan_free(struct plan *plan)
{
	op_closep(&plan->dir_fd);
	op_array_free(&plan->picks);
}

static uint64_t end_of(const struct plan *plan)
{
	return plan->picks.count ? plan->picks.items[plan->picks.count - 1].run.last : 0;
}

/* Pick up to the slice @end, or with 0 until the batch is full. */
static int pick_files(struct plan *plan, const struct cursor *cursor, uint64_t end)
{
	OP_AUTO(odb_entries_free) odb_entries entries = { 0 };
	int err = odb_list(plan->dir_fd, &entries);
	uint64_t covered = 0;
	uint64_t bytes = 0;

	plan->picks.count = 0;
	for (size_t i = 0; !err && i < entries.count; i++) {
		const struct odb_entry *entry = &entries.items[i];
		struct pick pick = { *entry, .run = { entry->first, .last = entry->last } };
		struct odb_info info;

		if (entry->first <= covered)
			continue;
		/* A table that is sealed late must not find the cursor beyond it. */
		if ((entry->kind == ODB_ENTRY_LIVE && plan->is_current) ||
		    (end ? entry->first > end : bytes >= BATCH_BYTES))
			break;
		if (!odb_entry_is_sealed(entry))
			continue;
		covered = entry->last;
		if (odb_session_peek(plan->dir_fd, entry, &info))
			pick.run = (struct cursor_run){ entry->first, entry->last, info.wall_start,
							info.wall_end };
		pick.verdict = cursor_judge(cursor, pick.run);
		if (pick.verdict == CURSOR_TAKEN)
			continue;
		bytes += odb_file_bytes(plan->dir_fd, odb_entry_name(entry).text);
		err = op_array_push(&plan->picks, pick) ? 0 : -ENOMEM;
	}
	return err;
}

/* A session that was copied in from another machine is not this host's to send. */
static bool is_foreign(const struct followed *store, const struct plan *plan)
{
	OP_AUTO(op_closep)
	int fd = op_open_regular(plan->dir_fd, odb_entry_name(&plan->picks.items[0].entry).text);
	struct odb_info info;
	struct op_id ours;

	return fd >= 0 && pread(fd, &info, sizeof(info), ODB_FIRST_SECTION) == sizeof(info) &&
	       !odb_store_id(store->samples_fd, &ours) && !op_id_equal(ours, info.store);
}

/* Let a session's plan replace @best if it has older slices. */
static int consider(const struct followed *store, const struct cursor *cursor, const char *name,
		    struct plan *best, struct op_error *error)
{
	OP_AUTO(plan_free)
	struct plan plan = { openat(store->samples_fd, name, AS_DIRECTORY),
			     .is_current = !strcmp(name, ODB_CURRENT) };
	int err = plan.dir_fd < 0 ? op_errno() : pick_files(&plan, cursor, 0);

	if (err == -ENOENT || err == -ENOTDIR || (err == -EACCES && !plan.is_current))
		return 0;
	if (err)
		return op_fail_system(error, err, "cannot read the session %s", name);
	if (!plan.picks.count || (!plan.is_current && is_foreign(store, &plan)) ||
	    (best->picks.count && best->picks.items[0].run.first <= plan.picks.items[0].run.first))
		return 0;

	struct plan worse = *best;

	*best = plan;
	plan = worse;
	return 0;
}

/* The current one comes first, so that one which is being saved is not missed. */
static int choose_session(const struct followed *store, const struct cursor *cursor,
			  struct plan *best, struct op_error *error)
{
	int err = consider(store, cursor, ODB_CURRENT, best, error);
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(store->samples_fd, ".");

	if (!dir)
		return op_fail_system(error, op_errno(), "cannot list the sessions");
	for (const struct dirent *file; !err && (file = readdir(dir));)
		if (file->d_name[0] != '.' && strcmp(file->d_name, ODB_CURRENT) != 0)
			err = consider(store, cursor, file->d_name, best, error);
	return err;
}

/* Fence the plan in, as odb_fence.h describes. Returns -ESTALE if its files keep changing. */
static int fence_in(struct plan *plan, const struct cursor *cursor)
{
	uint64_t end = end_of(plan);

	for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
		uint64_t fence = end;
		int err = odb_fences_set(cursor->dir_fd, cursor->name,
					 (uint64_t[]){ cursor->progress.fence, fence });

		if (err || (err = odb_fence_avoid_claims(plan->dir_fd, &end)) ||
		    (err = pick_files(plan, cursor, end)))
			return err;
		if (end_of(plan) < end)
			break;
		end = end_of(plan);
		if (end == fence)
			return 0;
	}
	return -ESTALE;
}

struct taker {
	struct cursor *cursor;
	struct batch *batch;
	uint64_t oldest;
	uint64_t too_old;
	struct op_warner warner;
};

static uint64_t count_of(struct cursor_run run)
{
	return run.last - run.first + 1;
}

/* Returns 1 if @samples has been filled, and 0 if the file is given up. */
static int load_pick(struct taker *taker, const struct plan *plan, const struct pick *pick,
		     struct odb_samples *samples, struct op_error *error)
{
	struct odb_name name = odb_entry_name(&pick->entry);

	if (pick->run.wall_end && pick->run.wall_end < taker->oldest) {
		taker->too_old += count_of(pick->run);
		return 0;
	}

	int err = pick->verdict == CURSOR_TAKEN_IN_PART
			  ? op_fail(error, -EBADMSG,
				    "it was rolled up without regard to the fence, and a part of "
				    "it has been sent")
			  : odb_session_load(plan->dir_fd, &pick->entry, ODB_WHOLE, samples, error);

	if (!err)
		return 1;
	if (err == -ENOENT && faccessat(plan->dir_fd, name.text, F_OK, AT_SYMLINK_NOFOLLOW))
		return -ESTALE;
	op_error_prefix(error, "%s", name.text);
	if (err != -EBADMSG && err != -ENOENT)
		return err;
	op_warn(&taker->warner, "not sending %s", error->message);
	return 0;
}

static int take_pick(struct taker *taker, const struct plan *plan, const struct pick *pick,
		     struct op_error *error)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	struct cursor_progress *progress = &taker->cursor->progress;
	uint64_t gap = cursor_gap(taker->cursor, pick->run);
	int is_loaded = load_pick(taker, plan, pick, &samples, error);

	if (is_loaded < 0)
		return is_loaded;
	if (gap)
		op_warn(&taker->warner,
			"slices %" PRIu64 " to %" PRIu64 ", from before %s, expired or were "
			"deleted before they could be sent",
			pick->run.first - gap, pick->run.first - 1,
			when_for_people(pick->run.wall_start).text);
	progress->missed += gap + (is_loaded ? 0 : count_of(pick->run));
	if (plan->is_current)
		progress->fence = pick->run.last;
	if (cursor_take(taker->cursor, pick->run) ||
	    (is_loaded &&
	     !op_array_push(&taker->batch->slices,
			    (struct batch_slice){ samples, .missed = progress->missed })))
		return op_fail_memory(error);
	if (is_loaded) {
		samples = (struct odb_samples){ 0 };
		progress->missed = 0;
	}
	return 0;
}

static int take_batch(const struct followed *store, struct taker taker, struct op_error *error)
{
	OP_AUTO(plan_free) struct plan plan = { .dir_fd = -1 };
	int err = choose_session(store, taker.cursor, &plan, error);

	if (err || !plan.picks.count)
		return err;
	err = fence_in(&plan, taker.cursor);
	if (err)
		return op_fail_system(error, err, "cannot set the fence");
	for (size_t i = 0; !err && i < plan.picks.count; i++)
		err = take_pick(&taker, &plan, &plan.picks.items[i], error);
	if (!err && taker.too_old)
		op_warn(&taker.warner, "not sending %" PRIu64 " slices that are too old for it",
			taker.too_old);
	return err ? err : 1;
}

int followed_next(const struct followed *store, struct cursor *cursor, uint64_t oldest,
		  struct batch *batch, struct op_warner warner, struct op_error *error)
{
	for (int attempt = 0; attempt < MOST_ATTEMPTS; attempt++) {
		int result = take_batch(store, (struct taker){ cursor, batch, oldest, 0, warner },
					error);

		if (result != -ESTALE)
			return result;
		batch_free(batch);
		result = cursor_load(cursor, error);
		if (result)
			return result;
	}
	return op_fail(error, -ESTALE, "the store's files keep changing");
}
