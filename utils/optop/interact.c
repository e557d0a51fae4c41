#include "utils/optop/interact.h"

#include <curses.h>
#include <limits.h>
#include <poll.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/optop/screen.h"

#define ASK_SEARCH "Search: "
#define ASK_TIME "Go to (10m, 03:12, yesterday 14:00): "

enum { ESCAPE = 27, DELETE = 127, CONTROL_L = 12, CONTROL_U = 21 };

/* What has to be done after a key. */
enum outcome { REDRAW, RELIST, RELOAD, QUIT };

static enum outcome moved(bool has_moved, struct screen *screen, const char *otherwise)
{
	if (!has_moved)
		op_error_set(&screen->notice, 0, "%s", otherwise);
	return has_moved ? RELOAD : REDRAW;
}

static enum outcome go_to_time(struct top *top, struct screen *screen)
{
	struct when_range range;

	if (!screen->answer[0] || when_parse_range(screen->answer, NULL, op_clock(CLOCK_REALTIME),
						   &range, &screen->notice))
		return REDRAW;
	return moved(reel_seek(&top->reel, range.since), screen,
		     "nothing has been recorded since then");
}

static enum outcome take_typed(struct top *top, struct screen *screen, int key)
{
	bool is_search = !strcmp(screen->question, ASK_SEARCH);
	size_t length = strlen(screen->answer);

	if (key == KEY_BACKSPACE || key == DELETE || key == '\b') {
		while (length && (screen->answer[--length] & 0xc0) == 0x80)
			continue;
	} else if (key == ESCAPE || key == CONTROL_U) {
		length = 0;
	} else if (key >= ' ' && key <= UCHAR_MAX && length + 1 < sizeof(screen->answer)) {
		screen->answer[length++] = (char)key;
	}
	screen->answer[length] = '\0';
	if (key == '\n' || key == KEY_ENTER || key == ESCAPE)
		screen->question = NULL;
	if (!is_search)
		return screen->question ? REDRAW : go_to_time(top, screen);
	op_text_fill(top->search, sizeof(top->search), screen->answer);
	return RELIST;
}

static long rows_of_key(const struct top *top, int key)
{
	switch (key) {
	case KEY_UP:
	case 'k':
		return -1;
	case KEY_DOWN:
	case 'j':
		return 1;
	case KEY_PPAGE:
		return -screen_page();
	case KEY_NPAGE:
		return screen_page();
	case KEY_HOME:
		return -(long)top->rows.all.count;
	case KEY_END:
		return (long)top->rows.all.count;
	default:
		return 0;
	}
}

static enum outcome take_time_key(struct top *top, struct screen *screen, int key)
{
	struct reel *reel = &top->reel;

	switch (key) {
	case '[':
	case '{':
		return moved(reel_step(reel, key == '[' ? -1 : -10), screen,
			     "nothing older has been kept");
	case ']':
	case '}':
		return moved(reel_step(reel, key == ']' ? 1 : 10), screen, "this is now");
	case '+':
	case '=':
	case '-':
		if (!reel_zoom(reel, key != '-'))
			return moved(false, screen, "spans go from a second to an hour");
		op_error_set(&screen->notice, 0, "showing %s at a time, as far as slices allow",
			     when_length(reel->span).text);
		return RELOAD;
	case 'n':
		top->is_paused = false;
		reel_seek(reel, UINT64_MAX);
		return RELOAD;
	case ' ':
		top->is_paused = !top->is_paused;
		return top->is_paused ? REDRAW : RELOAD;
	default:
		return REDRAW;
	}
}

static enum outcome take_key(struct top *top, struct screen *screen, int key)
{
	screen->notice.message[0] = '\0';
	if (screen->question)
		return take_typed(top, screen, key);
	if (screen->shows_help) {
		screen->shows_help = false;
		return REDRAW;
	}
	if (rows_of_key(top, key)) {
		top_move(top, rows_of_key(top, key));
		return REDRAW;
	}
	switch (key) {
	case 'q':
		return QUIT;
	case '?':
	case 'h':
		screen->shows_help = true;
		return REDRAW;
	case '/':
	case 't':
		screen->question = key == '/' ? ASK_SEARCH : ASK_TIME;
		op_text_fill(screen->answer, sizeof(screen->answer), key == '/' ? top->search : "");
		return REDRAW;
	case CONTROL_L:
		clearok(stdscr, TRUE);
		return REDRAW;
	case '\n':
	case KEY_ENTER:
	case KEY_RIGHT:
		top_enter(top);
		return RELIST;
	case ESCAPE:
	case DELETE:
	case KEY_BACKSPACE:
	case KEY_LEFT:
		top_leave(top);
		return RELIST;
	case 'u':
	case 'p':
	case 'f':
		top_show(top, key == 'u'   ? LEVEL_UNITS
			      : key == 'p' ? LEVEL_PROCESSES
					   : LEVEL_FUNCTIONS);
		return RELIST;
	case 's':
		top->is_by_total = !top->is_by_total;
		return RELIST;
	case 'e':
		top_next_event(top);
		return RELIST;
	default:
		return take_time_key(top, screen, key);
	}
}

/* Without a SIGHUP, as under nohup, that is all that tells. */
static bool has_hung_up(void)
{
	struct pollfd input = { .fd = STDIN_FILENO };

	return poll(&input, 1, 0) > 0;
}

static int run(struct top *top, uint64_t delay, struct op_error *error)
{
	struct screen screen = { 0 };
	/* The first screen has the whole open slice, and soon gives way. */
	uint64_t due = op_now() + MIN(delay, OP_SECOND);
	int err = 0;

	while (!err) {
		screen_draw(&screen, top);

		uint64_t now = op_now();

		timeout((int)((due - MIN(due, now) + OP_MILLISECOND - 1) / OP_MILLISECOND));

		int key = getch();
		enum outcome outcome =
			key == ERR || key == KEY_RESIZE ? REDRAW : take_key(top, &screen, key);

		if (outcome == QUIT || (key == ERR && has_hung_up()))
			break;
		if (op_now() >= due) {
			err = reel_advance(&top->reel, error);
			if (reel_is_live(&top->reel) && !top->is_paused)
				outcome = RELOAD;
			due = op_now() + delay;
		}
		if (!err && outcome != REDRAW)
			err = outcome == RELOAD ? top_load(top, error) : top_list(top, error);
	}
	return err;
}

int interact(struct top *top, uint64_t delay, struct op_error *error)
{
	void *terminal = NULL;
	int err = screen_open(&terminal, error);

	if (!err)
		err = run(top, delay, error);
	screen_close(terminal);
	return err;
}
