/* The stretch of time that optop shows: the last few seconds, or one from the history. */
#pragma once

#include "utils/profile/follow.h"
#include "utils/request.h"

struct reel {
	const char *const *words;
	enum name_style style;
	/* How much time is shown, as far as slices allow. */
	uint64_t span;
	/* All zeros while it is live. */
	struct when_range past;
	struct follower follower;
	/* What each of the last readings brought, oldest first. */
	OP_ARRAY(struct odb_samples) recent;
	/* So many of those are the open slices as they were first found. */
	size_t stand_ins;

	/* What reel_load() has made of it. */
	struct request request;
	/* Why that has no samples, or "". */
	struct op_error why_empty;
	/* The last warning, or "". */
	struct op_error warning;
};

/** Set the first three members and zero the rest; free it whatever the result. Starts in the past
 *  if the words or @since and @until ask for that, or if nothing is recording. */
int reel_open(struct reel *reel, const char *session_dir, const char *since, const char *until,
	      struct op_error *error);

void reel_free(struct reel *reel);

static inline bool reel_is_live(const struct reel *reel)
{
	return !reel->past.until;
}

/** Read what has been recorded since the last time. */
int reel_advance(struct reel *reel, struct op_error *error);

/** Replace the request. Having no samples is no error. */
int reel_load(struct reel *reel, struct op_error *error);

/* These move it, and return false if there is nothing in that direction. */

/** By so many spans. Beyond the newest, it is live. */
bool reel_step(struct reel *reel, int steps);

/** To the span that starts at @time, or the next that has a recording. */
bool reel_seek(struct reel *reel, uint64_t time);

/** To the next longer or shorter span with the same end. */
bool reel_zoom(struct reel *reel, bool is_longer);
