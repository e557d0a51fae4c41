/* Each row stands for a range of places in the paths. Its children come from moving these one step
 * and sorting them by function, so what lies below a hidden row is never worked out. */
#include "utils/profile/tree.h"

#include "libop/base/cleanup.h"

struct place {
	/* Where the way down the tree has led, and the function there. */
	uint32_t path;
	uint32_t function;
	/* The path whose samples count, and its first. */
	uint32_t origin;
	uint32_t order;
};

struct candidate {
	struct tree_row row;
	/* What it is ranked by, before its total. */
	struct amount rank;
	size_t first;
	size_t end;
};

struct grower {
	struct tree *tree;
	const struct path *paths;
	bool shows_callers;
	bool shows_groups;
	double least_weight;
	/* The numbers of the paths, by their first. */
	uint32_t *in_order;
	/* Each candidate has a range of these to itself. */
	OP_ARRAY(struct place) places;
	/* The next row is at the end. */
	OP_ARRAY(struct candidate) candidates;
};

static void grower_free(struct grower *grower)
{
	free(grower->in_order);
	op_array_free(&grower->places);
	op_array_free(&grower->candidates);
}

void tree_free(struct tree *tree)
{
	paths_free(&tree->paths);
	op_array_free(&tree->rows);
}

static int by_function(const void *left, const void *right)
{
	const struct place *a = left;
	const struct place *b = right;

	return a->function != b->function ? OP_COMPARE(a->function, b->function)
					  : OP_COMPARE(a->order, b->order);
}

/* The one to be shown first comes last. */
static int by_rank(const void *left, const void *right)
{
	const struct candidate *a = left;
	const struct candidate *b = right;
	const struct path_function *x = a->row.function;
	const struct path_function *y = b->row.function;
	int order = OP_COMPARE(a->rank.weight, b->rank.weight);

	if (!order)
		order = OP_COMPARE(a->row.total.weight, b->row.total.weight);
	if (order || a->row.group)
		return order ? order : group_compare(b->row.group, a->row.group);
	order = strcmp(y->symbol, x->symbol);
	return order ? order : strcmp(y->image ? y->image : "", x->image ? x->image : "");
}

/* The places from @first on that have its function. */
static struct candidate gather(const struct grower *grower, size_t first, size_t end)
{
	const struct place *places = grower->places.items;
	const struct paths *paths = &grower->tree->paths;
	struct candidate found = { .first = first, .end = first };
	uint32_t function = places[first].function;
	uint32_t counted = 0;

	for (; found.end < end && places[found.end].function == function; found.end++) {
		const struct path *origin = &grower->paths[places[found.end].origin];

		amount_add(&found.row.self, origin->self);
		found.row.is_recursive |= grower->paths[places[found.end].path].is_recursive;
		/* Otherwise it lies below the last, whose total has its samples. */
		if (origin->first >= counted) {
			amount_add(&found.row.total, origin->total);
			counted = origin->end;
		}
	}
	if (grower->paths[places[first].path].caller == ODB_NONE)
		found.row.group = &paths->groups.all.items[function];
	else
		found.row.function = &paths->functions.items[function];
	found.rank = grower->shows_callers && found.row.function ? found.row.self : found.row.total;
	return found;
}

static bool reaches(const struct grower *grower, struct amount amount)
{
	return amount.samples && (double)amount.weight >= grower->least_weight;
}

static void hide(struct tree_hidden *hidden, struct amount amount)
{
	hidden->rows++;
	amount_add(&hidden->amount, amount);
}

