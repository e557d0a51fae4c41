#include "libop/control/settings.h"

#include <inttypes.h>
#include <string.h>

#include "libop/base/array.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/control/limits.h"
#include "libop/control/options.h"
#include "libop/control/sampling.h"
#include "libop/control/scope.h"

static const struct setting {
	const char *name;
	char letter;
	/* How the option takes its argument, beyond POPT_ARG_STRING. */
	unsigned popt_flags;
	const char *argument;
	/* NULL for another name of the setting before it; with no argument either, for no option.
	 */
	const char *help;
	/* May change the text. */
	int (*set)(struct op_settings *settings, char *text, struct op_error *error);
} table[] = {
	{ "event", 'e', 0, "EVENT", "sample NAME[:COUNT[:MASK[:KERNEL[:USER]]]]; see ophelp",
	  op_set_events },
	{ "events", 0, POPT_ARGFLAG_DOC_HIDDEN, "EVENT", NULL, op_set_events },
	{ "frequency", 0, 0, "HZ", "samples per second, for events without a count",
	  op_set_frequency },
	{ "separate", 'p', 0, "LIST", "none, lib, kernel, thread, cpu, all", op_set_separate },
	{ "separate-lib", 0, 0, NULL, NULL, op_set_separate_lib },
	{ "separate-kernel", 0, 0, NULL, NULL, op_set_separate_kernel },
	{ "separate-thread", 0, 0, NULL, NULL, op_set_separate_thread },
	{ "separate-cpu", 0, 0, NULL, NULL, op_set_separate_cpu },
	{ "callgraph", 'c', 0, "DEPTH", "frames per call stack; 0 for none", op_set_depth },
	{ "unwind", 0, 0, "METHOD", "how call stacks are found: auto, bpf, tables or fp",
	  op_set_unwinding },
	{ "off-cpu", 0, POPT_ARGFLAG_OPTIONAL, "no", "add the event off-cpu: time spent waiting",
	  op_set_off_cpu },
	{ "sample", 0, 0, "LIST",
	  "also take addr, weight, data-src, transaction, regs, raw, branches or branch-calls",
	  op_set_extras },
	{ "image", 'i', 0, "LIST", "keep only the samples of these files, or all", op_set_images },
	{ "cgroup", 0, 0, "PATH", "sample only this cgroup and those below it, or all",
	  op_set_cgroup },
	{ "exclude-cgroup", 0, 0, "LIST", "keep these cgroups and those below them out, or none",
	  op_set_excluded_cgroups },
	{ "record-cmdline", 0, POPT_ARGFLAG_OPTIONAL, "no", "store processes' command lines",
	  op_set_record_cmdline },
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
	{ "slice", 0, 0, "TIME", "how often samples are sealed (10s)", op_set_slice },
	{ "ring-size", 0, 0, "SIZE", "the kernel's buffer per CPU and event (512K)",
	  op_set_ring_size },
	{ "verbose", 'V', POPT_ARGFLAG_OPTIONAL, "LIST",
	  "trace sfile, samples, arcs, module, misc, all", op_set_verbose },
	{ "group", 0, 0, "GROUP", "let its members read the samples, or none", op_set_group },
	{ "vmlinux", 'k', 0, "FILE", "the kernel's file, for its source lines and instructions",
	  op_set_vmlinux },
	{ "no-vmlinux", 0, 0, NULL, "do without; the kernel's functions are named anyway",
	  op_set_no_vmlinux },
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

int op_settings_apply(struct op_settings *settings, struct op_cursor words, struct op_error *error)
{
	struct op_settings changed = *settings;
	bool has_new_events = false;
	bool has_new_exclusions = false;

	while (words.left) {
		const char *word = op_cursor_string(&words);
		const struct setting *setting = table;

		while (setting < table + OP_COUNT_OF(table) &&
		       !op_word_if_named(word, setting->name))
			setting++;
		if (setting == table + OP_COUNT_OF(table))
			return op_fail(error, -EINVAL, "unknown setting '%s'", word);
		if (setting->set == op_set_events && !has_new_events) {
			has_new_events = true;
			changed.event_count = 0;
		}
		if (setting->set == op_set_excluded_cgroups && !has_new_exclusions) {
			has_new_exclusions = true;
			changed.excluded_cgroups[0] = '\0';
		}

		OP_AUTO(op_freep) char *text = strdup(op_word_if_named(word, setting->name));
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

static const struct setting *find(const char *name)
{
	for (size_t i = 0; i < OP_COUNT_OF(table); i++)
		if (!strcmp(table[i].name, name))
			return &table[i];
	return NULL;
}

bool op_is_setting(const char *name)
{
	return find(name);
}

int op_settings_set(struct op_settings *settings, const char *name, const char *value,
		    struct op_error *error)
{
	OP_AUTO(op_freep) char *text = strdup(value);
	const struct setting *setting = find(name);

	if (!text)
		return op_fail_memory(error);
	if (!setting)
		return op_fail(error, -EINVAL,
			       "there is no such setting; opcontrol --help lists them");
	if (setting->set == op_set_events)
		settings->event_count = 0;
	return setting->set(settings, text, error);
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

		if (op_word_if_named(word, "image"))
			op_word_add(&resolved, "image", "%s",
				    settings.images[0] ? settings.images : "all");
		else if (op_word_if_named(word, "vmlinux"))
			op_word_add(&resolved, "vmlinux", "%s",
				    settings.vmlinux[0] ? settings.vmlinux : "none");
		else
			op_buffer_add_string(&resolved, word);
	}
	words->size = 0;
	op_buffer_add(words, resolved.data, resolved.size);
	return words->failed || resolved.failed ? op_fail_memory(error) : 0;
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
	op_flags_write(settings->separate, op_separate_names, words);
	op_buffer_add_string(words, "");
	op_word_add(words, "callgraph", "%" PRIu64, settings->depth);
	op_word_add(words, "unwind", "%s", op_unwinding_name(settings->unwinding));
	op_word_add(words, "off-cpu", settings->times_waits ? "yes" : "no");
	op_buffer_printf(words, "sample=");
	op_flags_write(settings->extras, op_extra_names, words);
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
	op_flags_write(settings->verbose, op_verbose_names, words);
	op_buffer_add_string(words, "");
}

void op_settings_options(struct poptOption options[OP_SETTINGS_OPTIONS], bool for_operf)
{
	for (size_t i = 0; i < OP_COUNT_OF(table); i++) {
		const struct setting *setting = &table[i];
		unsigned kind = setting->argument ? POPT_ARG_STRING : POPT_ARG_NONE;

		if ((for_operf && setting->set == op_set_depth) ||
		    (!setting->help && !setting->argument))
			continue;
		*options = (struct poptOption){
			.longName = setting->name,
			.shortName = setting->letter,
			.argInfo = kind | setting->popt_flags,
			.val = OP_OPTION_SETTING + (int)i,
			.descrip = setting->help,
			.argDescrip = setting->argument,
		};
		if (for_operf && setting->set != op_set_events && setting->set != op_set_verbose &&
		    setting->set != op_set_vmlinux)
			options->shortName = 0;
		/* An optional argument would swallow the command. */
		if (for_operf)
			options->argInfo &= ~POPT_ARGFLAG_OPTIONAL;
		if (for_operf &&
		    (setting->set == op_set_record_cmdline || setting->set == op_set_off_cpu)) {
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
