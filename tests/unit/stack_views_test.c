/* Call graphs, trees, the choice of stacks and their wholeness, on samples built by hand. */
#include "libop/base/clock.h"
#include "tests/unit/stage.h"
#include "tests/unit/subjects.h"
#include "utils/profile/folds.h"
#include "utils/profile/shortfall.h"
#include "utils/profile/through.h"
#include "utils/profile/tree.h"

static void note_warning(void *stage, const char *message)
{
	op_buffer_printf(&((struct stage *)stage)->warnings, "%s\n", message);
}

#define RULE "-------------------------------------------------------------------------------\n"

static const struct {
	const char *script;
	struct report_options options;
	const char *expected;
} views[] = {
	{ "abd:30 acd:10 0de:60",
	  { REPORT_CALLGRAPH, .threshold = 26 },
	  RULE "  60       100.000  d\n"
	       "60       60.0000  e\n"
	       "  60       100.000  e [self]\n" RULE "  30       75.0000  b\n"
	       "40       40.0000  d\n"
	       "  60       60.0000  e\n"
	       "  40       40.0000  d [self]\n" RULE },
	{ "aaa:1 ba:3",
	  { REPORT_CALLGRAPH, .has_global_percent = true },
	  RULE "  2        50.0000  a\n"
	       "  3        75.0000  b\n"
	       "4        100.000  a\n"
	       "  4        100.000  a [self]\n"
	       "  2        50.0000  a\n" RULE "0              0  b\n"
	       "  3        75.0000  a\n"
	       "  0              0  b [self]\n" RULE },
	{ "ab:1 a*:3 =b:2",
	  { REPORT_CALLGRAPH, .threshold = 1 },
	  RULE "  1        33.3333  a\n"
	       "  2        66.6667  [folded]\n"
	       "3        75.0000  b\n"
	       "  3        100.000  b [self]\n" RULE "  3        100.000  a\n"
	       "1        25.0000  [folded]\n"
	       "  2        66.6667  b\n"
	       "  1        33.3333  [folded] [self]\n" RULE },
	{ "a:10 abd:40 acccd:20 accd:10 ax:4 ay:4 1d:12",
	  { .tree = REPORT_TREE_OF_CALLEES, .threshold = 5 },
	  "       88   88.00%   10.00%  a  (m)\n"
	  "       40   40.00%           |- b\n"
	  "       40   40.00%   40.00%  |  d\n"
	  "       30   30.00%           |- c [recursive]\n"
	  "       30   30.00%   30.00%  |  d\n"
	  "        8    8.00%           `- [2 below 5%]\n"
	  "\n"
	  "       12   12.00%           [truncated]\n"
	  "       12   12.00%   12.00%  d  (m)\n" },
	{ "abcbcbcd:5 abcbcb:2 abcd:3",
	  { .tree = REPORT_TREE_OF_CALLEES },
	  "       10  100.00%           a  (m)\n"
	  "       10  100.00%           b [recursive]\n"
	  "       10  100.00%           c [recursive]\n"
	  "        8   80.00%   80.00%  |- d\n"
	  "        2   20.00%   20.00%  `- b\n" },
	{ "bab:6 ab:1 cb:2 cbd:1",
	  { .tree = REPORT_TREE_OF_CALLERS, .threshold = 15 },
	  "        9   90.00%  100.00%  b  (m)\n"
	  "        7   70.00%   70.00%  |- a\n"
	  "        6   60.00%   60.00%  |  b\n"
	  "        2   20.00%   30.00%  `- c\n"
	  "\n"
	  "        0    0.00%   70.00%  a  (m)\n"
	  "        0    0.00%   30.00%  c  (m)\n" },
};

START_TEST(views_have_their_layout)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };
	struct format_options options = { views[_i].options, .has_no_header = true };

	set_stage(&stage, views[_i].script);
	ck_assert_str_eq(
		show(&stage, options.report.tree ? format_text_tree : format_text, options),
		views[_i].expected);
}
END_TEST

enum { RANDOM_STACKS = 30, RANDOM_DEPTH = 9 };

