/* hazards PART: what a replaced return address, or a late probe, would get wrong. With -DLIBRARY,
 * this is ./hazards.so. */
#include <dlfcn.h>
#include <stdio.h>
#include <string.h>
#include <ucontext.h>

#include "work.h"

static volatile int sink;

#ifdef LIBRARY
VISIBLE void t_loaded(void)
{
	sink++;
}
#else
static ucontext_t contexts[2];

/* It ends in a jump. */
VISIBLE void t_yield(int from)
{
	sink++;
	swapcontext(&contexts[from], &contexts[!from]);
}

static void coroutine(void)
{
	for (;;)
		t_yield(1);
}

static void take_turns(void)
{
	static char stack[1 << 16];

	getcontext(&contexts[1]);
	contexts[1].uc_stack = (stack_t){ .ss_sp = stack, .ss_size = sizeof(stack) };
	makecontext(&contexts[1], coroutine, 0);
	for (int i = 0; i < 4; i++)
		t_yield(0);
}

static void load(void)
{
#ifndef STATIC
	void *library = dlopen("./hazards.so", RTLD_NOW);
	void (*loaded)(void) = library ? (void (*)(void))dlsym(library, "t_loaded") : abort;

	for (int i = 0; i < 100; i++)
		loaded();
#endif
}

/* The compiler makes a clone of it without the second argument. */
static VISIBLE void t_cloned(int value, int always_three)
{
	sink += value * always_three;
}

/* Its child says when the command has gone, and again once it is traced no more. */
static void leave_child(void)
{
	pid_t parent = getpid();
	char line[256] = "";

	if (fork())
		return;
	while (getppid() == parent)
		usleep(1000);
	puts("ready");
	fflush(stdout);
	while (strcmp(line, "TracerPid:\t0\n") != 0) {
		FILE *status = fopen("/proc/self/status", "r");

		while (fgets(line, sizeof(line), status) && !strstr(line, "TracerPid:"))
			continue;
		fclose(status);
		t_cloned(sink, 3);
		usleep(1000);
	}
	puts("alive");
}

int main(int argc, char **argv)
{
	t_cloned(argc, 3);
	if (!strcmp(argv[argc - 1], "turns"))
		take_turns();
	else if (!strcmp(argv[argc - 1], "load"))
		load();
	else if (!strcmp(argv[argc - 1], "leave"))
		leave_child();
	return 0;
}
#endif
