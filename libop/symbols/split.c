#include "libop/symbols/split.h"

#include <dwarf.h>
#include <inttypes.h>

#include "libop/base/buffer.h"
#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "libop/symbols/debug_file.h"
#include "libop/symbols/unpack.h"

/* The columns of a package's index. In version 2, the last is for something else. */
enum { COLUMN_INFO = 1, COLUMN_ABBREV = 3, COLUMN_STR_OFFSETS = 6, COLUMN_RNGLISTS = 8 };

/* Any number of units may name one file that unpacks to much. */
#define MOST_UNPACKED (UINT64_C(2) << 30)

void op_package_close(struct op_package *package)
{
	op_view_close(&package->view);
	op_object_close(&package->file);
}

static void forget_unit(struct op_split *split)
{
	op_view_close(&split->view);
	op_object_close(&split->file);
}

void op_split_close(struct op_split *split)
{
	if (split)
		forget_unit(split);
	free(split);
}

OP_DEFINE_CLEANUP(struct op_split, op_split_close)

const char *op_split_name(Dwarf_Die *root)
{
	const char *name = op_die_string(root, DW_AT_dwo_name);

	return name ? name : op_die_string(root, DW_AT_GNU_dwo_name);
}

static uint64_t id_of(Dwarf_Die *root)
{
	uint64_t id = 0;

	dwarf_cu_info(root->cu, NULL, NULL, NULL, NULL, &id, NULL, NULL);
	return op_die_number(root, DW_AT_GNU_dwo_id, id);
}

static int find_unit(struct op_split *split, uint64_t id)
{
	if (op_view_open(&split->view, true))
		return -ENOMEM;
	for (Dwarf_CU *unit = NULL;
	     !dwarf_get_units(split->view.dwarf, unit, &unit, NULL, NULL, &split->root, NULL);)
		if (split->root.addr && dwarf_tag(&split->root) == DW_TAG_compile_unit &&
		    id_of(&split->root) == id)
			return 0;
	return -ENOENT;
}

static int load_package(struct op_package *package)
{
	const struct op_search *search = &package->origin->search;
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };

	if (package->is_tried)
		return 0;
	package->is_tried = true;
	op_buffer_printf(&path, "%s.dwp", package->origin->path);
	if (op_object_open_path(&package->file, op_buffer_text(&path)))
		return 0;
	if (search->found) {
		path.size = 0;
		op_buffer_printf(&path, "%s.dwp", search->home);
		op_debug_file_tell(search, &package->file, op_buffer_text(&path), NULL);
	}
	if (op_view_load(&package->view, &package->file, true))
		return -ENOMEM;
	return op_unpack_section(&package->file, op_debug_section(&package->file, "cu_index", ""),
				 &package->index);
}

/* The row of @id, counted from 1, in the hash table at @index; 0 if it has none. */
static uint64_t take_row(struct op_cursor *index, uint64_t id)
{
	uint64_t slots = op_cursor_u32(index);
	struct op_cursor ids = op_field_bytes(index, slots * 8);
	struct op_cursor rows = op_field_bytes(index, slots * 4);

	for (uint64_t tries = 0, at = id; tries < slots; tries++, at += id >> 32 | 1) {
		uint64_t row = op_field_at(rows, at % slots * 4, 4);

		if (!row || op_field_at(ids, at % slots * 8, 8) == id)
			return row;
	}
	return 0;
}

/* Cut out of the package, a unit's parts of the sections are a .dwo file again. */
static int open_in_package(struct op_package *package, uint64_t id, struct op_split *split)
{
	static const struct {
		uint32_t column;
		enum op_dwarf_section section;
	} parts[] = { { COLUMN_INFO, OP_DWARF_INFO },
		      { COLUMN_ABBREV, OP_DWARF_ABBREV },
		      { COLUMN_STR_OFFSETS, OP_DWARF_STR_OFFSETS },
		      { COLUMN_RNGLISTS, OP_DWARF_RNGLISTS } };

	if (load_package(package))
		return -ENOMEM;

	struct op_cursor index = op_bytes_from(package->index, 4);
	uint64_t columns = op_cursor_u32(&index);
	uint64_t units = op_cursor_u32(&index);
	uint64_t row = take_row(&index, id);

	if (!row || row > units || columns > 16)
		return -ENOENT;
	split->view.sections[OP_DWARF_STR] = package->view.sections[OP_DWARF_STR];
	/* A row of headings, then one of offsets for each unit, then one of sizes for each. */
	for (uint64_t column = 0; column < columns; column++)
		for (size_t i = 0; i < OP_COUNT_OF(parts); i++)
			if (op_field_at(index, column * 4, 4) == parts[i].column)
				split->view.sections[parts[i].section] = op_bytes_slice(
					package->view.sections[parts[i].section],
					op_field_at(index, (row * columns + column) * 4, 4),
					op_field_at(index, ((units + row) * columns + column) * 4,
						    4));
	return find_unit(split, id);
}

