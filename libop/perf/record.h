/* The decoder for what the kernel writes into a perf_event ring, and the interface through which
 * every source hands records on. Pointers in a decoded record borrow from its bytes. */
#pragma once

#include <linux/perf_event.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Newer than the oldest headers that we build with. */
#define OP_SAMPLE_BRANCH_COUNTERS (UINT64_C(1) << 19)
#define OP_CONTEXT_USER_DEFERRED ((uint64_t)-640)

/** The counter of a record that belongs to none: mappings, tasks and their losses. */
#define OP_NO_COUNTER UINT32_MAX

/** For an address of a 64-bit machine that comes without its mode. */
static inline bool op_is_kernel_address(uint64_t address)
{
	return address >> 63;
}

/** The parts of an event's attributes that shape its records. */
struct op_layout {
	uint64_t sample_type;
	uint64_t read_format;
	uint64_t branch_sample_type;
	uint64_t regs_user_mask;
	uint64_t regs_intr_mask;
	bool sample_id_all;
};

struct op_layout op_layout_of(const struct perf_event_attr *attr);

struct op_bytes {
	const uint8_t *data;
	uint64_t size;
};

struct op_words {
	const uint64_t *words;
	uint64_t count;
};

/** Counter values, alone or for a group. op_read_value() picks one out. */
struct op_read {
	uint64_t format;
	uint64_t time_enabled;
	uint64_t time_running;
	uint64_t count;
	const uint64_t *first;
};

struct op_read_value {
	uint64_t value;
	uint64_t id;
	uint64_t lost;
};

struct op_read_value op_read_value(const struct op_read *read, uint64_t index);

struct op_branches {
	const struct perf_branch_entry *entries;
	uint64_t count;
	uint64_t hardware_index;
	/* One word per entry, or NULL. */
	const uint64_t *counters;
};

/** One value for each bit of the layout's mask; none if the ABI is PERF_SAMPLE_REGS_ABI_NONE. */
struct op_registers {
	uint64_t abi;
	struct op_words values;
};

struct op_sample {
	uint32_t counter;
	uint16_t misc;
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	uint64_t ip;
	uint64_t time;
	uint64_t period;
	struct op_words callchain;
	uint64_t addr;
	/* From the identifier or the id field; they are equal. */
	uint64_t id;
	uint64_t stream_id;
	struct op_read read;
	struct op_bytes raw;
	struct op_branches branches;
	struct op_registers user_registers;
	/* Only the part that the kernel could copy. */
	struct op_bytes user_stack;
	union perf_sample_weight weight;
	uint64_t data_source;
	uint64_t transaction;
	struct op_registers interrupt_registers;
	uint64_t physical_addr;
	uint64_t cgroup;
	uint64_t data_page_size;
	uint64_t code_page_size;
	struct op_bytes aux;
};

/** Record types beside those of <linux/perf_event.h>. */
enum {
	OP_RECORD_CALLCHAIN_DEFERRED = 22,
	/* The rest are made by sources. This one stands for bytes that could not be decoded. */
	OP_RECORD_MALFORMED = 0x10000,
	/* Records about tasks and mappings may be missing from here until the next scan. Those of
	   BPF programs count as missing until a KSYMBOL record without an address. */
	OP_RECORD_GAP,
	/* Straight after a GAP: that scan will find this mapping, given as in MMAP2. */
	OP_RECORD_STILL_MAPPED,
	/* A process found running. A COMM per thread and an MMAP2 per mapping follow, that of its
	 * program first. */
	OP_RECORD_PROCESS,
	/* Every thread that has lived since scan.started has now been announced. */
	OP_RECORD_SCAN_DONE,
	/* The kernel's text starts at ksymbol.address, which is 0 if addresses are hidden. */
	OP_RECORD_KERNEL,
	/* A module came or went, described in ksymbol. The id tells its loads apart. */
	OP_RECORD_MODULE,
	/* The kernel did not take this many samples (in lost), although the ring had room. */
	OP_RECORD_SKIPPED,
	/* For how much longer a hardware event has been enabled and running, in read. */
	OP_RECORD_TURNS,
	/* A sample among the side records, with its fields in raw. */
	OP_RECORD_TRACEPOINT,
};

struct op_mmap {
	uint64_t start;
	uint64_t size;
	uint64_t offset;
	/* The kernel gives either device, inode and generation, or a build id. */
	uint32_t major;
	uint32_t minor;
	uint64_t inode;
	uint64_t generation;
	struct op_bytes build_id;
	uint32_t prot;
	uint32_t flags;
	const char *path;
};

/** Any record but a sample. @pid and @tid are the task that it is about, where there is one. */
struct op_record {
	uint32_t type;
	uint16_t misc;
	uint32_t counter;
	uint32_t pid;
	uint32_t tid;
	uint32_t cpu;
	uint64_t time;
	uint64_t id;
	uint64_t stream_id;
	union {
		struct op_mmap mmap;
		const char *comm;
		/* The parent in FORK and EXIT; the other task in SWITCH_CPU_WIDE. */
		struct {
			uint32_t pid;
			uint32_t tid;
		} other;
		uint64_t lost;
		/* In an UNTHROTTLE from op_order: the time since its THROTTLE, or 0. */
		uint64_t throttled_for;
		struct op_bytes raw;
		struct op_read read;
		struct {
			uint64_t offset;
			uint64_t size;
			uint64_t flags;
		} aux;
		uint64_t hardware_id;
		struct {
			const struct perf_ns_link_info *links;
			uint64_t count;
		} namespaces;
		struct {
			uint64_t address;
			uint32_t size;
			uint16_t type;
			uint16_t flags;
			const char *name;
		} ksymbol;
		struct {
			uint16_t type;
			uint16_t flags;
			uint32_t id;
			uint8_t tag[8];
		} bpf;
		struct {
			uint64_t id;
			const char *path;
		} cgroup;
		struct {
			uint64_t address;
			struct op_bytes before;
			struct op_bytes after;
		} text_poke;
		struct {
			uint64_t cookie;
			struct op_words callchain;
		} deferred;
		struct {
			uint32_t parent;
			bool is_kernel_thread;
			uint64_t start_time;
			/* The text of its /proc/PID/cgroup, or NULL. */
			const char *cgroups;
		} process;
		struct {
			uint64_t started;
		} scan;
		struct {
			/* The scan that ends it has been made. */
			bool has_scan;
		} gap;
	};
};

/* In the functions below, @header is 8-byte aligned and header->size bytes can be read at it. */

/** Decode a PERF_RECORD_SAMPLE. Fields that the layout lacks are left alone, so the caller sets
 *  their defaults once and reuses @sample. Returns false if the record does not fit the layout. */
bool op_sample_decode(const struct op_layout *layout, const struct perf_event_header *header,
		      struct op_sample *sample);

/** Decode any other record into a zeroed @record. An unknown type has only the common fields. */
bool op_record_decode(const struct op_layout *layout, const struct perf_event_header *header,
		      struct op_record *record);

/** The time of any record without decoding it; 0 if it has none. */
uint64_t op_record_time(const struct op_layout *layout, const struct perf_event_header *header);

/** Takes decoded records, which are valid only during the call. */
struct op_sink {
	void (*sample)(void *context, const struct op_sample *sample);
	void (*record)(void *context, const struct op_record *record);
	void *context;
	/* May be NULL. Gets a live source's MMAP2 and PROCESS records, and the COMM of each exec,
	 * as soon as they are seen, out of order. */
	void (*preview)(void *context, const struct op_record *record);
};
