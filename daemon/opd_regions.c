#include "daemon/opd_regions.h"

#include <xxhash.h>

enum {
	/* The kernel keeps at least this much free below a stack. */
	ROOM_TO_GROW = 128 << 20,
	/* Keeps the keys apart from those of files. */
	KEY_SEED = 0x64617461,
};

struct opd_image *opd_region_image(struct opd_images *images, const char *path)
{
	char name[PATH_MAX];

	opd_mapped_path(!*path || !strcmp(path, "//anon") ? "[anon]" : path, name);

	uint64_t key = XXH3_64bits_withSeed(name, strlen(name), KEY_SEED) | 1;
	struct opd_image *image = op_map_get(&images->by_key, key);

	return image ? image
		     : opd_images_add_keyed(
			       images, &(struct odb_image){ name, .kind = ODB_TRAIT_ADDRESS }, key);
}

/* The image of the file that @region is of, or whose zeroed variables it holds; or NULL. Those
 * are mapped straight after the file. What is mapped into their midst later is something else. */
static const struct opd_image *file_of(const opd_maps *regions, const struct opd_mapping *region)
{
	if (region->image->stored.name[0] != '/')
		region = opd_maps_find(regions, region->start - region->offset - 1);
	return region && region->image->stored.name[0] == '/' ? region->image : NULL;
}

/* A file's code is the nearest on one side or the other. */
static const struct opd_mapping *code_of(const struct opd_proc *proc, const struct opd_image *file,
					 uint64_t address)
{
	size_t next = opd_maps_search(&proc->maps, address);

	for (size_t i = next - (next > 0); i <= next && i < proc->maps.count; i++) {
		const struct opd_mapping *code = &proc->maps.items[i];
		const struct opd_mapping *region = opd_maps_find(&proc->regions, code->start);

		if (region && region->image == file && code->image->stored.kind == ODB_IMAGE_FILE)
			return code;
	}
	return NULL;
}

struct opd_region opd_region_at(const struct opd_proc *proc, const struct opd_image *stack,
				uint64_t address)
{
	size_t at = opd_maps_search(&proc->regions, address);

	if (at == proc->regions.count)
		return (struct opd_region){ 0 };

	const struct opd_mapping *region = &proc->regions.items[at];

	/* The fault that makes a stack grow comes before the record of that. */
	if (region->start > address && region->image == stack &&
	    region->start - address <= ROOM_TO_GROW)
		return (struct opd_region){ .image = region->image };
	if (region->start > address)
		return (struct opd_region){ 0 };

	const struct opd_image *file = file_of(&proc->regions, region);

	return (struct opd_region){ region->image, file ? code_of(proc, file, address) : NULL };
}
