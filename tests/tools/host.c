/* For the system tests: makes up the history of a machine, in which this very program ran.
 *
 * host DIR record SEED START COUNT [SAMPLES]  adds slices of ten seconds, from the Unix time START
 * host DIR upkeep NOW [KEEP]                  rolls up what is a minute old, and ten minutes
 * host DIR save NAME */
#include <fcntl.h>
#include <xxhash.h>

#include "libdb/odb_store.h"
#include "libdb/odb_upkeep.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define SLICE (10 * OP_SECOND)

enum { PROGRAM, GONE, BPF, ANON, CUT, WAIT, IMAGES };
enum { PLACES = 60, DEEPEST = 6, PERIOD = 10309278, USUAL_SAMPLES = 150 };

/* From the linker. */
extern const char program_start[] __asm__("__executable_start");
extern const char etext[];

static const struct {
	const char *comm;
	const char *cgroup;
} processes[] = {
	{ "web", "/system.slice/web.service" },
	{ "worker", "/system.slice/queue@1.service" },
	{ "worker", "/system.slice/queue@2.service" },
	{ "it's\\ \xff\t\"", "/system.slice/x'); DROP TABLE y; --\\\xfe.service" },
	{ "init", "/init.scope" },
};

struct recorder {
	uint64_t seed;
	uint64_t random;
	struct odb_image images[IMAGES];
};

static void check(int err, const char *what)
{
	if (!err)
		return;
	fprintf(stderr, "host: cannot %s: %s\n", what, strerror(-err));
	exit(EXIT_FAILURE);
}

static uint32_t below(struct recorder *recorder, uint64_t limit)
{
	return (uint32_t)(op_hash_mix(recorder->seed, recorder->random++) % limit);
}

static struct odb_frame some_frame(struct recorder *recorder)
{
	uint64_t place = below(recorder, 1 + below(recorder, PLACES));
	uint64_t start = (uint64_t)((const char *)(void *)some_frame - program_start);
	uint64_t size = (uint64_t)(etext - program_start) - start;

	if (place % 8 == 7)
		return (struct odb_frame){ place, .image = GONE + (uint32_t)place % 3 };
	return (struct odb_frame){ start + place * (size / PLACES) + below(recorder, 4),
				   .image = PROGRAM };
}

static void add_sample(struct recorder *recorder, struct odb_samples *slice, size_t counter)
{
	uint32_t process = below(recorder, OP_COUNT_OF(processes));
	struct odb_context who = { .application = process % 2 ? GONE : PROGRAM,
				   .tgid = 100 + process,
				   .tid = ODB_NONE,
				   .cpu = below(recorder, 2),
				   .separate = OP_SEPARATE_LIB | OP_SEPARATE_CPU };
	struct odb_counter *into = &slice->counters.items[counter];
	struct odb_count count = { .node = ODB_NONE,
				   .samples = 1,
				   .weight = counter ? 1000 * (1 + below(recorder, 999))
						     : into->event.period };
	struct odb_labels labels = { processes[process].cgroup, .cmdline = "run --secret" };
	int err = 0;

	op_text_fill(who.comm, sizeof(who.comm), processes[process].comm);
	check(odb_samples_labels(slice, labels, &who.labels), "add labels");
	check(odb_samples_context(slice, &who, &count.context), "add a context");
	if (!below(recorder, 30))
		err = odb_samples_node(slice, count.node,
				       (struct odb_frame){ ODB_CUT_FOR_WANT_OF_RULE, .image = CUT },
				       &count.node);
	for (uint32_t depth = 1 + below(recorder, DEEPEST); !err && depth; depth--)
		err = odb_samples_node(slice, count.node, some_frame(recorder), &count.node);
	if (!err && counter)
		err = odb_samples_node(slice, count.node, (struct odb_frame){ .image = WAIT },
				       &count.node);
	check(err ? err : odb_counts_add(&into->counts[ODB_STACKS], count), "add a stack");
	into->stats.of[ODB_STORED]++;
	into->stats.of[ODB_RECEIVED]++;
}

