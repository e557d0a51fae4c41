#include "daemon/opd_vmlinux.h"

#include <fcntl.h>

#include "daemon/opd_parser.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/elf/notes.h"

OP_DEFINE_CLEANUP(struct opd_parser, opd_parser_destroy)

int opd_vmlinux_check(const char *path, struct op_error *error)
{
	OP_AUTO(opd_parser_destroyp) struct opd_parser *parser = NULL;
	OP_AUTO(op_buffer_free) struct op_buffer notes = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer id = { 0 };
	OP_AUTO(op_closep) int fd = op_open_regular(AT_FDCWD, path);
	struct opd_parser_header header = { .task = OPD_PARSE_BUILD_ID };

	if (fd < 0)
		return op_fail_system(error, fd, "--vmlinux: cannot read %s", path);

	int err = op_read_file(AT_FDCWD, OP_KERNEL_NOTES, OP_LARGEST_NOTES, &notes);
	struct op_cursor running =
		op_notes_build_id(op_cursor_over(notes.data, err ? 0 : notes.size));

	if (!running.left)
		return op_fail(error, -ENODATA,
			       "--vmlinux: " OP_KERNEL_NOTES
			       " has no build id to check the file against");
	err = opd_parser_create(&parser);
	if (!err)
		err = opd_parser_ask(parser, &header, op_cursor_over("", 0), fd, &id);
	/* Reports check it too. */
	if (err == -ENOTSUP)
		return 0;
	if (err == -ENOEXEC)
		return op_fail(error, err,
			       "--vmlinux: %s is not an ELF file; a compressed vmlinuz will not do",
			       path);
	if (err && err != -ENODATA)
		return op_fail_system(error, err, "--vmlinux: cannot read %s", path);
	if (id.size != running.left || memcmp(id.data, running.next, id.size) != 0)
		return op_fail(error, -EINVAL,
			       "--vmlinux: %s is not the running kernel: its build id differs",
			       path);
	return 0;
}
