/* A small store with a file of every type, in the directory "s". */
#pragma once

#include "libdb/odb_verify.h"
#include "tests/unit/writer.h"

#define SCENE_SESSION "s/samples/current"

enum scene_file {
	SCENE_SLICE,
	SCENE_ROLLUP,
	SCENE_FLAT,
	SCENE_TABLE,
	SCENE_KERNEL_SYMBOLS,
	SCENE_FILE_SYMBOLS,
	SCENE_JIT_LOG,
	SCENE_COPY,
	SCENE_IDENTITY,
	SCENE_SETTINGS,
	SCENE_FILES,
};

/** Each of the first four files has so many samples, under a tgid that is its scene_file. */
enum { SCENE_SAMPLES = 7 };

struct store_scene {
	struct {
		char path[160];
		struct op_buffer bytes;
	} files[SCENE_FILES];
	uint64_t hash_seed;
	/* The JIT log has two batches, and this is where the first ends. */
	size_t first_batch;
};

/** Its samples are in the functions kernel_function, file_function and jit_function. */
void store_scene_make(struct store_scene *scene);
void store_scene_free(struct store_scene *scene);

/** Samples as in its files, with these sequence numbers. */
struct odb_samples store_scene_samples(const struct store_scene *scene, uint64_t first,
				       uint64_t last, uint32_t tgid);

/** Write and free them. */
void store_scene_add_slice(struct odb_samples samples);

struct verification {
	struct odb_verdict verdict;
	/* "SEVERITY PATH: WHAT; COST" for each flaw. */
	struct op_buffer lines;
};

struct verification verify_scene(void);
void verification_free(struct verification *verification);
