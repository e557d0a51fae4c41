/* gprof's file format, version 1. */
#pragma once

#include <stdint.h>
#include <stdio.h>

#include "libop/base/array.h"

/** The most that gprof can add up for one bin, and that an arc can hold. */
#define GMON_LARGEST_COUNT UINT32_MAX

/** Of a bin, in bytes: the finest that gprof has. */
enum { GMON_BIN_SIZE = 2 };

/** gprof reads the file in the manner of the binary. */
struct gmon_machine {
	bool is_64_bit;
	bool is_big_endian;
};

struct gmon_bin {
	uint64_t address;
	uint32_t count;
};

struct gmon_arc {
	uint64_t from;
	uint64_t to;
	uint32_t count;
};

/** All zeros is empty. */
struct gmon {
	struct gmon_machine machine;
	/* What a count is of. */
	char unit[16];
	/* At least one, ascending, at multiples of GMON_BIN_SIZE. */
	OP_ARRAY(struct gmon_bin) bins;
	OP_ARRAY(struct gmon_arc) arcs;
};

void gmon_free(struct gmon *gmon);

/** Returns 0 or -ENOMEM; the caller checks the stream. */
int gmon_write(const struct gmon *gmon, FILE *out);
