/* A profile specification: the words on a report tool's command line that choose its samples. */
#pragma once

#include <stdint.h>

#include "libop/base/array.h"
#include "libop/base/error.h"
#include "libop/base/pool.h"

enum spec_tag {
	SPEC_ARCHIVE,
	SPEC_SESSION,
	SPEC_SESSION_EXCLUDE,
	/* Patterns for the application, for the image that holds the code, and for either. */
	SPEC_IMAGE,
	SPEC_LIB_IMAGE,
	SPEC_ANY_IMAGE,
	SPEC_IMAGE_EXCLUDE,
	/* Patterns for the process's program, whatever a sample is filed under, and its thread's
	   name. */
	SPEC_APP,
	SPEC_COMM,
	/* What the path of its cgroup says. */
	SPEC_CGROUP,
	SPEC_UNIT,
	SPEC_CONTAINER,
	SPEC_POD,
	/* Patterns for the name or a label of a fleet's machine. */
	SPEC_HOST,
	/* Functions that a stack has, or has not. */
	SPEC_THROUGH,
	SPEC_NOT_THROUGH,
	/* Patterns for the names of registers and of the fields of raw records. */
	SPEC_FIELD,
	SPEC_SINCE,
	SPEC_UNTIL,
	SPEC_EVENT,
	SPEC_COUNT,
	SPEC_UNIT_MASK,
	SPEC_CPU,
	SPEC_TID,
	SPEC_TGID,
	SPEC_TAGS,
};

struct spec_value {
	const char *text;
	uint64_t number;
};

/** A tag without values lets everything through. All zeros is an empty specification. */
struct spec {
	OP_ARRAY(struct spec_value) values[SPEC_TAGS];
	struct op_pool strings;
	/* The words are a stranger's, so the paths in them are not looked up on this machine. */
	bool is_untrusted;
};

/** Parse @words, which end with NULL, into the empty @spec; free it whatever the result. */
int spec_parse(const char *const *words, struct spec *spec, struct op_error *error);

/** The words of "COMMON { OLD } { NEW }", as two lists that end with NULL. All zeros is no diff. */
struct spec_pair {
	OP_ARRAY(const char *) sides[2];
};

/** Fill the empty @pair if @words have braces; free it whatever the result. */
int spec_split(const char *const *words, struct spec_pair *pair, struct op_error *error);

void spec_pair_free(struct spec_pair *pair);

void spec_free(struct spec *spec);

/** The one value of a tag that takes a time or an archive, or @fallback. */
const char *spec_single(const struct spec *spec, enum spec_tag tag, const char *fallback);

static inline bool spec_has(const struct spec *spec, enum spec_tag tag)
{
	return spec->values[tag].count > 0;
}

/** Whether one of the tag's values is @name. */
bool spec_names(const struct spec *spec, enum spec_tag tag, const char *name);

/** Whether one of the tag's patterns matches @path. */
bool spec_matches(const struct spec *spec, enum spec_tag tag, const char *path);

/** Whether any tag asks about cgroups. */
bool spec_has_cgroups(const struct spec *spec);

/** Whether all those tags let the cgroup at @path through. */
bool spec_allows_cgroup(const struct spec *spec, const char *path);

/** Whether the tag has no values, or has @number. */
bool spec_allows(const struct spec *spec, enum spec_tag tag, uint64_t number);
