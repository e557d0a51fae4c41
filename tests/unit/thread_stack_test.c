#include "daemon/opd_thread_stack.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

/* Functions are letters, and capitals are the kernel's. */
struct log {
	struct opd_thread_stack stack;
	struct op_buffer text;
};

static void log_free(struct log *log)
{
	opd_thread_stack_free(&log->stack);
	op_buffer_free(&log->text);
}

static void write_call(void *context, const struct opd_call *call)
{
	for (size_t i = 0; i < call->depth; i++)
		op_buffer_printf(context, "%c", (char)call->path[i].function);
	op_buffer_printf(context, "%s:%" PRIu64 "/%" PRIu64 " ", call->has_returned ? "" : "!",
			 call->total, call->self);
}

static struct opd_call_sink sink_of(struct log *log)
{
	return (struct opd_call_sink){ write_call, &log->text };
}

#define CALL(f, back, ...)                                                                         \
	{                                                                                          \
		OP_BRANCH_CALL, .to = (f), .return_to = (back), __VA_ARGS__                        \
	}
#define RETURN(back, ...)                                                                          \
	{                                                                                          \
		OP_BRANCH_RETURN, .to = (back), __VA_ARGS__                                        \
	}
#define OTHER(kind, where, ...)                                                                    \
	{                                                                                          \
		OP_BRANCH_##kind, .to = (where), __VA_ARGS__                                       \
	}
#define KERNEL .in_kernel = true

/* Each branch takes one tick. '?' is a return without a call, and '|' a broken stack. */
static const struct {
	const char *expected;
	struct op_branch branches[9];
} stories[] = {
	{ "ab:1/1 a:3/2 ", { CALL('a', 1), CALL('b', 2), RETURN(2), RETURN(1) } },
	/* Returns without a call. */
	{ "? ? a:2/2 ", { RETURN(9), CALL('a', 1), RETURN(8), RETURN(1) } },
	/* longjmp, known by a later return, by the next call's frame, and by the jump's. */
	{ "abc!:1/1 ab!:2/1 a:3/1 ", { CALL('a', 1), CALL('b', 2), CALL('c', 3), RETURN(1) } },
	{ "ab!:1/1 ac!:0/0 a!:2/1 ",
	  { CALL('a', 1, .sp = 90), CALL('b', 2, .sp = 80), CALL('c', 3, .sp = 80) } },
	{ "ab!:1/1 a:3/2 ",
	  { CALL('a', 1, .sp = 90), CALL('b', 2, .sp = 80), OTHER(JUMP, 5, .sp = 88),
	    RETURN(1, .sp = 90) } },
	/* An exception returns to a landing pad. */
	{ "ab!:1/1 ? a!:2/1 ",
	  { CALL('a', 1, .sp = 90), CALL('b', 2, .sp = 80), RETURN(7, .sp = 80) } },
	/* Tail calls: a chain, a circle, a loop, a cold part, and with a return for each. */
	{ "ab:1/1 a:2/1 ", { CALL('a', 1), OTHER(TAIL_CALL, 'b'), RETURN(1) } },
	{ "ab:1/1 a:2/1 a:1/1 ",
	  { CALL('a', 1), OTHER(TAIL_CALL, 'b'), OTHER(TAIL_CALL, 'a'), RETURN(1) } },
	{ "a:2/2 ", { CALL('a', 1), OTHER(TAIL_CALL, 'a'), RETURN(1) } },
	{ "a:2/2 ", { CALL('a', 1, .sp = 90), OTHER(TAIL_CALL, 'b', .sp = 70), RETURN(1) } },
	{ "ab:1/1 a:3/2 ",
	  { CALL('a', 1), OTHER(TAIL_CALL, 'b'), RETURN(1, .function = 'b'),
	    RETURN(1, .function = 'a') } },
	/* A call of no length. */
	{ "a:2/2 ", { CALL('a', 1), CALL(2, 2), RETURN(1) } },
	/* The trace pauses in a callee, and for an interrupt at a recursive call's return address.
	 */
	{ "ab:2/2 a!:3/1 ",
	  { CALL('a', 1), CALL('b', 2), OTHER(TRACE_END, 0), OTHER(TRACE_BEGIN, 2) } },
	{ "a:3/3 ", { CALL('a', 1), OTHER(TRACE_END, 1), OTHER(TRACE_BEGIN, 1), RETURN(1) } },
	{ "ab!:0/0 a!:1/1 | ? ", { CALL('a', 1), CALL('b', 2), OTHER(GAP, 0), RETURN(2) } },
	/* The kernel: nested entries, a return that must not cross one, and a missing exit. */
	{ "aKI:1/1 aKL!:1/1 aK:4/2 a:6/2 ",
	  { CALL('a', 1), OTHER(ENTER_KERNEL, 'K', KERNEL), OTHER(ENTER_KERNEL, 'I', KERNEL),
	    OTHER(LEAVE_KERNEL, 5, KERNEL), CALL('L', 6, KERNEL), OTHER(LEAVE_KERNEL, 4),
	    RETURN(1) } },
	{ "? aK!:2/2 a:3/1 ",
	  { CALL('a', 1), OTHER(ENTER_KERNEL, 'K', KERNEL), RETURN(1, KERNEL), RETURN(1) } },
};

