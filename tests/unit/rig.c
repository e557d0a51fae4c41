#include "tests/unit/rig.h"

#include "libop/base/text.h"

struct rig *rig_create(struct opd_recorder_options options)
{
	static const struct odb_event event = { .name = "ticks", .period = 1, .depth = RIG_DEPTH };
	struct rig *rig = calloc(1, sizeof(*rig));
	struct op_error error;

	require(rig);
	require_ok(odb_store_open(RIG_STORE, no_warnings(), &rig->store, &error));
	rig->log = (struct opd_log){ .program = "recorder", .terminal = stderr };
	options.store = rig->store;
	options.log = &rig->log;
	options.start = rig->now = RIG_START;
	options.slice = 10 * OP_SECOND;
	if (!options.events) {
		options.events = &event;
		options.event_count = 1;
	}
	require_ok(opd_recorder_create(&options, &rig->recorder, &error));
	rig->sink = opd_recorder_sink(rig->recorder);
	return rig;
}

void rig_destroy(struct rig *rig)
{
	struct op_error ignored;

	/* A job that is still under way would be abandoned, and show up as a leak. */
	opd_recorder_identify(rig->recorder, 10 * OP_SECOND);
	opd_recorder_seal(rig->recorder, &ignored);
	opd_recorder_destroy(rig->recorder);
	odb_store_close(rig->store);
	free(rig);
}

void rig_send(struct rig *rig, struct op_record record)
{
	record.counter = OP_NO_COUNTER;
	if (!record.time)
		record.time = ++rig->now;
	rig->sink.record(rig->sink.context, &record);
}

void rig_fork(struct rig *rig, uint32_t parent, uint32_t parent_tid, uint32_t pid, uint32_t tid)
{
	rig_send(rig, (struct op_record){ PERF_RECORD_FORK, .pid = pid, .tid = tid,
					  .other = { parent, parent_tid } });
}

void rig_exit(struct rig *rig, uint32_t pid, uint32_t tid)
{
	rig_send(rig, (struct op_record){ PERF_RECORD_EXIT, .pid = pid, .tid = tid });
}

void rig_rename(struct rig *rig, uint32_t pid, uint32_t tid, const char *comm)
{
	rig_send(rig, (struct op_record){ PERF_RECORD_COMM, .pid = pid, .tid = tid, .comm = comm });
}

void rig_mmap(struct rig *rig, uint32_t pid, uint64_t start, uint64_t size, uint64_t offset,
	      const char *path)
{
	struct op_mmap mmap = { start, size, offset, .major = 8, .path = path };

	for (const char *next = path; *next; next++)
		mmap.inode = mmap.inode * 131 + (uint8_t)*next;
	rig_send(rig,
		 (struct op_record){ PERF_RECORD_MMAP2, .pid = pid, .tid = pid, .mmap = mmap });
}

void rig_exec(struct rig *rig, uint32_t pid, const char *path)
{
	rig_send(rig, (struct op_record){ PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC, .pid = pid,
					  .tid = pid, .comm = op_base_name(path) });
	rig_mmap(rig, pid, PROGRAM, PAGE, 0, path);
}

void rig_kernel_code(struct rig *rig, uint32_t type, uint64_t address, const char *name)
{
	struct op_record record = { type, .ksymbol = { address, PAGE, .name = name ? name : "" } };

	record.ksymbol.flags = name ? 0 : PERF_RECORD_KSYMBOL_FLAGS_UNREGISTER;
	rig_send(rig, record);
}

void rig_send_sample(struct rig *rig, struct op_sample sample)
{
	if (!sample.misc)
		sample.misc =
			sample.ip >= KERNEL_BASE ? PERF_RECORD_MISC_KERNEL : PERF_RECORD_MISC_USER;
	if (!sample.period)
		sample.period = 1;
	if (!sample.time)
		sample.time = ++rig->now;
	rig->sink.sample(rig->sink.context, &sample);
}

void rig_sample(struct rig *rig, uint32_t pid, uint32_t tid, uint64_t ip)
{
	rig_send_sample(rig, (struct op_sample){ .pid = pid, .tid = tid, .ip = ip });
}

void rig_wait(struct rig *rig, uint64_t time)
{
	rig->now += time;
	opd_recorder_advance(rig->recorder, rig->now);
}

struct opd_recorder_status rig_status(const struct rig *rig)
{
	return opd_recorder_status(rig->recorder);
}

void rig_read(struct rig *rig, struct tally *tally)
{
	const uint64_t *stat = tally->stats.of;
	struct op_error error;
	uint64_t stored = 0;

	rig_wait(rig, 1);
	require_ok(opd_recorder_seal(rig->recorder, &error));
	tally_session(tally, RIG_SESSION, no_warnings());
	OP_FOR_EACH (line, &tally->lines)
		stored += line->samples;
	ck_assert_uint_eq(stat[ODB_STORED], stored);
	ck_assert_uint_eq(stat[ODB_RECEIVED],
			  stored + stat[ODB_FILTERED] + odb_stats_lost(&tally->stats));
	for (size_t i = 0; i < ODB_STAT_COUNT; i++)
		require(stat[i] == rig_status(rig).stats.of[i]);
}

void rig_expect_keys(struct rig *rig, const char *const *keys)
{
	OP_AUTO(tally_free) struct tally found = { 0 };
	OP_AUTO(tally_free) struct tally expected = { 0 };

	for (; *keys; keys++)
		tally_add(&expected, *keys, 1, 1);
	rig_read(rig, &found);
	assert_same_tally(&found, &expected);
}
