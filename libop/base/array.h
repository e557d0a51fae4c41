/* Growable arrays. All zeros is an empty array; growing moves the items. */
#pragma once

#include <stdbool.h>
#include <stddef.h>
#include <stdlib.h>

#define OP_ARRAY(type)                                                                             \
	struct {                                                                                   \
		__typeof__(type) *items;                                                           \
		size_t count;                                                                      \
		size_t capacity;                                                                   \
	}

/** The untyped part of op_array_reserve(); @items is the address of the array's pointer. */
bool op_array_grow(void *items, size_t *capacity, size_t wanted, size_t item_size);

/** Make room for @extra more items. Yields false, with the array unchanged, if memory is short. */
#define op_array_reserve(array, extra)                                                             \
	((array)->count + (extra) <= (array)->capacity ||                                          \
	 op_array_grow(&(array)->items, &(array)->capacity, (array)->count + (extra),              \
		       sizeof(__typeof__(*(array)->items))))

/** Append a value. Yields false if memory is short. */
#define op_array_push(array, ...)                                                                  \
	(op_array_reserve(array, 1) && ((array)->items[(array)->count++] = (__VA_ARGS__), true))

#define op_array_free(array)                                                                       \
	(free((array)->items), (array)->items = NULL, (array)->count = (array)->capacity = 0)

#define op_array_sort(array, compare)                                                              \
	((array)->count > 1 ? qsort((array)->items, (array)->count,                                \
				    sizeof(__typeof__(*(array)->items)), compare)                  \
			    : (void)0)

#define OP_FOR_EACH(item, array)                                                                   \
	for (__typeof__(*(array)->items) *item = (array)->items;                                   \
	     (item) && (item) < (array)->items + (array)->count; (item)++)

/** -1, 0 or 1, for comparison functions. */
#define OP_COMPARE(a, b) (((a) > (b)) - ((a) < (b)))
