#include "libop/control/settings.h"

#include <grp.h>
#include <inttypes.h>
#include <stdarg.h>
#include <string.h>
#include <strings.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "libop/control/limits.h"
#include "libop/control/options.h"
#include "libop/perf/extras.h"

#define HIGHEST_FREQUENCY 100000
#define SHORTEST_SLICE (100 * OP_MILLISECOND)
#define LONGEST_SLICE OP_DAY
#define SMALLEST_RING (16 << 10)
#define LARGEST_RING (1 << 30)

/* A word of a list, and the flags that it sets. */
struct flag_name {
	const char *name;
	unsigned flags;
};

static const struct flag_name separate_names[] = {
	{ "lib", OP_SEPARATE_LIB },
	{ "kernel", OP_SEPARATE_KERNEL | OP_SEPARATE_LIB },
	{ "thread", OP_SEPARATE_THREAD },
	{ "cpu", OP_SEPARATE_CPU },
	{ "none", 0 },
	{ "library", OP_SEPARATE_LIB },
	{ "all", OP_SEPARATE_ALL },
	{ NULL, 0 },
};

static const struct flag_name verbose_names[] = {
	{ "sfile", OP_VERBOSE_SFILE }, { "samples", OP_VERBOSE_SAMPLES },
	{ "arcs", OP_VERBOSE_ARCS },   { "module", OP_VERBOSE_MODULE },
	{ "misc", OP_VERBOSE_MISC },   { "none", 0 },
	{ "all", OP_VERBOSE_ALL },     { NULL, 0 },
};

static const struct flag_name extra_names[] = {
	{ "addr", OP_EXTRA_ADDR },
	{ "weight", OP_EXTRA_WEIGHT },
	{ "data-src", OP_EXTRA_DATA_SRC },
	{ "transaction", OP_EXTRA_TRANSACTION },
	{ "regs", OP_EXTRA_REGS },
	{ "raw", OP_EXTRA_RAW },
	{ "branches", OP_EXTRA_BRANCHES },
	{ "branch-calls", OP_EXTRA_BRANCH_CALLS },
	{ "none", 0 },
	{ NULL, 0 },
};

static int parse_flags(char *list, const struct flag_name *names, unsigned *ret,
		       struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer choices = { 0 };

	*ret = 0;
	for (const char *item; (item = op_next_item(&list));) {
		const struct flag_name *name = names;

		while (name->name && strcasecmp(name->name, item) != 0)
			name++;
		if (name->name) {
			*ret |= name->flags;
			continue;
		}
		for (name = names; name->name; name++)
			op_buffer_printf(&choices, "%s%s", name == names ? "" : ", ", name->name);
		return op_fail(error, -EINVAL, "'%s' is none of %s", item,
			       op_buffer_text(&choices));
	}
	return 0;
}

/* The names up to "none" are the ones that we write. */
static void write_flags(unsigned flags, const struct flag_name *names, struct op_buffer *out)
{
	const char *comma = "";

	for (; names->flags; names++) {
		if ((flags & names->flags) == names->flags) {
			op_buffer_printf(out, "%s%s", comma, names->name);
			comma = ",";
		}
	}
	if (!flags)
		op_buffer_printf(out, "none");
}

static int set_events(struct op_settings *settings, char *list, struct op_error *error)
{
	for (const char *item; (item = op_next_event(&list));) {
		if (settings->event_count == OP_MAX_EVENTS)
			return op_fail(error, -EINVAL, "at most %d events at once", OP_MAX_EVENTS);

		struct op_event *event = &settings->events[settings->event_count++];
		int err = op_event_parse(item, event, error);

		if (err)
			return err;
		if (op_event_is_wait(event) &&
		    event != &settings->events[op_settings_wait_event(settings)])
			return op_fail(error, -EINVAL, OP_WAIT_EVENT " can be given only once");
	}
	return 0;
}

static int set_frequency(struct op_settings *settings, char *text, struct op_error *error)
{
	if (!op_parse_number(text, HIGHEST_FREQUENCY, &settings->frequency) || !settings->frequency)
		return op_fail(error, -EINVAL, "'%s' is not a number of Hz from 1 to %d", text,
			       HIGHEST_FREQUENCY);
	return 0;
}

