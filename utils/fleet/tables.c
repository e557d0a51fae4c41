#include "utils/fleet/tables.h"

#define KEY(name, type) COLUMN(struct fleet_key, name, type)
#define SLICE(name, type) COLUMN(struct fleet_slice, name, type)
#define SAMPLE(name, type) COLUMN(struct fleet_sample, name, type)
#define FRAME(name, type) COLUMN(struct fleet_frame, name, type)

#define KEY_COLUMNS                                                                                \
	KEY(kind, COLUMN_BYTE), KEY(is_long, COLUMN_BYTE), KEY(minute, COLUMN_WORD),               \
		KEY(host, COLUMN_TEXT), KEY(slice, COLUMN_NUMBER), KEY(row, COLUMN_WORD),          \
		KEY(start_ns, COLUMN_NUMBER), KEY(end_ns, COLUMN_NUMBER),                          \
		KEY(event, COLUMN_NUMBER)

static const struct column slice_columns[] = {
	KEY_COLUMNS,
	SLICE(event_name, COLUMN_TEXT),
	SLICE(period, COLUMN_NUMBER),
	SLICE(frequency, COLUMN_NUMBER),
	SLICE(unit_mask, COLUMN_NUMBER),
	SLICE(event_flags, COLUMN_WORD),
	SLICE(depth, COLUMN_WORD),
	SLICE(statistics, COLUMN_NUMBERS),
	SLICE(labels, COLUMN_TEXTS),
	SLICE(recording, COLUMN_NUMBER),
	SLICE(first_sequence, COLUMN_NUMBER),
	SLICE(last_sequence, COLUMN_NUMBER),
	SLICE(missed, COLUMN_NUMBER),
	SLICE(separate, COLUMN_BYTE),
	SLICE(has_cgroups, COLUMN_BYTE),
	SLICE(cpu_count, COLUMN_WORD),
	SLICE(cpu_khz, COLUMN_WORD),
	SLICE(cpu_model, COLUMN_TEXT),
	{ 0 },
};

static const struct column sample_columns[] = {
	KEY_COLUMNS,
	SAMPLE(app, COLUMN_TEXT),
	SAMPLE(app_kind, COLUMN_BYTE),
	SAMPLE(comm, COLUMN_TEXT),
	SAMPLE(cgroup, COLUMN_TEXT),
	SAMPLE(tgid, COLUMN_WORD),
	SAMPLE(tid, COLUMN_WORD),
	SAMPLE(cpu, COLUMN_WORD),
	SAMPLE(separate, COLUMN_BYTE),
	SAMPLE(image, COLUMN_TEXT),
	SAMPLE(image_kind, COLUMN_BYTE),
	SAMPLE(stack, COLUMN_NUMBERS),
	SAMPLE(samples, COLUMN_NUMBER),
	SAMPLE(weight, COLUMN_NUMBER),
	{ 0 },
};

static const struct column frame_columns[] = {
	FRAME(day, COLUMN_WORD),	FRAME(host, COLUMN_TEXT),
	FRAME(id, COLUMN_NUMBER),	FRAME(image, COLUMN_TEXT),
	FRAME(image_kind, COLUMN_BYTE), FRAME(symbol, COLUMN_TEXT),
	FRAME(inlined, COLUMN_TEXTS),	FRAME(flags, COLUMN_WORD),
	FRAME(cause, COLUMN_WORD),	{ 0 },
};

const struct fleet_table fleet_slices = { "opsight.slices", slice_columns };
const struct fleet_table fleet_samples = { "opsight.samples", sample_columns };
const struct fleet_table fleet_frames = { "opsight.frames", frame_columns };
