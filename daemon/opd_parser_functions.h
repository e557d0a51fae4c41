/* In the parser's child: the tasks that list a file's functions. */
#pragma once

#include "libop/symbols/binary.h"
#include "libop/unwind/table.h"

/** All zeros until the first task opens it. It stays open until the child ends. */
struct opd_parsed_file {
	struct op_cursor bytes;
	struct op_binary *binary;
	struct op_unwind_table table;
};

/* These return 0, -ENOEXEC if there is no ELF in @fd, or another -errno. */
int opd_parse_functions(struct opd_parsed_file *file, int fd, uint64_t *position,
			struct op_buffer *answer);
int opd_parse_outline(struct opd_parsed_file *file, int fd, struct op_buffer *answer);
int opd_parse_unwind(struct opd_parsed_file *file, int fd, bool of_rows, uint64_t position,
		     struct op_buffer *answer);
