/* The thread allocates nothing: a main thread that waits in a page fault keeps the heap from
 * growing. */
#include "daemon/opd_deputy.h"

#include <fcntl.h>
#include <inttypes.h>
#include <poll.h>
#include <string.h>
#include <sys/eventfd.h>
#include <sys/ioctl.h>
#include <sys/socket.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/worker.h"
#include "libop/control/socket.h"

#define STALL (2 * OP_SECOND)
#define REFRESH_INTERVAL (30 * OP_SECOND)

enum {
	STEP_MS = 200,
	CLIENT_PATIENCE_MS = 1000,
	/* After that it notices a socket that has been made again. */
	LONGEST_SLEEP_MS = 30000,
	MOST_WAITING = 64,
	LONGEST_QUESTION = 32,
};

static const char *const questions[] = { "action=status", "action=settings" };

struct opd_deputy {
	struct opd_daemon *daemon;
	int listen_fd;
	int stop_fd;
	/* A pipe that carries the numbers of descriptors. */
	int waiting[2];
	pthread_t thread;
	bool has_thread;
	uint64_t refresh_at;
	/* Atomic; 0 while the main thread rests. */
	uint64_t working_since;
	/* Guards the answers. */
	pthread_mutex_t lock;
	struct op_buffer answers[OP_COUNT_OF(questions)];
};

static int question_in(const char *request, size_t size)
{
	for (size_t i = 0; i < OP_COUNT_OF(questions); i++)
		if (size == strlen(questions[i]) + 1 && !memcmp(request, questions[i], size))
			return (int)i;
	return -1;
}

static uint64_t length_of_stall(const struct opd_deputy *deputy)
{
	uint64_t since = __atomic_load_n(&deputy->working_since, __ATOMIC_RELAXED);
	uint64_t length = since ? op_now() - since : 0;

	return length < STALL ? 0 : length;
}

static void answer(struct opd_deputy *deputy, int fd, int question, uint64_t stall)
{
	char word[32];
	size_t size = (size_t)snprintf(word, sizeof(word), "stalled=%" PRIu64, stall) + 1;

	pthread_mutex_lock(&deputy->lock);

	struct iovec parts[] = { { deputy->answers[question].data, deputy->answers[question].size },
				 { word, size } };

	sendmsg(fd, &(struct msghdr){ .msg_iov = parts, .msg_iovlen = question ? 1 : 2 },
		MSG_NOSIGNAL);
	pthread_mutex_unlock(&deputy->lock);
}

static void serve_client(struct opd_deputy *deputy, uint64_t stall)
{
	static const char refusal[] =
		"error=the daemon is held up, and too many requests wait for it";
	char request[LONGEST_QUESTION];
	int waiting_bytes = 0;
	uid_t uid;
	OP_AUTO(op_closep) int fd = op_control_accept(deputy->listen_fd, &uid);

	if (fd < 0 || poll(&(struct pollfd){ fd, POLLIN, 0 }, 1, CLIENT_PATIENCE_MS) != 1)
		return;

	ssize_t size = recv(fd, request, sizeof(request), MSG_PEEK);
	int question = size > 0 ? question_in(request, (size_t)size) : -1;

	ioctl(deputy->waiting[0], FIONREAD, &waiting_bytes);
	if (question >= 0)
		answer(deputy, fd, question, stall);
	else if (waiting_bytes >= MOST_WAITING * (int)sizeof(fd))
		send(fd, refusal, sizeof(refusal), MSG_NOSIGNAL);
	else if (size > 0 && write(deputy->waiting[1], &fd, sizeof(fd)) == sizeof(fd))
		op_take_fd(&fd);
}

static void *run(void *argument)
{
	struct opd_deputy *deputy = argument;
	struct pollfd fds[] = { { deputy->stop_fd, POLLIN, 0 }, { deputy->listen_fd, POLLIN, 0 } };

	/* A connection that the main thread takes at once may wake it, and be gone. */
	while (poll(fds, 2, LONGEST_SLEEP_MS) < 0 || !fds[0].revents) {
		uint64_t stall = length_of_stall(deputy);

		if (stall && fds[1].revents)
			serve_client(deputy, stall);
		poll(fds, 1, stall ? STEP_MS / 10 : STEP_MS);
	}
	return NULL;
}

