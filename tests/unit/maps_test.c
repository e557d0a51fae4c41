#include "daemon/opd_image.h"
#include "daemon/opd_maps.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

enum { PAGE = 0x1000, PAGES = 64, IMAGES = 5 };

struct page {
	struct opd_image *image;
	uint64_t offset;
};

struct image_set {
	struct opd_image *of[IMAGES];
};

/* The first is an anonymous region. */
static struct image_set make_images(struct opd_images *images)
{
	struct image_set set;

	require_ok(opd_images_init(images, 1, ""));
	for (size_t i = 0; i < IMAGES; i++) {
		struct odb_image stored = { "image", .kind = i ? ODB_IMAGE_FILE : ODB_IMAGE_ANON };

		set.of[i] = opd_images_add(images, &stored);
		require(set.of[i]);
	}
	return set;
}

static void compare_pages(const opd_maps *maps, const struct page *model, uint64_t base)
{
	for (uint64_t page = 0; page < PAGES; page++) {
		for (uint64_t within = 0; within < PAGE; within += PAGE - 1) {
			uint64_t address = base + page * PAGE + within;
			const struct opd_mapping *found = opd_maps_find(maps, address);

			require((found ? found->image : NULL) == model[page].image);
			require(!found || address - found->start + found->offset ==
						  model[page].offset + within);
		}
	}
	require(!opd_maps_find(maps, base - 1) && !opd_maps_find(maps, base + PAGES * PAGE));
}

static void compare_users(const opd_maps *maps, const struct image_set *set, uint32_t copies)
{
	for (size_t i = 0; i < IMAGES; i++) {
		uint32_t mappings = 0;

		OP_FOR_EACH (mapping, maps)
			mappings += mapping->image == set->of[i];
		require(set->of[i]->users == copies * mappings);
	}
}

START_TEST(newest_mapping_wins_page_by_page)
{
	OP_AUTO(opd_images_free) struct opd_images images = { 0 };
	struct image_set set = make_images(&images);
	struct page model[PAGES] = { 0 };
	struct rng rng = { _i };
	uint64_t base = _i % 2 ? 0 : UINT64_C(0) - (PAGES + 1) * PAGE;
	opd_maps maps = { 0 };
	opd_maps child = { 0 };

	for (int step = 0; step < 1000; step++) {
		uint64_t first = rng_below(&rng, PAGES);
		uint64_t count = rng_below(&rng, PAGES - first + 1) % (step % 10 ? 6 : PAGES);
		uint64_t offset = (uint64_t)rng_below(&rng, 1000) * PAGE;
		struct opd_image *image = rng_below(&rng, 5) ? rng_pick(&rng, set.of) : NULL;
		uint64_t start = base + first * PAGE;

		opd_maps_insert(&maps,
				(struct opd_mapping){ start, start + count * PAGE, offset, image });
		for (uint64_t i = 0; i < count; i++)
			model[first + i] = (struct page){ image, offset + i * PAGE };
		compare_pages(&maps, model, base);
		compare_users(&maps, &set, 1);
	}
	opd_maps_inherit(&child, &maps);
	compare_users(&maps, &set, 1);
	opd_maps_unshare(&maps);
	compare_users(&maps, &set, 2);
	opd_maps_clear(&maps);
	opd_maps_inherit(&maps, &child);
	opd_maps_insert(&maps, (struct opd_mapping){ base, base + PAGES * PAGE, 0, set.of[0] });
	opd_maps_clear(&maps);
	compare_pages(&child, model, base);
	opd_maps_clear(&child);
	compare_users(&child, &set, 0);
}
END_TEST

START_TEST(flood_of_anonymous_regions_is_bounded_and_spares_files)
{
	OP_AUTO(opd_images_free) struct opd_images images = { 0 };
	struct image_set set = make_images(&images);
	opd_maps maps = { 0 };

	opd_maps_insert(&maps, (struct opd_mapping){ 0, PAGE, 0, set.of[1] });
	for (uint64_t page = 1; page < OPD_MOST_MAPPINGS + 10; page++) {
		opd_maps_insert(&maps, (struct opd_mapping){ page * PAGE, (page + 1) * PAGE, 0,
							     set.of[0] });
		require(maps.count <= OPD_MOST_MAPPINGS && opd_maps_find(&maps, page * PAGE));
	}
	ck_assert_ptr_nonnull(opd_maps_find(&maps, 0));
	compare_users(&maps, &set, 1);
	opd_maps_clear(&maps);
}
END_TEST

void add_maps_tests(TCase *tests)
{
	add_seeded_test(tests, newest_mapping_wins_page_by_page, 6);
	tcase_add_test(tests, flood_of_anonymous_regions_is_bounded_and_spares_files);
}