/* @name counts from the first @length bytes of @directory. */
static int open_dwo(struct op_package *package, const char *directory, size_t length,
		    const char *name, uint64_t id, struct op_split *split)
{
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };

	forget_unit(split);
	if (*name != '/' && length)
		op_buffer_printf(&path, "%.*s/", (int)length, directory);
	op_buffer_printf(&path, "%s", name);
	if (package->unpacked > MOST_UNPACKED ||
	    op_object_open_path(&split->file, op_buffer_text(&path)))
		return -ENOENT;
	if (op_view_load(&split->view, &split->file, true))
		return -ENOMEM;
	for (size_t i = 0; split->file.blocks.count && i < OP_DWARF_SECTIONS; i++)
		package->unpacked += split->view.sections[i].left;
	return find_unit(split, id);
}

static size_t directory_length(const char *path)
{
	const char *slash = strrchr(path, '/');

	return slash ? (size_t)(slash - path) : 0;
}

/* Where an archive has a unit of @binary, since builds reuse a name and may spell it in any way. */
static const char *path_by_id(const char *binary, uint64_t id, struct op_buffer *path)
{
	path->size = 0;
	op_buffer_printf(path, "%.*s/.debug/%016" PRIx64 ".dwo", (int)directory_length(binary),
			 binary, id);
	return op_buffer_text(path);
}

static int find_dwo(struct op_package *package, Dwarf_Die *skeleton, struct op_split *split)
{
	const struct op_binary_origin *origin = package->origin;
	const char *name = op_split_name(skeleton);
	const char *directory = op_die_string(skeleton, DW_AT_comp_dir);
	size_t beside = directory_length(origin->path);
	uint64_t id = id_of(skeleton);
	OP_AUTO(op_buffer_free) struct op_buffer by_id = { 0 };
	int err = open_dwo(package, NULL, 0, path_by_id(origin->path, id, &by_id), id, split);

	if (err == -ENOENT)
		err = open_dwo(package, directory, directory ? strlen(directory) : 0, name, id,
			       split);
	if (err == -ENOENT)
		err = open_dwo(package, origin->path, beside, name, id, split);
	if (err == -ENOENT)
		err = open_dwo(package, origin->path, beside, op_base_name(name), id, split);
	if (!err && origin->search.found)
		op_debug_file_tell(&origin->search, &split->file,
				   path_by_id(origin->search.home, id, &by_id), NULL);
	return err;
}

/* dwarf_formudata() would hold an offset against the section that libdw expects it in. */
static uint64_t raw_number(const struct op_split *split, const Dwarf_Attribute *attribute,
			   struct op_cursor section)
{
	struct op_cursor value = op_bytes_from(section, (uint64_t)(attribute->valp - section.next));

	switch (attribute->form) {
	case DW_FORM_sec_offset:
		return op_field(&value, split->offset_size);
	case DW_FORM_addrx1:
	case DW_FORM_addrx2:
	case DW_FORM_addrx3:
	case DW_FORM_addrx4:
		return op_field(&value, attribute->form - DW_FORM_addrx1 + 1);
	case DW_FORM_addrx:
	case DW_FORM_GNU_addr_index:
	case DW_FORM_rnglistx:
		return op_field_uleb(&value);
	default:
		return UINT32_MAX;
	}
}

static void read_skeleton(struct op_split *split, const struct op_view *main, Dwarf_Die *skeleton)
{
	struct op_cursor info = main->sections[OP_DWARF_INFO];
	Dwarf_Attribute base;

	dwarf_cu_info(skeleton->cu, &split->version, NULL, NULL, NULL, NULL, &split->address_size,
		      &split->offset_size);
	if (dwarf_attr(skeleton, DW_AT_addr_base, &base) ||
	    dwarf_attr(skeleton, DW_AT_GNU_addr_base, &base))
		split->addresses = op_bytes_from(main->sections[OP_DWARF_ADDR],
						 raw_number(split, &base, info));
	split->old_ranges = main->sections[OP_DWARF_RANGES];
	if (dwarf_attr(skeleton, DW_AT_GNU_ranges_base, &base))
		split->old_ranges =
			op_bytes_from(split->old_ranges, raw_number(split, &base, info));
	dwarf_formaddr(dwarf_attr(skeleton, DW_AT_low_pc, &base), &split->base);
}

