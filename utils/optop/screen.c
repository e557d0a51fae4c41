#include "utils/optop/screen.h"

#include <inttypes.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "utils/optop/pen.h"

enum { PAIR_ACCENT = 1, PAIR_KERNEL, PAIR_GOOD, PAIR_NOTICE };

enum {
	/* With fewer lines, there are only the headline and the rows. */
	ROOMY_LINES = 8,
	/* The columns that it takes to show more than a share and a name. */
	COLUMNS_FOR_NUMBERS = 50,
	COLUMNS_FOR_DETAIL = 64,
	COLUMNS_FOR_BAR = 80,
	BAR_WIDTH = 10,
};

int screen_open(void **terminal, struct op_error *error)
{
	static const short colours[] = { [PAIR_ACCENT] = COLOR_CYAN,
					 [PAIR_KERNEL] = COLOR_MAGENTA,
					 [PAIR_GOOD] = COLOR_GREEN,
					 [PAIR_NOTICE] = COLOR_YELLOW };
	const char *plain = getenv("NO_COLOR");

	if (!isatty(STDIN_FILENO) || !isatty(STDOUT_FILENO))
		return op_fail(error, -ENOTTY,
			       "this is no terminal; opreport --since=10s --by=symbol prints the "
			       "same as text");
	*terminal = newterm(NULL, stdout, stdin);
	if (!*terminal || !tigetstr("cup"))
		return op_fail(error, -ENOTTY, "TERM names no terminal that can be drawn on");
	cbreak();
	noecho();
	keypad(stdscr, TRUE);
	set_escdelay(50);
	curs_set(0);
	if ((!plain || !*plain) && has_colors() && start_color() == OK &&
	    use_default_colors() == OK)
		for (short pair = 1; pair < (short)OP_COUNT_OF(colours); pair++)
			init_pair(pair, colours[pair], -1);
	return 0;
}

void screen_close(void *terminal)
{
	if (!terminal)
		return;
	endwin();
	delscreen(terminal);
}

int screen_page(void)
{
	return MAX(LINES < ROOMY_LINES ? LINES - 2 : LINES - 4, 1);
}

static const struct odb_counter *counter_of(const struct top *top)
{
	const struct profile *profile = top_profile(top);

	return profile->events.count ? &profile->sum.counters.items[top->counter] : NULL;
}

static double rate_of(const struct top *top, uint64_t weight)
{
	const struct profile *profile = top_profile(top);

	return profile_rate(profile, top->counter, weight,
			    profile->events.items[top->counter].duration);
}

static void draw_time(struct pen *pen, const struct top *top)
{
	const struct profile *profile = top_profile(top);
	bool is_live = reel_is_live(&top->reel);
	struct when_range time =
		profile->covered.count ? coverage_extent(&profile->covered) : top->reel.past;
	uint64_t length = time.until - time.since;
	struct when_text start = when_for_people(is_live ? time.until : time.since);
	const unsigned date = sizeof("2026-03-01");
	bool is_today = !strncmp(start.text, when_for_people(op_clock(CLOCK_REALTIME)).text, date);

	if (!time.until)
		return;
	if (length >= OP_SECOND)
		length += OP_SECOND / 2;
	pen_print(pen, A_BOLD, " %.*s", is_today ? 8 : (int)date + 8,
		  start.text + (is_today ? date : 0));
	pen_print(pen, A_NORMAL, is_live ? ", last %s" : " for %s", when_length(length).text);
}

