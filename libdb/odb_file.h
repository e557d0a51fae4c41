/* The envelope of every sealed file: a magic, a version and a checksum, then typed sections that a
 * reader may skip. Reading functions return -EBADMSG for damage and -ENOTSUP for a newer format;
 * their messages leave it to the caller to name the file. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

enum {
	ODB_MAGIC_SIZE = 8,
	/* Where the first section's content starts. It is plain if it is small. */
	ODB_FIRST_SECTION = 56,
};

struct odb_section {
	uint32_t type;
	/* Which counter it belongs to, where that matters. */
	uint32_t counter;
	uint32_t rows;
};

/** Start a file in the empty buffer @file. */
void odb_file_begin(struct op_buffer *file, const char *magic);

/** Append a section, compressed if that pays. Empties @content for the next one. */
void odb_file_add(struct op_buffer *file, struct odb_section section, struct op_buffer *content);

/** Fill in size and checksum. Returns 0, or -ENOMEM if any step since the start has failed. */
int odb_file_end(struct op_buffer *file);

/** Read the file @name into @file. Its envelope is not checked yet. */
int odb_file_load(int dir_fd, const char *name, struct op_buffer *file, struct op_error *error);

/** Check the magic and the version, which all our files start with. */
int odb_file_check_start(struct op_cursor *cursor, const char *magic, struct op_error *error);

/** The next of several files that lie end to end in @rest; empty if it is not all there. */
struct op_cursor odb_file_take(struct op_cursor *rest);

/** Takes a section and returns 0, -ENOMEM or -EBADMSG; a failed @content also means damage. */
typedef int odb_section_fn(void *context, struct odb_section section, struct op_cursor *content);

/** Check the envelope and pass on each section whose type is at most @last_type. */
int odb_file_read(struct op_cursor file, const char *magic, uint32_t last_type,
		  odb_section_fn *take, void *context, struct op_error *error);

/** The same for the types whose bits are set in @types. */
int odb_file_read_some(struct op_cursor file, const char *magic, uint32_t types,
		       odb_section_fn *take, void *context, struct op_error *error);

/** Pass on the first section of @type, and read no further. That leaves the checksum unchecked. */
int odb_file_peek(int dir_fd, const char *name, const char *magic, uint32_t type,
		  odb_section_fn *take, void *context, struct op_error *error);

/* A small file with a single section of plain bytes. */
int odb_file_save_bytes(int dir_fd, const char *name, const char *magic, struct op_cursor bytes);
int odb_file_load_bytes(int dir_fd, const char *name, const char *magic, struct op_buffer *bytes,
			struct op_error *error);
