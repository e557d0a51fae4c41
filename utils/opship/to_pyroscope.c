/* A request to Pyroscope's push API for each event of each slice, since the series of one request
 * could fail separately. */
#include <ctype.h>
#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "utils/fleet/rows.h"
#include "utils/format/pprof.h"
#include "utils/opship/destination.h"

#define PUSH_PATH "push.v1.PusherService/Push"
#define SERVICE_LABEL "service_name"
#define TIMEOUT (30 * OP_SECOND)
#define LONGEST_AGE OP_HOUR

/* Its default limits, with room to spare within a burst of 2 MB. */
enum { MOST_SAMPLES = 16000, MOST_BYTES = 1500 * 1000, LONGEST_REPLY = 1 << 20 };

/* Field numbers in push.v1. */
enum { REQUEST_SERIES = 1 };
enum { SERIES_LABEL = 1, SERIES_SAMPLE = 2 };
enum { LABEL_NAME = 1, LABEL_VALUE = 2 };
enum { SAMPLE_PROFILE = 1, SAMPLE_ID = 2 };

static void add_field(struct op_buffer *message, unsigned number, const void *data, size_t size)
{
	rows_add_varint(message, number << 3 | 2);
	rows_add_varint(message, size);
	op_buffer_add(message, data, size);
}

static void add_message(struct op_buffer *outer, unsigned number, const struct op_buffer *inner)
{
	outer->failed |= inner->failed;
	add_field(outer, number, inner->data, inner->size);
}

static void add_label(struct op_buffer *series, const char *name, const char *value)
{
	OP_AUTO(op_buffer_free) struct op_buffer label = { 0 };

	add_field(&label, LABEL_NAME, name, strcspn(name, "="));
	add_field(&label, LABEL_VALUE, value, strlen(value));
	add_message(series, SERIES_LABEL, &label);
}

static void add_labels(struct op_buffer *series, const struct settings *settings,
		       struct odb_event event)
{
	bool is_cpu =
		(event.flags & (ODB_EVENT_IS_TIME | ODB_EVENT_IS_WAIT | ODB_EVENT_IS_CALLS)) ==
		ODB_EVENT_IS_TIME;
	bool has_service = false;

	for (char *next = event.name; *next; next++)
		if (!isalpha((unsigned char)*next) &&
		    (next == event.name || !isdigit((unsigned char)*next)))
			*next = '_';
	add_label(series, "__name__", is_cpu ? "process_cpu" : event.name);
	add_label(series, "host", settings->host);
	for (struct op_cursor rest = op_cursor_over(settings->labels.data, settings->labels.size);
	     rest.left;) {
		const char *label = op_cursor_string(&rest);

		has_service |= !strncmp(label, SERVICE_LABEL "=", sizeof(SERVICE_LABEL));
		add_label(series, label, strchr(label, '=') + 1);
	}
	if (!has_service)
		add_label(series, SERVICE_LABEL, PACKAGE);
}

/* A UUID of version 8, whose bits are the sender's to choose. */
static void add_id(struct op_buffer *sample, uint64_t slice, uint32_t counter, const char *host)
{
	uint64_t low = op_hash_mix(slice, counter);
	char text[48];

	for (; *host; host++)
		low = op_hash_mix(low, (unsigned char)*host);
	snprintf(text, sizeof(text), "%08x-%04x-8%03x-8%03x-%012" PRIx64, (unsigned)(slice >> 32),
		 (unsigned)(slice >> 16) & 0xffff, (unsigned)slice & 0xfff, (unsigned)low & 0xfff,
		 low >> 16);
	add_field(sample, SAMPLE_ID, text, strlen(text));
}

OP_DEFINE_CLEANUP(struct namer, namer_destroy)

