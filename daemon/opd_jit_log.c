#include "daemon/opd_jit_log.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "libdb/odb_images.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

#define SYNC_INTERVAL (10 * OP_SECOND)
#define LONGEST_RETRY_INTERVAL (30 * OP_SECOND)

enum {
	/* Both count the names with their entries, as they are in memory. */
	LARGEST_BATCH = 1 << 20,
	LARGEST_LOG = 512 << 20,
	/* Apart from that, so that lines do not crowd out names. */
	MOST_LINES = 16 << 20,
	/* A longer file takes several looks, and others get their turn. */
	MOST_PIECES_PER_LOOK = 4096,
};

static size_t batch_size(const struct odb_jit_log *batch)
{
	return batch->names.size + batch->files.size +
	       batch->entries.count * sizeof(struct odb_jit_entry);
}

static bool is_full(const struct odb_jit_log *batch)
{
	return batch_size(batch) + batch->lines.count * sizeof(struct odb_jit_line) >=
	       LARGEST_BATCH;
}

static int open_log(const struct opd_jit_log *log)
{
	return openat(opd_vault_directory(log->vault),
		      odb_kept_name(log->look->facts.id, ODB_KEPT_JIT).text,
		      O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC,
		      log->is_private ? S_IRUSR | S_IWUSR : OP_FILE_MODE);
}

static int append(const struct opd_jit_log *log, const struct op_buffer *bytes)
{
	OP_AUTO(op_closep) int fd = open_log(log);
	off_t before = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);

	if (before < 0 || (log->is_private && fchmod(fd, S_IRUSR | S_IWUSR) < 0))
		return op_errno();

	int err = op_write_all(fd, bytes->data, bytes->size);

	/* Half a batch would hide those after it. */
	return err && ftruncate(fd, before) < 0 ? op_errno() : err;
}

/* Append the batch to the log, and empty it. */
static int save(struct opd_jit_log *log, bool is_within_limits)
{
	OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };
	struct opd_booking booking = { log->user, .kind = ODB_KEPT_JIT };
	struct op_id id = log->look->facts.id;
	size_t size = batch_size(&log->batch);
	size_t lines = log->batch.lines.count;

	log->batch.header = log->look->facts.header;

	int err = odb_jit_encode(&log->batch, &bytes);

	odb_jit_free(&log->batch);
	if (!err && is_within_limits)
		err = log->saved_size + size > LARGEST_LOG
			      ? -EFBIG
			      : opd_vault_reserve(log->vault, &booking, log->file_size, bytes.size);
	opd_vault_rely(log->vault, id);
	if (!err)
		err = append(log, &bytes);
	opd_vault_settle(log->vault, &booking, err ? (struct op_id){ 0 } : id);
	if (err)
		return err;
	log->saved_header = log->look->facts.header;
	log->saved_size += size;
	log->saved_lines += lines;
	log->file_size += bytes.size;
	log->needs_sync = true;
	return 0;
}

static uint32_t flags_of(const struct opd_jit_account *account)
{
	return (account->task == OPD_PARSE_JITDUMP ? ODB_JIT_FROM_DUMP : 0U) |
	       (account->starts_over ? ODB_JIT_STARTS_OVER : 0U);
}

static int take_line(struct opd_jit_log *log, struct op_jit_code code, const char *file)
{
	uint64_t count = log->saved_lines + log->batch.lines.count;
	struct odb_jit_line line = {
		.code = code.address,
		.offset = (uint32_t)MIN(code.line_offset, UINT32_MAX),
		.line = code.line,
		.position = (uint32_t)log->batch.entries.count,
		.flags = (code.line_flags & OP_JIT_FIRST_LINE ? ODB_JIT_FIRST_LINE : 0U) |
			 (code.line_flags & OP_JIT_LATE_LINE ? ODB_JIT_LATE_LINE : 0U),
	};

	if (count < MOST_LINES)
		return odb_jit_add_line(&log->batch, line,
					code.line_flags & OP_JIT_SAME_FILE ? NULL : file);
	if (count > MOST_LINES)
		return 0;
	op_error_set(&log->look->warning, 0,
		     "its further code has no source lines, since it has given %d", MOST_LINES);
	/* Or the last line would hold for the rest of its function. */
	return odb_jit_add_line(&log->batch, line, "");
}

