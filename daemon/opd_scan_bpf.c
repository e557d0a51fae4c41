#include <errno.h>
#include <linux/bpf.h>
#include <linux/btf.h>
#include <string.h>
#include <sys/syscall.h>

#include "daemon/opd_scan.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

enum {
	/* The verifier's limit for one program, and the kernel's for a symbol. */
	MOST_FUNCTIONS = 256,
	NAME_SIZE = 512,
	/* Kinds of type that are newer than the oldest headers that we build with. */
	KIND_FLOAT = 16,
	KIND_DECL_TAG,
	KIND_TYPE_TAG,
	KIND_ENUM64,
};

/* A program's type information, which has its functions' full names. */
struct types {
	uint32_t id;
	char *data;
	/* By type id less one; they point into the data. */
	OP_ARRAY(const char *) names;
};

struct program {
	struct bpf_prog_info info;
	uint64_t addresses[MOST_FUNCTIONS];
	uint32_t sizes[MOST_FUNCTIONS];
	uint8_t tags[MOST_FUNCTIONS][BPF_TAG_SIZE];
	struct bpf_func_info functions[MOST_FUNCTIONS];
};

/* Open the program or the type information with this id. */
static int open_by_id(enum bpf_cmd command, uint32_t id)
{
	return (int)syscall(SYS_bpf, command, &id, sizeof(id));
}

/* 0 after the last, and without the privilege. */
static uint32_t program_after(uint32_t id)
{
	union bpf_attr attr;

	memset(&attr, 0, sizeof(attr));
	attr.start_id = id;
	return syscall(SYS_bpf, BPF_PROG_GET_NEXT_ID, &attr, sizeof(attr)) ? 0 : attr.next_id;
}

static bool get_info(int fd, void *info, uint32_t size)
{
	union bpf_attr attr = { .info = { (uint32_t)fd, size, (uintptr_t)info } };

	return fd >= 0 && !syscall(SYS_bpf, BPF_OBJ_GET_INFO_BY_FD, &attr, sizeof(attr.info));
}

/* The size of a type's entry; 0 for a kind that we do not know. */
static size_t size_of(const struct btf_type *type)
{
	static const struct {
		uint8_t once;
		uint8_t per_member;
	} extra[KIND_ENUM64 + 1] = {
		[BTF_KIND_INT] = { sizeof(uint32_t), 0 },
		[BTF_KIND_ARRAY] = { sizeof(struct btf_array), 0 },
		[BTF_KIND_STRUCT] = { 0, sizeof(struct btf_member) },
		[BTF_KIND_UNION] = { 0, sizeof(struct btf_member) },
		[BTF_KIND_ENUM] = { 0, sizeof(struct btf_enum) },
		[BTF_KIND_FUNC_PROTO] = { 0, sizeof(struct btf_param) },
		[BTF_KIND_VAR] = { sizeof(struct btf_var), 0 },
		[BTF_KIND_DATASEC] = { 0, sizeof(struct btf_var_secinfo) },
		[KIND_DECL_TAG] = { sizeof(uint32_t), 0 },
		[KIND_ENUM64] = { 0, 3 * sizeof(uint32_t) },
	};
	size_t kind = BTF_INFO_KIND(type->info);

	if (kind >= OP_COUNT_OF(extra))
		return 0;
	return sizeof(*type) + extra[kind].once +
	       (size_t)extra[kind].per_member * BTF_INFO_VLEN(type->info);
}

/* List the names as far as we can follow. A NUL comes after the @size bytes of data. */
static void list_names(struct types *types, size_t size)
{
	struct btf_header header;
	struct btf_type type;

	memcpy(&header, types->data, sizeof(header));

	uint64_t strings = (uint64_t)header.hdr_len + header.str_off;
	uint64_t at = (uint64_t)header.hdr_len + header.type_off;
	uint64_t end = at + header.type_len;

	for (; end <= size && at + sizeof(type) <= end; at += size_of(&type)) {
		memcpy(&type, types->data + at, sizeof(type));
		if (!size_of(&type) || strings + type.name_off >= size ||
		    !op_array_push(&types->names, types->data + strings + type.name_off))
			return;
	}
}

static void types_free(struct types *types)
{
	free(types->data);
	op_array_free(&types->names);
	*types = (struct types){ 0 };
}

