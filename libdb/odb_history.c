#include "libdb/odb_history.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"

#define SUSPICIOUS_LEAP OP_DAY
#define PROBATION OP_HOUR

void odb_history_free(struct odb_history *history)
{
	op_array_free(&history->pieces);
}

uint64_t odb_file_bytes(int dir_fd, const char *name)
{
	struct stat status;

	if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 || !S_ISREG(status.st_mode))
		return 0;
	/* Some file systems count a file's blocks only once it has been written out. */
	return status.st_blocks ? (uint64_t)status.st_blocks * S_BLKSIZE : (uint64_t)status.st_size;
}

uint64_t odb_directory_bytes(int dir_fd, bool (*wanted)(const char *name))
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(dir_fd, ".");
	uint64_t bytes = 0;

	for (const struct dirent *file; dir && (file = readdir(dir));)
		if (!wanted || wanted(file->d_name))
			bytes += odb_file_bytes(dir_fd, file->d_name);
	return bytes;
}

static void date_pieces(struct odb_history *history, uint64_t steady_for)
{
	uint64_t later = history->now;
	uint64_t next = history->now;
	uint64_t recorded = 0;
	uint64_t leaps = 0;

	for (size_t i = history->pieces.count; i--;) {
		struct odb_piece *piece = &history->pieces.items[i];

		/* What is of no time, or of one to come, is as old as what was recorded after it.
		 */
		piece->dated = next;
		if (!piece->wall_end)
			continue;
		if (MAX(recorded, steady_for) < PROBATION &&
		    piece->wall_end + SUSPICIOUS_LEAP < later)
			leaps += MIN(later - piece->wall_end, history->now - leaps);
		if (piece->wall_end + leaps <= history->now)
			next = piece->dated = piece->wall_end + leaps;
		if (!piece->is_replaced)
			recorded += piece->wall_end - piece->wall_start;
		later = piece->wall_start;
	}
}

int odb_history_load(struct odb_history *history, int dir_fd, uint64_t wall_time,
		     uint64_t steady_for)
{
	OP_AUTO(odb_entries_free) odb_entries entries = { 0 };
	int err = odb_list(dir_fd, &entries);
	uint64_t covered = 0;

	history->pieces.count = 0;
	history->bytes = 0;
	if (err || !op_array_reserve(&history->pieces, entries.count))
		return err ? err : -ENOMEM;
	OP_FOR_EACH (entry, &entries) {
		struct odb_piece *piece = &history->pieces.items[history->pieces.count++];
		struct odb_info info;

		*piece = (struct odb_piece){
			*entry,
			odb_file_bytes(dir_fd, odb_entry_name(entry).text),
			.is_replaced = odb_entry_is_sealed(entry) && entry->last <= covered,
		};
		if (odb_session_peek(dir_fd, entry, &info) && info.wall_end <= INT64_MAX) {
			piece->wall_start = info.wall_start;
			piece->wall_end = info.wall_end;
		}
		if (odb_entry_is_sealed(entry))
			covered = MAX(covered, entry->last);
		history->bytes += piece->bytes;
	}
	history->now = wall_time;
	date_pieces(history, steady_for);
	return 0;
}

int odb_history_remove(struct odb_history *history, int dir_fd, struct odb_piece *piece)
{
	struct odb_name name = odb_entry_name(&piece->entry);

	if (odb_entry_is_sealed(&piece->entry) && odb_slice_is_too_new(dir_fd, name.text))
		return -ENOTSUP;
	if (unlinkat(dir_fd, name.text, 0) < 0 && errno != ENOENT)
		return op_errno();
	history->bytes -= piece->bytes;
	piece->bytes = 0;
	piece->is_gone = true;
	return 0;
}
