/* The names of a session's files, and what they say without being opened. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/array.h"

struct odb_name {
	char text[112];
};

/** Of entries with the same sequence numbers, a reader prefers the earlier kind. */
enum odb_entry_kind {
	/* A roll-up whose stacks were shed. */
	ODB_ENTRY_FLAT,
	ODB_ENTRY_ROLLUP,
	ODB_ENTRY_SLICE,
	ODB_ENTRY_LIVE,
	/* A live table that recovery has set aside. */
	ODB_ENTRY_DAMAGED,
};

struct odb_entry {
	uint64_t first;
	uint64_t last;
	enum odb_entry_kind kind;
	/* Of a live table. */
	uint32_t counter;
	/* Of a roll-up: its wall times, and the length of the tier that it was made for. */
	uint64_t wall_start;
	uint64_t wall_end;
	uint64_t length;
};

typedef OP_ARRAY(struct odb_entry) odb_entries;

void odb_entries_free(odb_entries *entries);

static inline bool odb_entry_is_rollup(const struct odb_entry *entry)
{
	return entry->kind <= ODB_ENTRY_ROLLUP;
}

static inline bool odb_entry_is_sealed(const struct odb_entry *entry)
{
	return entry->kind <= ODB_ENTRY_SLICE;
}

struct odb_name odb_entry_name(const struct odb_entry *entry);
struct odb_name odb_live_name(uint64_t sequence, uint32_t counter);
struct odb_name odb_slice_name(uint64_t first_sequence, uint64_t last_sequence);

/** Accepts only what odb_entry_name() writes. */
bool odb_entry_parse(const char *name, struct odb_entry *entry);

/** Replace @entries with the session's, oldest first. Of those that start together, the one that
 *  replaces the others comes first. A file that is being replaced is not missed together with its
 *  replacement. */
int odb_list(int dir_fd, odb_entries *entries);
