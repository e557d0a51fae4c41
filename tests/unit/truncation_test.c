/* Every type of file, cut at every length, before a check, a report and a recorder's start. */
#include "libdb/odb_store.h"
#include "tests/unit/scene.h"
#include "tests/unit/subjects.h"
#include "utils/profile/names.h"

static const char *const true_names[] = { [ODB_IMAGE_FILE] = "file_function",
					  [ODB_IMAGE_KERNEL] = "kernel_function",
					  [ODB_IMAGE_ANON] = "jit_function" };

static bool has_samples(enum scene_file file)
{
	return file <= SCENE_TABLE;
}

/* The names of @kind's code are in @file. */
static bool names(enum scene_file file, enum odb_image_kind kind)
{
	return file == (kind == ODB_IMAGE_FILE	   ? SCENE_FILE_SYMBOLS
			: kind == ODB_IMAGE_KERNEL ? SCENE_KERNEL_SYMBOLS
						   : SCENE_JIT_LOG);
}

/* The other files' samples are there once, and under their names. Returns the victim's samples. */
static uint64_t check_report(enum scene_file victim, struct op_buffer *heard)
{
	OP_AUTO(profile_free)
	struct profile profile = { .query.spec = &(struct spec){ .strings.count = 0 } };
	const struct odb_samples *sum = &profile.sum;
	uint64_t samples[SCENE_FILES] = { 0 };
	struct op_error error;
	struct namer *namer;

	require_ok(profile_load(&profile, "s", warner_into(heard), &error));
	require_ok(namer_create(&profile, NAMES_MANGLED, warner_into(heard), &namer));
	OP_FOR_EACH (count, &sum->counters.items[0].counts[ODB_STACKS]) {
		uint32_t frame = sum->nodes.items[count->node].frame;
		uint32_t kind = sum->images.items[sum->frames.items[frame].image].kind;
		const char *name = namer_frame(namer, frame)->place.function;

		require(name ? !strcmp(name, true_names[kind]) : names(victim, kind));
		samples[sum->contexts.items[count->context].tgid] += count->samples;
	}
	namer_destroy(namer);
	for (enum scene_file file = 0; has_samples(file); file++)
		require(file == victim ? samples[file] < SCENE_SAMPLES
				       : samples[file] == SCENE_SAMPLES);
	return samples[victim];
}

static void check_verdict(const struct store_scene *scene, enum scene_file victim, size_t size,
			  uint64_t own_samples)
{
	OP_AUTO(verification_free) struct verification found = verify_scene();
	/* A log that ends between two batches is a whole log of an earlier time. */
	bool is_whole = victim == SCENE_JIT_LOG && size == scene->first_batch;
	bool is_harmless = is_whole || (victim == SCENE_JIT_LOG && !size);

	require(found.verdict.flaws[ODB_DAMAGE] == !is_harmless);
	require(is_whole || strstr(op_buffer_text(&found.lines), scene->files[victim].path));
	require(found.verdict.samples == own_samples + (4U - has_samples(victim)) * SCENE_SAMPLES);
}

static void start_recorder(struct op_buffer *heard)
{
	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };
	struct odb_store *store;
	struct op_error error;

	if (odb_store_read_settings("s", &words, &error))
		op_buffer_printf(heard, "%s\n", error.message);
	require_ok(odb_store_open("s", warner_into(heard), &store, &error));
	require(odb_store_take_sequence(store) == 7);
	odb_store_prune(store);
	odb_store_close(store);
}

static void put_back(const struct store_scene *scene, enum scene_file file, size_t size)
{
	write_bytes(scene->files[file].path, scene->files[file].bytes.data, size);
}

START_TEST(file_cut_at_any_length_is_named_and_harms_no_other)
{
	OP_AUTO(store_scene_free) struct store_scene scene;
	enum scene_file victim = _i;

	store_scene_make(&scene);
	/* It is no ELF file, so the names have to come from its saved symbols. */
	require_ok(unlink(scene.files[SCENE_COPY].path));
	for (size_t size = 0; size < scene.files[victim].bytes.size; size++) {
		OP_AUTO(op_buffer_free) struct op_buffer heard = { 0 };

		unlink(SCENE_SESSION "/0000000006-0000000006.slice");
		unlink(SCENE_SESSION "/0000000006.0.live.damaged");
		put_back(&scene, SCENE_TABLE, scene.files[SCENE_TABLE].bytes.size);
		put_back(&scene, victim, size);

		uint64_t own_samples = check_report(victim, &heard);

		require(!has_samples(victim) ||
			strstr(op_buffer_text(&heard), scene.files[victim].path));
		check_verdict(&scene, victim, size, own_samples);
		start_recorder(&heard);
		require(victim < SCENE_IDENTITY ||
			strstr(op_buffer_text(&heard), scene.files[victim].path));
		require(check_report(victim, &heard) == own_samples);
	}
}

void add_truncation_tests(TCase *tests)
{
	tcase_add_loop_test(tests, file_cut_at_any_length_is_named_and_harms_no_other, 0,
			    SCENE_FILES);
}
