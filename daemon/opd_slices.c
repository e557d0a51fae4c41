#include "daemon/opd_slices.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "libdb/odb_session.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

/* What the keeper gets when a slice has to be sealed now. Samples queue up meanwhile. */
#define LAST_CHANCE OP_SECOND
#define SEALER_PATIENCE (30 * OP_SECOND)
#define CHECK_INTERVAL (200 * OP_MILLISECOND)

enum {
	SMALLEST_TABLE = 1 << 20,
	/* Tables count against --max-disk, and are smaller under a small one. */
	DISK_PER_TABLE = 32,
	SMALLEST_ON_DISK = 128 << 10,
	/* At each stage. More makes the recorder wait, and the queue fill. */
	MOST_SLICES_WAITING = 8,
};

/* An image that a table holds without its id. */
struct awaited {
	struct opd_image *image;
	uint32_t counter;
	uint32_t handle;
};

struct opd_slice {
	struct op_job seal;
	struct opd_slices *owner;
	int dir_fd;
	char *path;
	uint64_t sequence;
	struct odb_table *tables[ODB_MAX_COUNTERS];
	OP_ARRAY(struct awaited) awaited;
	uint64_t closed_at;
	/* When a table was first missed, or 0. */
	uint64_t missed_at;
	STAILQ_ENTRY(opd_slice) link;
	/* From the sealer. */
	int result;
	struct op_error warning;
};

int opd_slices_init(struct opd_slices *slices)
{
	STAILQ_INIT(&slices->closed);
	slices->images_remade = slices->store->images_remade;
	return op_worker_create("op-sealer", &slices->sealer);
}

static void let_go_of_tables(struct opd_slice *slice)
{
	OP_FOR_EACH (awaited, &slice->awaited)
		opd_image_release(awaited->image);
	op_array_free(&slice->awaited);
	for (size_t i = 0; i < ODB_MAX_COUNTERS; i++)
		odb_table_close(OP_TAKE(slice->tables[i]));
}

static void destroy_slice(struct opd_slice *slice)
{
	if (!slice)
		return;
	let_go_of_tables(slice);
	op_closep(&slice->dir_fd);
	free(slice->path);
	free(slice);
}

OP_DEFINE_CLEANUP(struct opd_slice, destroy_slice)

static struct opd_slice *take_closed(struct opd_slices *slices)
{
	struct opd_slice *slice = STAILQ_FIRST(&slices->closed);

	STAILQ_REMOVE_HEAD(&slices->closed, link);
	slices->closed_count--;
	return slice;
}

void opd_slices_free(struct opd_slices *slices)
{
	op_worker_destroy(slices->sealer);
	destroy_slice(slices->open);
	OP_FOR_EACH (slice, &slices->failed)
		destroy_slice(*slice);
	op_array_free(&slices->failed);
	while (slices->closed_count)
		destroy_slice(take_closed(slices));
}

static void keep_warning(void *slice, const char *message)
{
	op_error_set(&((struct opd_slice *)slice)->warning, 0, "%s", message);
}

static void run_seal(struct op_job *job)
{
	struct opd_slice *slice = (struct opd_slice *)job;
	struct odb_session session = { slice->dir_fd, slice->path, { keep_warning, slice } };

	slice->result = odb_session_seal(&session, slice->sequence);
}

static void finish_seal(struct op_job *job)
{
	struct opd_slice *slice = (struct opd_slice *)job;
	struct opd_slices *slices = slice->owner;

	if (slice->warning.message[0])
		opd_log_warn(slices->log, "%s", slice->warning.message);
	if (slice->result)
		opd_log_warn(slices->log,
			     "cannot seal slice %" PRIu64
			     " in %s: %s; its samples can still be read",
			     slice->sequence, slice->path, strerror(-slice->result));
	else
		OPD_TRACE(slices->log, OP_VERBOSE_MISC, "misc: sealed slice %" PRIu64,
			  slice->sequence);
	slices->may_retry = !slice->result;
	if (!slice->result || slices->failed.count == MOST_SLICES_WAITING ||
	    !op_array_push(&slices->failed, slice))
		destroy_slice(slice);
}

static size_t largest_table(const struct opd_slices *slices)
{
	size_t size = slices->largest_table;

	while (slices->max_disk && size > SMALLEST_ON_DISK &&
	       size * slices->counter_count > slices->max_disk / DISK_PER_TABLE)
		size /= 2;
	return size;
}

