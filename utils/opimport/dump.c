#include "utils/opimport/dump.h"

#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "utils/format/json_writer.h"

struct line {
	struct json_writer *writer;
	json_object *object;
};

static struct line within(struct line line, const char *key, json_object *value)
{
	return (struct line){ line.writer, json_put(line.writer, line.object, key, value) };
}

static void count(struct line line, const char *key, uint64_t value)
{
	json_put_count(line.writer, line.object, key, value);
}

static void text(struct line line, const char *key, const char *value)
{
	json_put_text(line.writer, line.object, key, value);
}

static void flag(struct line line, const char *key, bool value)
{
	within(line, key, json_object_new_boolean(value));
}

/* Tasks that are gone or outside the namespace have -1. */
static void task(struct line line, const char *key, uint32_t id)
{
	within(line, key, json_object_new_int((int32_t)id));
}

/* As text, since many readers of JSON have only 53 bits for a number. */
static void word(struct line line, const char *key, uint64_t value)
{
	char digits[20];

	snprintf(digits, sizeof(digits), "0x%" PRIx64, value);
	text(line, key, digits);
}

static void words(struct line line, const char *key, struct op_words values)
{
	struct line list = within(line, key, json_object_new_array());

	for (uint64_t i = 0; i < values.count; i++)
		word(list, NULL, values.words[i]);
}

static void bytes(struct line line, const char *key, struct op_bytes value)
{
	static const char digits[] = "0123456789abcdef";
	OP_AUTO(op_freep) char *hex = calloc(2 * value.size + 1, 1);

	line.writer->failed |= !hex;
	for (uint64_t i = 0; hex && i < 2 * value.size; i++)
		hex[i] = digits[value.data[i / 2] >> (i % 2 ? 0 : 4) & 0xf];
	text(line, key, hex ? hex : "");
}

static void put_read(struct line line, const struct op_read *read)
{
	struct line values = within(line, "read", json_object_new_array());

	if (read->format & PERF_FORMAT_TOTAL_TIME_ENABLED)
		count(line, "time_enabled", read->time_enabled);
	if (read->format & PERF_FORMAT_TOTAL_TIME_RUNNING)
		count(line, "time_running", read->time_running);
	for (uint64_t i = 0; i < read->count; i++) {
		struct line one = within(values, NULL, json_object_new_object());
		struct op_read_value value = op_read_value(read, i);

		count(one, "value", value.value);
		if (read->format & PERF_FORMAT_ID)
			count(one, "id", value.id);
		if (read->format & PERF_FORMAT_LOST)
			count(one, "lost", value.lost);
	}
}

static void put_branches(struct line line, const struct op_layout *layout,
			 const struct op_branches *branches)
{
	struct line list = within(line, "branches", json_object_new_array());

	if (layout->branch_sample_type & PERF_SAMPLE_BRANCH_HW_INDEX)
		word(line, "branch_hardware_index", branches->hardware_index);
	for (uint64_t i = 0; i < branches->count; i++) {
		const struct perf_branch_entry *entry = &branches->entries[i];
		struct line one = within(list, NULL, json_object_new_object());

		word(one, "from", entry->from);
		word(one, "to", entry->to);
		flag(one, "mispredicted", entry->mispred);
		flag(one, "predicted", entry->predicted);
		flag(one, "in_transaction", entry->in_tx);
		flag(one, "aborted", entry->abort);
		count(one, "cycles", entry->cycles);
		count(one, "kind", entry->type);
		word(one, "flags", ((const uint64_t *)(const void *)entry)[2]);
		if (branches->counters)
			word(one, "counters", branches->counters[i]);
	}
}

static void put_registers(struct line line, const char *key, uint64_t mask,
			  const struct op_registers *registers)
{
	struct line all = within(line, key, json_object_new_object());

	count(all, "abi", registers->abi);
	word(all, "mask", mask);
	words(all, "values", registers->values);
}

/* Those that other records have too, at their end. */
static void put_identity(struct line line, uint64_t type, const struct op_sample *sample)
{
	if (type & PERF_SAMPLE_TID) {
		task(line, "pid", sample->pid);
		task(line, "tid", sample->tid);
	}
	if (type & PERF_SAMPLE_TIME)
		count(line, "time", sample->time);
	if (type & (PERF_SAMPLE_ID | PERF_SAMPLE_IDENTIFIER))
		count(line, "id", sample->id);
	if (type & PERF_SAMPLE_STREAM_ID)
		count(line, "stream_id", sample->stream_id);
	if (type & PERF_SAMPLE_CPU)
		task(line, "cpu", sample->cpu);
}

