#include "utils/opserve/answer.h"

#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "utils/format/pprof.h"
#include "utils/page/page.h"
#include "utils/profile/stock.h"
#include "utils/request.h"

/* Of slices and roll-ups, for a page that no range was asked for: a few seconds' work. */
enum { USUAL_BYTES = 8 << 20 };

/* So that no slice is rolled up between two readings. */
#define READING_INTERVAL (2 * OP_SECOND)

struct scrape {
	struct answer_order order;
	struct follower follower;
	/* It has come to its end, whether or not it found samples. */
	bool is_whole;
};

static void scrape_free(struct scrape *scrape)
{
	follower_free(&scrape->follower);
}

static int add_news(void *profile, const struct odb_samples *news)
{
	return profile_add(profile, news);
}

static int follow(void *context, struct profile *profile, struct op_error *error)
{
	struct scrape *scrape = context;
	struct follower *follower = &scrape->follower;
	uint64_t end = op_now() + scrape->order.question->seconds * OP_SECOND;
	int err =
		follower_open(follower, scrape->order.session_dir, (struct op_warner){ 0 }, error);

	if (!err && !baton_take(&scrape->order.from, follower))
		err = follower_read(follower, NULL, NULL, error);
	if (!err && follower_lend_images(follower, profile))
		return op_fail_memory(error);
	for (uint64_t next = 0; !err && next < end;) {
		next = MIN(op_now() + READING_INTERVAL, end);

		struct timespec time = op_to_timespec(next);

		clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &time, NULL);
		err = follower_read(follower, add_news, profile, error);
	}
	if (err)
		return err;
	baton_pass(&scrape->order.to, follower);
	if (!profile->covered.count)
		return op_fail(error, -EAGAIN,
			       "no daemon was sampling in that time; since=10m asks for the past");
	scrape->is_whole = true;
	err = profile_finish(profile, error);
	/* What could never match is not merely idle. */
	return err == -ENODATA && profile->events.count ? profile_check_tags(profile, error) : err;
}

static bool is_empty(const struct profile *profile)
{
	OP_FOR_EACH (counter, &profile->sum.counters)
		if (counter->counts[ODB_STACKS].count)
			return false;
	return true;
}

static int load(struct request *request, const struct question *question, struct op_error *error)
{
	return request_load(request, (const char *const *)question->words, (struct op_warner){ 0 },
			    error);
}

static int write_pprof(const struct answer_order *order, struct request *request, FILE *out,
		       struct op_error *error)
{
	OP_AUTO(scrape_free) struct scrape scrape = { *order, .follower.dir.fd = -1 };
	const char *missing = PPROF_MISSING;

	if (missing)
		return op_fail(error, -ENOTSUP, "%s", missing);
	request->style = NAMES_FULL;
	request->profile.query.with_callers = true;
	request->profile.query.ignored = PROFILE_CMDLINE;
	request->load = order->question->seconds ? follow : NULL;
	request->load_context = &scrape;

	int err = load(request, order->question, error);

	/* A scrape of something that was idle has gone well. */
	if (err &&
	    !(err == -ENODATA && scrape.is_whole && request->namer && is_empty(&request->profile)))
		return err;
	err = format_pprof(out, &request->profile, request->namer, &(struct format_options){ 0 });
	if (err == -EMSGSIZE)
		return op_fail(error, -EDQUOT, "pprof holds at most 2 GiB; ask for a shorter time");
	return err ? op_fail_memory(error) : 0;
}

/* Set *since for a page that is quick to make. Returns how much of the history's end that takes in,
 * or 0 for all of it. */
static uint64_t choose_range(const stock *pieces, uint64_t *since)
{
	static const uint64_t spans[] = { 7 * OP_DAY,	  OP_DAY,	 6 * OP_HOUR, OP_HOUR,
					  15 * OP_MINUTE, 5 * OP_MINUTE, OP_MINUTE };
	uint64_t bytes = 0;
	uint64_t end = 0;

	for (size_t i = pieces->count; i--;) {
		const struct stock_piece *piece = &pieces->items[i];
		size_t span = 0;

		end = MAX(end, piece->time.until);
		bytes += piece->bytes;
		if (bytes <= USUAL_BYTES)
			continue;
		while (span + 1 < OP_COUNT_OF(spans) && spans[span] > end - piece->time.until)
			span++;
		*since = end - MIN(spans[span], end);
		return spans[span];
	}
	*since = UINT64_MAX;
	OP_FOR_EACH (piece, pieces)
		*since = MIN(*since, piece->time.since);
	return 0;
}

static bool has_saved_sessions(const stock *pieces)
{
	OP_FOR_EACH (piece, pieces)
		if (!piece->is_current)
			return true;
	return false;
}

static int write_page(const struct answer_order *order, struct request *request, FILE *out,
		      struct op_error *error)
{
	OP_AUTO(stock_free) stock pieces = { 0 };
	struct format_options options = { .is_served = true };
	struct op_error notice;
	uint64_t start;

	if (!order->question->is_of_past && stock_take(&pieces, order->session_dir))
		return op_fail_memory(error);

	uint64_t span = choose_range(&pieces, &start);
	struct when_text since = when_for_programs(pieces.count ? start : 0);

	if (span || has_saved_sessions(&pieces))
		request->since = since.text;
	if (span) {
		op_error_set(&notice, 0,
			     "This is the last %s of a history that begins at %s. A longer range "
			     "takes longer to load.",
			     when_length(span).text,
			     when_for_people(pieces.items->time.since).text);
		options.notice = notice.message;
	}
	request->style = NAMES_BRIEF;
	request->profile.query.ignored = PROFILE_ASPECTS;
	page_prepare(&request->profile.query);

	int err = load(request, order->question, error);

	if (!err && format_html(out, &request->profile, request->namer, &options))
		return op_fail_memory(error);
	return err;
}

int answer_write(const void *context, FILE *out, struct op_error *error)
{
	const struct answer_order *order = context;
	OP_AUTO(request_free)
	struct request request = { .session_dir = order->session_dir, .spec.is_untrusted = true };

	return (order->question->route == ROUTE_PAGE ? write_page : write_pprof)(order, &request,
										 out, error);
}