START_TEST(each_kind_of_branch_has_its_effect)
{
	static const char *const marks[] = { "", "? ", "| " };
	OP_AUTO(log_free) struct log log = { 0 };
	uint64_t clock = 0;

	for (const struct op_branch *next = stories[_i].branches; next->kind || next->to; next++) {
		struct op_branch branch = *next;

		branch.clock = ++clock;
		op_buffer_printf(
			&log.text, "%s",
			marks[opd_thread_stack_follow(&log.stack, &branch, sink_of(&log))]);
	}
	opd_thread_stack_flush(&log.stack, sink_of(&log));
	ck_assert_str_eq(op_buffer_text(&log.text), stories[_i].expected);
}
END_TEST

/* A random program, which knows by its own recursion what its calls took. */
struct program {
	struct log log;
	struct op_buffer expected;
	struct rng rng;
	uint64_t clock;
	bool tells_sp;
	struct opd_open_call path[64];
	/* While a longjmp is under way, the depth that it goes to; else 0. */
	size_t catcher;
};

static void emit(struct program *program, struct op_branch branch)
{
	branch.clock = program->clock += rng_below(&program->rng, 9);
	branch.sp *= program->tells_sp;
	require(opd_thread_stack_follow(&program->log.stack, &branch, sink_of(&program->log)) ==
		OPD_BRANCH_FOLLOWED);
}

static void check_chain(const struct program *program, size_t depth)
{
	uint64_t chain[65];
	size_t count = opd_thread_stack_chain(&program->log.stack, 7, chain, OP_COUNT_OF(chain));

	for (size_t i = 0; i < depth; i++)
		if (!program->path[i].is_tail)
			require(count > 1 && chain[--count] == program->path[i].return_to);
	require(count == 1 && chain[0] == 7);
}

/* Returns the call's total. */
// NOLINTNEXTLINE(misc-no-recursion)
static uint64_t run(struct program *program, size_t depth, bool is_tail)
{
	struct opd_open_call *self = &program->path[depth - 1];
	struct rng *rng = &program->rng;
	uint64_t in_callees = 0;

	*self = (struct opd_open_call){ 'A' + 2 * depth + rng_below(rng, 2),
					is_tail ? self[-1].return_to : 1000 + depth,
					is_tail ? self[-1].sp : 9000 - 16 * depth,
					.is_tail = is_tail };
	emit(program, (struct op_branch){ is_tail ? OP_BRANCH_TAIL_CALL : OP_BRANCH_CALL,
					  .to = self->function, .return_to = self->return_to,
					  .sp = self->sp });

	uint64_t start = program->clock;

	check_chain(program, depth);
	for (size_t left = depth < 12 ? rng_below(rng, 4) : 0; left && !program->catcher; left--)
		in_callees += run(program, depth + 1, false);

	/* Without stack pointers, only the catcher's return tells of the jump. */
	if (!program->catcher && depth > 2 && !rng_below(rng, 8)) {
		program->catcher = 1 + rng_below(rng, depth - 1);
		while (program->path[program->catcher].is_tail)
			program->catcher--;
		if (program->catcher)
			emit(program, (struct op_branch)RETURN(
					      program->path[program->catcher - 1].return_to,
					      .sp = program->path[program->catcher - 1].sp));
	}
	if (!program->catcher && depth < 12 && !rng_below(rng, 5))
		in_callees += run(program, depth + 1, true);
	else if (!program->catcher)
		emit(program, (struct op_branch)RETURN(self->return_to, .sp = self->sp));

	struct opd_call call = { program->path, depth, program->clock - start,
				 program->clock - start - in_callees,
				 .has_returned =
					 program->catcher == 0 || depth <= program->catcher };

	write_call(&program->expected, &call);
	if (depth <= program->catcher && !is_tail)
		program->catcher = 0;
	return call.total;
}

