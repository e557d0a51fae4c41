#include "utils/optop/top.h"

#include <sys/param.h>

#include "libop/base/text.h"

void top_free(struct top *top)
{
	rows_free(&top->rows);
	lexicon_free(&top->lexicon);
	reel_free(&top->reel);
	op_pool_free(&top->strings);
}

static uint32_t find_event(const struct top *top)
{
	const struct odb_samples *sum = &top_profile(top)->sum;

	for (uint32_t i = 0; i < sum->counters.count; i++)
		if (!strcmp(sum->counters.items[i].event.name, top->event))
			return i;
	return 0;
}

int top_list(struct top *top, struct op_error *error)
{
	top->counter = find_event(top);

	struct rows_query query = { top->level,	  top->path,   top->depth,
				    top->counter, top->search, top->is_by_total };

	rows_free(&top->rows);
	top->selected = 0;
	if (top->reel.why_empty.message[0])
		return 0;
	if (rows_make(&top->rows, &query, &top->lexicon))
		return op_fail_memory(error);
	for (size_t i = 0; top->followed.name && i < top->rows.all.count; i++)
		if (subject_equal(&top->rows.all.items[i].subject, &top->followed))
			top->selected = i;
	return 0;
}

int top_load(struct top *top, struct op_error *error)
{
	int err = reel_load(&top->reel, error);

	if (!err && lexicon_turn_to(&top->lexicon, top_profile(top)))
		return op_fail_memory(error);
	return err ? err : top_list(top, error);
}

/* Without a name if there is no row, or no memory. */
static struct subject keep_selected(struct top *top)
{
	if (!top->rows.all.count)
		return (struct subject){ 0 };

	struct subject subject = top->rows.all.items[top->selected].subject;

	subject.image = op_pool_intern(&top->strings, subject.image);
	subject.name = subject.image ? op_pool_intern(&top->strings, subject.name) : NULL;
	return subject;
}

void top_move(struct top *top, long rows)
{
	long last = (long)top->rows.all.count - 1;

	top->selected = (size_t)MAX(MIN((long)top->selected + rows, last), 0);
	top->followed = top->selected ? keep_selected(top) : (struct subject){ 0 };
}

static void go_to(struct top *top, enum level level, struct subject followed)
{
	top->level = level;
	top->followed = followed;
	top->search[0] = '\0';
}

void top_enter(struct top *top)
{
	struct subject subject = keep_selected(top);

	/* What only stands in for callers has none. */
	if (!subject.name || top->depth == TOP_DEEPEST ||
	    (top->level == LEVEL_CALLERS && !subject.image[0]))
		return;
	top->path[top->depth++] = (struct step){ top->level, subject };
	go_to(top, MIN(top->level + 1, LEVEL_CALLERS), (struct subject){ 0 });
}

void top_leave(struct top *top)
{
	if (top->search[0]) {
		top->search[0] = '\0';
	} else if (top->depth) {
		top->depth--;
		go_to(top, top->path[top->depth].level, top->path[top->depth].subject);
	}
}

void top_show(struct top *top, enum level level)
{
	while (top->depth && top->path[top->depth - 1].level >= level)
		top->depth--;
	go_to(top, level, (struct subject){ 0 });
}

void top_next_event(struct top *top)
{
	const struct odb_samples *sum = &top_profile(top)->sum;

	if (sum->counters.count)
		op_text_fill(
			top->event, sizeof(top->event),
			sum->counters.items[(top->counter + 1) % sum->counters.count].event.name);
}
