/* Turns a recording into the store that 16 busy CPUs would leave after thirty days.
 *
 * Usage: month SESSION_DIR
 *
 * The current session has slices of 2 CPUs for 100 ms at 10 kHz, each about what 2 CPUs give in ten
 * seconds at 97 Hz. Eight lanes go through them, each from a place of its own, and make the slices
 * of the large machine, with new processes each time. Real upkeep rolls up a little over an hour of
 * those, and its roll-ups are repeated, with new times and processes, through the rest of the
 * month. Prints figures as JSON. */
#include <inttypes.h>
#include <sys/param.h>

#include "daemon/opd_functions.h"
#include "daemon/opd_parser.h"
#include "libdb/odb_merge.h"
#include "libdb/odb_store.h"
#include "libdb/odb_upkeep.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/control/settings.h"

#define SLICE (10 * OP_SECOND)

enum {
	LANES = 8,
	RATE = 97,
	SLICES_PER_HOUR = 360,
	SLICES_PER_MONTH = 30 * 24 * SLICES_PER_HOUR,
	FIRST_PID = 1000,
};

typedef OP_ARRAY(struct op_buffer) file_list;

struct month {
	struct odb_store *store;
	struct odb_chores chores;
	uint64_t wall_start;
	/* The recording's slices, and the roll-ups of each tier. */
	file_list recorded;
	file_list rollups[2];
	/* Of the recording's slices, by each lane. */
	size_t taken[LANES];
	uint64_t samples;
	uint64_t due;
	uint64_t upkeep_time;
};

static void check(int err, const char *what)
{
	if (!err)
		return;
	fprintf(stderr, "month: cannot %s: %s\n", what, strerror(-err));
	exit(EXIT_FAILURE);
}

static void decode(const struct op_buffer *file, struct odb_samples *samples)
{
	struct op_error error;

	check(odb_slice_decode(op_cursor_over(file->data, file->size), samples, &error), "decode");
}

static void take_files(const struct month *month, file_list *files, bool clears)
{
	OP_AUTO(odb_entries_free) odb_entries entries = { 0 };
	int dir_fd = month->chores.current.dir_fd;
	struct op_error error;

	check(odb_list(dir_fd, &entries), "list the session");
	OP_FOR_EACH (entry, &entries) {
		struct op_buffer file = { 0 };

		check(op_read_file(dir_fd, odb_entry_name(entry).text, SIZE_MAX, &file), "read");
		check(op_array_push(files, file) ? 0 : -ENOMEM, "keep a file");
	}
	check(files->count ? 0 : -ENODATA, "find slices");
	if (clears)
		check(odb_store_reset(month->store, &error), "clear the session");
}

static void store_at(const struct month *month, struct odb_samples *samples, uint64_t first,
		     uint64_t slices)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	struct odb_info *info = &samples->info;

	info->first_sequence = first + 1;
	info->last_sequence = first + slices;
	info->start = first * SLICE;
	info->end = (first + slices) * SLICE;
	info->wall_start = month->wall_start + info->start;
	info->wall_end = month->wall_start + info->end;
	info->cpu_count = 2 * LANES;

	struct odb_entry entry = { first + 1,
				   first + slices,
				   slices > 1 ? ODB_ENTRY_ROLLUP : ODB_ENTRY_SLICE,
				   0,
				   info->wall_start,
				   info->wall_end,
				   slices * SLICE };

	check(odb_slice_encode(samples, &file), "encode");
	check(op_publish(month->chores.current.dir_fd, odb_entry_name(&entry).text, file.data,
			 file.size),
	      "write");
}

struct lane {
	uint32_t number;
	uint64_t slice;
	char cgroup[64];
};

static void renew_process(struct odb_context *who, uint64_t slice, uint32_t lane)
{
	if (who->tgid == ODB_NONE)
		return;
	who->tgid =
		FIRST_PID + (uint32_t)((slice * LANES + lane) * 64 + who->tgid % 64) % (4 << 20);
	who->start_time = slice * SLICE + lane;
}

static void move_to_lane(void *context, struct odb_context *who, struct odb_labels *labels)
{
	struct lane *lane = context;

	renew_process(who, lane->slice, lane->number);
	snprintf(lane->cgroup, sizeof(lane->cgroup), "/system.slice/worker@%u.service",
		 lane->number);
	labels->cgroup = lane->cgroup;
}

/* Returns how many samples it has added. */
static uint64_t add_recorded(struct month *month, struct lane *lane, struct odb_samples *sum)
{
	OP_AUTO(odb_samples_free) struct odb_samples part = { 0 };
	const file_list *recorded = &month->recorded;
	size_t number = month->taken[lane->number]++ + lane->number * recorded->count / LANES;

	decode(&recorded->items[number % recorded->count], &part);

	struct odb_counter *counter = part.counters.items;

	counter->event.frequency = RATE;
	counter->event.period = OP_SECOND / RATE;
	OP_FOR_EACH (count, &counter->counts[ODB_STACKS])
		count->weight = count->samples * counter->event.period;
	sum->info = part.info;
	if (!sum->counters.count &&
	    !op_array_push(&sum->counters, (struct odb_counter){ counter->event }))
		check(-ENOMEM, "add a counter");
	check(odb_samples_merge(
		      sum, &part,
		      &(struct odb_selection){ .edit_context = move_to_lane, .context = lane }),
	      "merge");
	return counter->stats.of[ODB_STORED];
}

