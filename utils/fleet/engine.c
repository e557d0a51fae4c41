#include "utils/fleet/engine.h"

#include "libop/base/cleanup.h"

#define INSERT_TIMEOUT OP_MINUTE
#define SELECT_TIMEOUT (11 * OP_MINUTE)

/* A server's own settings could have it cut a result short, and say nothing. */
#define SELECT_SETTINGS                                                                            \
	"wait_end_of_query=1&enable_http_compression=1&max_execution_time=600"                     \
	"&max_query_size=33554432&empty_result_for_aggregation_by_empty_set=0"                     \
	"&read_overflow_mode=throw&group_by_overflow_mode=throw&result_overflow_mode=throw"        \
	"&timeout_overflow_mode=throw&set_overflow_mode=throw&transfer_overflow_mode=throw"

#define TOO_MUCH "choose a shorter time, fewer hosts or fewer keys"

enum { LONGEST_ROWS = 1 << 30, LONGEST_COMPLAINT = 1 << 20 };

/* ClickHouse's codes. */
enum {
	UNKNOWN_TABLE = 60,
	UNKNOWN_DATABASE = 81,
	TOO_MANY_ROWS = 158,
	TIMEOUT_EXCEEDED = 159,
	SOCKET_TIMEOUT = 209,
	NETWORK_ERROR = 210,
	MEMORY_LIMIT_EXCEEDED = 241,
	ALL_CONNECTION_TRIES_FAILED = 279,
};

static const char *find_complaint(struct op_buffer *body)
{
	const char *text = op_buffer_text(body);

	return body->failed ? NULL : memmem(text, body->size, "Code: ", strlen("Code: "));
}

static int explain(const struct engine *engine, struct http_reply *reply, struct op_error *error)
{
	const char *complaint = find_complaint(&reply->body);
	long code = complaint ? strtol(complaint + strlen("Code: "), NULL, 10) : 0;

	http_explain(engine->http, reply,
		     complaint		    ? complaint
		     : reply->status == 200 ? "the reply is cut short, or is not ClickHouse's"
					    : op_buffer_text(&reply->body),
		     error);
	switch (code) {
	case SOCKET_TIMEOUT:
	case NETWORK_ERROR:
	case ALL_CONNECTION_TRIES_FAILED:
		op_error_prefix(error, "a shard cannot be reached");
		return -EHOSTUNREACH;
	case UNKNOWN_TABLE:
	case UNKNOWN_DATABASE:
		op_error_prefix(error, "the tables are missing (opship --schema prints them)");
		return -ENOENT;
	case TOO_MANY_ROWS:
	case TIMEOUT_EXCEEDED:
	case MEMORY_LIMIT_EXCEEDED:
		op_error_prefix(error, "that is too much at once; " TOO_MUCH);
		return -E2BIG;
	default:
		return -EIO;
	}
}

static void write_select(struct op_buffer *sql, const char *table, const char *rest,
			 const struct row_reader *reader)
{
	const struct column *columns = reader->columns;
	const char *before = " GROUP BY ";

	op_buffer_printf(sql, "SELECT groupArray(tuple(");
	for (size_t i = 0; columns[i].sql; i++)
		op_buffer_printf(sql,
				 columns[i].type == COLUMN_NUMBER ? "%stoUInt64(c%zu)" : "%sc%zu",
				 i ? ", " : "", i);
	op_buffer_printf(sql, ")), '" ROWS_END "' FROM (SELECT ");
	for (size_t i = 0; columns[i].sql; i++)
		op_buffer_printf(sql, "%s%s AS c%zu", i ? ", " : "", columns[i].sql, i);
	op_buffer_printf(sql, " FROM %s %s", table, rest);
	for (size_t i = 0; columns[i].sql; i++) {
		if (columns[i].is_aggregate)
			continue;
		op_buffer_printf(sql, "%sc%zu", before, i);
		before = ", ";
	}
	op_buffer_printf(sql, " LIMIT %zu) FORMAT RowBinary", reader->most_rows + 1);
}

int engine_select(const struct engine *engine, const char *table, const char *rest,
		  const struct row_reader *reader, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer sql = { 0 };
	OP_AUTO(http_reply_free) struct http_reply reply = { 0 };

	op_buffer_printf(&path, "?" SELECT_SETTINGS "&skip_unavailable_shards=%d",
			 engine->skips_shards);
	op_buffer_printf(&path, "&max_rows_to_group_by=%zu", reader->most_rows);
	write_select(&sql, table, rest, reader);

	struct http_request request = { op_buffer_text(&path),
					(const char *[]){ "Content-Type: text/plain", NULL },
					sql.data,
					sql.size,
					SELECT_TIMEOUT,
					LONGEST_ROWS };
	int err = path.failed || sql.failed ? op_fail_memory(error)
					    : http_post(engine->http, &request, &reply, error);

	if (err)
		return err;
	err = reply.status == 200 ? rows_read(&reply.body, reader) : -EBADMSG;
	if (err == -E2BIG)
		return op_fail(error, err, "the answer has more than %zu rows; " TOO_MUCH,
			       reader->most_rows);
	return err == -EBADMSG ? explain(engine, &reply, error) : err ? op_fail_memory(error) : 0;
}

int engine_insert(const struct engine *engine, const struct fleet_table *table,
		  struct op_cursor rows, struct op_error *error)
{
	static const char *const headers[] = { "Content-Type: application/octet-stream",
					       "Content-Encoding: gzip", NULL };
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };
	OP_AUTO(http_reply_free) struct http_reply reply = { 0 };

	/* By default the rows would go into a queue, and nobody would hear of a shard's outage. */
	op_buffer_printf(&path, "?insert_distributed_sync=1&query=INSERT%%20INTO%%20%s",
			 table->name);
	for (const struct column *column = table->columns; column->sql; column++)
		op_buffer_printf(&path, "%c%s", column == table->columns ? '(' : ',', column->sql);
	op_buffer_printf(&path, ")%%20FORMAT%%20RowBinary");

	struct http_request request = {
		op_buffer_text(&path), headers,		 rows.next, rows.left,
		INSERT_TIMEOUT,	       LONGEST_COMPLAINT
	};
	int err = path.failed ? op_fail_memory(error)
			      : http_post(engine->http, &request, &reply, error);

	return !err && (reply.status != 200 || reply.body.size) ? explain(engine, &reply, error)
								: err;
}
