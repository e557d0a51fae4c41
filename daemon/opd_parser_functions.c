#include "daemon/opd_parser_functions.h"

#include <sys/mman.h>
#include <sys/param.h>
#include <unistd.h>

#include "daemon/opd_parser.h"
#include "libop/elf/identity.h"
#include "libop/unwind/compile.h"
#include "libop/unwind/walk.h"

enum {
	/* An answer covers no more of the file, so that it comes soon and takes little memory. */
	LONGEST_STRIDE = 4 << 20,
	LARGEST_VDSO = 1 << 20,
};

/* A copy does not say what it is of, but a vDSO has its name in its strings. */
static bool is_vdso(struct op_cursor bytes)
{
	static const char own[] = "\0linux-vdso.so.1";
	static const char compatible[] = "\0linux-gate.so.1";

	return bytes.left <= LARGEST_VDSO && memmem(bytes.next, bytes.left, "\0LINUX_2.", 9) &&
	       (memmem(bytes.next, bytes.left, own, sizeof(own)) ||
		memmem(bytes.next, bytes.left, compatible, sizeof(compatible)));
}

static int map_file(struct opd_parsed_file *file, int fd)
{
	if (file->bytes.left)
		return 0;

	/* The C library's fstat() is a call that takes paths too, which the filter refuses. */
	off_t size = lseek(fd, 0, SEEK_END);

	if (size <= 0 || (uint64_t)size > OP_LARGEST_IMAGE)
		return size < 0 ? op_errno() : -ENOEXEC;

	void *bytes = mmap(NULL, (size_t)size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (bytes == MAP_FAILED)
		return op_errno();
	file->bytes = op_cursor_over(bytes, (size_t)size);
	return 0;
}

static int open_file(struct opd_parsed_file *file, int fd)
{
	int err = map_file(file, fd);

	return err || file->binary
		       ? err
		       : op_binary_open_alone(file->bytes, is_vdso(file->bytes), &file->binary);
}

static void add_run(const struct op_function *function, uint64_t offset, uint64_t end,
		    struct op_buffer *answer)
{
	struct opd_parsed_run run = { offset, end - offset, offset - function->offset,
				      function->offset + function->size - end };
	bool has_name =
		function->name && strnlen(function->name, OPD_LARGEST_PIECE) < OPD_LARGEST_PIECE;

	op_buffer_add(answer, &run, sizeof(run));
	op_buffer_add_string(answer, has_name ? function->name : "");
}

int opd_parse_functions(struct opd_parsed_file *file, int fd, uint64_t *position,
			struct op_buffer *answer)
{
	uint64_t start = *position;
	int err = open_file(file, fd);

	while (!err && *position < file->bytes.left && *position - start < LONGEST_STRIDE &&
	       answer->size < OP_JIT_ENOUGH) {
		struct op_function function;
		uint64_t end;
		int found = op_binary_run(file->binary, *position, &function, &end);

		if (!found)
			add_run(&function, *position, end, answer);
		err = found == -ENOMEM ? found : 0;
		*position = end;
	}
	if (err)
		return err;
	if (*position >= file->bytes.left)
		*position = UINT64_MAX;
	if (*position / LONGEST_STRIDE != start / LONGEST_STRIDE) {
		op_binary_scan(file->binary, *position);
		madvise((void *)file->bytes.next, file->bytes.left, MADV_DONTNEED);
	}
	return 0;
}

int opd_parse_outline(struct opd_parsed_file *file, int fd, struct op_buffer *answer)
{
	int err = open_file(file, fd);

	if (!err)
		op_binary_outline(file->binary, OPD_LARGEST_ANSWER, answer);
	return err;
}

int opd_parse_unwind(struct opd_parsed_file *file, int fd, bool of_rows, uint64_t position,
		     struct op_buffer *answer)
{
	struct op_unwind_table *table = &file->table;
	int err = map_file(file, fd);

	if (!err && !table->rules.count)
		err = op_unwind_compile(file->bytes, op_native_architecture(), table);

	struct op_cursor all =
		of_rows ? op_cursor_over(table->rows.items,
					 table->rows.count * sizeof(*table->rows.items))
			: op_cursor_over(table->rules.items,
					 table->rules.count * sizeof(*table->rules.items));

	if (!err && position < all.left)
		op_buffer_add(answer, all.next + position,
			      MIN(all.left - position, OPD_LARGEST_ANSWER));
	return err;
}
