/* Split DWARF: units whose entries are in a .dwo file of their own, or in the binary's .dwp. */
#pragma once

#include "libop/symbols/binary.h"
#include "libop/symbols/view.h"

/** What the split units of one binary share. The owner zeroes it and sets the first two. */
struct op_package {
	/* Where the binary ran, and its own sections. */
	const struct op_binary_origin *origin;
	const struct op_view *main;
	bool is_tried;
	struct op_object file;
	struct op_view view;
	struct op_cursor index;
	/* How much has been unpacked from .dwo files. */
	uint64_t unpacked;
};

void op_package_close(struct op_package *package);

struct op_split {
	struct op_object file;
	struct op_view view;
	Dwarf_Die root;
	/* From the skeleton. */
	struct op_cursor addresses;
	struct op_cursor old_ranges;
	uint64_t base;
	uint8_t address_size;
	uint8_t offset_size;
	uint16_t version;
};

/** The name of the .dwo file of the unit at @root; NULL unless that is a skeleton. */
const char *op_split_name(Dwarf_Die *root);

/** Find the unit that has the id of @skeleton. Returns -ENOENT or -ENOMEM. */
int op_split_open(struct op_package *package, Dwarf_Die *skeleton, struct op_split **ret);

/** Accepts NULL. */
void op_split_close(struct op_split *split);

/** Returns 0 to go on. */
typedef int op_range_fn(void *context, uint64_t start, uint64_t end);

/** Pass on the code of @die, which belongs to @split or, if that is NULL, to an ordinary unit.
 *  Returns the first result that is not 0. */
int op_each_range(const struct op_split *split, Dwarf_Die *die, op_range_fn *take, void *context);
