/* The reader for fleets. The engine filters and adds up; a profile gets the sums. */
#pragma once

#include "utils/fleet/http.h"
#include "utils/profile/groups.h"
#include "utils/profile/named.h"

/** All zeros is no fleet. */
struct fleet {
	struct http_server server;
	/* Do without the shards that cannot be reached. */
	bool allows_partial;
	/* Those of the profile that was loaded, which they must outlive. */
	struct named_frames names;
};

/** As profile_load(). What neither the query nor the report's @keys need is not fetched. */
int fleet_load(struct fleet *fleet, struct profile *profile, const struct group_keys *keys,
	       struct op_warner warner, struct op_error *error);
