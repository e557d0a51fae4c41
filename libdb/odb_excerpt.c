#include "libdb/odb_excerpt.h"

#include "libdb/odb_merge.h"
#include "libop/base/cleanup.h"

static int take_chosen(struct odb_samples *part, const struct odb_samples *samples,
		       const struct odb_choice *choice, bool with_totals)
{
	size_t moment_count = with_totals ? samples->moments.count : 0;
	OP_AUTO(op_freep) uint32_t *moments = calloc(moment_count + 1, sizeof(*moments));
	OP_AUTO(op_freep) uint32_t *targets = calloc(samples->counters.count + 1, sizeof(*targets));
	struct odb_selection selection = { targets, choice->wants, .context = choice->context,
					   .moments = moment_count ? moments : NULL };

	part->info = samples->info;
	if (!moments || !targets)
		return -ENOMEM;
	for (size_t i = 0; i < samples->counters.count; i++) {
		struct odb_counter counter = { .event = samples->counters.items[i].event };
		bool is_chosen = i < ODB_MAX_COUNTERS && choice->counters[i];

		targets[i] = is_chosen ? (uint32_t)part->counters.count : ODB_NONE;
		if (is_chosen && !op_array_push(&part->counters, counter))
			return -ENOMEM;
	}
	for (uint32_t i = 0; i < moment_count; i++) {
		moments[i] = i;
		if (!op_array_push(&part->moments, samples->moments.items[i]))
			return -ENOMEM;
	}
	return odb_samples_merge(part, samples, &selection) ? -ENOMEM : odb_samples_compact(part);
}

static bool has_sound_totals(const struct odb_samples *rollup)
{
	OP_FOR_EACH (counter, &rollup->counters) {
		struct odb_count stacks = odb_counts_sum(&counter->counts[ODB_STACKS]);
		struct odb_count totals = odb_counts_sum(&counter->totals);

		if (stacks.samples != totals.samples || stacks.weight != totals.weight)
			return false;
	}
	return true;
}

static int make_one_moment(struct odb_samples *part, uint64_t end)
{
	OP_FOR_EACH (counter, &part->counters) {
		OP_FOR_EACH (stack, &counter->counts[ODB_STACKS]) {
			struct odb_count total = *stack;

			total.node = 0;
			if (odb_counts_add(&counter->totals, total))
				return -ENOMEM;
		}
	}
	return op_array_push(&part->moments, end) ? 0 : -ENOMEM;
}

int odb_excerpt(struct odb_samples *part, const struct odb_samples *samples,
		const struct odb_choice *choice)
{
	if (take_chosen(part, samples, choice, true))
		return -ENOMEM;
	/* Totals know no images, and keep apart processes that the stacks have folded. */
	if (odb_is_rollup(part) && !has_sound_totals(part)) {
		odb_samples_free(part);
		if (take_chosen(part, samples, choice, false) ||
		    make_one_moment(part, samples->moments.items[samples->moments.count - 1]))
			return -ENOMEM;
	}
	OP_FOR_EACH (counter, &part->counters) {
		uint64_t taken = odb_counts_sum(&counter->counts[ODB_STACKS]).samples;

		counter->stats.of[ODB_FILTERED] += counter->stats.of[ODB_STORED] - taken;
		odb_stats_narrow(&counter->stats, taken);
	}
	return 0;
}
