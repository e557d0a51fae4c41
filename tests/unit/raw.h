/* Builds perf records as the kernel lays them out. */
#pragma once

#include <linux/perf_event.h>
#include <stddef.h>
#include <stdint.h>

/** Two 32-bit fields as one word. */
#define PAIR(first, second) ((uint64_t)(second) << 32 | (uint32_t)(first))

/** A run of words with its length. */
struct words {
	size_t count;
	uint64_t at[12];
};

#define WORDS(...)                                                                                 \
	{                                                                                          \
		sizeof((uint64_t[]){ __VA_ARGS__ }) / sizeof(uint64_t),                            \
		{                                                                                  \
			__VA_ARGS__                                                                \
		}                                                                                  \
	}

union raw {
	struct perf_event_header header;
	uint64_t words[128];
};

union raw raw_begin(uint32_t type, uint16_t misc);
void raw_add(union raw *raw, uint64_t word);
void raw_add_words(union raw *raw, const struct words *words);
/** Add @text and its NUL, padded to whole words. */
void raw_add_text(union raw *raw, const char *text);

/** The record as if it had only @size bytes, in a block of just that size for the caller to free.
 *  Reading past it is then an error under AddressSanitizer. */
struct perf_event_header *raw_cut(const union raw *raw, size_t size);
