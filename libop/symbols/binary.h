/* What a file says about its code, by file offset. The file is ELF, or holds ELF files at page
 * boundaries. A binary is for one thread at a time. Strings and bytes
 * belong to the binary. Each kind of information is read when it is first asked for. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "libop/base/array.h"
#include "libop/base/buffer.h"
#include "libop/base/cursor.h"

struct op_binary;

/** A file that a binary's names, lines or instructions are read from. */
struct op_companion {
	const char *path;
	struct op_cursor bytes;
	/* The paths below a root at which a search would find it. Either may be NULL. */
	const char *homes[2];
};

/** All zeros searches this machine, and tells nobody. */
struct op_search {
	/* If not NULL, a tree like / in which to look first. */
	const char *root;
	/* Where the binary belongs below a root, wherever it was found. Only found() needs it. */
	const char *home;
	/* Hears of each debug file that is used. */
	void (*found)(void *context, const struct op_companion *file);
	void *context;
};

struct op_binary_origin {
	/* Where the file lay when it ran, after the search's root; or "[vdso]". It only leads to
	 * debug files. */
	const char *path;
	/* All zeros for none. What these two point to must live as long as the binary. */
	struct op_warner warner;
	struct op_search search;
};

/** @fd may be closed afterwards. Returns -ENOEXEC if there is no ELF in the file. */
int op_binary_open(int fd, const struct op_binary_origin *origin, struct op_binary **ret);

/** The same on @bytes, which it borrows, and without looking for any other file. */
int op_binary_open_alone(struct op_cursor bytes, bool is_vdso, struct op_binary **ret);

/** Look for the ELF files that start up to @offset now. Otherwise the first search outside known
 * code does, and touches all pages before it at once. */
void op_binary_scan(struct op_binary *binary, uint64_t offset);

/** Append what op_binary_open_outline() needs: for as many of its ELF files as fit in @limit. */
void op_binary_outline(struct op_binary *binary, size_t limit, struct op_buffer *out);

/** Open the @outline of a file, which it borrows. It has no code, and only the functions and lines
 *  of its debug file. Returns -ENOEXEC if it is empty or damaged. */
int op_binary_open_outline(struct op_cursor outline, const struct op_binary_origin *origin,
			   struct op_binary **ret);

/** Open the debug file with this build id, installed or from debuginfod, as a binary of its own.
 *  Where it lacks the code, its offsets are invented: get them from op_binary_offset(). Returns
 *  -ENOENT if there is no such file. */
int op_binary_open_by_build_id(const uint8_t *id, size_t size,
			       const struct op_binary_origin *origin, struct op_binary **ret);

/** Tell its search's listener that the binary itself is used. */
void op_binary_tell(const struct op_binary *binary);

/** Accepts NULL. */
void op_binary_close(struct op_binary *binary);

struct op_function {
	/* As the linker has it. NULL if only the function's extent is known. */
	const char *name;
	uint64_t offset;
	uint64_t size;
};

/** Whether a jump to @offset enters @function. A cold part is not entered: its function goes on. */
static inline bool op_function_starts_at(const struct op_function *function, uint64_t offset)
{
	return function->offset == offset && !(function->name && strstr(function->name, ".cold"));
}

/** The innermost function around @offset, never merely the nearest. Returns -ENOENT if there is
 *  none, -ENODATA if the file tells of no functions at all, or -ENOMEM. */
int op_binary_function(struct op_binary *binary, uint64_t offset, struct op_function *ret);

/** The same, and in *end the first offset after @offset that is not in that function, or is in one
 *  nested in it. Without a function, *end is where one may be next, or UINT64_MAX. */
int op_binary_run(struct op_binary *binary, uint64_t offset, struct op_function *ret,
		  uint64_t *end);

typedef OP_ARRAY(const char *) op_names;

/** Replace @names with all names of the function around @offset, versions included. One may come
 *  twice. It searches all symbols. Returns 0 or -ENOMEM. */
int op_binary_aliases(struct op_binary *binary, uint64_t offset, op_names *names);

/** The variable at @offset, which counts on from the code as if the file were as it is in memory.
 *  *name is NULL if there is none, yet the place is the file's. Returns -ENOENT or -ENOMEM. */
int op_binary_variable(struct op_binary *binary, uint64_t offset, const char **name);

struct op_variable {
	const char *name;
	uint64_t address;
};

/** The variable that the code at @offset means by the link-time @address. Returns -ENOENT or
 *  -ENOMEM. */
int op_binary_operand(struct op_binary *binary, uint64_t offset, uint64_t address,
		      struct op_variable *ret);

struct op_source_frame {
	/* The linkage name where there is one, not demangled; else the name, qualified by its
	 * namespaces and classes. NULL if unknown. */
	const char *function;
	/* Joined with the compilation directory. NULL if unknown. */
	const char *file;
	/* 0 if unknown, or if the code belongs to no one line. */
	uint32_t line;
};

typedef OP_ARRAY(struct op_source_frame) op_source_frames;

/** Replace @frames with the calls at @offset: innermost first, and last the function that was not
 *  inlined. There are none without debug information. Returns 0 or -ENOMEM. */
int op_binary_source(struct op_binary *binary, uint64_t offset, op_source_frames *frames);

/** Only the file and line of the innermost frame, which costs less. Returns -ENOENT if the file is
 *  unknown, or -ENOMEM. */
int op_binary_line(struct op_binary *binary, uint64_t offset, struct op_source_frame *ret);

struct op_code_bytes {
	const uint8_t *bytes;
	uint64_t size;
	/* The link-time address of the first byte. */
	uint64_t address;
	/* EM_* */
	unsigned machine;
	bool is_64_bit;
	/* "" in a file without section headers. */
	const char *section;
};

/** Up to @size bytes of code from @offset, cut at the section's end. Returns -ENOENT if @offset is
 *  not in code, -ENODATA if this is a debug file that lacks the bytes, or -ENOMEM. */
int op_binary_code(struct op_binary *binary, uint64_t offset, uint64_t size,
		   struct op_code_bytes *ret);

/** The link-time address of the code at @offset; outside the code, @offset itself. */
uint64_t op_binary_address(struct op_binary *binary, uint64_t offset);

/** The offset of the code at the link-time @address, in the ELF file that has code at
 *  @near_offset, or else in the first. Returns false if that has no code at @address. */
bool op_binary_offset(struct op_binary *binary, uint64_t near_offset, uint64_t address,
		      uint64_t *ret);

/** The build id of the first ELF file. Returns its size, or 0. */
size_t op_binary_build_id(struct op_binary *binary, const uint8_t **ret);

/** The link-time address of any defined symbol of the first ELF file, also of one without a size.
 *  It searches them all. Returns -ENOENT or -ENOMEM. */
int op_binary_symbol(struct op_binary *binary, const char *name, uint64_t *address);
