/* agent STEP...: a JIT on libopagent that does as it is told. Each of its slots holds a loop.
 *
 *   load:SLOT:SLOTS:NAME   unload:SLOT   lines:SLOT:FILE:LINE[,LINE...], one for each slot
 *   run:SLOT:MILLISECONDS   wait   reopen   fork, and join to end the child
 *   crowd, to load from threads while forking   fill, to load until that fails
 *   limit:BYTES for files   steal:FILE, to put that in the place of all descriptors
 *   misuse, to print what wrong calls return
 *
 * It prints each step that fails, with the reason. */
#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "../../libopagent/opagent.h"
#include "countdown.h"

enum { SLOT = 4096, SLOTS = 16, THREADS = 4, LOADS_PER_THREAD = 2000 };

static char *slots;
static op_agent_t agent;

/* Takes the number at *text, and the character after it. */
static long take(char **text)
{
	long number = strtol(*text, text, 10);

	*text += **text != '\0';
	return number;
}

static uintptr_t take_slot(char **text)
{
	return (uintptr_t)slots + SLOT * take(text);
}

static int load(char *text)
{
	uintptr_t address = take_slot(&text);
	long size = SLOT * take(&text);

	return op_write_native_code(agent, text, address, NULL, size);
}

static int unload(char *text)
{
	return op_unload_native_code(agent, take_slot(&text));
}

/* One for each byte and from the last down, which makes a long record that is not in order. */
static int lines(char *text)
{
	static struct debug_line_info table[SLOTS * SLOT];
	struct debug_line_info *end = table + sizeof(table) / sizeof(*table);
	struct debug_line_info *first = end;
	uintptr_t address = take_slot(&text);
	const char *file = strsep(&text, ":");

	while (*text)
		for (long line = take(&text), i = 0; i < SLOT; i++)
			*--first = (struct debug_line_info){ address++, line, file };
	return op_write_debug_line_info(agent, NULL, end - first, first);
}

static int run(char *text)
{
	char *code = slots + SLOT * take(&text);

	count_down(code, take(&text));
	return 0;
}

static int reopen(void)
{
	return op_close_agent(agent) || !(agent = op_open_agent());
}

static int hold(void)
{
	wait_for_test();
	return 0;
}

static int join(void)
{
	exit(0);
}

/* At addresses where nothing runs. */
static void *load_many(void *place)
{
	op_agent_t own = op_open_agent();

	for (uintptr_t at = (uintptr_t)place, i = 0; i < LOADS_PER_THREAD; i++)
		if (op_write_native_code(own, "one of many", at, place, 1) ||
		    op_write_debug_line_info(own, place, 1,
					     &(struct debug_line_info){ at, 1, "a" }) ||
		    op_unload_native_code(own, at))
			abort();
	if (op_close_agent(own))
		abort();
	return NULL;
}

static int crowd(void)
{
	pthread_t threads[THREADS];
	int faults = 0;

	for (int i = 0; i < THREADS; i++)
		faults += pthread_create(&threads[i], NULL, load_many, &threads[i]);
	for (int i = 0, status; i < THREADS; i++) {
		if (!fork())
			_exit(op_write_native_code(agent, "in a child", 1, NULL, 1));
		faults += wait(&status) < 0 || status;
	}
	for (int i = 0; i < THREADS; i++)
		faults += pthread_join(threads[i], NULL);
	return faults;
}

static int fill(void)
{
	for (uint64_t address = 1; address < 1000000; address++)
		if (op_write_native_code(agent, "", address, NULL, 1))
			return -1;
	return 0;
}

static int limit(char *text)
{
	rlim_t bytes = take(&text);

	return setrlimit(RLIMIT_FSIZE, &(struct rlimit){ bytes, bytes });
}

static int steal(char *text)
{
	closefrom(STDERR_FILENO + 1);
	for (int i = 0; i < 16; i++)
		if (open(text, O_WRONLY | O_CREAT, 0600) < 0)
			return -1;
	return 0;
}

static void show(const char *what, int result)
{
	printf("%s: %d %s\n", what, result, result ? strerrorname_np(errno) : "");
	errno = 0;
}

static int misuse(void)
{
	struct debug_line_info line = { 1, 1, NULL };

	printf("version: %d.%d\n", op_major_version(), op_minor_version());
	show("load without agent", op_write_native_code(NULL, "f", 1, NULL, 1));
	show("lines without agent", op_write_debug_line_info(NULL, NULL, 1, &line));
	show("unload without agent", op_unload_native_code(NULL, 1));
	show("close without agent", op_close_agent(NULL));
	show("no name", op_write_native_code(agent, NULL, 1, NULL, 1));
	show("beyond all addresses", op_write_native_code(agent, "f", UINT64_MAX, NULL, 2));
	show("no table", op_write_debug_line_info(agent, NULL, 1, NULL));
	show("no lines", op_write_debug_line_info(agent, NULL, 0, NULL));
	show("no file", op_write_debug_line_info(agent, NULL, 1, &line));
	show("no size", op_write_native_code(agent, "f", 1, NULL, 0));
	show("never loaded", op_unload_native_code(agent, UINT64_MAX));
	show("close", op_close_agent(agent));
	show("close again", op_close_agent(agent));
	show("load after close", op_write_native_code(agent, "f", 1, NULL, 1));
	return 0;
}

static void perform(char *step)
{
	static const struct {
		const char *name;
		/* Either of them. */
		int (*with_text)(char *text);
		int (*plain)(void);
	} steps[] = {
		{ "load", load },	{ "unload", unload },	    { "lines", lines },
		{ "run", run },		{ "reopen", NULL, reopen }, { "wait", NULL, hold },
		{ "join", NULL, join }, { "crowd", NULL, crowd },   { "fill", NULL, fill },
		{ "limit", limit },	{ "steal", steal },	    { "misuse", NULL, misuse }
	};
	const char *name = strsep(&step, ":");

	for (size_t i = 0; i < sizeof(steps) / sizeof(*steps); i++)
		if (!strcmp(name, steps[i].name) &&
		    (steps[i].plain ? steps[i].plain() : steps[i].with_text(step)))
			printf("%s: %s\n", name, strerrorname_np(errno));
}

int main(int argc, char **argv)
{
	slots = mmap(NULL, SLOTS * SLOT, PROT_READ | PROT_WRITE | PROT_EXEC,
		     MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	agent = op_open_agent();
	if (slots == MAP_FAILED || !agent) {
		printf("open: %s\n", strerrorname_np(errno));
		return 1;
	}
	for (int i = 0; i < SLOTS; i++)
		memcpy(slots + i * SLOT, countdown, sizeof(countdown));
	for (int i = 1; i < argc; i++) {
		if (strcmp(argv[i], "fork") != 0)
			perform(argv[i]);
		else if (fork() && wait(NULL) > 0)
			while (i < argc && strcmp(argv[i], "join") != 0)
				i++;
	}
	return 0;
}
