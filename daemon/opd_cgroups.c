#include "daemon/opd_cgroups.h"

#include <string.h>
#include <sys/param.h>

#include "daemon/opd_moves.h"
#include "daemon/opd_procfs.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/parse.h"

#define WALK_CREDIT (10 * OP_SECOND)

enum {
	/* An entry with its share of two maps, and of the allocator's waste. */
	ENTRY_BYTES = 160,
	/* Each walk counts this many times its length against the credit. */
	WALK_PENALTY = 1000,
	LONGEST_WALK = 1 << 17,
};

/* An id, which the kernel never uses again. It does not say when a cgroup goes. */
struct opd_cgroup {
	uint64_t id;
	/* NULL if it could not be found. */
	struct opd_label *path;
	bool was_sampled;
	TAILQ_ENTRY(opd_cgroup) by_age;
};

static bool is_excluded(const struct opd_cgroups *cgroups, const char *path)
{
	char ancestor[PATH_MAX];

	if (!cgroups->excluded.count)
		return false;
	snprintf(ancestor, sizeof(ancestor), "%s", path);
	for (char *slash; !op_pool_find(&cgroups->excluded, ancestor); *slash = '\0')
		if (!(slash = strrchr(ancestor, '/')))
			return false;
	return true;
}

static struct opd_label *label_of(struct opd_cgroups *cgroups, const char *path)
{
	struct opd_label *label = opd_labels_get(&cgroups->paths, path);

	if (label && label->users == 1)
		label->is_excluded = is_excluded(cgroups, path);
	return label;
}

static void forget(struct opd_cgroups *cgroups, struct opd_cgroup *cgroup)
{
	TAILQ_REMOVE(&cgroups->by_age, cgroup, by_age);
	op_map_remove(&cgroups->by_id, cgroup->id);
	opd_label_release(cgroup->path);
	free(cgroup);
}

static void make_room(struct opd_cgroups *cgroups)
{
	for (struct opd_cgroup *oldest;
	     cgroups->paths.bytes + cgroups->by_id.count * ENTRY_BYTES > cgroups->most_bytes &&
	     (oldest = TAILQ_FIRST(&cgroups->by_age));) {
		if (!oldest->was_sampled) {
			forget(cgroups, oldest);
			continue;
		}
		oldest->was_sampled = false;
		TAILQ_REMOVE(&cgroups->by_age, oldest, by_age);
		TAILQ_INSERT_TAIL(&cgroups->by_age, oldest, by_age);
	}
}

static void remember(struct opd_cgroups *cgroups, uint64_t id, const char *path)
{
	struct opd_cgroup *cgroup = op_map_get(&cgroups->by_id, id);

	if (!cgroup) {
		make_room(cgroups);
		cgroup = calloc(1, sizeof(*cgroup));
		if (!cgroup || op_map_put(&cgroups->by_id, id, cgroup)) {
			free(cgroup);
			return;
		}
		cgroup->id = id;
		TAILQ_INSERT_TAIL(&cgroups->by_age, cgroup, by_age);
	}
	if (!cgroup->path)
		cgroup->path = label_of(cgroups, path);
}

/* A question for the worker: the path of an id, all paths, or the cgroups of a process. */
struct inquiry {
	struct op_job job;
	struct opd_cgroups *cgroups;
	struct opd_hierarchy hierarchy;
	uint64_t id;
	uint32_t pid;
	/* A walk also brings back this much of what it passes. 0 rules one out. */
	size_t room;
	bool is_running;
	bool is_abandoned;
	/* The result: ids, each followed by its path; or the process's file. */
	struct op_buffer found;
	bool is_conclusive;
	size_t visited;
	uint64_t walk_time;
};

static bool take_cgroup(void *context, uint64_t id, const char *path)
{
	struct inquiry *inquiry = context;

	if (id == inquiry->id || inquiry->found.size < inquiry->room) {
		op_buffer_add(&inquiry->found, &id, sizeof(id));
		op_buffer_add_string(&inquiry->found, path);
	}
	return id != inquiry->id && ++inquiry->visited < LONGEST_WALK &&
	       (inquiry->id || inquiry->found.size < inquiry->room);
}

