#include "daemon/opd_hierarchy.h"

#include <fcntl.h>
#include <mntent.h>
#include <string.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

enum {
	/* The type of file handle that is nothing but a cgroup's id. */
	KERNFS_HANDLE = 0xfe,
	/* Each level takes a descriptor. */
	DEEPEST_WALK = 32,
	LARGEST_TEXT = 16 << 20,
};

/* NULL if it cannot be read. */
static char *read_text(const char *directory, const char *name, struct op_buffer *text)
{
	char path[2 * PATH_MAX];

	snprintf(path, sizeof(path), "%s%s", directory, name);
	if (op_read_file(AT_FDCWD, path, LARGEST_TEXT, text))
		return NULL;
	text->data[text->size] = '\0';
	return text->data;
}

struct line {
	uint32_t number;
	const char *controllers;
	const char *path;
};

/* Parse "NUMBER:CONTROLLERS:PATH". */
static bool next_line(char **text, struct line *line)
{
	char *rest = strsep(text, "\n");

	if (!rest)
		return false;
	line->number = (uint32_t)strtoul(strsep(&rest, ":"), NULL, 10);
	line->controllers = strsep(&rest, ":");
	line->path = rest;
	return rest;
}

void opd_hierarchy_parse(char *text, const char *paths[OPD_TREES])
{
	paths[OPD_UNIFIED] = paths[OPD_SYSTEMD] = NULL;
	for (struct line line; next_line(&text, &line);) {
		if (!line.number)
			paths[OPD_UNIFIED] = line.path;
		else if (!strcmp(line.controllers, "name=systemd"))
			paths[OPD_SYSTEMD] = line.path;
	}
}

/* Turn each \OOO of a mount table into its byte. */
static void unescape(char *text)
{
	for (; (text = strchr(text, '\\')) && strspn(text + 1, "01234567") >= 3; text++) {
		*text = (char)((text[1] - '0') << 6 | (text[2] - '0') << 3 | (text[3] - '0'));
		memmove(text + 1, text + 4, strlen(text + 4) + 1);
	}
}

/* Of the lines "ID PARENT DEVICE TOP MOUNT ... - cgroup2 ...", take the one that shows the most. */
static void find_mount(const char *root, char *table, struct opd_hierarchy *hierarchy)
{
	for (char *line; (line = strsep(&table, "\n"));) {
		char *fields[5];

		if (!strstr(line, " - cgroup2 "))
			continue;
		for (size_t i = 0; i < OP_COUNT_OF(fields); i++)
			fields[i] = strsep(&line, " ");
		if (!line)
			continue;
		unescape(fields[3]);
		unescape(fields[4]);

		const char *top = strcmp(fields[3], "/") ? fields[3] : "";

		if (hierarchy->mount[0] && strlen(top) >= strlen(hierarchy->top))
			continue;
		op_text_fill(hierarchy->top, sizeof(hierarchy->top), top);
		snprintf(hierarchy->mount, sizeof(hierarchy->mount), "%s%s", root, fields[4]);
	}
}

void opd_hierarchy_probe(const char *root, struct opd_hierarchy *hierarchy)
{
	OP_AUTO(op_buffer_free) struct op_buffer buffer = { 0 };
	char *text = read_text(root, "/proc/self/cgroup", &buffer);
	bool has_old_controllers = false;
	bool is_perf_event_elsewhere = false;
	struct stat top;

	*hierarchy = (struct opd_hierarchy){ 0 };
	for (struct line line; next_line(&text, &line);) {
		hierarchy->has[OPD_UNIFIED] |= !line.number;
		is_perf_event_elsewhere |= strstr(line.controllers, "perf_event") != NULL;
		has_old_controllers |= line.number && strncmp(line.controllers, "name=", 5) != 0;
		if (!strcmp(line.controllers, "name=systemd")) {
			hierarchy->has[OPD_SYSTEMD] = true;
			hierarchy->systemd_number = line.number;
		}
	}
	find_mount(root, read_text(root, "/proc/self/mountinfo", &buffer), hierarchy);
	if (!hierarchy->mount[0] || stat(hierarchy->mount, &top) < 0)
		return;

	/* Only the root has no type. */
	bool is_root = !read_text(hierarchy->mount, "/cgroup.type", &buffer);

	if (is_root)
		hierarchy->top[0] = '\0';
	hierarchy->records_tell = is_root || op_is_in_first_namespace("cgroup");

	/* New cgroups get no perf_event state until the root's controllers have changed once, and
	 * until then every sample claims to be from the root. */
	text = read_text(hierarchy->mount,
			 is_root ? "/cgroup.subtree_control" : "/cgroup.controllers", &buffer);

	bool has_changed = has_old_controllers || (text && text[strspn(text, " \n")]);

	/* The last column is 0 after cgroup_disable=perf_event. */
	text = read_text(root, "/proc/cgroups", &buffer);
	text = text ? strstr(text, "\nperf_event\t") : NULL;
	hierarchy->samples_tell = has_changed && !is_perf_event_elsewhere &&
				  !(text && text[strcspn(text + 1, "\n")] == '0');
}

int opd_hierarchy_check(const struct opd_hierarchy *hierarchy, struct op_error *error)
{
	if (hierarchy->has[OPD_UNIFIED] || hierarchy->has[OPD_SYSTEMD])
		return 0;
	return op_fail(error, -ENOENT,
		       "--exclude-cgroup needs cgroups: mount -t cgroup2 none /sys/fs/cgroup");
}

