#include "libdb/odb_rollup.h"

#include <sys/param.h>

#include "libdb/odb_merge.h"
#include "libdb/odb_slice.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

/* Slices that follow each other differ by the jitter of reading the clock. */
#define LONGEST_SEAM (20 * OP_MILLISECOND)
#define MOMENT (10 * OP_SECOND)

enum {
	/* The least that a row takes on the disk. Folding starts from there, since it is one way.
	 */
	BYTES_PER_ROW = 2,
	/* A short roll-up gets less than its tier's size, down to what a file takes anyway. */
	SMALLEST_SIZE = 4096,
	/* More rows than these, or than a multiple of those that will remain, are folded early. */
	WORKING_ROWS = 1 << 16,
	WORKING_MULTIPLE = 2,
	MOST_ATTEMPTS = 6,
	/* Of the size: so many rows stay. If it is still too large, the totals are to blame. */
	FEWEST_ROWS_DIVISOR = 16,
};

void odb_rollup_free(struct odb_rollup *rollup)
{
	odb_samples_free(&rollup->sum);
}

static bool is_near(uint64_t a, uint64_t b)
{
	return MAX(a, b) - MIN(a, b) <= LONGEST_SEAM;
}

bool odb_rollup_takes(const struct odb_rollup *rollup, const struct odb_samples *slice)
{
	const struct odb_samples *sum = &rollup->sum;
	const struct odb_info *ours = &sum->info;
	const struct odb_info *next = &slice->info;

	if (!odb_is_rollup(sum))
		return true;
	if (!op_id_equal(ours->store, next->store) || ours->cpu_count != next->cpu_count ||
	    memcmp(ours->boot_id, next->boot_id, sizeof(ours->boot_id)) != 0 ||
	    next->start < ours->start || !is_near(ours->end, next->start) ||
	    !is_near(ours->wall_end, next->wall_start) ||
	    sum->counters.count != slice->counters.count)
		return false;
	for (size_t i = 0; i < sum->counters.count; i++)
		if (memcmp(&sum->counters.items[i].event, &slice->counters.items[i].event,
			   sizeof(struct odb_event)) != 0)
			return false;
	return true;
}

/* Moments that are shorter than the grain share one, by where their middles are on the clock. */
static int add_moment(struct odb_rollup *rollup, uint64_t end, uint32_t *ret)
{
	struct odb_samples *sum = &rollup->sum;
	uint64_t grain = MIN(MOMENT, rollup->length / 6);
	uint64_t origin = sum->info.wall_start;
	size_t count = sum->moments.count;
	uint64_t since = count ? sum->moments.items[count - 1] : 0;
	uint64_t before = count > 1 ? sum->moments.items[count - 2] : 0;
	uint64_t until = MAX(MAX(end, sum->info.start) - sum->info.start, since);

	if (count &&
	    (origin + (before + since) / 2) / grain == (origin + (since + until) / 2) / grain)
		sum->moments.count--;
	*ret = (uint32_t)sum->moments.count;
	sum->info.end = sum->info.start + until;
	sum->info.wall_end = sum->info.wall_start + until;
	return op_array_push(&sum->moments, until) ? 0 : -ENOMEM;
}

static int begin(struct odb_samples *sum, const struct odb_samples *slice)
{
	sum->info = slice->info;
	OP_FOR_EACH (counter, &slice->counters)
		if (!op_array_push(&sum->counters, (struct odb_counter){ .event = counter->event }))
			return -ENOMEM;
	return 0;
}

static int fold_to(struct odb_rollup *rollup, size_t rows)
{
	struct odb_fold_limits limits = { rows / 3, rows / 2, rows / 6 };

	/* Without callers, a leaf would only repeat its stack. */
	if (rollup->is_flat)
		limits = (struct odb_fold_limits){ rows * 5 / 6, .totals = rows / 6 };
	return odb_fold(&rollup->sum, limits, rollup->outliner);
}

static size_t count_stacks(const struct odb_samples *sum)
{
	size_t rows = 0;

	OP_FOR_EACH (counter, &sum->counters)
		rows += counter->counts[ODB_STACKS].count + counter->counts[ODB_LEAVES].count +
			counter->counts[ODB_DETAILS].count;
	return rows;
}

