/* The unwind tables in memory: one for each image that stacks have lately led through, shared by
 * all processes, and evicted least recently used first. */
#pragma once

#include "daemon/opd_keeper.h"
#include "libop/unwind/table.h"

enum { OPD_RULE_MEMOS = 1 << 13 };

/** An address whose rule was just looked up. */
struct opd_rule_memo {
	const struct opd_image *image;
	uint32_t offset;
	uint32_t rule;
};

struct opd_table {
	struct op_job job;
	struct op_unwind_table rules;
	bool is_loading;
	/* Why there are none, or 0. */
	int failure;
	/* How long it took to load, but no less than its size suggests. */
	uint64_t cost;
	/* When it was last used, by the owner's clock. */
	uint64_t used_at;
	struct opd_tables *owner;
	/* Held. */
	struct opd_image *image;
	struct opd_table_order *order;
	LIST_ENTRY(opd_table) link;
};

/** The owner sets the first two fields and zeroes the rest. */
struct opd_tables {
	const struct opd_keeper *keeper;
	/* The largest table that is in use may go beyond it. */
	size_t most_bytes;

	struct op_worker *worker;
	LIST_HEAD(, opd_table) all;
	size_t bytes;
	uint64_t now;
	/* Until when the time that went into loading tables anew counts against doing so. */
	uint64_t reloaded_until;
	struct opd_rule_memo *memos;
};

int opd_tables_start(struct opd_tables *tables);

/** Returns false if a job is stuck, and may yet use the vault. */
bool opd_tables_free(struct opd_tables *tables);

/** The slow part of opd_tables_rule(). */
const struct op_rule *opd_tables_search(struct opd_tables *tables, struct opd_image *image,
					uint64_t offset, uint32_t pid);

static inline struct opd_rule_memo *opd_tables_memo(const struct opd_tables *tables,
						    const struct opd_image *image, uint64_t offset)
{
	return &tables->memos[op_hash_mix((uintptr_t)image, offset) % OPD_RULE_MEMOS];
}

/** The rule at @offset of an image that process @pid has mapped; NULL if its table cannot be had.
 *  It waits for one a quarter of the time at most. Valid until the next call. */
static inline const struct op_rule *
opd_tables_rule(struct opd_tables *tables, struct opd_image *image, uint64_t offset, uint32_t pid)
{
	const struct opd_rule_memo *memo = opd_tables_memo(tables, image, offset);

	if (memo->image != image || memo->offset != offset)
		return opd_tables_search(tables, image, offset, pid);
	image->table->used_at = tables->now;
	return &image->table->rules.rules.items[memo->rule];
}

/** Let go of the tables that have not been used for a while, or that do not fit. */
void opd_tables_advance(struct opd_tables *tables, uint64_t now);
