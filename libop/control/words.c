#include "libop/control/words.h"

#include <stdarg.h>
#include <string.h>

#include "libop/base/cleanup.h"

const char *op_word_if_named(const char *word, const char *name)
{
	size_t length = strlen(name);

	return !strncmp(word, name, length) && word[length] == '=' ? word + length + 1 : NULL;
}

const char *op_word_value(struct op_cursor words, const char *name)
{
	const char *value = NULL;

	while (words.left && !value)
		value = op_word_if_named(op_cursor_string(&words), name);
	return value;
}

void op_word_add(struct op_buffer *words, const char *name, const char *format, ...)
{
	OP_AUTO(op_freep) char *value = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&value, format, arguments) < 0) {
		value = NULL;
		words->failed = true;
	}
	va_end(arguments);
	op_buffer_printf(words, "%s=", name);
	op_buffer_add_string(words, value ? value : "");
}
