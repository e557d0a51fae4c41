#include "libdb/odb_calls.h"

#include <errno.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"

void odb_call_cost_add(struct odb_call_cost *sum, const struct odb_call_cost *more)
{
	sum->calls += more->calls;
	sum->unreturned += more->unreturned;
	sum->total += more->total;
	sum->self += more->self;
	sum->branches += more->branches;
	sum->longest = MAX(sum->longest, more->longest);
}

static int by_key(const void *left, const void *right)
{
	const struct odb_call_row *a = left;
	const struct odb_call_row *b = right;

	return a->context != b->context ? OP_COMPARE(a->context, b->context)
	       : a->node != b->node	? OP_COMPARE(a->node, b->node)
					: OP_COMPARE(a->bucket, b->bucket);
}

void odb_calls_compact(odb_calls *calls)
{
	size_t kept = 0;

	op_array_sort(calls, by_key);
	OP_FOR_EACH (row, calls) {
		if (kept && !by_key(&calls->items[kept - 1], row))
			odb_call_cost_add(&calls->items[kept - 1].cost, &row->cost);
		else
			calls->items[kept++] = *row;
	}
	calls->count = kept;
}

struct path {
	size_t first;
	size_t rows;
	uint64_t total;
};

static int by_total(const void *left, const void *right)
{
	const struct path *a = left;
	const struct path *b = right;

	return a->total != b->total ? OP_COMPARE(b->total, a->total)
				    : OP_COMPARE(a->first, b->first);
}

int odb_calls_fold(odb_calls *calls, size_t rows)
{
	if (calls->count <= rows)
		return 0;

	OP_AUTO(op_freep) struct path *paths = calloc(calls->count, sizeof(*paths));
	size_t count = 0;
	size_t kept = 0;

	if (!paths)
		return -ENOMEM;
	for (size_t i = 0; i < calls->count; i++) {
		const struct odb_call_row *row = &calls->items[i];

		if (!i || row->context != row[-1].context || row->node != row[-1].node)
			paths[count++].first = i;
		paths[count - 1].rows++;
		paths[count - 1].total += row->cost.total;
	}
	qsort(paths, count, sizeof(*paths), by_total);
	for (const struct path *path = paths; path < paths + count; path++) {
		if (path->rows <= rows) {
			rows -= path->rows;
			continue;
		}
		for (size_t i = 0; i < path->rows; i++)
			calls->items[path->first + i].cost.calls = 0;
	}
	OP_FOR_EACH (row, calls)
		if (row->cost.calls)
			calls->items[kept++] = *row;
	calls->count = kept;
	return 0;
}

uint64_t odb_calls_percentile(const struct odb_call_row *rows, size_t count, unsigned percent)
{
	unsigned __int128 all = 0;
	unsigned __int128 passed = 0;

	for (size_t i = 0; i < count; i++)
		all += rows[i].cost.calls;
	for (size_t i = 0; i < count; i++) {
		passed += rows[i].cost.calls;
		if (rows[i].cost.calls && passed * 100 >= all * percent)
			return rows[i].cost.total / rows[i].cost.calls;
	}
	return 0;
}