/* Contexts that share their stacks add counts, and hardly any other rows. */
static int fold_early(struct odb_rollup *rollup)
{
	struct odb_samples *sum = &rollup->sum;
	size_t most = MAX(WORKING_ROWS, WORKING_MULTIPLE * rollup->size / BYTES_PER_ROW);
	/* The totals of applications stay, however many they are. */
	size_t due = MAX(most, rollup->rows_after_folding + most / 2);

	if (count_stacks(sum) > due && odb_samples_compact(sum))
		return -ENOMEM;
	if (MAX(odb_fold_rows(sum), count_stacks(sum)) <= due)
		return 0;
	if (fold_to(rollup, most / 2))
		return -ENOMEM;
	rollup->rows_after_folding = MAX(odb_fold_rows(sum), count_stacks(sum));
	return 0;
}

int odb_rollup_add(struct odb_rollup *rollup, struct odb_samples *slice)
{
	struct odb_samples *sum = &rollup->sum;
	size_t count = MAX(slice->moments.count, 1);
	OP_AUTO(op_freep) uint32_t *moments = calloc(count, sizeof(*moments));
	struct odb_selection selection = {
		.without_callers = rollup->is_flat,
		.without_details = rollup->is_flat,
		.moments = moments,
	};

	if (!moments || odb_fold_settle(slice, rollup->outliner) ||
	    (!odb_is_rollup(sum) && begin(sum, slice)) || fold_early(rollup))
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		if (add_moment(rollup,
			       odb_is_rollup(slice) ? odb_moment_info(slice, i).end
						    : slice->info.end,
			       &moments[i]))
			return -ENOMEM;
	sum->info.last_sequence = slice->info.last_sequence;
	return odb_samples_merge(sum, slice, &selection);
}

/* Nobody should take a flat roll-up's frames for whole stacks. */
static int mark_as_cut(struct odb_samples *sum, struct odb_counter *counter)
{
	struct odb_image image = { ODB_CUT_NAME, .kind = ODB_IMAGE_CUT };
	struct odb_frame frame = { .offset = ODB_CUT_FOR_ROOM };
	uint32_t root;

	if (odb_samples_image(sum, image, &frame.image) ||
	    odb_samples_node(sum, ODB_NONE, frame, &root))
		return -ENOMEM;
	OP_FOR_EACH (count, &counter->counts[ODB_STACKS]) {
		struct odb_node *node = &sum->nodes.items[count->node];

		if (node->caller == ODB_NONE &&
		    odb_samples_call(sum, (struct odb_node){ root, node->frame }, &count->node))
			return -ENOMEM;
	}
	return 0;
}

static int encode(struct odb_rollup *rollup, struct op_buffer *file)
{
	OP_AUTO(odb_samples_free) struct odb_samples marked = { 0 };
	OP_AUTO(odb_samples_free) struct odb_samples tidy = { 0 };

	file->size = 0;
	if (!rollup->is_flat)
		return odb_slice_encode(&rollup->sum, file);
	if (odb_samples_copy(&marked, &rollup->sum))
		return -ENOMEM;
	OP_FOR_EACH (counter, &marked.counters)
		if (counter->event.depth && mark_as_cut(&marked, counter))
			return -ENOMEM;
	return odb_samples_copy(&tidy, &marked) ? -ENOMEM : odb_slice_encode(&tidy, file);
}

int odb_rollup_finish(struct odb_rollup *rollup, struct op_buffer *file, struct odb_entry *entry)
{
	const struct odb_info *info = &rollup->sum.info;
	double share = MIN((double)(info->end - info->start) / (double)rollup->length, 8);
	size_t size = MAX((size_t)((double)rollup->size * share), SMALLEST_SIZE);
	size_t rows = size / BYTES_PER_ROW;
	size_t fewest = size / FEWEST_ROWS_DIVISOR;
	/* Every row takes a byte, so there is no need to try. */
	bool may_fit = odb_fold_rows(&rollup->sum) <= size;

	if (may_fit && encode(rollup, file))
		return -ENOMEM;
	for (int attempt = 0;
	     attempt < MOST_ATTEMPTS && rows > fewest && (!may_fit || file->size > size);
	     attempt++) {
		if (attempt)
			rows = (size_t)((double)MIN(rows, odb_fold_rows(&rollup->sum) +
								  count_stacks(&rollup->sum)) *
					0.85 * (double)size / (double)file->size);
		if (fold_to(rollup, MAX(rows, fewest)) || encode(rollup, file))
			return -ENOMEM;
		may_fit = true;
	}
	*entry = (struct odb_entry){
		.first = info->first_sequence,
		.last = info->last_sequence,
		.kind = rollup->is_flat ? ODB_ENTRY_FLAT : ODB_ENTRY_ROLLUP,
		.wall_start = info->wall_start,
		.wall_end = info->wall_end,
		.length = rollup->length,
	};
	return 0;
}