static bool read_membership(uint32_t pid, struct op_buffer *text)
{
	OP_AUTO(op_buffer_free) struct op_buffer status = { 0 };
	struct opd_task task;

	/* The old-style hierarchies show every task that is exiting in their root. */
	return opd_procfs_read(pid, "cgroup", text) &&
	       opd_procfs_task(opd_procfs_read(pid, "stat", &status), &task) &&
	       !(task.flags & OPD_TASK_EXITING);
}

static void run_inquiry(struct op_job *job)
{
	struct inquiry *inquiry = (struct inquiry *)job;
	uint64_t start = op_now();

	if (inquiry->pid) {
		inquiry->is_conclusive = read_membership(inquiry->pid, &inquiry->found);
		return;
	}
	inquiry->is_conclusive = inquiry->id && opd_hierarchy_find(&inquiry->hierarchy, inquiry->id,
								   take_cgroup, inquiry);
	if (inquiry->is_conclusive || !inquiry->room)
		return;
	opd_hierarchy_walk(&inquiry->hierarchy, take_cgroup, inquiry);
	inquiry->is_conclusive = true;
	inquiry->walk_time = op_now() - start;
}

static void free_inquiry(struct inquiry *inquiry)
{
	if (inquiry)
		op_buffer_free(&inquiry->found);
	free(inquiry);
}

OP_DEFINE_CLEANUP(struct inquiry, free_inquiry)

static void take_paths(struct opd_cgroups *cgroups, const struct inquiry *inquiry)
{
	const struct op_buffer *found = &inquiry->found;
	uint64_t id;

	for (size_t at = 0; !found->failed && at < found->size;) {
		const char *path = found->data + at + sizeof(id);

		memcpy(&id, found->data + at, sizeof(id));
		remember(cgroups, id, path);
		at += sizeof(id) + strlen(path) + 1;
	}
	if (inquiry->id && inquiry->is_conclusive)
		remember(cgroups, inquiry->id, NULL);
	cgroups->walked_until = MAX(cgroups->walked_until, op_now()) +
				MIN(inquiry->walk_time * WALK_PENALTY, 2 * WALK_CREDIT);
}

static void finish_inquiry(struct op_job *job)
{
	struct inquiry *inquiry = (struct inquiry *)job;

	inquiry->is_running = false;
	if (!inquiry->pid)
		take_paths(inquiry->cgroups, inquiry);
	if (inquiry->is_abandoned)
		free_inquiry(inquiry);
}

/* Ask about process @pid, or else @id, on account of @user. NULL if the answer is slow to come. */
static struct inquiry *inquire(struct opd_cgroups *cgroups, uint32_t user, uint32_t pid,
			       uint64_t id)
{
	struct op_lane lane = { .user = user };
	bool may_walk = cgroups->walked_until < op_now() + WALK_CREDIT;
	/* One at a time: a lane that has a job at all has one that we gave up on. */
	struct inquiry *inquiry =
		op_worker_is_behind(cgroups->worker, lane, 0) ? NULL : malloc(sizeof(*inquiry));

	if (!inquiry)
		return NULL;
	*inquiry = (struct inquiry){
		.job = { run_inquiry, finish_inquiry, .lane = lane },
		.cgroups = cgroups,
		.hierarchy = cgroups->hierarchy,
		.id = id,
		.pid = pid,
		.room = may_walk ? cgroups->most_bytes / 4 : 0,
		.is_running = true,
	};
	op_worker_submit(cgroups->worker, &inquiry->job);
	op_worker_await(cgroups->worker, op_now(), &inquiry->is_running);
	inquiry->is_abandoned = inquiry->is_running;
	return inquiry->is_running ? NULL : inquiry;
}

static struct opd_label *path_of(struct opd_cgroups *cgroups, const struct op_sample *sample)
{
	struct opd_cgroup *cgroup = op_map_get(&cgroups->by_id, sample->cgroup);

