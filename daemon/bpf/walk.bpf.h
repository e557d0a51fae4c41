/* Walks the current task's user stack where it lies. All state is in a map, so that the verifier
 * has none to follow. What every frame needs is inlined, since the kernel's guards against
 * speculation make calls dear; the rest is in global functions, which are verified only once. */
#pragma once

#include "daemon/bpf/areas.bpf.h"
#include "daemon/bpf/bell.bpf.h"
#include "daemon/bpf/rules.bpf.h"

const volatile struct opd_bpf_config config SEC(".rodata.config") = { 0 };

enum {
	/* The stack is read in aligned blocks, which cannot reach into another page. */
	BLOCK_SIZE = 2048,
	BLOCKS = 2,
	KNOWN_CODE = 8,
	SMALLEST_PAGE = 4096,
};

/* A mapping that a walk has been through. */
struct code {
	uint64_t start;
	uint64_t size;
	/* Added to an address, gives the offset. */
	uint64_t bias;
	/* Its id is 0 for generated code. */
	struct opd_bpf_table table;
};

struct op_walk {
	struct op_frame frame;
	/* That of the code and the stack below. */
	struct layout layout;
	uint32_t next_code;
	uint32_t last_code;
	struct code code[KNOWN_CODE];
	/* The last one that was looked at. */
	struct area stack;
	struct opd_bpf_file missing_file;
	uint64_t missing_offset;
	uint64_t modified_if_deleted;
	uint64_t block_starts[BLOCKS];
	uint64_t blocks[BLOCKS][BLOCK_SIZE / sizeof(uint64_t)];
	struct node node;
	/* Stays all zeros. */
	struct memo no_table;
	struct memo memos[1 << MEMO_BITS];
	struct opd_bpf_report report;
	union {
		uint64_t frames[OPD_BPF_MOST_FRAMES];
		/* The verifier does not see that a copy ends within the largest stack. */
		uint8_t bytes[OPD_BPF_LARGEST_STACK + SMALLEST_PAGE];
	};
};

static __always_inline const struct op_architecture *architecture_of(const struct op_walk *walk)
{
	(void)walk;
#ifdef OP_FOR_ARM64
	return &op_arm64;
#else
	return &op_x86_64;
#endif
}

/* Returns whether it could be read. */
__noinline int read_block(struct op_walk *walk, uint64_t start)
{
	uint64_t block = start / BLOCK_SIZE % BLOCKS;

	if (!walk)
		return false;
	walk->block_starts[block] = UINT64_MAX;
	if (bpf_probe_read_user(walk->blocks[block], BLOCK_SIZE, (void *)start))
		return false;
	walk->block_starts[block] = start;
	return true;
}

static __always_inline bool read_word(struct op_walk *walk, uint64_t address, uint64_t *ret)
{
	uint64_t start = address & -(uint64_t)BLOCK_SIZE;
	uint64_t block = address / BLOCK_SIZE % BLOCKS;

	if (address % sizeof(uint64_t) ||
	    (walk->block_starts[block] != start && !read_block(walk, start)))
		return false;
	*ret = walk->blocks[block][address % BLOCK_SIZE / sizeof(uint64_t)];
	return true;
}

/* Makes walk->stack the mapping that the stack pointer is in, and returns whether there is one. */
__noinline int find_stack(struct op_walk *walk)
{
	if (!walk)
		return false;

	uint64_t pointer = walk->frame.registers[architecture_of(walk)->stack_pointer];

	if (pointer - walk->stack.start < walk->stack.end - walk->stack.start ||
	    find_area(&walk->stack, &walk->node, pointer) == FOUND)
		return true;
	walk->stack = (struct area){ 0 };
	return false;
}

static __always_inline bool is_in_stack(struct op_walk *walk, uint64_t address)
{
	return find_stack(walk) && address < walk->stack.end;
}

#include "libop/unwind/step.h"

/* In another namespace, the same file has a path that may soon lead nowhere. */
static __always_inline bool is_familiar(const struct opd_bpf_table *table)
{
	return table && table->is_familiar &&
	       bpf_get_current_task_btf()->nsproxy->mnt_ns->ns.inum == config.mount_namespace;
}

