/* A session's files, and their names. */
#include "libdb/odb_images.h"
#include "libdb/odb_live.h"
#include "libdb/odb_rollup.h"
#include "libdb/odb_table.h"
#include "libdb/odb_verify.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "tests/fuzz/fuzz.h"

#define SLICE_MAGIC "OPSSLICE"
#define SESSION "store/samples/current"

static void encode_example(struct op_buffer *file)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };

	fuzz_example(&samples);
	expect(!odb_slice_encode(&samples, file));
}

static int touch_section(void *context, struct odb_section section, struct op_cursor *content)
{
	(void)context;
	expect(section.rows <= content->left);
	fuzz_touch(content->next, content->left < 4096 ? content->left : 4096);
	return 0;
}

/* The input is as on disk: first as it is, and then with its size and checksum put right. */
static void run_envelope(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(odb_samples_free) struct odb_samples images = { 0 };
	struct op_cursor rest = input;
	struct op_error error;

	odb_file_read(odb_file_take(&rest), SLICE_MAGIC, 9, touch_section, NULL, &error);
	fuzz_write("slice", input);
	odb_slice_peek_images(AT_FDCWD, "slice", &images, &error);
	op_buffer_add(&file, input.next, input.left);
	if (file.size >= ODB_FIRST_SECTION && !odb_file_end(&file))
		odb_file_read(bytes_of(&file), SLICE_MAGIC, 9, touch_section, NULL, &error);
}

static void seed_envelope(void)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };

	encode_example(&file);
	fuzz_seed(file.data, file.size);
}

static uint64_t total_of(const struct odb_samples *samples)
{
	uint64_t total = 0;

	OP_FOR_EACH (counter, &samples->counters)
		OP_FOR_EACH (count, &counter->counts[ODB_STACKS])
			total += count->samples;
	return total;
}

/* Whatever can be read can be written again, as sealing and roll-up do. */
static void rewrite(struct odb_samples *samples)
{
	OP_AUTO(odb_samples_free) struct odb_samples again = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	uint64_t total = total_of(samples);
	struct op_error error;

	expect(!odb_slice_encode(samples, &file));
	expect(!odb_slice_decode(bytes_of(&file), &again, &error));
	expect(total_of(&again) == total);
}

static void fold(struct odb_samples *slice, bool is_flat, struct op_buffer *file)
{
	const struct odb_outliner none = { 0 };
	OP_AUTO(odb_rollup_free) struct odb_rollup rollup = { OP_MINUTE, 1 << 16, is_flat, &none };
	struct odb_entry entry;

	expect(odb_rollup_takes(&rollup, slice) && !odb_rollup_add(&rollup, slice));
	expect(!odb_fold(&rollup.sum, (struct odb_fold_limits){ 4, 4, 2 }, &none));
	expect(!odb_rollup_finish(&rollup, file, &entry));
}

static void roll_up(struct odb_samples *slice, bool is_flat)
{
	OP_AUTO(odb_samples_free) struct odb_samples rolled = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	uint64_t total = total_of(slice);
	struct op_error error;

	fold(slice, is_flat, &file);
	expect(!odb_slice_decode(bytes_of(&file), &rolled, &error));
	expect(total_of(&rolled) == total);
}

static void run_slice(struct op_cursor input)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	struct op_error error;

	fuzz_seal(input, SLICE_MAGIC, &file);
	odb_slice_decode_part(bytes_of(&file), ODB_TOTALS_ONLY, &samples, &error);
	odb_samples_free(&samples);
	if (odb_slice_decode(bytes_of(&file), &samples, &error))
		return;
	fuzz_report(&samples, NULL);
	rewrite(&samples);
	roll_up(&samples, input.left % 2);
}

static void seed_slice(void)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };

	encode_example(&file);
	fuzz_seed_sealed(&file, SLICE_MAGIC);
}

static void seed_rollup(void)
{
	for (int is_flat = 0; is_flat < 2; is_flat++) {
		OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
		OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };

		fuzz_example(&samples);
		/* An event need not occur. */
		expect(op_array_push(&samples.counters,
				     (struct odb_counter){ { "major-faults" } }));
		fold(&samples, is_flat, &file);
		fuzz_seed_sealed(&file, SLICE_MAGIC);
	}
}

static int report_slice(void *total, const struct odb_samples *samples)
{
	*(uint64_t *)total += total_of(samples);
	fuzz_report(samples, NULL);
	return 0;
}

