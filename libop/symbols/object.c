#include "libop/symbols/object.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/elf/identity.h"

/* Far above what linkers make. They keep searches short in a hostile file. */
enum { MOST_SEGMENTS = 256, MOST_SECTIONS = 4096, MOST_NOTES = 256, LARGEST_NAMES = 1 << 20 };

int op_map_whole_file(int fd, struct op_cursor *ret)
{
	struct stat status;

	if (fstat(fd, &status) < 0)
		return op_errno();
	if (!S_ISREG(status.st_mode) || !status.st_size)
		return -ENOEXEC;
	if ((uint64_t)status.st_size > OP_LARGEST_IMAGE)
		return -EFBIG;

	void *bytes = mmap(NULL, (size_t)status.st_size, PROT_READ, MAP_PRIVATE, fd, 0);

	if (bytes == MAP_FAILED)
		return op_errno();
	*ret = op_cursor_over(bytes, (size_t)status.st_size);
	return 0;
}

void op_unmap_whole_file(struct op_cursor *bytes)
{
	if (bytes->left)
		munmap((void *)bytes->next, bytes->left);
	*bytes = (struct op_cursor){ 0 };
}

static Elf64_Phdr take_segment(const struct op_object *object, struct op_cursor *table)
{
	Elf64_Phdr wide;
	Elf32_Phdr narrow;

	if (object->is_64_bit) {
		op_cursor_copy(table, &wide, sizeof(wide));
		return wide;
	}
	op_cursor_copy(table, &narrow, sizeof(narrow));
	return (Elf64_Phdr){ narrow.p_type,  narrow.p_flags,  narrow.p_offset, narrow.p_vaddr,
			     narrow.p_paddr, narrow.p_filesz, narrow.p_memsz,  narrow.p_align };
}

static struct op_section take_section(const struct op_object *object, struct op_cursor *table,
				      struct op_cursor names)
{
	size_t word = op_object_word_size(object);
	struct op_section section;

	section.name = op_bytes_string(names, op_cursor_u32(table));
	section.type = op_cursor_u32(table);
	section.flags = op_field(table, word);
	section.address = op_field(table, word);
	section.offset = op_field(table, word);
	section.size = op_field(table, word);
	section.link = op_cursor_u32(table);
	op_field_bytes(table, sizeof(uint32_t) + 2 * word);
	return section;
}

/* A program runs without its section headers, so damaged ones count as none. */
static int read_sections(struct op_object *object, uint64_t offset, size_t count, size_t names_at)
{
	size_t size = object->is_64_bit ? sizeof(Elf64_Shdr) : sizeof(Elf32_Shdr);
	struct op_cursor table = op_bytes_slice(object->bytes, offset, count * size);
	struct op_cursor entry = op_bytes_from(table, names_at * size);
	struct op_section names = take_section(object, &entry, (struct op_cursor){ 0 });

	if (!offset || entry.failed || count > MOST_SECTIONS || names.size > LARGEST_NAMES)
		return 0;
	while (table.left)
		if (!op_array_push(&object->sections,
				   take_section(object, &table, op_object_content(object, &names))))
			return -ENOMEM;
	return 0;
}

/* What ran is what the segments say. A section that disagrees with them would shift every name. */
static bool is_loaded(const struct op_object *object, const struct op_section *section)
{
	struct op_cursor loaded = op_object_at(object, section->address);
	struct op_cursor content = op_object_content(object, section);

	return content.left && loaded.next == content.next && loaded.left >= content.left;
}

static int find_code(struct op_object *object)
{
	uint64_t invented = object->bytes.left;

	OP_FOR_EACH (section, &object->sections) {
		struct op_section code = *section;

		if (!(code.flags & SHF_EXECINSTR) || !(code.flags & SHF_ALLOC) || !code.size)
			continue;
		if (code.type == SHT_NOBITS && code.size <= OP_LARGEST_IMAGE) {
			code.offset = invented;
			invented += code.size;
		} else if (!is_loaded(object, section)) {
			continue;
		}
		if (!op_array_push(&object->code, code))
			return -ENOMEM;
	}
	if (object->code.count)
		return 0;
	OP_FOR_EACH (segment, &object->segments) {
		struct op_section code = { .name = "",
					   .type = SHT_PROGBITS,
					   .address = segment->p_vaddr,
					   .offset = segment->p_offset,
					   .size = segment->p_filesz };

		if (segment->p_type == PT_LOAD && (segment->p_flags & PF_X) &&
		    is_loaded(object, &code) && !op_array_push(&object->code, code))
			return -ENOMEM;
	}
	return 0;
}

static int read_headers(struct op_object *object)
{
	struct op_cursor header = object->bytes;
	const uint8_t *ident = op_cursor_take(&header, EI_NIDENT, 1);

	if (!ident || memcmp(ident, ELFMAG, SELFMAG) != 0 || ident[EI_DATA] != ELFDATA2LSB ||
	    (ident[EI_CLASS] != ELFCLASS32 && ident[EI_CLASS] != ELFCLASS64))
		return -ENOEXEC;
	object->is_64_bit = ident[EI_CLASS] == ELFCLASS64;

#define FIELD(name)                                                                                \
	(object->is_64_bit ? op_field_at(object->bytes, offsetof(Elf64_Ehdr, name),                \
					 sizeof((Elf64_Ehdr){ 0 }.name))                           \
			   : op_field_at(object->bytes, offsetof(Elf32_Ehdr, name),                \
					 sizeof((Elf32_Ehdr){ 0 }.name)))

	struct op_cursor table = op_bytes_from(object->bytes, FIELD(e_phoff));
	uint64_t count = FIELD(e_phnum);

	object->machine = (unsigned)op_field_at(object->bytes, offsetof(Elf64_Ehdr, e_machine), 2);
	if (count > MOST_SEGMENTS)
		return -ENOEXEC;
	while (count--)
		if (!op_array_push(&object->segments, take_segment(object, &table)))
			return -ENOMEM;
	if (table.failed)
		return -ENOEXEC;
	return read_sections(object, FIELD(e_shoff), FIELD(e_shnum), FIELD(e_shstrndx));
#undef FIELD
}

