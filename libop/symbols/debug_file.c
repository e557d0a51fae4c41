#include "libop/symbols/debug_file.h"

#include <zlib.h>

#include "libop/base/buffer.h"
#include "libop/base/cleanup.h"
#include "libop/base/text.h"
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

static const char *root_of(const struct op_search *search)
{
	return search->root ? search->root : "";
}

static const char *without_root(const struct op_search *search, const char *path)
{
	size_t length = strlen(root_of(search));

	return strncmp(path, root_of(search), length) ? path : path + length;
}

/* Where the file with this build id is installed, in @path; NULL if the id is unfit for a name. */
static const char *installed_path(struct op_cursor id, struct op_buffer *path)
{
	if (id.left < 2 || id.left > NAME_MAX / 2)
		return NULL;
	op_buffer_printf(path, DEBUG_ROOT "/.build-id/");
	for (size_t i = 0; i < id.left; i++)
		op_buffer_printf(path, "%02x%s", id.next[i], i ? "" : "/");
	op_buffer_printf(path, ".debug");
	return op_buffer_text(path);
}

static bool open_here_or_below_root(const struct op_search *search, const char *path,
				    struct op_cursor id, struct op_object *ret)
{
	OP_AUTO(op_buffer_free) struct op_buffer rooted = { 0 };

	op_buffer_printf(&rooted, "%s%s", root_of(search), path);
	return (search->root && open_with_id(op_buffer_text(&rooted), id, ret)) ||
	       open_with_id(path, id, ret);
}

static bool open_installed(struct op_cursor id, const struct op_search *search,
			   struct op_object *ret)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	const char *path = installed_path(id, &text);

	return path && open_here_or_below_root(search, path, id, ret);
}

static bool open_fetched(struct op_cursor id, const struct op_warner *warner, struct op_object *ret)
{
	OP_AUTO(op_freep) char *path = op_debuginfod_fetch(id, warner);

	return path && open_with_id(path, id, ret);
}

static struct op_cursor link_of(const struct op_object *object)
{
	return op_object_content(object, op_object_section(object, ".gnu_debuglink"));
}

/* NULL unless the debuglink has a plain name. */
static const char *linked_name(const struct op_object *object)
{
	const char *name = op_bytes_string(link_of(object), 0);

	return *name && !strchr(name, '/') ? name : NULL;
}

enum link_place { IN_DOT_DEBUG, IN_DEBUG_TREE, IN_OWN_DEBUG_TREE, BESIDE, LINK_PLACES };

/* Where a debuglink to @name may lead, in @path; NULL if that place does not apply. */
static const char *linked_path(const struct op_binary_origin *origin, enum link_place place,
			       const char *name, struct op_buffer *path)
{
	bool is_in_tree = place == IN_DEBUG_TREE || place == IN_OWN_DEBUG_TREE;
	const char *binary =
		is_in_tree ? without_root(&origin->search, origin->path) : origin->path;
	const char *slash = strrchr(binary, '/');

	if (!slash || (place == IN_OWN_DEBUG_TREE && !origin->search.root))
		return NULL;
	op_buffer_printf(path, "%s%s%.*s/%s%s",
			 place == IN_DEBUG_TREE ? root_of(&origin->search) : "",
			 is_in_tree ? DEBUG_ROOT : "", (int)(slash - binary), binary,
			 place == IN_DOT_DEBUG ? ".debug/" : "", name);
	return op_buffer_text(path);
}

static bool open_by_link(const struct op_object *object, const struct op_binary_origin *origin,
			 struct op_object *ret)
{
	const char *name = linked_name(object);
	OP_AUTO(op_freep) char *refused = NULL;

	if (!name)
		return false;

	uint64_t checksum = op_field_at(link_of(object), (strlen(name) + 4) / 4 * 4, 4);

	for (enum link_place place = 0; place < LINK_PLACES; place++) {
		OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
		const char *candidate = linked_path(origin, place, name, &text);

		if (!candidate || op_object_open_path(ret, candidate))
			continue;
		if (keep_if(op_debug_file_fits(object, ret) &&
				    crc32_z(0, ret->bytes.next, ret->bytes.left) == checksum,
			    ret))
			return true;
		/* A debug file elsewhere may have the very name of its binary. */
		if (!refused && strcmp(candidate, origin->path) != 0)
			refused = strdup(candidate);
	}
	if (refused)
		op_warn(&origin->warner,
			"%s is not used for %s: it is another build's, or has changed since the "
			"debuglink was made",
			refused, origin->path);
	return false;
}

void op_debug_file_tell(const struct op_search *search, const struct op_object *file,
			const char *home, const char *other_home)
{
	if (search->found)
		search->found(search->context,
			      &(struct op_companion){ file->path ? file->path : "a debug file",
						      file->bytes,
						      { home, other_home } });
}

/* These two yield true, so that they can end a chain of conditions. */

static bool tell_by_id(const struct op_search *search, const struct op_object *file)
{
	OP_AUTO(op_buffer_free) struct op_buffer home = { 0 };

	op_debug_file_tell(search, file, installed_path(op_object_build_id(file), &home), NULL);
	return true;
}

static bool tell_debug_file(const struct op_object *object, const struct op_binary_origin *origin,
			    const struct op_object *debug)
{
	OP_AUTO(op_buffer_free) struct op_buffer beside = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer in_tree = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer own_name = { 0 };
	struct op_binary_origin bare = { .path = origin->search.home };
	const char *name = linked_name(object);
	const char *installed = installed_path(op_object_build_id(debug), &in_tree);

	if (!origin->search.found)
		return true;
	op_buffer_printf(&own_name, "%s.debug", op_base_name(bare.path));
	op_debug_file_tell(
		&origin->search, debug,
		linked_path(&bare, IN_DOT_DEBUG, name ? name : op_buffer_text(&own_name), &beside),
		installed || !name ? installed : linked_path(&bare, IN_DEBUG_TREE, name, &in_tree));
	return true;
}

bool op_debug_file_find(const struct op_object *object, const struct op_binary_origin *origin,
			struct op_object *ret)
{
	return ((open_installed(op_object_build_id(object), &origin->search, ret) &&
		 keep_if_it_fits(object, origin, ret)) ||
		open_by_link(object, origin, ret)) &&
	       tell_debug_file(object, origin, ret);
}

bool op_debug_file_fetch(const struct op_object *object, const struct op_binary_origin *origin,
			 struct op_object *ret)
{
	return open_fetched(op_object_build_id(object), &origin->warner, ret) &&
	       keep_if_it_fits(object, origin, ret) && tell_debug_file(object, origin, ret);
}

bool op_debug_file_by_id(struct op_cursor id, const struct op_binary_origin *origin,
			 struct op_object *ret)
{
	return (open_installed(id, &origin->search, ret) ||
		open_fetched(id, &origin->warner, ret)) &&
	       tell_by_id(&origin->search, ret);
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
	if (open_here_or_below_root(&origin->search, op_buffer_text(&path), link, ret))
		return tell_by_id(&origin->search, ret);
	if (op_debug_file_by_id(link, origin, ret))
		return true;
	op_warn(&origin->warner,
		"%s: inlined calls lack names, since %s is missing or another build's",
		origin->path, name);
	return false;
}
