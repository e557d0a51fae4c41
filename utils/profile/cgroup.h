/* What a cgroup's path says about its processes, by the conventions of systemd and of the container
 * runtimes. Nothing on the machine is looked at, so the cgroup may be long gone. */
#pragma once

#include <stdbool.h>

#include "libop/base/buffer.h"

/** As docker ps and its like show an id. */
enum { CGROUP_SHORT_ID = 12, CGROUP_FULL_ID = 64 };

/* These append a name to @out, or nothing if @path has none. */

/** As systemctl shows it. A user's unit comes after its manager: user@1000.service/dbus.service. */
void cgroup_unit(const char *path, struct op_buffer *out);
/** The id of the innermost container. */
void cgroup_container(const char *path, struct op_buffer *out);
/** The uid of the Kubernetes pod. */
void cgroup_pod(const char *path, struct op_buffer *out);

/* These tell whether a user's @pattern chooses the cgroup at @path. */

/** It or one above it. The pattern may be a directory in /sys/fs/cgroup. */
bool cgroup_is_within(const char *path, const char *pattern);
/** Its unit or a slice around that, with or without the type, the instance and the escapes. */
bool cgroup_is_in_unit(const char *path, const char *pattern);
/** The start of the id of any container around it. */
bool cgroup_is_in_container(const char *path, const char *pattern);
bool cgroup_is_in_pod(const char *path, const char *pattern);
