/* Tracepoints, as tracefs names them. */
#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/mount.h>
#include <string.h>
#include <sys/syscall.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/parse.h"
#include "libop/perf/event_sources.h"

static int mount_tracefs(void)
{
	OP_AUTO(op_closep) int context = (int)syscall(SYS_fsopen, "tracefs", FSOPEN_CLOEXEC);

	if (context < 0 || syscall(SYS_fsconfig, context, FSCONFIG_CMD_CREATE, NULL, NULL, 0) < 0)
		return op_errno();

	int fd = (int)syscall(SYS_fsmount, context, FSMOUNT_CLOEXEC, MOUNT_ATTR_RDONLY);

	return fd < 0 ? op_errno() : fd;
}

int op_tracefs_open(struct op_event_site site)
{
	OP_AUTO(op_closep)
	int fd = open(site.tracefs ? site.tracefs : "/sys/kernel/tracing",
		      O_PATH | O_DIRECTORY | O_CLOEXEC);

	if (fd >= 0 && !faccessat(fd, "events", X_OK, AT_EACCESS))
		return op_take_fd(&fd);
	return site.tracefs ? op_errno() : mount_tracefs();
}

static bool is_refusal(int code)
{
	return code == -EACCES || code == -EPERM;
}

int op_trace_find(struct op_event_site site, const char *name, struct op_event *event)
{
	const char *colon = strchr(name, ':');

	/* Vendors' names start with a capital, and systems do not. */
	if (!colon || colon == name || isupper((unsigned char)*name) || strchr(colon + 1, ':') ||
	    strpbrk(name, "/.="))
		return 0;

	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	OP_AUTO(op_closep) int root = op_tracefs_open(site);
	char path[OP_EVENT_TEXT_SIZE + sizeof("events//id")];
	uint64_t id;

	snprintf(path, sizeof(path), "events/%.*s/%s/id", (int)(colon - name), name, colon + 1);

	int err = root < 0 ? root : op_read_file(root, path, 32, &text);

	if (err)
		return is_refusal(err) ? -EACCES : 0;
	if (text.size && text.data[text.size - 1] == '\n')
		text.size--;
	return op_parse_number(op_buffer_text(&text), UINT32_MAX, &id)
		       ? op_event_found(event, PERF_TYPE_TRACEPOINT, id)
		       : 0;
}

struct walk {
	int root;
	const char *system;
	struct op_event_visitor visitor;
};

static void visit_tracepoint(void *context, const char *name)
{
	const struct walk *walk = context;
	char text[PATH_MAX];

	/* A system's own files. Looking for an id in each entry would take far longer. */
	if (!strcmp(name, "enable") || !strcmp(name, "filter"))
		return;
	snprintf(text, sizeof(text), "%s:%s", walk->system, name);
	walk->visitor.visit(walk->visitor.context,
			    &(struct op_event_entry){ OP_EVENT_TRACEPOINT, text, "" });
}

static void visit_system(void *context, const char *name)
{
	struct walk *walk = context;
	char path[PATH_MAX];

	snprintf(path, sizeof(path), "events/%s", name);
	walk->system = name;
	op_each_entry(walk->root, path, visit_tracepoint, walk);
}

void op_trace_list(struct op_event_site site, struct op_event_visitor visitor)
{
	OP_AUTO(op_closep) int root = op_tracefs_open(site);

	if (root >= 0)
		op_each_entry(root, "events", visit_system,
			      &(struct walk){ .root = root, .visitor = visitor });
}