	if (!cgroup && sample->cgroup && cgroups->worker) {
		free_inquiry(inquire(cgroups, opd_procs_user(cgroups->procs, sample->pid), 0,
				     sample->cgroup));
		cgroup = op_map_get(&cgroups->by_id, sample->cgroup);
	}
	if (!cgroup)
		return NULL;
	cgroup->was_sampled = true;
	return cgroup->path;
}

/* @text is that of a /proc/PID/cgroup. Returns whether it is news. */
static bool take_text(struct opd_cgroups *cgroups, struct opd_label *known[OPD_TREES],
		      const char *text)
{
	OP_AUTO(op_freep) char *copy = text ? strdup(text) : NULL;
	const char *paths[OPD_TREES];
	bool is_news = false;

	opd_hierarchy_parse(copy, paths);
	for (enum opd_tree tree = 0; tree < OPD_TREES; tree++) {
		struct opd_label *label = label_of(cgroups, paths[tree]);

		is_news |= label != known[tree];
		opd_label_replace(&known[tree], label);
	}
	return is_news;
}

static bool is_polling(const struct opd_cgroups *cgroups)
{
	const struct opd_hierarchy *hierarchy = &cgroups->hierarchy;

	return (!hierarchy->samples_tell || cgroups->excludes_beyond_ids) && !hierarchy->moves.id &&
	       cgroups->worker && opd_hierarchy_needs_moves(hierarchy);
}

/* Returns whether the process is known to have been where it is now since @time. */
static bool confirm(struct opd_cgroups *cgroups, struct opd_proc *proc, uint64_t time)
{
	struct opd_whereabouts *where = &proc->where;

	if (where->round != cgroups->round) {
		OP_AUTO(free_inquiryp)
		struct inquiry *inquiry =
			inquire(cgroups, opd_procs_user(cgroups->procs, proc->tgid), proc->tgid, 0);
		bool is_alive = inquiry && inquiry->is_conclusive;

		where->round = cgroups->round;
		where->is_seen |= is_alive;
		if (!inquiry ||
		    (is_alive && take_text(cgroups, where->cgroups, inquiry->found.data)))
			where->since = op_now();
	}
	return where->is_seen && time >= where->since;
}

/* On the hybrid layout systemd puts a process at the same path in both hierarchies. Whoever moved
 * it on in only one, as container runtimes do, had the last word. */
static int rank_of(const struct opd_label *path)
{
	if (!path)
		return 0;

	const char *type = strrchr(path->text, '.');

	if (!strcmp(path->text, "/"))
		return 1;
	return type && (!strcmp(type, ".service") || !strcmp(type, ".scope")) ? 2 : 3;
}

struct opd_membership opd_cgroups_of(struct opd_cgroups *cgroups, struct opd_proc *proc,
				     const struct op_sample *sample)
{
	const struct opd_hierarchy *hierarchy = &cgroups->hierarchy;
	bool follows = hierarchy->moves.id || is_polling(cgroups) || !hierarchy->samples_tell;
	bool is_passing = proc && is_polling(cgroups) && !confirm(cgroups, proc, sample->time);
	bool is_followed = proc && !is_passing && follows;
	struct opd_label *unified = is_followed ? proc->where.cgroups[OPD_UNIFIED] : NULL;
	struct opd_label *named = is_followed ? proc->where.cgroups[OPD_SYSTEMD] : NULL;

	if (hierarchy->samples_tell)
		unified = path_of(cgroups, sample);

	struct opd_label *best = named && rank_of(named) >= rank_of(unified) ? named : unified;

	/* The root of one says nothing about the other. */
	if (!unified && hierarchy->has[OPD_UNIFIED] && rank_of(named) == 1)
		best = NULL;

	bool is_in_doubt = !best || (!named && hierarchy->has[OPD_SYSTEMD] && follows);

	return (struct opd_membership){
		.cgroup = best,
		.is_excluded = (unified && unified->is_excluded) || (named && named->is_excluded) ||
			       (is_in_doubt && cgroups->excluded.count),
		.is_passing = is_passing,
	};
}

