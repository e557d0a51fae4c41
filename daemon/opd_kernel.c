#include "daemon/opd_kernel.h"

#include <errno.h>
#include <string.h>
#include <xxhash.h>

static void map_core(struct opd_kernel *kernel, uint64_t start, uint64_t end)
{
	opd_maps_insert(&kernel->maps,
			(struct opd_mapping){ start, end, start - kernel->core->stored.start,
					      kernel->core });
}

int opd_kernel_init(struct opd_kernel *kernel, struct opd_images *images, const uint8_t boot_id[16])
{
	struct odb_image core = { .name = OPD_KERNEL_NAME, .kind = ODB_IMAGE_KERNEL };

	kernel->images = images;
	kernel->core = opd_image_hold(opd_images_add(images, &core));
	memcpy(kernel->boot_id, boot_id, sizeof(kernel->boot_id));
	if (!kernel->core)
		return -ENOMEM;
	map_core(kernel, 0, UINT64_MAX);
	return 0;
}

void opd_kernel_free(struct opd_kernel *kernel)
{
	opd_maps_clear(&kernel->maps);
}

/* Symbols hold for one boot, and a module's for one load: its id says which. */
static void want_symbols(const struct opd_kernel *kernel, struct opd_image *image, uint64_t load)
{
	struct odb_image *stored = &image->stored;
	uint64_t seed =
		XXH3_64bits_withSeed(kernel->boot_id, sizeof(kernel->boot_id),
				     op_hash_mix(op_hash_mix(stored->start, stored->size), load));
	XXH128_hash_t hash = XXH3_128bits_withSeed(stored->name, strlen(stored->name), seed);

	stored->id = (struct op_id){ hash.low64, hash.high64 };
	image->keeping = kernel->is_replay ? OPD_KEPT : OPD_UNKEPT;
}

void opd_kernel_update(struct opd_kernel *kernel, const struct op_record *record)
{
	struct odb_image stored = {
		.name = record->ksymbol.name,
		.kind = record->type == OP_RECORD_MODULE ? ODB_IMAGE_MODULE
							 : ODB_IMAGE_KERNEL_FUNCTION,
		.start = record->ksymbol.address,
		.size = record->ksymbol.size,
	};

	if (!stored.start)
		return;
	if (record->type == OP_RECORD_KERNEL) {
		kernel->core->stored.start = stored.start;
		want_symbols(kernel, kernel->core, 0);
		map_core(kernel, 0, UINT64_MAX);
		return;
	}

	struct opd_image *image = record->ksymbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER
					  ? NULL
					  : opd_images_add(kernel->images, &stored);

	if (!image) {
		map_core(kernel, stored.start, stored.start + stored.size);
		return;
	}
	if (stored.kind == ODB_IMAGE_MODULE)
		want_symbols(kernel, image, record->id);
	opd_maps_insert(&kernel->maps,
			(struct opd_mapping){ stored.start, stored.start + stored.size, 0, image });
}

void opd_kernel_forget_functions(struct opd_kernel *kernel)
{
	for (size_t i = 0; i < kernel->maps.count; i++) {
		struct opd_mapping mapping = kernel->maps.items[i];

		if (mapping.image->stored.kind == ODB_IMAGE_KERNEL_FUNCTION)
			map_core(kernel, mapping.start, mapping.end);
	}
}
