/* The users behind processes, and looking at files with no more rights than theirs. */
#pragma once

#include <linux/capability.h>
#include <stdbool.h>
#include <stdint.h>
#include <sys/types.h>

/** Nobody that we can name: the user of a process that is gone. It owns no file. */
#define OPD_STRANGER (UINT32_MAX - 1)

/** The effective user of a process, or OPD_STRANGER. Never waits. */
uint32_t opd_user_of(uint32_t pid);

enum { OPD_MOST_OWN_GROUPS = 256 };

/** The rights that a thread has set aside. All zeros is none. */
struct opd_disguise {
	bool is_on;
	int group_count;
	gid_t groups[OPD_MOST_OWN_GROUPS];
	struct __user_cap_data_struct capabilities[_LINUX_CAPABILITY_U32S_3];
};

/** Let this thread reach files only as @user in @group alone, until opd_disguise_end(), which is
 *  due whatever the result. For our own user nothing changes. Returns 0 or -EPERM. */
int opd_disguise_begin(struct opd_disguise *disguise, uint32_t user, uint32_t group);

void opd_disguise_end(struct opd_disguise *disguise);
