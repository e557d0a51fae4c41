/* The exports, on samples built by hand. The system tests hand them to their real readers. */
#include "tests/unit/stage.h"
#include "tests/unit/subjects.h"
#include "utils/format/csv_writer.h"
#include "utils/format/export.h"
#include "utils/format/pprof.h"

#ifdef HAVE_PROTOBUF
#include <pprof.pb-c.h>
#endif

static const struct {
	const char *name, *field;
} fields[] = {
	{ "plain", "plain" },
	{ "", "" },
	{ "f(int, char)", "\"f(int, char)\"" },
	{ "operator\"\"_km", "\"operator\"\"\"\"_km\"" },
	{ "=1+1", "'=1+1" },
	{ "+1", "'+1" },
	{ "-[Shop sell]", "\"'-[Shop sell]\"" },
	{ "@SUM(A1)", "'@SUM(A1)" },
	{ "  =1", "\"'  =1\"" },
	{ "\uff1d"
	  "1",
	  "'\uff1d"
	  "1" },
	{ "a;=1", "\"a;=1\"" },
	{ "\t=1\r\n=2", "\\x09=1\\x0d\\x0a=2" },
	{ "caf\xe9 \u00e9", "\"caf\\xe9 \u00e9\"" },
};

START_TEST(a_name_is_one_field_and_no_formula)
{
	OP_AUTO(op_freep) char *text = NULL;
	size_t size;
	OP_AUTO(csv_free) struct csv csv = { open_memstream(&text, &size), .is_past_header = true };

	csv_text(&csv, "name", fields[_i].name);
	require_ok(fclose(csv.out));
	ck_assert_str_eq(text, fields[_i].field);
}
END_TEST

START_TEST(a_table_without_rows_has_its_header)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };
	struct format_options options = { .report = { REPORT_SYMBOLS, .threshold = 90 } };

	set_stage(&stage, "a:1 b:1");
	ck_assert_str_eq(
		show(&stage, format_csv, options),
		"application,image,symbol,address,event,cpu,samples,weight,percent,cores\r\n");
	options.has_no_header = true;
	ck_assert_str_eq(show(&stage, format_csv, options), "");
}
END_TEST

START_TEST(columns_have_plain_and_distinct_names)
{
	static const struct odb_event events[] = {
		{ "cpu-clock", .flags = ODB_EVENT_IS_TIME },
		{ "task-clock", .flags = ODB_EVENT_IS_TIME },
		{ "off-cpu", .flags = ODB_EVENT_IS_TIME | ODB_EVENT_IS_WAIT },
		{ "9p:call\xff" },
		{ "samples" },
	};
	OP_AUTO(profile_free) struct profile profile = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer names = { 0 };

	for (size_t i = 0; i < OP_COUNT_OF(events); i++)
		require(op_array_push(&profile.sum.counters, (struct odb_counter){ events[i] }));
	for (size_t i = 0; i < 2 * OP_COUNT_OF(events); i++)
		op_buffer_printf(&names, " %s", column_name(&profile, 0, i).text);
	ck_assert_str_eq(op_buffer_text(&names),
			 " samples cpu cpu_2_samples cpu_2 off_cpu_samples off_cpu"
			 " event_9p_call__samples event_9p_call_ samples_5_samples samples_5");
}
END_TEST

START_TEST(a_call_into_a_running_function_costs_nothing)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };

	set_stage(&stage, "aba:3 ab:2");

	const char *text = show(&stage, format_callgrind, (struct format_options){ 0 });

	/* a is at 0x61, and b at 0x62. */
	assert_contains(text, "calls=5 0x61 0\n0x0 0 5 50\n");
	assert_contains(text, "calls=5 0x62 0\n0x61 0 5 50\n");
	assert_contains(text, "calls=3 0x61 0\n0x62 0 0 0\n");
	assert_contains(text, "\ntotals: 5 50\n");
}
END_TEST

START_TEST(speedscope_has_like_stacks_side_by_side)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };

	set_stage(&stage, "ab:1 c:2 aa:3");
	assert_contains(
		show(&stage, format_speedscope, (struct format_options){ 0 }),
		"\"endValue\":60,\"samples\":[[0,2,1],[0,2,2],[0,3]],\"weights\":[10,30,20]");
}
END_TEST

#ifdef HAVE_PROTOBUF

static void message_free(Pprof__Profile **message)
{
	pprof__profile__free_unpacked(*message, NULL);
}

static Pprof__Profile *encode(struct stage *stage, const struct pprof_options *options)
{
	OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };

	require_ok(pprof_encode(&bytes, &stage->profile, stage->namer, options));
	require(!options->most_bytes || bytes.size <= options->most_bytes);

	Pprof__Profile *message = pprof__profile__unpack(NULL, bytes.size, (uint8_t *)bytes.data);

	require(message);
	return message;
}