/* What the row stands for, outermost first. */
static void spell_row(const struct tree *tree, const struct tree_row *row, bool is_upwards,
		      char *way)
{
	size_t length = row->depth + 1;

	way[length] = '\0';
	for (size_t i = 0; i < length; i++) {
		way[is_upwards ? i : length - 1 - i] = row->function->symbol[0];
		if (row->depth)
			row = &tree->rows.items[row->parent];
	}
}

START_TEST(every_row_counts_a_sample_once)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer script = { 0 };
	OP_AUTO(tree_free) struct tree tree = { 0 };
	struct rng rng = { _i };
	bool is_upwards = _i % 2;
	struct report_options options = { .tree = REPORT_TREE_OF_CALLEES + is_upwards };
	/* Without repeated cycles. The samples of each are its number plus one. */
	char stacks[RANDOM_STACKS][RANDOM_DEPTH + 1] = { 0 };
	uint64_t own = 0;

	for (int i = 0; i < RANDOM_STACKS; i++) {
		size_t length = 0;

		for (size_t left = 1 + rng_below(&rng, RANDOM_DEPTH); left; left--) {
			char name = (char)('a' + rng_below(&rng, 3));

			op_buffer_add(&script, &name, 1);
			stacks[i][length++] = name;
			for (size_t cycle = 1; 2 * cycle <= length; cycle++) {
				char *second = stacks[i] + length - cycle;

				if (!memcmp(second - cycle, second, cycle)) {
					length -= cycle;
					memset(second, 0, cycle);
					break;
				}
			}
		}
		op_buffer_printf(&script, ":%d ", i + 1);
	}
	set_stage(&stage, op_buffer_text(&script));
	require_ok(tree_build(&tree, &stage.profile, stage.namer, &options));
	OP_FOR_EACH (row, &tree.rows) {
		char way[RANDOM_DEPTH + 1];
		uint64_t self = 0;
		uint64_t total = 0;

		spell_row(&tree, row, is_upwards, way);
		for (int i = 0; i < RANDOM_STACKS; i++) {
			const char *found = strstr(stacks[i], way);

			if (!found || (!is_upwards && found != stacks[i]))
				continue;
			total += i + 1;
			if (!strcmp(is_upwards ? strchr(found, 0) - strlen(way) : found, way))
				self += i + 1;
		}
		ck_assert_uint_eq(row->self.samples, self);
		ck_assert_uint_eq(row->total.samples, total);
		own += is_upwards && row->depth ? 0 : self;
	}
	ck_assert_uint_eq(own, stage.profile.events.items[0].samples);
}
END_TEST

START_TEST(deep_stacks_stay_narrow)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer script = { 0 };
	size_t lines = 0;

	/* A hundred forks within one another, and one stack far deeper than any that is taken. The
	 * differences of the Thue-Morse sequence never repeat at once. */
	for (int stack = 1; stack <= 101; stack++) {
		for (unsigned i = 0; i < 2U * (stack <= 100 ? stack : 20000); i++)
			op_buffer_printf(&script, "%c",
					 'b' + __builtin_parity(i + 1) - __builtin_parity(i));
		op_buffer_printf(&script, "d:1 ");
	}
	set_stage(&stage, op_buffer_text(&script));
	show(&stage, format_text_tree,
	     (struct format_options){ .report.tree = REPORT_TREE_OF_CALLEES,
				      .has_no_header = true });
	for (const char *line = stage.text; *line; line = strchr(line, '\n') + 1, lines++)
		require(strcspn(line, "\n") <= 80);
	ck_assert_uint_eq(lines, 40000 + 101);
}
END_TEST

