#include "libop/control/config.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <strings.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "libop/control/flags.h"
#include "libop/control/retired.h"

#define BLANKS " \t"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define CHOSEN_EVENT "chosen-events-"

enum { LARGEST_FILE = 1 << 20 };

struct entry {
	/* As it was typed. */
	const char *key;
	/* NULL if the line has no '='. */
	char *value;
	unsigned line;
};

struct reader {
	const char *path;
	struct op_config_rules rules;
	struct op_config config;
	/* The line at hand, and its key as an option's name. */
	struct entry entry;
	char name[64];
	struct op_buffer events;
	/* OProfile's numbered events, and the line that says how many of them count. */
	struct entry chosen[OP_MAX_EVENTS];
	struct entry chosen_count;
};

static char *trim(char *text)
{
	char *end = text + strlen(text);

	while (end > text && strchr(BLANKS, end[-1]))
		*--end = '\0';
	return text + strspn(text, BLANKS);
}

static void cut_comment(char *text)
{
	for (char *next = text; *next; next++) {
		if (strchr("#;", *next) && (next == text || strchr(BLANKS, next[-1]))) {
			*next = '\0';
			return;
		}
	}
}

static int unquote(char **value, struct op_error *error)
{
	char *text = trim(*value);

	if (*text != '"' && *text != '\'') {
		cut_comment(text);
		*value = trim(text);
		return 0;
	}

	char *end = strchr(text + 1, *text);

	if (!end)
		return op_fail(error, -EINVAL, "the closing quote is missing");
	*end++ = '\0';
	cut_comment(end);
	if (*trim(end))
		return op_fail(error, -EINVAL, "'%s' follows the closing quote", trim(end));
	*value = text + 1;
	return 0;
}

/* Drop the blanks around the commas between items. */
static void close_up(char *list)
{
	char *out = list;

	for (const char *next = list; *next; next++) {
		if (*next == ',' && (out == list || out[-1] != '\\')) {
			while (out > list && strchr(BLANKS, out[-1]))
				out--;
			next += strspn(next + 1, BLANKS);
			*out++ = ',';
		} else {
			*out++ = *next;
		}
	}
	*out = '\0';
}

/* Drop the blanks before units, and around the colons between amounts. */
static void close_up_amounts(char *text)
{
	char *out = text;

	for (const char *next = text; *next; *out++ = *next++) {
		const char *after = next + strspn(next, BLANKS);
		unsigned char before = out > text ? (unsigned char)out[-1] : '\0';

		if (*after &&
		    (before == ':' || *after == ':' ||
		     (isdigit(before) && (isalpha((unsigned char)*after) || *after == '%'))))
			next = after;
	}
	*out = '\0';
}

/* The file is read from different working directories. */
static int check_full_paths(const char *list, struct op_error *error)
{
	OP_AUTO(op_freep) char *copy = strdup(list);
	char *rest = copy;

	if (!copy)
		return op_fail_memory(error);
	for (const char *path; (path = op_next_item(&rest));)
		if (*path != '/')
			return op_fail(error, -EINVAL, "'%s' is not a full path", path);
	return 0;
}

static int take_paths(struct reader *reader, const char *name, const char *neutral,
		      struct op_error *error)
{
	const char *value = reader->entry.value;

	if (!*value || !strcasecmp(value, neutral))
		return op_settings_set(&reader->config.settings, name, neutral, error);

	int err = check_full_paths(value, error);

	return err ? err : op_settings_set(&reader->config.settings, name, value, error);
}

static int take_session_dir(struct reader *reader, struct op_error *error)
{
	struct op_config *config = &reader->config;
	const char *path = reader->entry.value;

	if ((*path != '/' && (*path || !reader->rules.is_lenient)) ||
	    strlen(path) >= sizeof(config->session_dir))
		return op_fail(error, -EINVAL, "'%s' is not a full path", path);
	op_text_fill(config->session_dir, sizeof(config->session_dir), path);
	config->session_dir_line = reader->entry.line;
	return 0;
}

static int take_group(struct reader *reader, struct op_error *error)
{
	struct op_settings *settings = &reader->config.settings;
	int err = op_settings_set(settings, "group", reader->entry.value, error);
	uint32_t id;

	if (!err && op_settings_group(settings, &id, error))
		return op_fail(error, -EINVAL, "there is no group '%s'", settings->group);
	return err;
}

