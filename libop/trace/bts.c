#include "libop/trace/decode.h"
#include "libop/trace/x86.h"

struct bts_record {
	uint64_t from;
	uint64_t to;
	uint64_t flags;
};

/* A record does not say what kind of branch it is, so the instruction has to. */
static void classify(const struct bts_record *record, const struct op_trace_code *code,
		     struct op_branch *branch)
{
	uint8_t bytes[OP_X86_LONGEST];
	size_t size = code->read(code->context, record->from, bytes, sizeof(bytes));
	struct op_x86_branch instruction = op_x86_decode(bytes, size, true);

	if (!size) {
		branch->kind = OP_BRANCH_GAP;
	} else if (instruction.kind == OP_X86_CALL) {
		branch->kind = OP_BRANCH_CALL;
		branch->return_to = record->from + instruction.size;
	} else if (instruction.kind == OP_X86_RETURN) {
		branch->kind = OP_BRANCH_RETURN;
	} else if (code->starts_function(code->context, record->to)) {
		branch->kind = OP_BRANCH_TAIL_CALL;
	}
}

void op_bts_decode(struct op_cursor records, const struct op_trace_code *code,
		   struct op_branch_sink sink)
{
	struct bts_record record;
	bool is_in_gap = false;

	for (uint64_t clock = 0; records.left >= sizeof(record);) {
		op_cursor_copy(&records, &record, sizeof(record));
		/* The kernel pads its buffer with zeros. */
		if (!record.to)
			continue;

		bool is_from_kernel = !record.from || op_is_kernel_address(record.from);
		struct op_branch branch = { .in_kernel = op_is_kernel_address(record.to),
					    .taken = 1,
					    .clock = ++clock,
					    .to = record.to };

		if (is_from_kernel != branch.in_kernel)
			branch.kind =
				is_from_kernel ? OP_BRANCH_LEAVE_KERNEL : OP_BRANCH_ENTER_KERNEL;
		else if (!is_from_kernel)
			classify(&record, code, &branch);
		if (branch.kind != OP_BRANCH_GAP || !is_in_gap)
			sink.take(sink.context, &branch);
		is_in_gap = branch.kind == OP_BRANCH_GAP;
	}
}
