#include "utils/opcontrol/events.h"

#include <limits.h>
#include <string.h>
#include <unistd.h>

#define HELPER "ophelp"

int events_list(struct op_error *error)
{
	char name[] = HELPER;
	char *argv[] = { name, NULL };
	char path[PATH_MAX];
	ssize_t length = readlink("/proc/self/exe", path, sizeof(path) - sizeof(HELPER));
	char *slash = length > 0 ? memrchr(path, '/', (size_t)length) : NULL;

	/* The one beside this program is of the same version. */
	if (slash) {
		memcpy(slash + 1, HELPER, sizeof(HELPER));
		execv(path, argv);
	}
	execvp(name, argv);
	return op_fail_system(error, op_errno(), "cannot run " HELPER);
}