/* Events add up over the lines. */
static int take_events(struct reader *reader, struct op_error *error)
{
	op_buffer_printf(&reader->events, "%s%s", reader->events.size ? "," : "",
			 reader->entry.value);

	const char *list = op_buffer_text(&reader->events);

	return reader->events.failed
		       ? op_fail_memory(error)
		       : op_settings_set(&reader->config.settings, "event", list, error);
}

static int take_chosen_event(struct reader *reader, struct op_error *error)
{
	uint64_t index;

	if (!op_parse_number(reader->name + strlen(CHOSEN_EVENT), OP_MAX_EVENTS - 1, &index))
		return op_fail(error, -EINVAL, "events are numbered from 0 to %d",
			       OP_MAX_EVENTS - 1);
	reader->chosen[index] = reader->entry;
	return 0;
}

static void warn(const struct reader *reader, const char *message)
{
	op_warn(&reader->rules.warner, "%s:%u: %.80s: %s", reader->path, reader->entry.line,
		reader->entry.key, message);
}

/* OProfile saved the path as it was typed, and there is no telling where. */
static int take_vmlinux(struct reader *reader, struct op_error *error)
{
	const char *path = reader->entry.value;

	if (!reader->rules.is_lenient || *path == '/' || OP_IS_AMONG(path, "", "none"))
		return take_paths(reader, "vmlinux", "none", error);
	warn(reader, "not a full path; going on as with --no-vmlinux");
	return op_settings_set(&reader->config.settings, "vmlinux", "none", error);
}

/* What is about to be replaced need not be valid on this machine. */
static bool is_wanted(const struct reader *reader)
{
	struct op_cursor words = reader->rules.overrides;
	const char *name = reader->name;

	if (reader->rules.wants_only_session_dir)
		return !strcmp(name, "session-dir");
	if (!strcmp(name, "session-dir"))
		return !reader->rules.has_session_dir;
	if (!strncmp(name, CHOSEN_EVENT, strlen(CHOSEN_EVENT)) ||
	    OP_IS_AMONG(name, "event", "events", "nr-chosen"))
		return !op_word_value(words, "event") && !op_word_value(words, "events");
	if (!strcmp(name, "vmlinux") && op_word_value(words, "no-vmlinux"))
		return false;
	return !op_word_value(words, strcmp(name, "image-filter") ? name : "image");
}

/* As an option's name. OProfile once numbered its events as KEY[N]. */
static void make_name(struct reader *reader)
{
	const char *key = reader->entry.key;
	char *name = reader->name;
	size_t length;

	op_text_fill(name, sizeof(reader->name), key + strspn(key, "-"));
	length = strlen(name);
	if (length && name[length - 1] == ']' && strchr(name, '[')) {
		name[length - 1] = '\0';
		*strchr(name, '[') = '-';
	}
	for (; *name; name++)
		*name = (char)(*name == '_' ? '-' : tolower((unsigned char)*name));
}

static int take_entry(struct reader *reader, struct op_error *error)
{
	struct op_settings *settings = &reader->config.settings;
	const char *name = reader->name;
	char *value = reader->entry.value;

	if (!strcmp(name, "no-vmlinux")) {
		int is_on = value ? op_parse_switch(value, error) : 1;

		return is_on > 0 ? op_settings_set(settings, name, "", error) : is_on;
	}
	if (!value)
		return op_fail(error, -EINVAL, "a line has the form KEY=VALUE");
	if (op_retired_key(name)) {
		if (!OP_IS_AMONG(value, "", "0", "none"))
			warn(reader, op_retired_key(name));
		return 0;
	}
	if (OP_IS_AMONG(name, "event", "events", "separate", "image", "image-filter", "verbose",
			"exclude-cgroup", "roll-up"))
		close_up(value);
	if (OP_IS_AMONG(name, "keep", "max-disk", "min-free", "roll-up", "max-memory", "max-cpu",
			"slice", "ring-size"))
		close_up_amounts(value);
	if (OP_IS_AMONG(name, "event", "events"))
		return take_events(reader, error);
	if (OP_IS_AMONG(name, "image", "image-filter"))
		return take_paths(reader, "image", "all", error);
	if (!strcmp(name, "vmlinux"))
		return take_vmlinux(reader, error);
	if (!strcmp(name, "group"))
		return take_group(reader, error);
	if (!strcmp(name, "session-dir"))
		return take_session_dir(reader, error);
	if (!strncmp(name, CHOSEN_EVENT, strlen(CHOSEN_EVENT)))
		return take_chosen_event(reader, error);
	if (!strcmp(name, "nr-chosen")) {
		reader->chosen_count = reader->entry;
		return 0;
	}
	if (reader->rules.is_lenient && !op_is_setting(name)) {
		warn(reader, "ignored, as there is no such setting");
		return 0;
	}
	return op_settings_set(settings, name, value, error);
}

