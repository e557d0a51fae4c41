#include "utils/opgprof/tally.h"

#include <inttypes.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "utils/profile/arcs.h"
#include "utils/profile/waits.h"

#define WHY_NO_ADDRESS "a roll-up has folded them, or that file lacks their code"

/* A bin and its function, or a call and its target. */
struct spot {
	uint64_t address;
	uint64_t other;
	uint64_t weight;
};

typedef OP_ARRAY(struct spot) spots;

struct tally {
	const struct subject *subject;
	spots bins;
	spots arcs;
	/* Of the bins. */
	uint64_t weight;
	/* Samples that are left out. */
	uint64_t of_other_versions;
	uint64_t without_address;
};

static void tally_free(struct tally *tally)
{
	op_array_free(&tally->bins);
	op_array_free(&tally->arcs);
}

/* *ret is NULL unless the frame has an address in the subject's binary. Returns 0 or -ENOMEM. */
static int find_place(const struct subject *subject, uint32_t frame, const struct code_place **ret)
{
	const struct odb_samples *sum = &subject->profile->sum;
	uint32_t image = sum->frames.items[frame].image;
	uint64_t end = subject->machine.is_64_bit ? UINT64_MAX : UINT32_MAX;

	*ret = NULL;
	if (!subject->has_image[image])
		return 0;

	const struct frame_name *name = namer_frame(subject->namer, frame);

	if (!name)
		return -ENOMEM;
	if (name->place.precision != CODE_FOLDED && name->place.address <= end - GMON_BIN_SIZE &&
	    (name->place.is_in_binary || sum->images.items[image].origin == ODB_FROM_OPROFILE))
		*ret = &name->place;
	return 0;
}

/* gprof gives a bin that two functions share to the second, so the last byte of the first moves
 * into the bin before. */
static uint64_t bin_of(const struct code_place *place)
{
	uint64_t bin = place->address - place->address % GMON_BIN_SIZE;
	struct op_function next;

	if (bin == place->address && bin > place->function_address && place->binary &&
	    !op_binary_function(place->binary, place->binary_offset + 1, &next) &&
	    next.offset == place->binary_offset + 1)
		return bin - GMON_BIN_SIZE;
	return bin;
}

static int add_sample(struct tally *tally, const struct odb_count *stack)
{
	const struct subject *subject = tally->subject;
	uint32_t image = subject_image_of(subject, stack);
	const struct code_place *place;

	if (find_place(subject, waits_frame(&subject->profile->sum, stack->node), &place))
		return -ENOMEM;
	if (place) {
		struct spot bin = { bin_of(place),
				    place->is_in_bare_image ? 0 : place->function_address,
				    stack->weight };

		tally->weight += stack->weight;
		return op_array_push(&tally->bins, bin) ? 0 : -ENOMEM;
	}
	if (subject->has_image[image])
		tally->without_address += stack->samples;
	else if (namer_image(subject->namer, image) == subject->name)
		tally->of_other_versions += stack->samples;
	return 0;
}

static int add_arc(void *context, const struct arc *arc)
{
	struct tally *tally = context;
	const struct odb_node *nodes = tally->subject->profile->sum.nodes.items;
	const struct code_place *from;
	const struct code_place *to;

	if (find_place(tally->subject, nodes[arc->caller].frame, &from) ||
	    find_place(tally->subject, nodes[arc->callee.node].frame, &to))
		return -ENOMEM;
	if (!from || !to)
		return 0;

	struct spot call = { from->address, to->address, arc->callee.weight };

	return op_array_push(&tally->arcs, call) ? 0 : -ENOMEM;
}

static int by_address(const void *left, const void *right)
{
	const struct spot *a = left;
	const struct spot *b = right;

	return a->address != b->address ? OP_COMPARE(a->address, b->address)
					: OP_COMPARE(a->other, b->other);
}

static int by_function(const void *left, const void *right)
{
	return OP_COMPARE(((const struct spot *)left)->other, ((const struct spot *)right)->other);
}

static void add_up_equal(spots *list)
{
	size_t kept = 0;

	op_array_sort(list, by_address);
	OP_FOR_EACH (spot, list) {
		if (kept && !by_address(&list->items[kept - 1], spot))
			list->items[kept - 1].weight += spot->weight;
		else
			list->items[kept++] = *spot;
	}
	list->count = kept;
}

