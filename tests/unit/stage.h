/* A named profile from a few words, and its reports. */
#pragma once

#include "tests/unit/support.h"
#include "utils/format/format.h"

/** All zeros is empty. */
struct stage {
	struct spec spec;
	struct profile profile;
	struct namer *namer;
	struct op_buffer warnings;
	char *text;
};

void stage_free(struct stage *stage);

/** @script has words such as "abc:5": a stack from the outermost frame on, and its samples. A
 * letter is a function, a digit a cut with that cause, '!' one with an unknown cause, and '*' is
 * folded. After a '=' comes a roll-up's leaf. */
void stage_add_slice(struct stage *stage, const char *script, uint32_t depth, uint32_t cpu);

/** Add a last slice, with stacks, and name the profile. */
void set_stage(struct stage *stage, const char *script);

/** The text is valid until the next call. */
const char *show(struct stage *stage, format_fn *format, struct format_options options);