static int take_line(struct reader *reader, char *line, struct op_error *error)
{
	struct entry *entry = &reader->entry;
	char *key = strsep(&line, "=");
	size_t length = strlen(key);

	cut_comment(key);
	entry->value = strlen(key) == length ? line : NULL;
	entry->key = trim(key);
	if (!*entry->key && !entry->value)
		return 0;
	make_name(reader);
	if (!is_wanted(reader))
		return 0;

	int err = entry->value ? unquote(&entry->value, error) : 0;

	return err ? err : take_entry(reader, error);
}

/* OProfile leaves old events in the file beyond NR_CHOSEN. */
static int take_chosen_events(struct reader *reader, struct op_error *error)
{
	const char *count_text = reader->chosen_count.value;
	uint64_t count = OP_MAX_EVENTS;
	int err = 0;

	reader->entry = reader->chosen_count;
	if (count_text && !op_parse_number(count_text, OP_MAX_EVENTS, &count))
		return op_fail(error, -EINVAL, "'%s' is not a number from 0 to %d", count_text,
			       OP_MAX_EVENTS);
	if (!count && !reader->events.size)
		return op_settings_set(&reader->config.settings, "event", OP_DEFAULT_EVENT, error);
	for (size_t i = 0; i < count && !err; i++) {
		reader->entry = reader->chosen[i].value ? reader->chosen[i] : reader->chosen_count;
		if (reader->chosen[i].value)
			err = take_events(reader, error);
		else if (count_text)
			err = op_fail(error, -EINVAL, "there is no CHOSEN_EVENTS_%zu", i);
	}
	return err;
}

/* A line ends with LF, CR LF or CR. */
static char *next_line(char **text)
{
	char *line = *text;
	char *end = line ? strpbrk(line, "\r\n") : NULL;

	*text = end ? end + (strncmp(end, "\r\n", 2) ? 1 : 2) : NULL;
	if (end)
		*end = '\0';
	return line;
}

static int take_text(struct reader *reader, char *text, struct op_error *error)
{
	int err = 0;

	if (!strncmp(text, BYTE_ORDER_MARK, strlen(BYTE_ORDER_MARK)))
		text += strlen(BYTE_ORDER_MARK);
	for (char *line; !err && (line = next_line(&text));) {
		reader->entry.line++;
		err = take_line(reader, line, error);
	}
	return err ? err : take_chosen_events(reader, error);
}

int op_config_overlay(const char *path, struct op_config_rules rules, struct op_config *config,
		      struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	int err = op_read_file(AT_FDCWD, path, LARGEST_FILE, &text);

	if (err == -EINVAL)
		return op_fail(error, err, "%s is not a plain file", path);
	if (err)
		return op_fail_system(error, err, "cannot read %s", path);
	if (text.size && memchr(text.data, '\0', text.size))
		return op_fail(error, -EINVAL, "%s has NUL bytes; save it as UTF-8 text", path);
	op_buffer_add_string(&text, "");
	if (text.failed)
		return op_fail_memory(error);

	struct reader reader = { path, rules, .config = *config };

	err = take_text(&reader, text.data, error);
	op_buffer_free(&reader.events);
	if (err)
		op_error_prefix(error, "%s:%u: %.80s", path, reader.entry.line, reader.entry.key);
	else
		*config = reader.config;
	return err;
}

int op_config_read(const char *path, struct op_config *config, struct op_error *error)
{
	*config = (struct op_config){ 0 };
	op_settings_init(&config->settings);
	return op_config_overlay(path, (struct op_config_rules){ 0 }, config, error);
}
