#include "utils/opserve/server.h"

#include <inttypes.h>
#include <poll.h>
#include <signal.h>
#include <sys/param.h>
#include <sys/signalfd.h>
#include <xxhash.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/opserve/answer.h"
#include "utils/opserve/reply.h"
#include "utils/opserve/start.h"

enum {
	MOST_CONNECTIONS = 256,
	/* For all of a request's head. */
	REQUEST_BYTES = 32 << 10,
	IDLE_SECONDS = 30,
};

/* A trickle of bytes does not put these off. */
#define TIME_TO_ASK (10 * OP_SECOND)
#define TIME_TO_READ (10 * OP_MINUTE)

/* A connection, and its one request. */
struct visit {
	/* NULL if the place is free. */
	struct MHD_Connection *connection;
	int fd;
	/* 0 while its report is being made, for which the connection is suspended. */
	uint64_t deadline;
	struct question question;
	/* From the report's start until it has been sent, which is how long it takes memory. */
	bool has_report;
	struct job job;
	int result;
	struct op_error error;
	/* In the relay. */
	uint64_t leg;
};

struct server {
	const struct server_settings *settings;
	struct health *health;
	struct MHD_Daemon *daemon;
	struct relay relay;
	uint64_t reports;
	/* By status. */
	uint64_t refusals[600];
	struct visit visits[MOST_CONNECTIONS];
};

static const char *header_of(const struct visit *visit, const char *name)
{
	return MHD_lookup_connection_value(visit->connection, MHD_HEADER_KIND, name);
}

static enum MHD_Result refuse(struct server *server, struct visit *visit, unsigned status,
			      const char *message)
{
	server->refusals[status]++;
	if (status == MHD_HTTP_INTERNAL_SERVER_ERROR)
		op_text_say(stderr, PROGRAM, "%s", message);
	return reply_with_error(visit->connection, status, message);
}

static bool has_token(const struct guard *guard, const struct visit *visit)
{
	char *password = NULL;
	char *name = MHD_basic_auth_get_username_password(visit->connection, &password);
	bool has_it = guard_is_token(guard, name ? password
						 : guard_bearer(header_of(visit, "Authorization")));

	MHD_free(name);
	MHD_free(password);
	return has_it;
}

/* A browser adds the token to what any page asks of us. That page cannot read the answer, but could
 * keep us busy. A link that the user follows is welcome. */
static bool is_from_other_site(const struct visit *visit)
{
	const char *site = header_of(visit, "Sec-Fetch-Site");
	const char *target = header_of(visit, "Sec-Fetch-Dest");

	return site && strcmp(site, "same-origin") != 0 && strcmp(site, "none") != 0 &&
	       (!target || strcmp(target, "document") != 0);
}

/* Returns 0, or the status to refuse it with. */
static unsigned admit(const struct guard *guard, struct visit *visit, const char *method)
{
	const char *length = header_of(visit, "Content-Length");
	struct op_error *error = &visit->error;

	if (!guard_is_our_host(guard, header_of(visit, "Host"), address_of(visit->fd, false).host))
		return op_fail(
			error, MHD_HTTP_FORBIDDEN,
			"the Host header does not name this server; opserve --host=NAME adds "
			"a name");
	if (is_from_other_site(visit))
		return op_fail(error, MHD_HTTP_FORBIDDEN, "other sites' pages get no answer");
	if (guard->token[0] && !has_token(guard, visit))
		return op_fail(error, MHD_HTTP_UNAUTHORIZED,
			       "send the token, as Bearer or as the password of any name");
	if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
		return op_fail(error, MHD_HTTP_METHOD_NOT_ALLOWED, "this server is read-only");
	if ((length && strcmp(length, "0") != 0) || header_of(visit, "Transfer-Encoding"))
		return op_fail(error, MHD_HTTP_CONTENT_TOO_LARGE, "a request has no body here");
	return 0;
}

static enum MHD_Result take_parameter(void *context, enum MHD_ValueKind kind, const char *name,
				      size_t name_size, const char *value, size_t value_size)
{
	struct visit *visit = context;

	(void)kind;
	visit->result = question_add(&visit->question, op_cursor_over(name, name_size),
				     op_cursor_over(value, value_size), &visit->error);
	return visit->result ? MHD_NO : MHD_YES;
}

static int read_question(struct visit *visit, const char *path)
{
	visit->result = question_begin(&visit->question, path, &visit->error);
	if (!visit->result)
		MHD_get_connection_values_n(visit->connection, MHD_GET_ARGUMENT_KIND,
					    take_parameter, visit);
	return visit->result ? visit->result : question_end(&visit->question, &visit->error);
}

