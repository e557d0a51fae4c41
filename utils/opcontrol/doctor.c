#include "utils/opcontrol/doctor.h"

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "libop/control/service.h"
#include "utils/doctor/checks.h"
#include "utils/format/json_writer.h"
#include "utils/opcontrol/client.h"

/* A daemon that is stuck is a finding, and no reason to withhold the others for long. */
#define PATIENCE (10 * OP_SECOND)

static enum op_unwinding unwinding_of(const struct op_buffer *status)
{
	const char *name = op_word_value(op_words_of(status), "unwinding");

	for (enum op_unwinding method = OP_UNWIND_BPF; name && method <= OP_UNWIND_FP; method++)
		if (!strcmp(name, op_unwinding_name(method)))
			return method;
	return OP_UNWIND_AUTO;
}

/* Whatever goes wrong here is a finding, with its message in @trouble. */
static void ask_daemon(struct doctor_facts *facts, const struct daemonrc *daemonrc,
		       struct op_error *trouble)
{
	OP_AUTO(op_buffer_free) struct op_buffer status = { 0 };
	struct client client = { .patience = PATIENCE, .daemonrc = daemonrc };
	struct op_config config;
	int result = client_init(&client, facts->session_dir, trouble);

	if (!result && client.daemon)
		result = client_ask(&client, "status", NULL, &status, trouble);
	facts->settings = client.settings;
	facts->daemon_pid = client.daemon;
	if (result == -EACCES || result == -EPERM) {
		facts->daemon = DOCTOR_DAEMON_PRIVATE;
		if (client.is_configured && !op_service_config(&config, trouble))
			facts->settings = config.settings;
	} else if (result < 0) {
		facts->daemon = client.daemon ? DOCTOR_DAEMON_SILENT : DOCTOR_DAEMON_STOPPED;
		facts->trouble = trouble->message;
	} else if (client.daemon) {
		facts->daemon = result ? DOCTOR_DAEMON_SAMPLING : DOCTOR_DAEMON_PAUSED;
		facts->unwinding = unwinding_of(&status);
	}
	facts->settings = op_settings_in_force(&facts->settings);
}

static void print_line(const char *level, const char *label, struct op_buffer *text)
{
	OP_AUTO(op_buffer_free) struct op_buffer safe = { 0 };

	op_text_add(&safe, op_buffer_text(text), OP_TEXT_TERMINAL);
	printf("%-8s %-15s %s\n", level, label, op_buffer_text(&safe));
}

static void print_text(struct doctor_report *report, const size_t counts[DOCTOR_LEVELS])
{
	OP_FOR_EACH (finding, &report->findings) {
		print_line(doctor_level_name(finding->level), finding->check, &finding->text);
		if (finding->fix.size)
			print_line("", "           fix:", &finding->fix);
	}
	putchar('\n');
	for (enum doctor_level level = DOCTOR_PROBLEM; level > DOCTOR_OK; level--)
		printf("%zu %s%s%s", counts[level], doctor_level_name(level),
		       counts[level] == 1 ? "" : "s", level > DOCTOR_NOTE ? ", " : "\n");
}

static int print_json(struct doctor_report *report, const size_t counts[DOCTOR_LEVELS],
		      const char *session_dir)
{
	struct json_writer writer = { 0 };
	json_object *root = json_object_new_object();

	json_put_count(&writer, root, "version", 1);
	json_put_text(&writer, root, "session_dir", session_dir);
	json_put_count(&writer, root, "problems", counts[DOCTOR_PROBLEM]);
	json_put_count(&writer, root, "warnings", counts[DOCTOR_WARNING]);
	json_put_count(&writer, root, "notes", counts[DOCTOR_NOTE]);

	json_object *list = json_put(&writer, root, "findings", json_object_new_array());

	OP_FOR_EACH (finding, &report->findings) {
		json_object *object = json_put(&writer, list, NULL, json_object_new_object());

		json_put_text(&writer, object, "check", finding->check);
		json_put_text(&writer, object, "level", doctor_level_name(finding->level));
		json_put_text(&writer, object, "finding", op_buffer_text(&finding->text));
		if (finding->fix.size)
			json_put_text(&writer, object, "fix", op_buffer_text(&finding->fix));
	}
	return json_print(&writer, root, stdout);
}

int doctor_print(const char *session_dir, const struct daemonrc *daemonrc, bool as_json,
		 struct op_error *error)
{
	OP_AUTO(doctor_report_free) struct doctor_report report = { 0 };
	struct doctor_facts facts = { .session_dir = session_dir };
	size_t counts[DOCTOR_LEVELS] = { 0 };
	struct op_error trouble;

	ask_daemon(&facts, daemonrc, &trouble);
	doctor_examine_machine(&facts);

	int err = doctor_examine_recent(&facts.recent, session_dir);

	if (!err)
		err = doctor_judge(&facts, &report);
	doctor_recent_free(&facts.recent);
	OP_FOR_EACH (finding, &report.findings)
		counts[finding->level]++;
	if (!err && as_json)
		err = print_json(&report, counts, session_dir);
	else if (!err)
		print_text(&report, counts);
	return err ? op_fail_memory(error) : 0;
}
