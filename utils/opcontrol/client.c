#include "utils/opcontrol/client.h"

#include <poll.h>
#include <spawn.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/wait.h>

#include "libdb/odb_store.h"
#include "libop/base/array.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/parse.h"
#include "libop/control/service.h"
#include "libop/control/socket.h"

#define DAEMON "oprofiled"

/* Longer than the daemon itself waits for a slow disk. */
#define PATIENCE (90 * OP_SECOND)

static int exchange(const struct client *client, int fd, const char *action,
		    const struct op_buffer *words, struct op_buffer *reply, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer request = { 0 };
	uint64_t result;

	op_word_add(&request, "action", "%s", action);
	if (words)
		op_buffer_add(&request, words->data, words->size);

	/* A daemon that refuses us answers without listening. */
	int err = op_control_send(fd, &request);

	if (!err || err == -EPIPE)
		err = op_control_receive(fd, client->patience ? client->patience : PATIENCE, reply);
	if (err)
		return op_fail_system(error, err, "the daemon did not answer");

	const char *refusal = op_word_value(op_words_of(reply), "error");
	const char *done = op_word_value(op_words_of(reply), "done");

	if (!done || !op_parse_number(done, INT_MAX, &result))
		return op_fail(error, -EIO, "%s",
			       refusal ? refusal : "the daemon's answer is garbled");
	return (int)result;
}

int client_ask(const struct client *client, const char *action, const struct op_buffer *words,
	       struct op_buffer *reply, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer unwanted = { 0 };
	pid_t daemon;
	OP_AUTO(op_closep) int fd = op_control_connect(client->session_dir, &daemon, error);

	return fd < 0 ? fd : exchange(client, fd, action, words, reply ? reply : &unwanted, error);
}

static int read_configuration(struct client *client, struct op_error *error)
{
	struct op_config config;

	if (op_service_config(&config, error))
		return -EBADMSG;
	client->settings = config.settings;
	return 0;
}

/* Of that file and what we remember, the one that was changed last has the last word. */
static int read_daemonrc(struct client *client, struct op_error *error)
{
	const struct daemonrc *file = client->daemonrc;

	if (!file || !file->path[0] ||
	    (client->has_remembered_settings &&
	     file->changed_at <= odb_store_settings_time(client->session_dir)))
		return 0;
	client->has_read_daemonrc = true;
	return daemonrc_apply(file, &client->settings, error) ? -EBADMSG : 0;
}

int client_init(struct client *client, const char *session_dir, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };

	*client = (struct client){ .session_dir = session_dir,
				   .patience = client->patience,
				   .daemonrc = client->daemonrc };
	op_settings_init(&client->settings);

	OP_AUTO(op_closep) int fd = op_control_connect(session_dir, &client->daemon, error);

	if (op_is_service_store(session_dir)) {
		client->init = init_find();
		client->is_configured = client->init || !access(OP_SERVICE_CONFIG, F_OK);
	}
	if (fd == -ENOENT && client->is_configured)
		return read_configuration(client, error);

	int err = fd >= 0	  ? exchange(client, fd, "settings", NULL, &words, error)
		  : fd == -ENOENT ? odb_store_read_settings(session_dir, &words, error)
				  : fd;
	struct op_cursor settings = op_words_of(&words);

	if (err < 0)
		return err;
	client->has_remembered_settings = fd < 0 && words.size;
	/* Step over the reply's first word. */
	if (fd >= 0)
		op_cursor_string(&settings);
	err = op_settings_apply(&client->settings, settings, error);
	return err || fd >= 0 ? err : read_daemonrc(client, error);
}

/* The daemon beside this program is the one of the same version. */
static void find_daemon(char path[PATH_MAX])
{
	ssize_t length = readlink("/proc/self/exe", path, PATH_MAX - sizeof(DAEMON));
	char *slash = length > 0 ? memrchr(path, '/', (size_t)length) : NULL;

	if (slash)
		memcpy(slash + 1, DAEMON, sizeof(DAEMON));
	if (!slash || access(path, X_OK) < 0)
		memcpy(path, DAEMON, sizeof(DAEMON));
}

