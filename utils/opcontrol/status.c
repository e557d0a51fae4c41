#include "utils/opcontrol/status.h"

#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "utils/format/json_writer.h"

struct status {
	const struct client *client;
	bool is_sampling;
	struct odb_stats stats;
	/* The settings as words. */
	struct op_cursor words;
};

static void print_line(const char *label, const char *value)
{
	op_text_say(stdout, label, "%s", value);
}

static void print_settings(const struct status *status)
{
	const struct op_settings *settings = &status->client->settings;
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	for (size_t i = 0; i < settings->event_count; i++) {
		text.size = 0;
		op_event_format(&settings->events[i], &text);
		printf("Event %zu: %s\n", i, op_buffer_text(&text));
	}
	printf("Separate options:%s%s%s%s%s\n", settings->separate ? "" : " none",
	       settings->separate & OP_SEPARATE_LIB ? " library" : "",
	       settings->separate & OP_SEPARATE_KERNEL ? " kernel" : "",
	       settings->separate & OP_SEPARATE_THREAD ? " thread" : "",
	       settings->separate & OP_SEPARATE_CPU ? " cpu" : "");
	print_line("vmlinux file", op_word_value(status->words, "vmlinux"));
	print_line("Image filter", settings->images[0] ? settings->images : "none");
	printf("Call-graph depth: %" PRIu64 "\n", settings->depth);
	printf("Frequency: %" PRIu64 " Hz\n", settings->frequency);
	print_line("Cgroup", op_word_value(status->words, "cgroup"));
	print_line("Slice", op_word_value(status->words, "slice"));
	print_line("Ring size", op_word_value(status->words, "ring-size"));
	print_line("Group", op_word_value(status->words, "group"));
}

static void print_text(const struct status *status)
{
	const struct client *client = status->client;
	OP_AUTO(op_buffer_free) struct op_buffer samples = { 0 };

	if (client->daemon)
		printf("Daemon %s: pid %d\n", status->is_sampling ? "running" : "paused",
		       client->daemon);
	else
		puts("Daemon not running");
	print_line("Session-dir", client->session_dir);
	print_settings(status);
	odb_stats_describe(&status->stats, &samples);
	if (client->daemon)
		print_line("Samples", op_buffer_text(&samples));
}

static void put_settings(struct json_writer *writer, json_object *object,
			 const struct status *status)
{
	const struct op_settings *settings = &status->client->settings;
	json_object *events = json_put(writer, object, "events", json_object_new_array());
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	for (size_t i = 0; i < settings->event_count; i++) {
		text.size = 0;
		op_event_format(&settings->events[i], &text);
		json_put_text(writer, events, NULL, op_buffer_text(&text));
	}
	json_put_count(writer, object, "frequency", settings->frequency);
	json_put_text(writer, object, "separate", op_word_value(status->words, "separate"));
	json_put_count(writer, object, "callgraph", settings->depth);
	json_put_text(writer, object, "image", op_word_value(status->words, "image"));
	json_put_text(writer, object, "cgroup", op_word_value(status->words, "cgroup"));
	json_put_count(writer, object, "slice_ns", settings->slice);
	json_put_count(writer, object, "ring_size", settings->ring_size);
	json_put_text(writer, object, "group", op_word_value(status->words, "group"));
	json_put_text(writer, object, "vmlinux", op_word_value(status->words, "vmlinux"));
}

static int print_json(const struct status *status)
{
	const struct client *client = status->client;
	struct json_writer writer = { 0 };
	json_object *root = json_object_new_object();

	json_put_count(&writer, root, "version", 1);
	json_put_text(&writer, root, "state",
		      !client->daemon	    ? "stopped"
		      : status->is_sampling ? "running"
					    : "paused");
	if (client->daemon)
		json_put_count(&writer, root, "pid", (uint64_t)client->daemon);
	json_put_text(&writer, root, "session_dir", client->session_dir);
	put_settings(&writer, json_put(&writer, root, "settings", json_object_new_object()),
		     status);
	json_put_stats(&writer, root, &status->stats);
	return json_print(&writer, root, stdout);
}

int status_print(const struct client *client, bool as_json, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer reply = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };
	int result = client->daemon ? client_ask(client, "status", NULL, &reply, error) : 0;

	if (result < 0)
		return result;
	op_settings_write(&client->settings, &words);
	if (words.failed)
		return op_fail_memory(error);

	struct status status = { client, result > 0, .words = op_words_of(&words) };

	for (enum odb_stat stat = 0; stat < ODB_STAT_COUNT; stat++) {
		const char *name = odb_stat_name(stat);
		const char *value = name ? op_word_value(op_words_of(&reply), name) : NULL;

		if (value)
			op_parse_number(value, UINT64_MAX, &status.stats.of[stat]);
	}
	if (as_json)
		return print_json(&status) ? op_fail_memory(error) : 0;
	print_text(&status);
	return 0;
}
