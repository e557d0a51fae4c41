#include "libop/perf/data/facts.h"

#include <inttypes.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"

enum feature {
	TRACING_DATA = 1,
	BUILD_IDS = 2,
	RELEASE = 4,
	ARCHITECTURE = 6,
	CPU_COUNTS = 7,
	CPU_MODEL = 8,
	EVENT_DESCRIPTIONS = 12,
	PMUS = 16,
	SAMPLE_TIMES = 21,
	CLOCK_DATA = 29,
};

enum { WORD = sizeof(uint64_t), UPDATE_OF_NAME = 2, HAS_BUILD_ID_SIZE = 1 << 15 };

void op_data_facts_free(struct op_data_facts *facts)
{
	size_t position = 0;

	for (void *id; (id = op_map_next(&facts->build_ids, &position));)
		free(id);
	op_map_free(&facts->build_ids);
	op_map_free(&facts->events_by_id);
	op_pool_free(&facts->paths);
	op_array_free(&facts->events);
	op_buffer_free(&facts->formats);
}

static void name_by_attributes(struct op_data_event *event)
{
	static const char *const hardware[] = { "cycles",	"instructions", "cache-references",
						"cache-misses", "branches",	"branch-misses",
						"bus-cycles" };
	static const char *const software[] = { "cpu-clock",	    "task-clock",
						"page-faults",	    "context-switches",
						"cpu-migrations",   "minor-faults",
						"major-faults",	    "alignment-faults",
						"emulation-faults", "dummy" };
	uint64_t config = event->attr.config;

	if (event->attr.type == PERF_TYPE_HARDWARE && config < OP_COUNT_OF(hardware))
		op_text_fill(event->name, sizeof(event->name), hardware[config]);
	else if (event->attr.type == PERF_TYPE_SOFTWARE && config < OP_COUNT_OF(software))
		op_text_fill(event->name, sizeof(event->name), software[config]);
	else
		snprintf(event->name, sizeof(event->name), "type%u-0x%" PRIx64, event->attr.type,
			 config);
}

static int add_id(struct op_data_facts *facts, uint64_t id, size_t event)
{
	/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
	return op_map_put(&facts->events_by_id, id, (void *)(event + 1));
}

int op_data_facts_add_event(struct op_data_facts *facts, struct op_cursor attr,
			    struct op_cursor ids)
{
	struct op_data_event event = { 0 };

	if (attr.left < PERF_ATTR_SIZE_VER0 || facts->events.count == OP_DATA_MOST_EVENTS)
		return -EBADMSG;
	memcpy(&event.attr, attr.next, MIN(attr.left, sizeof(event.attr)));
	event.layout = op_layout_of(&event.attr);
	name_by_attributes(&event);
	if (!op_array_push(&facts->events, event))
		return -ENOMEM;
	while (ids.left >= WORD)
		if (add_id(facts, op_cursor_u64(&ids), facts->events.count - 1))
			return -ENOMEM;
	return 0;
}

static void fill_text(char *field, size_t size, struct op_cursor text)
{
	size_t length = text.left ? strnlen((const char *)text.next, MIN(text.left, size - 1)) : 0;

	if (length) {
		memset(field, 0, size);
		memcpy(field, text.next, length);
	}
}

static struct op_cursor take_piece(struct op_cursor *from, uint64_t count, size_t size)
{
	const void *start = op_cursor_take(from, count, size);

	return op_cursor_over(start, start ? count * size : 0);
}

static struct op_cursor take_text(struct op_cursor *from)
{
	return take_piece(from, op_cursor_u32(from), 1);
}

/* They are in the order of the attributes. */
static void add_names(struct op_data_facts *facts, struct op_cursor *content)
{
	uint32_t count = op_cursor_u32(content);
	uint32_t attr_size = op_cursor_u32(content);

	for (uint32_t i = 0; i < count && i < facts->events.count && !content->failed; i++) {
		op_cursor_take(content, attr_size, 1);

		uint32_t id_count = op_cursor_u32(content);
		struct op_cursor name = take_text(content);
		struct op_cursor ids = take_piece(content, id_count, WORD);
		int by_id = ids.left ? op_data_event_with_id(facts, op_cursor_u64(&ids)) : -1;
		struct op_data_event *event = &facts->events.items[by_id < 0 ? i : (uint32_t)by_id];

		fill_text(event->name, sizeof(event->name), name);
	}
}

