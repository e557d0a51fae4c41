#include "daemon/opd_familiar.h"

#include <string.h>
#include <xxhash.h>

#include "daemon/opd_anon.h"

static uint64_t key_of(const struct op_mmap *mmap)
{
	uint64_t inode = op_hash_mix((uint64_t)mmap->major << 32 | mmap->minor, mmap->inode);

	return XXH3_64bits_withSeed(mmap->path, strlen(mmap->path),
				    op_hash_mix(inode, mmap->generation));
}

void opd_familiar_note(struct opd_familiar *familiar, const struct op_mmap *mmap, bool is_familiar)
{
	uint64_t key = key_of(mmap);
	uint64_t *slot = &familiar->slots[key % OPD_FAMILIAR_SLOTS];

	if (is_familiar || *slot == key)
		__atomic_store_n(slot, is_familiar ? key : 0, __ATOMIC_RELAXED);
}

static bool can_wait(const struct opd_familiar *familiar, const struct op_layout *layout,
		     const struct perf_event_header *header)
{
	struct op_record record = { 0 };

	if (header->type != PERF_RECORD_MMAP2)
		return header->type == PERF_RECORD_FORK || header->type == PERF_RECORD_EXIT ||
		       header->type == PERF_RECORD_COMM || header->type == PERF_RECORD_CGROUP ||
		       header->type == PERF_RECORD_SAMPLE;
	if (header->misc & PERF_RECORD_MISC_MMAP_DATA)
		return true;
	if (!op_record_decode(layout, header, &record))
		return false;

	uint64_t key = key_of(&record.mmap);

	return !record.pid || opd_anon_is_vdso(record.mmap.path) ||
	       __atomic_load_n(&familiar->slots[key % OPD_FAMILIAR_SLOTS], __ATOMIC_RELAXED) == key;
}

bool opd_familiar_covers(const struct opd_familiar *familiar, const struct op_layout *layout,
			 const struct op_chunk *chunk)
{
	const struct perf_event_header *header;

	for (size_t at = 0; (header = op_chunk_record(chunk, at)); at += header->size)
		if (!can_wait(familiar, layout, header))
			return false;
	return !chunk->was_full;
}
