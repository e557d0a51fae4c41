#include "utils/profile/profile.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "libdb/odb_images.h"
#include "libdb/odb_merge.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "utils/profile/choice.h"
#include "utils/profile/derived.h"

void profile_free(struct profile *profile)
{
	odb_samples_free(&profile->sum);
	OP_FOR_EACH (event, &profile->events) {
		op_array_free(&event->recorded);
		op_array_free(&event->unlisted);
	}
	op_array_free(&profile->events);
	OP_FOR_EACH (fd, &profile->image_dirs)
		close(*fd);
	op_array_free(&profile->image_dirs);
	op_array_free(&profile->image_files);
	op_array_free(&profile->oprofile_files);
	op_array_free(&profile->events_seen);
	op_array_free(&profile->covered);
	op_buffer_free(&profile->sources);
	op_array_free(&profile->steps.recorded);
}

bool profile_wants_time(const struct profile *profile, const struct odb_info *info)
{
	struct when_range range = profile->query.range;

	return !range.until || (info->wall_start + PROFILE_CLOCK_JITTER < range.until &&
				info->wall_end > range.since + PROFILE_CLOCK_JITTER);
}

bool profile_takes_totals(const struct profile *profile)
{
	const struct profile_query *query = &profile->query;

	return (query->ignored & PROFILE_CODE) && !query->excludes_dependent &&
	       !choice_is_by_image(query->spec) && !derived_are_wanted(query->spec);
}

double profile_rate(const struct profile *profile, uint32_t counter, uint64_t weight,
		    uint64_t duration)
{
	bool is_time = profile->sum.counters.items[counter].event.flags & ODB_EVENT_IS_TIME;

	return duration ? (double)weight / (double)duration * (is_time ? 1 : (double)OP_SECOND) : 0;
}

uint32_t profile_application(const struct profile *profile, const struct odb_samples *samples,
			     uint32_t context, uint32_t image)
{
	const struct odb_context *who = &samples->contexts.items[context];
	unsigned separate = profile->query.merges_libraries ? 0 : who->separate;
	const struct odb_image *code = &samples->images.items[image];

	/* To OProfile, anonymous code is one more library. */
	if (profile->query.merges_libraries && code->origin == ODB_FROM_OPROFILE)
		return image;
	return odb_image_is_filed_under_application(code, separate) ? who->application : image;
}

bool profile_has_jit_names(const struct profile *profile, const struct odb_image *image)
{
	OP_FOR_EACH (fd, &profile->image_dirs)
		if (image->kind == ODB_IMAGE_ANON &&
		    !faccessat(*fd, odb_kept_name(image->id, ODB_KEPT_JIT).text, F_OK, 0))
			return true;
	return false;
}

void profile_image_name(const struct profile *profile, const struct odb_image *image,
			struct op_buffer *name)
{
	if (profile_has_jit_names(profile, image))
		op_buffer_printf(name, PROFILE_JIT_NAME " (tgid:%u)", image->tgid);
	else if (image->kind == ODB_IMAGE_ANON && image->size)
		op_buffer_printf(name, "%s (tgid:%u range:0x%" PRIx64 "-0x%" PRIx64 ")",
				 image->name, image->tgid, image->start,
				 image->start + image->size - 1);
	else
		op_buffer_printf(name, "%s%s", image->kind == ODB_IMAGE_MODULE ? "/" : "",
				 image->name);
}

static bool is_same_event(const struct odb_event *a, const struct odb_event *b)
{
	return !strcmp(a->name, b->name) && a->unit_mask == b->unit_mask && a->flags == b->flags;
}

static int note_seen(struct profile *profile, const struct odb_counter *counter)
{
	char text[sizeof(counter->event.name) + 48];

	snprintf(text, sizeof(text), "%s:%" PRIu64 ":%" PRIu64, counter->event.name,
		 counter->event.period, counter->event.unit_mask);

	const char *name = op_pool_intern(&profile->sum.names, text);

	profile->filtered_seen += counter->stats.of[ODB_FILTERED];
	profile->samples_seen += counter->counts[ODB_STACKS].count + counter->totals.count;
	OP_FOR_EACH (seen, &profile->events_seen)
		if (*seen == name)
			return 0;
	return name && op_array_push(&profile->events_seen, name) ? 0 : -ENOMEM;
}

