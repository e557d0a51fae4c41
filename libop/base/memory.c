#include "libop/base/memory.h"

#include <stdint.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

enum { HUGE_PAGE = 2 << 20 };

void *op_prefer_huge_pages(void *block, size_t size)
{
	if (block && size >= HUGE_PAGE) {
		size_t into_page = (uintptr_t)block % (size_t)getpagesize();

		madvise((char *)block - into_page, into_page + size, MADV_HUGEPAGE);
	}
	return block;
}

void *op_table_alloc(size_t count, size_t item_size)
{
	return op_prefer_huge_pages(calloc(count, item_size), count * item_size);
}

void *op_scratch_alloc(size_t count, size_t item_size)
{
	return op_prefer_huge_pages(reallocarray(NULL, count, item_size), count * item_size);
}
