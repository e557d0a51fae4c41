#include "daemon/opd_machine.h"

#include <ctype.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/magic.h>
#include <mntent.h>
#include <string.h>
#include <sys/param.h>
#include <sys/random.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <sys/vfs.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

static int read_cpus(const char *path, op_cpu_list *cpus, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	int err = op_read_file(AT_FDCWD, path, 1 << 20, &text);

	if (err)
		return op_fail_system(error, err, "cannot read %s", path);
	if (!op_parse_cpus(op_buffer_text(&text), cpus))
		return op_fail(error, -EINVAL, "%s is no list of at most %d CPUs", path,
			       OP_MAX_CPUS);
	return 0;
}

int opd_online_cpus(op_cpu_list *cpus, struct op_error *error)
{
	return read_cpus(OPD_ONLINE_CPUS, cpus, error);
}

int opd_possible_cpus(op_cpu_list *cpus, struct op_error *error)
{
	if (!read_cpus("/sys/devices/system/cpu/possible", cpus, error))
		return 0;
	cpus->count = 0;
	return opd_online_cpus(cpus, error);
}

static void read_boot_id(uint8_t id[16])
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	size_t bytes = 0;

	op_read_file(AT_FDCWD, "/proc/sys/kernel/random/boot_id", 64, &text);
	for (const char *next = op_buffer_text(&text); bytes < 16 && next[0] && next[1]; next++) {
		if (isxdigit((unsigned char)*next)) {
			id[bytes++] =
				(uint8_t)strtoul((char[]){ next[0], next[1], '\0' }, NULL, 16);
			next++;
		}
	}
	/* Two boots that shared an id would share their kernel symbols. */
	while (bytes < 16 && getrandom(id, 16, 0) < 0 && errno == EINTR)
		continue;
}

static void read_first_cpu(struct odb_info *info)
{
	OP_AUTO(op_fclosep) FILE *file = fopen("/proc/cpuinfo", "re");
	char line[256];

	while (file && fgets(line, sizeof(line), file) && line[0] != '\n') {
		const char *colon = strstr(line, ": ");

		line[strcspn(line, "\n")] = '\0';
		if (colon && !strncmp(line, "model name", 10))
			op_text_fill(info->cpu_model, sizeof(info->cpu_model), colon + 2);
		else if (colon && !strncmp(line, "cpu MHz", 7))
			info->cpu_khz = (uint32_t)(strtod(colon + 2, NULL) * 1000);
	}
}

struct odb_info opd_machine_info(void)
{
	struct odb_info info = { 0 };
	struct utsname system;

	if (!uname(&system))
		op_text_fill(info.cpu_model, sizeof(info.cpu_model), system.machine);
	read_first_cpu(&info);
	read_boot_id(info.boot_id);
	return info;
}

static int open_if_cgroup(const char *root, const char *path)
{
	char full[2 * PATH_MAX];
	struct statfs system;

	snprintf(full, sizeof(full), "%s/%s", root, path);

	OP_AUTO(op_closep) int fd = open(full, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (fd < 0 || fstatfs(fd, &system) < 0 ||
	    (system.f_type != CGROUP2_SUPER_MAGIC && system.f_type != CGROUP_SUPER_MAGIC))
		return -ENOENT;
	return op_take_fd(&fd);
}

/* perf_event is in the unified hierarchy, unless an old-style one has claimed it. */
static void find_hierarchy(char root[PATH_MAX])
{
	FILE *mounts = setmntent("/proc/self/mounts", "re");
	char line[2 * PATH_MAX];
	struct mntent mount;

	root[0] = '\0';
	while (mounts && getmntent_r(mounts, &mount, line, sizeof(line)))
		if ((!strcmp(mount.mnt_type, "cgroup2") && !root[0]) ||
		    (!strcmp(mount.mnt_type, "cgroup") && hasmntopt(&mount, "perf_event")))
			op_text_fill(root, PATH_MAX, mount.mnt_dir);
	if (mounts)
		endmntent(mounts);
}

int opd_open_cgroup(const char *path, struct op_error *error)
{
	int fd = path[0] == '/' ? open_if_cgroup("", path) : -ENOENT;
	char root[PATH_MAX];

	if (fd >= 0)
		return fd;
	find_hierarchy(root);
	if (!root[0])
		return op_fail(error, -ENOENT, "there is no cgroup '%s': cgroup2 is not mounted",
			       path);
	fd = open_if_cgroup(root, path);
	return fd >= 0 ? fd : op_fail(error, fd, "there is no cgroup '%s' in %s", path, root);
}

static size_t open_descriptors(void)
{
	OP_AUTO(op_closedirp) DIR *dir = op_list_directory(AT_FDCWD, "/proc/self/fd");
	size_t count = 0;

	while (dir && readdir(dir))
		count++;
	return count;
}

size_t opd_descriptor_share(size_t divisor, size_t most)
{
	/* For slices, threads and clients. */
	enum { RESERVE = 16 };
	size_t taken = open_descriptors() + RESERVE;
	struct rlimit limit;

	if (getrlimit(RLIMIT_NOFILE, &limit))
		return most;
	return MIN((MAX(limit.rlim_cur, taken) - taken) / divisor, most);
}
