/* What consumes samples: a profile, its names, and every format. */
#include <sys/param.h>

#include "libop/base/clock.h"
#include "libop/base/text.h"
#include "tests/fuzz/fuzz.h"
#include "utils/format/pprof.h"
#include "utils/format/xml.h"
#include "utils/page/page.h"
#include "utils/profile/calls.h"
#include "utils/profile/quality.h"
#include "utils/profile/shortfall.h"

OP_DEFINE_CLEANUP(struct namer, namer_destroy)

static void print_diff(FILE *out, const struct diff_input *input,
		       const struct format_options *options)
{
	OP_AUTO(diff_free) struct diff diff = { 0 };
	struct op_error error;

	if (diff_build(&diff, (struct diff_input[]){ *input, *input }, &options->report, &error))
		return;
	format_text_diff(out, &diff, options);
	format_json_diff(out, &diff, options);
	format_csv_diff(out, &diff, options);
}

/* Only markup has angle brackets, so they tell whether every element was closed. */
static void print_markup(format_fn *format, const struct profile *profile, struct namer *namer,
			 struct format_options options)
{
	OP_AUTO(op_freep) char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);
	long depth = 0;

	options.command = &(struct xml_command){ .arguments = (const char *[]){ "-X", NULL } };
	expect(out && !format(out, profile, namer, &options) && !fclose(out));
	for (size_t i = 0; i < size; i++) {
		expect((unsigned char)text[i] >= ' ' || text[i] == '\n');
		if (text[i] == '<')
			depth += text[i + 1] == '/' ? -1 : 1;
		else if (text[i] == '>')
			depth -= text[i - 1] == '/' || text[i - 1] == '?';
		expect(depth >= 0);
	}
	expect(!depth);
}

/* Every record has the header's number of fields, and no control character. */
static void print_csv(const struct profile *profile, struct namer *namer,
		      const struct format_options *options)
{
	OP_AUTO(op_freep) char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);
	size_t expected = 0;
	size_t commas = 0;
	bool is_quoted = false;

	expect(out && !format_csv(out, profile, namer, options) && !fclose(out));
	for (size_t i = 0; i < size; i++) {
		is_quoted ^= text[i] == '"';
		commas += !is_quoted && text[i] == ',';
		if ((unsigned char)text[i] >= ' ')
			continue;
		expected = expected ? expected : commas;
		expect(text[i] == '\r' && text[i + 1] == '\n' && !is_quoted && commas == expected);
		commas = 0;
		i++;
	}
}

static void print_exports(FILE *out, const struct profile *profile, struct namer *namer)
{
	OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };
	struct pprof_options limits = { .has_later_counters = true,
					.labels = pprof_usual_labels(),
					.most_samples = 8,
					.most_bytes = 600 };
	struct format_options options = { 0 };

	if (profile->sum.frames.count % 2)
		options.report.keys = limits.labels;
	expect(!format_speedscope(out, profile, namer, &options));
	expect(!format_callgrind(out, profile, namer, &options));
	format_pprof(out, profile, namer, &options);
	expect(pprof_encode(&bytes, profile, namer, &limits) || bytes.size <= limits.most_bytes);
}

/* After the fixed part, only the tags around the data have a '<'. */
static void print_html(const struct diff_input *sides, size_t count,
		       const struct format_options *options)
{
	OP_AUTO(op_freep) char *text = NULL;
	size_t size = 0;
	FILE *out = open_memstream(&text, &size);

	expect(out);
	expect(!(count == 1 ? format_html(out, sides->profile, sides->namer, options)
			    : format_html_pair(out, sides, options)));
	expect(!fclose(out));

	const char *data = strstr(text, "id=\"data\">");

	expect(data && !strcmp(data + strcspn(data, "<\n"), "</script>\n"));
}

static int format_svg_against_itself(FILE *out, const struct profile *profile, struct namer *namer,
				     const struct format_options *options)
{
	return format_svg_pair(out, (struct diff_input[]){ { profile, namer }, { profile, namer } },
			       options);
}

static void print_flames(const struct profile *profile, struct namer *namer)
{
	const struct diff_input sides[DIFF_SIDES] = { { profile, namer }, { profile, namer } };
	const struct format_options options = { 0 };

	print_html(sides, 1 + profile->sum.frames.count % 2, &options);
	print_markup(format_svg, profile, namer, options);
	print_markup(format_svg_against_itself, profile, namer, options);
}

static void print_views(FILE *out, const struct profile *profile, struct namer *namer,
			struct format_options options)
{
	struct group_keys keys = options.report.keys;

