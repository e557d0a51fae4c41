#include "libop/symbols/demangle.h"

#include <libiberty/demangle.h>
#include <setjmp.h>
#include <string.h>

#include "libop/base/array.h"
#include "libop/base/buffer.h"
#include "libop/base/cleanup.h"
#include "libop/symbols/demangle_java.h"
#include "libop/symbols/shorten.h"

/* libiberty keeps its work on the stack, some 100 bytes for each of the name's. References to
 * earlier parts of a name let its text grow exponentially. */
enum { LONGEST_NAME = 8 << 10, LONGEST_TEXT = 64 << 10 };

struct sink {
	struct op_buffer *text;
	jmp_buf too_long;
};

static void collect(const char *piece, size_t size, void *context)
{
	struct sink *sink = context;

	op_buffer_add(sink->text, piece, size);
	if (sink->text->size > LONGEST_TEXT || sink->text->failed)
		longjmp(sink->too_long, 1);
}

/* With a callback the demanglers do not allocate, except briefly for a Rust name outside ASCII, so
 * they can be left at any point. */
static bool run(__typeof__(rust_demangle_callback) *demangler, const char *name, int options,
		struct op_buffer *text)
{
	struct sink sink = { .text = text };

	text->size = 0;
	if (setjmp(sink.too_long))
		return false;
	return demangler(name, options, collect, &sink) && text->size;
}

static bool is_leaf(const struct demangle_component *part)
{
	static const enum demangle_component_type leaves[] = {
		DEMANGLE_COMPONENT_NAME,	   DEMANGLE_COMPONENT_OPERATOR,
		DEMANGLE_COMPONENT_BUILTIN_TYPE,   DEMANGLE_COMPONENT_SUB_STD,
		DEMANGLE_COMPONENT_TEMPLATE_PARAM, DEMANGLE_COMPONENT_FUNCTION_PARAM,
		DEMANGLE_COMPONENT_CHARACTER,	   DEMANGLE_COMPONENT_NUMBER,
		DEMANGLE_COMPONENT_UNNAMED_TYPE,
	};

	for (size_t i = 0; i < OP_COUNT_OF(leaves); i++)
		if (part->type == leaves[i])
			return true;
	return false;
}

/* For a parameter pack libiberty searches the whole tree of a name and prints nothing meanwhile, so
 * collect() cannot stop it. */
static bool has_endless_pack(const char *name, int options)
{
	if (!strstr(name, "Dp") && !strstr(name, "sp") && !strstr(name, "sZ"))
		return false;

	OP_AUTO(op_freep) void *memory = NULL;
	const struct demangle_component *root =
		cplus_demangle_v3_components(name, options, &memory);
	/* All parts are in one array, of two for each byte of the name. */
	size_t size = 2 * strlen(name) * sizeof(*root);
	OP_ARRAY(const struct demangle_component *) queue = { 0 };
	bool is_endless = root && !op_array_push(&queue, root);

	for (size_t i = 0; i < queue.count && !is_endless; i++) {
		const struct demangle_component *part = queue.items[i];

		if ((uintptr_t)part - (uintptr_t)memory < size && !is_leaf(part))
			is_endless = queue.count > LONGEST_TEXT ||
				     !op_array_push(&queue, part->u.s_binary.left) ||
				     !op_array_push(&queue, part->u.s_binary.right);
	}
	op_array_free(&queue);
	return is_endless;
}

enum form { FULL, SHORT, BRIEF };

static char *demangle(const char *name, enum form form)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	size_t length = name[0] == '_' ? strcspn(name, "@") : 0;
	OP_AUTO(op_freep)
	char *bare = length && length <= LONGEST_NAME ? strndup(name, length) : NULL;
	/* Without the second, libiberty refuses C++ names of more than 1,024 bytes. */
	int options = DMGL_ANSI | DMGL_NO_RECURSE_LIMIT | (form == BRIEF ? 0 : DMGL_PARAMS);

	if (!bare)
		return op_demangle_java(name, form == BRIEF);

	/* Rust first, since its older names are valid C++ too. */
	bool is_rust = run(rust_demangle_callback, bare, 0, &text);

	if (!is_rust && (has_endless_pack(bare, options) ||
			 !run(cplus_demangle_v3_callback, bare, options, &text)))
		return NULL;
	op_buffer_add(&text, "", 1);
	if (text.failed)
		return NULL;
	if (!is_rust && form != FULL)
		op_shorten(text.data, form == BRIEF);
	text.size = strlen(text.data);
	if (!is_rust && form == BRIEF)
		op_buffer_printf(&text, "%s", strchrnul(bare, '.'));
	op_buffer_add_string(&text, name + length);
	return text.failed ? NULL : OP_TAKE(text.data);
}

char *op_demangle(const char *name)
{
	return demangle(name, FULL);
}

char *op_demangle_short(const char *name)
{
	return demangle(name, SHORT);
}

char *op_demangle_brief(const char *name)
{
	return demangle(name, BRIEF);
}
