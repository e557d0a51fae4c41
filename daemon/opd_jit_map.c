#include "daemon/opd_jit_map.h"

#include <sys/param.h>
#include <xxhash.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

enum { FINGERPRINT_SIZE = 4096 };

/* Of both ends of the part of the map that has been parsed. */
static uint64_t fingerprint(const struct opd_jit_account *account)
{
	char ends[2][FINGERPRINT_SIZE] = { "", "" };
	size_t size = MIN(account->progress.position, FINGERPRINT_SIZE);

	if (pread(account->fd, ends[0], size, 0) < 0 ||
	    pread(account->fd, ends[1], size, (off_t)(account->progress.position - size)) < 0)
		return 0;
	return XXH3_64bits(ends, sizeof(ends));
}

/* Pass over what an earlier process with this pid left. This one may write it anew, or append. */
static void skip_if_stale(struct opd_jit_map *map, const struct opd_stamp *stamp, uint64_t origin)
{
	map->is_stale = opd_file_time(stamp->modified) + opd_file_time_slack() < origin;
	map->stamp = map->is_stale ? *stamp : (struct opd_stamp){ 0 };
	if (map->is_stale) {
		map->account.progress.position = stamp->size;
		map->fingerprint = fingerprint(&map->account);
	}
}

static void begin_rewrite(struct opd_jit_map *map)
{
	/* A map that is written anew is a snapshot, and says nothing of when things changed. */
	map->account.quiet_until = map->announced_until;
	map->account.starts_over = true;
	map->account.progress = (struct op_jit_progress){ 0 };
	map->is_being_rewritten = true;
}

void opd_jit_map_find(struct opd_jit_map *map, struct opd_jit_log *log,
		      const struct opd_jit_process *process)
{
	OP_AUTO(op_closep) int fd = opd_jit_open_map(process);
	struct opd_stamp stamp;
	uint64_t inode;

	if (fd == -EPERM && !map->has_warned) {
		map->has_warned = true;
		op_error_set(
			&log->look->warning, 0,
			"its perf map is ignored: it is not a plain file of that user's or root's");
	}
	if (fd < 0 || opd_stamp_file(fd, &stamp, &inode) || inode == map->inode)
		return;
	if (map->inode)
		begin_rewrite(map);
	map->inode = inode;
	opd_jit_adopt(log, &map->account, op_take_fd(&fd), NULL);
	skip_if_stale(map, &stamp, log->look->facts.header.origin);
}

/* A map has no times, so its new lines are dated between this look and the one before. */
static int read_changes(struct opd_jit_map *map, struct opd_jit_log *log,
			const struct opd_stamp *stamp, uint64_t now)
{
	struct opd_jit_account *account = &map->account;
	uint64_t modified = opd_file_time(stamp->modified);

	if (account->progress.position &&
	    (stamp->size < account->progress.position + map->is_stale ||
	     fingerprint(account) != map->fingerprint))
		begin_rewrite(map);
	map->is_stale = false;

	uint64_t until = MAX(MIN(modified + opd_file_time_slack(), op_now()), account->quiet_until);
	uint64_t before = account->progress.position;
	int result = opd_jit_read_on(log, account, stamp->size, until);

	if (result || account->progress.position == before)
		return result;
	map->announced_until = until;
	/* Half a line shows a writer that buffers, and whose next lines may be due already. */
	if (!map->is_being_rewritten)
		account->quiet_until = account->progress.position == stamp->size
					       ? now
					       : MAX(modified, account->quiet_until);
	return 0;
}

void opd_jit_map_read(struct opd_jit_map *map, struct opd_jit_log *log,
		      const struct opd_jit_process *process)
{
	struct opd_jit_account *account = &map->account;
	uint64_t ended_at = log->look->facts.ended_at;
	uint64_t now = op_now();
	struct opd_stamp stamp;
	uint64_t inode;

	if (account->fd < 0 || opd_stamp_file(account->fd, &stamp, &inode))
		return;
	/* What is written after its end is another process's, and we may not know the end yet. */
	if (ended_at ? opd_file_time(stamp.modified) > ended_at : !opd_jit_process_exists(process))
		return;
	if (stamp.size == map->stamp.size && stamp.modified == map->stamp.modified) {
		map->is_being_rewritten &= !stamp.size;
		if (stamp.size && stamp.size == account->progress.position)
			account->quiet_until = now;
		return;
	}

	int result = read_changes(map, log, &stamp, now);

	if (result < 0) {
		opd_jit_give_up(log, account, result, account->quiet_until);
		return;
	}
	map->fingerprint = fingerprint(account);
	if (!result)
		map->stamp = stamp;
}
