#include "libdb/odb_file.h"

#include <limits.h>
#include <string.h>
#include <sys/stat.h>
#include <xxhash.h>
#include <zstd.h>

#include "libdb/odb_model.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

enum {
	LARGEST_FILE = 1 << 30,
	LARGEST_SECTION = 1 << 30,
	MOST_ROWS = 1 << 25,
	/* Smaller sections stay plain, so a slice's times can be read without inflating. */
	SMALLEST_TO_COMPRESS = 256,
	/* Higher levels gain little on columns of small numbers. */
	COMPRESSION_LEVEL = 1,
};

enum codec { CODEC_PLAIN, CODEC_ZSTD };

struct file_header {
	char magic[ODB_MAGIC_SIZE];
	uint32_t version;
	uint32_t required_features;
	uint64_t size;
	uint64_t checksum;
};

struct section_header {
	struct odb_section section;
	uint32_t codec;
	uint32_t size;
	uint32_t stored_size;
};

_Static_assert(sizeof(struct file_header) == 32, "stored as it is");
_Static_assert(sizeof(struct section_header) == 24, "stored as it is");
_Static_assert(sizeof(struct file_header) + sizeof(struct section_header) == ODB_FIRST_SECTION,
	       "as promised");

void odb_file_begin(struct op_buffer *file, const char *magic)
{
	struct file_header header = { .version = ODB_FORMAT_VERSION };

	memcpy(header.magic, magic, sizeof(header.magic));
	op_buffer_add(file, &header, sizeof(header));
}

void odb_file_add(struct op_buffer *file, struct odb_section section, struct op_buffer *content)
{
	size_t size = content->size;
	size_t room = ZSTD_compressBound(size);
	struct section_header header = { section, CODEC_PLAIN, (uint32_t)size, (uint32_t)size };

	content->size = 0;
	file->failed |= content->failed || size > LARGEST_SECTION || section.rows > MOST_ROWS;

	char *start = op_buffer_extend(file, sizeof(header) + room);

	if (!start)
		return;

	char *payload = start + sizeof(header);
	size_t packed = size < SMALLEST_TO_COMPRESS ? size
						    : ZSTD_compress(payload, room, content->data,
								    size, COMPRESSION_LEVEL);

	if (!ZSTD_isError(packed) && packed < size) {
		header.codec = CODEC_ZSTD;
		header.stored_size = (uint32_t)packed;
	} else if (size) {
		memcpy(payload, content->data, size);
	}
	memcpy(start, &header, sizeof(header));
	file->size -= room - header.stored_size;
}

int odb_file_end(struct op_buffer *file)
{
	struct file_header header;

	if (file->failed || file->size > LARGEST_FILE)
		return -ENOMEM;
	memcpy(&header, file->data, sizeof(header));
	header.size = file->size;
	header.checksum = XXH3_64bits(file->data + sizeof(header), file->size - sizeof(header));
	memcpy(file->data, &header, sizeof(header));
	return 0;
}

int odb_file_load(int dir_fd, const char *name, struct op_buffer *file, struct op_error *error)
{
	int err = op_read_file(dir_fd, name, LARGEST_FILE, file);

	if (err == -EINVAL)
		return op_fail(error, -EBADMSG, "it is not a regular file");
	return err ? op_fail_system(error, err, "it cannot be read") : 0;
}

int odb_file_check_start(struct op_cursor *cursor, const char *magic, struct op_error *error)
{
	const void *found = op_cursor_take(cursor, 1, ODB_MAGIC_SIZE);
	uint32_t version = op_cursor_u32(cursor);
	uint32_t required_features = op_cursor_u32(cursor);

	if (found && memcmp(found, magic, ODB_MAGIC_SIZE) != 0)
		return op_fail(error, -EBADMSG, "it is damaged or not Opsight's (wrong magic)");
	if (cursor->failed)
		return op_fail(error, -EBADMSG, "it is cut short");
	if (version > ODB_FORMAT_VERSION)
		return op_fail(error, -ENOTSUP,
			       "it has format version %u, newer than this Opsight's %d; upgrade",
			       version, ODB_FORMAT_VERSION);
	if (!version)
		return op_fail(error, -EBADMSG, "it is damaged (format version 0)");
	if (required_features)
		return op_fail(error, -ENOTSUP, "it needs features of a newer version; upgrade");
	return 0;
}

struct op_cursor odb_file_take(struct op_cursor *rest)
{
	struct op_cursor start = *rest;
	struct file_header header;

	op_cursor_copy(&start, &header, sizeof(header));

	const void *file = op_cursor_take(rest, header.size, 1);

	return op_cursor_over(file, file ? header.size : 0);
}

static int inflate(const struct section_header *header, const void *stored, struct op_buffer *plain)
{
	if (header->codec != CODEC_ZSTD || header->size > LARGEST_SECTION ||
	    ZSTD_getFrameContentSize(stored, header->stored_size) != header->size)
		return -EBADMSG;
	plain->size = 0;

	void *room = op_buffer_extend(plain, header->size);

	if (!room)
		return -ENOMEM;
	return ZSTD_decompress(room, header->size, stored, header->stored_size) == header->size
		       ? 0
		       : -EBADMSG;
}

