#include "utils/profile/detail_keys.h"

#include <inttypes.h>

#include "libdb/odb_details.h"
#include "libop/base/cleanup.h"
#include "utils/profile/trait_text.h"

static const struct odb_samples *sum_of(const struct group_sample *sample)
{
	return &sample->groups->profile->sum;
}

static const struct group_key *key_of(const struct group_sample *sample)
{
	return sample->groups->keys.items[sample->key];
}

/* The node of the trait that the key at hand is about, or ODB_NONE. */
static uint32_t trait_of(const struct group_sample *sample)
{
	return odb_detail_trait(sum_of(sample), sample->node, key_of(sample)->trait);
}

static uint32_t place_of(const struct group_sample *sample)
{
	uint32_t trait = trait_of(sample);

	return trait == ODB_NONE ? trait : odb_trait_place(sum_of(sample), trait);
}

static int set_buffer(const struct group_sample *sample, struct op_buffer *text,
		      struct group_value *value)
{
	if (text->failed)
		return -ENOMEM;
	return group_set_text(sample, text->size ? op_buffer_text(text) : GROUP_NONE, value);
}

static int get_value(const struct group_sample *sample, struct group_value *value)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	uint32_t trait = trait_of(sample);

	if (trait == ODB_NONE)
		return group_set_text(sample, GROUP_NONE, value);

	const struct odb_frame *frame = odb_samples_leaf(sum_of(sample), trait);

	if (frame->span)
		return group_set_text(sample, GROUP_FOLDED, value);
	key_of(sample)->describe(frame->offset, &text);
	return set_buffer(sample, &text, value);
}

static int get_name(const struct group_sample *sample, struct group_value *value)
{
	uint32_t trait = trait_of(sample);

	return group_set_text(sample,
			      trait == ODB_NONE ? GROUP_NONE
						: odb_node_image(sum_of(sample), trait)->name,
			      value);
}

/* Returns 1 if the address is within a program or a library, 0 if not, or -ENOMEM. */
static int find_variable(const struct group_sample *sample, const char **name)
{
	uint32_t place = place_of(sample);
	int err = place == ODB_NONE
			  ? -ENOENT
			  : namer_variable(sample->groups->namer,
					   sum_of(sample)->nodes.items[place].frame, name);

	return err == -ENOMEM ? err : !err;
}

/* To the kernel, a file's zeroed variables are anonymous memory. */
static int get_mapping(const struct group_sample *sample, struct group_value *value)
{
	const char *name;
	int found = find_variable(sample, &name);

	if (found <= 0)
		return found ? found : get_name(sample, value);
	return group_set_text(sample, odb_node_image(sum_of(sample), place_of(sample))->name,
			      value);
}

static int get_variable(const struct group_sample *sample, struct group_value *value)
{
	uint32_t trait = trait_of(sample);
	const char *name = NULL;

	if (find_variable(sample, &name) < 0)
		return -ENOMEM;
	if (trait != ODB_NONE && odb_samples_leaf(sum_of(sample), trait)->span)
		name = GROUP_FOLDED;
	return name ? group_set_text(sample, name, value) : get_mapping(sample, value);
}

static const struct frame_name *name_of(const struct group_sample *sample, uint32_t node)
{
	return namer_frame(sample->groups->namer, sum_of(sample)->nodes.items[node].frame);
}

static int get_target(const struct group_sample *sample, struct group_value *value)
{
	uint32_t target = place_of(sample);

	if (target == ODB_NONE)
		return group_set_text(sample, GROUP_NONE, value);

	const struct frame_name *name = name_of(sample, target);

	if (!name)
		return -ENOMEM;
	value->text = namer_row_symbol(sample->groups->namer, name);
	return 0;
}

static void add_end(const struct group_sample *sample, uint32_t node, struct op_buffer *text)
{
	const struct frame_name *name = name_of(sample, node);
	uint64_t into = name ? name->place.address - name->place.function_address : 0;
	const char *symbol = name ? name->symbol : NULL;

	/* A stand-in has an offset of its own. */
	if (into && !name->place.function) {
		struct op_function place = { .offset = name->place.function_offset + into };

		symbol = namer_function(sample->groups->namer, name->image, &place);
		into = 0;
	}
	text->failed |= !symbol;
	op_buffer_printf(text, "%s", symbol ? symbol : "");
	if (into)
		op_buffer_printf(text, "+0x%" PRIx64, into);
	if (name && name->place.precision == CODE_FUNCTION)
		op_buffer_printf(text, "+" GROUP_FOLDED);
}

static int get_arc(const struct group_sample *sample, struct group_value *value)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	uint32_t target = place_of(sample);

	if (target != ODB_NONE) {
		add_end(sample, sample->node, &text);
		op_buffer_printf(&text, " -> ");
		add_end(sample, target, &text);
	}
	return set_buffer(sample, &text, value);
}

#define KEY(word, getter, shown_as, about)                                                         \
	{                                                                                          \
		word, word, getter, shown_as, .aspect = PROFILE_CODE, .trait = (about)             \
	}
#define VALUE_KEY(word, about, describer)                                                          \
	{                                                                                          \
		word, word, get_value, GROUP_NAME, .aspect = PROFILE_CODE, .trait = (about),       \
						   .describe = (describer)                         \
	}

const struct group_key detail_keys[] = {
	KEY("mapping", get_mapping, GROUP_IMAGE, ODB_TRAIT_ADDRESS),
	KEY("variable", get_variable, GROUP_IMAGE, ODB_TRAIT_ADDRESS),
	VALUE_KEY("address", ODB_TRAIT_ADDRESS, trait_text_address),
	VALUE_KEY("cacheline", ODB_TRAIT_ADDRESS, trait_text_cache_line),
	VALUE_KEY("latency", ODB_TRAIT_LATENCY, trait_text_latency),
	VALUE_KEY("access", ODB_TRAIT_SOURCE, trait_text_access),
	VALUE_KEY("level", ODB_TRAIT_SOURCE, trait_text_level),
	VALUE_KEY("tlb", ODB_TRAIT_SOURCE, trait_text_tlb),
	VALUE_KEY("snoop", ODB_TRAIT_SOURCE, trait_text_snoop),
	VALUE_KEY("abort", ODB_TRAIT_TRANSACTION, trait_text_abort),
	KEY("target", get_target, GROUP_IMAGE, ODB_TRAIT_BRANCH),
	KEY("arc", get_arc, GROUP_NAME, ODB_TRAIT_BRANCH),
	KEY("field", get_name, GROUP_NAME, ODB_TRAIT_FIELD),
	VALUE_KEY("value", ODB_TRAIT_FIELD, trait_text_number),
	KEY("derived", get_name, GROUP_NAME, ODB_TRAIT_DERIVED),
	{ 0 },
};

const char *detail_key_needs(uint32_t trait)
{
	static const char *const needs[ODB_IMAGE_KINDS] = {
		[ODB_TRAIT_ADDRESS] = "--sample=addr",
		[ODB_TRAIT_LATENCY] = "--sample=weight",
		[ODB_TRAIT_SOURCE] = "--sample=data-src",
		[ODB_TRAIT_TRANSACTION] = "--sample=transaction",
		[ODB_TRAIT_BRANCH] = "--sample=branches",
		[ODB_TRAIT_FIELD] = "--sample=regs or raw",
		[ODB_TRAIT_DERIVED] = "--sample=raw, of AMD's IBS",
	};

	return needs[trait];
}
