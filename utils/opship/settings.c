#include "utils/opship/settings.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/utsname.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/cursor.h"
#include "libop/base/file.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"

#define USUAL_FILE "/etc/oprofile/opship.conf"

enum { LARGEST_FILE = 1 << 20, MOST_LABELS = 16, LONGEST_LABEL = 1024 };

enum {
	OPTION_CLICKHOUSE = OP_OPTION_OWN,
	OPTION_PYROSCOPE,
	OPTION_CLICKHOUSE_CREDENTIALS,
	OPTION_PYROSCOPE_CREDENTIALS,
	OPTION_TENANT,
	OPTION_CA_FILE,
	OPTION_HOST,
	OPTION_LABEL,
	OPTION_INTERVAL,
	OPTION_INLINE,
	OPTION_SESSION_DIR,
	OPTION_CONFIG,
	OPTION_ONCE,
	OPTION_SCHEMA,
};

static const struct poptOption keys[] = {
	OP_VALUED("clickhouse", 0, OPTION_CLICKHOUSE, "URL", "send to this ClickHouse"),
	OP_VALUED("clickhouse-credentials", 0, OPTION_CLICKHOUSE_CREDENTIALS, "FILE",
		  "which has USER:PASSWORD, or Bearer TOKEN"),
	OP_VALUED("pyroscope", 0, OPTION_PYROSCOPE, "URL", "send to this Pyroscope"),
	OP_VALUED("pyroscope-credentials", 0, OPTION_PYROSCOPE_CREDENTIALS, "FILE", "likewise"),
	OP_VALUED("pyroscope-tenant", 0, OPTION_TENANT, "NAME", "its X-Scope-OrgID"),
	OP_VALUED("ca-file", 0, OPTION_CA_FILE, "FILE", "trust these authorities, and no others"),
	OP_VALUED("host", 0, OPTION_HOST, "NAME", "what the fleet calls this machine"),
	OP_VALUED("label", 0, OPTION_LABEL, "KEY=VALUE", "say more about it; may be repeated"),
	OP_VALUED("interval", 0, OPTION_INTERVAL, "TIME", "between sends (1m)"),
	OP_VALUED("inline", 0, OPTION_INLINE, "yes|no", "name inlined calls in stacks (yes)"),
	OP_VALUED("session-dir", 0, OPTION_SESSION_DIR, "DIR",
		  "the store (" OP_SERVICE_SESSION_DIR ")"),
	POPT_TABLEEND,
};

static const struct poptOption option_table[] = {
	OP_VALUED("config", 0, OPTION_CONFIG, "FILE", "without a destination, " USUAL_FILE),
	OP_FLAG("once", 0, OPTION_ONCE, "send what there is, and exit"),
	OP_FLAG("schema", 0, OPTION_SCHEMA, "print the tables for ClickHouse"),
	OP_GROUP(keys, "Settings, which the file has as KEY=VALUE:"),
	POPT_TABLEEND,
};

void settings_free(struct settings *settings)
{
	op_buffer_free(&settings->labels);
	op_pool_free(&settings->strings);
	op_options_free(&settings->parsed);
}

static bool is_plain(const char *text)
{
	OP_AUTO(op_buffer_free) struct op_buffer shown = { 0 };

	op_text_add(&shown, text, OP_TEXT_TERMINAL);
	return shown.size == strlen(text) && shown.size <= LONGEST_LABEL;
}

/* By Pyroscope's rules, so that both destinations can have the same. */
static int add_label(struct settings *settings, const char *label, struct op_error *error)
{
	static const char *const own[] = { "host=", "app=", "unit=", "container=" };
	struct op_cursor known = op_cursor_over(settings->labels.data, settings->labels.size);
	size_t length = 0;

	while (isalpha((unsigned char)label[length]) ||
	       (length && (isdigit((unsigned char)label[length]) || label[length] == '_')))
		length++;
	if (!length || label[length] != '=' || !label[length + 1])
		return op_fail(error, -EINVAL,
			       "a label is KEY=VALUE; its key has a letter, then letters, digits "
			       "and '_'");
	for (size_t i = 0; i < OP_COUNT_OF(own); i++)
		if (!strncmp(label, own[i], length + 1))
			return op_fail(error, -EINVAL, "opship sets %.*s itself", (int)length,
				       label);
	for (int count = 1; known.left; count++) {
		if (!strncmp(op_cursor_string(&known), label, length + 1))
			return op_fail(error, -EINVAL, "%.*s is given twice", (int)length, label);
		if (count == MOST_LABELS)
			return op_fail(error, -EINVAL, "at most %d labels", MOST_LABELS);
	}
	op_buffer_add_string(&settings->labels, label);
	return settings->labels.failed ? op_fail_memory(error) : 0;
}

