/* The kernel's own list of its symbols. */
#pragma once

#include <stdio.h>

#include "libop/base/symtab.h"

/** The functions of one kernel image. */
struct op_kallsyms_request {
	/* NULL for the kernel itself. */
	const char *module;
	/* Offsets count from here. */
	uint64_t start;
	/* A module's; no symbol reaches beyond it. */
	uint64_t size;
	/* Borrows the next functions as a finished table, and returns 0 or -errno. The kernel's own
	 * come in batches that fit the CPU's cache, in order. */
	int (*take)(void *context, const struct op_symtab *batch);
	void *context;
};

/** Serve all @requests in one pass over @file, since the kernel is slow to produce it. */
int op_kallsyms_read(FILE *file, const struct op_kallsyms_request *requests, size_t count);

/** 0 if there is no such symbol, or if addresses are hidden from us. */
uint64_t op_kallsyms_address(FILE *file, const char *name);

static inline uint64_t op_kallsyms_text_start(FILE *file)
{
	return op_kallsyms_address(file, "_stext");
}
