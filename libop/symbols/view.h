/* libdw on sections of our choice. It never sees a file, so it unpacks nothing that is not needed,
 * and opens no file by a name that it finds: it would wait on a FIFO, and take another build's. */
#pragma once

#include <elfutils/libdw.h>

#include "libop/symbols/object.h"

enum op_dwarf_section {
	OP_DWARF_INFO,
	OP_DWARF_ABBREV,
	OP_DWARF_STR,
	OP_DWARF_STR_OFFSETS,
	OP_DWARF_LINE_STR,
	OP_DWARF_ADDR,
	OP_DWARF_RANGES,
	OP_DWARF_RNGLISTS,
	OP_DWARF_LINE,
	OP_DWARF_SECTIONS
};

/** All zeros is an empty one. */
struct op_view {
	struct op_cursor sections[OP_DWARF_SECTIONS];
	/* NULL until it is opened, and if libdw cannot use the sections. */
	Dwarf *dwarf;
	Elf *elf;
	void *headers;
};

/** Take the sections from @object, which must outlive the view. Returns 0 or -ENOMEM. */
int op_view_load(struct op_view *view, struct op_object *object, bool is_split);

/** Hand the sections to libdw. Returns 0 or -ENOMEM. */
int op_view_open(struct op_view *view, bool is_split);

void op_view_close(struct op_view *view);

/** A string attribute of @die itself, or NULL. Unlike dwarf_diename() it follows no reference, for
 *  that can make libdw open files. */
const char *op_die_string(Dwarf_Die *die, unsigned name);

/** The same for a number or an offset. */
uint64_t op_die_number(Dwarf_Die *die, unsigned name, uint64_t fallback);
