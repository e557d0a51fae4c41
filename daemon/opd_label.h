/* The texts that label samples: cgroups' paths and command lines. Equal texts are one label, which
 * lives while it is held. */
#pragma once

#include <stdbool.h>

#include "libdb/odb_table.h"
#include "libop/base/map.h"

struct opd_label {
	struct opd_labels *owner;
	const char *text;
	/* Never 0, and never that of another. */
	uint64_t serial;
	uint64_t hash;
	uint32_t users;
	/* Of a path: it is within --exclude-cgroup. */
	bool is_excluded;
	/* Of a command line: the serial of the cgroup that shares its records. */
	uint64_t partner;
	/* Its record in each counter's live table, or 0. */
	uint32_t handles[];
};

/** Set the first two fields and zero the rest. */
struct opd_labels {
	size_t counter_count;
	uint64_t seed;

	struct op_map by_hash;
	uint64_t last_serial;
	size_t bytes;
};

/** Every label must have been released. */
void opd_labels_free(struct opd_labels *labels);

/** The label of @text, held. NULL for a @text of NULL, or if memory is short. */
struct opd_label *opd_labels_get(struct opd_labels *labels, const char *text);

/** The live tables have changed. */
void opd_labels_forget_handles(struct opd_labels *labels);

/** The handle of the two in @table, which is @counter's; 0 if it is full. One may be NULL. */
uint32_t opd_labels_handle(struct opd_label *cgroup, struct opd_label *cmdline,
			   struct odb_table *table, uint32_t counter);

/* These accept NULL. */
void opd_label_release(struct opd_label *label);

static inline struct opd_label *opd_label_hold(struct opd_label *label)
{
	if (label)
		label->users++;
	return label;
}

/** Put the held @label in the place of *slot. */
static inline void opd_label_replace(struct opd_label **slot, struct opd_label *label)
{
	opd_label_release(*slot);
	*slot = label;
}
