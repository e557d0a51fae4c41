/* What people type: settings in all their forms, times, and specifications. In an input that is
 * several words, each is a line. */
#include "daemon/opd_daemon.h"
#include "daemon/opd_source.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "libop/control/config.h"
#include "tests/fuzz/fuzz.h"
#include "utils/profile/filter.h"
#include "utils/profile/groups.h"
#include "utils/profile/path.h"

enum { MOST_WORDS = 16 };

static struct op_buffer words_of(struct op_cursor input)
{
	struct op_buffer words = { 0 };

	op_buffer_add(&words, input.next, input.left);
	for (size_t i = 0; i < words.size; i++)
		if (words.data[i] == '\n')
			words.data[i] = '\0';
	return words;
}

/* Settings travel as words, so those that were accepted have to come through unchanged. */
static void check_round_trip(const struct op_settings *settings)
{
	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };
	struct op_settings again;
	struct op_error error;

	op_settings_write(settings, &words);
	op_settings_init(&again);
	expect(!op_settings_apply(&again, op_words_of(&words), &error));
	expect(op_settings_equal(settings, &again));
}

static void run_daemonrc(struct op_cursor input)
{
	struct op_config config;
	struct op_error error;

	fuzz_write("daemonrc", input);
	if (op_config_read("daemonrc", &config, &error))
		expect(strstr(error.message, "daemonrc"));
	check_round_trip(&config.settings);
}

static void run_settings(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer words = words_of(input);
	struct op_settings settings;
	struct op_error error;

	op_settings_init(&settings);
	op_settings_apply(&settings, op_words_of(&words), &error);
	check_round_trip(&settings);
	op_settings_resolve(&words, &error);
}

/* A roll-up divides by these, and its name has to parse. */
static void run_tiers(struct op_cursor input)
{
	OP_AUTO(op_freep) char *text = fuzz_text(input);
	struct op_settings settings;
	struct op_error error;
	struct op_tier before = { 0, OP_MILLISECOND };

	op_settings_init(&settings);
	if (op_settings_set(&settings, "roll-up", text, &error))
		return;
	for (size_t i = 0; i < settings.retention.tier_count; i++) {
		struct op_tier tier = settings.retention.tiers[i];

		expect(tier.age >= before.age && tier.length && tier.length <= OP_DAY);
		expect(tier.length % before.length == 0);
		before = tier;
	}
	check_round_trip(&settings);
}

static void seed_settings(void)
{
	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };
	struct op_settings settings;

	op_settings_init(&settings);
	op_settings_write(&settings, &words);
	for (struct op_cursor rest = op_words_of(&words); rest.left;) {
		const char *word = op_cursor_string(&rest);

		fuzz_seed(word, strlen(word) + 1);
	}
}

/* The linker puts these in the way of the daemon, so that no request samples the machine. */
__typeof__(opd_source_open) open_no_source __asm__("__wrap_opd_source_open");
__typeof__(opd_recording_start) start_no_recording __asm__("__wrap_opd_recording_start");

int open_no_source(const struct op_settings *settings, struct opd_target target,
		   struct opd_source **ret, struct op_error *error)
{
	(void)settings, (void)target, (void)error;
	*ret = NULL;
	return 0;
}

int start_no_recording(const struct op_settings *settings, struct opd_target target,
		       struct opd_log *log, struct opd_recording **ret, struct op_error *error)
{
	(void)settings, (void)target, (void)log, (void)ret;
	return op_fail(error, -ENOTSUP, "no sampling here");
}

static void run_request(struct op_cursor input)
{
	static const struct opd_config without_a_file;
	struct opd_daemon daemon = { .config = &without_a_file, .log.program = "fuzz" };
	OP_AUTO(op_buffer_free) struct op_buffer words = words_of(input);
	OP_AUTO(op_buffer_free) struct op_buffer reply = { 0 };
	struct op_error error;

	op_settings_init(&daemon.settings);
	expect(!opd_daemon_open(&daemon, "store", true, &error));
	fuzz_write("store/samples/current/0000000001-0000000001.slice", input);
	opd_daemon_answer(&daemon, op_words_of(&words), &reply);
	expect(op_word_value(op_words_of(&reply), "done") ||
	       op_word_value(op_words_of(&reply), "error"));
	opd_daemon_close(&daemon);
	fuzz_remove("store");
}

