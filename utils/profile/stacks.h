/* A profile's stacks by name, just as they were: those that differ only in addresses are one, and
 * recursion stays. Each is named when it is first asked for. */
#pragma once

#include "utils/profile/names.h"

/** The strings are the namer's. */
struct stack_function {
	const char *symbol;
	/* NULL for the marks that stand in for callers, and for the kind of a wait. */
	const char *image;
	/* These are 0 or 1, and leave no padding. */
	uint32_t is_kernel;
	uint32_t is_inlined;
};

/** A function on top of the stack that called it, which has a lower number or is ODB_NONE. */
struct stack {
	uint32_t caller;
	uint32_t function;
};

/** Set the first three members and zero the rest. */
struct stacks {
	const struct profile *profile;
	struct namer *namer;
	/* Inlined calls are functions too. */
	bool shows_inlined;
	OP_SET(struct stack_function) functions;
	OP_SET(struct stack) all;

	/* By frame: where its functions are in the list, outermost first. */
	struct stack_span *frames;
	OP_ARRAY(uint32_t) frame_functions;
	/* By node: one more than its stack's number, or 0. */
	uint32_t *nodes;
	OP_ARRAY(uint32_t) path;
	op_source_frames calls;
};

/** For the first event, with inlined calls if it has stacks and the query allows. */
struct stacks stacks_of(const struct profile *profile, struct namer *namer);

void stacks_free(struct stacks *stacks);

/** Find or add the stack of one of the profile's nodes. Returns 0 or -ENOMEM. */
int stacks_find(struct stacks *stacks, uint32_t node, uint32_t *ret);

/** The name of a context's thread; of its application if a roll-up has folded the thread. */
const char *stacks_thread_name(const struct profile *profile, uint32_t context);
