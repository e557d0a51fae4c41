/* Events by their names, on made-up machines. */
#include "libop/base/clock.h"
#include "libop/control/config.h"
#include "libop/perf/event_catalog.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"
#include "utils/ocount/layout.h"

static const struct op_event_site site = { "pmus", "tracefs" };

static void put(const char *pmu, const char *file, const char *line)
{
	char path[256];
	char text[256];

	snprintf(path, sizeof(path), "pmus/%s/%s", pmu, file);
	snprintf(text, sizeof(text), "%s\n", line);
	write_text(path, text);
}

static void add_core(const char *pmu, const char *type)
{
	put(pmu, "type", type);
	put(pmu, "format/event", "config:0-7,32-35");
	put(pmu, "format/umask", "config:8-15");
	put(pmu, "format/inv", "config:23");
	put(pmu, "format/ldlat", "config1:0-15");
	put(pmu, "format/filter", "config3:0-63");
	put(pmu, "events/mem-loads", "event=0xcd,umask=0x1,ldlat=3");
}

static void make_plain_machine(void)
{
	add_core("cpu", "4");
	put("cpu", "events/open", "event=0x5,umask=?");
	for (const char *const *pmu = (const char *const[]){ "imc_0", "imc_1", NULL }; *pmu;
	     pmu++) {
		put(*pmu, "type", "20");
		put(*pmu, "cpumask", "0,8");
		put(*pmu, "events/reads", "config=0x304");
		put(*pmu, "events/reads.scale", "64");
		put(*pmu, "events/reads.unit", "bytes");
	}
	write_text("tracefs/events/enable", "0\n");
	write_text("tracefs/events/sched/enable", "0\n");
	write_text("tracefs/events/sched/sched_switch/id", "316\n");
	write_text("tracefs/events/9p/9p_client_req/id", "7\n");
}

static void make_hybrid_machine(void)
{
	add_core("cpu_core", "4");
	put("cpu_core", "cpus", "0-3");
	put("cpu_core", "events/slots", "event=0,umask=4");
	add_core("cpu_atom", "10");
	put("cpu_atom", "cpus", "4-5,7");
	put("cpu_atom", "events/mem-loads", "event=0xd0,umask=0x5");
}

static struct op_event parse_for(enum op_event_use use, const char *text)
{
	struct op_event event;
	struct op_error error;

	ck_assert_msg(!op_event_parse_at(site, text, use, &event, &error), "%s", error.message);
	return event;
}

/* What is saved must come back the same. */
static struct op_event parse(const char *text)
{
	OP_AUTO(op_buffer_free) struct op_buffer saved = { 0 };
	struct op_event event = parse_for(OP_FOR_SAMPLING, text);

	op_event_format(&event, &saved);

	struct op_event again = parse_for(OP_FOR_SAMPLING, op_buffer_text(&saved));

	ck_assert_str_eq(again.name, event.name);
	ck_assert(again.type == event.type && again.config == event.config &&
		  again.parts[0].config[1] == event.parts[0].config[1] &&
		  again.part_count == event.part_count && again.period == event.period &&
		  again.unit_mask == event.unit_mask && again.precision == event.precision &&
		  again.in_kernel == event.in_kernel && again.in_user == event.in_user);
	return event;
}

static void assert_refused(const char *text, const char *saying)
{
	struct op_event event;
	struct op_error error;

	ck_assert_int_lt(op_event_parse_at(site, text, OP_FOR_SAMPLING, &event, &error), 0);
	assert_contains(error.message, saying);
}

