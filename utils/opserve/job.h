/* A report that is made in a child process, under limits, into a file in memory. Whatever becomes
 * of the child, the server goes on. */
#pragma once

#include <stdint.h>
#include <stdio.h>
#include <sys/types.h>

#include "libop/base/error.h"

struct job_limits {
	uint64_t time;
	uint64_t memory;
	/* Of the answer. */
	uint64_t size;
};

struct job_order {
	struct job_limits limits;
	/* Time that it is meant to spend waiting, beside the limit. */
	uint64_t wait;
	/* Runs in the child. */
	int (*work)(const void *context, FILE *out, struct op_error *error);
	const void *context;
	/* The child keeps only these descriptors. */
	const int *fds;
	size_t fd_count;
};

/** JOB_NONE before the start and after job_free(). */
struct job {
	pid_t pid;
	/* Becomes readable when the child has ended. */
	int pid_fd;
	int output_fd;
};

#define JOB_NONE ((struct job){ 0, -1, -1 })

/** The caller has a single thread. */
int job_start(struct job *job, const struct job_order *order, struct op_error *error);

/** Wait for the child. Returns 0 with the answer in output_fd, -EDQUOT if it met one of the
 *  @limits, or else what its work returned. */
int job_finish(struct job *job, const struct job_limits *limits, struct op_error *error);

/** Kills the child if need be. */
void job_free(struct job *job);
