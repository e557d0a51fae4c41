/* The current process's mappings, read from the kernel's own tree. So a process needs no setting
 * up, however short it lives, and nothing here can be out of date.
 *
 * bpf_find_vma() would be the proper way, but answers only once in an interrupt. The tree is read
 * without its lock and its layout is not promised, so what is found is checked. */
#pragma once

#include "daemon/bpf/kernel.bpf.h"
#include "daemon/bpf/shared.h"

enum {
	NODE_SIZE = 256,
	TALLEST_TREE = 8,
	/* A node has its parent, then the last address of each slot but one, then the slots. */
	LEAF_NODE = 1,
	INNER_NODE = 3,
	LEAF_SLOTS = 16,
	INNER_SLOTS = 10,
};

/* A file's time of change may have a flag in its top bit. */
#define NANOSECONDS_MASK 0x3fffffff

enum finding { FOUND, NOTHING_THERE, NO_TELLING };

struct area {
	uint64_t start;
	uint64_t end;
	/* The kernel's struct. */
	uint64_t address;
};

struct node {
	uint64_t words[NODE_SIZE / sizeof(uint64_t)];
};

/* One state of one address space. */
struct layout {
	uint64_t memory;
	uint64_t task_start;
	uint64_t execs;
	uint64_t changes;
};

/* Make @layout the current one. Returns whether it is known to have been that already. */
static __always_inline bool renew_layout(struct layout *layout)
{
	const struct task_struct *task = bpf_get_current_task_btf();
	const struct mm_struct___6_13 *newer = (const void *)task->mm;
	const struct mm_struct___6_4 *older = (const void *)task->mm;
	struct layout before = *layout;

	if (bpf_core_field_exists(newer->mm_lock_seq.sequence))
		layout->changes = newer->mm_lock_seq.sequence;
	else if (bpf_core_field_exists(older->mm_lock_seq))
		layout->changes = (uint32_t)older->mm_lock_seq;
	else
		return false;
	layout->memory = (uint64_t)newer;
	layout->task_start = task->start_time;
	layout->execs = task->self_exec_id;
	return !((before.memory ^ layout->memory) | (before.task_start ^ layout->task_start) |
		 (before.execs ^ layout->execs) | (before.changes ^ layout->changes));
}

static __always_inline uint64_t slot_for(const struct node *node, uint32_t slots, uint64_t address)
{
	uint32_t i = 0;

	/* An end of 0 stands for that of the node. */
	while (i < slots - 1 && node->words[1 + i] < address && (node->words[1 + i] || !i))
		i++;
	return node->words[slots + i];
}

/* Sets area->address to what the node at @entry has for @address. */
__noinline int descend(struct area *area, struct node *node, uint64_t entry, uint64_t address)
{
	uint64_t type = entry >> 3 & 0xf;

	if (!area || !node || (type != LEAF_NODE && type != INNER_NODE) ||
	    bpf_probe_read_kernel(node, sizeof(*node), (void *)(entry & -(uint64_t)NODE_SIZE)))
		return -1;
	area->address = type == LEAF_NODE ? slot_for(node, LEAF_SLOTS, address)
					  : slot_for(node, INNER_SLOTS, address);
	return (int)type;
}

/* Returns an enum finding. @node is scratch space. */
__noinline int find_area(struct area *area, struct node *node, uint64_t address)
{
	const struct mm_struct *memory = bpf_get_current_task_btf()->mm;
	int type = INNER_NODE;

	if (!area)
		return NO_TELLING;
	area->address = (uint64_t)BPF_CORE_READ(memory, mm_mt.ma_root);
	for (int level = 0; level < TALLEST_TREE && type == INNER_NODE; level++)
		type = descend(area, node, area->address, address);
	if (type != LEAF_NODE)
		return NO_TELLING;
	if (!area->address)
		return NOTHING_THERE;

	const struct vm_area_struct *found = (void *)area->address;

	area->start = BPF_CORE_READ(found, vm_start);
	area->end = BPF_CORE_READ(found, vm_end);
	return address - area->start < area->end - area->start &&
			       BPF_CORE_READ(found, vm_mm) == memory
		       ? FOUND
		       : NO_TELLING;
}

/* The @field i_mtime or i_ctime of @inode in nanoseconds, in whichever form this kernel has it. */
#define TIME_OF(inode, field)                                                                      \
	({                                                                                         \
		const struct inode___6_7 *older = (const void *)(inode);                           \
		const struct inode___6_1 *oldest = (const void *)(inode);                          \
		uint64_t time[2] = { 0 };                                                          \
                                                                                                   \
		if (bpf_core_field_exists((inode)->field##_sec)) {                                 \
			time[0] = (uint64_t)BPF_CORE_READ(inode, field##_sec);                     \
			time[1] = BPF_CORE_READ(inode, field##_nsec);                              \
		} else if (bpf_core_field_exists(older->__##field)) {                              \
			bpf_core_read(time, sizeof(time), &older->__##field);                      \
		} else {                                                                           \
			bpf_core_read(time, sizeof(time), &oldest->field);                         \
		}                                                                                  \
		time[0] * 1000000000 + (time[1] & NANOSECONDS_MASK);                               \
	})

enum code_kind {
	NO_CODE,
	GENERATED_CODE,
	CODE_OF_FILE,
	/* Memory where the program was, as for huge pages. The recorder finds out what it has. */
	REPLACED_CODE,
};

/* Fills @file and *first_page for CODE_OF_FILE. */
static __always_inline enum code_kind identify(const struct area *area, struct opd_bpf_file *file,
					       uint64_t *first_page)
{
	const struct vm_area_struct *found = (void *)area->address;
	uint64_t flags = BPF_CORE_READ(found, vm_flags);
	const struct file *opened = BPF_CORE_READ(found, vm_file);

	if (!(flags & VM_EXEC))
		return NO_CODE;
	if (!opened) {
		const struct mm_struct *memory = bpf_get_current_task_btf()->mm;

		*file = (struct opd_bpf_file){ 0 };
		*first_page = 0;
		if (area->start == (uint64_t)memory->context.vdso)
			return CODE_OF_FILE;
		return area->start < memory->end_code && area->end > memory->start_code
			       ? REPLACED_CODE
			       : GENERATED_CODE;
	}

	const struct inode *inode = BPF_CORE_READ(opened, f_inode);

	/* A JIT's memory that it maps twice, to write through one and run through the other. */
	if ((flags & VM_MAYSHARE) && !BPF_CORE_READ(inode, i_nlink))
		return GENERATED_CODE;
	*file = (struct opd_bpf_file){ .inode = BPF_CORE_READ(inode, i_ino),
				       .size = (uint64_t)BPF_CORE_READ(inode, i_size),
				       .changed = TIME_OF(inode, i_ctime),
				       .device = BPF_CORE_READ(inode, i_sb, s_dev) };
	*first_page = BPF_CORE_READ(found, vm_pgoff);
	return CODE_OF_FILE;
}

/* For an area of a file: as in a handover. */
static __always_inline uint64_t modified_if_deleted(const struct area *area)
{
	const struct vm_area_struct *found = (void *)area->address;
	const struct inode *inode = BPF_CORE_READ(found, vm_file, f_inode);

	return BPF_CORE_READ(inode, i_nlink) ? UINT64_MAX : TIME_OF(inode, i_mtime);
}
