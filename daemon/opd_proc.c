#include "daemon/opd_proc.h"

#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "daemon/opd_anon.h"
#include "daemon/opd_jit.h"
#include "daemon/opd_user.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"

/* A task is sampled after its EXIT record while the kernel tears it down, which for a large
 * process takes seconds. The limit keeps a fork storm from filling memory with the dead. */
#define EXIT_GRACE (5 * OP_SECOND)
#define SHORTEST_EXIT_GRACE (100 * OP_MILLISECOND)
enum { MOST_EXITED_THREADS = 2048 };

enum { MOST_ANCESTORS = 8 };

/* /proc gives start times in ticks, and the FORK record is written a little later. */
#define START_TIME_SLACK (50 * OP_MILLISECOND)

void opd_procs_init(struct opd_procs *procs, struct opd_image *kernel, uint32_t follow_pid,
		    uint64_t now, size_t most_bytes)
{
	*procs = (struct opd_procs){
		.most_bytes = most_bytes,
		.kernel = kernel,
		.is_following = follow_pid != 0,
		.awaited_pid = follow_pid,
		.following_since = now,
	};
	TAILQ_INIT(&procs->exited);
}

static void set_exited(struct opd_procs *procs, struct opd_thread *thread, bool has_exited,
		       uint64_t time)
{
	if (thread->has_exited) {
		TAILQ_REMOVE(&procs->exited, thread, exited_link);
		procs->exited_count--;
	}
	if (has_exited) {
		TAILQ_INSERT_TAIL(&procs->exited, thread, exited_link);
		procs->exited_count++;
	}
	thread->has_exited = has_exited;
	thread->seen_at = time;
}

static void free_thread(struct opd_procs *procs, struct opd_thread *thread)
{
	set_exited(procs, thread, false, 0);
	op_map_remove(&procs->threads, thread->tid);
	LIST_REMOVE(thread, sibling);
	free(thread);
}

static void forget_mappings(struct opd_proc *proc)
{
	opd_maps_clear(&proc->maps);
	opd_maps_clear(&proc->doubted);
	opd_maps_clear(&proc->regions);
	proc->is_confirmed = false;
}

/* @from is NULL if they are unknown. */
static void set_cgroups(struct opd_whereabouts *where, const struct opd_whereabouts *from)
{
	for (enum opd_tree tree = 0; tree < OPD_TREES; tree++)
		opd_label_replace(&where->cgroups[tree],
				  from ? opd_label_hold(from->cgroups[tree]) : NULL);
}

static void free_process(struct opd_procs *procs, struct opd_proc *proc)
{
	for (struct opd_thread *thread = LIST_FIRST(&proc->threads), *next; thread; thread = next) {
		next = LIST_NEXT(thread, sibling);
		free_thread(procs, thread);
	}
	forget_mappings(proc);
	set_cgroups(&proc->where, NULL);
	opd_label_release(proc->cmdline);
	opd_image_release(proc->application);
	free(proc);
}

static void remove_process(struct opd_procs *procs, uint32_t pid)
{
	struct opd_proc *proc = opd_procs_process(procs, pid);

	if (!proc)
		return;
	op_map_remove(&procs->processes, pid);
	free_process(procs, proc);
}

static void remove_thread(struct opd_procs *procs, struct opd_thread *thread)
{
	struct opd_proc *proc = thread->proc;

	if (LIST_FIRST(&proc->threads) == thread && !LIST_NEXT(thread, sibling))
		remove_process(procs, proc->tgid);
	else
		free_thread(procs, thread);
}

void opd_procs_free(struct opd_procs *procs)
{
	size_t position = 0;

	for (struct opd_proc *proc; (proc = op_map_next(&procs->processes, &position));)
		free_process(procs, proc);
	set_cgroups(&procs->awaited_where, NULL);
	op_map_free(&procs->processes);
	op_map_free(&procs->threads);
}

/* Whoever had the pid before is gone, whether we saw it exit or not. */
static struct opd_proc *add_process(struct opd_procs *procs, uint32_t pid, uint64_t start_time)
{
	struct opd_proc *proc = calloc(1, sizeof(*proc));

	remove_process(procs, pid);
	if (!proc || op_map_put(&procs->processes, pid, proc)) {
		free(proc);
		return NULL;
	}
	proc->tgid = pid;
	proc->start_time = proc->program_start = start_time;
	return proc;
}

