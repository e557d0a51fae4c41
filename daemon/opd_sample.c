#include "daemon/opd_sample.h"

#include <inttypes.h>
#include <string.h>
#include <sys/param.h>

#include "libop/base/text.h"

#define UNLIKELY(condition) __builtin_expect(!!(condition), 0)

/* Tasks that we know nothing about are told apart by pid, outside opd_thread.context's range. */
#define UNKNOWN_TASK (UINT64_C(1) << 63)

/* A full table ends its slice, which loses nothing. But sealing takes memory and time, so under a
 * limit no slice is to be shorter than this. */
#define SHORTEST_SLICE OP_SECOND

enum { PREFETCHED_MAPPINGS = 32 };

/* Up to how many eighths of such a table each kind of entry is made. */
enum { FOR_STACKS = 6, FOR_LEAVES = 7, FOR_IMAGES = 8 };

static void forget_range(struct opd_range_memo *range)
{
	if (range->sfile)
		range->sfile->pins--;
	*range = (struct opd_range_memo){ 0 };
}

static void forget_ranges(struct opd_cpu_memo *memo)
{
	for (size_t i = 0; i <= OPD_USER_RANGES; i++)
		forget_range(&memo->ranges[i]);
}

static void forget_memo(struct opd_cpu_memo *memo)
{
	forget_ranges(memo);
	opd_label_replace(&memo->cgroup, NULL);
	memo->is_valid = false;
}

void opd_sampler_forget_process(struct opd_sampler *sampler, uint32_t pid)
{
	for (size_t i = 0; i < sampler->memos_used; i++)
		if (sampler->memos[i].pid == pid)
			forget_memo(&sampler->memos[i]);
}

void opd_sampler_forget_all(struct opd_sampler *sampler)
{
	for (size_t i = 0; i < sampler->memos_used; i++)
		forget_memo(&sampler->memos[i]);
}

static struct opd_image *application_of(const struct opd_sampler *sampler,
					const struct opd_cpu_memo *memo)
{
	if (sampler->is_import &&
	    (!memo->pid || (memo->thread && !memo->thread->proc->application)))
		return sampler->kernel->core;
	return memo->thread && memo->thread->proc->application ? memo->thread->proc->application
							       : sampler->images->unknown;
}

static struct opd_sfile_key key_for(const struct opd_sampler *sampler,
				    const struct opd_cpu_memo *memo, struct opd_image *image)
{
	return (struct opd_sfile_key){
		.context = memo->thread ? memo->thread->context : UNKNOWN_TASK | memo->pid,
		.cgroup = memo->cgroup ? memo->cgroup->serial : 0,
		.image = image,
		.tid = sampler->separate & OP_SEPARATE_THREAD ? memo->tid : ODB_NONE,
		.cpu = sampler->separate & OP_SEPARATE_CPU ? memo->cpu : ODB_NONE,
	};
}

static void find_cgroup(struct opd_sampler *sampler, struct opd_cpu_memo *memo,
			const struct op_sample *sample)
{
	struct opd_proc *proc = memo->thread ? memo->thread->proc : NULL;
	struct opd_membership found = opd_cgroups_of(sampler->cgroups, proc, sample);

	memo->cgroup = opd_label_hold(found.cgroup);
	memo->is_filtered = found.is_excluded;
	memo->is_valid = !found.is_passing;
	if (proc && proc->jit)
		proc->jit->is_excluded = found.is_excluded;
}

static void switch_task(struct opd_sampler *sampler, struct opd_cpu_memo *memo,
			const struct op_sample *sample)
{
	struct opd_thread *thread = opd_procs_thread(sampler->procs, sample->pid, sample->tid);

	forget_memo(memo);
	memo->pid = sample->pid;
	memo->tid = sample->tid;
	memo->cpu = sample->cpu;
	memo->cgroup_id = sample->cgroup;
	memo->is_valid = true;
	memo->is_filtered = sampler->procs->is_following && (!thread || thread->proc->is_starting);
	memo->thread = thread;
	if (!memo->is_filtered)
		find_cgroup(sampler, memo, sample);
	sampler->memos_used = MAX(sampler->memos_used, (size_t)(memo - sampler->memos) + 1);
	/* Among thousands of tasks, what this one needs has left the cache since its last turn. */
	for (size_t i = 0; thread && i < OPD_SFILE_GUESSES; i++)
		__builtin_prefetch(thread->sfile_guesses[i]);
	for (size_t i = 0; thread && i < MIN(thread->proc->maps.count, PREFETCHED_MAPPINGS); i += 2)
		__builtin_prefetch(&thread->proc->maps.items[i]);
}

