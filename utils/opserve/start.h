/* What opserve does before it serves, while it may still be root. */
#pragma once

#include <netdb.h>
#include <stdbool.h>

#include "libop/base/error.h"

/** One end of a connection, in numbers. */
struct address {
	char host[NI_MAXHOST];
	char port[NI_MAXSERV];
};

/** Our end of a socket, or the other. Empty if it is not known. */
struct address address_of(int fd, bool is_peer);

/** Listen at "PORT", "ADDRESS:PORT" or "[ADDRESS]:PORT". Returns a descriptor or -errno. */
int start_listening(const char *place, struct op_error *error);

/** Become @user for good, or if that is NULL and we are root, nobody. Root also takes the group
 *  that the store in @session_dir is shared with. Fails rather than stay root. */
int start_without_privileges(const char *user, const char *session_dir, struct op_error *error);
