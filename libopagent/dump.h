/* What a JIT says of its code, as jitdump records. One thread at a time; 0 or -errno. */
#pragma once

#include "libopagent/dump_file.h"
#include "libopagent/opagent.h"

/** All zeros but for the file, which the owner opens. */
struct dump {
	struct dump_file file;
	/* Trees of tsearch(3): the functions that are loaded, and lines that wait for theirs. */
	void *functions;
	void *early_lines;
	/* The file names some code that is not among those functions. */
	bool has_untracked_names;
	uint64_t loads;
};

int dump_load(struct dump *dump, const char *name, uint64_t address, uint64_t size);
int dump_unload(struct dump *dump, uint64_t address);

/** @count is not 0. */
int dump_lines(struct dump *dump, const struct debug_line_info *lines, size_t count);
