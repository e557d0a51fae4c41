/* From a sample's extras to its details in a live table. Storing allocates nothing. */
#pragma once

#include "daemon/opd_callers.h"
#include "daemon/opd_slices.h"
#include "libop/perf/ibs.h"

enum { OPD_MOST_REGISTERS = 64 };

/** The images that stand for the fields of one counter's samples. */
struct opd_field_images {
	struct opd_image *raw[OP_MOST_RAW_FIELDS];
	/* In the order of their values. */
	struct opd_image *registers[OPD_MOST_REGISTERS];
};

/** The owner sets the first three fields and zeroes the rest. It holds its images for good. */
struct opd_details {
	struct opd_images *images;
	const struct opd_callers *callers;
	struct opd_slices *slices;
	/* These two are by counter, and NULL if no counter has extras. */
	struct op_extras *extras;
	struct opd_field_images *fields;
	/* Some counter has data addresses, so the processes' regions are needed. */
	bool has_addresses;
	/* By enum odb_image_kind, for the traits that need no name. */
	struct opd_image *traits[ODB_IMAGE_KINDS];
	struct opd_image *derived[OP_IBS_EVENTS];
	struct opd_image *stack;
	struct opd_image *kernel_data;
};

/** @extras has one for each of the slices' counters, or is NULL. Returns 0 or -ENOMEM. */
int opd_details_start(struct opd_details *details, const struct op_extras *extras);
void opd_details_free(struct opd_details *details);

/** A sample that has been counted. */
struct opd_detailed {
	const struct op_sample *sample;
	/* NULL if it is unknown. */
	const struct opd_thread *thread;
	struct opd_frame code;
	uint64_t weight;
	/* Of data; 0 for none. */
	uint64_t address;
	/* How many of its details are in a table. */
	size_t stored;
};

/** Add the sample's further details under @place. Returns false if the table has no room for all.
 */
bool opd_details_store(struct opd_details *details, struct opd_detailed *detailed, uint32_t place);
