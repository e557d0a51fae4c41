/* A store's images/: what reports need to name its samples, in files that are called by an id. */
#pragma once

#include "libdb/odb_session.h"
#include "libop/base/map.h"
#include "libop/base/set.h"

enum odb_kept_kind {
	/* A copy of a file. */
	ODB_KEPT_FILE,
	ODB_KEPT_SYMBOLS,
	ODB_KEPT_JIT,
	/* A cache. */
	ODB_KEPT_UNWIND,
	ODB_KEPT_KINDS,
};

struct odb_name odb_kept_name(struct op_id id, enum odb_kept_kind kind);

/** Accepts only what odb_kept_name() writes. */
bool odb_kept_parse(const char *name, struct op_id *id, enum odb_kept_kind *kind);

/** The bytes on disk that the directory's files take. Their sizes become keys in @sizes, as far as
 * memory allows. */
uint64_t odb_images_usage(int images_fd, struct op_map *sizes);

typedef OP_SET(struct op_id) odb_ids;

void odb_ids_free(odb_ids *ids);

/** Delete what neither a session in @samples_fd nor @needed refers to, and add to @needed. If any
 *  session cannot be read whole, nothing is deleted. For whoever holds the store's lock. */
int odb_images_prune(int images_fd, int samples_fd, odb_ids *needed);