static int create_tables(struct opd_slices *slices, struct opd_slice *slice)
{
	struct odb_info info = slices->machine;

	info.store = slices->store->id;
	info.first_sequence = info.last_sequence = slice->sequence;
	info.start = slices->start;
	info.wall_start = slices->start + opd_slices_wall_offset(slices);
	for (uint32_t i = 0; i < slices->counter_count; i++) {
		struct opd_counter *counter = &slices->counters[i];
		struct odb_table_spec spec = { &info, &counter->event, slices->fixed_table_size };

		if (!spec.size)
			spec.size = MIN(MAX(counter->table_size, SMALLEST_TABLE),
					largest_table(slices));
		counter->table_size = spec.size;

		int err = odb_table_create(slice->dir_fd, odb_live_name(slice->sequence, i).text,
					   &spec, &slice->tables[i]);

		if (err) {
			counter->table_size = 0;
			while (i--)
				unlinkat(slice->dir_fd, odb_live_name(slice->sequence, i).text, 0);
			return err;
		}
	}
	return 0;
}

static bool has_lost_images(const struct opd_slices *slices)
{
	return slices->images_remade != slices->store->images_remade;
}

int opd_slices_open(struct opd_slices *slices, uint64_t time, struct op_error *error)
{
	OP_AUTO(destroy_slicep) struct opd_slice *slice = malloc(sizeof(*slice));

	if (!slice)
		return op_fail_memory(error);
	*slice = (struct opd_slice){
		.seal = { .run = run_seal, .finish = finish_seal },
		.owner = slices,
		.dir_fd = odb_store_open_current(slices->store, error),
		.path = strdup(slices->store->current_path),
		.sequence = odb_store_take_sequence(slices->store),
	};
	slices->start = time;
	if (slice->dir_fd < 0)
		return slice->dir_fd;

	int err =
		has_lost_images(slices) ? opd_keeper_start_over(slices->keeper, slices->store) : 0;

	if (!err) {
		slices->images_remade = slices->store->images_remade;
		err = slice->path ? create_tables(slices, slice) : -ENOMEM;
	}
	if (err)
		return op_fail_system(error, err, "cannot create a sample file in %s",
				      slices->store->current_path);
	for (size_t i = 0; i < slices->counter_count; i++)
		slices->counters[i].table = slice->tables[i];
	slices->open = OP_TAKE(slice);
	return 0;
}

/* Hand the unsettled images to the keeper, and note where their ids will have to go. */
static void request_keeping(struct opd_slices *slices)
{
	for (struct opd_image *image; (image = SLIST_FIRST(&slices->unsettled));) {
		SLIST_REMOVE_HEAD(&slices->unsettled, unsettled_link);
		image->is_unsettled = false;
		if (!image->unsampled_until)
			image->unsampled_until = MAX(slices->polled_at, 1);
		if (image->keeping == OPD_UNKEPT)
			opd_keeper_request(slices->keeper, image);
		for (uint32_t i = 0; i < slices->counter_count; i++)
			if (image->handles[i] &&
			    op_array_push(&slices->open->awaited,
					  (struct awaited){ image, i, image->handles[i] }))
				opd_image_hold(image);
		opd_image_release(image);
	}
}

static void write_ids(struct opd_slice *slice)
{
	size_t left = 0;

	OP_FOR_EACH (awaited, &slice->awaited) {
		if (awaited->image->keeping == OPD_BEING_KEPT) {
			slice->awaited.items[left++] = *awaited;
			continue;
		}
		if (op_id_is_set(awaited->image->stored.id))
			odb_table_identify(slice->tables[awaited->counter], awaited->handle,
					   awaited->image->stored.id);
		opd_image_release(awaited->image);
	}
	slice->awaited.count = left;
}

bool opd_slices_identify(struct opd_slices *slices, uint64_t timeout)
{
	struct opd_slice *slice;

	request_keeping(slices);

	bool is_done = opd_keeper_poll(slices->keeper, timeout);

	if (slices->open)
		write_ids(slices->open);
	STAILQ_FOREACH (slice, &slices->closed, link)
		write_ids(slice);
	return is_done;
}

static void move_along(struct opd_slices *slices, bool seals_all)
{
	opd_slices_identify(slices, seals_all && slices->closed_count ? LAST_CHANCE : 0);
	for (struct opd_slice *slice; (slice = STAILQ_FIRST(&slices->closed));) {
		if (slice->awaited.count && !seals_all &&
		    op_now() < slice->closed_at + OPD_KEEPER_PATIENCE)
			break;
		take_closed(slices);
		let_go_of_tables(slice);
		op_worker_wait(slices->sealer, MOST_SLICES_WAITING, SEALER_PATIENCE);
		op_worker_submit(slices->sealer, &slice->seal);
	}
	op_worker_collect(slices->sealer);
	while ((slices->may_retry || seals_all) && slices->failed.count)
		op_worker_submit(slices->sealer,
				 &slices->failed.items[--slices->failed.count]->seal);
}