static int set_separate(struct op_settings *settings, char *list, struct op_error *error)
{
	return parse_flags(list, separate_names, &settings->separate, error);
}

static int set_extras(struct op_settings *settings, char *list, struct op_error *error)
{
	int err = parse_flags(list, extra_names, &settings->extras, error);

	if (!err && (settings->extras & OP_EXTRA_BRANCHES) &&
	    (settings->extras & OP_EXTRA_BRANCH_CALLS))
		return op_fail(error, -EINVAL,
			       "a CPU has one stack, for either branches or branch-calls");
	return err;
}

static int set_depth(struct op_settings *settings, char *text, struct op_error *error)
{
	if (!op_parse_number(text, OP_MAX_DEPTH, &settings->depth))
		return op_fail(error, -EINVAL, "'%s' is not a depth from 0 to %d", text,
			       OP_MAX_DEPTH);
	return 0;
}

static const char *const unwinding_names[] = {
	[OP_UNWIND_AUTO] = "auto",
	[OP_UNWIND_BPF] = "bpf",
	[OP_UNWIND_TABLES] = "tables",
	[OP_UNWIND_FP] = "fp",
};

const char *op_unwinding_name(enum op_unwinding unwinding)
{
	return unwinding_names[unwinding];
}

static int set_unwinding(struct op_settings *settings, char *name, struct op_error *error)
{
	for (settings->unwinding = 0; settings->unwinding < OP_COUNT_OF(unwinding_names);
	     settings->unwinding++)
		if (!strcasecmp(name, unwinding_names[settings->unwinding]))
			return 0;
	return op_fail(error, -EINVAL, "'%s' is none of auto, bpf, tables, fp", name);
}

static int set_images(struct op_settings *settings, char *list, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer paths = { 0 };

	if (!strcmp(list, "all"))
		list = NULL;
	for (const char *item; (item = op_next_item(&list));) {
		/* The kernel reports mappings with links resolved, and this is its own name. */
		OP_AUTO(op_freep) char *real = realpath(item, NULL);

		if (!real && item[0] != '/')
			return op_fail(error, -EINVAL, "there is no file '%s'; give its full path",
				       item);
		if (paths.size)
			op_buffer_add(&paths, ",", 1);
		for (const char *next = real ? real : item; *next; next++)
			op_buffer_printf(&paths, *next == ',' ? "\\%c" : "%c", *next);
	}
	if (paths.failed || paths.size >= sizeof(settings->images))
		return op_fail(error, -EINVAL, "the list is longer than %zu bytes",
			       sizeof(settings->images) - 1);
	op_text_fill(settings->images, sizeof(settings->images), op_buffer_text(&paths));
	return 0;
}

static int set_cgroup(struct op_settings *settings, char *path, struct op_error *error)
{
	if (!*path || strlen(path) >= sizeof(settings->cgroup))
		return op_fail(error, -EINVAL, "give the path of a cgroup, or 'all'");
	op_text_fill(settings->cgroup, sizeof(settings->cgroup),
		     strcasecmp(path, "all") ? path : "");
	return 0;
}

static bool names_only_cgroups(char *list)
{
	for (const char *item; (item = op_next_item(&list));)
		if (!item[strspn(item, " /.")])
			return false;
	return true;
}

/* Adds to the list, so that a second option or line does not let the first one's cgroups in. */
static int set_excluded_cgroups(struct op_settings *settings, char *list, struct op_error *error)
{
	OP_AUTO(op_freep) char *copy = strdup(list);
	char *all = settings->excluded_cgroups;
	size_t used = strlen(all);

	if (!strcasecmp(list, "none")) {
		op_text_fill(all, sizeof(settings->excluded_cgroups), "");
		return 0;
	}
	if (!copy)
		return op_fail_memory(error);
	if (!names_only_cgroups(copy))
		return op_fail(error, -EINVAL,
			       "'%s' is not 'none' or a list of cgroups below the root", list);
	if (used + strlen(list) + 2 > sizeof(settings->excluded_cgroups))
		return op_fail(error, -EINVAL, "the list is longer than %zu bytes",
			       sizeof(settings->excluded_cgroups) - 2);
	sprintf(all + used, "%s%s", used ? "," : "", list);
	return 0;
}

