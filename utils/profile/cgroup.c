#include "utils/profile/cgroup.h"

#include <fnmatch.h>
#include <limits.h>
#include <string.h>
#include <strings.h>

#include "libop/base/cleanup.h"

#define HEX_DIGITS "0123456789abcdef"
#define MOUNT_POINT "/sys/fs/cgroup"

enum { UUID_LENGTH = 36, STATIC_POD_UID_LENGTH = 32 };

/* One directory of a path. */
struct part {
	char name[NAME_MAX + 1];
};

static bool next_part(const char **path, struct part *part)
{
	*path += strspn(*path, "/");

	size_t length = strcspn(*path, "/");

	snprintf(part->name, sizeof(part->name), "%.*s", (int)length, *path);
	*path += length;
	return length;
}

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool ends_with(const char *text, const char *suffix)
{
	return strlen(text) > strlen(suffix) &&
	       !strcmp(text + strlen(text) - strlen(suffix), suffix);
}

static void cut_suffix(char *text, const char *suffix)
{
	if (ends_with(text, suffix))
		text[strlen(text) - strlen(suffix)] = '\0';
}

static bool matches(const char *pattern, const char *text)
{
	return !strcmp(pattern, text) || !fnmatch(pattern, text, FNM_NOESCAPE);
}

/* The id within @part, which it may shorten, or NULL. The cgroupfs drivers write ID or RUNTIME-ID,
 * the systemd drivers RUNTIME-ID.scope, and a mix of the two SLICE:RUNTIME:ID. */
static const char *container_id(struct part *part)
{
	char *name = part->name;

	if (starts_with(name, "lxc.payload."))
		return name + strlen("lxc.payload.");
	cut_suffix(name, ".scope");
	/* That is the monitor, which runs beside the container. */
	if (strlen(name) < CGROUP_FULL_ID || strstr(name, "conmon"))
		return NULL;

	const char *id = name + strlen(name) - CGROUP_FULL_ID;

	if (id > name && id[-1] != '-' && id[-1] != ':')
		return NULL;
	return strspn(id, HEX_DIGITS) == CGROUP_FULL_ID ? id : NULL;
}

/* The same for podUID, and for kubepods-QOS-podUID.slice with '_' in place of each '-'. */
static const char *pod_uid(struct part *part)
{
	char *inner = strstr(part->name, "kubepods") ? strstr(part->name, "-pod") : NULL;
	char *uid = inner ? inner + 1 : part->name;

	if (!starts_with(uid, "pod"))
		return NULL;
	uid += strlen("pod");

	size_t length = strspn(uid, HEX_DIGITS "-_");

	if ((length != UUID_LENGTH && length != STATIC_POD_UID_LENGTH) ||
	    (uid[length] && uid[length] != '.'))
		return NULL;
	uid[length] = '\0';
	for (char *next = uid; (next = strchr(next, '_'));)
		*next = '-';
	return uid;
}

typedef const char *id_finder(struct part *part);

static void add_innermost(const char *path, id_finder *find, struct op_buffer *out)
{
	size_t start = out->size;

	for (struct part part; next_part(&path, &part);) {
		const char *id = find(&part);

		if (id) {
			out->size = start;
			op_buffer_printf(out, "%s", id);
		}
	}
}

static bool has_id(const char *path, id_finder *find, const char *pattern)
{
	for (struct part part; next_part(&path, &part);) {
		const char *id = find(&part);

		/* A name, unlike a number, has no short form. */
		if (id && (matches(pattern, id) || (!id[strspn(id, HEX_DIGITS "-")] &&
						    !strncasecmp(id, pattern, strlen(pattern)))))
			return true;
	}
	return false;
}

void cgroup_container(const char *path, struct op_buffer *out)
{
	add_innermost(path, container_id, out);
}

void cgroup_pod(const char *path, struct op_buffer *out)
{
	add_innermost(path, pod_uid, out);
}

bool cgroup_is_in_container(const char *path, const char *pattern)
{
	/* Kubernetes writes RUNTIME://ID. */
	const char *scheme_end = strstr(pattern, "://");

	return has_id(path, container_id, scheme_end && scheme_end[3] ? scheme_end + 3 : pattern);
}

