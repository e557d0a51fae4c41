/* The kinds of server that opship sends to, one file each. */
#pragma once

#include "utils/opship/batch.h"
#include "utils/opship/cursor.h"
#include "utils/opship/settings.h"

enum delivery {
	DELIVERED,
	/* It did not arrive, or it does no harm if it arrives again. */
	DELIVERY_FAILED,
	/* It will never be accepted, or it may have been and would count twice. */
	DELIVERY_GIVEN_UP,
};

struct destination {
	const char *name;
	/* Why this build lacks it, or NULL. */
	const char *missing;
	/* It takes nothing older; 0 for no limit. */
	uint64_t longest_age;
	/* The server counts a request once, however often it comes. */
	bool bears_resends;
	/* Add the requests for a named @batch to the outbox. Returns 0 or -errno. */
	int (*pack)(const struct settings *settings, const struct batch *batch,
		    struct cursor *cursor);
	/* Fills @error unless it was delivered. */
	enum delivery (*send)(const struct settings *settings, struct http *http,
			      struct parcel parcel, struct op_error *error);
};

extern const struct destination to_clickhouse, to_pyroscope;

/** opsight.sql, with a NUL. */
extern const char clickhouse_schema[];