static int parse_answer(char *text, bool *ret, struct op_error *error)
{
	/* An option without its argument says "all". */
	static const struct flag_name answers[] = {
		{ "yes", 1 },	{ "no", 0 }, { "on", 1 }, { "off", 0 }, { "true", 1 },
		{ "false", 0 }, { "1", 1 },  { "0", 0 },  { "all", 1 }, { NULL, 0 },
	};
	unsigned answer;
	int err = parse_flags(text, answers, &answer, error);

	*ret = answer;
	return err;
}

static int set_record_cmdline(struct op_settings *settings, char *text, struct op_error *error)
{
	return parse_answer(text, &settings->records_cmdline, error);
}

static int set_off_cpu(struct op_settings *settings, char *text, struct op_error *error)
{
	return parse_answer(text, &settings->times_waits, error);
}

static int set_vmlinux(struct op_settings *settings, char *path, struct op_error *error)
{
	OP_AUTO(op_freep) char *real = realpath(path, NULL);

	if (!strcmp(path, "none"))
		settings->vmlinux[0] = '\0';
	else if (real || (path[0] == '/' && strlen(path) < sizeof(settings->vmlinux)))
		op_text_fill(settings->vmlinux, sizeof(settings->vmlinux), real ? real : path);
	else
		return op_fail(error, -EINVAL, "there is no file '%s'", path);
	return 0;
}

static int set_no_vmlinux(struct op_settings *settings, char *text, struct op_error *error)
{
	(void)text;
	return set_vmlinux(settings, (char[]){ "none" }, error);
}

static int set_group(struct op_settings *settings, char *name, struct op_error *error)
{
	if (!*name || strlen(name) >= sizeof(settings->group))
		return op_fail(error, -EINVAL, "give a group's name or number, or 'none'");
	op_text_fill(settings->group, sizeof(settings->group),
		     strcasecmp(name, "none") ? name : "");
	return 0;
}

int op_settings_group(const struct op_settings *settings, uint32_t *ret, struct op_error *error)
{
	const struct group *group = settings->group[0] ? getgrnam(settings->group) : NULL;
	uint64_t number = group ? group->gr_gid : UINT32_MAX;

	if (settings->group[0] && !group &&
	    !op_parse_number(settings->group, UINT32_MAX - 1, &number))
		return op_fail(error, -EINVAL, "--group: there is no group '%s'", settings->group);
	*ret = (uint32_t)number;
	return 0;
}

static int set_slice(struct op_settings *settings, char *text, struct op_error *error)
{
	if (!op_parse_duration(text, &settings->slice) || settings->slice < SHORTEST_SLICE ||
	    settings->slice > LONGEST_SLICE)
		return op_fail(error, -EINVAL, "'%s' is not a time from 100ms to 1d, such as 10s",
			       text);
	return 0;
}

static int set_ring_size(struct op_settings *settings, char *text, struct op_error *error)
{
	uint64_t size;

	if (!op_parse_size(text, &size) || size < SMALLEST_RING || size > LARGEST_RING ||
	    (size & (size - 1)))
		return op_fail(error, -EINVAL, "'%s' is not a power of two from 16K to 1G", text);
	settings->ring_size = size;
	return 0;
}

static int set_verbose(struct op_settings *settings, char *list, struct op_error *error)
{
	return parse_flags(list, verbose_names, &settings->verbose, error);
}

