/* All that optop has on its screen, and what the user can do to it. Knows nothing of terminals. */
#pragma once

#include "utils/optop/reel.h"
#include "utils/optop/rows.h"

enum { TOP_DEEPEST = 256, TOP_LONGEST_INPUT = 256 };

struct top {
	struct reel reel;
	struct lexicon lexicon;
	enum level level;
	struct step path[TOP_DEEPEST];
	size_t depth;
	/* Of the path and the selection. */
	struct op_pool strings;
	/* The event's name; "" for the first. */
	char event[sizeof(((struct odb_event *)0)->name)];
	char search[TOP_LONGEST_INPUT];
	bool is_by_total;
	bool is_paused;

	struct rows rows;
	uint32_t counter;
	size_t selected;
	/* The row that the selection stays on as the order changes. Without a name, the first. */
	struct subject followed;
};

void top_free(struct top *top);

static inline const struct profile *top_profile(const struct top *top)
{
	return &top->reel.request.profile;
}

/** Make the rows anew, after a change to what is listed. */
int top_list(struct top *top, struct op_error *error);

/** The same after the reel has moved. */
int top_load(struct top *top, struct op_error *error);

/** Move the selection by so many rows, as far as there are any. */
void top_move(struct top *top, long rows);

/* After these, call top_list(). */

/** Go into the selected row, or back out of the last. */
void top_enter(struct top *top);
void top_leave(struct top *top);

/** List units, processes or functions, within as much of the path as lies above them. */
void top_show(struct top *top, enum level level);

void top_next_event(struct top *top);
