/* An ELF file, open in libbfd and in libelf, and the separate debug file that belongs to it.
 * Like libbfd, for one thread only. */
#pragma once

#include <bfd.h>
#include <libelf.h>

/** All zeros is a closed one. */
struct op_object {
	bfd *bfd;
	Elf *elf;
};

/** Open the closed @object, which the caller closes whatever the result. @fd may be closed
 *  afterwards. Returns -ENOEXEC if the file is not ELF. */
int op_object_open(struct op_object *object, int fd);

void op_object_close(struct op_object *object);

/** Open the debug file of @object, which lies at @path, into the closed @debug: by build id, or by
 *  debuglink. A file whose build id or checksum differs is never taken. Returns whether one was. */
bool op_object_open_debug(const struct op_object *object, const char *path,
			  struct op_object *debug);
