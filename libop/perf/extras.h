/* What a sample can carry beside its place and its stack, and how to read that. */
#pragma once

#include "libop/base/cursor.h"
#include "libop/perf/record.h"

/** The words of --sample. */
enum op_extra {
	OP_EXTRA_ADDR = 1,
	OP_EXTRA_WEIGHT = 2,
	OP_EXTRA_DATA_SRC = 4,
	OP_EXTRA_TRANSACTION = 8,
	OP_EXTRA_REGS = 16,
	OP_EXTRA_RAW = 32,
	OP_EXTRA_BRANCHES = 64,
	/* The CPU's branch stack holds the open calls of user code instead. */
	OP_EXTRA_BRANCH_CALLS = 128,
};

/** Those of @wanted that an event of this type and config can fill in. */
unsigned op_extras_possible(uint32_t type, uint64_t config, unsigned wanted);

/** For people: which events can supply @extra. */
const char *op_extra_needs(enum op_extra extra);

/** Ask for @extras in attributes that are otherwise complete. */
void op_extras_request(unsigned extras, struct perf_event_attr *attr);

enum { OP_MOST_RAW_FIELDS = 24, OP_FIELD_NAME_SIZE = 48 };

/** A number within a raw record. */
struct op_raw_field {
	char name[OP_FIELD_NAME_SIZE];
	uint32_t offset;
	uint32_t size;
	bool is_signed;
};

enum op_raw_kind { OP_RAW_FIELDS, OP_RAW_IBS_FETCH, OP_RAW_IBS_OP, OP_RAW_KINDS };

enum op_register_set { OP_REGISTERS_OTHER, OP_REGISTERS_X86, OP_REGISTERS_ARM64 };

/** What the attributes do not say about the machine that took the samples. */
struct op_extras_site {
	/* As uname(2) has it. */
	const char *architecture;
	/* By kind: the type of the PMU that writes such records, or 0. */
	uint32_t pmu_types[OP_RAW_KINDS];
	/* Any bytes that have the text of the tracepoint's format file among them. */
	struct op_cursor formats;
	/* enum op_extra: those to overlook. */
	unsigned unwanted;
};

/** The extras of one event's samples. All zeros is none. */
struct op_extras {
	/* enum op_extra */
	unsigned present;
	/* The weight is several numbers, of which the first is the latency. */
	bool has_weight_struct;
	/* The registers are those of user code, rather than of whatever was interrupted. */
	bool has_user_registers;
	uint64_t register_mask;
	enum op_register_set register_set;
	enum op_raw_kind raw_kind;
	size_t field_count;
	struct op_raw_field fields[OP_MOST_RAW_FIELDS];
};

struct op_extras op_extras_of(const struct perf_event_attr *attr,
			      const struct op_extras_site *site);

/** The same on this machine. @name is the event's, which for a tracepoint leads to its format. */
struct op_extras op_extras_here(const struct perf_event_attr *attr, const char *name);

/** The kind of records that the PMU @name writes. */
enum op_raw_kind op_raw_kind_of_pmu(const char *name);

/** Returns false if the record is too short to have the field. */
bool op_raw_field_value(const struct op_raw_field *field, struct op_bytes raw, uint64_t *ret);

/** That of a bit in the mask of registers, such as "%di". */
void op_register_name(enum op_register_set set, unsigned bit, char name[OP_FIELD_NAME_SIZE]);