int op_split_open(struct op_package *package, Dwarf_Die *skeleton, struct op_split **ret)
{
	OP_AUTO(op_split_closep) struct op_split *split = calloc(1, sizeof(*split));
	uint64_t id = id_of(skeleton);

	if (!split)
		return -ENOMEM;
	if (!op_split_name(skeleton) || !id)
		return -ENOENT;
	read_skeleton(split, package->main, skeleton);

	int err = open_in_package(package, id, split);

	if (err == -ENOENT)
		err = find_dwo(package, skeleton, split);
	if (!err)
		*ret = OP_TAKE(split);
	return err;
}

/* libdw reads the addresses of a split unit only if it has opened the file itself. */
static uint64_t address_at(const struct op_split *split, uint64_t number)
{
	return op_field_at(split->addresses, number * split->address_size, split->address_size);
}

static int each_old_range(const struct op_split *split, struct op_cursor list, op_range_fn *take,
			  void *context)
{
	uint64_t new_base = split->address_size == 4 ? UINT32_MAX : UINT64_MAX;
	uint64_t base = split->base;
	int err = 0;

	while (!err) {
		uint64_t start = op_field(&list, split->address_size);
		uint64_t end = op_field(&list, split->address_size);

		if (list.failed || (!start && !end))
			break;
		if (start == new_base)
			base = end;
		else
			err = take(context, base + start, base + end);
	}
	return err;
}

static int each_listed_range(const struct op_split *split, struct op_cursor list, op_range_fn *take,
			     void *context)
{
	uint64_t base = split->base;
	int err = 0;

	while (!err) {
		uint64_t kind = op_field(&list, 1);
		uint64_t first = op_field_uleb(&list);

		if (kind == DW_RLE_base_addressx) {
			base = address_at(split, first);
			continue;
		}

		uint64_t second = op_field_uleb(&list);

		if (kind == DW_RLE_offset_pair && !list.failed)
			err = take(context, base + first, base + second);
		else if (kind == DW_RLE_startx_endx && !list.failed)
			err = take(context, address_at(split, first), address_at(split, second));
		else if (kind == DW_RLE_startx_length && !list.failed)
			err = take(context, address_at(split, first),
				   address_at(split, first) + second);
		else
			break;
	}
	return err;
}

static int each_split_range(const struct op_split *split, Dwarf_Die *die, op_range_fn *take,
			    void *context)
{
	struct op_cursor info = split->view.sections[OP_DWARF_INFO];
	struct op_cursor lists = split->view.sections[OP_DWARF_RNGLISTS];
	Dwarf_Attribute attribute;

	if (!dwarf_attr(die, DW_AT_ranges, &attribute)) {
		if (!dwarf_attr(die, DW_AT_low_pc, &attribute))
			return 0;

		uint64_t start = address_at(split, raw_number(split, &attribute, info));

		return take(context, start, start + op_die_number(die, DW_AT_high_pc, 0));
	}

	uint64_t at = raw_number(split, &attribute, info);

	if (split->version < 5)
		return each_old_range(split, op_bytes_from(split->old_ranges, at), take, context);
	if (attribute.form == DW_FORM_rnglistx) {
		/* The table of offsets follows the header. */
		lists = op_bytes_from(lists, split->offset_size == 8 ? 20 : 12);
		at = op_field_at(lists, at * split->offset_size, split->offset_size);
	}
	return each_listed_range(split, op_bytes_from(lists, at), take, context);
}

int op_each_range(const struct op_split *split, Dwarf_Die *die, op_range_fn *take, void *context)
{
	Dwarf_Addr base;
	Dwarf_Addr start;
	Dwarf_Addr end;
	int err = 0;

	if (split)
		return each_split_range(split, die, take, context);
	for (ptrdiff_t at = 0; !err && (at = dwarf_ranges(die, at, &base, &start, &end)) > 0;)
		err = take(context, start, end);
	return err;
}
