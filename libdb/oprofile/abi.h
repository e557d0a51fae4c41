/* Where the fields of an OProfile sample file lie. That depends on the machine that wrote it, which
 * describes itself in a session's file "abi". */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/cursor.h"
#include "libop/base/error.h"

enum { ODB_OPROFILE_OLDEST = 0x11, ODB_OPROFILE_NEWEST = 0x13 };

enum odb_oprofile_field {
	/* In the header. */
	ODB_OPROFILE_VERSION,
	ODB_OPROFILE_CPU_TYPE,
	ODB_OPROFILE_EVENT_CODE,
	ODB_OPROFILE_UNIT_MASK,
	ODB_OPROFILE_COUNT,
	ODB_OPROFILE_IS_KERNEL,
	/* The bits of a double. */
	ODB_OPROFILE_MEGAHERTZ,
	ODB_OPROFILE_MTIME,
	ODB_OPROFILE_CALLEE_IS_KERNEL,
	ODB_OPROFILE_ANON_START,
	ODB_OPROFILE_CALLEE_ANON_START,
	ODB_OPROFILE_HEADER_FIELDS,

	/* In the table's description. */
	ODB_OPROFILE_CAPACITY = ODB_OPROFILE_HEADER_FIELDS,
	ODB_OPROFILE_USED,
	/* In a node. */
	ODB_OPROFILE_KEY,
	ODB_OPROFILE_VALUE,
	ODB_OPROFILE_NEXT,
	ODB_OPROFILE_FIELDS,
};

struct odb_oprofile_abi {
	/* Each lies within its structure, and has at most 8 bytes. One of 0 bytes is absent. */
	struct {
		uint32_t offset;
		uint32_t size;
	} fields[ODB_OPROFILE_FIELDS];
	uint32_t header_size;
	uint32_t description_size;
	uint32_t node_size;
	uint32_t bucket_size;
	/* Of the mtime in version 0x11, if not 0. */
	uint32_t time_size;
	bool is_big_endian;
};

/** That of files of this @version on a little-endian machine with 64-bit pointers. */
struct odb_oprofile_abi odb_oprofile_local_abi(uint32_t version);

int odb_oprofile_abi_parse(struct op_cursor text, struct odb_oprofile_abi *ret,
			   struct op_error *error);

/** Read and parse the file at @path. Returns -ENOENT if there is none. */
int odb_oprofile_abi_load(int dir_fd, const char *path, struct odb_oprofile_abi *ret,
			  struct op_error *error);

/** The @field of the structure that starts at @bytes. */
uint64_t odb_oprofile_get(const struct odb_oprofile_abi *abi, const uint8_t *bytes,
			  enum odb_oprofile_field field);
