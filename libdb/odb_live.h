/* The layout of a live table, shared by its writer and its reader; see docs/format.md.
 *
 * After the header comes a log of records. A record refers only to earlier ones, by position, and
 * never moves, so every prefix of the log is a valid table. The writer completes a record and then
 * raises header.used with a release store; after that only counts and image ids change. */
#pragma once

#include "libdb/odb_calls.h"
#include "libdb/odb_file.h"
#include "libdb/odb_model.h"
#include "libdb/odb_stats.h"

#define ODB_LIVE_MAGIC "OPSTABLE"

enum {
	/* Positions and sizes count these. */
	ODB_UNIT = 16,
	ODB_FIRST_RECORD = 1024 / ODB_UNIT,
};

struct odb_live_header {
	char magic[ODB_MAGIC_SIZE];
	uint32_t version;
	uint32_t required_features;
	/* Of info and event, which never change. */
	uint64_t checksum;
	struct odb_info info;
	struct odb_event event;
	/* The position after the last complete record. */
	uint64_t used;
	uint64_t end;
	struct odb_stats stats;
};

enum odb_live_type {
	ODB_LIVE_COUNT = 1,
	ODB_LIVE_NODE,
	/* From here on a record's value is its size, so a reader can skip types it does not know.
	 */
	ODB_LIVE_IMAGE,
	ODB_LIVE_PLACE,
	ODB_LIVE_LABELS,
	ODB_LIVE_CALLS,
	ODB_LIVE_DETAIL,
};

/** Every record starts with a type in the top byte and a value below it. */
static inline uint32_t odb_live_head(enum odb_live_type type, uint32_t value)
{
	return (uint32_t)type << 24 | value;
}

static inline uint32_t odb_live_type(uint32_t head)
{
	return head >> 24;
}

static inline uint32_t odb_live_value(uint32_t head)
{
	return head & 0xffffff;
}

/** A caller's frame, whose value is its image. */
struct odb_live_node {
	uint32_t head;
	/* 0 for none. */
	uint32_t caller;
	uint64_t offset;
};

/** The innermost frame with its counts; the value is a place. A flat sample touches only this. */
struct odb_live_count {
	struct odb_live_node key;
	uint64_t samples;
	uint64_t weight;
};

struct odb_live_image {
	uint32_t head;
	/* Set with a release store once the id is written. */
	uint32_t has_id;
	struct op_id id;
	uint64_t hash_seed;
	uint64_t start;
	uint64_t size;
	uint32_t kind;
	uint32_t tgid;
	char name[];
};

/** A context and an image: where one sfile's samples go. */
struct odb_live_place {
	uint32_t head;
	uint32_t image;
	struct odb_context context;
};

struct odb_live_labels {
	uint32_t head;
	/* The cgroup and the command line, each with a NUL. */
	char texts[];
};

/** The calls of one path and bucket. They stand for their count too. */
struct odb_live_calls {
	uint32_t head;
	uint32_t place;
	uint32_t node;
	uint32_t bucket;
	struct odb_call_cost cost;
};

struct odb_live_detail {
	uint32_t head;
	uint32_t place;
	uint32_t node;
	uint32_t unused;
	uint64_t samples;
	uint64_t weight;
};

_Static_assert(sizeof(struct odb_live_detail) == 32, "stored as it is");
_Static_assert(sizeof(struct odb_live_calls) == 64, "stored as it is");
_Static_assert(sizeof(struct odb_live_header) == 608, "stored as it is");
_Static_assert(sizeof(struct odb_live_node) == ODB_UNIT, "stored as it is");
_Static_assert(sizeof(struct odb_live_count) == 32, "stored as it is");
_Static_assert(sizeof(struct odb_live_image) == 56, "stored as it is");
_Static_assert(sizeof(struct odb_live_place) == 56, "stored as it is");

uint64_t odb_live_checksum(const struct odb_live_header *header);
