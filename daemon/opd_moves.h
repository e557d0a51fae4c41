/* The kernel's reports of tasks that move to another cgroup. They come from a tracepoint, whose
 * records join the side rings and so take their turn among forks and samples. */
#pragma once

#include "daemon/opd_hierarchy.h"
#include "libop/perf/record.h"

/** Returns false if this process cannot have them, or could not make sense of them. */
bool opd_moves_probe(struct opd_move_format *format);

/** Parse the tracepoint's description, as tracefs has it. */
bool opd_moves_parse_format(const char *text, struct opd_move_format *format);

/** An event that can write to the ring of @side. */
struct perf_event_attr opd_moves_attr(const struct opd_move_format *format,
				      const struct perf_event_attr *side);

struct opd_move {
	/* The hierarchy's number. */
	uint32_t root;
	/* The first thread, if a whole process moved. */
	uint32_t tid;
	/* NULL if it is too long for a record. */
	const char *path;
};

bool opd_moves_decode(const struct opd_move_format *format, struct op_bytes raw,
		      struct opd_move *move);
