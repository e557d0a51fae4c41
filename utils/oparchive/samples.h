/* Puts the chosen samples into an archive's sessions. */
#pragma once

#include "utils/oparchive/archive.h"
#include "utils/profile/profile.h"

/** One of the archive's sessions. */
struct shelf {
	char *name;
	OP_ARRAY(struct odb_entry) entries;
	uint64_t last_sequence;
	bool has_oprofile_files;
};

/** Set the first two members and zero the rest. */
struct sample_copier {
	struct archive *archive;
	const struct profile *profile;
	OP_ARRAY(struct shelf) shelves;
};

void sample_copier_free(struct sample_copier *copier);

/** Add the chosen part of a slice. Returns 0, -ENOMEM or the archive's failure. */
int sample_copier_add(struct sample_copier *copier, const struct profile_slice *slice);

/** Add the files of OProfile's sessions that the loaded profile is from, as they are. */
int sample_copier_add_oprofile(struct sample_copier *copier, struct op_warner warner,
			       struct op_error *error);

/** Append the words by which a report chooses all the sessions, after a space; or nothing. */
void sample_copier_name_sessions(const struct sample_copier *copier, struct op_buffer *words);