static void remember(struct opd_deputy *deputy, int question, const struct op_buffer *reply)
{
	OP_AUTO(op_buffer_free) struct op_buffer copy = { 0 };
	struct op_buffer old = deputy->answers[question];

	op_buffer_add(&copy, reply->data, reply->size);
	if (copy.failed || reply->failed)
		return;
	pthread_mutex_lock(&deputy->lock);
	deputy->answers[question] = copy;
	pthread_mutex_unlock(&deputy->lock);
	copy = old;
}

static void refresh(struct opd_deputy *deputy)
{
	for (int i = 0; i < (int)OP_COUNT_OF(questions); i++) {
		OP_AUTO(op_buffer_free) struct op_buffer reply = { 0 };

		opd_daemon_answer(deputy->daemon,
				  op_cursor_over(questions[i], strlen(questions[i]) + 1), &reply);
		remember(deputy, i, &reply);
	}
	deputy->refresh_at = op_now() + REFRESH_INTERVAL;
}

OP_DEFINE_CLEANUP(struct opd_deputy, opd_deputy_destroy)

int opd_deputy_start(struct opd_daemon *daemon, int listen_fd, struct opd_deputy **ret)
{
	OP_AUTO(opd_deputy_destroyp) struct opd_deputy *deputy = malloc(sizeof(*deputy));

	if (!deputy)
		return -ENOMEM;
	*deputy = (struct opd_deputy){ .daemon = daemon,
				       .listen_fd = listen_fd,
				       .stop_fd = eventfd(0, EFD_CLOEXEC),
				       .waiting = { -1, -1 },
				       .lock = PTHREAD_MUTEX_INITIALIZER };
	if (deputy->stop_fd < 0 || pipe2(deputy->waiting, O_CLOEXEC | O_NONBLOCK) < 0)
		return op_errno();
	refresh(deputy);

	int err = op_thread_start(&deputy->thread, "op-deputy", run, deputy);

	if (err)
		return err;
	deputy->has_thread = true;
	*ret = OP_TAKE(deputy);
	return 0;
}

void opd_deputy_destroy(struct opd_deputy *deputy)
{
	if (!deputy)
		return;
	if (deputy->has_thread) {
		eventfd_write(deputy->stop_fd, 1);
		pthread_join(deputy->thread, NULL);
	}
	for (int fd; (fd = opd_deputy_take(deputy)) >= 0;)
		close(fd);
	for (size_t i = 0; i < OP_COUNT_OF(questions); i++)
		op_buffer_free(&deputy->answers[i]);
	op_closep(&deputy->stop_fd);
	op_closep(&deputy->waiting[0]);
	op_closep(&deputy->waiting[1]);
	free(deputy);
}

void opd_deputy_note_rest(struct opd_deputy *deputy)
{
	if (op_now() >= deputy->refresh_at)
		refresh(deputy);
	__atomic_store_n(&deputy->working_since, 0, __ATOMIC_RELAXED);
}

void opd_deputy_note_work(struct opd_deputy *deputy)
{
	__atomic_store_n(&deputy->working_since, op_now(), __ATOMIC_RELAXED);
}

void opd_deputy_learn(struct opd_deputy *deputy, const struct op_buffer *request,
		      const struct op_buffer *reply)
{
	int question = request ? question_in(request->data, request->size) : -1;

	if (question < 0)
		refresh(deputy);
	else
		remember(deputy, question, reply);
}

int opd_deputy_fd(const struct opd_deputy *deputy)
{
	return deputy->waiting[0];
}

int opd_deputy_take(struct opd_deputy *deputy)
{
	int fd;

	while (read(deputy->waiting[0], &fd, sizeof(fd)) == sizeof(fd)) {
		if (poll(&(struct pollfd){ .fd = fd }, 1, 0) != 1)
			return fd;
		close(fd);
	}
	return -1;
}
