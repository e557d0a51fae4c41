#include "utils/profile/wholeness.h"

#include <stdio.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "utils/profile/profile.h"

/* Percentages of an event: of all cuts together, and then of one cause. */
#define NOTABLE_CUTS 5.0
#define NOTABLE_CAUSE 0.5

static const struct cut_cause causes[] = {
	[ODB_CUT_AT_DEPTH_LIMIT] = { "depth_limit", "at the depth limit",
				     "--callgraph allows up to 1024 frames, which operf always "
				     "takes; with --unwind=fp, also raise the sysctl "
				     "kernel.perf_event_max_stack" },
	[ODB_CUT_AT_UNMAPPED_CALLER] = { "unmapped_caller", "at a caller in no known code",
					 "if they were recorded with --unwind=fp, leave that out; "
					 "otherwise a process was within execve, or generated code "
					 "has no frame pointers" },
	[ODB_CUT_FOR_ROOM] = { "disk_limit", "to save disk space",
			       "a higher --max-disk keeps stacks for longer" },
	[ODB_CUT_AT_END_OF_COPY] = { "unreadable_stack", "where the stack could not be read",
				     "it was deeper than a copy of it, or not in memory; BPF, the "
				     "default for root, has no limit on its size (see opcontrol "
				     "--doctor)" },
	[ODB_CUT_FOR_WANT_OF_TABLE] = { "no_table", "for want of an unwind table",
					"the file was out of the recorder's reach, or its table "
					"was not ready; a larger --ring-size holds more samples "
					"until it is" },
	[ODB_CUT_FOR_WANT_OF_RULE] = { "no_rule", "at an unsupported unwind rule",
				       "its unwind information is of a rare kind; --unwind=fp gets "
				       "past it if it has frame pointers" },
	[ODB_CUT_FOR_WANT_OF_FRAME_POINTER] = { "no_frame_pointer",
						"in code that cannot be unwound",
						"the code has neither unwind information nor a "
						"frame pointer; build it with "
						"-fasynchronous-unwind-tables, or run Java with "
						"-XX:+PreserveFramePointer" },
};

_Static_assert(OP_COUNT_OF(causes) < WHOLENESS_CAUSES, "each cause is counted apart");

struct cut_cause cut_cause_of(unsigned number)
{
	struct cut_cause unknown = { .advice = "a newer Opsight recorded them, and can say why" };

	if (number < OP_COUNT_OF(causes) && causes[number].advice)
		return causes[number];
	snprintf(unknown.key, sizeof(unknown.key), "cause_%u", number);
	snprintf(unknown.phrase, sizeof(unknown.phrase), "for cause %u", number);
	return unknown;
}

/* The state of a stack is one of these, or the cause of its cut. */
enum { WHOLE = WHOLENESS_CAUSES, FOLDED };

static uint8_t state_of(const struct odb_samples *sum, const uint8_t *states, uint32_t node)
{
	const struct odb_frame *frame = odb_samples_leaf(sum, node);
	uint32_t caller = sum->nodes.items[node].caller;
	uint8_t above = caller == ODB_NONE ? WHOLE : states[caller];

	if (sum->images.items[frame->image].kind == ODB_IMAGE_CUT)
		return (uint8_t)MIN(frame->offset, WHOLENESS_CAUSES - 1);
	return above == WHOLE && frame->span == ODB_ANYWHERE ? FOLDED : above;
}

int wholeness_measure(struct profile *profile)
{
	const struct odb_samples *sum = &profile->sum;
	OP_AUTO(op_freep) uint8_t *states = calloc(sum->nodes.count + 1, sizeof(*states));

	if (!states)
		return -ENOMEM;
	for (uint32_t node = 0; node < sum->nodes.count; node++)
		states[node] = state_of(sum, states, node);
	for (uint32_t i = 0; i < sum->counters.count; i++) {
		struct wholeness *stacks = &profile->events.items[i].stacks;

		*stacks = (struct wholeness){ .is_measured = true };
		OP_FOR_EACH (count, &sum->counters.items[i].counts[ODB_STACKS]) {
			uint8_t state = states[count->node];

			amount_add(!profile_has_stacks(profile, i, count->context)
					   ? &stacks->unrecorded
				   : state == WHOLE  ? &stacks->whole
				   : state == FOLDED ? &stacks->folded
						     : &stacks->cut[state],
				   amount_of(count));
		}
	}
	return 0;
}

static void explain_event(const struct profile_event *event, const char *name,
			  struct op_warner warner)
{
	struct amount cut = { 0 };

	for (unsigned i = 0; i < WHOLENESS_CAUSES; i++)
		amount_add(&cut, event->stacks.cut[i]);
	for (unsigned i = 0; i < WHOLENESS_CAUSES; i++) {
		double percent = amount_percent(event->stacks.cut[i], event->weight);
		struct cut_cause cause = cut_cause_of(i);

		/* What was shed is all of some stretch of time, so less of it matters. */
		if (percent >= NOTABLE_CAUSE &&
		    (i == ODB_CUT_FOR_ROOM || amount_percent(cut, event->weight) > NOTABLE_CUTS))
			op_warn(&warner, "%s: %.1f%% of the stacks are " ODB_CUT_NAME " %s: %s",
				name, percent, cause.phrase, cause.advice);
	}
}

void wholeness_explain(const struct profile *profile, struct op_warner warner)
{
	for (size_t i = 0; i < profile->events.count; i++)
		explain_event(&profile->events.items[i], profile->sum.counters.items[i].event.name,
			      warner);
}
