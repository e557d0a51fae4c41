#include "libop/perf/extras.h"

#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <sys/param.h>
#include <sys/utsname.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/text.h"
#include "libop/perf/event_catalog.h"

enum { LARGEST_FORMAT = 64 << 10, LONGEST_FORMAT_LINE = 256, UNNAMED_WORDS = 8 };

/* The general ones and the stack pointer. */
#if defined(__x86_64__)
#define NATIVE_REGISTERS UINT64_C(0xff00ff)
#elif defined(__aarch64__)
#define NATIVE_REGISTERS UINT64_C(0xffffffff)
#else
#define NATIVE_REGISTERS UINT64_C(0)
#endif

static const struct {
	enum op_extra extra;
	uint64_t sample_type;
} requests[] = {
	{ OP_EXTRA_ADDR, PERF_SAMPLE_ADDR },
	{ OP_EXTRA_WEIGHT, PERF_SAMPLE_WEIGHT },
	{ OP_EXTRA_DATA_SRC, PERF_SAMPLE_DATA_SRC },
	{ OP_EXTRA_TRANSACTION, PERF_SAMPLE_TRANSACTION },
	{ OP_EXTRA_REGS, PERF_SAMPLE_REGS_INTR },
	{ OP_EXTRA_RAW, PERF_SAMPLE_RAW },
	{ OP_EXTRA_BRANCHES, PERF_SAMPLE_BRANCH_STACK },
};

static const char *const pmu_names[OP_RAW_KINDS] = {
	[OP_RAW_IBS_FETCH] = "ibs_fetch",
	[OP_RAW_IBS_OP] = "ibs_op",
};

static bool is_fault(uint64_t config)
{
	return config == PERF_COUNT_SW_PAGE_FAULTS || config == PERF_COUNT_SW_PAGE_FAULTS_MIN ||
	       config == PERF_COUNT_SW_PAGE_FAULTS_MAJ || config == PERF_COUNT_SW_ALIGNMENT_FAULTS;
}

unsigned op_extras_possible(uint32_t type, uint64_t config, unsigned wanted)
{
	if (!NATIVE_REGISTERS)
		wanted &= ~(unsigned)OP_EXTRA_REGS;
	if (type == PERF_TYPE_TRACEPOINT)
		return wanted & OP_EXTRA_RAW;
	if (type != PERF_TYPE_SOFTWARE)
		return wanted;
	if (is_fault(config))
		return wanted & (OP_EXTRA_ADDR | OP_EXTRA_REGS);
	return config == PERF_COUNT_SW_BPF_OUTPUT ? 0 : wanted & OP_EXTRA_REGS;
}

const char *op_extra_needs(enum op_extra extra)
{
	switch (extra) {
	case OP_EXTRA_ADDR:
		return "page-faults, or a precise hardware event such as cpu/mem-loads/P";
	case OP_EXTRA_REGS:
		return "a software or hardware event, on x86-64 or arm64";
	case OP_EXTRA_RAW:
		return "a tracepoint, or an event of AMD's IBS such as ibs_op//";
	case OP_EXTRA_BRANCHES:
		return "a hardware event such as cycles";
	case OP_EXTRA_BRANCH_CALLS:
		return "--callgraph, and a hardware event such as cycles";
	default:
		return "a precise hardware event such as cpu/mem-loads/P";
	}
}

void op_extras_request(unsigned extras, struct perf_event_attr *attr)
{
	for (size_t i = 0; i < OP_COUNT_OF(requests); i++)
		if (extras & requests[i].extra)
			attr->sample_type |= requests[i].sample_type;
	if (extras & OP_EXTRA_REGS)
		attr->sample_regs_intr = NATIVE_REGISTERS;
	/* Without a privilege level, they have the event's. */
	if (extras & OP_EXTRA_BRANCHES)
		attr->branch_sample_type = PERF_SAMPLE_BRANCH_ANY;
	if (extras & OP_EXTRA_BRANCH_CALLS) {
		attr->sample_type |= PERF_SAMPLE_BRANCH_STACK;
		attr->branch_sample_type = PERF_SAMPLE_BRANCH_USER | PERF_SAMPLE_BRANCH_CALL_STACK;
	}
}

