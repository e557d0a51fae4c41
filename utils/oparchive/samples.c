#include "utils/oparchive/samples.h"

#include <sys/param.h>

#include "libdb/odb_slice.h"
#include "libop/base/cleanup.h"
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

/* Within a session, a file hides those that have some of its sequence numbers. */
static bool has_room(const struct shelf *shelf, const struct odb_entry *entry)
{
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
	if (profile_excerpt(copier->profile, slice->samples, &part))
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

void sample_copier_name_sessions(const struct sample_copier *copier, struct op_buffer *words)
{
	if (copier->shelves.count == 1 && !strcmp(copier->shelves.items[0].name, ODB_CURRENT))
		return;
	OP_FOR_EACH (shelf, &copier->shelves)
		op_buffer_printf(words, "%s%s", shelf == copier->shelves.items ? " session:" : ",",
				 shelf->name);
}
