/* Finds the sessions that a query names, and passes each to its reader. */
#include <fcntl.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "libdb/odb_session.h"
#include "libdb/odb_store.h"
#include "libdb/oprofile/listing.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "utils/profile/image_paths.h"
#include "utils/profile/oprofile_load.h"
#include "utils/profile/profile.h"
#include "utils/profile/taken.h"

/* Reading starts over when a roll-up replaces the very slices that are being read. */
enum { MOST_ATTEMPTS = 5 };

struct loader {
	struct profile *profile;
	const char *session_dir;
	struct op_warner warner;
	taken taken;
	size_t slices;
	/* Where the slice at hand is from. */
	struct profile_slice slice;
	struct op_buffer paths;
	/* Nothing is added in the pass that plans the steps. */
	bool is_planning;
	/* Of all slices, and of those in the range. */
	struct when_range all;
	struct when_range wanted;
	uint64_t longest_wanted;
	/* The directories of OProfile's sessions that were met. */
	OP_ARRAY(struct stat) of_oprofile;
};

static void loader_free(struct loader *loader)
{
	op_array_free(&loader->taken);
	op_array_free(&loader->of_oprofile);
	op_buffer_free(&loader->paths);
}

static void widen(struct when_range *range, const struct odb_info *info)
{
	range->since = range->until ? MIN(range->since, info->wall_start) : info->wall_start;
	range->until = MAX(range->until, MAX(info->wall_start, info->wall_end));
}

static void note_wanted(struct loader *loader, const struct odb_info *info)
{
	widen(&loader->wanted, info);
	loader->longest_wanted =
		MAX(loader->longest_wanted, MAX(info->end, info->start) - info->start);
}

static bool is_wanted(void *context, const struct odb_info *info, bool is_rollup)
{
	struct loader *loader = context;

	widen(&loader->all, info);
	if (!profile_wants_time(loader->profile, info))
		return false;
	if (is_rollup && profile_takes_totals(loader->profile))
		return true;
	note_wanted(loader, info);
	return !loader->is_planning;
}

static int take_slice(void *context, const struct odb_samples *samples)
{
	struct loader *loader = context;

	for (size_t i = 0; profile_takes_totals(loader->profile) && i < samples->moments.count;
	     i++) {
		struct odb_info moment = odb_moment_info(samples, i);

		if (profile_wants_time(loader->profile, &moment))
			note_wanted(loader, &moment);
	}
	if (loader->is_planning)
		return 0;

	int verdict = taken_add(&loader->taken, &samples->info);

	if (verdict == TAKEN_IN_PART)
		op_warn(&loader->warner,
			"skipping a roll-up from %s, of which another session has a part; choose "
			"one "
			"with session:",
			when_for_people(samples->info.wall_start).text);
	if (verdict != TAKEN_NOW)
		return MIN(verdict, 0);
	loader->slices++;
	loader->slice.is_first = !loader->slice.samples;
	loader->slice.samples = samples;

	const struct profile_tap *tap = &loader->profile->query.tap;
	int err = tap->take_slice ? tap->take_slice(tap->context, &loader->slice) : 0;

	return err ? err : profile_add(loader->profile, samples);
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

static bool is_known(const struct profile *profile, int images_fd)
{
	struct stat new;
	struct stat known;

	OP_FOR_EACH (fd, &profile->image_dirs)
		if (!fstat(images_fd, &new) && !fstat(*fd, &known) && op_is_same_file(&new, &known))
			return true;
	return false;
}

#define TIMELESS "OProfile's sessions do not say when a sample was taken"

static bool asks_about_time(const struct profile *profile)
{
	return profile_is_timed(profile) || profile->query.most_steps;
}

static int load_oprofile(struct loader *loader, const struct odb_session *session)
{
	struct stat status;

	if (!odb_oprofile_is_in(session->dir_fd) || fstat(session->dir_fd, &status))
		return 0;
	if (loader->is_planning && loader->profile->query.can_lack_steps &&
	    !profile_is_timed(loader->profile)) {
		loader->profile->query.most_steps = 0;
		return 0;
	}
	OP_FOR_EACH (known, &loader->of_oprofile)
		if (op_is_same_file(known, &status))
			return 0;
	if (!op_array_push(&loader->of_oprofile, status))
		return -ENOMEM;
	if (asks_about_time(loader->profile)) {
		if (spec_has(loader->profile->query.spec, SPEC_SESSION))
			op_warn(&loader->warner, "leaving out %s: " TIMELESS, session->path);
		return 0;
	}

	int added = oprofile_load(loader->profile, session);

	loader->slices += added > 0;
	return MIN(added, 0);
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

	if (images_fd >= 0 && !is_known(loader->profile, images_fd) &&
	    op_array_push(&loader->profile->image_dirs, images_fd))
		op_take_fd(&images_fd);

	/* What is damaged is told once, by the pass that reads it. */
	struct odb_session session = { fd, path,
				       loader->is_planning ? (struct op_warner){ 0 }
							   : loader->warner };
	struct op_buffer *sources = &loader->profile->sources;
	bool is_choosy = profile_is_timed(loader->profile) || loader->is_planning;
	size_t known = loader->slices;
	struct odb_reader reader = { is_choosy ? is_wanted : NULL, take_slice, loader,
				     profile_takes_totals(loader->profile) ? ODB_TOTALS_ONLY
									   : ODB_WHOLE,
				     .entry = &loader->slice.entry };

	loader->slice.session = path;

	int err = odb_session_read_some(&session, &reader);

	if (!err)
		err = load_oprofile(loader, &session);
	if (loader->slices > known)
		op_buffer_printf(sources, "%s%s", sources->size ? ", " : "", path);
	return err ? op_fail_system(error, err, "cannot read %s", path) : 0;
}

/* --save must not hide anything from a question about a time. */
static int load_all_sessions(struct loader *loader, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };
	struct dirent **entries = NULL;
	int err = 0;

	op_buffer_printf(&path, "%s/" ODB_SAMPLES_DIR, loader->session_dir);

	OP_AUTO(op_closep) int fd = open(op_buffer_text(&path), O_PATH | O_DIRECTORY | O_CLOEXEC);
	int count = scandir(op_buffer_text(&path), &entries, NULL, alphasort);
	struct stat status;

	if (count < 0)
		return explain_missing(op_errno(), loader->session_dir, ODB_CURRENT,
				       op_buffer_text(&path), error);
	for (int i = 0; i < count; i++) {
		const char *name = entries[i]->d_name;

		if (!err && name[0] != '.' && !fstatat(fd, name, &status, 0) &&
		    S_ISDIR(status.st_mode))
			err = load_session(loader, name, error);
		free(entries[i]);
	}
	free(entries);
	return err;
}

