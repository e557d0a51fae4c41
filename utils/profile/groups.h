/* The keys of --by, and the groups of samples that agree in them. */
#pragma once

#include "libop/base/map.h"
#include "utils/profile/names.h"

enum { GROUP_MAX_KEYS = 14 };

/** A number of ODB_NONE is none. */
struct group_value {
	const char *text;
	uint64_t number;
};

enum group_kind {
	/* Or a text that says why there is none. */
	GROUP_NUMBER,
	GROUP_NAME,
	/* A container's id, of which the start is enough for people. */
	GROUP_ID,
	/* The name of an image, or of a function, for which that of its image may stand. */
	GROUP_IMAGE,
	/* A file and maybe a line; or, with the number GROUP_NO_LINES, what has none. */
	GROUP_SOURCE,
};

#define GROUP_NO_LINES UINT64_MAX
/** The minor processes that a roll-up no longer tells apart. */
#define GROUP_FOLDED "[folded]"
#define GROUP_NONE "[none]"
#define GROUP_UNKNOWN "[unknown]"

/** What a key is asked about. */
struct group_sample {
	struct groups *groups;
	const struct odb_context *who;
	uint32_t node;
	/* The position of the key at hand. */
	size_t key;
};

/** Give @value a copy of @text. Returns 0 or -ENOMEM. */
int group_set_text(const struct group_sample *sample, const char *text, struct group_value *value);

struct group_key {
	const char *name;
	/* In JSON. */
	const char *member;
	/* Fills in what the key has of a value. Returns 0 or -ENOMEM. */
	int (*get)(const struct group_sample *sample, struct group_value *value);
	enum group_kind kind;
	/* The enum op_separate flag that it takes, and that flag's name. */
	unsigned separate;
	const char *separate_name;
	/* The enum profile_aspect that it takes, if any. */
	unsigned aspect;
	/* The enum odb_image_kind of the trait that it is about, or 0; and how to tell its value.
	 */
	uint32_t trait;
	void (*describe)(uint64_t value, struct op_buffer *out);
};

struct group_keys {
	const struct group_key *items[GROUP_MAX_KEYS];
	size_t count;
};

/** NULL if there is no such key. */
const struct group_key *group_key_named(const char *name);

/** Append the keys of a comma list. */
int group_keys_parse(struct group_keys *keys, const char *text, struct op_error *error);

bool group_keys_have(const struct group_keys *keys, const char *name);

/** That of the details which the keys ask about. */
enum odb_family group_keys_family(const struct group_keys *keys);

/** Fails, naming the setting, if @profile was recorded without one of the keys. */
int group_keys_check(const struct group_keys *keys, const struct profile *profile,
		     struct op_error *error);

/** Those of the keys that need no debug information. */
struct group_keys group_keys_without_source(const struct group_keys *keys);

/** A value for each key, in their order. Strings are the profile's, namer's or groups'. */
struct group {
	struct group_value values[GROUP_MAX_KEYS];
};

int group_compare(const struct group *a, const struct group *b);

/** Set the first three members and zero the rest. */
struct groups {
	struct group_keys keys;
	const struct profile *profile;
	struct namer *namer;
	OP_SET(struct group) all;
	struct op_pool strings;
	/* What has been worked out from each cgroup's path, by key. */
	struct op_map derived[GROUP_MAX_KEYS];
};

void groups_free(struct groups *groups);

/** Find or add the group of one of the profile's counts. Returns 0 or -ENOMEM. */
int groups_find(struct groups *groups, const struct odb_count *count, uint32_t *number);