static bool is_memo_of(const struct opd_cpu_memo *memo, const struct op_sample *sample)
{
	return memo->tid == sample->tid && memo->cpu == sample->cpu && memo->is_valid &&
	       memo->pid == sample->pid && memo->cgroup_id == sample->cgroup;
}

/* A sample passes --image if its image is listed, or the application that it is filed under. */
static bool is_ignored(const struct opd_sampler *sampler, const struct opd_cpu_memo *memo,
		       const struct opd_image *image)
{
	if (!sampler->images->has_filter || image->is_listed)
		return false;
	return !odb_image_is_filed_under_application(&image->stored, sampler->separate) ||
	       !application_of(sampler, memo)->is_listed;
}

/* The kernel and the program have a guess each; the libraries share the other two. */
static struct opd_sfile **guess_for(const struct opd_sampler *sampler, struct opd_thread *thread,
				    const struct opd_image *image)
{
	if (image == sampler->kernel->core)
		return &thread->sfile_guesses[0];
	if (image == thread->proc->application)
		return &thread->sfile_guesses[1];
	return &thread->sfile_guesses[2 + op_hash_mix(0, (uintptr_t)image) % 2];
}

static struct opd_sfile *sfile_for(struct opd_sampler *sampler, const struct opd_cpu_memo *memo,
				   struct opd_image *image)
{
	struct opd_sfile_key key = key_for(sampler, memo, image);
	struct opd_sfile **guess = memo->thread ? guess_for(sampler, memo->thread, image) : NULL;
	struct opd_sfile *sfile;
	bool is_new;

	if (guess && opd_sfiles_confirm(sampler->sfiles, *guess, &key))
		return *guess;
	/* Only a cache smaller than the memos can be all pinned. */
	while (!(sfile = opd_sfiles_get(sampler->sfiles, &key, &is_new)))
		for (size_t i = 0; i < sampler->memos_used; i++)
			forget_ranges(&sampler->memos[i]);
	if (guess)
		*guess = sfile;
	if (is_new) {
		sfile->is_ignored = is_ignored(sampler, memo, image);
		OPD_TRACE(sampler->log, OP_VERBOSE_SFILE, "sfile: new for %s in %s, pid %d%s",
			  image->stored.name, application_of(sampler, memo)->stored.name,
			  (int)memo->pid, sfile->is_ignored ? ", ignored by --image" : "");
	}
	return sfile;
}

/* An unknown address gets a range that matches nothing. */
static const struct opd_range_memo *
fill_range(struct opd_sampler *sampler, struct opd_cpu_memo *memo, unsigned mode, uint64_t address)
{
	bool in_kernel = mode == PERF_RECORD_MISC_KERNEL;
	/* A guest's or a hypervisor's addresses mean nothing in our maps. */
	const struct opd_mapping *mapping =
		in_kernel || mode == PERF_RECORD_MISC_USER
			? opd_callers_mapping(&sampler->callers, memo->thread, in_kernel, address)
			: NULL;
	struct opd_range_memo *range =
		&memo->ranges[in_kernel ? OPD_USER_RANGES : memo->next_range];

	if (!in_kernel)
		memo->next_range = (uint8_t)((memo->next_range + 1) % OPD_USER_RANGES);
	forget_range(range);
	range->sfile =
		sfile_for(sampler, memo, mapping ? mapping->image : sampler->images->unknown);
	range->sfile->pins++;
	range->sfile->is_timed = opd_is_timed(memo->thread, range->sfile->key.image);
	if (mapping) {
		range->start = mapping->start;
		range->size = mapping->end - mapping->start;
		range->bias = mapping->offset - mapping->start;
	}
	return range;
}

