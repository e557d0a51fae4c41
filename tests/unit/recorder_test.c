/* The whole recorder against a model that has no caches: a random machine, kept page by page. */
#include "libdb/odb_table.h"
#include "libop/base/text.h"
#include "tests/unit/rig.h"
#include "tests/unit/subjects.h"

enum { PROCESSES = 5, THREADS = 3, PAGES = 8, CPUS = 3, STEPS = 4000 };

static const char *const files[] = { "/bin/a", "/bin/b", "/lib/c", "/lib/d" };
static const char *const thread_names[] = { "a", "worker", "io" };
static const char *const bpf_names[] = { "bpf_one", "bpf_two", NULL };
static const char filter[] = "/bin/a,/lib/d";

static const struct odb_event events[] = {
	{ .name = "with-stacks", .period = 1000, .depth = RIG_DEPTH },
	{ .name = "flat", .period = 7 },
	{ .name = "varying", .frequency = 100, .depth = RIG_DEPTH },
};

/* An address that has been resolved, or the start of a page. Without an image it is unmapped. */
struct spot {
	const char *image;
	uint64_t offset;
};

struct process {
	uint32_t pid;
	uint64_t start_time;
	const char *program;
	/* NULL for threads that do not live. */
	const char *comm[THREADS];
	struct spot pages[PAGES];
};

struct machine {
	struct rig *rig;
	struct rng rng;
	unsigned separate;
	bool is_filtered;
	struct process processes[PROCESSES];
	const char *bpf[PAGES];
	struct tally *tally;
	struct odb_stats stats;
};

static uint32_t tid_of(const struct process *process, uint32_t thread)
{
	return process->pid + 100 * thread;
}

static struct spot resolve(const struct machine *machine, const struct process *process,
			   uint64_t address)
{
	if (address >= KERNEL_BASE) {
		const char *bpf = machine->bpf[(address - KERNEL_BASE) / PAGE];

		return bpf ? (struct spot){ bpf, address % PAGE }
			   : (struct spot){ "/proc/kallsyms", address };
	}

	struct spot page = process->pages[address / PAGE];

	return (struct spot){ page.image, page.image ? page.offset + address % PAGE : address };
}

static bool passes_filter(const struct machine *machine, const struct process *process,
			  const char *image, bool in_kernel)
{
	bool is_file = image[0] == '/' && !in_kernel;
	bool counts_for_program = in_kernel ? machine->separate & OP_SEPARATE_KERNEL
					    : !is_file || (machine->separate & OP_SEPARATE_LIB);

	return !machine->is_filtered || strstr(filter, image) ||
	       (counts_for_program && strstr(filter, process->program));
}

static void count(struct machine *machine, const struct process *process, uint32_t thread,
		  const struct op_sample *sample, const struct spot *stack, size_t depth)
{
	OP_AUTO(op_buffer_free) struct op_buffer key = { 0 };

	if (sample->counter)
		op_buffer_printf(&key, "#%u ", sample->counter);
	op_buffer_printf(&key, "%u~%" PRIu64, process->pid, process->start_time);
	if (machine->separate & OP_SEPARATE_THREAD)
		op_buffer_printf(&key, "/%u", sample->tid);
	if (machine->separate & OP_SEPARATE_CPU)
		op_buffer_printf(&key, "@%u", sample->cpu);
	op_buffer_printf(&key, " %s %s ", process->comm[thread], process->program);
	while (depth--)
		op_buffer_printf(&key, "%s+%" PRIx64 "%s", stack[depth].image, stack[depth].offset,
				 depth ? ";" : "");
	tally_add(machine->tally, op_buffer_text(&key), 1, sample->period);
}

/* Few addresses, so that keys repeat. As a return address, a page's start lies in the one before.
 */
static uint64_t random_address(struct rng *rng, bool in_kernel)
{
	uint64_t page = 1 + rng_below(rng, PAGES - 1);

	return (in_kernel ? KERNEL_BASE : 0) + page * PAGE + rng_below(rng, 2) * (PAGE - 1);
}

