#include "daemon/opd_parser.h"

#include <poll.h>
#include <pthread.h>
#include <signal.h>
#include <spawn.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libop/base/cleanup.h"

/* A large file's symbols may have to come from the disk, and be sorted. */
enum { PATIENCE_MS = 5000, PATIENCE_FOR_FILES_MS = 20000 };

enum { LARGEST_ERRNO = 4095 };

struct opd_parser {
	pthread_mutex_t lock;
	pid_t child;
	int socket_fd;
};

int opd_parser_create(struct opd_parser **ret)
{
	*ret = malloc(sizeof(**ret));
	if (!*ret)
		return -ENOMEM;
	**ret = (struct opd_parser){ PTHREAD_MUTEX_INITIALIZER, .socket_fd = -1 };
	return 0;
}

static void end_child(struct opd_parser *parser)
{
	op_closep(&parser->socket_fd);
	/* It also ends by itself when its socket closes. */
	if (parser->child)
		waitpid(parser->child, NULL, kill(parser->child, SIGKILL) ? WNOHANG : 0);
	parser->child = 0;
}

void opd_parser_destroy(struct opd_parser *parser)
{
	if (parser)
		end_child(parser);
	free(parser);
}

/* This program anew, so that the child has none of our memory or descriptors. */
static int start_child(struct opd_parser *parser)
{
#ifndef HAVE_SECCOMP
	return -ENOTSUP;
#endif
	char name[] = OPD_PARSER_NAME;
	posix_spawn_file_actions_t actions;
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends) < 0)
		return op_errno();
	parser->socket_fd = ends[0];
	posix_spawn_file_actions_init(&actions);

	int err = -posix_spawn_file_actions_adddup2(&actions, ends[1], STDIN_FILENO);

	if (!err)
		err = -posix_spawn(&parser->child, "/proc/self/exe", &actions, NULL,
				   (char *[]){ name, NULL }, environ);
	posix_spawn_file_actions_destroy(&actions);
	close(ends[1]);
	return err;
}

static bool send_request(int socket_fd, struct opd_parser_header *header, struct op_cursor piece,
			 int fd)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(fd))] = "";
	struct iovec parts[] = { { header, sizeof(*header) }, { (void *)piece.next, piece.left } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = OP_COUNT_OF(parts) };

	if (fd >= 0) {
		message.msg_control = control;
		message.msg_controllen = sizeof(control);
		*CMSG_FIRSTHDR(&message) = (struct cmsghdr){ .cmsg_len = CMSG_LEN(sizeof(fd)),
							     .cmsg_level = SOL_SOCKET,
							     .cmsg_type = SCM_RIGHTS };
		memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof(fd));
	}
	return sendmsg(socket_fd, &message, MSG_NOSIGNAL | MSG_DONTWAIT) >= 0;
}

static bool receive_answer(int socket_fd, struct opd_parser_header *header,
			   struct op_buffer *answer)
{
	struct iovec parts[] = { { header, sizeof(*header) },
				 { answer->data, OPD_LARGEST_ANSWER } };
	struct msghdr message = { .msg_iov = parts, .msg_iovlen = OP_COUNT_OF(parts) };
	int patience = header->task >= OPD_PARSE_FUNCTIONS ? PATIENCE_FOR_FILES_MS : PATIENCE_MS;
	ssize_t size = poll(&(struct pollfd){ socket_fd, POLLIN, 0 }, 1, patience) == 1
			       ? recvmsg(socket_fd, &message, MSG_DONTWAIT)
			       : -1;

	if (size < (ssize_t)sizeof(*header) || (message.msg_flags & (MSG_TRUNC | MSG_CTRUNC)) ||
	    header->result > 0 || header->result < -LARGEST_ERRNO)
		return false;
	answer->size = (size_t)size - sizeof(*header);
	return true;
}

int opd_parser_ask(struct opd_parser *parser, struct opd_parser_header *header,
		   struct op_cursor piece, int fd, struct op_buffer *answer)
{
	const struct opd_parser_header request = *header;

	answer->size = 0;
	if (!op_buffer_extend(answer, OPD_LARGEST_ANSWER))
		return -ENOMEM;
	answer->size = 0;
	pthread_mutex_lock(&parser->lock);

	int err = -ECHILD;

	/* A child that has waited for this request may have been killed meanwhile. */
	for (int attempts = parser->child ? 2 : 1; attempts && err == -ECHILD; attempts--) {
		*header = request;
		err = parser->child ? 0 : start_child(parser);
		if (!err && !(send_request(parser->socket_fd, header, piece, fd) &&
			      receive_answer(parser->socket_fd, header, answer)))
			err = -ECHILD;
		if (err)
			end_child(parser);
	}
	pthread_mutex_unlock(&parser->lock);
	return err ? err : header->result;
}
