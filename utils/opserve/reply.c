#include "utils/opserve/reply.h"

#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"

#define HTML "text/html; charset=utf-8"

static const char *const types[] = {
	[ROUTE_PAGE] = HTML,
	[ROUTE_PPROF] = "application/octet-stream",
	[ROUTE_METRICS] = "text/plain; version=0.0.4; charset=utf-8",
};

static const struct {
	/* 0 for all. */
	unsigned status;
	const char *name;
	const char *value;
} headers[] = {
	{ 0, "Connection", "close" },
	{ 0, "Cache-Control", "no-store" },
	{ 0, "Content-Security-Policy", "frame-ancestors 'none'" },
	{ 0, "Cross-Origin-Resource-Policy", "same-origin" },
	{ 0, "Referrer-Policy", "no-referrer" },
	{ 0, "X-Content-Type-Options", "nosniff" },
	/* With this, pprof shows the text of an error. */
	{ 0, "X-Go-Pprof", "1" },
	{ MHD_HTTP_UNAUTHORIZED, "WWW-Authenticate",
	  "Basic realm=\"Opsight: any name, and the token as the password\"" },
	{ MHD_HTTP_METHOD_NOT_ALLOWED, "Allow", "GET, HEAD" },
	{ MHD_HTTP_SERVICE_UNAVAILABLE, "Retry-After", "5" },
};

static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned status,
				     const char *type, struct MHD_Response *response)
{
	if (!response)
		return MHD_NO;

	bool is_sound = MHD_add_response_header(response, "Content-Type", type);

	for (size_t i = 0; is_sound && i < OP_COUNT_OF(headers); i++)
		if (!headers[i].status || headers[i].status == status)
			is_sound = MHD_add_response_header(response, headers[i].name,
							   headers[i].value);
	is_sound = is_sound && MHD_queue_response(connection, status, response);
	MHD_destroy_response(response);
	return is_sound ? MHD_YES : MHD_NO;
}

static struct MHD_Response *response_of(const struct op_buffer *bytes)
{
	return bytes->failed ? NULL
			     : MHD_create_response_from_buffer(bytes->size, bytes->data,
							       MHD_RESPMEM_MUST_COPY);
}

enum MHD_Result reply_with_bytes(struct MHD_Connection *connection, enum route route,
				 const struct op_buffer *bytes)
{
	return send_response(connection, MHD_HTTP_OK, types[route], response_of(bytes));
}

enum MHD_Result reply_with_file(struct MHD_Connection *connection, enum route route, int fd)
{
	struct stat status;
	struct MHD_Response *response =
		fstat(fd, &status) ? NULL
				   : MHD_create_response_from_fd64((uint64_t)status.st_size, fd);

	if (!response)
		close(fd);
	return send_response(connection, MHD_HTTP_OK, types[route], response);
}

unsigned reply_status_of(int err)
{
	switch (-err) {
	case EINVAL:
		return MHD_HTTP_BAD_REQUEST;
	case ENOENT:
	case ENOTDIR:
	case ENAMETOOLONG:
	case ENODATA:
		return MHD_HTTP_NOT_FOUND;
	case EDQUOT:
		return MHD_HTTP_UNPROCESSABLE_CONTENT;
	case ENOTSUP:
		return MHD_HTTP_NOT_IMPLEMENTED;
	case EAGAIN:
		return MHD_HTTP_SERVICE_UNAVAILABLE;
	default:
		return MHD_HTTP_INTERNAL_SERVER_ERROR;
	}
}

enum MHD_Result reply_with_error(struct MHD_Connection *connection, unsigned status,
				 const char *message)
{
	OP_AUTO(op_buffer_free) struct op_buffer body = { 0 };
	const char *accepted = MHD_lookup_connection_value(connection, MHD_HEADER_KIND, "Accept");

	if (!accepted || !strstr(accepted, "text/html")) {
		op_text_add(&body, message, OP_TEXT_TERMINAL);
		op_buffer_printf(&body, "\n");
		return send_response(connection, status, "text/plain; charset=utf-8",
				     response_of(&body));
	}
	op_buffer_printf(
		&body,
		"<!DOCTYPE html>\n<html lang=\"en\"><title>Opsight</title>\n"
		"<meta name=\"color-scheme\" content=\"light dark\">\n"
		"<body style=\"font: 16px/1.5 system-ui; max-width: 40em; margin: 4em auto\">\n"
		"<h1>No profile</h1>\n<p>");
	op_text_add(&body, message, OP_TEXT_XML);
	op_buffer_printf(&body,
			 ".\n<p>Show <a href=\"?\">the latest</a>, or the last "
			 "<a href=\"?since=5m\">five minutes</a>, "
			 "<a href=\"?since=1h\">hour</a> or <a href=\"?since=1d\">day</a>.\n");
	return send_response(connection, status, HTML, response_of(&body));
}