static void take_sample(struct machine *machine, const struct process *process, uint32_t thread)
{
	struct rng *rng = &machine->rng;
	struct op_sample sample = { .pid = process->pid, .tid = tid_of(process, thread) };
	size_t kernel_frames = rng_below(rng, 3) ? 0 : 1 + rng_below(rng, 2);
	size_t frames = kernel_frames + 1 + rng_below(rng, RIG_DEPTH - kernel_frames);
	uint64_t chain[RIG_DEPTH + 2];
	struct spot stack[RIG_DEPTH + 1];
	size_t depth = 1;

	sample.counter = rng_below(rng, OP_COUNT_OF(events));
	sample.cpu = rng_below(rng, CPUS) * 128;
	sample.period = events[sample.counter].frequency ? 1 + rng_below(rng, 5000)
							 : events[sample.counter].period;
	sample.ip = random_address(rng, kernel_frames);
	stack[0] = resolve(machine, process, sample.ip);
	if (!stack[0].image)
		stack[0].image = "[unknown]";

	bool is_cut = false;

	sample.callchain.words = chain;
	for (size_t i = 0; events[sample.counter].depth && i < frames; i++) {
		bool starts_context = !i || i == kernel_frames;
		uint64_t address = i ? random_address(rng, i < kernel_frames) : sample.ip;

		if (starts_context)
			chain[sample.callchain.count++] =
				i < kernel_frames ? PERF_CONTEXT_KERNEL : PERF_CONTEXT_USER;
		chain[sample.callchain.count++] = address;
		if (!i || is_cut)
			continue;

		struct spot caller = resolve(machine, process, address - !starts_context);

		is_cut = !caller.image;
		stack[depth++] = is_cut ? (struct spot){ "[truncated]", ODB_CUT_AT_UNMAPPED_CALLER }
					: caller;
	}
	if (depth == RIG_DEPTH && !is_cut)
		stack[depth++] = (struct spot){ "[truncated]", ODB_CUT_AT_DEPTH_LIMIT };
	rig_send_sample(machine->rig, sample);
	machine->stats.of[ODB_RECEIVED]++;
	if (passes_filter(machine, process, stack[0].image, kernel_frames))
		count(machine, process, thread, &sample, stack, depth);
	else
		machine->stats.of[ODB_FILTERED]++;
}

static void map(struct machine *machine, struct process *process)
{
	uint64_t first = rng_below(&machine->rng, PAGES);
	uint64_t pages = 1 + rng_below(&machine->rng, PAGES - first);
	uint64_t offset = (uint64_t)rng_below(&machine->rng, 4) * PAGE;
	const char *file = rng_below(&machine->rng, 4) ? rng_pick(&machine->rng, files) : NULL;

	rig_mmap(machine->rig, process->pid, first * PAGE, pages * PAGE, offset,
		 file ? file : "//anon");
	for (uint64_t i = 0; i < pages; i++)
		process->pages[first + i] = file ? (struct spot){ file, offset + i * PAGE }
						 : (struct spot){ "anon", i * PAGE };
}

static void end_threads(struct machine *machine, struct process *process, uint32_t first)
{
	for (uint32_t thread = first; thread < THREADS; thread++)
		if (OP_TAKE(process->comm[thread]))
			rig_exit(machine->rig, process->pid, tid_of(process, thread));
}

static void exec(struct machine *machine, struct process *process)
{
	end_threads(machine, process, 1);
	process->program = rng_pick(&machine->rng, files);
	process->comm[0] = op_base_name(process->program);
	memset(process->pages, 0, sizeof(process->pages));
	process->pages[PROGRAM / PAGE].image = process->program;
	rig_exec(machine->rig, process->pid, process->program);
}

/* Start a thread, or a process in place of whichever had the pid. */
static void spawn(struct machine *machine, struct process *parent, uint32_t creator)
{
	struct process *child = &rng_pick(&machine->rng, machine->processes);
	uint32_t thread = child == parent ? 1 + rng_below(&machine->rng, THREADS - 1) : 0;
	uint32_t pid = child->pid;

	if (thread && parent->comm[thread])
		return;
	if (!thread) {
		end_threads(machine, child, 0);
		*child = (struct process){ pid, machine->rig->now + 1, parent->program };
		memcpy(child->pages, parent->pages, sizeof(child->pages));
	}
	child->comm[thread] = parent->comm[creator];
	rig_fork(machine->rig, parent->pid, tid_of(parent, creator), pid, tid_of(child, thread));
}

