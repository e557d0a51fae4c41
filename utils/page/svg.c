/* A flame graph as an image: no script, and nothing that it has to fetch. The root is at the top,
 * or one thin tower of calls would push all the rest out of sight. */
#include <inttypes.h>
#include <math.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"
#include "utils/format/heading.h"
#include "utils/page/flame.h"
#include "utils/page/page.h"

/* In pixels. */
enum { WIDTH = 1200, MARGIN = 12, HEAD = 44, ROW = 18, PADDING = 4 };
#define CHARACTER 6.7
#define NARROWEST 1.0

struct box {
	/* By side; a single profile is the new one. */
	struct amount amounts[DIFF_SIDES];
	uint32_t depth;
	/* Where it starts, and where its next callee will, in weight. */
	uint64_t start;
	uint64_t next;
};

struct graph {
	struct flame flame;
	/* Numbered alike, and callers first. The first is the root. */
	OP_SET(struct stack) nodes;
	OP_ARRAY(struct box) boxes;
	OP_ARRAY(uint32_t) path;
	/* Those that are wide enough, by depth and then name. */
	OP_ARRAY(uint32_t) shown;
	struct op_buffer plain;
	struct op_buffer text;
};

static void graph_free(struct graph *graph)
{
	flame_free(&graph->flame);
	op_set_free(&graph->nodes);
	op_array_free(&graph->boxes);
	op_array_free(&graph->path);
	op_array_free(&graph->shown);
	op_buffer_free(&graph->plain);
	op_buffer_free(&graph->text);
}

static int push_group(struct graph *graph, const char *name)
{
	uint32_t number;

	return flame_function(&graph->flame,
			      (struct flame_function){ name, "", FLAME_GROUP, false }, &number) ||
			       !op_array_push(&graph->path, number)
		       ? -ENOMEM
		       : 0;
}

static int add_row(struct graph *graph, enum diff_side side, const struct flame_row *row,
		   struct amount amount)
{
	const struct flame *flame = &graph->flame;
	uint32_t node = ODB_NONE;

	for (uint32_t at = row->stack; at != ODB_NONE; at = flame->stacks.items[at].caller)
		if (!op_array_push(&graph->path, flame->stacks.items[at].function))
			return -ENOMEM;
	for (size_t key = flame->keys.count; key--;)
		if (push_group(graph, flame->groups.items[row->group].values[key]))
			return -ENOMEM;
	if (push_group(graph, "all"))
		return -ENOMEM;
	for (uint32_t depth = 0; graph->path.count; depth++) {
		struct stack stack = { node, graph->path.items[--graph->path.count] };

		if (op_set_intern(&graph->nodes, &stack, &node) ||
		    (node == graph->boxes.count &&
		     !op_array_push(&graph->boxes, (struct box){ .depth = depth })))
			return -ENOMEM;
		amount_add(&graph->boxes.items[node].amounts[side], amount);
	}
	return 0;
}

static const struct profile *newest(const struct graph *graph)
{
	return graph->flame.sides[graph->flame.side_count - 1].profile;
}

/* Add the side's samples of the event that is shown. */
static int add_side(struct graph *graph, const struct flame_side *from, enum diff_side side)
{
	const char *event = newest(graph)->sum.counters.items[0].event.name;
	size_t counter = 0;

	while (counter < from->tracks.count &&
	       strcmp(from->profile->sum.counters.items[counter].event.name, event) != 0)
		counter++;
	if (counter == from->tracks.count)
		return 0;

	const struct flame_track *track = &from->tracks.items[counter];

	for (size_t i = 0; i < track->rows.count; i++)
		if (add_row(graph, side, &track->rows.items[i], track->amounts.items[i]))
			return -ENOMEM;
	return 0;
}

static const struct flame_function *function_of(const struct graph *graph, uint32_t node)
{
	return &graph->flame.functions.items[graph->nodes.items[node].function];
}

static double share_of(const struct graph *graph, uint32_t node, enum diff_side side)
{
	return amount_percent(graph->boxes.items[node].amounts[side],
			      graph->boxes.items[0].amounts[side].weight);
}

static double pixels(double percent)
{
	return percent / 100 * (WIDTH - 2 * MARGIN);
}