/* The bins that remain forget their functions. */
static void drop_small_functions(struct tally *tally, double threshold)
{
	struct spot *bins = tally->bins.items;
	size_t kept = 0;

	op_array_sort(&tally->bins, by_function);
	for (size_t first = 0, end; first < tally->bins.count; first = end) {
		struct amount own = { 0 };

		for (end = first; end < tally->bins.count && bins[end].other == bins[first].other;
		     end++)
			own.weight += bins[end].weight;
		if (amount_percent(own, tally->weight) < threshold)
			continue;
		for (size_t i = first; i < end; i++)
			bins[kept++] = (struct spot){ bins[i].address, 0, bins[i].weight };
	}
	tally->bins.count = kept;
}

/* Name the unit, and return its weight: that of a mean sample, unless gprof cannot count so far. */
static long double choose_unit(struct gmon *gmon, const struct tally *tally)
{
	static const char *const prefixes[] = { "", "k", "M", "G", "T" };
	const struct profile *profile = tally->subject->profile;
	uint32_t counter = tally->subject->counter;
	const struct profile_event *event = &profile->events.items[counter];
	long double unit = (long double)MAX(event->weight, 1) / (long double)MAX(event->samples, 1);
	const char *name = "samples";
	uint64_t most = tally->weight;
	size_t prefix = 0;

	if (profile_is_wait(profile, counter)) {
		unit = (long double)waits_unit(profile, counter).nanoseconds;
		name = waits_unit(profile, counter).plural;
	}
	OP_FOR_EACH (arc, &tally->arcs)
		most = MAX(most, arc->weight);
	for (; most / unit > GMON_LARGEST_COUNT && prefix + 1 < OP_COUNT_OF(prefixes); prefix++)
		unit *= 1000;
	snprintf(gmon->unit, sizeof(gmon->unit), "%s%s", prefixes[prefix], name);
	return unit;
}

static uint32_t count_of(uint64_t weight, long double unit)
{
	return (uint32_t)MIN(weight / unit + 0.5L, GMON_LARGEST_COUNT);
}

/* It is the running sum that is rounded, so no function is off by more than one. */
static int fill(struct gmon *gmon, const struct tally *tally)
{
	long double unit = choose_unit(gmon, tally);
	uint64_t before = 0;

	gmon->machine = tally->subject->machine;
	OP_FOR_EACH (bin, &tally->bins) {
		uint32_t count = count_of(before + bin->weight, unit) - count_of(before, unit);

		before += bin->weight;
		if (!op_array_push(&gmon->bins, (struct gmon_bin){ bin->address, count }))
			return -ENOMEM;
	}
	OP_FOR_EACH (arc, &tally->arcs) {
		struct gmon_arc call = { arc->address, arc->other,
					 MAX(count_of(arc->weight, unit), 1) };

		if (!op_array_push(&gmon->arcs, call))
			return -ENOMEM;
	}
	return 0;
}

int tally_subject(struct gmon *gmon, const struct subject *subject, double threshold,
		  struct op_warner warner, struct op_error *error)
{
	const struct profile *profile = subject->profile;
	OP_AUTO(tally_free) struct tally tally = { .subject = subject };

	OP_FOR_EACH (stack, &profile->sum.counters.items[subject->counter].counts[ODB_STACKS])
		if (add_sample(&tally, stack))
			return op_fail_memory(error);
	if (!tally.bins.count)
		return op_fail(error, -ENODATA, "no sample has an address in %s: " WHY_NO_ADDRESS,
			       subject->name);
	drop_small_functions(&tally, threshold);
	if (!tally.bins.count)
		return op_fail(error, -ENODATA, "--threshold: no function of %s has %g%%",
			       subject->name, threshold);
	if (arcs_find(profile, subject->counter, add_arc, &tally))
		return op_fail_memory(error);
	add_up_equal(&tally.bins);
	add_up_equal(&tally.arcs);
	if (tally.of_other_versions)
		op_warn(&warner, "%" PRIu64 " samples of other versions of %s are left out",
			tally.of_other_versions, subject->name);
	if (tally.without_address)
		op_warn(&warner,
			"%" PRIu64
			" samples have no address in %s and are left out: " WHY_NO_ADDRESS,
			tally.without_address, subject->name);
	return fill(gmon, &tally) ? op_fail_memory(error) : 0;
}
