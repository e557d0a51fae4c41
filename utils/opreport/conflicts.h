/* Which of opreport's options go together. */
#pragma once

#include "utils/opreport/arguments.h"

/** For the options as they were given. */
int conflicts_check(const struct arguments *arguments, struct op_error *error);

/** After arguments_parse(), if the specification has two sides. */
int conflicts_check_comparison(const struct arguments *arguments, struct op_error *error);

/** Those of --from. */
int conflicts_check_fleet(const struct arguments *arguments, struct op_error *error);
