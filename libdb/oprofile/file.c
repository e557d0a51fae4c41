#include "libdb/oprofile/file.h"

#include <inttypes.h>
#include <sys/param.h>

#define MAGIC "DAE\n"

enum { MAGIC_SIZE = sizeof(MAGIC) - 1, SMALLEST_TABLE = 128 };

static uint64_t size_of(const struct odb_oprofile_abi *abi, uint64_t capacity)
{
	return abi->header_size + abi->description_size +
	       capacity * (abi->node_size + abi->bucket_size);
}

static int parse_table(struct op_cursor bytes, struct odb_oprofile_file *file,
		       struct op_error *error)
{
	const struct odb_oprofile_abi *abi = &file->abi;
	const uint8_t *description = bytes.next + abi->header_size;
	uint64_t capacity = odb_oprofile_get(abi, description, ODB_OPROFILE_CAPACITY);
	uint64_t used = odb_oprofile_get(abi, description, ODB_OPROFILE_USED);

	if (!capacity || capacity > UINT32_MAX || !powerof2(capacity) || !used || used > capacity)
		return op_fail(error, -EBADMSG,
			       "its table is damaged, or of another kind of machine; that needs "
			       "the session's file abi");
	if (size_of(abi, capacity) != bytes.left)
		return op_fail(error, -EBADMSG, "it is %s: it has %zu bytes in place of %" PRIu64,
			       bytes.left < size_of(abi, capacity) ? "cut short" : "damaged",
			       bytes.left, size_of(abi, capacity));
	/* The first node is never used. */
	file->nodes = description + abi->description_size + abi->node_size;
	file->count = used - 1;
	return 0;
}

int odb_oprofile_file_parse(struct op_cursor bytes, const struct odb_oprofile_abi *abi,
			    struct odb_oprofile_file *ret, struct op_error *error)
{
	struct odb_oprofile_file file = {
		.abi = abi ? *abi : odb_oprofile_local_abi(ODB_OPROFILE_NEWEST)
	};

	if (bytes.left >= MAGIC_SIZE && memcmp(bytes.next, MAGIC, MAGIC_SIZE) != 0)
		return op_fail(error, -EBADMSG, "it is no sample file of OProfile's");
	if (bytes.left < MAX(size_of(&file.abi, 1), MAGIC_SIZE))
		return op_fail(error, -EBADMSG, "it is cut short: it has %zu bytes", bytes.left);

	uint64_t version = odb_oprofile_get(&file.abi, bytes.next, ODB_OPROFILE_VERSION);

	if (version < ODB_OPROFILE_OLDEST || version > ODB_OPROFILE_NEWEST)
		return op_fail(error, -EPROTONOSUPPORT,
			       "its version reads 0x%" PRIx64 ", not 0x%x to 0x%x%s", version,
			       ODB_OPROFILE_OLDEST, ODB_OPROFILE_NEWEST,
			       version & 0xffffff ? ""
						  : "; the other byte order needs the session's "
						    "file abi");
	if (!abi)
		file.abi = odb_oprofile_local_abi((uint32_t)version);
	if (bytes.left < size_of(&file.abi, 1))
		return op_fail(error, -EBADMSG, "it is cut short: it has %zu bytes", bytes.left);
	if (version == ODB_OPROFILE_OLDEST && file.abi.time_size)
		file.abi.fields[ODB_OPROFILE_MTIME].size = file.abi.time_size;
	for (enum odb_oprofile_field field = 0; field < ODB_OPROFILE_HEADER_FIELDS; field++)
		file.header[field] = odb_oprofile_get(&file.abi, bytes.next, field);

	int err = parse_table(bytes, &file, error);

	if (!err)
		*ret = file;
	return err;
}

struct odb_oprofile_node odb_oprofile_file_node(const struct odb_oprofile_file *file, size_t index)
{
	const uint8_t *node = file->nodes + index * file->abi.node_size;

	return (struct odb_oprofile_node){
		odb_oprofile_get(&file->abi, node, ODB_OPROFILE_KEY),
		MIN(odb_oprofile_get(&file->abi, node, ODB_OPROFILE_VALUE), UINT32_MAX)
	};
}

/* @abi is local, and so little-endian. */
static void put(const struct odb_oprofile_abi *abi, uint8_t *bytes, enum odb_oprofile_field field,
		uint64_t value)
{
	memcpy(bytes + abi->fields[field].offset, &value, abi->fields[field].size);
}

static size_t bucket_of(uint64_t key, size_t capacity)
{
	uint32_t halves = (uint32_t)(key >> 32) ^ (uint32_t)key;

	return (halves ^ halves >> 8) % capacity;
}

void odb_oprofile_file_encode(const struct odb_oprofile_file *file, struct op_buffer *out)
{
	struct odb_oprofile_abi abi =
		odb_oprofile_local_abi((uint32_t)file->header[ODB_OPROFILE_VERSION]);
	size_t capacity = SMALLEST_TABLE;

	while (capacity <= file->count)
		capacity *= 2;

	uint8_t *header = op_buffer_extend(out, size_of(&abi, capacity));

	if (!header)
		return;

	uint8_t *description = header + abi.header_size;
	uint8_t *nodes = description + abi.description_size;
	uint8_t *buckets = nodes + capacity * abi.node_size;

	memset(header, 0, size_of(&abi, capacity));
	memcpy(header, MAGIC, MAGIC_SIZE);
	for (enum odb_oprofile_field field = 0; field < ODB_OPROFILE_HEADER_FIELDS; field++)
		put(&abi, header, field, file->header[field]);
	put(&abi, description, ODB_OPROFILE_CAPACITY, capacity);
	put(&abi, description, ODB_OPROFILE_USED, file->count + 1);
	for (uint32_t number = 1; number <= file->count; number++) {
		struct odb_oprofile_node from = odb_oprofile_file_node(file, number - 1);
		uint8_t *node = nodes + (size_t)number * abi.node_size;
		uint8_t *bucket = buckets + bucket_of(from.key, capacity) * abi.bucket_size;
		uint32_t next;

		memcpy(&next, bucket, sizeof(next));
		memcpy(bucket, &number, sizeof(number));
		put(&abi, node, ODB_OPROFILE_KEY, from.key);
		put(&abi, node, ODB_OPROFILE_VALUE, from.samples);
		put(&abi, node, ODB_OPROFILE_NEXT, next);
	}
}
