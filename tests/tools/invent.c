/* Writes a session of made-up stacks, whose functions can have any name.
 *
 * Usage: invent DIRECTORY [EVENT] <LINES
 *
 * A line has, between tabs: the start of a ten-second slice in Unix time, an application, a cgroup,
 * a count of samples of 10 ms, and the functions from the outermost. Times must not go
 * back. */
#include <fcntl.h>

#include "libdb/odb_listing.h"
#include "libdb/odb_slice.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define PERIOD (10 * OP_MILLISECOND)
#define SLICE (10 * OP_SECOND)

static void check(bool is_done, const char *what)
{
	if (is_done)
		return;
	fprintf(stderr, "invent: cannot %s\n", what);
	exit(EXIT_FAILURE);
}

static const char *next_field(char **line)
{
	const char *field = strsep(line, "\t");

	check(field, "find a field");
	return field;
}

static void start_slice(struct odb_samples *slice, const char *event, uint64_t time)
{
	uint64_t sequence = time / SLICE + 1;
	struct odb_counter counter = {
		.event = { .period = PERIOD, .flags = ODB_EVENT_IS_TIME, .depth = 1024 }
	};

	op_text_fill(counter.event.name, sizeof(counter.event.name), event);
	*slice = (struct odb_samples){ .info = { .first_sequence = sequence,
						 .last_sequence = sequence,
						 .start = time,
						 .end = time + SLICE,
						 .wall_start = time,
						 .wall_end = time + SLICE,
						 .cpu_count = 64 } };
	check(op_array_push(&slice->counters, counter), "add the event");
}

static void finish_slice(struct odb_samples *slice, int dir_fd)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	uint64_t sequence = slice->info.first_sequence;

	check(!sequence || (!odb_slice_encode(slice, &file) &&
			    !op_publish(dir_fd, odb_slice_name(sequence, sequence).text, file.data,
					file.size)),
	      "write a slice");
	odb_samples_free(slice);
}

static void add_stack(struct odb_samples *slice, char *line)
{
	struct odb_image image = { next_field(&line), .kind = ODB_IMAGE_FILE };
	struct odb_labels labels = { next_field(&line), .cmdline = "" };
	uint64_t samples = strtoull(next_field(&line), NULL, 10);
	struct odb_count count = { 0, ODB_NONE, samples, samples * PERIOD };
	struct odb_context who = { .tgid = 1, .tid = ODB_NONE, .cpu = ODB_NONE };
	struct odb_counter *counter = slice->counters.items;

	op_text_fill(who.comm, sizeof(who.comm), op_base_name(image.name));
	check(!odb_samples_image(slice, image, &who.application) &&
		      !odb_samples_labels(slice, labels, &who.labels) &&
		      !odb_samples_context(slice, &who, &count.context),
	      "add a process");
	do {
		struct odb_frame frame = { 0 };

		/* Only this kind of image needs no file to name its function. */
		image = (struct odb_image){ next_field(&line), .size = 1,
					    .kind = ODB_IMAGE_KERNEL_FUNCTION };
		check(!odb_samples_image(slice, image, &frame.image) &&
			      !odb_samples_node(slice, count.node, frame, &count.node),
		      "add a frame");
	} while (line);
	check(!odb_counts_add(&counter->counts[ODB_STACKS], count), "add a stack");
	counter->stats.of[ODB_RECEIVED] += samples;
	counter->stats.of[ODB_STORED] += samples;
}

int main(int argc, char **argv)
{
	OP_AUTO(op_closep) int dir_fd = argc > 1 ? open(argv[1], O_DIRECTORY | O_CLOEXEC) : -1;
	OP_AUTO(op_freep) char *text = NULL;
	struct odb_samples slice = { 0 };
	size_t size = 0;

	check(dir_fd >= 0, "open the directory");
	while (getline(&text, &size, stdin) > 0) {
		char *line = text;

		line[strcspn(line, "\n")] = 0;

		uint64_t time = strtoull(next_field(&line), NULL, 10) * OP_SECOND;

		if (!slice.counters.count || time != slice.info.wall_start) {
			finish_slice(&slice, dir_fd);
			start_slice(&slice, argc > 2 ? argv[2] : "cpu-clock", time);
		}
		add_stack(&slice, line);
	}
	finish_slice(&slice, dir_fd);
	return EXIT_SUCCESS;
}
