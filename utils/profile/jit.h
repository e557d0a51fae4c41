/* The name that generated code had when it was sampled, from the log that the recorder saved. */
#pragma once

#include "libdb/odb_jit.h"

struct jit_names;

/** Takes over the content of @log, and @parent, which may be NULL, whatever the result. */
int jit_names_create(struct odb_jit_log *log, struct jit_names *parent, struct jit_names **ret);

/** From the log of @id, and those of its ancestors. Errors are those of odb_jit_load(). */
int jit_names_load(int images_fd, struct op_id id, struct jit_names **ret, struct op_error *error);

/** Accepts NULL. */
void jit_names_destroy(struct jit_names *names);

/** From one time up to and including another. */
struct jit_span {
	uint64_t first;
	uint64_t last;
};

#define JIT_ANY_TIME ((struct jit_span){ 0, UINT64_MAX })

struct jit_span jit_names_span(const struct jit_names *names, uint32_t generation);

struct jit_function {
	const char *name;
	uint64_t address;
	uint64_t size;
};

/** The function at @address throughout @span. Returns -ENOENT if there is none, and -ENOTUNIQ if
 *  it may have been one of several. */
int jit_names_find(const struct jit_names *names, uint64_t address, struct jit_span span,
		   struct jit_function *ret);
