#include "libdb/oprofile/name.h"

#include <string.h>

#include "libop/base/parse.h"

#define ANONYMOUS "{anon"

/* Cut @text at its last @separator. Returns what came after it, or NULL. */
static char *cut_last(char *text, char separator)
{
	char *at = strrchr(text, separator);

	if (at)
		*at++ = '\0';
	return at;
}

static char *after(char *text, const char *prefix)
{
	return strncmp(text, prefix, strlen(prefix)) ? NULL : text + strlen(prefix);
}

/* The same at the first @marker that an image follows. Paths are not escaped, so a directory may
 * have the marker's name. */
static char *cut_at_marker(char *text, const char *marker)
{
	for (char *at = text; (at = strstr(at, marker)); at++) {
		char *rest = at + strlen(marker);

		if (after(rest, ODB_OPROFILE_FILES "/") || after(rest, ODB_OPROFILE_MODULES "/") ||
		    after(rest, ANONYMOUS)) {
			*at = '\0';
			return rest;
		}
	}
	return NULL;
}

static bool cut_number(char *text, uint64_t most, uint64_t *ret)
{
	const char *field = cut_last(text, '.');

	return field && op_parse_number(field, most, ret);
}

static bool cut_id(char *text, uint32_t *ret)
{
	const char *field = cut_last(text, '.');
	uint64_t number = ODB_NONE;

	/* The kernel gives -1 for a task that is all but gone. */
	if (!field || (strcmp(field, "all") != 0 && strcmp(field, "-1") != 0 &&
		       !op_parse_number(field, ODB_NONE, &number)))
		return false;
	*ret = (uint32_t)number;
	return true;
}

/* @text is ":LABEL}/TGID.0xSTART.0xEND", or the same without a label. */
static bool parse_region(char *text, struct odb_image *image)
{
	char *range = cut_last(text, '/');
	const char *rest = range ? cut_last(text, '}') : NULL;
	uint64_t tgid;
	uint64_t end;

	if (!rest || *rest || (*text && *text != ':') || !cut_number(range, UINT64_MAX, &end) ||
	    !cut_number(range, end, &image->start) || !op_parse_number(range, ODB_NONE, &tgid))
		return false;
	image->kind = ODB_IMAGE_ANON;
	image->name = *text && text[1] ? text + 1 : "anon";
	image->size = end - image->start + 1;
	image->tgid = (uint32_t)tgid;
	return true;
}

static bool parse_image(char *text, struct odb_image *image)
{
	char *region = after(text, ANONYMOUS);
	const char *module = after(text, ODB_OPROFILE_MODULES "/");

	image->origin = ODB_FROM_OPROFILE;
	if (region)
		return parse_region(region, image);
	image->name = module ? module : after(text, ODB_OPROFILE_FILES);
	if (!image->name || !*image->name || (!module && *image->name != '/'))
		return false;
	image->kind = module				     ? ODB_IMAGE_MODULE
		      : strcmp(image->name, ODB_KERNEL_NAME) ? ODB_IMAGE_FILE
							     : ODB_IMAGE_KERNEL;
	return true;
}

bool odb_oprofile_name_parse(char *path, struct odb_oprofile_name *ret)
{
	char *leaf = cut_last(path, '/');
	char *image = cut_at_marker(path, "/{dep}/");
	char *callee = image ? cut_at_marker(image, "/{cg}/") : NULL;

	*ret = (struct odb_oprofile_name){ .event = leaf };
	return leaf && image && cut_id(leaf, &ret->cpu) && cut_id(leaf, &ret->tid) &&
	       cut_id(leaf, &ret->tgid) && cut_number(leaf, UINT64_MAX, &ret->unit_mask) &&
	       cut_number(leaf, UINT32_MAX, &ret->count) && *leaf &&
	       parse_image(path, &ret->application) && parse_image(image, &ret->image) &&
	       (!callee || parse_image(callee, &ret->callee));
}
