/* What a flame graph is drawn from: the stacks of one profile, or of two in one numbering, by who
 * ran them and when. */
#pragma once

#include "utils/format/format.h"
#include "utils/profile/stacks.h"

/** web/data.js has the same numbers. */
enum flame_kind {
	FLAME_USER,
	FLAME_KERNEL,
	/* Stands in for callers, or says what kind a wait was. */
	FLAME_MARK,
	/* In a flat profile, a function is drawn under its image. */
	FLAME_IMAGE,
	/* The value of a key. */
	FLAME_GROUP,
};

/** The strings are the flame's. */
struct flame_function {
	const char *name;
	/* "" if it has none. */
	const char *image;
	uint32_t kind;
	uint32_t is_inlined;
};

struct flame_group {
	const char *values[GROUP_MAX_KEYS];
};

struct flame_row {
	uint32_t stack;
	/* The stack, or for a wait that of its callers which reports name. */
	uint32_t place;
	uint32_t group;
	uint32_t step;
};

/** The samples of one counter. */
struct flame_track {
	/* Numbered alike. */
	OP_SET(struct flame_row) rows;
	OP_ARRAY(struct amount) amounts;
};

struct flame_side {
	const struct profile *profile;
	struct namer *namer;
	/* By counter. */
	OP_ARRAY(struct flame_track) tracks;
};

/** Set the keys and zero the rest. */
struct flame {
	/* None of them is about code. */
	struct group_keys keys;
	struct op_pool strings;
	OP_SET(struct flame_function) functions;
	OP_SET(struct stack) stacks;
	OP_SET(struct flame_group) groups;
	/* One, or the old and the new. */
	struct flame_side sides[DIFF_SIDES];
	size_t side_count;
};

void flame_free(struct flame *flame);

/** Fill @flame from @count profiles. Between two, functions are matched as in a diff. Returns 0 or
 *  -ENOMEM. */
int flame_build(struct flame *flame, const struct diff_input *inputs, size_t count,
		const struct format_options *options);

/** Find or add a function, with copies of its strings. Returns 0 or -ENOMEM. */
int flame_function(struct flame *flame, struct flame_function function, uint32_t *ret);
