/* The daemon's control socket, in its session directory. A connection carries one request and one
 * reply, each a single message of words (see settings.h). Each side checks who the other is.
 *
 * A request's first word is "action=NAME". A reply is "error=MESSAGE", or starts with "done=". */
#pragma once

#include <sys/types.h>

#include "libop/base/buffer.h"

/** Returns the listening descriptor or -errno. The caller holds the directory's lock. */
int op_control_listen(int dir_fd);

void op_control_unlink(int dir_fd);

/** Accept a connection. Returns a descriptor, or -errno; -EPERM, with *uid set, for a peer who is
 *  neither root nor the daemon's user and has been told so. */
int op_control_accept(int listen_fd, uid_t *uid);

/** Returns a descriptor, -ENOENT if no daemon runs in @session_dir, or another -errno. */
int op_control_connect(const char *session_dir, pid_t *daemon, struct op_error *error);

int op_control_send(int fd, const struct op_buffer *words);

/** Returns -ETIMEDOUT after @timeout, and -EPIPE if the peer has gone. */
int op_control_receive(int fd, uint64_t timeout, struct op_buffer *words);
