/* Choosing samples by the symbol that they fell in. */
#pragma once

#include "utils/profile/names.h"

struct symbol_list {
	struct op_pool names;
	bool is_given;
};

/** All zeros lets everything through. */
struct symbol_filter {
	struct symbol_list included;
	struct symbol_list excluded;
	/* A function that only calls others is enough for a report. */
	bool accepts_callers;
};

void symbol_filter_free(struct symbol_filter *filter);

static inline bool symbol_filter_is_set(const struct symbol_filter *filter)
{
	return filter->included.is_given || filter->excluded.is_given;
}

/** Add the names of a comma list. Returns 0 or -ENOMEM. */
int symbol_list_add(struct symbol_list *list, const char *text);

/** Whether a form of the name is listed. @mangled is NULL for code without a symbol. */
bool symbol_list_has(const struct symbol_list *list, const char *shown, const char *mangled);

bool symbol_filter_allows(const struct symbol_filter *filter, const char *shown,
			  const char *mangled);

/** Take the other samples out of the finished @profile and its totals. A function is listed by
 *  the name that @namer shows, its brief name or its mangled one. Fails if nothing is left. */
int symbol_filter_apply(const struct symbol_filter *filter, struct profile *profile,
			struct namer *namer, struct op_error *error);
