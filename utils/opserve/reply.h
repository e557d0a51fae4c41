/* Responses, with the headers that all of them have. Each ends its connection. */
#pragma once

#include <microhttpd.h>

#include "libop/base/buffer.h"
#include "utils/opserve/question.h"

/** Send what a route gives, from a buffer or from a file that this takes over. */
enum MHD_Result reply_with_bytes(struct MHD_Connection *connection, enum route route,
				 const struct op_buffer *bytes);
enum MHD_Result reply_with_file(struct MHD_Connection *connection, enum route route, int fd);

/** The status for a function's -errno. */
unsigned reply_status_of(int err);

/** As text; for a browser, as a page that leads on to other ranges. */
enum MHD_Result reply_with_error(struct MHD_Connection *connection, unsigned status,
				 const char *message);
