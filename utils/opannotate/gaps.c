#include "utils/opannotate/gaps.h"

#include <inttypes.h>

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
	return place->binary ? cause : GAP_NO_FILE;
}

int gaps_add(struct gaps *gaps, const struct report_row *row, enum gap_cause cause)
{
	struct gap added = { row->frame->image, first_cause(row, cause), listing_samples(row) };

	OP_FOR_EACH (gap, &gaps->list) {
		if (gap->image == added.image && gap->cause == added.cause) {
			gap->samples += added.samples;
			return 0;
		}
	}
	return op_array_push(&gaps->list, added) ? 0 : -ENOMEM;
}

static const char *why_no_file(const struct listing *listing, uint32_t image)
{
	const char *problem = code_explain(namer_code(listing->namer, image), 100);

	switch (listing->report->profile->sum.images.items[image].kind) {
	case ODB_IMAGE_KERNEL:
		return "its code is known only from the right vmlinux; record with --vmlinux, or "
		       "install the kernel's debug symbols";
	case ODB_IMAGE_MODULE:
	case ODB_IMAGE_KERNEL_FUNCTION:
		return "the code of modules and BPF programs is not kept";
	case ODB_IMAGE_ANON:
		return "its code was made at run time, and is in no file";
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

static int by_samples(const void *left, const void *right)
{
	const struct gap *a = left;
	const struct gap *b = right;

	return a->samples != b->samples ? OP_COMPARE(b->samples, a->samples)
					: OP_COMPARE(a->image, b->image);
}

static void explain(const struct listing *listing, const char *where, uint64_t samples,
		    const char *reason)
{
	uint64_t total = 0;

	OP_FOR_EACH (event, &listing->report->profile->events)
		total += event->samples;
	op_warn(&listing->warner, "%" PRIu64 " of the samples (%.1f%%), in %s, cannot be shown: %s",
		samples, total ? 100.0 * (double)samples / (double)total : 0, where, reason);
}

void gaps_explain(struct gaps *gaps, const struct listing *listing)
{
	uint64_t rest = 0;

	op_array_sort(&gaps->list, by_samples);
	OP_FOR_EACH (gap, &gaps->list) {
		if (gap - gaps->list.items < MOST_EXPLANATIONS)
			explain(listing, namer_image(listing->namer, gap->image), gap->samples,
				why(listing, gap));
		else
			rest += gap->samples;
	}
	if (rest)
		explain(listing, "further images", rest,
			"choose one with lib-image:PATH for the reason");
}