static bool covers(const struct opd_range_memo *range, uint64_t address)
{
	return address - range->start < range->size;
}

static unsigned mode_of(const struct op_sample *sample)
{
	return sample->misc & PERF_RECORD_MISC_CPUMODE_MASK;
}

/* The memo's range that holds the sample's address, or NULL. */
static inline const struct opd_range_memo *known_range(const struct opd_cpu_memo *memo,
						       const struct op_sample *sample)
{
	unsigned mode = mode_of(sample);
	size_t number = 0;

	/* Which range it is cannot be predicted, so it is found without a branch. At most one of
	 * the user ranges covers an address. */
	for (size_t i = 1; i < OPD_USER_RANGES; i++)
		number += i * covers(&memo->ranges[i], sample->ip);
	number += (size_t)(mode == PERF_RECORD_MISC_KERNEL) * (OPD_USER_RANGES - number);
	if (UNLIKELY(mode != PERF_RECORD_MISC_KERNEL && mode != PERF_RECORD_MISC_USER))
		return NULL;
	return covers(&memo->ranges[number], sample->ip) ? &memo->ranges[number] : NULL;
}

static uint32_t take_place(struct opd_sampler *sampler, const struct opd_cpu_memo *memo,
			   const struct opd_sfile *sfile, uint32_t counter)
{
	const struct opd_thread *thread = memo->thread;
	struct odb_table *table = sampler->slices->counters[counter].table;
	struct opd_label *cmdline = thread ? thread->proc->cmdline : NULL;
	uint32_t image = opd_slices_image(sampler->slices, counter, sfile->key.image, memo->pid);
	struct odb_context context = {
		.start_time = thread ? thread->proc->start_time : 0,
		.application = opd_slices_application(sampler->slices, counter,
						      application_of(sampler, memo)),
		.tgid = memo->pid,
		.tid = sfile->key.tid,
		.cpu = sfile->key.cpu,
		.separate = sampler->separate,
		.comm = "[unknown]",
	};

	if (thread && thread->comm[0])
		memcpy(context.comm, thread->comm, sizeof(context.comm));
	else if (!memo->pid && sampler->is_import)
		op_text_fill(context.comm, sizeof(context.comm), "swapper");
	if (!image || !context.application)
		return 0;
	if ((memo->cgroup || cmdline) &&
	    !(context.labels = opd_labels_handle(memo->cgroup, cmdline, table, counter)))
		return 0;
	return odb_table_add_place(table, &context, image);
}

/* The node of the sample's callers, or 0 if the table is full. */
static uint32_t store_callers(struct opd_sampler *sampler, const struct op_sample *sample,
			      size_t count)
{
	uint32_t counter = sample->counter;
	struct odb_table *table = sampler->slices->counters[counter].table;
	struct opd_path_memo *path = &sampler->path;
	uint32_t node = 0;

	if (path->table != table) {
		path->table = table;
		path->length = 0;
	}
	for (size_t depth = 0; depth < count; depth++) {
		const struct opd_frame *frame = &sampler->callers.frames[count - 1 - depth];
		struct opd_path_step *step = &path->steps[depth];
		uint32_t image =
			opd_slices_image(sampler->slices, counter, frame->image, sample->pid);

		if (depth >= path->length || step->image != image ||
		    step->offset != frame->offset) {
			node = image ? odb_table_add_node(table, node, image, frame->offset) : 0;
			*step = (struct opd_path_step){ frame->offset, image, node };
			path->length = depth + (node != 0);
		}
		node = step->node;
		if (!node)
			break;
	}
	return node;
}

/* A sample on its way into a table. */
struct located {
	const struct opd_cpu_memo *memo;
	struct opd_sfile *sfile;
	uint64_t offset;
	uint64_t weight;
	size_t caller_count;
	bool is_handed_over;
};

