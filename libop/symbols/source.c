#include "libop/symbols/source.h"

#include <dwarf.h>

#include "libop/base/buffer.h"
#include "libop/base/cleanup.h"
#include "libop/base/map.h"
#include "libop/base/pool.h"
#include "libop/symbols/debug_file.h"
#include "libop/symbols/lines.h"
#include "libop/symbols/scopes.h"
#include "libop/symbols/unpack.h"

enum {
	MOST_REFERENCES = 8,
	MOST_QUALIFIERS = 32,
	MOST_SHARING = 16,
	LARGEST_PADDING = 64,
	MOST_RANGES = 1 << 24
};

struct unit {
	Dwarf_Die root;
	/* Whether the linker discarded some of its code, and at most how much it had in all. */
	bool has_lost_code;
	uint64_t size;
	bool has_lines;
	struct op_lines lines;
	struct op_split *split;
	/* One of the source's, or NULL until they are needed. */
	struct op_scopes *scopes;
};

struct op_source {
	const struct op_object *object;
	const struct op_binary_origin *origin;
	struct op_view view;
	struct op_object shared_file;
	struct op_view shared;
	struct op_package package;
	struct op_extents extents;
	bool has_missed_split;
	OP_ARRAY(struct unit) units;
	struct op_spans unit_spans;
	size_t ranges_seen;
	uint64_t line_bytes_seen;
	/* By Dwarf_CU, also for units that only declare functions. */
	struct op_map scopes;
	struct op_pool names;
};

bool op_source_is_in(const struct op_object *object)
{
	return op_debug_section(object, "info", "");
}

void op_source_close(struct op_source *source)
{
	struct op_scopes *scopes;

	if (!source)
		return;
	for (size_t at = 0; (scopes = op_map_next(&source->scopes, &at)); free(scopes))
		op_scopes_free(scopes);
	OP_FOR_EACH (unit, &source->units) {
		op_lines_free(&unit->lines);
		op_split_close(unit->split);
	}
	op_map_free(&source->scopes);
	op_array_free(&source->units);
	op_spans_free(&source->unit_spans);
	op_pool_free(&source->names);
	op_extents_free(&source->extents);
	op_package_close(&source->package);
	op_view_close(&source->view);
	op_view_close(&source->shared);
	op_object_close(&source->shared_file);
	free(source);
}

OP_DEFINE_CLEANUP(struct op_source, op_source_close)

static int add_unit_range(void *context, uint64_t start, uint64_t end)
{
	struct op_source *source = context;
	struct unit *unit = &source->units.items[source->units.count - 1];

	if (++source->ranges_seen > MOST_RANGES)
		return -E2BIG;
	unit->has_lost_code |= !start;
	unit->size += start < end ? end - start + LARGEST_PADDING : 0;
	if (start >= end || start <= 1 || !op_object_code_at(source->object, start))
		return 0;
	return op_spans_add(&source->unit_spans, start, end - start, source->units.count - 1);
}

/* Not from .debug_aranges, which some compilers leave out, also for a part of a program. */
static int index_units(struct op_source *source)
{
	Dwarf_Die root;
	uint8_t type;

	for (Dwarf_CU *unit = NULL;
	     !dwarf_get_units(source->view.dwarf, unit, &unit, NULL, &type, &root, NULL);) {
		size_t before = source->unit_spans.list.count;

		if (type != DW_UT_compile && type != DW_UT_skeleton)
			continue;
		if (!op_array_push(&source->units, (struct unit){ .root = root }) ||
		    op_each_range(NULL, &root, add_unit_range, source) == -ENOMEM)
			return -ENOMEM;
		if (source->unit_spans.list.count == before)
			source->units.count--;
	}
	return op_spans_finish(&source->unit_spans, NULL, NULL);
}

