#include "utils/opship/courier.h"

#include <malloc.h>

#include "libdb/odb_fence.h"
#include "libdb/odb_store.h"
#include "libop/base/cleanup.h"

enum { MOST_TOLD = 1000 };

static int load(struct courier *courier, struct op_error *error)
{
	int err = courier->is_loaded ? 0 : cursor_load(&courier->cursor, error);

	if (err)
		op_error_prefix(error, "%s/" ODB_SAMPLES_DIR "/" ODB_FOLLOWERS_DIR,
				courier->store->path);
	courier->is_loaded = !err;
	return err;
}

int courier_open(struct courier *courier, const struct http_server *server, struct op_warner warner,
		 struct op_error *error)
{
	courier->warner = warner;
	courier->cursor =
		(struct cursor){ courier->store->state_fd, .name = courier->destination->name };
	if (courier->destination->missing)
		return op_fail(error, -ENOTSUP, "%s", courier->destination->missing);

	int err = http_open(server, warner, &courier->http, error);

	return err ? err : load(courier, error);
}

void courier_close(struct courier *courier)
{
	http_close(courier->http);
	cursor_free(&courier->cursor);
	op_pool_free(&courier->told);
}

static void warn(void *context, const char *message)
{
	const struct courier *courier = context;

	op_warn(&courier->warner, "%s: %s", courier->destination->name, message);
}

static void warn_once(void *context, const char *message)
{
	struct courier *courier = context;

	if (op_pool_find(&courier->told, message))
		return;
	if (courier->told.count == MOST_TOLD)
		op_pool_free(&courier->told);
	op_pool_intern(&courier->told, message);
	warn(courier, message);
}

static int pack_batch(struct courier *courier, struct op_error *error)
{
	const struct destination *destination = courier->destination;
	OP_AUTO(batch_free) struct batch batch = { 0 };
	struct naming naming = { courier->store->images_fd,
				 courier->settings->without_inlined,
				 { warn_once, courier } };
	uint64_t oldest =
		destination->longest_age ? op_clock(CLOCK_REALTIME) - destination->longest_age : 0;
	int has_moved = followed_next(courier->store, &courier->cursor, oldest, &batch,
				      (struct op_warner){ warn, courier }, error);

	if (has_moved <= 0)
		return has_moved;

	int err = batch_name(&batch, &naming);

	if (err || (err = destination->pack(courier->settings, &batch, &courier->cursor)))
		return op_fail_system(error, err, "cannot pack the samples");
	err = cursor_commit(&courier->cursor, error);
	return err ? err : 1;
}

static int note_doubt(struct courier *courier, bool is_in_doubt, struct op_error *error)
{
	if (courier->destination->bears_resends)
		return 0;
	courier->cursor.progress.is_in_doubt = is_in_doubt;
	return cursor_save(&courier->cursor, error);
}

static int send_parcel(struct courier *courier, struct op_error *error)
{
	struct cursor *cursor = &courier->cursor;
	uint64_t rest;
	struct parcel parcel = cursor_next_parcel(cursor, &rest);
	enum delivery delivery = DELIVERY_GIVEN_UP;
	int err = 0;

	if (cursor->progress.is_in_doubt)
		op_error_set(error, 0,
			     "opship ended while it was under way, so it may have arrived");
	else if ((err = note_doubt(courier, true, error)))
		return err;
	else
		delivery =
			courier->destination->send(courier->settings, courier->http, parcel, error);
	if (delivery == DELIVERY_FAILED)
		return (err = note_doubt(courier, false, error)) ? err : -EIO;
	if (delivery == DELIVERY_GIVEN_UP)
		op_warn(&courier->warner, "%s: giving up a request: %s", courier->destination->name,
			error->message);
	cursor->progress.is_in_doubt = false;
	cursor->progress.unsent = rest;
	if (!rest)
		op_buffer_free(&cursor->outbox);
	err = cursor_save(cursor, error);
	return err ? err : 1;
}

int courier_step(struct courier *courier, struct op_error *error)
{
	int result = load(courier, error);

	if (!result && courier->cursor.progress.unsent) {
		result = send_parcel(courier, error);
	} else if (!result) {
		result = pack_batch(courier, error);
		/* Symbols take far more than anything else, for a moment. */
		malloc_trim(0);
	}
	if (result < 0) {
		courier->is_loaded = false;
		op_error_prefix(error, "%s", courier->destination->name);
	}
	return result;
}
