#include "libop/base/pool.h"

#include <search.h>
#include <stdlib.h>
#include <string.h>

static int compare(const void *a, const void *b)
{
	return strcmp(a, b);
}

const char *op_pool_find(const struct op_pool *pool, const char *text)
{
	char **found = tfind(text, &pool->tree, compare);

	return found ? *found : NULL;
}

const char *op_pool_intern(struct op_pool *pool, const char *text)
{
	const char *known = op_pool_find(pool, text);

	if (known)
		return known;

	char *copy = strdup(text);

	if (!copy)
		return NULL;

	char **found = tsearch(copy, &pool->tree, compare);

	if (!found) {
		free(copy);
		return NULL;
	}
	return *found;
}

void op_pool_free(struct op_pool *pool)
{
	tdestroy(pool->tree, free);
	pool->tree = NULL;
}