/* Thread @tid of @proc, alive at @time; added without a name if it is new. */
static struct opd_thread *living_thread(struct opd_procs *procs, struct opd_proc *proc,
					uint32_t tid, uint64_t time)
{
	struct opd_thread *thread = op_map_get(&procs->threads, tid);

	if (thread && thread->proc == proc) {
		set_exited(procs, thread, false, time);
		return thread;
	}
	if (thread)
		remove_thread(procs, thread);
	thread = calloc(1, sizeof(*thread));
	if (!thread || op_map_put(&procs->threads, tid, thread)) {
		free(thread);
		return NULL;
	}
	*thread = (struct opd_thread){
		.proc = proc, .context = ++procs->last_context, .tid = tid, .seen_at = time
	};
	LIST_INSERT_HEAD(&proc->threads, thread, sibling);
	return thread;
}

static void renew_contexts(struct opd_procs *procs, struct opd_proc *proc)
{
	struct opd_thread *thread;

	LIST_FOREACH (thread, &proc->threads, sibling)
		thread->context = ++procs->last_context;
}

void opd_procs_set_cmdline(struct opd_procs *procs, struct opd_proc *proc,
			   struct opd_label *cmdline)
{
	if (cmdline != proc->cmdline)
		renew_contexts(procs, proc);
	opd_label_replace(&proc->cmdline, opd_label_hold(cmdline));
	proc->cmdline_due = 0;
}

static void set_application(struct opd_procs *procs, struct opd_proc *proc, struct opd_image *image)
{
	opd_image_hold(image);
	opd_image_release(proc->application);
	proc->application = image;
	proc->awaits_application = false;
	proc->is_starting = false;
	renew_contexts(procs, proc);
}

static void on_fork(struct opd_procs *procs, const struct op_record *record)
{
	const struct opd_thread *found =
		opd_procs_thread(procs, record->other.pid, record->other.tid);
	struct opd_thread creator = found ? *found : (struct opd_thread){ 0 };
	bool is_process = record->pid == record->tid;

	if (is_process && record->pid == record->other.pid)
		return;
	if (is_process && !found && procs->is_following) {
		remove_process(procs, record->pid);
		return;
	}

	struct opd_proc *proc = is_process ? add_process(procs, record->pid, record->time)
					   : opd_procs_process(procs, record->pid);

	if (!proc)
		return;
	if (is_process)
		proc->parent = record->other.pid;
	if (is_process && found) {
		opd_maps_inherit(&proc->maps, &creator.proc->maps);
		if (creator.proc->regions.count)
			opd_maps_inherit(&proc->regions, &creator.proc->regions);
		/* The child of a JIT gets regions of its own. */
		if (creator.proc->jit)
			procs->bytes_added += proc->maps.count * OPD_IMAGE_BYTES;
		set_application(procs, proc, creator.proc->application);
		set_cgroups(&proc->where, &creator.proc->where);
		opd_procs_set_cmdline(procs, proc, creator.proc->cmdline);
	}

	bool has_same_process = creator.proc == proc;
	struct opd_thread *thread = living_thread(procs, proc, record->tid, record->time);

	if (!thread)
		return;
	memcpy(thread->comm, creator.comm, sizeof(thread->comm));
	thread->context = has_same_process ? creator.context : ++procs->last_context;
	procs->forks++;
}

static void on_exit_record(struct opd_procs *procs, const struct op_record *record)
{
	struct opd_thread *thread = op_map_get(&procs->threads, record->tid);

	if (thread && thread->proc->tgid == record->pid)
		set_exited(procs, thread, true, record->time);
}

static void on_exec(struct opd_procs *procs, struct opd_proc *proc, uint64_t time)
{
	struct opd_thread *thread;

	/* The thread that called exec takes the leader's id; its own never gets an EXIT. */
	LIST_FOREACH (thread, &proc->threads, sibling)
		if (!thread->has_exited)
			set_exited(procs, thread, true, time);
	forget_mappings(proc);
	proc->awaits_application = true;
	proc->program_start = time;
	if (proc->jit)
		OP_TAKE(proc->jit)->facts.ended_at = time;
}

static void on_comm(struct opd_procs *procs, const struct op_record *record)
{
	struct opd_proc *proc = opd_procs_process(procs, record->pid);
	bool is_exec = record->misc & PERF_RECORD_MISC_COMM_EXEC;
	bool is_awaited = is_exec && record->pid == procs->awaited_pid;

	if (!proc && (!procs->is_following || is_awaited)) {
		proc = add_process(procs, record->pid, record->time);
		if (proc)
			proc->is_starting = is_awaited;
	}
	if (!proc)
		return;
	if (is_awaited) {
		procs->awaited_pid = 0;
		set_cgroups(&proc->where, &procs->awaited_where);
	}
	if (is_exec)
		on_exec(procs, proc, record->time);

	struct opd_thread *thread = living_thread(procs, proc, record->tid, record->time);

	if (!thread || !strncmp(thread->comm, record->comm, sizeof(thread->comm) - 1))
		return;
	op_text_fill(thread->comm, sizeof(thread->comm), record->comm);

	/* A scan announces a pool of threads one by one. */
	const struct opd_thread *before = LIST_NEXT(thread, sibling);
	bool has_twin = before && !strcmp(before->comm, thread->comm);

	thread->context = has_twin ? before->context : ++procs->last_context;
}

