#include "daemon/opd_rules.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "daemon/opd_parser.h"
#include "libdb/odb_unwind.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/elf/identity.h"

/* Of a larger file, compiling the table is sooner done than hashing. */
enum { LARGEST_TO_HASH = 128 << 20 };

OP_DEFINE_CLEANUP(struct opd_parser, opd_parser_destroy)

/* Takes over the memory of the buffers. */
static int adopt(struct op_buffer *rows, struct op_buffer *rules, struct op_unwind_table *table)
{
	table->rows.count = table->rows.capacity = rows->size / sizeof(*table->rows.items);
	table->rules.count = table->rules.capacity = rules->size / sizeof(*table->rules.items);
	table->rows.items = (void *)OP_TAKE(rows->data);
	table->rules.items = (void *)OP_TAKE(rules->data);
	if (op_unwind_table_is_sound(table))
		return 0;
	op_unwind_table_free(table);
	return -EBADMSG;
}

static int load(const struct opd_rules_order *order, struct op_id id, struct op_unwind_table *table)
{
	OP_AUTO(op_buffer_free) struct op_buffer rows = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer rules = { 0 };
	struct op_error ignored;
	int err = odb_unwind_load(opd_vault_directory(order->vault), id, &rows, &rules, &ignored);

	return err ? err : adopt(&rows, &rules, table);
}

static int fetch(struct opd_parser *parser, enum opd_parser_task task, int fd, size_t limit,
		 struct op_buffer *bytes)
{
	OP_AUTO(op_buffer_free) struct op_buffer answer = { 0 };

	do {
		struct opd_parser_header header = { task, .progress.position = bytes->size };
		int err = opd_parser_ask(parser, &header, (struct op_cursor){ 0 }, fd, &answer);

		if (err)
			return err;
		op_buffer_add(bytes, answer.data, answer.size);
	} while (answer.size == OPD_LARGEST_ANSWER && bytes->size <= limit && !bytes->failed);
	return bytes->failed ? -ENOMEM : 0;
}

/* Each file gets a child of its own, so that one which takes its child over misleads only itself.
 */
static int compile(int fd, struct op_unwind_table *table)
{
	OP_AUTO(opd_parser_destroyp) struct opd_parser *parser = NULL;
	OP_AUTO(op_buffer_free) struct op_buffer rows = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer rules = { 0 };
	int err = opd_parser_create(&parser);

	if (!err)
		err = fetch(parser, OPD_PARSE_UNWIND_RULES, fd,
			    OP_MOST_UNWIND_RULES * sizeof(struct op_rule), &rules);
	if (!err)
		err = fetch(parser, OPD_PARSE_UNWIND_ROWS, fd,
			    OP_MOST_UNWIND_ROWS * sizeof(struct op_unwind_row), &rows);
	return err ? err : adopt(&rows, &rules, table);
}

/* It is only a cache, and has a checksum, so it is not synced and a failure is no matter. */
static void save(const struct opd_rules_order *order, struct op_id id,
		 const struct op_unwind_table *table)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	struct opd_booking booking = { order->user, .kind = ODB_KEPT_UNWIND };
	int images_fd = opd_vault_directory(order->vault);
	struct op_cursor rules = op_cursor_over(table->rules.items,
						table->rules.count * sizeof(*table->rules.items));
	char scratch[32];

	if (odb_unwind_encode(ODB_ROWS(&table->rows), rules, &file) ||
	    opd_vault_reserve(order->vault, &booking, 0, file.size))
		return;
	snprintf(scratch, sizeof(scratch), OP_SCRATCH_PREFIX "%d", gettid());
	unlinkat(images_fd, scratch, 0);

	OP_AUTO(op_closep)
	int fd = openat(images_fd, scratch, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR);
	bool is_saved =
		fd >= 0 && !op_write_all(fd, file.data, file.size) &&
		!renameat(images_fd, scratch, images_fd, odb_kept_name(id, ODB_KEPT_UNWIND).text);

	if (!is_saved)
		unlinkat(images_fd, scratch, 0);
	opd_vault_settle(order->vault, &booking, is_saved ? id : (struct op_id){ 0 });
}

/* Another user could change a file of theirs under our hands, and so choose the table that
 * everybody's files of the same content get. */
static bool is_beyond_others(int fd, const struct stat *before)
{
	struct stat status;

	return !fstat(fd, &status) && (!status.st_uid || status.st_uid == geteuid()) &&
	       (!(status.st_mode & (S_IWGRP | S_IWOTH)) || !status.st_nlink) &&
	       op_from_timespec(status.st_ctim) == op_from_timespec(before->st_ctim);
}

int opd_rules_get(const struct opd_rules_order *order, struct op_unwind_table *table)
{
	OP_AUTO(op_closep) int copy_fd = -1;
	struct op_id id = order->id;
	struct stat before = { 0 };
	bool is_hashed = false;

	if (order->fd >= 0 && fstat(order->fd, &before) < 0)
		return op_errno();
	if (!op_id_is_set(id) && order->fd >= 0 && before.st_size <= LARGEST_TO_HASH)
		is_hashed = !op_file_identity(order->fd, opd_vault_hash_seed(order->vault), &id);
	if (op_id_is_set(id)) {
		if (!load(order, id, table))
			return 0;
		copy_fd = op_open_regular(opd_vault_directory(order->vault),
					  odb_kept_name(id, ODB_KEPT_FILE).text);
	}
	if (copy_fd < 0 && order->fd < 0)
		return -ENOENT;

	int err = compile(copy_fd >= 0 ? copy_fd : order->fd, table);

	if (!err && (copy_fd >= 0 || (is_hashed && is_beyond_others(order->fd, &before))))
		save(order, id, table);
	return err;
}
