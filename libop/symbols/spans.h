/* Address ranges that may nest, each with a number. All zeros is an empty set. */
#pragma once

#include <stdint.h>

#include "libop/base/array.h"

struct op_span {
	uint64_t start;
	uint32_t size;
	uint32_t value;
};

struct op_spans {
	OP_ARRAY(struct op_span) list;
	/* For each span, how far back the one around it is, or 0. */
	uint32_t *outer;
};

void op_spans_free(struct op_spans *spans);

/** Returns 0 or -ENOMEM. A range of 4 GiB or more is no code, and is left out. */
int op_spans_add(struct op_spans *spans, uint64_t start, uint64_t size, size_t value);

/** Whether the value @a is better than @b, for one and the same range. */
typedef bool op_prefer_fn(const void *context, uint32_t a, uint32_t b);

/** Sort, and keep one span per start: the widest, then the one that @prefer picks, which may be
 *  NULL, then the first. Call it once, before any search. Returns 0, or -ENOMEM with none left. */
int op_spans_finish(struct op_spans *spans, op_prefer_fn *prefer, const void *context);

/** The innermost span that covers @address, or NULL. */
const struct op_span *op_spans_find(const struct op_spans *spans, uint64_t address);

/** The last span that starts at or before @address, or NULL. */
const struct op_span *op_spans_before(const struct op_spans *spans, uint64_t address);

/** The first start after @address, or UINT64_MAX. */
uint64_t op_spans_next(const struct op_spans *spans, uint64_t address);
