/* The writer's hold on a session directory: its lock, its identity and its named sessions.
 * Everything is reached through descriptors of directories that only this user can write to, so
 * nobody else can steer a write elsewhere. */
#pragma once

#include "libop/base/buffer.h"
#include "libop/base/clock.h"
#include "libop/base/hash.h"

#define ODB_SAMPLES_DIR "samples"
#define ODB_IMAGES_DIR "images"
/* In samples/, beside the sessions. Older logs have a suffix. */
#define ODB_LOG_FILE "oprofiled.log"
#define ODB_OLD_LOG_FILE ODB_LOG_FILE ".old"
/* In the session directory, for OProfile's scripts. */
#define ODB_DUMP_MARK "complete_dump"
#define ODB_REQUEST_PIPE "opd_pipe"
#define ODB_CURRENT "current"
#define ODB_PREVIOUS "previous"

#define ODB_NO_GROUP UINT32_MAX

/** What has been removed is not made again sooner than this, or an rm -r at work would fail. */
#define ODB_REMOVAL_GRACE (500 * OP_MILLISECOND)

/** Only the warner may be changed from outside. */
struct odb_store {
	char *path;
	/* PATH/samples/current, for messages. */
	char *current_path;
	/* Where the session directory was when it was opened; -1 and NULL if there is no telling.
	 */
	int parent_fd;
	char *name;
	/* These four keep their numbers through a repair. */
	int dir_fd;
	int samples_fd;
	int images_fd;
	int lock_fd;
	/* How often images/ has been made again. */
	unsigned images_remade;
	struct op_id id;
	/* Secret to those who cannot read the store, so they cannot craft files of equal hash. */
	uint64_t hash_seed;
	uint64_t next_sequence;
	/* What odb_store_note_sequence() has seen to. */
	uint64_t noted_sequence;
	/* Who may read it beside its owner, or ODB_NO_GROUP. */
	uint32_t group;
	struct op_warner warner;
};

/** Create what is missing, take the lock, and seal what a writer that died has left.
 *  Returns -EBUSY if another process holds the lock. */
int odb_store_open(const char *path, struct op_warner warner, struct odb_store **ret,
		   struct op_error *error);

/** Releases the lock. Accepts NULL. */
void odb_store_close(struct odb_store *store);

/** Remove the lock file that a dead recorder has left in @path. */
void odb_store_remove_stale_lock(const char *path);

/** Wait while the store's file system is frozen. A write to a table would wait too, but in a page
 *  fault, where it can hold up the other threads. */
void odb_store_await_thaw(const struct odb_store *store);

/** Whether the session directory, its lock, samples/ and images/ are still there. */
bool odb_store_is_whole(const struct odb_store *store);

/** Make again those that are not; the store keeps its identity. Fails, with the store as it was, if
 * a link or someone else's file has taken the place of one, or another process holds the new lock.
 */
int odb_store_repair(struct odb_store *store, struct op_error *error);

/** Let the members of @group read the store; with ODB_NO_GROUP, take that back. Of images/, they
 *  get only the kernel's symbols: whoever writes the rest decides for each file. */
int odb_store_share(struct odb_store *store, uint32_t group, struct op_error *error);

/** Extend the store's group to parts that are new. */
int odb_store_share_again(struct odb_store *store, struct op_error *error);

/** The hash seed of the store that @images_fd is the images/ of. */
int odb_store_hash_seed(int images_fd, uint64_t *ret);

/** The id of the store that has this samples/. */
int odb_store_id(int samples_fd, struct op_id *ret);

/** Whether anything has ever been recorded or set up in @path. */
bool odb_store_exists(const char *path);

/** Whether the current session in @path may have samples of ours. */
bool odb_store_has_history(const char *path);

/* opcontrol's settings for a session directory. These three need no lock. */

/** The wall time at which they were written, or 0. */
uint64_t odb_store_settings_time(const char *path);

/** Leaves @words empty if there are none. */
int odb_store_read_settings(const char *path, struct op_buffer *words, struct op_error *error);
int odb_store_write_settings(const char *path, const struct op_buffer *words,
			     struct op_error *error);

/** Open the current session, creating it if need be. One of OProfile's is saved under another name
 *  first. Returns a descriptor or -errno. */
int odb_store_open_current(struct odb_store *store, struct op_error *error);

/** A number that no slice of this store has had. */
uint64_t odb_store_take_sequence(struct odb_store *store);

/** Try to remember which numbers are taken, even if the current session loses all its slices. */
void odb_store_note_sequence(struct odb_store *store);

/* The current session must have no live tables in use during these. */

/** Give the current session a new name. Returns 1, 0 if it is empty, or -errno. */
int odb_store_save(struct odb_store *store, const char *name, struct op_error *error);

/** Delete the current session's samples. */
int odb_store_reset(struct odb_store *store, struct op_error *error);

/** Delete from images/ what no session needs. Nothing may be recording. */
void odb_store_prune(struct odb_store *store);

/** Make the current session, unless it is empty, the previous one, which is deleted. Returns 1 if
 *  there was one, 0 if not, or -errno. */
int odb_store_retire(struct odb_store *store, struct op_error *error);