static void write_slice(struct month *month, uint64_t slice)
{
	OP_AUTO(odb_samples_free) struct odb_samples sum = { 0 };

	for (uint32_t number = 0; number < LANES; number++) {
		struct lane lane = { number, .slice = slice };

		month->due += 2 * RATE * SLICE / OP_SECOND;
		while (month->samples < month->due)
			month->samples += add_recorded(month, &lane, &sum);
	}
	store_at(month, &sum, slice, 1);
}

static void repeat(const struct month *month, const file_list *rollups, uint64_t slices,
		   uint64_t first, uint64_t end)
{
	for (uint64_t slice = first; slice < end; slice += slices) {
		OP_AUTO(odb_samples_free) struct odb_samples rollup = { 0 };

		decode(&rollups->items[slice / slices % rollups->count], &rollup);
		OP_FOR_EACH (who, &rollup.contexts)
			renew_process(who, slice + who->start_time / SLICE % slices,
				      (uint32_t)(who->start_time % LANES));
		store_at(month, &rollup, slice, slices);
	}
}

static void widen(void *functions, const struct odb_image *image, struct odb_frame *frame)
{
	opd_functions_widen(functions, image, frame);
}

static int refuse(void *context, struct op_id id)
{
	(void)context;
	(void)id;
	return -EBUSY;
}

static struct odb_outlook run_upkeep(struct month *month, uint64_t time)
{
	OP_AUTO(odb_upkeep_free) struct odb_upkeep upkeep = { 0 };
	uint64_t start = op_clock(CLOCK_PROCESS_CPUTIME_ID);
	struct opd_functions *functions;
	struct odb_outlook outlook;

	check(opd_functions_create(month->store->images_fd, &functions), "prepare for upkeep");
	month->chores.outliner = (struct odb_outliner){ widen, .context = functions };
	month->chores.wall_time = month->wall_start + time;
	check(odb_upkeep_run(&upkeep, &month->chores, &outlook), "run upkeep");
	opd_functions_destroy(functions);
	month->upkeep_time = op_clock(CLOCK_PROCESS_CPUTIME_ID) - start;
	return outlook;
}

static void generate(struct month *month)
{
	const struct op_tier *tiers = month->chores.retention.tiers;
	uint64_t middle = SLICES_PER_MONTH - tiers[1].age / SLICE;
	uint64_t fresh = SLICES_PER_MONTH - tiers[0].age / SLICE;
	uint64_t rolling_time = 0;

	take_files(month, &month->recorded, true);
	for (uint64_t slice = 0; slice < SLICES_PER_HOUR; slice++)
		write_slice(month, slice);
	printf("{\"samples_per_hour\": %" PRIu64, month->samples);
	for (size_t tier = 0; tier < OP_COUNT_OF(month->rollups); tier++) {
		run_upkeep(month, OP_HOUR + tiers[tier].age);
		rolling_time += month->upkeep_time;
		take_files(month, &month->rollups[tier], tier);
	}
	repeat(month, &month->rollups[1], tiers[1].length / SLICE, 0, middle);
	repeat(month, &month->rollups[0], tiers[0].length / SLICE, middle, fresh);
	for (uint64_t slice = fresh; slice < SLICES_PER_MONTH; slice++)
		write_slice(month, slice);

	struct odb_outlook outlook = run_upkeep(month, SLICES_PER_MONTH * SLICE);

	printf(", \"rolling_ns_per_hour\": %" PRIu64 ", \"idle_pass_ns\": %" PRIu64
	       ", \"samples_bytes\": %" PRIu64 ", \"images_bytes\": %" PRIu64
	       ", \"limit_bytes\": %" PRIu64 ", \"shed\": %d, \"start\": %" PRIu64
	       ", \"oldest\": %" PRIu64 "}\n",
	       rolling_time, month->upkeep_time, outlook.samples, outlook.images, outlook.limit,
	       outlook.shed, month->wall_start, outlook.oldest);
}

int main(int argc, char **argv)
{
	static struct op_settings settings;
	static struct month month;
	struct op_error error;
	uint64_t now = op_clock(CLOCK_REALTIME);

	opd_parser_serve_if_asked(argv);
	if (argc != 2) {
		fputs("Usage: month SESSION_DIR\n", stderr);
		return EXIT_FAILURE;
	}
	op_settings_init(&settings);
	check(odb_store_open(argv[1], (struct op_warner){ 0 }, &month.store, &error),
	      "open the store");
	month.wall_start = now - now % OP_HOUR - SLICES_PER_MONTH * SLICE;
	month.chores = (struct odb_chores){
		.retention = settings.retention,
		.samples_fd = month.store->samples_fd,
		.images_fd = month.store->images_fd,
		.current = { odb_store_open_current(month.store, &error), .path = argv[1] },
		.steady_for = OP_DAY,
		.curator = { refuse, .discard = refuse },
	};
	generate(&month);
	odb_store_close(month.store);
	return EXIT_SUCCESS;
}