/* Enter the mapping at @address in walk->code. Returns its place, or minus how the walk ends. */
__noinline int learn_code(struct op_walk *walk, uint64_t address)
{
	struct area area = { 0 };
	/* Linux 6.1 takes no key that lies in a function's argument. */
	struct opd_bpf_file file = { 0 };
	uint64_t first_page = 0;

	if (!walk)
		return -OPD_BPF_HANDED_OVER;

	int finding = find_area(&area, &walk->node, address);
	enum code_kind kind = finding == FOUND ? identify(&area, &file, &first_page) : NO_CODE;
	struct code code = { area.start, area.end - area.start,
			     .bias = first_page * config.page_size - area.start };

	if (finding == NO_TELLING || kind == REPLACED_CODE) {
		ring_bell(0);
		return -OPD_BPF_HANDED_OVER;
	}
	/* That the first frame is in no code says more about our reading of the tree. */
	if (kind == NO_CODE)
		return walk->report.frame_count ? -OPD_BPF_AT_UNMAPPED_CALLER
						: -OPD_BPF_HANDED_OVER;

	const struct opd_bpf_table *table =
		kind == CODE_OF_FILE ? bpf_map_lookup_elem(&op_tables, &file) : NULL;

	if (!is_familiar(table))
		ring_bell(file.inode ^ file.changed);
	if (table) {
		code.table = *table;
	} else if (kind == CODE_OF_FILE) {
		walk->missing_file = file;
		walk->missing_offset = address + code.bias;
		walk->modified_if_deleted = modified_if_deleted(&area);
		return -OPD_BPF_HANDED_OVER;
	}

	uint32_t place = walk->next_code++ % KNOWN_CODE;

	walk->code[place] = code;
	return (int)place;
}

/* The place of the mapping at @address in walk->code, or minus how the walk ends. */
__noinline int find_code(struct op_walk *walk, uint64_t address)
{
	for (int place = 0; walk && place < KNOWN_CODE; place++)
		if (address - walk->code[place].start < walk->code[place].size)
			return place;
	return learn_code(walk, address);
}

static __always_inline void forget_code(struct op_walk *walk)
{
	for (int i = 0; i < KNOWN_CODE; i++)
		walk->code[i].size = 0;
}

/* Report the frame and leave it. Returns 0, or how the walk ends. */
static __always_inline int take_frame(struct op_walk *walk)
{
	uint64_t address = op_frame_address(&walk->frame);
	const struct code *code = &walk->code[walk->last_code % KNOWN_CODE];

	if (address - code->start >= code->size) {
		int place = find_code(walk, address);

		if (place < 0)
			return -place;
		walk->last_code = (uint32_t)place;
		code = &walk->code[(uint32_t)place % KNOWN_CODE];
	}

	uint64_t offset = address + code->bias;
	struct memo *memo = &walk->no_table;

	if (code->table.id && offset < UINT32_MAX) {
		memo = &walk->memos[memo_number(code->table.id, (uint32_t)offset)];
		if ((memo->table != code->table.id || memo->offset != offset) &&
		    fill_memo(memo, &code->table, (uint32_t)offset)) {
			forget_code(walk);
			return OPD_BPF_HANDED_OVER;
		}
	}
	walk->frames[walk->report.frame_count++ % OPD_BPF_MOST_FRAMES] =
		op_frame_place(&walk->frame, &memo->rule);
	return (int)step_by(walk, &memo->rule);
}

static long take_next_frame(uint32_t index, struct op_walk **walk)
{
	int ending = take_frame(*walk);

	(void)index;
	if (!ending)
		return 0;
	(*walk)->report.ending = (uint8_t)ending;
	return 1;
}

/* Fill in the report from walk->frame on. */
__noinline int walk_stack(struct op_walk *walk)
{
	if (!walk)
		return 0;
	if (!renew_layout(&walk->layout)) {
		forget_code(walk);
		walk->stack = (struct area){ 0 };
	}
	for (int i = 0; i < BLOCKS; i++)
		walk->block_starts[i] = UINT64_MAX;
	walk->missing_offset = UINT64_MAX;
	walk->report.ending = OPD_BPF_AT_DEPTH_LIMIT;
	return (int)bpf_loop(config.depth, take_next_frame, &walk, 0);
}
