/* The parser's child process. */
#include <grp.h>
#include <linux/capability.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/syscall.h>

#include "daemon/opd_parser.h"
#include "daemon/opd_parser_functions.h"
#include "daemon/opd_user.h"
#include "libop/base/cleanup.h"
#include "libop/elf/identity.h"
#include "libop/elf/notes.h"

#ifdef HAVE_SECCOMP
#include <seccomp.h>

/* AddressSanitizer needs terabytes of address space, and clang does not say so as gcc does. */
#ifdef __has_feature
#if __has_feature(address_sanitizer)
#define IS_SANITIZED
#endif
#endif

/* In a user namespace, which may lack the id that we prefer. */
enum { NOBODY = 65534 };

static bool become(uint32_t id)
{
	return !setresgid(id, id, id) && !setresuid(id, id, id);
}

static bool drop_privileges(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	setgroups(0, NULL);
	/* Where we may not change our user, the filter still leaves no way to a file. */
	if (!geteuid() && !become(OPD_STRANGER))
		become(NOBODY);
	return !syscall(SYS_capset, &header, none) && !prctl(PR_SET_DUMPABLE, 0);
}

static bool limit_resources(void)
{
	static const struct {
		unsigned resource;
		rlim_t limit;
	} limits[] = {
		{ RLIMIT_CORE, 0 },
		{ RLIMIT_FSIZE, 0 },
		{ RLIMIT_NPROC, 0 },
		{ RLIMIT_NOFILE, 8 },
#if !defined(__SANITIZE_ADDRESS__) && !defined(IS_SANITIZED)
		{ RLIMIT_DATA, 256 << 20 },
		{ RLIMIT_AS, OP_LARGEST_IMAGE + (512 << 20) },
#endif
	};

	for (size_t i = 0; i < OP_COUNT_OF(limits); i++)
		if (setrlimit(limits[i].resource,
			      &(struct rlimit){ limits[i].limit, limits[i].limit }) &&
		    errno != EPERM)
			return false;
	return true;
}

static bool filter_calls(void)
{
	static const int allowed[] = {
		SCMP_SYS(recvmsg), SCMP_SYS(sendmsg), SCMP_SYS(pread64),    SCMP_SYS(lseek),
		SCMP_SYS(fstat),   SCMP_SYS(close),   SCMP_SYS(brk),	    SCMP_SYS(mremap),
		SCMP_SYS(munmap),  SCMP_SYS(madvise), SCMP_SYS(exit_group),
	};
	scmp_filter_ctx filter = seccomp_init(SCMP_ACT_ERRNO(EPERM));
	int err = filter ? 0 : -ENOMEM;

	for (size_t i = 0; i < OP_COUNT_OF(allowed) && !err; i++)
		err = seccomp_rule_add(filter, SCMP_ACT_ALLOW, allowed[i], 0);
	/* RLIMIT_DATA does not count these kinds. */
	if (!err)
		err = seccomp_rule_add(filter, SCMP_ACT_ALLOW, SCMP_SYS(mmap), 1,
				       SCMP_A3(SCMP_CMP_MASKED_EQ, MAP_SHARED | MAP_GROWSDOWN, 0));
	if (!err)
		err = seccomp_load(filter);
	seccomp_release(filter);
	return !err;
}

static bool confine(void)
{
	closefrom(STDIN_FILENO + 1);
	/* Its own session spares it the terminal's signals. */
	return setsid() >= 0 && !chdir("/") && !prctl(PR_SET_NAME, OPD_PARSER_NAME) &&
	       drop_privileges() && limit_resources() && filter_calls();
}
#else
static bool confine(void)
{
	return false;
}
#endif

static int perform(struct opd_parser_header *header, struct op_cursor piece, int fd,
		   struct opd_parsed_file *file, struct op_buffer *answer)
{
	if (header->task == OPD_PARSE_FUNCTIONS)
		return opd_parse_functions(file, fd, &header->progress.position, answer);
	if (header->task == OPD_PARSE_OUTLINE)
		return opd_parse_outline(file, fd, answer);
	if (header->task == OPD_PARSE_UNWIND_RULES || header->task == OPD_PARSE_UNWIND_ROWS)
		return opd_parse_unwind(file, fd, header->task == OPD_PARSE_UNWIND_ROWS,
					header->progress.position, answer);
	if (header->task == OPD_PARSE_PERF_MAP)
		return op_perf_map_parse(piece, &header->progress, answer);
	if (header->task == OPD_PARSE_JITDUMP)
		return op_jitdump_parse(piece, &header->progress, answer);
	return op_elf_build_id(fd, answer);
}

/* Returns false once the recorder has gone. */
static bool serve_request(void *piece, struct opd_parsed_file *file, struct op_buffer *answer)
{
	_Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
	struct opd_parser_header header;
	struct iovec parts[] = { { &header, sizeof(header) }, { piece, OPD_LARGEST_PIECE } };
	struct msghdr message = { .msg_iov = parts,
				  .msg_iovlen = OP_COUNT_OF(parts),
				  .msg_control = control,
				  .msg_controllen = sizeof(control) };
	ssize_t size = TEMP_FAILURE_RETRY(recvmsg(STDIN_FILENO, &message, 0));
	OP_AUTO(op_closep) int fd = -1;

	if (size < (ssize_t)sizeof(header))
		return false;
	if (CMSG_FIRSTHDR(&message))
		memcpy(&fd, CMSG_DATA(CMSG_FIRSTHDR(&message)), sizeof(fd));
	answer->size = 0;
	header.result = perform(&header, op_cursor_over(piece, (size_t)size - sizeof(header)), fd,
				file, answer);
	parts[1] = (struct iovec){ answer->data, answer->size };
	message = (struct msghdr){ .msg_iov = parts, .msg_iovlen = OP_COUNT_OF(parts) };
	return !answer->failed && sendmsg(STDIN_FILENO, &message, MSG_NOSIGNAL) >= 0;
}

void opd_parser_serve_if_asked(char **argv)
{
	if (!argv[0] || strcmp(argv[0], OPD_PARSER_NAME) != 0)
		return;

	struct opd_parsed_file file = { 0 };
	struct op_buffer answer = { 0 };
	void *piece = malloc(OPD_LARGEST_PIECE);

	if (!piece || !confine())
		_exit(EXIT_FAILURE);
	while (serve_request(piece, &file, &answer))
		continue;
	_exit(EXIT_SUCCESS);
}
