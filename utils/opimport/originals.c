#include "utils/opimport/originals.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>
#include <sys/utsname.h>

#include "daemon/opd_anon.h"
#include "daemon/opd_keep.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/elf/notes.h"
#include "libop/symbols/kallsyms.h"

#define KERNEL_MAPPING "[kernel.kallsyms]"

/* Returns false if the recording has none. */
static bool recorded_id(const struct originals *originals, const struct op_mmap *mmap,
			const char *path, struct op_data_build_id *ret)
{
	const struct op_data_build_id *listed = op_data_build_id_of(originals->facts, path);

	*ret = listed ? *listed : (struct op_data_build_id){ 0 };
	if (mmap->build_id.size) {
		ret->size = (uint8_t)mmap->build_id.size;
		memcpy(ret->bytes, mmap->build_id.data, ret->size);
	}
	return listed || ret->size;
}

/* Older versions of perf pad every id with zeros, and all of them cut a long one. */
static bool is_same_id(const struct op_data_build_id *recorded, struct op_cursor found)
{
	if (!recorded->size || !found.left ||
	    (found.left > recorded->size && recorded->size < OP_DATA_BUILD_ID_ROOM))
		return false;
	for (size_t i = 0; i < recorded->size; i++)
		if (recorded->bytes[i] != (i < found.left ? found.next[i] : 0))
			return false;
	return true;
}

/* Takes over @fd, and returns it or -errno. */
static int if_it_has(const struct op_data_build_id *id, int fd)
{
	OP_AUTO(op_buffer_free) struct op_buffer found = { 0 };

	if (fd < 0 || (!op_elf_build_id(fd, &found) &&
		       is_same_id(id, op_cursor_over(found.data, found.size))))
		return fd;
	close(fd);
	return -ESTALE;
}

static int open_in_perfs_cache(const struct op_data_build_id *id, const char *leaf)
{
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };
	const char *directory = getenv("PERF_BUILDID_DIR");
	const char *home = getenv("HOME");

	if (!directory && !home)
		return -ENOENT;
	op_buffer_printf(&path, "%s%s/.build-id/", directory ? directory : home,
			 directory ? "" : "/.debug");
	for (size_t i = 0; i < id->size; i++)
		op_buffer_printf(&path, "%s%02x", i == 1 ? "/" : "", id->bytes[i]);
	op_buffer_printf(&path, "/%s", leaf);
	return if_it_has(id, op_open_regular(AT_FDCWD, op_buffer_text(&path)));
}

/* perf takes its list of build ids from the paths, after the recording, so that alone does not
 * rule out a file that was replaced meanwhile. */
static bool is_mapped_inode(const struct originals *originals, const struct op_mmap *mmap, int fd)
{
	struct stat status;

	return !fstat(fd, &status) && status.st_ino == mmap->inode &&
	       status.st_dev == makedev(mmap->major, mmap->minor) &&
	       op_from_timespec(status.st_ctim) <= originals->recorded_at;
}

static int open_by_path(const struct originals *originals, const char *name)
{
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };

	if (opd_anon_is_vdso(name))
		return opd_keep_open_source(&(struct opd_keep_source){ .kind = OPD_OWN_VDSO }, -1);
	op_buffer_printf(&path, "%s%s", originals->root, name);
	return op_open_regular(AT_FDCWD, op_buffer_text(&path));
}

int originals_open(void *context, const struct op_mmap *mmap)
{
	struct originals *originals = context;
	bool is_vdso = opd_anon_is_vdso(mmap->path);
	OP_AUTO(op_closep) int fd = open_by_path(originals, mmap->path);
	struct op_data_build_id id;

	/* A 32-bit process has another vDSO, of which the recording says nothing. */
	if (is_vdso && mmap->start <= UINT32_MAX)
		return -ENOENT;
	if (!recorded_id(originals, mmap, mmap->path, &id))
		return fd < 0 || (is_vdso ? originals->is_same_boot
					  : is_mapped_inode(originals, mmap, fd))
			       ? op_take_fd(&fd)
			       : -ESTALE;

	int found = if_it_has(&id, op_take_fd(&fd));
	int cached = found >= 0 ? found : open_in_perfs_cache(&id, is_vdso ? "vdso" : "elf");

	if (cached < 0 && found == -ESTALE && !is_vdso && !originals->different_count++)
		op_text_fill(originals->first_different, sizeof(originals->first_different),
			     mmap->path);
	return cached;
}

static bool has_our_kernel(const struct op_data_build_id *id)
{
	OP_AUTO(op_buffer_free) struct op_buffer notes = { 0 };

	return !op_read_file(AT_FDCWD, OP_KERNEL_NOTES, OP_LARGEST_NOTES, &notes) &&
	       is_same_id(id, op_notes_build_id(op_cursor_over(notes.data, notes.size)));
}

/* The mapping's name ends in that of a symbol, and its offset is the address of that. */
struct kernel_starts originals_find_kernel(struct originals *originals, const struct op_mmap *mmap)
{
	const char *symbol = strchr(mmap->path, ']');
	struct kernel_starts starts = { .recorded = mmap->offset ? mmap->offset : mmap->start };
	struct op_data_build_id id;
	bool has_id = recorded_id(originals, mmap, KERNEL_MAPPING, &id);
	struct utsname system;

	if (!symbol || !mmap->offset ||
	    (has_id ? !has_our_kernel(&id)
		    : uname(&system) || strcmp(system.release, originals->facts->release) != 0))
		return starts;

	OP_AUTO(op_fclosep) FILE *kallsyms = fopen(ODB_KERNEL_NAME, "re");
	uint64_t anchor = kallsyms ? op_kallsyms_address(kallsyms, symbol + 1) : 0;

	originals->is_same_boot = anchor == mmap->offset;
	if (anchor && (has_id || originals->is_same_boot)) {
		rewind(kallsyms);
		starts.running = op_kallsyms_text_start(kallsyms);
		starts.recorded += starts.running - anchor;
	}
	return starts;
}
