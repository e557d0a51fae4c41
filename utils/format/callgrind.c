/* For KCachegrind and callgrind_annotate. Inlined code counts for the line that it was inlined at,
 * so a function costs what it does in a report of symbols. */
#include <inttypes.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/map.h"
#include "libop/base/text.h"
#include "utils/format/export.h"
#include "utils/format/format.h"
#include "utils/profile/stacks.h"

#define NO_NAME "???"

struct function_key {
	const char *symbol;
	/* NULL for a mark or a thread. */
	const char *image;
	uint64_t offset;
};

/* Where samples fell or calls were made: a frame, or a thread that stands above its stacks. */
struct site {
	uint32_t function;
	uint64_t address;
	struct op_source_frame source;
};

/* Names are written once, and go by a number from then on. */
typedef OP_SET(const char *) name_list;

struct graph {
	const struct profile *profile;
	struct namer *namer;
	OP_SET(struct function_key) functions;
	/* By function: the site with the lowest address, of those with a line if any has one. */
	OP_ARRAY(struct site) starts;
	OP_ARRAY(struct site) sites;
	/* By frame, and then by context: one more than its site's number, or 0. */
	uint32_t *site_numbers;
	/* By site, and by the function called there or else ODB_NONE: the number of calls, and then
	 * the columns. */
	struct sums costs;
	struct op_pool made_up;
	name_list images, files, symbols;
	op_source_frames calls;
	struct op_buffer scratch;
};

/* What is known of a node, for one counter. */
struct flow {
	struct amount through;
	uint64_t own_samples;
};

struct entry {
	uint32_t function;
	struct sums_key key;
	const int64_t *values;
};

static void graph_free(struct graph *graph)
{
	op_set_free(&graph->functions);
	op_array_free(&graph->starts);
	op_array_free(&graph->sites);
	free(graph->site_numbers);
	sums_free(&graph->costs);
	op_pool_free(&graph->made_up);
	op_set_free(&graph->images);
	op_set_free(&graph->files);
	op_set_free(&graph->symbols);
	op_array_free(&graph->calls);
	op_buffer_free(&graph->scratch);
}

static int add_site(struct graph *graph, size_t slot, struct function_key key, struct site site)
{
	if (!key.symbol || op_set_intern(&graph->functions, &key, &site.function) ||
	    (site.function == graph->starts.count && !op_array_push(&graph->starts, site)) ||
	    !op_array_push(&graph->sites, site))
		return -ENOMEM;

	struct site *start = &graph->starts.items[site.function];

	if (!site.source.file == !start->source.file ? site.address < start->address
						     : !start->source.file)
		*start = site;
	graph->site_numbers[slot] = (uint32_t)graph->sites.count;
	return 0;
}

static int add_frame(struct graph *graph, uint32_t frame)
{
	const struct frame_name *name = namer_frame(graph->namer, frame);

	if (!name || export_calls(graph->namer, name, &graph->calls))
		return -ENOMEM;

	struct site site = { .address = export_address(graph->profile, name),
			     .source = graph->calls.items[graph->calls.count - 1] };
	struct function_key key = { .symbol = name->symbol };

	if (!export_is_mark(&graph->profile->sum.images.items[name->image]))
		key = (struct function_key){ namer_row_symbol(graph->namer, name),
					     namer_image(graph->namer, name->image),
					     name->place.is_in_bare_image
						     ? 0
						     : name->place.function_offset };
	return add_site(graph, frame, key, site);
}

/* These two return the site's number, or ODB_NONE if memory is short. */

static uint32_t site_of_node(struct graph *graph, uint32_t node)
{
	uint32_t frame = graph->profile->sum.nodes.items[node].frame;

	return graph->site_numbers[frame] || !add_frame(graph, frame)
		       ? graph->site_numbers[frame] - 1
		       : ODB_NONE;
}

static uint32_t site_of_thread(struct graph *graph, uint32_t context)
{
	size_t slot = graph->profile->sum.frames.count + context;
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };

	if (graph->site_numbers[slot])
		return graph->site_numbers[slot] - 1;
	op_buffer_printf(&name, "[thread %s]", stacks_thread_name(graph->profile, context));

	struct function_key key = { op_pool_intern(&graph->made_up, op_buffer_text(&name)), NULL,
				    0 };

	return name.failed || add_site(graph, slot, key, (struct site){ 0 })
		       ? ODB_NONE
		       : graph->site_numbers[slot] - 1;
}

static int add_cost(struct graph *graph, uint32_t counter, struct sums_key key,
		    struct amount amount, uint64_t calls)
{
	int64_t *row = key.first == ODB_NONE ? NULL : sums_row(&graph->costs, key);

