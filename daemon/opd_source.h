/* The live source: this machine's rings and /proc as one stream of records in time order. */
#pragma once

#include "daemon/opd_familiar.h"
#include "daemon/opd_log.h"
#include "daemon/opd_rings.h"

struct opd_source;

/** Open the events. They stay off, so this also tells whether the settings can work. */
int opd_source_open(const struct op_settings *settings, struct opd_target target,
		    struct opd_source **ret, struct op_error *error);

/** Accepts NULL. */
void opd_source_close(struct opd_source *source);

const struct opd_rings *opd_source_rings(const struct opd_source *source);

/** A mapping is previewed within about @glance, unless @familiar, which may be NULL, has its file.
 *  @log hears of CPUs that come and go. */
int opd_source_start(struct opd_source *source, const struct opd_familiar *familiar,
		     uint64_t glance, struct opd_log *log, struct op_error *error);

/** When that was done with its scans, which can take seconds. */
uint64_t opd_source_sampling_start(const struct opd_source *source);
void opd_source_stop(struct opd_source *source);

/** Have samples to collect this often, if that is not less than a glance. */
void opd_source_set_pace(struct opd_source *source, uint64_t interval);

/** Sample @slowdown times less often than the settings say, with a new @glance. Not for events on
 *  tasks. The samples before *ret have the old rate: release those, then call
 *  opd_source_adopt_rate(). A failure leaves the rate as it was. */
int opd_source_change_rate(struct opd_source *source, uint32_t slowdown, uint64_t glance,
			   uint64_t *ret);
void opd_source_adopt_rate(struct opd_source *source);

/** What draining the rings has used. */
uint64_t opd_source_cpu_time(const struct opd_source *source);

/** Readable when there is something to collect. */
int opd_source_fd(const struct opd_source *source);

/** Take in what has been drained, and tell @sink of losses and coming mappings. Returns the time
 * before which all records are in. */
uint64_t opd_source_collect(struct opd_source *source, const struct op_sink *sink);

/** The same for all that has happened up to this call. */
uint64_t opd_source_collect_all(struct opd_source *source, const struct op_sink *sink);

/** Deliver the collected records from before @until. */
void opd_source_release(struct opd_source *source, uint64_t until, const struct op_sink *sink);
