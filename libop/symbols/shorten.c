#include "libop/symbols/shorten.h"

#include <ctype.h>
#include <string.h>

#include "libop/base/cleanup.h"

enum { DEEPEST = 128, MOST_ARGUMENTS = 5 };

#define ALLOCATOR "std::allocator<1>"
#define PAIR_ALLOCATOR "std::allocator<std::pair<1 const, 2>>"
#define TRAITS "std::char_traits<1>"

/* The default of each argument from the second on, where 1 and 2 stand for the first two. An
 * argument goes only if it is that very default. */
static const struct {
	const char *name;
	const char *defaults[MOST_ARGUMENTS - 1];
	/* With char for its argument, it has a name without "basic_". */
	bool has_alias;
} templates[] = {
	{ "vector", { ALLOCATOR }, false },
	{ "deque", { ALLOCATOR }, false },
	{ "list", { ALLOCATOR }, false },
	{ "forward_list", { ALLOCATOR }, false },
	{ "set", { "std::less<1>", ALLOCATOR }, false },
	{ "multiset", { "std::less<1>", ALLOCATOR }, false },
	{ "map", { NULL, "std::less<1>", PAIR_ALLOCATOR }, false },
	{ "multimap", { NULL, "std::less<1>", PAIR_ALLOCATOR }, false },
	{ "unordered_set", { "std::hash<1>", "std::equal_to<1>", ALLOCATOR }, false },
	{ "unordered_multiset", { "std::hash<1>", "std::equal_to<1>", ALLOCATOR }, false },
	{ "unordered_map", { NULL, "std::hash<1>", "std::equal_to<1>", PAIR_ALLOCATOR }, false },
	{ "unordered_multimap",
	  { NULL, "std::hash<1>", "std::equal_to<1>", PAIR_ALLOCATOR },
	  false },
	{ "stack", { "std::deque<1>" }, false },
	{ "queue", { "std::deque<1>" }, false },
	{ "priority_queue", { "std::vector<1>", "std::less<1>" }, false },
	{ "unique_ptr", { "std::default_delete<1>" }, false },
	{ "istreambuf_iterator", { TRAITS }, false },
	{ "ostreambuf_iterator", { TRAITS }, false },
	{ "basic_regex", { "std::regex_traits<1>" }, true },
	{ "basic_string", { TRAITS, ALLOCATOR }, true },
	{ "basic_string_view", { TRAITS }, true },
	{ "basic_ios", { TRAITS }, true },
	{ "basic_streambuf", { TRAITS }, true },
	{ "basic_istream", { TRAITS }, true },
	{ "basic_ostream", { TRAITS }, true },
	{ "basic_iostream", { TRAITS }, true },
	{ "basic_filebuf", { TRAITS }, true },
	{ "basic_ifstream", { TRAITS }, true },
	{ "basic_ofstream", { TRAITS }, true },
	{ "basic_fstream", { TRAITS }, true },
	{ "basic_stringbuf", { TRAITS, ALLOCATOR }, true },
	{ "basic_istringstream", { TRAITS, ALLOCATOR }, true },
	{ "basic_ostringstream", { TRAITS, ALLOCATOR }, true },
	{ "basic_stringstream", { TRAITS, ALLOCATOR }, true },
};

/* A bracket that is open, in the text as it has been written so far. */
struct bracket {
	char *at;
	/* Where each argument starts. */
	char *arguments[MOST_ARGUMENTS];
	size_t count;
};

/* The text is rewritten in one pass, and never grows: @out does not overtake @in. */
struct writer {
	char *start;
	char *out;
	const char *in;
	bool is_brief;
	size_t depth;
	struct bracket open[DEEPEST];
};

static bool starts_with(const char *text, const char *prefix)
{
	return !strncmp(text, prefix, strlen(prefix));
}

static bool is_word(char letter)
{
	return isalnum((unsigned char)letter) || letter == '_';
}

/* Whether the whole name @word comes right before @end. */
static bool follows(const struct writer *writer, const char *end, const char *word)
{
	size_t length = strlen(word);
	size_t before = (size_t)(end - writer->start);

	return before >= length && !memcmp(end - length, word, length) &&
	       (before == length || !is_word(*(end - length - 1)));
}

static void copy(struct writer *writer, size_t size)
{
	while (size--)
		*writer->out++ = *writer->in++;
}

/* Whether the last argument, which ends at @end, is @pattern. */
static bool is_default(const struct bracket *list, const char *end, const char *pattern)
{
	const char *text = list->arguments[list->count - 1];

	for (; *pattern; pattern++) {
		const char *expected = pattern;
		size_t size = 1;

		if (*pattern == '1' || *pattern == '2') {
			expected = list->arguments[*pattern - '1'];
			size = (size_t)(list->arguments[*pattern - '0'] - expected) - strlen(", ");
		}
		if (size > (size_t)(end - text) || memcmp(text, expected, size) != 0)
			return false;
		text += size;
	}
	return text == end;
}

