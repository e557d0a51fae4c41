#include "daemon/opd_jit_reader.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "daemon/opd_jit_files.h"
#include "libdb/odb_images.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

#define SYNC_INTERVAL (10 * OP_SECOND)

enum {
	/* Both count the names with their entries, as they are in memory. */
	LARGEST_BATCH = 1 << 20,
	LARGEST_LOG = 512 << 20,
	/* A longer file takes several looks, and others get their turn. */
	MOST_PIECES_PER_LOOK = 4096,
	FINGERPRINT_SIZE = 4096,
};

/* A perf map or a jitdump file. */
struct account {
	enum opd_parser_task task;
	int fd;
	struct op_jit_progress progress;
	/* What we have not read took effect after this. */
	uint64_t quiet_until;
	/* The next entry that is saved voids the earlier ones. */
	bool starts_over;
	bool is_given_up;
};

struct opd_jit_reader {
	struct opd_vault *vault;
	struct opd_parser *parser;
	struct opd_jit_process process;
	struct account dump;
	uint64_t dump_inode;
	struct account map;
	uint64_t map_inode;
	/* Of the map when it was last read to its end, and of the part that was parsed. */
	struct opd_stamp map_stamp;
	uint64_t map_fingerprint;
	/* The latest time of the map's entries so far. */
	uint64_t announced_until;
	/* What it has is from before this process. */
	bool is_map_stale;
	bool is_map_being_rewritten;
	bool has_warned_of_map;

	/* During a look. */
	struct opd_jit_look *look;
	struct odb_jit_log batch;

	struct odb_jit_header saved_header;
	uint64_t saved_size;
	bool is_private;
	bool is_synced;
	uint64_t synced_at;
};

int opd_jit_reader_create(struct opd_vault *vault, struct opd_parser *parser,
			  struct opd_jit_reader **ret)
{
	*ret = malloc(sizeof(**ret));
	if (!*ret)
		return -ENOMEM;
	**ret = (struct opd_jit_reader){
		vault,
		parser,
		.process = { .proc_fd = -1, .tmp_fd = -1 },
		.dump = { OPD_PARSE_JITDUMP, .fd = -1 },
		.map = { OPD_PARSE_PERF_MAP, .fd = -1 },
		.is_synced = true,
	};
	return 0;
}

static void close_files(struct opd_jit_reader *reader)
{
	opd_jit_process_close(&reader->process);
	op_closep(&reader->map.fd);
	op_closep(&reader->dump.fd);
}

void opd_jit_reader_destroy(struct opd_jit_reader *reader)
{
	if (reader)
		close_files(reader);
	free(reader);
}

static size_t batch_size(const struct odb_jit_log *batch)
{
	return batch->names.size + batch->entries.count * sizeof(struct odb_jit_entry);
}

static int open_log(const struct opd_jit_reader *reader)
{
	return openat(opd_vault_directory(reader->vault),
		      odb_kept_name(reader->look->facts.id, ODB_KEPT_JIT).text,
		      O_WRONLY | O_CREAT | O_APPEND | O_NOFOLLOW | O_CLOEXEC,
		      reader->is_private ? S_IRUSR | S_IWUSR : OP_FILE_MODE);
}

static int append(const struct opd_jit_reader *reader, const struct op_buffer *bytes)
{
	OP_AUTO(op_closep) int fd = open_log(reader);
	off_t before = fd < 0 ? -1 : lseek(fd, 0, SEEK_END);

	if (before < 0 || (reader->is_private && fchmod(fd, S_IRUSR | S_IWUSR) < 0))
		return op_errno();

	int err = op_write_all(fd, bytes->data, bytes->size);

	/* Half a batch would hide those after it. */
	return err && ftruncate(fd, before) < 0 ? op_errno() : err;
}

/* Append the batch to the log, and empty it. */
static int save(struct opd_jit_reader *reader, bool is_within_limits)
{
	OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };
	size_t size = batch_size(&reader->batch);

	reader->batch.header = reader->look->facts.header;

	int err = odb_jit_encode(&reader->batch, &bytes);

	odb_jit_free(&reader->batch);
	if (!err && is_within_limits)
		err = reader->saved_size + size > LARGEST_LOG
			      ? -EFBIG
			      : opd_vault_reserve(reader->vault, reader->process.user, bytes.size);
	if (!err)
		err = append(reader, &bytes);
	if (err)
		return err;
	reader->saved_header = reader->look->facts.header;
	reader->saved_size += size;
	reader->is_synced = false;
	return 0;
}

static uint32_t flags_of(const struct account *account)
{
	return (account->task == OPD_PARSE_JITDUMP ? ODB_JIT_FROM_DUMP : 0U) |
	       (account->starts_over ? ODB_JIT_STARTS_OVER : 0U);
}

