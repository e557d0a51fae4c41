/* --assembly: whole functions, with the samples of each instruction. */
#pragma once

#include "utils/opannotate/gaps.h"
#include "utils/opannotate/objdump.h"
#include "utils/opannotate/sources.h"

/** Fails if there is no function to show. */
int assembly_view_print(struct listing *listing, struct objdump_options *options,
			struct sources *sources, struct gaps *gaps, struct op_error *error);
