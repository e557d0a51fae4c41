#include "daemon/opd_symbols.h"

#include <fcntl.h>
#include <sys/param.h>

#include "daemon/opd_parser.h"
#include "libdb/odb_images.h"
#include "libdb/odb_symbols.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

/* A file could give each of its symbols the same long name, or be slow in other ways. */
#define LONGEST_LISTING OP_MINUTE
enum { SMALLEST_SIZE_LIMIT = 1 << 20 };

/* Apart from what the system can say. The file is to blame, or else the child. */
enum { UNPARSABLE = -ENOEXEC, NO_ANSWER = -ECHILD };

struct writer {
	const struct opd_symbols_order *order;
	int fd;
	uint64_t size;
	/* The most that the file has had. */
	uint64_t reserved;
	struct op_buffer answer;
	struct op_buffer link;
	odb_runs runs;
};

static void writer_free(struct writer *writer)
{
	op_closep(&writer->fd);
	op_buffer_free(&writer->answer);
	op_buffer_free(&writer->link);
	op_array_free(&writer->runs);
}

OP_DEFINE_CLEANUP(struct opd_parser, opd_parser_destroy)

static int write_link(struct writer *writer)
{
	const struct opd_symbols_order *order = writer->order;
	int err = 0;

	writer->size += writer->link.size;
	if (order->reserve && writer->size > writer->reserved)
		err = order->reserve(order->context, writer->reserved,
				     writer->size - writer->reserved);
	writer->reserved = MAX(writer->reserved, writer->size);
	return err ? err : op_write_all(writer->fd, writer->link.data, writer->link.size);
}

/* The answer's runs have to ascend from @start to at most @end. */
static int write_runs(struct writer *writer, uint64_t start, uint64_t end)
{
	struct op_cursor answer = op_cursor_over(writer->answer.data, writer->answer.size);

	for (writer->runs.count = 0; answer.left;) {
		struct opd_parsed_run run;

		op_cursor_copy(&answer, &run, sizeof(run));

		const char *name = op_cursor_string(&answer);

		if (answer.failed || run.offset < start || run.offset >= end || !run.size ||
		    run.size > end - run.offset)
			return UNPARSABLE;
		start = run.offset + run.size;
		if (!op_array_push(&writer->runs, (struct odb_run){ run.offset, run.size,
								    run.before, run.after, name }))
			return -ENOMEM;
	}
	if (!writer->runs.count)
		return 0;

	int err = odb_symbols_encode_runs(&writer->runs, &writer->link);

	return err ? err : write_link(writer);
}

static int write_end(struct writer *writer, struct op_cursor outline)
{
	int err = odb_symbols_encode_end(outline, &writer->link);

	return err ? err : write_link(writer);
}

static int ask(struct writer *writer, struct opd_parser *parser, struct opd_parser_header *header)
{
	int err = opd_parser_ask(parser, header, (struct op_cursor){ 0 }, writer->order->fd,
				 &writer->answer);

	/* The child's own lack of memory is its limit, which will be the same next time. */
	return err == -ENOMEM && header->result ? UNPARSABLE : err;
}

/* Each file gets a child of its own, so that one which takes its child over names only itself. */
static int write_functions(struct writer *writer)
{
	OP_AUTO(opd_parser_destroyp) struct opd_parser *parser = NULL;
	uint64_t deadline = op_now() + LONGEST_LISTING;
	struct stat status;
	int err = fstat(writer->order->fd, &status) ? op_errno() : opd_parser_create(&parser);

	for (uint64_t position = 0; !err && position != UINT64_MAX;) {
		struct opd_parser_header header = { OPD_PARSE_FUNCTIONS,
						    .progress.position = position };

		err = ask(writer, parser, &header);
		if (!err && (header.progress.position <= position || op_now() > deadline ||
			     writer->size > (uint64_t)MAX(status.st_size, SMALLEST_SIZE_LIMIT)))
			err = UNPARSABLE;
		if (!err)
			err = write_runs(writer, position, header.progress.position);
		position = header.progress.position;
	}
	if (!err)
		err = ask(writer, parser, &(struct opd_parser_header){ .task = OPD_PARSE_OUTLINE });
	return err ? err
		   : write_end(writer, op_cursor_over(writer->answer.data, writer->answer.size));
}

static int start_over(struct writer *writer)
{
	writer->size = 0;
	return ftruncate(writer->fd, 0) < 0 ? op_errno() : 0;
}

static bool can_parse_at_all(struct writer *writer)
{
	OP_AUTO(opd_parser_destroyp) struct opd_parser *parser = NULL;

	return !opd_parser_create(&parser) &&
	       !opd_parser_ask(parser, &(struct opd_parser_header){ .task = OPD_PARSE_PERF_MAP },
			       op_cursor_over("\n", 1), -1, &writer->answer);
}

static int write_content(struct writer *writer)
{
	int err = writer->order->fd < 0 ? UNPARSABLE : write_functions(writer);

	/* Only a file that ends two sound children is given up for good. */
	if (err == NO_ANSWER && !start_over(writer))
		err = write_functions(writer);
	if (err == NO_ANSWER && can_parse_at_all(writer))
		err = UNPARSABLE;
	if (err != UNPARSABLE)
		return err;
	err = start_over(writer);
	return err ? err : write_end(writer, (struct op_cursor){ 0 });
}

static int set_readers(int fd, uint32_t group)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return op_errno();
	if (opd_symbols_group(&status) == group)
		return 0;
	if (fchmod(fd, S_IRUSR) < 0 ||
	    (group != ODB_NO_GROUP &&
	     (fchown(fd, (uid_t)-1, group) < 0 || fchmod(fd, S_IRUSR | S_IRGRP) < 0)))
		return op_errno();
	return 0;
}

int opd_symbols_save(const struct opd_symbols_order *order)
{
	int images_fd = order->images_fd;
	char scratch[32];

	snprintf(scratch, sizeof(scratch), OP_SCRATCH_PREFIX "%d", gettid());
	unlinkat(images_fd, scratch, 0);

	OP_AUTO(writer_free)
	struct writer writer = {
		order, .fd = openat(images_fd, scratch,
				    O_WRONLY | O_APPEND | O_CREAT | O_EXCL | O_CLOEXEC, S_IRUSR)
	};
	int err = writer.fd < 0 ? op_errno() : write_content(&writer);

	if (!err && order->confirm)
		err = order->confirm(order->context);
	if (!err)
		err = set_readers(writer.fd, order->group);
	if (!err &&
	    (fsync(writer.fd) < 0 || renameat(images_fd, scratch, images_fd,
					      odb_kept_name(order->id, ODB_KEPT_SYMBOLS).text) < 0))
		err = op_errno();
	if (err) {
		unlinkat(images_fd, scratch, 0);
		return err;
	}
	return fsync(images_fd) < 0 ? op_errno() : 0;
}

int opd_symbols_share(int images_fd, struct op_id id, uint32_t group)
{
	OP_AUTO(op_closep)
	int fd = op_open_regular(images_fd, odb_kept_name(id, ODB_KEPT_SYMBOLS).text);

	return fd < 0 ? fd : set_readers(fd, group);
}
