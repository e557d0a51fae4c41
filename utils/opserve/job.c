#include "utils/opserve/job.h"

#include <fcntl.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/pidfd.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/parse.h"
#include "utils/profile/when.h"

#define ADVICE "; ask for a shorter time or fewer programs, or raise opserve's "

/* A child that has a message in place of its answer exits with this plus an errno. */
enum { FAILURE_BASE = 100, NICENESS = 10 };

static void close_others(const struct job_order *order, int output_fd)
{
	int last = output_fd;

	for (size_t i = 0; i < order->fd_count; i++)
		last = MAX(last, order->fds[i]);
	for (int fd = STDERR_FILENO + 1; fd < last; fd++) {
		bool is_kept = fd == output_fd;

		for (size_t i = 0; i < order->fd_count; i++)
			is_kept |= fd == order->fds[i];
		if (!is_kept)
			close(fd);
	}
	closefrom(last + 1);
}

static int lower_limit(int resource, uint64_t most)
{
	struct rlimit limit;

	if (getrlimit((unsigned)resource, &limit))
		return -1;
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, most);
	return setrlimit((unsigned)resource, &limit);
}

static int confine(const struct job_order *order, pid_t parent, struct op_error *error)
{
	struct timespec time = op_to_timespec(order->limits.time + order->wait);
	struct itimerval timer = { .it_value = { time.tv_sec, time.tv_nsec / 1000 } };
	sigset_t none;

	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	signal(SIGALRM, SIG_DFL);
	signal(SIGXFSZ, SIG_DFL);
	setpriority(PRIO_PROCESS, 0, NICENESS);
	/* What a report says beside its answer is not for the server's log. */
	if (!freopen("/dev/null", "w", stderr) || prctl(PR_SET_PDEATHSIG, SIGKILL) ||
	    getppid() != parent || lower_limit(RLIMIT_FSIZE, order->limits.size) ||
#ifndef __SANITIZE_ADDRESS__
	    lower_limit(RLIMIT_DATA, order->limits.memory) ||
#endif
	    setitimer(ITIMER_REAL, &timer, NULL))
		return op_fail_system(error, -EIO, "cannot limit the report: %m");
	return 0;
}

static int work(const struct job_order *order, int output_fd, pid_t parent)
{
	struct op_error error;

	close_others(order, output_fd);

	FILE *out = fdopen(output_fd, "w");
	int err = out ? confine(order, parent, &error) : op_fail_memory(&error);

	if (!err)
		err = order->work(order->context, out, &error);
	if (!err && (fflush(out) || ferror(out)))
		err = op_fail_system(&error, op_errno(), "cannot write the report");
	if (!err)
		return EXIT_SUCCESS;
	if (ftruncate(output_fd, 0) ||
	    pwrite(output_fd, error.message, strlen(error.message), 0) < 0)
		return EXIT_FAILURE;
	return FAILURE_BASE - err;
}

int job_start(struct job *job, const struct job_order *order, struct op_error *error)
{
	pid_t parent = getpid();

	job->output_fd = memfd_create("report", MFD_CLOEXEC);

	pid_t pid = job->output_fd < 0 ? -1 : fork();

	if (!pid)
		_exit(work(order, job->output_fd, parent));
	job->pid = MAX(pid, 0);
	job->pid_fd = pid < 0 ? -1 : pidfd_open(pid, 0);
	if (job->pid_fd >= 0)
		return 0;

	int err = op_fail_system(error, op_errno(), "cannot start a report");

	job_free(job);
	return err;
}

static int reap(struct job *job)
{
	int status = 0;

	while (waitpid(job->pid, &status, 0) < 0 && errno == EINTR)
		continue;
	job->pid = 0;
	op_closep(&job->pid_fd);
	return status;
}

int job_finish(struct job *job, const struct job_limits *limits, struct op_error *error)
{
	int status = reap(job);
	int cause = WIFSIGNALED(status) ? WTERMSIG(status) : 0;
	int code = cause ? 0 : WEXITSTATUS(status) - FAILURE_BASE;

	if (!status)
		return 0;
	if (cause == SIGALRM)
		return op_fail(error, -EDQUOT,
			       "the report takes longer than %s" ADVICE "--max-time",
			       when_length(limits->time).text);
	if (cause == SIGXFSZ)
		return op_fail(error, -EDQUOT, "the report is larger than %s" ADVICE "--max-size",
			       op_exact_size(limits->size).text);
	if (code == ENOMEM)
		return op_fail(error, -EDQUOT,
			       "the report needs more than %s of memory" ADVICE "--max-memory",
			       op_exact_size(limits->memory).text);
	/* Some libraries end the process when they get no memory. */
	if (code <= 0)
		return op_fail(error, -EIO,
			       "the report ended with %s %d, maybe for want of memory" ADVICE
			       "--max-memory",
			       cause ? "signal" : "status", cause ? cause : WEXITSTATUS(status));

	ssize_t length = pread(job->output_fd, error->message, sizeof(error->message) - 1, 0);

	error->message[MAX(length, 0)] = '\0';
	return -code;
}

void job_free(struct job *job)
{
	if (job->pid) {
		kill(job->pid, SIGKILL);
		reap(job);
	}
	op_closep(&job->output_fd);
}
