#include "tests/unit/writer.h"

#include <sys/stat.h>

#include "libop/base/clock.h"

static const char *const image_names[WRITER_IMAGES] = {
	"/bin/program", "/a/name/that/takes/several/units/of/the/table.so", ""
};

struct odb_session session_open(const char *path, struct op_warner warner)
{
	mkdir(path, 0700);

	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	require(fd >= 0);
	return (struct odb_session){ fd, path, warner };
}

void session_close(struct odb_session *session)
{
	op_closep(&session->dir_fd);
}

struct writer writer_open(int dir_fd, uint64_t sequence, uint32_t counter)
{
	struct writer writer = { .counter = counter,
				 .end = (sequence + 1) * OP_SECOND,
				 .rng = { sequence * 100 + counter } };
	struct odb_info info = { .first_sequence = sequence,
				 .last_sequence = sequence,
				 .start = sequence * OP_SECOND,
				 .wall_start = sequence * OP_SECOND };
	struct odb_event event = { .name = "event", .period = WRITER_PERIOD };
	struct odb_table_spec spec = { &info, &event, ODB_SMALLEST_TABLE };

	require_ok(odb_table_create(dir_fd, odb_live_name(sequence, counter).text, &spec,
				    &writer.table));
	for (size_t i = 0; i < WRITER_IMAGES; i++)
		writer.images[i] = odb_table_add_image(
			writer.table,
			&(struct odb_image){ image_names[i], .kind = ODB_IMAGE_FILE });
	return writer;
}

bool writer_add(struct writer *writer, struct tally *model)
{
	/* Few values, so that keys repeat; some differ only in their upper half. */
	static const uint64_t offsets[] = { 0, 0x40, 0x100000040, UINT64_MAX };
	OP_AUTO(op_buffer_free) struct op_buffer key = { 0 };
	struct rng *rng = &writer->rng;
	struct odb_context context = { .application = writer->images[0],
				       .tgid = 10 + rng_below(rng, 2),
				       .tid = ODB_NONE,
				       .cpu = ODB_NONE,
				       .comm = "comm" };
	uint64_t weight = rng_below(rng, 2) ? WRITER_PERIOD : rng_next(rng) >> 24;
	uint32_t caller = 0;

	if (writer->counter)
		op_buffer_printf(&key, "#%u ", writer->counter);
	op_buffer_printf(&key, "%u comm %s ", context.tgid, image_names[0]);
	for (uint32_t depth = rng_below(rng, 4); depth; depth--) {
		uint32_t image = rng_below(rng, WRITER_IMAGES);
		uint64_t offset = rng_pick(rng, offsets);

		caller = odb_table_add_node(writer->table, caller, writer->images[image], offset);
		if (!caller)
			return false;
		op_buffer_printf(&key, "%s+%" PRIx64 ";", image_names[image], offset);
	}

	uint32_t image = rng_below(rng, WRITER_IMAGES);
	uint64_t offset = rng_pick(rng, offsets);
	uint32_t place = odb_table_add_place(writer->table, &context, writer->images[image]);

	if (!place || !odb_table_add_sample(writer->table, place, caller, offset, weight))
		return false;
	op_buffer_printf(&key, "%s+%" PRIx64, image_names[image], offset);
	if (model)
		tally_add(model, op_buffer_text(&key), 1, weight);
	return true;
}

void writer_sync(struct writer *writer)
{
	odb_table_sync(writer->table, writer->end, &(struct odb_stats){ 0 });
}

void writer_close(struct writer *writer)
{
	odb_table_close(OP_TAKE(writer->table));
}

void write_table(int dir_fd, uint64_t sequence, uint32_t counter, struct tally *model)
{
	OP_AUTO(writer_close) struct writer writer = writer_open(dir_fd, sequence, counter);

	for (int i = 0; i < 12; i++)
		require(writer_add(&writer, model));
	writer_sync(&writer);
}

void assert_session_holds(const char *path, struct tally *model)
{
	OP_AUTO(tally_free) struct tally found = { 0 };

	tally_session(&found, path, no_warnings());
	assert_same_tally(&found, model);
}
