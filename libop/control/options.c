#include "libop/control/options.h"

#include <fcntl.h>

#include "libop/base/array.h"
#include "libop/base/cleanup.h"
#include "libop/base/text.h"

struct op_options_memory {
	poptContext popt;
	struct poptOption table[3];
	OP_ARRAY(char *) arguments;
	const char *no_operands;
};

static const struct poptOption help_options[] = {
	OP_FLAG("help", '?', OP_OPTION_HELP, "show this help"),
	OP_FLAG("usage", 0, OP_OPTION_USAGE, "show the options in brief"),
	OP_FLAG("version", 'v', OP_OPTION_VERSION, "show the version"),
	POPT_TABLEEND,
};

static bool answer(const struct op_command *command, poptContext popt, int option, FILE *help)
{
	if (option == OP_OPTION_HELP)
		poptPrintHelp(popt, help, 0);
	else if (option == OP_OPTION_USAGE)
		poptPrintUsage(popt, help, 0);
	else if (option == OP_OPTION_VERSION)
		fprintf(help, "%s (" PACKAGE_NAME ") " PACKAGE_VERSION "\n", command->name);
	else
		return false;
	return true;
}

/* If one of them were closed, a sample file could get its number and our messages. These stand-ins
 * fail like a closed descriptor when written to, and no command that we start inherits them. */
static void occupy_standard_descriptors(void)
{
	int fd;

	do
		fd = open("/dev/null", O_RDONLY | O_CLOEXEC);
	while (fd >= 0 && fd <= STDERR_FILENO);
	op_closep(&fd);
}

int op_options_parse(const struct op_command *command, int argc, char **argv, FILE *help,
		     struct op_options *options, struct op_error *error)
{
	struct op_options_memory *memory = options->memory = calloc(1, sizeof(*memory));
	unsigned flags =
		command->operands == OP_OPERANDS_ARE_COMMAND ? POPT_CONTEXT_POSIXMEHARDER : 0;
	int option;

	occupy_standard_descriptors();
	if (!memory)
		return op_fail_memory(error);
	memory->table[0] = (struct poptOption)OP_GROUP(command->options, NULL);
	memory->table[1] = (struct poptOption)OP_GROUP(help_options, "Help:");
	memory->popt = poptGetContext(command->name, argc, (void *)argv, memory->table, flags);
	if (!memory->popt)
		return op_fail_memory(error);
	poptSetOtherOptionHelp(memory->popt, command->synopsis);
	while ((option = poptGetNextOpt(memory->popt)) > 0) {
		char *argument = poptGetOptArg(memory->popt);

		if (argument && !op_array_push(&memory->arguments, argument)) {
			free(argument);
			return op_fail_memory(error);
		}
		options->answered = answer(command, memory->popt, option, help);
		if (options->answered)
			return 0;

		int err = command->take(command->context, option, argument, error);

		if (err)
			return err;
	}
	if (option < -1)
		return op_fail(error, -EINVAL, "%s: %s; see %s --help",
			       poptBadOption(memory->popt, POPT_BADOPTION_NOALIAS),
			       poptStrerror(option), command->name);
	options->operands = poptGetArgs(memory->popt);
	if (!options->operands)
		options->operands = &memory->no_operands;
	if (*options->operands && command->operands == OP_NO_OPERANDS)
		return op_fail(error, -EINVAL, "unexpected argument '%s'; see %s --help",
			       *options->operands, command->name);
	return 0;
}

void op_options_free(struct op_options *options)
{
	if (!options->memory)
		return;
	OP_FOR_EACH (argument, &options->memory->arguments)
		free(*argument);
	op_array_free(&options->memory->arguments);
	poptFreeContext(options->memory->popt);
	free(options->memory);
}

int op_exit_status(const char *program, int result, const struct op_error *error)
{
	if (result < 0)
		op_text_say(stderr, program, "%s", error->message);
	else if (fflush(stdout) || ferror(stdout))
		op_text_say(stderr, program, "cannot write the output: %m");
	else
		return result;
	return EXIT_FAILURE;
}

static void print_warning(void *program, const char *message)
{
	op_text_say(stderr, program, "warning: %s", message);
}

struct op_warner op_terminal_warner(const char *program)
{
	return (struct op_warner){ print_warning, (void *)program };
}