static void put_single_words(struct line line, uint64_t type, const struct op_sample *sample)
{
	const struct {
		uint64_t field;
		void (*put)(struct line line, const char *key, uint64_t value);
		const char *key;
		uint64_t value;
	} fields[] = {
		{ PERF_SAMPLE_IP, word, "ip", sample->ip },
		{ PERF_SAMPLE_ADDR, word, "addr", sample->addr },
		{ PERF_SAMPLE_PERIOD, count, "period", sample->period },
		{ PERF_SAMPLE_WEIGHT, count, "weight", sample->weight.full },
		{ PERF_SAMPLE_WEIGHT_STRUCT, count, "weight", sample->weight.var1_dw },
		{ PERF_SAMPLE_WEIGHT_STRUCT, count, "weight2", sample->weight.var2_w },
		{ PERF_SAMPLE_WEIGHT_STRUCT, count, "weight3", sample->weight.var3_w },
		{ PERF_SAMPLE_DATA_SRC, word, "data_src", sample->data_source },
		{ PERF_SAMPLE_TRANSACTION, word, "transaction", sample->transaction },
		{ PERF_SAMPLE_PHYS_ADDR, word, "phys_addr", sample->physical_addr },
		{ PERF_SAMPLE_CGROUP, count, "cgroup", sample->cgroup },
		{ PERF_SAMPLE_DATA_PAGE_SIZE, count, "data_page_size", sample->data_page_size },
		{ PERF_SAMPLE_CODE_PAGE_SIZE, count, "code_page_size", sample->code_page_size },
	};

	for (size_t i = 0; i < OP_COUNT_OF(fields); i++)
		if (type & fields[i].field)
			fields[i].put(line, fields[i].key, fields[i].value);
}

static bool put_sample(struct line line, const struct op_data_item *item)
{
	const struct op_layout *layout = &item->event->layout;
	uint64_t type = layout->sample_type;
	struct op_sample sample = { 0 };

	if (!op_sample_decode(layout, item->header, &sample))
		return false;
	put_identity(line, type, &sample);
	put_single_words(line, type, &sample);
	if (type & PERF_SAMPLE_READ)
		put_read(line, &sample.read);
	if (type & PERF_SAMPLE_CALLCHAIN)
		words(line, "callchain", sample.callchain);
	if (type & PERF_SAMPLE_RAW)
		bytes(line, "raw", sample.raw);
	if (type & PERF_SAMPLE_BRANCH_STACK)
		put_branches(line, layout, &sample.branches);
	if (type & PERF_SAMPLE_REGS_USER)
		put_registers(line, "user_registers", layout->regs_user_mask,
			      &sample.user_registers);
	if (type & PERF_SAMPLE_STACK_USER)
		bytes(line, "user_stack", sample.user_stack);
	if (type & PERF_SAMPLE_REGS_INTR)
		put_registers(line, "interrupt_registers", layout->regs_intr_mask,
			      &sample.interrupt_registers);
	if (type & PERF_SAMPLE_AUX)
		bytes(line, "aux", sample.aux);
	return true;
}

static void put_mapping(struct line line, const struct op_record *record)
{
	const struct op_mmap *mmap = &record->mmap;

	word(line, "start", mmap->start);
	word(line, "length", mmap->size);
	word(line, "offset", mmap->offset);
	text(line, "path", mmap->path);
	if (record->type == PERF_RECORD_MMAP)
		return;
	if (record->misc & PERF_RECORD_MISC_MMAP_BUILD_ID) {
		bytes(line, "build_id", mmap->build_id);
	} else {
		count(line, "major", mmap->major);
		count(line, "minor", mmap->minor);
		count(line, "inode", mmap->inode);
		count(line, "generation", mmap->generation);
	}
	count(line, "prot", mmap->prot);
	count(line, "flags", mmap->flags);
}

static void put_namespaces(struct line line, const struct op_record *record)
{
	struct line list = within(line, "namespaces", json_object_new_array());

	for (uint64_t i = 0; i < record->namespaces.count; i++) {
		struct line one = within(list, NULL, json_object_new_object());

		count(one, "device", record->namespaces.links[i].dev);
		count(one, "inode", record->namespaces.links[i].ino);
	}
}

static void put_kernel_change(struct line line, const struct op_record *record)
{
	if (record->type == PERF_RECORD_KSYMBOL) {
		word(line, "address", record->ksymbol.address);
		count(line, "length", record->ksymbol.size);
		count(line, "kind", record->ksymbol.type);
		count(line, "flags", record->ksymbol.flags);
		text(line, "name", record->ksymbol.name);
	} else if (record->type == PERF_RECORD_BPF_EVENT) {
		count(line, "kind", record->bpf.type);
		count(line, "flags", record->bpf.flags);
		count(line, "program", record->bpf.id);
		bytes(line, "tag", (struct op_bytes){ record->bpf.tag, sizeof(record->bpf.tag) });
	} else {
		word(line, "address", record->text_poke.address);
		bytes(line, "before", record->text_poke.before);
		bytes(line, "after", record->text_poke.after);
	}
}

