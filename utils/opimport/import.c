#include "utils/opimport/import.h"

#include <inttypes.h>
#include <sys/param.h>
#include <xxhash.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/opimport/originals.h"
#include "utils/opimport/stacks.h"
#include "utils/opimport/traces.h"

#define SLICE (10 * OP_SECOND)
/* Of the recording's time; the recorder then tidies up. */
#define ROUND OP_SECOND
/* So that no sum of times overflows. */
#define LATEST_TIME (UINT64_C(1) << 62)
#define KEEPER_PATIENCE (5 * OP_MINUTE)

enum { RECORDS_PER_PROGRESS = 1 << 12, KERNEL_THREADS_PARENT = 2, NO_COUNTER = UINT8_MAX };

struct import {
	const struct import_options *options;
	const struct op_data_facts *facts;
	struct originals originals;
	struct opd_foreign foreign;
	/* The kernel's records from before the first with a time, end to end. */
	struct op_buffer prelude;
	struct opd_recorder *recorder;
	struct op_sink sink;
	uint64_t now;
	uint64_t advanced_at;
	/* By event. */
	uint8_t counters[OP_DATA_MOST_EVENTS];
	/* By counter: what LOST records have said, and what perf has said at the end. */
	uint64_t lost[ODB_MAX_COUNTERS];
	uint64_t lost_in_all[ODB_MAX_COUNTERS];
	/* By the id of a counter that is read with another's samples: its last value, plus one. */
	struct op_map readings;
	struct stacks stacks;
	/* By counter. */
	struct op_extras extras[ODB_MAX_COUNTERS];
	/* NULL unless calls are wanted. */
	struct traces *traces;
	uint64_t branches;
	bool has_trace;
	uint64_t unknown_records;
	uint64_t samples_of_other_events;
};

static void import_destroy(struct import *import)
{
	opd_recorder_destroy(import->recorder);
	traces_destroy(import->traces);
	op_buffer_free(&import->prelude);
	op_map_free(&import->readings);
	free(import);
}

static bool is_clock(const struct perf_event_attr *attr)
{
	return attr->type == PERF_TYPE_SOFTWARE && (attr->config == PERF_COUNT_SW_CPU_CLOCK ||
						    attr->config == PERF_COUNT_SW_TASK_CLOCK);
}

static struct odb_event describe_event(const struct op_data_event *event)
{
	const struct perf_event_attr *attr = &event->attr;
	struct odb_event stored = {
		.period = attr->freq ? 0 : attr->sample_period,
		.frequency = attr->freq ? attr->sample_freq : 0,
		.flags = (attr->exclude_kernel ? 0U : ODB_EVENT_IN_KERNEL) |
			 (attr->exclude_user ? 0U : ODB_EVENT_IN_USER) |
			 (is_clock(attr) ? ODB_EVENT_IS_TIME : 0U),
		.depth = stacks_depth(event),
	};

	op_text_fill(stored.name, sizeof(stored.name), event->name);
	return stored;
}

static bool is_wanted(const struct import *import, const struct op_data_event *event)
{
	if (import->options->event)
		return !strcmp(import->options->event, event->name);
	/* It is there for the mappings. */
	return event->attr.type != PERF_TYPE_SOFTWARE ||
	       event->attr.config != PERF_COUNT_SW_DUMMY || import->facts->events.count == 1;
}

static int refuse_event(const struct import *import, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer names = { 0 };

	OP_FOR_EACH (event, &import->facts->events)
		op_buffer_printf(&names, "%s%s", names.size ? ", " : "", event->name);
	if (!import->options->event || !names.size)
		return op_fail(error, -EBADMSG, "it has no event that takes samples");
	return op_fail(error, -EINVAL, "it has no event '%s', only %s", import->options->event,
		       op_buffer_text(&names));
}