/* Add the parser's answer to the batch. What has no time that fits took effect by @until. */
static int take_answer(struct opd_jit_log *log, struct opd_jit_account *account,
		       struct op_cursor answer, uint64_t until)
{
	while (answer.left) {
		struct op_jit_code code;

		op_cursor_copy(&answer, &code, sizeof(code));

		const char *name = op_cursor_string(&answer);
		bool is_timed = code.time >= log->look->facts.header.origin && code.time &&
				code.time <= op_now();
		struct odb_jit_entry entry = {
			.address = code.address,
			.size = code.size,
			.since = is_timed ? code.time : account->quiet_until,
			.until = is_timed ? code.time : until,
			.moved_from = code.moved_from,
			.flags = flags_of(account),
		};

		if (answer.failed)
			return -ECHILD;
		if (code.line_flags && take_line(log, code, name))
			return -ENOMEM;
		if (code.line_flags || !code.size || code.address + code.size < code.address)
			continue;
		if (odb_jit_add(&log->batch, entry, name))
			return -ENOMEM;
		account->starts_over = false;
	}
	return 0;
}

/* Save the batch, and make @saved what the account then is. */
static int save_progress(struct opd_jit_log *log, struct opd_jit_account *account,
			 struct opd_jit_account *saved)
{
	struct odb_jit_entry resumption = { .since = account->quiet_until,
					    .until = account->quiet_until,
					    .flags = flags_of(account) & ODB_JIT_FROM_DUMP };
	/* Only an entry ends a pause, and the batch may be all lines. */
	int err = account->shows_pause && !log->batch.entries.count
			  ? odb_jit_add(&log->batch, resumption, "")
			  : 0;

	if (!err)
		err = save(log, true);

	if (!err) {
		account->shows_pause = false;
		*saved = *account;
	}
	return err;
}

static int read_pieces(struct opd_jit_log *log, struct opd_jit_account *account, uint64_t size,
		       uint64_t until, struct opd_jit_account *saved)
{
	OP_AUTO(op_buffer_free) struct op_buffer answer = { 0 };
	OP_AUTO(op_freep) char *piece = malloc(OPD_LARGEST_PIECE);
	int pieces_left = MOST_PIECES_PER_LOOK;
	int err = piece ? 0 : -ENOMEM;

	for (; !err && account->progress.position < size && pieces_left; pieces_left--) {
		uint64_t position = account->progress.position;
		struct opd_parser_header header = { account->task, .progress = account->progress };
		ssize_t got = pread(account->fd, piece, MIN(size - position, OPD_LARGEST_PIECE),
				    (off_t)position);

		if (got <= 0)
			break;

		int parsed = opd_parser_ask(log->parser, &header,
					    op_cursor_over(piece, (size_t)got), -1, &answer);

		err = take_answer(log, account, op_cursor_over(answer.data, answer.size), until);
		if (!err)
			err = parsed;
		if (!err && header.progress.position <= position) {
			if (got == OPD_LARGEST_PIECE && account->task == OPD_PARSE_PERF_MAP)
				err = -EBADMSG;
			break;
		}
		account->progress = header.progress;
		if (!err && is_full(&log->batch))
			err = save_progress(log, account, saved);
	}

	if (log->batch.entries.count && account->progress.position != size)
		log->batch.entries.items[log->batch.entries.count - 1].flags |= ODB_JIT_IS_BEHIND;

	int last_err = log->batch.entries.count || log->batch.lines.count
			       ? save_progress(log, account, saved)
			       : 0;

	return err ? err : last_err ? last_err : !pieces_left;
}

