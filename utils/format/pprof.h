/* A profile in pprof's format, by the stricter rules of Pyroscope and Parca too. Each event has two
 * values: its samples, then their weight. Programs that use this link $(PPROF_LIBS). */
#pragma once

#include "utils/profile/groups.h"

#ifdef HAVE_PROTOBUF
#define PPROF_MISSING NULL
#else
#define PPROF_MISSING "this build has no pprof, since it was configured --without-protobuf"
#endif

/** All zeros is the first event, whole, without labels and not compressed. */
struct pprof_options {
	uint32_t counter;
	/* Also the counters after that one. */
	bool has_later_counters;
	/* Keys that say who ran, from group_keys_parse(). A sample lacks those that have no value.
	 */
	struct group_keys labels;
	bool is_gzipped;
	/* If not 0, the lightest stacks are added up under [folded] until the profile has no more
	 * samples, and no more bytes before compression. Totals stay as they are. */
	size_t most_samples;
	size_t most_bytes;
};

/** Append @profile, which has callers, to @out. Returns 0, -ENOMEM, -EMSGSIZE if even a single
 *  sample takes more than most_bytes, or -ENOTSUP if PPROF_MISSING is a text. */
int pprof_encode(struct op_buffer *out, const struct profile *profile, struct namer *namer,
		 const struct pprof_options *options);

/** The labels that suit people: all that was recorded of who ran, but for command lines. */
struct group_keys pprof_usual_labels(void);
