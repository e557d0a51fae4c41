/* From samples built by hand to arcs and to reports in OProfile's layout. */
#include <errno.h>

#include "libdb/odb_symbols.h"
#include "libop/base/text.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"
#include "utils/format/format.h"
#include "utils/format/line.h"
#include "utils/format/number.h"
#include "utils/profile/arcs.h"
#include "utils/profile/path.h"

OP_DEFINE_CLEANUP(struct namer, namer_destroy)

/* Modules, since their symbols need no ELF file. */
enum { APP, LIB, CUT };

static const struct odb_image images[] = {
	[APP] = { "app", { 1 }, .start = 0x1000, .kind = ODB_IMAGE_MODULE },
	[LIB] = { "lib\x1b", { 2 }, .start = 0x2000, .kind = ODB_IMAGE_MODULE },
	[CUT] = { "[truncated]", .kind = ODB_IMAGE_CUT },
};

struct scene {
	struct odb_samples samples;
	struct spec spec;
	struct profile profile;
};

static void scene_init(struct scene *scene)
{
	struct odb_counter counter = {
		.event = { "ticks", 10, .flags = ODB_EVENT_IN_KERNEL | ODB_EVENT_IN_USER }
	};
	uint32_t number;

	scene->samples.info = (struct odb_info){ .cpu_khz = 2500000, .cpu_model = "Model" };
	require(op_array_push(&scene->samples.counters, counter));
	for (size_t i = 0; i < OP_COUNT_OF(images); i++)
		require_ok(odb_samples_image(&scene->samples, images[i], &number));
}

static void scene_free(struct scene *scene)
{
	odb_samples_free(&scene->samples);
	profile_free(&scene->profile);
	spec_free(&scene->spec);
}

/* @stack has a letter per frame, outermost first, whose code is the offset. Small letters are in
 * APP, capitals in LIB, and '.' is the mark of a cut. */
static void add(struct scene *scene, int kind, unsigned separate, uint32_t cpu, const char *stack,
		uint64_t samples)
{
	struct odb_context context = { .application = APP,
				       .tgid = 10,
				       .tid = ODB_NONE,
				       .cpu = separate & OP_SEPARATE_CPU ? cpu : ODB_NONE,
				       .separate = separate,
				       .comm = "a;b" };
	struct odb_count count = { .node = ODB_NONE, .samples = samples, .weight = 10 * samples };

	require_ok(odb_samples_context(&scene->samples, &context, &count.context));
	for (; *stack; stack++) {
		struct odb_frame frame = { (uint8_t)*stack, *stack == '.'  ? CUT
							    : *stack < 'a' ? LIB
									   : APP };

		require_ok(odb_samples_node(&scene->samples, count.node, frame, &count.node));
	}
	require(op_array_push(&scene->samples.counters.items[0].counts[kind], count));
}

/* @word is the specification, or NULL. */
static int make_profile(struct scene *scene, const char *word, bool with_callers,
			struct op_error *error)
{
	require_ok(spec_parse((const char *[]){ word, NULL }, &scene->spec, error));
	scene->profile.query = (struct profile_query){ &scene->spec, with_callers };
	require_ok(profile_add(&scene->profile, &scene->samples));
	return profile_finish(&scene->profile, error);
}

struct arc_model {
	const struct odb_samples *sum;
	uint64_t samples[4][4];
};

static int subtract_arc(void *context, const struct arc *arc)
{
	struct arc_model *model = context;
	uint64_t caller = odb_samples_leaf(model->sum, arc->caller)->offset - 'a';
	uint64_t callee = odb_samples_leaf(model->sum, arc->callee.node)->offset - 'a';

	require(caller < 4 && callee < 4);
	ck_assert_uint_eq(arc->callee.weight, 10 * arc->callee.samples);
	model->samples[caller][callee] -= arc->callee.samples;
	return 0;
}

