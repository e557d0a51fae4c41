#include "libop/control/flags.h"

#include <strings.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"

int op_flags_parse(char *list, const struct op_flag_name *names, unsigned *ret,
		   struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer choices = { 0 };

	*ret = 0;
	for (const char *item; (item = op_next_item(&list));) {
		const struct op_flag_name *name = names;

		while (name->name && strcasecmp(name->name, item) != 0)
			name++;
		if (name->name) {
			*ret |= name->flags;
			continue;
		}
		for (name = names; name->name; name++)
			op_buffer_printf(&choices, "%s%s", name == names ? "" : ", ", name->name);
		return op_fail(error, -EINVAL, "'%s' is none of %s", item,
			       op_buffer_text(&choices));
	}
	return 0;
}

void op_flags_write(unsigned flags, const struct op_flag_name *names, struct op_buffer *out)
{
	const char *comma = "";

	for (; names->flags; names++) {
		if ((flags & names->flags) == names->flags) {
			op_buffer_printf(out, "%s%s", comma, names->name);
			comma = ",";
		}
	}
	if (!flags)
		op_buffer_printf(out, "none");
}

int op_parse_answer(char *text, bool *ret, struct op_error *error)
{
	/* An option without its argument says "all". */
	static const struct op_flag_name answers[] = {
		{ "yes", 1 },	{ "no", 0 }, { "on", 1 }, { "off", 0 }, { "true", 1 },
		{ "false", 0 }, { "1", 1 },  { "0", 0 },  { "all", 1 }, { NULL, 0 },
	};
	unsigned answer;
	int err = op_flags_parse(text, answers, &answer, error);

	*ret = answer;
	return err;
}

bool op_is_among(const char *word, const char *const *words)
{
	while (*words && strcasecmp(*words, word) != 0)
		words++;
	return *words;
}

int op_parse_switch(const char *text, struct op_error *error)
{
	if (OP_IS_AMONG(text, "1", "yes", "true", "on"))
		return 1;
	if (OP_IS_AMONG(text, "0", "no", "false", "off"))
		return 0;
	return op_fail(error, -EINVAL, "'%s' is neither 1 nor 0", text);
}
