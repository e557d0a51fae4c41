#include "libop/perf/ibs.h"

#include "libop/base/cleanup.h"

/* What a record says, whichever register has it. */
enum fact {
	FETCH = 1 << 0,
	OP = 1 << 1,
	ATTEMPTED = 1 << 2,
	COMPLETED = 1 << 3,
	TRANSLATED = 1 << 4,
	L1_TLB_MISS = 1 << 5,
	L2_TLB_MISS = 1 << 6,
	CACHE_MISS = 1 << 7,
	PAGE_2M = 1 << 8,
	PAGE_1G = 1 << 9,
	BRANCH = 1 << 10,
	TAKEN = 1 << 11,
	MISPREDICTED = 1 << 12,
	RETURN = 1 << 13,
	LOAD = 1 << 14,
	STORE = 1 << 15,
	ACCESS = 1 << 16,
	MISALIGNED = 1 << 17,
	WRITE_COMBINING = 1 << 18,
	UNCACHED = 1 << 19,
	LOCKED = 1 << 20,
	ALREADY_ASKED_FOR = 1 << 21,
	PREFETCH = 1 << 22,
	L2_MISS = 1 << 23,
	/* A load that was served from beyond the core. */
	SERVED = 1 << 24,
	REMOTE = 1 << 25,
	DRAM = 1 << 26,
};

enum timer { UNTIMED, FETCH_TIME, TAG_TO_RETIRE, COMPLETION_TO_RETIRE, MISS_TIME, TIMERS };

struct reading {
	uint32_t facts;
	uint16_t cycles[TIMERS];
};

static const struct {
	const char *name;
	uint32_t with;
	uint32_t without;
	enum timer timer;
} events[] = {
	{ "IBS_FETCH_ALL", FETCH, 0, UNTIMED },
	{ "IBS_FETCH_KILLED", FETCH, ATTEMPTED, UNTIMED },
	{ "IBS_FETCH_ATTEMPTED", FETCH | ATTEMPTED, 0, UNTIMED },
	{ "IBS_FETCH_COMPLETED", FETCH | COMPLETED, 0, UNTIMED },
	{ "IBS_FETCH_ABORTED", FETCH | ATTEMPTED, COMPLETED, UNTIMED },
	{ "IBS_FETCH_ITLB_HITS", FETCH | TRANSLATED, L1_TLB_MISS, UNTIMED },
	{ "IBS_FETCH_L1_ITLB_MISSES_L2_ITLB_HITS", FETCH | L1_TLB_MISS, L2_TLB_MISS, UNTIMED },
	{ "IBS_FETCH_L1_ITLB_MISSES_L2_ITLB_MISSES", FETCH | L1_TLB_MISS | L2_TLB_MISS, 0,
	  UNTIMED },
	{ "IBS_FETCH_ICACHE_MISSES", FETCH | CACHE_MISS, 0, UNTIMED },
	{ "IBS_FETCH_ICACHE_HITS", FETCH | COMPLETED, CACHE_MISS, UNTIMED },
	{ "IBS_FETCH_L2_MISSES", FETCH | L2_MISS, 0, UNTIMED },
	{ "IBS_FETCH_4K_PAGE", FETCH | TRANSLATED, PAGE_2M | PAGE_1G, UNTIMED },
	{ "IBS_FETCH_2M_PAGE", FETCH | TRANSLATED | PAGE_2M, PAGE_1G, UNTIMED },
	{ "IBS_FETCH_1G_PAGE", FETCH | TRANSLATED | PAGE_1G, PAGE_2M, UNTIMED },
	{ "IBS_FETCH_LATENCY", FETCH | ATTEMPTED, 0, FETCH_TIME },
	{ "IBS_OP_ALL", OP, 0, UNTIMED },
	{ "IBS_OP_TAG_TO_RETIRE", OP, 0, TAG_TO_RETIRE },
	{ "IBS_OP_COMP_TO_RET", OP, 0, COMPLETION_TO_RETIRE },
	{ "IBS_OP_BRANCH_RETIRED", BRANCH, 0, UNTIMED },
	{ "IBS_OP_MISPREDICTED_BRANCH", BRANCH | MISPREDICTED, 0, UNTIMED },
	{ "IBS_OP_TAKEN_BRANCH", BRANCH | TAKEN, 0, UNTIMED },
	{ "IBS_OP_MISPREDICTED_BRANCH_TAKEN", BRANCH | TAKEN | MISPREDICTED, 0, UNTIMED },
	{ "IBS_OP_RETURNS", BRANCH | RETURN, 0, UNTIMED },
	{ "IBS_OP_MISPREDICTED_RETURNS", BRANCH | RETURN | MISPREDICTED, 0, UNTIMED },
	{ "IBS_OP_ALL_LOAD_STORE", ACCESS, 0, UNTIMED },
	{ "IBS_OP_LOAD", LOAD, 0, UNTIMED },
	{ "IBS_OP_STORE", STORE, 0, UNTIMED },
	{ "IBS_OP_L1_DTLB_HITS", ACCESS | TRANSLATED, L1_TLB_MISS, UNTIMED },
	{ "IBS_OP_L1_DTLB_MISS_L2_DTLB_HIT", ACCESS | L1_TLB_MISS, L2_TLB_MISS, UNTIMED },
	{ "IBS_OP_L1_L2_DTLB_MISS", ACCESS | L1_TLB_MISS | L2_TLB_MISS, 0, UNTIMED },
	{ "IBS_OP_DATA_CACHE_MISS", ACCESS | CACHE_MISS, 0, UNTIMED },
	{ "IBS_OP_DATA_HITS", ACCESS, CACHE_MISS, UNTIMED },
	{ "IBS_OP_L2_MISS", ACCESS | L2_MISS, 0, UNTIMED },
	{ "IBS_OP_MISALIGNED_DATA_ACC", ACCESS | MISALIGNED, 0, UNTIMED },
	{ "IBS_OP_WC_MEM_ACCESS", ACCESS | WRITE_COMBINING, 0, UNTIMED },
	{ "IBS_OP_UC_MEM_ACCESS", ACCESS | UNCACHED, 0, UNTIMED },
	{ "IBS_OP_LOCKED", ACCESS | LOCKED, 0, UNTIMED },
	{ "IBS_OP_MAB_HIT", ACCESS | ALREADY_ASKED_FOR, 0, UNTIMED },
	{ "IBS_OP_SOFTWARE_PREFETCH", PREFETCH, 0, UNTIMED },
	{ "IBS_OP_DC_LOAD_LAT", LOAD | CACHE_MISS, PREFETCH, MISS_TIME },
	{ "IBS_OP_NB_LOCAL_ONLY", SERVED, REMOTE, UNTIMED },
	{ "IBS_OP_NB_REMOTE_ONLY", SERVED | REMOTE, 0, UNTIMED },
	{ "IBS_OP_NB_LOCAL_DRAM", SERVED | DRAM, REMOTE, UNTIMED },
	{ "IBS_OP_NB_REMOTE_DRAM", SERVED | DRAM | REMOTE, 0, UNTIMED },
};