/* Add the parser's answer to the batch. What has no time that fits took effect by @until. */
static int take_answer(struct opd_jit_reader *reader, struct account *account,
		       struct op_cursor answer, uint64_t until)
{
	while (answer.left) {
		struct op_jit_code code;

		op_cursor_copy(&answer, &code, sizeof(code));

		const char *name = op_cursor_string(&answer);
		bool is_timed = code.time >= reader->look->facts.header.origin && code.time &&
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
		if (!code.size || code.address + code.size < code.address)
			continue;
		if (odb_jit_add(&reader->batch, entry, name))
			return -ENOMEM;
		account->starts_over = false;
	}
	return 0;
}

/* Parse and save the file up to @size. Returns 1 if there is more than a look takes. */
static int read_on(struct opd_jit_reader *reader, struct account *account, uint64_t size,
		   uint64_t until)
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

		int parsed = opd_parser_ask(reader->parser, &header,
					    op_cursor_over(piece, (size_t)got), -1, &answer);

		err = take_answer(reader, account, op_cursor_over(answer.data, answer.size), until);
		if (!err)
			err = parsed;
		if (!err && header.progress.position <= position) {
			if (got == OPD_LARGEST_PIECE && account->task == OPD_PARSE_PERF_MAP)
				err = -EBADMSG;
			break;
		}
		account->progress = header.progress;
		if (!err && batch_size(&reader->batch) >= LARGEST_BATCH)
			err = save(reader, true);
	}

	int saved = reader->batch.entries.count ? save(reader, true) : 0;

	return err ? err : saved ? saved : !pieces_left;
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
	case -ECHILD:
		return "the parser's process failed";
	case -ENOTSUP:
		return "this build lacks libseccomp";
	default:
		return strerror(-code);
	}
}

/* Names that we no longer follow would become wrong. */
static void give_up(struct opd_jit_reader *reader, struct account *account, int cause,
		    uint64_t time)
{
	op_error_set(&reader->look->warning, 0, "its %s names no more code: %s",
		     account == &reader->map ? "perf map" : "jitdump file", reason_for(cause));
	account->is_given_up = account->starts_over = true;
	op_closep(&account->fd);
	if (reader->saved_size &&
	    !odb_jit_add(&reader->batch,
			 (struct odb_jit_entry){
				 .since = time, .until = time, .flags = flags_of(account) },
			 ""))
		save(reader, false);
}

static void adopt(struct opd_jit_reader *reader, struct account *account, int fd,
		  const struct opd_stamp *stamp)
{
	op_closep(&account->fd);
	account->fd = fd;
	account->starts_over |= account->progress.position > 0;
	account->progress = (struct op_jit_progress){ 0 };
	reader->is_private |= !(stamp->mode & S_IROTH);
}

static void find_dump(struct opd_jit_reader *reader, const struct opd_jit_dump *dump)
{
	OP_AUTO(op_closep) int fd = opd_jit_open_dump(&reader->process, dump);
	struct opd_stamp stamp;
	uint64_t inode;

	if (fd == -EPERM)
		op_error_set(&reader->look->warning, 0, "%s is ignored: it is not that user's file",
			     dump->path);
	/* A scan announces the same one again. */
	if (fd < 0 || opd_stamp_file(fd, &stamp, &inode) || inode == reader->dump_inode)
		return;
	reader->dump_inode = inode;
	adopt(reader, &reader->dump, op_take_fd(&fd), &stamp);
}

static void read_dump(struct opd_jit_reader *reader)
{
	struct account *dump = &reader->dump;
	uint64_t now = op_now();
	struct opd_stamp stamp;
	uint64_t inode;

	if (dump->fd < 0 || opd_stamp_file(dump->fd, &stamp, &inode))
		return;

	int result = read_on(reader, dump, stamp.size, op_now());

	if (result < 0)
		give_up(reader, dump, result, now);
	else if (!result)
		dump->quiet_until = now;
}

static void begin_rewrite(struct opd_jit_reader *reader)
{
	/* A map that is written anew is a snapshot, and says nothing of when things changed. */
	reader->map.quiet_until = reader->announced_until;
	reader->map.starts_over = true;
	reader->map.progress = (struct op_jit_progress){ 0 };
	reader->is_map_being_rewritten = true;
}

static void find_map(struct opd_jit_reader *reader)
{
	OP_AUTO(op_closep) int fd = opd_jit_open_map(&reader->process);
	struct opd_stamp stamp;
	uint64_t inode;

	if (fd == -EPERM && !reader->has_warned_of_map) {
		reader->has_warned_of_map = true;
		op_error_set(
			&reader->look->warning, 0,
			"its perf map is ignored: it is not a plain file of that user's or root's");
	}
	if (fd < 0 || opd_stamp_file(fd, &stamp, &inode) || inode == reader->map_inode)
		return;
	if (reader->map_inode)
		begin_rewrite(reader);
	reader->map_inode = inode;
	reader->map_stamp = (struct opd_stamp){ 0 };
	reader->is_map_stale = false;
	adopt(reader, &reader->map, op_take_fd(&fd), &stamp);
}

