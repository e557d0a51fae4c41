#include "libop/symbols/debuginfod.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <unistd.h>

#ifdef HAVE_DEBUGINFOD
#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#endif

enum { LONGEST_ID = 64 };

/* It is the same for every binary of the process, and once is enough to say so. */
static void warn_of_absence(const struct op_warner *warner, const char *why)
{
	static atomic_flag has_warned = ATOMIC_FLAG_INIT;

	if (!atomic_flag_test_and_set(&has_warned))
		op_warn(warner, "DEBUGINFOD_URLS is ignored: %s", why);
}

#ifdef HAVE_DEBUGINFOD

#define FUNCTION(library, name) ((__typeof__(name) *)dlsym(library, #name))

/* The library brings curl and some thirty more with it, which no other report should wait for.
 * They do not bear unloading. */
static char *fetch(struct op_cursor id, const struct op_warner *warner)
{
	void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);

	if (!library) {
		warn_of_absence(warner, dlerror());
		return NULL;
	}

	__auto_type begin = FUNCTION(library, debuginfod_begin);
	__auto_type find = FUNCTION(library, debuginfod_find_debuginfo);
	__auto_type end = FUNCTION(library, debuginfod_end);
	debuginfod_client *client = begin && find && end ? begin() : NULL;
	char *path = NULL;

	if (client) {
		int fd = find(client, id.next, (int)id.left, &path);

		if (fd >= 0)
			close(fd);
		end(client);
	}
	dlclose(library);
	return path;
}

#else

static char *fetch(struct op_cursor id, const struct op_warner *warner)
{
	(void)id;
	warn_of_absence(warner, "this build of Opsight is without debuginfod");
	return NULL;
}

#endif

char *op_debuginfod_fetch(struct op_cursor id, const struct op_warner *warner)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	return urls && *urls && id.left && id.left <= LONGEST_ID ? fetch(id, warner) : NULL;
}
