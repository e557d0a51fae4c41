/* What every test needs. Each test runs in a process and an empty working directory of its own. */
#pragma once

#include <check.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdbool.h>
#include <string.h>

#include "libop/base/buffer.h"
#include "libop/base/cleanup.h"
#include "libop/base/error.h"

/** For long loops: Check's own assertions make a system call even when they hold. */
#define require(condition) ((condition) ? (void)0 : ck_abort_msg("%s does not hold", #condition))
#define require_ok(call) require((call) == 0)

#define assert_contains(text, part) ck_assert_msg(strstr(text, part), "no '%s' in '%s'", part, text)

/** Run @test for each row of @table, with the row's number in _i. */
#define add_table_test(tests, test, table) tcase_add_loop_test(tests, test, 0, OP_COUNT_OF(table))
/** Run @test with each seed below @count in _i, which Check prints with a failure. */
#define add_seeded_test(tests, test, count) tcase_add_loop_test(tests, test, 0, count)

/** The same numbers on every machine. Any state is a seed. */
struct rng {
	uint64_t state;
};

uint64_t rng_next(struct rng *rng);
uint32_t rng_below(struct rng *rng, size_t limit);

#define rng_pick(rng, array) ((array)[rng_below(rng, OP_COUNT_OF(array))])

/** Creates the directories on the way. */
void write_bytes(const char *path, const void *data, size_t size);
void write_text(const char *path, const char *text);
struct op_buffer read_bytes(const char *path);
bool exists(const char *path);
/** Without "." and "..". */
size_t count_files(const char *directory);

/** A warner that appends each message to @heard as a line. */
struct op_warner warner_into(struct op_buffer *heard);
/** A warner that fails the test. */
struct op_warner no_warnings(void);

/** How often our code has asked for memory on this thread. */
size_t allocation_count(void);

/** Have this thread killed just before the @calls-th time that our code changes a file. */
void die_within(size_t calls);