static void add_slice(struct recorder *recorder, struct odb_store *store, int dir_fd,
		      uint64_t start, uint64_t samples)
{
	const struct odb_event events[] = {
		{ "cpu-clock", PERIOD * (1 + recorder->seed % 2), .flags = ODB_EVENT_IS_TIME,
		  .depth = 64 },
		{ "off-cpu", .flags = ODB_EVENT_IS_TIME | ODB_EVENT_IS_WAIT, .depth = 64 },
	};
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	uint64_t sequence = odb_store_take_sequence(store);
	OP_AUTO(odb_samples_free)
	struct odb_samples slice = { .info = { store->id,
					       { (uint8_t)recorder->seed },
					       sequence,
					       sequence,
					       start,
					       start + SLICE,
					       start,
					       start + SLICE,
					       2,
					       2000000,
					       "Made-up" } };
	uint32_t number;

	recorder->random = start;
	for (size_t i = 0; i < IMAGES; i++)
		check(odb_samples_image(&slice, recorder->images[i], &number), "add an image");
	for (size_t i = 0; i < OP_COUNT_OF(events); i++) {
		if (!op_array_push(&slice.counters, (struct odb_counter){ .event = events[i] }))
			check(-ENOMEM, "add a counter");
		for (uint64_t left = i ? samples / 10 : samples; left; left--)
			add_sample(recorder, &slice, i);
	}
	slice.counters.items[0].stats.of[ODB_RECEIVED]++;
	slice.counters.items[0].stats.of[ODB_LOST_RING_FULL]++;
	check(odb_slice_encode(&slice, &file), "encode");
	check(op_publish(dir_fd, odb_slice_name(sequence, sequence).text, file.data, file.size),
	      "write");
}

static uint64_t number_at(char **words, size_t position, uint64_t fallback)
{
	for (size_t i = 0; i <= position; i++)
		if (!words[i])
			return fallback;
	return strtoull(words[position], NULL, 10);
}

static void record(struct odb_store *store, int dir_fd, char **words)
{
	OP_AUTO(op_freep) char *path = realpath("/proc/self/exe", NULL);
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };

	check(path ? op_read_file(AT_FDCWD, path, SIZE_MAX, &content) : op_errno(), "read itself");

	XXH128_hash_t hash = XXH3_128bits(content.data, content.size);
	struct recorder recorder = {
		number_at(words, 0, 0),
		.images = {
			[PROGRAM] = { path, { hash.low64, hash.high64 }, .kind = ODB_IMAGE_FILE },
			[GONE] = { "/gone/o'brien\xfd", .kind = ODB_IMAGE_FILE },
			[BPF] = { "bpf_'\\\xfc</b>", .size = PLACES,
				  .kind = ODB_IMAGE_KERNEL_FUNCTION },
			[ANON] = { "anon", .start = 0x1000, .size = 0x1000, ODB_IMAGE_ANON, 100 },
			[CUT] = { ODB_CUT_NAME, .kind = ODB_IMAGE_CUT },
			[WAIT] = { "[blocked]", .kind = ODB_IMAGE_WAIT },
		},
	};

	for (uint64_t i = 0; i < number_at(words, 2, 1); i++)
		add_slice(&recorder, store, dir_fd, number_at(words, 1, 0) * OP_SECOND + i * SLICE,
			  number_at(words, 3, USUAL_SAMPLES));
	odb_store_note_sequence(store);
}

static void widen(void *context, const struct odb_image *image, struct odb_frame *frame)
{
	(void)context;
	if (image->kind == ODB_IMAGE_FILE && !frame->span)
		*frame = (struct odb_frame){ frame->offset & ~UINT64_C(1), frame->image, 1 };
}

static int refuse(void *context, struct op_id id)
{
	(void)context, (void)id;
	return -EBUSY;
}

/* With so little memory, roll-ups have to fold. */
static void upkeep(struct odb_store *store, int dir_fd, char **words)
{
	OP_AUTO(odb_upkeep_free) struct odb_upkeep memory = { 0 };
	struct odb_chores chores = {
		.retention = { .keep = number_at(words, 1, 0) * OP_SECOND,
			       .tiers = { { OP_MINUTE, OP_MINUTE },
					  { 10 * OP_MINUTE, 5 * OP_MINUTE } },
			       .tier_count = 2 },
		.max_memory = 1,
		.samples_fd = store->samples_fd,
		.images_fd = store->images_fd,
		.current = { dir_fd, .path = store->current_path },
		.wall_time = number_at(words, 0, 0) * OP_SECOND,
		.steady_for = OP_DAY,
		.outliner = { .widen = widen },
		.curator = { refuse, .discard = refuse },
	};
	struct odb_outlook outlook;

	check(odb_upkeep_run(&memory, &chores, &outlook), "run upkeep");
}

int main(int argc, char **argv)
{
	struct odb_store *store = NULL;
	struct op_error error;

	check(argc < 4 ? -EINVAL : odb_store_open(argv[1], (struct op_warner){ 0 }, &store, &error),
	      "open the store");

	OP_AUTO(op_closep) int dir_fd = odb_store_open_current(store, &error);

	if (!strcmp(argv[2], "save"))
		check(odb_store_save(store, argv[3], &error) == 1 ? 0 : -EIO, "save");
	else
		(strcmp(argv[2], "record") ? upkeep : record)(store, dir_fd, argv + 3);
	odb_store_close(store);
	return EXIT_SUCCESS;
}
