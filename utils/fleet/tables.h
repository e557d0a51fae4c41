/* The rows of the tables in opsight.sql, which explains the fields. */
#pragma once

#include "libop/base/clock.h"
#include "utils/fleet/rows.h"

enum fleet_kind { FLEET_SLICE, FLEET_ROLLUP, FLEET_MOMENT, FLEET_LEAF };

/** The part of an event's id that is its position among those recorded together. */
#define FLEET_COUNTER_MASK UINT64_C(0xff)

/** Rows that take longer are kept apart, so that a search by time need not look far back. */
#define FLEET_LONG OP_MINUTE

/** What rows of slices and of samples start with. */
struct fleet_key {
	uint64_t kind;
	uint64_t is_long;
	uint64_t minute;
	const char *host;
	uint64_t slice;
	uint64_t row;
	uint64_t start_ns;
	uint64_t end_ns;
	uint64_t event;
};

struct fleet_slice {
	struct fleet_key key;
	const char *event_name;
	uint64_t period;
	uint64_t frequency;
	uint64_t unit_mask;
	uint64_t event_flags;
	uint64_t depth;
	struct op_cursor statistics;
	struct op_cursor labels;
	uint64_t recording;
	uint64_t first_sequence;
	uint64_t last_sequence;
	uint64_t missed;
	uint64_t separate;
	uint64_t has_cgroups;
	uint64_t cpu_count;
	uint64_t cpu_khz;
	const char *cpu_model;
};

struct fleet_sample {
	struct fleet_key key;
	const char *app;
	uint64_t app_kind;
	const char *comm;
	const char *cgroup;
	uint64_t tgid;
	uint64_t tid;
	uint64_t cpu;
	uint64_t separate;
	const char *image;
	uint64_t image_kind;
	struct op_cursor stack;
	uint64_t samples;
	uint64_t weight;
};

struct fleet_frame {
	uint64_t day;
	const char *host;
	uint64_t id;
	const char *image;
	uint64_t image_kind;
	const char *symbol;
	struct op_cursor inlined;
	uint64_t flags;
	uint64_t cause;
};

struct fleet_table {
	const char *name;
	const struct column *columns;
};

extern const struct fleet_table fleet_slices, fleet_samples, fleet_frames;