static int add_build_id(struct op_data_facts *facts, uint16_t misc, struct op_cursor entry)
{
	unsigned mode = misc & PERF_RECORD_MISC_CPUMODE_MASK;
	struct op_data_build_id id;

	op_cursor_u32(&entry);
	op_cursor_copy(&entry, id.bytes, sizeof(id.bytes));
	id.size = (uint8_t)op_cursor_u32(&entry);
	if (!(misc & HAS_BUILD_ID_SIZE))
		id.size = sizeof(id.bytes);

	const char *path = op_cursor_string(&entry);

	if (entry.failed || id.size > sizeof(id.bytes))
		return -EBADMSG;
	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
		return 0;
	path = op_pool_intern(&facts->paths, path);

	struct op_data_build_id *known = op_map_get(&facts->build_ids, (uintptr_t)path);

	if (known) {
		if (known->size != id.size || memcmp(known->bytes, id.bytes, id.size) != 0)
			known->size = 0;
		return 0;
	}
	known = path ? malloc(sizeof(id)) : NULL;
	if (!known || op_map_put(&facts->build_ids, (uintptr_t)path, known)) {
		free(known);
		return -ENOMEM;
	}
	*known = id;
	return 0;
}

static int add_build_ids(struct op_data_facts *facts, struct op_cursor content)
{
	int err = 0;

	while (content.left && !err) {
		struct perf_event_header header;

		op_cursor_copy(&content, &header, sizeof(header));
		err = add_build_id(facts, header.misc,
				   take_piece(&content, header.size - (uint64_t)sizeof(header), 1));
	}
	return err;
}

static void add_pmus(struct op_data_facts *facts, struct op_cursor *content)
{
	for (uint32_t count = op_cursor_u32(content); count && !content->failed; count--) {
		uint32_t type = op_cursor_u32(content);
		char name[16] = "";

		fill_text(name, sizeof(name), take_text(content));
		if (op_raw_kind_of_pmu(name) != OP_RAW_FIELDS)
			facts->pmu_types[op_raw_kind_of_pmu(name)] = type;
	}
}

int op_data_facts_add_formats(struct op_data_facts *facts, struct op_cursor formats)
{
	facts->formats.size = 0;
	if (formats.left)
		op_buffer_add(&facts->formats, formats.next,
			      MIN(formats.left, OP_DATA_LARGEST_FORMATS));
	return facts->formats.failed ? -ENOMEM : 0;
}

struct op_extras op_data_extras_of(const struct op_data_facts *facts,
				   const struct op_data_event *event, unsigned unwanted)
{
	struct op_extras_site site = {
		.unwanted = unwanted,
		.architecture = facts->architecture,
		.formats = op_cursor_over(facts->formats.data, facts->formats.size),
	};

	memcpy(site.pmu_types, facts->pmu_types, sizeof(site.pmu_types));
	return op_extras_of(&event->attr, &site);
}

bool op_data_facts_want(uint64_t feature)
{
	return feature == BUILD_IDS || feature == RELEASE || feature == ARCHITECTURE ||
	       feature == CPU_COUNTS || feature == CPU_MODEL || feature == EVENT_DESCRIPTIONS ||
	       feature == SAMPLE_TIMES || feature == CLOCK_DATA || feature == PMUS ||
	       feature == TRACING_DATA;
}

int op_data_facts_add_feature(struct op_data_facts *facts, uint64_t number,
			      struct op_cursor content)
{
	if (!content.left)
		return 0;
	switch (number) {
	case TRACING_DATA:
		return op_data_facts_add_formats(facts, content);
	case PMUS:
		add_pmus(facts, &content);
		break;
	case BUILD_IDS:
		return add_build_ids(facts, content);
	case RELEASE:
		fill_text(facts->release, sizeof(facts->release), take_text(&content));
		break;
	case ARCHITECTURE:
		fill_text(facts->architecture, sizeof(facts->architecture), take_text(&content));
		break;
	case CPU_MODEL:
		fill_text(facts->cpu_model, sizeof(facts->cpu_model), take_text(&content));
		break;
	case CPU_COUNTS:
		op_cursor_u32(&content);
		facts->cpu_count = op_cursor_u32(&content);
		break;
	case EVENT_DESCRIPTIONS:
		add_names(facts, &content);
		break;
	case SAMPLE_TIMES:
		op_cursor_u64(&content);
		facts->last_time = op_cursor_u64(&content);
		break;
	case CLOCK_DATA:
		op_cursor_u64(&content);
		facts->reference_wall_time = op_cursor_u64(&content);
		facts->reference_time = op_cursor_u64(&content);
		break;
	default:
		break;
	}
	return content.failed ? -EBADMSG : 0;
}

static int add_attr_record(struct op_data_facts *facts, struct op_cursor body)
{
	struct op_cursor start = body;

	op_cursor_u32(&start);

	uint32_t size = op_cursor_u32(&start);
	struct op_cursor attr = take_piece(&body, size ? size : PERF_ATTR_SIZE_VER0, 1);

	return op_data_facts_add_event(facts, attr, body);
}

