/* Checks every file of a store. It takes no lock, changes nothing, and may race a recorder. */
#pragma once

#include <stdbool.h>

#include "libop/base/error.h"
#include "libop/base/hash.h"

enum odb_severity {
	/* What the design allows for, such as the leftovers of a crash. */
	ODB_NOTE,
	/* Out of this user's reach, or of a newer format. */
	ODB_UNCHECKED,
	ODB_DAMAGE,
	ODB_SEVERITIES,
};

struct odb_flaw {
	enum odb_severity severity;
	/* From the session directory. */
	const char *path;
	const char *what;
	/* These two may be NULL. */
	const char *cost;
	const char *remedy;
	/* Of the samples concerned; 0 if that is not known. */
	uint64_t wall_start;
	uint64_t wall_end;
};

struct odb_verifier {
	/* Borrows each flaw as it is found. */
	void (*take)(void *context, const struct odb_flaw *flaw);
	void *context;
	/* What gave copies their ids: op_file_identity(). */
	int (*identify)(int fd, uint64_t seed, struct op_id *ret);
};

struct odb_verdict {
	uint64_t sessions;
	uint64_t files;
	/* In the sound files that reports read. */
	uint64_t samples;
	uint64_t flaws[ODB_SEVERITIES];
};

/** Fill the zeroed @verdict. Fails only if there is no store to check, or memory is short. */
int odb_verify(const char *path, const struct odb_verifier *verifier, struct odb_verdict *verdict,
	       struct op_error *error);
