#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "libop/perf/event_sources.h"

void op_events_list(struct op_event_site site, unsigned kinds, struct op_event_visitor visitor)
{
	op_generic_list(kinds, visitor);
	if (kinds & OP_EVENT_PMU)
		op_pmu_list(site, visitor);
	if (kinds & OP_EVENT_VENDOR)
		op_vendor_list(visitor);
	if (kinds & OP_EVENT_TRACEPOINT)
		op_trace_list(site, visitor);
}

bool op_events_cpu_type(struct op_event_site site, char name[OP_EVENT_NAME_SIZE])
{
	return op_events_vendor_model(name) || op_pmu_core_name(site, name);
}

void op_each_entry(int dir_fd, const char *path, void (*visit)(void *context, const char *name),
		   void *context)
{
	struct dirent **entries = NULL;
	int count = scandirat(dir_fd, path, &entries, NULL, versionsort);

	for (int i = 0; i < count; i++) {
		if (entries[i]->d_name[0] != '.')
			visit(context, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
}

static int folded(char letter)
{
	return letter == '_' || letter == '.' || letter == ':' ? '-'
							       : tolower((unsigned char)letter);
}

/* Edits from one to the other, where swapping neighbours is one. Both fit an event's name. */
static size_t distance_between(const char *a, const char *b)
{
	size_t rows[3][OP_EVENT_NAME_SIZE] = { 0 };
	size_t a_length = strlen(a);
	size_t b_length = strlen(b);

	for (size_t i = 0; i <= a_length; i++) {
		size_t *row = rows[i % 3];
		const size_t *above = rows[(i + 2) % 3];
		const size_t *two_above = rows[(i + 1) % 3];

		for (size_t j = 0; j <= b_length; j++) {
			if (!i || !j) {
				row[j] = i + j;
				continue;
			}
			row[j] = MIN(MIN(above[j], row[j - 1]) + 1,
				     above[j - 1] + (folded(a[i - 1]) != folded(b[j - 1])));
			if (i > 1 && j > 1 && folded(a[i - 1]) == folded(b[j - 2]) &&
			    folded(a[i - 2]) == folded(b[j - 1]))
				row[j] = MIN(row[j], two_above[j - 2] + 1);
		}
	}
	return rows[a_length % 3][b_length];
}

/* Suggest @name if @spelling is near. */
static void offer_as(struct op_guess *guess, const char *spelling, const char *name)
{
	enum { MOST_EDITS = 3, LETTERS_PER_EDIT = 3 };
	size_t length = strlen(guess->wanted);

	if (length >= OP_EVENT_NAME_SIZE || strlen(name) >= OP_EVENT_NAME_SIZE ||
	    !strcmp(name, guess->wanted))
		return;

	size_t most = MIN(length / LETTERS_PER_EDIT, MOST_EDITS);

	if (strlen(spelling) > length + most || length > strlen(spelling) + most)
		return;

	size_t distance = distance_between(guess->wanted, spelling);

	if (distance > most || (guess->best[0] && distance >= guess->distance))
		return;
	guess->distance = distance;
	op_text_fill(guess->best, sizeof(guess->best), name);
}

void op_guess_offer(struct op_guess *guess, const char *name)
{
	offer_as(guess, name, name);
}

static void offer_entry(void *guess, const struct op_event_entry *entry)
{
	const char *within = strpbrk(entry->name, ":/");

	op_guess_offer(guess, entry->name);
	/* The system or the PMU may have been left out. */
	if (within && entry->kind != OP_EVENT_VENDOR)
		offer_as(guess, within + 1, entry->name);
}

int op_event_fail_unknown(struct op_event_site site, const char *name, struct op_error *error)
{
	struct op_guess guess = { .wanted = name };

	if (!strncmp(name, "IBS_", strlen("IBS_")))
		return op_fail(error, -EINVAL, "unknown event '%s'; " OP_IBS_ADVICE, name);
	op_events_list(site, OP_EVENT_ANY, (struct op_event_visitor){ offer_entry, &guess });
	if (guess.best[0])
		return op_fail(error, -EINVAL, "unknown event '%s'; did you mean '%s'?", name,
			       guess.best);

	const char *obstacle = op_vendor_obstacle();

	return op_fail(error, -EINVAL, "unknown event '%s'; ophelp lists the events%s%s", name,
		       obstacle ? ". There are no vendor names, since " : "",
		       obstacle ? obstacle : "");
}
