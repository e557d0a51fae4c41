#include "daemon/opd_jit.h"

#include <fnmatch.h>
#include <sys/random.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/text.h"

#define MARKER_PREFIX "jit-"

#define PATIENCE (10 * OP_SECOND)
/* A map may be written while its process runs none of that code. */
#define IDLE_INTERVAL (10 * OP_SECOND)
#define PAUSED_INTERVAL (500 * OP_MILLISECOND)

int opd_jits_start(struct opd_jits *jits)
{
	if (getrandom(&jits->last_id, sizeof(jits->last_id), 0) != sizeof(jits->last_id))
		return op_errno();

	int err = opd_parser_create(&jits->parser);

	return err ? err : op_worker_create("op-jit", &jits->worker);
}

static void free_jit(struct opd_jit *jit)
{
	LIST_REMOVE(jit, link);
	opd_jit_reader_destroy(jit->reader);
	free(jit->facts.dump);
	free(jit);
}

bool opd_jits_free(struct opd_jits *jits)
{
	bool is_idle = op_worker_destroy(jits->worker);

	for (struct opd_jit *jit = LIST_FIRST(&jits->all), *next; jit; jit = next) {
		next = LIST_NEXT(jit, link);
		if (!jit->is_looking)
			free_jit(jit);
	}
	if (is_idle)
		opd_parser_destroy(jits->parser);
	return is_idle;
}

static struct opd_jit *jit_of(struct opd_jits *jits, struct opd_proc *proc)
{
	if (proc->jit || !jits->worker)
		return proc->jit;
	proc->jit = calloc(1, sizeof(*proc->jit));
	if (!proc->jit)
		return NULL;
	jits->last_id.low++;
	proc->jit->owner = jits;
	proc->jit->facts = (struct opd_jit_facts){
		.id = jits->last_id,
		.pid = proc->tgid,
		.header = { .origin = proc->program_start, .tick = jits->tick },
	};
	LIST_INSERT_HEAD(&jits->all, proc->jit, link);
	return proc->jit;
}

void opd_jits_follow(struct opd_jits *jits, struct opd_proc *proc)
{
	struct opd_jit *jit = jit_of(jits, proc);

	/* Its files may not be there for long, nor the process that leads to them. */
	if (jit && !jit->reader) {
		jit->is_due = true;
		jits->news_at = op_now();
	}
}

void opd_jits_inherit(struct opd_jits *jits, struct opd_proc *child, const struct opd_proc *parent)
{
	struct opd_jit *jit = jit_of(jits, child);

	if (jit)
		jit->facts.header.parent = parent->jit->facts.id;
	parent->jit->has_forked = true;
}

bool opd_jit_is_marker(const char *path)
{
	const char *name = op_base_name(path);

	return *name == *MARKER_PREFIX && !fnmatch(MARKER_PREFIX "[0-9]*.dump*", name, 0);
}

void opd_jits_take_marker(struct opd_jits *jits, struct opd_proc *proc,
			  const struct op_record *record)
{
	struct opd_jit *jit = jit_of(jits, proc);
	struct opd_jit_dump *dump = jit ? malloc(sizeof(*dump)) : NULL;

	if (!dump)
		return;
	dump->pid = strtoull(op_base_name(record->mmap.path) + strlen(MARKER_PREFIX), NULL, 10);
	dump->sighting = opd_sighting_of(record);
	opd_mapped_path(record->mmap.path, dump->path);
	free(jit->facts.dump);
	jit->facts.dump = dump;
	if (!jit->facts.header.timed_from)
		jit->facts.header.timed_from = record->time;
	jit->is_due = true;
}

static void run_look(struct op_job *job)
{
	struct opd_jit *jit = (struct opd_jit *)job;

	opd_jit_reader_look(jit->reader, &jit->look);
}

static void finish_look(struct op_job *job)
{
	struct opd_jit *jit = (struct opd_jit *)job;
	struct opd_jits *jits = jit->owner;

	jit->is_looking = false;
	free(OP_TAKE(jit->look.facts.dump));
	if (jit->look.warning.message[0])
		opd_log_warn(jits->log, "pid %u: %s", jit->facts.pid, jit->look.warning.message);
	if (jit->look.has_names && !jit->facts.header.timed_from)
		jit->facts.header.timed_from = jits->now + 1;
	if (jit->look.facts.is_last && !jit->look.is_paused) {
		opd_jit_reader_destroy(OP_TAKE(jit->reader));
		jits->reader_count--;
		jit->is_finished = true;
	}
}

static bool has_room(const struct opd_jits *jits, uint32_t user)
{
	const struct opd_jit *jit;
	size_t theirs = 0;

	if (user && jits->reader_count >= jits->most_readers / 4)
		LIST_FOREACH (jit, &jits->all, link)
			theirs += jit->reader && jit->job.lane.user == user;
	return jits->reader_count < jits->most_readers && theirs < jits->most_readers / 4;
}

