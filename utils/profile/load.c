/* The reader for Opsight's own sessions. */
#include <fcntl.h>
#include <string.h>

#include "libdb/odb_session.h"
#include "libdb/odb_store.h"
#include "libop/base/cleanup.h"
#include "utils/profile/profile.h"

static int take_slice(void *profile, const struct odb_samples *samples)
{
	return profile_add(profile, samples);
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

static int load_session(struct profile *profile, const char *session_dir, const char *name,
			struct op_warner warner, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	if (name[0] != '/' && name[0] != '.')
		op_buffer_printf(&text, "%s/" ODB_SAMPLES_DIR "/", session_dir);
	op_buffer_printf(&text, "%s", name);

	const char *path = op_buffer_text(&text);
	OP_AUTO(op_closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return explain_missing(op_errno(), session_dir, name, path, error);

	/* Without it only the kernel goes unnamed, which the report then explains. */
	OP_AUTO(op_closep)
	int images_fd = openat(fd, "../../" ODB_IMAGES_DIR, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (images_fd >= 0 && op_array_push(&profile->image_dirs, images_fd))
		op_take_fd(&images_fd);

	int err = odb_session_read(&(struct odb_session){ fd, path, warner }, take_slice, profile);

	return err ? op_fail_system(error, err, "cannot read %s", path) : 0;
}

static bool is_repeated(const struct spec *spec, const struct spec_value *session)
{
	for (const struct spec_value *earlier = spec->values[SPEC_SESSION].items; earlier < session;
	     earlier++)
		if (earlier->text == session->text)
			return true;
	return false;
}

int profile_load(struct profile *profile, const char *session_dir, struct op_warner warner,
		 struct op_error *error)
{
	const struct spec *spec = profile->query.spec;
	int err = 0;

	if (!spec_has(spec, SPEC_SESSION) && !spec_names(spec, SPEC_SESSION_EXCLUDE, ODB_CURRENT))
		err = load_session(profile, session_dir, ODB_CURRENT, warner, error);
	OP_FOR_EACH (session, &spec->values[SPEC_SESSION])
		if (!err && !is_repeated(spec, session) &&
		    !spec_names(spec, SPEC_SESSION_EXCLUDE, session->text))
			err = load_session(profile, session_dir, session->text, warner, error);
	if (!err && !profile->slices_seen)
		return op_fail(error, -ENODATA, "the session in %s has no samples that can be read",
			       session_dir);
	return err ? err : profile_finish(profile, error);
}