	for (enum report_view view = REPORT_SUMMARY; view <= REPORT_GROUPS; view++) {
		options.report.view = view;
		options.report.keys = view == REPORT_GROUPS ? keys : (struct group_keys){ 0 };
		options.report.compares_columns = view == REPORT_SYMBOLS;
		options.accumulates = profile->sum.frames.count % 2;
		format_text(out, profile, namer, &options);
		format_json(out, profile, namer, &options);
		print_csv(profile, namer, &options);
		if (view != REPORT_SUMMARY && view != REPORT_GROUPS)
			print_markup(format_xml, profile, namer, options);
		if (view == REPORT_SYMBOLS || view == REPORT_GROUPS)
			print_diff(out, &(struct diff_input){ profile, namer }, &options);
	}
	if (!call_paths_check(profile, (struct op_warner){ 0 }, &(struct op_error){ 0 })) {
		format_text_calls(out, profile, namer, &options);
		format_json_calls(out, profile, namer, &options);
		format_csv_calls(out, profile, namer, &options);
	}
	if (!profile->events.items[0].samples)
		return;
	format_folded(out, profile, namer, &options);
	options.report.keys = (struct group_keys){ 0 };
	for (enum report_tree tree = REPORT_TREE_OF_CALLEES; tree <= REPORT_TREE_OF_CALLERS;
	     tree++) {
		options.report.tree = tree;
		format_text_tree(out, profile, namer, &options);
		format_json_tree(out, profile, namer, &options);
		format_csv_tree(out, profile, namer, &options);
	}
}

void fuzz_print(struct profile *profile)
{
	OP_AUTO(op_fclosep) FILE *out = fopen("/dev/null", "we");
	OP_AUTO(namer_destroyp) struct namer *namer = NULL;
	const struct profile_query *query = &profile->query;
	struct format_options options = { .report.view = REPORT_GROUPS };
	struct op_error error;

	expect(out &&
	       !group_keys_parse(&options.report.keys,
				 query->ignored ? "app"
						: "host,app,comm,pid,unit,container,pod,cgroup,"
						  "cmdline,image,symbol,line",
				 &error));
	expect(!namer_create(profile, NAMES_SHORT, (struct op_warner){ 0 }, &namer));
	if (!query->most_steps) {
		expect(!wholeness_measure(profile));
		print_views(out, profile, namer, options);
		print_exports(out, profile, namer);
	} else if (profile->events.items[0].samples) {
		format_chart(out, profile, namer, &options);
		format_json_timeline(out, profile, namer, &options);
		format_csv_timeline(out, profile, namer, &options);
	}
	if (query->with_callers)
		print_flames(profile, namer);
	shortfall_explain(profile, namer, true, (struct op_warner){ 0 });
	profile_warn_about_quality(profile, (struct op_warner){ 0 });
}

static void report(const struct odb_samples *samples, struct profile_query query)
{
	OP_AUTO(profile_free) struct profile profile = { .query = query };
	const struct odb_info *info = &samples->info;
	struct when_range range = { info->wall_start, MAX(info->wall_start, info->wall_end) };
	struct op_error error;

	if (query.most_steps)
		expect(!steps_plan(&profile.steps, range, MAX(info->end, info->start) - info->start,
				   query.most_steps));
	expect(!profile_add(&profile, samples));
	if (!profile_finish(&profile, &error))
		fuzz_print(&profile);
}

static void report_details(const struct odb_samples *samples, const struct spec *spec,
			   const char *keys)
{
	OP_AUTO(op_fclosep) FILE *out = fopen("/dev/null", "we");
	OP_AUTO(profile_free) struct profile profile = { .query.spec = spec };
	OP_AUTO(namer_destroyp) struct namer *namer = NULL;
	struct format_options options = { .report.view = REPORT_GROUPS };
	struct op_error error;

	expect(out && !group_keys_parse(&options.report.keys, keys, &error));
	profile.query.details = group_keys_family(&options.report.keys);
	expect(!profile_add(&profile, samples));
	if (profile_finish(&profile, &error) ||
	    details_show(&profile, (struct op_warner){ 0 }, &error))
		return;
	expect(!namer_create(&profile, NAMES_SHORT, (struct op_warner){ 0 }, &namer));
	format_text(out, &profile, namer, &options);
	format_json(out, &profile, namer, &options);
	print_csv(&profile, namer, &options);
}

