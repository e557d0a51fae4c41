#include "libdb/odb_fence.h"

#include <fcntl.h>
#include <fnmatch.h>
#include <limits.h>
#include <linux/openat2.h>
#include <string.h>
#include <sys/stat.h>

#include "libdb/odb_file.h"
#include "libdb/odb_model.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

/* As a scratch file, a dead recorder's claim goes at the next start. */
#define CLAIM_PREFIX OP_SCRATCH_PREFIX "claim-"
#define FENCE_SUFFIX ".fence"
#define FENCE_MAGIC "OPSFENCE"

enum { MOST_NAMES = 64 };

struct fence_file {
	char magic[ODB_MAGIC_SIZE];
	uint32_t version;
	uint32_t features;
	uint64_t fences[ODB_FENCES_PER_FOLLOWER];
};

/* No link or mount leads elsewhere, and neither a FIFO nor a lease makes it wait. */
static int open_untrusted(int dir_fd, const char *name, int flags)
{
	return op_open_resolving(dir_fd, name, O_RDONLY | O_NONBLOCK | O_NOCTTY | flags,
				 RESOLVE_NO_SYMLINKS | RESOLVE_NO_XDEV);
}

static void read_fence_file(struct odb_claim *claim, int followers_fd, const char *name)
{
	OP_AUTO(op_closep) int fd = open_untrusted(followers_fd, name, 0);
	struct fence_file file;
	struct op_cursor start = op_cursor_over(&file, sizeof(file));
	struct op_error ignored;
	struct stat status;

	if (fd < 0 || fstat(fd, &status) || !S_ISREG(status.st_mode) ||
	    read(fd, &file, sizeof(file)) != sizeof(file) ||
	    odb_file_check_start(&start, FENCE_MAGIC, &ignored))
		return;
	memcpy(claim->fences + claim->fence_count, file.fences, sizeof(file.fences));
	claim->fence_count += ODB_FENCES_PER_FOLLOWER;
}

static void read_fences(struct odb_claim *claim, int samples_fd)
{
	OP_AUTO(op_closep) int fd = open_untrusted(samples_fd, ODB_FOLLOWERS_DIR, O_DIRECTORY);
	OP_AUTO(op_closedirp) DIR *dir = fd < 0 ? NULL : op_list_directory(fd, ".");
	const struct dirent *file;

	for (int seen = 0; dir && seen < MOST_NAMES &&
			   claim->fence_count < OP_COUNT_OF(claim->fences) && (file = readdir(dir));
	     seen++)
		if (!fnmatch("*" FENCE_SUFFIX, file->d_name, FNM_PERIOD))
			read_fence_file(claim, fd, file->d_name);
}

int odb_claim_take(struct odb_claim *claim, int samples_fd, uint64_t first, uint64_t last)
{
	snprintf(claim->name, sizeof(claim->name), CLAIM_PREFIX "%s",
		 odb_slice_name(first, last).text);

	OP_AUTO(op_closep)
	int fd = openat(claim->dir_fd, claim->name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC,
			OP_FILE_MODE);

	if (fd < 0)
		return op_errno();
	claim->fence_count = 0;
	read_fences(claim, samples_fd);
	return 0;
}

void odb_claim_release(struct odb_claim *claim)
{
	if (claim->name[0])
		unlinkat(claim->dir_fd, claim->name, 0);
	claim->name[0] = '\0';
}

bool odb_claim_allows(const struct odb_claim *claim, uint64_t first, uint64_t last)
{
	for (size_t i = 0; i < claim->fence_count; i++)
		if (first <= claim->fences[i] && claim->fences[i] < last)
			return false;
	return true;
}

int odb_fences_set(int followers_fd, const char *name,
		   const uint64_t fences[ODB_FENCES_PER_FOLLOWER])
{
	struct fence_file file = { .version = ODB_FORMAT_VERSION };
	char file_name[NAME_MAX];

	memcpy(file.magic, FENCE_MAGIC, sizeof(file.magic));
	memcpy(file.fences, fences, sizeof(file.fences));
	snprintf(file_name, sizeof(file_name), "%s" FENCE_SUFFIX, name);
	return op_publish(followers_fd, file_name, &file, sizeof(file));
}

int odb_fence_avoid_claims(int dir_fd, uint64_t *fence)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(dir_fd, ".");
	struct odb_entry claimed;

	if (!dir)
		return op_errno();
	for (const struct dirent *file; (errno = 0, file = readdir(dir));)
		if (!strncmp(file->d_name, CLAIM_PREFIX, strlen(CLAIM_PREFIX)) &&
		    odb_entry_parse(file->d_name + strlen(CLAIM_PREFIX), &claimed) &&
		    claimed.first <= *fence && *fence < claimed.last)
			*fence = claimed.last;
	return -errno;
}