/* Returns whether the list has gone altogether. */
static bool drop_defaults(struct writer *writer, struct bracket *list)
{
	char *name = list->at;

	while (name > writer->start && is_word(name[-1]))
		name--;

	size_t length = (size_t)(list->at - name);

	if (list->count > MOST_ARGUMENTS || !follows(writer, name, "std::") ||
	    (name - strlen("std::") > writer->start && *(name - strlen("std::") - 1) == ':'))
		return false;
	for (size_t i = 0; i < OP_COUNT_OF(templates); i++) {
		if (strlen(templates[i].name) != length || !starts_with(name, templates[i].name))
			continue;
		while (list->count > 1 && templates[i].defaults[list->count - 2] &&
		       is_default(list, writer->out, templates[i].defaults[list->count - 2]))
			writer->out = list->arguments[--list->count] - strlen(", ");
		if (!templates[i].has_alias || list->count > 1 ||
		    !is_default(list, writer->out, "char"))
			return false;
		length -= strlen("basic_");
		memmove(name, name + strlen("basic_"), length);
		writer->out = name + length;
		return true;
	}
	return false;
}

static void close_arguments(struct writer *writer)
{
	if (writer->out[-1] == ' ')
		writer->out--;
	if (drop_defaults(writer, &writer->open[--writer->depth]))
		writer->in++;
	else
		copy(writer, 1);
}

/* Parameters follow a name. Other parentheses are "(anonymous namespace)" or part of a type. */
static void close_parenthesis(struct writer *writer)
{
	static const char *const qualifiers[] = { " const", " volatile", " &&", " &" };
	char *at = writer->open[--writer->depth].at;

	copy(writer, 1);
	if (!writer->is_brief || writer->depth || at == writer->start || strchr(" :", at[-1]) ||
	    follows(writer, at, "operator"))
		return;
	writer->out = at;
	for (size_t i = 0; i < OP_COUNT_OF(qualifiers); i++)
		if (starts_with(writer->in, qualifiers[i]))
			writer->in += strlen(qualifiers[i]);
}

/* The length of an operator at @text that has angle brackets in it, or 0. */
static size_t angled_operator(const char *text)
{
	static const char *const operators[] = { "<=>", "<<", ">>", "->", "<", ">" };

	for (size_t i = 0; i < OP_COUNT_OF(operators); i++)
		if (starts_with(text, operators[i]))
			return strlen(operators[i]);
	return 0;
}

static size_t noise_at(const struct writer *writer)
{
	static const char *const namespaces[] = { "__cxx11::", "__1::", "__ndk1::" };

	if (starts_with(writer->in, "[abi:") && strchr(writer->in, ']'))
		return strcspn(writer->in, "]") + 1;
	if (*writer->in != '_' || writer->out == writer->start || writer->out[-1] != ':')
		return 0;
	for (size_t i = 0; i < OP_COUNT_OF(namespaces); i++)
		if (starts_with(writer->in, namespaces[i]))
			return strlen(namespaces[i]);
	return 0;
}

static void step(struct writer *writer)
{
	struct bracket *top = writer->depth ? &writer->open[writer->depth - 1] : NULL;
	size_t noise = noise_at(writer);
	char letter = *writer->in;

	if (noise) {
		writer->in += noise;
	} else if (angled_operator(writer->in) && follows(writer, writer->out, "operator")) {
		copy(writer, angled_operator(writer->in));
	} else if (strchr("<({", letter)) {
		writer->open[writer->depth++] =
			(struct bracket){ writer->out, { writer->out + 1 }, 1 };
		copy(writer, 1);
	} else if (top && starts_with(writer->in, ", ")) {
		copy(writer, 2);
		if (top->count++ < MOST_ARGUMENTS)
			top->arguments[top->count - 1] = writer->out;
	} else if (top && letter == '>' && *top->at == '<') {
		close_arguments(writer);
	} else if (top && letter == ')' && *top->at == '(') {
		close_parenthesis(writer);
	} else if (top && strchr(")}", letter)) {
		/* What is open may be a less-than sign in an expression. */
		writer->depth--;
		copy(writer, *top->at != '<');
	} else {
		copy(writer, 1);
	}
}

void op_shorten(char *text, bool is_brief)
{
	struct writer writer = { .start = text, .out = text, .in = text, .is_brief = is_brief };

	while (*writer.in && writer.depth < DEEPEST)
		step(&writer);
	copy(&writer, strlen(writer.in) + 1);
}
