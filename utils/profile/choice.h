/* Which of a reader's samples a query chooses. */
#pragma once

#include "utils/profile/profile.h"

/** Set the first two members and zero the rest. */
struct choice {
	const struct profile *profile;
	const struct odb_samples *samples;
	/* For each image, a bit for each tag whose patterns it matches. */
	unsigned *matches;
	/* For each context. */
	bool *allowed;
};

/** Returns 0 or -ENOMEM. */
int choice_make(struct choice *choice);
void choice_free(struct choice *choice);

/** Whether the samples of this context and image are chosen, by the reader's numbers. */
bool choice_has(const struct choice *choice, uint32_t context, uint32_t image);

bool choice_has_event(const struct spec *spec, const struct odb_samples *samples, size_t counter);

bool choice_is_by_image(const struct spec *spec);