static void choose_events(struct import *import, struct odb_event *events,
			  struct opd_recorder_options *options)
{
	memset(import->counters, NO_COUNTER, sizeof(import->counters));
	if (import->traces) {
		events[options->event_count++] = traces_event(import->traces);
		if (import->options->trace_period)
			events[options->event_count++] =
				traces_sampled_event(import->traces, import->options->trace_period);
		return;
	}
	OP_FOR_EACH (event, &import->facts->events) {
		if (!is_wanted(import, event) || options->event_count == ODB_MAX_COUNTERS)
			continue;
		import->counters[event - import->facts->events.items] =
			(uint8_t)options->event_count;
		import->extras[options->event_count] =
			op_data_extras_of(import->facts, event, import->options->unwanted_extras);
		events[options->event_count++] = describe_event(event);
		if (event->attr.sample_type & PERF_SAMPLE_STACK_USER)
			options->chain_depth_with_tables = stacks_chain_depth(event);
	}
}

static void send_record(struct import *import, const struct op_record *record)
{
	import->sink.record(import->sink.context, record);
}

static bool is_kernel_mapping(const struct op_record *record)
{
	return (record->type == PERF_RECORD_MMAP || record->type == PERF_RECORD_MMAP2) &&
	       (record->misc & PERF_RECORD_MISC_CPUMODE_MASK) == PERF_RECORD_MISC_KERNEL;
}

static bool is_kernel_itself(const struct op_mmap *mmap)
{
	return !strncmp(mmap->path, "[kernel.", strlen("[kernel."));
}

/* By its file, such as /lib/modules/6.1/nf-nat.ko.xz, or as "[nf_nat]". */
static void send_module(struct import *import, const struct op_mmap *mmap)
{
	char name[64];

	op_text_fill(name, sizeof(name), op_base_name(mmap->path + (mmap->path[0] == '[')));
	name[strcspn(name, ".]")] = '\0';
	for (char *dash; (dash = strchr(name, '-'));)
		*dash = '_';
	send_record(import, &(struct op_record){ .type = OP_RECORD_MODULE,
						 .ksymbol = { mmap->start,
							      (uint32_t)MIN(mmap->size, UINT32_MAX),
							      .name = name } });
}

static void send_kernel(struct import *import, const struct op_mmap *mmap)
{
	struct kernel_starts starts = originals_find_kernel(&import->originals, mmap);

	import->foreign.kernel_start = starts.running;
	send_record(import, &(struct op_record){ .type = OP_RECORD_KERNEL,
						 .ksymbol = { starts.recorded, .name = "" } });
}

/* At the end, perf tells each event's total as if the hardware had lost it. */
static void send_loss(struct import *import, const struct op_data_item *item,
		      struct op_record *record)
{
	int by_id = op_data_event_with_id(import->facts, record->id);
	uint32_t counter = import->counters[by_id < 0 ? item->event_number : by_id];

	record->counter = counter == NO_COUNTER ? 0 : counter;
	if (record->type == PERF_RECORD_LOST_SAMPLES && !item->time &&
	    (item->event->layout.read_format & PERF_FORMAT_LOST)) {
		import->lost_in_all[record->counter] += record->lost;
		return;
	}
	import->lost[record->counter] += record->type == PERF_RECORD_LOST ? record->lost : 0;
	send_record(import, record);
}

static void take_branch(void *context, const struct op_branch *branch)
{
	struct import *import = context;
	struct op_branch_sink sink = opd_recorder_branch_sink(import->recorder);

	sink.take(sink.context, branch);
	if (++import->branches % RECORDS_PER_PROGRESS == 0 && import->options->on_progress)
		import->options->on_progress(import->options->context, import->branches);
}

