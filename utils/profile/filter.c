#include "utils/profile/filter.h"

#include "libop/base/cleanup.h"
#include "libop/base/map.h"
#include "libop/base/parse.h"
#include "libop/symbols/demangle.h"
#include "utils/profile/waits.h"

void symbol_filter_free(struct symbol_filter *filter)
{
	op_pool_free(&filter->included.names);
	op_pool_free(&filter->excluded.names);
}

int symbol_list_add(struct symbol_list *list, const char *text)
{
	OP_AUTO(op_freep) char *copy = strdup(text);
	char *rest = copy;

	list->is_given = true;
	for (const char *item; copy && (item = op_next_item(&rest));)
		if (!op_pool_intern(&list->names, item))
			return -ENOMEM;
	return copy ? 0 : -ENOMEM;
}

bool symbol_list_has(const struct symbol_list *list, const char *shown, const char *mangled)
{
	static char *(*const forms[])(const char *) = { op_demangle_brief, op_demangle_short,
							op_demangle };

	if (!list->is_given)
		return false;
	for (size_t i = 0; mangled && i < OP_COUNT_OF(forms); i++) {
		OP_AUTO(op_freep) char *form = forms[i](mangled);

		if (form && op_pool_find(&list->names, form))
			return true;
	}
	return op_pool_find(&list->names, mangled ? mangled : shown);
}

bool symbol_filter_allows(const struct symbol_filter *filter, const char *shown,
			  const char *mangled)
{
	return (!filter->included.is_given || symbol_list_has(&filter->included, shown, mangled)) &&
	       !symbol_list_has(&filter->excluded, shown, mangled);
}

/* Returns 1 if the frame is chosen, 0 if not, or -ENOMEM. @verdicts has, by the address of a name,
 * the list that decided. */
static int judge(const struct symbol_filter *filter, struct namer *namer, struct op_map *verdicts,
		 uint32_t frame)
{
	const struct frame_name *name = namer_frame(namer, frame);

	if (!name)
		return -ENOMEM;

	const char *shown = namer_row_symbol(namer, name);
	const char *mangled = name->place.function;
	uint64_t key = (uintptr_t)(mangled ? mangled : shown);
	const struct symbol_list *verdict = op_map_get(verdicts, key);

	if (!verdict) {
		verdict = symbol_filter_allows(filter, shown, mangled) ? &filter->included
								       : &filter->excluded;
		if (op_map_put(verdicts, key, (void *)verdict))
			return -ENOMEM;
	}
	return verdict == &filter->included;
}

/* Moves what it takes out of @counts to @dropped, unless that is NULL. */
static int sift(const struct symbol_filter *filter, const struct profile *profile,
		struct namer *namer, odb_counts *counts, odb_counts *dropped)
{
	OP_AUTO(op_map_free) struct op_map verdicts = { 0 };
	size_t kept = 0;

	OP_FOR_EACH (count, counts) {
		int is_chosen =
			judge(filter, namer, &verdicts, waits_frame(&profile->sum, count->node));

		if (is_chosen < 0)
			return is_chosen;
		if (is_chosen)
			counts->items[kept++] = *count;
		else if (dropped && !op_array_push(dropped, *count))
			return -ENOMEM;
	}
	counts->count = kept;
	return 0;
}

/* As judge(), for any frame at all. */
static int judge_all(const struct symbol_filter *filter, const struct profile *profile,
		     struct namer *namer)
{
	OP_AUTO(op_map_free) struct op_map verdicts = { 0 };
	int is_chosen = 0;

	for (uint32_t frame = 0; !is_chosen && frame < profile->sum.frames.count; frame++)
		is_chosen = judge(filter, namer, &verdicts, frame);
	return is_chosen;
}

int symbol_filter_apply(const struct symbol_filter *filter, struct profile *profile,
			struct namer *namer, struct op_error *error)
{
	size_t left = 0;

	if (!symbol_filter_is_set(filter))
		return 0;
	for (size_t i = 0; i < profile->events.count; i++) {
		odb_counts *counts = profile->sum.counters.items[i].counts;
		struct profile_event *event = &profile->events.items[i];

		if (sift(filter, profile, namer, &counts[ODB_STACKS], &event->unlisted) ||
		    sift(filter, profile, namer, &counts[ODB_DETAILS], NULL))
			return op_fail_memory(error);
		OP_FOR_EACH (count, &event->unlisted) {
			event->samples -= count->samples;
			event->weight -= count->weight;
		}
		left += counts[ODB_STACKS].count + counts[ODB_DETAILS].count;
	}

	int has_any = left ? 1 : filter->accepts_callers ? judge_all(filter, profile, namer) : 0;

	if (has_any < 0)
		return op_fail_memory(error);
	return has_any ? 0
		       : op_fail(error, -ENODATA,
				 "no samples are in the chosen symbols; names are matched whole, "
				 "and "
				 "a comma within one is written \\,");
}
