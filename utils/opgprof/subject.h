/* The one binary and the one event that a gmon.out is about. */
#pragma once

#include "utils/opgprof/gmon.h"
#include "utils/profile/names.h"

/** Set the first two and zero the rest. */
struct subject {
	const struct profile *profile;
	struct namer *namer;

	/* As the namer has it. */
	const char *name;
	/* By image: whether it is that binary, and not another version of it. */
	bool *has_image;
	uint32_t counter;
	struct gmon_machine machine;
	/* The file to give to gprof. */
	struct op_buffer path;
};

void subject_free(struct subject *subject);

/** Choose the only program that has samples of its own, or else the only image with samples. */
int subject_choose(struct subject *subject, struct op_error *error);

/** The image that @stack counts for. */
uint32_t subject_image_of(const struct subject *subject, const struct odb_count *stack);
