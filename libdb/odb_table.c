#include "libdb/odb_table.h"

#include <fcntl.h>
#include <limits.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "libdb/odb_live.h"
#include "libdb/odb_mapping.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/memory.h"

/* An index slot has a position in its low bits and part of the key's hash above them. */
#define POSITION_MASK ((uint32_t)ODB_LARGEST_TABLE / ODB_UNIT - 1)

enum {
	COUNT_UNITS = sizeof(struct odb_live_count) / ODB_UNIT,
	/* A sample needs an index slot and then a record, and in a large table both miss the cache.
	 * Samples are therefore counted in batches, whose misses overlap. */
	BATCH = 128,
};

struct queued_sample {
	struct odb_live_node key;
	uint64_t hash;
	uint64_t weight;
};

struct odb_table {
	struct odb_live_header *header;
	/* In units. */
	uint32_t size;
	uint32_t used;
	/* Nothing is accepted beyond this, which keeps room for a whole batch. */
	uint32_t limit;
	/* Finds nodes and counts. Readers walk the log, so this stays out of the file. It has a
	 * slot per unit, and is full at three quarters. */
	uint32_t *index;
	uint32_t index_load;
	uint32_t index_limit;
	uint32_t queued;
	struct queued_sample queue[BATCH];
	struct odb_mapping mapping;
};

uint64_t odb_live_checksum(const struct odb_live_header *header)
{
	return XXH3_64bits(&header->info, sizeof(header->info)) ^
	       XXH3_64bits(&header->event, sizeof(header->event));
}

static int map_new_file(struct odb_table *table, int fd, const struct odb_table_spec *spec)
{
	/* With the blocks reserved, most full disks are an error here rather than a loss later. */
	int err = -posix_fallocate(fd, 0, (off_t)spec->size);

	if (!err)
		err = odb_mapping_open(&table->mapping, fd, spec->size);
	if (err)
		return err;

	struct odb_live_header *header = table->mapping.start;

	table->header = header;
	memcpy(header->magic, ODB_LIVE_MAGIC, sizeof(header->magic));
	header->version = ODB_FORMAT_VERSION;
	header->info = *spec->info;
	header->event = *spec->event;
	header->checksum = odb_live_checksum(header);
	header->used = table->used;
	header->end = spec->info->start;
	return table->mapping.is_cut_off ? -ENOSPC : 0;
}