static void take_record(struct import *import, const struct op_data_item *item)
{
	uint32_t counter = import->counters[item->event_number];
	struct op_record record = { .counter = counter == NO_COUNTER ? OP_NO_COUNTER : counter };

	if (!op_record_decode(&item->event->layout, item->header, &record))
		record = (struct op_record){ OP_RECORD_MALFORMED, .counter = OP_NO_COUNTER };

	unsigned mode = record.misc & PERF_RECORD_MISC_CPUMODE_MASK;

	record.time = item->time ? MIN(item->time, LATEST_TIME) : 0;
	/* A process that perf has found running has none of its parent's mappings. */
	if (record.type == PERF_RECORD_FORK && !record.time && record.pid == record.tid &&
	    item->event->layout.sample_id_all) {
		uint32_t parent = record.other.pid;

		record = (struct op_record){
			OP_RECORD_PROCESS, .counter = OP_NO_COUNTER, .pid = record.pid,
			.process = { parent, .is_kernel_thread = parent == KERNEL_THREADS_PARENT }
		};
	}
	if (mode == PERF_RECORD_MISC_GUEST_KERNEL || mode == PERF_RECORD_MISC_GUEST_USER)
		return;
	if (import->traces)
		traces_follow(import->traces, &record,
			      (struct op_branch_sink){ take_branch, import });
	if (is_kernel_mapping(&record))
		(is_kernel_itself(&record.mmap) ? send_kernel : send_module)(import, &record.mmap);
	else if (record.type == PERF_RECORD_LOST || record.type == PERF_RECORD_LOST_SAMPLES)
		send_loss(import, item, &record);
	else
		send_record(import, &record);
}

static void send_sample(struct import *import, int event, struct op_sample *sample)
{
	sample->counter = event < 0 ? NO_COUNTER : import->counters[event];
	if (sample->counter == NO_COUNTER)
		import->samples_of_other_events++;
	else
		import->sink.sample(import->sink.context, sample);
}

/* The leader of a group samples for all, with what each has counted so far. */
static void send_readings(struct import *import, struct op_sample *sample)
{
	for (uint64_t i = 0; i < sample->read.count; i++) {
		struct op_read_value value = op_read_value(&sample->read, i);
		uintptr_t before = (uintptr_t)op_map_get(&import->readings, value.id);
		int event = op_data_event_with_id(import->facts, value.id);

		sample->period = value.value - (before ? before - 1 : 0);
		/* NOLINTNEXTLINE(performance-no-int-to-ptr) */
		void *after = (void *)(uintptr_t)(value.value + 1);

		if (event >= 0 && after && !op_map_put(&import->readings, value.id, after) &&
		    (int64_t)sample->period > 0)
			send_sample(import, event, sample);
		/* Only the leader's format fits it. */
		sample->raw.size = 0;
	}
}

static void take_sample(struct import *import, const struct op_data_item *item)
{
	const struct op_data_event *event = item->event;
	uint32_t counter = event ? import->counters[item->event_number] : NO_COUNTER;
	struct op_sample sample = { .time = import->now };

	if (!event || !op_sample_decode(&event->layout, item->header, &sample)) {
		send_record(import,
			    &(struct op_record){ OP_RECORD_MALFORMED,
						 .counter = counter == NO_COUNTER ? 0 : counter });
		return;
	}
	if (!(event->attr.sample_type & PERF_SAMPLE_PERIOD))
		sample.period = event->attr.freq ? 1 : event->attr.sample_period;
	sample.time = MIN(sample.time, LATEST_TIME);
	stacks_adapt(&import->stacks, import->facts, event, &sample);
	if (sample.read.count && (sample.read.format & PERF_FORMAT_ID))
		send_readings(import, &sample);
	else
		send_sample(import, item->event_number, &sample);
}

static void set_clock(struct import *import, uint64_t first_time)
{
	const struct op_data_facts *facts = import->facts;
	uint64_t length = facts->last_time > first_time ? facts->last_time - first_time : 0;
	uint64_t start = facts->reference_wall_time
				 ? first_time + facts->reference_wall_time - facts->reference_time
				 : import->options->written_at - length;

	if (start > LATEST_TIME)
		start = import->options->written_at;
	import->foreign.wall_offset = start - first_time;
	import->originals.recorded_at = start;
	import->now = import->advanced_at = first_time;
}

