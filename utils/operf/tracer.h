/* Follows a command and its descendants with ptrace, and gives each thread a ring of its own for
 * its mappings and tasks. A method adds the branches. */
#pragma once

#include <sys/ptrace.h>

#include "libop/base/buffer.h"
#include "libop/base/map.h"
#include "libop/perf/ring.h"
#include "libop/trace/branch.h"
#include "utils/operf/objects.h"

struct tracee {
	uint32_t pid;
	uint32_t tid;
	object_mappings mappings;
	/* Its process has mapped a file since those were read. */
	bool is_outdated;
	int ring_fd;
	struct op_ring ring;
	/* Taken from the ring, and delivered up to the position. */
	struct op_chunk *chunk;
	size_t position;
	/* The losses that have been delivered. */
	uint64_t lost;
	/* How it goes on from a stop; the method's to set. */
	enum __ptrace_request restart;
	/* The method's own, zeroed at first. */
	void *state;
};

struct tracer;

/** Functions that return an int fill the tracer's error. */
struct trace_method {
	size_t state_size;
	/* The stopped thread is new, or has a new program. */
	int (*begin)(struct tracer *tracer, struct tracee *tracee);
	/* Its mappings have been read again. May be NULL. */
	int (*adapt)(struct tracer *tracer, struct tracee *tracee);
	/* It has stopped with @signal. Returns the signal to pass on, or 0. */
	int (*stopped)(struct tracer *tracer, struct tracee *tracee, int signal);
	/* From its ring. May be NULL. */
	void (*sample)(struct tracer *tracer, struct tracee *tracee,
		       const struct op_sample *sample);
	/* It has gone, and its ring is emptied and unmapped. May be NULL. */
	void (*end)(struct tracer *tracer, struct tracee *tracee);
	void *context;
};

/** Set the members up to the error, and zero the rest. */
struct tracer {
	struct trace_method method;
	/* That of every event in the rings. */
	struct op_layout layout;
	size_t ring_size;
	/* For tracer_start(): sets the two sinks. */
	int (*on_start)(void *owner);
	void *owner;
	struct op_error *error;

	bool has_sinks;
	struct op_sink records;
	struct op_branch_sink branches;
	/* The records from before there were sinks, end to end. */
	struct op_buffer prelude;
	/* Each thread is let go at its next stop. */
	bool is_leaving;
	struct op_map tracees;
	object_list objects;
	/* The one that the kernel maps for return probes in each process; else 0. */
	uint64_t trampoline_page;
	uint32_t command;
	/* The command's, as from waitpid(), once it has ended. */
	bool has_status;
	int status;
};

/** Attach to our child @command, which has yet to exec. */
int tracer_attach(struct tracer *tracer, uint32_t command);

/** Get the sinks, unless that is done, and give them the records so far. No branch may come before.
 */
int tracer_start(struct tracer *tracer);

/** Have all threads run on untraced. That is done when tracer_work() returns -ECHILD. */
void tracer_leave(struct tracer *tracer);

/** Threads that are still traced are killed when we exit. */
void tracer_free(struct tracer *tracer);

/** Serve a thread that has stopped or ended. Returns 1, 0 if there was none, or -errno. */
int tracer_work(struct tracer *tracer);

/** Deliver what the rings hold from before this call. */
int tracer_feed(struct tracer *tracer);

/** For methods: the thread's ring has dropped @count more records. */
void tracer_lose(struct tracer *tracer, struct tracee *tracee, uint64_t count);

/** For methods: make @attr fit for the rings. */
void tracer_shape_event(const struct tracer *tracer, struct perf_event_attr *attr);

static inline void tracer_emit(const struct tracer *tracer, const struct tracee *tracee,
			       struct op_branch branch)
{
	branch.pid = tracee->pid;
	branch.tid = tracee->tid;
	if (tracer->has_sinks)
		tracer->branches.take(tracer->branches.context, &branch);
}
