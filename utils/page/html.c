/* The page is fixed, but for one element of JSON, which web/data.js describes. That has millions of
 * numbers, so it is written as it is made. */
#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/format/xml.h"
#include "utils/page/flame.h"
#include "utils/page/page.h"
#include "utils/profile/merged.h"
#include "utils/profile/quality.h"
#include "utils/profile/shortfall.h"

enum { PAGE_STEPS = 120 };

/* In embedded.S. */
extern const char page_html[];

struct writer {
	FILE *out;
	struct op_buffer text;
	/* Nothing has been written in the innermost array or object. */
	bool is_first;
};

static void writer_free(struct writer *writer)
{
	op_buffer_free(&writer->text);
}

/* Start a member, or with a NULL @key an element. */
static void begin(struct writer *writer, const char *key)
{
	if (!writer->is_first)
		putc_unlocked(',', writer->out);
	if (key)
		fprintf(writer->out, "\"%s\":", key);
	writer->is_first = false;
}

static void enter(struct writer *writer, const char *key, char bracket)
{
	begin(writer, key);
	putc_unlocked(bracket, writer->out);
	writer->is_first = true;
}

static void leave(struct writer *writer, char bracket)
{
	putc_unlocked(bracket, writer->out);
	writer->is_first = false;
}

static void put_number(struct writer *writer, const char *key, uint64_t number)
{
	begin(writer, key);
	fprintf(writer->out, "%" PRIu64, number);
}

/* As on a terminal. Without a '<', nothing in it can end the element. */
static void put_text(struct writer *writer, const char *key, const char *text)
{
	writer->text.size = 0;
	op_text_add(&writer->text, text, OP_TEXT_TERMINAL);
	begin(writer, key);
	putc_unlocked('"', writer->out);
	for (text = op_buffer_text(&writer->text); *text; text++) {
		if (strchr("\"\\<", *text))
			fprintf(writer->out, "\\u%04x", *text);
		else
			putc_unlocked(*text, writer->out);
	}
	putc_unlocked('"', writer->out);
}

/* An array with @value for each @item of @array. */
#define PUT_COLUMN(writer, key, put, item, array, value)                                           \
	do {                                                                                       \
		enter(writer, key, '[');                                                           \
		OP_FOR_EACH (item, array)                                                          \
			put(writer, NULL, value);                                                  \
		leave(writer, ']');                                                                \
	} while (0)

static int put_functions(struct writer *writer, const struct flame *flame)
{
	OP_SET(const char *) images = { 0 };
	uint32_t number = 0;
	int err = 0;

	enter(writer, "functions", '{');
	PUT_COLUMN(writer, "name", put_text, function, &flame->functions, function->name);
	PUT_COLUMN(writer, "kind", put_number, function, &flame->functions, function->kind);
	PUT_COLUMN(writer, "inlined", put_number, function, &flame->functions,
		   function->is_inlined);
	enter(writer, "image", '[');
	for (size_t i = 0; !err && i < flame->functions.count; i++) {
		err = op_set_intern(&images, &flame->functions.items[i].image, &number);
		put_number(writer, NULL, number);
	}
	leave(writer, ']');
	leave(writer, '}');
	PUT_COLUMN(writer, "images", put_text, image, &images, *image);
	op_set_free(&images);
	return err;
}

static void put_stacks(struct writer *writer, const struct flame *flame)
{
	const struct stack *first = flame->stacks.items;

	enter(writer, "stacks", '{');
	PUT_COLUMN(writer, "back", put_number, stack, &flame->stacks,
		   stack->caller == ODB_NONE ? 0 : (uint64_t)(stack - first) - stack->caller);
	PUT_COLUMN(writer, "function", put_number, stack, &flame->stacks, stack->function);
	leave(writer, '}');
}

