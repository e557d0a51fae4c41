/* As much of the kernel's types as the programs read. libbpf fits the offsets to the running
 * kernel; a suffix after three underscores marks another version of a type. */
#pragma once

#include <linux/bpf.h>
#include <stdbool.h>
#include <stdint.h>

#include <bpf/bpf_core_read.h>
#include <bpf/bpf_helpers.h>

#pragma clang attribute push(__attribute__((preserve_access_index)), apply_to = record)

struct super_block {
	uint32_t s_dev;
};

struct timespec64 {
	int64_t tv_sec;
	long tv_nsec;
};

struct inode {
	unsigned int i_nlink;
	unsigned long i_ino;
	int64_t i_size;
	struct super_block *i_sb;
	int64_t i_mtime_sec;
	int64_t i_ctime_sec;
	uint32_t i_mtime_nsec;
	uint32_t i_ctime_nsec;
};

/* NOLINTBEGIN: the kernel's names */
struct inode___6_7 {
	struct timespec64 __i_mtime;
	struct timespec64 __i_ctime;
};
/* NOLINTEND */

struct inode___6_1 {
	struct timespec64 i_mtime;
	struct timespec64 i_ctime;
};

struct file {
	struct inode *f_inode;
};

struct maple_tree {
	void *ma_root;
};

typedef struct {
	void *vdso;
} mm_context_t;

struct mm_struct {
	struct maple_tree mm_mt;
	unsigned long start_code;
	unsigned long end_code;
	unsigned long start_stack;
	mm_context_t context;
};

typedef struct seqcount {
	unsigned int sequence;
} seqcount_t;

struct mm_struct___6_13 {
	seqcount_t mm_lock_seq;
};

struct mm_struct___6_4 {
	int mm_lock_seq;
};

struct vm_area_struct {
	unsigned long vm_start;
	unsigned long vm_end;
	struct mm_struct *vm_mm;
	unsigned long vm_flags;
	unsigned long vm_pgoff;
	struct file *vm_file;
};

struct ns_common {
	unsigned int inum;
};

struct mnt_namespace {
	struct ns_common ns;
};

struct nsproxy {
	struct mnt_namespace *mnt_ns;
};

struct task_struct {
	unsigned int flags;
	unsigned int __state; /* NOLINT: the kernel's name */
	int tgid;
	struct mm_struct *mm;
	struct task_struct *real_parent;
	struct nsproxy *nsproxy;
	uint64_t start_time;
	uint64_t self_exec_id;
};

#pragma clang attribute pop

enum { VM_EXEC = 0x4, VM_MAYSHARE = 0x80, PF_KTHREAD = 0x200000, TASK_DEAD = 0x80 };

/* Hides from the compiler what it knows of a value, so that it keeps the checks which the verifier
 * needs. */
#define OPAQUE(value) __asm__ volatile("" : "+r"(value))

#define GOLDEN_RATIO 0x9e3779b97f4a7c15
