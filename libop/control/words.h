/* Words: NUL-terminated "name=value" strings, end to end. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

/** The value of @word if it is "@name=VALUE", or NULL. */
const char *op_word_if_named(const char *word, const char *name);

/** The value of the first word that is "@name=VALUE", or NULL. */
const char *op_word_value(struct op_cursor words, const char *name);

OP_PRINTF(3, 4)
void op_word_add(struct op_buffer *words, const char *name, const char *format, ...);

static inline struct op_cursor op_words_of(const struct op_buffer *words)
{
	return op_cursor_over(words->data, words->size);
}
