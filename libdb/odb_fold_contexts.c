/* The part of folding that takes minor processes into their applications. */
#include <sys/param.h>

#include "libdb/odb_fold.h"
#include "libop/base/cleanup.h"

enum blur {
	/* What is left is an application, a cgroup, a thread's name and a CPU. */
	WITHOUT_PROCESS,
	/* The first two. */
	WITHOUT_THREAD,
	BLURS,
};

/* A context with stacks of its own takes many rows, and needs the share of at least so many. */
static const uint64_t rows_to_stay[BLURS] = { 1024, 128 };

enum { ROWS_PER_CONTEXT = 4, BYTES_PER_ROW = 16 };

struct candidate {
	uint32_t context;
	/* Where it goes unless it stays. */
	uint32_t blurred;
	uint64_t worth;
	size_t rows;
	bool stays;
};

/* One for each context, by number. */
typedef OP_ARRAY(struct candidate) candidate_list;

static void candidates_free(candidate_list *candidates)
{
	op_array_free(candidates);
}

static int blur_context(struct odb_samples *samples, enum blur blur, struct candidate *candidate)
{
	struct odb_context context = samples->contexts.items[candidate->context];
	struct odb_labels labels = { odb_labels_of(samples, &context).cgroup, .cmdline = "" };

	context.start_time = 0;
	context.tgid = context.tid = ODB_NONE;
	if (blur == WITHOUT_THREAD) {
		context.cpu = ODB_NONE;
		memset(context.comm, 0, sizeof(context.comm));
	}
	return odb_samples_labels(samples, labels, &context.labels)
		       ? -ENOMEM
		       : odb_samples_context(samples, &context, &candidate->blurred);
}

/* Those that have nobody to join would lose their names for nothing. */
static int spare_loners(const struct odb_samples *samples, candidate_list *candidates)
{
	OP_AUTO(op_freep) uint32_t *members = calloc(samples->contexts.count + 1, sizeof(*members));

	if (!members)
		return -ENOMEM;
	OP_FOR_EACH (candidate, candidates)
		if (candidate->rows)
			members[candidate->blurred]++;
	OP_FOR_EACH (candidate, candidates)
		candidate->stays = !candidate->rows || candidate->blurred == candidate->context ||
				   members[candidate->blurred] == 1;
	return 0;
}

static int find_candidates(struct odb_samples *samples, const odb_counts *counts, enum blur blur,
			   candidate_list *candidates)
{
	for (uint32_t i = 0; i < samples->contexts.count; i++)
		if (!op_array_push(candidates, (struct candidate){ .context = i }))
			return -ENOMEM;
	OP_FOR_EACH (count, counts) {
		if (count->context >= candidates->count)
			continue;
		candidates->items[count->context].worth += odb_worth(count);
		candidates->items[count->context].rows++;
	}
	OP_FOR_EACH (candidate, candidates)
		if (candidate->rows && blur_context(samples, blur, candidate))
			return -ENOMEM;
	return spare_loners(samples, candidates);
}

static int move_counts(const struct odb_samples *samples, const candidate_list *candidates,
		       odb_counts *counts)
{
	OP_FOR_EACH (count, counts)
		if (count->context < candidates->count && !candidates->items[count->context].stays)
			count->context = candidates->items[count->context].blurred;
	return odb_counts_compact(samples, counts);
}

int odb_fold_owners(struct odb_samples *samples, struct odb_counter *counter, size_t rows)
{
	for (enum blur blur = 0; blur < BLURS; blur++) {
		OP_AUTO(candidates_free) candidate_list candidates = { 0 };
		uint64_t whole = 0;

		if (find_candidates(samples, &counter->counts[ODB_STACKS], blur, &candidates))
			return -ENOMEM;
		OP_FOR_EACH (candidate, &candidates)
			whole += candidate->worth;
		OP_FOR_EACH (candidate, &candidates)
			candidate->stays |=
				candidate->worth >= whole / MAX(rows / rows_to_stay[blur], 4);
		for (size_t kind = 0; kind < ODB_COUNTS_KINDS; kind++)
			if (move_counts(samples, &candidates, &counter->counts[kind]))
				return -ENOMEM;
	}
	return 0;
}

static int by_worth(const void *left, const void *right)
{
	const struct candidate *a = left;
	const struct candidate *b = right;

	return a->worth != b->worth ? OP_COMPARE(b->worth, a->worth)
				    : OP_COMPARE(a->context, b->context);
}

static int by_context(const void *left, const void *right)
{
	return OP_COMPARE(((const struct candidate *)left)->context,
			  ((const struct candidate *)right)->context);
}

static void admit_heaviest(const struct odb_samples *samples, enum blur blur, size_t rows,
			   candidate_list *candidates)
{
	op_array_sort(candidates, by_worth);
	OP_FOR_EACH (candidate, candidates) {
		const struct odb_context *context = &samples->contexts.items[candidate->context];
		size_t cost = candidate->rows + ROWS_PER_CONTEXT +
			      strlen(odb_labels_of(samples, context).cmdline) / BYTES_PER_ROW;

		/* A process that is still there has paid already. */
		candidate->stays |= blur == WITHOUT_THREAD && context->tgid != ODB_NONE;
		if (!candidate->stays && cost <= rows) {
			candidate->stays = true;
			rows -= cost;
		}
	}
	op_array_sort(candidates, by_context);
}

int odb_fold_totals(struct odb_samples *samples, struct odb_counter *counter, size_t rows)
{
	for (enum blur blur = 0; blur < BLURS; blur++) {
		OP_AUTO(candidates_free) candidate_list candidates = { 0 };

		if (find_candidates(samples, &counter->totals, blur, &candidates))
			return -ENOMEM;
		admit_heaviest(samples, blur, rows / BLURS, &candidates);
		if (move_counts(samples, &candidates, &counter->totals))
			return -ENOMEM;
	}
	return 0;
}