static const struct {
	const char *script;
	const char *through;
	const char *not_through;
	/* As folded output has it once the folds are open, without the marks of the kernel. */
	const char *left;
	const char *doubt;
} choices[] = {
	{ "ab:1 abc:2 ac:4 b:8", "b", NULL, ";a;b 1\n;a;b;c 2\n;b 8\n", "" },
	{ "ab:1 abc:2 ac:4 b:8", NULL, "b", ";a;c 4\n", "" },
	{ "ab:1 ac:2 ad:4 bcd:8", "b,c", "d", ";a;b 1\n;a;c 2\n", "" },
	{ "ab:1 0b:1 0c:2", "b", NULL, ";[truncated];b 1\n;a;b 1\n", "50.0%" },
	/* A leaf is found, under the callers that its fold has in common. */
	{ "ab*:5 ac*:5 =d:6", "d", NULL, ";a;[folded];d 6\n", "40.0%" },
	{ "ab*:5 ac*:5 =d:6", NULL, "d", ";a;[folded] 4\n", "40.0%" },
	{ "ab*:5 ac*:5 =d:6", "a", NULL, ";a;[folded] 4\n;a;[folded];d 6\n", "" },
	/* Five of the six may have been under c. */
	{ "ab*:5 ac*:5 =d:6 =e:3", "b", NULL, ";a;b;[folded] 4\n;a;b;[folded];d 1\n", "50.0%" },
};

START_TEST(stacks_are_chosen_by_what_they_are_known_to_have)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };
	OP_AUTO(symbol_filter_free) struct symbol_filter filter = { 0 };
	struct op_error error;
	uint64_t samples = 0;

	set_stage(&stage, choices[_i].script);
	if (choices[_i].through)
		require_ok(symbol_list_add(&filter.included, choices[_i].through));
	if (choices[_i].not_through)
		require_ok(symbol_list_add(&filter.excluded, choices[_i].not_through));
	require_ok(through_apply(&filter, &stage.profile, stage.namer,
				 (struct op_warner){ note_warning, &stage }, &error));
	require_ok(folds_open_all(&stage.profile));
	show(&stage, format_folded, (struct format_options){ 0 });
	for (char *mark; (mark = strstr(stage.text, "_[k]"));)
		memmove(mark, mark + 4, strlen(mark + 4) + 1);
	ck_assert_str_eq(stage.text, choices[_i].left);
	for (const char *space = stage.text; (space = strchr(space + 1, ' '));)
		samples += strtoul(space, NULL, 10);
	ck_assert_uint_eq(stage.profile.events.items[0].samples, samples);
	ck_assert_int_eq(stage.warnings.size > 0, *choices[_i].doubt != 0);
	assert_contains(op_buffer_text(&stage.warnings), choices[_i].doubt);
}
END_TEST

START_TEST(every_stack_is_whole_or_has_a_reason)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };
	struct format_options options = { .report.tree = REPORT_TREE_OF_CALLEES };

	stage_add_slice(&stage, "a:7", 0, 0);
	set_stage(&stage, "a:10 ab:40 0ab:20 1b:8 2*:4 !a:2 a*:6 *b:3");
	require_ok(wholeness_measure(&stage.profile));
	assert_contains(
		show(&stage, format_text_tree, options),
		"\nStacks: 50.00% whole, 20.00% cut at the depth limit, 8.00% cut at a caller "
		"in no known code, 4.00% cut to save disk space, 2.00% cut for cause 30, "
		"9.00% folded, 7.00% not recorded\n");
	assert_contains(stage.text, "7.00%           " PATHS_NO_STACK "\n");
	assert_contains(show(&stage, format_json_tree, options), "\"cause_30\"");
	wholeness_explain(&stage.profile, (struct op_warner){ note_warning, &stage });
	assert_contains(op_buffer_text(&stage.warnings),
			"8.0% of the stacks are [truncated] at a caller in no known code: ");
	assert_contains(op_buffer_text(&stage.warnings), "for cause 30: a newer Opsight");
}
END_TEST

