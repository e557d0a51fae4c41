/* One unit's line table. libdw merges the sequences of a table, and so mixes the lines of functions
 * that the linker discarded, which count from address 0, with those of the code that is there. */
#pragma once

#include "libop/symbols/binary.h"
#include "libop/symbols/spans.h"
#include "libop/symbols/view.h"

struct op_line_row {
	/* From the start of its sequence. */
	uint32_t offset;
	uint32_t file;
	uint32_t line;
};

struct op_line_file {
	const char *name;
	uint64_t directory;
	/* Joined when it is first needed. */
	char *path;
};

/** All zeros is an empty one. */
struct op_lines {
	/* The first is the compilation directory. */
	OP_ARRAY(struct op_line_file) directories;
	OP_ARRAY(struct op_line_file) files;
	OP_ARRAY(struct op_line_row) rows;
	/* The first row of each sequence, and at last the number of rows. */
	OP_ARRAY(size_t) firsts;
	struct op_spans sequences;
	/* How many bytes were read for it, sound or not. */
	uint64_t stored_size;
};

/** Read the table at @offset, as far as it is sound and describes code that @object has.
 *  @directory is the compilation directory, or NULL. Returns 0, or -ENOMEM with @lines empty. */
int op_lines_read(struct op_lines *lines, const struct op_view *view, uint64_t offset,
		  const char *directory, const struct op_object *object);

void op_lines_free(struct op_lines *lines);

/** Set the file and line of @frame to those at @address, if there are any. Returns 0 or -ENOMEM. */
int op_lines_find(struct op_lines *lines, uint64_t address, struct op_source_frame *frame);

/** The path of file @number; NULL if there is none. Returns 0 or -ENOMEM. */
int op_lines_file(struct op_lines *lines, uint64_t number, const char **ret);
