#include "libop/symbols/demangle_java.h"

#include <string.h>

#include "libop/base/buffer.h"
#include "libop/base/cleanup.h"

static const char *const primitives[128] = {
	['B'] = "byte", ['C'] = "char",	 ['D'] = "double", ['F'] = "float",   ['I'] = "int",
	['J'] = "long", ['S'] = "short", ['V'] = "void",   ['Z'] = "boolean",
};

/* Add the type that @descriptor starts with. Returns what follows it, or NULL if there is none. */
static const char *add_type(struct op_buffer *text, const char *descriptor)
{
	size_t dimensions = strspn(descriptor, "[");
	const char *next = descriptor + dimensions;
	unsigned char kind = (unsigned char)*next++;

	if (kind == 'L') {
		const char *end = next + strcspn(next, ";()");

		if (*end != ';' || end == next)
			return NULL;
		for (; next < end; next++)
			op_buffer_add(text, *next == '/' ? "." : next, 1);
		next++;
	} else if (kind < OP_COUNT_OF(primitives) && primitives[kind]) {
		op_buffer_printf(text, "%s", primitives[kind]);
	} else {
		return NULL;
	}
	while (dimensions--)
		op_buffer_printf(text, "[]");
	return next;
}

char *op_demangle_java(const char *name, bool is_brief)
{
	OP_AUTO(op_buffer_free) struct op_buffer method = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	const char *own = *name == 'L' ? add_type(&method, name) : NULL;
	const char *next = own ? strchr(own, '(') : NULL;

	if (!next || next == own)
		return NULL;
	op_buffer_printf(&method, ".%.*s", (int)(next - own), own);

	size_t brief_size = method.size;

	op_buffer_printf(&method, "(");
	for (next++; next && *next != ')';) {
		next = add_type(&method, next);
		if (next && *next != ')')
			op_buffer_printf(&method, ", ");
	}
	next = next ? add_type(&text, next + 1) : NULL;
	if (!next || *next || method.failed)
		return NULL;
	if (is_brief)
		return strndup(method.data, brief_size);
	op_buffer_printf(&text, " %s)", op_buffer_text(&method));
	return text.failed ? NULL : strdup(op_buffer_text(&text));
}
