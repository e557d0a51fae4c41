#include "utils/optop/reel.h"

#include <sys/param.h>

#include "libdb/odb_merge.h"
#include "libop/base/cleanup.h"
#include "utils/profile/stock.h"

/* A longer span has to come from the history, or each refresh would be dear. */
#define LONGEST_LIVE_SPAN OP_MINUTE

static void note_warning(void *context, const char *message)
{
	op_error_set(&((struct reel *)context)->warning, 0, "%s", message);
}

static void drop_oldest(struct reel *reel, size_t count)
{
	if (!count)
		return;
	for (size_t i = 0; i < count; i++)
		odb_samples_free(&reel->recent.items[i]);
	reel->recent.count -= count;
	reel->stand_ins -= MIN(reel->stand_ins, count);
	memmove(reel->recent.items, reel->recent.items + count,
		reel->recent.count * sizeof(*reel->recent.items));
}

void reel_free(struct reel *reel)
{
	drop_oldest(reel, reel->recent.count);
	op_array_free(&reel->recent);
	request_free(&reel->request);
	follower_free(&reel->follower);
}

static uint64_t middle_of(struct when_range time)
{
	return time.since + (time.until - time.since) / 2;
}

static bool is_recent(const struct odb_info *info, uint64_t since)
{
	return middle_of((struct when_range){ info->wall_start, info->wall_end }) >= since;
}

static int keep(void *context, const struct odb_samples *news)
{
	struct reel *reel = context;

	/* As after a night in the background. */
	if (news->info.wall_end + LONGEST_LIVE_SPAN < op_clock(CLOCK_REALTIME))
		return 0;
	drop_oldest(reel, reel->stand_ins);
	if (!op_array_push(&reel->recent, (struct odb_samples){ 0 }))
		return -ENOMEM;
	return odb_samples_copy(&reel->recent.items[reel->recent.count - 1], news);
}

int reel_advance(struct reel *reel, struct op_error *error)
{
	int err = follower_read(&reel->follower, keep, reel, error);
	uint64_t now = op_clock(CLOCK_REALTIME);
	size_t old = 0;

	while (old < reel->recent.count &&
	       (reel->recent.items[old].info.wall_end + LONGEST_LIVE_SPAN < now ||
		reel->recent.items[old].info.wall_start > now + FOLLOW_SILENCE))
		old++;
	drop_oldest(reel, old);
	return err;
}

static int load_recent(struct reel *reel, struct profile *profile, struct op_error *error)
{
	uint64_t end = reel->follower.mark.at.wall_end;

	if (!follower_is_live(&reel->follower))
		return op_fail(error, -ENODATA,
			       "no daemon is sampling into %s; opcontrol --start starts one, and [ "
			       "shows what was recorded",
			       reel->follower.dir.store);
	if (follower_lend_images(&reel->follower, profile))
		return op_fail_memory(error);
	OP_FOR_EACH (news, &reel->recent)
		if ((is_recent(&news->info, end - MIN(reel->span, end)) ||
		     news->info.wall_end == end) &&
		    profile_add(profile, news))
			return op_fail_memory(error);
	return profile_finish(profile, error);
}

static int load(void *context, struct profile *profile, struct op_error *error)
{
	struct reel *reel = context;

	profile->query.range = reel->past;
	return reel_is_live(reel) ? load_recent(reel, profile, error)
				  : profile_load(profile, reel->request.loaded_dir,
						 reel->follower.warner, error);
}

int reel_load(struct reel *reel, struct op_error *error)
{
	request_free(&reel->request);
	reel->request = (struct request){ .session_dir = reel->follower.dir.store,
					  .style = reel->style,
					  .load = load,
					  .load_context = reel };
	reel->request.profile.query.with_callers = true;
	reel->request.profile.query.without_inlined = true;
	reel->request.report.tree = REPORT_TREE_OF_CALLERS;
	reel->warning.message[0] = reel->why_empty.message[0] = '\0';

	int err = request_load(&reel->request, reel->words, reel->follower.warner, error);

	if (err == -ENODATA)
		reel->why_empty = *error;
	return err == -ENODATA ? 0 : err;
}

/* These two return the pieces that fill a span from one of its ends, and at least that at @at. */

static struct when_range span_until(const stock *pieces, size_t at, uint64_t span)
{
	struct when_range range = pieces->items[at].time;

	while (at-- && middle_of(pieces->items[at].time) + span >= range.until)
		range.since = MIN(range.since, pieces->items[at].time.since);
	return range;
}

static struct when_range span_since(const stock *pieces, size_t at, uint64_t span)
{
	struct when_range range = pieces->items[at].time;

	while (++at < pieces->count && middle_of(pieces->items[at].time) <= range.since + span)
		range.until = pieces->items[at].time.until;
	return range;
}