static void change_machine(struct machine *machine, struct process *process, uint32_t thread)
{
	struct rng *rng = &machine->rng;
	uint64_t page = rng_below(rng, PAGES);

	switch (rng_below(rng, 12)) {
	case 0:
		exec(machine, process);
		break;
	case 1:
		process->comm[thread] = rng_pick(rng, thread_names);
		rig_rename(machine->rig, process->pid, tid_of(process, thread),
			   process->comm[thread]);
		break;
	case 2:
		/* Something must stay alive. */
		if (process == machine->processes)
			break;
		rig_exit(machine->rig, process->pid, tid_of(process, thread));
		take_sample(machine, process, thread);
		process->comm[thread] = NULL;
		break;
	case 3:
		machine->bpf[page] = rng_pick(rng, bpf_names);
		rig_kernel_code(machine->rig, PERF_RECORD_KSYMBOL, KERNEL_BASE + page * PAGE,
				machine->bpf[page]);
		break;
	case 4:
		rig_wait(machine->rig, rng_below(rng, 2000) * OP_MILLISECOND);
		break;
	case 5:
		machine->rig->sink.record(
			machine->rig->sink.context,
			&(struct op_record){ PERF_RECORD_LOST, .counter = 1, .lost = page });
		machine->stats.of[ODB_RECEIVED] += page;
		machine->stats.of[ODB_LOST_RING_FULL] += page;
		break;
	case 6:
	case 7:
		map(machine, process);
		break;
	default:
		spawn(machine, process, thread);
	}
}

static void run(struct machine *machine)
{
	for (uint32_t i = 0; i < PROCESSES; i++)
		machine->processes[i].pid = 10 + i;
	machine->processes[0].start_time = machine->rig->now + 1;
	exec(machine, machine->processes);
	for (int step = 0; step < STEPS;) {
		struct process *process = &rng_pick(&machine->rng, machine->processes);
		uint32_t thread = rng_below(&machine->rng, THREADS);

		/* In bursts, since a thread that stays on its CPU takes the recorder's short cuts.
		 */
		for (; process->comm[thread] && rng_below(&machine->rng, 8); step++) {
			if (rng_below(&machine->rng, 5))
				take_sample(machine, process, thread);
			else
				change_machine(machine, process, thread);
		}
	}
}

static const unsigned separations[] = {
	0,
	OP_SEPARATE_LIB,
	OP_SEPARATE_LIB | OP_SEPARATE_KERNEL,
	OP_SEPARATE_THREAD,
	OP_SEPARATE_CPU,
	OP_SEPARATE_ALL,
};

static const struct {
	size_t sfiles;
	size_t table;
} sizes[] = {
	{ 0, 0 }, { 1, 0 }, { 2, ODB_SMALLEST_TABLE }, { 3, 0 }, { 0, ODB_SMALLEST_TABLE },
};

/* Each stream is played at every size, so the sizes agree with one another too. */
START_TEST(counts_match_the_model_at_any_cache_and_table_size)
{
	size_t size = _i % OP_COUNT_OF(sizes);
	size_t stream = _i / OP_COUNT_OF(sizes);
	OP_AUTO(tally_free) struct tally expected = { 0 };
	OP_AUTO(tally_free) struct tally found = { .shows_start_times = true };
	struct machine machine = {
		.rng = { stream },
		.separate = separations[stream % OP_COUNT_OF(separations)],
		.is_filtered = stream >= OP_COUNT_OF(separations),
		.tally = &expected,
	};
	OP_AUTO(rig_destroyp)
	struct rig *rig =
		RIG(.events = events, .event_count = OP_COUNT_OF(events),
		    .separate = machine.separate, .images = machine.is_filtered ? filter : NULL,
		    .sfile_capacity = sizes[size].sfiles, .table_size = sizes[size].table);

	machine.rig = rig;
	run(&machine);
	rig_read(rig, &found);
	ck_assert_uint_gt(expected.lines.count, STEPS / 10);
	assert_same_tally(&found, &expected);
	ck_assert_uint_eq(found.stats.of[ODB_RECEIVED], machine.stats.of[ODB_RECEIVED]);
	ck_assert_uint_eq(found.stats.of[ODB_FILTERED], machine.stats.of[ODB_FILTERED]);
	ck_assert_uint_eq(odb_stats_lost(&found.stats), machine.stats.of[ODB_LOST_RING_FULL]);
}
END_TEST