static uint32_t take_move(struct opd_cgroups *cgroups, const struct op_record *record)
{
	struct opd_move move;

	if (!opd_moves_decode(&cgroups->hierarchy.moves, record->raw, &move) ||
	    (move.root && move.root != cgroups->hierarchy.systemd_number))
		return 0;

	struct opd_procs *procs = cgroups->procs;
	struct opd_proc *proc = opd_procs_process(procs, move.tid);
	struct opd_whereabouts *where = proc				 ? &proc->where
					: move.tid == procs->awaited_pid ? &procs->awaited_where
									 : NULL;

	if (where)
		opd_label_replace(&where->cgroups[move.root ? OPD_SYSTEMD : OPD_UNIFIED],
				  label_of(cgroups, move.path));
	return proc ? proc->tgid : 0;
}

uint32_t opd_cgroups_update(struct opd_cgroups *cgroups, const struct op_record *record)
{
	if (record->type == OP_RECORD_TRACEPOINT)
		return take_move(cgroups, record);
	if (record->type == PERF_RECORD_CGROUP) {
		/* A path that does not fit starts with two slashes. */
		if (cgroups->hierarchy.records_tell && strncmp(record->cgroup.path, "//", 2) != 0)
			remember(cgroups, record->cgroup.id, record->cgroup.path);
		return 0;
	}

	struct opd_proc *proc = opd_procs_process(cgroups->procs, record->pid);

	if (!proc || !record->process.cgroups)
		return 0;
	take_text(cgroups, proc->where.cgroups, record->process.cgroups);
	proc->where.is_seen = true;
	return proc->tgid;
}

void opd_cgroups_advance(struct opd_cgroups *cgroups)
{
	cgroups->round++;
	if (cgroups->worker)
		op_worker_collect(cgroups->worker);
}

static int exclude(struct opd_cgroups *cgroups, const char *text, struct opd_log *log)
{
	OP_AUTO(op_freep) char *copy = strdup(text);
	char *list = *text ? copy : NULL;
	char path[PATH_MAX];

	for (const char *item; (item = op_next_item(&list));) {
		if (!opd_hierarchy_path(item + strspn(item, " "), path) && cgroups->worker)
			opd_log_warn(log,
				     "there is no cgroup %s in the unified or systemd's hierarchy; "
				     "it is excluded once there is",
				     path);
		cgroups->excludes_beyond_ids |= !opd_hierarchy_has(&cgroups->hierarchy, path);
		if (!op_pool_intern(&cgroups->excluded, path))
			return -ENOMEM;
	}
	return copy ? 0 : -ENOMEM;
}

int opd_cgroups_start(struct opd_cgroups *cgroups, const char *excluded, bool is_replay,
		      struct opd_log *log)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	int err = is_replay ? 0 : op_worker_create("op-cgroups", &cgroups->worker);

	TAILQ_INIT(&cgroups->by_age);
	cgroups->round = 1;
	if (!err)
		err = exclude(cgroups, excluded, log);
	if (err || is_replay)
		return err;
	if (is_polling(cgroups) && !cgroups->hierarchy.samples_tell)
		opd_log_note(log, "the kernel does not report cgroups here, so those of "
				  "short-lived processes are unknown");
	if (is_polling(cgroups) && cgroups->excluded.count)
		opd_log_warn(log, "--exclude-cgroup also drops short-lived processes here, since "
				  "their cgroups cannot be told; root with tracefs can tell them");
	/* A command starts where we are. */
	if (cgroups->procs->awaited_pid && opd_hierarchy_needs_moves(&cgroups->hierarchy))
		take_text(cgroups, cgroups->procs->awaited_where.cgroups,
			  opd_procfs_read((uint32_t)getpid(), "cgroup", &text));
	/* By the time of its first sample, one that is there now may be gone. */
	if (cgroups->hierarchy.samples_tell)
		free_inquiry(inquire(cgroups, 0, 0, 0));
	return 0;
}

void opd_cgroups_free(struct opd_cgroups *cgroups)
{
	op_worker_destroy(cgroups->worker);
	while (!TAILQ_EMPTY(&cgroups->by_age))
		forget(cgroups, TAILQ_FIRST(&cgroups->by_age));
	op_map_free(&cgroups->by_id);
	op_pool_free(&cgroups->excluded);
	opd_labels_free(&cgroups->paths);
}
