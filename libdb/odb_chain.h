/* A chain: sealed files end to end, so that a large one is written and read a link at a time. */
#pragma once

#include "libdb/odb_file.h"

struct odb_chain {
	const char *magic;
	/* These three as for odb_file_read(). */
	uint32_t last_type;
	odb_section_fn *take;
	void *context;
	/* A last link that is incomplete is no damage, and is passed over. */
	bool may_be_growing;
};

/** Pass on the sections of @name. Errors are those of odb_file_load() and odb_file_read(). */
int odb_chain_read(int dir_fd, const char *name, const struct odb_chain *chain,
		   struct op_error *error);