static void put_keys(struct writer *writer, const struct flame *flame, size_t chosen)
{
	enter(writer, "keys", '[');
	for (size_t i = 0; i < flame->keys.count; i++) {
		enter(writer, NULL, '{');
		put_text(writer, "name", flame->keys.items[i]->name);
		PUT_COLUMN(writer, "values", put_text, group, &flame->groups, group->values[i]);
		leave(writer, '}');
	}
	leave(writer, ']');
	put_number(writer, "chosenKeys", chosen);
}

static uint64_t common_divisor(const struct flame_track *track)
{
	uint64_t divisor = 0;

	OP_FOR_EACH (amount, &track->amounts) {
		for (uint64_t other = amount->weight; other;) {
			uint64_t rest = divisor % other;

			divisor = other;
			other = rest;
		}
	}
	return divisor ? divisor : 1;
}

static void put_rows(struct writer *writer, const struct flame_track *track, bool is_wait)
{
	uint64_t scale = common_divisor(track);

	put_number(writer, "scale", scale);
	enter(writer, "rows", '{');
	PUT_COLUMN(writer, "stack", put_number, row, &track->rows, row->stack);
	if (is_wait)
		PUT_COLUMN(writer, "place", put_number, row, &track->rows, row->place);
	PUT_COLUMN(writer, "group", put_number, row, &track->rows, row->group);
	PUT_COLUMN(writer, "step", put_number, row, &track->rows, row->step);
	PUT_COLUMN(writer, "samples", put_number, amount, &track->amounts, amount->samples);
	PUT_COLUMN(writer, "weight", put_number, amount, &track->amounts, amount->weight / scale);
	leave(writer, '}');
}

static uint64_t recorded_in(const struct profile *profile, uint32_t counter, size_t step)
{
	const struct profile_event *event = &profile->events.items[counter];

	if (!counter)
		return profile->steps.recorded.items[step];
	return step < event->recorded.count ? event->recorded.items[step] : 0;
}

/* A slice that ends a hair late makes for a last step in which nothing was recorded. */
static size_t count_steps(const struct profile *profile)
{
	size_t count = profile->steps.recorded.count;

	for (uint32_t i = 0; count > 1 && i < profile->events.count; i++)
		if (recorded_in(profile, i, count - 1))
			return count;
	return count > 1 ? count - 1 : count;
}

static void put_event(struct writer *writer, const struct flame_side *side, uint32_t number)
{
	const struct profile *profile = side->profile;
	const struct odb_counter *counter = &profile->sum.counters.items[number];
	const struct profile_event *totals = &profile->events.items[number];
	bool is_wait = profile_is_wait(profile, number);

	enter(writer, NULL, '{');
	put_text(writer, "name", counter->event.name);
	put_number(writer, "isTime", !!(counter->event.flags & ODB_EVENT_IS_TIME));
	put_number(writer, "isWait", is_wait);
	put_number(writer, "hasCores", profile_has_cores(profile, number));
	put_number(writer, "hasStacks", counter->event.depth > 0);
	put_number(writer, "duration", totals->duration);
	enter(writer, "recorded", '[');
	for (size_t step = 0; step < count_steps(profile); step++)
		put_number(writer, NULL, recorded_in(profile, number, step));
	leave(writer, ']');
	put_number(writer, "received", counter->stats.of[ODB_RECEIVED]);
	put_number(writer, "lost", odb_stats_lost(&counter->stats));
	if (totals->stacks.is_measured)
		put_number(writer, "wholeWeight", totals->stacks.whole.weight);
	put_rows(writer, &side->tracks.items[number], is_wait);
	leave(writer, '}');
}

static void put_note(void *writer, const char *message)
{
	put_text(writer, NULL, message);
}

static void put_notes(struct writer *writer, const struct flame_side *side)
{
	const struct op_warner warner = { put_note, writer };
	const struct profile *profile = side->profile;

	enter(writer, "notes", '[');
	if (profile_is_timed(profile) && profile->covered.count)
		coverage_explain(&profile->covered, profile->query.range, warner);
	shortfall_explain(profile, side->namer, true, warner);
	merged_explain(profile, side->namer, warner);
	profile_warn_about_quality(profile, warner);
	leave(writer, ']');
}

