/* A live table: one counter's samples of the open slice, in a mapped file that reports read without
 * a lock. One thread writes. Adding never allocates and makes no system call.
 *
 * Images, labels, places and nodes are known by handles, which are never 0 and hold for one table.
 * An add that returns 0 or false found the table full and changed nothing. */
#pragma once

#include "libdb/odb_samples.h"
#include "libop/base/error.h"

enum {
	ODB_SMALLEST_TABLE = 16 << 10,
	ODB_LARGEST_TABLE = 64 << 20,
};

/** As a frame's offset: its span is ODB_ANYWHERE. No code is at such an address. */
#define ODB_TABLE_ANYWHERE UINT64_C(0x80000000ffffffff)

struct odb_table;

struct odb_table_spec {
	const struct odb_info *info;
	const struct odb_event *event;
	/* In bytes: a power of two between the limits above. All of it is reserved on disk. */
	size_t size;
};

/** Create the file @name, which appears with its header complete. */
int odb_table_create(int dir_fd, const char *name, const struct odb_table_spec *spec,
		     struct odb_table **ret);

/** Unmap the table; its file stays. Accepts NULL. */
void odb_table_close(struct odb_table *table);

uint32_t odb_table_add_image(struct odb_table *table, const struct odb_image *image);

/** Give an id to an image that was added without one. */
void odb_table_identify(struct odb_table *table, uint32_t image, struct op_id id);

uint32_t odb_table_add_labels(struct odb_table *table, struct odb_labels labels);

/** context->application, context->labels and @image are handles. Equal places are added up when
 * read. */
uint32_t odb_table_add_place(struct odb_table *table, const struct odb_context *context,
			     uint32_t image);

/** The stack of @caller, which may be 0, with one more frame. */
uint32_t odb_table_add_node(struct odb_table *table, uint32_t caller, uint32_t image,
			    uint64_t offset);

/** Count a sample at @offset in the place's image, called from @caller, which may be 0.
 *  Readers see it by the next sync at the latest. */
bool odb_table_add_sample(struct odb_table *table, uint32_t place, uint32_t caller, uint64_t offset,
			  uint64_t weight);

/** Count one call, whose whole path is @node, for the place's context. */
bool odb_table_add_call(struct odb_table *table, uint32_t place, uint32_t node,
			const struct odb_call_cost *cost);

/** Count the detail @node once, for the place's context. */
bool odb_table_add_detail(struct odb_table *table, uint32_t place, uint32_t node, uint64_t weight);

/** Be full once this many @eighths are used; at first that is all eight. A full table still finds
 *  the nodes that it has, and counts the samples of a kind that it has. */
void odb_table_set_ceiling(struct odb_table *table, unsigned eighths);

/** Give back the table's memory. From now on only ids may be written. */
void odb_table_retire(struct odb_table *table);

/** Tell readers that the table covers the time up to @end, and what became of the samples. */
void odb_table_sync(struct odb_table *table, uint64_t end, const struct odb_stats *stats);

size_t odb_table_bytes_used(const struct odb_table *table);

/** Fails if what is added no longer reaches the table's file, @name: with -ENOENT if that has been
 *  removed, and -EIO if it was cut short or the disk refused a write. Adding stays safe. */
int odb_table_check(const struct odb_table *table, int dir_fd, const char *name);

/** Add the live table @name to @samples as one more counter; a writer may be at work on it.
 *  After -EBADMSG, @samples has whatever came before the damage. -ENOTSUP is a newer format.
 *  The message leaves it to the caller to name the file. */
int odb_table_read(int dir_fd, const char *name, struct odb_samples *samples,
		   struct op_error *error);
