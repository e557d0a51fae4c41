#include "utils/profile/path.h"

#include <stdlib.h>
#include <string.h>

char *path_tidy(const char *path)
{
	char *tidy = malloc(strlen(path) + 1);

	if (!tidy)
		return NULL;

	char *start = tidy;

	if (*path == '/')
		*start++ = '/';

	char *end = start;

	for (size_t length; *path; path += length + (path[length] == '/')) {
		length = strcspn(path, "/");
		if (length == 2 && !strncmp(path, "..", 2)) {
			while (end > start && *--end != '/')
				;
		} else if (length > 1 || (length && *path != '.')) {
			if (end > start)
				*end++ = '/';
			end = mempcpy(end, path, length);
		}
	}
	*end = '\0';
	return tidy;
}

const char *path_last(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? slash + 1 : path;
}
