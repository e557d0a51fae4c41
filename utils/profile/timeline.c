#include "utils/profile/timeline.h"

#include "libop/base/cleanup.h"

void timeline_free(struct timeline *timeline)
{
	OP_FOR_EACH (row, &timeline->rows)
		free(row->cells);
	op_array_free(&timeline->rows);
	free(timeline->rest.cells);
	groups_free(&timeline->groups);
}

static void add_to(struct timeline_cell *cell, const struct odb_count *count)
{
	cell->samples += count->samples;
	cell->weight += count->weight;
}

static int add_up_groups(struct timeline *timeline, const odb_counts *counts, uint32_t *numbers)
{
	for (size_t i = 0; i < counts->count; i++) {
		if (groups_find(&timeline->groups, &counts->items[i], &numbers[i]) ||
		    (numbers[i] == timeline->rows.count &&
		     !op_array_push(&timeline->rows, (struct timeline_row){ 0 })))
			return -ENOMEM;
		add_to(&timeline->rows.items[numbers[i]].total, &counts->items[i]);
	}
	for (size_t i = 0; i < timeline->rows.count; i++)
		timeline->rows.items[i].group = &timeline->groups.all.items[i];
	return 0;
}

static int by_weight(const void *left, const void *right)
{
	const struct timeline_row *a = left;
	const struct timeline_row *b = right;

	return a->total.weight != b->total.weight ? OP_COMPARE(b->total.weight, a->total.weight)
						  : group_compare(a->group, b->group);
}

int timeline_build(struct timeline *timeline, const struct profile *profile, struct namer *namer,
		   struct group_keys keys, double threshold, size_t most_rows)
{
	const odb_counts *counts = &profile->sum.counters.items[0].counts[ODB_STACKS];
	double least_weight = threshold / 100 * (double)profile->events.items[0].weight;
	OP_AUTO(op_freep) uint32_t *numbers = calloc(counts->count + 1, sizeof(*numbers));
	size_t shown = 0;

	timeline->profile = profile;
	timeline->groups = (struct groups){ keys, profile, .namer = namer };
	timeline->rest.cells = calloc(profile->steps.recorded.count, sizeof(struct timeline_cell));
	if (!numbers || !timeline->rest.cells || add_up_groups(timeline, counts, numbers))
		return -ENOMEM;
	op_array_sort(&timeline->rows, by_weight);

	OP_AUTO(op_freep)
	struct timeline_row **by_number = calloc(timeline->rows.count + 1, sizeof(void *));

	if (!by_number)
		return -ENOMEM;
	OP_FOR_EACH (row, &timeline->rows) {
		if (shown == most_rows || (double)row->total.weight < least_weight)
			break;
		row->cells = calloc(profile->steps.recorded.count, sizeof(*row->cells));
		if (!row->cells)
			return -ENOMEM;
		by_number[row->group - timeline->groups.all.items] = row;
		shown++;
	}
	timeline->rest_count = timeline->rows.count - shown;
	timeline->rows.count = shown;
	for (size_t i = 0; i < counts->count; i++) {
		const struct odb_count *count = &counts->items[i];
		struct timeline_row *row = by_number[numbers[i]];

		if (!row) {
			row = &timeline->rest;
			add_to(&row->total, count);
		}
		add_to(&row->cells[profile_step_of(profile, count->context)], count);
	}
	return 0;
}

double timeline_rate(const struct timeline *timeline, const struct timeline_row *row, size_t step)
{
	return profile_rate(timeline->profile, 0, row->cells[step].weight,
			    timeline->profile->steps.recorded.items[step]);
}

double timeline_mean(const struct timeline *timeline, const struct timeline_row *row)
{
	return profile_rate(timeline->profile, 0, row->total.weight,
			    timeline->profile->events.items[0].duration);
}
