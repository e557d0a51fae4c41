#include "utils/profile/coverage.h"

#include <string.h>
#include <sys/param.h>

#include "libop/base/clock.h"

/* Slices that follow each other differ by the jitter of reading the clock. */
#define SHORTEST_GAP (50 * OP_MILLISECOND)
/* A live session lags a little behind the present. */
#define SHORTEST_SHORTFALL (2 * OP_SECOND)

enum { MOST_GAPS_TOLD = 8 };

int coverage_add(coverage *covered, struct when_range range)
{
	size_t last = covered->count;

	if (!op_array_reserve(covered, 1))
		return -ENOMEM;
	/* Nearly always it comes at the end. Those from first up to last touch it. */
	while (last && covered->items[last - 1].since > range.until + SHORTEST_GAP)
		last--;

	size_t first = last;

	for (; first && covered->items[first - 1].until + SHORTEST_GAP >= range.since; first--) {
		range.since = MIN(range.since, covered->items[first - 1].since);
		range.until = MAX(range.until, covered->items[first - 1].until);
	}
	memmove(covered->items + first + 1, covered->items + last,
		(covered->count - last) * sizeof(range));
	covered->items[first] = range;
	covered->count += 1 - (last - first);
	return 0;
}

static void tell_gap(struct op_warner warner, uint64_t since, uint64_t until)
{
	op_warn(&warner, "nothing was recorded from %s to %s (%s)", when_for_people(since).text,
		when_for_people(until).text, when_length(until - since).text);
}

void coverage_explain(const coverage *covered, struct when_range wanted, struct op_warner warner)
{
	struct when_range extent = coverage_extent(covered);
	uint64_t until = MIN(wanted.until, op_clock(CLOCK_REALTIME));

	if (wanted.since && extent.since > wanted.since + SHORTEST_SHORTFALL)
		tell_gap(warner, wanted.since, extent.since);
	for (size_t i = 1; i < MIN(covered->count, MOST_GAPS_TOLD + 1); i++)
		tell_gap(warner, covered->items[i - 1].until, covered->items[i].since);
	if (covered->count > MOST_GAPS_TOLD + 1)
		op_warn(&warner, "further gaps: %zu", covered->count - MOST_GAPS_TOLD - 1);
	if (wanted.until != UINT64_MAX && until > extent.until + SHORTEST_SHORTFALL)
		tell_gap(warner, extent.until, until);
}