static int by_depth_and_name(const void *left, const void *right, void *context)
{
	const struct graph *graph = context;
	uint32_t a = *(const uint32_t *)left;
	uint32_t b = *(const uint32_t *)right;
	int order = OP_COMPARE(graph->boxes.items[a].depth, graph->boxes.items[b].depth);

	if (!order)
		order = strcmp(function_of(graph, a)->name, function_of(graph, b)->name);
	return order ? order : OP_COMPARE(a, b);
}

static int lay_out(struct graph *graph, double threshold)
{
	for (uint32_t node = 0; node < graph->nodes.count; node++) {
		double share = share_of(graph, node, DIFF_NEW);

		if (pixels(share) >= NARROWEST && share >= threshold &&
		    !op_array_push(&graph->shown, node))
			return -ENOMEM;
	}
	if (graph->shown.count)
		qsort_r(graph->shown.items, graph->shown.count, sizeof(uint32_t), by_depth_and_name,
			graph);
	for (size_t i = 1; i < graph->shown.count; i++) {
		uint32_t node = graph->shown.items[i];
		struct box *box = &graph->boxes.items[node];
		struct box *caller = &graph->boxes.items[graph->nodes.items[node].caller];

		box->start = box->next = caller->next;
		caller->next += box->amounts[DIFF_NEW].weight;
	}
	return 0;
}

/* @name as on a terminal, cut to @most characters, and escaped. */
static const char *escaped(struct graph *graph, const char *name, size_t most)
{
	graph->plain.size = graph->text.size = 0;
	if (op_text_add(&graph->plain, name, OP_TEXT_TERMINAL) > most && !graph->plain.failed) {
		size_t end = 0;

		for (size_t begun = 0; begun < most; end++)
			begun += (graph->plain.data[end] & 0xc0) != 0x80;
		graph->plain.size = end - 1;
		op_buffer_printf(&graph->plain, "…");
	}
	op_text_add(&graph->text, op_buffer_text(&graph->plain), OP_TEXT_XML);
	return op_buffer_text(&graph->text);
}

static unsigned spread(const char *text)
{
	unsigned hash = 0;

	while (*text)
		hash = (hash * 31 + (unsigned char)*text++) % 65521;
	return hash;
}

/* Like the page's: a hue for each image and blue for the kernel; or red for more and blue for less.
 */
static void print_colour(FILE *out, const struct graph *graph, uint32_t node)
{
	static const unsigned hues[] = { 4, 16, 28, 36, 43, 84, 140 };
	const struct flame_function *function = function_of(graph, node);
	unsigned shade = spread(function->name) % 10;

	if (graph->flame.side_count == DIFF_SIDES) {
		double old = share_of(graph, node, DIFF_OLD);
		double new = share_of(graph, node, DIFF_NEW);

		fprintf(out, "hsl(%d,80%%,%.0f%%)", new > old ? 6 : 214,
			94 - 28 * fabs(new - old) / MAX(old, new));
	} else if (function->kind >= FLAME_MARK) {
		fprintf(out, "hsl(220,14%%,85%%)");
	} else {
		bool is_kernel = function->kind == FLAME_KERNEL;
		unsigned hue =
			is_kernel ? 198
				  : hues[spread(op_base_name(function->image)) % OP_COUNT_OF(hues)];

		fprintf(out, "hsl(%u,%d%%,%u%%)", hue + shade, is_kernel || hue > 60 ? 52 : 86,
			(function->is_inlined ? 78 : 70) + shade * 7 / 10);
	}
}

static void print_amount(FILE *out, const struct profile *profile, struct amount amount)
{
	if (profile_is_wait(profile, 0))
		fprintf(out, "%.3f s", (double)amount.weight / (double)OP_SECOND);
	else
		fprintf(out, "%" PRIu64 " sample%s", amount.samples,
			amount.samples == 1 ? "" : "s");
}