int op_source_open(const struct op_object *object, struct op_object *debug,
		   const struct op_binary_origin *origin, struct op_source **ret)
{
	OP_AUTO(op_source_closep) struct op_source *source = calloc(1, sizeof(*source));

	if (!source || op_view_load(&source->view, debug, false) ||
	    op_view_open(&source->view, false))
		return -ENOMEM;
	source->object = object;
	source->origin = origin;
	source->package = (struct op_package){ .origin = origin, .main = &source->view };
	if (source->view.dwarf && op_debug_file_shared(debug, origin, &source->shared_file)) {
		if (op_view_load(&source->shared, &source->shared_file, false))
			return -ENOMEM;
		/* libdw refuses a file that has nothing but strings. */
		if (!source->shared.sections[OP_DWARF_LINE].left)
			source->shared.sections[OP_DWARF_LINE] = op_cursor_over("", 1);
		if (op_view_open(&source->shared, false))
			return -ENOMEM;
		dwarf_setalt(source->view.dwarf, source->shared.dwarf);
	}
	if (index_units(source) || op_extents_init(&source->extents, object))
		return -ENOMEM;
	*ret = OP_TAKE(source);
	return 0;
}

/* The unit at @address with its lines, or NULL. */
static int find_unit(struct op_source *source, uint64_t address, struct unit **ret)
{
	const struct op_span *span = op_spans_find(&source->unit_spans, address);
	struct unit *unit = span ? &source->units.items[span->value] : NULL;

	*ret = unit;
	/* In a hostile file, every unit has the same huge table. */
	if (!unit || unit->has_lines ||
	    source->line_bytes_seen / MOST_SHARING > source->view.sections[OP_DWARF_LINE].left)
		return 0;

	int err = op_lines_read(&unit->lines, &source->view,
				op_die_number(&unit->root, DW_AT_stmt_list, UINT64_MAX),
				op_die_string(&unit->root, DW_AT_comp_dir), source->object);

	unit->has_lines = !err;
	source->line_bytes_seen += unit->lines.stored_size;
	return err;
}

int op_source_line(struct op_source *source, uint64_t address, struct op_source_frame *frame)
{
	struct unit *unit;
	int err = find_unit(source, address, &unit);

	return err || !unit ? err : op_lines_find(&unit->lines, address, frame);
}

static int by_root(const void *root, const void *unit)
{
	return OP_COMPARE(((const Dwarf_Die *)root)->addr, ((const struct unit *)unit)->root.addr);
}

/* The scopes of the unit that @die is in, which is @unit unless that is NULL. Returns NULL if
 * memory is short. */
static struct op_scopes *scopes_around(struct op_source *source, Dwarf_Die *die,
				       const struct unit *unit)
{
	struct op_scopes_code code = { .object = source->object, .extents = &source->extents };
	struct op_scopes *scopes = op_map_get(&source->scopes, (uintptr_t)die->cu);
	Dwarf_Die root;

	if (scopes || !(scopes = calloc(1, sizeof(*scopes))))
		return scopes;

	bool has_root = dwarf_diecu(die, &root, NULL, NULL);

	if (has_root && !unit)
		unit = bsearch(&root, source->units.items, source->units.count, sizeof(*unit),
			       by_root);
	if (unit) {
		code.split = unit->split;
		code.suspect_end = unit->has_lost_code ? unit->size : 0;
	}
	if ((has_root && op_scopes_read(scopes, &root, &code)) ||
	    op_map_put(&source->scopes, (uintptr_t)die->cu, scopes)) {
		op_scopes_free(scopes);
		free(scopes);
		return NULL;
	}
	return scopes;
}

static int load_scopes(struct op_source *source, struct unit *unit)
{
	if (unit->scopes)
		return 0;

	const char *split_name = unit->split ? NULL : op_split_name(&unit->root);
	int err = split_name ? op_split_open(&source->package, &unit->root, &unit->split) : 0;

	if (err == -ENOMEM)
		return err;
	if (err && !source->has_missed_split) {
		source->has_missed_split = true;
		op_warn(&source->origin->warner,
			"%s: inlined calls are left out, since %s is missing or another build's",
			source->origin->path, split_name);
	}
	unit->scopes = scopes_around(source, unit->split ? &unit->split->root : &unit->root, unit);
	return unit->scopes ? 0 : -ENOMEM;
}

