#include <fcntl.h>
#include <limits.h>
#include <sys/stat.h>

#include "libdb/odb_audit.h"
#include "libdb/odb_file.h"
#include "libdb/odb_heirloom.h"
#include "libdb/odb_store.h"
#include "libdb/odb_store_files.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

void odb_audit_tell(struct odb_audit *audit, const char *directory, const char *name,
		    struct odb_flaw flaw)
{
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "%s%s%s", directory, name ? "/" : "", name ? name : "");
	flaw.path = path;
	audit->verdict->flaws[flaw.severity]++;
	audit->verifier->take(audit->verifier->context, &flaw);
}

void odb_audit_tell_error(struct odb_audit *audit, const char *directory, const char *name, int err,
			  struct odb_flaw flaw)
{
	flaw.severity = ODB_DAMAGE;
	if (err == -EIO)
		flaw.remedy = "check the disk";
	else if (err != -EBADMSG && err != -EFBIG)
		flaw = (struct odb_flaw){ ODB_UNCHECKED, .what = flaw.what,
					  .remedy = err == -EACCES ? "verify as the store's owner"
								   : NULL };
	odb_audit_tell(audit, directory, name, flaw);
}

bool odb_audit_has_gone(int dir_fd, const char *name, int *err, struct op_error *error)
{
	struct stat status;

	if (*err != -ENOENT && *err != -ELOOP)
		return false;
	if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) || !S_ISLNK(status.st_mode))
		return true;
	*err = op_fail(error, -EBADMSG, "it is a link that leads nowhere");
	return false;
}

void odb_audit_stray(struct odb_audit *audit, const char *directory, const char *name)
{
	bool is_scratch = !strncmp(name, OP_SCRATCH_PREFIX, strlen(OP_SCRATCH_PREFIX));

	if (!strcmp(name, ".") || !strcmp(name, "..") || (is_scratch && audit->is_recording))
		return;
	odb_audit_tell(audit, directory, name,
		       (struct odb_flaw){
			       .what = is_scratch ? "it was being written when a recorder died"
						  : "it has no name of Opsight's, and is not read",
			       .remedy = is_scratch ? "none is needed; it can be removed" : NULL });
}

static const struct small_file {
	const char *name;
	const char *magic;
	size_t least_size;
	const char *cost;
	const char *remedy;
} identity_file = { IDENTITY_FILE, IDENTITY_MAGIC, sizeof(struct identity),
		    "no samples; the next start gives the store a new identity, and copies "
		    "programs anew",
		    "restart the recorder" },
  settings_file = { SETTINGS_FILE, SETTINGS_MAGIC, 0,
		    "opcontrol starts no daemon with the remembered settings",
		    "remove it, and give the settings again" };

/* Either may be absent. Returns 0 if it is there and sound. */
static int check_small_file(struct odb_audit *audit, int samples_fd, const struct small_file *file,
			    struct op_buffer *bytes)
{
	struct op_error error;
	int err = odb_file_load_bytes(samples_fd, file->name, file->magic, bytes, &error);

	if (err == -ENOMEM || odb_audit_has_gone(samples_fd, file->name, &err, &error))
		return err;
	if (!err && bytes->size < file->least_size)
		err = op_fail(&error, -EBADMSG, "it is damaged");
	audit->verdict->files++;
	if (err)
		odb_audit_tell_error(audit, ODB_SAMPLES_DIR, file->name, err,
				     (struct odb_flaw){ .what = error.message,
							.cost = file->cost,
							.remedy = file->remedy });
	return err;
}

static int check_small_files(struct odb_audit *audit, int samples_fd)
{
	OP_AUTO(op_buffer_free) struct op_buffer bytes = { 0 };
	int err = check_small_file(audit, samples_fd, &identity_file, &bytes);

	audit->has_seed = !err;
	if (!err)
		audit->hash_seed = ((const struct identity *)bytes.data)->hash_seed;
	if (err != -ENOMEM)
		err = check_small_file(audit, samples_fd, &settings_file, &bytes);
	return err == -ENOMEM ? err : 0;
}

static int check_if_session(struct odb_audit *audit, int samples_fd, const char *name)
{
	char path[sizeof(ODB_SAMPLES_DIR "/") + NAME_MAX];
	OP_AUTO(op_closep) int fd = openat(samples_fd, name, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int err = fd < 0 ? op_errno() : 0;

	if (err == -ENOTDIR || err == -ENOENT)
		return 0;
	snprintf(path, sizeof(path), ODB_SAMPLES_DIR "/%s", name);
	if (odb_is_heirloom(samples_fd, name)) {
		odb_audit_tell(
			audit, path, NULL,
			(struct odb_flaw){ .what = "it is OProfile's, and has no checksums; "
						   "reports name the files that are damaged" });
		return 0;
	}
	audit->verdict->sessions++;
	if (!err)
		return odb_audit_session(audit, fd, path);
	odb_audit_tell_error(audit, path, NULL, err, (struct odb_flaw){ .what = strerror(-err) });
	return 0;
}

static int check_sessions(struct odb_audit *audit, int samples_fd)
{
	struct dirent **entries = NULL;
	int count = scandirat(samples_fd, ".", &entries, NULL, alphasort);
	int err = count < 0 ? op_errno() : 0;

	for (int i = 0; i < count; i++) {
		if (!err && entries[i]->d_name[0] != '.')
			err = check_if_session(audit, samples_fd, entries[i]->d_name);
		free(entries[i]);
	}
	free(entries);
	return err;
}

static void audit_free(struct odb_audit *audit)
{
	odb_ids_free(&audit->ids);
	op_array_free(&audit->needs);
	op_pool_free(&audit->names);
}

int odb_verify(const char *path, const struct odb_verifier *verifier, struct odb_verdict *verdict,
	       struct op_error *error)
{
	OP_AUTO(audit_free) struct odb_audit audit = { verifier, .verdict = verdict };
	OP_AUTO(op_closep) int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO(op_closep)
	int samples_fd =
		fd < 0 ? fd : openat(fd, ODB_SAMPLES_DIR, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int err = samples_fd < 0 ? op_errno() : 0;

	if (err == -ENOENT)
		return op_fail(error, err, "there is no store in %s", path);
	if (!err) {
		audit.is_recording = odb_lock_holder_lives(fd) > 0;
		err = check_small_files(&audit, samples_fd);
	}
	if (!err)
		err = check_sessions(&audit, samples_fd);
	if (!err)
		err = odb_audit_images(&audit, fd);
	return err ? op_fail_system(error, err, "cannot verify %s", path) : 0;
}
