/* One little-endian ELF file of either class, read in place. No byte of it is trusted. */
#pragma once

#include <elf.h>

#include "libop/base/array.h"
#include "libop/symbols/fields.h"

struct op_section {
	const char *name;
	uint32_t type;
	uint32_t link;
	uint64_t flags;
	uint64_t address;
	uint64_t offset;
	uint64_t size;
};

/** All zeros is a closed one. */
struct op_object {
	struct op_cursor bytes;
	bool is_mapped;
	bool is_64_bit;
	unsigned machine;
	OP_ARRAY(Elf64_Phdr) segments;
	OP_ARRAY(struct op_section) sections;
	/* The executable sections, or without those the executable segments. In a debug file they
	 * are SHT_NOBITS, and get offsets past the file's end. */
	OP_ARRAY(struct op_section) code;
	/* Blocks from malloc() that are freed with the object. */
	OP_ARRAY(void *) blocks;
	/* Where a debug file was found; else NULL. */
	char *path;
};

/** Map all of @fd. Returns -ENOEXEC if it is empty, and -EFBIG if it is too large for an image. */
int op_map_whole_file(int fd, struct op_cursor *ret);
void op_unmap_whole_file(struct op_cursor *bytes);

/** Open the closed @object on @bytes, which it borrows. Returns -ENOEXEC or -ENOMEM, with the
 *  object closed. */
int op_object_open(struct op_object *object, struct op_cursor bytes);

/** The same for a file that anybody may have put at @path. */
int op_object_open_path(struct op_object *object, const char *path);

void op_object_close(struct op_object *object);

static inline bool op_object_is_open(const struct op_object *object)
{
	return object->bytes.left;
}

static inline size_t op_object_word_size(const struct op_object *object)
{
	return object->is_64_bit ? 8 : 4;
}

/** The first section of that name that has content, or NULL. */
const struct op_section *op_object_section(const struct op_object *object, const char *name);

/** A section's bytes as they are stored. There are none if @section is NULL or damaged. */
struct op_cursor op_object_content(const struct op_object *object,
				   const struct op_section *section);

/** The first segment of @type, or NULL. */
const Elf64_Phdr *op_object_segment(const struct op_object *object, uint32_t type);

/** The bytes from the link-time @address to the end of its segment. */
struct op_cursor op_object_at(const struct op_object *object, uint64_t address);

/** The code that holds @address, or NULL. */
const struct op_section *op_object_code_at(const struct op_object *object, uint64_t address);

/** The link-time address that is as far from the code as @offset is from the code's offset. Returns
 *  false if that depends on which code. */
bool op_object_address_from_code(const struct op_object *object, uint64_t offset, uint64_t *ret);

/** Whether a segment has @address, in the file or as zeros. */
bool op_object_loads(const struct op_object *object, uint64_t address);

/** The content of the first note of @owner and @type; no bytes if there is none. */
struct op_cursor op_object_note(const struct op_object *object, const char *owner, uint32_t type);

static inline struct op_cursor op_object_build_id(const struct op_object *object)
{
	return op_object_note(object, "GNU", NT_GNU_BUILD_ID);
}
