/* perf.data, dumped and imported. */
#include "utils/opimport/import.h"
#include "tests/fuzz/fuzz.h"
#include "utils/opimport/dump.h"

OP_DEFINE_CLEANUP(struct op_data, op_data_close)

static struct op_data *open_input(int fd)
{
	struct op_data *data = NULL;
	struct op_error error;

	op_data_open(fd, (struct op_data_options){ .wants_payloads = true }, &data, &error);
	return data;
}

static void run_dump(struct op_cursor input)
{
	fuzz_write("perf.data", input);

	OP_AUTO(op_closep) int fd = open("perf.data", O_RDONLY);
	OP_AUTO(op_data_closep) struct op_data *data = open_input(fd);
	OP_AUTO(op_fclosep) FILE *out = fopen("/dev/null", "w");
	struct op_error error;

	expect(!data || !dump_records(data, out, &error));
}

static void import_once(struct op_cursor input, bool wants_calls)
{
	fuzz_write("perf.data", input);

	OP_AUTO(op_closep) int fd = open("perf.data", O_RDONLY);
	OP_AUTO(op_data_closep) struct op_data *data = open_input(fd);
	struct opd_log log = { .program = "fuzz" };
	struct import_options options = {
		.log = &log, .wants_calls = wants_calls, .trace_period = 3, .root = "nowhere"
	};
	struct odb_stats stats;
	struct op_error error;

	if (!data)
		return;
	expect(!odb_store_open("store", (struct op_warner){ 0 }, &options.store, &error));
	if (!import_records(data, &options, &stats, &error))
		expect(stats.of[ODB_RECEIVED] ==
		       stats.of[ODB_STORED] + stats.of[ODB_FILTERED] + odb_stats_lost(&stats));
	odb_store_close(options.store);
	fuzz_remove("store");
}

static void run_import(struct op_cursor input)
{
	import_once(input, false);
	import_once(input, true);
}

const struct fuzz_target import_targets[] = {
	{ "perf-data", run_dump },
	{ "import", run_import },
	{ 0 },
};