static int read_sections(struct op_cursor file, uint32_t types, odb_section_fn *take, void *context)
{
	OP_AUTO(op_buffer_free) struct op_buffer plain = { 0 };

	while (file.left) {
		struct section_header header;

		op_cursor_copy(&file, &header, sizeof(header));

		const void *stored = op_cursor_take(&file, header.stored_size, 1);
		struct op_cursor content = op_cursor_over(stored, header.stored_size);

		if (file.failed)
			return -EBADMSG;
		if (header.section.type >= CHAR_BIT * sizeof(types) ||
		    !(types >> header.section.type & 1))
			continue;
		if (header.codec != CODEC_PLAIN) {
			int err = inflate(&header, stored, &plain);

			if (err)
				return err;
			content = op_cursor_over(plain.data, plain.size);
		}
		/* A row takes at least a byte, so a reader may allocate by the row count. */
		if (header.section.rows > MOST_ROWS || header.section.rows > content.left)
			return -EBADMSG;

		int err = take(context, header.section, &content);

		if (err || content.failed)
			return err ? err : -EBADMSG;
	}
	return 0;
}

static int explain_sections(int err, struct op_error *error)
{
	if (err == -ENOMEM)
		return op_fail_memory(error);
	return err ? op_fail(error, err, "it is damaged (its parts do not fit together)") : 0;
}

int odb_file_read(struct op_cursor file, const char *magic, uint32_t last_type,
		  odb_section_fn *take, void *context, struct op_error *error)
{
	return odb_file_read_some(file, magic, (2U << last_type) - 1, take, context, error);
}

int odb_file_read_some(struct op_cursor file, const char *magic, uint32_t types,
		       odb_section_fn *take, void *context, struct op_error *error)
{
	size_t actual_size = file.left;
	int err = odb_file_check_start(&file, magic, error);

	if (err)
		return err;

	uint64_t size = op_cursor_u64(&file);
	uint64_t checksum = op_cursor_u64(&file);

	if (file.failed || size > actual_size)
		return op_fail(error, -EBADMSG, "it is cut short");
	if (size != actual_size || checksum != XXH3_64bits(file.next, file.left))
		return op_fail(error, -EBADMSG, "it is damaged (wrong checksum)");
	return explain_sections(read_sections(file, types, take, context), error);
}

/* Fill @section with the first of @type, header and all. */
static int find_section(int fd, uint32_t type, struct op_buffer *section)
{
	struct section_header header;
	struct stat status;
	off_t at = sizeof(struct file_header);

	if (fstat(fd, &status) < 0 || status.st_size > LARGEST_FILE)
		return -EBADMSG;
	for (ssize_t size; pread(fd, &header, sizeof(header), at) == sizeof(header); at += size) {
		size = (ssize_t)sizeof(header) + header.stored_size;
		if (size > status.st_size - at || (!header.stored_size && !header.section.type))
			break;
		if (header.section.type != type)
			continue;

		void *room = op_buffer_extend(section, (size_t)size);

		return !room ? -ENOMEM : pread(fd, room, (size_t)size, at) == size ? 0 : -EBADMSG;
	}
	return -EBADMSG;
}

int odb_file_peek(int dir_fd, const char *name, const char *magic, uint32_t type,
		  odb_section_fn *take, void *context, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer section = { 0 };
	OP_AUTO(op_closep) int fd = op_open_regular(dir_fd, name);
	struct file_header header;
	ssize_t size = fd < 0 ? 0 : pread(fd, &header, sizeof(header), 0);

	if (fd == -EINVAL)
		return op_fail(error, -EBADMSG, "it is not a regular file");
	if (fd < 0 || size < 0)
		return op_fail_system(error, fd < 0 ? fd : op_errno(), "it cannot be read");

	struct op_cursor start = op_cursor_over(&header, (size_t)size);
	int err = odb_file_check_start(&start, magic, error);

	if (err)
		return err;
	err = find_section(fd, type, &section);
	if (!err)
		err = read_sections(op_cursor_over(section.data, section.size), 1U << type, take,
				    context);
	return explain_sections(err, error);
}

int odb_file_save_bytes(int dir_fd, const char *name, const char *magic, struct op_cursor bytes)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };

	op_buffer_add(&content, bytes.next, bytes.left);
	odb_file_begin(&file, magic);
	odb_file_add(&file, (struct odb_section){ 0 }, &content);

	int err = odb_file_end(&file);

	return err ? err : op_publish(dir_fd, name, file.data, file.size);
}

static int take_bytes(void *context, struct odb_section section, struct op_cursor *content)
{
	struct op_buffer *bytes = context;

	(void)section;
	op_buffer_add(bytes, content->next, content->left);
	return bytes->failed ? -ENOMEM : 0;
}

int odb_file_load_bytes(int dir_fd, const char *name, const char *magic, struct op_buffer *bytes,
			struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	int err = odb_file_load(dir_fd, name, &file, error);

	return err ? err
		   : odb_file_read(op_cursor_over(file.data, file.size), magic, 0, take_bytes,
				   bytes, error);
}