static void put_times(struct writer *writer, const struct profile *profile)
{
	const struct steps *steps = &profile->steps;

	if (profile->covered.count && !profile->oprofile_files.count) {
		struct when_range extent = coverage_extent(&profile->covered);

		put_text(writer, "since", when_for_programs(extent.since).text);
		put_text(writer, "until", when_for_programs(extent.until).text);
	}
	enter(writer, "edges", '[');
	for (size_t i = 0; steps->length && i <= count_steps(profile); i++)
		put_text(writer, NULL, when_for_programs(steps->start + i * steps->length).text);
	leave(writer, ']');
}

static void put_sides(struct writer *writer, const struct flame *flame)
{
	enter(writer, "sides", '[');
	for (const struct flame_side *side = flame->sides; side < flame->sides + flame->side_count;
	     side++) {
		enter(writer, NULL, '{');
		put_number(writer, "isPartial", side->profile->is_partial);
		put_times(writer, side->profile);
		put_notes(writer, side);
		enter(writer, "events", '[');
		for (uint32_t i = 0; i < side->tracks.count; i++)
			put_event(writer, side, i);
		leave(writer, ']');
		leave(writer, '}');
	}
	leave(writer, ']');
}

static void put_request(struct writer *writer, const struct format_options *options)
{
	const char *const *words = options->command ? options->command->words : NULL;

	put_number(writer, "isServed", options->is_served);
	put_text(writer, "notice", options->notice ? options->notice : "");
	enter(writer, "words", '[');
	for (; words && *words; words++)
		put_text(writer, NULL, *words);
	leave(writer, ']');
}

/* Add the usual keys that every side can answer. */
static void offer_keys(struct group_keys *keys, const struct diff_input *inputs, size_t count)
{
	static const char *const usual[] = { "host", "unit", "container", "pod",
					     "app",  "comm", "tid",	  "cpu" };
	struct op_error ignored;

	for (size_t i = 0; i < OP_COUNT_OF(usual); i++) {
		struct group_keys more = *keys;
		int err = group_keys_parse(&more, usual[i], &ignored);

		for (size_t side = 0; !err && side < count; side++)
			err = group_keys_check(&more, inputs[side].profile, &ignored);
		if (!err)
			*keys = more;
	}
}

static int write_page(FILE *out, const struct diff_input *inputs, size_t count,
		      const struct format_options *options)
{
	OP_AUTO(flame_free) struct flame flame = { .keys = options->report.keys };
	OP_AUTO(writer_free) struct writer writer = { out, .is_first = true };

	offer_keys(&flame.keys, inputs, count);
	if (flame_build(&flame, inputs, count, options))
		return -ENOMEM;
	fputs(page_html, out);
	fputs("<script type=\"application/json\" id=\"data\">", out);
	enter(&writer, NULL, '{');
	put_request(&writer, options);
	put_keys(&writer, &flame, options->report.keys.count);
	if (put_functions(&writer, &flame))
		return -ENOMEM;
	put_stacks(&writer, &flame);
	put_sides(&writer, &flame);
	leave(&writer, '}');
	fputs("</script>\n", out);
	return writer.text.failed ? -ENOMEM : 0;
}

int format_html(FILE *out, const struct profile *profile, struct namer *namer,
		const struct format_options *options)
{
	return write_page(out, &(struct diff_input){ profile, namer }, 1, options);
}

int format_html_pair(FILE *out, const struct diff_input inputs[DIFF_SIDES],
		     const struct format_options *options)
{
	return write_page(out, inputs, DIFF_SIDES, options);
}

void page_prepare(struct profile_query *query)
{
	query->with_callers = true;
	query->most_steps = PAGE_STEPS;
	query->can_lack_steps = true;
	query->ignored &= ~(unsigned)(PROFILE_CODE | PROFILE_CGROUP | PROFILE_HOST);
}
