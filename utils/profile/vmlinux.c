#include "utils/profile/vmlinux.h"

#include "libop/elf/notes.h"

static int find_start(struct vmlinux *vmlinux)
{
	return op_binary_symbol(vmlinux->binary, "_stext", &vmlinux->start);
}

int vmlinux_open(struct vmlinux *vmlinux, int fd, const struct op_binary_origin *origin,
		 struct op_cursor notes, struct op_error *error)
{
	struct op_cursor wanted = op_notes_build_id(notes);
	const uint8_t *id;
	int err = fd < 0 ? fd : op_binary_open(fd, origin, &vmlinux->binary);

	if (err)
		return op_fail_system(error, err, "it cannot be read");
	if (!wanted.left || op_binary_build_id(vmlinux->binary, &id) != wanted.left ||
	    memcmp(id, wanted.next, wanted.left) != 0)
		return op_fail(error, -ESTALE, "its build id is not that of the kernel that ran");
	return find_start(vmlinux) ? op_fail(error, -ENODATA, "it has no symbols") : 0;
}

int vmlinux_find(struct vmlinux *vmlinux, struct op_cursor notes,
		 const struct op_binary_origin *origin)
{
	struct op_cursor id = op_notes_build_id(notes);
	int err = id.left ? op_binary_open_by_build_id(id.next, id.left, origin, &vmlinux->binary)
			  : -ENOENT;

	return err ? err : find_start(vmlinux);
}

bool vmlinux_offset(const struct vmlinux *vmlinux, uint64_t offset, uint64_t function_offset,
		    uint64_t *ret)
{
	struct op_function function;

	return vmlinux->binary &&
	       op_binary_offset(vmlinux->binary, 0, vmlinux->start + offset, ret) &&
	       !op_binary_function(vmlinux->binary, *ret, &function) &&
	       *ret - function.offset == offset - function_offset;
}
