/* The replies of a fleet's server, on their way to every report. */
#include "tests/fuzz/fuzz.h"
#include "utils/fleet/load.h"
#include "utils/fleet/tables.h"

/* The wrappers get no context. An input is a byte that picks the query, and then the replies, each
 * after 2 bytes of size and without its end. */
static struct op_cursor replies;
static struct op_buffer *seed;

/* NOLINTBEGIN(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */
int __real_rows_read(struct op_buffer *reply, const struct row_reader *reader);

int __wrap_http_open(const struct http_server *server, struct op_warner warner, struct http **ret,
		     struct op_error *error)
{
	(void)server;
	(void)warner;
	(void)error;
	*ret = NULL;
	return 0;
}

void __wrap_http_explain(const struct http *http, const struct http_reply *reply, const char *text,
			 struct op_error *error)
{
	(void)http;
	(void)reply;
	op_error_set(error, 0, "%s", text);
}

static void add_end(struct op_buffer *reply)
{
	rows_add_varint(reply, strlen(ROWS_END));
	op_buffer_printf(reply, ROWS_END);
}

int __wrap_http_post(struct http *http, const struct http_request *request,
		     struct http_reply *reply, struct op_error *error)
{
	uint16_t size = op_cursor_u16(&replies);
	const void *rows = size ? op_cursor_take(&replies, size, 1) : NULL;

	(void)http;
	(void)error;
	/* Hashes and numbers are all that a statement takes from a reply. */
	for (size_t i = 0; i < request->size; i++)
		expect(((const char *)request->body)[i] >= ' ' &&
		       !strchr("\\;", ((const char *)request->body)[i]));
	reply->status = 200;
	if (rows)
		op_buffer_add(&reply->body, rows, size);
	add_end(&reply->body);
	return 0;
}

static uint64_t plausible_number(const char *sql)
{
	if (strstr(sql, "least(") || strstr(sql, "event") || strstr(sql, "leaf"))
		return 0;
	return strstr(sql, "end_ns") ? 10 * OP_SECOND : 1;
}

/* For a seed, each reply is one row that suits the question. */
int __wrap_rows_read(struct op_buffer *reply, const struct row_reader *reader)
{
	if (!seed)
		return __real_rows_read(reply, reader);
	reply->size = 0;
	rows_add_varint(reply, 1);
	for (const struct column *column = reader->columns; column->sql; column++) {
		uint64_t number = plausible_number(column->sql);

		if (column->type == COLUMN_NUMBERS || column->type == COLUMN_TEXTS)
			rows_add_varint(reply, 1);
		if (column->type == COLUMN_TEXT || column->type == COLUMN_TEXTS)
			op_buffer_printf(reply, "\x02/a");
		else
			op_buffer_add(reply,
				      column->type == COLUMN_NUMBERS ? &(uint64_t){ 1 } : &number,
				      sizeof(number));
	}
	op_buffer_add(seed, &(uint16_t){ (uint16_t)reply->size }, sizeof(uint16_t));
	op_buffer_add(seed, reply->data, reply->size);
	add_end(reply);
	return __real_rows_read(reply, reader);
}
/* NOLINTEND(bugprone-reserved-identifier,cert-dcl37-c,cert-dcl51-cpp) */

enum { WITH_CALLERS = 1, WITH_STEPS = 2, WITH_TAGS = 4, QUERIES = 8 };

static int load(unsigned choice)
{
	static const char *const tags[] = { "host:*", "cgroup:/", "comm:*", "app:*", "/*", NULL };
	OP_AUTO(spec_free) struct spec spec = { 0 };
	struct fleet fleet = { .server.url = "http://fleet" };
	struct profile profile = { .query = { &spec, .with_callers = choice & WITH_CALLERS,
					      .most_steps = choice & WITH_STEPS ? 8 : 0 } };
	struct op_error error;

	expect(!(choice & WITH_TAGS) || !spec_parse(tags, &spec, &error));

	int err = fleet_load(&fleet, &profile, &(struct group_keys){ 0 }, (struct op_warner){ 0 },
			     &error);

	if (!err)
		fuzz_print(&profile);
	profile_free(&profile);
	named_frames_free(&fleet.names);
	return err;
}

static void run_replies(struct op_cursor input)
{
	uint8_t choice;

	op_cursor_copy(&input, &choice, 1);
	replies = input;
	load(choice);
}

static void seed_replies(void)
{
	for (unsigned choice = 0; choice < QUERIES; choice++) {
		OP_AUTO(op_buffer_free) struct op_buffer input = { 0 };

		op_buffer_add(&input, &(uint8_t){ (uint8_t)choice }, 1);
		seed = &input;
		expect(!load(choice));
		seed = NULL;
		fuzz_seed(input.data, input.size);
	}
}

const struct fuzz_target fleet_targets[] = {
	{ "fleet-replies", run_replies, seed_replies },
	{ 0 },
};
