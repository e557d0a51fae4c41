#include "libdb/oprofile/abi.h"

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/parse.h"

enum { LARGEST_TEXT = 64 << 10, LARGEST_STRUCTURE = 4096 };

static const struct {
	/* What follows "offsetof_" and "sizeof_". */
	const char *name;
	const char *type;
	/* In the local layout: from version 0x13 on, and before it. */
	uint32_t offset;
	uint32_t old_offset;
	uint32_t size;
	/* Some releases do not list it. */
	bool is_optional;
} fields[ODB_OPROFILE_FIELDS] = {
	[ODB_OPROFILE_VERSION] = { "header_version", "u32", 4, 4, 4, false },
	[ODB_OPROFILE_CPU_TYPE] = { "header_cpu_type", "u32", 8, 8, 4, false },
	[ODB_OPROFILE_EVENT_CODE] = { "header_ctr_event", "u32", 12, 12, 4, false },
	[ODB_OPROFILE_UNIT_MASK] = { "header_ctr_um", "u32", 16, 16, 4, false },
	[ODB_OPROFILE_COUNT] = { "header_ctr_count", "u32", 20, 20, 4, false },
	[ODB_OPROFILE_IS_KERNEL] = { "header_is_kernel", "u32", 24, 24, 4, false },
	[ODB_OPROFILE_MEGAHERTZ] = { "header_cpu_speed", "double", 32, 32, 8, false },
	[ODB_OPROFILE_MTIME] = { "header_mtime", "u64", 40, 40, 8, false },
	[ODB_OPROFILE_CALLEE_IS_KERNEL] = { "header_cg_to_is_kernel", "u32", 48, 48, 4, true },
	[ODB_OPROFILE_ANON_START] = { "header_anon_start", "u64", 56, 64, 8, true },
	[ODB_OPROFILE_CALLEE_ANON_START] = { "header_cg_to_anon_start", "u64", 64, 72, 8, true },
	[ODB_OPROFILE_CAPACITY] = { "descr_size", "odb_node_nr_t", 0, 0, 4, false },
	[ODB_OPROFILE_USED] = { "descr_current_size", "odb_node_nr_t", 4, 4, 4, false },
	[ODB_OPROFILE_KEY] = { "node_key", "odb_key_t", 0, 0, 8, false },
	[ODB_OPROFILE_VALUE] = { "node_value", "odb_value_t", 8, 8, 4, false },
	[ODB_OPROFILE_NEXT] = { "node_next", "odb_index_t", 12, 12, 4, false },
};

struct odb_oprofile_abi odb_oprofile_local_abi(uint32_t version)
{
	bool is_old = version < ODB_OPROFILE_NEWEST;
	struct odb_oprofile_abi abi = { .header_size = is_old ? 88 : 72,
					.description_size = 32,
					.node_size = 16,
					.bucket_size = 4 };

	for (size_t i = 0; i < ODB_OPROFILE_FIELDS; i++) {
		abi.fields[i].offset = is_old ? fields[i].old_offset : fields[i].offset;
		abi.fields[i].size = fields[i].size;
	}
	return abi;
}

/* Find the line "PREFIXNAME NUMBER". Returns false, with *ret untouched, if there is none. */
static bool find_value(const char *text, const char *prefix, const char *name, uint32_t *ret)
{
	for (const char *line = text; line; line = strchr(line, '\n')) {
		char key[64];
		char digits[16];
		uint64_t value;

		line += strspn(line, " \t\r\n");
		if (sscanf(line, "%63s %15s", key, digits) == 2 &&
		    !strncmp(key, prefix, strlen(prefix)) && !strcmp(key + strlen(prefix), name) &&
		    op_parse_number(digits, LARGEST_STRUCTURE, &value)) {
			*ret = (uint32_t)value;
			return true;
		}
	}
	return false;
}

static int need_value(const char *text, const char *prefix, const char *name, uint32_t *ret,
		      struct op_error *error)
{
	return find_value(text, prefix, name, ret)
		       ? 0
		       : op_fail(error, -EBADMSG, "it has no line '%s%s NUMBER'", prefix, name);
}

static int parse_field(const char *text, enum odb_oprofile_field field,
		       struct odb_oprofile_abi *abi, struct op_error *error)
{
	uint32_t room = field < ODB_OPROFILE_HEADER_FIELDS ? abi->header_size
			: field < ODB_OPROFILE_KEY	   ? abi->description_size
							   : abi->node_size;
	uint32_t *offset = &abi->fields[field].offset;
	uint32_t *size = &abi->fields[field].size;
	int err = need_value(text, "offsetof_", fields[field].name, offset, error);

	if (err)
		return fields[field].is_optional ? 0 : err;
	*size = fields[field].size;
	find_value(text, "sizeof_", fields[field].type, size);
	if (!*size || *size > sizeof(uint64_t) || *offset + *size > room)
		return op_fail(error, -EBADMSG, "its %s does not fit into that structure",
			       fields[field].name);
	return 0;
}

int odb_oprofile_abi_parse(struct op_cursor text, struct odb_oprofile_abi *ret,
			   struct op_error *error)
{
	OP_AUTO(op_freep) char *copy = strndup(text.left ? (const char *)text.next : "", text.left);
	struct odb_oprofile_abi abi = { 0 };
	uint32_t is_little_endian = 0;
	const struct {
		const char *name;
		uint32_t *value;
	} wholes[] = {
		{ "sizeof_struct_opd_header", &abi.header_size },
		{ "sizeof_odb_descr_t", &abi.description_size },
		{ "sizeof_odb_node_t", &abi.node_size },
		{ "sizeof_odb_index_t", &abi.bucket_size },
		{ "little_endian", &is_little_endian },
	};
	int err = copy ? 0 : op_fail_memory(error);

	for (size_t i = 0; !err && i < OP_COUNT_OF(wholes); i++)
		err = need_value(copy, "", wholes[i].name, wholes[i].value, error);
	for (enum odb_oprofile_field field = 0; !err && field < ODB_OPROFILE_FIELDS; field++)
		err = parse_field(copy, field, &abi, error);
	if (err)
		return err;
	abi.is_big_endian = !is_little_endian;
	if (!find_value(copy, "sizeof_", "time_t", &abi.time_size) ||
	    abi.time_size > abi.fields[ODB_OPROFILE_MTIME].size)
		abi.time_size = 0;
	*ret = abi;
	return 0;
}

int odb_oprofile_abi_load(int dir_fd, const char *path, struct odb_oprofile_abi *ret,
			  struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	int err = op_read_file(dir_fd, path, LARGEST_TEXT, &text);

	return err ? op_fail_system(error, err, "it cannot be read")
		   : odb_oprofile_abi_parse(op_cursor_over(text.data, text.size), ret, error);
}

uint64_t odb_oprofile_get(const struct odb_oprofile_abi *abi, const uint8_t *bytes,
			  enum odb_oprofile_field field)
{
	uint32_t size = abi->fields[field].size;
	uint64_t value = 0;

	bytes += abi->fields[field].offset;
	for (uint32_t i = 0; i < size; i++)
		value = value << 8 | bytes[abi->is_big_endian ? i : size - 1 - i];
	return value;
}
