#include "libop/symbols/debuginfod.h"

#include <stdlib.h>
#include <unistd.h>

#ifdef HAVE_DEBUGINFOD
#include <dlfcn.h>
#include <elfutils/debuginfod.h>
#endif

enum { LONGEST_ID = 64 };

#ifdef HAVE_DEBUGINFOD

#define FUNCTION(library, name) ((__typeof__(name) *)dlsym(library, #name))

/* The library brings curl and some thirty more with it, which no other report should wait for.
 * They do not bear unloading. */
static char *fetch(struct op_cursor id, const struct op_warner *warner)
{
	void *library = dlopen("libdebuginfod.so.1", RTLD_LAZY | RTLD_NODELETE);

	if (!library) {
		op_warn(warner, "DEBUGINFOD_URLS is ignored: %s", dlerror());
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
	op_warn(warner, "DEBUGINFOD_URLS is ignored: this build of Opsight is without debuginfod");
	return NULL;
}

#endif

char *op_debuginfod_fetch(struct op_cursor id, const struct op_warner *warner)
{
	const char *urls = getenv("DEBUGINFOD_URLS");

	return urls && *urls && id.left && id.left <= LONGEST_ID ? fetch(id, warner) : NULL;
}