START_TEST(each_cause_of_a_cut_has_its_own_words)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };
	struct format_options options = { .report.tree = REPORT_TREE_OF_CALLEES };

	set_stage(&stage, "a:40 0a:5 1a:5 2a:10 3a:10 4a:10 5a:10 6a:10");
	require_ok(wholeness_measure(&stage.profile));
	wholeness_explain(&stage.profile, (struct op_warner){ note_warning, &stage });
	require(!strstr(op_buffer_text(&stage.warnings), "for cause"));
	show(&stage, format_json_tree, options);
	for (unsigned cause = 0; cause <= ODB_CUT_FOR_WANT_OF_FRAME_POINTER; cause++) {
		assert_contains(stage.text, cut_cause_of(cause).key);
		assert_contains(op_buffer_text(&stage.warnings), cut_cause_of(cause).advice);
	}
}
END_TEST

START_TEST(few_cuts_are_no_cause_for_a_warning)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };

	set_stage(&stage, "a:960 2a:1 4a:29 6a:10");
	require_ok(wholeness_measure(&stage.profile));
	wholeness_explain(&stage.profile, (struct op_warner){ note_warning, &stage });
	ck_assert_str_eq(op_buffer_text(&stage.warnings), "");
}
END_TEST

/* In ten seconds. The program is stripped, so its frames are p+0xOFFSET. */
static void set_waits(struct stage *stage, uint64_t long_wait, uint64_t short_waits,
		      bool with_callers)
{
	static const struct odb_image images[] = {
		{ "/p", .kind = ODB_IMAGE_ANON },
		{ "/lib/libc.so.6", .kind = ODB_IMAGE_FILE },
		{ "k", .kind = ODB_IMAGE_KERNEL_FUNCTION },
		{ "[blocked]", .kind = ODB_IMAGE_WAIT },
	};
	static const struct odb_event event = { "off-cpu", .frequency = 1000, .depth = 8,
						.flags = ODB_EVENT_IS_TIME | ODB_EVENT_IS_WAIT |
							 ODB_EVENT_IN_KERNEL | ODB_EVENT_IN_USER };
	OP_AUTO(odb_samples_free) struct odb_samples samples = { .info.end = 10 * OP_SECOND };
	struct odb_context who = { .tid = ODB_NONE, .cpu = ODB_NONE };
	struct odb_count counts[] = { { 0, ODB_NONE, short_waits, short_waits * OP_MILLISECOND },
				      { 0, ODB_NONE, 1, long_wait } };
	struct op_error error;
	uint32_t number;

	require(op_array_push(&samples.counters, (struct odb_counter){ .event = event }));
	samples.counters.items[0].stats.of[ODB_RECEIVED] = short_waits + 1;
	for (size_t i = 0; i < OP_COUNT_OF(images); i++)
		require_ok(odb_samples_image(&samples, images[i], &number));
	require_ok(odb_samples_context(&samples, &who, &number));
	for (size_t i = 0; i < OP_COUNT_OF(counts); i++) {
		for (uint32_t image = 0; image < OP_COUNT_OF(images); image++)
			require_ok(odb_samples_node(&samples, counts[i].node,
						    (struct odb_frame){ image ? 0 : i + 1, image },
						    &counts[i].node));
		require(op_array_push(&samples.counters.items[0].counts[ODB_STACKS], counts[i]));
	}
	stage->profile.query = (struct profile_query){ &stage->spec, .with_callers = with_callers };
	require_ok(profile_add(&stage->profile, &samples));
	require_ok(profile_finish(&stage->profile, &error));
	require_ok(namer_create(&stage->profile, NAMES_FULL, no_warnings(), &stage->namer));
}

START_TEST(waits_are_shown_as_time_where_they_were_asked_for)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };
	struct format_options options = { .report.view = REPORT_GROUPS };
	struct op_error error;

	set_waits(&stage, 3 * OP_SECOND, 1000, false);
	assert_contains(show(&stage, format_text, (struct format_options){ 0 }),
			"  4000000 100.000 [blocked]\n");
	assert_contains(stage.text,
			"microseconds) with a unit mask of 0x00 (No unit mask) count 1000\n");
	require_ok(group_keys_parse(&options.report.keys, "image,file", &error));
	assert_contains(show(&stage, format_text, options),
			"  seconds    share  threads  image      file\n"
			"    4.000  100.00%    0.400  [blocked]  p (no lines)\n");
	shortfall_explain(&stage.profile, stage.namer, false,
			  (struct op_warner){ note_warning, &stage });
	assert_contains(op_buffer_text(&stage.warnings),
			"100.0% of the time off the CPU has no name in /p:");
}
END_TEST

