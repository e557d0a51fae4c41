#include "utils/optop/lexicon.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "libdb/odb_images.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

#define SHELF_LIFE (5 * OP_MINUTE)

/* Each may hold descriptors and mappings. Those in use are kept whatever their number. */
enum { MOST_VOLUMES = 200 };

/* The symbols of one image, or of all the regions of one JIT. */
struct volume {
	/* It has just those images. */
	struct profile profile;
	/* NULL until it is needed. */
	struct namer *namer;
	uint64_t key;
	uint64_t kept_bytes;
	uint64_t last_used;
};

struct lexicon_image {
	struct volume *volume;
	/* In the volume's profile. */
	uint32_t number;
};

static void forget_symbols(struct volume *volume)
{
	namer_destroy(OP_TAKE(volume->namer));
}

static void volume_destroy(struct volume *volume)
{
	forget_symbols(volume);
	/* The directories are borrowed from each profile in turn. */
	memset(&volume->profile.image_dirs, 0, sizeof(volume->profile.image_dirs));
	profile_free(&volume->profile);
	free(volume);
}

void lexicon_free(struct lexicon *lexicon)
{
	size_t position = 0;

	for (struct volume *volume; (volume = op_map_next(&lexicon->volumes, &position));)
		volume_destroy(volume);
	op_map_free(&lexicon->volumes);
	free(lexicon->images);
	free(lexicon->frames);
}

static uint64_t key_of(struct odb_image image)
{
	const char *name = image.name;

	if (image.kind == ODB_IMAGE_ANON && op_id_is_set(image.id))
		return op_hash_mix(image.id.low, image.id.high);
	image.name = NULL;
	return XXH3_64bits_withSeed(name, strlen(name), XXH3_64bits(&image, sizeof(image)));
}

/* The recorder adds to a JIT's names, and to the symbols of a kernel. */
static uint64_t kept_bytes(const struct profile *profile, const struct odb_image *image)
{
	enum odb_kept_kind kind = image->kind == ODB_IMAGE_ANON ? ODB_KEPT_JIT : ODB_KEPT_SYMBOLS;
	uint64_t bytes = 0;
	struct stat status;

	if (image->kind != ODB_IMAGE_ANON && !odb_image_is_kernel(image))
		return 0;
	OP_FOR_EACH (fd, &profile->image_dirs)
		if (!fstatat(*fd, odb_kept_name(image->id, kind).text, &status, 0))
			bytes += (uint64_t)status.st_size;
	return bytes;
}

static struct volume *find_volume(struct lexicon *lexicon, const struct odb_image *image)
{
	uint64_t key = key_of(*image);
	struct volume *volume = op_map_get(&lexicon->volumes, key);

	if (volume)
		return volume;
	volume = calloc(1, sizeof(*volume));
	if (!volume || op_map_put(&lexicon->volumes, key, volume)) {
		free(volume);
		return NULL;
	}
	volume->key = key;
	volume->profile.query.needs_all_symbols = true;
	return volume;
}

static bool has_region(const struct volume *volume, const struct odb_image *image)
{
	OP_FOR_EACH (known, &volume->profile.sum.images)
		if (known->start == image->start && known->size == image->size &&
		    known->tgid == image->tgid && !strcmp(known->name, image->name))
			return true;
	return false;
}

static int shelve(struct lexicon *lexicon, uint32_t number, uint64_t now)
{
	const struct profile *profile = lexicon->profile;
	const struct odb_image *image = &profile->sum.images.items[number];
	struct volume *volume = find_volume(lexicon, image);

	if (!volume)
		return -ENOMEM;

	uint64_t bytes = kept_bytes(profile, image);

	if (bytes != volume->kept_bytes || !has_region(volume, image))
		forget_symbols(volume);
	volume->kept_bytes = bytes;
	volume->last_used = now;
	volume->profile.image_dirs = profile->image_dirs;
	lexicon->images[number].volume = volume;
	return odb_samples_image(&volume->profile.sum, *image, &lexicon->images[number].number);
}

static bool drop_oldest(struct lexicon *lexicon, uint64_t now)
{
	struct volume *oldest = NULL;
	size_t position = 0;

	for (struct volume *volume; (volume = op_map_next(&lexicon->volumes, &position));)
		if (!oldest || volume->last_used < oldest->last_used)
			oldest = volume;
	if (!oldest || oldest->last_used == now ||
	    (lexicon->volumes.count <= MOST_VOLUMES && now - oldest->last_used < SHELF_LIFE))
		return false;
	op_map_remove(&lexicon->volumes, oldest->key);
	volume_destroy(oldest);
	return true;
}

int lexicon_turn_to(struct lexicon *lexicon, const struct profile *profile)
{
	uint64_t now = op_now();

	free(lexicon->images);
	free(lexicon->frames);
	lexicon->profile = profile;
	lexicon->images = calloc(profile->sum.images.count + 1, sizeof(*lexicon->images));
	lexicon->frames = calloc(profile->sum.frames.count + 1, sizeof(*lexicon->frames));
	if (!lexicon->images || !lexicon->frames)
		return -ENOMEM;
	for (uint32_t i = 0; i < profile->sum.images.count; i++)
		if (shelve(lexicon, i, now))
			return -ENOMEM;
	while (drop_oldest(lexicon, now))
		continue;
	return 0;
}

const struct function *lexicon_frame(struct lexicon *lexicon, uint32_t frame)
{
	struct function *function = &lexicon->frames[frame];

	if (function->symbol)
		return function;

	struct odb_frame place = lexicon->profile->sum.frames.items[frame];
	const struct odb_image *image = &lexicon->profile->sum.images.items[place.image];
	struct volume *volume = lexicon->images[place.image].volume;
	bool is_mark = image->kind == ODB_IMAGE_CUT || image->kind == ODB_IMAGE_WAIT;
	struct frame_name name = { 0 };

	place.image = lexicon->images[place.image].number;
	if ((!volume->namer && namer_create(&volume->profile, lexicon->style,
					    (struct op_warner){ 0 }, &volume->namer)) ||
	    !namer_look_up(volume->namer, &place, &name))
		return NULL;
	*function =
		(struct function){ is_mark ? name.symbol : namer_row_symbol(volume->namer, &name),
				   is_mark ? "" : namer_image(volume->namer, name.image),
				   odb_image_is_kernel(image) };
	return function;
}