_Static_assert(OP_COUNT_OF(events) == OP_IBS_EVENTS, "callers make room for all");

const char *op_ibs_event_name(uint32_t event)
{
	return events[event].name;
}

static uint32_t if_bit(uint64_t value, unsigned bit, uint32_t facts)
{
	return value >> bit & 1 ? facts : 0;
}

static struct reading read_fetch(struct op_cursor *registers)
{
	uint64_t control = op_cursor_u64(registers);
	struct reading reading = { .cycles[FETCH_TIME] = (uint16_t)(control >> 32) };

	reading.facts = FETCH | if_bit(control, 50, ATTEMPTED | COMPLETED) |
			if_bit(control, 51, ATTEMPTED | CACHE_MISS) |
			if_bit(control, 52, ATTEMPTED | TRANSLATED) | if_bit(control, 53, PAGE_2M) |
			if_bit(control, 54, PAGE_1G) |
			if_bit(control, 55, ATTEMPTED | L1_TLB_MISS) |
			if_bit(control, 56, ATTEMPTED | L2_TLB_MISS) | if_bit(control, 58, L2_MISS);
	return reading;
}

static struct reading read_op(struct op_cursor *registers)
{
	enum { FROM_DRAM = 3 };

	/* The control register and the instruction's address. */
	op_cursor_take(registers, 2, sizeof(uint64_t));

	uint64_t op = op_cursor_u64(registers);
	uint64_t fabric = op_cursor_u64(registers);
	uint64_t cache = op_cursor_u64(registers);
	uint64_t source = (fabric & 7) | (fabric >> 6 & 3) << 3;
	struct reading reading = { .cycles = { [COMPLETION_TO_RETIRE] = (uint16_t)op,
					       [TAG_TO_RETIRE] = (uint16_t)(op >> 16),
					       [MISS_TIME] = (uint16_t)(cache >> 32) } };

	reading.facts = OP | if_bit(op, 34, RETURN) | if_bit(op, 35, TAKEN) |
			if_bit(op, 36, MISPREDICTED) | if_bit(op, 37, BRANCH) |
			if_bit(cache, 0, ACCESS | LOAD) | if_bit(cache, 1, ACCESS | STORE) |
			if_bit(cache, 2, L1_TLB_MISS) | if_bit(cache, 3, L2_TLB_MISS) |
			if_bit(cache, 7, CACHE_MISS) | if_bit(cache, 8, MISALIGNED) |
			if_bit(cache, 13, WRITE_COMBINING) | if_bit(cache, 14, UNCACHED) |
			if_bit(cache, 15, LOCKED) | if_bit(cache, 16, ALREADY_ASKED_FOR) |
			if_bit(cache, 17, TRANSLATED) | if_bit(cache, 20, L2_MISS) |
			if_bit(cache, 21, PREFETCH);
	/* For any other operation, that register is left over from an earlier one. */
	if (source && (reading.facts & (LOAD | CACHE_MISS | PREFETCH | ALREADY_ASKED_FOR)) ==
			      (LOAD | CACHE_MISS))
		reading.facts |=
			SERVED | if_bit(fabric, 4, REMOTE) | (source == FROM_DRAM ? DRAM : 0U);
	return reading;
}

size_t op_ibs_derive(enum op_raw_kind kind, struct op_bytes raw,
		     struct op_ibs_finding findings[OP_IBS_EVENTS])
{
	struct op_cursor registers = op_cursor_over(raw.data, raw.size);
	size_t count = 0;

	if (kind == OP_RAW_FIELDS || !raw.size)
		return 0;
	/* The CPU's capabilities. */
	op_cursor_u32(&registers);

	struct reading reading =
		kind == OP_RAW_IBS_OP ? read_op(&registers) : read_fetch(&registers);

	for (uint32_t i = 0; i < OP_IBS_EVENTS && !registers.failed; i++)
		if ((reading.facts & (events[i].with | events[i].without)) == events[i].with)
			findings[count++] =
				(struct op_ibs_finding){ i, reading.cycles[events[i].timer] };
	return count;
}
