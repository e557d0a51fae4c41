#include "libdb/odb_table.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <xxhash.h>

#include "libdb/odb_live.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

/* An index slot has a position in its low bits and part of the key's hash above them. */
#define POSITION_MASK ((uint32_t)ODB_LARGEST_TABLE / ODB_UNIT - 1)

struct odb_table {
	struct odb_live_header *header;
	/* In units. */
	uint32_t size;
	uint32_t used;
	/* Finds nodes and counts. Readers walk the log, so this stays out of the file. It has a
	 * slot per unit, and is full at three quarters. */
	uint32_t *index;
	uint32_t free_slots;
};

uint64_t odb_live_checksum(const struct odb_live_header *header)
{
	return XXH3_64bits(&header->info, sizeof(header->info)) ^
	       XXH3_64bits(&header->event, sizeof(header->event));
}

static int map_new_file(struct odb_table *table, int fd, const struct odb_table_spec *spec)
{
	/* With the blocks reserved, a full disk is an error here rather than a SIGBUS later. */
	int err = -posix_fallocate(fd, 0, (off_t)spec->size);

	if (err)
		return err;

	struct odb_live_header *header =
		mmap(NULL, spec->size, PROT_READ | PROT_WRITE, MAP_SHARED, fd, 0);

	if (header == MAP_FAILED)
		return op_errno();
	table->header = header;
	memcpy(header->magic, ODB_LIVE_MAGIC, sizeof(header->magic));
	header->version = ODB_FORMAT_VERSION;
	header->info = *spec->info;
	header->event = *spec->event;
	header->checksum = odb_live_checksum(header);
	header->used = table->used;
	header->end = spec->info->start;
	return 0;
}

OP_DEFINE_CLEANUP(struct odb_table, odb_table_close)

int odb_table_create(int dir_fd, const char *name, const struct odb_table_spec *spec,
		     struct odb_table **ret)
{
	OP_AUTO(odb_table_closep) struct odb_table *table = calloc(1, sizeof(*table));
	char scratch[NAME_MAX + 1];

	if (!table)
		return -ENOMEM;
	table->size = (uint32_t)(spec->size / ODB_UNIT);
	table->used = ODB_FIRST_RECORD;
	table->free_slots = table->size / 4 * 3;
	table->index = calloc(table->size, sizeof(*table->index));
	if (!table->index)
		return -ENOMEM;
	snprintf(scratch, sizeof(scratch), OP_SCRATCH_PREFIX "%s", name);

	OP_AUTO(op_closep)
	int fd = openat(dir_fd, scratch, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, OP_FILE_MODE);

	if (fd < 0)
		return op_errno();

	int err = map_new_file(table, fd, spec);

	if (!err && renameat(dir_fd, scratch, dir_fd, name) < 0)
		err = op_errno();
	if (err) {
		unlinkat(dir_fd, scratch, 0);
		return err;
	}
	*ret = OP_TAKE(table);
	return 0;
}

void odb_table_close(struct odb_table *table)
{
	if (!table)
		return;
	if (table->header)
		munmap(table->header, (size_t)table->size * ODB_UNIT);
	free(table->index);
	free(table);
}

static void *record_at(const struct odb_table *table, uint32_t position)
{
	return (char *)table->header + (size_t)position * ODB_UNIT;
}

static uint32_t units_for(size_t bytes)
{
	return (uint32_t)((bytes + ODB_UNIT - 1) / ODB_UNIT);
}

/* Where the next record goes, already zeroed; NULL if @units more do not fit. */
static void *room_for(const struct odb_table *table, uint32_t units)
{
	return units <= table->size - table->used ? record_at(table, table->used) : NULL;
}

static uint32_t publish(struct odb_table *table, uint32_t units)
{
	table->used += units;
	__atomic_store_n(&table->header->used, table->used, __ATOMIC_RELEASE);
	return table->used - units;
}

uint32_t odb_table_add_image(struct odb_table *table, const struct odb_image *image)
{
	size_t name_size = strlen(image->name) + 1;
	uint32_t units = units_for(sizeof(struct odb_live_image) + name_size);
	struct odb_live_image *record = room_for(table, units);

	if (!record)
		return 0;
	*record = (struct odb_live_image){
		.head = odb_live_head(ODB_LIVE_IMAGE, units),
		.has_id = op_id_is_set(image->id),
		.id = image->id,
		.hash_seed = image->hash_seed,
		.start = image->start,
		.size = image->size,
		.kind = image->kind,
		.tgid = image->tgid,
	};
	memcpy(record->name, image->name, name_size);
	return publish(table, units);
}

void odb_table_identify(struct odb_table *table, uint32_t image, struct op_id id)
{
	struct odb_live_image *record = record_at(table, image);

	if (record->has_id)
		return;
	record->id = id;
	__atomic_store_n(&record->has_id, 1, __ATOMIC_RELEASE);
}

uint32_t odb_table_add_place(struct odb_table *table, const struct odb_context *context,
			     uint32_t image)
{
	uint32_t units = units_for(sizeof(struct odb_live_place));
	struct odb_live_place *record = room_for(table, units);

	if (!record)
		return 0;
	*record = (struct odb_live_place){ odb_live_head(ODB_LIVE_PLACE, units), image, *context };
	return publish(table, units);
}

/* The position of the record that starts with @key, which is added if need be; 0 if it is full. */
static inline uint32_t find_or_add(struct odb_table *table, struct odb_live_node key,
				   uint32_t units)
{
	uint64_t hash = op_hash_mix((uint64_t)key.caller << 32 | key.head, key.offset);
	uint32_t tag = (uint32_t)(hash >> 32) & ~POSITION_MASK;
	uint32_t at = (uint32_t)hash & (table->size - 1);

	for (uint32_t slot; (slot = table->index[at]); at = (at + 1) & (table->size - 1))
		if ((slot & ~POSITION_MASK) == tag &&
		    !memcmp(record_at(table, slot & POSITION_MASK), &key, sizeof(key)))
			return slot & POSITION_MASK;

	struct odb_live_node *record = room_for(table, units);

	if (!record || !table->free_slots)
		return 0;
	*record = key;
	table->index[at] = tag | table->used;
	table->free_slots--;
	return publish(table, units);
}

uint32_t odb_table_add_node(struct odb_table *table, uint32_t caller, uint32_t image,
			    uint64_t offset)
{
	struct odb_live_node key = { odb_live_head(ODB_LIVE_NODE, image), caller, offset };

	return find_or_add(table, key, units_for(sizeof(key)));
}

bool odb_table_add_sample(struct odb_table *table, uint32_t place, uint32_t caller, uint64_t offset,
			  uint64_t weight)
{
	struct odb_live_node key = { odb_live_head(ODB_LIVE_COUNT, place), caller, offset };
	uint32_t position = find_or_add(table, key, units_for(sizeof(struct odb_live_count)));

	if (!position)
		return false;

	struct odb_live_count *count = record_at(table, position);

	__atomic_store_n(&count->weight, count->weight + weight, __ATOMIC_RELAXED);
	__atomic_store_n(&count->samples, count->samples + 1, __ATOMIC_RELEASE);
	return true;
}

void odb_table_sync(struct odb_table *table, uint64_t end, const struct odb_stats *stats)
{
	for (size_t i = 0; i < ODB_STAT_COUNT; i++)
		__atomic_store_n(&table->header->stats.of[i], stats->of[i], __ATOMIC_RELAXED);
	__atomic_store_n(&table->header->end, end, __ATOMIC_RELEASE);
}

size_t odb_table_bytes_used(const struct odb_table *table)
{
	return (size_t)table->used * ODB_UNIT;
}