static const struct meaning {
	const char *text;
	const char *name;
	uint32_t type;
	uint64_t config;
	uint64_t config1;
	uint64_t period;
} meanings[] = {
	{ "CS", "context-switches", PERF_TYPE_SOFTWARE, 3 },
	{ "ref-cycles:7", "ref-cycles", PERF_TYPE_HARDWARE, 9, 0, 7 },
	{ "l1-dcache-load-misses", "L1-dcache-load-misses", PERF_TYPE_HW_CACHE, 0x10000 },
	{ "dTLB-stores", "dTLB-stores", PERF_TYPE_HW_CACHE, 0x103 },
	{ "node-prefetch-misses", "node-prefetch-misses", PERF_TYPE_HW_CACHE, 0x10206 },
	{ "r1a8:1000", "r1a8", PERF_TYPE_RAW, 0x1a8, 0, 1000 },
	{ "r0xffffffffffffffff", "r0xffffffffffffffff", PERF_TYPE_RAW, UINT64_MAX },
	{ "CPU_CLK_UNHALTED:100000:0:1:1", "CPU_CLK_UNHALTED", PERF_TYPE_HARDWARE, 0, 0, 100000 },
	{ "LLC_MISSES:6000:0x41", "LLC_MISSES", PERF_TYPE_HARDWARE, 3, 0, 6000 },
	{ "cpu/event=0x3c/", "cpu/event=0x3c/", 4, 0x3c },
	{ "cpu/event=0x2c1,umask=3,inv/:9", "cpu/event=0x2c1,umask=3,inv/", 4, 0x2008003c1, 0, 9 },
	{ "cpu/mem-loads,ldlat=30,name=slow/", "slow", 4, 0x1cd, 30 },
	{ "cpu/config=5,config1=6,period=7/", "cpu/config=5,config1=6,period=7/", 4, 5, 6, 7 },
	{ "cpu/open,umask=2/pp", "cpu/open,umask=2/:pp", 4, 0x205 },
	{ "cpu/r1a8/", "cpu/r1a8/", 4, 0x1a8 },
	{ "mem-loads", "mem-loads", 4, 0x1cd, 3 },
	{ "sched:sched_switch", "sched:sched_switch", PERF_TYPE_TRACEPOINT, 316, 0, 1 },
	{ "sched:sched_switch:0", "sched:sched_switch", PERF_TYPE_TRACEPOINT, 316, 0, 0 },
	{ "9p:9p_client_req:50:0:1:0", "9p:9p_client_req", PERF_TYPE_TRACEPOINT, 7, 0, 50 },
};

static void assert_means(const struct meaning *meaning)
{
	struct op_event event = parse(meaning->text);

	ck_assert_str_eq(event.name, meaning->name);
	ck_assert_uint_eq(event.part_count, 1);
	ck_assert_uint_eq(event.type, meaning->type);
	ck_assert_uint_eq(event.config, meaning->config);
	ck_assert_uint_eq(event.parts[0].config[1], meaning->config1);
	ck_assert_uint_eq(event.period, meaning->period);
}

START_TEST(name_has_the_kernels_code)
{
	make_plain_machine();
	assert_means(&meanings[_i]);
}
END_TEST

static const char *const refusals[][2] = {
	{ "cylces", "did you mean 'cycles'?" },
	{ "page_faults:1", "did you mean 'page-faults'?" },
	{ "sched:shed_switch", "did you mean 'sched:sched_switch'?" },
	{ "sched_switch", "did you mean 'sched:sched_switch'?" },
	{ "mem-laods", "did you mean 'cpu/mem-loads/'?" },
	{ "altogether-different", "ophelp lists" },
	{ "r1ffffffffffffffff", "unknown event" },
	{ "sched:../sched/sched_switch", "count must be" },
	{ "cpv/event=1/", "did you mean 'cpu'?" },
	{ "gpu0815/event=1/", "this machine has cpu, imc_0, imc_1" },
	{ "cpu/evnet=1/", "did you mean 'event'?" },
	{ "cpu/colour=1/", "its terms are event, filter, inv, ldlat, umask, config" },
	{ "cpu/event=0x1000/", "does not fit the 12 bits of 'event'" },
	{ "cpu/event=many/", "'many' is not a number" },
	{ "cpu/event=1", "the form is PMU/" },
	{ "cpu/open/", "'umask' needs a value" },
	{ "cpu/filter=1/", "not in config, config1 or config2" },
	{ "cpu/event=1/:1:2", "no unit mask" },
	{ "imc_0/reads.scale/", "no event or term" },
	{ "reads", "say imc_0/reads/ or imc_1/reads/" },
	{ "cycles:pppp", "precise levels" },
	{ "cpu-clock:pp", "only hardware events" },
	{ "cycles:u:1:0:1:0", "neither kernel nor user" },
	{ "sched:sched_switch:1:2", "no unit mask" },
	{ "cycles 1", "has a blank" },
};

START_TEST(bad_event_is_explained)
{
	make_plain_machine();
	assert_refused(refusals[_i][0], refusals[_i][1]);
}
END_TEST

