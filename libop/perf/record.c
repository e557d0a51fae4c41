#include "libop/perf/record.h"

#include "libop/base/cursor.h"

enum { WORD = sizeof(uint64_t), BUILD_ID_ROOM = 20 };

#define ONE_WORD_FIELDS                                                                            \
	(PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID | PERF_SAMPLE_TIME |            \
	 PERF_SAMPLE_ADDR | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU |             \
	 PERF_SAMPLE_PERIOD)
#define TRAILER_AFTER_TIME                                                                         \
	(PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID | PERF_SAMPLE_CPU | PERF_SAMPLE_IDENTIFIER)

struct op_layout op_layout_of(const struct perf_event_attr *attr)
{
	return (struct op_layout){
		.sample_type = attr->sample_type,
		.read_format = attr->read_format,
		.branch_sample_type = attr->branch_sample_type,
		.regs_user_mask = attr->sample_regs_user,
		.regs_intr_mask = attr->sample_regs_intr,
		.sample_id_all = attr->sample_id_all,
	};
}

static size_t bits_in(uint64_t mask)
{
	size_t count = 0;

	for (; mask; mask &= mask - 1)
		count++;
	return count;
}

static struct op_cursor body_of(const struct perf_event_header *header)
{
	struct op_cursor cursor = op_cursor_over(header, header->size);

	op_cursor_take(&cursor, 1, sizeof(*header));
	return cursor;
}

static struct op_words take_words(struct op_cursor *cursor, uint64_t count)
{
	const uint64_t *words = op_cursor_take(cursor, count, WORD);

	return (struct op_words){ words, words ? count : 0 };
}

static struct op_bytes take_bytes(struct op_cursor *cursor, uint64_t size)
{
	const uint8_t *data = op_cursor_take(cursor, size, 1);

	return (struct op_bytes){ data, data ? size : 0 };
}

/* Bytes within a sample, after which the words must be aligned again. */
static struct op_bytes take_padded_bytes(struct op_cursor *cursor, uint64_t size)
{
	struct op_bytes bytes = take_bytes(cursor, size);

	if ((uintptr_t)cursor->next % WORD)
		op_cursor_fail(cursor);
	return bytes;
}

static size_t read_times(uint64_t format)
{
	return bits_in(format & (PERF_FORMAT_TOTAL_TIME_ENABLED | PERF_FORMAT_TOTAL_TIME_RUNNING));
}

static size_t read_extras(uint64_t format)
{
	return bits_in(format & (PERF_FORMAT_ID | PERF_FORMAT_LOST));
}

static struct op_read take_read(struct op_cursor *cursor, uint64_t format)
{
	struct op_read read = { .format = format, .count = 1 };

	/* The times follow the count of a group, but the value of a lone counter. */
	if (format & PERF_FORMAT_GROUP)
		read.count = op_cursor_u64(cursor);
	else
		read.first = op_cursor_take(cursor, 1, WORD);
	if (format & PERF_FORMAT_TOTAL_TIME_ENABLED)
		read.time_enabled = op_cursor_u64(cursor);
	if (format & PERF_FORMAT_TOTAL_TIME_RUNNING)
		read.time_running = op_cursor_u64(cursor);
	if (format & PERF_FORMAT_GROUP)
		read.first = op_cursor_take(cursor, read.count, (1 + read_extras(format)) * WORD);
	else
		op_cursor_take(cursor, read_extras(format), WORD);
	return read;
}

struct op_read_value op_read_value(const struct op_read *read, uint64_t index)
{
	const uint64_t *word = read->first + index * (1 + read_extras(read->format));
	struct op_read_value result = { .value = *word++ };

	if (!(read->format & PERF_FORMAT_GROUP))
		word += read_times(read->format);
	if (read->format & PERF_FORMAT_ID)
		result.id = *word++;
	if (read->format & PERF_FORMAT_LOST)
		result.lost = *word;
	return result;
}

