/* Settings whose value is a list of words, each of which stands for some bits. */
#pragma once

#include "libop/base/buffer.h"

/** A table of these ends with a NULL name. Only those before the first without flags are written.
 */
struct op_flag_name {
	const char *name;
	unsigned flags;
};

/** May change @list. */
int op_flags_parse(char *list, const struct op_flag_name *names, unsigned *ret,
		   struct op_error *error);

void op_flags_write(unsigned flags, const struct op_flag_name *names, struct op_buffer *out);

/** Yes or no, in their usual spellings. May change @text. */
int op_parse_answer(char *text, bool *ret, struct op_error *error);

/** The same for a single word. Returns 1, 0 or -errno. */
int op_parse_switch(const char *text, struct op_error *error);

/** Whether @word is, in any case, one of @words, which end with NULL. */
bool op_is_among(const char *word, const char *const *words);

#define OP_IS_AMONG(word, ...) op_is_among(word, (const char *const[]){ __VA_ARGS__, NULL })
