/* The samples that a listing has no place for, by image, so that the rest can be trusted. */
#pragma once

#include "utils/opannotate/listing.h"

enum gap_cause {
	GAP_NO_FILE,
	GAP_NO_LINES,
	GAP_NO_BYTES,
	GAP_NO_DISASSEMBLER,
	GAP_ONLY_FUNCTION,
	GAP_FOLDED,
};

struct gap {
	uint32_t image;
	enum gap_cause cause;
	bool is_wait;
	/* As waits_measure(). */
	uint64_t size;
};

/** Set the report and zero the rest. */
struct gaps {
	const struct report *report;
	OP_ARRAY(struct gap) list;
};

void gaps_free(struct gaps *gaps);

/** Note that a symbol's or an address's row is left out. Returns 0 or -ENOMEM. */
int gaps_add(struct gaps *gaps, const struct report_row *row, enum gap_cause cause);

/** Warn of the largest with their causes, and of the sum of the rest. */
void gaps_explain(struct gaps *gaps, const struct listing *listing);