static enum MHD_Result send_metrics(struct server *server, struct visit *visit)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	if (health_report(server->health, &text, &visit->error))
		return refuse(server, visit, MHD_HTTP_INTERNAL_SERVER_ERROR, visit->error.message);
	metric_head(&text, "serve_reports", "gauge", "Reports that opserve is making or sending.");
	op_buffer_printf(&text, "opsight_serve_reports %" PRIu64 "\n", server->reports);
	metric_head(&text, "serve_errors_total", "counter",
		    "Requests that opserve answered with an error, by status.");
	for (size_t status = 0; status < OP_COUNT_OF(server->refusals); status++)
		if (server->refusals[status])
			op_buffer_printf(&text,
					 "opsight_serve_errors_total{code=\"%zu\"} %" PRIu64 "\n",
					 status, server->refusals[status]);
	return reply_with_bytes(visit->connection, ROUTE_METRICS, &text);
}

/* The same program on the same machine, which asks for the same. */
static uint64_t client_of(const struct visit *visit)
{
	struct address peer = address_of(visit->fd, true);
	const char *agent = header_of(visit, "User-Agent");
	uint64_t hash = XXH3_64bits(peer.host, strlen(peer.host));

	if (agent)
		hash = XXH3_64bits_withSeed(agent, strlen(agent), hash);
	for (char *const *word = visit->question.words; *word; word++)
		hash = XXH3_64bits_withSeed(*word, strlen(*word), hash);
	return hash;
}

static int start_report(struct server *server, struct visit *visit)
{
	const struct server_settings *settings = server->settings;
	struct answer_order answer = { settings->session_dir, &visit->question, BATON_NONE,
				       BATON_NONE };
	uint64_t wait = visit->question.seconds * OP_SECOND;

	if (server->reports >= settings->most_reports)
		return op_fail(&visit->error, -EAGAIN,
			       "there are as many reports under way as opserve's --max-reports "
			       "allows; try again soon");
	if (wait)
		visit->leg = relay_begin(&server->relay, client_of(visit), wait, &answer.from,
					 &answer.to);

	const int fds[] = { answer.from.file_fd, answer.from.pipe_fd, answer.to.file_fd,
			    answer.to.pipe_fd };
	struct job_order order = { settings->limits, wait, answer_write,
				   &answer,	     fds,  OP_COUNT_OF(fds) };
	int err = job_start(&visit->job, &order, &visit->error);

	baton_close(&answer.from);
	baton_close(&answer.to);
	if (err)
		return err;
	server->reports++;
	visit->has_report = true;
	visit->deadline = 0;
	MHD_suspend_connection(visit->connection);
	return 0;
}

static void resume(struct visit *visit, int result)
{
	visit->result = result;
	visit->deadline = op_now() + TIME_TO_READ;
	MHD_resume_connection(visit->connection);
}

static void abandon(struct visit *visit)
{
	job_free(&visit->job);
	resume(visit, -ECONNRESET);
}

/* It is called when the head of a request has come, and again when its report is done. */
static enum MHD_Result take_request(void *context, struct MHD_Connection *connection,
				    const char *path, const char *method, const char *version,
				    const char *body, size_t *body_size, void **state)
{
	struct server *server = context;
	struct visit *visit =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
			->socket_context;

	(void)version;
	(void)body;
	(void)body_size;
	(void)state;
	if (!visit || visit->result == -ECONNRESET)
		return MHD_NO;
	if (visit->has_report && !visit->result)
		return reply_with_file(connection, visit->question.route,
				       op_take_fd(&visit->job.output_fd));
	if (visit->has_report)
		return refuse(server, visit, reply_status_of(visit->result), visit->error.message);

	unsigned status = admit(&server->settings->guard, visit, method);

	if (status)
		return refuse(server, visit, status, visit->error.message);

	int err = read_question(visit, path);

	if (!err && visit->question.route == ROUTE_METRICS)
		return send_metrics(server, visit);
	if (!err)
		err = start_report(server, visit);
	return err ? refuse(server, visit, reply_status_of(err), visit->error.message) : MHD_YES;
}

static struct visit *begin_visit(struct server *server, struct MHD_Connection *connection)
{
	for (struct visit *visit = server->visits; visit < server->visits + MOST_CONNECTIONS;
	     visit++) {
		if (visit->connection)
			continue;
		*visit = (struct visit){
			connection,
			MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)
				->connect_fd,
			op_now() + TIME_TO_ASK,
			.job = JOB_NONE,
		};
		return visit;
	}
	return NULL;
}

static void note_connection(void *context, struct MHD_Connection *connection, void **state,
			    enum MHD_ConnectionNotificationCode code)
{
	struct server *server = context;
	struct visit *visit = *state;

	if (code == MHD_CONNECTION_NOTIFY_STARTED) {
		*state = begin_visit(server, connection);
	} else if (visit) {
		server->reports -= visit->has_report;
		relay_end(&server->relay, visit->leg);
		job_free(&visit->job);
		question_free(&visit->question);
		visit->connection = NULL;
	}
}

enum { WATCH_SIGNALS, WATCH_LIBRARY, WATCH_VISITS };

/* For each visit with a child: the child's end, and the client's. */
struct watch {
	struct pollfd fds[WATCH_VISITS + 2 * MOST_CONNECTIONS];
	struct visit *visits[MOST_CONNECTIONS];
	size_t count;
	uint64_t timeout;
};

