/* The callers of a sample: the kernel's chain, and in user code its chain of frame pointers, or
 * the BPF program's frames and a walk of the stack's copy, or the calls in a branch stack. */
#pragma once

#include "daemon/opd_jit.h"
#include "daemon/opd_kernel.h"
#include "daemon/opd_report.h"
#include "daemon/opd_scheduler.h"
#include "daemon/opd_shelf.h"
#include "daemon/opd_tables.h"
#include "daemon/opd_thread_stack.h"
#include "libop/control/settings.h"
#include "libop/perf/extras.h"

struct opd_frame {
	struct opd_image *image;
	uint64_t offset;
};

/** The owner sets the first eight fields. */
struct opd_callers {
	const struct opd_images *images;
	const struct opd_kernel *kernel;
	/* NULL if samples have no copies. */
	struct opd_tables *tables;
	struct opd_shelf *shelf;
	/* The most frames in a chain of the kernel's, if that is less than a stack may have. */
	uint32_t chain_depth;
	struct opd_scheduler scheduler;
	/* Raw fields that are not among the extras are the BPF program's. */
	bool has_reports;
	/* By counter, or NULL for none. */
	const struct op_extras *extras;

	/* Innermost first. A stack that is cut ends with a frame that says why. */
	struct opd_frame frames[OP_MAX_DEPTH + 1];
};

static inline unsigned opd_callers_extras(const struct opd_callers *callers,
					  const struct op_sample *sample)
{
	return callers->extras ? callers->extras[sample->counter].present : 0;
}

static inline struct opd_report opd_callers_report(const struct opd_callers *callers,
						   const struct op_sample *sample)
{
	return callers->has_reports && !(opd_callers_extras(callers, sample) & OP_EXTRA_RAW)
		       ? opd_report_of(sample)
		       : (struct opd_report){ 0 };
}

/** NULL if there is none. @thread may be NULL. */
static inline const struct opd_mapping *opd_callers_mapping(const struct opd_callers *callers,
							    const struct opd_thread *thread,
							    bool in_kernel, uint64_t address)
{
	if (in_kernel)
		return opd_maps_find(&callers->kernel->maps, address);
	return thread ? opd_maps_find(&thread->proc->maps, address) : NULL;
}

/** Find those of a sample in @thread, which may be NULL, for a stack of at most @depth frames.
 *  Returns how many there are. */
size_t opd_callers_find(struct opd_callers *callers, const struct opd_thread *thread,
			const struct op_sample *sample, uint32_t depth);

/** Put a traced call and its callers into the frames. Returns how many those are. */
size_t opd_callers_of_call(struct opd_callers *callers, const struct opd_thread *thread,
			   const struct opd_call *call);

/** The code at @address, without a generation; in the unknown image if nothing is mapped there. */
struct opd_frame opd_callers_place(const struct opd_callers *callers,
				   const struct opd_thread *thread, bool in_kernel,
				   uint64_t address);

/** The sample's task is not being recorded, so the BPF program need not copy its stack. */
void opd_callers_disown(const struct opd_callers *callers, const struct op_sample *sample);

/** Whether a frame in @image takes a generation. Also tells the JIT's follower that it ran. */
static inline bool opd_is_timed(const struct opd_thread *thread, const struct opd_image *image)
{
	struct opd_jit *jit = image->stored.kind == ODB_IMAGE_ANON ? thread->proc->jit : NULL;

	if (!jit)
		return false;
	jit->is_sampled = true;
	return jit->facts.header.timed_from && odb_image_has_generations(&image->stored);
}

static inline uint64_t opd_generation_of(const struct opd_thread *thread,
					 const struct op_sample *sample)
{
	return odb_jit_generation(&thread->proc->jit->facts.header, sample->time)
	       << ODB_GENERATION_SHIFT;
}
