#include "utils/profile/through.h"

#include "libop/base/cleanup.h"
#include "utils/profile/folds.h"
#include "utils/profile/waits.h"

/* The percentage of all samples from which doubts are worth a warning. */
#define NOTABLE_DOUBT 0.5

/* What a frame is, or a stack has. */
enum mark {
	INCLUDED = 1,
	EXCLUDED = 2,
	LISTED = INCLUDED | EXCLUDED,
	/* Stands for frames that are missing. */
	GAP = 4,
	/* A roll-up kept its function, but not what was inlined there. */
	WIDENED = 8,
	JUDGED = 16,
};

struct sieve {
	const struct symbol_filter *filter;
	struct profile *profile;
	struct namer *namer;
	op_source_frames calls;
	OP_SET(const char *) names;
	/* These have marks. */
	OP_ARRAY(uint8_t) by_name;
	uint8_t *by_frame;
	OP_ARRAY(uint8_t) by_node;
	struct folds folds;
	/* The marks of all functions, and of all inlined calls. */
	uint8_t of_functions;
	uint8_t of_inlined;

	/* Of samples, and of waits: all, and those whose missing frames could have changed the
	 * verdict. */
	uint64_t judged[2];
	uint64_t in_doubt[2];
};

static void sieve_free(struct sieve *sieve)
{
	op_array_free(&sieve->calls);
	op_set_free(&sieve->names);
	op_array_free(&sieve->by_name);
	free(sieve->by_frame);
	op_array_free(&sieve->by_node);
	folds_free(&sieve->folds);
}

static int mark_name(struct sieve *sieve, const char *shown, const char *mangled, uint8_t *marks)
{
	const struct symbol_filter *filter = sieve->filter;
	const char *name = mangled ? mangled : shown;
	uint32_t number;

	if (op_set_intern(&sieve->names, &name, &number))
		return -ENOMEM;
	if (number == sieve->by_name.count &&
	    !op_array_push(
		    &sieve->by_name,
		    (symbol_list_has(&filter->included, shown, mangled) ? INCLUDED : 0) |
			    (symbol_list_has(&filter->excluded, shown, mangled) ? EXCLUDED : 0)))
		return -ENOMEM;
	*marks |= sieve->by_name.items[number];
	return 0;
}

static int mark_frame(struct sieve *sieve, uint32_t number)
{
	const struct odb_samples *sum = &sieve->profile->sum;
	const struct frame_name *name = namer_frame(sieve->namer, number);
	uint8_t *marks = &sieve->by_frame[number];

	if (!name ||
	    mark_name(sieve, namer_row_symbol(sieve->namer, name), name->place.function, marks) ||
	    mark_name(sieve, name->symbol, name->place.function, marks))
		return -ENOMEM;
	sieve->of_functions |= *marks;
	*marks |= JUDGED;
	if (name->place.precision == CODE_FUNCTION && name->place.is_in_binary)
		*marks |= WIDENED;
	if (name->place.precision == CODE_FOLDED ||
	    sum->images.items[name->image].kind == ODB_IMAGE_CUT)
		*marks |= GAP;
	/* Not through the namer, which would keep only one form of each name. */
	if (code_calls(&name->place, &sieve->calls))
		return -ENOMEM;
	for (size_t i = 0; i + 1 < sieve->calls.count; i++) {
		const char *inlined = sieve->calls.items[i].function;
		uint8_t found = 0;

		if (inlined && mark_name(sieve, inlined, inlined, &found))
			return -ENOMEM;
		*marks |= found;
		sieve->of_inlined |= found;
	}
	return 0;
}

static int mark_new_nodes(struct sieve *sieve)
{
	const struct odb_samples *sum = &sieve->profile->sum;

	while (sieve->by_node.count < sum->nodes.count) {
		struct odb_node node = sum->nodes.items[sieve->by_node.count];
		uint8_t above =
			node.caller < sieve->by_node.count ? sieve->by_node.items[node.caller] : 0;

		if ((!sieve->by_frame[node.frame] && mark_frame(sieve, node.frame)) ||
		    !op_array_push(&sieve->by_node, above | sieve->by_frame[node.frame]))
			return -ENOMEM;
	}
	return 0;
}

/* Open the folds of which only the leaves tell anything. */
static int open_folds(struct sieve *sieve, uint32_t counter)
{
	const odb_counts *counts = sieve->profile->sum.counters.items[counter].counts;

	if (mark_new_nodes(sieve) || folds_find(&sieve->folds, sieve->profile, counter))
		return -ENOMEM;
	OP_FOR_EACH (stack, &counts[ODB_STACKS]) {
		struct fold *fold = fold_of_stack(&sieve->folds, stack);

		if (fold)
			fold->marks |= sieve->by_node.items[stack->node];
	}
	OP_FOR_EACH (leaf, &counts[ODB_LEAVES]) {
		struct fold *fold = fold_of_leaf(&sieve->folds, leaf);

		if (fold && !(fold->marks & LISTED) && (sieve->by_node.items[leaf->node] & LISTED))
			fold->is_to_open = true;
	}
	return folds_open(&sieve->folds, sieve->profile, counter) ? -ENOMEM : mark_new_nodes(sieve);
}