static struct op_branches take_branches(struct op_cursor *cursor, uint64_t type)
{
	struct op_branches branches = { .count = op_cursor_u64(cursor) };

	if (type & PERF_SAMPLE_BRANCH_HW_INDEX)
		branches.hardware_index = op_cursor_u64(cursor);
	branches.entries = op_cursor_take(cursor, branches.count, sizeof(*branches.entries));
	if (type & OP_SAMPLE_BRANCH_COUNTERS)
		branches.counters = op_cursor_take(cursor, branches.count, WORD);
	return branches;
}

static struct op_registers take_registers(struct op_cursor *cursor, uint64_t mask)
{
	struct op_registers registers = { .abi = op_cursor_u64(cursor) };

	if (registers.abi != PERF_SAMPLE_REGS_ABI_NONE)
		registers.values = take_words(cursor, bits_in(mask));
	return registers;
}

static struct op_bytes take_stack(struct op_cursor *cursor)
{
	struct op_bytes stack = take_padded_bytes(cursor, op_cursor_u64(cursor));
	uint64_t copied = stack.size ? op_cursor_u64(cursor) : 0;

	if (copied > stack.size)
		op_cursor_fail(cursor);
	stack.size = copied;
	return stack;
}

/* Everything after the period, in the order in which the kernel writes it. */
static bool decode_sample_tail(const struct op_layout *layout, struct op_cursor cursor,
			       struct op_sample *sample)
{
	uint64_t type = layout->sample_type;

	if (type & PERF_SAMPLE_READ)
		sample->read = take_read(&cursor, layout->read_format);
	if (type & PERF_SAMPLE_CALLCHAIN)
		sample->callchain = take_words(&cursor, op_cursor_u64(&cursor));
	if (type & PERF_SAMPLE_RAW)
		sample->raw = take_padded_bytes(&cursor, op_cursor_u32(&cursor));
	if (type & PERF_SAMPLE_BRANCH_STACK)
		sample->branches = take_branches(&cursor, layout->branch_sample_type);
	if (type & PERF_SAMPLE_REGS_USER)
		sample->user_registers = take_registers(&cursor, layout->regs_user_mask);
	if (type & PERF_SAMPLE_STACK_USER)
		sample->user_stack = take_stack(&cursor);
	if (type & (PERF_SAMPLE_WEIGHT | PERF_SAMPLE_WEIGHT_STRUCT))
		sample->weight.full = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_DATA_SRC)
		sample->data_source = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_TRANSACTION)
		sample->transaction = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_REGS_INTR)
		sample->interrupt_registers = take_registers(&cursor, layout->regs_intr_mask);
	if (type & PERF_SAMPLE_PHYS_ADDR)
		sample->physical_addr = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_CGROUP)
		sample->cgroup = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_DATA_PAGE_SIZE)
		sample->data_page_size = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_CODE_PAGE_SIZE)
		sample->code_page_size = op_cursor_u64(&cursor);
	/* Last, although the kernel's header lists it before the page sizes. */
	if (type & PERF_SAMPLE_AUX)
		sample->aux = take_bytes(&cursor, op_cursor_u64(&cursor));
	return !cursor.failed;
}

bool op_sample_decode(const struct op_layout *layout, const struct perf_event_header *header,
		      struct op_sample *sample)
{
	struct op_cursor cursor = body_of(header);
	uint64_t type = layout->sample_type;

	sample->misc = header->misc;
	if (type & PERF_SAMPLE_IDENTIFIER)
		sample->id = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_IP)
		sample->ip = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_TID) {
		sample->pid = op_cursor_u32(&cursor);
		sample->tid = op_cursor_u32(&cursor);
	}
	if (type & PERF_SAMPLE_TIME)
		sample->time = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_ADDR)
		sample->addr = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_ID)
		sample->id = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_STREAM_ID)
		sample->stream_id = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_CPU)
		sample->cpu = (uint32_t)op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_PERIOD)
		sample->period = op_cursor_u64(&cursor);
	if (type & ~(uint64_t)(ONE_WORD_FIELDS | PERF_SAMPLE_CGROUP))
		return decode_sample_tail(layout, cursor, sample);
	if (type & PERF_SAMPLE_CGROUP)
		sample->cgroup = op_cursor_u64(&cursor);
	return !cursor.failed;
}

