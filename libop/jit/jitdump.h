/* The layout of a jitdump file, which the recorder reads and libopagent writes. */
#pragma once

#include <stdint.h>

#define OP_JITDUMP_MAGIC 0x4a695444

/** In place of a line's file: that of the line before. */
#define OP_JITDUMP_SAME_FILE "\xff"

struct op_jitdump_header {
	uint32_t magic;
	uint32_t version;
	uint32_t size;
	uint32_t machine;
	uint32_t padding;
	uint32_t pid;
	uint64_t time;
	uint64_t flags;
};

enum op_jitdump_type {
	OP_JITDUMP_LOAD,
	OP_JITDUMP_MOVE,
	/* Those of the next load at its address. */
	OP_JITDUMP_LINES,
	/* Our own: the same for the last load at its address. */
	OP_JITDUMP_LATE_LINES = 0x4f500002,
};

/** The start of each record. Its size includes this. */
struct op_jitdump_record {
	uint32_t type;
	uint32_t size;
	uint64_t time;
};

/** Followed by a name with its NUL, and by the instructions. */
struct op_jitdump_load {
	uint32_t pid;
	uint32_t tid;
	/* Writers do not agree on what this is. */
	uint64_t other_address;
	uint64_t address;
	uint64_t size;
	uint64_t index;
};

/** Followed by so many lines. */
struct op_jitdump_lines {
	uint64_t code;
	uint64_t count;
};

/** Followed by a file with its NUL. It holds up to the next higher address. */
struct op_jitdump_line {
	uint64_t address;
	uint32_t line;
	uint32_t column;
};
