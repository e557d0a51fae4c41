#include "libop/base/error.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

static void append(struct op_error *error, const char *text)
{
	size_t length = strlen(error->message);

	snprintf(error->message + length, sizeof(error->message) - length, ": %s", text);
}

void op_error_set(struct op_error *error, int code, const char *format, ...)
{
	int saved_errno = errno;
	va_list arguments;
	char reason[128];

	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
	if (code)
		append(error, strerror_r(-code, reason, sizeof(reason)));
	errno = saved_errno;
}

void op_error_prefix(struct op_error *error, const char *format, ...)
{
	struct op_error cause = *error;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(error->message, sizeof(error->message), format, arguments);
	va_end(arguments);
	append(error, cause.message);
}

void op_warn(const struct op_warner *warner, const char *format, ...)
{
	struct op_error text;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(text.message, sizeof(text.message), format, arguments);
	va_end(arguments);
	if (warner->warn)
		warner->warn(warner->context, text.message);
}