/* Returns -ECHILD if it fails, in which case it has said why. */
static int run_program(const char *path, struct op_buffer *arguments, struct op_error *error)
{
	/* No word is empty, so there are fewer words than bytes. */
	OP_AUTO(op_freep) char **argv = calloc(arguments->size, sizeof(*argv));
	posix_spawn_file_actions_t actions;
	size_t count = 0;
	pid_t child;
	int status;

	if (!argv || arguments->failed)
		return op_fail_memory(error);
	for (size_t at = 0; at < arguments->size; at += strlen(arguments->data + at) + 1)
		argv[count++] = arguments->data + at;
	signal(SIGCHLD, SIG_DFL);
	posix_spawn_file_actions_init(&actions);

	/* What an init script says must not spoil our JSON. */
	int err = -posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);

	if (!err)
		err = -posix_spawnp(&child, path, &actions, NULL, argv, environ);
	posix_spawn_file_actions_destroy(&actions);
	if (err || TEMP_FAILURE_RETRY(waitpid(child, &status, 0)) < 0)
		return op_fail_system(error, err ? err : op_errno(), "cannot run %s", path);
	if (WIFSIGNALED(status))
		return op_fail(error, -EIO, "%s was killed by signal %d", path, WTERMSIG(status));
	return WEXITSTATUS(status) ? -ECHILD : 0;
}

static int ask_init(const struct client *client, const char *verb, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer arguments = { 0 };

	init_command(client->init, verb, &arguments);
	return run_program(arguments.data, &arguments, error);
}

static int run_daemon(const struct client *client, bool paused, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer settings = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer arguments = { 0 };
	char path[PATH_MAX];

	/* As flags they would override the file at every reload. */
	if (!client->is_configured)
		op_settings_write(&client->settings, &settings);
	op_buffer_add_string(&arguments, DAEMON);
	op_word_add(&arguments, "--session-dir", "%s", client->session_dir);
	if (paused)
		op_buffer_add_string(&arguments, "--paused");
	for (struct op_cursor words = op_words_of(&settings); words.left;) {
		op_buffer_printf(&arguments, "--");
		op_buffer_add_string(&arguments, op_cursor_string(&words));
	}
	arguments.failed |= settings.failed;
	find_daemon(path);
	return run_program(path, &arguments, error);
}

int client_launch(struct client *client, bool paused, struct op_error *error)
{
	int err =
		client->init ? ask_init(client, "start", error) : run_daemon(client, paused, error);

	return err ? err : client_init(client, client->session_dir, error);
}

static int await_exit(struct client *client, int exit_fd, struct op_error *error)
{
	struct pollfd exited = { .fd = exit_fd, .events = POLLIN };

	if (exit_fd >= 0 && poll(&exited, 1, PATIENCE / OP_MILLISECOND) != 1)
		return op_fail(error, -ETIMEDOUT, "the daemon (pid %d) has not exited",
			       client->daemon);
	client->daemon = 0;
	return 0;
}

static int ask_to_leave(struct client *client, struct op_error *error)
{
	OP_AUTO(op_closep) int exit_fd = pidfd_open(client->daemon, 0);
	int err = client_ask(client, "shutdown", NULL, NULL, error);

	return err ? err : await_exit(client, exit_fd, error);
}

int client_kill(struct client *client, struct op_error *error)
{
	OP_AUTO(op_closep) int exit_fd = pidfd_open(client->daemon, 0);

	if (exit_fd < 0 || pidfd_send_signal(exit_fd, SIGKILL, NULL, 0) < 0)
		return op_fail_system(error, op_errno(), "cannot kill the daemon (pid %d)",
				      client->daemon);
	return await_exit(client, exit_fd, error);
}

int client_shut_down(struct client *client, struct op_error *error)
{
	/* Even without a daemon, since the init system may be about to start the next. */
	if (client->init) {
		int err = ask_init(client, "stop", error);

		if (!err)
			err = client_init(client, client->session_dir, error);
		if (err && err != -EBADMSG)
			return err;
	}
	/* One that was started by hand is still there. */
	return client->daemon ? ask_to_leave(client, error) : 0;
}

int client_remember_settings(const struct client *client, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };
	struct op_settings lasting = client->settings;

	lasting.verbose = 0;
	op_settings_write(&lasting, &words);
	return odb_store_write_settings(client->session_dir, &words, error);
}
