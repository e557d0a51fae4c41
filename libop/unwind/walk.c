#include "libop/unwind/walk.h"

#include <string.h>

static const struct op_architecture *architecture_of(const struct op_walk *walk)
{
	return walk->architecture;
}

static const uint8_t *word_in(struct op_bytes piece, uint64_t into)
{
	return into < piece.size && sizeof(uint64_t) <= piece.size - into ? piece.data + into
									  : NULL;
}

static const uint8_t *word_at(const struct op_walk *walk, uint64_t address)
{
	const uint8_t *word = word_in(walk->stack, address - walk->stack_start);

	return word ? word : word_in(walk->outer, address - walk->outer_start);
}

static bool is_in_stack(const struct op_walk *walk, uint64_t address)
{
	return word_at(walk, address);
}

static bool read_word(const struct op_walk *walk, uint64_t address, uint64_t *ret)
{
	const uint8_t *word = word_at(walk, address);

	if (word)
		memcpy(ret, word, sizeof(*ret));
	return word;
}

#include "libop/unwind/step.h"

enum { X86_64_SAMPLED_MASK = 0xff01ff };

const struct op_architecture *op_native_architecture(void)
{
#if defined(__x86_64__)
	return &op_x86_64;
#elif defined(__aarch64__)
	return &op_arm64;
#else
	return NULL;
#endif
}

uint64_t op_walk_register_mask(const struct op_architecture *architecture)
{
	return is_x86(architecture) ? X86_64_SAMPLED_MASK : (UINT64_C(1) << ARM64_VALUES) - 1;
}

void op_walk_resume(struct op_walk *walk, const struct op_architecture *architecture,
		    const struct op_frame *frame, struct op_bytes stack)
{
	*walk = (struct op_walk){ architecture, stack,
				  frame->registers[architecture->stack_pointer], .frame = *frame };
}

bool op_walk_start(struct op_walk *walk, const struct op_architecture *architecture,
		   const struct op_sample *sample)
{
	static const uint8_t x86_64_order[X86_64_VALUES] = { 0, 3, 2,  1,  4,  5,  6,  7, PC,
							     8, 9, 10, 11, 12, 13, 14, 15 };
	const struct op_words *values = &sample->user_registers.values;

	if (sample->user_registers.abi != PERF_SAMPLE_REGS_ABI_64 ||
	    values->count != count_values(architecture))
		return false;

	struct op_frame frame = { .is_interrupted = true };

	for (uint32_t i = 0; i < values->count; i++)
		set_register(&frame, is_x86(architecture) ? x86_64_order[i] : i, values->words[i]);
	op_walk_resume(walk, architecture, &frame, sample->user_stack);
	return true;
}

enum op_step op_walk_step(struct op_walk *walk, const struct op_rule *rule)
{
	return step_by(walk, rule);
}
