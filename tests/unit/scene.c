#include "tests/unit/scene.h"

#include <xxhash.h>

#include "libdb/odb_images.h"
#include "libdb/odb_jit.h"
#include "libdb/odb_rollup.h"
#include "libdb/odb_store.h"
#include "libdb/odb_symbols.h"
#include "libop/elf/identity.h"

#define KERNEL_ID ((struct op_id){ 1, 1 })
#define JIT_ID ((struct op_id){ 2, 2 })
#define PROGRAM_BYTES "what a program consists of"

static struct op_id program_id(const struct store_scene *scene)
{
	XXH128_hash_t hash =
		XXH3_128bits_withSeed(PROGRAM_BYTES, strlen(PROGRAM_BYTES), scene->hash_seed);

	return (struct op_id){ hash.low64, hash.high64 };
}

struct odb_samples store_scene_samples(const struct store_scene *scene, uint64_t first,
				       uint64_t last, uint32_t tgid)
{
	const struct odb_image images[] = {
		{ "/gone/program", program_id(scene), scene->hash_seed, .kind = ODB_IMAGE_FILE },
		{ ODB_KERNEL_NAME, KERNEL_ID, .start = 0xffff0000, .kind = ODB_IMAGE_KERNEL },
		{ "anon", JIT_ID, 0, 0x1000, 0x1000, ODB_IMAGE_ANON },
	};
	struct odb_samples samples = { .info = { .first_sequence = first,
						 .last_sequence = last,
						 .start = first * OP_SECOND,
						 .end = (last + 1) * OP_SECOND,
						 .wall_start = first * OP_SECOND,
						 .wall_end = (last + 1) * OP_SECOND } };
	struct odb_counter counter = { { "event", 1 }, { { SCENE_SAMPLES, SCENE_SAMPLES } } };
	struct odb_context context = { .tgid = tgid, .tid = ODB_NONE, .cpu = ODB_NONE };

	for (size_t i = 0; i < OP_COUNT_OF(images); i++) {
		struct odb_count count = { .samples = 1U << i, .weight = 1U << i };
		struct odb_frame frame = { 0x48 };

		require_ok(odb_samples_image(&samples, images[i], &frame.image));
		require_ok(odb_samples_context(&samples, &context, &count.context));
		require_ok(odb_samples_node(&samples, ODB_NONE, frame, &count.node));
		require(op_array_push(&counter.counts[ODB_STACKS], count));
	}
	require(op_array_push(&samples.counters, counter));
	return samples;
}

static void write_to_session(const struct odb_entry *entry, const struct op_buffer *file)
{
	char path[160];

	snprintf(path, sizeof(path), SCENE_SESSION "/%s", odb_entry_name(entry).text);
	write_bytes(path, file->data, file->size);
}

void store_scene_add_slice(struct odb_samples samples)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	const struct odb_info *info = &samples.info;
	struct odb_entry entry = { info->first_sequence, info->last_sequence,
				   odb_is_rollup(&samples) ? ODB_ENTRY_ROLLUP : ODB_ENTRY_SLICE,
				   .wall_start = info->wall_start, .wall_end = info->wall_end };

	require_ok(odb_slice_encode(&samples, &file));
	write_to_session(&entry, &file);
	odb_samples_free(&samples);
}

static void adopt(struct store_scene *scene, enum scene_file file, const char *directory,
		  const char *name)
{
	snprintf(scene->files[file].path, sizeof(scene->files[file].path), "%s/%s", directory,
		 name);
	if (scene->files[file].bytes.size)
		write_bytes(scene->files[file].path, scene->files[file].bytes.data,
			    scene->files[file].bytes.size);
	else
		scene->files[file].bytes = read_bytes(scene->files[file].path);
}

static void add_rollup(struct store_scene *scene, enum scene_file file, uint64_t first)
{
	OP_AUTO(odb_samples_free)
	struct odb_samples slice = store_scene_samples(scene, first, first + 1, file);
	OP_AUTO(odb_rollup_free)
	struct odb_rollup rollup = { 60 * OP_SECOND, 1 << 20, file == SCENE_FLAT,
				     &(struct odb_outliner){ 0 } };
	struct odb_entry entry;

	require_ok(odb_rollup_add(&rollup, &slice));
	require_ok(odb_rollup_finish(&rollup, &scene->files[file].bytes, &entry));
	adopt(scene, file, SCENE_SESSION, odb_entry_name(&entry).text);
}

