#include "libdb/odb_chain.h"

#include <sys/param.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"

enum { SIZE_AT = 16, HEADER_SIZE = 32, LARGEST_LINK = 1 << 30 };

/* Read the link at @position, of which there are at most @left bytes. Returns 1 if it is all there,
 * and 0 with only its header if not. */
static int read_link(int fd, uint64_t position, uint64_t left, struct op_buffer *link)
{
	uint64_t size = 0;

	if (pread(fd, &size, sizeof(size), (off_t)position + SIZE_AT) < 0)
		return op_errno();

	bool is_whole = size >= HEADER_SIZE && size <= MIN(left, LARGEST_LINK);

	size = is_whole ? size : HEADER_SIZE;
	link->size = 0;
	if (!op_buffer_extend(link, size))
		return -ENOMEM;

	ssize_t got = pread(fd, link->data, size, (off_t)position);

	if (got < 0)
		return op_errno();
	link->size = (size_t)got;
	return is_whole && link->size == size;
}

int odb_chain_read(int dir_fd, const char *name, const struct odb_chain *chain,
		   struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer link = { 0 };
	OP_AUTO(op_closep) int fd = op_open_regular(dir_fd, name);
	uint64_t position = 0;
	struct stat status;

	if (fd == -EINVAL)
		return op_fail(error, -EBADMSG, "it is not a regular file");
	if (fd < 0 || fstat(fd, &status) < 0)
		return op_fail_system(error, fd < 0 ? fd : op_errno(), "it cannot be read");
	do {
		int is_whole = read_link(fd, position, (uint64_t)status.st_size - position, &link);

		if (is_whole < 0)
			return op_fail_system(error, is_whole, "it cannot be read");
		if (!is_whole && chain->may_be_growing)
			return 0;

		int err = odb_file_read(op_cursor_over(link.data, link.size), chain->magic,
					chain->last_type, chain->take, chain->context, error);

		if (err)
			return err;
		position += link.size;
	} while (position < (uint64_t)status.st_size);
	return 0;
}