START_TEST(arcs_add_up_from_stacks_and_from_calls_without_stacks)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	struct rng rng = { _i };
	struct arc_model model = { &scene.profile.sum };
	struct op_error error;

	scene_init(&scene);
	for (int i = 0; i < 20; i++) {
		/* The first seed has only calls, the second only stacks. */
		int kind = (_i < 2 ? _i : rng_below(&rng, 2)) ? ODB_STACKS : ODB_ARCS;
		size_t depth = kind == ODB_ARCS ? 2 : 1 + rng_below(&rng, 6);
		uint64_t samples = 1 + rng_below(&rng, 9);
		char stack[8] = ".";

		for (size_t at = 1; at <= depth; at++)
			stack[at] = (char)('a' + rng_below(&rng, 4));
		for (size_t at = 1; at < depth; at++)
			model.samples[stack[at] - 'a'][stack[at + 1] - 'a'] += samples;
		add(&scene, kind, OP_SEPARATE_CPU, i % 3, stack + (kind == ODB_ARCS || i % 4),
		    samples);
	}
	require_ok(make_profile(&scene, NULL, true, &error));
	require_ok(arcs_find(&scene.profile, 0, subtract_arc, &model));
	ck_assert_mem_eq(model.samples, (uint64_t[16]){ 0 }, sizeof(model.samples));
}
END_TEST

static const struct {
	const char *key;
	const char *comm;
	const char *text;
} minor_processes[] = {
	{ "pid", "cc", "[folded]" },	 { "tid", "cc", "[folded]" },
	{ "cmdline", "cc", "[folded]" }, { "comm", "cc", "cc" },
	{ "comm", "", "[folded]" },	 { "pid", "[unknown]", "[unknown]" },
};

START_TEST(process_without_an_id_says_why)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	OP_AUTO(groups_free) struct groups groups = { .profile = &scene.profile };
	struct op_error error;
	uint32_t number;

	scene_init(&scene);
	add(&scene, ODB_STACKS, 0, 0, "a", 1);
	scene.samples.contexts.items[0].tgid = ODB_NONE;
	op_text_fill(scene.samples.contexts.items[0].comm, ODB_COMM_SIZE, minor_processes[_i].comm);
	require_ok(make_profile(&scene, NULL, false, &error));
	require_ok(group_keys_parse(&groups.keys, minor_processes[_i].key, &error));
	require_ok(groups_find(
		&groups, scene.profile.sum.counters.items[0].counts[ODB_STACKS].items, &number));
	ck_assert_str_eq(groups.all.items[number].values[0].text, minor_processes[_i].text);
}
END_TEST

/* Each function covers two letters. */
static void save_symbols(struct profile *profile)
{
	static const struct {
		uint32_t image;
		uint64_t offset;
		const char *name;
	} functions[] = { { APP, 'a', "main" }, { LIB, 'A', "work" } };
	int fd = open(".", O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	require(op_array_push(&profile->image_dirs, fd));
	for (size_t i = 0; i < OP_COUNT_OF(functions); i++) {
		OP_AUTO(op_symtab_free) struct op_symtab table = { 0 };
		OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };

		require_ok(op_symtab_add(&table, (struct op_symbol){ functions[i].offset, 2 },
					 functions[i].name, strlen(functions[i].name)));
		op_symtab_finish(&table);
		require_ok(odb_symbols_add(&file, &table));
		require_ok(odb_symbols_save(fd, images[functions[i].image].id, &file));
	}
}

#define DEPENDENT (OP_SEPARATE_LIB | OP_SEPARATE_KERNEL)
#define PREAMBLE                                                                                   \
	"CPU: Model, speed 2500 MHz (estimated)\n"                                                 \
	"Counted ticks events (occurrences) with a unit mask of 0x00 (No unit mask) count 10\n"

