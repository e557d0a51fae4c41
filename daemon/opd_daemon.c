#include "daemon/opd_daemon.h"

#include <inttypes.h>
#include <string.h>

#include "daemon/opd_source.h"
#include "libdb/odb_heirloom.h"
#include "libop/base/cleanup.h"

#define STATUS_PATIENCE (400 * OP_MILLISECOND)
#define CHECK_INTERVAL (500 * OP_MILLISECOND)
#define RETRY_INTERVAL (5 * OP_SECOND)

static const struct opd_target whole_system = { 0 };

OP_DEFINE_CLEANUP(struct opd_recording, opd_recording_destroy)

static int try_settings(const struct op_settings *settings, struct op_error *error)
{
	const struct op_settings in_force = op_settings_in_force(settings);
	struct opd_source *source = NULL;
	int err = opd_recording_check(settings, error);

	if (!err)
		err = opd_source_open(&in_force, whole_system, &source, error);
	opd_source_close(source);
	return err;
}

static int start_sampling(struct opd_daemon *daemon, struct op_error *error)
{
	OP_AUTO(opd_recording_destroyp) struct opd_recording *recording = NULL;

	if (daemon->recording)
		return 0;

	int err = opd_recording_start(&daemon->settings, whole_system, &daemon->log, &recording,
				      error);

	if (!err)
		err = opd_recording_attach(recording, daemon->store,
					   opd_upkeep_vault(daemon->upkeep), daemon->is_on, error);
	if (err)
		return err;
	daemon->recording = OP_TAKE(recording);
	daemon->is_on = true;
	return 0;
}

static int stop_sampling(struct opd_daemon *daemon, struct op_error *error)
{
	OP_AUTO(opd_recording_destroyp)
	struct opd_recording *recording = OP_TAKE(daemon->recording);

	if (!recording)
		return 0;

	int err = opd_recording_finish(recording, error);
	struct opd_recorder_status status = opd_recording_status(recording);

	odb_stats_add(&daemon->earlier_stats, &status.stats);
	daemon->earlier_bytes += status.bytes;
	opd_log_note(&daemon->log, "sampling stopped");
	return err;
}

/* Holds what opening the store has to say until there is a log, which lives in the store. */
static void keep_for_log(void *messages, const char *message)
{
	op_buffer_add_string(messages, message);
}

int opd_daemon_open(struct opd_daemon *daemon, const char *session_dir, bool paused,
		    struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer messages = { 0 };
	/* First, so that a start that cannot work leaves nothing behind. */
	int err = try_settings(&daemon->settings, error);

	if (!err)
		err = odb_store_open(session_dir, (struct op_warner){ keep_for_log, &messages },
				     &daemon->store, error);
	if (!err)
		err = opd_recording_share(&daemon->settings, daemon->store, error);
	/* Now, while whoever starts the daemon still hears of it. */
	if (!err)
		err = odb_heirloom_set_aside(daemon->store, ODB_CURRENT, error);
	if (err)
		return err;
	daemon->store->warner = opd_log_warner(&daemon->log);
	daemon->log.verbose = daemon->settings.verbose;
	err = opd_log_open(&daemon->log, daemon->store->samples_fd);
	if (err)
		return op_fail_system(error, err,
				      "cannot write %s/" ODB_SAMPLES_DIR "/" ODB_LOG_FILE,
				      session_dir);
	opd_log_note(&daemon->log, "oprofiled " PACKAGE_VERSION " started, pid %d", getpid());
	for (struct op_cursor words = op_words_of(&messages); words.left;)
		opd_log_warn(&daemon->log, "%s", op_cursor_string(&words));
	op_settings_warn_of_stand_ins(&daemon->settings, opd_log_warner(&daemon->log));
	daemon->mailbox = opd_mailbox_open(daemon->store);
	err = opd_upkeep_create(daemon->store, &daemon->settings, &daemon->log, &daemon->upkeep);
	if (err)
		return op_fail_system(error, err, "cannot set up the store's upkeep");
	return paused ? 0 : start_sampling(daemon, error);
}

void opd_daemon_close(struct opd_daemon *daemon)
{
	struct op_error error;

	if (stop_sampling(daemon, &error))
		opd_log_warn(&daemon->log, "%s", error.message);
	opd_upkeep_destroy(OP_TAKE(daemon->upkeep));
	opd_log_note(&daemon->log, "oprofiled stopped");
	opd_log_close(&daemon->log);
	if (daemon->mailbox.store)
		opd_mailbox_close(&daemon->mailbox);
	odb_store_close(OP_TAKE(daemon->store));
}