/* Of both ends of the part of the map that has been parsed. */
static uint64_t fingerprint(const struct account *map)
{
	char ends[2][FINGERPRINT_SIZE] = { "", "" };
	size_t size = MIN(map->progress.position, FINGERPRINT_SIZE);

	if (pread(map->fd, ends[0], size, 0) < 0 ||
	    pread(map->fd, ends[1], size, (off_t)(map->progress.position - size)) < 0)
		return 0;
	return XXH3_64bits(ends, sizeof(ends));
}

/* By how much a file's times can lag. */
static uint64_t file_time_slack(void)
{
	struct timespec resolution = { 0 };

	clock_getres(CLOCK_REALTIME_COARSE, &resolution);
	return op_from_timespec(resolution);
}

/* A map has no times, so its new lines are dated between this look and the one before. */
static int read_changed_map(struct opd_jit_reader *reader, const struct opd_stamp *stamp,
			    uint64_t now)
{
	struct account *map = &reader->map;
	uint64_t modified = opd_file_time(stamp->modified);
	uint64_t slack = file_time_slack();

	if (modified + slack < reader->look->facts.header.origin) {
		/* Of an earlier process with this pid. This one may write it anew, or append. */
		reader->is_map_stale = true;
		map->progress.position = stamp->size;
		return 0;
	}
	if (map->progress.position &&
	    (stamp->size < map->progress.position + reader->is_map_stale ||
	     fingerprint(map) != reader->map_fingerprint))
		begin_rewrite(reader);
	reader->is_map_stale = false;

	uint64_t until = MAX(MIN(modified + slack, op_now()), map->quiet_until);
	uint64_t before = map->progress.position;
	int result = read_on(reader, map, stamp->size, until);

	if (result || map->progress.position == before)
		return result;
	reader->announced_until = until;
	/* Half a line shows a writer that buffers, and whose next lines may be due already. */
	if (!reader->is_map_being_rewritten)
		map->quiet_until = map->progress.position == stamp->size
					   ? now
					   : MAX(modified, map->quiet_until);
	return 0;
}

static void read_map(struct opd_jit_reader *reader)
{
	struct account *map = &reader->map;
	uint64_t ended_at = reader->look->facts.ended_at;
	uint64_t now = op_now();
	struct opd_stamp stamp;
	uint64_t inode;

	if (map->fd < 0 || opd_stamp_file(map->fd, &stamp, &inode))
		return;
	/* What is written after its end is another process's, and we may not know the end yet. */
	if (ended_at ? opd_file_time(stamp.modified) > ended_at
		     : !opd_jit_process_exists(&reader->process))
		return;
	if (stamp.size == reader->map_stamp.size && stamp.modified == reader->map_stamp.modified) {
		reader->is_map_being_rewritten &= !stamp.size;
		if (stamp.size && stamp.size == map->progress.position)
			map->quiet_until = now;
		return;
	}

	int result = read_changed_map(reader, &stamp, now);

	if (result < 0) {
		give_up(reader, map, result, map->quiet_until);
		return;
	}
	reader->map_fingerprint = fingerprint(map);
	if (!result)
		reader->map_stamp = stamp;
}

static void complete_log(struct opd_jit_reader *reader)
{
	const struct opd_jit_facts *facts = &reader->look->facts;
	bool has_log =
		reader->saved_size ||
		(op_id_is_set(facts->header.parent) &&
		 !faccessat(opd_vault_directory(reader->vault),
			    odb_kept_name(facts->header.parent, ODB_KEPT_JIT).text, F_OK, 0));

	if (has_log && memcmp(&reader->saved_header, &facts->header, sizeof(facts->header)) != 0)
		save(reader, !reader->saved_size);
	if (reader->is_synced || (!facts->is_last && op_now() < reader->synced_at + SYNC_INTERVAL))
		return;

	OP_AUTO(op_closep) int fd = open_log(reader);

	reader->is_synced = fd >= 0 && !fsync(fd) && !fsync(opd_vault_directory(reader->vault));
	reader->synced_at = op_now();
}

void opd_jit_reader_look(struct opd_jit_reader *reader, struct opd_jit_look *look)
{
	const struct opd_jit_facts *facts = &look->facts;

	reader->look = look;
	if (!reader->process.pid) {
		opd_jit_process_open(&reader->process, facts->pid);
		reader->map.quiet_until = reader->dump.quiet_until = facts->header.origin;
		reader->announced_until = facts->header.origin;
		reader->synced_at = op_now();
	}
	if (reader->map.fd < 0)
		opd_jit_process_inspect(&reader->process);
	if (facts->dump && !reader->dump.is_given_up)
		find_dump(reader, facts->dump);
	if (!reader->map.is_given_up)
		find_map(reader);
	if (facts->has_samples) {
		read_dump(reader);
		read_map(reader);
		complete_log(reader);
	}
	look->has_names = reader->map.fd >= 0 || reader->dump.fd >= 0;
	if (facts->is_last)
		close_files(reader);
}
