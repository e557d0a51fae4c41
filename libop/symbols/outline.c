#include "libop/symbols/outline.h"

#define DEBUGLINK ".gnu_debuglink"

enum { IS_64_BIT = 1, HAS_SYMBOLS = 2 };

/* Longer ones lead to no debug file. */
enum { LONGEST_BUILD_ID = 128, LONGEST_LINK = 512, LONGEST_SECTION_NAME = 64 };

struct header {
	uint64_t offset;
	uint32_t machine;
	uint32_t flags;
	uint32_t note_size;
	uint32_t link_size;
	uint64_t code_count;
};

struct code {
	uint64_t address;
	uint64_t offset;
	uint64_t size;
	uint64_t flags;
};

_Static_assert(sizeof(struct header) == 32 && sizeof(struct code) == 32, "stored as they are");

void op_outline_write(const struct op_object *object, struct op_outline outline,
		      struct op_buffer *out)
{
	struct op_cursor id = op_object_build_id(object);
	struct op_cursor link = op_object_content(object, op_object_section(object, DEBUGLINK));
	Elf64_Nhdr note = { sizeof(ELF_NOTE_GNU),
			    id.left > LONGEST_BUILD_ID ? 0 : (uint32_t)id.left, NT_GNU_BUILD_ID };
	struct header header = {
		.offset = outline.offset,
		.machine = object->machine,
		.flags = (object->is_64_bit ? IS_64_BIT : 0U) |
			 (outline.has_symbols ? HAS_SYMBOLS : 0U),
		.note_size = (uint32_t)sizeof(note) + note.n_namesz + note.n_descsz,
		.link_size = link.left > LONGEST_LINK ? 0 : (uint32_t)link.left,
		.code_count = object->code.count,
	};

	op_buffer_add(out, &header, sizeof(header));
	op_buffer_add(out, &note, sizeof(note));
	op_buffer_add_string(out, ELF_NOTE_GNU);
	op_buffer_add(out, id.next, note.n_descsz);
	op_buffer_add(out, link.next, header.link_size);
	OP_FOR_EACH (code, &object->code) {
		op_buffer_add(
			out, &(struct code){ code->address, code->offset, code->size, code->flags },
			sizeof(struct code));
		op_buffer_add(out, code->name, strnlen(code->name, LONGEST_SECTION_NAME));
		op_buffer_add(out, "", 1);
	}
}

static int read_code(struct op_cursor *bytes, uint64_t count, struct op_object *object)
{
	for (; count && !bytes->failed; count--) {
		struct code code;

		op_cursor_copy(bytes, &code, sizeof(code));
		if (!op_array_push(&object->code,
				   (struct op_section){ op_cursor_string(bytes), SHT_NOBITS,
							.flags = code.flags, code.address,
							code.offset, code.size }))
			return -ENOMEM;
	}
	return bytes->failed ? -ENOEXEC : 0;
}

int op_outline_read(struct op_cursor *bytes, struct op_object *object, struct op_outline *ret)
{
	struct header header;

	op_cursor_copy(bytes, &header, sizeof(header));
	object->bytes = op_field_bytes(bytes, (uint64_t)header.note_size + header.link_size);
	object->machine = header.machine;
	object->is_64_bit = header.flags & IS_64_BIT;
	*ret = (struct op_outline){ header.offset, header.flags & HAS_SYMBOLS };

	struct op_section note = { "", SHT_NOTE, .size = header.note_size };
	struct op_section link = { DEBUGLINK, SHT_PROGBITS, .offset = header.note_size,
				   .size = header.link_size };
	int err = op_array_push(&object->sections, note) && op_array_push(&object->sections, link)
			  ? read_code(bytes, header.code_count, object)
			  : -ENOMEM;

	if (err)
		op_object_close(object);
	return err;
}
