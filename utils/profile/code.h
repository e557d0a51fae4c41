/* What is known of one image's code: from the very file that ran, or from the names that the
 * recorder saved. Strings belong to the code. */
#pragma once

#include "libop/symbols/binary.h"
#include "utils/profile/jit_lines.h"
#include "utils/profile/profile.h"

struct code;

/** Fails only for lack of memory. An image that cannot be read just names nothing. */
int code_open(const struct profile *profile, uint32_t image, struct op_warner warner,
	      struct code **ret);

/** Accepts NULL. */
void code_close(struct code *code);

/** How closely a frame says where its samples are. */
enum code_precision {
	CODE_EXACT,
	/* Anywhere in the function; the place is its start. */
	CODE_FUNCTION,
	/* Anywhere in the image; the rest of the place is 0. */
	CODE_FOLDED,
};

struct code_place {
	enum code_precision precision;
	/* Not demangled; NULL if it has no name. */
	const char *function;
	/* Nothing at all is known of the image's functions. */
	bool is_in_bare_image;
	/* Offsets are in the image, and addresses those of the linker, the kernel or the process.
	 * Where the function is unknown, it starts at the place itself and has the size 0. */
	uint64_t function_offset;
	uint64_t function_address;
	uint64_t function_size;
	uint64_t address;
	/* The file that has the instructions and source lines, and the place in it. NULL if there
	 * is none, or the place is not exact. */
	struct op_binary *binary;
	uint64_t binary_offset;
	/* An exact place in this function would have one. */
	bool is_in_binary;
	/* What has the source lines of a JIT's function, even if the place is not exact; or NULL.
	 */
	struct jit_lines *jit_lines;
	struct odb_jit_birth birth;
	/* What its host said of it, if it is from a fleet. */
	const struct named_frame *named;
};

/** Look up a frame of its image, or of another region with the same JIT names. Returns 0 or
 * -ENOMEM. */
int code_find(struct code *code, const struct odb_frame *frame, struct code_place *ret);

/** Replace @calls with the functions that are running at a place, as op_binary_source() does, or
 *  with none. Returns 0 or -ENOMEM. */
int code_calls(const struct code_place *place, op_source_frames *calls);

/** As op_binary_variable(). */
int code_find_variable(struct code *code, const struct odb_frame *frame, const char **name);

/** That of the file or kernel that ran; empty if it has none, or is not to be had. */
struct op_cursor code_build_id(const struct code *code);

/** What to say of a file that is known only from its saved symbols; NULL for any other. */
const char *code_why_shed(const struct code *code);

/** When the file that ran was last modified, as a wall time; 0 if that is not known. */
uint64_t code_modified(const struct code *code);

/** Why this @percent of all samples has no name here; NULL if that is not worth saying. */
const char *code_explain(const struct code *code, double percent);
