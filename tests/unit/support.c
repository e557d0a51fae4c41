#include "tests/unit/support.h"

#include <limits.h>
#include <sys/stat.h>

#include "libop/base/file.h"

uint64_t rng_next(struct rng *rng)
{
	uint64_t value = 0;

	/* Only the upper half of a linear congruential generator is any good. */
	for (int half = 0; half < 2; half++) {
		rng->state = rng->state * 6364136223846793005U + 1442695040888963407U;
		value = value << 32 | rng->state >> 32;
	}
	return value;
}

uint32_t rng_below(struct rng *rng, size_t limit)
{
	return (uint32_t)(rng_next(rng) % limit);
}

void write_bytes(const char *path, const void *data, size_t size)
{
	for (const char *slash = path; (slash = strchr(slash + 1, '/'));) {
		char parent[PATH_MAX];

		snprintf(parent, sizeof(parent), "%.*s", (int)(slash - path), path);
		mkdir(parent, 0700);
	}
	/* Some file systems flush a file that is truncated and written again. */
	unlink(path);

	OP_AUTO(op_closep) int fd = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	require(fd >= 0);
	require_ok(op_write_all(fd, data, size));
}

void write_text(const char *path, const char *text)
{
	write_bytes(path, text, strlen(text));
}

struct op_buffer read_bytes(const char *path)
{
	struct op_buffer content = { 0 };

	require_ok(op_read_file(AT_FDCWD, path, INT_MAX, &content));
	return content;
}

bool exists(const char *path)
{
	return access(path, F_OK) == 0;
}

size_t count_files(const char *directory)
{
	OP_AUTO(op_closedirp) DIR *dir = opendir(directory);
	size_t count = 0;

	require(dir);
	while (readdir(dir))
		count++;
	return count - 2;
}

static void hear(void *heard, const char *message)
{
	if (!heard)
		ck_abort_msg("unexpected warning: %s", message);
	op_buffer_printf(heard, "%s\n", message);
}

struct op_warner warner_into(struct op_buffer *heard)
{
	return (struct op_warner){ hear, heard };
}

struct op_warner no_warnings(void)
{
	return warner_into(NULL);
}
