/* Functions return 0 or -errno. Those whose failure a user must understand also fill an op_error;
 * only a program's main prints it. */
#pragma once

#include <errno.h>

#define OP_PRINTF(format_at, first_at) __attribute__((format(printf, format_at, first_at)))

struct op_error {
	char message[1024];
};

/** Set the message, followed by the text for @code unless that is 0. Keeps errno. */
OP_PRINTF(3, 4) void op_error_set(struct op_error *error, int code, const char *format, ...);

/** Put "CONTEXT: " before the message. */
OP_PRINTF(2, 3) void op_error_prefix(struct op_error *error, const char *format, ...);

/** -errno, and never 0. */
static inline int op_errno(void)
{
	int code = -errno;

	return code < 0 ? code : -EIO;
}

/** Set the message and yield @code. */
#define op_fail(error, code, ...) (op_error_set(error, 0, __VA_ARGS__), (code))

/** The same, with the system's text for @code after the message. */
#define op_fail_system(error, code, ...)                                                           \
	({                                                                                         \
		int code_ = (code);                                                                \
		op_error_set(error, code_, __VA_ARGS__);                                           \
		code_;                                                                             \
	})

#define op_fail_memory(error) op_fail(error, -ENOMEM, "out of memory")

/** Where a library reports a problem that it has worked around. All zeros is nowhere. */
struct op_warner {
	void (*warn)(void *context, const char *message);
	void *context;
};

OP_PRINTF(2, 3) void op_warn(const struct op_warner *warner, const char *format, ...);
