#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "libdb/odb_live.h"
#include "libdb/odb_table.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/memory.h"
#include "libop/base/text.h"

struct place {
	uint32_t context;
	uint32_t image;
};

/* A count whose node is still to be looked up. Doing that in batches overlaps the cache misses. */
struct queued_count {
	struct odb_count count;
	uint32_t caller;
};

enum { BATCH = 128 };

struct reader {
	struct odb_samples *samples;
	struct odb_counter *counter;
	void *file;
	size_t file_size;
	/* The record being read, and the end of the log. */
	uint32_t position;
	uint32_t end;
	/* For the position of each record so far: its type, and as the value its number here. */
	uint32_t *meanings;
	OP_ARRAY(struct place) places;
	struct queued_count queue[BATCH];
	struct odb_frame queued_frames[BATCH];
	size_t queued;
};

static void reader_free(struct reader *reader)
{
	if (reader->file)
		munmap(reader->file, reader->file_size);
	free(reader->meanings);
	op_array_free(&reader->places);
}

/* Turn a position into the number of the earlier record there, if that has the right type. */
static bool resolve(const struct reader *reader, enum odb_live_type type, uint32_t *reference)
{
	if (*reference >= reader->position || odb_live_type(reader->meanings[*reference]) != type)
		return false;
	*reference = odb_live_value(reader->meanings[*reference]);
	return true;
}

static int remember(struct reader *reader, enum odb_live_type type, uint32_t number)
{
	if (odb_live_type(number))
		return -ENOMEM;
	reader->meanings[reader->position] = odb_live_head(type, number);
	return 0;
}

static bool resolve_caller(const struct reader *reader, uint32_t *caller)
{
	if (*caller)
		return resolve(reader, ODB_LIVE_NODE, caller);
	*caller = ODB_NONE;
	return true;
}

static struct odb_frame frame_at(uint32_t image, uint64_t offset)
{
	return offset == ODB_TABLE_ANYWHERE
		       ? (struct odb_frame){ .image = image, .span = ODB_ANYWHERE }
		       : (struct odb_frame){ .offset = offset, .image = image };
}

static int read_node(struct reader *reader, const struct odb_live_node *record)
{
	struct odb_frame frame = frame_at(odb_live_value(record->head), record->offset);
	uint32_t caller = record->caller;
	uint32_t node;

	if (!resolve(reader, ODB_LIVE_IMAGE, &frame.image) || !resolve_caller(reader, &caller))
		return -EBADMSG;
	/* A trait can have any value. */
	if (frame.span && odb_image_is_trait(&reader->samples->images.items[frame.image]))
		frame = (struct odb_frame){ .offset = record->offset, .image = frame.image };

	int err = odb_samples_node(reader->samples, caller, frame, &node);

	return err ? err : remember(reader, ODB_LIVE_NODE, node);
}

static int add_queued(struct reader *reader)
{
	odb_samples_expect(reader->samples, reader->queued_frames, reader->queued);
	for (size_t i = 0; i < reader->queued; i++) {
		struct queued_count *next = &reader->queue[i];

		if (odb_samples_node(reader->samples, next->caller, reader->queued_frames[i],
				     &next->count.node) ||
		    !op_array_push(&reader->counter->counts[ODB_STACKS], next->count))
			return -ENOMEM;
		reader->counter->stats.of[ODB_STORED] += next->count.samples;
	}
	reader->queued = 0;
	return 0;
}

static int read_count(struct reader *reader, const struct odb_live_count *record)
{
	struct queued_count *next = &reader->queue[reader->queued];
	uint32_t place = odb_live_value(record->key.head);

	next->caller = record->key.caller;
	if (!resolve(reader, ODB_LIVE_PLACE, &place) || place >= reader->places.count ||
	    !resolve_caller(reader, &next->caller))
		return -EBADMSG;
	next->count.context = reader->places.items[place].context;
	next->count.samples = __atomic_load_n(&record->samples, __ATOMIC_ACQUIRE);
	next->count.weight = __atomic_load_n(&record->weight, __ATOMIC_RELAXED);
	reader->queued_frames[reader->queued] =
		frame_at(reader->places.items[place].image, record->key.offset);
	/* After a power loss, the second half of a record may be on a page that was not written. */
	reader->queued += next->count.samples > 0;
	return reader->queued == BATCH ? add_queued(reader) : 0;
}

