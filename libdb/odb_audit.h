/* What the parts of odb_verify() share. Their functions return 0 or -ENOMEM. */
#pragma once

#include "libdb/odb_images.h"
#include "libdb/odb_verify.h"

/** What samples say of an id in images/. */
struct odb_need {
	/* With its name in the audit's pool. */
	struct odb_image image;
	/* Sealed samples are in its code, so its files have had the time to come. */
	bool is_due;
	bool is_found;
};

struct odb_audit {
	const struct odb_verifier *verifier;
	struct odb_verdict *verdict;
	/* A recorder seems to be at work, so what is half done is not worth a note. */
	bool is_recording;
	/* From the store's identity, if that is sound. */
	bool has_seed;
	uint64_t hash_seed;
	odb_ids ids;
	/* By id. */
	OP_ARRAY(struct odb_need) needs;
	struct op_pool names;
};

/** Report @flaw in the file @name of @directory, or with a NULL name in the directory itself. */
void odb_audit_tell(struct odb_audit *audit, const char *directory, const char *name,
		    struct odb_flaw flaw);

/** The same for a file whose reading returned @err, with the cost and remedy of damage in @flaw. */
void odb_audit_tell_error(struct odb_audit *audit, const char *directory, const char *name, int err,
			  struct odb_flaw flaw);

/** Whether a file that could not be opened was only removed meanwhile. If it is a link that leads
 *  nowhere, *@err becomes damage. */
bool odb_audit_has_gone(int dir_fd, const char *name, int *err, struct op_error *error);

/** Note a file in a session or in images/ that has none of the names that belong there. */
void odb_audit_stray(struct odb_audit *audit, const char *directory, const char *name);

int odb_audit_session(struct odb_audit *audit, int dir_fd, const char *path);

int odb_audit_add_needs(struct odb_audit *audit, const struct odb_samples *samples, bool is_sealed);

/** After all sessions. */
int odb_audit_images(struct odb_audit *audit, int store_fd);
