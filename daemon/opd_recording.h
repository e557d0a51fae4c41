/* A recording of this machine: the live source feeding a recorder. The program owns the event
 * loop, and calls opd_recording_work() whenever opd_recording_fd() is readable. */
#pragma once

#include "daemon/opd_recorder.h"
#include "daemon/opd_rings.h"

struct opd_recording;

/** Fails if a file or group that @settings name will not do. */
int opd_recording_check(const struct op_settings *settings, struct op_error *error);

/** Give @store to the group of @settings, or take it from the one that had it. */
int opd_recording_share(const struct op_settings *settings, struct odb_store *store,
			struct op_error *error);

/** Open the events and start sampling. Samples queue up until opd_recording_attach(), so a
 *  failure before that leaves the store untouched. */
int opd_recording_start(const struct op_settings *settings, struct opd_target target,
			struct opd_log *log, struct opd_recording **ret, struct op_error *error);

/** Begin to write to @store's current session, and through its @vault, which may be NULL. The
 *  functions below need this. @is_sequel is as in opd_recorder_options. */
int opd_recording_attach(struct opd_recording *recording, struct odb_store *store,
			 struct opd_vault *vault, bool is_sequel, struct op_error *error);

/** Accepts NULL. */
void opd_recording_destroy(struct opd_recording *recording);

/** Whether --cgroup was removed and has been made again, so that it takes a new recording. */
bool opd_recording_is_outdated(const struct opd_recording *recording);

int opd_recording_fd(const struct opd_recording *recording);
void opd_recording_work(struct opd_recording *recording);

/** Return when every sample taken before the call can be read and named. */
int opd_recording_dump(struct opd_recording *recording, struct op_error *error);

/** Seal every sample taken before the call. The session is then free to be moved or cleared,
 *  until the next call of any other function here. */
int opd_recording_seal(struct opd_recording *recording, struct op_error *error);

/** After a seal: delete from images/ what neither a session nor the recording needs. */
int opd_recording_prune(struct opd_recording *recording);

/** Stop sampling and seal. Afterwards only the status can be asked. */
int opd_recording_finish(struct opd_recording *recording, struct op_error *error);

struct opd_recorder_status opd_recording_status(const struct opd_recording *recording);

void opd_recording_log_statistics(struct opd_recording *recording);

/** How many times less often it samples than the settings say. */
uint32_t opd_recording_slowdown(const struct opd_recording *recording);

/** What --unwind has come to. */
enum op_unwinding opd_recording_unwinding(const struct opd_recording *recording);

/** What its BPF maps take. */
size_t opd_recording_kernel_bytes(const struct opd_recording *recording);