void odb_table_set_ceiling(struct odb_table *table, unsigned eighths)
{
	table->limit = table->size / 8 * eighths - BATCH * COUNT_UNITS;
	table->index_limit = table->size / 32 * 3 * eighths;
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
	odb_table_set_ceiling(table, 8);
	table->index = op_table_alloc(table->size, sizeof(*table->index));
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

static void *record_at(const struct odb_table *table, uint32_t position)
{
	return (char *)table->header + (size_t)position * ODB_UNIT;
}

static uint32_t units_for(size_t bytes)
{
	return (uint32_t)((bytes + ODB_UNIT - 1) / ODB_UNIT);
}

static bool has_room(const struct odb_table *table, uint32_t units)
{
	return table->used + units <= table->limit && table->index_load < table->index_limit;
}

/* Where the next record goes, already zeroed; NULL if @units more do not fit. */
static void *room_for(const struct odb_table *table, uint32_t units)
{
	return has_room(table, units) ? record_at(table, table->used) : NULL;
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

uint32_t odb_table_add_labels(struct odb_table *table, struct odb_labels labels)
{
	size_t first = strlen(labels.cgroup) + 1;
	size_t second = strlen(labels.cmdline) + 1;
	uint32_t units = units_for(sizeof(struct odb_live_labels) + first + second);
	struct odb_live_labels *record = room_for(table, units);

	if (!record)
		return 0;
	record->head = odb_live_head(ODB_LIVE_LABELS, units);
	memcpy(record->texts, labels.cgroup, first);
	memcpy(record->texts + first, labels.cmdline, second);
	return publish(table, units);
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

static uint64_t hash_of(struct odb_live_node key)
{
	return op_hash_mix((uint64_t)key.caller << 32 | key.head, key.offset);
}

static uint32_t tag_of(uint64_t hash)
{
	return (uint32_t)(hash >> 32) & ~POSITION_MASK;
}

static uint32_t *home_of(const struct odb_table *table, uint64_t hash)
{
	return &table->index[hash & (table->size - 1)];
}

/* The slot of the record that starts with @key, or the empty one where it belongs. */
static inline uint32_t *find_slot(const struct odb_table *table, const struct odb_live_node *key,
				  uint64_t hash)
{
	for (uint64_t at = hash;; at++) {
		uint32_t *slot = home_of(table, at);

		if (!*slot || ((*slot & ~POSITION_MASK) == tag_of(hash) &&
			       !memcmp(record_at(table, *slot & POSITION_MASK), key, sizeof(*key))))
			return slot;
	}
}

/* Index and publish the record that has been written at the end of the log. */
static void enter(struct odb_table *table, uint32_t *slot, uint64_t hash, uint32_t units)
{
	*slot = tag_of(hash) | publish(table, units);
	table->index_load++;
}

uint32_t odb_table_add_node(struct odb_table *table, uint32_t caller, uint32_t image,
			    uint64_t offset)
{
	struct odb_live_node key = { odb_live_head(ODB_LIVE_NODE, image), caller, offset };
	uint64_t hash = hash_of(key);
	uint32_t *slot = find_slot(table, &key, hash);

	if (!*slot) {
		struct odb_live_node *record = room_for(table, 1);

		if (!record)
			return 0;
		*record = key;
		enter(table, slot, hash, 1);
	}
	return *slot & POSITION_MASK;
}

__attribute__((noinline)) static void count_queued(struct odb_table *table)
{
	const struct queued_sample *end = table->queue + table->queued;

	for (struct queued_sample *sample = table->queue; sample < end; sample++) {
		sample->hash = hash_of(sample->key);
		__builtin_prefetch(home_of(table, sample->hash));
	}
	for (const struct queued_sample *sample = table->queue; sample < end; sample++)
		__builtin_prefetch(record_at(table, *home_of(table, sample->hash) & POSITION_MASK));
	for (const struct queued_sample *sample = table->queue; sample < end; sample++) {
		uint32_t *slot = find_slot(table, &sample->key, sample->hash);
		struct odb_live_count *count =
			record_at(table, *slot ? *slot & POSITION_MASK : table->used);

		if (*slot) {
			__atomic_store_n(&count->weight, count->weight + sample->weight,
					 __ATOMIC_RELAXED);
			__atomic_store_n(&count->samples, count->samples + 1, __ATOMIC_RELEASE);
		} else {
			*count = (struct odb_live_count){ sample->key, 1, sample->weight };
			enter(table, slot, sample->hash, COUNT_UNITS);
		}
	}
	table->queued = 0;
}

__attribute__((noinline)) static bool has_count(const struct odb_table *table,
						const struct odb_live_node *key)
{
	return *find_slot(table, key, hash_of(*key));
}

bool odb_table_add_sample(struct odb_table *table, uint32_t place, uint32_t caller, uint64_t offset,
			  uint64_t weight)
{
	struct queued_sample *sample = &table->queue[table->queued];

	sample->key =
		(struct odb_live_node){ odb_live_head(ODB_LIVE_COUNT, place), caller, offset };
	if (!has_room(table, 0) && !has_count(table, &sample->key))
		return false;
	sample->weight = weight;
	table->queued++;
	if (table->queued == BATCH)
		count_queued(table);
	return true;
}

/* The record that starts like @fresh; or else a copy of that, which *is_new tells; or NULL. */
static void *find_or_add(struct odb_table *table, const void *fresh, uint32_t units, bool *is_new)
{
	struct odb_live_node key;

	memcpy(&key, fresh, sizeof(key));

	uint64_t hash = hash_of(key);
	uint32_t *slot = find_slot(table, &key, hash);
	void *record = *slot ? record_at(table, *slot & POSITION_MASK) : room_for(table, units);

	*is_new = !*slot;
	if (record && *is_new) {
		memcpy(record, fresh, (size_t)units * ODB_UNIT);
		enter(table, slot, hash, units);
	}
	return record;
}

bool odb_table_add_call(struct odb_table *table, uint32_t place, uint32_t node,
			const struct odb_call_cost *cost)
{
	enum { UNITS = sizeof(struct odb_live_calls) / ODB_UNIT };
	struct odb_live_calls call = { odb_live_head(ODB_LIVE_CALLS, UNITS), place, node,
				       odb_call_bucket(cost->total), *cost };
	bool is_new;
	struct odb_live_calls *record = find_or_add(table, &call, UNITS, &is_new);

	if (record && !is_new)
		odb_call_cost_add(&record->cost, cost);
	return record;
}

bool odb_table_add_detail(struct odb_table *table, uint32_t place, uint32_t node, uint64_t weight)
{
	enum { UNITS = sizeof(struct odb_live_detail) / ODB_UNIT };
	struct odb_live_detail detail = {
		odb_live_head(ODB_LIVE_DETAIL, UNITS), place, node, 0, 1, weight
	};
	bool is_new;
	struct odb_live_detail *record = find_or_add(table, &detail, UNITS, &is_new);

	if (record && !is_new) {
		__atomic_store_n(&record->weight, record->weight + weight, __ATOMIC_RELAXED);
		__atomic_store_n(&record->samples, record->samples + 1, __ATOMIC_RELEASE);
	}
	return record;
}

void odb_table_sync(struct odb_table *table, uint64_t end, const struct odb_stats *stats)
{
	count_queued(table);
	for (size_t i = 0; i < ODB_STAT_COUNT; i++)
		__atomic_store_n(&table->header->stats.of[i], stats->of[i], __ATOMIC_RELAXED);
	__atomic_store_n(&table->header->end, end, __ATOMIC_RELEASE);
}

void odb_table_retire(struct odb_table *table)
{
	count_queued(table);
	free(OP_TAKE(table->index));
	/* The pages stay in the file. */
	madvise(table->mapping.start, table->mapping.size, MADV_DONTNEED);
}

size_t odb_table_bytes_used(const struct odb_table *table)
{
	return (size_t)table->used * ODB_UNIT;
}

int odb_table_check(const struct odb_table *table, int dir_fd, const char *name)
{
	struct stat status;

	if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0)
		return op_errno();
	return table->mapping.is_cut_off || (size_t)status.st_size < table->mapping.size ? -EIO : 0;
}

void odb_table_close(struct odb_table *table)
{
	if (!table)
		return;
	if (table->header)
		count_queued(table);
	odb_mapping_close(&table->mapping);
	free(table->index);
	free(table);
}
