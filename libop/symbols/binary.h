/* The functions of an ELF file, by file offset. Links libbfd, so only report tools use it. */
#pragma once

#include "libop/base/symtab.h"

struct op_code_section {
	uint64_t offset;
	uint64_t size;
	uint64_t address;
};

/** All zeros is a binary without symbols. */
struct op_binary {
	struct op_symtab functions;
	/* Every function that has unwind information, named or not. */
	struct op_symtab ranges;
	OP_ARRAY(struct op_code_section) sections;
};

/** Fill the empty @binary, which the caller frees whatever the result. @fd stays open; @path
 *  only leads to a debug file. Returns -ENOEXEC if the file is not ELF. */
int op_binary_read(int fd, const char *path, struct op_binary *binary);

void op_binary_free(struct op_binary *binary);

/** The link-time address of the code at @offset; outside the code, @offset itself. */
uint64_t op_binary_address(const struct op_binary *binary, uint64_t offset);

/** A C++ or Rust name in its source form, to be freed; NULL if @name is not mangled. */
char *op_demangle(const char *name);
