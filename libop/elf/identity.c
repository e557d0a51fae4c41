#include "libop/elf/identity.h"

#include <sys/stat.h>
#include <xxhash.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/error.h"

static void free_state(XXH3_state_t **state)
{
	XXH3_freeState(*state);
}

int op_file_identity(int fd, uint64_t seed, struct op_id *ret)
{
	return op_file_identity_tee(fd, seed, &(struct op_tee){ .block_size = OP_CACHED_BLOCK },
				    ret);
}

int op_file_identity_tee(int fd, uint64_t seed, const struct op_tee *tee, struct op_id *ret)
{
	OP_AUTO(free_state) XXH3_state_t *state = XXH3_createState();
	OP_AUTO(op_freep) char *block = aligned_alloc((size_t)getpagesize(), tee->block_size);
	struct stat before;
	struct stat after;

	if (!state || !block)
		return -ENOMEM;
	if (fstat(fd, &before) < 0)
		return op_errno();
	if ((uint64_t)before.st_size > OP_LARGEST_IMAGE)
		return -EFBIG;
	XXH3_128bits_reset_withSeed(state, seed);
	for (off_t done = 0; done < before.st_size;) {
		ssize_t got = TEMP_FAILURE_RETRY(pread(fd, block, tee->block_size, done));

		if (got <= 0)
			return got ? op_errno() : -ESTALE;
		XXH3_128bits_update(state, block, (size_t)got);
		done += got;

		int err = tee->take ? tee->take(tee->context, block, (size_t)got) : 0;

		if (err)
			return err;
	}
	if (fstat(fd, &after) < 0)
		return op_errno();
	if (after.st_size != before.st_size ||
	    op_from_timespec(after.st_mtim) != op_from_timespec(before.st_mtim))
		return -ESTALE;

	XXH128_hash_t hash = XXH3_128bits_digest(state);

	*ret = (struct op_id){ hash.low64, hash.high64 };
	return 0;
}