/* Find or add the sum's counter for the @ordinal-th counter of @event. */
static int counter_for(struct profile *profile, const struct odb_event *event, uint32_t ordinal,
		       uint32_t *ret)
{
	for (*ret = 0; *ret < profile->events.count; ++*ret) {
		struct odb_event *known = &profile->sum.counters.items[*ret].event;
		struct odb_event wanted = *event;

		if (profile->query.merges_unit_masks)
			wanted.unit_mask = known->unit_mask;
		if (!is_same_event(known, &wanted) ||
		    profile->events.items[*ret].ordinal != ordinal)
			continue;
		known->unit_mask |= event->unit_mask;
		if (known->period != event->period)
			known->period = 0;
		known->depth = MAX(known->depth, event->depth);
		return 0;
	}
	return op_array_push(&profile->sum.counters, (struct odb_counter){ .event = *event }) &&
			       op_array_push(&profile->events,
					     (struct profile_event){ .ordinal = ordinal })
		       ? 0
		       : -ENOMEM;
}

static int choose_counters(struct profile *profile, const struct odb_samples *samples,
			   uint32_t *targets)
{
	const struct odb_counter *counters = samples->counters.items;

	for (size_t i = 0; i < samples->counters.count; i++) {
		uint32_t ordinal = 0;

		targets[i] = ODB_NONE;
		if (note_seen(profile, &counters[i]))
			return -ENOMEM;
		if (!choice_has_event(profile->query.spec, samples, i))
			continue;
		for (size_t earlier = 0; earlier < i; earlier++)
			ordinal += targets[earlier] != ODB_NONE &&
				   is_same_event(&counters[earlier].event, &counters[i].event);
		if (counter_for(profile, &counters[i].event, ordinal, &targets[i]))
			return -ENOMEM;
	}
	return 0;
}

static int add_to_step(struct profile_event *event, size_t step, uint64_t duration)
{
	while (event->recorded.count <= step)
		if (!op_array_push(&event->recorded, 0))
			return -ENOMEM;
	event->recorded.items[step] += duration;
	return 0;
}

/* Note that a slice, or a moment of one, is part of the profile; and give it its stamp. */
static int add_time(struct profile *profile, const struct odb_info *info, const uint32_t *targets,
		    size_t counters, uint64_t *stamp)
{
	uint64_t duration = MAX(info->end, info->start) - info->start;

	*stamp = profile->steps.length ? steps_find(&profile->steps, info) + 1 : 0;
	for (size_t i = 0; i < counters; i++) {
		size_t first = 0;

		/* Events that are merged ran at the same time. */
		while (targets[first] != targets[i])
			first++;
		if (first != i)
			continue;
		if (targets[i] != ODB_NONE)
			profile->events.items[targets[i]].duration += duration;
		if (!targets[i] && *stamp)
			profile->steps.recorded.items[*stamp - 1] += duration;
		else if (targets[i] != ODB_NONE && *stamp &&
			 add_to_step(&profile->events.items[targets[i]], *stamp - 1, duration))
			return -ENOMEM;
	}
	return coverage_add(
		&profile->covered,
		(struct when_range){ info->wall_start, MAX(info->wall_end, info->wall_start) });
}

static int add_moments(struct profile *profile, const struct odb_samples *samples,
		       const uint32_t *targets, uint64_t *stamps)
{
	for (size_t i = 0; i < samples->moments.count; i++) {
		struct odb_info moment = odb_moment_info(samples, i);

		stamps[i] = ODB_SKIPPED;
		if (profile_wants_time(profile, &moment) &&
		    add_time(profile, &moment, targets, samples->counters.count, &stamps[i]))
			return -ENOMEM;
	}
	return 0;
}

static bool is_chosen(void *choice, uint32_t context, uint32_t image)
{
	return choice_has(choice, context, image);
}