static const struct setting {
	const char *name;
	char letter;
	/* How the option takes its argument, beyond POPT_ARG_STRING. */
	unsigned popt_flags;
	const char *argument;
	/* NULL for another name of the setting before it. */
	const char *help;
	/* May change the text. */
	int (*set)(struct op_settings *settings, char *text, struct op_error *error);
} table[] = {
	{ "event", 'e', 0, "EVENT", "sample NAME[:COUNT[:MASK[:KERNEL[:USER]]]]; see ophelp",
	  set_events },
	{ "events", 0, POPT_ARGFLAG_DOC_HIDDEN, "EVENT", NULL, set_events },
	{ "frequency", 0, 0, "HZ", "samples per second, for events without a count",
	  set_frequency },
	{ "separate", 'p', 0, "LIST", "none, lib, kernel, thread, cpu, all", set_separate },
	{ "callgraph", 'c', 0, "DEPTH", "frames per call stack; 0 for none", set_depth },
	{ "unwind", 0, 0, "METHOD", "how call stacks are found: auto, bpf, tables or fp",
	  set_unwinding },
	{ "off-cpu", 0, POPT_ARGFLAG_OPTIONAL, "no", "add the event off-cpu: time spent waiting",
	  set_off_cpu },
	{ "sample", 0, 0, "LIST",
	  "also take addr, weight, data-src, transaction, regs, raw, branches or branch-calls",
	  set_extras },
	{ "image", 'i', 0, "LIST", "keep only the samples of these files, or all", set_images },
	{ "cgroup", 0, 0, "PATH", "sample only this cgroup and those below it, or all",
	  set_cgroup },
	{ "exclude-cgroup", 0, 0, "LIST", "keep these cgroups and those below them out, or none",
	  set_excluded_cgroups },
	{ "record-cmdline", 0, POPT_ARGFLAG_OPTIONAL, "no", "store processes' command lines",
	  set_record_cmdline },
	{ "keep", 0, 0, "TIME", "delete older samples (30d), or keep them forever", op_set_keep },
	{ "max-disk", 0, 0, "SIZE", "what the history may take (1G), or none", op_set_max_disk },
	{ "min-free", 0, 0, "SIZE", "stop growing when the disk has less (256M), or none",
	  op_set_min_free },
	{ "roll-up", 0, 0, "LIST", "merge old slices: AGE:LENGTH,... (1h:1m,2d:10m), or none",
	  op_set_roll_up },
	{ "max-memory", 0, 0, "SIZE", "fold rare stacks past this (32M), or none",
	  op_set_max_memory },
	{ "max-cpu", 0, 0, "PERCENT", "sample less often past this share of all CPUs (5), or none",
	  op_set_max_cpu },
	{ "slice", 0, 0, "TIME", "how often samples are sealed (10s)", set_slice },
	{ "ring-size", 0, 0, "SIZE", "the kernel's buffer per CPU and event (512K)",
	  set_ring_size },
	{ "verbose", 'V', POPT_ARGFLAG_OPTIONAL, "LIST",
	  "trace sfile, samples, arcs, module, misc, all", set_verbose },
	{ "group", 0, 0, "GROUP", "let its members read the samples, or none", set_group },
	{ "vmlinux", 'k', 0, "FILE", "the kernel's file, for its source lines and instructions",
	  set_vmlinux },
	{ "no-vmlinux", 0, 0, NULL, "do without; the kernel's functions are named anyway",
	  set_no_vmlinux },
};

_Static_assert(OP_COUNT_OF(table) < OP_SETTINGS_OPTIONS, "the popt table has room for its end");

void op_settings_init(struct op_settings *settings)
{
	struct op_error never;

	/* A prime rate does not fall into step with work that runs on round timers. */
	*settings = (struct op_settings){
		.event_count = 1,
		.frequency = 97,
		.depth = OP_DEFAULT_DEPTH,
		.slice = 10 * OP_SECOND,
		.ring_size = 512 << 10,
	};
	op_limits_init(settings);
	op_event_parse(OP_DEFAULT_EVENT, &settings->events[0], &never);
}

static const char *value_if_named(const char *word, const char *name)
{
	size_t length = strlen(name);

	return !strncmp(word, name, length) && word[length] == '=' ? word + length + 1 : NULL;
}

