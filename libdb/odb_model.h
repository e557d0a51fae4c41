/* The one model of the store: (context, stack) -> samples and weight, for each counter.
 * docs/format.md says what each field means on disk. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "libop/base/hash.h"
#include "libop/base/separate.h"

/** No caller, or a thread or CPU that was not separated. */
#define ODB_NONE UINT32_MAX

/** The span of a frame that is somewhere in its image, and below any number of calls. */
#define ODB_ANYWHERE UINT32_MAX

enum {
	ODB_FORMAT_VERSION = 1,
	ODB_MAX_COUNTERS = 24,
	ODB_COMM_SIZE = 16,
	/* In frames. */
	ODB_LONGEST_DETAIL = 8,
};

/** Where and when a slice was recorded. */
struct odb_info {
	struct op_id store;
	uint8_t boot_id[16];
	uint64_t first_sequence;
	uint64_t last_sequence;
	uint64_t start;
	uint64_t end;
	uint64_t wall_start;
	uint64_t wall_end;
	uint32_t cpu_count;
	uint32_t cpu_khz;
	char cpu_model[64];
};

enum odb_event_flags {
	ODB_EVENT_IN_KERNEL = 1,
	ODB_EVENT_IN_USER = 2,
	/* Periods and weights are nanoseconds, not occurrences. */
	ODB_EVENT_IS_TIME = 4,
	/* They are spent off the CPU, and the number of samples says nothing about them. */
	ODB_EVENT_IS_WAIT = 8,
	/* A sample is a traced call, and its weight the call's self time. A frame is the start of a
	 * function. Unless it is nanoseconds, that time counts instructions or else branches. */
	ODB_EVENT_IS_CALLS = 256,
	ODB_EVENT_COUNTS_INSTRUCTIONS = 512,
};

struct odb_event {
	char name[128];
	/* 0 if it varies. */
	uint64_t period;
	/* 0 if the user gave a period. */
	uint64_t frequency;
	uint64_t unit_mask;
	uint32_t flags;
	/* The most frames in a stack; 0 without stacks. */
	uint32_t depth;
};

static inline const char *odb_event_call_unit(const struct odb_event *event)
{
	return event->flags & ODB_EVENT_IS_TIME		      ? "nanoseconds"
	       : event->flags & ODB_EVENT_COUNTS_INSTRUCTIONS ? "instructions"
							      : "branches";
}

/** OProfile's name for a kernel without a vmlinux, which scripts match on. */
#define ODB_KERNEL_NAME "/proc/kallsyms"

#define ODB_CUT_NAME "[truncated]"

enum odb_image_kind {
	/* An address in no known mapping; the offset is the address. */
	ODB_IMAGE_UNKNOWN,
	ODB_IMAGE_FILE,
	ODB_IMAGE_KERNEL,
	ODB_IMAGE_MODULE,
	/* A BPF program or trampoline: one function, named by the image. */
	ODB_IMAGE_KERNEL_FUNCTION,
	ODB_IMAGE_VDSO,
	ODB_IMAGE_ANON,
	/* The outermost frame of a stack that was cut; the offset is an odb_cut_cause. */
	ODB_IMAGE_CUT,
	/* The innermost frame of a wait, named for its kind. */
	ODB_IMAGE_WAIT,

	/* The rest hold no code, and are only in details. */
	ODB_FIRST_TRAIT,
	/* Of data; named for its mapping. The next frame may be that address in a file's terms. */
	ODB_TRAIT_ADDRESS = ODB_FIRST_TRAIT,
	ODB_TRAIT_LATENCY,
	/* These two are as in <linux/perf_event.h>. */
	ODB_TRAIT_SOURCE,
	ODB_TRAIT_TRANSACTION,
	/* From the innermost frame to the next one. */
	ODB_TRAIT_BRANCH,
	/* Named for a register, or for a number in a raw record. */
	ODB_TRAIT_FIELD,
	/* Named for an event that the sample counts for too. */
	ODB_TRAIT_DERIVED,
	ODB_IMAGE_KINDS,
};

