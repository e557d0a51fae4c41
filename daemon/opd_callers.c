#include "daemon/opd_callers.h"

#include "libop/unwind/walk.h"

struct search {
	struct opd_callers *callers;
	const struct opd_thread *thread;
	const struct op_sample *sample;
	uint32_t depth;
	/* So far, the sample's own included. */
	uint32_t frames;
	size_t count;
	/* That of the last frame, or NULL. */
	const struct opd_mapping *mapping;
};

static bool cut(struct search *search, enum odb_cut_cause cause)
{
	search->callers->frames[search->count++] =
		(struct opd_frame){ search->callers->images->cut, cause };
	return false;
}

static bool find_mapping(struct search *search, bool in_kernel, uint64_t address)
{
	const struct opd_mapping *last = search->mapping;

	if (last && address >= last->start && address < last->end)
		return true;
	search->mapping = in_kernel	   ? opd_maps_find(&search->callers->kernel->maps, address)
			  : search->thread ? opd_maps_find(&search->thread->proc->maps, address)
					   : NULL;
	return search->mapping;
}

static uint64_t offset_of(const struct search *search, uint64_t address)
{
	return address - search->mapping->start + search->mapping->offset;
}

/* The first frame is the sample's own, and no caller. */
static void add_frame(struct search *search, uint64_t address)
{
	if (!search->frames++)
		return;

	struct opd_frame *frame = &search->callers->frames[search->count++];

	*frame = (struct opd_frame){ search->mapping->image, offset_of(search, address) };
	if (opd_is_timed(search->thread, frame->image))
		frame->offset |= opd_generation_of(search->thread, search->sample);
}

/* Returns false if the stack has been cut. */
static bool follow_chain(struct search *search, bool with_user_code)
{
	const struct op_words *chain = &search->sample->callchain;
	uint64_t mode = PERF_CONTEXT_USER;
	bool is_return_address = false;

	for (size_t i = 0; i < chain->count; i++) {
		uint64_t address = chain->words[i];

		if (address >= (uint64_t)PERF_CONTEXT_MAX) {
			mode = address;
			search->mapping = NULL;
			is_return_address = false;
			continue;
		}
		if (!address ||
		    (mode != PERF_CONTEXT_KERNEL && (mode != PERF_CONTEXT_USER || !with_user_code)))
			break;
		/* A call can be a function's last instruction, so step back into it. */
		address -= is_return_address;
		is_return_address = true;
		if (search->frames && !find_mapping(search, mode == PERF_CONTEXT_KERNEL, address))
			return cut(search, ODB_CUT_AT_UNMAPPED_CALLER);
		add_frame(search, address);
		/* The kernel does not say whether there was more. */
		if (search->frames == search->depth ||
		    search->frames == search->callers->chain_depth)
			return cut(search, ODB_CUT_AT_DEPTH_LIMIT);
	}
	return true;
}

static bool follow_copy(struct search *search, struct op_walk *walk)
{
	static const enum odb_cut_cause causes[] = {
		[OP_STEP_COPY_ENDS] = ODB_CUT_AT_END_OF_COPY,
		[OP_STEP_NO_RULE] = ODB_CUT_FOR_WANT_OF_RULE,
		[OP_STEP_NO_FRAME_POINTER] = ODB_CUT_FOR_WANT_OF_FRAME_POINTER,
	};
	enum op_step step = OP_STEP_TO_CALLER;

	search->mapping = NULL;
	while (step == OP_STEP_TO_CALLER) {
		uint64_t address = op_walk_address(walk);

		if (search->frames == search->depth)
			return cut(search, ODB_CUT_AT_DEPTH_LIMIT);
		if (!find_mapping(search, false, address))
			return cut(search, ODB_CUT_AT_UNMAPPED_CALLER);

		const struct op_rule *rule =
			opd_tables_rule(search->callers->tables, search->mapping->image,
					offset_of(search, address), search->sample->pid);

		/* Nothing has called the code that a handler returns to. */
		add_frame(search, rule && rule->kind == OP_RULE_SIGNAL ? walk->pc : address);
		if (!rule)
			return cut(search, ODB_CUT_FOR_WANT_OF_TABLE);
		step = op_walk_step(walk, rule);
	}
	return step == OP_STEP_WAS_OUTERMOST || cut(search, causes[step]);
}

size_t opd_callers_find(struct opd_callers *callers, const struct opd_thread *thread,
			const struct op_sample *sample, uint32_t depth)
{
	struct search search = { callers, thread, sample, .depth = depth };
	struct op_walk walk;
	bool has_copy = callers->tables && op_walk_start(&walk, op_native_architecture(), sample);

	if (follow_chain(&search, !has_copy) && has_copy) {
		/* The kernel's own frames may be hidden, and then so is the sample's. */
		search.frames += !search.frames && (sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) !=
							   PERF_RECORD_MISC_USER;
		follow_copy(&search, &walk);
	}
	return search.count;
}
