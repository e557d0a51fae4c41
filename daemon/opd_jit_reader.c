#include "daemon/opd_jit_reader.h"

#include "daemon/opd_jit_map.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

/* How long the files of a process that has gone are held for want of room for their names. */
#define LONGEST_PAUSE_AFTER_END (10 * OP_MINUTE)

struct opd_jit_reader {
	struct opd_jit_log log;
	struct opd_jit_process process;
	struct opd_jit_map map;
	struct opd_jit_account dump;
	uint64_t dump_inode;
};

int opd_jit_reader_create(struct opd_vault *vault, struct opd_parser *parser,
			  struct opd_jit_reader **ret)
{
	*ret = malloc(sizeof(**ret));
	if (!*ret)
		return -ENOMEM;
	**ret = (struct opd_jit_reader){
		.log = { vault, parser, .synced_at = op_now() },
		.process = { .proc_fd = -1, .tmp_fd = -1 },
		.map.account = { OPD_PARSE_PERF_MAP, .fd = -1 },
		.dump = { OPD_PARSE_JITDUMP, .fd = -1 },
	};
	return 0;
}

static void close_files(struct opd_jit_reader *reader)
{
	opd_jit_process_close(&reader->process);
	op_closep(&reader->map.account.fd);
	op_closep(&reader->dump.fd);
}

void opd_jit_reader_destroy(struct opd_jit_reader *reader)
{
	if (reader)
		close_files(reader);
	free(reader);
}

static void find_dump(struct opd_jit_reader *reader, const struct opd_jit_dump *dump)
{
	OP_AUTO(op_closep) int fd = opd_jit_open_dump(&reader->process, dump);
	struct opd_stamp stamp;
	uint64_t inode;

	if (fd == -EPERM)
		op_error_set(&reader->log.look->warning, 0,
			     "%s is ignored: it is not that user's file", dump->path);
	/* A scan announces the same one again. */
	if (fd < 0 || opd_stamp_file(fd, &stamp, &inode) || inode == reader->dump_inode)
		return;
	reader->dump_inode = inode;
	opd_jit_adopt(&reader->log, &reader->dump, op_take_fd(&fd), dump->path);
}

static void read_dump(struct opd_jit_reader *reader)
{
	struct opd_jit_account *dump = &reader->dump;
	uint64_t now = op_now();
	struct opd_stamp stamp;
	uint64_t inode;

	if (dump->fd < 0 || opd_stamp_file(dump->fd, &stamp, &inode))
		return;

	int result = opd_jit_read_on(&reader->log, dump, stamp.size, op_now());

	if (result < 0)
		opd_jit_give_up(&reader->log, dump, result, now);
	else if (!result)
		dump->quiet_until = now;
}

void opd_jit_reader_look(struct opd_jit_reader *reader, struct opd_jit_look *look)
{
	const struct opd_jit_facts *facts = &look->facts;
	struct opd_jit_account *map = &reader->map.account;

	if (!reader->process.pid) {
		opd_jit_process_open(&reader->process, facts->pid);
		map->quiet_until = reader->dump.quiet_until = facts->header.origin;
		reader->map.announced_until = facts->header.origin;
	}
	if (map->fd < 0)
		opd_jit_process_inspect(&reader->process);
	reader->log.user = reader->process.user;
	reader->log.look = look;
	if (facts->dump && !reader->dump.is_given_up)
		find_dump(reader, facts->dump);
	if (!map->is_given_up)
		opd_jit_map_find(&reader->map, &reader->log, &reader->process);
	if (facts->has_samples) {
		read_dump(reader);
		opd_jit_map_read(&reader->map, &reader->log, &reader->process);
		opd_jit_log_complete(&reader->log);
	}
	if (facts->is_last && facts->ended_at && map->progress.position < reader->map.stamp.size &&
	    !map->is_given_up && !map->paused_at)
		op_error_set(&look->warning, 0,
			     "the last line of its perf map is ignored, since it has no newline "
			     "and may be cut short");
	look->has_names = map->fd >= 0 || reader->dump.fd >= 0;
	look->is_paused =
		(map->paused_at || reader->dump.paused_at) &&
		(!facts->ended_at || op_now() < facts->ended_at + LONGEST_PAUSE_AFTER_END);
	if (facts->is_last && !look->is_paused)
		close_files(reader);
}
