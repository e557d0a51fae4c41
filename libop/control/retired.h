/* OProfile's options and daemonrc keys for things that no longer exist. */
#pragma once

#include <popt.h>

#include "libop/base/error.h"

enum op_retired_owner { OP_OF_OPCONTROL = 1, OP_OF_OPROFILED = 2, OP_OF_OPERF = 4 };

/** Room for op_retired_options(). */
enum { OP_RETIRED_OPTIONS = 16 };

/** Fill a popt table with one program's. */
void op_retired_options(struct poptOption options[OP_RETIRED_OPTIONS], enum op_retired_owner owner);

/** If @option is from that table, say what happens instead and return 1, or fail if to ignore it
 *  would mislead. Returns 0 for any other. */
int op_retired_take(int option, const char *argument, struct op_warner warner,
		    struct op_error *error);

/** What to say of such a key, spelt like an option; NULL if it is none. */
const char *op_retired_key(const char *name);
