#include "utils/ocount/layout.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "libop/base/clock.h"
#include "libop/base/text.h"

enum { ID_WIDTH = 10, COUNT_WIDTH = 25, AFTER_NAME = 9, AFTER_FIELDS = 7 };

struct label {
	char text[OP_EVENT_NAME_SIZE + 32];
};

static struct label label_of(const struct op_event *event)
{
	struct label label;

	if (!event->in_kernel || !event->in_user)
		snprintf(label.text, sizeof(label.text), "%s:0x%" PRIx64 ":%d:%d", event->name,
			 event->unit_mask, event->in_kernel, event->in_user);
	else if (event->unit_mask)
		snprintf(label.text, sizeof(label.text), "%s:0x%" PRIx64, event->name,
			 event->unit_mask);
	else
		snprintf(label.text, sizeof(label.text), "%s", event->name);
	return label;
}

/* With commas between the thousands, in every locale. */
static struct label grouped(uint64_t value)
{
	struct label label = { "" };
	char digits[24];
	char *out = label.text;
	int left = snprintf(digits, sizeof(digits), "%" PRIu64, value);

	for (const char *digit = digits; *digit; digit++) {
		*out++ = *digit;
		if (--left && left % 3 == 0)
			*out++ = ',';
	}
	return label;
}

static void add_time(const char *title, uint64_t wall_time, struct op_buffer *out)
{
	op_buffer_printf(out, "%s%" PRIu64 ".%" PRIu64 "\n", title, wall_time / OP_SECOND,
			 wall_time % OP_SECOND / (OP_SECOND / 10));
}

static void add_duration(uint64_t duration, struct op_buffer *out)
{
	uint64_t minutes = duration / OP_MINUTE;

	op_buffer_printf(out, "Events were actively counted for ");
	if (minutes)
		op_buffer_printf(out, "%" PRIu64 " minute%s and %" PRIu64 " seconds.\n", minutes,
				 minutes > 1 ? "s" : "", duration % OP_MINUTE / OP_SECOND);
	else if (duration >= OP_SECOND)
		op_buffer_printf(out, "%.1f seconds.\n", (double)duration / (double)OP_SECOND);
	else
		op_buffer_printf(out, "%" PRIu64 " nanoseconds.\n", duration);
}

static void add_csv_field(const char *text, struct op_buffer *out)
{
	const char *quote = strpbrk(text, ",\"") ? "\"" : "";

	op_buffer_printf(out, "%s", quote);
	for (; *text; text++)
		op_buffer_printf(out, "%s%c", *text == '"' ? "\"" : "", *text);
	op_buffer_printf(out, "%s", quote);
}

static void add_brief(const struct layout *layout, const struct meter_reading *reading,
		      struct op_buffer *out)
{
	OP_FOR_EACH (row, &reading->rows) {
		if (layout->id_title)
			op_buffer_printf(out, "%" PRIu32 ",", row->id);
		add_csv_field(label_of(row->event).text, out);
		op_buffer_printf(out, ",%" PRIu64 ",%.2f\n", row->count.value,
				 op_count_percent(row->count));
	}
}

static void add_table(const struct layout *layout, const struct meter_reading *reading,
		      struct op_buffer *out)
{
	bool is_scaled = false;
	size_t width = 0;

	OP_FOR_EACH (row, &reading->rows) {
		is_scaled |= row->is_scaled;
		width = MAX(width, strlen(row->event->name) + AFTER_NAME);
		width = MAX(width, strlen(label_of(row->event).text) + AFTER_FIELDS);
	}
	op_buffer_printf(out, "Event counts (%s) for ", is_scaled ? "scaled" : "actual");
	op_text_add(out, layout->subject, OP_TEXT_TERMINAL);
	op_buffer_printf(out, ":\n\t%-*s", (int)width, "Event");
	if (layout->id_title)
		op_buffer_printf(out, "%-*s", ID_WIDTH, layout->id_title);
	op_buffer_printf(out, "%-*s%% time counted\n", COUNT_WIDTH, "Count");
	OP_FOR_EACH (row, &reading->rows) {
		op_buffer_printf(out, "\t%-*s", (int)width, label_of(row->event).text);
		if (layout->id_title)
			op_buffer_printf(out, "%-*" PRIu32, ID_WIDTH, row->id);
		op_buffer_printf(out, "%-*s %.2f\n", COUNT_WIDTH - 1,
				 grouped(row->count.value).text, op_count_percent(row->count));
	}
}

void layout_add(const struct layout *layout, const struct meter_reading *reading,
		uint64_t wall_time, struct op_buffer *out)
{
	op_buffer_printf(out, "\n");
	if (wall_time)
		add_time(layout->is_brief ? "timestamp," : "Current time (seconds since epoch): ",
			 wall_time, out);
	else if (!layout->is_brief)
		add_duration(reading->duration, out);
	(layout->is_brief ? add_brief : add_table)(layout, reading, out);
}