/* How many pieces lie before @time, for the most part. */
static size_t count_before(const stock *pieces, uint64_t time)
{
	size_t count = 0;

	while (count < pieces->count && middle_of(pieces->items[count].time) < time)
		count++;
	return count;
}

/* The open slice is the live view's. */
static bool take_stock(const struct reel *reel, stock *pieces)
{
	if (stock_take(pieces, reel->follower.dir.store))
		return false;
	if (pieces->count && follower_is_live(&reel->follower))
		pieces->count--;
	return true;
}

static void go_live(struct reel *reel)
{
	reel->past = (struct when_range){ 0 };
	reel->span = MIN(reel->span, LONGEST_LIVE_SPAN);
}

static bool step_once(struct reel *reel, const stock *pieces, bool is_back)
{
	if (is_back) {
		size_t before =
			count_before(pieces, reel_is_live(reel) ? UINT64_MAX : reel->past.since);

		if (before)
			reel->past = span_until(pieces, before - 1, reel->span);
		return before;
	}
	if (reel_is_live(reel))
		return false;

	size_t next = count_before(pieces, reel->past.until);

	if (next < pieces->count)
		reel->past = span_since(pieces, next, reel->span);
	else
		go_live(reel);
	return true;
}

bool reel_step(struct reel *reel, int steps)
{
	OP_AUTO(stock_free) stock pieces = { 0 };
	int taken = 0;

	if (!take_stock(reel, &pieces))
		return false;
	while (taken < abs(steps) && step_once(reel, &pieces, steps < 0))
		taken++;
	return taken;
}

bool reel_seek(struct reel *reel, uint64_t time)
{
	OP_AUTO(stock_free) stock pieces = { 0 };

	if (time == UINT64_MAX) {
		go_live(reel);
		return true;
	}
	if (stock_take(&pieces, reel->follower.dir.store))
		return false;
	for (size_t i = 0; i < pieces.count; i++) {
		if (pieces.items[i].time.until > time + 100 * OP_MILLISECOND) {
			reel->past = span_since(&pieces, i, reel->span);
			return true;
		}
	}
	return false;
}

bool reel_zoom(struct reel *reel, bool is_longer)
{
	static const uint64_t seconds[] = { 1, 2, 5, 10, 30, 60, 300, 900, 3600 };
	OP_AUTO(stock_free) stock pieces = { 0 };
	uint64_t span = 0;

	for (size_t i = 0; i < OP_COUNT_OF(seconds); i++)
		if (is_longer ? !span && seconds[i] * OP_SECOND > reel->span
			      : seconds[i] * OP_SECOND < reel->span)
			span = seconds[i] * OP_SECOND;
	if (!span)
		return false;
	reel->span = span;
	if (reel_is_live(reel) && span <= LONGEST_LIVE_SPAN)
		return true;

	size_t before =
		stock_take(&pieces, reel->follower.dir.store)
			? 0
			: count_before(&pieces, reel_is_live(reel) ? UINT64_MAX : reel->past.until);

	if (before)
		reel->past = span_until(&pieces, before - 1, span);
	return true;
}

static int choose_start(struct reel *reel, const struct spec *spec, const char *since,
			const char *until, struct op_error *error)
{
	since = spec_single(spec, SPEC_SINCE, since);
	until = spec_single(spec, SPEC_UNTIL, until);
	if (since || until) {
		uint64_t now = op_clock(CLOCK_REALTIME);
		int err = when_parse_range(since, until, now, &reel->past, error);

		if (err)
			return err;
		reel->past.until = MIN(reel->past.until, MAX(now, reel->past.since + 1));
		if (since)
			reel->span = MAX(reel->past.until - reel->past.since, OP_SECOND);
		else
			reel->past.since = reel->past.until - MIN(reel->span, reel->past.until);
		return 0;
	}
	if (follower_is_live(&reel->follower) || reel_step(reel, -1) ||
	    reel->follower.mark.counters.count)
		return 0;
	return op_fail(error, -ENODATA,
		       "no daemon is sampling into %s, and it has no history; start one with "
		       "opcontrol --start",
		       reel->follower.dir.store);
}

int reel_open(struct reel *reel, const char *session_dir, const char *since, const char *until,
	      struct op_error *error)
{
	OP_AUTO(spec_free) struct spec spec = { 0 };
	int err = follower_open(&reel->follower, session_dir,
				(struct op_warner){ note_warning, reel }, error);

	if (!err)
		err = spec_parse(reel->words, &spec, error);
	if (!err && (spec_has(&spec, SPEC_ARCHIVE) || spec_has(&spec, SPEC_SESSION)))
		err = op_fail(error, -EINVAL,
			      "optop goes by time through all the sessions of --session-dir, so it "
			      "takes neither archive: nor session:");
	if (!err)
		err = reel_advance(reel, error);
	reel->stand_ins = reel->recent.count;
	return err ? err : choose_start(reel, &spec, since, until, error);
}