static int pack_slice(const struct settings *settings, const struct batch *batch,
		      const struct batch_slice *slice, struct cursor *cursor)
{
	struct spec everything = { 0 };
	OP_AUTO(profile_free)
	struct profile profile = { .query = { &everything, .with_callers = true },
				   .named = &batch->names };
	OP_AUTO(namer_destroyp) struct namer *namer = NULL;
	/* Each combination of values is a series there, so processes are left out. */
	struct pprof_options options = {
		.labels = { { group_key_named("app"), group_key_named("unit"),
			      group_key_named("container") },
			    3 },
		.is_gzipped = true,
		.most_samples = MOST_SAMPLES,
		.most_bytes = MOST_BYTES,
	};
	struct op_error ignored;
	int err = profile_add(&profile, &slice->samples);

	if (err || (err = profile_finish(&profile, &ignored)) ||
	    (err = namer_create(&profile, NAMES_BRIEF, (struct op_warner){ 0 }, &namer)))
		return err == -ENODATA ? 0 : err;
	for (; options.counter < profile.events.count; options.counter++) {
		OP_AUTO(op_buffer_free) struct op_buffer pprof = { 0 };
		OP_AUTO(op_buffer_free) struct op_buffer sample = { 0 };
		OP_AUTO(op_buffer_free) struct op_buffer series = { 0 };
		OP_AUTO(op_buffer_free) struct op_buffer request = { 0 };

		if (!profile.events.items[options.counter].samples)
			continue;
		if ((err = pprof_encode(&pprof, &profile, namer, &options)))
			return err;
		add_message(&sample, SAMPLE_PROFILE, &pprof);
		add_id(&sample, slice->id, options.counter, settings->host);
		add_labels(&series, settings, profile.sum.counters.items[options.counter].event);
		add_message(&series, SERIES_SAMPLE, &sample);
		add_message(&request, REQUEST_SERIES, &series);
		if (request.failed)
			return -ENOMEM;
		cursor_add_parcel(cursor,
				  (struct parcel){ slice->samples.info.wall_start,
						   op_cursor_over(request.data, request.size) });
	}
	return 0;
}

static int pack(const struct settings *settings, const struct batch *batch, struct cursor *cursor)
{
	int err = 0;

	for (size_t i = 0; !err && i < batch->slices.count; i++)
		err = pack_slice(settings, batch, &batch->slices.items[i], cursor);
	return err;
}

static enum delivery judge_status(long status)
{
	switch (status) {
	case 200:
		return DELIVERED;
	case 400:
	case 413:
	case 422:
		return DELIVERY_GIVEN_UP;
	default:
		return DELIVERY_FAILED;
	}
}

/* A parcel's tag is the time of its profile. */
static enum delivery push(const struct settings *settings, struct http *http, struct parcel parcel,
			  struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer tenant = { 0 };
	OP_AUTO(http_reply_free) struct http_reply reply = { 0 };

	if (parcel.tag + LONGEST_AGE < op_clock(CLOCK_REALTIME))
		return op_fail(error, DELIVERY_GIVEN_UP, "its samples are more than an hour old");
	if (settings->tenant)
		op_buffer_printf(&tenant, "X-Scope-OrgID: %s", settings->tenant);

	const char *headers[] = { "Content-Type: application/proto", "Connect-Protocol-Version: 1",
				  settings->tenant ? op_buffer_text(&tenant) : NULL, NULL };
	struct http_request request = { PUSH_PATH,	  headers, parcel.body.next,
					parcel.body.left, TIMEOUT, LONGEST_REPLY };

	if (tenant.failed)
		return op_fail(error, DELIVERY_FAILED, "out of memory");
	if (http_post(http, &request, &reply, error) && !reply.status) {
		if (!reply.was_sent)
			return DELIVERY_FAILED;
		op_error_prefix(error, "it may have arrived");
		return DELIVERY_GIVEN_UP;
	}
	http_explain(http, &reply, op_buffer_text(&reply.body), error);
	return judge_status(reply.status);
}

const struct destination to_pyroscope = {
	.name = "pyroscope",
	.missing = PPROF_MISSING,
	.longest_age = LONGEST_AGE,
	.pack = pack,
	.send = push,
};
