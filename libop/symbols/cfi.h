/* The entries of .eh_frame or .debug_frame: which code each is about, and where its program is. */
#pragma once

#include "libop/symbols/object.h"

struct op_cfi {
	const struct op_object *object;
	struct op_cursor entries;
	/* Of the entries, for .eh_frame. */
	uint64_t address;
	bool is_debug_frame;
};

/** What the entries of several functions have in common. */
struct op_cie {
	/* Where it is, plus one; 0 before the first has been read. */
	uint64_t position;
	/* DW_EH_PE_omit if it cannot be used. */
	uint8_t encoding;
	bool has_augmentation_size;
	bool is_signal_frame;
	uint64_t code_factor;
	int64_t data_factor;
	uint64_t return_register;
	struct op_cursor program;
};

struct op_fde {
	uint64_t start;
	/* 0 if the entry describes no function. */
	uint32_t size;
	struct op_cursor program;
};

/** Find the .eh_frame of @object, even without section headers. It may have no entries. */
struct op_cfi op_cfi_of(const struct op_object *object);

/** Read the entry at *offset and step over it. Returns false at the end, or at damage. @cie is
 *  zeroed before the first call, and then becomes that of each function. */
bool op_cfi_next(const struct op_cfi *cfi, uint64_t *offset, struct op_cie *cie,
		 struct op_fde *ret);

/** The linker's sorted index: pairs of 32-bit numbers that count from *address, for where a
 *  function starts and where its entry is. Empty if there is none. */
struct op_cursor op_cfi_index(const struct op_object *object, uint64_t *address);