static void sync_tables(struct opd_slices *slices, uint64_t time)
{
	for (size_t i = 0; slices->open && i < slices->counter_count; i++) {
		struct odb_stats *stats = &slices->counters[i].stats;

		if (slices->is_slowed)
			stats->of[ODB_SLOWED_SAMPLES] = stats->of[ODB_STORED];
		odb_table_sync(slices->counters[i].table, MAX(time, slices->start), stats);
	}
}

/* Room for three times the last slice, so that a table rarely fills. */
static size_t next_table_size(const struct opd_slices *slices, size_t bytes_used)
{
	size_t size = SMALLEST_TABLE;

	while (size < slices->largest_table && size < 3 * bytes_used)
		size *= 2;
	return size;
}

static int check_table(const struct opd_slice *slice, uint32_t counter)
{
	return odb_table_check(slice->tables[counter], slice->dir_fd,
			       odb_live_name(slice->sequence, counter).text);
}

static int check_tables(const struct opd_slices *slices)
{
	int err = 0;

	for (uint32_t i = 0; i < slices->counter_count && !err; i++)
		err = check_table(slices->open, i);
	return err;
}

bool opd_slices_is_broken(struct opd_slices *slices)
{
	struct opd_slice *slice = slices->open;
	uint64_t now = op_now();

	if (slice && has_lost_images(slices))
		return true;
	if (!slice || now < slices->checked_at + CHECK_INTERVAL)
		return false;
	slices->checked_at = now;

	int err = check_tables(slices);

	if (err != -ENOENT)
		return err;
	if (!slice->missed_at)
		slice->missed_at = now;
	return now >= slice->missed_at + ODB_REMOVAL_GRACE;
}

/* What readers will find in a broken table's file. One that is damaged goes, so that is nothing. */
static struct odb_stats salvage(const struct opd_slice *slice, uint32_t counter)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	struct odb_name name = odb_live_name(slice->sequence, counter);
	struct op_error ignored;

	if (!odb_table_read(slice->dir_fd, name.text, &samples, &ignored))
		return samples.counters.items[0].stats;
	unlinkat(slice->dir_fd, name.text, 0);
	return (struct odb_stats){ 0 };
}

/* What the table's file does not show is left for the next one, with the missing samples as lost.
 */
static void settle_stats(struct opd_slices *slices, uint32_t counter)
{
	struct odb_stats *left = &slices->counters[counter].stats;
	struct odb_stats shown =
		check_table(slices->open, counter) ? salvage(slices->open, counter) : *left;

	odb_stats_add(&slices->closed_stats, &shown);
	for (size_t i = 0; i < ODB_STAT_COUNT; i++)
		left->of[i] -= MIN(shown.of[i], left->of[i]);
	left->of[ODB_LOST_BROKEN_TABLE] += left->of[ODB_STORED];
	left->of[ODB_STORED] = left->of[ODB_SLOWED_SAMPLES] = left->of[ODB_FOLDED_SAMPLES] = 0;
}

void opd_slices_close(struct opd_slices *slices, uint64_t time)
{
	if (!slices->open)
		return;
	request_keeping(slices);
	sync_tables(slices, time);
	for (uint32_t i = 0; i < slices->counter_count; i++) {
		struct opd_counter *counter = &slices->counters[i];

		counter->table_size = next_table_size(slices, odb_table_bytes_used(counter->table));
		slices->closed_bytes += odb_table_bytes_used(counter->table);
		odb_table_retire(OP_TAKE(counter->table));
		settle_stats(slices, i);
	}
	slices->open->closed_at = op_now();
	STAILQ_INSERT_TAIL(&slices->closed, slices->open, link);
	slices->open = NULL;
	move_along(slices, ++slices->closed_count > MOST_SLICES_WAITING);
}

void opd_slices_poll(struct opd_slices *slices, uint64_t time)
{
	sync_tables(slices, time);
	move_along(slices, false);
	slices->polled_at = time;
}

bool opd_slices_seal(struct opd_slices *slices)
{
	move_along(slices, true);
	return op_worker_wait(slices->sealer, 0, SEALER_PATIENCE);
}

int opd_slices_check(const struct opd_slices *slices, struct op_error *error)
{
	const struct opd_slice *slice = slices->open;
	const char *path = slices->store->current_path;

	if (!slice)
		return op_fail(error, -EIO,
			       "samples are being lost: no sample file can be made in %s", path);

	int err = check_tables(slices);

	if (err)
		return op_fail(error, err, "samples are being lost: their file in %s %s", path,
			       err == -ENOENT ? "was removed" : "cannot be written");
	return 0;
}

struct odb_stats opd_slices_stats(const struct opd_slices *slices)
{
	struct odb_stats total = slices->closed_stats;

	for (size_t i = 0; i < slices->counter_count; i++)
		odb_stats_add(&total, &slices->counters[i].stats);
	return total;
}
