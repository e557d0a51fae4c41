#include "libop/elf/notes.h"

#include <gelf.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"

enum { ALIGNMENT = 4 };

struct op_cursor op_notes_build_id(struct op_cursor notes)
{
	while (notes.left) {
		Elf32_Nhdr note;

		op_cursor_copy(&notes, &note, sizeof(note));

		const void *name = op_cursor_take(
			&notes, howmany((uint64_t)note.n_namesz, ALIGNMENT), ALIGNMENT);
		const void *id = op_cursor_take(&notes, howmany((uint64_t)note.n_descsz, ALIGNMENT),
						ALIGNMENT);

		if (!notes.failed && note.n_type == NT_GNU_BUILD_ID &&
		    note.n_namesz == sizeof(ELF_NOTE_GNU) &&
		    !memcmp(name, ELF_NOTE_GNU, note.n_namesz))
			return op_cursor_over(id, note.n_descsz);
	}
	return op_cursor_over("", 0);
}

static void end_elf(Elf **elf)
{
	elf_end(*elf);
}

int op_elf_build_id(int fd, struct op_buffer *id)
{
	elf_version(EV_CURRENT);

	OP_AUTO(end_elf) Elf *elf = elf_begin(fd, ELF_C_READ, NULL);

	if (elf_kind(elf) != ELF_K_ELF)
		return -ENOEXEC;
	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		GElf_Shdr header;
		const Elf_Data *data = gelf_getshdr(section, &header) && header.sh_type == SHT_NOTE
					       ? elf_rawdata(section, NULL)
					       : NULL;
		struct op_cursor found = op_notes_build_id(
			data && data->d_buf ? op_cursor_over(data->d_buf, data->d_size)
					    : op_cursor_over("", 0));

		if (found.left) {
			op_buffer_add(id, found.next, found.left);
			return 0;
		}
	}
	return -ENODATA;
}