static bool passes(const struct sieve *sieve, unsigned marks)
{
	return !(marks & EXCLUDED) && (!sieve->filter->included.is_given || (marks & INCLUDED));
}

/* Lost inlined calls matter unless the listed functions seem never to be inlined. */
static unsigned doubtful_marks(const struct sieve *sieve)
{
	return sieve->of_inlined || !sieve->of_functions ? GAP | WIDENED : GAP;
}

static void sift_stacks(struct sieve *sieve, uint32_t counter)
{
	odb_counts *stacks = &sieve->profile->sum.counters.items[counter].counts[ODB_STACKS];
	struct profile_event *event = &sieve->profile->events.items[counter];
	bool is_wait = profile_is_wait(sieve->profile, counter);
	size_t kept = 0;

	OP_FOR_EACH (stack, stacks) {
		unsigned marks = sieve->by_node.items[stack->node];
		bool is_kept = passes(sieve, marks);
		struct fold *fold = fold_of_stack(&sieve->folds, stack);

		sieve->judged[is_wait] += waits_measure(is_wait, amount_of(stack));
		if (((marks & doubtful_marks(sieve)) ||
		     !profile_has_stacks(sieve->profile, counter, stack->context)) &&
		    (is_kept ? sieve->filter->excluded.is_given : !(marks & EXCLUDED)))
			sieve->in_doubt[is_wait] += waits_measure(is_wait, amount_of(stack));
		if (is_kept) {
			stacks->items[kept++] = *stack;
			continue;
		}
		event->samples -= stack->samples;
		event->weight -= stack->weight;
		if (fold)
			amount_add(&fold->dropped, amount_of(stack));
	}
	stacks->count = kept;
}

/* All that was dropped from a fold may have been in any one leaf, so each keeps only the rest. */
static void sift_leaves(struct sieve *sieve, uint32_t counter)
{
	odb_counts *leaves = &sieve->profile->sum.counters.items[counter].counts[ODB_LEAVES];
	size_t kept = 0;

	OP_FOR_EACH (leaf, leaves) {
		const struct fold *fold = fold_of_leaf(&sieve->folds, leaf);

		if (!fold || (sieve->by_node.items[leaf->node] & EXCLUDED) ||
		    leaf->samples <= fold->dropped.samples || leaf->weight < fold->dropped.weight)
			continue;
		leaf->samples -= fold->dropped.samples;
		leaf->weight -= fold->dropped.weight;
		leaves->items[kept++] = *leaf;
	}
	leaves->count = kept;
}

static void warn_of_doubt(const struct sieve *sieve, bool of_waits, struct op_warner warner)
{
	double doubt = amount_percent((struct amount){ .weight = sieve->in_doubt[of_waits] },
				      sieve->judged[of_waits]);

	if (doubt >= NOTABLE_DOUBT)
		op_warn(&warner,
			"%.1f%% of all %s may have gone through those functions unseen: the "
			"stacks are cut, rolled up or were not recorded",
			doubt, of_waits ? WAITS_NAME : "samples");
}

int through_apply(const struct symbol_filter *filter, struct profile *profile, struct namer *namer,
		  struct op_warner warner, struct op_error *error)
{
	OP_AUTO(sieve_free)
	struct sieve sieve = { filter, profile, namer,
			       .by_frame = calloc(profile->sum.frames.count + 1, 1) };
	uint64_t left = 0;

	if (!sieve.by_frame)
		return op_fail_memory(error);
	for (uint32_t counter = 0; counter < profile->events.count; counter++) {
		if (open_folds(&sieve, counter))
			return op_fail_memory(error);
		sift_stacks(&sieve, counter);
		sift_leaves(&sieve, counter);
		/* Nothing says what a lone call went through. */
		profile->sum.counters.items[counter].counts[ODB_ARCS].count = 0;
		left += profile->events.items[counter].samples;
	}
	warn_of_doubt(&sieve, false, warner);
	warn_of_doubt(&sieve, true, warner);
	return left ? 0
		    : op_fail(error, -ENODATA,
			      "%s; names are matched whole, and a comma within one is written \\,",
			      !filter->excluded.is_given ? "no stack goes through those functions"
			      : !filter->included.is_given
				      ? "every stack goes through those functions"
				      : "no stack passes both through and not-through");
}
