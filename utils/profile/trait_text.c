#include "utils/profile/trait_text.h"

#include <inttypes.h>
#include <linux/perf_event.h>

#include "libop/base/cleanup.h"

enum { CACHE_LINE = 64 };

/* The names of the set bits, from the lowest. A NULL name is left out. */
#define ADD_BITS(out, bits, separator, names)                                                      \
	add_bits(out, bits, separator, names, OP_COUNT_OF(names))

static void add_bits(struct op_buffer *out, uint64_t bits, const char *separator,
		     const char *const *names, size_t count)
{
	size_t start = out->size;

	for (size_t i = 0; i < count; i++)
		if (bits >> i & 1 && names[i])
			op_buffer_printf(out, "%s%s", out->size > start ? separator : "", names[i]);
}

static union perf_mem_data_src source_of(uint64_t value)
{
	return (union perf_mem_data_src){ .val = value };
}

/* Levels and TLBs have the same two bits for it. */
static void add_outcome(struct op_buffer *out, size_t start, uint64_t bits)
{
	const char *space = out->size > start ? " " : "";

	if (bits & PERF_MEM_LVL_HIT)
		op_buffer_printf(out, "%shit", space);
	else if (bits & PERF_MEM_LVL_MISS)
		op_buffer_printf(out, "%smiss", space);
}

void trait_text_access(uint64_t value, struct op_buffer *out)
{
	static const char *const names[] = { NULL, "load", "store", "prefetch", "fetch" };
	union perf_mem_data_src source = source_of(value);

	if (source.mem_op > PERF_MEM_OP_NA && (source.mem_lock & PERF_MEM_LOCK_LOCKED))
		op_buffer_printf(out, "locked ");
	ADD_BITS(out, source.mem_op, " and ", names);
}

void trait_text_level(uint64_t value, struct op_buffer *out)
{
	static const char *const by_number[16] = {
		NULL,
		"L1",
		"L2",
		"L3",
		"L4",
		"L2 miss buffer",
		"memory-side cache",
		"L0",
		"uncached",
		"CXL",
		"I/O",
		"cache",
		"fill buffer",
		"RAM",
		"persistent memory",
	};
	static const char *const by_bit[] = {
		[3] = "L1",
		"fill buffer",
		"L2",
		"L3",
		"RAM",
		"remote RAM",
		"remote RAM (2 hops)",
		"remote cache",
		"remote cache (2 hops)",
		"I/O",
		"uncached",
	};
	union perf_mem_data_src source = source_of(value);
	size_t start = out->size;

	/* Kernels before 4.14, and some CPUs, have only the bits. */
	if (by_number[source.mem_lvl_num])
		op_buffer_printf(out, "%s%s", source.mem_remote ? "remote " : "",
				 by_number[source.mem_lvl_num]);
	else
		ADD_BITS(out, source.mem_lvl, " or ", by_bit);
	add_outcome(out, start, source.mem_lvl);
}

void trait_text_tlb(uint64_t value, struct op_buffer *out)
{
	static const char *const names[] = { [3] = "L1", "L2", "page walk", "page fault" };
	size_t start = out->size;

	ADD_BITS(out, source_of(value).mem_dtlb, " or ", names);
	add_outcome(out, start, source_of(value).mem_dtlb);
}

void trait_text_snoop(uint64_t value, struct op_buffer *out)
{
	static const char *const names[] = { NULL,	     "no snoop",  "hit", "miss",
					     "hit modified", "forwarded", "peer" };
	union perf_mem_data_src source = source_of(value);

	ADD_BITS(out, source.mem_snoop | (uint64_t)source.mem_snoopx << 5, " or ", names);
}

void trait_text_abort(uint64_t value, struct op_buffer *out)
{
	static const char *const names[] = {
		"elided lock", NULL,	   "own instruction", "outside event",
		"may retry",   "conflict", "write capacity",  "read capacity",
	};
	uint64_t code = value >> PERF_TXN_ABORT_SHIFT;
	size_t start = out->size;

	ADD_BITS(out, value, ", ", names);
	if (code)
		op_buffer_printf(out, "%scode 0x%" PRIx64, out->size > start ? ", " : "", code);
	if (out->size == start)
		op_buffer_printf(out, "no cause given");
}

void trait_text_latency(uint64_t value, struct op_buffer *out)
{
	uint64_t least = value ? UINT64_C(1) << (63 - __builtin_clzll(value)) : 0;

	if (value < 2)
		op_buffer_printf(out, "%" PRIu64, value);
	else
		op_buffer_printf(out, "%" PRIu64 "-%" PRIu64, least, least + (least - 1));
}

void trait_text_address(uint64_t value, struct op_buffer *out)
{
	op_buffer_printf(out, "0x%" PRIx64, value);
}

void trait_text_cache_line(uint64_t value, struct op_buffer *out)
{
	trait_text_address(value - value % CACHE_LINE, out);
}

void trait_text_number(uint64_t value, struct op_buffer *out)
{
	if (value <= INT32_MAX)
		op_buffer_printf(out, "%" PRIu64, value);
	else if (0 - value <= UINT16_MAX)
		op_buffer_printf(out, "-%" PRIu64, 0 - value);
	else
		trait_text_address(value, out);
}