/* Follow @die to its declaration. Returns the first name on the way, or NULL. */
static const char *follow(Dwarf_Die *die, const char **linkage_name)
{
	const char *name = NULL;

	*linkage_name = NULL;
	for (int i = 0; i < MOST_REFERENCES; i++) {
		Dwarf_Attribute reference;
		Dwarf_Die next;

		if (!name)
			name = op_die_string(die, DW_AT_name);
		if (!*linkage_name)
			*linkage_name = op_die_string(die, DW_AT_linkage_name);
		if (!*linkage_name)
			*linkage_name = op_die_string(die, DW_AT_MIPS_linkage_name);
		if ((!dwarf_attr(die, DW_AT_abstract_origin, &reference) &&
		     !dwarf_attr(die, DW_AT_specification, &reference)) ||
		    !dwarf_formref_die(&reference, &next))
			break;
		*die = next;
	}
	return name;
}

static bool has_namespaces(Dwarf_Die *die)
{
	Dwarf_Die root;

	if (!dwarf_diecu(die, &root, NULL, NULL))
		return false;

	uint64_t language = op_die_number(&root, DW_AT_language, 0);

	return language != DW_LANG_C89 && language != DW_LANG_C && language != DW_LANG_C99 &&
	       language != DW_LANG_C11 && language != DW_LANG_Go;
}

/* @name, after those of the scopes around its declaration @die. NULL if memory is short. */
static const char *qualify(struct op_source *source, Dwarf_Die die, const char *name)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	const char *qualifiers[MOST_QUALIFIERS];
	size_t count = 0;

	while (count < MOST_QUALIFIERS) {
		const struct op_scopes *scopes = scopes_around(source, &die, NULL);
		const char *ignored;

		if (!scopes)
			return NULL;

		struct op_scope *scope = op_scopes_get(scopes, &die);

		if (!scope || !(scope = op_scope_outer(scope)))
			break;
		die = scope->die;

		const char *qualifier = follow(&die, &ignored);

		if (!qualifier)
			qualifier = scope->tag == DW_TAG_namespace ? "(anonymous namespace)"
								   : "{unnamed type}";
		qualifiers[count++] = qualifier;
	}
	if (!count)
		return name;
	while (count--)
		op_buffer_printf(&text, "%s::", qualifiers[count]);
	op_buffer_add_string(&text, name);
	return text.failed ? NULL : op_pool_intern(&source->names, text.data);
}

static int name_scope(struct op_source *source, struct op_scope *scope)
{
	if (scope->name)
		return 0;

	Dwarf_Die die = scope->die;
	const char *name = follow(&die, &scope->name);

	if (scope->name || !name)
		return 0;
	scope->name = has_namespaces(&die) ? qualify(source, die, name) : name;
	return scope->name ? 0 : -ENOMEM;
}

int op_source_calls(struct op_source *source, uint64_t address, op_source_frames *frames)
{
	struct op_source_frame frame = { 0 };
	struct unit *unit;
	int err = find_unit(source, address, &unit);

	if (err || !unit)
		return err;
	if (op_lines_find(&unit->lines, address, &frame) || load_scopes(source, unit))
		return -ENOMEM;

	struct op_scope *scope = op_scopes_at(unit->scopes, address);

	if (!scope)
		return !frame.file || op_array_push(frames, frame) ? 0 : -ENOMEM;
	for (;; scope = op_scope_outer(scope)) {
		if (name_scope(source, scope))
			return -ENOMEM;
		frame.function = scope->name;
		if (!op_array_push(frames, frame))
			return -ENOMEM;
		if (scope->tag == DW_TAG_subprogram)
			return 0;
		if (op_lines_file(&unit->lines,
				  op_die_number(&scope->die, DW_AT_call_file, UINT64_MAX),
				  &frame.file))
			return -ENOMEM;
		frame.line =
			frame.file ? (uint32_t)op_die_number(&scope->die, DW_AT_call_line, 0) : 0;
	}
}
