#include "utils/opannotate/objdump.h"

#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/control/options.h"

enum { OPTION_BYTES = OP_OPTION_OWN, OPTION_NO_BYTES, OPTION_INLINES, OPTION_ALWAYS_ON };

static const struct poptOption option_table[] = {
	OP_VALUED("disassembler-options", 'M', 'M', NULL, NULL),
	OP_FLAG("source", 'S', 'S', NULL),
	OP_FLAG("line-numbers", 'l', 'l', NULL),
	OP_FLAG("inlines", 0, OPTION_INLINES, NULL),
	OP_FLAG("show-raw-insn", 0, OPTION_BYTES, NULL),
	OP_FLAG("no-show-raw-insn", 0, OPTION_NO_BYTES, NULL),
	OP_FLAG("disassemble", 'd', OPTION_ALWAYS_ON, NULL),
	OP_FLAG("disassemble-zeroes", 'z', OPTION_ALWAYS_ON, NULL),
	OP_FLAG("demangle", 'C', OPTION_ALWAYS_ON, NULL),
	OP_FLAG("wide", 'w', OPTION_ALWAYS_ON, NULL),
	POPT_TABLEEND,
};

static void take(struct objdump_options *options, int option, const char *argument)
{
	if (option == 'M')
		op_buffer_printf(&options->dialect, "%s%s", options->dialect.size ? "," : "",
				 argument);
	if (option == OPTION_BYTES || option == OPTION_NO_BYTES)
		options->shows_bytes = option == OPTION_BYTES;
	options->shows_source |= option == 'S';
	options->shows_lines |= option == 'l';
	options->shows_inlined |= option == OPTION_INLINES;
}

OP_DEFINE_CLEANUP(struct poptContext_s, poptFreeContext)

int objdump_options_parse(struct objdump_options *options, const char *text, struct op_error *error)
{
	OP_AUTO(op_freep) char *copy = strdup(text);
	OP_AUTO(op_freep) const char **words = NULL;
	int count;

	if (!copy)
		return op_fail_memory(error);
	/* Other commas are within the argument of -M. */
	for (char *comma; (comma = strstr(copy, ",-"));)
		*comma = ' ';

	int option = poptParseArgvString(copy, &count, &words);

	if (option)
		return op_fail(error, -EINVAL, "--objdump-params: %s", poptStrerror(option));

	OP_AUTO(poptFreeContextp)
	poptContext popt =
		poptGetContext(NULL, count, words, option_table, POPT_CONTEXT_KEEP_FIRST);

	if (!popt)
		return op_fail_memory(error);
	while ((option = poptGetNextOpt(popt)) > 0) {
		OP_AUTO(op_freep) char *argument = poptGetOptArg(popt);

		take(options, option, argument);
	}
	if (option < -1 || poptPeekArg(popt))
		return op_fail(error, -EINVAL,
			       "--objdump-params: '%s' is none of -M OPTIONS, -S, -l, --inlines, "
			       "--show-raw-insn; objdump itself is not run",
			       option < -1 ? poptBadOption(popt, POPT_BADOPTION_NOALIAS)
					   : poptPeekArg(popt));
	return options->dialect.failed ? op_fail_memory(error) : 0;
}
