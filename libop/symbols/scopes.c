#include "libop/symbols/scopes.h"

#include <dwarf.h>
#include <errno.h>

#include "libop/base/cleanup.h"

/* Entries may share a list of ranges, so the size of a file does not bound their number. */
enum { DEEPEST = 512, MOST_RANGES = 1 << 23 };

struct level {
	Dwarf_Die die;
	/* The innermost scope around the entries of this level, counted from 1. */
	size_t scope;
};

struct walk {
	struct op_scopes *scopes;
	const struct op_scopes_code *code;
	size_t ranges_seen;
	struct level levels[DEEPEST];
};

void op_scopes_free(struct op_scopes *scopes)
{
	op_array_free(&scopes->list);
	op_array_free(&scopes->ranges);
	op_spans_free(&scopes->functions);
}

static bool is_discarded(const struct op_scopes_code *code, uint64_t start, uint64_t end)
{
	if (start >= code->suspect_end)
		return false;

	struct op_span real = op_extents_before(code->extents, end - 1);

	return real.start + real.size > start && (real.start != start || real.size != end - start);
}

static int add_range(void *context, uint64_t start, uint64_t end)
{
	struct walk *walk = context;
	struct op_scopes *scopes = walk->scopes;
	struct op_scope *scope = &scopes->list.items[scopes->list.count - 1];

	if (++walk->ranges_seen > MOST_RANGES)
		return -E2BIG;
	/* Linkers leave what they discard at address 0, 1 or -1. */
	if (start >= end || start <= 1 || !op_object_code_at(walk->code->object, start))
		return 0;
	if (scope->tag == DW_TAG_subprogram)
		return is_discarded(walk->code, start, end)
			       ? 0
			       : op_spans_add(&scopes->functions, start, end - start,
					      scopes->list.count - 1);
	scope->range_count++;
	return op_array_push(&scopes->ranges, (struct op_scope_range){ start, end }) ? 0 : -ENOMEM;
}

static bool is_code(int tag)
{
	return tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
}

static bool is_scope(int tag)
{
	return is_code(tag) || tag == DW_TAG_namespace || tag == DW_TAG_class_type ||
	       tag == DW_TAG_structure_type || tag == DW_TAG_union_type || tag == DW_TAG_module;
}

/* Rust puts methods into enumerations. */
static bool may_hold_scopes(int tag)
{
	return is_scope(tag) || tag == DW_TAG_lexical_block || tag == DW_TAG_try_block ||
	       tag == DW_TAG_catch_block || tag == DW_TAG_enumeration_type;
}

static int add_scope(struct walk *walk, struct level *level, int tag)
{
	struct op_scopes *scopes = walk->scopes;
	struct op_scope scope = {
		.die = level->die,
		.tag = tag,
		.outer = level->scope ? (uint32_t)(scopes->list.count + 1 - level->scope) : 0,
		.first_range = (uint32_t)scopes->ranges.count,
	};

	if (!op_array_push(&scopes->list, scope))
		return -ENOMEM;
	return is_code(tag) ? op_each_range(walk->code->split, &level->die, add_range, walk) : 0;
}

static int walk_unit(struct walk *walk, Dwarf_Die *root)
{
	struct level *level = walk->levels;
	const void *last = root->addr;

	if (dwarf_child(root, &level->die))
		return 0;
	/* A damaged link to a sibling could lead through the same entries again and again. */
	while (level->die.addr > last) {
		int tag = dwarf_tag(&level->die);
		int err = is_scope(tag) ? add_scope(walk, level, tag) : 0;

		if (err)
			return err;
		last = level->die.addr;
		if (may_hold_scopes(tag) && level + 1 < walk->levels + DEEPEST &&
		    !dwarf_child(&level->die, &level[1].die)) {
			level[1].scope = is_scope(tag) ? walk->scopes->list.count : level->scope;
			level++;
			continue;
		}
		for (; dwarf_siblingof(&level->die, &level->die); level--)
			if (level == walk->levels)
				return 0;
	}
	return 0;
}

int op_scopes_read(struct op_scopes *scopes, Dwarf_Die *root, const struct op_scopes_code *code)
{
	struct walk walk = { .scopes = scopes, .code = code };
	int err = walk_unit(&walk, root);

	if (!err)
		err = op_spans_finish(&scopes->functions, NULL, NULL);
	if (err) {
		op_scopes_free(scopes);
		return err == -ENOMEM ? err : 0;
	}
	for (size_t i = scopes->list.count; i--;) {
		struct op_scope *scope = &scopes->list.items[i];

		if (scope->outer)
			op_scope_outer(scope)->inner += scope->inner + 1;
	}
	return 0;
}

static bool covers(const struct op_scopes *scopes, const struct op_scope *scope, uint64_t address)
{
	for (size_t i = scope->first_range; i < scope->first_range + scope->range_count; i++)
		if (address >= scopes->ranges.items[i].start &&
		    address < scopes->ranges.items[i].end)
			return true;
	return false;
}

struct op_scope *op_scopes_at(const struct op_scopes *scopes, uint64_t address)
{
	const struct op_span *function = op_spans_find(&scopes->functions, address);

	if (!function)
		return NULL;

	struct op_scope *found = &scopes->list.items[function->value];

	for (struct op_scope *scope = found + 1; scope <= found + found->inner; scope++) {
		if (covers(scopes, scope, address))
			found = scope;
		else
			scope += scope->inner;
	}
	return found;
}

static int by_place(const void *die, const void *scope)
{
	return OP_COMPARE(((const Dwarf_Die *)die)->addr,
			  ((const struct op_scope *)scope)->die.addr);
}

struct op_scope *op_scopes_get(const struct op_scopes *scopes, const Dwarf_Die *die)
{
	return scopes->list.count ? bsearch(die, scopes->list.items, scopes->list.count,
					    sizeof(struct op_scope), by_place)
				  : NULL;
}
