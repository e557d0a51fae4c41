/* Command lines: their text, and when a reading of /proc is believed. */
#include "daemon/opd_cmdline.h"
#include "libop/base/clock.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

static struct op_buffer text_of(const char *bytes, size_t size, size_t limit)
{
	struct op_buffer text = { 0 };

	write_bytes("./cmdline", bytes, size);

	OP_AUTO(op_closep) int fd = open("cmdline", O_RDONLY | O_CLOEXEC);

	opd_cmdline_read(fd, limit, &text);
	return text;
}

#define BYTES(literal) literal, sizeof(literal) - 1

static const struct {
	const char *bytes;
	size_t size;
	const char *text;
} files[] = {
	{ BYTES(""), "" },
	{ BYTES("cc\0-c\0a b.c\0"), "cc -c a b.c" },
	{ BYTES("a\0\0b\0"), "a  b" },
	{ BYTES("db: idle\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0"), "db: idle" },
	{ BYTES("exactly\0twenty\0bytes"), "exactly twenty bytes" },
	{ BYTES("cc\0-I/one\0-I/two\0-I/three\0main.c\0"), "cc -I ... ree main.c" },
};

START_TEST(arguments_become_one_line)
{
	OP_AUTO(op_buffer_free)
	struct op_buffer text = text_of(files[_i].bytes, files[_i].size, 20);

	ck_assert_str_eq(op_buffer_text(&text), files[_i].text);
}
END_TEST

START_TEST(huge_one_keeps_both_ends)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };

	op_buffer_add_string(&file, "ld");
	for (int i = 0; i < 100000; i++)
		op_buffer_add_string(&file, "part.o");
	op_buffer_add_string(&file, "last.o");

	OP_AUTO(op_buffer_free)
	struct op_buffer text = text_of(file.data, file.size, OPD_LONGEST_CMDLINE);

	ck_assert_uint_eq(text.size, OPD_LONGEST_CMDLINE);
	require(!strncmp(text.data, "ld part.o part.o", 16));
	ck_assert_str_eq(op_buffer_text(&text) + text.size - 14, " part.o last.o");
}
END_TEST

enum story { PLAIN, LATE, NEXT_EXEC_BEFORE_THE_READING, NEXT_EXEC_AFTER_IT, PID_REUSED, STORIES };

/* The test's own process stands for one that has just had its exec. */
START_TEST(reading_counts_only_for_the_exec_that_it_saw)
{
	struct opd_procs procs;
	struct opd_cmdlines cmdlines = { &procs, .most_bytes = 1 << 20 };
	struct op_record exec = { PERF_RECORD_COMM,
				  PERF_RECORD_MISC_COMM_EXEC,
				  .pid = (uint32_t)getpid(),
				  .tid = (uint32_t)getpid(),
				  .time = _i == PID_REUSED ? 1 : op_now(),
				  .comm = "run" };
	struct op_record next = exec;

	opd_procs_init(&procs, NULL, 0, 0, SIZE_MAX);
	require_ok(opd_cmdlines_start(&cmdlines));
	opd_cmdlines_preview(&cmdlines, &exec);
	require(op_worker_wait(cmdlines.worker, 0, OP_MINUTE));
	next.time = _i == NEXT_EXEC_AFTER_IT ? op_now() : exec.time + 1;
	if (_i == NEXT_EXEC_BEFORE_THE_READING || _i == NEXT_EXEC_AFTER_IT)
		opd_cmdlines_preview(&cmdlines, &next);
	require(op_worker_wait(cmdlines.worker, 0, OP_MINUTE));
	opd_cmdlines_horizon(&cmdlines, _i == LATE ? exec.time + 1 : op_now());
	opd_procs_update(&procs, &exec);
	opd_cmdlines_update(&cmdlines, &exec);

	const struct opd_proc *proc = opd_procs_process(&procs, exec.pid);

	require(!proc->cmdline == (_i != PLAIN && _i != NEXT_EXEC_AFTER_IT));
	require(opd_cmdlines_horizon(&cmdlines, op_now()) == UINT64_MAX);
	opd_cmdlines_advance(&cmdlines, exec.time + 1);
	if (_i == NEXT_EXEC_BEFORE_THE_READING || _i == PID_REUSED)
		ck_assert_ptr_null(proc->cmdline);
	else
		assert_contains(proc->cmdline->text, program_invocation_name);
	opd_procs_free(&procs);
	opd_cmdlines_free(&cmdlines);
	ck_assert_uint_eq(cmdlines.texts.bytes, 0);
}
END_TEST

START_TEST(one_that_finds_no_room_holds_no_samples_back)
{
	struct opd_procs procs;
	struct opd_cmdlines cmdlines = { &procs, .most_bytes = 0 };
	struct op_record exec = { PERF_RECORD_COMM, PERF_RECORD_MISC_COMM_EXEC,
				  .pid = (uint32_t)getpid(), .time = op_now() };

	opd_procs_init(&procs, NULL, 0, 0, SIZE_MAX);
	require_ok(opd_cmdlines_start(&cmdlines));
	opd_cmdlines_preview(&cmdlines, &exec);
	require(op_worker_wait(cmdlines.worker, 0, OP_MINUTE));
	require(opd_cmdlines_horizon(&cmdlines, op_now()) == UINT64_MAX);
	opd_procs_free(&procs);
	opd_cmdlines_free(&cmdlines);
}
END_TEST

void add_cmdline_tests(TCase *tests)
{
	tcase_add_test(tests, one_that_finds_no_room_holds_no_samples_back);
	add_table_test(tests, arguments_become_one_line, files);
	tcase_add_test(tests, huge_one_keeps_both_ends);
	tcase_add_loop_test(tests, reading_counts_only_for_the_exec_that_it_saw, 0, STORIES);
}