START_TEST(a_random_program_gets_the_calls_that_it_made)
{
	struct program program = { .rng = { (uint64_t)_i }, .tells_sp = _i % 2 };

	for (int i = 0; i < 20; i++)
		run(&program, 1, false);
	require(!program.log.stack.open.count);
	require(!strcmp(op_buffer_text(&program.log.text), op_buffer_text(&program.expected)));
	log_free(&program.log);
	op_buffer_free(&program.expected);
}
END_TEST

struct sums {
	uint64_t calls;
	uint64_t selves;
	uint64_t outermost;
	uint64_t branches;
};

static void add_up(void *context, const struct opd_call *call)
{
	struct sums *sums = context;

	require(call->depth && call->self <= call->total);
	sums->calls++;
	sums->selves += call->self;
	sums->outermost += call->depth == 1 ? call->total : 0;
	sums->branches += call->branches;
}

START_TEST(nonsense_stays_balanced)
{
	OP_AUTO(opd_thread_stack_free) struct opd_thread_stack stack = { 0 };
	struct rng rng = { (uint64_t)_i };
	struct sums sums = { 0 };
	uint64_t pushes = 0;

	for (uint64_t i = 0; i < 20000; i++) {
		struct op_branch branch = { rng_below(&rng, OP_BRANCH_GAP + (i % 64 == 0)),
					    .in_kernel = !rng_below(&rng, 4),
					    .clock = i + rng_below(&rng, 9),
					    .to = rng_below(&rng, 6),
					    .return_to = rng_below(&rng, 6),
					    .function = rng_below(&rng, 3),
					    .sp = rng_below(&rng, 4) };
		uint64_t before = sums.calls + stack.open.count;

		opd_thread_stack_follow(&stack, &branch, (struct opd_call_sink){ add_up, &sums });
		require(sums.calls + stack.open.count - before <= 1);
		pushes += sums.calls + stack.open.count - before;
	}
	opd_thread_stack_flush(&stack, (struct opd_call_sink){ add_up, &sums });
	require(pushes > 1000 && sums.calls == pushes && sums.selves == sums.outermost);
}
END_TEST

START_TEST(the_stack_grows_up_to_its_limit)
{
	OP_AUTO(opd_thread_stack_free) struct opd_thread_stack stack = { 0 };
	struct op_branch call = CALL('a', 1, .taken = 1);
	struct sums sums = { 0 };
	struct opd_call_sink sink = { add_up, &sums };

	for (size_t i = 0; i < OPD_DEEPEST_STACK; i++)
		require(opd_thread_stack_follow(&stack, &call, sink) == OPD_BRANCH_FOLLOWED);
	require(opd_thread_stack_follow(&stack, &call, sink) == OPD_BRANCH_BROKE_STACK);
	require(sums.calls == OPD_DEEPEST_STACK && stack.open.count == 1);
	require(sums.branches == sums.calls * (sums.calls + 1) / 2);
}
END_TEST

START_TEST(a_child_has_its_parents_path_but_not_its_calls)
{
	OP_AUTO(log_free) struct log parent = { 0 };
	OP_AUTO(log_free) struct log child = { 0 };
	const struct op_branch later[] = { CALL('b', 2), RETURN(2, .clock = 3), RETURN(1) };

	opd_thread_stack_follow(&parent.stack, &(struct op_branch)CALL('a', 1, .clock = 50),
				sink_of(&parent));
	require_ok(opd_thread_stack_inherit(&child.stack, &parent.stack));
	for (size_t i = 0; i < OP_COUNT_OF(later); i++)
		require(!opd_thread_stack_follow(&child.stack, &later[i], sink_of(&child)));
	ck_assert_str_eq(op_buffer_text(&child.text), "ab:3/3 ");
}
END_TEST

void add_thread_stack_tests(TCase *tests)
{
	add_table_test(tests, each_kind_of_branch_has_its_effect, stories);
	add_seeded_test(tests, a_random_program_gets_the_calls_that_it_made, 40);
	add_seeded_test(tests, nonsense_stays_balanced, 10);
	tcase_add_test(tests, the_stack_grows_up_to_its_limit);
	tcase_add_test(tests, a_child_has_its_parents_path_but_not_its_calls);
}