/* Read the fields that sample_id_all puts at the end of a record, and cut them off @body. */
static void take_trailer(uint64_t type, struct op_cursor *body, struct op_record *record)
{
	size_t size =
		bits_in(type & (PERF_SAMPLE_TID | PERF_SAMPLE_TIME | TRAILER_AFTER_TIME)) * WORD;

	if (size > body->left) {
		op_cursor_fail(body);
		return;
	}
	body->left -= size;

	struct op_cursor cursor = op_cursor_over(body->next + body->left, size);

	if (type & PERF_SAMPLE_TID) {
		record->pid = op_cursor_u32(&cursor);
		record->tid = op_cursor_u32(&cursor);
	}
	if (type & PERF_SAMPLE_TIME)
		record->time = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_ID)
		record->id = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_STREAM_ID)
		record->stream_id = op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_CPU)
		record->cpu = (uint32_t)op_cursor_u64(&cursor);
	if (type & PERF_SAMPLE_IDENTIFIER)
		record->id = op_cursor_u64(&cursor);
}

static void take_task(struct op_cursor *cursor, struct op_record *record)
{
	record->pid = op_cursor_u32(cursor);
	record->tid = op_cursor_u32(cursor);
}

/* Some records have a time of their own; the trailer's is the one that they were ordered by. */
static void take_own_time(struct op_cursor *cursor, struct op_record *record)
{
	uint64_t time = op_cursor_u64(cursor);

	if (!record->time)
		record->time = time;
}

static void take_mmap(struct op_cursor *cursor, struct op_record *record)
{
	struct op_mmap *mmap = &record->mmap;

	take_task(cursor, record);
	mmap->start = op_cursor_u64(cursor);
	mmap->size = op_cursor_u64(cursor);
	mmap->offset = op_cursor_u64(cursor);
	if (record->type == PERF_RECORD_MMAP2) {
		if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
			uint8_t size = (uint8_t)op_cursor_u32(cursor);

			mmap->build_id = take_bytes(cursor, BUILD_ID_ROOM);
			mmap->build_id.size = size;
			if (size > BUILD_ID_ROOM)
				op_cursor_fail(cursor);
		} else {
			mmap->major = op_cursor_u32(cursor);
			mmap->minor = op_cursor_u32(cursor);
			mmap->inode = op_cursor_u64(cursor);
			mmap->generation = op_cursor_u64(cursor);
		}
		mmap->prot = op_cursor_u32(cursor);
		mmap->flags = op_cursor_u32(cursor);
	}
	mmap->path = op_cursor_string(cursor);
}

static void take_text_poke(struct op_cursor *cursor, struct op_record *record)
{
	record->text_poke.address = op_cursor_u64(cursor);

	uint16_t before = op_cursor_u16(cursor);
	uint16_t after = op_cursor_u16(cursor);

	record->text_poke.before = take_bytes(cursor, before);
	record->text_poke.after = take_bytes(cursor, after);
}

