/* The names that one process gave to its generated code: a log in images/, under the id that its
 * anonymous regions have. Addresses get reused, so frames in those regions carry a generation,
 * which says when they were sampled. */
#pragma once

#include "libdb/odb_model.h"
#include "libop/base/array.h"
#include "libop/base/buffer.h"

/** The generation is the high half of a frame's offset, in regions that leave room for it. */
enum { ODB_GENERATION_SHIFT = 32 };

static inline bool odb_image_has_generations(const struct odb_image *image)
{
	return image->kind == ODB_IMAGE_ANON && op_id_is_set(image->id) &&
	       image->size <= UINT64_C(1) << ODB_GENERATION_SHIFT;
}

struct odb_jit_header {
	/* Generation g, from 1 on, is the g-th tick after the origin. */
	uint64_t origin;
	uint64_t tick;
	/* Generation 0 is the time before this; or any time, if this is 0. */
	uint64_t timed_from;
	/* The log of the process whose code it inherited at the origin, if any. */
	struct op_id parent;
};

/** This one has no end. */
#define ODB_LAST_GENERATION UINT32_MAX

static inline uint64_t odb_jit_generation(const struct odb_jit_header *header, uint64_t time)
{
	uint64_t ticks = time > header->origin ? (time - header->origin) / header->tick : 0;

	if (!header->timed_from)
		return 0;
	return ticks < ODB_LAST_GENERATION ? ticks + 1 : ODB_LAST_GENERATION;
}

enum odb_jit_flags {
	/* Otherwise it is from a perf map. The two are separate accounts of the same code. */
	ODB_JIT_FROM_DUMP = 1,
	/* What the account said before is void from this entry's time on. */
	ODB_JIT_STARTS_OVER = 2,
	/* Half a record followed it: the writer buffers, and may have made more code already. */
	ODB_JIT_IS_BEHIND = 4,
	/* There was no room for what came next. While it is the account's last, it starts over. */
	ODB_JIT_PAUSES = 8,
};

/** Code that came to be at an address, at some time from @since to @until. */
struct odb_jit_entry {
	uint64_t address;
	uint64_t size;
	uint64_t since;
	uint64_t until;
	/* If not 0, it has the name that this address had, and that address has none any more. */
	uint64_t moved_from;
	uint32_t flags;
	/* Where its name starts in the log's names. An empty name says that there is none. */
	uint32_t name;
};

enum odb_jit_line_flags {
	/* It begins a table. */
	ODB_JIT_FIRST_LINE = 1,
	/* The table is of the last entry before it that has its code's address, not of the next. */
	ODB_JIT_LATE_LINE = 2,
	/* Otherwise it has the file of the line before. */
	ODB_JIT_NEW_FILE = 4,
};

/** The source of a jitdump's code, from an offset in it up to the next higher one. */
struct odb_jit_line {
	uint64_t code;
	uint32_t offset;
	uint32_t line;
	/* How many entries came before it. */
	uint32_t position;
	uint32_t flags;
	/* Where its file starts in the log's files, or ODB_NONE. An empty one means no source. */
	uint32_t file;
};

/** A whole log, or a batch for one. All zeros is an empty one. */
struct odb_jit_log {
	struct odb_jit_header header;
	OP_ARRAY(struct odb_jit_entry) entries;
	struct op_buffer names;
	OP_ARRAY(struct odb_jit_line) lines;
	struct op_buffer files;
};

void odb_jit_free(struct odb_jit_log *log);

/** Returns 0 or -ENOMEM. */
int odb_jit_add(struct odb_jit_log *log, struct odb_jit_entry entry, const char *name);

/** A @file of NULL is that of the line before, which may be in an earlier batch. Returns 0 or
 *  -ENOMEM. */
int odb_jit_add_line(struct odb_jit_log *log, struct odb_jit_line line, const char *file);

/** Fill the empty @bytes with what appends @batch to a log's file. */
int odb_jit_encode(const struct odb_jit_log *batch, struct op_buffer *bytes);

/** Fill the empty @log, which the caller frees whatever the result. A writer may be at work on the
 *  file. Errors are those of odb_file_load() and odb_file_read(). */
int odb_jit_load(int images_fd, struct op_id id, struct odb_jit_log *log, struct op_error *error);

/** The same without the lines. */
int odb_jit_load_entries(int images_fd, struct op_id id, struct odb_jit_log *log,
			 struct op_error *error);

/** A part of a log that fits in little memory. */
struct odb_jit_excerpt {
	/* What is void by then is left out, and so is all beyond so many entries. */
	uint64_t time;
	size_t most_entries;
	/* The result: it tells the same as the whole from one time until before another. */
	uint64_t valid_from;
	uint64_t valid_until;
	/* From this time on, an excerpt would leave out more of what is void. */
	uint64_t next_start;
};

/** As odb_jit_load_entries(). Names become short ones, which are equal where those are. */
int odb_jit_load_excerpt(int images_fd, struct op_id id, struct odb_jit_excerpt *excerpt,
			 struct odb_jit_log *log, struct op_error *error);

/** The parent in the header of the log of @id; unset if there is none. */
struct op_id odb_jit_parent(int images_fd, struct op_id id);
