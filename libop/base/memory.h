/* Large tables are touched at random and filled once, so with small pages they spend more time in
 * page faults and TLB misses than on their own work. */
#pragma once

#include <stddef.h>

/** Ask for huge pages behind a block from malloc(), if it is large. Returns @block. */
void *op_prefer_huge_pages(void *block, size_t size);

/* For a table that may be large: zeroed, or for the caller to fill. */
void *op_table_alloc(size_t count, size_t item_size);
void *op_scratch_alloc(size_t count, size_t item_size);