static int load_sessions(struct loader *loader, struct op_error *error)
{
	const struct spec *spec = loader->profile->query.spec;
	int err = 0;

	loader->paths.size = 0;
	if (!spec_has(spec, SPEC_SESSION))
		return profile_is_timed(loader->profile) ? load_all_sessions(loader, error)
							 : load_session(loader, ODB_CURRENT, error);
	OP_FOR_EACH (session, &spec->values[SPEC_SESSION])
		if (!err)
			err = load_session(loader, session->text, error);
	return err;
}

static int plan_steps(struct loader *loader, struct op_error *error)
{
	struct profile *profile = loader->profile;

	loader->is_planning = true;

	int err = load_sessions(loader, error);

	loader->is_planning = false;
	if (!err && profile->query.most_steps &&
	    steps_plan(&profile->steps, loader->wanted, loader->longest_wanted,
		       profile->query.most_steps))
		return op_fail_memory(error);
	return err;
}

static int load_once(struct profile *profile, const char *session_dir, struct op_warner warner,
		     struct op_error *error)
{
	OP_AUTO(loader_free)
	struct loader loader = { .profile = profile, .session_dir = session_dir, .warner = warner };
	int err = profile->query.most_steps ? plan_steps(&loader, error) : 0;

	if (!err)
		err = load_sessions(&loader, error);
	if (err)
		return err;
	if (!loader.paths.size)
		return op_fail(error, -ENODATA,
			       spec_has(profile->query.spec, SPEC_SESSION_EXCLUDE)
				       ? "session-exclude: leaves no session in %s"
				       : "there are no samples in %s",
			       session_dir);
	if (loader.all.until && !loader.wanted.until)
		return op_fail(error, -ENODATA,
			       "no samples are from that time; those in %s are from %s to %s",
			       session_dir, when_for_people(loader.all.since).text,
			       when_for_people(loader.all.until).text);
	if (!loader.slices && loader.of_oprofile.count && asks_about_time(profile))
		return op_fail(error, -ENODATA,
			       TIMELESS ", so --since, --until and --timeline do not work on them");
	if (!loader.slices)
		return op_fail(error, -ENODATA, "there are no samples that can be read in %s",
			       op_buffer_text(&loader.paths));
	err = profile_finish(profile, error);
	return !err && image_paths_search(profile, warner) ? op_fail_memory(error) : err;
}

int profile_load(struct profile *profile, const char *session_dir, struct op_warner warner,
		 struct op_error *error)
{
	int err = load_once(profile, session_dir, warner, error);

	for (int attempt = 1; err == -ESTALE && attempt < MOST_ATTEMPTS; attempt++) {
		struct profile_query query = profile->query;

		profile_free(profile);
		*profile = (struct profile){ .query = query };
		err = load_once(profile, session_dir, warner, error);
	}
	return err;
}
