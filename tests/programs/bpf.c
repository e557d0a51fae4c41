/* bpf MILLISECONDS [-w] NAME...: BPF programs with these names take turns at one address, and each
 * runs for that long, half of it in a second function. They are attached to nothing. A name that is
 * too long for a program is given as type information. With -w each waits for the test once it is
 * loaded. Prints the kernel's name of every function. */
#include <errno.h>
#include <linux/bpf.h>
#include <linux/btf.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>

#include "work.h"

enum { STEPS = 1000, FUNCTIONS = 2, LENGTH = STEPS + 3, CANNOT_LOAD = 77, CANNOT_REUSE = 78 };

struct place {
	uint64_t starts[FUNCTIONS];
	uint32_t sizes[FUNCTIONS];
};

static int bpf(enum bpf_cmd command, union bpf_attr *attr, size_t size)
{
	int result = (int)syscall(SYS_bpf, command, attr, size);

	if (result < 0) {
		perror("bpf");
		exit(errno == EPERM || errno == ENOSYS ? CANNOT_LOAD : 1);
	}
	return result;
}

/* The functions are types 6 and 7, behind others of several sizes. */
static int load_types(const char *name)
{
	enum { INNER = 1, OUTER = INNER + sizeof("inner"), KIND = 24 };
	static const uint32_t types[] = {
		/* clang-format off */
		INNER, BTF_KIND_INT << KIND, 4, 32,
		0, BTF_KIND_ARRAY << KIND, 0, 1, 1, 3,
		0, BTF_KIND_STRUCT << KIND | 2, 8, INNER, 1, 0, OUTER, 1, 32,
		0, BTF_KIND_ENUM << KIND | 1, 4, INNER, 5,
		0, BTF_KIND_FUNC_PROTO << KIND, 1,
		OUTER, BTF_KIND_FUNC << KIND, 5,
		INNER, BTF_KIND_FUNC << KIND, 5,
		/* clang-format on */
	};
	struct {
		struct btf_header header;
		char types[sizeof(types)];
		char strings[128];
	} data = { { BTF_MAGIC, BTF_VERSION, 0, sizeof(data.header), 0, sizeof(types),
		     sizeof(types), sizeof(data.strings) },
		   "",
		   "\0inner" };
	static union bpf_attr attr;

	memcpy(data.types, types, sizeof(types));
	snprintf(data.strings + OUTER, sizeof(data.strings) - OUTER, "%s", name);
	attr.btf = (uintptr_t)&data;
	attr.btf_size = sizeof(data);
	return bpf(BPF_BTF_LOAD, &attr, sizeof(attr));
}

static int load(const char *name)
{
	static const struct bpf_func_info functions[] = { { 0, 6 }, { LENGTH, 7 } };
	struct bpf_insn code[FUNCTIONS][LENGTH];
	union bpf_attr attr;

	for (int i = 0; i < FUNCTIONS; i++) {
		for (int step = 0; step < LENGTH; step++)
			code[i][step] =
				(struct bpf_insn){ BPF_ALU64 | BPF_MUL | BPF_X, 0, 0, 0, 0 };
		code[i][0] = (struct bpf_insn){ BPF_ALU64 | BPF_MOV | BPF_K, .imm = name[0] + i };
		code[i][LENGTH - 1] = (struct bpf_insn){ .code = BPF_JMP | BPF_EXIT };
	}
	code[0][LENGTH - 2] = (struct bpf_insn){ BPF_JMP | BPF_CALL, 0, BPF_PSEUDO_CALL, 0, 1 };

	memset(&attr, 0, sizeof(attr));
	attr.prog_type = BPF_PROG_TYPE_SOCKET_FILTER;
	attr.insns = (uintptr_t)code;
	attr.insn_cnt = FUNCTIONS * LENGTH;
	attr.license = (uintptr_t) "GPL";
	if ((size_t)snprintf(attr.prog_name, BPF_OBJ_NAME_LEN, "%s", name) >= BPF_OBJ_NAME_LEN) {
		attr.prog_btf_fd = (uint32_t)load_types(name);
		attr.func_info = (uintptr_t)functions;
		attr.func_info_cnt = FUNCTIONS;
		attr.func_info_rec_size = sizeof(*functions);
	}
	return bpf(BPF_PROG_LOAD, &attr, sizeof(attr));
}

static struct place place_of(int fd)
{
	struct place place = { 0 };
	static struct bpf_prog_info info;
	union bpf_attr attr = { .info = { (uint32_t)fd, sizeof(info), (uintptr_t)&info } };

	memset(&info, 0, sizeof(info));
	info.nr_jited_ksyms = info.nr_jited_func_lens = FUNCTIONS;
	info.jited_ksyms = (uintptr_t)place.starts;
	info.jited_func_lens = (uintptr_t)place.sizes;
	bpf(BPF_OBJ_GET_INFO_BY_FD, &attr, sizeof(attr.info));
	if (!place.starts[0] || !place.sizes[0]) {
		fputs("bpf: programs are interpreted, or their addresses hidden\n", stderr);
		exit(CANNOT_LOAD);
	}
	return place;
}

/* The kernel frees a program's memory a while after it is closed, and varies the start a little. */
static int load_over(const char *name, struct place *place)
{
	for (int attempt = 0; attempt < 200; attempt++) {
		int fd = load(name);
		struct place new = place_of(fd);

		if (!place->sizes[0] ||
		    llabs((int64_t)(new.starts[0] - place->starts[0])) < new.sizes[0] / 2) {
			*place = new;
			return fd;
		}
		/* It takes the lowest room that is free, so one that came too low stays as a plug.
		 */
		if (new.starts[0] > place->starts[0]) {
			close(fd);
			usleep(50000);
		}
	}
	fputs("bpf: the kernel did not use the address again\n", stderr);
	exit(CANNOT_REUSE);
}

static void run(int fd, long milliseconds)
{
	static const char packet[64];
	long end = thread_microseconds() + milliseconds * 1000;
	union bpf_attr attr;

	do {
		memset(&attr, 0, sizeof(attr));
		attr.test.prog_fd = (uint32_t)fd;
		attr.test.data_in = (uintptr_t)packet;
		attr.test.data_size_in = sizeof(packet);
		attr.test.repeat = 1000;
		bpf(BPF_PROG_TEST_RUN, &attr, sizeof(attr));
	} while (thread_microseconds() < end);
}

static void print_names(const struct place *place)
{
	FILE *file = fopen("/proc/kallsyms", "re");
	char line[1024];

	while (file && fgets(line, sizeof(line), file)) {
		char *rest;
		uint64_t address = strtoull(line, &rest, 16);

		if (address == place->starts[0] || address == place->starts[1])
			printf("%.*s\n", (int)strcspn(rest + 3, "\t\n"), rest + 3);
	}
	if (file)
		fclose(file);
}

int main(int argc, char **argv)
{
	long milliseconds = amount(argc, argv);
	bool waits = argc > 2 && !strcmp(argv[2], "-w");
	struct place place = { 0 };

	for (int i = 2 + waits; i < argc; i++) {
		int fd = load_over(argv[i], &place);

		if (waits)
			wait_for_test();
		run(fd, milliseconds);
		print_names(&place);
		close(fd);
	}
}
