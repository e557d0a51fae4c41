/* libopagent: how a JIT tells the profiler the names and source lines of its code. See opagent(3).
 *
 * Any thread may call these functions, but no signal handler. They copy what they need. On failure
 * they return -1 or NULL, and set errno. */
#ifndef OPAGENT_H
#define OPAGENT_H

#include <stddef.h>
#include <stdint.h>
#include <sys/types.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef void *op_agent_t;

/** The source of the code from @vma up to the next higher one, or to the function's end. */
struct debug_line_info {
	unsigned long vma;
	unsigned int lineno;
	/* NULL or empty for code that has no source. */
	const char *filename;
};

/** It makes no difference whether a profiler is running, or starts later. */
op_agent_t op_open_agent(void);

/** The code keeps its names. */
int op_close_agent(op_agent_t agent);

/** From now on the @size bytes at @vma are the function @name. @code is not read. */
int op_write_native_code(op_agent_t agent, const char *name, uint64_t vma, const void *code,
			 unsigned int size);

/** Give lines to the function that has the lowest of their addresses, or will have it next. */
int op_write_debug_line_info(op_agent_t agent, const void *code, size_t count,
			     const struct debug_line_info *lines);

/** The function that starts at @vma is gone. */
int op_unload_native_code(op_agent_t agent, uint64_t vma);

/** The version of this interface: 1.0. */
int op_major_version(void);
int op_minor_version(void);

#ifdef __cplusplus
}
#endif

#endif