static int count_slice(void *total, const struct odb_samples *samples)
{
	*(uint64_t *)total += total_of(samples);
	return 0;
}

static void touch_flaw(void *context, const struct odb_flaw *flaw)
{
	(void)context;
	fuzz_touch_text(flaw->path);
	fuzz_touch_text(flaw->what);
}

static uint64_t verified_samples(void)
{
	struct odb_verifier verifier = { touch_flaw };
	struct odb_verdict verdict = { 0 };
	struct op_error error;

	expect(!odb_verify("store", &verifier, &verdict, &error));
	return verdict.samples;
}

static void run_table(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(op_closep) int fd = fuzz_open_directory(SESSION);
	struct odb_session session = { fd, SESSION };
	uint64_t live = 0;
	uint64_t sealed = 0;

	op_buffer_add(&file, input.next, input.left);
	if (file.size >= sizeof(struct odb_live_header)) {
		struct odb_live_header *header = (void *)file.data;

		header->checksum = odb_live_checksum(header);
	}
	expect(!op_publish(fd, odb_live_name(1, 0).text, file.data, file.size));
	expect(!odb_session_read(&session, report_slice, &live));
	expect(verified_samples() == live);
	expect(odb_session_recover(&session) >= 0);
	expect(!odb_session_read(&session, count_slice, &sealed));
	expect(sealed == live);
	fuzz_remove("store");
}

static void seed_table(void)
{
	OP_AUTO(odb_samples_free) struct odb_samples example = { 0 };
	struct odb_table *table;
	uint32_t caller = 0;

	fuzz_example(&example);

	struct odb_table_spec spec = { &example.info, &example.counters.items[0].event,
				       ODB_SMALLEST_TABLE };
	OP_AUTO(op_closep) int fd = fuzz_open_directory(".");
	struct odb_context context = example.contexts.items[0];

	expect(!odb_table_create(fd, "table", &spec, &table));
	context.labels = odb_table_add_labels(table, odb_labels_of(&example, &context));
	OP_FOR_EACH (image, &example.images) {
		uint32_t handle = odb_table_add_image(table, image);

		context.application = context.application ? context.application : handle;
		expect(odb_table_add_sample(table, odb_table_add_place(table, &context, handle),
					    caller, 0x40, 1000));
		caller = odb_table_add_node(table, caller, handle, 0x80);
	}
	odb_table_sync(table, example.info.end, &(struct odb_stats){ 0 });

	off_t used = (off_t)odb_table_bytes_used(table);

	odb_table_close(table);
	expect(!truncate("table", used));
	fuzz_seed_file("table");
}

static void write_as_named(int dir_fd, const struct odb_entry *entry)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };

	fuzz_example(&samples);
	samples.info.first_sequence = entry->first;
	samples.info.last_sequence = entry->last;
	samples.info.wall_start = entry->wall_start;
	samples.info.wall_end = entry->wall_end;
	expect(!odb_entry_is_rollup(entry) || op_array_push(&samples.moments, 1));
	expect(!odb_slice_encode(&samples, &file));
	expect(!op_publish(dir_fd, odb_entry_name(entry).text, file.data, file.size));
}

/* Each line is a file's name. However they overlap, a check and a report agree on what counts. */
static void run_names(struct op_cursor input)
{
	OP_AUTO(op_closep) int fd = fuzz_open_directory(SESSION);
	OP_AUTO(op_freep) char *text = fuzz_text(input);
	uint64_t total = 0;

	for (char *rest = text, *name; (name = strsep(&rest, "\n"));) {
		enum odb_kept_kind kind;
		struct odb_entry entry;
		struct op_id id;

		expect(!odb_kept_parse(name, &id, &kind) ||
		       !strcmp(name, odb_kept_name(id, kind).text));
		if (!odb_entry_parse(name, &entry))
			continue;
		expect(!strcmp(name, odb_entry_name(&entry).text));
		write_as_named(fd, &entry);
	}
	expect(!odb_session_read(&(struct odb_session){ fd, SESSION }, count_slice, &total));
	expect(verified_samples() == total);
	fuzz_remove("store");
}

const struct fuzz_target session_targets[] = {
	{ "envelope", run_envelope, seed_envelope },
	{ "slice", run_slice, seed_slice },
	{ "roll-up", run_slice, seed_rollup },
	{ "live-table", run_table, seed_table },
	{ "file-names", run_names },
	{ 0 },
};