static void draw_headline(const struct top *top)
{
	const struct odb_counter *counter = counter_of(top);
	const struct profile *profile = top_profile(top);
	bool is_sampling = follower_is_live(&top->reel.follower);
	bool is_live = reel_is_live(&top->reel);
	struct pen pen = pen_on(0);

	pen_put(&pen,
		A_REVERSE | A_BOLD |
			COLOR_PAIR(is_live && is_sampling && !top->is_paused ? PAIR_GOOD
									     : PAIR_NOTICE),
		!is_live	 ? " PAST "
		: top->is_paused ? " PAUSED "
		: is_sampling	 ? " LIVE "
				 : " STOPPED ");
	draw_time(&pen, top);
	if (!is_live && !is_sampling)
		pen_put(&pen, COLOR_PAIR(PAIR_NOTICE), "  no daemon is sampling");
	if (!counter || top->reel.why_empty.message[0])
		return;

	const struct profile_event *event = &profile->events.items[top->counter];
	uint64_t lost = odb_stats_lost(&counter->stats);

	if (lost)
		pen_print(&pen, A_BOLD | COLOR_PAIR(PAIR_NOTICE), "  %" PRIu64 " lost", lost);
	pen_print(&pen, A_BOLD, counter->event.flags & ODB_EVENT_IS_TIME ? "  %.2f" : "  %.0f",
		  rate_of(top, event->weight));
	if (profile_is_wait(profile, top->counter))
		pen_put(&pen, A_NORMAL, " threads waiting");
	else if (counter->event.flags & ODB_EVENT_IS_TIME)
		pen_print(&pen, A_NORMAL, " of %u cores", profile->sum.info.cpu_count);
	else
		pen_put(&pen, A_NORMAL, " a second");
	pen_print(&pen, A_DIM, "  %" PRIu64 " samples of ", event->samples);
	pen_put(&pen, A_DIM, counter->event.name);
}

static void draw_path(const struct top *top, int line)
{
	static const char *const titles[] = { "Units", "Processes", "Functions", "Callers" };
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };
	struct pen pen = pen_on(line);

	pen_put(&pen, A_BOLD | COLOR_PAIR(PAIR_ACCENT), titles[top->level]);
	if (top->search[0]) {
		pen_put(&pen, A_NORMAL, " with ");
		pen_put(&pen, A_BOLD | COLOR_PAIR(PAIR_NOTICE), top->search);
	}
	/* The start of a long path gives way. */
	for (size_t first = 0; first < top->depth; first++) {
		path.size = 0;
		op_buffer_printf(&path, first ? " of ..." : " of ");
		for (size_t i = first; i < top->depth; i++) {
			const struct step *step = &top->path[i];

			if (i)
				op_buffer_printf(&path,
						 step->level == LEVEL_CALLERS ? " < " : " > ");
			op_buffer_printf(&path, "%s", step->subject.name);
			if (step->subject.pid != ODB_NONE)
				op_buffer_printf(&path, " (%" PRIu64 ")", step->subject.pid);
		}
		if (pen.column + pen_width(op_buffer_text(&path)) <= pen.end)
			break;
	}
	pen_put(&pen, A_NORMAL, op_buffer_text(&path));
	for (const char *const *word = top->reel.words; *word; word++) {
		pen_put(&pen, A_DIM, word == top->reel.words ? "   only " : " ");
		pen_put(&pen, A_DIM, *word);
	}
}

struct layout {
	bool has_total;
	bool has_rate;
	bool has_bar;
	bool has_pid;
	/* The bar, the rate and a lone share are of the total. */
	bool is_by_total;
	int name_width;
	/* What the longest bar stands for. */
	uint64_t heaviest;
};

static struct layout lay_out(const struct top *top)
{
	bool is_code = top->level >= LEVEL_FUNCTIONS;
	struct layout layout = {
		.has_total = is_code && COLS >= COLUMNS_FOR_NUMBERS,
		.has_rate = COLS >= COLUMNS_FOR_NUMBERS,
		.has_bar = COLS >= COLUMNS_FOR_BAR,
		.has_pid = top->level == LEVEL_PROCESSES && COLS >= COLUMNS_FOR_NUMBERS / 2,
		.is_by_total = top->is_by_total && is_code,
		.heaviest = MAX(top->rows.sum.weight, 1),
	};
	int left = COLS - 8 - 7 * layout.has_total - 8 * layout.has_rate -
		   (BAR_WIDTH + 1) * layout.has_bar - 9 * layout.has_pid;

	if (top->level == LEVEL_UNITS || COLS < COLUMNS_FOR_DETAIL)
		layout.name_width = left;
	else if (is_code)
		layout.name_width = left - 2 - MIN(left / 3, 28);
	else
		layout.name_width = MIN(left / 3, 24);
	return layout;
}

