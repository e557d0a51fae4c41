#include "libop/symbols/binary.h"

#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/symbols/debug_file.h"
#include "libop/symbols/functions.h"
#include "libop/symbols/outline.h"
#include "libop/symbols/source.h"
#include "libop/symbols/unpack.h"

/* The smallest page size. An embedded file can be mapped only if it starts at a multiple. */
enum { PAGE = 4096, MOST_PARTS = 1024 };

/* One ELF file within the binary. */
struct part {
	uint64_t offset;
	struct op_object object;
	struct op_object debug;
	struct op_object mini_debug;
	/* It is an outline, of a file that had its own symbols. */
	bool had_symbols;
	bool has_searched;
	bool has_fetched;
	bool has_functions;
	bool has_source;
	bool has_go;
	struct op_go go;
	struct op_functions functions;
	/* Loaded once is_of_data is set. */
	struct op_symbols variables;
	/* NULL without DWARF. */
	struct op_source *source;
};

struct op_binary {
	struct op_binary_origin origin;
	/* The whole file, unless it is a debug file, which its only part owns. */
	struct op_cursor bytes;
	/* The bytes are borrowed, and there are no debug files. */
	bool is_alone;
	/* Every ELF file that starts before this offset is among the parts. */
	uint64_t scanned;
	OP_ARRAY(struct part *) parts;
};

struct place {
	struct part *part;
	const struct op_section *code;
	uint64_t address;
};

static void part_free(struct part *part)
{
	if (!part)
		return;
	op_source_close(part->source);
	op_functions_free(&part->functions);
	op_symbols_free(&part->variables);
	op_object_close(&part->mini_debug);
	op_object_close(&part->debug);
	op_object_close(&part->object);
	free(part);
}

void op_binary_close(struct op_binary *binary)
{
	if (!binary)
		return;
	OP_FOR_EACH (part, &binary->parts)
		part_free(*part);
	op_array_free(&binary->parts);
	if (!binary->is_alone)
		op_unmap_whole_file(&binary->bytes);
	free((char *)binary->origin.path);
	free(binary);
}

OP_DEFINE_CLEANUP(struct op_binary, op_binary_close)

static void stay_quiet(void *context, const char *message)
{
	(void)context;
	(void)message;
}

static struct op_warner or_quiet(struct op_warner warner)
{
	return warner.warn ? warner : (struct op_warner){ .warn = stay_quiet };
}

/* Takes @object, whatever the result. */
static int add_part(struct op_binary *binary, uint64_t offset, struct op_object *object)
{
	struct part *part = calloc(1, sizeof(*part));

	if (!part || !op_array_push(&binary->parts, part)) {
		free(part);
		op_object_close(object);
		return -ENOMEM;
	}
	part->offset = offset;
	part->object = *object;
	return 0;
}

/* Add the next ELF file that starts at or before @limit. Returns -ENOEXEC if there is none. */
static int scan(struct op_binary *binary, uint64_t limit)
{
	while (binary->scanned <= limit && binary->scanned < binary->bytes.left &&
	       binary->parts.count < MOST_PARTS) {
		struct op_object object = { 0 };
		uint64_t offset = binary->scanned;
		int err = op_object_open(&object, op_bytes_from(binary->bytes, offset));

		binary->scanned += PAGE;
		if (err != -ENOEXEC)
			return err ? err : add_part(binary, offset, &object);
	}
	return -ENOEXEC;
}

static struct op_binary *new_binary(const struct op_binary_origin *origin)
{
	OP_AUTO(op_binary_closep) struct op_binary *binary = calloc(1, sizeof(*binary));

	if (!binary || !(binary->origin.path = strdup(origin->path ? origin->path : "")))
		return NULL;
	binary->origin.warner = or_quiet(origin->warner);
	binary->origin.search = origin->search;
	return OP_TAKE(binary);
}

int op_binary_open(int fd, const struct op_binary_origin *origin, struct op_binary **ret)
{
	OP_AUTO(op_binary_closep) struct op_binary *binary = new_binary(origin);
	int err = binary ? op_map_whole_file(fd, &binary->bytes) : -ENOMEM;

	if (!err)
		err = scan(binary, UINT64_MAX);
	if (!err)
		*ret = OP_TAKE(binary);
	return err;
}

int op_binary_open_alone(struct op_cursor bytes, bool is_vdso, struct op_binary **ret)
{
	struct op_binary_origin origin = { .path = is_vdso ? "[vdso]" : "" };
	OP_AUTO(op_binary_closep) struct op_binary *binary = new_binary(&origin);

	if (!binary)
		return -ENOMEM;
	binary->bytes = bytes;
	binary->is_alone = true;

	int err = scan(binary, UINT64_MAX);

	if (!err)
		*ret = OP_TAKE(binary);
	return err;
}

