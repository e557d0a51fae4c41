/* plugin COMMAND: runs old_code() in ./plugin.so, lets COMMAND replace that file, and loads it
 * again, usually at the same address, until the test lets it go. */
#include <dlfcn.h>
#include <spawn.h>
#include <sys/wait.h>

#include "work.h"

int main(int argc, char **argv)
{
	void *library = dlopen("./plugin.so", RTLD_NOW);
	void (*old_code)(long) = library ? (void (*)(long))dlsym(library, "old_code") : NULL;
	pid_t child;

	if (argc < 2 || !old_code)
		abort();
	old_code(40);
	dlclose(library);
	if (posix_spawnp(&child, argv[1], NULL, NULL, argv + 1, environ) || wait(NULL) < 0 ||
	    !dlopen("./plugin.so", RTLD_NOW))
		abort();
	wait_for_test();
	return 0;
}
