#include "libop/symbols/kallsyms.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"

#define END_OF_TEXT "_etext"

enum {
	SMALLEST_PAGE = 4096,
	BATCH = 4096,
};

/* Symbols that are no functions are kept at first, with this rank, to end the one before them. */
enum rank { RANK_BOUNDARY, RANK_LOCAL, RANK_GLOBAL };

/* "ADDRESS TYPE NAME", and for a module's symbol a tab and "[MODULE]". */
struct line {
	uint64_t address;
	char type;
	const char *name;
	const char *module;
};

/* With a hundred thousand lines, strtoull() would be a quarter of our work. */
static uint64_t take_hex(char **text)
{
	uint64_t value = 0;

	for (char digit; isxdigit((unsigned char)(digit = **text)); ++*text)
		value = value << 4 | (uint64_t)((digit & 0xf) + 9 * (digit >> 6));
	return value;
}

static bool parse_line(char *text, struct line *line)
{
	char *rest = text;

	line->address = take_hex(&rest);
	if (rest == text || rest[0] != ' ' || !rest[1] || rest[2] != ' ')
		return false;
	line->type = rest[1];
	line->name = rest + 3;
	line->module = NULL;
	rest = strchrnul(line->name, '\t');
	rest -= !*rest && rest > line->name && rest[-1] == '\n';
	if (rest[0] == '\t' && rest[1] == '[') {
		line->module = rest + 2;
		rest[2 + strcspn(line->module, "]")] = '\0';
	}
	*rest = '\0';
	return true;
}

static enum rank rank_of(const struct line *line)
{
	/* The end of the text is listed as text, and so is the padding before each function. */
	if (!strchr("tTwW", line->type) || !strcmp(line->name, END_OF_TEXT) ||
	    !strncmp(line->name, "__pfx_", strlen("__pfx_")) ||
	    !strncmp(line->name, "__cfi_", strlen("__cfi_")))
		return RANK_BOUNDARY;
	return line->type == 't' ? RANK_LOCAL : RANK_GLOBAL;
}

static bool belongs_to(const struct op_kallsyms_request *request, const struct line *line)
{
	/* '$' starts arm64's markers within functions. */
	if (!line->address || line->address < request->start || line->name[0] == '$')
		return false;
	if (!request->module || !line->module)
		return !request->module && !line->module;
	return line->address - request->start < request->size &&
	       !strcmp(request->module, line->module);
}

/* The list has no sizes: a function runs up to the next symbol of any kind. */
static uint64_t end_of(const struct op_kallsyms_request *request, const struct op_symtab *table,
		       size_t number)
{
	const struct op_symbol *symbol = &table->symbols.items[number];
	bool is_last = number + 1 == table->symbols.count;
	uint64_t end = is_last ? request->size : symbol[1].offset;

	/* A module's data may lie far from its code, with other code between the two. */
	if (request->module && (is_last || symbol[1].rank == RANK_BOUNDARY))
		return MIN(end, (symbol->offset | (SMALLEST_PAGE - 1)) + 1);
	return end;
}

/* Size the functions, hand them over, and empty @table. */
static int deliver(const struct op_kallsyms_request *request, struct op_symtab *table)
{
	size_t kept = 0;

	op_symtab_finish(table);
	for (size_t i = 0; i < table->symbols.count; i++) {
		struct op_symbol symbol = table->symbols.items[i];
		uint64_t end = end_of(request, table, i);

		if (symbol.rank == RANK_BOUNDARY || end <= symbol.offset)
			continue;
		symbol.size = end - symbol.offset;
		table->symbols.items[kept++] = symbol;
	}
	table->symbols.count = kept;

	int err = kept ? request->take(request->context, table) : 0;

	table->symbols.count = 0;
	table->names.size = 0;
	return err;
}

static int add_line(const struct op_kallsyms_request *request, struct op_symtab *table,
		    const struct line *line)
{
	struct op_symbol symbol = { .offset = line->address - request->start,
				    .rank = rank_of(line) };
	size_t count = table->symbols.count;

	/* Only the kernel's own symbols are listed in order. */
	if (!request->module && count >= BATCH &&
	    symbol.offset > table->symbols.items[count - 1].offset) {
		struct op_symbol end = { .offset = symbol.offset, .rank = RANK_BOUNDARY };
		int err = op_symtab_add(table, end, "", 0);

		if (!err)
			err = deliver(request, table);
		if (err)
			return err;
	}
	return op_symtab_add(table, symbol, line->name,
			     symbol.rank == RANK_BOUNDARY ? 0 : strlen(line->name));
}

static int read_lines(FILE *file, const struct op_kallsyms_request *requests,
		      struct op_symtab *tables, size_t count)
{
	OP_AUTO(op_freep) char *text = NULL;
	bool is_past_text = false;
	size_t room = 0;
	struct line line;
	int err = 0;

	while (!err && getline(&text, &room, file) > 0) {
		/* After the text come data, and code that ran only at boot. */
		if (!parse_line(text, &line) || (is_past_text && !line.module))
			continue;
		is_past_text |= !strcmp(line.name, END_OF_TEXT);
		for (size_t i = 0; i < count && !err; i++)
			if (belongs_to(&requests[i], &line))
				err = add_line(&requests[i], &tables[i], &line);
		if (is_past_text && count == 1 && !requests->module)
			break;
	}
	return !err && ferror(file) ? op_errno() : err;
}

int op_kallsyms_read(FILE *file, const struct op_kallsyms_request *requests, size_t count)
{
	OP_AUTO(op_freep) struct op_symtab *tables = calloc(count, sizeof(*tables));

	if (!tables)
		return -ENOMEM;

	int err = read_lines(file, requests, tables, count);

	for (size_t i = 0; i < count; i++) {
		if (!err)
			err = deliver(&requests[i], &tables[i]);
		op_symtab_free(&tables[i]);
	}
	return err;
}

uint64_t op_kallsyms_address(FILE *file, const char *name)
{
	OP_AUTO(op_freep) char *text = NULL;
	size_t room = 0;
	struct line line;

	while (getline(&text, &room, file) > 0)
		if (parse_line(text, &line) && !strcmp(line.name, name))
			return line.address;
	return 0;
}