static int create_recorder(struct import *import, struct op_error *error)
{
	const struct import_options *wishes = import->options;
	const struct op_data_facts *facts = import->facts;
	struct odb_event events[ODB_MAX_COUNTERS];
	struct opd_recorder_options options = { .store = wishes->store,
						.log = wishes->log,
						.events = events,
						.extras = import->extras,
						.machine.cpu_count = facts->cpu_count,
						.start = import->now,
						.slice = SLICE,
						.separate = wishes->separate,
						.is_replay = true,
						.foreign = &import->foreign };
	/* A recording does not say which boot it is of, so each counts as one of its own. */
	XXH128_hash_t boot = XXH3_128bits_withSeed(facts->release, strlen(facts->release),
						   op_hash_mix(import->now, wishes->written_at));

	memcpy(options.machine.boot_id, &boot, sizeof(options.machine.boot_id));
	op_text_fill(options.machine.cpu_model, sizeof(options.machine.cpu_model),
		     facts->cpu_model[0] ? facts->cpu_model : facts->architecture);
	choose_events(import, events, &options);

	int err = options.event_count ? 0 : refuse_event(import, error);

	if (!err && wishes->on_start)
		err = wishes->on_start(wishes->context, error);
	return err ? err : opd_recorder_create(&options, &import->recorder, error);
}

/* The recorder has to know the time, which perf's opening records do not. */
static int start(struct import *import, uint64_t first_time, struct op_error *error)
{
	set_clock(import, first_time);

	int err = import->prelude.failed ? op_fail_memory(error) : create_recorder(import, error);

	if (err)
		return err;
	import->sink = opd_recorder_sink(import->recorder);
	for (size_t at = 0; at < import->prelude.size;) {
		const struct perf_event_header *header = (void *)(import->prelude.data + at);
		int event = op_data_event_of(import->facts, header);

		if (event >= 0)
			take_record(import, &(struct op_data_item){
						    header, &import->facts->events.items[event],
						    .event_number = event });
		at += roundup(header->size, sizeof(uint64_t));
	}
	op_buffer_free(&import->prelude);
	return 0;
}

/* Files are kept meanwhile, and a slice is not sealed without them. */
static int wait_for_keeper(struct import *import, struct op_error *error)
{
	opd_recorder_identify(import->recorder, KEEPER_PATIENCE);
	return opd_recorder_check(import->recorder, error);
}

static int pass_time(struct import *import, uint64_t time, struct op_error *error)
{
	uint64_t deadline = opd_recorder_deadline(import->recorder);
	int err = time >= deadline ? wait_for_keeper(import, error) : 0;

	import->now = MAX(import->now, time);
	if (time >= deadline)
		opd_recorder_advance(import->recorder, deadline);
	if (time >= MIN(deadline, import->advanced_at + ROUND)) {
		opd_recorder_advance(import->recorder, time);
		import->advanced_at = time;
	}
	return err;
}

static int take_item(struct import *import, const struct op_data_item *item, struct op_error *error)
{
	const struct perf_event_header *header = item->header;
	bool is_sample = header->type == PERF_RECORD_SAMPLE;
	uint64_t time = MIN(item->time, LATEST_TIME);

	import->unknown_records += !op_data_record_name(header->type);
	import->has_trace |= header->type == OP_DATA_AUXTRACE;
	if (header->type > OP_RECORD_CALLCHAIN_DEFERRED || (!is_sample && !item->event))
		return 0;
	if (!import->recorder && !time && !is_sample &&
	    import->prelude.size < OP_DATA_LARGEST_QUEUE) {
		void *room =
			op_buffer_extend(&import->prelude, roundup(header->size, sizeof(uint64_t)));

		if (room)
			memcpy(room, header, header->size);
		return 0;
	}

	int err = import->recorder ? pass_time(import, time, error) : start(import, time, error);

	if (!err)
		(is_sample ? take_sample : take_record)(import, item);
	return err;
}