enum op_raw_kind op_raw_kind_of_pmu(const char *name)
{
	for (enum op_raw_kind kind = OP_RAW_IBS_FETCH; kind < OP_RAW_KINDS; kind++)
		if (!strcmp(name, pmu_names[kind]))
			return kind;
	return OP_RAW_FIELDS;
}

static uint32_t number_after(const char *text, const char *label)
{
	text = strstr(text, label);
	return text ? (uint32_t)MIN(strtoull(text + strlen(label), NULL, 10), UINT16_MAX) : 0;
}

/* Parse "field:TYPE NAME; offset:N; size:N; signed:N;". Only numbers of the event's own count. */
static bool parse_field(char *line, struct op_raw_field *field)
{
	char *rest = strchr(line, ';');

	if (!rest || !strstr(line, "field:"))
		return false;
	*rest++ = '\0';

	const char *name = strrchr(line, ' ');

	if (!name || strchr(line, '[') || strstr(line, "_loc "))
		return false;
	name += strspn(name, " *");
	*field = (struct op_raw_field){ .offset = number_after(rest, "offset:"),
					.size = number_after(rest, "size:"),
					.is_signed = number_after(rest, "signed:") };
	op_text_fill(field->name, sizeof(field->name), name);
	return *name && strncmp(name, "common_", strlen("common_")) != 0 &&
	       strcmp(name, "__syscall_nr") != 0 && field->size && field->size <= sizeof(uint64_t);
}

/* Returns false if there is no format with that id. */
static bool find_fields(struct op_cursor text, uint64_t id, struct op_extras *extras)
{
	char line[LONGEST_FORMAT_LINE];
	int length = snprintf(line, sizeof(line), "\nID: %" PRIu64 "\nformat:\n", id);
	const uint8_t *start =
		text.left ? memmem(text.next, text.left, line, (size_t)length) : NULL;

	if (!start)
		return false;
	op_cursor_take(&text, (uint64_t)(start - text.next + length), 1);
	/* The fields are indented, and what follows them is not. */
	for (const uint8_t *end; text.left && (*text.next == '\t' || *text.next == '\n') &&
				 extras->field_count < OP_MOST_RAW_FIELDS &&
				 (end = memchr(text.next, '\n', text.left));) {
		size_t size = (size_t)(end - text.next);

		snprintf(line, sizeof(line), "%.*s", (int)MIN(size, sizeof(line) - 1),
			 (const char *)text.next);
		extras->field_count += parse_field(line, &extras->fields[extras->field_count]);
		op_cursor_take(&text, size + 1, 1);
	}
	return true;
}

static void describe_raw(const struct perf_event_attr *attr, const struct op_extras_site *site,
			 struct op_extras *extras)
{
	bool is_of_cores = attr->type == PERF_TYPE_HARDWARE || attr->type == PERF_TYPE_RAW;

	for (enum op_raw_kind kind = OP_RAW_IBS_FETCH; kind < OP_RAW_KINDS; kind++)
		if (site->pmu_types[kind] && site->pmu_types[kind] == attr->type)
			extras->raw_kind = kind;
	/* The kernel hands AMD's precise events over to IBS. */
	if (is_of_cores && attr->precise_ip && site->pmu_types[OP_RAW_IBS_OP])
		extras->raw_kind = OP_RAW_IBS_OP;
	if (extras->raw_kind != OP_RAW_FIELDS || (attr->type == PERF_TYPE_TRACEPOINT &&
						  find_fields(site->formats, attr->config, extras)))
		return;
	for (uint32_t i = 0; i < UNNAMED_WORDS; i++) {
		struct op_raw_field *word = &extras->fields[extras->field_count++];

		*word = (struct op_raw_field){ .offset = 8 * i, .size = 8 };
		snprintf(word->name, sizeof(word->name), "word%u", i);
	}
}

static enum op_register_set register_set_of(const char *architecture)
{
	if (!strcmp(architecture, "aarch64"))
		return OP_REGISTERS_ARM64;
	return strstr(architecture, "86") ? OP_REGISTERS_X86 : OP_REGISTERS_OTHER;
}

