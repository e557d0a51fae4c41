#include "daemon/opd_user.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>
#include <sys/fsuid.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

uint32_t opd_user_of(uint32_t pid)
{
	char path[24];
	struct stat status;

	snprintf(path, sizeof(path), "/proc/%u", pid);
	return stat(path, &status) ? OPD_STRANGER : status.st_uid;
}

static long call_with_capabilities(long number, struct __user_cap_data_struct *capabilities)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };

	return syscall(number, &header, capabilities);
}

/* The C library would change the groups of every thread. */
static long set_groups(int count, const gid_t *groups)
{
	return syscall(SYS_setgroups, count, groups);
}

int opd_disguise_begin(struct opd_disguise *disguise, uint32_t user, uint32_t group)
{
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3];

	if (user == geteuid())
		return 0;
	disguise->group_count = getgroups(OPD_MOST_OWN_GROUPS, disguise->groups);
	if (disguise->group_count < 0 || call_with_capabilities(SYS_capget, disguise->capabilities))
		return -EPERM;
	disguise->is_on = true;
	memcpy(none, disguise->capabilities, sizeof(none));
	none[0].effective = none[1].effective = 0;
	setfsgid(group);
	setfsuid(user);
	/* These two report no errors, only the value before. */
	if ((uint32_t)setfsgid(group) != group || (uint32_t)setfsuid(user) != user ||
	    (disguise->group_count && set_groups(0, NULL)))
		return -EPERM;
	return call_with_capabilities(SYS_capset, none) ? -EPERM : 0;
}

void opd_disguise_end(struct opd_disguise *disguise)
{
	if (!disguise->is_on)
		return;
	setfsuid(geteuid());
	setfsgid(getegid());
	call_with_capabilities(SYS_capset, disguise->capabilities);
	if (disguise->group_count)
		set_groups(disguise->group_count, disguise->groups);
	disguise->is_on = false;
}
