/* The function table that a Go program keeps for its own stack traces, and so has even when it is
 * stripped. The layouts are those of Go 1.16, 1.18 and 1.20 onwards. */
#pragma once

#include "libop/symbols/binary.h"
#include "libop/symbols/object.h"

/** All zeros is an empty one. */
struct op_go {
	uint32_t magic;
	uint64_t count;
	/* What the starts of functions count from, and their width. */
	uint64_t text;
	size_t start_size;
	uint64_t instruction_size;
	struct op_cursor names;
	struct op_cursor units;
	struct op_cursor files;
	struct op_cursor values;
	struct op_cursor functions;
};

/** Find the table of @object. It is empty unless that is a Go program. */
struct op_go op_go_find(const struct op_object *object);

/** The function around @address, with an address in place of its offset. */
bool op_go_function(const struct op_go *go, uint64_t address, struct op_function *ret);

/** The first start after @address, or UINT64_MAX. */
uint64_t op_go_next(const struct op_go *go, uint64_t address);

/** The file and line at @address. In an inlined call they are the callee's, and the function is
 *  left unknown. */
bool op_go_line(const struct op_go *go, uint64_t address, struct op_source_frame *ret);