static bool lacks_wanted_stacks(const struct choice *choice)
{
	for (size_t i = 0; i < choice->samples->counters.count; i++)
		if (choice->samples->counters.items[i].event.depth)
			return false;
	return choice->profile->query.with_callers;
}

/* A month has millions of processes, and few reports tell them apart. */
static void blur_context(void *context, struct odb_context *who, struct odb_labels *labels)
{
	unsigned ignored = ((const struct choice *)context)->profile->query.ignored;

	who->start_time = 0;
	if (lacks_wanted_stacks(context))
		who->separate |= PROFILE_STACKLESS;
	if ((ignored & PROFILE_PROCESS) && !(who->separate & OP_SEPARATE_THREAD) &&
	    who->tgid != ODB_NONE)
		who->tgid = 0;
	if (ignored & PROFILE_CGROUP)
		labels->cgroup = "";
	if (ignored & PROFILE_CMDLINE)
		labels->cmdline = "";
}

static bool is_folded_away(const struct spec *spec, const struct odb_context *who)
{
	return who->tgid == ODB_NONE &&
	       (spec_has(spec, SPEC_TGID) || spec_has(spec, SPEC_TID) ||
		(!who->comm[0] && (spec_has(spec, SPEC_COMM) || spec_has(spec, SPEC_CPU))));
}

static void note_folding(struct profile *profile, const struct odb_samples *samples,
			 bool takes_totals)
{
	OP_FOR_EACH (counter, &samples->counters)
		OP_FOR_EACH (count, takes_totals ? &counter->totals : &counter->counts[ODB_STACKS])
			if (is_folded_away(profile->query.spec,
					   &samples->contexts.items[count->context]))
				profile->folded_away += count->samples;
	if (!takes_totals)
		profile->longest_rollup =
			MAX(profile->longest_rollup, samples->info.end - samples->info.start);
}

/* Only its callers tell where a wait was, and derived events have none. */
static bool takes_callers(const struct profile *profile, const struct derived *samples,
			  size_t counter)
{
	bool is_wait = samples->view.counters.items[counter].event.flags & ODB_EVENT_IS_WAIT;

	return counter < samples->first && (profile->query.with_callers ||
					    (is_wait && !(profile->query.ignored & PROFILE_CODE)));
}

static int merge_counters(struct profile *profile, const struct derived *samples,
			  struct odb_selection selection, const uint32_t *targets)
{
	size_t count = samples->view.counters.count;
	OP_AUTO(op_freep) uint32_t *some = calloc(count + 1, sizeof(*some));

	if (!some)
		return -ENOMEM;
	selection.counters = some;
	for (int with_callers = 0; with_callers <= 1; with_callers++) {
		bool has_any = false;

		for (size_t i = 0; i < count; i++) {
			some[i] = takes_callers(profile, samples, i) == with_callers ? targets[i]
										     : ODB_NONE;
			has_any |= some[i] != ODB_NONE;
		}
		selection.without_callers = !with_callers;
		if (has_any && odb_samples_merge(&profile->sum, &samples->view, &selection))
			return -ENOMEM;
	}
	return 0;
}

static int add_with_derived(struct profile *profile, const struct derived *derived)
{
	const struct odb_samples *samples = &derived->view;
	OP_AUTO(op_freep) uint32_t *targets = calloc(samples->counters.count + 1, sizeof(*targets));
	OP_AUTO(op_freep) uint64_t *stamps = calloc(samples->moments.count + 1, sizeof(*stamps));
	bool takes_totals = odb_is_rollup(samples) && profile_takes_totals(profile);
	OP_AUTO(choice_free) struct choice choice = { profile, samples, NULL, NULL };
	struct odb_selection selection = {
		.wants = is_chosen,
		.edit_context = profile->query.ignored || lacks_wanted_stacks(&choice)
					? blur_context
					: NULL,
		.context = &choice,
		.without_details = !profile->query.details,
		.chooses_arcs_by_caller = samples->images.count &&
					  samples->images.items[0].origin == ODB_FROM_OPROFILE,
		.moment_stamps = takes_totals ? stamps : NULL,
	};

	if (!targets || !stamps || choice_make(&choice) ||
	    choose_counters(profile, samples, targets) ||
	    (takes_totals ? add_moments(profile, samples, targets, stamps)
			  : add_time(profile, &samples->info, targets, samples->counters.count,
				     &selection.stamp)))
		return -ENOMEM;
	if (odb_is_rollup(samples))
		note_folding(profile, samples, takes_totals);
	profile->sum.info = samples->info;
	OP_FOR_EACH (context, &samples->contexts)
		profile->separate_seen |= context->separate;
	OP_FOR_EACH (labels, &samples->labels)
		profile->labels_seen |= (*labels->cgroup ? PROFILE_CGROUP : 0U) |
					(*labels->cmdline ? PROFILE_CMDLINE : 0U);
	return merge_counters(profile, derived, selection, targets);
}

