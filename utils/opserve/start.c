#include "utils/opserve/start.h"

#include <grp.h>
#include <pwd.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/stat.h>

#include "libdb/odb_store.h"
#include "libop/base/cleanup.h"
#include "libop/base/parse.h"

#define MAPPED_PREFIX "::ffff:"

struct address address_of(int fd, bool is_peer)
{
	struct sockaddr_storage storage;
	struct sockaddr *raw = (struct sockaddr *)&storage;
	socklen_t size = sizeof(storage);
	struct address address = { 0 };
	const size_t prefix = strlen(MAPPED_PREFIX);

	if ((is_peer ? getpeername(fd, raw, &size) : getsockname(fd, raw, &size)) ||
	    getnameinfo(raw, size, address.host, sizeof(address.host), address.port,
			sizeof(address.port), NI_NUMERICHOST | NI_NUMERICSERV))
		return (struct address){ 0 };
	/* An IPv6 socket has IPv4's clients too. */
	if (!strncmp(address.host, MAPPED_PREFIX, prefix) && strchr(address.host, '.'))
		memmove(address.host, address.host + prefix, sizeof(address.host) - prefix);
	return address;
}

static struct addrinfo *parse_place(const char *place)
{
	const struct addrinfo hints = { .ai_flags = AI_NUMERICHOST | AI_NUMERICSERV,
					.ai_socktype = SOCK_STREAM };
	const char *colon = strrchr(place, ':');
	const char *port = colon ? colon + 1 : place;
	size_t brackets = colon && place[0] == '[' && colon[-1] == ']';
	OP_AUTO(op_freep)
	char *host = colon ? strndup(place + brackets, (size_t)(colon - place) - 2 * brackets)
			   : strdup("127.0.0.1");
	struct addrinfo *found;
	uint64_t number;

	if (!host || !op_parse_number(port, UINT16_MAX, &number))
		return NULL;
	return getaddrinfo(strcmp(host, "localhost") != 0 ? host : "127.0.0.1", port, &hints,
			   &found)
		       ? NULL
		       : found;
}

int start_listening(const char *place, struct op_error *error)
{
	struct addrinfo *found = parse_place(place);

	if (!found)
		return op_fail(
			error, -EINVAL,
			"--listen: '%s' is none of PORT, 127.0.0.1:PORT, [::1]:PORT and the like",
			place);

	OP_AUTO(op_closep)
	int fd = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int err = 0;

	if (fd < 0 || setsockopt(fd, SOL_SOCKET, SO_REUSEADDR, &(int){ 1 }, sizeof(int)) ||
	    bind(fd, found->ai_addr, found->ai_addrlen) || listen(fd, SOMAXCONN))
		err = op_fail_system(error, op_errno(), "cannot listen at %s", place);
	freeaddrinfo(found);
	return err ? err : op_take_fd(&fd);
}

/* 0 if it is shared with none. */
static gid_t group_of_store(const char *session_dir)
{
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };
	struct stat status;

	op_buffer_printf(&path, "%s/" ODB_SAMPLES_DIR, session_dir);
	return stat(op_buffer_text(&path), &status) ? 0 : status.st_gid;
}

static int become(const char *name, const char *session_dir, struct op_error *error)
{
	uint64_t number;
	const struct passwd *user = op_parse_number(name, UINT32_MAX, &number)
					    ? getpwuid((uid_t)number)
					    : getpwnam(name);
	gid_t group = group_of_store(session_dir);

	if (!user)
		return op_fail(error, -ENOENT, "--user: there is no user '%s'", name);
	if (!user->pw_uid)
		return op_fail(error, -EPERM, "--user: opserve does not run as root");
	if (user->pw_uid == geteuid() && user->pw_uid == getuid())
		return 0;
	if (setgroups(group ? 1 : 0, &group) ||
	    setresgid(user->pw_gid, user->pw_gid, user->pw_gid) ||
	    setresuid(user->pw_uid, user->pw_uid, user->pw_uid))
		return op_fail_system(error, op_errno(), "cannot become the user %s", name);
	return setenv("HOME", user->pw_dir, 1) ? op_fail_memory(error) : 0;
}

int start_without_privileges(const char *user, const char *session_dir, struct op_error *error)
{
	bool is_root = !geteuid() || !getuid();
	int err = user || is_root ? become(user ? user : "nobody", session_dir, error) : 0;

	/* The user's other processes are not to read the token, or to borrow the group. */
	if (!err && (prctl(PR_SET_DUMPABLE, 0) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)))
		return op_fail_system(error, op_errno(), "cannot give up privileges");
	return err;
}
