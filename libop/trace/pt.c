#include <errno.h>

#include "libop/base/cleanup.h"
#include "libop/trace/decode.h"

#ifdef HAVE_IPT
#include <intel-pt.h>

/* Direct jumps leave no packets, so a loop of them would be followed for ever. */
enum { LONGEST_SILENCE = 1 << 18 };

struct op_pt {
	struct pt_insn_decoder *decoder;
	const struct op_trace_code *code;
	/* Of libipt's last call. */
	int status;
	bool has_run;
	uint64_t tsc;
	/* Where the run turns the trace on, or 0. */
	uint64_t begins_at;
	uint64_t instructions;
	/* Where the decoder was at the last look for a loop. */
	uint64_t offset;
	/* The last instruction, until it is known where it went; else its class is ptic_error. */
	struct pt_insn last;
	struct op_branch_sink sink;
};

static int read_code(uint8_t *buffer, size_t size, const struct pt_asid *asid, uint64_t ip,
		     void *context)
{
	const struct op_trace_code *code = ((const struct op_pt *)context)->code;
	size_t count = code->read(code->context, ip, buffer, size);

	(void)asid;
	return count ? (int)count : -pte_nomap;
}

/* A point whose header is damaged is passed over. */
static void synchronise(struct op_pt *pt)
{
	for (uint64_t at, least = 0;; least = at + 1) {
		pt->status = pt_insn_sync_forward(pt->decoder);
		if (pt->status >= 0 || pt->status == -pte_eos ||
		    pt_insn_get_sync_offset(pt->decoder, &at) < 0 || at < least)
			break;
	}
	pt->has_run = pt->status >= 0;
	pt->begins_at = 0;
	pt->last.iclass = ptic_error;
	pt_insn_time(pt->decoder, &pt->tsc, NULL, NULL);
}

void op_pt_destroy(struct op_pt *pt)
{
	if (pt)
		pt_insn_free_decoder(pt->decoder);
	free(pt);
}

int op_pt_create(struct op_cursor trace, struct op_pt_timing timing,
		 const struct op_trace_code *code, struct op_pt **ret)
{
	struct pt_config config = { .size = sizeof(config),
				    .begin = (uint8_t *)trace.next,
				    .end = (uint8_t *)trace.next + trace.left,
				    .cpuid_0x15_eax = timing.denominator,
				    .cpuid_0x15_ebx = timing.numerator,
				    .mtc_freq = timing.mtc_frequency & 15,
				    .nom_freq = timing.nominal_ratio };
	struct op_pt *pt = calloc(1, sizeof(*pt));

	if (!pt || !(pt->decoder = pt_insn_alloc_decoder(&config)) ||
	    pt_image_set_callback(pt_insn_get_image(pt->decoder), read_code, pt)) {
		op_pt_destroy(pt);
		return -ENOMEM;
	}
	pt->code = code;
	synchronise(pt);
	*ret = pt;
	return 0;
}

bool op_pt_has_run(const struct op_pt *pt, uint64_t *tsc)
{
	*tsc = pt->tsc;
	return pt->has_run;
}

static void emit(const struct op_pt *pt, struct op_branch branch)
{
	branch.clock = pt->instructions;
	branch.in_kernel = op_is_kernel_address(branch.to);
	pt->sink.take(pt->sink.context, &branch);
}

/* The last instruction has led to @ip. */
static void arrive(struct op_pt *pt, uint64_t ip)
{
	uint64_t after = pt->last.ip + pt->last.size;
	struct op_branch branch = { .taken = 1, .to = ip };
	enum pt_insn_class class = pt->last.iclass;

	pt->last.iclass = ptic_error;
	if (class == ptic_call) {
		branch.kind = OP_BRANCH_CALL;
		branch.return_to = after;
	} else if (class == ptic_return) {
		branch.kind = OP_BRANCH_RETURN;
	} else if (class == ptic_jump || (class == ptic_cond_jump && ip != after)) {
		if (pt->code->starts_function(pt->code->context, ip))
			branch.kind = OP_BRANCH_TAIL_CALL;
	} else if (class == ptic_far_call && op_is_kernel_address(ip)) {
		branch.kind = OP_BRANCH_ENTER_KERNEL;
	} else if (class == ptic_far_return) {
		branch.kind = OP_BRANCH_LEAVE_KERNEL;
	} else {
		return;
	}
	emit(pt, branch);
}