int profile_add(struct profile *profile, const struct odb_samples *samples)
{
	OP_AUTO(derived_free) struct derived derived = { 0 };

	return derived_find(&derived, samples, profile->query.spec)
		       ? -ENOMEM
		       : add_with_derived(profile, &derived);
}

static bool has_bare_pattern(const struct spec *spec)
{
	for (enum spec_tag tag = SPEC_IMAGE; tag < SPEC_IMAGE_EXCLUDE; tag++)
		OP_FOR_EACH (value, &spec->values[tag])
			if (!strchr("/*[", value->text[0]))
				return true;
	return false;
}

int profile_check_tags(const struct profile *profile, struct op_error *error)
{
	const struct spec *spec = profile->query.spec;

	if (!profile->samples_seen)
		return 0;
	if (spec_has(spec, SPEC_CPU) && !(profile->separate_seen & OP_SEPARATE_CPU))
		return op_fail(error, -ENODATA, "cpu: needs a recording with --separate=cpu");
	if (spec_has(spec, SPEC_TID) && !(profile->separate_seen & OP_SEPARATE_THREAD))
		return op_fail(error, -ENODATA, "tid: needs a recording with --separate=thread");
	if (spec_has_cgroups(spec) && !(profile->labels_seen & PROFILE_CGROUP))
		return op_fail(error, -ENODATA,
			       "cgroup:, unit:, container: and pod: need " PROFILE_CGROUP_NEEDS);
	return 0;
}

static int explain_empty(const struct profile *profile, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer events = { 0 };
	const struct spec *spec = profile->query.spec;

	OP_FOR_EACH (name, &profile->events_seen)
		op_buffer_printf(&events, "%s%s", events.size ? ", " : "", *name);
	if (!profile->samples_seen)
		return op_fail(error, -ENODATA, "no samples were recorded%s",
			       profile->filtered_seen
				       ? "; all that were taken fell outside --image or operf's "
					 "target, or within --exclude-cgroup"
				       : "");
	if (!profile->events.count && derived_are_wanted(spec))
		return op_fail(error, -ENODATA,
			       "no sample is of that event; opreport --by=derived lists those that "
			       "have some");
	if (!profile->events.count)
		return op_fail(
			error, -ENODATA,
			"no such event was recorded; --event was set to %s (name:count:unit mask)",
			op_buffer_text(&events));
	if (profile_check_tags(profile, error))
		return -ENODATA;
	return op_fail(error, -ENODATA, "no samples match the specification%s",
		       has_bare_pattern(spec)
			       ? "; an image is matched by its whole path, as in '*/NAME'"
			       : "");
}

int profile_finish(struct profile *profile, struct op_error *error)
{
	bool is_empty = true;

	if (odb_samples_compact(&profile->sum))
		return op_fail_memory(error);
	for (size_t i = 0; i < profile->events.count; i++) {
		const struct odb_counter *counter = &profile->sum.counters.items[i];

		OP_FOR_EACH (count, &counter->counts[ODB_STACKS]) {
			profile->events.items[i].samples += count->samples;
			profile->events.items[i].weight += count->weight;
		}
		is_empty &= !counter->counts[ODB_STACKS].count &&
			    !counter->counts[ODB_ARCS].count && !counter->counts[ODB_DETAILS].count;
	}
	return is_empty ? explain_empty(profile, error) : 0;
}
