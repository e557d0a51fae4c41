#include "utils/profile/oprofile_load.h"

#include "libdb/oprofile/session.h"
#include "libop/base/cleanup.h"
#include "utils/profile/choice.h"

static int note_file(struct profile *profile, const struct odb_session *session,
		     const struct odb_samples *samples, const struct odb_oprofile_part *part)
{
	struct op_pool *strings = &profile->sum.names;
	struct oprofile_file file = {
		.session = op_pool_intern(strings, session->path),
		.path = op_pool_intern(strings, part->path),
		.image = op_pool_intern(strings, samples->images.items[part->image].name),
		.image_modified = part->image_modified,
		.written = part->written,
	};

	return file.session && file.path && file.image &&
			       op_array_push(&profile->oprofile_files, file)
		       ? 0
		       : -ENOMEM;
}

int oprofile_load(struct profile *profile, const struct odb_session *session)
{
	OP_AUTO(odb_oprofile_session_free)
	struct odb_oprofile_session read = { .orders_events_by_name =
						     profile->query.merges_unit_masks };
	const struct odb_samples *samples = &read.samples;
	OP_AUTO(choice_free) struct choice choice = { profile, samples, NULL, NULL };

	if (odb_oprofile_read(session, &read) || choice_make(&choice))
		return -ENOMEM;
	if (!read.parts.count)
		return 0;
	OP_FOR_EACH (part, &read.parts)
		if (choice_has_event(profile->query.spec, samples, part->counter) &&
		    choice_has(&choice, part->context, part->image) &&
		    note_file(profile, session, samples, part))
			return -ENOMEM;
	return profile_add(profile, samples) ? -ENOMEM : 1;
}
