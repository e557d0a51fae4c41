/* Who gets an answer: a client that has the token, and that means this server. A page from
 * elsewhere can point its own name at our address, but then has that name in its Host header. */
#pragma once

#include <stdbool.h>

#include "libop/base/array.h"
#include "libop/base/error.h"

enum { GUARD_SHORTEST_TOKEN = 16, GUARD_LONGEST_TOKEN = 255 };

struct guard {
	/* Filled up with NULs. Without a token, none is asked for. */
	char token[GUARD_LONGEST_TOKEN + 1];
	/* The server's names, beside localhost and its addresses. Borrowed. */
	OP_ARRAY(const char *) hosts;
};

void guard_free(struct guard *guard);

int guard_read_token(struct guard *guard, const char *path, struct op_error *error);

/** The time that it takes says nothing about the token. Accepts NULL. */
bool guard_is_token(const struct guard *guard, const char *offered);

/** The token in the value of an Authorization header, or NULL. Accepts NULL. */
const char *guard_bearer(const char *header);

/** Whether a Host header, which may be NULL, names this server. The client has reached it at the
 *  numeric @address. Any port will do, as a tunnel has its own. */
bool guard_is_our_host(const struct guard *guard, const char *header, const char *address);