static void draw_titles(const struct top *top, const struct layout *layout, int line)
{
	static const char *const names[] = { "UNIT", "PROGRAM", "FUNCTION", "CALLER" };
	static const char *const details[] = { "", "COMMAND", "IMAGE", "IMAGE" };
	const struct odb_counter *counter = counter_of(top);
	bool is_code = top->level >= LEVEL_FUNCTIONS;
	struct pen pen = pen_on(line);

	pen_fill_line(&pen, A_UNDERLINE);
	if (!is_code)
		pen_put(&pen, 0, " SHARE ");
	if (is_code && (layout->has_total || !layout->is_by_total))
		pen_put(&pen, 0, layout->is_by_total ? "  SELF " : " *SELF ");
	if (layout->has_total || layout->is_by_total)
		pen_put(&pen, 0, layout->is_by_total ? "*TOTAL " : " TOTAL ");
	if (layout->has_rate)
		pen_print(&pen, 0, "%7s ",
			  !(counter->event.flags & ODB_EVENT_IS_TIME) ? "PER SEC"
			  : counter->event.flags & ODB_EVENT_IS_WAIT  ? "THREADS"
								      : "CORES");
	pen.column += 1 + (BAR_WIDTH + 1) * layout->has_bar;
	if (layout->has_pid)
		pen_put(&pen, 0, "    PID  ");
	pen_put_cell(&pen, 0, names[top->level], layout->name_width);
	pen_put(&pen, 0, details[top->level]);
}

static void draw_bar(struct pen *pen, double share, attr_t style)
{
	static const char *const blocks[] = { "",	"\u258f", "\u258e", "\u258d", "\u258c",
					      "\u258b", "\u258a", "\u2589", "\u2588" };
	struct pen bar = *pen;

	for (int eighths = (int)(share * BAR_WIDTH * 8 + 0.5); eighths > 0; eighths -= 8)
		pen_put(&bar, style,
			pen_has_unicode() ? blocks[MIN(eighths, 8)]
			: eighths >= 4	  ? "#"
					  : "");
	pen->column += BAR_WIDTH + 1;
}

static void draw_rate(struct pen *pen, const struct top *top, uint64_t weight)
{
	const char *prefix = " kMGTPE";
	double rate = rate_of(top, weight);

	while (rate >= 10000 && prefix[1]) {
		rate /= 1000;
		prefix++;
	}
	if (*prefix != ' ')
		pen_print(pen, A_NORMAL, "%6.0f%c ", rate, *prefix);
	else
		pen_print(pen, A_NORMAL,
			  counter_of(top)->event.flags & ODB_EVENT_IS_TIME ? "%7.2f " : "%7.0f ",
			  rate);
}

static void draw_row(const struct top *top, const struct layout *layout, size_t number, int line)
{
	const struct row *row = &top->rows.all.items[number];
	uint64_t whole = top_profile(top)->events.items[top->counter].weight;
	struct amount shown = layout->is_by_total ? row->total : row->self;
	attr_t colour = COLOR_PAIR(row->is_kernel ? PAIR_KERNEL : PAIR_ACCENT);
	struct pen pen = pen_on(line);

	if (number == top->selected)
		pen_fill_line(&pen, A_REVERSE);
	pen_print(&pen, layout->is_by_total ? A_NORMAL : A_BOLD, "%5.1f%% ",
		  amount_percent(layout->has_total ? row->self : shown, whole));
	if (layout->has_total)
		pen_print(&pen, layout->is_by_total ? A_BOLD : A_NORMAL, "%5.1f%% ",
			  amount_percent(row->total, whole));
	if (layout->has_rate)
		draw_rate(&pen, top, shown.weight);
	pen.column++;
	if (layout->has_bar)
		draw_bar(&pen, (double)shown.weight / (double)layout->heaviest, colour);
	if (layout->has_pid && row->subject.pid != ODB_NONE)
		pen_print(&pen, A_NORMAL, "%7" PRIu64 "  ", row->subject.pid);
	else if (layout->has_pid)
		pen_put(&pen, A_NORMAL, "      -  ");
	pen_put_cell(&pen, row->is_kernel ? colour : A_NORMAL, row->subject.name,
		     layout->name_width);
	pen_put(&pen, A_DIM, row->detail);
}

/* Breaks lines between words. */
static void draw_paragraph(const char *text, int line)
{
	OP_AUTO(op_freep) char *copy = strdup(text);
	struct pen pen = pen_on(line);

	for (char *rest = copy, *word; (word = strsep(&rest, " ")) && pen.line < LINES;) {
		if (pen.column && pen.column + pen_width(word) > pen.end)
			pen = pen_on(pen.line + 1);
		if (pen.line < LINES)
			pen_put(&pen, COLOR_PAIR(PAIR_NOTICE), word);
		pen.column++;
	}
}

