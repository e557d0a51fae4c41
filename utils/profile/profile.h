/* A profile: the sum of the samples that a specification chooses. Every report is made from one,
 * whichever reader its samples came from. */
#pragma once

#include "libdb/odb_details.h"
#include "libdb/odb_listing.h"
#include "libop/base/buffer.h"
#include "libop/base/clock.h"
#include "libop/symbols/binary.h"
#include "utils/profile/coverage.h"
#include "utils/profile/spec.h"
#include "utils/profile/steps.h"
#include "utils/profile/wholeness.h"

/** What is known of a sample, and a report may have no use for. */
enum profile_aspect {
	/* Which process, unless threads were separated. */
	PROFILE_PROCESS = 1,
	PROFILE_CGROUP = 2,
	PROFILE_CMDLINE = 4,
	/* Where in its application a sample fell. */
	PROFILE_CODE = 8,
	PROFILE_HOST = 16,
	PROFILE_ASPECTS = 31,
};

/** A slice of which a profile takes the chosen part. */
struct profile_slice {
	/* The path of its session. */
	const char *session;
	struct odb_entry entry;
	const struct odb_samples *samples;
	/* Loading may start over, and then what came before is void. */
	bool is_first;
};

/** Hears what a profile is made from, so that it can be copied. All zeros is nobody. */
struct profile_tap {
	/* Anything but 0 ends the loading. */
	int (*take_slice)(void *context, const struct profile_slice *slice);
	/* A debug file or a vmlinux, when naming opens it. */
	void (*take_file)(void *context, const struct op_companion *file);
	void *context;
};

struct profile_query {
	const struct spec *spec;
	/* Otherwise stacks are cut down to their innermost frame, but for those of waits. */
	bool with_callers;
	/* Stacks will be chosen by what they go through. */
	bool sifts_stacks;
	/* Take details, of which this family will be shown. */
	enum odb_family details;
	/* Inlined calls are not frames of their own, which spares reading debug information. */
	bool without_inlined;
	/* File each image under itself, whatever --separate was. */
	bool merges_libraries;
	/* Add up the events that differ only in their unit mask. */
	bool merges_unit_masks;
	/* Only samples in the application's own image. */
	bool excludes_dependent;
	/* Source lines or instructions will be shown. */
	bool needs_source;
	/* Frames will be named that the profile does not have. */
	bool needs_all_symbols;
	/* Where else to look for files: under this root, and in this list of directories. May be
	 * NULL. */
	const char *root;
	const char *image_paths;
	/* Only the slices that overlap this range, if it has an end. */
	struct when_range range;
	/* If not 0, keep about this many steps of time apart, in place of the processes' start
	 * times. */
	size_t most_steps;
	/* Do without them, rather than without OProfile's sessions. */
	bool can_lack_steps;
	/* enum profile_aspect. The sum is the smaller for it, and without code, roll-ups can give
	 * their totals, which are finer in time. */
	unsigned ignored;
	struct profile_tap tap;
};

#define PROFILE_CGROUP_NEEDS                                                                       \
	"a recording with cgroups; this one is from an older Opsight, or from a machine where "    \
	"neither cgroup2 nor systemd's hierarchy was mounted"

#define PROFILE_PARTIAL "PARTIAL: the hosts of a shard that cannot be reached are missing"

/** What is known of a counter beyond its samples. */
struct profile_event {
	/* Tells apart counters of the same event that ran together. */
	uint32_t ordinal;
	/* For how long it was recorded. */
	uint64_t duration;
	/* For any but the first, that time in each step; the last steps may be left out if it is 0.
	 */
	OP_ARRAY(uint64_t) recorded;
	/* Of the chosen samples; set by profile_finish(). */
	uint64_t samples;
	uint64_t weight;
	struct wholeness stacks;
	/* The stacks that a choice of symbols has taken out. */
	odb_counts unlisted;
};

/** One of OProfile's sample files. The strings are the profile's. */
struct oprofile_file {
	/* The path of its session, and its own below that. */
	const char *session;
	const char *path;
	/* The name of the image that its samples, or its callers, are in. */
	const char *image;
	/* As in struct odb_oprofile_part. */
	uint64_t image_modified;
	uint64_t written;
};

/** Set the query and zero the rest. */
struct profile {
	struct profile_query query;
	/* An event whose rate changed over time is still one counter; weights keep the shares
	 * right. */
	struct odb_samples sum;
	/* One per counter. */
	OP_ARRAY(struct profile_event) events;
	/* The images/ directories of the stores that it came from. */
	OP_ARRAY(int) image_dirs;
	/* The files within the query's image_paths that are named like one of the images. */
	OP_ARRAY(const char *) image_files;
	/* Those that the chosen samples of OProfile's sessions are from. */
	OP_ARRAY(struct oprofile_file) oprofile_files;
	/* Those of a fleet's samples, else NULL; and whether some of its hosts are missing. */
	const struct named_frames *named;
	bool is_partial;

