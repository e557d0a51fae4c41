/* What a store has to offer: the times and sizes of its slices and roll-ups, in all its sessions,
 * found without reading their samples. */
#pragma once

#include "libop/base/array.h"
#include "utils/profile/when.h"

struct stock_piece {
	struct when_range time;
	uint64_t bytes;
	bool is_current;
};

/** In order of their ends. All zeros is empty. */
typedef OP_ARRAY(struct stock_piece) stock;

void stock_free(stock *pieces);

/** Replace @pieces. What cannot be read is left out. Returns 0 or -ENOMEM. */
int stock_take(stock *pieces, const char *session_dir);