static int read_calls(struct reader *reader, const struct odb_live_calls *record, size_t size)
{
	if (size < sizeof(*record))
		return -EBADMSG;

	struct odb_call_row row = { 0, record->node, record->bucket, record->cost };
	struct odb_counter *counter = reader->counter;
	uint32_t place = record->place;

	if (!resolve(reader, ODB_LIVE_PLACE, &place) || place >= reader->places.count ||
	    !resolve(reader, ODB_LIVE_NODE, &row.node))
		return -EBADMSG;
	if (!row.cost.calls)
		return 0;
	row.context = reader->places.items[place].context;
	counter->stats.of[ODB_STORED] += row.cost.calls;

	struct odb_count count = { row.context, row.node, row.cost.calls, row.cost.self };

	return op_array_push(&counter->calls, row) &&
			       op_array_push(&counter->counts[ODB_STACKS], count)
		       ? 0
		       : -ENOMEM;
}

static int read_detail(struct reader *reader, const struct odb_live_detail *record, size_t size)
{
	if (size < sizeof(*record))
		return -EBADMSG;

	struct odb_count count = { .node = record->node };
	uint32_t place = record->place;

	if (!resolve(reader, ODB_LIVE_PLACE, &place) || place >= reader->places.count ||
	    !resolve(reader, ODB_LIVE_NODE, &count.node))
		return -EBADMSG;
	count.context = reader->places.items[place].context;
	count.samples = __atomic_load_n(&record->samples, __ATOMIC_ACQUIRE);
	count.weight = __atomic_load_n(&record->weight, __ATOMIC_RELAXED);
	return count.samples ? odb_counts_add(&reader->counter->counts[ODB_DETAILS], count) : 0;
}

static int read_image(struct reader *reader, const struct odb_live_image *record, size_t size)
{
	if (size <= sizeof(*record) || !memchr(record->name, '\0', size - sizeof(*record)))
		return -EBADMSG;

	struct odb_image image = {
		.name = record->name,
		.hash_seed = record->hash_seed,
		.start = record->start,
		.size = record->size,
		.kind = record->kind,
		.tgid = record->tgid,
	};
	uint32_t number;

	if (__atomic_load_n(&record->has_id, __ATOMIC_ACQUIRE))
		image.id = record->id;

	int err = odb_samples_image(reader->samples, image, &number);

	return err ? err : remember(reader, ODB_LIVE_IMAGE, number);
}

static int read_labels(struct reader *reader, const struct odb_live_labels *record, size_t size)
{
	struct op_cursor cursor = op_cursor_over(record->texts, size - sizeof(*record));
	struct odb_labels labels = { .cgroup = op_cursor_string(&cursor) };
	uint32_t number;

	labels.cmdline = op_cursor_string(&cursor);
	if (cursor.failed)
		return -EBADMSG;

	int err = odb_samples_labels(reader->samples, labels, &number);

	return err ? err : remember(reader, ODB_LIVE_LABELS, number);
}

static int read_place(struct reader *reader, const struct odb_live_place *record, size_t size)
{
	if (size < sizeof(*record))
		return -EBADMSG;

	struct odb_context context = record->context;
	struct place place = { .image = record->image };

	op_text_fill(context.comm, sizeof(context.comm), context.comm);
	if (!resolve(reader, ODB_LIVE_IMAGE, &place.image) ||
	    !resolve(reader, ODB_LIVE_IMAGE, &context.application) ||
	    (context.labels && !resolve(reader, ODB_LIVE_LABELS, &context.labels)))
		return -EBADMSG;
	if (odb_samples_context(reader->samples, &context, &place.context) ||
	    !op_array_push(&reader->places, place))
		return -ENOMEM;
	return remember(reader, ODB_LIVE_PLACE, (uint32_t)reader->places.count - 1);
}

static int read_record(struct reader *reader)
{
	const void *record = (const char *)reader->file + (size_t)reader->position * ODB_UNIT;
	uint32_t head = *(const uint32_t *)record;
	uint32_t type = odb_live_type(head);
	uint32_t units = type == ODB_LIVE_COUNT	 ? 2
			 : type == ODB_LIVE_NODE ? 1
						 : odb_live_value(head);
	int err = 0;

	if (!type || !units || units > reader->end - reader->position)
		return -EBADMSG;
	if (type == ODB_LIVE_COUNT)
		err = read_count(reader, record);
	else if (type == ODB_LIVE_NODE)
		err = read_node(reader, record);
	else if (type == ODB_LIVE_IMAGE)
		err = read_image(reader, record, (size_t)units * ODB_UNIT);
	else if (type == ODB_LIVE_PLACE)
		err = read_place(reader, record, (size_t)units * ODB_UNIT);
	else if (type == ODB_LIVE_LABELS)
		err = read_labels(reader, record, (size_t)units * ODB_UNIT);
	else if (type == ODB_LIVE_CALLS)
		err = read_calls(reader, record, (size_t)units * ODB_UNIT);
	else if (type == ODB_LIVE_DETAIL)
		err = read_detail(reader, record, (size_t)units * ODB_UNIT);
	reader->position += units;
	return err;
}

