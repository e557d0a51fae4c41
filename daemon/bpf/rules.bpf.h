/* The unwind tables that the recorder has put into the kernel, and a memo in front of them. */
#pragma once

#include "daemon/bpf/kernel.bpf.h"
#include "daemon/bpf/shared.h"

/* The recorder sets the sizes. */
struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct opd_bpf_file);
	__type(value, struct opd_bpf_table);
} op_tables SEC(".maps");

struct {
	__uint(type, BPF_MAP_TYPE_HASH);
	__uint(map_flags, BPF_F_NO_PREALLOC);
	__type(key, struct opd_bpf_page_key);
	__type(value, union opd_bpf_page);
} op_pages SEC(".maps");

enum { MEMO_BITS = 11, WIDEST_STEP = 256 };

struct memo {
	uint32_t table;
	uint32_t offset;
	struct op_rule rule;
};

static __always_inline uint32_t memo_number(uint32_t table, uint32_t offset)
{
	return (offset + table * 0x3779b1U) * 0x9e3779b1U >> (32 - MEMO_BITS);
}

/* What the last row of a page that starts at or before @offset leads to, or -1. */
__noinline int search_page(uint32_t table, uint32_t number, uint32_t offset)
{
	struct opd_bpf_page_key key = { table, number };
	const union opd_bpf_page *page = bpf_map_lookup_elem(&op_pages, &key);
	uint64_t at = 0;

	if (!page)
		return -1;
	/* Without a branch on the data, which would make the verifier try each outcome. */
	for (uint64_t step = WIDEST_STEP; step; step /= 2) {
		uint64_t next = at + step;

		OPAQUE(next);
		if (next < OPD_BPF_PAGE_ROWS) {
			uint64_t is_beyond = ((uint64_t)offset - page->rows[next].start) >> 63;

			OPAQUE(is_beyond);
			at += step * (is_beyond ^ 1);
		}
	}
	OPAQUE(at);
	return at < OPD_BPF_PAGE_ROWS ? (int)page->rows[at].next : -1;
}

/* Returns 0, or -1 if the table has just been evicted. */
__noinline int fill_memo(struct memo *memo, const struct opd_bpf_table *table, uint32_t offset)
{
	if (!memo || !table)
		return -1;

	int next = table->root;

	for (int level = 0; level < OPD_BPF_PAGE_LEVELS && level < table->levels && next >= 0;
	     level++)
		next = search_page(table->id, (uint32_t)next, offset);

	struct opd_bpf_page_key key = { table->id,
					OPD_BPF_RULE_PAGES + (uint32_t)next / OPD_BPF_PAGE_RULES };
	const union opd_bpf_page *page = next < 0 ? NULL : bpf_map_lookup_elem(&op_pages, &key);
	uint64_t at = (uint32_t)next % OPD_BPF_PAGE_RULES;

	OPAQUE(at);
	if (!page || at >= OPD_BPF_PAGE_RULES)
		return -1;
	*memo = (struct memo){ table->id, offset, page->rules[at] };
	return 0;
}
