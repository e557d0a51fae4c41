#include "utils/opcontrol/status.h"

#include <inttypes.h>
#include <sys/param.h>

#include "libdb/odb_upkeep.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "utils/format/json_writer.h"
#include "utils/profile/when.h"

struct status {
	const struct client *client;
	bool is_sampling;
	struct odb_stats stats;
	/* The settings as words. */
	struct op_cursor words;
	/* Empty without a daemon. */
	struct op_cursor reply;
};

/* 0 if the daemon does not say, as an older one may not. */
static uint64_t number_of(const struct status *status, const char *name)
{
	const char *value = op_word_value(status->reply, name);
	uint64_t number = 0;

	if (value)
		op_parse_number(value, UINT64_MAX, &number);
	return number;
}

static double seconds_of(const struct status *status, const char *name)
{
	return (double)number_of(status, name) / OP_SECOND;
}

static double percent_of_machine(const struct status *status, const char *cpu_time,
				 const char *length)
{
	double capacity = seconds_of(status, length) * (double)number_of(status, "cpus");

	return capacity > 0 ? 100 * seconds_of(status, cpu_time) / capacity : 0;
}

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
	if (op_word_value(status->reply, "unwinding") && settings->unwinding == OP_UNWIND_AUTO)
		op_text_say(stdout, "Unwinding", "auto (%s)",
			    op_word_value(status->reply, "unwinding"));
	else
		print_line("Unwinding", op_word_value(status->words, "unwind"));
	print_line("Time off the CPU", op_word_value(status->words, "off-cpu"));
	print_line("Extra sample data", op_word_value(status->words, "sample"));
	printf("Frequency: %" PRIu64 " Hz\n", settings->frequency);
	print_line("Cgroup", op_word_value(status->words, "cgroup"));
	print_line("Excluded cgroups", op_word_value(status->words, "exclude-cgroup"));
	print_line("Command lines", op_word_value(status->words, "record-cmdline"));
	print_line("Slice", op_word_value(status->words, "slice"));
	print_line("Ring size", op_word_value(status->words, "ring-size"));
	print_line("Group", op_word_value(status->words, "group"));
	print_line("Memory limit", op_word_value(status->words, "max-memory"));
	print_line("Keep", op_word_value(status->words, "keep"));
	print_line("Roll-up", op_word_value(status->words, "roll-up"));
	print_line("Disk limit", op_word_value(status->words, "max-disk"));
	print_line("Free-space floor", op_word_value(status->words, "min-free"));
	print_line("CPU limit", op_word_value(status->words, "max-cpu"));
}

static void print_rate(const struct status *status)
{
	const struct op_settings in_force = op_settings_in_force(&status->client->settings);
	const struct op_settings *settings = &in_force;
	uint32_t slowdown = (uint32_t)number_of(status, "slowdown");
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	if (!slowdown)
		return;
	for (size_t i = 0; i < settings->event_count; i++) {
		op_buffer_printf(&text, "%s", i ? ", " : "");
		op_event_describe_rate(&settings->events[i], settings->frequency, slowdown, &text);
	}
	if (slowdown > 1)
		op_buffer_printf(&text, " (lowered to 1/%u by the CPU limit)", slowdown);
	print_line("Rate in force", op_buffer_text(&text));
}

static void print_cost(const struct status *status)
{
	uint64_t cpus = number_of(status, "cpus");

	if (!cpus)
		return;
	printf("Daemon's CPU: %.3f%% of %" PRIu64
	       " CPU%s in the last %.0f s, %.3f%% since the start\n",
	       percent_of_machine(status, "recent_cpu_time", "recent_time"), cpus,
	       cpus == 1 ? "" : "s", seconds_of(status, "recent_time"),
	       percent_of_machine(status, "cpu_time", "uptime"));
	printf("Daemon's memory: %s, and %s of rings\n",
	       op_rough_size(number_of(status, "memory")).text,
	       op_rough_size(number_of(status, "ring_memory")).text);
}

