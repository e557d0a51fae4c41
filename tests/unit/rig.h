/* A recorder with a scratch store, fed by hand through its sink. Every record takes a nanosecond.
 */
#pragma once

#include "daemon/opd_recorder.h"
#include "libop/base/clock.h"
#include "tests/unit/tally.h"

#define RIG_STORE "store"
#define RIG_SESSION RIG_STORE "/samples/current"
#define RIG_START (1000 * OP_SECOND)
/** Addresses from here on are sampled in kernel mode. */
#define KERNEL_BASE UINT64_C(0xffffffff80000000)

enum {
	PAGE = 0x1000,
	/* Where rig_exec() maps the program, and a free page after it. */
	PROGRAM = 0x1000,
	LIBRARY = 0x2000,
	/* Of the default event. */
	RIG_DEPTH = 5,
};

struct rig {
	struct odb_store *store;
	struct opd_log log;
	struct opd_recorder *recorder;
	struct op_sink sink;
	uint64_t now;
};

/** Takes designated initialisers of opd_recorder_options; the rest get defaults for a replay. */
#define RIG(...) rig_create((struct opd_recorder_options){ .is_replay = true, __VA_ARGS__ })

struct rig *rig_create(struct opd_recorder_options options);
void rig_destroy(struct rig *rig);
OP_DEFINE_CLEANUP(struct rig, rig_destroy)

/** Send a side record, as of now unless it has a time. */
void rig_send(struct rig *rig, struct op_record record);
void rig_fork(struct rig *rig, uint32_t parent, uint32_t parent_tid, uint32_t pid, uint32_t tid);
void rig_exit(struct rig *rig, uint32_t pid, uint32_t tid);
void rig_rename(struct rig *rig, uint32_t pid, uint32_t tid, const char *comm);
void rig_mmap(struct rig *rig, uint32_t pid, uint64_t start, uint64_t size, uint64_t offset,
	      const char *path);
/** What the kernel sends for an exec of @path: the new name, then a page at PROGRAM. */
void rig_exec(struct rig *rig, uint32_t pid, const char *path);
/** A MODULE or KSYMBOL record for one page; without a name, the page is given up. */
void rig_kernel_code(struct rig *rig, uint32_t type, uint64_t address, const char *name);

/** Send a sample as of now. Its mode follows from its address, and its period defaults to 1. */
void rig_send_sample(struct rig *rig, struct op_sample sample);
void rig_sample(struct rig *rig, uint32_t pid, uint32_t tid, uint64_t ip);

/** Let @time pass and tell the recorder. */
void rig_wait(struct rig *rig, uint64_t time);
struct opd_recorder_status rig_status(const struct rig *rig);

/** Seal and read the session, whose statistics must add up and be the recorder's own. */
void rig_read(struct rig *rig, struct tally *tally);

/** The session holds one sample for each of these keys, and no others. */
#define rig_expect(rig, ...) rig_expect_keys(rig, (const char *[]){ __VA_ARGS__, NULL })

void rig_expect_keys(struct rig *rig, const char *const *keys);
