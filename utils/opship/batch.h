/* Slices that are shipped together. */
#pragma once

#include "utils/profile/named.h"

struct batch_slice {
	struct odb_samples samples;
	/* Slices just before it that will never be sent. */
	uint64_t missed;
	/* The rest is set by naming. The id is the same for every send of the slice. */
	uint64_t id;
	/* By frame. */
	OP_ARRAY(const struct named_frame *) names;
};

/** All zeros is empty. */
struct batch {
	OP_ARRAY(struct batch_slice) slices;
	/* Once they are named. */
	struct named_frames names;
};

void batch_free(struct batch *batch);

struct naming {
	/* The store's images/, or -1. */
	int images_fd;
	bool without_inlined;
	struct op_warner warner;
};

/** Replace addresses by names, and add up what is then equal. Only stacks, leaves and totals stay,
 *  and no command lines. Returns 0 or -ENOMEM. */
int batch_name(struct batch *batch, const struct naming *naming);
