#include "utils/operf/objects.h"

#include <fcntl.h>
#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "daemon/opd_procfs.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

void objects_free(object_list *objects)
{
	OP_FOR_EACH (object, objects) {
		op_binary_close((*object)->binary);
		op_closep(&(*object)->fd);
		free((*object)->path);
		free(*object);
	}
	op_array_free(objects);
}

/* The first way needs privileges, and the second a file that is still in its place. */
static int open_mapped(uint32_t tid, const struct op_mmap *mmap)
{
	char link[80];
	struct stat status;

	snprintf(link, sizeof(link), "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, tid, mmap->start,
		 mmap->start + mmap->size);

	OP_AUTO(op_closep) int fd = open(link, O_RDONLY | O_NONBLOCK | O_CLOEXEC);

	if (fd >= 0)
		return op_take_fd(&fd);
	fd = op_open_regular(AT_FDCWD, mmap->path);
	return fd >= 0 && !fstat(fd, &status) && status.st_ino == mmap->inode ? op_take_fd(&fd)
									      : -1;
}

static struct object *object_for(object_list *objects, uint32_t tid, const struct op_mmap *mmap)
{
	OP_FOR_EACH (known, objects)
		if ((*known)->inode == mmap->inode && (*known)->major == mmap->major &&
		    (*known)->minor == mmap->minor)
			return *known;

	OP_AUTO(op_freep) struct object *object = malloc(sizeof(*object));
	OP_AUTO(op_freep) char *path = strdup(mmap->path);

	if (!object || !path || !op_array_push(objects, object))
		return NULL;
	*object = (struct object){
		mmap->major, mmap->minor,	mmap->inode, OP_TAKE(path), open_mapped(tid, mmap),
		NULL,	     objects->count - 1
	};
	if (object->fd >= 0)
		op_binary_open(object->fd, &(struct op_binary_origin){ .path = object->path },
			       &object->binary);
	return OP_TAKE(object);
}

int objects_scan(object_list *objects, uint32_t tid, object_mappings *mappings)
{
	OP_AUTO(op_buffer_free) struct op_buffer buffer = { 0 };
	char *text = opd_procfs_read(tid, "maps", &buffer);
	struct op_mmap mmap;

	mappings->count = 0;
	for (char *line; (line = strsep(&text, "\n"));) {
		if (!opd_procfs_mapping(line, &mmap) || !(mmap.prot & PROT_EXEC) || !mmap.inode)
			continue;

		struct object_mapping mapping = { mmap.start, mmap.size, mmap.offset,
						  object_for(objects, tid, &mmap) };

		if (!mapping.object || !op_array_push(mappings, mapping))
			return -ENOMEM;
	}
	return 0;
}

const struct object_mapping *objects_find(const object_mappings *mappings, uint64_t address)
{
	OP_FOR_EACH (mapping, mappings)
		if (address - mapping->start < mapping->size)
			return mapping;
	return NULL;
}