static bool is_followed(struct opd_procs *procs, const struct op_record *record)
{
	if (record->pid == procs->awaited_pid) {
		procs->awaited_pid = 0;
		return true;
	}
	/* A child whose FORK was lost. */
	return opd_procs_process(procs, record->process.parent) &&
	       record->process.start_time + START_TIME_SLACK >= procs->following_since;
}

static void on_process(struct opd_procs *procs, const struct op_record *record)
{
	struct opd_proc *proc = opd_procs_process(procs, record->pid);
	uint64_t start_time = record->process.start_time;

	if (!proc || proc->start_time + START_TIME_SLACK < start_time) {
		remove_process(procs, record->pid);
		proc = !procs->is_following || is_followed(procs, record)
			       ? add_process(procs, record->pid, start_time)
			       : NULL;
	}
	if (!proc)
		return;
	forget_mappings(proc);
	proc->parent = record->process.parent;
	set_application(procs, proc, record->process.is_kernel_thread ? procs->kernel : NULL);
	proc->awaits_application = !proc->application;
}

/* Any process may have replaced its code unseen, so what it had counts only where the scan agrees.
 * Otherwise one process that floods the ring would blind us to all. */
static void on_gap(struct opd_procs *procs)
{
	size_t position = 0;

	for (struct opd_proc *proc; (proc = op_map_next(&procs->processes, &position));) {
		set_cgroups(&proc->where, NULL);
		opd_procs_set_cmdline(procs, proc, NULL);
		opd_maps_clear(&proc->regions);
		if (proc->is_confirmed || !proc->maps.count)
			continue;
		opd_maps_clear(&proc->doubted);
		proc->doubted = proc->maps;
		proc->maps = (opd_maps){ 0 };
	}
}

static bool is_same_code(const struct opd_mapping *old, const struct op_mmap *found)
{
	const struct opd_sighting *file = &old->image->version.sighting;

	if (old->image->stored.kind != ODB_IMAGE_FILE)
		return opd_anon_matches(found->path) || opd_anon_is_memfd(found->path);
	return file->inode == found->inode && file->device == makedev(found->major, found->minor) &&
	       old->offset - old->start == found->offset - found->start;
}

static void on_still_mapped(struct opd_procs *procs, const struct op_record *record)
{
	struct opd_proc *proc = opd_procs_process(procs, record->pid);
	const struct op_mmap *found = &record->mmap;

	if (!proc)
		return;
	for (size_t i = opd_maps_search(&proc->doubted, found->start); i < proc->doubted.count;
	     i++) {
		struct opd_mapping old = proc->doubted.items[i];
		uint64_t start = MAX(old.start, found->start);
		uint64_t end = MIN(old.end, found->start + found->size);

		if (start >= end)
			break;
		if (is_same_code(&old, found))
			opd_maps_insert(&proc->maps,
					(struct opd_mapping){ start, end,
							      old.offset + (start - old.start),
							      old.image });
	}
	procs->bytes_added += 2 * sizeof(struct opd_mapping);
	proc->is_confirmed = true;
}

/* Threads that the scan did not find have gone, and their EXIT was lost. */
static void on_scan_done(struct opd_procs *procs, const struct op_record *record)
{
	size_t position = 0;

	for (struct opd_thread *thread; (thread = op_map_next(&procs->threads, &position));)
		if (!thread->has_exited && thread->seen_at < record->scan.started)
			set_exited(procs, thread, true, record->time);
}

void opd_procs_update(struct opd_procs *procs, const struct op_record *record)
{
	/* Tasks outside our pid namespace all have the id 0, and so cannot be told apart. */
	bool names_task = record->pid && record->pid != UINT32_MAX;

	if (record->type == OP_RECORD_GAP)
		on_gap(procs);
	else if (record->type == OP_RECORD_STILL_MAPPED)
		on_still_mapped(procs, record);
	else if (record->type == OP_RECORD_SCAN_DONE)
		on_scan_done(procs, record);
	else if (record->type == PERF_RECORD_FORK && names_task)
		on_fork(procs, record);
	else if (record->type == PERF_RECORD_EXIT && names_task)
		on_exit_record(procs, record);
	else if (record->type == PERF_RECORD_COMM && names_task)
		on_comm(procs, record);
	else if (record->type == OP_RECORD_PROCESS && names_task)
		on_process(procs, record);
}

