#include "daemon/opd_sfile.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

enum { KEYS = 16, COUNTERS = 3 };

/* When a key was last used, or 0 if it is not in the cache. */
struct model_entry {
	unsigned used_at;
	struct opd_sfile *pinned;
};

struct cache {
	struct opd_images images;
	struct opd_log log;
	struct opd_sfiles *sfiles;
};

static void cache_init(struct cache *cache, size_t capacity)
{
	require_ok(opd_images_init(&cache->images, COUNTERS, ""));
	require_ok(opd_sfiles_create(capacity, COUNTERS, &cache->log, &cache->sfiles));
}

static void cache_free(struct cache *cache)
{
	opd_sfiles_destroy(cache->sfiles);
	opd_images_free(&cache->images);
}

/* Each bit of @number changes another field of the key. Odd ones are in the vDSO. */
static struct opd_sfile *get(struct cache *cache, uint32_t number, bool *is_new)
{
	struct opd_sfile_key key = { .image = number & 1 ? cache->images.vdso
							 : cache->images.unknown,
				     .context = number & 2,
				     .tid = number & 4,
				     .cpu = number & 8 };

	return opd_sfiles_get(cache->sfiles, &key, is_new);
}

/* Returns false if all @capacity entries are pinned. */
static bool make_room(struct model_entry *model, size_t capacity)
{
	struct model_entry *oldest = NULL;
	size_t count = 0;

	for (struct model_entry *entry = model; entry < model + KEYS; entry++) {
		count += entry->used_at != 0;
		if (entry->used_at && !entry->pinned &&
		    (!oldest || entry->used_at < oldest->used_at))
			oldest = entry;
	}
	if (count == capacity && oldest)
		oldest->used_at = 0;
	return count < capacity || oldest;
}

START_TEST(least_recently_used_goes_first_unless_pinned)
{
	OP_AUTO(cache_free) struct cache cache = { 0 };
	struct model_entry model[KEYS] = { 0 };
	struct rng rng = { _i };
	size_t capacity = 1 + 2 * (size_t)_i;

	cache_init(&cache, capacity);
	for (unsigned step = 1; step < 5000; step++) {
		uint32_t number = rng_below(&rng, KEYS);
		struct model_entry *entry = &model[number];
		bool is_cached = entry->used_at;
		bool is_new;
		struct opd_sfile *sfile = get(&cache, number, &is_new);

		require((sfile != NULL) == (is_cached || make_room(model, capacity)));
		require(opd_sfiles_count(cache.sfiles) <= capacity);
		if (!sfile)
			continue;
		require(is_new == !is_cached && (!entry->pinned || entry->pinned == sfile));
		/* A recycled entry must keep nothing of its former life. */
		require(sfile->is_ignored == is_cached);
		require(sfile->places[COUNTERS - 1] == (is_cached ? number + 1 : 0));
		sfile->is_ignored = true;
		sfile->places[COUNTERS - 1] = number + 1;
		sfile->pins = !rng_below(&rng, 4);
		*entry = (struct model_entry){ step, sfile->pins ? sfile : NULL };
	}
}
END_TEST

START_TEST(only_sfiles_of_stale_images_are_dropped)
{
	OP_AUTO(cache_free) struct cache cache = { 0 };
	bool is_new;

	cache_init(&cache, KEYS);
	for (uint32_t number = 0; number < KEYS; number++)
		get(&cache, number, &is_new);
	cache.images.vdso->is_stale = true;
	opd_sfiles_drop_stale(cache.sfiles);
	ck_assert_uint_eq(opd_sfiles_count(cache.sfiles), KEYS / 2);
	for (uint32_t number = KEYS; number--;) {
		get(&cache, number, &is_new);
		ck_assert_int_eq(is_new, number & 1);
	}
}
END_TEST

START_TEST(closing_the_tables_forgets_places_but_not_sfiles)
{
	OP_AUTO(cache_free) struct cache cache = { 0 };
	bool is_new;

	cache_init(&cache, KEYS);
	for (uint32_t number = 0; number < KEYS; number++)
		get(&cache, number, &is_new)->places[number % COUNTERS] = 99;
	opd_sfiles_forget_places(cache.sfiles);
	for (uint32_t number = 0; number < KEYS; number++) {
		ck_assert_uint_eq(get(&cache, number, &is_new)->places[number % COUNTERS], 0);
		ck_assert(!is_new);
	}
}
END_TEST

void add_sfile_tests(TCase *tests)
{
	add_seeded_test(tests, least_recently_used_goes_first_unless_pinned, 6);
	tcase_add_test(tests, only_sfiles_of_stale_images_are_dropped);
	tcase_add_test(tests, closing_the_tables_forgets_places_but_not_sfiles);
}
