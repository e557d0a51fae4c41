#include "utils/opimport/spaces.h"

#include <xxhash.h>

#include "libop/base/cleanup.h"
#include "libop/symbols/binary.h"

/* A process with more loses them all. */
enum { MOST_MAPPINGS = 4096 };

struct file {
	struct op_mmap mmap;
	bool is_tried;
	struct op_binary *binary;
};

struct mapping {
	uint64_t start;
	uint64_t size;
	uint64_t offset;
	struct file *file;
};

/* The newest is last, and wins. */
typedef OP_ARRAY(struct mapping) space;

static void forget(struct spaces *spaces, uint32_t pid)
{
	space *mappings = op_map_get(&spaces->processes, pid);

	if (!mappings)
		return;
	op_map_remove(&spaces->processes, pid);
	op_array_free(mappings);
	free(mappings);
}

void spaces_free(struct spaces *spaces)
{
	space *mappings;
	struct file *file;

	for (size_t at = 0; (mappings = op_map_next(&spaces->processes, &at)); free(mappings))
		op_array_free(mappings);
	for (size_t at = 0; (file = op_map_next(&spaces->files, &at)); free(file))
		op_binary_close(file->binary);
	op_map_free(&spaces->processes);
	op_map_free(&spaces->files);
}

/* The value under @key, which is zeroed if it is new; NULL if memory is short. */
static void *find_or_add(struct op_map *map, uint64_t key, size_t size)
{
	void *value = op_map_get(map, key);

	if (!value && (value = calloc(1, size)) && op_map_put(map, key, value))
		free(OP_TAKE(value));
	return value;
}

static bool add_mapping(struct spaces *spaces, uint32_t pid, struct mapping mapping)
{
	space *mappings = find_or_add(&spaces->processes, pid, sizeof(*mappings));

	return mappings && mappings->count < MOST_MAPPINGS && op_array_push(mappings, mapping);
}

static void on_mmap(struct spaces *spaces, uint32_t pid, const struct op_mmap *mmap)
{
	uint64_t seed = XXH3_64bits_withSeed(mmap->build_id.data, mmap->build_id.size,
					     op_hash_mix(mmap->inode, mmap->generation));
	struct file *file = find_or_add(&spaces->files,
					XXH3_64bits_withSeed(mmap->path, strlen(mmap->path), seed),
					sizeof(*file));

	if (file && !file->mmap.path)
		file->mmap = *mmap;
	if (!file || !add_mapping(spaces, pid,
				  (struct mapping){ mmap->start, mmap->size, mmap->offset, file }))
		forget(spaces, pid);
}

static void on_fork(struct spaces *spaces, const struct op_record *record)
{
	forget(spaces, record->pid);

	const space *parent = op_map_get(&spaces->processes, record->other.pid);

	for (size_t i = 0; parent && i < parent->count; i++) {
		if (!add_mapping(spaces, record->pid, parent->items[i])) {
			forget(spaces, record->pid);
			return;
		}
	}
}

void spaces_update(struct spaces *spaces, const struct op_record *record)
{
	bool is_mmap = record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2;

	if (is_mmap && !(record->misc & PERF_RECORD_MISC_MMAP_DATA))
		on_mmap(spaces, record->pid, &record->mmap);
	else if (record->type == PERF_RECORD_FORK && record->pid != record->other.pid)
		on_fork(spaces, record);
	else if (record->type == PERF_RECORD_COMM && (record->misc & PERF_RECORD_MISC_COMM_EXEC))
		forget(spaces, record->pid);
}

static struct op_binary *binary_of(struct spaces *spaces, struct file *file)
{
	if (file->is_tried)
		return file->binary;

	OP_AUTO(op_closep) int fd = originals_open(spaces->originals, &file->mmap);

	file->is_tried = true;
	if (fd >= 0)
		op_binary_open(fd, &(struct op_binary_origin){ .path = file->mmap.path },
			       &file->binary);
	if (!file->binary && !spaces->missing)
		spaces->missing = file->mmap.path;
	return file->binary;
}

/* Turns *address into an offset in the result, which may be NULL. */
static struct op_binary *locate(struct spaces *spaces, uint64_t *address)
{
	const space *mappings = op_map_get(&spaces->processes, spaces->pid);

	for (size_t i = mappings ? mappings->count : 0; i--;) {
		const struct mapping *mapping = &mappings->items[i];

		if (*address - mapping->start < mapping->size) {
			*address += mapping->offset - mapping->start;
			return binary_of(spaces, mapping->file);
		}
	}
	return NULL;
}

static size_t read_code(void *context, uint64_t address, uint8_t *bytes, size_t size)
{
	struct op_binary *binary = locate(context, &address);
	struct op_code_bytes code;

	if (!binary || op_binary_code(binary, address, size, &code))
		return 0;
	memcpy(bytes, code.bytes, code.size);
	return code.size;
}

static bool starts_function(void *context, uint64_t address)
{
	struct op_binary *binary = locate(context, &address);
	struct op_function function;

	return binary && !op_binary_function(binary, address, &function) &&
	       op_function_starts_at(&function, address);
}

struct op_trace_code spaces_code(struct spaces *spaces)
{
	return (struct op_trace_code){ read_code, starts_function, spaces };
}
