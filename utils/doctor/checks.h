/* The doctor's judgement: a table of checks, each of which turns facts into findings. A new check
 * is a row in checks.c, and whatever it has to know goes into the facts. */
#pragma once

#include "utils/doctor/facts.h"

enum doctor_level {
	DOCTOR_OK,
	/* A limit that matters only for some uses. */
	DOCTOR_NOTE,
	/* Profiles are poorer than they could be. */
	DOCTOR_WARNING,
	/* Nothing is recorded, or samples are lost. */
	DOCTOR_PROBLEM,
	DOCTOR_LEVELS,
};

const char *doctor_level_name(enum doctor_level level);

struct doctor_finding {
	const char *check;
	enum doctor_level level;
	struct op_buffer text;
	/* Empty if there is nothing to do. */
	struct op_buffer fix;
};

/** All zeros is an empty one. */
struct doctor_report {
	OP_ARRAY(struct doctor_finding) findings;
	/* The check that is running. */
	const char *check;
	bool failed;
};

/** Run all checks. Returns 0 or -ENOMEM; the caller frees @report either way. */
int doctor_judge(const struct doctor_facts *facts, struct doctor_report *report);

void doctor_report_free(struct doctor_report *report);

/* The rest is for the checks. One that lacks its facts says nothing. */

typedef void doctor_check_fn(const struct doctor_facts *facts, struct doctor_report *report);

OP_PRINTF(3, 4)
void doctor_find(struct doctor_report *report, enum doctor_level level, const char *format, ...);

/** Append to the fix of the last finding. */
OP_PRINTF(2, 3) void doctor_fix(struct doctor_report *report, const char *format, ...);

/* machine_checks.c */
doctor_check_fn doctor_check_kernel, doctor_check_permissions, doctor_check_kernel_symbols,
	doctor_check_namespaces, doctor_check_cgroups, doctor_check_events,
	doctor_check_sample_rate, doctor_check_locked_memory, doctor_check_descriptors,
	doctor_check_disk, doctor_check_daemon;

/* unwinding.c */
doctor_check_fn doctor_check_unwinding, doctor_check_stack_depth;

/* profile_checks.c */
doctor_check_fn doctor_check_samples, doctor_check_stacks, doctor_check_names;