/* Programs that were loaded together share their types, and follow each other. */
static void load_types(struct types *types, uint32_t id)
{
	if (types->id == id)
		return;
	types_free(types);
	types->id = id;

	OP_AUTO(op_closep) int fd = open_by_id(BPF_BTF_GET_FD_BY_ID, id);
	struct bpf_btf_info info;

	memset(&info, 0, sizeof(info));
	if (!get_info(fd, &info, sizeof(info)) || info.btf_size < sizeof(struct btf_header))
		return;

	size_t size = info.btf_size;

	types->data = calloc(1, size + 1);
	info.btf = (uintptr_t)types->data;
	if (types->data && get_info(fd, &info, sizeof(info)))
		list_names(types, size);
}

/* What the kernel puts after the tag in the name of a program's function @number. */
static const char *title_of(const struct program *program, uint32_t number, struct types *types)
{
	if (number >= program->info.nr_func_info)
		return number ? "F" : program->info.name;

	uint32_t index = program->functions[number].type_id - 1;

	load_types(types, program->info.btf_id);
	return index < types->names.count ? types->names.items[index] : "";
}

static int announce(struct opd_findings *findings, const struct program *program, uint32_t number,
		    struct types *types)
{
	const uint8_t *tag = number ? program->tags[number] : program->info.tag;
	const char *title = title_of(program, number, types);
	char name[NAME_SIZE];

	snprintf(name, sizeof(name), "bpf_prog_%02x%02x%02x%02x%02x%02x%02x%02x%s%s", tag[0],
		 tag[1], tag[2], tag[3], tag[4], tag[5], tag[6], tag[7], *title ? "_" : "", title);

	struct op_record record = {
		.type = PERF_RECORD_KSYMBOL,
		.time = op_now(),
		.ksymbol = { program->addresses[number], program->sizes[number],
			     PERF_RECORD_KSYMBOL_TYPE_BPF, 0,
			     op_pool_intern(&findings->strings, name) },
	};

	return record.ksymbol.name ? opd_findings_add(findings, record) : -ENOMEM;
}

/* The descriptor keeps the program loaded, so the record of its end comes after ours. */
static int scan_program(struct opd_findings *findings, uint32_t id, struct types *types)
{
	OP_AUTO(op_closep) int fd = open_by_id(BPF_PROG_GET_FD_BY_ID, id);
	struct program program;
	struct bpf_prog_info *info = &program.info;
	int err = 0;

	/* The kernel refuses fields that it does not know, padding too, unless they are zero. */
	memset(&program, 0, sizeof(program));
	info->nr_jited_ksyms = info->nr_jited_func_lens = MOST_FUNCTIONS;
	info->nr_prog_tags = info->nr_func_info = MOST_FUNCTIONS;
	info->jited_ksyms = (uintptr_t)program.addresses;
	info->jited_func_lens = (uintptr_t)program.sizes;
	info->prog_tags = (uintptr_t)program.tags;
	info->func_info = (uintptr_t)program.functions;
	info->func_info_rec_size = sizeof(*program.functions);
	/* One with an interface runs on that device. */
	if (!get_info(fd, info, sizeof(*info)) || info->ifindex)
		return 0;
	/* An address that is hidden from us is 0, and so is the size of what is interpreted. */
	for (uint32_t i = 0; i < MOST_FUNCTIONS && program.addresses[i] && program.sizes[i] && !err;
	     i++)
		err = announce(findings, &program, i, types);
	return err;
}

static int add_mark(struct opd_findings *findings, uint64_t time, uint16_t flags)
{
	return opd_findings_add(
		findings, (struct op_record){ .type = PERF_RECORD_KSYMBOL,
					      .time = time,
					      .ksymbol = { .flags = flags, .name = "BPF scan" } });
}

int opd_scan_bpf(struct opd_findings *findings)
{
	OP_AUTO(types_free) struct types types = { 0 };
	int err = add_mark(findings, op_now(), 0);

	for (uint32_t id = 0; !err && (id = program_after(id));)
		err = scan_program(findings, id, &types);
	return err;
}

int opd_scan_bpf_never(struct opd_findings *findings)
{
	return add_mark(findings, 0, PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER);
}

void opd_scan_bpf_retract(struct opd_findings *findings, uint64_t time)
{
	struct op_record *records = findings->records.items;
	size_t kept = findings->delivered;

	for (size_t i = kept; i < findings->records.count; i++)
		if (records[i].type != PERF_RECORD_KSYMBOL || records[i].time < time)
			records[kept++] = records[i];
	findings->records.count = kept;
}
