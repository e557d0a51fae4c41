/* Finding and reading source files. Their names come from other people's binaries, so they may
 * lead anywhere. */
#pragma once

#include <sys/stat.h>

#include "libop/base/buffer.h"
#include "libop/base/map.h"
#include "utils/profile/code.h"

typedef OP_ARRAY(const char *) word_list;

struct source {
	/* The real path; for a file that was not found, the recorded one. */
	const char *path;
	/* Why it cannot be read, as -errno, or 0. */
	int problem;
	struct stat status;
	/* While it is loaded: the text, and where each line starts. */
	char *text;
	size_t size;
	OP_ARRAY(uint32_t) starts;
	bool has_finding;
	/* How many the listing has shown in it. */
	uint64_t samples;
};

/** A source that cannot be read, or else is newer than the image. */
struct finding {
	const struct source *source;
	const char *image;
};

/** Set the first three members and zero the rest. */
struct sources {
	struct op_warner warner;
	const word_list *search_dirs;
	/* Prefixes for which the search directories stand in. */
	const word_list *base_dirs;

	/* By the address of a recorded name, and of a pooled path. */
	struct op_map by_name;
	struct op_map by_path;
	struct op_pool paths;
	size_t loaded_bytes;
	OP_ARRAY(struct finding) findings;
};

void sources_free(struct sources *sources);

/** The source for a file name from a namer, found or not; NULL if memory is short. */
struct source *sources_find(struct sources *sources, const char *name);

/** Read a source, which may unload the others. One that cannot be read has no lines. Notes
 *  that, or if it is newer than @code, the code of @image. Returns 0 or -ENOMEM. */
int sources_load(struct sources *sources, struct source *source, const struct code *code,
		 const char *image);

/** The text of a loaded line, from 1 to starts.count, without its line ending. */
const char *source_line(const struct source *source, size_t line, size_t *size);

/** Warn of what sources_load() has noted, for the sources with the most samples. */
void sources_explain(struct sources *sources);
