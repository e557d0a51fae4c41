#include "utils/profile/merged.h"

#include "libop/base/cleanup.h"
#include "libop/symbols/demangle.h"

enum { LEAST_PERCENT = 1, MOST_EXPLANATIONS = 8, MOST_ALIASES = 64, LONGEST_NAME = 400 };

struct function_key {
	uint64_t image;
	uint64_t offset;
};

struct function {
	const struct frame_name *name;
	uint64_t samples;
};

struct tally {
	/* Numbered alike. */
	OP_SET(struct function_key) keys;
	OP_ARRAY(struct function) functions;
	uint64_t total;
	op_names aliases;
};

static void tally_free(struct tally *tally)
{
	op_set_free(&tally->keys);
	op_array_free(&tally->functions);
	op_array_free(&tally->aliases);
}

static int add_samples(struct tally *tally, const struct frame_name *name, uint64_t samples)
{
	uint32_t number;

	tally->total += samples;
	if (!name || !name->place.binary || !name->place.function || *name->place.function != '_')
		return 0;

	struct function_key key = { name->image, name->place.function_offset };

	if (op_set_intern(&tally->keys, &key, &number) ||
	    (number == tally->functions.count &&
	     !op_array_push(&tally->functions, (struct function){ .name = name })))
		return -ENOMEM;
	tally->functions.items[number].samples += samples;
	return 0;
}

/* What the variants of a constructor, and the clones and versions of a function, have in common.
 * To be freed; NULL if @name is not mangled. */
static char *source_name(const char *name)
{
	OP_AUTO(op_freep) char *bare = strndup(name, strcspn(name, "@"));
	char *text = bare ? op_demangle(bare) : NULL;
	char *clone = text ? strstr(text, " [clone ") : NULL;

	if (clone)
		*clone = '\0';
	return text;
}

/* Another function with the same code, as it would be shown; or NULL. */
static const char *find_twin(struct namer *namer, const struct frame_name *name, op_names *aliases)
{
	OP_AUTO(op_freep) char *own = source_name(name->place.function);

	if (!own || op_binary_aliases(name->place.binary, name->place.binary_offset, aliases))
		return NULL;
	for (size_t i = 0; i < aliases->count && i < MOST_ALIASES; i++) {
		struct op_function alias = { .name = aliases->items[i] };
		OP_AUTO(op_freep) char *other = source_name(alias.name);

		if (!other || !strcmp(own, other))
			continue;

		const char *shown = namer_function(namer, name->image, &alias);

		if (shown != name->symbol)
			return shown;
	}
	return NULL;
}

static int by_samples(const void *a, const void *b)
{
	return OP_COMPARE(((const struct function *)b)->samples,
			  ((const struct function *)a)->samples);
}

static const char *ellipsis(const char *name)
{
	return strlen(name) > LONGEST_NAME ? "..." : "";
}

void merged_explain(const struct profile *profile, struct namer *namer, struct op_warner warner)
{
	const struct odb_samples *sum = &profile->sum;
	OP_AUTO(tally_free) struct tally tally = { 0 };
	size_t explained = 0;

	OP_FOR_EACH (counter, &sum->counters)
		OP_FOR_EACH (count, &counter->counts[ODB_STACKS])
			if (!(counter->event.flags & ODB_EVENT_IS_WAIT) &&
			    add_samples(
				    &tally,
				    namer_known_frame(namer, sum->nodes.items[count->node].frame),
				    count->samples))
				return;
	op_array_sort(&tally.functions, by_samples);
	OP_FOR_EACH (function, &tally.functions) {
		double percent = 100.0 * (double)function->samples / (double)tally.total;
		const char *own = function->name->symbol;
		const char *twin = percent >= LEAST_PERCENT
					   ? find_twin(namer, function->name, &tally.aliases)
					   : NULL;

		if (twin && explained++ < MOST_EXPLANATIONS)
			op_warn(&warner,
				"%.1f%% of the samples are in code that the compiler or linker "
				"merged "
				"from several functions: it is shown as %.*s%s, but is also %.*s%s",
				percent, LONGEST_NAME, own, ellipsis(own), LONGEST_NAME, twin,
				ellipsis(twin));
	}
	if (explained > MOST_EXPLANATIONS)
		op_warn(&warner, "further merged functions: %zu", explained - MOST_EXPLANATIONS);
}
