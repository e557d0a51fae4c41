#include "daemon/opd_kernel.h"

#include <errno.h>
#include <string.h>
#include <sys/param.h>
#include <xxhash.h>

#include "daemon/opd_scan.h"

static void map_image(struct opd_kernel *kernel, struct opd_image *image, uint64_t start,
		      uint64_t end)
{
	opd_maps_insert(&kernel->maps,
			(struct opd_mapping){ start, end, start - image->stored.start, image });
}

int opd_kernel_init(struct opd_kernel *kernel, struct opd_images *images, const uint8_t boot_id[16],
		    const char *vmlinux)
{
	struct odb_image core = { .name = vmlinux ? vmlinux : ODB_KERNEL_NAME,
				  .kind = ODB_IMAGE_KERNEL };

	kernel->images = images;
	kernel->core = opd_image_hold(opd_images_add(images, &core));
	memcpy(kernel->boot_id, boot_id, sizeof(kernel->boot_id));
	if (!kernel->core)
		return -ENOMEM;
	map_image(kernel, kernel->core, 0, UINT64_MAX);
	return 0;
}

void opd_kernel_free(struct opd_kernel *kernel)
{
	opd_maps_clear(&kernel->maps);
}

/* Symbols hold for one boot, and a module's for one load: its id says which. */
static struct op_id id_of(const uint8_t boot_id[16], const struct odb_image *stored, uint64_t load)
{
	uint64_t seed = XXH3_64bits_withSeed(
		boot_id, 16, op_hash_mix(op_hash_mix(stored->start, stored->size), load));
	XXH128_hash_t hash = XXH3_128bits_withSeed(stored->name, strlen(stored->name), seed);

	return (struct op_id){ hash.low64, hash.high64 };
}

static void want_symbols(const struct opd_kernel *kernel, struct opd_image *image, uint64_t load)
{
	image->stored.id = id_of(kernel->boot_id, &image->stored, load);
	image->keeping = !kernel->is_replay || (image == kernel->core && kernel->foreign &&
						kernel->foreign->kernel_start)
				 ? OPD_UNKEPT
				 : OPD_KEPT;
}

bool opd_kernel_is_loaded(int proc_fd, const uint8_t boot_id[16], const struct odb_image *module)
{
	uint64_t load = opd_scan_module_load(proc_fd, module->name);

	return load && op_id_equal(module->id, id_of(boot_id, module, load));
}

static struct opd_image *add_image(struct opd_kernel *kernel, const struct op_record *record,
				   enum odb_image_kind kind)
{
	struct odb_image stored = {
		.name = record->ksymbol.name,
		.kind = kind,
		.start = record->ksymbol.address,
		.size = record->ksymbol.size,
	};

	/* The kernel gives no name to the programs of users without privileges. */
	if (record->ksymbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER || !*stored.name)
		return NULL;
	return opd_images_add(kernel->images, &stored);
}

static void update_function(struct opd_kernel *kernel, const struct op_record *record)
{
	uint64_t start = record->ksymbol.address;

	if (!start) {
		kernel->misses_functions =
			record->ksymbol.flags & PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
	} else if (!kernel->misses_functions) {
		struct opd_image *image = add_image(kernel, record, ODB_IMAGE_KERNEL_FUNCTION);

		map_image(kernel, image ? image : kernel->core, start,
			  start + record->ksymbol.size);
	}
}

/* A function's extent and times are exact and a module's are not, so it goes around them. */
static struct opd_image *update_module(struct opd_kernel *kernel, const struct op_record *record)
{
	struct opd_image *image = add_image(kernel, record, ODB_IMAGE_MODULE);
	uint64_t end = record->ksymbol.address + record->ksymbol.size;

	if (image)
		want_symbols(kernel, image, record->id);
	for (uint64_t start = record->ksymbol.address, next; start < end; start = next) {
		const struct opd_mapping *old = opd_maps_find(&kernel->maps, start);

		next = old ? MIN(old->end, end) : end;
		if (!old || old->image->stored.kind != ODB_IMAGE_KERNEL_FUNCTION)
			map_image(kernel, image ? image : kernel->core, start, next);
	}
	return image;
}

struct opd_image *opd_kernel_update(struct opd_kernel *kernel, const struct op_record *record)
{
	struct opd_image *module = NULL;

	if (record->type == PERF_RECORD_KSYMBOL) {
		update_function(kernel, record);
	} else if (record->ksymbol.address && record->type == OP_RECORD_MODULE) {
		module = update_module(kernel, record);
	} else if (record->ksymbol.address) {
		kernel->core->stored.start = record->ksymbol.address;
		want_symbols(kernel, kernel->core, 0);
		map_image(kernel, kernel->core, 0, UINT64_MAX);
	}
	return module && record->time && module->keeping == OPD_UNKEPT ? module : NULL;
}

void opd_kernel_forget_functions(struct opd_kernel *kernel)
{
	kernel->misses_functions = true;
	for (size_t i = 0; i < kernel->maps.count; i++) {
		struct opd_mapping mapping = kernel->maps.items[i];

		if (mapping.image->stored.kind == ODB_IMAGE_KERNEL_FUNCTION)
			map_image(kernel, kernel->core, mapping.start, mapping.end);
	}
}