static void watch_visits(struct server *server, struct watch *watch)
{
	uint64_t now = op_now();

	for (struct visit *visit = server->visits; visit < server->visits + MOST_CONNECTIONS;
	     visit++) {
		struct pollfd *pair = &watch->fds[WATCH_VISITS + 2 * watch->count];

		if (!visit->connection)
			continue;
		if (visit->deadline > now) {
			watch->timeout = MIN(watch->timeout, visit->deadline - now);
		} else if (visit->deadline) {
			shutdown(visit->fd, SHUT_RDWR);
		} else {
			pair[0] = (struct pollfd){ visit->job.pid_fd, .events = POLLIN };
			pair[1] = (struct pollfd){ visit->fd, .events = POLLRDHUP };
			watch->visits[watch->count++] = visit;
		}
	}
}

/* Returns 1 to go on, 0 after a signal, or -errno. */
static int turn(struct server *server, int signal_fd)
{
	const union MHD_DaemonInfo *library =
		MHD_get_daemon_info(server->daemon, MHD_DAEMON_INFO_EPOLL_FD);
	struct watch watch = { { [WATCH_SIGNALS] = { signal_fd, .events = POLLIN },
				 [WATCH_LIBRARY] = { library->epoll_fd, .events = POLLIN } },
			       .timeout = OP_HOUR };
	MHD_UNSIGNED_LONG_LONG milliseconds;

	watch_visits(server, &watch);
	if (MHD_get_timeout(server->daemon, &milliseconds))
		watch.timeout = MIN(watch.timeout, milliseconds * OP_MILLISECOND);

	struct timespec timeout = op_to_timespec(watch.timeout);

	if (ppoll(watch.fds, WATCH_VISITS + 2 * watch.count, &timeout, NULL) < 0 && errno != EINTR)
		return op_errno();
	for (size_t i = 0; i < watch.count; i++) {
		const struct pollfd *pair = &watch.fds[WATCH_VISITS + 2 * i];
		struct visit *visit = watch.visits[i];

		if (pair[0].revents)
			resume(visit,
			       job_finish(&visit->job, &server->settings->limits, &visit->error));
		else if (pair[1].revents)
			abandon(visit);
	}
	/* Twice, since it listens again only in the run after that in which it has made room. */
	for (int i = 0; i < 2; i++)
		if (!MHD_run(server->daemon))
			return -EIO;
	return !watch.fds[WATCH_SIGNALS].revents;
}

static int catch_signals(void)
{
	sigset_t signals;

	signal(SIGPIPE, SIG_IGN);
	signal(SIGCHLD, SIG_DFL);
	sigemptyset(&signals);
	sigaddset(&signals, SIGTERM);
	sigaddset(&signals, SIGINT);
	sigprocmask(SIG_BLOCK, &signals, NULL);
	return signalfd(-1, &signals, SFD_CLOEXEC);
}

int server_run(const struct server_settings *settings, int listen_fd, struct health *health,
	       struct op_error *error)
{
	OP_AUTO(op_freep) struct server *server = calloc(1, sizeof(*server));
	OP_AUTO(op_closep) int signal_fd = catch_signals();
	struct address address = address_of(listen_fd, false);
	bool has_brackets = strchr(address.host, ':');
	int result;

	if (!server || signal_fd < 0)
		return op_fail_system(error, op_errno(), "cannot start the server");
	server->settings = settings;
	server->health = health;
	server->daemon = MHD_start_daemon(MHD_USE_EPOLL | MHD_ALLOW_SUSPEND_RESUME, 0, NULL, NULL,
					  take_request, server, MHD_OPTION_LISTEN_SOCKET, listen_fd,
					  MHD_OPTION_CONNECTION_LIMIT, (unsigned)MOST_CONNECTIONS,
					  MHD_OPTION_CONNECTION_MEMORY_LIMIT, (size_t)REQUEST_BYTES,
					  MHD_OPTION_CONNECTION_TIMEOUT, (unsigned)IDLE_SECONDS,
					  MHD_OPTION_NOTIFY_CONNECTION, note_connection, server,
					  MHD_OPTION_SIGPIPE_HANDLED_BY_APP, 1, MHD_OPTION_END);
	if (!server->daemon)
		return op_fail(error, -EIO, "cannot start the server");
	op_text_say(stderr, PROGRAM, "serving %s at http://%s%s%s:%s/", settings->session_dir,
		    has_brackets ? "[" : "", address.host, has_brackets ? "]" : "", address.port);
	do
		result = turn(server, signal_fd);
	while (result > 0);
	for (size_t i = 0; i < MOST_CONNECTIONS; i++)
		if (server->visits[i].connection && !server->visits[i].deadline)
			abandon(&server->visits[i]);
	MHD_run(server->daemon);
	MHD_stop_daemon(server->daemon);
	relay_free(&server->relay);
	return result ? op_fail_system(error, result, "cannot go on serving") : 0;
}
