/* Fills live tables with random stacks, and a tally with what a reader should then find. */
#pragma once

#include "libdb/odb_table.h"
#include "tests/unit/tally.h"

enum { WRITER_IMAGES = 3, WRITER_PERIOD = 1000 };

struct writer {
	struct odb_table *table;
	uint32_t counter;
	uint64_t end;
	uint32_t images[WRITER_IMAGES];
	struct rng rng;
};

/** A session in the directory @path, which is created if need be. */
struct odb_session session_open(const char *path, struct op_warner warner);
void session_close(struct odb_session *session);

/** Create a table of the smallest size. Its samples depend only on the two numbers, and are from
 *  the second that @sequence counts. */
struct writer writer_open(int dir_fd, uint64_t sequence, uint32_t counter);
/** Add a sample, also to @model unless that is NULL. Returns false if the table is full. */
bool writer_add(struct writer *writer, struct tally *model);
void writer_sync(struct writer *writer);
void writer_close(struct writer *writer);

/** Leave a table with a dozen samples, as a recorder that died would. */
void write_table(int dir_fd, uint64_t sequence, uint32_t counter, struct tally *model);

/** The session at @path reads as @model, without a warning. */
void assert_session_holds(const char *path, struct tally *model);