static void insert(struct opd_procs *procs, opd_maps *maps, struct opd_mapping mapping)
{
	size_t before = maps->sharers && *maps->sharers > 1 ? 0 : maps->capacity;

	opd_maps_insert(maps, mapping);
	procs->bytes_added += (MAX(maps->capacity, before) - before) * sizeof(mapping);
	if (mapping.image && mapping.image->users == 1)
		procs->bytes_added += OPD_IMAGE_BYTES;
}

void opd_procs_map_region(struct opd_procs *procs, struct opd_proc *proc, struct opd_mapping region)
{
	insert(procs, &proc->regions, region);
}

void opd_procs_map(struct opd_procs *procs, struct opd_proc *proc, struct opd_mapping mapping)
{
	insert(procs, &proc->maps, mapping);
	proc->is_confirmed = false;
	if (proc->awaits_application && mapping.image &&
	    mapping.image->stored.kind == ODB_IMAGE_FILE)
		set_application(procs, proc, mapping.image);
}

static size_t bytes_of(const struct opd_proc *proc)
{
	return opd_maps_bytes(&proc->maps) + opd_maps_bytes(&proc->doubted) +
	       opd_maps_bytes(&proc->regions);
}

/* Whether all mappings fit. *most is what the process with the most takes. */
static bool mappings_fit(const struct opd_procs *procs, size_t *most)
{
	size_t position = 0;
	size_t total = 0;

	*most = 0;
	for (const struct opd_proc *proc; (proc = op_map_next(&procs->processes, &position));) {
		size_t bytes = bytes_of(proc);

		total += bytes;
		*most = MAX(*most, bytes);
	}
	return total <= procs->most_bytes;
}

bool opd_procs_trim(struct opd_procs *procs)
{
	if (procs->bytes_added < procs->most_bytes / 4)
		return false;

	OP_AUTO(op_map_free) struct op_map seen = { 0 };
	size_t position = 0;
	size_t most;

	procs->bytes_added = 0;
	/* A scan finds a server's children one by one. */
	for (struct opd_proc *proc; (proc = op_map_next(&procs->processes, &position));) {
		opd_maps_merge(&proc->maps, &seen);
		opd_maps_merge(&proc->doubted, &seen);
		opd_maps_merge(&proc->regions, &seen);
	}
	if (mappings_fit(procs, &most))
		return false;

	/* Among equals, only as many lose theirs as it takes. */
	size_t freed = 0;

	position = 0;
	for (struct opd_proc *proc;
	     freed < procs->most_bytes / 2 && (proc = op_map_next(&procs->processes, &position));) {
		size_t bytes = bytes_of(proc);

		if (bytes > most / 2) {
			opd_maps_clear(&proc->doubted);
			/* Names of code matter more. */
			if (opd_maps_bytes(&proc->regions) < bytes / 2)
				opd_maps_shed(&proc->maps);
			opd_maps_clear(&proc->regions);
			freed += bytes - MIN(bytes, bytes_of(proc));
		}
	}
	return true;
}

uint32_t opd_procs_user(const struct opd_procs *procs, uint32_t pid)
{
	uint32_t user = opd_user_of(pid);
	const struct opd_proc *proc;

	for (int depth = 0; user == OPD_STRANGER && depth < MOST_ANCESTORS &&
			    (proc = opd_procs_process(procs, pid));
	     depth++)
		user = opd_user_of(pid = proc->parent);
	return user;
}

uint64_t opd_proc_exit_time(const struct opd_proc *proc)
{
	const struct opd_thread *thread;
	uint64_t time = 0;

	LIST_FOREACH (thread, &proc->threads, sibling) {
		if (!thread->has_exited)
			return 0;
		time = MAX(time, thread->seen_at);
	}
	return time;
}

void opd_procs_reap(struct opd_procs *procs, uint64_t now)
{
	for (struct opd_thread *thread = TAILQ_FIRST(&procs->exited), *next; thread;
	     thread = next) {
		bool is_crowded = procs->exited_count > MOST_EXITED_THREADS;

		if (thread->seen_at + (is_crowded ? SHORTEST_EXIT_GRACE : EXIT_GRACE) > now)
			return;
		next = TAILQ_NEXT(thread, exited_link);
		remove_thread(procs, thread);
	}
}