static bool add_reader(struct opd_jits *jits, struct opd_jit *jit)
{
	if (!has_room(jits, jit->job.lane.user)) {
		opd_log_warn(
			jits->log,
			"pid %u: its JIT names are not read, since too many processes have some",
			jit->facts.pid);
		jit->is_finished = true;
	} else if (!opd_jit_reader_create(jits->vault, jits->parser, &jit->reader)) {
		jits->reader_count++;
	}
	return jit->reader;
}

static void start_look(struct opd_jits *jits, struct opd_jit *jit)
{
	if (!jit->reader)
		jit->job =
			(struct op_job){ run_look, finish_look,
					 .lane.user = opd_procs_user(jits->procs, jit->facts.pid) };
	if (op_worker_is_behind(jits->worker, jit->job.lane, PATIENCE) ||
	    (!jit->reader && !add_reader(jits, jit)))
		return;
	jit->look = (struct opd_jit_look){ .facts = jit->facts };
	jit->look.facts.has_samples &= !jit->is_excluded || jit->is_sampled;
	jit->facts.dump = NULL;
	jit->is_sampled = jit->is_due = false;
	jit->is_looking = true;
	jit->looked_at = jits->now;
	op_worker_submit(jits->worker, &jit->job);
}

static bool has_heirs(const struct opd_jit *parent)
{
	const struct opd_jit *jit;

	LIST_FOREACH (jit, &parent->owner->all, link)
		if (op_id_equal(jit->facts.header.parent, parent->facts.id) &&
		    ((!jit->facts.ended_at && !parent->owner->has_exclusions) || jit->is_sampled))
			return true;
	return false;
}

static void make_last(struct opd_jit *jit)
{
	/* A child may run its code when its names are out of reach. */
	if (!jit->facts.is_last && jit->has_forked && !jit->facts.has_samples)
		jit->facts.has_samples = has_heirs(jit);
	jit->is_due |= !jit->facts.is_last;
	jit->facts.is_last = true;
	jit->is_finished |= !jit->reader && !jit->facts.has_samples && !jit->is_sampled;
}

/* A child's samples can be in code that only its parent has named. */
static void call_on_parent(struct opd_jits *jits, const struct opd_jit *child)
{
	struct opd_jit *jit;

	LIST_FOREACH (jit, &jits->all, link)
		jit->is_sampled |= op_id_equal(jit->facts.id, child->facts.header.parent);
}

static void tend(struct opd_jits *jits, struct opd_jit *jit)
{
	const struct opd_proc *proc = opd_procs_process(jits->procs, jit->facts.pid);
	bool is_current = proc && proc->jit == jit;

	if (!jit->facts.ended_at)
		jit->facts.ended_at = is_current ? opd_proc_exit_time(proc) : jits->now;
	if (jit->is_sampled && !jit->facts.has_samples && op_id_is_set(jit->facts.header.parent))
		call_on_parent(jits, jit);
	jit->facts.has_samples |= jit->is_sampled;
	if (jit->facts.ended_at)
		make_last(jit);
	if (jit->is_sampled && jit->facts.header.timed_from)
		jits->named_at = jits->now;
	if (jit->is_looking)
		return;
	jit->is_due |= jit->facts.has_samples &&
		       jits->now > jit->looked_at +
					   (jit->look.is_paused ? PAUSED_INTERVAL : IDLE_INTERVAL);
	if (!jit->is_finished && (jit->is_sampled || jit->is_due))
		start_look(jits, jit);
	/* Samples in the kernel come after the exit, and have callers in its code. */
	if (!is_current && !jit->is_looking && (jit->is_finished || !jit->reader))
		free_jit(jit);
}

void opd_jits_advance(struct opd_jits *jits, uint64_t now)
{
	jits->now = now;
	if (jits->worker)
		op_worker_collect(jits->worker);
	for (struct opd_jit *jit = LIST_FIRST(&jits->all), *next; jit; jit = next) {
		next = LIST_NEXT(jit, link);
		tend(jits, jit);
	}
}

bool opd_jits_settle(struct opd_jits *jits, uint64_t timeout)
{
	/* A look that is under way may have begun too early. */
	if (!jits->worker || !op_worker_settle(jits->worker, PATIENCE, timeout))
		return !jits->worker;
	opd_jits_advance(jits, jits->now);
	return op_worker_settle(jits->worker, PATIENCE, timeout);
}

void opd_jits_catch_up(struct opd_jits *jits, bool is_last)
{
	struct opd_jit *jit;

	LIST_FOREACH (jit, &jits->all, link) {
		jit->is_due |= jit->facts.has_samples;
		if (is_last)
			make_last(jit);
	}
}