START_TEST(long_event_needs_a_name_and_has_a_limit)
{
	char text[400];

	make_plain_machine();
	snprintf(text, sizeof(text), "cpu/event=%0150d/", 1);
	assert_refused(text, "name=");
	snprintf(text, sizeof(text), "cpu/event=%0150d,name=short/", 1);
	ck_assert_str_eq(parse(text).name, "short");
	snprintf(text, sizeof(text), "cpu/event=%0300d,name=short/", 1);
	assert_refused(text, "longer than");
}
END_TEST

START_TEST(modifiers_choose_modes_and_precision)
{
	struct op_event event = parse("cycles:upp:1000");

	ck_assert(event.in_user && !event.in_kernel && event.precision == 2 &&
		  event.period == 1000);
	event = parse("cycles:1000:kP");
	ck_assert(!event.in_user && event.in_kernel && event.precision == OP_MOST_PRECISE);
	event = parse_for(OP_FOR_COUNTING, "cycles:0:0:1");
	ck_assert(event.in_user && !event.in_kernel && !event.period);
}
END_TEST

START_TEST(commas_of_terms_survive_the_configuration_and_saved_settings)
{
	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };
	struct op_config config;
	struct op_settings saved;
	struct op_error error;

	if (!exists(OP_PMU_DIR "/software/type")) {
		fputs("skipped: the settings' events need sysfs\n", stderr);
		return;
	}
	write_text("rc", "EVENT=cs, software/config=2, period=5/ ,faults:3\n"
			 "EVENT=software/config=5\\,name=minor/u\n");
	ck_assert_msg(!op_config_read("rc", &config, &error), "%s", error.message);
	op_settings_write(&config.settings, &words);
	op_settings_init(&saved);
	require_ok(op_settings_apply(&saved, op_words_of(&words), &error));
	ck_assert_uint_eq(saved.event_count, 4);
	ck_assert_str_eq(saved.events[1].name, "software/config=2,period=5/");
	ck_assert(saved.events[1].config == 2 && saved.events[1].period == 5);
	ck_assert_str_eq(saved.events[3].name, "minor");
	ck_assert(saved.events[3].config == 5 && !saved.events[3].in_kernel);
}
END_TEST

START_TEST(hybrid_event_has_a_part_for_each_kind_of_core)
{
	static const struct {
		const char *text;
		uint32_t atom_type, core_type;
		uint64_t atom_config, core_config;
	} cases[] = {
		{ "instructions", 0, 0, 0xa00000001, 0x400000001 },
		{ "LLC-loads", 3, 3, 0xa00000002, 0x400000002 },
		{ "r3c", 10, 4, 0x3c, 0x3c },
		{ "cpu/event=0x3c/", 10, 4, 0x3c, 0x3c },
		{ "mem-loads", 10, 4, 0x5d0, 0x1cd },
	};

	make_hybrid_machine();
	for (size_t i = 0; i < OP_COUNT_OF(cases); i++) {
		struct op_event event = parse(cases[i].text);

		ck_assert(event.part_count == 2 && !event.is_partial);
		ck_assert_int_eq(op_event_part_for(site, &event, 7), 0);
		ck_assert_int_eq(op_event_part_for(site, &event, 3), 1);
		ck_assert_int_eq(op_event_part_for(site, &event, 6), -ENODEV);
		ck_assert_uint_eq(event.parts[0].type, cases[i].atom_type);
		ck_assert_uint_eq(event.parts[0].config[0], cases[i].atom_config);
		ck_assert_uint_eq(event.parts[1].type, cases[i].core_type);
		ck_assert_uint_eq(event.parts[1].config[0], cases[i].core_config);
	}
	ck_assert_uint_eq(parse("cpu-clock").part_count, 1);
}
END_TEST

START_TEST(event_of_one_kind_of_core_follows_its_cpus)
{
	make_hybrid_machine();

	struct op_event event = parse("cpu_atom/cycles/");

	ck_assert(event.is_partial && parse("slots").is_partial);
	ck_assert(event.type == PERF_TYPE_HARDWARE && event.config == 0xa00000000);
	ck_assert_int_eq(op_event_part_for(site, &event, 0), -ENODEV);
	ck_assert_int_eq(op_event_part_for(site, &event, 6), -ENODEV);
	put("cpu_atom", "cpus", "4-7");
	ck_assert_int_eq(op_event_part_for(site, &event, 6), 0);
}
END_TEST