static void on_disabled(struct op_pt *pt, const struct pt_event *event)
{
	uint64_t resumes_at = pt->last.iclass == ptic_far_call ? pt->last.ip + pt->last.size : 0;

	if (!event->ip_suppressed)
		arrive(pt, event->variant.disabled.ip);
	pt->last.iclass = ptic_error;
	emit(pt, (struct op_branch){ .kind = OP_BRANCH_TRACE_END, .to = resumes_at });
}

/* Returns whether the run goes on. */
static bool take_event(struct op_pt *pt, const struct pt_event *event)
{
	switch (event->type) {
	case ptev_enabled:
		pt->begins_at = event->variant.enabled.ip;
		break;
	case ptev_overflow:
		pt->last.iclass = ptic_error;
		emit(pt, (struct op_branch){ .kind = OP_BRANCH_GAP });
		break;
	case ptev_disabled:
		on_disabled(pt, event);
		return true;
	case ptev_async_disabled:
		arrive(pt, event->variant.async_disabled.at);
		emit(pt, (struct op_branch){ .kind = OP_BRANCH_TRACE_END,
					     .to = event->variant.async_disabled.at });
		return true;
	case ptev_async_branch:
		arrive(pt, event->variant.async_branch.from);
		if (!event->ip_suppressed && op_is_kernel_address(event->variant.async_branch.to))
			emit(pt, (struct op_branch){ .kind = OP_BRANCH_ENTER_KERNEL,
						     .taken = 1,
						     .to = event->variant.async_branch.to });
		return true;
	default:
		return true;
	}
	if (event->has_tsc)
		pt->tsc = event->tsc;
	return false;
}

static void take_instruction(struct op_pt *pt)
{
	struct pt_insn instruction = { 0 };
	uint64_t before = pt->offset;

	pt->status = pt_insn_next(pt->decoder, &instruction, sizeof(instruction));
	/* The address is known even if the code is not. */
	if (instruction.ip)
		arrive(pt, instruction.ip);
	if (instruction.iclass == ptic_error)
		return;
	pt->last = instruction;
	if (++pt->instructions % LONGEST_SILENCE == 0 &&
	    pt_insn_get_offset(pt->decoder, &pt->offset) >= 0 && pt->offset == before)
		pt->status = -pte_bad_query;
}

void op_pt_run(struct op_pt *pt, struct op_branch_sink sink)
{
	struct pt_event event;

	pt->sink = sink;
	if (pt->begins_at)
		emit(pt, (struct op_branch){ .kind = OP_BRANCH_TRACE_BEGIN, .to = pt->begins_at });
	pt->begins_at = 0;
	while (pt->status >= 0) {
		if (!(pt->status & pts_event_pending)) {
			take_instruction(pt);
			continue;
		}
		pt->status = pt_insn_event(pt->decoder, &event, sizeof(event));
		if (pt->status >= 0 && !take_event(pt, &event))
			return;
	}
	pt->has_run = false;
	if (pt->status == -pte_eos)
		return;
	emit(pt, (struct op_branch){ .kind = OP_BRANCH_GAP });
	synchronise(pt);
}
#else
int op_pt_create(struct op_cursor trace, struct op_pt_timing timing,
		 const struct op_trace_code *code, struct op_pt **ret)
{
	(void)trace;
	(void)timing;
	(void)code;
	(void)ret;
	return -ENOTSUP;
}

void op_pt_destroy(struct op_pt *pt)
{
	(void)pt;
}

bool op_pt_has_run(const struct op_pt *pt, uint64_t *tsc)
{
	(void)pt;
	*tsc = 0;
	return false;
}

void op_pt_run(struct op_pt *pt, struct op_branch_sink sink)
{
	(void)pt;
	(void)sink;
}
#endif
