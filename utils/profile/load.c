/* The reader for Opsight's own sessions. */
#include <fcntl.h>
#include <string.h>

#include "libdb/odb_session.h"
#include "libdb/odb_store.h"
#include "libop/base/cleanup.h"
#include "utils/profile/profile.h"

struct slice_key {
	struct op_id store;
	uint64_t sequence;
	uint64_t start;
};

struct loader {
	struct profile *profile;
	const char *session_dir;
	struct op_warner warner;
	/* A session may be named twice, by another path or as a copy. */
	OP_SET(struct slice_key) seen;
	struct op_buffer paths;
};

static void loader_free(struct loader *loader)
{
	op_set_free(&loader->seen);
	op_buffer_free(&loader->paths);
}

static int take_slice(void *context, const struct odb_samples *samples)
{
	struct loader *loader = context;
	struct slice_key key = { samples->info.store, samples->info.first_sequence,
				 samples->info.start };
	size_t known = loader->seen.count;
	uint32_t number;

	if (op_set_intern(&loader->seen, &key, &number))
		return -ENOMEM;
	return number < known ? 0 : profile_add(loader->profile, samples);
}

static int explain_missing(int code, const char *session_dir, const char *name, const char *path,
			   struct op_error *error)
{
	if (code == -EACCES)
		return op_fail(error, code,
			       "no permission to read %s; a session is private to the user who "
			       "recorded it",
			       path);
	if (code == -ENOENT && strcmp(name, ODB_CURRENT) != 0)
		return op_fail(error, code, "there is no session '%s' in %s", name, session_dir);
	if (code == -ENOENT)
		return op_fail(error, code,
			       "there are no samples in %s; record some with operf or opcontrol "
			       "--start, or give --session-dir or session:NAME",
			       session_dir);
	return op_fail_system(error, code, "cannot open %s", path);
}

static int load_session(struct loader *loader, const char *name, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	if (spec_names(loader->profile->query.spec, SPEC_SESSION_EXCLUDE, name))
		return 0;
	if (name[0] != '/' && name[0] != '.')
		op_buffer_printf(&text, "%s/" ODB_SAMPLES_DIR "/", loader->session_dir);
	op_buffer_printf(&text, "%s", name);

	const char *path = op_buffer_text(&text);
	OP_AUTO(op_closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return explain_missing(op_errno(), loader->session_dir, name, path, error);
	op_buffer_printf(&loader->paths, "%s%s", loader->paths.size ? ", " : "", path);

	/* Without it only the kernel goes unnamed, which the report then explains. */
	OP_AUTO(op_closep)
	int images_fd = openat(fd, "../../" ODB_IMAGES_DIR, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (images_fd >= 0 && op_array_push(&loader->profile->image_dirs, images_fd))
		op_take_fd(&images_fd);

	int err = odb_session_read(&(struct odb_session){ fd, path, loader->warner }, take_slice,
				   loader);

	return err ? op_fail_system(error, err, "cannot read %s", path) : 0;
}

int profile_load(struct profile *profile, const char *session_dir, struct op_warner warner,
		 struct op_error *error)
{
	OP_AUTO(loader_free)
	struct loader loader = { .profile = profile, .session_dir = session_dir, .warner = warner };
	const struct spec *spec = profile->query.spec;
	int err = spec_has(spec, SPEC_SESSION) ? 0 : load_session(&loader, ODB_CURRENT, error);

	OP_FOR_EACH (session, &spec->values[SPEC_SESSION])
		if (!err)
			err = load_session(&loader, session->text, error);
	if (err)
		return err;
	if (!loader.paths.size)
		return op_fail(error, -ENODATA, "session-exclude: leaves no session");
	if (!loader.seen.count)
		return op_fail(error, -ENODATA, "there are no samples that can be read in %s",
			       op_buffer_text(&loader.paths));
	return profile_finish(profile, error);
}