/* Make candidates for the children of the row @parent from these places. */
static int propose(struct grower *grower, uint32_t parent, size_t first, size_t end)
{
	struct tree *tree = grower->tree;
	struct tree_row *above = parent == ODB_NONE ? NULL : &tree->rows.items[parent];
	bool is_top = !above || above->group;
	size_t known = grower->candidates.count;

	if (first == end)
		return 0;
	qsort(grower->places.items + first, end - first, sizeof(struct place), by_function);
	while (first < end) {
		struct candidate next = gather(grower, first, end);

		first = next.end;
		next.row.parent = parent;
		next.row.depth = above ? above->depth + 1 : 0;
		/* Every function has its total at the top, but callers only for its own samples, or
		 * a stack would be repeated for each of its frames. */
		if (reaches(grower, is_top ? next.row.total : next.rank)) {
			if (!op_array_push(&grower->candidates, next))
				return -ENOMEM;
		} else if (next.rank.samples) {
			hide(above ? &above->hidden : &tree->hidden_roots, next.rank);
			hide(&tree->hidden, next.rank);
		}
	}

	size_t added = grower->candidates.count - known;

	if (above)
		above->children = (uint32_t)added;
	if (added)
		qsort(grower->candidates.items + known, added, sizeof(struct candidate), by_rank);
	return 0;
}

static int add_place(struct grower *grower, uint32_t number)
{
	const struct path *path = &grower->paths[number];
	struct place place = { number, path->function, number, path->first };

	return op_array_push(&grower->places, place) ? 0 : -ENOMEM;
}

/* Propose the paths from @order up to @end: those of one level, or with @takes_all every one. */
static int propose_paths(struct grower *grower, uint32_t parent, uint32_t order, uint32_t end,
			 bool takes_all)
{
	size_t first = grower->places.count;

	while (order < end) {
		uint32_t number = grower->in_order[order];

		if (add_place(grower, number))
			return -ENOMEM;
		order = takes_all ? order + 1 : grower->paths[number].end;
	}
	return propose(grower, parent, first, grower->places.count);
}

static int propose_below(struct grower *grower, uint32_t parent, const struct path *path)
{
	return propose_paths(grower, parent, path->first + 1, path->end, grower->shows_callers);
}

/* The row's places are moved where they lie, as it has no more use for them. */
static int propose_callers(struct grower *grower, uint32_t parent, const struct candidate *taken)
{
	size_t end = taken->first;

	for (size_t i = taken->first; i < taken->end; i++) {
		struct place place = grower->places.items[i];

		place.path = grower->paths[place.path].caller;
		place.function = grower->paths[place.path].function;
		if (grower->paths[place.path].caller != ODB_NONE)
			grower->places.items[end++] = place;
	}
	return propose(grower, parent, taken->first, end);
}

static int grow(struct grower *grower)
{
	struct tree *tree = grower->tree;
	int err = grower->shows_groups ? propose_paths(grower, ODB_NONE, 0,
						       (uint32_t)tree->paths.all.count, false)
				       : propose_below(grower, ODB_NONE, &grower->paths[0]);

	while (!err && grower->candidates.count) {
		struct candidate taken = grower->candidates.items[--grower->candidates.count];
		uint32_t row = (uint32_t)tree->rows.count;

		if (!op_array_push(&tree->rows, taken.row))
			return -ENOMEM;
		if (taken.row.group || !grower->shows_callers)
			err = propose_below(grower, row,
					    &grower->paths[grower->places.items[taken.first].path]);
		else if (reaches(grower, taken.rank))
			err = propose_callers(grower, row, &taken);
	}
	return err;
}

int tree_build(struct tree *tree, const struct profile *profile, struct namer *namer,
	       const struct report_options *options)
{
	if (paths_build(&tree->paths, profile, namer, options->keys))
		return -ENOMEM;

	OP_AUTO(grower_free)
	struct grower grower = {
		.tree = tree,
		.paths = tree->paths.all.items,
		.shows_callers = options->tree == REPORT_TREE_OF_CALLERS,
		.shows_groups = options->keys.count,
		.least_weight = options->threshold * (double)profile->events.items[0].weight / 100,
		.in_order = calloc(tree->paths.all.count + 1, sizeof(uint32_t)),
	};

	if (!grower.in_order)
		return -ENOMEM;
	for (uint32_t i = 0; i < tree->paths.all.count; i++)
		grower.in_order[grower.paths[i].first] = i;
	return tree->paths.all.count ? grow(&grower) : 0;
}