START_TEST(long_waits_come_first_and_fit_their_columns)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };

	set_waits(&stage, 999 * OP_SECOND, 1000, true);
	assert_contains(show(&stage, format_text, (struct format_options){ 0 }),
			"  1000000 100.000 [blocked]\n");
	assert_contains(stage.text, "so samples are milliseconds");
	show(&stage, format_text_tree,
	     (struct format_options){ .report.tree = REPORT_TREE_OF_CALLEES });
	assert_contains(stage.text,
			"what it calls\n  999.000   99.900   99.90%           p+0x2  (p)\n");
	assert_contains(stage.text, "    1.000    0.100    0.10%    0.10%  [blocked]\n");
}
END_TEST

static const struct {
	uint64_t long_wait;
	uint64_t short_waits;
	bool is_noise;
} changes[] = {
	/* One wait is measured, however few the samples. */
	{ 4 * OP_SECOND, 1000, false },
	{ 3 * OP_SECOND, 1050, true },
	{ 3 * OP_SECOND, 1300, false },
};

START_TEST(only_short_waits_have_sampling_noise)
{
	OP_AUTO(stage_free) struct stage old = { 0 };
	OP_AUTO(stage_free) struct stage new = { 0 };
	OP_AUTO(diff_free) struct diff diff = { 0 };
	struct report_options options = { .view = REPORT_GROUPS };
	struct op_error error;

	set_waits(&old, 3 * OP_SECOND, 1000, false);
	set_waits(&new, changes[_i].long_wait, changes[_i].short_waits, false);
	require_ok(group_keys_parse(&options.keys, "app", &error));
	require_ok(diff_build(
		&diff,
		(struct diff_input[]){ { &old.profile, old.namer }, { &new.profile, new.namer } },
		&options, &error));
	ck_assert_int_eq(diff_is_noise(&diff, &diff.rows.items[0]), changes[_i].is_noise);
}
END_TEST

START_TEST(cpus_are_columns_of_a_call_graph_and_roots_of_a_tree)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };
	struct format_options options = { .report.view = REPORT_CALLGRAPH };
	struct op_error error;

	stage_add_slice(&stage, "ab:3 cb:3", 64, 1);
	set_stage(&stage, "ab:2");
	assert_contains(show(&stage, format_text, options),
			RULE "  0              0  3        50.0000  c\n"
			     "  2        100.000  3        50.0000  a\n"
			     "2        100.000  6        100.000  b\n");
	options.report.tree = REPORT_TREE_OF_CALLERS;
	require_ok(group_keys_parse(&options.report.keys, "cpu", &error));
	assert_contains(show(&stage, format_text_tree, options),
			"\n        2   25.00%           cpu: 0\n"
			"        2   25.00%   25.00%  |- b  (m)\n"
			"        2   25.00%   25.00%  |  a\n");
}
END_TEST

void add_stack_views_tests(TCase *tests)
{
	add_table_test(tests, views_have_their_layout, views);
	add_seeded_test(tests, every_row_counts_a_sample_once, 8);
	tcase_add_test(tests, deep_stacks_stay_narrow);
	add_table_test(tests, stacks_are_chosen_by_what_they_are_known_to_have, choices);
	tcase_add_test(tests, every_stack_is_whole_or_has_a_reason);
	tcase_add_test(tests, each_cause_of_a_cut_has_its_own_words);
	tcase_add_test(tests, few_cuts_are_no_cause_for_a_warning);
	tcase_add_test(tests, waits_are_shown_as_time_where_they_were_asked_for);
	tcase_add_test(tests, long_waits_come_first_and_fit_their_columns);
	add_table_test(tests, only_short_waits_have_sampling_noise, changes);
	tcase_add_test(tests, cpus_are_columns_of_a_call_graph_and_roots_of_a_tree);
}
