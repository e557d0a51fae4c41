/* The HTTP client. It talks to the one server that it was given: it verifies TLS, uses no proxy and
 * follows no redirect. Credentials come from a file, and appear in no message. */
#pragma once

#include <stdint.h>

#include "libop/base/buffer.h"

struct http_server {
	const char *url;
	/* These two files may be NULL. */
	const char *credentials;
	const char *authorities;
};

struct http;

/** Loads libcurl and reads the credentials, but does not connect. @server outlives the client. */
int http_open(const struct http_server *server, struct op_warner warner, struct http **ret,
	      struct op_error *error);

/** Accepts NULL. */
void http_close(struct http *http);

struct http_request {
	/* What follows the server's URL and a slash. */
	const char *path;
	/* Ends with NULL. */
	const char *const *headers;
	const void *body;
	size_t size;
	uint64_t timeout;
	size_t longest_reply;
};

struct http_reply {
	long status;
	struct op_buffer body;
	/* Otherwise the server cannot have acted on the request. */
	bool was_sent;
};

void http_reply_free(struct http_reply *reply);

/** Fill the empty @reply. Any status is a success here. */
int http_post(struct http *http, const struct http_request *request, struct http_reply *reply,
	      struct op_error *error);

/** Set @error to the status of @reply and the start of @text, which is the server's. */
void http_explain(const struct http *http, const struct http_reply *reply, const char *text,
		  struct op_error *error);