static void draw_rows(struct screen *screen, const struct top *top, int line)
{
	struct layout layout = lay_out(top);
	size_t page = (size_t)screen_page();
	size_t count = top->rows.all.count;

	if (!count) {
		draw_paragraph(top->reel.why_empty.message[0] ? top->reel.why_empty.message
			       : top->rows.sum.samples	      ? "no row has that text"
							      : "this has no samples in that time",
			       line + (LINES >= ROOMY_LINES));
		return;
	}
	if (LINES >= ROOMY_LINES)
		draw_titles(top, &layout, line++);
	screen->scrolled = MIN(MIN(screen->scrolled, top->selected), count - MIN(count, page));
	if (top->selected >= screen->scrolled + page)
		screen->scrolled = top->selected - page + 1;
	for (size_t i = screen->scrolled; i < MIN(count, screen->scrolled + page); i++)
		draw_row(top, &layout, i, line++);
}

static const struct key_help {
	const char *keys;
	/* For the last line, if it is worth the room. */
	const char *hint;
	const char *meaning;
} key_help[] = {
	{ "?", "help", "show these keys" },
	{ "q", "quit", "quit" },
	{ "Enter", "in", "go in: from a unit to processes, functions, callers (or Right)" },
	{ "Esc", "out", "go back out (or Left, Backspace)" },
	{ "u", "units", "list units" },
	{ "p", "processes", "list processes" },
	{ "f", "functions", "list functions" },
	{ "[ ]", "time", "step back and forth in time; { and } take ten steps" },
	{ "/", "search", "list only rows with some text" },
	{ "n", "now", "return to now" },
	{ "t", "go to", "go to a time: 10m, 03:12, yesterday 14:00" },
	{ "+ -", "span", "show a longer or shorter time" },
	{ "s", "sort", "sort by self or by total, which includes what a function calls" },
	{ "e", NULL, "show the next event" },
	{ "Space", "pause", "hold the screen still" },
	{ "Up Down", NULL, "choose a row (or k, j, PgUp, PgDn, Home, End)" },
};

static void draw_help(void)
{
	for (int i = 0; i < (int)OP_COUNT_OF(key_help) && i + 1 < LINES; i++) {
		struct pen pen = pen_on(i + 1 + (LINES > (int)OP_COUNT_OF(key_help) + 1));

		pen_print(&pen, A_BOLD | COLOR_PAIR(PAIR_ACCENT), "%8s  ", key_help[i].keys);
		pen_put(&pen, A_NORMAL, key_help[i].meaning);
	}
}

static void draw_footer(const struct screen *screen, const struct top *top)
{
	const char *notice =
		screen->notice.message[0] ? screen->notice.message : top->reel.warning.message;
	struct pen pen = pen_on(LINES - 1);

	if (!screen->question && !*notice && LINES < ROOMY_LINES)
		return;
	pen_fill_line(&pen, A_NORMAL);
	if (screen->question) {
		pen_put(&pen, A_BOLD, screen->question);
		pen_put(&pen, A_NORMAL, screen->answer);
		pen_put(&pen, A_REVERSE, " ");
		return;
	}
	pen_put(&pen, COLOR_PAIR(PAIR_NOTICE), notice);
	for (const struct key_help *key = key_help;
	     !*notice && key < key_help + OP_COUNT_OF(key_help); key++) {
		if (!key->hint)
			continue;
		if (pen.column + (int)(strlen(key->keys) + 1 + strlen(key->hint)) > pen.end)
			break;
		pen_put(&pen, A_BOLD | COLOR_PAIR(PAIR_ACCENT), key->keys);
		pen.column++;
		pen_put(&pen, A_DIM, key->hint);
		pen.column += 2;
	}
}

void screen_draw(struct screen *screen, const struct top *top)
{
	int line = MIN(LINES - 1, 2);

	attrset(A_NORMAL);
	erase();
	if (line > 0)
		draw_headline(top);
	if (screen->shows_help) {
		draw_help();
	} else {
		if (line > 1)
			draw_path(top, 1);
		draw_rows(screen, top, line);
		draw_footer(screen, top);
	}
	refresh();
}