static void run_event(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer shown = { 0 };
	OP_AUTO(op_freep) char *text = fuzz_text(input);
	struct perf_event_attr attr;
	struct op_event event, again;
	struct op_error error;

	if (op_event_parse(text, &event, &error))
		return;
	op_event_sampling_attr(&event, 97, 127, &attr, &error);
	op_event_format(&event, &shown);
	expect(!op_event_parse(op_buffer_text(&shown), &again, &error));
	expect(again.config == event.config && again.period == event.period &&
	       again.in_kernel == event.in_kernel && again.in_user == event.in_user);
}

static void run_numbers(struct op_cursor input)
{
	OP_AUTO(op_freep) char *text = fuzz_text(input);
	op_cpu_list cpus = { 0 };
	uint64_t value;

	expect(!op_parse_number(text, 1000, &value) || value <= 1000);
	op_parse_size(text, &value);
	if (op_parse_duration(text, &value))
		when_length(value);
	op_parse_cpus(text, &cpus);
	OP_FOR_EACH (cpu, &cpus)
		expect(*cpu < OP_MAX_CPUS);
	op_array_free(&cpus);
	for (char *list = text, *item; (item = op_next_item(&list));)
		fuzz_touch_text(item);
}

static void run_text(struct op_cursor input)
{
	OP_AUTO(op_freep) char *text = fuzz_text(input);
	OP_AUTO(op_freep) char *tidy = path_tidy(text);

	fuzz_touch_text(tidy);
	for (enum op_text_style style = OP_TEXT_TERMINAL; style <= OP_TEXT_JSON; style++) {
		OP_AUTO(op_buffer_free) struct op_buffer shown = { 0 };

		op_text_add(&shown, text, style);
		expect(style > OP_TEXT_FOLDED || !strpbrk(op_buffer_text(&shown), "\033\n\r\177"));
	}
}

static void run_times(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer words = words_of(input);
	struct op_cursor rest = op_words_of(&words);
	const char *since = op_cursor_string(&rest);
	const char *until = op_cursor_string(&rest);
	struct when_range range;
	struct op_error error;

	/* The morning after the clocks went back in run.py's time zone. */
	if (when_parse_range(*since ? since : NULL, *until ? until : NULL, 1698570000 * OP_SECOND,
			     &range, &error))
		return;
	expect(range.since < range.until);
	when_for_people(range.since);
	when_for_programs(range.until);
	when_length(range.until - range.since);
}

static void run_specification(struct op_cursor input)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer text = words_of(input);
	OP_AUTO(spec_pair_free) struct spec_pair pair = { 0 };
	struct op_cursor rest = op_words_of(&text);
	const char *words[MOST_WORDS + 1] = { 0 };
	struct op_error error;

	for (size_t i = 0; i < MOST_WORDS && rest.left; i++)
		words[i] = op_cursor_string(&rest);
	if (spec_split(words, &pair, &error))
		return;
	fuzz_example(&samples);
	fuzz_report(&samples, pair.sides[0].count ? pair.sides[input.left % 2].items : words);
}

static void run_lists(struct op_cursor input)
{
	OP_AUTO(symbol_filter_free) struct symbol_filter filter = { 0 };
	OP_AUTO(op_freep) char *text = fuzz_text(input);
	struct group_keys keys = { 0 };
	struct op_error error;

	/* The option can be repeated. */
	for (int i = 0; i < 2; i++)
		group_keys_parse(&keys, text, &error);
	expect(group_keys_without_source(&keys).count <= keys.count &&
	       keys.count <= GROUP_MAX_KEYS);
	expect(!symbol_list_add(&filter.included, text));
}

const struct fuzz_target command_targets[] = {
	{ "daemonrc", run_daemonrc },
	{ "settings", run_settings, seed_settings },
	{ "tiers", run_tiers },
	{ "request", run_request },
	{ "event", run_event },
	{ "numbers", run_numbers },
	{ "text", run_text },
	{ "times", run_times },
	{ "specification", run_specification },
	{ "lists", run_lists },
	{ 0 },
};
