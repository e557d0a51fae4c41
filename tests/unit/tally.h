/* Counts under keys in plain text, so that a session and a model can be compared whatever numbers
 * the store gave things. A sample's key is
 *
 *     [#COUNTER ][arc ]TGID[~START_TIME][/TID][@CPU] COMM APPLICATION [{CGROUP|CMDLINE} ]
 *     ROOT+OFFSET;...;LEAF+OFFSET
 *
 * with offsets in hexadecimal or * for anywhere, and no counter for the first. */
#pragma once

#include "libdb/odb_session.h"
#include "tests/unit/support.h"

struct tally_line {
	char *key;
	uint64_t samples;
	uint64_t weight;
};

/** All zeros is an empty tally. */
struct tally {
	bool shows_start_times;
	OP_ARRAY(struct tally_line) lines;
	/* Of what was read, over all counters. */
	struct odb_stats stats;
	size_t slices;
};

void tally_free(struct tally *tally);
void tally_add(struct tally *tally, const char *key, uint64_t samples, uint64_t weight);

/** Fails the test if a number in @samples refers to nothing. */
void tally_samples(struct tally *tally, const struct odb_samples *samples);
void tally_session(struct tally *tally, const char *path, struct op_warner warner);

/** The samples under @key. */
uint64_t tally_of(const struct tally *tally, const char *key);
/** Fail the test at the first difference. Sorts both. */
void assert_same_tally(struct tally *found, struct tally *expected);
