/* How many of a profile's stacks are whole, and why the others are not. */
#pragma once

#include "libop/base/error.h"
#include "utils/profile/amount.h"

/** The last one also takes all higher numbers. */
enum { WHOLENESS_CAUSES = 32 };

/** Each of an event's samples is in one of these. */
struct wholeness {
	bool is_measured;
	struct amount whole;
	/* By enum odb_cut_cause. */
	struct amount cut[WHOLENESS_CAUSES];
	/* Not known to be cut, but with [folded] in place of some frames. */
	struct amount folded;
	/* From a time when no stacks were taken. */
	struct amount unrecorded;
};

struct cut_cause {
	/* In JSON. */
	char key[24];
	/* What follows "cut". */
	char phrase[48];
	/* "CAUSE; FIX", or only one of them. */
	const char *advice;
};

/** Also for a number that only a newer recorder knows. */
struct cut_cause cut_cause_of(unsigned number);

struct profile;

/** Set the wholeness of each event of a profile with callers. Returns 0 or -ENOMEM. */
int wholeness_measure(struct profile *profile);

/** Warn of the cuts that change a report, with what to do about them. */
void wholeness_explain(const struct profile *profile, struct op_warner warner);
