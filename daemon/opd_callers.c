#include "daemon/opd_callers.h"

#include "libop/unwind/walk.h"

/* A task can move to another cgroup. */
#define VERDICT_TIME (2 * OP_SECOND)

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
	search->mapping = opd_callers_mapping(search->callers, search->thread, in_kernel, address);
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
static bool follow_chain(struct search *search, const struct op_words *chain, bool with_user_code)
{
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

static bool end_by(struct search *search, unsigned ending)
{
	switch (ending) {
	case OP_STEP_WAS_OUTERMOST:
		return true;
	case OP_STEP_STACK_ENDS:
		return cut(search, ODB_CUT_AT_END_OF_COPY);
	case OP_STEP_NO_FRAME_POINTER:
		return cut(search, ODB_CUT_FOR_WANT_OF_FRAME_POINTER);
	case OPD_BPF_AT_DEPTH_LIMIT:
		return cut(search, ODB_CUT_AT_DEPTH_LIMIT);
	case OPD_BPF_AT_UNMAPPED_CALLER:
		return cut(search, ODB_CUT_AT_UNMAPPED_CALLER);
	default:
		return cut(search, ODB_CUT_FOR_WANT_OF_RULE);
	}
}

/* Returns false if the stack has been cut. */
static bool reach(struct search *search, uint64_t address)
{
	if (search->frames == search->depth)
		return cut(search, ODB_CUT_AT_DEPTH_LIMIT);
	return find_mapping(search, false, address) || cut(search, ODB_CUT_AT_UNMAPPED_CALLER);
}

/* So that the kernel needs no copy the next time. @handover is the frame's, or NULL. */
static void shelve(const struct search *search, uint64_t offset,
		   const struct opd_bpf_handover *handover)
{
	struct opd_shelf *shelf = search->callers->shelf;
	struct opd_image *image = search->mapping->image;

	/* The kernel has one table for all vDSOs, and a process can write to its own. */
	if (!shelf->bpf || !image->table ||
	    (image->stored.kind == ODB_IMAGE_VDSO && image != search->callers->images->vdso))
		return;
	opd_shelf_add(shelf, image, &image->table->rules);
	if (handover && handover->offset == offset)
		opd_shelf_recognise(shelf, image, handover);
}

static bool follow_copy(struct search *search, struct op_walk *walk,
			const struct opd_bpf_handover *handover)
{
	/* Without one, the program has had no room for a copy, or has not known the task. */
	bool has_stack = !handover || walk->stack.size;
	enum op_step step = OP_STEP_TO_CALLER;

	for (; step == OP_STEP_TO_CALLER; handover = NULL) {
		uint64_t address = op_frame_address(&walk->frame);

		if (!reach(search, address))
			return false;

		uint64_t offset = offset_of(search, address);
		const struct op_rule *rule =
			opd_tables_rule(search->callers->tables, search->mapping->image, offset,
					search->sample->pid);

		add_frame(search, rule ? op_frame_place(&walk->frame, rule) : address);
		if (!rule)
			return cut(search, ODB_CUT_FOR_WANT_OF_TABLE);
		shelve(search, offset, handover);
		step = op_walk_step(walk, rule);
	}
	return has_stack || step == OP_STEP_WAS_OUTERMOST ? end_by(search, step)
							  : cut(search, ODB_CUT_FOR_WANT_OF_TABLE);
}

/* A copy shows that the program takes the task for one that is recorded. */
static void correct_guess(const struct opd_callers *callers, const struct op_sample *sample,
			  const struct opd_report *report, bool is_recorded)
{
	if (report->handover && callers->shelf->bpf && is_recorded != (report->stack.size > 0))
		opd_bpf_tell(callers->shelf->bpf,
			     (struct opd_bpf_verdict){ report->handover->task,
						       sample->time + VERDICT_TIME, is_recorded });
}

static bool follow_report(struct search *search, const struct opd_report *report)
{
	struct op_walk walk;

	if (report->header->ending == OPD_BPF_AS_CHAIN)
		return follow_chain(search, &report->frames, true);
	for (size_t i = 0; i < report->frames.count; i++) {
		if (!reach(search, report->frames.words[i]))
			return false;
		add_frame(search, report->frames.words[i]);
		opd_shelf_touch(search->callers->shelf, search->mapping->image);
	}
	if (!report->handover || !search->callers->tables)
		return end_by(search, report->header->ending);
	correct_guess(search->callers, search->sample, report, true);
	op_walk_resume(&walk, op_native_architecture(), &report->handover->frame, report->stack);
	walk.outer = report->outer;
	walk.outer_start = report->handover->outer_start;
	return follow_copy(search, &walk, report->handover);
}

/* Without the frames of the probe that took the sample; with them if there is no telling. */
static bool follow_waiting_chain(struct search *search)
{
	const struct opd_scheduler *scheduler = &search->callers->scheduler;
	const struct op_words *chain = &search->sample->callchain;
	size_t first = 0;

	while (first < chain->count &&
	       chain->words[first] - scheduler->start >= scheduler->end - scheduler->start)
		first++;
	search->frames = 1;
	for (size_t i = first < chain->count ? first : 1; i < chain->count; i++) {
		if (search->frames >= search->depth)
			return cut(search, ODB_CUT_AT_DEPTH_LIMIT);
		if (!find_mapping(search, true, chain->words[i] - 1))
			return cut(search, ODB_CUT_AT_UNMAPPED_CALLER);
		add_frame(search, chain->words[i] - 1);
	}

	/* The probe's frames count towards the kernel's limit, and the mark before them does not.
	 */
	uint32_t limit =
		search->callers->chain_depth ? search->callers->chain_depth : search->depth;

	return (search->frames < search->depth && chain->count <= limit) ||
	       cut(search, ODB_CUT_AT_DEPTH_LIMIT);
}

/* Of the chain's user code, only the first frame can be trusted. */
static bool follow_branches(struct search *search)
{
	const struct op_branches *calls = &search->sample->branches;
	struct op_words chain = search->sample->callchain;
	size_t mark = 0;

	while (mark < chain.count && chain.words[mark] != PERF_CONTEXT_USER)
		mark++;
	chain.count = MIN(chain.count, mark + 2);
	if (!follow_chain(search, &chain, true))
		return false;
	search->frames += !search->frames;
	for (size_t i = 0; i < calls->count; i++) {
		if (!reach(search, calls->entries[i].from))
			return false;
		add_frame(search, calls->entries[i].from);
	}
	/* CPUs hold 16 or 32, and do not say whether there were more. */
	return !calls->count || calls->count % 16 || cut(search, ODB_CUT_AT_DEPTH_LIMIT);
}

size_t opd_callers_find(struct opd_callers *callers, const struct opd_thread *thread,
			const struct op_sample *sample, uint32_t depth)
{
	struct search search = { callers, thread, sample, .depth = depth };
	struct opd_report report = opd_callers_report(callers, sample);
	struct op_walk walk;
	bool has_copy = callers->tables && op_walk_start(&walk, op_native_architecture(), sample);

	if (opd_callers_extras(callers, sample) & OP_EXTRA_BRANCH_CALLS) {
		follow_branches(&search);
		return search.count;
	}
	if (opd_report_is_wait(&report) ? !follow_waiting_chain(&search)
					: !follow_chain(&search, &sample->callchain, !has_copy))
		return search.count;
	/* The kernel's own frames may be hidden, and then so is the sample's. */
	search.frames += !search.frames &&
			 (sample->misc & PERF_RECORD_MISC_CPUMODE_MASK) != PERF_RECORD_MISC_USER;
	search.mapping = NULL;
	if (has_copy)
		follow_copy(&search, &walk, NULL);
	else if (report.header)
		follow_report(&search, &report);
	return search.count;
}

struct opd_frame opd_callers_place(const struct opd_callers *callers,
				   const struct opd_thread *thread, bool in_kernel,
				   uint64_t address)
{
	const struct opd_mapping *mapping =
		opd_callers_mapping(callers, thread, in_kernel, address);

	if (!mapping)
		return (struct opd_frame){ callers->images->unknown, address };
	return (struct opd_frame){ mapping->image, address - mapping->start + mapping->offset };
}

size_t opd_callers_of_call(struct opd_callers *callers, const struct opd_thread *thread,
			   const struct opd_call *call)
{
	size_t count = MIN(call->depth, OP_MAX_DEPTH);

	for (size_t i = 0; i < count; i++) {
		const struct opd_open_call *open = &call->path[call->depth - 1 - i];

		callers->frames[i] =
			opd_callers_place(callers, thread, open->in_kernel, open->function);
	}
	if (count < call->depth)
		callers->frames[count++] =
			(struct opd_frame){ callers->images->cut, ODB_CUT_AT_DEPTH_LIMIT };
	return count;
}

void opd_callers_disown(const struct opd_callers *callers, const struct op_sample *sample)
{
	struct opd_report report = opd_callers_report(callers, sample);

	correct_guess(callers, sample, &report, false);
}