static void take_body(const struct op_layout *layout, struct op_cursor *cursor,
		      struct op_record *record)
{
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		take_mmap(cursor, record);
		break;
	case PERF_RECORD_LOST:
		record->id = op_cursor_u64(cursor);
		record->lost = op_cursor_u64(cursor);
		break;
	case PERF_RECORD_LOST_SAMPLES:
		record->lost = op_cursor_u64(cursor);
		break;
	case PERF_RECORD_COMM:
		take_task(cursor, record);
		record->comm = op_cursor_string(cursor);
		break;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		record->pid = op_cursor_u32(cursor);
		record->other.pid = op_cursor_u32(cursor);
		record->tid = op_cursor_u32(cursor);
		record->other.tid = op_cursor_u32(cursor);
		take_own_time(cursor, record);
		break;
	case PERF_RECORD_THROTTLE:
	case PERF_RECORD_UNTHROTTLE:
		take_own_time(cursor, record);
		record->id = op_cursor_u64(cursor);
		record->stream_id = op_cursor_u64(cursor);
		break;
	case PERF_RECORD_READ:
		take_task(cursor, record);
		record->read = take_read(cursor, layout->read_format);
		break;
	case PERF_RECORD_AUX:
		record->aux.offset = op_cursor_u64(cursor);
		record->aux.size = op_cursor_u64(cursor);
		record->aux.flags = op_cursor_u64(cursor);
		break;
	case PERF_RECORD_ITRACE_START:
		take_task(cursor, record);
		break;
	case PERF_RECORD_SWITCH_CPU_WIDE:
		record->other.pid = op_cursor_u32(cursor);
		record->other.tid = op_cursor_u32(cursor);
		break;
	case PERF_RECORD_NAMESPACES:
		take_task(cursor, record);
		record->namespaces.count = op_cursor_u64(cursor);
		record->namespaces.links = op_cursor_take(cursor, record->namespaces.count,
							  sizeof(*record->namespaces.links));
		break;
	case PERF_RECORD_KSYMBOL:
		record->ksymbol.address = op_cursor_u64(cursor);
		record->ksymbol.size = op_cursor_u32(cursor);
		record->ksymbol.type = op_cursor_u16(cursor);
		record->ksymbol.flags = op_cursor_u16(cursor);
		record->ksymbol.name = op_cursor_string(cursor);
		break;
	case PERF_RECORD_BPF_EVENT:
		record->bpf.type = op_cursor_u16(cursor);
		record->bpf.flags = op_cursor_u16(cursor);
		record->bpf.id = op_cursor_u32(cursor);
		op_cursor_copy(cursor, record->bpf.tag, sizeof(record->bpf.tag));
		break;
	case PERF_RECORD_CGROUP:
		record->cgroup.id = op_cursor_u64(cursor);
		record->cgroup.path = op_cursor_string(cursor);
		break;
	case PERF_RECORD_TEXT_POKE:
		take_text_poke(cursor, record);
		break;
	case PERF_RECORD_AUX_OUTPUT_HW_ID:
		record->hardware_id = op_cursor_u64(cursor);
		break;
	case OP_RECORD_CALLCHAIN_DEFERRED:
		record->deferred.cookie = op_cursor_u64(cursor);
		record->deferred.callchain = take_words(cursor, op_cursor_u64(cursor));
		break;
	default:
		/* PERF_RECORD_SWITCH is all in misc and the trailer. */
		break;
	}
}

bool op_record_decode(const struct op_layout *layout, const struct perf_event_header *header,
		      struct op_record *record)
{
	struct op_cursor cursor = body_of(header);

	record->type = header->type;
	record->misc = header->misc;
	if (layout->sample_id_all)
		take_trailer(layout->sample_type, &cursor, record);
	take_body(layout, &cursor, record);
	/* Foreign bytes must not pass for a record that a source made. */
	return !cursor.failed && header->type < OP_RECORD_MALFORMED;
}

uint64_t op_record_time(const struct op_layout *layout, const struct perf_event_header *header)
{
	uint64_t type = layout->sample_type;
	size_t words = header->size / WORD;
	size_t at;

	if (!(type & PERF_SAMPLE_TIME))
		return 0;
	if (header->type == PERF_RECORD_SAMPLE)
		at = 1 +
		     bits_in(type & (PERF_SAMPLE_IDENTIFIER | PERF_SAMPLE_IP | PERF_SAMPLE_TID));
	else if (layout->sample_id_all)
		at = words - 1 - bits_in(type & TRAILER_AFTER_TIME);
	else
		return 0;
	return at > 0 && at < words ? ((const uint64_t *)(const void *)header)[at] : 0;
}
