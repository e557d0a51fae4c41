#include "libopagent/opagent.h"

#include <pthread.h>

#include "libop/base/cleanup.h"
#include "libop/base/error.h"
#include "libopagent/dump.h"

/* A recorder follows one file for each process, so all of a process's agents have to share this.
 * Its address is their handle. */
static struct {
	pthread_mutex_t lock;
	size_t users;
	struct dump dump;
} process = { .lock = PTHREAD_MUTEX_INITIALIZER };

static void before_fork(void)
{
	pthread_mutex_lock(&process.lock);
}

static void in_parent(void)
{
	pthread_mutex_unlock(&process.lock);
}

static void in_child(void)
{
	dump_file_drop(&process.dump.file);
	pthread_mutex_unlock(&process.lock);
}

__attribute__((constructor)) static void watch_forks(void)
{
	pthread_atfork(before_fork, in_parent, in_child);
}

/* A thread that is cancelled in a write would leave the lock taken. Returns what leave() needs. */
static int enter(void)
{
	int cancel_state;

	pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel_state);
	pthread_mutex_lock(&process.lock);
	return cancel_state;
}

/* Turns @err into the interface's kind of result. */
static int leave(int cancel_state, int err)
{
	pthread_mutex_unlock(&process.lock);
	pthread_setcancelstate(cancel_state, NULL);
	if (err)
		errno = -err;
	return err ? -1 : 0;
}

/* A child gets its file once it has something to say. Not each kind of fork runs the handlers. */
static int open_file(void)
{
	if (process.dump.file.pid == getpid())
		return 0;
	dump_file_drop(&process.dump.file);
	return dump_file_open(&process.dump.file);
}

static bool is_open(op_agent_t agent)
{
	return agent == &process && process.users;
}

op_agent_t op_open_agent(void)
{
	int state = enter();
	int err = open_file();

	process.users += !err;
	return leave(state, err) ? NULL : &process;
}

/* The file stays open: the code may run on, and a recorder may yet come looking for it. */
int op_close_agent(op_agent_t agent)
{
	int state = enter();
	int err = is_open(agent) ? 0 : -EINVAL;

	process.users -= !err;
	return leave(state, err);
}

int op_write_native_code(op_agent_t agent, const char *name, uint64_t vma, const void *code,
			 unsigned int size)
{
	int state = enter();
	int err = is_open(agent) && name ? open_file() : -EINVAL;

	(void)code;
	return leave(state, err ? err : dump_load(&process.dump, name, vma, size));
}

int op_write_debug_line_info(op_agent_t agent, const void *code, size_t count,
			     const struct debug_line_info *lines)
{
	int state = enter();
	int err = is_open(agent) && (lines || !count) ? open_file() : -EINVAL;

	(void)code;
	return leave(state, err || !count ? err : dump_lines(&process.dump, lines, count));
}

int op_unload_native_code(op_agent_t agent, uint64_t vma)
{
	int state = enter();
	int err = is_open(agent) ? open_file() : -EINVAL;

	return leave(state, err ? err : dump_unload(&process.dump, vma));
}

int op_major_version(void)
{
	return 1;
}

int op_minor_version(void)
{
	return 0;
}
