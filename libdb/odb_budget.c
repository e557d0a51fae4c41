#include "libdb/odb_budget.h"

#include <sys/param.h>

#include "libop/base/clock.h"

/* The rest is for the newest slices, for images/, and for room to work in. */
#define ROLLUPS_SHARE 0.55
#define SPAN_OF_FOREVER (30 * OP_DAY)

enum {
	SMALLEST_ROLLUP = 16 << 10,
	LARGEST_ROLLUP = 256 << 10,
	/* Making one can take seventy times its size, and should leave most memory to the recorder.
	 */
	MEMORY_DIVISOR = 320,
	FLAT_DIVISOR = 3,
};

uint64_t odb_shedding_length(const struct op_retention *retention)
{
	return retention->tier_count ? retention->tiers[0].length : OP_MINUTE;
}

/* For how long history is in a tier, if it is kept until @end. */
static uint64_t time_in_tier(const struct op_retention *retention, size_t tier, uint64_t end)
{
	if (tier + 1 < retention->tier_count)
		end = MIN(end, retention->tiers[tier + 1].age);
	return end - MIN(end, retention->tiers[tier].age);
}

size_t odb_rollup_size(const struct op_retention *retention, uint64_t max_memory, bool is_flat)
{
	uint64_t keep = retention->keep ? retention->keep : SPAN_OF_FOREVER;
	double size = LARGEST_ROLLUP;
	uint64_t files = 0;

	for (size_t tier = 0; tier < retention->tier_count; tier++)
		files += time_in_tier(retention, tier, keep) / retention->tiers[tier].length;
	if (!retention->tier_count)
		files = keep / odb_shedding_length(retention);
	if (retention->max_disk && files)
		size = MIN(size, ROLLUPS_SHARE * (double)retention->max_disk / (double)files);
	if (max_memory)
		size = MIN(size, (double)max_memory / MEMORY_DIVISOR);
	return MAX((size_t)size, SMALLEST_ROLLUP) / (is_flat ? FLAT_DIVISOR : 1);
}

struct tally {
	double bytes;
	double time;
};

/* Bytes for each nanosecond of the pieces that were made for tiers of @length; 0 for slices. */
static double observed_rate(const struct odb_history *history, uint64_t length, bool is_flat)
{
	struct tally tally = { 0 };

	OP_FOR_EACH (piece, &history->pieces) {
		if (piece->is_gone || !piece->wall_end || piece->entry.length != length ||
		    (piece->entry.kind == ODB_ENTRY_FLAT) != is_flat)
			continue;
		tally.bytes += (double)piece->bytes;
		tally.time += (double)(piece->wall_end - piece->wall_start);
	}
	return tally.time > 0 ? tally.bytes / tally.time : 0;
}

/* What history takes in a tier once its stacks are shed. */
static double shed_rate(const struct op_retention *retention, const struct odb_history *history,
			uint64_t length, double rate_before)
{
	double flat = observed_rate(history, length, true);
	double whole = observed_rate(history, length, false);

	return flat > 0 ? flat
			: MIN(whole > 0 ? whole : rate_before,
			      (double)odb_rollup_size(retention, 0, true) / (double)length);
}

uint64_t odb_project(const struct op_retention *retention, const struct odb_history *history,
		     uint64_t bytes)
{
	uint64_t keep = retention->keep ? retention->keep : UINT64_MAX;
	uint64_t length = odb_shedding_length(retention);
	double rate = shed_rate(retention, history, length, observed_rate(history, 0, false));
	double left = (double)bytes;
	uint64_t age = 0;

	if (bytes == UINT64_MAX)
		return keep;
	if (rate <= 0)
		return 0;
	for (size_t tier = 1; tier < retention->tier_count; tier++) {
		double needed = rate * (double)(retention->tiers[tier].age - age);

		if (needed > left)
			break;
		left -= needed;
		age = retention->tiers[tier].age;
		rate = shed_rate(retention, history, retention->tiers[tier].length, rate);
	}
	return MIN(keep, (uint64_t)MIN((double)age + left / rate, (double)(INT64_MAX / 2)));
}
