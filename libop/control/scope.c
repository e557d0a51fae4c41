#include "libop/control/scope.h"

#include <grp.h>
#include <string.h>
#include <strings.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "libop/control/flags.h"

int op_set_images(struct op_settings *settings, char *list, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer paths = { 0 };

	if (!strcmp(list, "all"))
		list = NULL;
	for (const char *item; (item = op_next_item(&list));) {
		/* The kernel reports mappings with links resolved, and this is its own name. */
		OP_AUTO(op_freep) char *real = realpath(item, NULL);

		if (!real && item[0] != '/')
			return op_fail(error, -EINVAL, "there is no file '%s'; give its full path",
				       item);
		if (paths.size)
			op_buffer_add(&paths, ",", 1);
		for (const char *next = real ? real : item; *next; next++)
			op_buffer_printf(&paths, *next == ',' ? "\\%c" : "%c", *next);
	}
	if (paths.failed || paths.size >= sizeof(settings->images))
		return op_fail(error, -EINVAL, "the list is longer than %zu bytes",
			       sizeof(settings->images) - 1);
	op_text_fill(settings->images, sizeof(settings->images), op_buffer_text(&paths));
	return 0;
}

int op_set_cgroup(struct op_settings *settings, char *path, struct op_error *error)
{
	if (!*path || strlen(path) >= sizeof(settings->cgroup))
		return op_fail(error, -EINVAL, "give the path of a cgroup, or 'all'");
	op_text_fill(settings->cgroup, sizeof(settings->cgroup),
		     strcasecmp(path, "all") ? path : "");
	return 0;
}

static bool names_only_cgroups(char *list)
{
	for (const char *item; (item = op_next_item(&list));)
		if (!item[strspn(item, " /.")])
			return false;
	return true;
}

/* Adds to the list, so that a second option or line does not let the first one's cgroups in. */
int op_set_excluded_cgroups(struct op_settings *settings, char *list, struct op_error *error)
{
	OP_AUTO(op_freep) char *copy = strdup(list);
	char *all = settings->excluded_cgroups;
	size_t used = strlen(all);

	if (!strcasecmp(list, "none")) {
		op_text_fill(all, sizeof(settings->excluded_cgroups), "");
		return 0;
	}
	if (!copy)
		return op_fail_memory(error);
	if (!names_only_cgroups(copy))
		return op_fail(error, -EINVAL,
			       "'%s' is not 'none' or a list of cgroups below the root", list);
	if (used + strlen(list) + 2 > sizeof(settings->excluded_cgroups))
		return op_fail(error, -EINVAL, "the list is longer than %zu bytes",
			       sizeof(settings->excluded_cgroups) - 2);
	sprintf(all + used, "%s%s", used ? "," : "", list);
	return 0;
}

int op_set_record_cmdline(struct op_settings *settings, char *text, struct op_error *error)
{
	return op_parse_answer(text, &settings->records_cmdline, error);
}

int op_set_vmlinux(struct op_settings *settings, char *path, struct op_error *error)
{
	OP_AUTO(op_freep) char *real = realpath(path, NULL);

	/* The kernel's own symbols are operf's default in OProfile, and are always kept here. */
	if (!strcmp(path, "none") || !strcmp(path, "/proc/kallsyms"))
		settings->vmlinux[0] = '\0';
	else if (real || (path[0] == '/' && strlen(path) < sizeof(settings->vmlinux)))
		op_text_fill(settings->vmlinux, sizeof(settings->vmlinux), real ? real : path);
	else
		return op_fail(error, -EINVAL, "there is no file '%s'", path);
	return 0;
}

int op_set_no_vmlinux(struct op_settings *settings, char *text, struct op_error *error)
{
	(void)text;
	return op_set_vmlinux(settings, (char[]){ "none" }, error);
}

int op_set_group(struct op_settings *settings, char *name, struct op_error *error)
{
	if (!*name || strlen(name) >= sizeof(settings->group))
		return op_fail(error, -EINVAL, "give a group's name or number, or 'none'");
	op_text_fill(settings->group, sizeof(settings->group),
		     strcasecmp(name, "none") ? name : "");
	return 0;
}

int op_settings_group(const struct op_settings *settings, uint32_t *ret, struct op_error *error)
{
	const struct group *group = settings->group[0] ? getgrnam(settings->group) : NULL;
	uint64_t number = group ? group->gr_gid : UINT32_MAX;

	if (settings->group[0] && !group &&
	    !op_parse_number(settings->group, UINT32_MAX - 1, &number))
		return op_fail(error, -EINVAL, "--group: there is no group '%s'", settings->group);
	*ret = (uint32_t)number;
	return 0;
}
