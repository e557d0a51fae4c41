/* Numbers and lists as users and the kernel write them. A parser accepts the whole text or
 * returns false and leaves its result alone. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/array.h"

/** Decimal, or hexadecimal after 0x; no sign, and at most @max. */
bool op_parse_number(const char *text, uint64_t max, uint64_t *ret);

/* The numbers of these three may have up to four decimals. */

/** A number and one of ms, s, m, h, d, w; seconds without a unit. The result is in nanoseconds. */
bool op_parse_duration(const char *text, uint64_t *ret);

/** A number of bytes, optionally followed by K, M, G or T. Those count in 1024s, however they are
 *  spelt: K, KB, KiB. */
bool op_parse_size(const char *text, uint64_t *ret);

enum { OP_MILLION = 1000000 };

/** A percentage, with or without its sign. The result is in millionths. */
bool op_parse_percent(const char *text, uint64_t *ret);

struct op_quantity {
	char text[32];
};

/* These two write what the parsers above read back: "90s", "1536K". */
struct op_quantity op_exact_duration(uint64_t length);
struct op_quantity op_exact_size(uint64_t size);

/** "1.5M", for people. */
struct op_quantity op_rough_size(uint64_t size);

enum { OP_MAX_CPUS = 8192 };

typedef OP_ARRAY(uint32_t) op_cpu_list;

/** Append the CPUs of a list such as "0,2-5". On failure some may have been appended. */
bool op_parse_cpus(const char *text, op_cpu_list *cpus);

/** Like strsep() on commas, where "\," stands for a comma within an item. */
char *op_next_item(char **list);