int op_settings_apply(struct op_settings *settings, struct op_cursor words, struct op_error *error)
{
	struct op_settings changed = *settings;
	bool has_new_events = false;
	bool has_new_exclusions = false;

	while (words.left) {
		const char *word = op_cursor_string(&words);
		const struct setting *setting = table;

		while (setting < table + OP_COUNT_OF(table) && !value_if_named(word, setting->name))
			setting++;
		if (setting == table + OP_COUNT_OF(table))
			return op_fail(error, -EINVAL, "unknown setting '%s'", word);
		if (setting->set == set_events && !has_new_events) {
			has_new_events = true;
			changed.event_count = 0;
		}
		if (setting->set == set_excluded_cgroups && !has_new_exclusions) {
			has_new_exclusions = true;
			changed.excluded_cgroups[0] = '\0';
		}

		OP_AUTO(op_freep) char *text = strdup(value_if_named(word, setting->name));
		int err = text ? 0 : op_fail_memory(error);

		if (!err)
			err = setting->set(&changed, text, error);
		if (err) {
			op_error_prefix(error, "--%s", setting->name);
			return err;
		}
	}
	if (changed.times_waits && op_settings_wait_event(&changed) == OP_MAX_EVENTS)
		return op_fail(error, -EINVAL, "--off-cpu: at most %d events at once",
			       OP_MAX_EVENTS);
	*settings = changed;
	return 0;
}

int op_settings_set(struct op_settings *settings, const char *name, const char *value,
		    struct op_error *error)
{
	OP_AUTO(op_freep) char *text = strdup(value);

	if (!text)
		return op_fail_memory(error);
	for (size_t i = 0; i < OP_COUNT_OF(table); i++) {
		if (strcmp(table[i].name, name) != 0)
			continue;
		if (table[i].set == set_events)
			settings->event_count = 0;
		return table[i].set(settings, text, error);
	}
	return op_fail(error, -EINVAL, "there is no such setting; opcontrol --help lists them");
}

int op_settings_resolve(struct op_buffer *words, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer resolved = { 0 };
	struct op_settings settings;

	op_settings_init(&settings);

	int err = op_settings_apply(&settings, op_words_of(words), error);

	if (err)
		return err;
	for (struct op_cursor rest = op_words_of(words); rest.left;) {
		const char *word = op_cursor_string(&rest);

		if (value_if_named(word, "image"))
			op_word_add(&resolved, "image", "%s",
				    settings.images[0] ? settings.images : "all");
		else if (value_if_named(word, "vmlinux"))
			op_word_add(&resolved, "vmlinux", "%s",
				    settings.vmlinux[0] ? settings.vmlinux : "none");
		else
			op_buffer_add_string(&resolved, word);
	}
	words->size = 0;
	op_buffer_add(words, resolved.data, resolved.size);
	return words->failed || resolved.failed ? op_fail_memory(error) : 0;
}

size_t op_settings_wait_event(const struct op_settings *settings)
{
	size_t number = 0;

	while (number < settings->event_count && !op_event_is_wait(&settings->events[number]))
		number++;
	return number;
}

struct op_settings op_settings_in_force(const struct op_settings *settings)
{
	struct op_settings all = *settings;
	unsigned wanted = all.extras;
	struct op_error never;

	if (all.times_waits && all.event_count < OP_MAX_EVENTS &&
	    op_settings_wait_event(&all) == all.event_count)
		op_event_parse(OP_WAIT_EVENT, &all.events[all.event_count++], &never);
	if (!all.depth)
		wanted &= ~(unsigned)OP_EXTRA_BRANCH_CALLS;
	for (struct op_event *event = all.events; event < all.events + all.event_count; event++)
		event->extras = op_extras_possible(event->type, event->config, wanted);
	return all;
}

void op_settings_warn_of_extras(const struct op_settings *settings, struct op_warner warner)
{
	unsigned lacking = settings->extras;

	for (size_t i = 0; i < settings->event_count; i++)
		lacking &= ~settings->events[i].extras;
	for (const struct flag_name *name = extra_names; name->name; name++)
		if (lacking & name->flags)
			op_warn(&warner, "--sample=%s has no effect: it takes %s", name->name,
				op_extra_needs(name->flags));
}

bool op_settings_equal(const struct op_settings *a, const struct op_settings *b)
{
	OP_AUTO(op_buffer_free) struct op_buffer a_words = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer b_words = { 0 };

	op_settings_write(a, &a_words);
	op_settings_write(b, &b_words);
	return !a_words.failed && !b_words.failed && a_words.size == b_words.size &&
	       !memcmp(a_words.data, b_words.data, a_words.size);
}

