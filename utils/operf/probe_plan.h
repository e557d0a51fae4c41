/* Where --trace puts its probes in each file. */
#pragma once

#include "libop/base/error.h"
#include "utils/operf/objects.h"

enum { MOST_TRACED_FUNCTIONS = 500 };

struct probe {
	/* File offsets: its own, and that of its function's start. */
	uint64_t offset;
	uint64_t function;
	bool is_entry;
	/* On an instruction that leaves the function. */
	bool is_exit;
	/* The kernel's return probe, which replaces the return address. */
	bool is_return;
};

typedef OP_ARRAY(struct probe) probe_list;

struct file_plan {
	bool is_made;
	/* It has code that walks or switches stacks, and would fail at a replaced return address.
	 */
	bool has_unwinder;
	/* In a dynamic loader: the function that it calls when its libraries change. Else 0. */
	uint64_t loader_hook;
	/* Those that match; the names are the binary's. */
	OP_ARRAY(struct op_function) functions;
	/* For processes without such code, and with it. Each is made when it is first needed. */
	probe_list probes[2];
};

struct pattern {
	char *function;
	/* NULL for any. */
	const char *file;
	bool has_matched;
};

/** Set the warner and zero the rest. */
struct probe_plan {
	struct op_warner warner;
	OP_ARRAY(struct pattern) patterns;
	/* By the number of the object. */
	OP_ARRAY(struct file_plan) files;
	size_t function_count;
};

void probe_plan_free(struct probe_plan *plan);

/** Add a list of FUNCTION[@FILE]. */
int probe_plan_add(struct probe_plan *plan, const char *list, struct op_error *error);

/** Match the functions of @object, unless that is done. */
int probe_plan_read(struct probe_plan *plan, const struct object *object, struct op_error *error);

/** The probes for an object that has been read. Their items stay in place. NULL if memory is
 *  short. */
const probe_list *probe_plan_probes(struct probe_plan *plan, const struct object *object,
				    bool with_unwinder);

/** Warn of each pattern that has matched nothing, or fail if none has matched. */
int probe_plan_conclude(const struct probe_plan *plan, struct op_error *error);
