#include "daemon/opd_cmdline.h"

#include <fcntl.h>
#include <string.h>
#include <sys/param.h>

#include "daemon/opd_procfs.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

#define OMISSION " ... "

/* For how long samples wait for a reading, and for one that is done to be borne out. */
#define READING_PATIENCE (250 * OP_MILLISECOND)
#define LONGEST_HOLD (500 * OP_MILLISECOND)
/* For how long an exec may take to set up the arguments. */
#define LONGEST_EXEC (2 * OP_SECOND)

enum {
	CHUNK = 16 << 10,
	/* More than exec accepts. */
	LARGEST_FILE = 8 << 20,
	SHORT_CMDLINE = 256,
};

/* What process @pid has had since @time, if it comes to that. */
struct opd_reading {
	struct op_job job;
	struct opd_cmdlines *owner;
	uint32_t pid;
	uint64_t time;
	uint64_t requested_at;
	/* The next exec of that pid, or UINT64_MAX. */
	uint64_t replaced_at;
	bool is_running;
	/* The process was there, and had no arguments. */
	bool was_empty;
	struct opd_label *label;
	struct opd_reading *next_of_pid;
	TAILQ_ENTRY(opd_reading) link;
	/* The job's. */
	size_t limit;
	struct op_buffer text;
	uint64_t ended_at;
	bool is_alive;
};

static void keep_end(struct op_buffer *text, size_t head, size_t tail)
{
	memmove(text->data + head, text->data + text->size - tail, tail);
	text->size = head + tail;
}

void opd_cmdline_read(int fd, size_t limit, struct op_buffer *text)
{
	size_t head = limit / 4;
	size_t length = 0;
	size_t padding = 0;
	size_t total = 0;
	char chunk[CHUNK];

	for (ssize_t size; total < LARGEST_FILE && (size = read(fd, chunk, CHUNK)) > 0;
	     total += (size_t)size) {
		/* A process that sets its title may leave any number of NULs after it. */
		for (const char *next = chunk; next < chunk + size;) {
			size_t word = strnlen(next, (size_t)(chunk + size - next));

			for (; word && padding; padding--, length++)
				op_buffer_add(text, " ", 1);
			op_buffer_add(text, next, word);
			length += word;
			next += word;
			padding += next++ < chunk + size && padding < limit;
		}
		if (!text->failed && text->size > limit)
			keep_end(text, head, limit - head);
	}
	if (!text->failed && length > limit)
		memcpy(text->data + head, OMISSION, strlen(OMISSION));
}

static void run_reading(struct op_job *job)
{
	struct opd_reading *reading = (struct opd_reading *)job;
	/* The descriptor stays with its process, and so with the one that is then checked. */
	OP_AUTO(op_closep) int fd = opd_procfs_open(reading->pid, "cmdline", O_RDONLY);
	OP_AUTO(op_buffer_free) struct op_buffer status = { 0 };
	struct opd_task task;

	reading->is_alive =
		fd >= 0 && opd_procfs_task(opd_procfs_read(reading->pid, "stat", &status), &task) &&
		!(task.flags & OPD_TASK_EXITING) && task.start_time <= reading->time;
	if (reading->is_alive)
		opd_cmdline_read(fd, reading->limit, &reading->text);
	reading->ended_at = op_now();
}

static void finish_reading(struct op_job *job)
{
	struct opd_reading *reading = (struct opd_reading *)job;
	struct opd_cmdlines *cmdlines = reading->owner;

	reading->is_running = false;
	reading->was_empty = reading->is_alive && !reading->text.size;
	if (reading->text.size && !reading->text.failed &&
	    cmdlines->texts.bytes < cmdlines->most_bytes)
		reading->label = opd_labels_get(&cmdlines->texts, op_buffer_text(&reading->text));
	op_buffer_free(&reading->text);
}

static void submit(struct opd_cmdlines *cmdlines, struct opd_reading *reading)
{
	struct op_lane lane = { .user = opd_procs_user(cmdlines->procs, reading->pid) };

	/* What is done takes less room as labels, where equal texts are one. */
	op_worker_collect(cmdlines->worker);
	reading->was_empty = false;
	if (op_worker_is_behind(cmdlines->worker, lane, LONGEST_EXEC))
		return;
	reading->job = (struct op_job){ run_reading, finish_reading, .lane = lane };
	reading->limit = cmdlines->texts.bytes < cmdlines->most_bytes / 2 ? OPD_LONGEST_CMDLINE
									  : SHORT_CMDLINE;
	reading->is_running = true;
	op_worker_submit(cmdlines->worker, &reading->job);
}

/* Any process may have had another exec since @time. */
static void doubt_readings(struct opd_cmdlines *cmdlines, uint64_t time)
{
	struct opd_reading *reading;

	TAILQ_FOREACH (reading, &cmdlines->readings, link)
		reading->replaced_at = MIN(reading->replaced_at, time);
}

