#include "utils/opannotate/gaps.h"

#include <inttypes.h>

#include "utils/profile/waits.h"

enum { MOST_EXPLANATIONS = 8 };

void gaps_free(struct gaps *gaps)
{
	op_array_free(&gaps->list);
}

/* What the row's frame lacks goes before the @cause that a view has met with. */
static enum gap_cause first_cause(const struct report_row *row, enum gap_cause cause)
{
	const struct code_place *place = &row->frame->place;

	if (place->precision != CODE_EXACT)
		return place->precision == CODE_FOLDED ? GAP_FOLDED : GAP_ONLY_FUNCTION;
	return place->binary || (place->jit_lines && cause == GAP_NO_LINES) ? cause : GAP_NO_FILE;
}

static int add_gap(struct gaps *gaps, struct gap added)
{
	if (!added.size)
		return 0;
	OP_FOR_EACH (gap, &gaps->list) {
		if (gap->image == added.image && gap->cause == added.cause &&
		    gap->is_wait == added.is_wait) {
			gap->size += added.size;
			return 0;
		}
	}
	return op_array_push(&gaps->list, added) ? 0 : -ENOMEM;
}

int gaps_add(struct gaps *gaps, const struct report_row *row, enum gap_cause cause)
{
	struct heat heat = listing_heat(gaps->report, row);

	cause = first_cause(row, cause);
	if (add_gap(gaps, (struct gap){ row->frame->image, cause, false, heat.samples }))
		return -ENOMEM;
	return add_gap(gaps, (struct gap){ row->frame->image, cause, true, heat.waited });
}

static const char *why_no_file(const struct listing *listing, uint32_t image)
{
	const char *problem = code_explain(namer_code(listing->namer, image), 100);
	const struct odb_image *code = &listing->report->profile->sum.images.items[image];

	if (problem && code->origin == ODB_FROM_OPROFILE && code->kind == ODB_IMAGE_MODULE)
		return problem;
	switch (code->kind) {
	case ODB_IMAGE_KERNEL:
		return "its code is known only from the right vmlinux; record with --vmlinux, or "
		       "install the kernel's debug symbols";
	case ODB_IMAGE_MODULE:
	case ODB_IMAGE_KERNEL_FUNCTION:
		return "the code of modules and BPF programs is not kept";
	case ODB_IMAGE_ANON:
		return "its code was made at run time, and is in no file";
	case ODB_IMAGE_WAIT:
		return "only its stack tells where a wait was, and these have no user code; record "
		       "with --callgraph";
	default:
		return problem ? problem : "its code is in no known file";
	}
}

static bool has_some_lines(const struct report *report, uint32_t image)
{
	OP_FOR_EACH (row, &report->all_rows)
		if (row->source.file && row->frame->image == image)
			return true;
	return false;
}

static const char *why(const struct listing *listing, const struct gap *gap)
{
	const char *why_shed = code_why_shed(namer_code(listing->namer, gap->image));

	if (why_shed && gap->cause != GAP_ONLY_FUNCTION && gap->cause != GAP_FOLDED)
		return why_shed;
	switch (gap->cause) {
	case GAP_ONLY_FUNCTION:
		return "a roll-up kept only their function, which opreport -l shows";
	case GAP_FOLDED:
		return "they are " NAMES_FOLDED "; to save space, only their image was kept";
	case GAP_NO_LINES:
		if (listing->report->profile->sum.images.items[gap->image].kind == ODB_IMAGE_ANON)
			return "its JIT gave that code no source lines";
		if (has_some_lines(listing->report, gap->image))
			return "its debug information leaves out some code, such as PLT stubs; use "
			       "--assembly";
		return "the code has no debug information; build with -g, install the debug "
		       "symbols, or use --assembly";
	case GAP_NO_BYTES:
		return "the file has no code at those addresses";
	case GAP_NO_DISASSEMBLER:
		return "this libopcodes cannot disassemble its architecture";
	default:
		return why_no_file(listing, gap->image);
	}
}

static int by_size(const void *left, const void *right)
{
	const struct gap *a = left;
	const struct gap *b = right;

	return a->size != b->size ? OP_COMPARE(b->size, a->size) : OP_COMPARE(a->image, b->image);
}

static void explain(const struct listing *listing, const char *where, struct gap gap,
		    const char *reason)
{
	const struct profile *profile = listing->report->profile;
	uint64_t total = 0;

	for (uint32_t i = 0; i < profile->events.count; i++) {
		const struct profile_event *event = &profile->events.items[i];

		if (profile_is_wait(profile, i) == gap.is_wait)
			total += waits_measure(gap.is_wait,
					       (struct amount){ event->samples, event->weight });
	}

	double percent = amount_percent((struct amount){ .weight = gap.size }, total);

	if (gap.is_wait)
		op_warn(&listing->warner,
			"%.1f%% of the " WAITS_NAME ", in %s, cannot be shown: %s", percent, where,
			reason);
	else
		op_warn(&listing->warner,
			"%" PRIu64 " of the samples (%.1f%%), in %s, cannot be shown: %s", gap.size,
			percent, where, reason);
}

static void explain_kind(const struct gaps *gaps, const struct listing *listing, bool of_waits)
{
	struct gap rest = { .is_wait = of_waits };
	size_t explained = 0;

	OP_FOR_EACH (gap, &gaps->list) {
		if (gap->is_wait != of_waits)
			continue;
		if (explained++ < MOST_EXPLANATIONS)
			explain(listing, namer_image(listing->namer, gap->image), *gap,
				why(listing, gap));
		else
			rest.size += gap->size;
	}
	if (rest.size)
		explain(listing, "further images", rest,
			of_waits ? "opreport --by=file lists them"
				 : "choose one with lib-image:PATH for the reason");
}

void gaps_explain(struct gaps *gaps, const struct listing *listing)
{
	op_array_sort(&gaps->list, by_size);
	explain_kind(gaps, listing, false);
	explain_kind(gaps, listing, true);
}
