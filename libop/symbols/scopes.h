/* The functions, inlined calls, namespaces and classes of one unit, found in a single walk. */
#pragma once

#include "libop/symbols/eh_frame.h"
#include "libop/symbols/split.h"

struct op_scope {
	Dwarf_Die die;
	/* The owner's, for the name that it has worked out. */
	const char *name;
	int tag;
	/* How far back the scope around this one is, or 0, and how many lie within this one. */
	uint32_t outer;
	uint32_t inner;
	/* The code of an inlined call. */
	uint32_t first_range;
	uint32_t range_count;
};

struct op_scope_range {
	uint64_t start;
	uint64_t end;
};

/** All zeros is an empty one. */
struct op_scopes {
	/* In the order of the file. */
	OP_ARRAY(struct op_scope) list;
	OP_ARRAY(struct op_scope_range) ranges;
	struct op_spans functions;
};

/** What tells a unit's code from what the linker discarded. */
struct op_scopes_code {
	const struct op_object *object;
	/* NULL for an ordinary unit. */
	const struct op_split *split;
	/* gold leaves a discarded function at its offset in its section, where other code may be.
	 * So below this address, a function must not contradict the unwind information. */
	uint64_t suspect_end;
	const struct op_extents *extents;
};

/** Walk the unit at @root. Returns 0, or -ENOMEM with @scopes empty. */
int op_scopes_read(struct op_scopes *scopes, Dwarf_Die *root, const struct op_scopes_code *code);

void op_scopes_free(struct op_scopes *scopes);

/** The innermost inlined call or function at @address, or NULL. */
struct op_scope *op_scopes_at(const struct op_scopes *scopes, uint64_t address);

/** The scope that @die is, or NULL. */
struct op_scope *op_scopes_get(const struct op_scopes *scopes, const Dwarf_Die *die);

static inline struct op_scope *op_scope_outer(struct op_scope *scope)
{
	return scope->outer ? scope - scope->outer : NULL;
}
