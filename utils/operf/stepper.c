#include "utils/operf/stepper.h"

#ifdef __x86_64__
#include <signal.h>
#include <sys/uio.h>
#include <sys/user.h>

#include "libop/trace/x86.h"

enum { CODE_SEGMENT_OF_32_BITS = 0x23, PAGE = 4096 };

struct step {
	/* The instruction that runs next. */
	uint64_t pc;
	struct op_x86_branch next;
	uint64_t sp;
	/* The size of an address. */
	unsigned word;
	uint64_t instructions;
};

static void *remote(uint64_t address)
{
	return (void *)address; // NOLINT(performance-no-int-to-ptr)
}

/* Returns how many bytes there were; the next page may be missing. */
static size_t peek(const struct tracee *tracee, uint64_t address, void *bytes, size_t size)
{
	size_t first = PAGE - address % PAGE < size ? PAGE - address % PAGE : size;
	struct iovec parts[] = { { remote(address), first },
				 { remote(address + first), size - first } };
	ssize_t count = process_vm_readv((pid_t)tracee->tid, &(struct iovec){ bytes, size }, 1,
					 parts, 2, 0);

	return count < 0 ? 0 : (size_t)count;
}

static int look(struct tracer *tracer, struct tracee *tracee)
{
	struct step *step = tracee->state;
	struct user_regs_struct registers;
	uint8_t code[OP_X86_LONGEST];

	if (ptrace(PTRACE_GETREGS, tracee->tid, NULL, &registers) < 0)
		return op_fail_system(tracer->error, op_errno(),
				      "cannot read a thread's registers");
	step->pc = registers.rip;
	step->sp = registers.rsp;
	step->word = registers.cs == CODE_SEGMENT_OF_32_BITS ? 4 : 8;
	step->next =
		op_x86_decode(code, peek(tracee, step->pc, code, sizeof(code)), step->word == 8);
	return 0;
}

static int begin(struct tracer *tracer, struct tracee *tracee)
{
	tracee->restart = PTRACE_SINGLESTEP;
	return look(tracer, tracee);
}

static bool starts_function(const struct tracee *tracee, uint64_t address)
{
	const struct object_mapping *mapping = objects_find(&tracee->mappings, address);
	uint64_t offset = mapping ? address - mapping->start + mapping->offset : 0;
	struct op_function function;

	return mapping && mapping->object->binary &&
	       !op_binary_function(mapping->object->binary, offset, &function) &&
	       op_function_starts_at(&function, offset);
}

/* The thread has gone from @before to where it is now. */
static void tell_branch(struct tracer *tracer, struct tracee *tracee, const struct step *before)
{
	const struct step *step = tracee->state;
	uint64_t after = before->pc + before->next.size;
	struct op_branch branch = {
		.taken = 1, .clock = step->instructions, .to = step->pc, .sp = step->sp + step->word
	};

	if (before->next.kind == OP_X86_CALL) {
		branch.kind = OP_BRANCH_CALL;
		branch.return_to = after;
	} else if (before->next.kind == OP_X86_RETURN) {
		branch.kind = OP_BRANCH_RETURN;
		branch.sp = before->sp + step->word;
	} else if (before->next.kind == OP_X86_JUMP ||
		   (before->next.kind == OP_X86_CONDITIONAL && step->pc != after)) {
		branch.kind =
			starts_function(tracee, step->pc) ? OP_BRANCH_TAIL_CALL : OP_BRANCH_JUMP;
	} else {
		return;
	}
	tracer_emit(tracer, tracee, branch);
}

/* The kernel has called a signal's handler. */
static void tell_handler(struct tracer *tracer, struct tracee *tracee)
{
	const struct step *step = tracee->state;
	struct op_branch branch = { .kind = OP_BRANCH_CALL,
				    .clock = step->instructions,
				    .to = step->pc,
				    .sp = step->sp + step->word };

	peek(tracee, step->sp, &branch.return_to, step->word);
	tracer_emit(tracer, tracee, branch);
}

static int stopped(struct tracer *tracer, struct tracee *tracee, int signal)
{
	struct step *step = tracee->state;
	const struct step before = *step;
	siginfo_t info;

	/* The kernel's own traps have these codes: after an instruction, after a system call, and
	 * in a handler. */
	if (signal != SIGTRAP || ptrace(PTRACE_GETSIGINFO, tracee->tid, NULL, &info) < 0 ||
	    (info.si_code != TRAP_TRACE && info.si_code != TRAP_BRKPT && info.si_code != SIGTRAP))
		return signal;

	int err = look(tracer, tracee);

	if (err)
		return err;
	if (info.si_code == SIGTRAP) {
		tell_handler(tracer, tracee);
		return 0;
	}
	/* A repeated string instruction traps after each round. */
	step->instructions += step->pc != before.pc;
	if (info.si_code == TRAP_TRACE)
		tell_branch(tracer, tracee, &before);
	/* That may be its last instruction. */
	if (step->next.kind == OP_X86_SYSTEM_CALL)
		tracer_emit(tracer, tracee,
			    (struct op_branch){ .kind = OP_BRANCH_TRACE_END,
						.clock = step->instructions });
	return info.si_code == TRAP_BRKPT ? tracer_feed(tracer) : 0;
}

int stepper_set_up(struct tracer *tracer)
{
	tracer->method = (struct trace_method){ .state_size = sizeof(struct step),
						.begin = begin,
						.stopped = stopped };
	tracer->layout = (struct op_layout){ .sample_type = PERF_SAMPLE_TID | PERF_SAMPLE_TIME,
					     .sample_id_all = true };
	return 0;
}
#else
/* On arm64, a trap between an exclusive load and its store makes the pair fail for ever. */
int stepper_set_up(struct tracer *tracer)
{
	return op_fail(tracer->error, -ENOTSUP, "--trace-all works only on x86-64; use --trace");
}
#endif