static const struct {
	unsigned separate;
	const char *word;
	struct format_options options;
	const char *expected;
} reports[] = {
	{ .expected = PREAMBLE "         ticks:10|\n"
			       "  samples|      %|\n"
			       "------------------\n"
			       "   150000 75.0000 lib\\x1b\n"
			       "    50000 25.0000 app\n" },
	{ DEPENDENT, .expected = PREAMBLE "         ticks:10|\n"
					  "  samples|      %|\n"
					  "------------------\n"
					  "   200000 100.000 app\n"
					  "\t         ticks:10|\n"
					  "\t  samples|      %|\n"
					  "\t------------------\n"
					  "\t   150000 75.0000 lib\\x1b\n"
					  "\t    50000 25.0000 app\n" },
	{ .options = { { REPORT_SYMBOLS } },
	  .expected = PREAMBLE "samples  %        app name                 symbol name\n"
			       "150000   75.0000  lib\\x1b                  work\n"
			       "49999    24.9995  app                      main\n"
			       "1        5.0e-04  app                      app+0x7a\n" },
	{ DEPENDENT | OP_SEPARATE_CPU, .options = { { REPORT_SYMBOLS, .threshold = 1 } },
	  .expected = PREAMBLE
	  "Samples on CPU 0\n"
	  "Samples on CPU 2\n"
	  "samples  %        samples  %        image name               symbol name\n"
	  "49999    99.9980  0              0  app                      main\n"
	  "0              0  150000   100.000  lib\\x1b                  work\n" },
	{ OP_SEPARATE_CPU,
	  "cpu:2",
	  { { REPORT_DETAILS }, .shows_addresses = true },
	  PREAMBLE "vma      samples  %        symbol name\n"
		   "00002041 150000   100.000  work\n"
		   "  00002041 10000     6.6667\n"
		   "  00002042 140000   93.3333\n" },
	{ OP_SEPARATE_CPU,
	  "image:/app",
	  { { .merges_cpus = true }, .has_long_filenames = true, .has_no_header = true },
	  "    50000 100.000 /app\n" },
};

static void add_workload(struct scene *scene, unsigned separate)
{
	scene_init(scene);
	add(scene, ODB_STACKS, separate, 0, "a", 49999);
	add(scene, ODB_STACKS, separate, 0, ".z", 1);
	add(scene, ODB_STACKS, separate, 2, "aA", 10000);
	add(scene, ODB_STACKS, separate, 2, "bB", 140000);
}

static char *print(struct scene *scene, format_fn *format, const struct format_options *options)
{
	OP_AUTO(namer_destroyp) struct namer *namer = NULL;
	char *text = NULL;
	size_t size;
	FILE *out = open_memstream(&text, &size);

	save_symbols(&scene->profile);
	require_ok(namer_create(&scene->profile, NAMES_FULL, no_warnings(), &namer));
	require_ok(format(out, &scene->profile, namer, options));
	require_ok(fclose(out));
	return text;
}

START_TEST(text_has_oprofiles_layout)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	struct op_error error;

	add_workload(&scene, reports[_i].separate);
	require_ok(make_profile(&scene, reports[_i].word, false, &error));

	OP_AUTO(op_freep) char *text = print(&scene, format_text, &reports[_i].options);

	ck_assert_str_eq(text, reports[_i].expected);
}
END_TEST

START_TEST(groups_have_shares_of_the_event_and_cores)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	struct format_options options = { { REPORT_GROUPS, .threshold = 1 } };
	struct op_error error;

	add_workload(&scene, OP_SEPARATE_CPU);
	scene.samples.counters.items[0].event.flags |= ODB_EVENT_IS_TIME;
	scene.samples.info.end = 1000000;
	require_ok(make_profile(&scene, NULL, false, &error));
	require_ok(group_keys_parse(&options.report.keys, "cpu,image,line", &error));

	OP_AUTO(op_freep) char *text = print(&scene, format_text, &options);

	ck_assert_str_eq(strstr(text, "  samples"),
			 "  samples    share    cores  cpu  image    line\n"
			 "   150000   75.00%    1.500  2    lib\\x1b  work (no lines)\n"
			 "    49999   25.00%    0.500  0    app      main (no lines)\n");
}
END_TEST

