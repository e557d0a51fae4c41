#include "utils/profile/stock.h"

#include <fcntl.h>

#include "libdb/odb_history.h"
#include "libdb/odb_store.h"
#include "libdb/odb_table.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

void stock_free(stock *pieces)
{
	op_array_free(pieces);
}

static void date_table(int dir_fd, struct odb_piece *piece)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	struct op_error ignored;

	odb_table_read(dir_fd, odb_entry_name(&piece->entry).text, &samples, &ignored);
	piece->wall_start = samples.info.wall_start;
	piece->wall_end = samples.info.wall_end;
	/* Most of its file is room to grow. */
	piece->bytes = samples.nodes.count * sizeof(struct odb_node);
}

static int add_session(stock *pieces, int samples_fd, const char *name)
{
	OP_AUTO(odb_history_free) struct odb_history history = { 0 };
	OP_AUTO(op_closep) int fd = openat(samples_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	uint64_t covered = 0;

	if (fd >= 0 && odb_history_load(&history, fd, op_clock(CLOCK_REALTIME), 0) == -ENOMEM)
		return -ENOMEM;
	OP_FOR_EACH (piece, &history.pieces) {
		if (piece->entry.last <= covered)
			continue;
		if (piece->entry.kind == ODB_ENTRY_LIVE)
			date_table(fd, piece);
		if (piece->wall_end <= piece->wall_start)
			continue;
		covered = piece->entry.last;
		if (!op_array_push(pieces,
				   (struct stock_piece){ { piece->wall_start, piece->wall_end },
							 piece->bytes,
							 !strcmp(name, ODB_CURRENT) }))
			return -ENOMEM;
	}
	return 0;
}

static int by_end(const void *a, const void *b)
{
	return OP_COMPARE(((const struct stock_piece *)a)->time.until,
			  ((const struct stock_piece *)b)->time.until);
}

int stock_take(stock *pieces, const char *session_dir)
{
	OP_AUTO(op_closep) int fd = open(session_dir, O_PATH | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(fd, ODB_SAMPLES_DIR);

	pieces->count = 0;
	for (const struct dirent *file; dir && (file = readdir(dir));)
		if (file->d_name[0] != '.' && add_session(pieces, dirfd(dir), file->d_name))
			return -ENOMEM;
	op_array_sort(pieces, by_end);
	return 0;
}