/* Returns false, having counted nothing, if there is no table or no room in it. */
static bool store(struct opd_sampler *sampler, const struct op_sample *sample,
		  const struct located *located)
{
	struct odb_table *table = sampler->slices->counters[sample->counter].table;
	uint32_t *place = &located->sfile->places[sample->counter];
	uint32_t caller = 0;

	if (UNLIKELY(!*place)) {
		if (table)
			*place =
				take_place(sampler, located->memo, located->sfile, sample->counter);
		if (!*place)
			return false;
	}
	if (located->caller_count) {
		caller = store_callers(sampler, sample, located->caller_count);
		if (!caller)
			return false;
	}
	return odb_table_add_sample(table, *place, caller, located->offset, located->weight);
}

static bool keeps_reserve(const struct opd_sampler *sampler, const struct opd_counter *counter)
{
	return sampler->may_fold && counter->table &&
	       counter->table_size >= sampler->slices->largest_table;
}

void opd_sampler_take_tables(struct opd_sampler *sampler)
{
	sampler->path.table = NULL;
	for (size_t i = 0; i < sampler->slices->counter_count; i++)
		if (keeps_reserve(sampler, &sampler->slices->counters[i]))
			odb_table_set_ceiling(sampler->slices->counters[i].table, FOR_STACKS);
}

/* Count the sample in the table's reserve: without its callers, or else by its image alone. */
static bool fold(struct opd_sampler *sampler, const struct op_sample *sample,
		 struct located *located)
{
	struct opd_counter *counter = &sampler->slices->counters[sample->counter];
	struct opd_frame caller = sampler->callers.frames[0];
	struct located leaf = *located;
	struct located image = { located->memo, located->sfile, ODB_TABLE_ANYWHERE,
				 .weight = located->weight };

	leaf.caller_count = MIN(leaf.caller_count, 1);
	sampler->callers.frames[0] =
		(struct opd_frame){ located->sfile->key.image, ODB_TABLE_ANYWHERE };
	odb_table_set_ceiling(counter->table, FOR_LEAVES);

	bool has_leaf = store(sampler, sample, &leaf);

	odb_table_set_ceiling(counter->table, FOR_IMAGES);

	bool is_stored = has_leaf || store(sampler, sample, &image);

	odb_table_set_ceiling(counter->table, FOR_STACKS);
	sampler->callers.frames[0] = caller;
	if (is_stored && (!has_leaf || located->caller_count)) {
		counter->stats.of[ODB_FOLDED_SAMPLES]++;
		located->caller_count = 0;
	}
	return is_stored;
}

static bool is_too_young_to_end(const struct opd_sampler *sampler, const struct op_sample *sample)
{
	return keeps_reserve(sampler, &sampler->slices->counters[sample->counter]) &&
	       sample->time < sampler->slices->start + SHORTEST_SLICE;
}

static bool store_despite_full_table(struct opd_sampler *sampler, const struct op_sample *sample,
				     struct located *located)
{
	if (!sampler->slices->open)
		return false;
	if (is_too_young_to_end(sampler, sample) && fold(sampler, sample, located))
		return true;
	sampler->on_full_table(sampler->owner, sample->time);
	return store(sampler, sample, located);
}

/* Those of a sample that has just been stored. Returns whether all have found room. */
static bool store_details(struct opd_sampler *sampler, const struct op_sample *sample,
			  const struct located *located)
{
	const struct opd_bpf_report *report = opd_callers_report(&sampler->callers, sample).header;
	struct opd_detailed detailed = { .sample = sample,
					 .thread = located->memo->thread,
					 .code = { located->sfile->key.image, located->offset },
					 .weight = located->weight,
					 .address = report ? report->address : sample->addr };
	uint32_t *place = &located->sfile->places[sample->counter];

	if (opd_details_store(&sampler->details, &detailed, *place))
		return true;
	if (is_too_young_to_end(sampler, sample))
		return false;
	sampler->on_full_table(sampler->owner, sample->time);
	if (sampler->slices->counters[sample->counter].table)
		*place = take_place(sampler, located->memo, located->sfile, sample->counter);
	return *place && opd_details_store(&sampler->details, &detailed, *place);
}