START_TEST(folded_has_one_line_for_stacks_of_equal_names)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	struct op_error error;

	add_workload(&scene, OP_SEPARATE_CPU);
	require_ok(make_profile(&scene, NULL, true, &error));

	OP_AUTO(op_freep) char *text = print(&scene, format_folded, &(struct format_options){ 0 });

	assert_contains(text, "a:b;main_[k] 49999\n");
	assert_contains(text, "a:b;main_[k];work_[k] 150000\n");
	assert_contains(text, "a:b;[truncated];app+0x7a_[k] 1\n");
}
END_TEST

static const struct {
	struct odb_frame frame;
	const char *line;
} spans[] = {
	{ { 'a', APP, 1 }, "a:b;main_[k] 1\n" },
	{ { 'a', APP, 2 }, "a:b;[folded]_[k] 1\n" },
	{ { 'b', APP, 1 }, "a:b;[folded]_[k] 1\n" },
	{ { 'a' - 1, APP, 1 }, "a:b;[folded]_[k] 1\n" },
	{ { 'a', APP, ODB_ANYWHERE }, "a:b;[folded]_[k] 1\n" },
};

START_TEST(frame_with_a_span_is_named_only_if_one_function_has_all_of_it)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	struct op_error error;

	scene_init(&scene);
	add(&scene, ODB_STACKS, 0, 0, "a", 1);
	scene.samples.frames.items[0] = spans[_i].frame;
	require_ok(make_profile(&scene, NULL, true, &error));

	OP_AUTO(op_freep) char *text = print(&scene, format_folded, &(struct format_options){ 0 });

	ck_assert_str_eq(text, spans[_i].line);
}
END_TEST

static const char *const not_recorded[][2] = {
	{ "cpu:0", "--separate=cpu" },
	{ "tid:10", "--separate=thread" },
	{ "event:cycles", "--event was set to ticks" },
	{ "tgid:11", "no samples match" },
};

START_TEST(asking_for_what_was_not_recorded_names_the_setting)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	struct op_error error;

	add_workload(&scene, 0);
	ck_assert_int_eq(make_profile(&scene, not_recorded[_i][0], false, &error), -ENODATA);
	assert_contains(error.message, not_recorded[_i][1]);
}
END_TEST

START_TEST(unit_masks_are_apart_unless_merged)
{
	OP_AUTO(scene_free) struct scene scene = { 0 };
	struct op_error error;

	add_workload(&scene, 0);
	scene.samples.info.end = 1000;
	scene.samples.counters.items[0].event.unit_mask = 1;

	struct odb_counter other = { .event = scene.samples.counters.items[0].event };

	other.event.unit_mask = 2;
	require(op_array_push(&other.counts[ODB_STACKS], (struct odb_count){ 0, 0, 5, 50 }));
	require(op_array_push(&scene.samples.counters, other));
	scene.profile.query = (struct profile_query){ &scene.spec, .merges_unit_masks = _i };
	require_ok(profile_add(&scene.profile, &scene.samples));
	require_ok(profile_finish(&scene.profile, &error));
	ck_assert_uint_eq(scene.profile.events.count, _i ? 1 : 2);
	ck_assert_uint_eq(scene.profile.events.items[0].samples, _i ? 200005 : 200000);
	ck_assert_uint_eq(scene.profile.events.items[0].duration, 1000);
}
END_TEST

static const char *const paths[][2] = {
	{ "/a//b/./c.h", "/a/b/c.h" },
	{ "/a/b/../../../c", "/c" },
	{ "./a/../../b/", "b" },
	{ "..a/.b/...", "..a/.b/..." },
	{ "/..", "/" },
	{ "", "" },
};

START_TEST(tidy_path_never_leads_above_its_start)
{
	OP_AUTO(op_freep) char *tidy = path_tidy(paths[_i][0]);

	ck_assert_str_eq(tidy, paths[_i][1]);
}
END_TEST