static void add_reading(struct opd_cmdlines *cmdlines, const struct op_record *record)
{
	struct opd_reading *others = op_map_get(&cmdlines->by_pid, record->pid);
	uint64_t replaced_at = UINT64_MAX;

	/* The rings of the CPUs are previewed one after the other. */
	for (struct opd_reading *other = others; other; other = other->next_of_pid) {
		if (other->time > record->time)
			replaced_at = MIN(replaced_at, other->time);
		else
			other->replaced_at = MIN(other->replaced_at, record->time);
	}

	struct opd_reading *reading = malloc(sizeof(*reading));

	if (!reading || op_map_put(&cmdlines->by_pid, record->pid, reading)) {
		free(reading);
		return;
	}
	*reading = (struct opd_reading){ .owner = cmdlines,
					 .pid = record->pid,
					 .time = record->time,
					 .requested_at = op_now(),
					 .replaced_at = replaced_at,
					 .next_of_pid = others };
	TAILQ_INSERT_TAIL(&cmdlines->readings, reading, link);
	if (replaced_at == UINT64_MAX)
		submit(cmdlines, reading);
}

void opd_cmdlines_preview(struct opd_cmdlines *cmdlines, const struct op_record *record)
{
	if (!cmdlines->worker)
		return;
	if (record->type == OP_RECORD_GAP)
		doubt_readings(cmdlines, record->time);
	else if (record->type != OP_RECORD_PROCESS || !record->process.is_kernel_thread)
		add_reading(cmdlines, record);
}

/* An exec is announced before the new program has its arguments. */
static bool was_too_early(const struct opd_reading *reading)
{
	return reading->was_empty && reading->replaced_at == UINT64_MAX &&
	       reading->ended_at < reading->requested_at + LONGEST_EXEC;
}

static bool is_settled(const struct opd_reading *reading)
{
	return !reading->is_running && !was_too_early(reading) &&
	       (!reading->label || reading->ended_at < reading->owner->previewed_until);
}

uint64_t opd_cmdlines_horizon(struct opd_cmdlines *cmdlines, uint64_t previewed_until)
{
	uint64_t horizon = UINT64_MAX;
	struct opd_reading *reading;

	if (!cmdlines->worker)
		return horizon;

	uint64_t now = op_now();

	cmdlines->previewed_until = previewed_until;
	op_worker_collect(cmdlines->worker);
	TAILQ_FOREACH (reading, &cmdlines->readings, link) {
		if (was_too_early(reading))
			submit(cmdlines, reading);
		if (!is_settled(reading) &&
		    now < reading->requested_at +
				    (reading->label ? LONGEST_HOLD : READING_PATIENCE))
			horizon = MIN(horizon, reading->time);
	}
	return horizon;
}

static void hand_out(struct opd_cmdlines *cmdlines, const struct opd_reading *reading)
{
	struct opd_proc *proc = opd_procs_process(cmdlines->procs, reading->pid);

	if (proc && proc->cmdline_due == reading->time && is_settled(reading) && reading->label &&
	    reading->ended_at < reading->replaced_at)
		opd_procs_set_cmdline(cmdlines->procs, proc, reading->label);
}

void opd_cmdlines_update(struct opd_cmdlines *cmdlines, const struct op_record *record)
{
	struct opd_proc *proc =
		cmdlines->worker ? opd_procs_process(cmdlines->procs, record->pid) : NULL;

	if (!proc)
		return;
	opd_procs_set_cmdline(cmdlines->procs, proc, NULL);
	proc->cmdline_due = record->time;
	for (const struct opd_reading *reading = op_map_get(&cmdlines->by_pid, record->pid);
	     reading; reading = reading->next_of_pid)
		hand_out(cmdlines, reading);
}

static void drop(struct opd_cmdlines *cmdlines, struct opd_reading *reading)
{
	struct opd_reading *first = op_map_get(&cmdlines->by_pid, reading->pid);
	struct opd_reading **link = &first;

	while (*link && *link != reading)
		link = &(*link)->next_of_pid;
	*link = reading->next_of_pid;
	if (first)
		op_map_put(&cmdlines->by_pid, reading->pid, first);
	else
		op_map_remove(&cmdlines->by_pid, reading->pid);
	TAILQ_REMOVE(&cmdlines->readings, reading, link);
	opd_label_release(reading->label);
	free(reading);
}

void opd_cmdlines_advance(struct opd_cmdlines *cmdlines, uint64_t now)
{
	for (struct opd_reading *reading = TAILQ_FIRST(&cmdlines->readings), *next; reading;
	     reading = next) {
		next = TAILQ_NEXT(reading, link);
		if (reading->time < now && is_settled(reading)) {
			hand_out(cmdlines, reading);
			drop(cmdlines, reading);
		}
	}
}

int opd_cmdlines_start(struct opd_cmdlines *cmdlines)
{
	TAILQ_INIT(&cmdlines->readings);
	return op_worker_create("op-cmdline", &cmdlines->worker);
}

void opd_cmdlines_free(struct opd_cmdlines *cmdlines)
{
	if (cmdlines->worker)
		op_worker_settle(cmdlines->worker, READING_PATIENCE, READING_PATIENCE);
	op_worker_destroy(cmdlines->worker);
	for (struct opd_reading *reading = TAILQ_FIRST(&cmdlines->readings), *next; reading;
	     reading = next) {
		next = TAILQ_NEXT(reading, link);
		if (!reading->is_running)
			drop(cmdlines, reading);
	}
	op_map_free(&cmdlines->by_pid);
	opd_labels_free(&cmdlines->texts);
}