/* Only a request ends sampling for good. */
static void keep_sampling(struct opd_daemon *daemon)
{
	bool was_sampling = daemon->recording;
	struct op_error error;

	if (!daemon->is_on || op_now() < daemon->next_check)
		return;
	daemon->next_check = op_now() + CHECK_INTERVAL;
	if (was_sampling && !opd_recording_is_outdated(daemon->recording))
		return;
	if (was_sampling)
		opd_log_note(&daemon->log, "the cgroup %s was made again", daemon->settings.cgroup);
	if (stop_sampling(daemon, &error))
		opd_log_warn(&daemon->log, "%s", error.message);
	if (!start_sampling(daemon, &error))
		return;
	daemon->next_check = op_now() + RETRY_INTERVAL;
	if (was_sampling)
		opd_log_warn(&daemon->log, "%s; sampling is off until that works", error.message);
}

static int dump(struct opd_daemon *daemon, struct op_error *error)
{
	int err = daemon->recording ? opd_recording_dump(daemon->recording, error) : 0;

	opd_mailbox_note_dump(&daemon->mailbox);
	return err;
}

void opd_daemon_dump(struct opd_daemon *daemon)
{
	struct op_error error;

	if (dump(daemon, &error))
		opd_log_warn(&daemon->log, "%s", error.message);
}

void opd_daemon_log_statistics(struct opd_daemon *daemon)
{
	if (daemon->recording)
		opd_recording_log_statistics(daemon->recording);
	else
		opd_log_note(&daemon->log, "sampling is off");
}

void opd_daemon_tend(struct opd_daemon *daemon)
{
	keep_sampling(daemon);
	if (opd_mailbox_wants_dump(&daemon->mailbox))
		opd_daemon_dump(daemon);

	uint64_t recent = daemon->recording ? opd_recording_status(daemon->recording).bytes : 0;

	/* With no live table, the slices that show which numbers are taken may all expire. */
	if (!daemon->recording)
		odb_store_note_sequence(daemon->store);
	opd_upkeep_work(daemon->upkeep, daemon->earlier_bytes + recent);
	opd_cost_tend(&daemon->cost);
}

static int seal(struct opd_daemon *daemon, struct op_error *error)
{
	return daemon->recording ? opd_recording_seal(daemon->recording, error) : 0;
}

/* After a seal, so that the current session has a live table again by the time that we answer. */
static void resume(struct opd_daemon *daemon)
{
	if (daemon->recording)
		opd_recording_work(daemon->recording);
}

void opd_daemon_reopen(struct opd_daemon *daemon)
{
	struct op_error error;
	int err = opd_log_open(&daemon->log, daemon->store->samples_fd);

	if (err)
		opd_log_warn(&daemon->log, "cannot reopen the log: %s", strerror(-err));
	if (seal(daemon, &error))
		opd_log_warn(&daemon->log, "%s", error.message);
	resume(daemon);
	opd_log_note(&daemon->log, "reopened the sample files and the log");
}

static int change_settings(struct opd_daemon *daemon, const struct op_settings *settings,
			   struct op_error *error)
{
	if (op_settings_equal(settings, &daemon->settings))
		return 0;

	/* Settings that cannot work must not end a recording that does. */
	int err = try_settings(settings, error);

	if (err)
		return err;
	err = stop_sampling(daemon, error);
	if (!err)
		err = opd_recording_share(settings, daemon->store, error);
	if (!err) {
		daemon->settings = *settings;
		daemon->log.verbose = settings->verbose;
		opd_upkeep_change(daemon->upkeep, settings);
		op_settings_warn_of_stand_ins(settings, opd_log_warner(&daemon->log));
	}

	struct op_error later;
	int start_err = daemon->is_on ? start_sampling(daemon, err ? &later : error) : 0;

	return err ? err : start_err;
}

int opd_daemon_reload(struct opd_daemon *daemon, struct op_error *error)
{
	struct op_settings settings;
	int err = opd_config_reload(daemon->config, &settings, error);

	if (!err)
		err = change_settings(daemon, &settings, error);
	if (err)
		opd_log_warn(&daemon->log, "not reloaded: %s", error->message);
	else
		opd_log_note(&daemon->log, "reloaded %s", daemon->config->file);
	return err;
}

/* An action gets the words after its name. It returns -errno, or the number to send as "done". */
struct request {
	struct opd_daemon *daemon;
	struct op_cursor words;
	struct op_buffer *details;
	struct op_error error;
};

static int do_setup(struct request *request)
{
	struct op_settings settings = request->daemon->settings;
	int err = op_settings_apply(&settings, request->words, &request->error);

	return err ? err : change_settings(request->daemon, &settings, &request->error);
}