static int set(struct settings *settings, int option, const char *value, struct op_error *error)
{
	bool is_name = option == OPTION_HOST || option == OPTION_LABEL || option == OPTION_TENANT;

	if (!*value)
		return op_fail(error, -EINVAL, "the value is missing");
	if (is_name && !is_plain(value))
		return op_fail(error, -EINVAL, "it takes up to %d bytes of printable UTF-8",
			       LONGEST_LABEL);
	switch (option) {
	case OPTION_CLICKHOUSE:
	case OPTION_PYROSCOPE:
		settings->servers[option - OPTION_CLICKHOUSE].url = value;
		break;
	case OPTION_CLICKHOUSE_CREDENTIALS:
	case OPTION_PYROSCOPE_CREDENTIALS:
		settings->servers[option - OPTION_CLICKHOUSE_CREDENTIALS].credentials = value;
		break;
	case OPTION_CA_FILE:
		for (size_t i = 0; i < DESTINATIONS; i++)
			settings->servers[i].authorities = value;
		break;
	case OPTION_TENANT:
		settings->tenant = value;
		break;
	case OPTION_HOST:
		settings->host = value;
		break;
	case OPTION_LABEL:
		return add_label(settings, value, error);
	case OPTION_INTERVAL:
		if (!op_parse_duration(value, &settings->interval) ||
		    settings->interval < 10 * OP_MILLISECOND || settings->interval > 30 * OP_MINUTE)
			return op_fail(error, -EINVAL, "'%s' is not a time from 10ms to 30m",
				       value);
		break;
	case OPTION_INLINE:
		settings->without_inlined = !strcmp(value, "no");
		if (!settings->without_inlined && strcmp(value, "yes") != 0)
			return op_fail(error, -EINVAL, "'%s' is neither yes nor no", value);
		break;
	default:
		settings->session_dir = value;
	}
	return 0;
}

static char *trim(char *text)
{
	for (size_t length = strlen(text); length && isspace((unsigned char)text[length - 1]);)
		text[--length] = '\0';
	return text + strspn(text, " \t");
}

/* A line that makes no sense is not quoted, since it may be a password in the wrong file. */
static int take_line(struct settings *settings, char *line, struct op_error *error)
{
	const char *name = trim(strsep(&line, "="));

	if (*name == '#' || (!*name && !line))
		return 0;
	for (const struct poptOption *key = keys; line && key->longName; key++) {
		if (strcmp(name, key->longName) != 0)
			continue;

		const char *value = op_pool_intern(&settings->strings, trim(line));
		int err = value ? set(settings, key->val, value, error) : op_fail_memory(error);

		if (err)
			op_error_prefix(error, "%s", name);
		return err;
	}
	return op_fail(error, -EINVAL, "a line is KEY=VALUE, with a setting of opship --help");
}

static int read_file(struct settings *settings, const char *path, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	int err = op_read_file(AT_FDCWD, path, LARGEST_FILE, &text);

	if (err)
		return op_fail_system(error, err, "cannot read %s", path);
	if (strlen(op_buffer_text(&text)) != text.size)
		return op_fail(error, -EINVAL, "%s has NUL bytes; save it as UTF-8 text", path);

	char *rest = text.data;

	for (unsigned number = 1; !err && rest; number++)
		if ((err = take_line(settings, strsep(&rest, "\n"), error)))
			op_error_prefix(error, "%s:%u", path, number);
	return err;
}

struct flag {
	int option;
	const char *value;
};

/* Settings wait until the file has been read, since they override it. */
struct flags {
	struct settings *settings;
	const char *file;
	bool has_destination;
	OP_ARRAY(struct flag) given;
};

static void flags_free(struct flags *flags)
{
	op_array_free(&flags->given);
}

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct flags *flags = context;

	flags->has_destination |= option == OPTION_CLICKHOUSE || option == OPTION_PYROSCOPE;
	if (option == OPTION_CONFIG)
		flags->file = argument;
	else if (option == OPTION_ONCE)
		flags->settings->runs_once = true;
	else if (option == OPTION_SCHEMA)
		flags->settings->prints_schema = true;
	else if (!op_array_push(&flags->given, (struct flag){ option, argument }))
		return op_fail_memory(error);
	return 0;
}

static const char *option_name(int option)
{
	const struct poptOption *key = keys;

	while (key->val != option)
		key++;
	return key->longName;
}

static int name_host(struct settings *settings, struct op_error *error)
{
	struct utsname system;

	if (uname(&system) || !is_plain(system.nodename) || !system.nodename[0] ||
	    !strncmp(system.nodename, "localhost", strlen("localhost")))
		return op_fail(error, -EINVAL, "this machine has no name of its own; set host");
	settings->host = op_pool_intern(&settings->strings, system.nodename);
	return settings->host ? 0 : op_fail_memory(error);
}

int settings_parse(struct settings *settings, int argc, char **argv, struct op_error *error)
{
	OP_AUTO(flags_free) struct flags flags = { .settings = settings };
	struct op_command command = { PROGRAM,	      "[OPTION...]", option_table,
				      OP_NO_OPERANDS, take_option,   &flags };
	int err = op_options_parse(&command, argc, argv, stdout, &settings->parsed, error);

	if (err || settings->parsed.answered || settings->prints_schema)
		return err;
	settings->session_dir = OP_SERVICE_SESSION_DIR;
	settings->interval = OP_MINUTE;
	if (flags.file || (!flags.has_destination && !access(USUAL_FILE, F_OK)))
		err = read_file(settings, flags.file ? flags.file : USUAL_FILE, error);
	OP_FOR_EACH (flag, &flags.given)
		if (!err && (err = set(settings, flag->option, flag->value, error)))
			op_error_prefix(error, "--%s", option_name(flag->option));
	if (err)
		return err;
	if (!settings->servers[TO_CLICKHOUSE].url && !settings->servers[TO_PYROSCOPE].url)
		return op_fail(error, -EDESTADDRREQ,
			       "no destination is set, so nothing is sent; give --clickhouse or "
			       "--pyroscope, or set one in %s",
			       flags.file ? flags.file : USUAL_FILE);
	return settings->host ? 0 : name_host(settings, error);
}