static void add_table(struct store_scene *scene, uint64_t sequence)
{
	OP_AUTO(odb_samples_free)
	struct odb_samples samples = store_scene_samples(scene, sequence, sequence, SCENE_TABLE);
	OP_AUTO(session_close)
	struct odb_session session = session_open(SCENE_SESSION, no_warnings());
	struct odb_table_spec spec = { &samples.info, &samples.counters.items[0].event,
				       ODB_SMALLEST_TABLE };
	struct odb_context context = samples.contexts.items[0];
	struct odb_name name = odb_live_name(sequence, 0);
	struct odb_table *table;

	require_ok(odb_table_create(session.dir_fd, name.text, &spec, &table));
	context.application = odb_table_add_image(table, &samples.images.items[0]);

	uint32_t place = odb_table_add_place(table, &context, context.application);

	for (uint64_t i = 0; i < SCENE_SAMPLES; i++)
		require(odb_table_add_sample(table, place, 0, 0x40 + i, 1));
	odb_table_sync(table, samples.info.end, &(struct odb_stats){ 0 });
	adopt(scene, SCENE_TABLE, SCENE_SESSION, name.text);
	scene->files[SCENE_TABLE].bytes.size = odb_table_bytes_used(table);
	odb_table_close(table);
}

static void add_symbols(struct store_scene *scene, int images_fd)
{
	OP_AUTO(op_symtab_free) struct op_symtab table = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer part = { 0 };
	struct op_buffer *chain = &scene->files[SCENE_FILE_SYMBOLS].bytes;
	struct odb_run run = { 0x40, 0x40, .name = "file_function" };

	require_ok(op_symtab_add(&table, (struct op_symbol){ 0x40, 0x40 }, "kernel_function", 15));
	op_symtab_finish(&table);
	require_ok(odb_symbols_add(&part, &table));
	require_ok(odb_symbols_save(images_fd, KERNEL_ID, &part));
	adopt(scene, SCENE_KERNEL_SYMBOLS, "s/images",
	      odb_kept_name(KERNEL_ID, ODB_KEPT_SYMBOLS).text);

	require_ok(odb_symbols_encode_runs(&(odb_runs){ &run, 1 }, chain));
	require_ok(odb_symbols_encode_end(op_cursor_over("", 0), &part));
	op_buffer_add(chain, part.data, part.size);
	adopt(scene, SCENE_FILE_SYMBOLS, "s/images",
	      odb_kept_name(program_id(scene), ODB_KEPT_SYMBOLS).text);
}

static void add_jit_log(struct store_scene *scene)
{
	struct op_buffer *log = &scene->files[SCENE_JIT_LOG].bytes;

	for (uint64_t i = 0; i < 2; i++) {
		OP_AUTO(odb_jit_free) struct odb_jit_log batch = { .header.tick = 1 };
		OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };

		require_ok(odb_jit_add(&batch, (struct odb_jit_entry){ 0x1000 + 0x40 * i, 0x40 },
				       i ? "jit_function" : "its_neighbour"));
		require_ok(odb_jit_encode(&batch, &bytes));
		scene->first_batch = log->size;
		op_buffer_add(log, bytes.data, bytes.size);
	}
	adopt(scene, SCENE_JIT_LOG, "s/images", odb_kept_name(JIT_ID, ODB_KEPT_JIT).text);
}

void store_scene_make(struct store_scene *scene)
{
	struct odb_store *store;
	struct op_error error;

	require_ok(odb_store_open("s", no_warnings(), &store, &error));
	*scene = (struct store_scene){ .hash_seed = store->hash_seed };
	add_rollup(scene, SCENE_FLAT, 1);
	add_rollup(scene, SCENE_ROLLUP, 3);
	store_scene_add_slice(store_scene_samples(scene, 5, 5, SCENE_SLICE));
	adopt(scene, SCENE_SLICE, SCENE_SESSION, odb_slice_name(5, 5).text);
	add_table(scene, 6);
	add_symbols(scene, store->images_fd);
	add_jit_log(scene);
	op_buffer_printf(&scene->files[SCENE_COPY].bytes, PROGRAM_BYTES);
	adopt(scene, SCENE_COPY, "s/images", odb_kept_name(program_id(scene), ODB_KEPT_FILE).text);
	require_ok(
		odb_store_write_settings("s", &(struct op_buffer){ "frequency=49", 13 }, &error));
	adopt(scene, SCENE_IDENTITY, "s/samples", ".store");
	adopt(scene, SCENE_SETTINGS, "s/samples", ".settings");
	odb_store_close(store);
}

void store_scene_free(struct store_scene *scene)
{
	for (size_t i = 0; i < SCENE_FILES; i++)
		op_buffer_free(&scene->files[i].bytes);
}

static void add_line(void *lines, const struct odb_flaw *flaw)
{
	static const char *const severities[] = { "note", "unchecked", "damage" };

	op_buffer_printf(lines, "%s s/%s: %s; %s\n", severities[flaw->severity], flaw->path,
			 flaw->what, flaw->cost ? flaw->cost : "");
	require(flaw->severity != ODB_DAMAGE || (flaw->cost && flaw->remedy));
}

struct verification verify_scene(void)
{
	struct verification result = { 0 };
	struct odb_verifier verifier = { add_line, &result.lines, op_file_identity };
	struct op_error error;

	require_ok(odb_verify("s", &verifier, &result.verdict, &error));
	return result;
}

void verification_free(struct verification *verification)
{
	op_buffer_free(&verification->lines);
}
