#include "tests/unit/raw.h"

#include "tests/unit/support.h"

union raw raw_begin(uint32_t type, uint16_t misc)
{
	return (union raw){ .header = { type, misc, sizeof(struct perf_event_header) } };
}

void raw_add(union raw *raw, uint64_t word)
{
	require(raw->header.size < sizeof(*raw));
	raw->words[raw->header.size / sizeof(word)] = word;
	raw->header.size += sizeof(word);
}

void raw_add_words(union raw *raw, const struct words *words)
{
	for (size_t i = 0; i < words->count; i++)
		raw_add(raw, words->at[i]);
}

void raw_add_text(union raw *raw, const char *text)
{
	for (size_t at = 0; at <= strlen(text); at += sizeof(uint64_t)) {
		uint64_t word = 0;

		memcpy(&word, text + at, strnlen(text + at, sizeof(word)));
		raw_add(raw, word);
	}
}

struct perf_event_header *raw_cut(const union raw *raw, size_t size)
{
	struct perf_event_header *header = malloc(size);

	require(header);
	memcpy(header, raw, size);
	header->size = (uint16_t)size;
	return header;
}