	if (!row)
		return -ENOMEM;
	sums_add(&row[0], counter ? 0 : calls);
	sums_add(&row[1 + 2 * counter], amount.samples);
	sums_add(&row[2 + 2 * counter], amount.weight);
	return 0;
}

/* Readers add up the calls to a function for its inclusive cost. So that a sample counts once in
 * that, a call to a function which is already running costs nothing. */
static int add_call(struct graph *graph, uint32_t counter, uint32_t from, uint32_t node,
		    struct flow flow)
{
	const struct odb_samples *sum = &graph->profile->sum;
	bool is_traced = sum->counters.items[counter].event.flags & ODB_EVENT_IS_CALLS;
	uint64_t calls = is_traced ? flow.own_samples : flow.through.samples;
	uint32_t to = site_of_node(graph, node);

	if (to >= graph->sites.count)
		return -ENOMEM;

	uint32_t callee = graph->sites.items[to].function;

	while (flow.through.samples && (node = sum->nodes.items[node].caller) != ODB_NONE) {
		uint32_t site = site_of_node(graph, node);

		if (site == ODB_NONE)
			return -ENOMEM;
		if (graph->sites.items[site].function == callee)
			flow.through = (struct amount){ 0 };
	}
	return add_cost(graph, counter, (struct sums_key){ from, callee }, flow.through, calls);
}

/* A function at the top of a cut stack has a caller this way, as it has in the whole ones. */
static int add_thread_call(struct graph *graph, uint32_t counter, const struct odb_count *count)
{
	const struct odb_node *nodes = graph->profile->sum.nodes.items;
	uint32_t top = count->node;

	while (nodes[top].caller != ODB_NONE)
		top = nodes[top].caller;
	return add_call(graph, counter, site_of_thread(graph, count->context), top,
			(struct flow){ amount_of(count), top == count->node ? count->samples : 0 });
}

static int add_counter(struct graph *graph, uint32_t counter)
{
	const struct odb_samples *sum = &graph->profile->sum;
	const struct odb_counter *source = &sum->counters.items[counter];
	OP_AUTO(op_freep) struct flow *flows = calloc(sum->nodes.count + 1, sizeof(*flows));

	if (!flows)
		return -ENOMEM;
	OP_FOR_EACH (count, &source->counts[ODB_STACKS]) {
		struct sums_key key = { site_of_node(graph, count->node), ODB_NONE };

		if (add_cost(graph, counter, key, amount_of(count), 0) ||
		    (source->event.depth && add_thread_call(graph, counter, count)))
			return -ENOMEM;
		amount_add(&flows[count->node].through, amount_of(count));
		flows[count->node].own_samples += count->samples;
	}
	OP_FOR_EACH (arc, &source->counts[ODB_ARCS])
		amount_add(&flows[arc->node].through, amount_of(arc));
	for (uint32_t node = (uint32_t)sum->nodes.count; node--;) {
		uint32_t caller = sum->nodes.items[node].caller;

		if (caller == ODB_NONE || !flows[node].through.samples)
			continue;
		amount_add(&flows[caller].through, flows[node].through);
		if (add_call(graph, counter, site_of_node(graph, caller), node, flows[node]))
			return -ENOMEM;
	}
	return 0;
}

/* callgrind_annotate goes by file and name alone. So where several images have a function of one
 * name and no source, each image stands in for the file. */
static int tell_namesakes_apart(struct graph *graph)
{
	OP_AUTO(op_map_free) struct op_map firsts = { 0 };
	OP_AUTO(op_map_free) struct op_map shared = { 0 };
	struct site *starts = graph->starts.items;

	OP_FOR_EACH (key, &graph->functions) {
		const struct function_key *first = op_map_get(&firsts, (uintptr_t)key->symbol);

		if (!starts[key - graph->functions.items].source.file &&
		    (!first || first->image != key->image) &&
		    op_map_put(first ? &shared : &firsts, (uintptr_t)key->symbol, key))
			return -ENOMEM;
	}
	OP_FOR_EACH (key, &graph->functions) {
		const char **file = &starts[key - graph->functions.items].source.file;

		if (*file || !key->image || !op_map_get(&shared, (uintptr_t)key->symbol))
			continue;
		graph->scratch.size = 0;
		op_buffer_printf(&graph->scratch, "[%s]", key->image);
		*file = op_pool_intern(&graph->made_up, op_buffer_text(&graph->scratch));
		if (!*file)
			return -ENOMEM;
	}
	return 0;
}

static void print_name(FILE *out, struct graph *graph, const char *tag, name_list *known,
		       const char *name)
{
	size_t before = known->count;
	uint32_t number = 0;

	graph->scratch.size = 0;
	graph->scratch.failed |= op_set_intern(known, &name, &number) != 0;
	if (known->count > before) {
		op_buffer_add(&graph->scratch, " ", 1);
		op_text_add(&graph->scratch, name && *name ? name : NO_NAME, OP_TEXT_TERMINAL);
	}
	fprintf(out, "%s=(%u)%s\n", tag, number + 1, op_buffer_text(&graph->scratch));
}

