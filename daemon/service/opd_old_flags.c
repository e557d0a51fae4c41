#include "daemon/service/opd_old_flags.h"

#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/control/options.h"
#include "libop/control/settings.h"

enum { FIRST = OP_OPTION_OWN + 0x80 };

/* NAME:CODE:COUNTER:COUNT:UNITMASK:KERNEL:USER */
enum { NAME, CODE, COUNTER, COUNT, FIELDS = 7 };

const struct poptOption opd_old_flags[] = {
	OP_VALUED("events", 'e', FIRST, "LIST",
		  "as --event, or NAME:CODE:COUNTER:COUNT:MASK:KERNEL:USER"),
	OP_VALUED("separate-lib", 0, FIRST + 1, "0|1", "a word of --separate"),
	OP_VALUED("separate-kernel", 0, FIRST + 2, "0|1", "likewise"),
	OP_VALUED("separate-thread", 0, FIRST + 3, "0|1", "likewise"),
	OP_VALUED("separate-cpu", 0, FIRST + 4, "0|1", "likewise"),
	POPT_TABLEEND,
};

/* The name tells the code, and the kernel picks the counter. */
static void add_event(const char *text, struct op_buffer *words)
{
	char copy[OP_EVENT_TEXT_SIZE];
	char *rest = copy;
	const char *fields[FIELDS] = { 0 };
	uint64_t number;
	bool fits = snprintf(copy, sizeof(copy), "%s", text) < (int)sizeof(copy);

	for (size_t i = 0; i < FIELDS; i++)
		fields[i] = strsep(&rest, ":");
	if (fits && !rest && fields[FIELDS - 1] &&
	    op_parse_number(fields[CODE], UINT64_MAX, &number) &&
	    op_parse_number(fields[COUNTER], UINT64_MAX, &number))
		op_word_add(words, "event", "%s:%s", fields[NAME], text + (fields[COUNT] - copy));
	else
		op_word_add(words, "event", "%s", text);
}

/* OProfile ends each item with a comma, and gives none in timer mode. */
static void add_events(const char *list, struct op_buffer *words)
{
	OP_AUTO(op_freep) char *copy = strdup(*list ? list : "TIMER");
	char *rest = copy;

	words->failed |= !copy;
	while (rest && *rest)
		add_event(op_next_event(&rest), words);
}

void opd_old_flags_take(int option, const char *argument, struct op_buffer *words)
{
	size_t row = (size_t)(option - FIRST);

	if (!row)
		add_events(argument, words);
	else if (row < OP_COUNT_OF(opd_old_flags) - 1)
		op_word_add(words, opd_old_flags[row].longName, "%s", argument);
}
