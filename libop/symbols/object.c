#include "libop/symbols/object.h"

#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/elf/identity.h"

#define DEBUG_ROOT "/usr/lib/debug"

/* A library does not print. */
static void stay_quiet(const char *format, va_list arguments)
{
	(void)format;
	(void)arguments;
}

/* Here libbfd 2.40 goes past its error handler, and prints names from the file as they are. */
static bool check_format_quietly(bfd *file)
{
	OP_AUTO(op_closep) int null_fd = open("/dev/null", O_WRONLY | O_CLOEXEC);
	OP_AUTO(op_closep) int stderr_fd = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, 0);

	if (null_fd < 0 || stderr_fd < 0 || dup2(null_fd, STDERR_FILENO) < 0)
		return false;

	bool is_object = bfd_check_format(file, bfd_object);

	dup2(stderr_fd, STDERR_FILENO);
	return is_object;
}

int op_object_open(struct op_object *object, int fd)
{
	/* libbfd owns the copy, and libelf borrows it. */
	int copy = fcntl(fd, F_DUPFD_CLOEXEC, 0);

	if (copy < 0)
		return op_errno();
	bfd_init();
	bfd_set_error_handler(stay_quiet);
	elf_version(EV_CURRENT);
	object->bfd = bfd_fdopenr("image", NULL, copy);
	object->elf = object->bfd ? elf_begin(copy, ELF_C_READ, NULL) : NULL;
	/* Asked first, so that libbfd does not try its other formats on the file. */
	if (!object->elf || elf_kind(object->elf) != ELF_K_ELF)
		return -ENOEXEC;
	return check_format_quietly(object->bfd) ? 0 : -ENOEXEC;
}

void op_object_close(struct op_object *object)
{
	elf_end(object->elf);
	if (object->bfd)
		bfd_close(object->bfd);
	*object = (struct op_object){ 0 };
}

static bool open_by_build_id(const struct op_object *object, struct op_object *debug)
{
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };
	const void *wanted;
	const void *found;
	ssize_t size = dwelf_elf_gnu_build_id(object->elf, &wanted);

	if (size < 2)
		return false;
	op_buffer_printf(&path, DEBUG_ROOT "/.build-id/");
	for (ssize_t i = 0; i < size; i++)
		op_buffer_printf(&path, "%02x%s", ((const uint8_t *)wanted)[i], i ? "" : "/");
	op_buffer_printf(&path, ".debug");

	OP_AUTO(op_closep) int fd = op_open_regular(AT_FDCWD, op_buffer_text(&path));

	if (fd >= 0 && !op_object_open(debug, fd) &&
	    dwelf_elf_gnu_build_id(debug->elf, &found) == size &&
	    !memcmp(found, wanted, (size_t)size))
		return true;
	op_object_close(debug);
	return false;
}

static bool has_checksum(int fd, uint32_t wanted)
{
	unsigned char block[32 << 10];
	unsigned long checksum = 0;
	struct stat status;
	ssize_t got;

	if (fstat(fd, &status) < 0 || (uint64_t)status.st_size > OP_LARGEST_IMAGE)
		return false;
	for (off_t done = 0; (got = pread(fd, block, sizeof(block), done)) > 0; done += got)
		checksum = bfd_calc_gnu_debuglink_crc32(checksum, block, (size_t)got);
	return !got && checksum == wanted;
}

static bool open_by_link(const struct op_object *object, const char *path, struct op_object *debug)
{
	static const struct {
		const char *before;
		const char *after;
	} places[] = { { "", "/.debug/" }, { DEBUG_ROOT, "/" }, { "", "/" } };
	const char *slash = strrchr(path, '/');
	GElf_Word checksum;
	const char *name = dwelf_elf_gnu_debuglink(object->elf, &checksum);

	if (!slash || !name || strchr(name, '/'))
		return false;
	for (size_t i = 0; i < OP_COUNT_OF(places); i++) {
		OP_AUTO(op_buffer_free) struct op_buffer candidate = { 0 };

		op_buffer_printf(&candidate, "%s%.*s%s%s", places[i].before, (int)(slash - path),
				 path, places[i].after, name);

		OP_AUTO(op_closep) int fd = op_open_regular(AT_FDCWD, op_buffer_text(&candidate));

		if (fd >= 0 && has_checksum(fd, checksum) && !op_object_open(debug, fd))
			return true;
		op_object_close(debug);
	}
	return false;
}

bool op_object_open_debug(const struct op_object *object, const char *path, struct op_object *debug)
{
	return open_by_build_id(object, debug) || open_by_link(object, path, debug);
}
