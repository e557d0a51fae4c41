#include "utils/profile/details.h"

#include "libop/base/cleanup.h"
#include "utils/profile/amount.h"

/* In percent of an event's samples. */
#define NOTABLE_LACK 1.0

bool details_have(const struct profile *profile, uint32_t kind)
{
	OP_FOR_EACH (image, &profile->sum.images)
		if (image->kind == kind)
			return true;
	return false;
}

/* Registers can be named without their sign. */
static bool is_wanted_field(const struct spec *spec, const char *name)
{
	return !spec_has(spec, SPEC_FIELD) || spec_matches(spec, SPEC_FIELD, name) ||
	       (name[0] == '%' && spec_matches(spec, SPEC_FIELD, name + 1));
}

size_t details_count_fields(const struct profile *profile)
{
	size_t count = 0;

	OP_FOR_EACH (image, &profile->sum.images)
		count += image->kind == ODB_TRAIT_FIELD &&
			 is_wanted_field(profile->query.spec, image->name);
	return count;
}

static bool is_wanted(const struct profile *profile, uint32_t detail)
{
	const struct odb_samples *sum = &profile->sum;

	return odb_detail_family(sum, detail) == profile->query.details &&
	       is_wanted_field(profile->query.spec,
			       odb_node_image(sum, sum->nodes.items[detail].caller)->name);
}

/* Returns what the details come to. */
static struct amount exchange(const struct profile *profile, struct odb_counter *counter)
{
	odb_counts details = counter->counts[ODB_DETAILS];
	struct amount total = { 0 };
	size_t kept = 0;

	OP_FOR_EACH (count, &details) {
		if (is_wanted(profile, count->node)) {
			amount_add(&total, amount_of(count));
			details.items[kept++] = *count;
		}
	}
	details.count = kept;
	op_array_free(&counter->counts[ODB_STACKS]);
	counter->counts[ODB_STACKS] = details;
	counter->counts[ODB_DETAILS] = (odb_counts){ 0 };
	return total;
}

static void warn_of_lack(const struct odb_counter *counter, const struct profile_event *event,
			 struct amount shown, struct op_warner warner)
{
	double lack = 100 - amount_percent(shown, event->weight);

	if (shown.weight < event->weight && lack >= NOTABLE_LACK)
		op_warn(&warner,
			"%s: %.1f%% of the samples are in no row: the CPU said nothing about them, "
			"they were taken without --sample, or their details were shed",
			counter->event.name, lack);
}

static int refuse_field(const struct profile *profile, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer names = { 0 };

	OP_FOR_EACH (image, &profile->sum.images)
		if (image->kind == ODB_TRAIT_FIELD)
			op_buffer_printf(&names, "%s%s", names.size ? ", " : "", image->name);
	return op_fail(error, -ENODATA, "the samples have no such field, only %s",
		       op_buffer_text(&names));
}

/* Views of one event show the first. */
static void bring_forward(struct profile *profile, size_t from, size_t to)
{
	struct odb_counter *counters = profile->sum.counters.items;
	struct profile_event *events = profile->events.items;
	struct odb_counter counter = counters[from];
	struct profile_event event = events[from];

	counters[from] = counters[to];
	events[from] = events[to];
	counters[to] = counter;
	events[to] = event;
}

int details_show(struct profile *profile, struct op_warner warner, struct op_error *error)
{
	enum odb_family family = profile->query.details;
	size_t with_details = 0;

	for (size_t i = 0; i < profile->events.count; i++) {
		struct odb_counter *counter = &profile->sum.counters.items[i];
		struct profile_event *event = &profile->events.items[i];
		struct amount shown = exchange(profile, counter);

		if (family == ODB_BRANCHES || !shown.samples) {
			event->samples = shown.samples;
			event->weight = shown.weight;
		}
		if (family == ODB_BRANCHES)
			counter->event.flags &= ~(uint32_t)ODB_EVENT_IS_TIME;
		if (family == ODB_ACCESSES)
			warn_of_lack(counter, event, shown, warner);
		if (shown.samples)
			bring_forward(profile, i, with_details++);
	}
	if (with_details && profile->longest_rollup && family != ODB_ACCESSES)
		op_warn(&warner, "some of this is from roll-ups, which may have dropped rare rows");
	if (with_details)
		return 0;
	return spec_has(profile->query.spec, SPEC_FIELD)
		       ? refuse_field(profile, error)
		       : op_fail(error, -ENODATA, "the chosen samples have no such details");
}

struct measure details_measure(const struct profile *profile, const struct odb_count *count)
{
	const struct odb_samples *sum = &profile->sum;
	bool is_branch = profile->query.details == ODB_BRANCHES;
	uint32_t trait = odb_detail_trait(sum, count->node,
					  is_branch ? ODB_TRAIT_BRANCH : ODB_TRAIT_LATENCY);
	uint64_t value = trait == ODB_NONE ? 0 : odb_samples_leaf(sum, trait)->offset;

	if (is_branch)
		value &= ODB_BRANCH_MISPREDICTED | ODB_BRANCH_PREDICTED;
	if (!value)
		return (struct measure){ 0 };
	if (is_branch)
		value = (value & ODB_BRANCH_MISPREDICTED) != 0;
	return (struct measure){ value * count->samples, count->samples };
}