void fuzz_report(const struct odb_samples *samples, const char *const *words)
{
	OP_AUTO(spec_free) struct spec spec = { 0 };
	struct op_error error;

	if (spec_parse(words ? words : (const char *[]){ NULL }, &spec, &error))
		return;
	report(samples, (struct profile_query){ &spec, .with_callers = true });
	report(samples, (struct profile_query){ &spec, .with_callers = true, .most_steps = 8 });
	report(samples,
	       (struct profile_query){ &spec, .most_steps = 8, .ignored = PROFILE_ASPECTS });
	report_details(samples, &spec,
		       "mapping,variable,cacheline,latency,access,level,tlb,snoop,abort");
	report_details(samples, &spec, "target,arc");
	report_details(samples, &spec, "field,value");
	report_details(samples, &spec, "derived");
}

static void add_count(struct odb_samples *samples, uint32_t image, uint32_t *caller)
{
	static const char *const cgroups[] = { "/system.slice/a.service", "/docker/0123456789ab" };
	struct odb_context context = { .tgid = 7 + image % 2, .tid = ODB_NONE, .cpu = ODB_NONE };
	struct odb_count count = { .samples = image + 1, .weight = 1000 * (image + 1) };

	op_text_fill(context.comm, sizeof(context.comm), "worker");
	expect(!odb_samples_labels(samples,
				   (struct odb_labels){ cgroups[image % 2], "cc -c a.c", NULL },
				   &context.labels));
	expect(!odb_samples_context(samples, &context, &count.context));
	expect(!odb_samples_node(samples, *caller, (struct odb_frame){ 0x40, image }, caller));
	count.node = *caller;
	OP_FOR_EACH (counter, &samples->counters) {
		expect(op_array_push(&counter->counts[ODB_STACKS], count));
		if (counter->event.flags & ODB_EVENT_IS_CALLS)
			expect(op_array_push(&counter->calls,
					     (struct odb_call_row){ count.context,
								    count.node,
								    90,
								    { count.samples, 0, 9000,
								      count.weight, 4, 2000 } }));
		counter->stats.of[ODB_RECEIVED] += count.samples;
		counter->stats.of[ODB_STORED] += count.samples;
	}
}

/* One of each trait, between two places in the first image. */
static void add_details(struct odb_samples *samples)
{
	for (uint32_t kind = ODB_FIRST_TRAIT; kind < ODB_IMAGE_KINDS; kind++) {
		struct odb_count count = { .samples = 1, .weight = 1000 };
		struct odb_frame trait = { .offset = 0x142 };
		struct odb_frame code = { .offset = 0x40 };

		expect(!odb_samples_image(samples, (struct odb_image){ "IBS_OP_ALL", .kind = kind },
					  &trait.image));
		expect(!odb_samples_node(samples, ODB_NONE, code, &count.node));
		expect(!odb_samples_node(samples, count.node, trait, &count.node));
		expect(!odb_samples_node(samples, count.node, code, &count.node));
		expect(op_array_push(&samples->counters.items[1].counts[ODB_DETAILS], count));
	}
}

void fuzz_example(struct odb_samples *samples)
{
	static const struct odb_image images[] = {
		{ "/no/such/program", { 1, 2 }, .kind = ODB_IMAGE_FILE },
		{ "anon", { 3, 4 }, 0, 0x1000, 0x1000, ODB_IMAGE_ANON, 7 },
		{ ODB_KERNEL_NAME, { 5, 6 }, 0, 0xffff0000, 0, ODB_IMAGE_KERNEL },
		{ "bpf_prog_1", .size = 0x80, .kind = ODB_IMAGE_KERNEL_FUNCTION },
		{ "[blocked]", .kind = ODB_IMAGE_WAIT },
	};
	static const struct odb_event events[] = {
		{ "cpu-clock", 1000, .flags = ODB_EVENT_IS_TIME | ODB_EVENT_IN_USER, .depth = 8 },
		{ "page-faults", .frequency = 97 },
		{ "off-cpu", 0, 97, .flags = ODB_EVENT_IS_TIME | ODB_EVENT_IS_WAIT, .depth = 8 },
		{ "calls", .flags = ODB_EVENT_IS_TIME | ODB_EVENT_IS_CALLS, .depth = 8 },
	};
	uint32_t caller = ODB_NONE;
	uint32_t number;

	samples->info = (struct odb_info){ .first_sequence = 1,
					   .last_sequence = 1,
					   .end = 10 * OP_SECOND,
					   .wall_start = 1700000000 * OP_SECOND,
					   .wall_end = 1700000010 * OP_SECOND,
					   .cpu_count = 2 };
	for (size_t i = 0; i < OP_COUNT_OF(events); i++)
		expect(op_array_push(&samples->counters, (struct odb_counter){ events[i] }));
	for (size_t i = 0; i < OP_COUNT_OF(images); i++) {
		expect(!odb_samples_image(samples, images[i], &number));
		add_count(samples, number, &caller);
	}
	add_details(samples);
}