static const char *shed_name(const struct status *status)
{
	static const char *const names[] = {
		[ODB_SHED_NOTHING] = "nothing",
		[ODB_SHED_STACKS] = "stacks",
		[ODB_SHED_BINARIES] = "binaries",
		[ODB_SHED_TIME] = "time",
	};

	return names[MIN(number_of(status, "shed"), (uint64_t)ODB_SHED_TIME)];
}

/* The setting that ends the history; NULL if there is none, or no telling yet. */
static const char *retention_bound(const struct status *status)
{
	uint64_t projected = number_of(status, "projected");

	if (!projected || projected == UINT64_MAX)
		return NULL;
	return projected == status->client->settings.retention.keep ? "keep"
	       : number_of(status, "short_of_disk")		    ? "min-free"
								    : "max-disk";
}

static void print_history(const struct status *status)
{
	uint64_t limit = number_of(status, "disk_limit");
	uint64_t samples = number_of(status, "samples_bytes");
	uint64_t images = number_of(status, "images_bytes");
	uint64_t saved = number_of(status, "saved_bytes");
	uint64_t projected = number_of(status, "projected");

	if (!limit)
		return;
	printf("Disk use: %s", op_rough_size(samples + images).text);
	if (limit != UINT64_MAX)
		printf(" of %s", op_rough_size(limit).text);
	printf(" (samples %s, images %s)", op_rough_size(samples).text, op_rough_size(images).text);
	if (saved)
		printf(", and %s for saved sessions", op_rough_size(saved).text);
	putchar('\n');
	if (number_of(status, "oldest"))
		printf("History since: %s\n", when_for_people(number_of(status, "oldest")).text);
	if (retention_bound(status))
		printf("Projected retention: %s, limited by --%s\n", when_length(projected).text,
		       retention_bound(status));
	else
		printf("Projected retention: %s\n", projected ? "no end" : "not known yet");
	if (number_of(status, "shed"))
		printf("Shed for room: up to %s\n", shed_name(status));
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
	if (number_of(status, "stalled"))
		printf("Held up for %.0f s, as by a frozen disk; the figures are from before "
		       "that\n",
		       seconds_of(status, "stalled"));
	print_line("Session-dir", client->session_dir);
	print_settings(status);
	odb_stats_describe(&status->stats, &samples);
	if (client->daemon)
		print_line("Samples", op_buffer_text(&samples));
	print_rate(status);
	print_history(status);
	print_cost(status);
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
	json_put_text(writer, object, "unwind", op_word_value(status->words, "unwind"));
	json_put_text(writer, object, "sample", op_word_value(status->words, "sample"));
	json_put_text(writer, object, "image", op_word_value(status->words, "image"));
	json_put_text(writer, object, "cgroup", op_word_value(status->words, "cgroup"));
	json_put_text(writer, object, "exclude_cgroup",
		      op_word_value(status->words, "exclude-cgroup"));
	json_put(writer, object, "off_cpu", json_object_new_boolean(settings->times_waits));
	json_put(writer, object, "record_cmdline",
		 json_object_new_boolean(settings->records_cmdline));
	json_put_count(writer, object, "slice_ns", settings->slice);
	json_put_count(writer, object, "ring_size", settings->ring_size);
	json_put_text(writer, object, "group", op_word_value(status->words, "group"));
	json_put_text(writer, object, "vmlinux", op_word_value(status->words, "vmlinux"));
	json_put_text(writer, object, "max_memory", op_word_value(status->words, "max-memory"));
	json_put_text(writer, object, "keep", op_word_value(status->words, "keep"));
	json_put_text(writer, object, "roll_up", op_word_value(status->words, "roll-up"));
	json_put_text(writer, object, "max_disk", op_word_value(status->words, "max-disk"));
	json_put_text(writer, object, "min_free", op_word_value(status->words, "min-free"));
	json_put_text(writer, object, "max_cpu", op_word_value(status->words, "max-cpu"));
}

