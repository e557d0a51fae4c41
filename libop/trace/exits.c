#include "libop/trace/exits.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/trace/x86.h"

/* Unless it is a direct jump within the function's @size. */
static int add_jump(op_exits *exits, struct op_exit jump, uint64_t size)
{
	return (uint64_t)jump.target < size || op_array_push(exits, jump) ? 0 : -ENOMEM;
}

static struct op_exit indirect_jump(uint64_t at)
{
	return (struct op_exit){ at, -1, true };
}

static int find_for_arm64(const uint8_t *code, uint64_t size, op_exits *exits)
{
	for (uint64_t at = 0; at + 4 <= size; at += 4) {
		uint32_t word;

		memcpy(&word, code + at, sizeof(word));

		/* ret, retaa and retab; br and its kin; then b. */
		bool is_return = word == 0xd65f03c0 || (word | 0x400) == 0xd65f0fff;
		bool is_indirect = (word & 0xfefff000) == 0xd61f0000;
		int64_t words = (int64_t)((word & 0x3ffffff) ^ 0x2000000) - 0x2000000;

		if ((is_return && !op_array_push(exits, (struct op_exit){ .at = at })) ||
		    (is_indirect && add_jump(exits, indirect_jump(at), size)) ||
		    (word >> 26 == 5 &&
		     add_jump(exits, (struct op_exit){ at, (int64_t)at + 4 * words, false }, size)))
			return -ENOMEM;
	}
	return 0;
}

#ifdef HAVE_IPT
#include <intel-pt.h>

struct window {
	const uint8_t *bytes;
	uint64_t size;
};

static int read_window(uint8_t *buffer, size_t size, const struct pt_asid *asid, uint64_t ip,
		       void *context)
{
	const struct window *window = context;

	(void)asid;
	if (ip >= window->size)
		return -pte_nomap;
	size = MIN(size, window->size - ip);
	memcpy(buffer, window->bytes + ip, size);
	return (int)size;
}

/* libipt measures instructions only along a trace, so it gets one that starts at address 0. */
static unsigned first_size(struct pt_insn_decoder *decoder)
{
	struct pt_insn instruction = { 0 };
	struct pt_event event;
	int status = pt_insn_sync_set(decoder, 0);

	while (status >= 0 && (status & pts_event_pending))
		status = pt_insn_event(decoder, &event, sizeof(event));
	if (status >= 0)
		pt_insn_next(decoder, &instruction, sizeof(instruction));
	return instruction.iclass == ptic_error ? 0 : instruction.size;
}

OP_DEFINE_CLEANUP(struct pt_insn_decoder, pt_insn_free_decoder)

static int find_for_x86_64(const uint8_t *code, uint64_t size, op_exits *exits)
{
	/* PSB, 64-bit mode, FUP, PSBEND, and a branch to come. */
	uint8_t trace[] = "\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82\x02\x82"
			  "\x99\x01\x7d\0\0\0\0\0\0\x02\x23\x06";
	struct pt_config config = { .size = sizeof(config),
				    .begin = trace,
				    .end = trace + sizeof(trace) };
	OP_AUTO(pt_insn_free_decoderp)
	struct pt_insn_decoder *decoder = pt_insn_alloc_decoder(&config);
	struct window window;

	if (!decoder || pt_image_set_callback(pt_insn_get_image(decoder), read_window, &window))
		return -ENOMEM;
	for (uint64_t at = 0, length; at < size; at += length) {
		struct op_x86_branch branch = op_x86_decode(code + at, size - at, true);

		window = (struct window){ code + at, size - at };
		length = branch.size ? branch.size : first_size(decoder);
		if (!length)
			return -EILSEQ;

		struct op_exit jump = { at, (int64_t)(at + length) + branch.distance,
					branch.kind == OP_X86_CONDITIONAL };

		if ((branch.kind == OP_X86_RETURN &&
		     !op_array_push(exits, (struct op_exit){ .at = at })) ||
		    ((branch.kind == OP_X86_JUMP || branch.kind == OP_X86_CONDITIONAL) &&
		     add_jump(exits, branch.is_direct ? jump : indirect_jump(at), size)))
			return -ENOMEM;
	}
	return 0;
}
#endif

int op_find_exits(const uint8_t *code, uint64_t size, unsigned machine, op_exits *exits)
{
#ifdef HAVE_IPT
	if (machine == EM_X86_64)
		return find_for_x86_64(code, size, exits);
#endif
	return machine == EM_AARCH64 ? find_for_arm64(code, size, exits) : -ENOTSUP;
}
