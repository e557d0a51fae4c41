/* opimport --abi: rewrites a sample file of OProfile's in the local layout. It has a command line
 * of its own, in which -a is not --append. */
#pragma once

#include "libop/control/options.h"

/** For --help. */
extern const struct poptOption convert_options[];

/** Whether the command line has --abi or --output. */
bool convert_is_asked(char **argv);

/** Returns the exit status. */
int convert_main(const char *program, int argc, char **argv);