static void add_update(struct op_data_facts *facts, struct op_cursor body)
{
	uint64_t kind = op_cursor_u64(&body);
	int number = op_data_event_with_id(facts, op_cursor_u64(&body));

	if (kind == UPDATE_OF_NAME && number >= 0)
		fill_text(facts->events.items[number].name, sizeof(facts->events.items->name),
			  body);
}

/* Old pipes name their tracepoints so. */
static void add_type(struct op_data_facts *facts, struct op_cursor body)
{
	uint64_t config = op_cursor_u64(&body);

	OP_FOR_EACH (event, &facts->events)
		if (event->attr.type == PERF_TYPE_TRACEPOINT && event->attr.config == config)
			fill_text(event->name, sizeof(event->name), body);
}

int op_data_facts_add_record(struct op_data_facts *facts, const struct perf_event_header *header)
{
	struct op_cursor body = op_cursor_over(header + 1, header->size - sizeof(*header));

	if (header->type == OP_DATA_ATTR)
		return add_attr_record(facts, body);
	if (header->type == OP_DATA_BUILD_ID)
		return add_build_id(facts, header->misc, body);
	if (header->type == OP_DATA_EVENT_UPDATE)
		add_update(facts, body);
	if (header->type == OP_DATA_EVENT_TYPE)
		add_type(facts, body);
	if (header->type != OP_DATA_FEATURE)
		return 0;

	uint64_t number = op_cursor_u64(&body);

	return op_data_facts_add_feature(facts, number, body);
}

int op_data_event_with_id(const struct op_data_facts *facts, uint64_t id)
{
	return (int)(uintptr_t)op_map_get(&facts->events_by_id, id) - 1;
}

static size_t count_fields(uint64_t type, uint64_t fields)
{
	return (size_t)__builtin_popcountll(type & fields);
}

/* In words from the header, or 0. perf sees to it that this is the same for all events. */
static size_t place_of_id(const struct op_layout *layout, const struct perf_event_header *header)
{
	uint64_t type = layout->sample_type;
	bool is_sample = header->type == PERF_RECORD_SAMPLE;
	size_t last = header->size / WORD - 1;

	if (!(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_ID)) ||
	    (!is_sample && !layout->sample_id_all))
		return 0;
	if (type & PERF_SAMPLE_IDENTIFIER)
		return is_sample ? 1 : last;
	return is_sample ? 1 + count_fields(type, PERF_SAMPLE_IP | PERF_SAMPLE_TID |
							  PERF_SAMPLE_TIME | PERF_SAMPLE_ADDR)
			 : last - count_fields(type, PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU);
}

int op_data_event_of(const struct op_data_facts *facts, const struct perf_event_header *header)
{
	if (facts->events.count <= 1)
		return (int)facts->events.count - 1;

	size_t place = place_of_id(&facts->events.items->layout, header);

	if (place >= header->size / WORD)
		return -1;

	/* The records that perf has made up have none. */
	uint64_t id = place ? ((const uint64_t *)(const void *)header)[place] : 0;
	int number = id ? op_data_event_with_id(facts, id) : 0;

	return header->type == PERF_RECORD_SAMPLE ? number : MAX(number, 0);
}

const struct op_data_build_id *op_data_build_id_of(const struct op_data_facts *facts,
						   const char *path)
{
	return op_map_get(&facts->build_ids, (uintptr_t)op_pool_find(&facts->paths, path));
}

const char *op_data_record_name(uint32_t type)
{
	static const char *const names[] = {
		[PERF_RECORD_MMAP] = "mmap",
		"lost",
		"comm",
		"exit",
		"throttle",
		"unthrottle",
		"fork",
		"read",
		"sample",
		"mmap2",
		"aux",
		"itrace_start",
		"lost_samples",
		"switch",
		"switch_cpu_wide",
		"namespaces",
		"ksymbol",
		"bpf_event",
		"cgroup",
		"text_poke",
		"aux_output_hw_id",
		"callchain_deferred",
		[OP_DATA_ATTR] = "attr",
		"event_type",
		"tracing_data",
		"build_id",
		"finished_round",
		"id_index",
		"auxtrace_info",
		"auxtrace",
		"auxtrace_error",
		"thread_map",
		"cpu_map",
		"stat_config",
		"stat",
		"stat_round",
		"event_update",
		"time_conv",
		"feature",
		"compressed",
		"finished_init",
		"compressed2",
		"bpf_metadata",
	};

	return type < OP_COUNT_OF(names) ? names[type] : NULL;
}