static bool has_symbols(const struct op_object *object)
{
	return op_symbol_table(object, SHT_SYMTAB).count;
}

void op_binary_scan(struct op_binary *binary, uint64_t offset)
{
	while (!scan(binary, offset))
		continue;
}

void op_binary_outline(struct op_binary *binary, size_t limit, struct op_buffer *out)
{
	size_t start = out->size;

	op_binary_scan(binary, UINT64_MAX);
	OP_FOR_EACH (part, &binary->parts) {
		const struct op_object *object = &(*part)->object;
		size_t before = out->size;

		op_outline_write(object,
				 (struct op_outline){ (*part)->offset, has_symbols(object) }, out);
		if (out->size - start > limit)
			out->size = before;
	}
}

int op_binary_open_outline(struct op_cursor outline, const struct op_binary_origin *origin,
			   struct op_binary **ret)
{
	OP_AUTO(op_binary_closep) struct op_binary *binary = new_binary(origin);

	if (!binary)
		return -ENOMEM;
	do {
		struct op_object object = { 0 };
		struct op_outline part;
		int err = op_outline_read(&outline, &object, &part);

		if (err || (err = add_part(binary, part.offset, &object)))
			return err;
		binary->parts.items[binary->parts.count - 1]->had_symbols = part.has_symbols;
	} while (outline.left && binary->parts.count < MOST_PARTS);
	*ret = OP_TAKE(binary);
	return 0;
}

int op_binary_open_by_build_id(const uint8_t *id, size_t size,
			       const struct op_binary_origin *origin, struct op_binary **ret)
{
	OP_AUTO(op_binary_closep) struct op_binary *binary = calloc(1, sizeof(*binary));
	struct op_object object = { 0 };

	if (!binary)
		return -ENOMEM;
	binary->origin.warner = or_quiet(origin->warner);
	binary->origin.search = origin->search;
	if (!op_debug_file_by_id(op_cursor_over(id, size), &binary->origin, &object))
		return -ENOENT;
	if (add_part(binary, 0, &object) ||
	    !(binary->origin.path = strdup(object.path ? object.path : "")))
		return -ENOMEM;
	binary->parts.items[0]->has_searched = true;
	binary->parts.items[0]->has_fetched = true;
	*ret = OP_TAKE(binary);
	return 0;
}

void op_binary_tell(const struct op_binary *binary)
{
	const struct op_search *search = &binary->origin.search;

	if (search->found)
		search->found(search->context, &(struct op_companion){ binary->origin.path,
								       binary->bytes,
								       { search->home } });
}

/* Returns -ENOENT or -ENOMEM. */
static int locate(struct op_binary *binary, uint64_t offset, struct place *ret)
{
	for (size_t i = 0;; i++) {
		int err = i < binary->parts.count ? 0 : scan(binary, offset);

		if (err)
			return err == -ENOMEM ? err : -ENOENT;

		struct part *part = binary->parts.items[i];

		OP_FOR_EACH (code, &part->object.code) {
			uint64_t into = offset - part->offset - code->offset;

			if (into < code->size) {
				*ret = (struct place){ part, code, code->address + into };
				return 0;
			}
		}
	}
}

/* Servers are asked only for what is needed and is not on this machine. */
static void find_debug_file(const struct op_binary *binary, struct part *part, bool is_needed)
{
	if (binary->is_alone)
		return;
	if (!part->has_searched)
		op_debug_file_find(&part->object, &binary->origin, &part->debug);
	part->has_searched = true;
	if (is_needed && !part->has_fetched && !op_object_is_open(&part->debug)) {
		op_debug_file_fetch(&part->object, &binary->origin, &part->debug);
		part->has_fetched = true;
	}
}

static const struct op_go *go_table(struct part *part)
{
	if (!part->has_go)
		part->go = op_go_find(&part->object);
	part->has_go = true;
	return &part->go;
}

