/* What the report tools' command lines have in common: which samples, and under what names. */
#pragma once

#include "libop/control/options.h"
#include "utils/fleet/load.h"
#include "utils/profile/filter.h"
#include "utils/profile/report.h"

/** A tool's own options without a letter start here. */
enum { REQUEST_OPTION_OWN = OP_OPTION_OWN + 0x10 };

/** For OP_GROUP. */
extern const struct poptOption request_options[];

/** Set the style and zero the rest. */
struct request {
	const char *session_dir;
	/* In its place, if that has a URL. */
	struct fleet fleet;
	const char *since;
	const char *until;
	struct report_options report;
	enum name_style style;
	bool has_chosen_style;
	bool has_chosen_threshold;
	struct symbol_filter symbols;
	struct symbol_filter through;
	/* The option, if any, that makes no sense without stacks. */
	const char *needs_stacks;
	bool tells_statistics;
	bool tells_images;
	/* If not NULL, takes the place of profile_load(), and tells of the times itself. */
	int (*load)(void *context, struct profile *profile, struct op_error *error);
	void *load_context;

	/* The options set its query, and request_load() the rest. */
	struct profile profile;
	struct spec spec;
	/* The session directory, or that of the archive. */
	const char *loaded_dir;
	struct namer *namer;
};

void request_free(struct request *request);

/** Take one of request_options. */
int request_take(struct request *request, int option, const char *argument, struct op_error *error);

/** Load the samples that the options and the specification @words choose. */
int request_load(struct request *request, const char *const *words, struct op_warner warner,
		 struct op_error *error);

/** After loading: whether stacks were chosen by a function in them. */
bool request_asks_through(const struct request *request);