static void print_box(FILE *out, struct graph *graph, uint32_t node)
{
	const struct box *box = &graph->boxes.items[node];
	const char *name = function_of(graph, node)->name;
	double x = MARGIN + pixels(amount_percent((struct amount){ .weight = box->start },
						  graph->boxes.items[0].amounts[DIFF_NEW].weight));
	uint32_t y = HEAD + box->depth * ROW;
	double width = pixels(share_of(graph, node, DIFF_NEW));
	double characters = (width - 2 * PADDING) / CHARACTER;

	fprintf(out, "<g><title>%s (", escaped(graph, name, SIZE_MAX));
	print_amount(out, newest(graph), box->amounts[DIFF_NEW]);
	fprintf(out, ", %.2f%%", share_of(graph, node, DIFF_NEW));
	if (graph->flame.side_count == DIFF_SIDES)
		fprintf(out, ", was %.2f%%", share_of(graph, node, DIFF_OLD));
	fprintf(out,
		")</title><rect x=\"%.1f\" y=\"%u\" width=\"%.1f\" height=\"%d\" rx=\"2\" fill=\"",
		x, y, width - MIN(width / 4, 1), ROW - 1);
	print_colour(out, graph, node);
	fputs("\"/>", out);
	if (characters >= 3)
		fprintf(out, "<text x=\"%.1f\" y=\"%u\">%s</text>", x + PADDING, y + ROW - 6,
			escaped(graph, name, (size_t)characters));
	fputs("</g>\n", out);
}

static void print_heading(FILE *out, struct graph *graph)
{
	const struct profile *profile = newest(graph);
	const struct profile_event *event = profile->events.items;

	fprintf(out, "<g font-family=\"sans-serif\" font-size=\"14\"><text x=\"%d\" y=\"26\">%s: ",
		MARGIN, escaped(graph, profile->sum.counters.items[0].event.name, SIZE_MAX));
	print_amount(out, profile, (struct amount){ event->samples, event->weight });
	if (profile_has_cores(profile, 0))
		fprintf(out, ", %.2f %s for %s", profile_cores(profile, 0, event->weight),
			rate_name(profile, 0), when_length(event->duration).text);
	if (profile->is_partial || graph->flame.sides[0].profile->is_partial)
		fputs(". PARTIAL: some hosts are missing", out);
	fprintf(out,
		"</text><text x=\"%d\" y=\"26\" font-size=\"12\" fill=\"#667\" "
		"text-anchor=\"end\">%s</text></g>\n",
		WIDTH - MARGIN,
		graph->flame.side_count == DIFF_SIDES
			? "Red: a larger share than before. Blue: a smaller one"
			: "A hue for each image; blue is the kernel");
}

static void print_graph(FILE *out, struct graph *graph)
{
	size_t count = graph->shown.count;
	uint32_t deepest = count ? graph->boxes.items[graph->shown.items[count - 1]].depth : 0;
	uint32_t height = HEAD + (deepest + 1) * ROW + MARGIN;

	fprintf(out,
		"<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n"
		"<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"%d\" height=\"%u\" "
		"viewBox=\"0 0 %d %u\" font-family=\"monospace\" font-size=\"11\" "
		"fill=\"#1c1e24\">\n"
		"<rect width=\"100%%\" height=\"100%%\" rx=\"6\" fill=\"#fcfcfd\"/>\n",
		WIDTH, height, WIDTH, height);
	print_heading(out, graph);
	OP_FOR_EACH (node, &graph->shown)
		print_box(out, graph, *node);
	fputs("</svg>\n", out);
}

static int write_svg(FILE *out, const struct diff_input *inputs, size_t count,
		     const struct format_options *options)
{
	OP_AUTO(graph_free) struct graph graph = { .flame.keys = options->report.keys };
	struct flame *flame = &graph.flame;

	if ((!flame->keys.count &&
	     group_keys_parse(&flame->keys, "app", &(struct op_error){ 0 })) ||
	    flame_build(flame, inputs, count, options) ||
	    add_side(&graph, &flame->sides[count - 1], DIFF_NEW) ||
	    (count == DIFF_SIDES && add_side(&graph, &flame->sides[DIFF_OLD], DIFF_OLD)) ||
	    lay_out(&graph, options->report.threshold))
		return -ENOMEM;
	print_graph(out, &graph);
	return graph.plain.failed || graph.text.failed ? -ENOMEM : 0;
}

int format_svg(FILE *out, const struct profile *profile, struct namer *namer,
	       const struct format_options *options)
{
	return write_svg(out, &(struct diff_input){ profile, namer }, 1, options);
}

int format_svg_pair(FILE *out, const struct diff_input inputs[DIFF_SIDES],
		    const struct format_options *options)
{
	return write_svg(out, inputs, DIFF_SIDES, options);
}