static const char *reason_for(int code)
{
	switch (code) {
	case -EBADMSG:
		return "it is damaged, or has a line of more than 64 KiB";
	case -EFBIG:
		return "it has more than 512 MiB of names";
	case -EDQUOT:
		return "that user's files have their share of images/";
	case -ENOSPC:
		return "images/ is at its limit, or the disk is nearly full";
	case -ECHILD:
		return "the parser's process failed";
	case -ENOTSUP:
		return "this build lacks libseccomp";
	default:
		return strerror(-code);
	}
}

static void warn(struct opd_jit_log *log, const struct opd_jit_account *account, const char *until,
		 int cause)
{
	op_error_set(&log->look->warning, 0, "its %s names no more code%s: %s",
		     account->task == OPD_PARSE_PERF_MAP ? "perf map" : "jitdump file", until,
		     reason_for(cause));
}

/* Returns whether the log now has an entry that only carries @flags. It may exceed the limits. */
static bool mark(struct opd_jit_log *log, uint32_t flags, uint64_t time)
{
	struct odb_jit_entry entry = { .since = time, .until = time, .flags = flags };

	return log->saved_size && !odb_jit_add(&log->batch, entry, "") && !save(log, false);
}

/* The file still has the names. Until they are saved, the earlier ones may have become wrong. */
static void pause_for_room(struct opd_jit_log *log, struct opd_jit_account *account, int cause)
{
	uint64_t now = op_now();

	if (!account->paused_at) {
		account->paused_at = now;
		warn(log, account, " until there is room", cause);
	}
	account->retry_at = now + MIN((now - account->paused_at) / 2, LONGEST_RETRY_INTERVAL);
	if (!account->shows_pause)
		account->shows_pause =
			mark(log, (flags_of(account) & ODB_JIT_FROM_DUMP) | ODB_JIT_PAUSES,
			     account->quiet_until);
}

int opd_jit_read_on(struct opd_jit_log *log, struct opd_jit_account *account, uint64_t size,
		    uint64_t until)
{
	struct opd_jit_account saved = *account;
	bool is_final_look = log->look->facts.is_last && !log->look->facts.ended_at;

	if (op_now() < account->retry_at && !is_final_look)
		return 1;

	int result = read_pieces(log, account, size, until, &saved);

	if (result == -ENOSPC || result == -EDQUOT) {
		*account = saved;
		pause_for_room(log, account, result);
		return 1;
	}
	account->paused_at = account->retry_at = 0;
	return result;
}

void opd_jit_give_up(struct opd_jit_log *log, struct opd_jit_account *account, int cause,
		     uint64_t time)
{
	warn(log, account, "", cause);
	account->is_given_up = account->starts_over = true;
	op_closep(&account->fd);
	mark(log, flags_of(account), time);
}

void opd_jit_adopt(struct opd_jit_log *log, struct opd_jit_account *account, int fd,
		   const char *path)
{
	char shown[PATH_MAX];

	op_closep(&account->fd);
	account->fd = fd;
	account->starts_over |= account->progress.position > 0;
	account->progress = (struct op_jit_progress){ 0 };
	log->is_private |=
		!opd_vault_may_share(log->vault, fd, path ? path : opd_path_of(fd, shown));
}

void opd_jit_log_complete(struct opd_jit_log *log)
{
	const struct opd_jit_facts *facts = &log->look->facts;
	bool has_log =
		log->saved_size ||
		(op_id_is_set(facts->header.parent) &&
		 !faccessat(opd_vault_directory(log->vault),
			    odb_kept_name(facts->header.parent, ODB_KEPT_JIT).text, F_OK, 0));

	if (has_log && memcmp(&log->saved_header, &facts->header, sizeof(facts->header)) != 0)
		save(log, !log->file_size);
	if (!log->needs_sync || (!facts->is_last && op_now() < log->synced_at + SYNC_INTERVAL))
		return;

	OP_AUTO(op_closep) int fd = open_log(log);

	log->needs_sync = fd < 0 || fsync(fd) || fsync(opd_vault_directory(log->vault));
	log->synced_at = op_now();
}