static int do_reload(struct request *request)
{
	return opd_daemon_reload(request->daemon, &request->error);
}

static int do_start(struct request *request)
{
	return start_sampling(request->daemon, &request->error);
}

static int do_stop(struct request *request)
{
	request->daemon->is_on = false;
	return stop_sampling(request->daemon, &request->error);
}

static int do_dump(struct request *request)
{
	return dump(request->daemon, &request->error);
}

static int free_session(struct opd_daemon *daemon, struct op_error *error)
{
	int err = opd_upkeep_interrupt(daemon->upkeep, error);

	return err ? err : seal(daemon, error);
}

static int do_save(struct request *request)
{
	struct opd_daemon *daemon = request->daemon;
	const char *name = op_word_value(request->words, "name");
	int result = free_session(daemon, &request->error);

	if (!result)
		result = odb_store_save(daemon->store, name ? name : "", &request->error);
	if (result > 0) {
		opd_log_note(&daemon->log, "saved the current session as %s", name);
		opd_vault_recount(opd_upkeep_vault(daemon->upkeep));
	}
	resume(daemon);
	return result;
}

static int do_reset(struct request *request)
{
	struct opd_daemon *daemon = request->daemon;
	int err = free_session(daemon, &request->error);

	if (!err)
		err = odb_store_reset(daemon->store, &request->error);
	if (!err)
		opd_log_note(&daemon->log, "reset the current session");
	if (daemon->recording)
		opd_recording_prune(daemon->recording);
	else
		odb_store_prune(daemon->store);
	opd_vault_recount(opd_upkeep_vault(daemon->upkeep));
	resume(daemon);
	return err;
}

static int do_shutdown(struct request *request)
{
	request->daemon->is_leaving = true;
	return do_stop(request);
}

static int do_settings(struct request *request)
{
	op_settings_write(&request->daemon->settings, request->details);
	return 0;
}

/* Done is 1 while sampling is on. */
static int do_status(struct request *request)
{
	const struct opd_daemon *daemon = request->daemon;
	struct odb_stats stats = daemon->earlier_stats;

	if (daemon->recording) {
		struct odb_stats recent = opd_recording_status(daemon->recording).stats;

		odb_stats_add(&stats, &recent);
	}
	for (enum odb_stat stat = 0; stat < ODB_STAT_COUNT; stat++)
		if (odb_stat_name(stat))
			op_word_add(request->details, odb_stat_name(stat), "%" PRIu64,
				    stats.of[stat]);
	if (daemon->recording) {
		op_word_add(request->details, "slowdown", "%u",
			    opd_recording_slowdown(daemon->recording));
		op_word_add(request->details, "unwinding", "%s",
			    op_unwinding_name(opd_recording_unwinding(daemon->recording)));
	}
	opd_upkeep_write(daemon->upkeep, request->details);
	opd_cost_write(&daemon->cost,
		       daemon->recording ? opd_recording_kernel_bytes(daemon->recording) : 0,
		       request->details);
	return daemon->recording != NULL;
}

static const struct action {
	const char *word;
	int (*run)(struct request *request);
} actions[] = {
	{ "action=setup", do_setup },	    { "action=start", do_start },
	{ "action=stop", do_stop },	    { "action=dump", do_dump },
	{ "action=save", do_save },	    { "action=reset", do_reset },
	{ "action=shutdown", do_shutdown }, { "action=settings", do_settings },
	{ "action=status", do_status },	    { "action=reload", do_reload },
};

void opd_daemon_prepare(struct opd_daemon *daemon, struct op_cursor words)
{
	if (!strcmp(op_cursor_string(&words), "action=status"))
		opd_upkeep_catch_up(daemon->upkeep, STATUS_PATIENCE);
}

void opd_daemon_answer(struct opd_daemon *daemon, struct op_cursor words, struct op_buffer *reply)
{
	OP_AUTO(op_buffer_free) struct op_buffer details = { 0 };
	const char *first = op_cursor_string(&words);
	struct request request = { .daemon = daemon, .words = words, .details = &details };
	int result = op_fail(&request.error, -EINVAL, "the daemon does not know '%.100s'", first);

	for (size_t i = 0; i < OP_COUNT_OF(actions); i++)
		if (!strcmp(first, actions[i].word))
			result = actions[i].run(&request);
	if (result < 0) {
		op_word_add(reply, "error", "%s", request.error.message);
		return;
	}
	op_word_add(reply, "done", "%d", result);
	op_buffer_add(reply, details.data, details.size);
	reply->failed |= details.failed;
}
