/* Every field of every record of perf.data, as a line of JSON each. opimport(1) has the keys. */
#pragma once

#include <stdio.h>

#include "libop/perf/data/reader.h"

int dump_records(struct op_data *data, FILE *out, struct op_error *error);
