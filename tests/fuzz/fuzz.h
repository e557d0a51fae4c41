/* One libFuzzer program for all our parsers; see docs/architecture.md. Targets run in a scratch
 * working directory, which run.py provides. */
#pragma once

#include <fcntl.h>
#include <stdio.h>

#include "libdb/odb_samples.h"
#include "libop/base/cleanup.h"
#include "libop/base/cursor.h"

struct fuzz_target {
	const char *name;
	/* The input is in a block of just its size. */
	void (*run)(struct op_cursor input);
	/* Calls fuzz_seed(). NULL if all seeds come from seeds/ or from run.py. */
	void (*make_seeds)(void);
};

/* Each list ends with a row of zeros. */
extern const struct fuzz_target command_targets[], elf_targets[], event_targets[], fleet_targets[],
	import_targets[], jit_targets[], oprofile_targets[], proc_targets[], record_targets[],
	serve_targets[], session_targets[], store_targets[], symbols_targets[], trace_targets[],
	unwind_targets[];

/** A promise of the code under test. Breaking it is a finding, like a crash. */
#define expect(condition)                                                                          \
	((condition)                                                                               \
		 ? (void)0                                                                         \
		 : (fprintf(stderr, "%s:%d: %s does not hold\n", __FILE__, __LINE__, #condition),  \
		    abort()))

void fuzz_seed(const void *data, size_t size);
void fuzz_seed_file(const char *path);

/** Read every byte, so that the sanitizers check the pointer. Accept NULL. */
void fuzz_touch(const void *data, size_t size);
void fuzz_touch_text(const char *text);

/** The input as a string, to be freed. */
char *fuzz_text(struct op_cursor input);

/** The input up to the next form feed, which is dropped. */
struct op_cursor fuzz_part(struct op_cursor *input);

/** Creates the directories on the way. */
void fuzz_write(const char *path, struct op_cursor content);

/** Remove a directory and all that is in it. */
void fuzz_remove(const char *path);

int fuzz_open_directory(const char *path);

static inline struct op_cursor bytes_of(const struct op_buffer *buffer)
{
	return op_cursor_over(buffer->data, buffer->size);
}

/* A mutated file would hardly ever pass its checksum or inflate. So an input is a run of plain
 * sections, each with type (1 byte), counter (1), rows (2) and size (2), and is then sealed. */

/** Append the file that has the input's sections. */
void fuzz_seal(struct op_cursor input, const char *magic, struct op_buffer *file);

/** The reverse, as a seed. */
void fuzz_seed_sealed(const struct op_buffer *file, const char *magic);

/** Make every kind of report of @samples, as chosen by the specification @words. */
void fuzz_report(const struct odb_samples *samples, const char *const *words);

/** The same for a profile that is finished. */
struct profile;
void fuzz_print(struct profile *profile);

/** Widen and settle a frame by what is in images/, as a roll-up does. */
void fuzz_coarsen(int images_fd, const struct odb_image *image, uint64_t offset);

/** Ask a binary all that reports do about its first @size bytes, and close it. */
struct op_binary;
void fuzz_binary(struct op_binary *binary, size_t size);

/** Fill the empty @samples with a little of everything. */
void fuzz_example(struct odb_samples *samples);

/** Send back each request's piece as the whole reply. Does not return. */
void fuzz_echo_parser(void);
