#include "tests/unit/chronicle.h"

#include "libop/base/file.h"

enum { PERIOD = 1000, FUNCTIONS = 200, DEEPEST = 12 };

const char *const chronicle_images[] = { "/bin/server", "/bin/compiler", "/bin/linker", "/lib/c" };

static void widen(void *context, const struct odb_image *image, struct odb_frame *frame)
{
	(void)context;
	(void)image;
	frame->offset -= frame->offset % CHRONICLE_FUNCTION_SIZE;
	frame->span = CHRONICLE_FUNCTION_SIZE - 1;
}

const struct odb_outliner chronicle_outliner = { .widen = widen };

/* Low numbers are much more common. */
static uint64_t skewed(struct rng *rng, size_t limit)
{
	return rng_below(rng, 1 + rng_below(rng, 1 + rng_below(rng, limit)));
}

static void add_sample(struct odb_samples *slice, struct rng *rng, bool is_server)
{
	uint32_t process = is_server ? 0 : 1 + rng_below(rng, 8);
	char cmdline[32];
	struct odb_context context = {
		.application = is_server ? 0 : 1 + process % 2,
		.tgid = is_server ? 1 : (uint32_t)slice->info.first_sequence * 8 + process,
		.tid = ODB_NONE,
		.cpu = ODB_NONE,
		.comm = "thread",
	};
	struct odb_labels labels = { is_server	   ? "/web"
				     : process < 5 ? "/ci/a"
						   : "/ci/b",
				     .cmdline = cmdline };
	struct odb_count count = { .node = ODB_NONE, .samples = 1, .weight = PERIOD };
	uint32_t depth = is_server ? 3 : 1 + rng_below(rng, DEEPEST);

	snprintf(cmdline, sizeof(cmdline), "run %u", context.tgid);
	require_ok(odb_samples_labels(slice, labels, &context.labels));
	require_ok(odb_samples_context(slice, &context, &count.context));
	for (uint32_t level = 1; level <= depth; level++) {
		uint64_t function = is_server ? level : skewed(rng, level == 1 ? 1 : FUNCTIONS);
		struct odb_frame frame = { function * CHRONICLE_FUNCTION_SIZE,
					   .image = context.application };

		if (level == depth && !is_server) {
			frame.offset += rng_below(rng, CHRONICLE_FUNCTION_SIZE);
			frame.image = rng_below(rng, 4) ? frame.image : CHRONICLE_IMAGES - 1;
		}
		require_ok(odb_samples_node(slice, count.node, frame, &count.node));
	}
	require(op_array_push(&slice->counters.items[0].counts[ODB_STACKS], count));
}

void chronicle_slice(struct odb_samples *slice, uint64_t sequence, size_t samples)
{
	struct odb_counter counter = { .event = { "ticks", PERIOD, .depth = 64 } };
	struct rng rng = { sequence };
	uint32_t number;

	slice->info = (struct odb_info){
		.store = { 7, 7 },
		.first_sequence = sequence,
		.last_sequence = sequence,
		.start = sequence * CHRONICLE_SLICE,
		.end = (sequence + 1) * CHRONICLE_SLICE,
		.wall_start = CHRONICLE_START + (sequence - 1) * CHRONICLE_SLICE,
		.wall_end = CHRONICLE_START + sequence * CHRONICLE_SLICE,
	};
	counter.stats.of[ODB_STORED] = samples;
	counter.stats.of[ODB_LOST_RING_FULL] = 1;
	counter.stats.of[ODB_RECEIVED] = samples + 1;
	require(op_array_push(&slice->counters, counter));
	for (uint64_t i = 0; i < CHRONICLE_IMAGES; i++) {
		struct odb_image image = { chronicle_images[i], { i + 1 }, .kind = ODB_IMAGE_FILE };

		require_ok(odb_samples_image(slice, image, &number));
	}
	for (size_t i = 0; i < samples; i++)
		add_sample(slice, &rng, i % 3 == 0);
}

void chronicle_store(int dir_fd, struct odb_samples *slice)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	uint64_t sequence = slice->info.first_sequence;

	require_ok(odb_slice_encode(slice, &file));
	require_ok(
		op_publish(dir_fd, odb_slice_name(sequence, sequence).text, file.data, file.size));
}

void chronicle_write(int dir_fd, uint64_t first, uint64_t last, size_t samples)
{
	for (uint64_t sequence = first; sequence <= last; sequence++) {
		OP_AUTO(odb_samples_free) struct odb_samples slice = { 0 };

		chronicle_slice(&slice, sequence, samples);
		chronicle_store(dir_fd, &slice);
	}
}

static void add_line(struct tally *tally, const struct odb_samples *slice,
		     const struct odb_count *count, const char *before, const char *after)
{
	const struct odb_context *context = &slice->contexts.items[count->context];
	char key[128];

	snprintf(key, sizeof(key), "%s%s %s%s", before,
		 slice->images.items[context->application].name,
		 odb_labels_of(slice, context).cgroup, after);
	tally_add(tally, key, count->samples, count->weight);
}

void chronicle_tally_images(struct tally *tally, const struct odb_samples *slice)
{
	char image[64];

	OP_FOR_EACH (count, &slice->counters.items[0].counts[ODB_STACKS]) {
		snprintf(image, sizeof(image), " %s",
			 slice->images.items[odb_samples_leaf(slice, count->node)->image].name);
		add_line(tally, slice, count, "", image);
	}
}

void chronicle_tally_moments(struct tally *tally, const struct odb_samples *slice)
{
	const struct odb_counter *counter = &slice->counters.items[0];
	bool is_rollup = odb_is_rollup(slice);
	char time[32];

	OP_FOR_EACH (count, is_rollup ? &counter->totals : &counter->counts[ODB_STACKS]) {
		uint64_t end =
			(is_rollup ? odb_moment_info(slice, count->node) : slice->info).wall_end;

		snprintf(time, sizeof(time), "%" PRIu64 " ", (end - CHRONICLE_START) / OP_SECOND);
		add_line(tally, slice, count, time, "");
	}
}

static int tally_both(void *context, const struct odb_samples *slice)
{
	struct tally *tally = context;

	chronicle_tally_images(tally, slice);
	chronicle_tally_moments(tally, slice);
	odb_stats_add(&tally->stats, &slice->counters.items[0].stats);
	return 0;
}

void assert_chronicle(const char *path, uint64_t first, uint64_t last, size_t samples)
{
	OP_AUTO(op_closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO(tally_free) struct tally found = { 0 };
	OP_AUTO(tally_free) struct tally model = { 0 };

	require_ok(odb_session_read(&(struct odb_session){ fd, path, no_warnings() }, tally_both,
				    &found));
	for (uint64_t sequence = first; sequence <= last; sequence++) {
		OP_AUTO(odb_samples_free) struct odb_samples slice = { 0 };

		chronicle_slice(&slice, sequence, samples);
		tally_both(&model, &slice);
	}
	assert_same_tally(&found, &model);
	ck_assert_mem_eq(&found.stats, &model.stats, sizeof(model.stats));
}