static void normalise(const char *name, char path[PATH_MAX])
{
	size_t size = 0;

	path[0] = '\0';
	for (size_t length; name += strspn(name, "/"), *name; name += length) {
		length = strcspn(name, "/");
		if (length == 2 && !strncmp(name, "..", 2)) {
			size = size ? (size_t)(strrchr(path, '/') - path) : 0;
			path[size] = '\0';
		} else if ((length > 1 || *name != '.') && size + length + 2 <= PATH_MAX) {
			size += (size_t)sprintf(path + size, "/%.*s", (int)length, name);
		}
	}
}

static size_t length_if_above(const char *directory, const char *path)
{
	size_t length = strlen(directory);

	return !strncmp(path, directory, length) && strchr("/", path[length]) ? length : 0;
}

bool opd_hierarchy_path(const char *name, char path[PATH_MAX])
{
	OP_AUTO(op_fclosep) FILE *mounts = fopen("/proc/self/mounts", "re");
	char line[2 * PATH_MAX];
	char directory[2 * PATH_MAX];
	struct mntent mount;

	normalise(name, path);

	/* On the hybrid layout too, this is where people would look. */
	size_t skipped = length_if_above("/sys/fs/cgroup", path);

	while (mounts && getmntent_r(mounts, &mount, line, sizeof(line)))
		if (!strcmp(mount.mnt_type, "cgroup") || !strcmp(mount.mnt_type, "cgroup2"))
			skipped = MAX(skipped, length_if_above(mount.mnt_dir, path));
	memmove(path, path + skipped, strlen(path + skipped) + 1);
	if (!mounts || fseek(mounts, 0, SEEK_SET) < 0)
		return false;
	while (getmntent_r(mounts, &mount, line, sizeof(line))) {
		snprintf(directory, sizeof(directory), "%s%s", mount.mnt_dir, path);
		if ((!strcmp(mount.mnt_type, "cgroup2") || hasmntopt(&mount, "name=systemd")) &&
		    !access(directory, F_OK))
			return true;
	}
	return false;
}

bool opd_hierarchy_has(const struct opd_hierarchy *hierarchy, const char *path)
{
	size_t skipped = length_if_above(hierarchy->top, path);
	char directory[2 * PATH_MAX];

	snprintf(directory, sizeof(directory), "%s%s", hierarchy->mount, path + skipped);
	return hierarchy->mount[0] && (skipped || !hierarchy->top[0]) && !access(directory, F_OK);
}

struct walk {
	opd_cgroup_visitor *visit;
	void *context;
	uint64_t device;
	char path[PATH_MAX];
	struct level {
		DIR *dir;
		size_t length;
	} levels[DEEPEST_WALK];
	size_t depth;
};

/* Visit @name, whose path is the walk's, and go into it. */
static bool enter(struct walk *walk, int dir_fd, const char *name)
{
	struct stat status;

	if (fstatat(dir_fd, name, &status, AT_SYMLINK_NOFOLLOW) < 0 ||
	    (walk->depth && status.st_dev != walk->device))
		return true;
	walk->device = status.st_dev;

	/* Most cgroups have none below them, but dozens of files. */
	DIR *dir = status.st_nlink != 2 && walk->depth < DEEPEST_WALK
			   ? op_list_directory(dir_fd, name)
			   : NULL;

	if (dir)
		walk->levels[walk->depth++] = (struct level){ dir, strlen(walk->path) };
	return walk->visit(walk->context, status.st_ino, walk->path[0] ? walk->path : "/");
}

void opd_hierarchy_walk(const struct opd_hierarchy *hierarchy, opd_cgroup_visitor *visit,
			void *context)
{
	struct walk walk = { .visit = visit, .context = context };

	memcpy(walk.path, hierarchy->top, sizeof(walk.path));
	for (bool goes_on = enter(&walk, AT_FDCWD, hierarchy->mount); walk.depth;) {
		struct level level = walk.levels[walk.depth - 1];
		const struct dirent *entry = goes_on ? readdir(level.dir) : NULL;
		size_t room = sizeof(walk.path) - level.length;

		if (!entry)
			closedir(walk.levels[--walk.depth].dir);
		else if (entry->d_type == DT_DIR && strcmp(entry->d_name, ".") != 0 &&
			 strcmp(entry->d_name, "..") != 0 &&
			 (size_t)snprintf(walk.path + level.length, room, "/%s", entry->d_name) <
				 room)
			goes_on = enter(&walk, dirfd(level.dir), entry->d_name);
	}
}

bool opd_hierarchy_find(const struct opd_hierarchy *hierarchy, uint64_t id,
			opd_cgroup_visitor *visit, void *context)
{
	OP_AUTO(op_closep)
	int mount_fd = open(hierarchy->mount, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	OP_AUTO(op_freep) struct file_handle *handle = malloc(sizeof(*handle) + sizeof(id));
	size_t skipped = strlen(hierarchy->mount);
	char directory[PATH_MAX] = "";
	char path[2 * PATH_MAX];
	struct stat status;

	if (!handle)
		return false;
	handle->handle_bytes = sizeof(id);
	handle->handle_type = KERNFS_HANDLE;
	memcpy(handle->f_handle, &id, sizeof(id));

	OP_AUTO(op_closep) int fd = open_by_handle_at(mount_fd, handle, O_PATH | O_CLOEXEC);

	if (fd < 0)
		return errno == ESTALE;
	snprintf(path, sizeof(path), "/proc/self/fd/%d", fd);
	/* The link says something else for one that has just gone, or is outside the mount. */
	if (readlink(path, directory, sizeof(directory) - 1) < (ssize_t)skipped ||
	    stat(directory, &status) < 0 || status.st_ino != id)
		return true;
	snprintf(path, sizeof(path), "%s%s", hierarchy->top, directory + skipped);
	visit(context, id, path[0] ? path : "/");
	return true;
}