struct op_extras op_extras_of(const struct perf_event_attr *attr, const struct op_extras_site *site)
{
	uint64_t type = attr->sample_type;
	struct op_extras extras = {
		.has_weight_struct = type & PERF_SAMPLE_WEIGHT_STRUCT,
		/* With a copy of the stack, they are there for unwinding. */
		.has_user_registers = (type & PERF_SAMPLE_REGS_USER) &&
				      !(type & (PERF_SAMPLE_REGS_INTR | PERF_SAMPLE_STACK_USER)),
		.register_set = register_set_of(site->architecture),
	};

	for (size_t i = 0; i < OP_COUNT_OF(requests); i++)
		if (type & requests[i].sample_type)
			extras.present |= requests[i].extra;
	if (extras.has_weight_struct)
		extras.present |= OP_EXTRA_WEIGHT;
	if (extras.has_user_registers)
		extras.present |= OP_EXTRA_REGS;
	if ((extras.present & OP_EXTRA_BRANCHES) &&
	    (attr->branch_sample_type & PERF_SAMPLE_BRANCH_CALL_STACK))
		extras.present ^= OP_EXTRA_BRANCHES | OP_EXTRA_BRANCH_CALLS;
	extras.present &= ~site->unwanted;
	if (extras.present & OP_EXTRA_REGS)
		extras.register_mask =
			extras.has_user_registers ? attr->sample_regs_user : attr->sample_regs_intr;
	if (extras.present & OP_EXTRA_RAW)
		describe_raw(attr, site, &extras);
	return extras;
}

static void read_format(const char *name, struct op_buffer *text)
{
	OP_AUTO(op_closep) int root = op_tracefs_open((struct op_event_site){ 0 });
	const char *colon = strchr(name, ':');
	char path[PATH_MAX];

	if (root < 0 || !colon)
		return;
	snprintf(path, sizeof(path), "events/%.*s/%.*s/format", (int)(colon - name), name,
		 (int)strcspn(colon + 1, ":"), colon + 1);
	if (op_read_file(root, path, LARGEST_FORMAT, text))
		text->size = 0;
}

struct op_extras op_extras_here(const struct perf_event_attr *attr, const char *name)
{
	OP_AUTO(op_buffer_free) struct op_buffer format = { 0 };
	struct utsname system = { 0 };
	struct op_extras_site site = { .architecture = system.machine };
	char path[PATH_MAX];

	uname(&system);
	for (enum op_raw_kind kind = OP_RAW_IBS_FETCH; kind < OP_RAW_KINDS; kind++) {
		snprintf(path, sizeof(path), OP_PMU_DIR "/%s/type", pmu_names[kind]);
		site.pmu_types[kind] = (uint32_t)op_read_sysctl(path, 0);
	}
	if (attr->type == PERF_TYPE_TRACEPOINT)
		read_format(name, &format);
	site.formats = op_cursor_over(format.data, format.size);
	return op_extras_of(attr, &site);
}

bool op_raw_field_value(const struct op_raw_field *field, struct op_bytes raw, uint64_t *ret)
{
	uint64_t sign = UINT64_C(1) << (8 * field->size - 1);

	if (field->offset + field->size > raw.size)
		return false;
	*ret = 0;
	memcpy(ret, raw.data + field->offset, field->size);
	if (field->is_signed)
		*ret = (*ret ^ sign) - sign;
	return true;
}

void op_register_name(enum op_register_set set, unsigned bit, char name[OP_FIELD_NAME_SIZE])
{
	static const char *const x86[] = {
		"ax", "bx", "cx", "dx", "si", "di", "bp",  "sp",  "ip",	 "flags", "cs",	 "ss",
		"ds", "es", "fs", "gs", "r8", "r9", "r10", "r11", "r12", "r13",	  "r14", "r15"
	};
	static const char *const arm64_after_x29[] = { "lr", "sp", "pc" };

	if (set == OP_REGISTERS_X86 && bit < OP_COUNT_OF(x86))
		snprintf(name, OP_FIELD_NAME_SIZE, "%%%s", x86[bit]);
	else if (set == OP_REGISTERS_ARM64 && bit < 30)
		snprintf(name, OP_FIELD_NAME_SIZE, "%%x%u", bit);
	else if (set == OP_REGISTERS_ARM64 && bit - 30 < OP_COUNT_OF(arm64_after_x29))
		snprintf(name, OP_FIELD_NAME_SIZE, "%%%s", arm64_after_x29[bit - 30]);
	else
		snprintf(name, OP_FIELD_NAME_SIZE, "%%%u", bit);
}
