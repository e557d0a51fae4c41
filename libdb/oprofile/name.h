/* What the path of one of OProfile's sample files says of its samples. */
#pragma once

#include "libdb/odb_model.h"

#define ODB_OPROFILE_FILES "{root}"
#define ODB_OPROFILE_MODULES "{kern}"

/** A sample file. An image that is called a file may be the kernel's; its header tells. */
struct odb_oprofile_name {
	struct odb_image application;
	struct odb_image image;
	/* Its name is NULL unless the file has arcs, whose callers are in the image. */
	struct odb_image callee;
	const char *event;
	uint64_t count;
	uint64_t unit_mask;
	/* ODB_NONE where they were not separated. */
	uint32_t tgid;
	uint32_t tid;
	uint32_t cpu;
};

/** Parse a @path below a session, which is cut up and borrowed by the result. Returns false unless
 *  it is the name of a sample file. */
bool odb_oprofile_name_parse(char *path, struct odb_oprofile_name *ret);
