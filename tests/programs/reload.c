/* reload MILLISECONDS: libaaa.so and libbbb.so take turns at one address, for half the time each.
 * Fails if they never shared an address. */
#include <dlfcn.h>
#include <stdint.h>

#include "work.h"

/* Returns where the function was. */
static uintptr_t call(const char *path, const char *name)
{
	void *library = dlopen(path, RTLD_NOW);
	void (*function)(long) = library ? (void (*)(long))dlsym(library, name) : NULL;

	if (!function)
		abort();
	function(5);
	dlclose(library);
	return (uintptr_t)function;
}

int main(int argc, char **argv)
{
	int shared = 0;

	for (long left = amount(argc, argv); left > 0; left -= 10)
		shared += call("./libaaa.so", "aaa") == call("./libbbb.so", "bbb");
	return !shared;
}
