#include "utils/format/export.h"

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

void sums_free(struct sums *sums)
{
	op_set_free(&sums->keys);
	op_array_free(&sums->values);
}

int64_t *sums_row(struct sums *sums, struct sums_key key)
{
	uint32_t number;

	if (op_set_intern(&sums->keys, &key, &number))
		return NULL;
	while (sums->values.count < sums->keys.count * sums->width)
		if (!op_array_push(&sums->values, 0))
			return NULL;
	return &sums->values.items[number * sums->width];
}

uint64_t export_address(const struct profile *profile, const struct frame_name *name)
{
	const struct odb_image *image = &profile->sum.images.items[name->image];

	if (export_is_mark(image))
		return 0;
	return odb_image_is_kernel(image) && !name->place.is_in_binary ? export_offset(&name->place)
								       : name->place.address;
}

int export_calls(struct namer *namer, const struct frame_name *name, op_source_frames *calls)
{
	struct op_source_frame own;

	if (namer_calls(namer, &name->place, calls) ||
	    (!calls->count &&
	     (namer_line(namer, &name->place, &own) || !op_array_push(calls, own))))
		return -ENOMEM;
	calls->items[calls->count - 1].function = name->symbol;
	return 0;
}