START_TEST(full_table_is_sealed_early_and_loses_nothing)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG(.table_size = ODB_SMALLEST_TABLE);
	OP_AUTO(tally_free) struct tally found = { 0 };

	rig_exec(rig, 10, "/bin/a");
	for (uint64_t offset = 0; offset < PAGE; offset++)
		rig_sample(rig, 10, 10, PROGRAM + offset);
	rig_read(rig, &found);
	ck_assert_uint_gt(found.slices, 2);
	ck_assert_uint_eq(found.stats.of[ODB_STORED], PAGE);
	ck_assert_uint_eq(found.lines.count, PAGE);
}
END_TEST

START_TEST(advancing_shows_samples_to_readers_before_any_seal)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG();
	OP_AUTO(tally_free) struct tally found = { 0 };

	rig_exec(rig, 10, "/bin/a");
	rig_sample(rig, 10, 10, PROGRAM + 1);
	rig_wait(rig, 1);
	tally_session(&found, RIG_SESSION, no_warnings());
	ck_assert_uint_eq(tally_of(&found, "10 a /bin/a /bin/a+1"), 1);
}
END_TEST

static int add_length(void *length, const struct odb_samples *slice)
{
	*(uint64_t *)length += slice->info.end - slice->info.start;
	return 0;
}

START_TEST(slow_start_does_not_count_as_recorded_time)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG(.sampling_start = RIG_START + 3 * OP_SECOND);
	OP_AUTO(op_closep) int fd = open(RIG_SESSION, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	uint64_t length = 0;

	for (int second = 0; second < 5; second++)
		rig_wait(rig, OP_SECOND);
	require_ok(odb_session_read(&(struct odb_session){ fd, RIG_SESSION, no_warnings() },
				    add_length, &length));
	ck_assert_uint_eq(length, 2 * OP_SECOND);
}
END_TEST

START_TEST(samples_without_a_table_are_counted_as_lost)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG();
	struct op_error error;

	rig->log.terminal = NULL;
	rig_exec(rig, 10, "/bin/a");
	require_ok(opd_recorder_seal(rig->recorder, &error));
	require_ok(rename(RIG_SESSION, "aside"));
	write_text(RIG_SESSION, "in the way");
	rig_wait(rig, 1);
	rig_sample(rig, 10, 10, PROGRAM + 1);
	require_ok(unlink(RIG_SESSION));
	rig_wait(rig, 1);
	rig_sample(rig, 10, 10, PROGRAM + 2);
	rig_expect(rig, "10 a /bin/a /bin/a+2");
	ck_assert_uint_eq(rig_status(rig).stats.of[ODB_LOST_NO_TABLE], 1);
}
END_TEST

/* This machine's symbols would give wrong names to another kernel's addresses. */
START_TEST(replay_saves_no_symbols_of_the_running_kernel)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG();

	rig_kernel_code(rig, OP_RECORD_KERNEL, KERNEL_BASE, "kernel");
	rig_exec(rig, 10, "/bin/a");
	rig_sample(rig, 10, 10, KERNEL_BASE + 1);
	rig_expect(rig, "10 a /bin/a /proc/kallsyms+1");
	ck_assert_uint_eq(count_files(RIG_STORE "/images"), 0);
}
END_TEST

void add_recorder_tests(TCase *tests)
{
	add_seeded_test(tests, counts_match_the_model_at_any_cache_and_table_size,
			2 * OP_COUNT_OF(separations) * OP_COUNT_OF(sizes));
	tcase_add_test(tests, full_table_is_sealed_early_and_loses_nothing);
	tcase_add_test(tests, advancing_shows_samples_to_readers_before_any_seal);
	tcase_add_test(tests, slow_start_does_not_count_as_recorded_time);
	tcase_add_test(tests, samples_without_a_table_are_counted_as_lost);
	tcase_add_test(tests, replay_saves_no_symbols_of_the_running_kernel);
}
