/* The store's own small files, for those parts of libdb that read them. */
#pragma once

#include "libop/base/hash.h"

#define LOCK_FILE "lock"
#define IDENTITY_FILE ".store"
#define IDENTITY_MAGIC "OPSSTORE"
#define SETTINGS_FILE ".settings"
#define SETTINGS_MAGIC "OPSSETUP"

struct identity {
	struct op_id id;
	uint64_t hash_seed;
	uint64_t next_sequence;
};