static void trace(struct opd_sampler *sampler, const struct op_sample *sample,
		  const struct located *located, enum odb_stat outcome)
{
	if (!located->sfile) {
		OPD_TRACE(sampler->log, OP_VERBOSE_SAMPLES,
			  "sample: cpu %u pid %d tid %d: filtered, not followed or excluded",
			  sample->cpu, (int)sample->pid, (int)sample->tid);
		return;
	}

	struct opd_frame callee = { located->sfile->key.image, located->offset };

	OPD_TRACE(sampler->log, OP_VERBOSE_SAMPLES,
		  "sample: cpu %u pid %d tid %d at 0x%" PRIx64 " is %s+0x%" PRIx64 ": %s",
		  sample->cpu, (int)sample->pid, (int)sample->tid, sample->ip,
		  callee.image->stored.name, callee.offset, odb_stat_name(outcome));
	for (size_t i = 0; i < located->caller_count; callee = sampler->callers.frames[i++])
		OPD_TRACE(sampler->log, OP_VERBOSE_ARCS, "arc: %s+0x%" PRIx64 " -> %s+0x%" PRIx64,
			  sampler->callers.frames[i].image->stored.name,
			  sampler->callers.frames[i].offset, callee.image->stored.name,
			  callee.offset);
}

static bool has_stack(const struct op_sample *sample)
{
	return sample->callchain.count | sample->user_registers.abi | sample->raw.size;
}

/* A wait ends in a frame that says of which kind it is. Returns whether the address is known. */
static bool locate(struct opd_sampler *sampler, struct opd_cpu_memo *memo,
		   const struct op_sample *sample, struct located *located)
{
	struct opd_report report = opd_callers_report(&sampler->callers, sample);

	/* A fixed period is the ring's: the kernel goes on telling the program a clock's first. */
	*located =
		(struct located){ memo,
				  .weight = report.header && !sample->period ? report.header->weight
									     : sample->period,
				  .is_handed_over = report.handover };
	if (opd_report_is_wait(&report)) {
		located->weight = report.header->weight;
		located->sfile = sfile_for(sampler, memo,
					   report.header->state == OPD_BPF_BLOCKED
						   ? sampler->images->blocked
						   : sampler->images->runnable);
		return true;
	}

	const struct opd_range_memo *range = known_range(memo, sample);

	if (!range)
		range = fill_range(sampler, memo, mode_of(sample), sample->ip);
	located->sfile = range->sfile;
	located->offset = sample->ip + range->bias;
	if (range->sfile->is_timed)
		located->offset |= opd_generation_of(memo->thread, sample);
	return range->size;
}

/* Returns what became of the sample. */
static enum odb_stat process(struct opd_sampler *sampler, struct opd_cpu_memo *memo,
			     const struct op_sample *sample, struct located *located)
{
	struct opd_counter *counter = &sampler->slices->counters[sample->counter];

	if (!is_memo_of(memo, sample))
		switch_task(sampler, memo, sample);
	if (memo->is_filtered) {
		/* A command is about to be, from within its exec. */
		if (!memo->thread || !memo->thread->proc->is_starting)
			opd_callers_disown(&sampler->callers, sample);
		return ODB_FILTERED;
	}

	bool is_mapped = locate(sampler, memo, sample, located);

	/* Until the kernel has the tables, it goes on copying such stacks. */
	if (located->sfile->is_ignored && !located->is_handed_over)
		return ODB_FILTERED;
	if ((has_stack(sample) || sample->branches.count) && counter->event.depth)
		located->caller_count = opd_callers_find(&sampler->callers, memo->thread, sample,
							 MIN(counter->event.depth, OP_MAX_DEPTH));
	if (located->sfile->is_ignored)
		return ODB_FILTERED;
	if (UNLIKELY(!store(sampler, sample, located)) &&
	    !store_despite_full_table(sampler, sample, located))
		return ODB_LOST_NO_TABLE;
	if (UNLIKELY(!is_mapped))
		counter->stats.of[ODB_UNMAPPED_SAMPLES]++;
	if (located->caller_count &&
	    sampler->callers.frames[located->caller_count - 1].image == sampler->images->cut)
		counter->stats.of[ODB_CUT_STACKS]++;
	if (sampler->details.extras && !store_details(sampler, sample, located))
		counter->stats.of[ODB_SAMPLES_SHORT_OF_DETAILS]++;
	return ODB_STORED;
}

