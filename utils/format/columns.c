#include "utils/format/columns.h"

#include <ctype.h>
#include <stdio.h>

#define SAMPLES "samples"

/* Pyroscope files a profile under CPU time by the name "cpu". */
static struct column_name plain_name(const struct profile *profile, size_t counter)
{
	const struct odb_event *event = &profile->sum.counters.items[counter].event;
	struct column_name name = { .is_time = event->flags & ODB_EVENT_IS_TIME };
	bool is_cpu = name.is_time && !(event->flags & (ODB_EVENT_IS_WAIT | ODB_EVENT_IS_CALLS));
	unsigned char first = (unsigned char)event->name[0];

	snprintf(name.text, sizeof(name.text), "%s%s",
		 is_cpu || (isascii(first) && isalpha(first)) ? "" : "event_",
		 is_cpu ? "cpu" : event->name);
	for (unsigned char *next = (unsigned char *)name.text; *next; next++)
		if (!isascii(*next) || !isalnum(*next))
			*next = '_';
	return name;
}

struct column_name column_name(const struct profile *profile, uint32_t first_counter, size_t column)
{
	size_t counter = first_counter + column / 2;
	struct column_name name = plain_name(profile, counter);
	bool is_taken = strstr(name.text, SAMPLES);
	size_t length = strlen(name.text);

	if (!column)
		return (struct column_name){ SAMPLES, false };
	for (size_t earlier = first_counter; earlier < counter; earlier++)
		is_taken |= !strcmp(name.text, plain_name(profile, earlier).text);
	if (is_taken)
		length += (size_t)snprintf(name.text + length, sizeof(name.text) - length, "_%zu",
					   column / 2 + 1);
	if (column % 2)
		return name;
	snprintf(name.text + length, sizeof(name.text) - length, "_" SAMPLES);
	name.is_time = false;
	return name;
}
