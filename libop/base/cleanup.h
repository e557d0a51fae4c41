/* Scope-bound resources, so that an error path is a plain return. */
#pragma once

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#define OP_AUTO(fn) __attribute__((cleanup(fn), unused))
#define OP_COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))

/** Define destroy##p for OP_AUTO, given a destructor that accepts NULL. */
#define OP_DEFINE_CLEANUP(type, destroy)                                                           \
	static inline void destroy##p(__typeof__(type) **object)                                   \
	{                                                                                          \
		destroy(*object);                                                                  \
	}

/** Hand a pointer out of its OP_AUTO variable. */
#define OP_TAKE(pointer)                                                                           \
	({                                                                                         \
		__typeof__(pointer) taken_ = (pointer);                                            \
		(pointer) = NULL;                                                                  \
		taken_;                                                                            \
	})

static inline int op_take_fd(int *fd)
{
	int taken = *fd;

	*fd = -1;
	return taken;
}

static inline void op_closep(int *fd)
{
	if (*fd >= 0)
		close(op_take_fd(fd));
}

static inline void op_freep(void *pointer)
{
	free(*(void **)pointer);
}

static inline void op_fclosep(FILE **file)
{
	if (*file)
		fclose(*file);
}

static inline void op_closedirp(DIR **dir)
{
	if (*dir)
		closedir(*dir);
}
