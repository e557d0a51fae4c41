/* A batch as one insert into each of the tables in opsight.sql. */
#include <xxhash.h>
#define ZLIB_CONST
#include <zlib.h>

#include "libop/base/cleanup.h"
#include "utils/fleet/engine.h"
#include "utils/opship/destination.h"

/* In the order of sending, so that a reader never finds samples without their names. */
enum { FRAMES, SLICES, SAMPLES, TABLES };

enum { GZIP_WINDOW = MAX_WBITS + 16, GZIP_LEVEL = 4, GZIP_MEMORY = 8 };

static const struct fleet_table *const tables[TABLES] = { &fleet_frames, &fleet_slices,
							  &fleet_samples };

struct packer {
	const struct settings *settings;
	struct op_buffer rows[TABLES];
	/* By named frame: one more than the day for which it was last added, or 0. */
	uint64_t *days;
	OP_ARRAY(uint64_t) stack;

	/* The slice at hand, and what all its rows share. */
	const struct batch_slice *slice;
	uint64_t events;
	uint64_t rows_added;
};

static void packer_free(struct packer *packer)
{
	for (size_t i = 0; i < TABLES; i++)
		op_buffer_free(&packer->rows[i]);
	free(packer->days);
	op_array_free(&packer->stack);
}

static struct fleet_key next_key(struct packer *packer, enum fleet_kind kind,
				 const struct odb_info *time, size_t counter)
{
	uint64_t end = time->wall_end < time->wall_start ? time->wall_start : time->wall_end;

	return (struct fleet_key){
		.kind = kind,
		.is_long = end - time->wall_start > FLEET_LONG,
		.minute = time->wall_start / OP_MINUTE * (OP_MINUTE / OP_SECOND),
		.host = packer->settings->host,
		.slice = packer->slice->id,
		.row = packer->rows_added++,
		.start_ns = time->wall_start,
		.end_ns = end,
		.event = packer->events | counter,
	};
}

static void add_frames(struct packer *packer)
{
	uint64_t day = packer->slice->samples.info.wall_start / OP_DAY;

	OP_FOR_EACH (each, &packer->slice->names) {
		const struct named_frame *name = *each;
		struct fleet_frame row = { day * (OP_DAY / OP_SECOND),
					   packer->settings->host,
					   name->id,
					   name->image,
					   name->image_kind,
					   name->symbol,
					   name->inlined,
					   name->flags,
					   name->cause };

		if (packer->days[name->number] != day + 1)
			rows_add(&packer->rows[FRAMES], fleet_frames.columns, &row);
		packer->days[name->number] = day + 1;
	}
}

static struct fleet_slice describe_slice(const struct packer *packer)
{
	const struct odb_samples *samples = &packer->slice->samples;
	const struct odb_info *info = &samples->info;
	const struct op_buffer *labels = &packer->settings->labels;
	struct fleet_slice row = {
		.labels = op_cursor_over(labels->data, labels->size),
		.recording = XXH3_64bits_withSeed(info->boot_id, sizeof(info->boot_id),
						  op_hash_mix(info->store.low, info->store.high)),
		.first_sequence = info->first_sequence,
		.last_sequence = info->last_sequence,
		.has_cgroups = samples->labels.count > 0,
		.cpu_count = info->cpu_count,
		.cpu_khz = info->cpu_khz,
		.cpu_model = info->cpu_model,
	};

	OP_FOR_EACH (who, &samples->contexts)
		row.separate |= who->separate;
	return row;
}

static void add_slice_rows(struct packer *packer, enum fleet_kind kind, size_t number)
{
	const struct odb_samples *samples = &packer->slice->samples;
	const struct odb_counter *counter = &samples->counters.items[number];
	struct fleet_slice row = describe_slice(packer);

	row.event_name = counter->event.name;
	row.period = counter->event.period;
	row.frequency = counter->event.frequency;
	row.unit_mask = counter->event.unit_mask;
	row.event_flags = counter->event.flags;
	row.depth = counter->event.depth;
	for (size_t i = 0; !number && i < samples->moments.count; i++) {
		struct odb_info moment = odb_moment_info(samples, i);

		row.key = next_key(packer, FLEET_MOMENT, &moment, number);
		rows_add(&packer->rows[SLICES], fleet_slices.columns, &row);
	}
	row.key = next_key(packer, kind, &samples->info, number);
	row.statistics = op_cursor_over(&counter->stats, sizeof(counter->stats));
	row.missed = number ? 0 : packer->slice->missed;
	rows_add(&packer->rows[SLICES], fleet_slices.columns, &row);
}

