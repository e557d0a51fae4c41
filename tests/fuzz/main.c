/* libFuzzer leaves flags with two dashes to us:
 *   --list         print the targets' names
 *   --target=NAME  fuzz that one
 *   --seeds        instead, write its seeds to the working directory */
#include "daemon/opd_parser.h"
#include "tests/fuzz/fuzz.h"

int LLVMFuzzerInitialize(int *argc, char ***argv);
int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

static const struct fuzz_target *const lists[] = {
	record_targets, elf_targets,	 proc_targets,	   jit_targets,	    symbols_targets,
	unwind_targets, session_targets, store_targets,	   command_targets, import_targets,
	trace_targets,	event_targets,	 oprofile_targets, serve_targets,   fleet_targets
};

/* libFuzzer passes no context. */
static const struct fuzz_target *chosen;

static const char *flag_value(char **argv, const char *flag)
{
	for (; *argv; argv++)
		if (!strncmp(*argv, flag, strlen(flag)))
			return *argv + strlen(flag);
	return NULL;
}

int LLVMFuzzerInitialize(int *argc, char ***argv)
{
	const char *name = flag_value(*argv, "--target=");
	bool lists_them = flag_value(*argv, "--list");

	if (*argc == 1 && **argv && !strcmp(**argv, OPD_PARSER_NAME))
		fuzz_echo_parser();
	/* A made-up build id is nothing to ask a server about. */
	unsetenv("DEBUGINFOD_URLS");
	for (size_t i = 0; i < OP_COUNT_OF(lists); i++) {
		for (const struct fuzz_target *target = lists[i]; target->name; target++) {
			if (lists_them)
				puts(target->name);
			if (name && !strcmp(name, target->name))
				chosen = target;
		}
	}
	if (lists_them)
		exit(EXIT_SUCCESS);
	if (!chosen) {
		fputs("give --target=NAME, with a name from --list\n", stderr);
		exit(EXIT_FAILURE);
	}
	if (!flag_value(*argv, "--seeds"))
		return 0;
	if (chosen->make_seeds)
		chosen->make_seeds();
	exit(EXIT_SUCCESS);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	chosen->run(op_cursor_over(data, size));
	return 0;
}
