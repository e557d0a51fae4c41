#include "daemon/opd_sfile.h"

#include <assert.h>
#include <stdlib.h>
#include <string.h>
#include <sys/param.h>

struct opd_sfiles {
	struct opd_sfile **buckets;
	size_t bucket_mask;
	/* Least recently used first. */
	TAILQ_HEAD(, opd_sfile) by_age;
	size_t count;
	/* Entries are carved from here as needed, so memory is touched only once it is used. */
	char *fresh;
	char *memory;
	char *memory_end;
	size_t entry_size;
	/* Dropped entries, chained through next_in_bucket. */
	struct opd_sfile *spare;
	size_t counter_count;
	struct opd_log *log;
};

int opd_sfiles_create(size_t capacity, size_t counter_count, struct opd_log *log,
		      struct opd_sfiles **ret)
{
	struct opd_sfiles *sfiles = calloc(1, sizeof(*sfiles));
	size_t buckets = 1;

	if (!sfiles)
		return -ENOMEM;
	/* Every step along a chain is a cache miss. */
	while (buckets < 2 * capacity)
		buckets *= 2;
	sfiles->entry_size =
		roundup(offsetof(struct opd_sfile, places) + counter_count * sizeof(uint32_t),
			_Alignof(struct opd_sfile));
	sfiles->buckets = calloc(buckets, sizeof(struct opd_sfile *));
	sfiles->memory = sfiles->fresh = calloc(capacity, sfiles->entry_size);
	if (!sfiles->buckets || !sfiles->memory) {
		opd_sfiles_destroy(sfiles);
		return -ENOMEM;
	}
	sfiles->memory_end = sfiles->memory + capacity * sfiles->entry_size;
	sfiles->bucket_mask = buckets - 1;
	sfiles->counter_count = counter_count;
	sfiles->log = log;
	TAILQ_INIT(&sfiles->by_age);
	*ret = sfiles;
	return 0;
}

void opd_sfiles_destroy(struct opd_sfiles *sfiles)
{
	if (!sfiles)
		return;
	free(sfiles->buckets);
	free(sfiles->memory);
	free(sfiles);
}

static struct opd_sfile **bucket_of(const struct opd_sfiles *sfiles,
				    const struct opd_sfile_key *key)
{
	uint64_t hash =
		op_hash_mix(op_hash_mix(key->context ^ key->cgroup << 32, (uintptr_t)key->image),
			    (uint64_t)key->tid << 32 | key->cpu);

	return &sfiles->buckets[hash & sfiles->bucket_mask];
}

static void drop(struct opd_sfiles *sfiles, struct opd_sfile *sfile, const char *reason)
{
	struct opd_sfile **link = bucket_of(sfiles, &sfile->key);

	assert(!sfile->pins);
	OPD_TRACE(sfiles->log, OP_VERBOSE_SFILE, "sfile: %s %s", reason,
		  sfile->key.image->stored.name);
	while (*link != sfile)
		link = &(*link)->next_in_bucket;
	*link = sfile->next_in_bucket;
	TAILQ_REMOVE(&sfiles->by_age, sfile, by_age);
	sfile->key.image = NULL;
	sfile->next_in_bucket = sfiles->spare;
	sfiles->spare = sfile;
	sfiles->count--;
}

static struct opd_sfile *take_entry(struct opd_sfiles *sfiles)
{
	struct opd_sfile *sfile;

	if (!sfiles->spare && sfiles->fresh < sfiles->memory_end) {
		sfile = (void *)sfiles->fresh;
		sfiles->fresh += sfiles->entry_size;
		return sfile;
	}
	if (!sfiles->spare) {
		sfile = TAILQ_FIRST(&sfiles->by_age);
		while (sfile && sfile->pins)
			sfile = TAILQ_NEXT(sfile, by_age);
		if (!sfile)
			return NULL;
		drop(sfiles, sfile, "evicted");
	}
	sfile = sfiles->spare;
	sfiles->spare = sfile->next_in_bucket;
	return memset(sfile, 0, sfiles->entry_size);
}

struct opd_sfile *opd_sfiles_get(struct opd_sfiles *sfiles, const struct opd_sfile_key *key,
				 bool *is_new)
{
	struct opd_sfile **bucket = bucket_of(sfiles, key);
	struct opd_sfile *sfile = *bucket;

	while (sfile && memcmp(&sfile->key, key, sizeof(*key)) != 0)
		sfile = sfile->next_in_bucket;
	*is_new = !sfile;
	if (sfile) {
		TAILQ_REMOVE(&sfiles->by_age, sfile, by_age);
	} else {
		sfile = take_entry(sfiles);
		if (!sfile)
			return NULL;
		sfile->key = *key;
		sfile->next_in_bucket = *bucket;
		*bucket = sfile;
		sfiles->count++;
	}
	TAILQ_INSERT_TAIL(&sfiles->by_age, sfile, by_age);
	return sfile;
}

bool opd_sfiles_confirm(struct opd_sfiles *sfiles, struct opd_sfile *guess,
			const struct opd_sfile_key *key)
{
	if (!guess || memcmp(&guess->key, key, sizeof(*key)) != 0)
		return false;
	TAILQ_REMOVE(&sfiles->by_age, guess, by_age);
	TAILQ_INSERT_TAIL(&sfiles->by_age, guess, by_age);
	return true;
}

void opd_sfiles_forget_places(struct opd_sfiles *sfiles)
{
	for (char *entry = sfiles->memory; entry < sfiles->fresh; entry += sfiles->entry_size)
		memset(entry + offsetof(struct opd_sfile, places), 0,
		       sfiles->counter_count * sizeof(uint32_t));
}

void opd_sfiles_drop_stale(struct opd_sfiles *sfiles)
{
	for (struct opd_sfile *sfile = TAILQ_FIRST(&sfiles->by_age), *next; sfile; sfile = next) {
		next = TAILQ_NEXT(sfile, by_age);
		if (sfile->key.image->is_stale)
			drop(sfiles, sfile, "dropped stale");
	}
}

size_t opd_sfiles_count(const struct opd_sfiles *sfiles)
{
	return sfiles->count;
}
