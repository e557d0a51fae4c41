/* Facts about the machine that we run on. */
#pragma once

#include "libdb/odb_model.h"
#include "libop/base/error.h"
#include "libop/base/parse.h"

#define OPD_ONLINE_CPUS "/sys/devices/system/cpu/online"

/** The numbers need not be contiguous. */
int opd_online_cpus(op_cpu_list *cpus, struct op_error *error);

/** Those that can ever be online; where the kernel does not tell, those that are. */
int opd_possible_cpus(op_cpu_list *cpus, struct op_error *error);

/** The boot id and the CPU's model and speed, as far as they can be read. */
struct odb_info opd_machine_info(void);

/** A @divisor-th of the descriptors that we can still spare, but at most @most. */
size_t opd_descriptor_share(size_t divisor, size_t most);

/** Open a cgroup, given its directory or its path as /proc/PID/cgroup shows it.
 *  Returns a descriptor or -errno. */
int opd_open_cgroup(const char *path, struct op_error *error);
