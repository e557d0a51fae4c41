#include "utils/opannotate/listing.h"

#include <inttypes.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/format/heading.h"

enum { COUNT_WIDTH = 6, SHARE_WIDTH = 8 };

/* By the least percentage of its file's or function's samples that a line has. */
static const struct {
	unsigned percent;
	const char *escape;
} colours[] = { { 10, "\033[1;31m" }, { 2, "\033[33m" } };

int listing_start(struct listing *listing)
{
	const struct report *report = listing->report;

	listing->count_width = COUNT_WIDTH;
	for (uint32_t i = 0; i < report->columns.count; i++) {
		/* Only its padding parts a count from the share before it. */
		int width =
			snprintf(NULL, 0, "%" PRIu64, report_count(report, i, report->totals[i])) +
			(i > 0);

		listing->count_width = MAX(listing->count_width, width);
	}
	listing->tally = calloc(report->columns.count + 1, sizeof(*listing->tally));
	return listing->tally ? 0 : -ENOMEM;
}

void listing_free(struct listing *listing)
{
	op_buffer_free(&listing->line);
	free(listing->tally);
}

struct heat listing_heat(const struct report *report, const struct report_row *row)
{
	struct heat heat = { 0 };

	for (size_t i = 0; i < row->cell_count; i++) {
		if (report_is_wait(report, row->cells[i].column))
			heat.waited += row->cells[i].weight;
		else
			heat.samples += row->cells[i].samples;
	}
	return heat;
}

void listing_count(struct listing *listing, const struct report_row *row)
{
	struct heat heat = listing_heat(listing->report, row);

	for (size_t i = 0; i < row->cell_count; i++) {
		listing->tally[row->cells[i].column].samples += row->cells[i].samples;
		listing->tally[row->cells[i].column].weight += row->cells[i].weight;
	}
	listing->tallied.samples += heat.samples;
	listing->tallied.waited += heat.waited;
}

double listing_share(const struct listing *listing, uint32_t column)
{
	uint64_t whole = listing->report->totals[column].weight;

	return whole ? 100.0 * (double)listing->tally[column].weight / (double)whole : 0;
}

void listing_clear_tally(struct listing *listing)
{
	memset(listing->tally, 0, listing->report->columns.count * sizeof(*listing->tally));
	listing->tallied = (struct heat){ 0 };
}

void listing_add_tally(struct listing *listing)
{
	for (uint32_t column = 0; column < listing->report->columns.count; column++)
		op_buffer_printf(&listing->line, "%*" PRIu64 " %s", listing->count_width,
				 report_count(listing->report, column, listing->tally[column]),
				 percent_text(listing_share(listing, column)).text);
	listing_clear_tally(listing);
}

static bool reaches(uint64_t part, uint64_t whole, unsigned percent)
{
	return part && 100.0 * (double)part >= percent * (double)whole;
}

static void add_colour(struct listing *listing)
{
	for (size_t i = 0; i < OP_COUNT_OF(colours) && !listing->is_coloured; i++) {
		listing->is_coloured =
			reaches(listing->tallied.samples, listing->scope.samples,
				colours[i].percent) ||
			reaches(listing->tallied.waited, listing->scope.waited, colours[i].percent);
		if (listing->is_coloured)
			op_buffer_printf(&listing->line, "%s", colours[i].escape);
	}
}

void listing_add_margin(struct listing *listing)
{
	size_t columns = listing->report->columns.count;
	size_t blanks = 2 * columns - 1;

	if (listing->has_colour)
		add_colour(listing);
	if (listing_has_tally(listing))
		listing_add_tally(listing);
	else
		blanks += columns * ((size_t)listing->count_width + SHARE_WIDTH);

	char *room = op_buffer_extend(&listing->line, blanks);

	if (room)
		memset(room, ' ', blanks);
	op_buffer_add(&listing->line, ":", 1);
}

static bool is_plain(char byte)
{
	return byte == '\t' || (byte >= ' ' && byte <= '~');
}

void listing_add_text(struct listing *listing, const char *text, size_t size)
{
	for (size_t length; size; text += length, size -= length) {
		for (length = 1; length < size && *text && text[length]; length++)
			if (is_plain(text[length]) != is_plain(*text))
				break;
		if (is_plain(*text)) {
			op_buffer_add(&listing->line, text, length);
			continue;
		}

		OP_AUTO(op_freep) char *other = strndup(text, length);

		listing->line.failed |= !other;
		op_text_add(&listing->line, other && *other ? other : "\\x00", OP_TEXT_TERMINAL);
	}
}

void listing_add_name(struct listing *listing, const char *name)
{
	op_text_add(&listing->line, name, OP_TEXT_TERMINAL);
}

void listing_add_total(struct listing *listing, const struct report_row *function)
{
	op_buffer_printf(&listing->line, " /* ");
	listing_add_name(listing, function->symbol);
	op_buffer_printf(&listing->line, " total: ");
	listing_count(listing, function);
	listing_add_tally(listing);
	op_buffer_printf(&listing->line, " */");
}

void listing_end_line(struct listing *listing)
{
	fputs(op_buffer_text(&listing->line), listing->out);
	fputs(listing->is_coloured ? "\033[0m\n" : "\n", listing->out);
	listing->line.size = 0;
	listing->is_coloured = false;
}

void listing_print_heading(struct listing *listing, const char *interpretation)
{
	op_buffer_printf(&listing->line, "/* \n * Command line: ");
	for (char *const *word = listing->command_line; *word; word++) {
		listing_add_name(listing, *word);
		op_buffer_add(&listing->line, " ", 1);
	}
	op_buffer_printf(&listing->line, "\n * " LISTING_SIGNATURE " * %s * \n", interpretation);
	heading_add_preamble(&listing->line, listing->report, " * ");
	op_buffer_printf(&listing->line, " */");
	listing_end_line(listing);
}
