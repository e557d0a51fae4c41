#include "utils/oparchive/samples.h"

#include <fcntl.h>
#include <sys/param.h>

#include "libdb/odb_excerpt.h"
#include "libdb/odb_slice.h"
#include "libdb/odb_store_files.h"
#include "libdb/oprofile/session.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "utils/profile/choice.h"
#include "utils/profile/derived.h"
#include "utils/profile/path.h"

void sample_copier_free(struct sample_copier *copier)
{
	OP_FOR_EACH (shelf, &copier->shelves) {
		free(shelf->name);
		op_array_free(&shelf->entries);
	}
	op_array_free(&copier->shelves);
}

static struct shelf *shelf_named(struct sample_copier *copier, const char *name)
{
	OP_FOR_EACH (shelf, &copier->shelves)
		if (!strcmp(shelf->name, name))
			return shelf;
	if (!op_array_reserve(&copier->shelves, 1))
		return NULL;

	struct shelf *shelf = &copier->shelves.items[copier->shelves.count];

	*shelf = (struct shelf){ .name = strdup(name) };
	copier->shelves.count += shelf->name != NULL;
	return shelf->name ? shelf : NULL;
}

/* Within a session, a file hides those that have some of its sequence numbers. Without an @entry,
 * it is for one of OProfile's sessions, whose files all have the same names as another's. */
static bool has_room(const struct shelf *shelf, const struct odb_entry *entry)
{
	if (!entry)
		return !shelf->has_oprofile_files;
	if (entry->first > shelf->last_sequence)
		return true;
	OP_FOR_EACH (known, &shelf->entries)
		if (known->first <= entry->last && entry->first <= known->last)
			return false;
	return true;
}

/* A range of time is one session, whatever was saved meanwhile. Others keep their names, with a
 * number if two stores have used one. NULL if memory is short. */
static struct shelf *find_shelf(struct sample_copier *copier, const char *session,
				const struct odb_entry *entry)
{
	const struct profile *profile = copier->profile;
	OP_AUTO(op_freep) char *tidy = path_tidy(session);
	const char *name = tidy ? path_last(tidy) : "";

	if (!*name || *name == '.' ||
	    (profile_is_timed(profile) && !spec_has(profile->query.spec, SPEC_SESSION)))
		name = ODB_CURRENT;
	for (unsigned number = 1;; number++) {
		OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

		op_buffer_printf(&text, "%s", name);
		if (number > 1)
			op_buffer_printf(&text, ".%u", number);

		struct shelf *shelf =
			text.failed ? NULL : shelf_named(copier, op_buffer_text(&text));

		if (!shelf || has_room(shelf, entry))
			return shelf;
	}
}

static void list_sources(struct archive *archive, const struct profile_slice *slice)
{
	struct odb_entry entry = slice->entry;
	size_t count = odb_entry_is_sealed(&entry) ? 1 : slice->samples->counters.count;

	for (entry.counter = 0; entry.counter < count; entry.counter++) {
		OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };

		op_buffer_printf(&path, "%s/%s", slice->session, odb_entry_name(&entry).text);
		archive_list(archive, op_buffer_text(&path));
	}
}

static bool is_chosen(void *choice, uint32_t context, uint32_t image)
{
	return choice_has(choice, context, image);
}

static int take_chosen(const struct profile *profile, const struct odb_samples *samples,
		       struct odb_samples *part)
{
	const struct spec *spec = profile->query.spec;
	OP_AUTO(choice_free) struct choice choice = { profile, .samples = samples };
	struct odb_choice wanted = { .wants = is_chosen, .context = &choice };

	if (choice_make(&choice))
		return -ENOMEM;
	for (size_t i = 0; i < samples->counters.count && i < ODB_MAX_COUNTERS; i++) {
		const struct odb_counter *counter = &samples->counters.items[i];

		/* Derived events are among the details of another. */
		wanted.counters[i] =
			choice_has_event(spec, samples, i) ||
			(derived_are_wanted(spec) && counter->counts[ODB_DETAILS].count);
	}
	return odb_excerpt(part, samples, &wanted);
}

int sample_copier_add(struct sample_copier *copier, const struct profile_slice *slice)
{
	OP_AUTO(odb_samples_free) struct odb_samples part = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer home = { 0 };
	struct odb_entry entry = slice->entry;

	if (slice->is_first) {
		sample_copier_free(copier);
		archive_restart(copier->archive);
	}
	if (take_chosen(copier->profile, slice->samples, &part))
		return -ENOMEM;
	/* One without samples stays, since rates count the time that it covers. */
	if (!part.counters.count)
		return 0;
	if (!odb_entry_is_sealed(&entry))
		entry.kind = ODB_ENTRY_SLICE;

	struct shelf *shelf = find_shelf(copier, slice->session, &entry);

	if (!shelf || !op_array_push(&shelf->entries, entry) || odb_slice_encode(&part, &file))
		return -ENOMEM;
	shelf->last_sequence = MAX(shelf->last_sequence, entry.last);
	op_buffer_printf(&home, ARCHIVE_SAMPLES "/%s/%s", shelf->name, odb_entry_name(&entry).text);
	list_sources(copier->archive, slice);
	if (!archive_add(copier->archive,
			 &(struct op_companion){ .bytes = op_cursor_over(file.data, file.size),
						 .homes = { op_buffer_text(&home) } }))
		return home.failed ? -ENOMEM : -ENAMETOOLONG;
	return copier->archive->failure;
}

