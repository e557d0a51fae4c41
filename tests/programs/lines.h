/* The part of lines.c that is inlined from another file. */
#include <sys/mman.h>

#include "work.h"

INLINED void poke(char *page)
{
	*(volatile char *)page = 0x11; /* in the header */
	madvise(page, 1, MADV_DONTNEED);
}