static int load_functions(const struct op_binary *binary, struct part *part)
{
	struct op_symbols *symbols = &part->functions.symbols;
	const struct op_object *full = &part->object;

	if (part->has_functions)
		return 0;
	if (!has_symbols(full) || !op_source_is_in(full))
		find_debug_file(binary, part, !has_symbols(full) && !part->had_symbols);
	if (has_symbols(&part->debug))
		full = &part->debug;
	if (!has_symbols(full)) {
		op_object_close(&part->mini_debug);
		if (op_unpack_mini_debug(&part->object, &part->mini_debug))
			return -ENOMEM;
		if (op_debug_file_fits(&part->object, &part->mini_debug))
			full = &part->mini_debug;
	}
	part->functions.object = &part->object;
	part->functions.go = go_table(part);
	part->functions.is_vdso = !strncmp(binary->origin.path, "[vdso", 5);
	if (op_symbols_add(symbols, full, SHT_SYMTAB) ||
	    op_symbols_add(symbols, &part->object, SHT_DYNSYM) || op_symbols_finish(symbols)) {
		op_symbols_free(symbols);
		return -ENOMEM;
	}
	part->has_functions = true;
	return 0;
}

static int find_function(struct op_binary *binary, uint64_t offset, struct place *place,
			 struct op_function *ret)
{
	struct op_function function;
	int err = locate(binary, offset, place);

	if (!err)
		err = load_functions(binary, place->part);
	if (!err)
		err = op_functions_find(&place->part->functions, place->address, &function);
	if (err)
		return err;
	*ret = function;
	ret->offset = offset - (place->address - function.offset);
	return 0;
}

int op_binary_function(struct op_binary *binary, uint64_t offset, struct op_function *ret)
{
	struct place place;

	return find_function(binary, offset, &place, ret);
}

/* The next offset at which a section of code starts, or may: not all ELF files are known yet. */
static uint64_t next_code(const struct op_binary *binary, uint64_t offset)
{
	bool has_more = binary->scanned < binary->bytes.left && binary->parts.count < MOST_PARTS;
	uint64_t next = has_more && binary->scanned > offset ? binary->scanned : UINT64_MAX;

	OP_FOR_EACH (part, &binary->parts)
		OP_FOR_EACH (code, &(*part)->object.code)
			if ((*part)->offset + code->offset > offset)
				next = MIN(next, (*part)->offset + code->offset);
	return next;
}

/* As op_binary_run(), but the function may go on at *end. */
static int find_piece(struct op_binary *binary, uint64_t offset, struct op_function *ret,
		      uint64_t *end)
{
	struct place place = { 0 };
	int err = find_function(binary, offset, &place, ret);

	*end = next_code(binary, offset);
	if (err == -ENOMEM || !place.code)
		return err;

	uint64_t to_next = op_functions_next(&place.part->functions, place.address) - place.address;
	uint64_t length = err ? place.code->size - (place.address - place.code->address)
			      : ret->size - (offset - ret->offset);

	length = MIN(MIN(length, to_next), *end - offset);
	*end = offset + MAX(length, 1);
	return err;
}

static bool is_same_function(const struct op_function *a, const struct op_function *b)
{
	return a->offset == b->offset && a->size == b->size && a->name == b->name;
}

int op_binary_run(struct op_binary *binary, uint64_t offset, struct op_function *ret, uint64_t *end)
{
	int err = find_piece(binary, offset, ret, end);

	while (!err && *end - ret->offset < ret->size) {
		struct op_function next;
		uint64_t further;

		err = find_piece(binary, *end, &next, &further);
		if (err || !is_same_function(ret, &next))
			return err == -ENOMEM ? err : 0;
		*end = further;
	}
	return err;
}

int op_binary_aliases(struct op_binary *binary, uint64_t offset, op_names *names)
{
	struct place place;
	int err = locate(binary, offset, &place);

	names->count = 0;
	if (!err)
		err = load_functions(binary, place.part);
	if (err)
		return err == -ENOMEM ? err : 0;

	const struct op_symbols *symbols = &place.part->functions.symbols;
	const struct op_span *function = op_spans_find(&symbols->sized, place.address);

	return function ? op_symbols_aliases(symbols, function, names) : 0;
}

static int load_variables(const struct op_binary *binary, struct part *part)
{
	struct op_symbols *variables = &part->variables;
	int err = load_functions(binary, part);

	if (err || variables->is_of_data)
		return err;
	variables->is_of_data = true;
	OP_FOR_EACH (table, &part->functions.symbols.tables)
		if (!err)
			err = op_symbols_add(variables, table->object,
					     table->is_dynamic ? SHT_DYNSYM : SHT_SYMTAB);
	if (err || (err = op_symbols_finish(variables)))
		op_symbols_free(variables);
	return err;
}

static int find_variable(const struct op_binary *binary, struct part *part, uint64_t address,
			 struct op_variable *ret)
{
	if (load_variables(binary, part))
		return -ENOMEM;

	const struct op_span *span = op_spans_find(&part->variables.sized, address);

	if (!span)
		return -ENOENT;
	*ret = (struct op_variable){ op_symbols_name(&part->variables, span), span->start };
	return ret->name ? 0 : -ENOMEM;
}

