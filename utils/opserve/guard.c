#include "utils/opserve/guard.h"

#include <ctype.h>
#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"

void guard_free(struct guard *guard)
{
	op_array_free(&guard->hosts);
}

int guard_read_token(struct guard *guard, const char *path, struct op_error *error)
{
	OP_AUTO(op_fclosep) FILE *file = fopen(path, "re");
	/* With room for a line's end, and to notice more. */
	char text[sizeof(guard->token) + 4];
	struct stat status;

	if (!file || fstat(fileno(file), &status))
		return op_fail_system(error, op_errno(), "cannot read the token in %s", path);
	if (S_ISREG(status.st_mode) && (status.st_mode & S_IRWXO))
		return op_fail(error, -EPERM,
			       "every user has access to the token in %s; chmod 600 it", path);

	size_t size = fread(text, 1, sizeof(text), file);
	size_t length = 0;

	while (length < size && isgraph((unsigned char)text[length]))
		length++;
	while (size > length && isspace((unsigned char)text[size - 1]))
		size--;
	if (size > length || length < GUARD_SHORTEST_TOKEN || length > GUARD_LONGEST_TOKEN)
		return op_fail(
			error, -EINVAL,
			"%s must hold one word of %d to %d ASCII characters, such as that of "
			"head -c 24 /dev/urandom | basenc --base64url",
			path, GUARD_SHORTEST_TOKEN, GUARD_LONGEST_TOKEN);
	text[length] = '\0';
	op_text_fill(guard->token, sizeof(guard->token), text);
	return 0;
}

bool guard_is_token(const struct guard *guard, const char *offered)
{
	char padded[sizeof(guard->token)];
	volatile unsigned differences = 0;

	if (!offered || strlen(offered) > GUARD_LONGEST_TOKEN)
		return false;
	op_text_fill(padded, sizeof(padded), offered);
	for (size_t i = 0; i < sizeof(padded); i++)
		differences |= (unsigned char)(padded[i] ^ guard->token[i]);
	return !differences;
}

const char *guard_bearer(const char *header)
{
	static const char scheme[] = "Bearer ";

	if (!header || strncasecmp(header, scheme, strlen(scheme)) != 0)
		return NULL;
	header += strlen(scheme);
	return header + strspn(header, " ");
}

static bool names(const char *header, const char *name)
{
	bool has_brackets = strchr(name, ':');
	size_t length = strlen(name);

	if ((has_brackets && *header++ != '[') || strncasecmp(header, name, length) != 0)
		return false;
	header += length;
	if (has_brackets && *header++ != ']')
		return false;
	return !*header || (*header == ':' && !header[1 + strspn(header + 1, "0123456789")]);
}

bool guard_is_our_host(const struct guard *guard, const char *header, const char *address)
{
	if (!header)
		return false;
	OP_FOR_EACH (name, &guard->hosts)
		if (names(header, *name))
			return true;
	return names(header, "localhost") || names(header, "127.0.0.1") || names(header, "::1") ||
	       (*address && names(header, address));
}