	/* Of the slices that were added, and the paths of their sessions as one text. */
	coverage covered;
	struct op_buffer sources;
	struct steps steps;

	/* What there was to choose from, to explain an empty result. */
	uint64_t samples_seen;
	uint64_t filtered_seen;
	unsigned separate_seen;
	/* PROFILE_CGROUP, PROFILE_CMDLINE, PROFILE_HOST */
	unsigned labels_seen;
	OP_ARRAY(const char *) events_seen;

	/* The longest roll-up that was added whole. */
	uint64_t longest_rollup;
	/* Samples that might have been chosen, had their processes not been folded. */
	uint64_t folded_away;
};

static inline bool profile_is_timed(const struct profile *profile)
{
	return profile->query.range.until;
}

/** Among the separate flags of a context in a profile with callers: it ran while no stacks were
 *  taken. */
#define PROFILE_STACKLESS (1U << 31)

static inline bool profile_has_stacks(const struct profile *profile, uint32_t counter,
				      uint32_t context)
{
	return profile->sum.counters.items[counter].event.depth &&
	       !(profile->sum.contexts.items[context].separate & PROFILE_STACKLESS);
}

/** A slice that was to end at the range's start may seem to reach into it. */
#define PROFILE_CLOCK_JITTER OP_MILLISECOND

/** Whether a slice overlaps the query's range. */
bool profile_wants_time(const struct profile *profile, const struct odb_info *info);

/** Whether the totals of roll-ups answer the query. */
bool profile_takes_totals(const struct profile *profile);

static inline bool profile_is_wait(const struct profile *profile, uint32_t counter)
{
	return profile->sum.counters.items[counter].event.flags & ODB_EVENT_IS_WAIT;
}

/** What @weight over @duration comes to: cores for a clock, threads for waits, else occurrences
 *  per second. */
double profile_rate(const struct profile *profile, uint32_t counter, uint64_t weight,
		    uint64_t duration);

/** In a profile with steps. */
static inline size_t profile_step_of(const struct profile *profile, uint32_t context)
{
	return profile->sum.contexts.items[context].start_time - 1;
}

void profile_free(struct profile *profile);

/** Add the chosen part of what a reader found. Returns 0 or -ENOMEM. */
int profile_add(struct profile *profile, const struct odb_samples *samples);

/** Call after the last add. Fails, with the reason, if nothing was chosen. */
int profile_finish(struct profile *profile, struct op_error *error);

/** Returns -ENODATA if the specification chooses by something that the samples were recorded
 *  without, such as their CPU. */
int profile_check_tags(const struct profile *profile, struct op_error *error);

/** Add the specification's sessions from @session_dir, ours or OProfile's, and finish. Without any,
 * that is the current one, or for a range of time all. */
int profile_load(struct profile *profile, const char *session_dir, struct op_warner warner,
		 struct op_error *error);

/** Whether a counter measures time, so that profile_cores() means something. */
static inline bool profile_has_cores(const struct profile *profile, uint32_t counter)
{
	uint32_t flags = profile->sum.counters.items[counter].event.flags;

	return (flags & ODB_EVENT_IS_TIME) && !(flags & ODB_EVENT_IS_CALLS) &&
	       profile->events.items[counter].duration;
}

/** How many CPUs this weight kept busy, or threads waiting, on average over the recording. */
static inline double profile_cores(const struct profile *profile, uint32_t counter, uint64_t weight)
{
	return (double)weight / (double)profile->events.items[counter].duration;
}

/** Whether samples of OProfile's are among them. Reports then have its columns to the letter, where
 *  scripts could tell them from ours. */
static inline bool profile_is_of_oprofile(const struct profile *profile)
{
	return profile->oprofile_files.count;
}

/** The image that a sample in @image is filed under: the context's application, or @image itself.
 */
uint32_t profile_application(const struct profile *profile, const struct odb_samples *samples,
			     uint32_t context, uint32_t image);

#define PROFILE_JIT_NAME "[jit]"

/** Whether @image is anonymous code whose process has named some. */
bool profile_has_jit_names(const struct profile *profile, const struct odb_image *image);

/** Append the name by which reports show an image, and specifications match it. */
void profile_image_name(const struct profile *profile, const struct odb_image *image,
			struct op_buffer *name);