static void print_function(FILE *out, struct graph *graph, uint32_t function, bool is_called)
{
	const struct function_key *key = &graph->functions.items[function];

	print_name(out, graph, is_called ? "cob" : "ob", &graph->images, key->image);
	print_name(out, graph, is_called ? "cfi" : "fl", &graph->files,
		   graph->starts.items[function].source.file);
	print_name(out, graph, is_called ? "cfn" : "fn", &graph->symbols, key->symbol);
}

static void print_position(FILE *out, const struct graph *graph, const struct site *site)
{
	bool is_in_file = site->source.file == graph->starts.items[site->function].source.file;

	fprintf(out, "0x%" PRIx64 " %u", site->address, is_in_file ? site->source.line : 0);
}

static void print_entry(FILE *out, struct graph *graph, const struct entry *entry)
{
	uint32_t callee = entry->key.second;

	if (callee != ODB_NONE) {
		print_function(out, graph, callee, true);
		/* After no calls, callgrind_annotate would take the cost for the caller's own. */
		fprintf(out, "calls=%" PRId64 " ", MAX(entry->values[0], 1));
		print_position(out, graph, &graph->starts.items[callee]);
		fputc('\n', out);
	}
	print_position(out, graph, &graph->sites.items[entry->key.first]);
	for (size_t i = 1; i < graph->costs.width; i++)
		fprintf(out, " %" PRId64, entry->values[i]);
	fputc('\n', out);
}

static void print_totals(FILE *out, const struct profile *profile, const char *tag)
{
	fprintf(out, "%s:", tag);
	OP_FOR_EACH (event, &profile->events)
		fprintf(out, " %" PRIu64 " %" PRIu64, event->samples, event->weight);
	fputc('\n', out);
}

static void print_head(FILE *out, const struct profile *profile)
{
	fputs("# callgrind format\nversion: 1\ncreator: " PACKAGE_STRING "\n", out);
	if (profile->covered.count) {
		struct when_range extent = coverage_extent(&profile->covered);

		fprintf(out, "desc: Time: %s to %s\n", when_for_programs(extent.since).text,
			when_for_programs(extent.until).text);
	}
	if (profile->is_partial)
		fputs("desc: " PROFILE_PARTIAL "\n", out);
	fputs("positions: instr line\nevents:", out);
	for (size_t column = 0; column < 2 * profile->events.count; column++)
		fprintf(out, " %s", column_name(profile, 0, column).text);
	fputc('\n', out);
	print_totals(out, profile, "summary");
}

static int by_function(const void *a, const void *b)
{
	const struct entry *left = a;
	const struct entry *right = b;

	return left->function != right->function ? OP_COMPARE(left->function, right->function)
						 : OP_COMPARE(left->values, right->values);
}

static int print_graph(FILE *out, struct graph *graph)
{
	const struct sums *costs = &graph->costs;
	OP_AUTO(op_freep) struct entry *entries = calloc(costs->keys.count + 1, sizeof(*entries));

	if (!entries)
		return -ENOMEM;
	for (size_t i = 0; i < costs->keys.count; i++)
		entries[i] =
			(struct entry){ graph->sites.items[costs->keys.items[i].first].function,
					costs->keys.items[i],
					&costs->values.items[i * costs->width] };
	qsort(entries, costs->keys.count, sizeof(*entries), by_function);
	print_head(out, graph->profile);
	for (size_t i = 0; i < costs->keys.count; i++) {
		if (!i || entries[i].function != entries[i - 1].function) {
			fputc('\n', out);
			print_function(out, graph, entries[i].function, false);
		}
		print_entry(out, graph, &entries[i]);
	}
	fputc('\n', out);
	print_totals(out, graph->profile, "totals");
	return graph->scratch.failed ? -ENOMEM : 0;
}

int format_callgrind(FILE *out, const struct profile *profile, struct namer *namer,
		     const struct format_options *options)
{
	const struct odb_samples *sum = &profile->sum;
	OP_AUTO(graph_free)
	struct graph graph = { profile, namer, .costs.width = 1 + 2 * sum->counters.count };

	(void)options;
	graph.site_numbers = calloc(sum->frames.count + sum->contexts.count + 1, sizeof(uint32_t));
	if (!graph.site_numbers)
		return -ENOMEM;
	for (uint32_t counter = 0; counter < sum->counters.count; counter++)
		if (add_counter(&graph, counter))
			return -ENOMEM;
	return tell_namesakes_apart(&graph) ? -ENOMEM : print_graph(out, &graph);
}
