/* The name that generated code had when it was sampled, from the log that the recorder saved. */
#pragma once

#include "libdb/odb_jit.h"

struct odb_jit_names;

/** Code is inherited through so many forks at most. */
enum { ODB_JIT_MOST_ANCESTORS = 16 };

/** Takes over the content of @log, and @parent, which may be NULL, whatever the result. */
int odb_jit_names_create(struct odb_jit_log *log, struct odb_jit_names *parent,
			 struct odb_jit_names **ret);

/** From the log of @id, and those of its ancestors. Errors are those of odb_jit_load(). */
int odb_jit_names_load(int images_fd, struct op_id id, struct odb_jit_names **ret,
		       struct op_error *error);

/** The same from excerpts with @excerpt's most entries between them; -EFBIG if the ancestors take
 *  more. It is good for the times that @excerpt says, and only for comparing names. */
int odb_jit_names_load_excerpt(int images_fd, struct op_id id, struct odb_jit_excerpt *excerpt,
			       struct odb_jit_names **ret);

/** Roughly the memory that it takes. */
size_t odb_jit_names_size(const struct odb_jit_names *names);

/** Accepts NULL. */
void odb_jit_names_destroy(struct odb_jit_names *names);

/** From one time up to and including another. */
struct odb_jit_span {
	uint64_t first;
	uint64_t last;
};

#define ODB_JIT_ANY_TIME ((struct odb_jit_span){ 0, UINT64_MAX })

struct odb_jit_span odb_jit_names_span(const struct odb_jit_names *names, uint32_t generation);

/** The entry of a jitdump that loaded some code, which leads to its lines. */
struct odb_jit_birth {
	/* Its place in its log, from 1 on. 0 if there is none, or it may have been several. */
	uint32_t number;
	/* That log is so many forks back. */
	uint32_t depth;
};

struct odb_jit_function {
	const char *name;
	uint64_t address;
	uint64_t size;
	struct odb_jit_birth birth;
};

/** The function at @address throughout @span. Returns -ENOENT if there is none, and -ENOTUNIQ if
 *  it may have been one of several. */
int odb_jit_names_find(const struct odb_jit_names *names, uint64_t address,
		       struct odb_jit_span span, struct odb_jit_function *ret);

/** From one address up to and including another. */
struct odb_jit_range {
	uint64_t first;
	uint64_t last;
};

/** The same for a function that has all of @range; -ERANGE if it has only the start. */
int odb_jit_names_find_range(const struct odb_jit_names *names, struct odb_jit_range range,
			     struct odb_jit_span span, struct odb_jit_function *ret);

/** A generation in which @range has the same name and birth as in @generation, or none likewise,
 *  whatever the log goes on to say of those times. It starts at @earliest or later, and as early
 *  as can be. */
uint32_t odb_jit_names_settle(const struct odb_jit_names *names, struct odb_jit_range range,
			      uint32_t generation, uint64_t earliest);