/* 3,200 has shares that end in an exact half. */
START_TEST(shares_are_rounded_as_printf_does)
{
	static const unsigned wholes[] = { 7, 3200, 99991 };
	char expected[32];

	for (size_t i = 0; i < OP_COUNT_OF(wholes); i++) {
		for (unsigned part = 1; part < wholes[i]; part++) {
			double percent = (double)part / wholes[i] * 100;

			snprintf(expected, sizeof(expected), "%7.4f", percent);
			require(!strcmp(percent_text(percent).text, expected));
		}
	}
	ck_assert_str_eq(percent_text(100.0009).text, "100.000");
	ck_assert_str_eq(percent_text(250).text, "250.0000");
	ck_assert_str_eq(change_text(-0.0005).text, "-5.0e-04");
	ck_assert_str_eq(count_text(UINT64_MAX).text, "18446744073709551615");
}
END_TEST

START_TEST(field_is_escaped_wherever_the_odd_byte_is)
{
	for (int byte = 1; byte < 256; byte++) {
		OP_AUTO(line_free) struct line line = { 0 };
		OP_AUTO(op_buffer_free) struct op_buffer expected = { 0 };
		char text[] = "~ a name of 19 ~~~~";

		text[_i] = (char)byte;
		line_add(&line, text, 0);
		op_text_add(&expected, text, OP_TEXT_TERMINAL);
		ck_assert_str_eq(op_buffer_text(&line.text), op_buffer_text(&expected));
	}
}
END_TEST

/* Also in a copy of the nodes alone, which is what a file gives. */
START_TEST(equal_stacks_are_one_node)
{
	OP_AUTO(odb_samples_free) struct odb_samples built = { 0 };
	OP_AUTO(odb_samples_free) struct odb_samples read = { 0 };
	OP_SET(struct odb_node) model = { 0 };
	struct rng rng = { _i };
	struct odb_node node = { ODB_NONE, 0 };
	uint32_t expected;

	for (int i = 0; i < 2000; i++) {
		require_ok(op_set_intern(&model, &node, &expected));
		require_ok(odb_samples_call(&built, node, &node.caller));
		require(node.caller == expected);
		node = (struct odb_node){ rng_below(&rng, 5) ? node.caller : ODB_NONE,
					  (uint32_t)rng_below(&rng, 3) };
	}
	op_set_free(&model);
	OP_FOR_EACH (known, &built.nodes)
		require(op_array_push(&read.nodes, *known));
	for (uint32_t i = 0; i < built.nodes.count; i++) {
		if (built.nodes.items[i].caller == ODB_NONE)
			continue;
		require_ok(odb_samples_call(&read, built.nodes.items[i], &expected));
		ck_assert_uint_eq(expected, i);
	}
}
END_TEST

void add_profile_tests(TCase *tests)
{
	add_table_test(tests, process_without_an_id_says_why, minor_processes);
	add_seeded_test(tests, arcs_add_up_from_stacks_and_from_calls_without_stacks, 6);
	tcase_add_test(tests, shares_are_rounded_as_printf_does);
	tcase_add_loop_test(tests, field_is_escaped_wherever_the_odd_byte_is, 0, 19);
	add_seeded_test(tests, equal_stacks_are_one_node, 2);
	add_table_test(tests, text_has_oprofiles_layout, reports);
	tcase_add_test(tests, groups_have_shares_of_the_event_and_cores);
	tcase_add_loop_test(tests, unit_masks_are_apart_unless_merged, 0, 2);
	add_table_test(tests, tidy_path_never_leads_above_its_start, paths);
	tcase_add_test(tests, folded_has_one_line_for_stacks_of_equal_names);
	add_table_test(tests, frame_with_a_span_is_named_only_if_one_function_has_all_of_it, spans);
	add_table_test(tests, asking_for_what_was_not_recorded_names_the_setting, not_recorded);
}
