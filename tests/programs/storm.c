/* storm MILLISECONDS: on every CPU, starts programs that exit at once, until they have used that
 * much time there. */
#include <sched.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "work.h"

static long children_milliseconds(void)
{
	struct rusage usage;

	getrusage(RUSAGE_CHILDREN, &usage);
	return (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1000 +
	       (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1000;
}

static int wait_for_children(void)
{
	int failed = 0;

	for (int status; wait(&status) > 0;)
		failed |= status != 0;
	return failed;
}

static int storm_on(int cpu, const char *program, long milliseconds)
{
	cpu_set_t only;

	CPU_ZERO(&only);
	CPU_SET(cpu, &only);
	if (sched_setaffinity(0, sizeof(only), &only) < 0)
		return 1;
	while (children_milliseconds() < milliseconds) {
		pid_t child = fork();

		if (!child)
			_exit(execl(program, program, (char *)NULL));
		if (child < 0 || wait_for_children())
			return 1;
	}
	return 0;
}

int main(int argc, char **argv)
{
	cpu_set_t allowed;

	if (argc < 2)
		return 0;
	if (sched_getaffinity(0, sizeof(allowed), &allowed) < 0)
		abort();
	for (int cpu = 0; cpu < CPU_SETSIZE; cpu++)
		if (CPU_ISSET(cpu, &allowed) && !fork())
			_exit(storm_on(cpu, argv[0], amount(argc, argv)));
	return wait_for_children();
}
