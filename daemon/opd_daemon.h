/* oprofiled's state, and the actions that its signals and its control socket ask for. */
#pragma once

#include "daemon/opd_cost.h"
#include "daemon/opd_mailbox.h"
#include "daemon/opd_recording.h"
#include "daemon/opd_upkeep.h"
#include "daemon/service/opd_config.h"

/** The caller sets the configuration, the settings and the log's first fields, and zeroes the rest.
 */
struct opd_daemon {
	const struct opd_config *config;
	struct op_settings settings;
	struct opd_log log;
	struct odb_store *store;
	struct opd_upkeep *upkeep;
	/* Open if it has a store. */
	struct opd_mailbox mailbox;
	/* Sampling has been turned on. */
	bool is_on;
	/* NULL while it is off, or cannot begin anew. */
	struct opd_recording *recording;
	uint64_t next_check;
	/* Of the recordings that have ended. */
	struct odb_stats earlier_stats;
	uint64_t earlier_bytes;
	struct opd_cost cost;
	bool is_leaving;
};

/** Take the session directory and, unless @paused, start sampling. Either way the settings are
 *  known to work afterwards. The caller closes the daemon whatever the result. */
int opd_daemon_open(struct opd_daemon *daemon, const char *session_dir, bool paused,
		    struct op_error *error);

/** Stop sampling, seal, and let go of the session directory. */
void opd_daemon_close(struct opd_daemon *daemon);

/** Seal the open slice, and open the session and the log afresh by their names. */
void opd_daemon_reopen(struct opd_daemon *daemon);

/** Dump for someone who cannot be answered; a failure goes to the log. */
void opd_daemon_dump(struct opd_daemon *daemon);

void opd_daemon_log_statistics(struct opd_daemon *daemon);

/** Go over to what the configuration says now. If that cannot work, warn and go on as before. */
int opd_daemon_reload(struct opd_daemon *daemon, struct op_error *error);

/** Do what is due beside the recording, which it may replace. Call it at least every few seconds.
 */
void opd_daemon_tend(struct opd_daemon *daemon);

/** A client is waiting for the answer to @words: bring up to date what that needs. */
void opd_daemon_prepare(struct opd_daemon *daemon, struct op_cursor words);

/** Carry out the control request in @words, and fill the empty @reply. */
void opd_daemon_answer(struct opd_daemon *daemon, struct op_cursor words, struct op_buffer *reply);