void op_settings_write(const struct op_settings *settings, struct op_buffer *words)
{
	bool in_seconds = settings->slice % OP_SECOND == 0;

	for (size_t i = 0; i < settings->event_count; i++) {
		op_buffer_printf(words, "event=");
		op_event_format(&settings->events[i], words);
		op_buffer_add_string(words, "");
	}
	op_word_add(words, "frequency", "%" PRIu64, settings->frequency);
	op_buffer_printf(words, "separate=");
	write_flags(settings->separate, separate_names, words);
	op_buffer_add_string(words, "");
	op_word_add(words, "callgraph", "%" PRIu64, settings->depth);
	op_word_add(words, "unwind", "%s", unwinding_names[settings->unwinding]);
	op_word_add(words, "off-cpu", settings->times_waits ? "yes" : "no");
	op_buffer_printf(words, "sample=");
	write_flags(settings->extras, extra_names, words);
	op_buffer_add_string(words, "");
	op_word_add(words, "image", "%s", settings->images[0] ? settings->images : "all");
	op_word_add(words, "cgroup", "%s", settings->cgroup[0] ? settings->cgroup : "all");
	op_word_add(words, "exclude-cgroup", "%s",
		    settings->excluded_cgroups[0] ? settings->excluded_cgroups : "none");
	op_word_add(words, "record-cmdline", settings->records_cmdline ? "yes" : "no");
	op_limits_write(settings, words);
	op_word_add(words, "slice", "%" PRIu64 "%s",
		    settings->slice / (in_seconds ? OP_SECOND : OP_MILLISECOND),
		    in_seconds ? "s" : "ms");
	op_word_add(words, "ring-size", "%" PRIu64 "K", settings->ring_size >> 10);
	op_word_add(words, "group", "%s", settings->group[0] ? settings->group : "none");
	op_word_add(words, "vmlinux", "%s", settings->vmlinux[0] ? settings->vmlinux : "none");
	op_buffer_printf(words, "verbose=");
	write_flags(settings->verbose, verbose_names, words);
	op_buffer_add_string(words, "");
}

void op_settings_options(struct poptOption options[OP_SETTINGS_OPTIONS], bool for_operf)
{
	for (size_t i = 0; i < OP_COUNT_OF(table); i++) {
		const struct setting *setting = &table[i];
		unsigned kind = setting->argument ? POPT_ARG_STRING : POPT_ARG_NONE;

		if (for_operf && setting->set == set_depth)
			continue;
		*options = (struct poptOption){
			.longName = setting->name,
			.shortName = setting->letter,
			.argInfo = kind | setting->popt_flags,
			.val = OP_OPTION_SETTING + (int)i,
			.descrip = setting->help,
			.argDescrip = setting->argument,
		};
		if (for_operf && setting->set != set_events && setting->set != set_verbose &&
		    setting->set != set_vmlinux)
			options->shortName = 0;
		/* An optional argument would swallow the command. */
		if (for_operf)
			options->argInfo &= ~POPT_ARGFLAG_OPTIONAL;
		if (for_operf &&
		    (setting->set == set_record_cmdline || setting->set == set_off_cpu)) {
			options->argInfo = POPT_ARG_NONE;
			options->argDescrip = NULL;
		}
		options++;
	}
	*options = (struct poptOption)POPT_TABLEEND;
}

bool op_settings_take(int option, const char *argument, struct op_buffer *words)
{
	size_t row = (size_t)(option - OP_OPTION_SETTING);

	if (row >= OP_COUNT_OF(table))
		return false;
	op_word_add(words, table[row].name, "%s", argument ? argument : "all");
	return true;
}

const char *op_word_value(struct op_cursor words, const char *name)
{
	const char *value = NULL;

	while (words.left && !value)
		value = value_if_named(op_cursor_string(&words), name);
	return value;
}

void op_word_add(struct op_buffer *words, const char *name, const char *format, ...)
{
	OP_AUTO(op_freep) char *value = NULL;
	va_list arguments;

	va_start(arguments, format);
	if (vasprintf(&value, format, arguments) < 0) {
		value = NULL;
		words->failed = true;
	}
	va_end(arguments);
	op_buffer_printf(words, "%s=", name);
	op_buffer_add_string(words, value ? value : "");
}
