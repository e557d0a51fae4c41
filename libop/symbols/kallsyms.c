#include "libop/symbols/kallsyms.h"

#include <ctype.h>
#include <string.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"

#define END_OF_TEXT "_etext"

enum { SMALLEST_PAGE = 4096 };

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
	rest += 3 + strcspn(line->name, "\t\n");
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
	    !strncmp(line->name, "__pfx_", strlen("__pfx_")))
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
static uint64_t end_of(const struct op_kallsyms_request *request, size_t number)
{
	const struct op_symbol *symbol = &request->table.symbols.items[number];
	bool is_last = number + 1 == request->table.symbols.count;
	uint64_t end = is_last ? request->size : symbol[1].offset;

	/* A module's data may lie far from its code, with other code between the two. */
	if (request->module && (is_last || symbol[1].rank == RANK_BOUNDARY))
		return MIN(end, (symbol->offset | (SMALLEST_PAGE - 1)) + 1);
	return end;
}

static void finish(struct op_kallsyms_request *request)
{
	struct op_symtab *table = &request->table;
	size_t kept = 0;

	op_symtab_finish(table);
	for (size_t i = 0; i < table->symbols.count; i++) {
		struct op_symbol symbol = table->symbols.items[i];
		uint64_t end = end_of(request, i);

		if (symbol.rank == RANK_BOUNDARY || end <= symbol.offset)
			continue;
		symbol.size = end - symbol.offset;
		table->symbols.items[kept++] = symbol;
	}
	table->symbols.count = kept;
}

int op_kallsyms_read(FILE *file, struct op_kallsyms_request *requests, size_t count)
{
	OP_AUTO(op_freep) char *text = NULL;
	size_t room = 0;
	bool is_past_text = false;
	struct line line;

	while (getline(&text, &room, file) > 0) {
		if (!parse_line(text, &line))
			continue;
		/* What follows is data, and code that ran only at boot. */
		if (is_past_text && !line.module)
			continue;
		is_past_text |= !strcmp(line.name, END_OF_TEXT);
		for (size_t i = 0; i < count; i++) {
			if (!belongs_to(&requests[i], &line))
				continue;

			struct op_symbol symbol = { .offset = line.address - requests[i].start,
						    .rank = rank_of(&line) };

			if (op_symtab_add(&requests[i].table, symbol, line.name,
					  symbol.rank == RANK_BOUNDARY ? 0 : strlen(line.name)))
				return -ENOMEM;
		}
		if (is_past_text && count == 1 && !requests->module)
			break;
	}
	if (ferror(file))
		return op_errno();
	for (size_t i = 0; i < count; i++)
		finish(&requests[i]);
	return 0;
}

uint64_t op_kallsyms_text_start(FILE *file)
{
	OP_AUTO(op_freep) char *text = NULL;
	size_t room = 0;
	struct line line;

	while (getline(&text, &room, file) > 0)
		if (parse_line(text, &line) && !strcmp(line.name, "_stext"))
			return line.address;
	return 0;
}
