/* The files whose code a traced thread has mapped. Each is opened once for all threads. */
#pragma once

#include "libop/symbols/binary.h"

struct object {
	uint32_t major;
	uint32_t minor;
	uint64_t inode;
	char *path;
	/* -1 and NULL if it cannot be read. */
	int fd;
	struct op_binary *binary;
	/* Its place among the objects. */
	size_t number;
};

/** All zeros is none. */
typedef OP_ARRAY(struct object *) object_list;

void objects_free(object_list *objects);

struct object_mapping {
	uint64_t start;
	uint64_t size;
	uint64_t offset;
	struct object *object;
};

typedef OP_ARRAY(struct object_mapping) object_mappings;

/** Replace @mappings with those of @tid, of which there are none if it has gone. New files are
 *  added to @objects. Returns 0 or -ENOMEM. */
int objects_scan(object_list *objects, uint32_t tid, object_mappings *mappings);

/** NULL if no file's code is at @address. */
const struct object_mapping *objects_find(const object_mappings *mappings, uint64_t address);