START_TEST(uncore_event_is_counted_once_a_socket_and_not_sampled)
{
	make_plain_machine();

	struct op_event event = parse("imc_1/reads/");
	struct perf_event_attr attr;
	struct op_error error;

	ck_assert_int_eq(op_event_part_for(site, &event, 8), 0);
	ck_assert_int_eq(op_event_part_for(site, &event, 1), -ENODEV);
	ck_assert_int_lt(op_event_sampling_attr(&event, 97, 0, &attr, &error), 0);
	assert_contains(error.message, "ocount --system-wide");
}
END_TEST

static void note_entry(void *text, const struct op_event_entry *entry)
{
	op_buffer_printf(text, "%s %s\n", entry->name, entry->description);
}

START_TEST(catalog_has_events_and_no_other_files)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	make_plain_machine();
	op_events_list(site, OP_EVENT_PMU | OP_EVENT_TRACEPOINT,
		       (struct op_event_visitor){ note_entry, &text });
	ck_assert_str_eq(op_buffer_text(&text), "cpu/mem-loads/ event=0xcd,umask=0x1,ldlat=3\n"
						"cpu/open/ event=0x5,umask=?\n"
						"imc_0/reads/ config=0x304; one is 64 bytes\n"
						"imc_1/reads/ config=0x304; one is 64 bytes\n"
						"9p:9p_client_req \nsched:sched_switch \n");
}
END_TEST

#if defined(HAVE_PFM) && defined(__x86_64__)
START_TEST(vendors_name_has_its_code_and_unit_mask)
{
	static const struct meaning cases[] = {
		{ "skl::L2_RQSTS:MISS", "skl::L2_RQSTS:MISS", 4, 0x3f24 },
		{ "skl::l2_rqsts.miss:9", "skl::l2_rqsts.miss", 4, 0x3f24, 0, 9 },
		{ "skl::L2_RQSTS:9:MISS:0:1", "skl::L2_RQSTS:MISS", 4, 0x3f24, 0, 9 },
		{ "skl::L2_RQSTS:9:0x21", "skl::L2_RQSTS", 4, 0x2124, 0, 9 },
		{ "skl::L2_RQSTS:MISS:c=2:i:u", "skl::L2_RQSTS:MISS:c=2:i", 4, 0x2803f24 },
		{ "skl::OFFCORE_RESPONSE_0:DMND_DATA_RD:ANY_RESPONSE",
		  "skl::OFFCORE_RESPONSE_0:DMND_DATA_RD:ANY_RESPONSE", 4, 0x1b7, 0x10001 },
		{ "amd64_fam17h_zen2::RETIRED_INSTRUCTIONS",
		  "amd64_fam17h_zen2::RETIRED_INSTRUCTIONS", 4, 0xc0 },
	};

	require_ok(setenv("LIBPFM_ENCODE_INACTIVE", "1", 1));
	for (size_t i = 0; i < OP_COUNT_OF(cases); i++)
		assert_means(&cases[i]);
	assert_refused("skl::L2_RQSTS:MSIS", "did you mean 'MISS'?");
	assert_refused("skl::L2_RQSTS:9:colour", "the unit masks of L2_RQSTS are: ");

	struct op_event event = parse_for(OP_FOR_COUNTING, "skl::L2_RQSTS:MISS:0:1");

	ck_assert(event.config == 0x3f24 && !event.in_kernel && event.in_user);
}
END_TEST

START_TEST(oprofiles_name_with_a_unit_mask_is_the_vendors)
{
	require_ok(setenv("LIBPFM_FORCE_PMU", "skl", 1));
	ck_assert_uint_eq(parse("INST_RETIRED:9").type, PERF_TYPE_HARDWARE);
	assert_means(
		&(struct meaning){ "CPU_CLK_UNHALTED:9:1", "CPU_CLK_UNHALTED", 4, 0x13c, 0, 9 });
	assert_refused("L2_RQTS", "did you mean 'L2_RQSTS'?");
	make_hybrid_machine();
	ck_assert_str_eq(parse("L2_RQSTS:MISS").parts[0].pmu, "cpu_core");
}
END_TEST
#endif