enum odb_cut_cause {
	ODB_CUT_AT_DEPTH_LIMIT,
	ODB_CUT_AT_UNMAPPED_CALLER,
	ODB_CUT_FOR_ROOM,
	ODB_CUT_AT_END_OF_COPY,
	ODB_CUT_FOR_WANT_OF_TABLE,
	ODB_CUT_FOR_WANT_OF_RULE,
	ODB_CUT_FOR_WANT_OF_FRAME_POINTER,
};

/** Who recorded an image. Only ours are ever stored. */
enum odb_origin { ODB_FROM_OPSIGHT, ODB_FROM_OPROFILE, ODB_FROM_FLEET };

/** Something that holds code. */
struct odb_image {
	const char *name;
	/* A file's content hash, or the name of saved symbols; unset if it is unresolved. */
	struct op_id id;
	uint64_t hash_seed;
	/* The addresses of anything but a file or the vDSO; offsets count from the start. */
	uint64_t start;
	uint64_t size;
	uint32_t kind;
	/* The owner of an anonymous region. */
	uint32_t tgid;
	/* enum odb_origin */
	uint64_t origin;
};

static inline bool odb_image_is_kernel(const struct odb_image *image)
{
	return image->kind == ODB_IMAGE_KERNEL || image->kind == ODB_IMAGE_MODULE ||
	       image->kind == ODB_IMAGE_KERNEL_FUNCTION;
}

static inline bool odb_image_is_trait(const struct odb_image *image)
{
	return image->kind >= ODB_FIRST_TRAIT && image->kind < ODB_IMAGE_KINDS;
}

/** Whether, under these enum op_separate flags, the image's samples count as its application's. */
static inline bool odb_image_is_filed_under_application(const struct odb_image *image,
							unsigned separate)
{
	if (odb_image_is_kernel(image))
		return separate & OP_SEPARATE_KERNEL;
	return image->kind != ODB_IMAGE_FILE || (separate & OP_SEPARATE_LIB);
}

/** What a process belongs to and was asked to do. Either is empty if it is not known. */
struct odb_labels {
	const char *cgroup;
	const char *cmdline;
	/* Only a fleet's samples have one, and it is never stored. May be NULL. */
	const char *host;
};

/** Who was running. In a roll-up, minor processes are folded into contexts without a tgid. */
struct odb_context {
	/* With the tgid, tells processes apart when pids are reused. */
	uint64_t start_time;
	/* The image of the process's program. */
	uint32_t application;
	uint32_t tgid;
	uint32_t tid;
	uint32_t cpu;
	/* enum op_separate */
	uint32_t separate;
	/* The number of its labels plus one, or 0 for none. */
	uint32_t labels;
	char comm[ODB_COMM_SIZE];
};

/** A caller's offset lies within its call instruction, so it is named like any other. */
struct odb_frame {
	uint64_t offset;
	uint32_t image;
	/* If not 0, it stands for the addresses from the offset to so many bytes further. */
	uint32_t span;
};

static inline struct odb_frame odb_anywhere_in(uint32_t image)
{
	return (struct odb_frame){ .image = image, .span = ODB_ANYWHERE };
}

/** A stack: its innermost frame, and the stack that called it, which has a lower number. */
struct odb_node {
	uint32_t caller;
	uint32_t frame;
};

struct odb_count {
	uint32_t context;
	uint32_t node;
	uint64_t samples;
	uint64_t weight;
};

_Static_assert(sizeof(struct odb_info) == 152, "stored as it is");
_Static_assert(sizeof(struct odb_event) == 160, "stored as it is");
_Static_assert(sizeof(struct odb_context) == 48, "stored as it is");
_Static_assert(sizeof(struct odb_image) == 64, "interned by its bytes, so without padding");
