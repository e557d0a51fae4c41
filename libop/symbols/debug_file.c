#include "libop/symbols/debug_file.h"

#include <zlib.h>

#include "libop/base/buffer.h"
#include "libop/base/cleanup.h"
#include "libop/symbols/debuginfod.h"

#define DEBUG_ROOT "/usr/lib/debug"

static bool are_equal(struct op_cursor a, struct op_cursor b)
{
	return a.left == b.left && (!a.left || !memcmp(a.next, b.next, a.left));
}

static bool keep_if(bool is_right, struct op_object *candidate)
{
	if (!is_right)
		op_object_close(candidate);
	return is_right;
}

static bool has_same_segment(const struct op_object *debug, const struct op_section *code)
{
	OP_FOR_EACH (segment, &debug->segments)
		if (segment->p_type == PT_LOAD && segment->p_vaddr == code->address &&
		    segment->p_memsz == code->size)
			return true;
	return false;
}

static bool has_same_section(const struct op_object *debug, const struct op_section *code)
{
	const struct op_section *twin = op_object_code_at(debug, code->address);

	return twin && twin->address == code->address && twin->size == code->size;
}

bool op_debug_file_fits(const struct op_object *object, const struct op_object *debug)
{
	if (object->machine != debug->machine || object->is_64_bit != debug->is_64_bit)
		return false;
	OP_FOR_EACH (code, &object->code)
		if (!(code->flags ? has_same_section(debug, code) : has_same_segment(debug, code)))
			return false;
	return true;
}

static bool keep_if_it_fits(const struct op_object *object, const struct op_binary_origin *origin,
			    struct op_object *debug)
{
	bool fits = op_debug_file_fits(object, debug);

	if (!fits)
		op_warn(&origin->warner,
			"%s has the build id of %s but other code, and is not used",
			debug->path ? debug->path : "a debug file", origin->path);
	return keep_if(fits, debug);
}

static bool open_with_id(const char *path, struct op_cursor id, struct op_object *ret)
{
	return id.left && !op_object_open_path(ret, path) &&
	       keep_if(are_equal(op_object_build_id(ret), id), ret);
}

static bool open_installed(struct op_cursor id, struct op_object *ret)
{
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };

	if (id.left < 2 || id.left > NAME_MAX / 2)
		return false;
	op_buffer_printf(&path, DEBUG_ROOT "/.build-id/");
	for (size_t i = 0; i < id.left; i++)
		op_buffer_printf(&path, "%02x%s", id.next[i], i ? "" : "/");
	op_buffer_printf(&path, ".debug");
	return open_with_id(op_buffer_text(&path), id, ret);
}

static bool open_fetched(struct op_cursor id, const struct op_warner *warner, struct op_object *ret)
{
	OP_AUTO(op_freep) char *path = op_debuginfod_fetch(id, warner);

	return path && open_with_id(path, id, ret);
}

static bool open_by_link(const struct op_object *object, const struct op_binary_origin *origin,
			 struct op_object *ret)
{
	static const struct {
		const char *before;
		const char *after;
	} places[] = { { "", "/.debug/" }, { DEBUG_ROOT, "/" }, { "", "/" } };
	struct op_cursor link =
		op_object_content(object, op_object_section(object, ".gnu_debuglink"));
	const char *name = op_bytes_string(link, 0);
	uint64_t checksum = op_field_at(link, (strlen(name) + 4) / 4 * 4, 4);
	const char *path = origin->path;
	const char *slash = strrchr(path, '/');
	OP_AUTO(op_freep) char *refused = NULL;

	if (!slash || !*name || strchr(name, '/'))
		return false;
	for (size_t i = 0; i < OP_COUNT_OF(places); i++) {
		OP_AUTO(op_buffer_free) struct op_buffer candidate = { 0 };

		op_buffer_printf(&candidate, "%s%.*s%s%s", places[i].before, (int)(slash - path),
				 path, places[i].after, name);
		if (op_object_open_path(ret, op_buffer_text(&candidate)))
			continue;
		if (keep_if(op_debug_file_fits(object, ret) &&
				    crc32_z(0, ret->bytes.next, ret->bytes.left) == checksum,
			    ret))
			return true;
		/* A debug file elsewhere may have the very name of its binary. */
		if (!refused && strcmp(op_buffer_text(&candidate), path) != 0)
			refused = strdup(op_buffer_text(&candidate));
	}
	if (refused)
		op_warn(&origin->warner,
			"%s is not used for %s: it is another build's, or has changed since the "
			"debuglink was made",
			refused, path);
	return false;
}

bool op_debug_file_find(const struct op_object *object, const struct op_binary_origin *origin,
			struct op_object *ret)
{
	return (open_installed(op_object_build_id(object), ret) &&
		keep_if_it_fits(object, origin, ret)) ||
	       open_by_link(object, origin, ret);
}

bool op_debug_file_fetch(const struct op_object *object, const struct op_binary_origin *origin,
			 struct op_object *ret)
{
	return open_fetched(op_object_build_id(object), &origin->warner, ret) &&
	       keep_if_it_fits(object, origin, ret);
}

bool op_debug_file_by_id(struct op_cursor id, const struct op_warner *warner, struct op_object *ret)
{
	return open_installed(id, ret) || open_fetched(id, warner, ret);
}

bool op_debug_file_shared(const struct op_object *debug, const struct op_binary_origin *origin,
			  struct op_object *ret)
{
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };
	struct op_cursor link =
		op_object_content(debug, op_object_section(debug, ".gnu_debugaltlink"));
	const char *name = op_cursor_string(&link);
	const char *own_path = debug->path ? debug->path : origin->path;
	const char *slash = strrchr(own_path, '/');

	if (!link.left)
		return false;
	if (*name != '/' && slash)
		op_buffer_printf(&path, "%.*s/", (int)(slash - own_path), own_path);
	op_buffer_printf(&path, "%s", name);
	/* The build id follows the name. */
	if (open_with_id(op_buffer_text(&path), link, ret) ||
	    op_debug_file_by_id(link, &origin->warner, ret))
		return true;
	op_warn(&origin->warner,
		"%s: inlined calls lack names, since %s is missing or another build's",
		origin->path, name);
	return false;
}