START_TEST(count_is_scaled_by_its_share_of_the_time)
{
	ck_assert_uint_eq(op_count_estimate((struct op_count){ 100, 40, 10 }), 400);
	ck_assert_uint_eq(op_count_estimate((struct op_count){ UINT64_MAX - 1, 7, 7 }),
			  UINT64_MAX - 1);
	ck_assert_uint_eq(op_count_estimate((struct op_count){ UINT64_MAX / 2, 9, 1 }), UINT64_MAX);
	ck_assert_uint_eq(op_count_estimate((struct op_count){ 0, 9, 0 }), 0);

	/* A task that moves between kinds of cores is counted all the time. */
	struct op_count both = { 0 };

	op_count_join(&both, (struct op_count){ 300, 100, 75 });
	op_count_join(&both, (struct op_count){ 50, 100, 25 });
	ck_assert_uint_eq(op_count_estimate(both), 350);

	struct meter_row one = { .event = &(struct op_event){ .is_partial = true } };

	meter_row_add(&one, (struct op_count){ 300, 100, 75 }, false);
	ck_assert(one.count.value == 300 && !one.is_scaled && op_count_percent(one.count) == 75);
}
END_TEST

START_TEST(counts_have_oprofiles_layout_and_are_marked_if_scaled)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	struct op_event cycles = parse_for(OP_FOR_COUNTING, "CPU_CLK_UNHALTED");
	struct op_event retired = parse_for(OP_FOR_COUNTING, "RETIRED_INSTRUCTIONS:0:0:1");
	struct meter_row rows[] = { { &cycles }, { &retired } };
	struct meter_reading reading = { { rows, 2, 2 }, OP_SECOND };
	struct layout layout = { .subject = "/opt/split" };

	meter_row_add(&rows[0], (struct op_count){ 931487349, 10, 10 }, true);
	meter_row_add(&rows[1], (struct op_count){ 500, 10, 10 }, true);
	layout_add(&layout, &reading, 0, &text);
	ck_assert_str_eq(
		op_buffer_text(&text),
		"\nEvents were actively counted for 1.0 seconds.\n"
		"Event counts (actual) for /opt/split:\n"
		"\tEvent                              Count                    % time counted\n"
		"\tCPU_CLK_UNHALTED                   931,487,349              100.00\n"
		"\tRETIRED_INSTRUCTIONS:0x0:0:1       500                      100.00\n");
	meter_row_add(&rows[1], (struct op_count){ 100, 10, 2 }, true);
	layout_add(&layout, &reading, 0, &text);
	assert_contains(op_buffer_text(&text), "Event counts (scaled) for");
	layout.is_brief = true;
	text.size = 0;
	layout_add(&layout, &reading, 1798198925460 * OP_MILLISECOND, &text);
	ck_assert_str_eq(op_buffer_text(&text),
			 "\ntimestamp,1798198925.4\nCPU_CLK_UNHALTED,931487349,100.00\n"
			 "RETIRED_INSTRUCTIONS:0x0:0:1,1000,60.00\n");
}
END_TEST

void add_event_tests(TCase *tests)
{
	add_table_test(tests, name_has_the_kernels_code, meanings);
	add_table_test(tests, bad_event_is_explained, refusals);
	tcase_add_test(tests, long_event_needs_a_name_and_has_a_limit);
	tcase_add_test(tests, modifiers_choose_modes_and_precision);
	tcase_add_test(tests, commas_of_terms_survive_the_configuration_and_saved_settings);
	tcase_add_test(tests, hybrid_event_has_a_part_for_each_kind_of_core);
	tcase_add_test(tests, event_of_one_kind_of_core_follows_its_cpus);
	tcase_add_test(tests, uncore_event_is_counted_once_a_socket_and_not_sampled);
	tcase_add_test(tests, catalog_has_events_and_no_other_files);
#if defined(HAVE_PFM) && defined(__x86_64__)
	tcase_add_test(tests, vendors_name_has_its_code_and_unit_mask);
	tcase_add_test(tests, oprofiles_name_with_a_unit_mask_is_the_vendors);
#endif
	tcase_add_test(tests, count_is_scaled_by_its_share_of_the_time);
	tcase_add_test(tests, counts_have_oprofiles_layout_and_are_marked_if_scaled);
}
