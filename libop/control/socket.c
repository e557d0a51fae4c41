#include "libop/control/socket.h"

#include <fcntl.h>
#include <poll.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

#define SOCKET_NAME "control"

enum { LARGEST_MESSAGE = 64 << 10 };

/* Going through the descriptor allows a directory whose path would not fit in an address. */
static struct sockaddr_un address_in(int dir_fd)
{
	struct sockaddr_un address = { .sun_family = AF_UNIX };

	snprintf(address.sun_path, sizeof(address.sun_path), "/proc/self/fd/%d/" SOCKET_NAME,
		 dir_fd);
	return address;
}

static int peer_of(int fd, struct ucred *peer)
{
	socklen_t size = sizeof(*peer);

	if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, peer, &size) < 0)
		return op_errno();
	return peer->uid == 0 || peer->uid == geteuid() ? 0 : -EPERM;
}

int op_control_listen(int dir_fd)
{
	OP_AUTO(op_closep)
	int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC | SOCK_NONBLOCK, 0);
	struct sockaddr_un address = address_in(dir_fd);

	op_control_unlink(dir_fd);
	if (fd < 0 || bind(fd, (struct sockaddr *)&address, sizeof(address)) < 0 ||
	    listen(fd, 64) < 0)
		return op_errno();
	return op_take_fd(&fd);
}

void op_control_unlink(int dir_fd)
{
	unlinkat(dir_fd, SOCKET_NAME, 0);
}

int op_control_accept(int listen_fd, uid_t *uid)
{
	static const char refusal[] = "error=only root and the daemon's own user may control it";
	OP_AUTO(op_closep) int fd = accept4(listen_fd, NULL, NULL, SOCK_CLOEXEC | SOCK_NONBLOCK);
	struct ucred peer = { .uid = (uid_t)-1 };

	if (fd < 0)
		return op_errno();

	int err = peer_of(fd, &peer);

	*uid = peer.uid;
	if (err)
		send(fd, refusal, sizeof(refusal), MSG_NOSIGNAL);
	return err ? err : op_take_fd(&fd);
}

int op_control_connect(const char *session_dir, pid_t *daemon, struct op_error *error)
{
	OP_AUTO(op_closep) int dir_fd = open(session_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (dir_fd < 0)
		return op_fail_system(error, op_errno(), "cannot open the session directory %s",
				      session_dir);

	OP_AUTO(op_closep) int fd = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0);
	struct sockaddr_un address = address_in(dir_fd);
	struct ucred peer;

	if (fd < 0 || connect(fd, (struct sockaddr *)&address, sizeof(address)) < 0) {
		if (errno == EACCES)
			return op_fail(error, -EACCES,
				       "no permission to control the daemon in %s; run as root",
				       session_dir);
		/* A daemon that was killed leaves its socket behind. */
		return op_fail_system(error, errno == ECONNREFUSED ? -ENOENT : op_errno(),
				      "cannot reach the daemon in %s", session_dir);
	}
	if (peer_of(fd, &peer))
		return op_fail(error, -EPERM,
			       "the daemon in %s is another user's; run as that user", session_dir);
	*daemon = peer.pid;
	return op_take_fd(&fd);
}

int op_control_send(int fd, const struct op_buffer *words)
{
	if (words->failed)
		return -ENOMEM;
	return send(fd, words->data, words->size, MSG_NOSIGNAL) < 0 ? op_errno() : 0;
}

int op_control_receive(int fd, uint64_t timeout, struct op_buffer *words)
{
	struct pollfd readable = { .fd = fd, .events = POLLIN };
	long ready = TEMP_FAILURE_RETRY(poll(&readable, 1, (int)(timeout / OP_MILLISECOND)));

	if (ready <= 0)
		return ready ? op_errno() : -ETIMEDOUT;
	words->size = 0;

	char *room = op_buffer_extend(words, LARGEST_MESSAGE);

	if (!room)
		return -ENOMEM;

	ssize_t size = recv(fd, room, LARGEST_MESSAGE, MSG_TRUNC);

	/* A peer that closed without reading our request is reported once, before its answer. */
	if (size < 0 && errno == ECONNRESET)
		size = recv(fd, room, LARGEST_MESSAGE, MSG_TRUNC);
	words->size = 0;
	if (size <= 0)
		return size ? op_errno() : -EPIPE;
	if (size > LARGEST_MESSAGE || room[size - 1])
		return -EBADMSG;
	words->size = (size_t)size;
	return 0;
}