/* Copy @path, which counts from one of OProfile's sessions, to @home. */
static int copy_from(struct archive *archive, const char *session, const char *path,
		     const char *home)
{
	OP_AUTO(op_buffer_free) struct op_buffer source = { 0 };

	op_buffer_printf(&source, "%s/%s", session, path);

	OP_AUTO(op_closep) int fd = op_open_regular(AT_FDCWD, op_buffer_text(&source));
	OP_AUTO(op_freep)
	char *real = *path == '.' ? realpath(op_buffer_text(&source), NULL) : NULL;

	if (fd < 0)
		return source.failed ? -ENOMEM : fd;
	archive_list(archive, real ? real : op_buffer_text(&source));
	return archive_copy(archive, fd, home, NULL);
}

static int copy_to_shelf(struct archive *archive, const char *session, const char *path,
			 const struct shelf *shelf, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer home = { 0 };

	op_buffer_printf(&home, ARCHIVE_SAMPLES "/%s/%s", shelf->name, path);

	int err = copy_from(archive, session, path, op_buffer_text(&home));

	return err ? op_fail_system(error, err, "cannot archive %s/%s", session, path) : 0;
}

/* What lies around the session, if it is there. */
static void copy_surroundings(struct archive *archive, const struct odb_session *session)
{
	if (copy_from(archive, session->path, "../../abi", OP_SERVICE_SESSION_DIR "/abi") ==
	    -EEXIST)
		op_warn(&session->warner,
			"%s is from another kind of machine than the archive's abi says; archive "
			"it "
			"apart",
			session->path);
	copy_from(archive, session->path, "../operf.log", ARCHIVE_SAMPLES "/operf.log");
	/* Our own daemon's log has this name too, and tells of other programs. */
	if (faccessat(session->dir_fd, "../" IDENTITY_FILE, F_OK, 0) < 0)
		copy_from(archive, session->path, "../" ODB_LOG_FILE,
			  ARCHIVE_SAMPLES "/" ODB_LOG_FILE);
}

/* Its losses, and the JIT symbols that the samples need. */
static int copy_annexes(const struct sample_copier *copier, const struct odb_session *session,
			const struct shelf *shelf, struct op_error *error)
{
	OP_AUTO(odb_oprofile_listing_free) struct odb_oprofile_listing stats = { 0 };
	size_t length = strlen(session->path);
	int err = odb_oprofile_list(session, "stats", &stats) ? op_fail_memory(error) : 0;

	OP_FOR_EACH (path, &stats.paths)
		if (!err && copy_to_shelf(copier->archive, session->path, *path, shelf, error))
			op_warn(&session->warner, "%s", error->message);
	OP_FOR_EACH (image, &copier->profile->sum.images)
		if (!err && odb_oprofile_is_jit_file(image) &&
		    !strncmp(image->name, session->path, length) &&
		    !strncmp(image->name + length, "/{", 2) &&
		    copy_to_shelf(copier->archive, session->path, image->name + length + 1, shelf,
				  error))
			op_warn(&session->warner, "%s", error->message);
	return err;
}

static int copy_oprofile_session(struct sample_copier *copier, const char *path,
				 struct op_warner warner, struct op_error *error)
{
	OP_AUTO(op_closep) int fd = open(path, O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0)
		return op_fail_system(error, op_errno(), "cannot open %s", path);

	struct odb_session session = { fd, path, warner };
	struct shelf *shelf = find_shelf(copier, path, NULL);
	int err = 0;

	if (!shelf)
		return op_fail_memory(error);
	shelf->has_oprofile_files = true;
	OP_FOR_EACH (file, &copier->profile->oprofile_files)
		if (!err && file->session == path)
			err = copy_to_shelf(copier->archive, path, file->path, shelf, error);
	copy_surroundings(copier->archive, &session);
	return err ? err : copy_annexes(copier, &session, shelf, error);
}

int sample_copier_add_oprofile(struct sample_copier *copier, struct op_warner warner,
			       struct op_error *error)
{
	const char *last = NULL;
	int err = 0;

	OP_FOR_EACH (file, &copier->profile->oprofile_files) {
		if (!err && file->session != last)
			err = copy_oprofile_session(copier, file->session, warner, error);
		last = file->session;
	}
	return err;
}

void sample_copier_name_sessions(const struct sample_copier *copier, struct op_buffer *words)
{
	if (copier->shelves.count == 1 && !strcmp(copier->shelves.items[0].name, ODB_CURRENT))
		return;
	OP_FOR_EACH (shelf, &copier->shelves)
		op_buffer_printf(words, "%s%s", shelf == copier->shelves.items ? " session:" : ",",
				 shelf->name);
}
