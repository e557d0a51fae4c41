#include "libop/symbols/eh_frame.h"

#include <errno.h>

enum { INDEX_ENTRY_SIZE = 8 };

int op_extents_init(struct op_extents *extents, const struct op_object *object)
{
	struct op_cie cie = { 0 };
	struct op_fde function;

	*extents = (struct op_extents){ .cfi = op_cfi_of(object) };
	extents->index = op_cfi_index(object, &extents->index_address);
	if (extents->index.left)
		return 0;
	for (uint64_t at = 0; op_cfi_next(&extents->cfi, &at, &cie, &function);) {
		if (function.size &&
		    op_spans_add(&extents->spans, function.start, function.size, 0)) {
			op_extents_free(extents);
			return -ENOMEM;
		}
	}
	return op_spans_finish(&extents->spans, NULL, NULL);
}

void op_extents_free(struct op_extents *extents)
{
	op_spans_free(&extents->spans);
}

/* Column 0 is where the function starts, and column 1 where its entry is. */
static uint64_t indexed(const struct op_extents *extents, size_t row, size_t column)
{
	return extents->index_address +
	       (uint64_t)(int32_t)op_field_at(extents->index, row * INDEX_ENTRY_SIZE + column * 4,
					      4);
}

static size_t count_up_to(const struct op_extents *extents, uint64_t address)
{
	size_t low = 0;
	size_t high = extents->index.left / INDEX_ENTRY_SIZE;

	while (low < high) {
		size_t middle = low + (high - low) / 2;

		if (indexed(extents, middle, 0) <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

struct op_span op_extents_before(const struct op_extents *extents, uint64_t address)
{
	const struct op_span *own = op_spans_before(&extents->spans, address);
	size_t count = count_up_to(extents, address);
	uint64_t at = count ? indexed(extents, count - 1, 1) - extents->cfi.address : 0;
	struct op_cie cie = { 0 };
	struct op_fde function;

	if (count && op_cfi_next(&extents->cfi, &at, &cie, &function) &&
	    function.start == indexed(extents, count - 1, 0))
		return (struct op_span){ function.start, function.size, 0 };
	return own ? *own : (struct op_span){ 0 };
}

uint64_t op_extents_next(const struct op_extents *extents, uint64_t address)
{
	size_t count = count_up_to(extents, address);

	return count < extents->index.left / INDEX_ENTRY_SIZE
		       ? indexed(extents, count, 0)
		       : op_spans_next(&extents->spans, address);
}