/* Returns which fields of the identity the record has of its own. */
static uint64_t put_body(struct line line, const struct op_record *record)
{
	switch (record->type) {
	case PERF_RECORD_MMAP:
	case PERF_RECORD_MMAP2:
		put_mapping(line, record);
		return PERF_SAMPLE_TID;
	case PERF_RECORD_COMM:
		text(line, "comm", record->comm);
		return PERF_SAMPLE_TID;
	case PERF_RECORD_FORK:
	case PERF_RECORD_EXIT:
		task(line, "ppid", record->other.pid);
		task(line, "ptid", record->other.tid);
		return PERF_SAMPLE_TID | PERF_SAMPLE_TIME;
	case PERF_RECORD_SWITCH_CPU_WIDE:
		task(line, "other_pid", record->other.pid);
		task(line, "other_tid", record->other.tid);
		return 0;
	case PERF_RECORD_LOST:
	case PERF_RECORD_LOST_SAMPLES:
		count(line, "lost", record->lost);
		return record->type == PERF_RECORD_LOST ? PERF_SAMPLE_ID : 0;
	case PERF_RECORD_THROTTLE:
	case PERF_RECORD_UNTHROTTLE:
		return PERF_SAMPLE_TIME | PERF_SAMPLE_ID | PERF_SAMPLE_STREAM_ID;
	case PERF_RECORD_READ:
		put_read(line, &record->read);
		return PERF_SAMPLE_TID;
	case PERF_RECORD_AUX:
		word(line, "offset", record->aux.offset);
		word(line, "length", record->aux.size);
		count(line, "flags", record->aux.flags);
		return 0;
	case PERF_RECORD_ITRACE_START:
		return PERF_SAMPLE_TID;
	case PERF_RECORD_NAMESPACES:
		put_namespaces(line, record);
		return PERF_SAMPLE_TID;
	case PERF_RECORD_KSYMBOL:
	case PERF_RECORD_BPF_EVENT:
	case PERF_RECORD_TEXT_POKE:
		put_kernel_change(line, record);
		return 0;
	case PERF_RECORD_CGROUP:
		count(line, "cgroup", record->cgroup.id);
		text(line, "path", record->cgroup.path);
		return 0;
	case PERF_RECORD_AUX_OUTPUT_HW_ID:
		count(line, "hardware_id", record->hardware_id);
		return 0;
	case OP_RECORD_CALLCHAIN_DEFERRED:
		word(line, "cookie", record->deferred.cookie);
		words(line, "callchain", record->deferred.callchain);
		return 0;
	default:
		return 0;
	}
}

static bool put_record(struct line line, const struct op_data_item *item)
{
	const struct op_layout *layout = &item->event->layout;
	struct op_record record = { 0 };

	if (item->header->type > OP_RECORD_CALLCHAIN_DEFERRED ||
	    !op_record_decode(layout, item->header, &record))
		return false;

	uint64_t own = put_body(line, &record);

	put_identity(line, own | (layout->sample_id_all ? layout->sample_type : 0),
		     &(struct op_sample){ .pid = record.pid,
					  .tid = record.tid,
					  .time = record.time,
					  .id = record.id,
					  .stream_id = record.stream_id,
					  .cpu = record.cpu });
	return true;
}

static int dump_record(const struct op_data_item *item, FILE *out)
{
	const struct perf_event_header *header = item->header;
	struct json_writer writer = { 0 };
	struct line line = { &writer, json_object_new_object() };
	const char *name = op_data_record_name(header->type);

	text(line, "type", name ? name : "unknown");
	count(line, "type_number", header->type);
	count(line, "misc", header->misc);
	count(line, "size", header->size);
	if (item->event)
		text(line, "event", item->event->name);
	if (!item->event ||
	    !(header->type == PERF_RECORD_SAMPLE ? put_sample : put_record)(line, item))
		bytes(line, "bytes",
		      (struct op_bytes){ (const uint8_t *)(header + 1),
					 header->size - sizeof(*header) });
	if (item->payload.size)
		bytes(line, "payload", item->payload);
	return json_print_line(&writer, line.object, out);
}

int dump_records(struct op_data *data, FILE *out, struct op_error *error)
{
	struct op_data_item item;
	int err;

	while (!(err = op_data_next(data, &item, error)) && item.header && !ferror(out))
		if (dump_record(&item, out))
			return op_fail_memory(error);
	return err;
}
