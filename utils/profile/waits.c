#include "utils/profile/waits.h"

#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"

enum { LARGEST_COUNT = 99999999 };

/* Nearly every wait goes through the same few functions there. */
static bool is_c_library(const struct odb_image *image)
{
	static const char *const starts[] = { "libc.so", "libc-2.", "libpthread", "ld-musl-" };
	const char *name = op_base_name(image->name);

	for (size_t i = 0; i < OP_COUNT_OF(starts); i++)
		if (!strncmp(name, starts[i], strlen(starts[i])))
			return true;
	return image->kind == ODB_IMAGE_VDSO;
}

uint32_t waits_place(const struct odb_samples *sum, uint32_t node)
{
	uint32_t best = node;

	if (sum->images.items[odb_samples_leaf(sum, node)->image].kind != ODB_IMAGE_WAIT)
		return node;
	for (uint32_t next = node; next != ODB_NONE; next = sum->nodes.items[next].caller) {
		const struct odb_frame *frame = odb_samples_leaf(sum, next);
		const struct odb_image *image = &sum->images.items[frame->image];

		/* The function that waited may be among those that are missing. */
		if (frame->span == ODB_ANYWHERE || image->kind == ODB_IMAGE_CUT)
			break;
		if (next == node || odb_image_is_kernel(image))
			continue;
		if (!is_c_library(image))
			return next;
		best = best == node ? next : best;
	}
	return best;
}

struct wait_unit waits_unit(const struct profile *profile, uint32_t counter)
{
	static const struct wait_unit units[] = {
		{ OP_MICROSECOND, "microseconds" },
		{ OP_MILLISECOND, "milliseconds" },
		{ OP_SECOND, "seconds" },
	};
	size_t i = 0;

	while (i + 1 < OP_COUNT_OF(units) &&
	       profile->events.items[counter].weight / units[i].nanoseconds >= LARGEST_COUNT)
		i++;
	return units[i];
}

uint64_t waits_or_samples(const struct profile *profile, uint32_t counter, struct amount amount)
{
	if (!profile_is_wait(profile, counter) || !amount.samples)
		return amount.samples;

	uint64_t unit = waits_unit(profile, counter).nanoseconds;

	return MAX((amount.weight + unit / 2) / unit, 1);
}
