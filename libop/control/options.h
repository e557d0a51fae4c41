/* What the command lines of all our programs have in common. */
#pragma once

#include <popt.h>
#include <stdbool.h>
#include <stdio.h>

#include "libop/base/error.h"

#define OP_SERVICE_SESSION_DIR "/var/lib/oprofile"
#define OP_LOCAL_SESSION_DIR "oprofile_data"

/** Values for options without a letter. A command's own start at OP_OPTION_OWN. */
enum {
	OP_OPTION_HELP = 0x100,
	OP_OPTION_USAGE,
	OP_OPTION_VERSION,
	OP_OPTION_SETTING = 0x200,
	OP_OPTION_RETIRED = 0x280,
	OP_OPTION_OWN = 0x300,
};

/** Rows of a popt table, whose options are all handed to op_command.take() by @value. */
#define OP_FLAG(name, letter, value, help)                                                         \
	{                                                                                          \
		name, letter, POPT_ARG_NONE, NULL, value, help, NULL                               \
	}
#define OP_VALUED(name, letter, value, argument, help)                                             \
	{                                                                                          \
		name, letter, POPT_ARG_STRING, NULL, value, help, argument                         \
	}
#define OP_GROUP(table, title)                                                                     \
	{                                                                                          \
		NULL, 0, POPT_ARG_INCLUDE_TABLE, (void *)(table), 0, title, NULL                   \
	}

struct op_command {
	const char *name;
	/* What follows the name in --help. */
	const char *synopsis;
	const struct poptOption *options;
	enum op_operands {
		OP_NO_OPERANDS,
		OP_OPERANDS,
		/* The first operand ends our options: the rest is another program's. */
		OP_OPERANDS_ARE_COMMAND,
	} operands;
	/* @argument is NULL for a flag, and stays valid until op_options_free(). */
	int (*take)(void *context, int option, const char *argument, struct op_error *error);
	void *context;
};

struct op_options {
	/* Ends with NULL. */
	const char **operands;
	/* --help, --usage or --version was answered, and there is nothing else to do. */
	bool answered;
	struct op_options_memory *memory;
};

/** The first thing that a program does. Parses into the zeroed @options, which the caller frees
 *  whatever the result. */
int op_options_parse(const struct op_command *command, int argc, char **argv, FILE *help,
		     struct op_options *options, struct op_error *error);

void op_options_free(struct op_options *options);

/** The exit status for a program's result, after printing the error or flushing the output. */
int op_exit_status(const char *program, int result, const struct op_error *error);

/** For a program to pass to libraries: prints their warnings on stderr under its name. */
struct op_warner op_terminal_warner(const char *program);
