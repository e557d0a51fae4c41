/* Reading what the BPF program has put into a sample. */
#pragma once

#include <sys/param.h>

#include "daemon/bpf/shared.h"
#include "libop/base/cursor.h"
#include "libop/perf/record.h"

struct opd_report {
	/* NULL if the sample has none. */
	const struct opd_bpf_report *header;
	struct op_words frames;
	/* NULL unless the walk was handed over. */
	const struct opd_bpf_handover *handover;
	/* From the stack pointer on, and the outer end. */
	struct op_bytes stack;
	struct op_bytes outer;
};

static inline struct opd_report opd_report_of(const struct op_sample *sample)
{
	if (!sample->raw.size)
		return (struct opd_report){ 0 };

	/* With the size, which the decoder has stepped over. */
	struct op_cursor bytes = op_cursor_over(sample->raw.data - sizeof(uint32_t),
						sample->raw.size + sizeof(uint32_t));
	struct opd_report report = { .header = op_cursor_take(&bytes, 1, sizeof(*report.header)) };

	if (!report.header)
		return report;
	report.frames.count = report.header->frame_count;
	report.frames.words = op_cursor_take(&bytes, report.frames.count, sizeof(uint64_t));
	if (report.header->ending == OPD_BPF_HANDED_OVER)
		report.handover = op_cursor_take(&bytes, 1, sizeof(*report.handover));
	report.outer.size = report.handover ? MIN(report.handover->outer_size, bytes.left) : 0;
	report.stack.size = bytes.left - report.outer.size;
	report.stack.data = op_cursor_take(&bytes, report.stack.size, 1);
	report.outer.data = bytes.next;
	return bytes.failed ? (struct opd_report){ 0 } : report;
}

static inline bool opd_report_is_wait(const struct opd_report *report)
{
	return report->header && report->header->state != OPD_BPF_RUNNING;
}
