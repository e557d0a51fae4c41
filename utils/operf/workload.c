#include "utils/operf/workload.h"

#include <poll.h>
#include <sys/pidfd.h>
#include <sys/signalfd.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

#define TIME_TO_STOP (3 * OP_SECOND)

_Noreturn static void run_child(const char **command, int gate_fd, const sigset_t *mask)
{
	char go;

	sigprocmask(SIG_SETMASK, mask, NULL);
	if (read(gate_fd, &go, 1) == 1) {
		execvp(command[0], (char *const *)(void *)command);

		int code = errno;

		send(gate_fd, &code, sizeof(code), MSG_NOSIGNAL);
	}
	_exit(EXIT_FAILURE);
}

static int fork_command(struct workload *workload, const char **command, const sigset_t *mask)
{
	int ends[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends) < 0)
		return op_errno();
	workload->gate_fd = ends[0];
	/* If our parent ignored this signal, the command's status would be thrown away. */
	signal(SIGCHLD, SIG_DFL);

	OP_AUTO(op_closep) int child_end = ends[1];
	pid_t child = fork();

	if (child < 0)
		return op_errno();
	if (!child) {
		close(workload->gate_fd);
		run_child(command, child_end, mask);
	}
	workload->child = child;
	workload->exit_fd = pidfd_open(child, 0);
	return workload->exit_fd < 0 ? op_errno() : 0;
}

int workload_prepare(struct workload *workload, const char **command, pid_t pid,
		     struct op_error *error)
{
	struct sigaction hangup;
	sigset_t caught;
	sigset_t before;

	sigemptyset(&caught);
	sigaddset(&caught, SIGINT);
	sigaddset(&caught, SIGTERM);
	/* Under nohup it stays ignored. */
	if (!sigaction(SIGHUP, NULL, &hangup) && hangup.sa_handler != SIG_IGN)
		sigaddset(&caught, SIGHUP);
	sigprocmask(SIG_BLOCK, &caught, &before);
	workload->signal_fd = signalfd(-1, &caught, SFD_CLOEXEC);
	if (workload->signal_fd < 0)
		return op_fail_system(error, op_errno(), "cannot catch signals");

	int err = *command ? fork_command(workload, command, &before) : 0;

	if (err)
		return op_fail_system(error, err, "cannot start %s", *command);
	/* Only now, or the command would inherit this. */
	signal(SIGPIPE, SIG_IGN);
	signal(SIGXFSZ, SIG_IGN);
	if (!pid)
		return 0;
	workload->exit_fd = pidfd_open(pid, 0);
	if (workload->exit_fd >= 0)
		return 0;
	if (errno == ESRCH)
		return op_fail(error, -ESRCH, "there is no process %d", pid);
	if (errno == EINVAL || errno == ENOENT)
		return op_fail(error, -EINVAL, "%d is a thread; --pid takes the id of its process",
			       pid);
	return op_fail_system(error, op_errno(), "cannot watch process %d", pid);
}

int workload_launch(struct workload *workload, const char *name, struct op_error *error)
{
	OP_AUTO(op_closep) int gate_fd = op_take_fd(&workload->gate_fd);
	int code;

	/* A successful exec closes the other end. */
	if (gate_fd >= 0 && send(gate_fd, "", 1, MSG_NOSIGNAL) == 1 &&
	    recv(gate_fd, &code, sizeof(code), MSG_WAITALL) == sizeof(code))
		return op_fail_system(error, -code, "cannot run %s", name);
	return 0;
}

/* Returns whether the run goes on. */
static bool take_signal(struct workload *workload)
{
	struct signalfd_siginfo signal;

	if (!workload->child)
		return false;
	/* The terminal's signals reach the command too, and it may have a use for them. */
	if (read(workload->signal_fd, &signal, sizeof(signal)) != sizeof(signal) ||
	    signal.ssi_code == SI_KERNEL)
		return true;
	kill(workload->child, (int)signal.ssi_signo);
	if (!workload->kill_at)
		workload->kill_at = op_now() + TIME_TO_STOP;
	return true;
}

static void kill_if_due(const struct workload *workload)
{
	if (workload->child && workload->kill_at && op_now() > workload->kill_at)
		kill(workload->child, SIGKILL);
}

bool workload_take_signals(struct workload *workload)
{
	kill_if_due(workload);
	return poll(&(struct pollfd){ workload->signal_fd, POLLIN, 0 }, 1, 0) <= 0 ||
	       take_signal(workload);
}

bool workload_wait(struct workload *workload, int fd)
{
	for (;;) {
		struct pollfd fds[] = {
			{ workload->exit_fd, POLLIN, 0 },
			{ workload->signal_fd, POLLIN, 0 },
			{ fd, POLLIN, 0 },
		};

		kill_if_due(workload);
		if (poll(fds, OP_COUNT_OF(fds), -1) < 0)
			continue;
		if (fds[0].revents || (fds[1].revents && !take_signal(workload)))
			return false;
		if (fds[2].revents)
			return true;
	}
}

int workload_shell_status(int status)
{
	return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

int workload_exit_status(struct workload *workload)
{
	int status = 0;

	if (workload->child)
		TEMP_FAILURE_RETRY(waitpid(workload->child, &status, 0));
	workload->child = 0;
	return workload_shell_status(status);
}

void workload_free(struct workload *workload)
{
	if (workload->child)
		kill(workload->child, SIGKILL);
	workload_exit_status(workload);
	op_closep(&workload->gate_fd);
	op_closep(&workload->exit_fd);
	op_closep(&workload->signal_fd);
}
