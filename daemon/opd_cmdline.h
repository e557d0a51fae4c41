/* Command lines. The kernel's records have none, so /proc is read as soon as an exec has been seen.
 * That can wait for the process, so a worker does it. What it reads counts once the records up to
 * the end of the reading show that the process had not gone on to yet another program. */
#pragma once

#include "daemon/opd_proc.h"
#include "libop/base/buffer.h"
#include "libop/base/worker.h"

/** Of a longer one, the first quarter of this and the last three are kept. */
enum { OPD_LONGEST_CMDLINE = 16 << 10 };

/** The owner fills in the first three fields and zeroes the rest. */
struct opd_cmdlines {
	struct opd_procs *procs;
	struct opd_labels texts;
	/* Past half of this, new ones are cut shorter; past all of it, they are unknown. */
	size_t most_bytes;

	/* NULL unless they are recorded. */
	struct op_worker *worker;
	struct op_map by_pid;
	TAILQ_HEAD(, opd_reading) readings;
	/* Every record from before this has been previewed. */
	uint64_t previewed_until;
};

/** Without this, the functions below do nothing. */
int opd_cmdlines_start(struct opd_cmdlines *cmdlines);

/** After the processes. */
void opd_cmdlines_free(struct opd_cmdlines *cmdlines);

/** Prepare for an exec's COMM record, or a PROCESS or GAP one, that will be delivered later. */
void opd_cmdlines_preview(struct opd_cmdlines *cmdlines, const struct op_record *record);

/** As opd_recorder_horizon(). */
uint64_t opd_cmdlines_horizon(struct opd_cmdlines *cmdlines, uint64_t previewed_until);

/** opd_procs has had one of the first two. */
void opd_cmdlines_update(struct opd_cmdlines *cmdlines, const struct op_record *record);

/** Every record from before @now has been delivered: hand out those that came late. */
void opd_cmdlines_advance(struct opd_cmdlines *cmdlines, uint64_t now);

/** Put the arguments from @fd into the empty @text, with spaces between them, and with " ... " in
 *  place of what is over @limit. */
void opd_cmdline_read(int fd, size_t limit, struct op_buffer *text);