static void put_rate(struct json_writer *writer, json_object *root, const struct status *status)
{
	const struct op_settings in_force = op_settings_in_force(&status->client->settings);
	const struct op_settings *settings = &in_force;
	uint64_t slowdown = number_of(status, "slowdown");

	if (!slowdown)
		return;
	if (op_word_value(status->reply, "unwinding"))
		json_put_text(writer, root, "unwinding", op_word_value(status->reply, "unwinding"));

	json_object *rate = json_put(writer, root, "rate", json_object_new_object());

	json_put_count(writer, rate, "slowdown", slowdown);

	json_object *events = json_put(writer, rate, "events", json_object_new_array());

	for (const struct op_event *event = settings->events;
	     event < settings->events + settings->event_count; event++) {
		json_object *object = json_put(writer, events, NULL, json_object_new_object());

		json_put_text(writer, object, "name", event->name);
		if (event->period)
			json_put_count(writer, object, "period", event->period * slowdown);
		else
			json_put_ratio(writer, object, "frequency",
				       (double)settings->frequency / (double)slowdown);
	}
}

static void put_cost(struct json_writer *writer, json_object *root, const struct status *status)
{
	if (!number_of(status, "cpus"))
		return;

	json_object *cost = json_put(writer, root, "cost", json_object_new_object());

	json_put_count(writer, cost, "cpus", number_of(status, "cpus"));
	json_put_count(writer, cost, "uptime_ns", number_of(status, "uptime"));
	json_put_count(writer, cost, "cpu_ns", number_of(status, "cpu_time"));
	json_put_ratio(writer, cost, "cpu_percent",
		       percent_of_machine(status, "cpu_time", "uptime"));
	json_put_count(writer, cost, "recent_ns", number_of(status, "recent_time"));
	json_put_ratio(writer, cost, "recent_cpu_percent",
		       percent_of_machine(status, "recent_cpu_time", "recent_time"));
	json_put_count(writer, cost, "memory_bytes", number_of(status, "memory"));
	json_put_count(writer, cost, "ring_bytes", number_of(status, "ring_memory"));
}

static void put_history(struct json_writer *writer, json_object *root, const struct status *status)
{
	static const char *const sizes[] = { "samples_bytes", "images_bytes", "saved_bytes" };
	uint64_t limit = number_of(status, "disk_limit");

	if (!limit)
		return;

	json_object *history = json_put(writer, root, "history", json_object_new_object());

	for (size_t i = 0; i < OP_COUNT_OF(sizes); i++)
		json_put_count(writer, history, sizes[i], number_of(status, sizes[i]));
	if (limit != UINT64_MAX)
		json_put_count(writer, history, "limit_bytes", limit);
	if (number_of(status, "oldest"))
		json_put_text(writer, history, "since",
			      when_for_programs(number_of(status, "oldest")).text);
	if (retention_bound(status)) {
		json_put_count(writer, history, "projected_retention_ns",
			       number_of(status, "projected"));
		json_put_text(writer, history, "limited_by", retention_bound(status));
	}
	json_put_text(writer, history, "shed", shed_name(status));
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
	if (number_of(status, "stalled"))
		json_put_count(&writer, root, "stalled_ns", number_of(status, "stalled"));
	json_put_text(&writer, root, "session_dir", client->session_dir);
	put_settings(&writer, json_put(&writer, root, "settings", json_object_new_object()),
		     status);
	json_put_stats(&writer, root, &status->stats);
	put_rate(&writer, root, status);
	put_history(&writer, root, status);
	put_cost(&writer, root, status);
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

	struct status status = { client, result > 0, .words = op_words_of(&words),
				 .reply = op_words_of(&reply) };

	for (enum odb_stat stat = 0; stat < ODB_STAT_COUNT; stat++)
		if (odb_stat_name(stat))
			status.stats.of[stat] = number_of(&status, odb_stat_name(stat));
	if (as_json)
		return print_json(&status) ? op_fail_memory(error) : 0;
	print_text(&status);
	return 0;
}
