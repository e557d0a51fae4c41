/* Symbols saved in images/ for code that has no file to read later: one boot's kernel, or a file
 * whose copy may go. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/base/hash.h"
#include "libop/base/symtab.h"

/** Append the symbols of a finished table to @file, which starts out empty. Returns 0 or -ENOMEM.
 */
int odb_symbols_add(struct op_buffer *file, const struct op_symtab *batch);

/** Then append the ELF notes of the code, and empty @notes. */
void odb_symbols_add_notes(struct op_buffer *file, struct op_buffer *notes);

/** Save a @file to which something was added. */
int odb_symbols_save(int images_fd, struct op_id id, struct op_buffer *file);

/** Offsets that are all in one function, and in none that is nested in it. */
struct odb_run {
	uint64_t offset;
	uint64_t size;
	/* How much of the function lies before and after them. */
	uint64_t before;
	uint64_t after;
	/* Empty if only the function's extent is known. */
	const char *name;
};

typedef OP_ARRAY(struct odb_run) odb_runs;

/* A file's symbols are a chain. These replace @link with the next part, and return 0 or -ENOMEM. */

/** @runs ascend, and so do the links. */
int odb_symbols_encode_runs(const odb_runs *runs, struct op_buffer *link);

/** The last link. @outline may be empty. */
int odb_symbols_encode_end(struct op_cursor outline, struct op_buffer *link);

struct odb_symbols_reader {
	/* Borrows a run, and returns 0 or -ENOMEM. NULL only checks the file. */
	int (*take)(void *context, const struct odb_run *run);
	void *context;
	/* Gets the kernel's ELF notes, or a file's outline. May be NULL. */
	struct op_buffer *extra;
};

/** Pass on the symbols of @id. After an error, which is one of odb_chain_read(), they are void. */
int odb_symbols_read(int images_fd, struct op_id id, const struct odb_symbols_reader *reader,
		     struct op_error *error);

/** In ascending order. */
typedef OP_ARRAY(uint64_t) odb_offsets;

/** Whether any of the @offsets is in @run. */
bool odb_run_has_any(const struct odb_run *run, const odb_offsets *offsets);

/** Fill and finish the empty @table with the runs that have any of the @wanted offsets, and @notes
 *  unless it is NULL. The caller frees them whatever the result. */
int odb_symbols_load(int images_fd, struct op_id id, const odb_offsets *wanted,
		     struct op_symtab *table, struct op_buffer *notes, struct op_error *error);
