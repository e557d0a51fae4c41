/* Statements for ClickHouse, over its HTTP interface. */
#pragma once

#include "utils/fleet/http.h"
#include "utils/fleet/tables.h"

struct engine {
	struct http *http;
	/* Otherwise a shard that cannot be reached is the error -EHOSTUNREACH. */
	bool skips_shards;
};

/** Pass on the reader's columns of "@table @rest", grouped by those that are no aggregates. Its
 *  numbers are all COLUMN_NUMBER. */
int engine_select(const struct engine *engine, const char *table, const char *rest,
		  const struct row_reader *reader, struct op_error *error);

/** Returns only once the shard has the rows, which are compressed with gzip. */
int engine_insert(const struct engine *engine, const struct fleet_table *table,
		  struct op_cursor rows, struct op_error *error);