/* 676 stacks on each of three CPUs. The heaviest is "zz". */
static void set_crowded_stage(struct stage *stage)
{
	OP_AUTO(op_buffer_free) struct op_buffer script = { 0 };

	for (int i = 0; i < 26 * 26; i++)
		op_buffer_printf(&script, "%c%c:%d ", 'a' + i / 26, 'a' + i % 26, i + 1);
	stage_add_slice(stage, op_buffer_text(&script), 64, 1);
	stage_add_slice(stage, op_buffer_text(&script), 64, 2);
	set_stage(stage, op_buffer_text(&script));
}

static const struct {
	size_t most_samples, most_bytes, least_samples;
	bool keeps_labels;
} limits[] = {
	{ 0, 0, 2028, true },	{ 2028, 0, 2028, true }, { 2027, 0, 2024, true },
	{ 12, 0, 11, true },	{ 8, 0, 8, false },	 { 1, 0, 1, false },
	{ 0, 9000, 200, true }, { 100, 9000, 99, true },
};

START_TEST(pprof_keeps_its_totals_under_a_limit)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };
	struct pprof_options options = { .labels = { { group_key_named("cpu") }, 1 },
					 .most_samples = limits[_i].most_samples,
					 .most_bytes = limits[_i].most_bytes };
	/* The last is of those without a label. */
	int64_t by_cpu[4] = { 0 };
	int64_t weight = 0;

	set_crowded_stage(&stage);

	OP_AUTO(message_free) Pprof__Profile *message = encode(&stage, &options);

	ck_assert_uint_ge(message->n_samples, limits[_i].least_samples);
	ck_assert_uint_le(message->n_samples, options.most_samples ?: SIZE_MAX);
	for (size_t i = 0; i < message->n_samples; i++) {
		const Pprof__Sample *sample = message->samples[i];

		require(sample->n_locations && sample->n_values == 2);
		by_cpu[sample->n_labels ? sample->labels[0]->number : 3] += sample->values[0];
		weight += sample->values[1];
	}
	ck_assert_int_eq(weight, stage.profile.events.items[0].weight);
	ck_assert_int_eq(by_cpu[0] + by_cpu[1] + by_cpu[2] + by_cpu[3], weight / 10);
	for (size_t cpu = 0; limits[_i].keeps_labels && cpu < 3; cpu++)
		ck_assert_int_eq(by_cpu[cpu], weight / 30);
	ck_assert_int_eq(message->samples[0]->values[0],
			 message->n_samples > 1 ? 676 : weight / 10);
}
END_TEST

START_TEST(pprof_refuses_a_limit_that_nothing_meets)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };

	set_crowded_stage(&stage);
	ck_assert_int_eq(pprof_encode(&bytes, &stage.profile, stage.namer,
				      &(struct pprof_options){ .most_bytes = 10 }),
			 -EMSGSIZE);
	ck_assert_uint_eq(bytes.size, 0);
}
END_TEST

START_TEST(pprof_of_an_idle_time_is_empty_and_has_its_types)
{
	OP_AUTO(stage_free) struct stage stage = { 0 };

	stage_add_slice(&stage, "", 64, 0);
	require_ok(namer_create(&stage.profile, NAMES_FULL, no_warnings(), &stage.namer));

	OP_AUTO(message_free)
	Pprof__Profile *message = encode(&stage, &(struct pprof_options){ .most_samples = 5 });

	ck_assert_uint_eq(message->n_samples, 0);
	ck_assert_uint_eq(message->n_measures, 2);
	ck_assert_str_eq(message->strings[0], "");
	ck_assert_str_eq(message->strings[message->measures[1]->name], "ticks");
}
END_TEST

#endif

void add_exports_tests(TCase *tests)
{
	add_table_test(tests, a_name_is_one_field_and_no_formula, fields);
	tcase_add_test(tests, a_table_without_rows_has_its_header);
	tcase_add_test(tests, columns_have_plain_and_distinct_names);
	tcase_add_test(tests, a_call_into_a_running_function_costs_nothing);
	tcase_add_test(tests, speedscope_has_like_stacks_side_by_side);
#ifdef HAVE_PROTOBUF
	add_table_test(tests, pprof_keeps_its_totals_under_a_limit, limits);
	tcase_add_test(tests, pprof_refuses_a_limit_that_nothing_meets);
	tcase_add_test(tests, pprof_of_an_idle_time_is_empty_and_has_its_types);
#endif
}
