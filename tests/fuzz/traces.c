/* Branch traces with their code, and functions whose exits are sought. */
#include <elf.h>
#include <sys/param.h>

#include "daemon/opd_thread_stack.h"
#include "libop/trace/decode.h"
#include "libop/trace/exits.h"
#include "tests/fuzz/fuzz.h"

#define CODE "\xe8\x03\0\0\0\x0f\x05\x90\xff\xd0\x75\xfc\xeb\x01\x90\xc3"

static size_t read_code(void *context, uint64_t address, uint8_t *bytes, size_t size)
{
	const struct op_cursor *code = context;

	address &= 0xfff;
	if (address >= code->left)
		return 0;
	size = MIN(size, code->left - address);
	memcpy(bytes, code->next + address, size);
	return size;
}

static bool starts_function(void *context, uint64_t address)
{
	(void)context;
	return address % 4 == 3;
}

static void check_call(void *context, const struct opd_call *call)
{
	(void)context;
	expect(call->depth && call->self <= call->total);
}

static void follow(void *context, const struct op_branch *branch)
{
	opd_thread_stack_follow(context, branch, (struct opd_call_sink){ check_call });
}

static void run_decoders(struct op_cursor input)
{
	OP_AUTO(opd_thread_stack_free) struct opd_thread_stack stack = { 0 };
	struct op_cursor bytes = fuzz_part(&input);
	struct op_trace_code code = { read_code, starts_function, &bytes };
	struct op_branch_sink sink = { follow, &stack };
	struct op_pt *pt = NULL;
	uint64_t tsc;

	op_bts_decode(input, &code, sink);
	if (!op_pt_create(input, (struct op_pt_timing){ 3, 12, 100, 2 }, &code, &pt))
		while (op_pt_has_run(pt, &tsc))
			op_pt_run(pt, sink);
	op_pt_destroy(pt);
}

static void seed_decoders(void)
{
	static const char pt[] =
		CODE "\f\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
		     "\x99\x01\x02\x23\x31\x00\x10\x2d\x0f\x10\x06\x04\x06\x01";
	static const char bts[] = CODE "\f\0\x10\0\0\0\0\0\0\x08\x10\0\0\0\0\0\0\0\0\0\0\0\0\0\0";

	fuzz_seed(pt, sizeof(pt) - 1);
	fuzz_seed(bts, sizeof(bts) - 1);
}

static void run_exits(struct op_cursor input)
{
	op_exits exits = { 0 };

	op_find_exits(input.next, input.left, EM_X86_64, &exits);
	op_find_exits(input.next, input.left, EM_AARCH64, &exits);
	OP_FOR_EACH (exit, &exits)
		expect(exit->at < input.left);
	op_array_free(&exits);
}

static void seed_exits(void)
{
	fuzz_seed(CODE, sizeof(CODE) - 1);
}

const struct fuzz_target trace_targets[] = {
	{ "branch-traces", run_decoders, seed_decoders },
	{ "function-exits", run_exits, seed_exits },
	{ 0 },
};
