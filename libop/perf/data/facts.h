/* What a perf.data file says about its recording, in its header or in records of perf's own. */
#pragma once

#include "libop/base/array.h"
#include "libop/base/buffer.h"
#include "libop/base/cursor.h"
#include "libop/base/error.h"
#include "libop/base/map.h"
#include "libop/base/pool.h"
#include "libop/perf/extras.h"

enum {
	OP_DATA_MOST_EVENTS = 1 << 16,
	OP_DATA_BUILD_ID_ROOM = 20,
	OP_DATA_LARGEST_FORMATS = 16 << 20
};

/** perf's own record types. */
enum {
	OP_DATA_ATTR = 64,
	OP_DATA_EVENT_TYPE = 65,
	OP_DATA_TRACING_DATA = 66,
	OP_DATA_BUILD_ID = 67,
	OP_DATA_FINISHED_ROUND = 68,
	OP_DATA_AUXTRACE_INFO = 70,
	OP_DATA_AUXTRACE = 71,
	OP_DATA_EVENT_UPDATE = 78,
	OP_DATA_FEATURE = 80,
	OP_DATA_COMPRESSED = 81,
	OP_DATA_COMPRESSED2 = 83,
};

struct op_data_event {
	struct perf_event_attr attr;
	struct op_layout layout;
	/* As perf has it, or made from the attributes. */
	char name[128];
};

struct op_data_build_id {
	uint8_t bytes[OP_DATA_BUILD_ID_ROOM];
	/* 0 if the file has listed the path with different ones. */
	uint8_t size;
};

/** All zeros is a recording of which nothing is known. */
struct op_data_facts {
	OP_ARRAY(struct op_data_event) events;
	/* From the id of a record to its event's number plus one. */
	struct op_map events_by_id;
	/* From a path in the pool to a struct op_data_build_id. */
	struct op_map build_ids;
	struct op_pool paths;
	/* These three may be empty. */
	char architecture[32];
	char release[72];
	char cpu_model[64];
	uint32_t cpu_count;
	/* A moment by the records' clock and by the wall clock; or zeros. */
	uint64_t reference_time;
	uint64_t reference_wall_time;
	/* That of the last sample, or 0. */
	uint64_t last_time;
	/* As in op_extras_site. */
	uint32_t pmu_types[OP_RAW_KINDS];
	struct op_buffer formats;
};

void op_data_facts_free(struct op_data_facts *facts);

/* These return 0, -ENOMEM, or -EBADMSG having taken what makes sense. */

/** @ids are those of its records. */
int op_data_facts_add_event(struct op_data_facts *facts, struct op_cursor attr,
			    struct op_cursor ids);
int op_data_facts_add_feature(struct op_data_facts *facts, uint64_t number,
			      struct op_cursor content);
/** What follows a TRACING_DATA record. */
int op_data_facts_add_formats(struct op_data_facts *facts, struct op_cursor formats);
/** Any of perf's own; those without facts are left alone. */
int op_data_facts_add_record(struct op_data_facts *facts, const struct perf_event_header *header);

/** Whether a feature has anything for us. */
bool op_data_facts_want(uint64_t feature);

/** The number of the event that a record of the kernel's belongs to, or -1. */
int op_data_event_of(const struct op_data_facts *facts, const struct perf_event_header *header);

/** The same by an id. */
int op_data_event_with_id(const struct op_data_facts *facts, uint64_t id);

/** @unwanted is as in op_extras_site. */
struct op_extras op_data_extras_of(const struct op_data_facts *facts,
				   const struct op_data_event *event, unsigned unwanted);

/** NULL if the file does not list the path. */
const struct op_data_build_id *op_data_build_id_of(const struct op_data_facts *facts,
						   const char *path);

/** In lower case; NULL for a type that is newer than this program. */
const char *op_data_record_name(uint32_t type);