int op_object_open(struct op_object *object, struct op_cursor bytes)
{
	object->bytes = bytes;

	int err = read_headers(object);

	if (!err)
		err = find_code(object);
	if (err)
		op_object_close(object);
	return err;
}

/* Such a file costs its maker nothing, and its reader much. No file system compresses as well. */
static bool is_mostly_holes(int fd)
{
	struct stat status;

	return !fstat(fd, &status) && status.st_size > (64 << 20) &&
	       status.st_blocks * S_BLKSIZE < status.st_size / 64 &&
	       lseek(fd, 0, SEEK_HOLE) < status.st_size;
}

int op_object_open_path(struct op_object *object, const char *path)
{
	OP_AUTO(op_closep) int fd = op_open_regular(AT_FDCWD, path);
	struct op_cursor bytes = { 0 };
	int err = fd < 0 ? fd : is_mostly_holes(fd) ? -EFBIG : op_map_whole_file(fd, &bytes);

	if (!err)
		err = op_object_open(object, bytes);
	if (err) {
		op_unmap_whole_file(&bytes);
		return err;
	}
	object->is_mapped = true;
	object->path = realpath(path, NULL);
	return 0;
}

void op_object_close(struct op_object *object)
{
	if (object->is_mapped)
		op_unmap_whole_file(&object->bytes);
	OP_FOR_EACH (block, &object->blocks)
		free(*block);
	op_array_free(&object->blocks);
	op_array_free(&object->segments);
	op_array_free(&object->sections);
	op_array_free(&object->code);
	free(object->path);
	*object = (struct op_object){ 0 };
}

const struct op_section *op_object_section(const struct op_object *object, const char *name)
{
	OP_FOR_EACH (section, &object->sections)
		if (section->type != SHT_NOBITS && !strcmp(section->name, name))
			return section;
	return NULL;
}

struct op_cursor op_object_content(const struct op_object *object, const struct op_section *section)
{
	if (!section || section->type == SHT_NOBITS)
		return (struct op_cursor){ .failed = true };
	return op_bytes_slice(object->bytes, section->offset, section->size);
}

const Elf64_Phdr *op_object_segment(const struct op_object *object, uint32_t type)
{
	OP_FOR_EACH (segment, &object->segments)
		if (segment->p_type == type)
			return segment;
	return NULL;
}

struct op_cursor op_object_at(const struct op_object *object, uint64_t address)
{
	OP_FOR_EACH (segment, &object->segments)
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_filesz)
			return op_bytes_from(
				op_bytes_slice(object->bytes, segment->p_offset, segment->p_filesz),
				address - segment->p_vaddr);
	return (struct op_cursor){ .failed = true };
}

const struct op_section *op_object_code_at(const struct op_object *object, uint64_t address)
{
	OP_FOR_EACH (code, &object->code)
		if (address - code->address < code->size)
			return code;
	return NULL;
}

bool op_object_address_from_code(const struct op_object *object, uint64_t offset, uint64_t *ret)
{
	OP_FOR_EACH (code, &object->code) {
		uint64_t address = offset + (code->address - code->offset);

		if (code != object->code.items && address != *ret)
			return false;
		*ret = address;
	}
	return object->code.count;
}

bool op_object_loads(const struct op_object *object, uint64_t address)
{
	OP_FOR_EACH (segment, &object->segments)
		if (segment->p_type == PT_LOAD && address - segment->p_vaddr < segment->p_memsz)
			return true;
	return false;
}

static struct op_cursor find_note(struct op_cursor notes, const char *owner, uint32_t wanted)
{
	for (int i = 0; i < MOST_NOTES && notes.left; i++) {
		uint64_t name_size = op_cursor_u32(&notes);
		uint64_t size = op_cursor_u32(&notes);
		uint32_t type = op_cursor_u32(&notes);
		struct op_cursor name = op_field_bytes(&notes, (name_size + 3) / 4 * 4);
		struct op_cursor content = op_field_bytes(&notes, size);

		if (type == wanted && !strcmp(op_cursor_string(&name), owner))
			return content;
		op_field_bytes(&notes, -size % 4);
	}
	return (struct op_cursor){ 0 };
}

struct op_cursor op_object_note(const struct op_object *object, const char *owner, uint32_t type)
{
	struct op_cursor found = { 0 };

	OP_FOR_EACH (section, &object->sections)
		if (!found.left && section->type == SHT_NOTE)
			found = find_note(op_object_content(object, section), owner, type);
	OP_FOR_EACH (segment, &object->segments)
		if (!found.left && segment->p_type == PT_NOTE)
			found = find_note(
				op_bytes_slice(object->bytes, segment->p_offset, segment->p_filesz),
				owner, type);
	return found;
}
