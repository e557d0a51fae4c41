/* jit anon|memfd STEP...: a JIT that does as it is told. Each of its slots holds a function.
 *
 *   run:SLOT:MILLISECONDS   map:TEXT and rewrite:TEXT, where @N is the address of slot N
 *   dump   load:SLOT:NAME   move:FROM:TO   sh:COMMAND   wait
 *   fork, and join to end the child   detach, to go on in a child alone
 *
 * The map's path goes to stderr. The jitdump file is buffered until the exit, as V8's is. */
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/wait.h>

#include "countdown.h"

enum { SLOT = 256, SIZE = 4096 };

static char *code;
static FILE *dump;

static char *slot(const char *number)
{
	return code + SLOT * strtol(number, NULL, 10);
}

static const char *second(const char *arguments)
{
	return strchr(arguments, ':') + 1;
}

/* At a fixed address, so that a stale map would fit. */
static void make_code(int in_memfd)
{
	int fd = in_memfd ? memfd_create("cache", 0) : -1;
	int flags = in_memfd ? MAP_SHARED : MAP_PRIVATE | MAP_ANONYMOUS;

	if (in_memfd && ftruncate(fd, SIZE))
		abort();
	code = mmap((void *)0x200000000, SIZE, PROT_READ | PROT_WRITE | PROT_EXEC, flags, fd, 0);
	if (code == MAP_FAILED)
		abort();
	for (int at = 0; at < SIZE; at += SLOT)
		memcpy(code + at, countdown, sizeof(countdown));
}

static void write_map(const char *mode, const char *text)
{
	char path[32];

	snprintf(path, sizeof(path), "/tmp/perf-%d.map", getpid());

	FILE *map = fopen(path, mode);

	if (!map)
		abort();
	fprintf(stderr, "%s\n", path);
	for (; *text; text++) {
		if (*text == '@')
			fprintf(map, "%lx", (unsigned long)slot((char[]){ *++text, '\0' }));
		else
			fputc(*text, map);
	}
	fclose(map);
}

static uint64_t now(void)
{
	struct timespec time;

	clock_gettime(CLOCK_MONOTONIC, &time);
	return time.tv_sec * UINT64_C(1000000000) + time.tv_nsec;
}

static void open_dump(void)
{
	uint32_t header[10] = { 0x4a695444, 1, sizeof(header), 0, 0, getpid() };
	char path[32];

	snprintf(path, sizeof(path), "jit-%d.dump", getpid());
	dump = fopen(path, "w+");
	if (!dump ||
	    mmap(NULL, SIZE, PROT_READ | PROT_EXEC, MAP_PRIVATE, fileno(dump), 0) == MAP_FAILED)
		abort();
	fwrite(header, sizeof(header), 1, dump);
}

static void put_record(uint64_t type, uint64_t size, const uint64_t *words, size_t count)
{
	uint64_t header[] = { type | (24 + 8 * count + size) << 32, now(), getpid() };

	fwrite(header, sizeof(header), 1, dump);
	fwrite(words, 8, count, dump);
}

static void load(const char *at, const char *name)
{
	put_record(0, strlen(name) + 1 + SLOT,
		   (uint64_t[]){ (uintptr_t)at, (uintptr_t)at, SLOT, 0 }, 4);
	fwrite(name, strlen(name) + 1, 1, dump);
	fwrite(at, SLOT, 1, dump);
}

static void move(uintptr_t from, uintptr_t to)
{
	put_record(1, 0, (uint64_t[]){ to, from, to, SLOT, 0 }, 5);
}

static int is(const char *step, const char *name)
{
	return strcspn(step, ":") == strlen(name) && !strncmp(step, name, strlen(name));
}

static void perform(const char *step)
{
	const char *arguments = step + strcspn(step, ":") + 1;

	if (is(step, "run"))
		count_down(slot(arguments), strtol(second(arguments), NULL, 10));
	else if (is(step, "map"))
		write_map("a", arguments);
	else if (is(step, "rewrite"))
		write_map("w", arguments);
	else if (is(step, "dump"))
		open_dump();
	else if (is(step, "load"))
		load(slot(arguments), second(arguments));
	else if (is(step, "move"))
		move((uintptr_t)slot(arguments), (uintptr_t)slot(second(arguments)));
	else if (is(step, "wait"))
		wait_for_test();
	else if (is(step, "join") || (is(step, "detach") && fork()))
		exit(0);
	else if (is(step, "detach"))
		return;
	/* NOLINTNEXTLINE(cert-env33-c) */
	else if (!is(step, "sh") || system(arguments))
		abort();
}

int main(int argc, char **argv)
{
	make_code(is(argv[1], "memfd"));
	for (int i = 2; i < argc; i++) {
		if (!is(argv[i], "fork"))
			perform(argv[i]);
		else if (fork() && wait(NULL) > 0)
			while (!is(argv[i], "join"))
				i++;
	}
	return 0;
}