static void warn_of_omissions(const struct import *import)
{
	struct opd_log *log = import->options->log;
	const struct originals *originals = &import->originals;

	if (import->traces)
		traces_explain(import->traces, opd_log_warner(log));
	if (import->has_trace)
		opd_log_warn(log, "its branch trace was left out; --calls decodes that");
	if (import->unknown_records)
		opd_log_warn(log, "skipped %" PRIu64 " records of unknown types",
			     import->unknown_records);
	if (import->samples_of_other_events && !import->options->event)
		opd_log_warn(log,
			     "left out %" PRIu64 " samples, since a session has at most %d events; "
			     "--event chooses another",
			     import->samples_of_other_events, ODB_MAX_COUNTERS);
	if (import->stacks.unwalkable)
		opd_log_warn(log,
			     "%" PRIu64
			     " copies of stacks are cut: they are of another architecture "
			     "or of 32-bit code, or lack registers",
			     import->stacks.unwalkable);
	if (originals->different_count)
		opd_log_warn(
			log,
			"%s%s another build here, and so no names; --root finds the recording's",
			originals->first_different,
			originals->different_count > 1 ? " and other files have" : " has");
}

static int finish(struct import *import, struct op_error *error)
{
	if (import->traces) {
		traces_follow(import->traces, NULL, (struct op_branch_sink){ take_branch, import });
		opd_recorder_end_calls(import->recorder);
	}
	for (uint32_t i = 0; i < ODB_MAX_COUNTERS; i++)
		if (import->lost_in_all[i] > import->lost[i])
			send_record(import, &(struct op_record){ PERF_RECORD_LOST, .counter = i,
								 .lost = import->lost_in_all[i] -
									 import->lost[i] });
	opd_recorder_advance(import->recorder, import->now + 1);

	int err = wait_for_keeper(import, error);

	return err ? err : opd_recorder_seal(import->recorder, error);
}

static int next_item(struct import *import, struct op_data *data, struct op_data_item *ret,
		     struct op_error *error)
{
	if (!import->traces)
		return op_data_next(data, ret, error);
	*ret = traces_next(import->traces);
	return 0;
}

static int load_traces(struct import *import, struct op_data *data, struct op_error *error)
{
	int err = traces_load(data, &import->originals, &import->traces, error);

	return err ? err
		   : start(import, MIN(traces_first_time(import->traces), LATEST_TIME), error);
}

OP_DEFINE_CLEANUP(struct import, import_destroy)

int import_records(struct op_data *data, const struct import_options *options,
		   struct odb_stats *ret, struct op_error *error)
{
	struct import *created = calloc(1, sizeof(*created));

	if (!created)
		return op_fail_memory(error);

	OP_AUTO(import_destroyp) struct import *import = created;
	struct op_data_item item;
	int err;

	import->options = options;
	import->facts = op_data_facts(data);
	import->originals = (struct originals){ import->facts, .root = options->root };
	import->foreign = (struct opd_foreign){ originals_open, .context = &import->originals };
	if (options->wants_calls && (err = load_traces(import, data, error)))
		return err;
	for (uint64_t count = 1; !(err = next_item(import, data, &item, error)) && item.header &&
				 !(err = take_item(import, &item, error));
	     count++)
		if (count % RECORDS_PER_PROGRESS == 0 && options->on_progress)
			options->on_progress(options->context, import->branches);
	if (!err && !import->recorder)
		err = op_fail(error, -ENODATA, "it has no samples");
	if (!err)
		err = finish(import, error);
	if (err)
		return err;
	warn_of_omissions(import);
	*ret = opd_recorder_status(import->recorder).stats;
	return 0;
}
