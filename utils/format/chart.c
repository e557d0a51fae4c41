/* A timeline for the terminal: a line of bars per group, all on one scale. */
#include <langinfo.h>
#include <locale.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"
#include "utils/format/format.h"
#include "utils/format/heading.h"
#include "utils/profile/timeline.h"

enum { MOST_ROWS = 20, LEVELS = 8, STEPS_PER_LABEL = 15 };

struct chart {
	const struct timeline *timeline;
	const struct format_options *options;
	bool has_unicode;
	double peak;
	struct op_buffer text;
};

static void chart_free(struct chart *chart)
{
	op_buffer_free(&chart->text);
}

static bool terminal_has_unicode(void)
{
	locale_t locale = newlocale(LC_CTYPE_MASK, "", (locale_t)0);
	bool has = locale && !strcmp(nl_langinfo_l(CODESET, locale), "UTF-8");

	if (locale)
		freelocale(locale);
	return has;
}

static double peak_of(const struct timeline *timeline, const struct timeline_row *row)
{
	double peak = 0;

	for (size_t step = 0; step < timeline->profile->steps.recorded.count; step++)
		peak = MAX(peak, timeline_rate(timeline, row, step));
	return peak;
}

static void add_bar(struct chart *chart, const struct timeline_row *row, size_t step)
{
	static const char *const blocks[LEVELS] = { "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" };
	double rate = timeline_rate(chart->timeline, row, step);
	int level = rate > 0 ? MIN((int)(LEVELS * rate / chart->peak), LEVELS - 1) : 0;

	if (!chart->timeline->profile->steps.recorded.items[step])
		op_buffer_printf(&chart->text, "?");
	else if (!row->cells[step].samples)
		op_buffer_printf(&chart->text, " ");
	else if (chart->has_unicode)
		op_buffer_printf(&chart->text, "%s", blocks[level]);
	else
		op_buffer_printf(&chart->text, "%c", "_.-:=+*#"[level]);
}

static void add_row(struct chart *chart, const struct timeline_row *row)
{
	const struct timeline *timeline = chart->timeline;
	int decimals = profile_has_cores(timeline->profile, 0) ? 3 : 0;

	op_buffer_printf(&chart->text, "%8.*f %8.*f |", decimals, timeline_mean(timeline, row),
			 decimals, peak_of(timeline, row));
	for (size_t step = 0; step < timeline->profile->steps.recorded.count; step++)
		add_bar(chart, row, step);
	op_buffer_printf(&chart->text, "|");
	for (size_t key = 0; row->group && key < timeline->groups.keys.count; key++) {
		op_buffer_printf(&chart->text, key ? "  " : " ");
		format_group_value(&chart->text, &timeline->groups.keys, row->group, key,
				   chart->options);
	}
	if (!row->group)
		op_buffer_printf(&chart->text, " (%zu more)", timeline->rest_count);
	op_buffer_printf(&chart->text, "\n");
}

static void add_heading(struct chart *chart)
{
	const struct profile *profile = chart->timeline->profile;
	const struct steps *steps = &profile->steps;
	struct when_range extent = coverage_extent(&profile->covered);
	bool is_long = extent.until - extent.since >= OP_DAY;

	op_text_add(&chart->text, profile->sum.counters.items[0].event.name, OP_TEXT_TERMINAL);
	op_buffer_printf(
		&chart->text,
		" in %s, from %s to %s\nA column is %s, a full bar is %.3g, and ? was not "
		"recorded%s\n%8s %8s  ",
		rate_name(profile, 0), when_for_people(extent.since).text,
		when_for_people(extent.until).text, when_length(steps->length).text, chart->peak,
		profile_is_wait(profile, 0) ? "; a wait counts where it ends" : "", "mean", "peak");
	for (size_t step = 0; step < steps->recorded.count; step += STEPS_PER_LABEL) {
		time_t second = (time_t)((steps->start + step * steps->length) / OP_SECOND);
		char label[STEPS_PER_LABEL] = "";
		struct tm local;

		if (localtime_r(&second, &local))
			strftime(label, sizeof(label),
				 steps->length < 60 * OP_SECOND ? "%T"
				 : is_long			? "%m-%d %R"
								: "%R",
				 &local);
		op_buffer_printf(&chart->text, "%-*s",
				 step + STEPS_PER_LABEL < steps->recorded.count ? STEPS_PER_LABEL
										: 0,
				 label);
	}
	op_buffer_printf(&chart->text, "\n");
}

int format_chart(FILE *out, const struct profile *profile, struct namer *namer,
		 const struct format_options *options)
{
	OP_AUTO(timeline_free) struct timeline timeline = { 0 };
	OP_AUTO(chart_free)
	struct chart chart = { &timeline, options, .has_unicode = terminal_has_unicode() };

	if (timeline_build(&timeline, profile, namer, options->report.keys,
			   options->report.threshold,
			   options->report.threshold > 0 ? SIZE_MAX : MOST_ROWS))
		return -ENOMEM;
	chart.peak = peak_of(&timeline, &timeline.rest);
	OP_FOR_EACH (row, &timeline.rows)
		chart.peak = MAX(chart.peak, peak_of(&timeline, row));
	if (!options->has_no_header)
		add_heading(&chart);
	OP_FOR_EACH (row, &timeline.rows)
		add_row(&chart, row);
	if (timeline.rest_count)
		add_row(&chart, &timeline.rest);
	fputs(op_buffer_text(&chart.text), out);
	return chart.text.failed ? -ENOMEM : 0;
}
