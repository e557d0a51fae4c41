#include <ftw.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "libdb/odb_file.h"
#include "libop/base/file.h"
#include "tests/fuzz/fuzz.h"

struct plain_section {
	uint8_t type;
	uint8_t counter;
	uint16_t rows;
	uint16_t size;
};

/* No input has to outlast a power loss. */
int fsync(int fd)
{
	(void)fd;
	return 0;
}

void fuzz_seed(const void *data, size_t size)
{
	char path[32];

	snprintf(path, sizeof(path), "seeds/%016" PRIx64, (uint64_t)XXH3_64bits(data, size));
	fuzz_write(path, op_cursor_over(data, size));
}

void fuzz_seed_file(const char *path)
{
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };

	expect(!op_read_file(AT_FDCWD, path, SIZE_MAX / 2, &content));
	fuzz_seed(content.data, content.size);
}

void fuzz_touch(const void *data, size_t size)
{
	for (size_t i = 0; data && i < size; i++)
		(void)((const volatile char *)data)[i];
}

void fuzz_touch_text(const char *text)
{
	if (text)
		fuzz_touch(text, strlen(text) + 1);
}

char *fuzz_text(struct op_cursor input)
{
	char *text = strndup(input.left ? (const char *)input.next : "", input.left);

	expect(text);
	return text;
}

struct op_cursor fuzz_part(struct op_cursor *input)
{
	const uint8_t *end = input->left ? memchr(input->next, '\f', input->left) : NULL;
	struct op_cursor part =
		op_cursor_over(input->next, end ? (size_t)(end - input->next) : input->left);

	op_cursor_take(input, part.left + !!end, 1);
	return part;
}

static void make_parents(const char *path)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		OP_AUTO(op_freep) char *parent = strndup(path, (size_t)(slash - path));

		mkdir(parent, 0700);
	}
}

void fuzz_write(const char *path, struct op_cursor content)
{
	make_parents(path);

	OP_AUTO(op_closep) int fd = open(path, O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0600);

	expect(fd >= 0 && !op_write_all(fd, content.next, content.left));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status;
	(void)type;
	(void)walk;
	return remove(path);
}

void fuzz_remove(const char *path)
{
	expect(!nftw(path, remove_entry, 8, FTW_DEPTH | FTW_PHYS));
}

int fuzz_open_directory(const char *path)
{
	make_parents(path);
	mkdir(path, 0700);

	int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	expect(fd >= 0);
	return fd;
}

void fuzz_seal(struct op_cursor input, const char *magic, struct op_buffer *file)
{
	OP_AUTO(op_buffer_free) struct op_buffer sealed = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };

	odb_file_begin(&sealed, magic);
	while (input.left >= sizeof(struct plain_section)) {
		struct plain_section plain;

		op_cursor_copy(&input, &plain, sizeof(plain));

		size_t size = MIN(plain.size, input.left);

		op_buffer_add(&content, op_cursor_take(&input, size, 1), size);
		odb_file_add(&sealed, (struct odb_section){ plain.type, plain.counter, plain.rows },
			     &content);
	}
	expect(!odb_file_end(&sealed));
	op_buffer_add(file, sealed.data, sealed.size);
}

static int add_plain(void *seed, struct odb_section section, struct op_cursor *content)
{
	struct plain_section plain = { (uint8_t)section.type, (uint8_t)section.counter,
				       (uint16_t)section.rows, (uint16_t)content->left };

	expect(plain.size == content->left);
	op_buffer_add(seed, &plain, sizeof(plain));
	op_buffer_add(seed, content->next, content->left);
	return 0;
}

void fuzz_seed_sealed(const struct op_buffer *file, const char *magic)
{
	OP_AUTO(op_buffer_free) struct op_buffer seed = { 0 };
	struct op_error error;

	expect(!odb_file_read(op_cursor_over(file->data, file->size), magic, 31, add_plain, &seed,
			      &error));
	fuzz_seed(seed.data, seed.size);
}