bool cgroup_is_in_pod(const char *path, const char *pattern)
{
	return has_id(path, pod_uid, pattern);
}

/* The types of unit that have processes. */
static bool is_unit(const char *name)
{
	static const char *const types[] = { ".service", ".scope", ".socket", ".mount", ".swap" };

	for (size_t i = 0; i < OP_COUNT_OF(types); i++)
		if (ends_with(name, types[i]))
			return true;
	return false;
}

/* The next slice or unit on the way down. What lies below a unit is its own affair, unless it is a
 * user's manager, and so is what lies in a container. */
static bool next_unit(const char **path, struct part *unit)
{
	while (next_part(path, unit)) {
		/* systemd puts this before a name that could be taken for the kernel's. */
		if (unit->name[0] == '_')
			memmove(unit->name, unit->name + 1, strlen(unit->name));
		if (is_unit(unit->name) && !matches("user@*.service", unit->name))
			*path = "";
		if (is_unit(unit->name) || ends_with(unit->name, ".slice"))
			return true;
		if (container_id(unit))
			break;
	}
	return false;
}

void cgroup_unit(const char *path, struct op_buffer *out)
{
	size_t start = out->size;

	for (struct part unit; next_unit(&path, &unit);)
		if (is_unit(unit.name))
			op_buffer_printf(out, "%s%s", out->size > start ? "/" : "", unit.name);
}

/* Turn each \xNN into its byte. */
static struct part unescaped(struct part unit)
{
	for (char *at = unit.name; (at = strstr(at, "\\x")); at++) {
		if (strspn(at + 2, HEX_DIGITS) < 2)
			continue;
		*at = (char)strtoul((char[]){ at[2], at[3], '\0' }, NULL, 16);
		memmove(at + 1, at + 4, strlen(at + 4) + 1);
		if (!*at)
			break;
	}
	return unit;
}

/* getty@tty1.service is also getty@tty1, getty@.service, getty@ and getty. A slice needs its type,
 * or unit:system would be nearly everything. */
static bool is_name_of(const char *pattern, struct part unit)
{
	char *type = strrchr(unit.name, '.');
	char template[sizeof(unit.name) + 1];

	if (matches(pattern, unit.name))
		return true;
	if (!is_unit(unit.name))
		return false;
	*type++ = '\0';

	char *instance = strchr(unit.name, '@');

	if (matches(pattern, unit.name))
		return true;
	if (!instance)
		return false;
	*instance = '\0';
	snprintf(template, sizeof(template), "%.200s@.%.10s", unit.name, type);
	if (matches(pattern, template) || matches(pattern, unit.name))
		return true;
	template[strlen(template) - strlen(type) - 1] = '\0';
	return matches(pattern, template);
}

bool cgroup_is_in_unit(const char *path, const char *pattern)
{
	struct part wanted;

	/* MANAGER/UNIT asks for one within the other. */
	if (!next_part(&pattern, &wanted))
		return false;
	for (struct part unit; next_unit(&path, &unit);)
		if ((is_name_of(wanted.name, unit) || is_name_of(wanted.name, unescaped(unit))) &&
		    !next_part(&pattern, &wanted))
			return true;
	return false;
}

static const char *without_mount_point(const char *pattern)
{
	static const char *const mounts[] = { MOUNT_POINT "/unified", MOUNT_POINT "/systemd",
					      MOUNT_POINT };

	for (size_t i = 0; i < OP_COUNT_OF(mounts); i++)
		if (starts_with(pattern, mounts[i]) && strchr("/", pattern[strlen(mounts[i])]))
			return pattern + strlen(mounts[i]);
	return pattern;
}

bool cgroup_is_within(const char *path, const char *pattern)
{
	struct part part;

	if (!*path)
		return false;
	pattern = without_mount_point(pattern);
	for (struct part wanted; next_part(&pattern, &wanted);)
		if (!next_part(&path, &part) || !matches(wanted.name, part.name))
			return false;
	return true;
}