static int set_stack(struct packer *packer, uint32_t leaf, struct fleet_sample *row)
{
	const struct odb_node *nodes = packer->slice->samples.nodes.items;
	const struct named_frame *const *names = packer->slice->names.items;
	size_t depth = 0;

	for (uint32_t node = leaf; node != ODB_NONE; node = nodes[node].caller)
		depth++;
	if (!op_array_reserve(&packer->stack, depth))
		return -ENOMEM;
	row->image = names[nodes[leaf].frame]->image;
	row->image_kind = names[nodes[leaf].frame]->image_kind;
	row->stack = op_cursor_over(packer->stack.items, depth * sizeof(uint64_t));
	for (uint32_t node = leaf; depth; node = nodes[node].caller)
		packer->stack.items[--depth] = names[nodes[node].frame]->id;
	return 0;
}

static int add_counts(struct packer *packer, enum fleet_kind kind, size_t counter,
		      const odb_counts *counts)
{
	const struct odb_samples *samples = &packer->slice->samples;

	OP_FOR_EACH (count, counts) {
		const struct odb_context *who = &samples->contexts.items[count->context];
		const struct odb_image *program = &samples->images.items[who->application];
		struct odb_info time = kind == FLEET_MOMENT ? odb_moment_info(samples, count->node)
							    : samples->info;
		struct fleet_sample row = {
			.key = next_key(packer, kind, &time, counter),
			.app = program->name,
			.app_kind = program->kind,
			.comm = who->comm,
			.cgroup = odb_labels_of(samples, who).cgroup,
			.tgid = who->tgid,
			.tid = who->tid,
			.cpu = who->cpu,
			.separate = who->separate,
			.image = "",
			.samples = count->samples,
			.weight = count->weight,
		};

		if (kind != FLEET_MOMENT && set_stack(packer, count->node, &row))
			return -ENOMEM;
		rows_add(&packer->rows[SAMPLES], fleet_samples.columns, &row);
	}
	return 0;
}

static int add_slice(struct packer *packer, const struct batch_slice *slice)
{
	const struct odb_samples *samples = &slice->samples;
	enum fleet_kind kind = odb_is_rollup(samples) ? FLEET_ROLLUP : FLEET_SLICE;

	packer->slice = slice;
	packer->events = packer->rows_added = 0;
	OP_FOR_EACH (counter, &samples->counters)
		packer->events = XXH3_64bits_withSeed(&counter->event, sizeof(counter->event),
						      packer->events) &
				 ~FLEET_COUNTER_MASK;
	add_frames(packer);
	for (size_t i = 0; i < samples->counters.count; i++)
		add_slice_rows(packer, kind, i);
	for (size_t i = 0; i < samples->counters.count; i++) {
		const struct odb_counter *counter = &samples->counters.items[i];

		if (add_counts(packer, FLEET_MOMENT, i, &counter->totals) ||
		    add_counts(packer, kind, i, &counter->counts[ODB_STACKS]) ||
		    add_counts(packer, FLEET_LEAF, i, &counter->counts[ODB_LEAVES]))
			return -ENOMEM;
	}
	return 0;
}

static int add_compressed(struct cursor *cursor, uint64_t table, const struct op_buffer *rows)
{
	z_stream stream = { .next_in = (const Bytef *)rows->data, .avail_in = (uInt)rows->size };

	if (rows->failed || rows->size > INT32_MAX ||
	    deflateInit2(&stream, GZIP_LEVEL, Z_DEFLATED, GZIP_WINDOW, GZIP_MEMORY,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return -ENOMEM;
	stream.avail_out = (uInt)deflateBound(&stream, rows->size);

	OP_AUTO(op_freep) Bytef *packed = stream.next_out = malloc(stream.avail_out);
	bool is_done = packed && deflate(&stream, Z_FINISH) == Z_STREAM_END;

	if (is_done)
		cursor_add_parcel(
			cursor, (struct parcel){ table, op_cursor_over(packed, stream.total_out) });
	deflateEnd(&stream);
	return is_done ? 0 : -ENOMEM;
}

static int pack(const struct settings *settings, const struct batch *batch, struct cursor *cursor)
{
	OP_AUTO(packer_free)
	struct packer packer = { settings,
				 .days = calloc(batch->names.all.count + 1, sizeof(uint64_t)) };

	if (!packer.days)
		return -ENOMEM;
	OP_FOR_EACH (slice, &batch->slices)
		if (add_slice(&packer, slice))
			return -ENOMEM;
	for (size_t i = 0; i < TABLES; i++)
		if ((packer.rows[i].size || packer.rows[i].failed) &&
		    add_compressed(cursor, i, &packer.rows[i]))
			return -ENOMEM;
	return 0;
}

static enum delivery send_rows(const struct settings *settings, struct http *http,
			       struct parcel parcel, struct op_error *error)
{
	(void)settings;
	if (parcel.tag >= TABLES)
		return op_fail(error, DELIVERY_GIVEN_UP, "a request is for no known table");
	return engine_insert(&(struct engine){ .http = http }, tables[parcel.tag], parcel.body,
			     error)
		       ? DELIVERY_FAILED
		       : DELIVERED;
}

const struct destination to_clickhouse = {
	.name = "clickhouse",
	.bears_resends = true,
	.pack = pack,
	.send = send_rows,
};
