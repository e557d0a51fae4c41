/* The code of an image in one of OProfile's sessions, named by OProfile's rules. */
#pragma once

#include "libop/symbols/landmarks.h"
#include "utils/profile/code.h"

/** All zeros names nothing. */
struct oprofile_code {
	struct op_landmarks landmarks;
	/* For lines and instructions; may be NULL. */
	struct op_binary *binary;
	/* As code_modified(). */
	uint64_t modified;
};

/** Fill the empty @code, which the caller closes whatever the result. */
int oprofile_code_open(struct oprofile_code *code, const struct profile *profile,
		       const struct odb_image *image, struct op_warner warner,
		       struct op_error *error);

void oprofile_code_close(struct oprofile_code *code);

/** As code_find(). */
int oprofile_code_find(struct oprofile_code *code, const struct odb_image *image, uint64_t key,
		       struct code_place *ret);