__attribute__((noinline)) static enum odb_stat
add_any(struct opd_sampler *sampler, struct opd_cpu_memo *memo, const struct op_sample *sample)
{
	struct located located = { 0 };
	enum odb_stat outcome = process(sampler, memo, sample, &located);

	if (UNLIKELY(sampler->log->verbose))
		trace(sampler, sample, &located, outcome);
	return outcome;
}

/* The usual case: a flat sample in a mapping that this CPU's task was just sampled in. */
static bool add_familiar(const struct opd_cpu_memo *memo, struct odb_table *table,
			 const struct op_sample *sample)
{
	const struct opd_range_memo *range =
		is_memo_of(memo, sample) ? known_range(memo, sample) : NULL;
	uint32_t place =
		range && !range->sfile->is_timed ? range->sfile->places[sample->counter] : 0;

	return place &&
	       odb_table_add_sample(table, place, 0, sample->ip + range->bias, sample->period);
}

void opd_sampler_add(void *context, const struct op_sample *sample)
{
	struct opd_sampler *sampler = context;
	struct opd_cpu_memo *memo = &sampler->memos[sample->cpu % OPD_CPU_MEMOS];
	struct opd_counter *counter = &sampler->slices->counters[sample->counter];
	enum odb_stat outcome = ODB_STORED;

	if (has_stack(sample) || sampler->details.extras || sampler->log->verbose ||
	    !add_familiar(memo, counter->table, sample))
		outcome = add_any(sampler, memo, sample);
	counter->stats.of[ODB_RECEIVED]++;
	counter->stats.of[outcome]++;
	if (UNLIKELY(sample->time < sampler->now))
		counter->stats.of[ODB_LATE_RECORDS]++;
}

static bool store_call(struct opd_sampler *sampler, const struct op_sample *owner,
		       const struct located *located, const struct opd_call *call)
{
	struct odb_table *table = sampler->slices->counters[owner->counter].table;
	uint32_t *place = &located->sfile->places[owner->counter];
	struct odb_call_cost cost = { 1,	  !call->has_returned, call->total,
				      call->self, call->branches,      call->total };

	if (table && !*place)
		*place = take_place(sampler, located->memo, located->sfile, owner->counter);

	uint32_t node = *place ? store_callers(sampler, owner, located->caller_count) : 0;

	return node && odb_table_add_call(table, *place, node, &cost);
}

static enum odb_stat process_call(struct opd_sampler *sampler, struct opd_cpu_memo *memo,
				  const struct op_sample *owner, const struct opd_call *call)
{
	uint64_t *stats = sampler->slices->counters[owner->counter].stats.of;

	if (!is_memo_of(memo, owner))
		switch_task(sampler, memo, owner);
	if (memo->is_filtered)
		return ODB_FILTERED;

	struct located located = { memo, .caller_count = opd_callers_of_call(&sampler->callers,
									     memo->thread, call) };
	struct opd_image *image = sampler->callers.frames[0].image;

	located.sfile = sfile_for(sampler, memo, image);
	if (located.sfile->is_ignored)
		return ODB_FILTERED;
	if (!store_call(sampler, owner, &located, call)) {
		if (sampler->slices->open)
			sampler->on_full_table(sampler->owner, owner->time);
		if (!store_call(sampler, owner, &located, call))
			return ODB_LOST_NO_TABLE;
	}
	stats[ODB_UNMAPPED_SAMPLES] += image == sampler->images->unknown;
	stats[ODB_CUT_STACKS] += call->depth > OP_MAX_DEPTH;
	return ODB_STORED;
}

void opd_sampler_add_call(struct opd_sampler *sampler, const struct op_sample *owner,
			  const struct opd_call *call)
{
	enum odb_stat outcome =
		process_call(sampler, &sampler->memos[owner->tid % OPD_CPU_MEMOS], owner, call);
	uint64_t *stats = sampler->slices->counters[owner->counter].stats.of;

	stats[ODB_RECEIVED]++;
	stats[outcome]++;
}