int op_binary_variable(struct op_binary *binary, uint64_t offset, const char **name)
{
	struct part *part = binary->parts.items[0];
	struct op_variable variable = { 0 };
	uint64_t address;

	/* In a bundle there is no telling which file's code it counts from. */
	if (part->offset || !op_object_address_from_code(&part->object, offset, &address))
		return -ENOENT;

	int err = find_variable(binary, part, address, &variable);

	*name = variable.name;
	return err == -ENOENT && op_object_loads(&part->object, address) ? 0 : err;
}

int op_binary_operand(struct op_binary *binary, uint64_t offset, uint64_t address,
		      struct op_variable *ret)
{
	struct place place;
	int err = locate(binary, offset, &place);

	return err ? err : find_variable(binary, place.part, address, ret);
}

static int locate_source(struct op_binary *binary, uint64_t offset, struct place *ret)
{
	int err = locate(binary, offset, ret);

	if (err || ret->part->has_source)
		return err;

	struct part *part = ret->part;
	struct op_object *debug = &part->object;

	if (!op_source_is_in(debug)) {
		find_debug_file(binary, part, true);
		debug = &part->debug;
	}
	if (op_source_is_in(debug))
		err = op_source_open(&part->object, debug, &binary->origin, &part->source);
	part->has_source = !err;
	return err;
}

static int add_go_calls(const struct op_go *go, uint64_t address, op_source_frames *frames)
{
	struct op_source_frame frame;
	struct op_function outer;

	if (!op_go_line(go, address, &frame) || !op_go_function(go, address, &outer))
		return 0;
	if (!op_array_push(frames, frame))
		return -ENOMEM;
	if (frame.function)
		return 0;
	return op_array_push(frames, (struct op_source_frame){ .function = outer.name }) ? 0
											 : -ENOMEM;
}

int op_binary_source(struct op_binary *binary, uint64_t offset, op_source_frames *frames)
{
	struct place place;
	int err = locate_source(binary, offset, &place);

	frames->count = 0;
	if (!err && place.part->source)
		err = op_source_calls(place.part->source, place.address, frames);
	if (!err && !frames->count)
		err = add_go_calls(go_table(place.part), place.address, frames);
	return err == -ENOMEM ? err : 0;
}

int op_binary_line(struct op_binary *binary, uint64_t offset, struct op_source_frame *ret)
{
	struct place place;
	int err = locate_source(binary, offset, &place);

	*ret = (struct op_source_frame){ 0 };
	if (!err && place.part->source)
		err = op_source_line(place.part->source, place.address, ret);
	if (!err && !ret->file && op_go_line(go_table(place.part), place.address, ret))
		ret->function = NULL;
	return err || ret->file ? err : -ENOENT;
}

int op_binary_code(struct op_binary *binary, uint64_t offset, uint64_t size,
		   struct op_code_bytes *ret)
{
	struct place place;
	int err = locate(binary, offset, &place);

	if (err)
		return err;

	const struct op_object *object = &place.part->object;
	struct op_cursor bytes = op_bytes_from(op_object_content(object, place.code),
					       place.address - place.code->address);

	if (!bytes.left)
		return -ENODATA;
	*ret = (struct op_code_bytes){ .bytes = bytes.next,
				       .size = MIN(size, bytes.left),
				       .address = place.address,
				       .machine = object->machine,
				       .is_64_bit = object->is_64_bit,
				       .section = place.code->name };
	return 0;
}

uint64_t op_binary_address(struct op_binary *binary, uint64_t offset)
{
	struct place place;

	return locate(binary, offset, &place) ? offset : place.address;
}

bool op_binary_offset(struct op_binary *binary, uint64_t near_offset, uint64_t address,
		      uint64_t *ret)
{
	struct place near;
	const struct part *part =
		locate(binary, near_offset, &near) ? binary->parts.items[0] : near.part;
	const struct op_section *code = op_object_code_at(&part->object, address);

	if (code)
		*ret = part->offset + code->offset + (address - code->address);
	return code;
}

size_t op_binary_build_id(struct op_binary *binary, const uint8_t **ret)
{
	struct op_cursor id = op_object_build_id(&binary->parts.items[0]->object);

	*ret = id.next;
	return id.left;
}

int op_binary_symbol(struct op_binary *binary, const char *name, uint64_t *address)
{
	struct part *part = binary->parts.items[0];

	if (load_functions(binary, part))
		return -ENOMEM;
	return op_symbols_lookup(&part->functions.symbols, name, address) ? 0 : -ENOENT;
}