static int map_table(struct reader *reader, int dir_fd, const char *name, struct op_error *error)
{
	OP_AUTO(op_closep) int fd = op_open_regular(dir_fd, name);
	struct stat status;

	if (fd == -EINVAL)
		return op_fail(error, -EBADMSG, "it is not a regular file");
	if (fd < 0 || fstat(fd, &status) < 0)
		return op_fail_system(error, fd < 0 ? fd : op_errno(), "it cannot be read");
	if (!status.st_size)
		return op_fail(error, -EBADMSG, "it is cut short");
	reader->file_size = MIN((size_t)status.st_size, ODB_LARGEST_TABLE);

	void *file = mmap(NULL, reader->file_size, PROT_READ, MAP_SHARED, fd, 0);

	if (file == MAP_FAILED)
		return op_fail_system(error, op_errno(), "it cannot be mapped");
	reader->file = file;
	return 0;
}

static int read_header(struct reader *reader, struct op_error *error)
{
	const struct odb_live_header *header = reader->file;
	struct op_cursor start = op_cursor_over(header, reader->file_size);
	struct odb_samples *samples = reader->samples;
	int err = odb_file_check_start(&start, ODB_LIVE_MAGIC, error);

	if (err)
		return err;
	if (reader->file_size < sizeof(*header))
		return op_fail(error, -EBADMSG, "it is cut short");
	if (header->checksum != odb_live_checksum(header))
		return op_fail(error, -EBADMSG, "it is damaged (wrong checksum)");

	struct odb_counter counter = { .event = header->event };
	struct odb_info *info = &samples->info;

	*info = header->info;
	info->end = MAX(__atomic_load_n(&header->end, __ATOMIC_ACQUIRE), info->start);
	info->wall_end = info->wall_start + (info->end - info->start);
	op_text_fill(info->cpu_model, sizeof(info->cpu_model), info->cpu_model);
	op_text_fill(counter.event.name, sizeof(counter.event.name), counter.event.name);
	for (size_t i = ODB_FILTERED; i < ODB_STAT_COUNT; i++)
		counter.stats.of[i] = __atomic_load_n(&header->stats.of[i], __ATOMIC_RELAXED);
	if (!op_array_push(&samples->counters, counter))
		return op_fail_memory(error);
	reader->counter = &samples->counters.items[samples->counters.count - 1];
	return 0;
}

int odb_table_read(int dir_fd, const char *name, struct odb_samples *samples,
		   struct op_error *error)
{
	OP_AUTO(reader_free) struct reader reader = { .samples = samples };
	int err = map_table(&reader, dir_fd, name, error);

	if (!err)
		err = read_header(&reader, error);
	if (err)
		return err;

	const struct odb_live_header *header = reader.file;
	uint64_t used = __atomic_load_n(&header->used, __ATOMIC_ACQUIRE);

	reader.position = ODB_FIRST_RECORD;
	reader.end = (uint32_t)MIN(used, reader.file_size / ODB_UNIT);
	reader.meanings = op_table_alloc(reader.end + 1, sizeof(*reader.meanings));
	if (!reader.meanings ||
	    !op_array_reserve(&reader.counter->counts[ODB_STACKS], reader.end / 2))
		return op_fail_memory(error);
	while (!err && reader.position < reader.end)
		err = read_record(&reader);
	if (err == -ENOMEM || add_queued(&reader))
		return op_fail_memory(error);

	/* The header's own totals lag behind the counts. */
	struct odb_stats *stats = &reader.counter->stats;

	stats->of[ODB_RECEIVED] =
		stats->of[ODB_STORED] + stats->of[ODB_FILTERED] + odb_stats_lost(stats);
	if (used > reader.end)
		return op_fail(error, -EBADMSG, "it is cut short");
	if (err || used < ODB_FIRST_RECORD)
		return op_fail(error, -EBADMSG, "it is damaged");
	return 0;
}
