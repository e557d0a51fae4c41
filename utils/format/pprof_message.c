#include "utils/format/pprof_message.h"

#ifdef HAVE_PROTOBUF

#include <pprof.pb-c.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/format/export.h"

enum { PAGE = 4096 };

struct function_key {
	int64_t name;
	int64_t linker_name;
	int64_t file;
};

/* Running out of memory marks it as failed, and what is made from then on is never packed. */
struct builder {
	const struct pprof_content *content;
	const struct profile *profile;
	struct namer *namer;
	bool failed;
	/* All that the message points to, but for the tables. */
	OP_ARRAY(void *) blocks;
	struct op_pool texts;
	OP_SET(const char *) strings;
	/* From a string that outlives the builder to its text. */
	struct op_map known;
	OP_SET(struct function_key) function_keys;
	OP_ARRAY(Pprof__Function *) functions;
	OP_ARRAY(Pprof__Mapping *) mappings;
	OP_ARRAY(Pprof__Location *) locations;
	/* Ids or 0: by image, and by frame with one more for any stack. */
	uint32_t *mapping_ids;
	uint32_t *location_ids;
	/* By group: a sample that has its labels. */
	const Pprof__Sample **labelled;
	struct op_buffer scratch;
	op_source_frames calls;
};

static void builder_free(struct builder *builder)
{
	OP_FOR_EACH (block, &builder->blocks)
		free(*block);
	op_array_free(&builder->blocks);
	op_pool_free(&builder->texts);
	op_set_free(&builder->strings);
	op_map_free(&builder->known);
	op_set_free(&builder->function_keys);
	op_array_free(&builder->functions);
	op_array_free(&builder->mappings);
	op_array_free(&builder->locations);
	op_buffer_free(&builder->scratch);
	op_array_free(&builder->calls);
}

static void *allocate(struct builder *builder, size_t count, size_t size)
{
	void *block = op_array_reserve(&builder->blocks, 1) ? calloc(count ?: 1, size) : NULL;

	if (block)
		builder->blocks.items[builder->blocks.count++] = block;
	builder->failed |= !block;
	return block;
}

static const char *harmless(struct builder *builder, const char *name)
{
	builder->scratch.size = 0;
	op_text_add(&builder->scratch, name, OP_TEXT_TERMINAL);
	return builder->scratch.failed
		       ? NULL
		       : op_pool_intern(&builder->texts, op_buffer_text(&builder->scratch));
}

static int64_t number_of(struct builder *builder, const char *text)
{
	uint32_t number = 0;

	builder->failed |= !text || op_set_intern(&builder->strings, &text, &number);
	return number;
}

static int64_t passing_string(struct builder *builder, const char *name)
{
	return number_of(builder, harmless(builder, name));
}

/* The same for a @name that lasts, or is NULL. */
static int64_t string(struct builder *builder, const char *name)
{
	if (!name)
		return 0;

	const char *text = op_map_get(&builder->known, (uintptr_t)name);

	if (!text && (text = harmless(builder, name)))
		builder->failed |= op_map_put(&builder->known, (uintptr_t)name, (void *)text) != 0;
	return number_of(builder, text);
}

static uint64_t function_id(struct builder *builder, const struct op_source_frame *call,
			    const char *linker_name)
{
	struct function_key key = { string(builder, call->function), 0,
				    string(builder, call->file) };
	uint32_t number = 0;

	/* Where the two are equal, pprof takes the name for C++ and cuts brackets out of it. */
	if (linker_name && strcmp(linker_name, call->function) != 0)
		key.linker_name = string(builder, linker_name);
	builder->failed |= op_set_intern(&builder->function_keys, &key, &number) != 0;
	if (number < builder->functions.count)
		return number + 1;

	Pprof__Function *function = allocate(builder, 1, sizeof(*function));

	if (!function)
		return 0;
	pprof__function__init(function);
	function->id = number + 1;
	function->name = key.name;
	function->linker_name = key.linker_name;
	function->file = key.file;
	builder->failed |= !op_array_push(&builder->functions, function);
	return function->id;
}

static int64_t build_id(struct builder *builder, uint32_t image)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	struct op_cursor id = code_build_id(namer_code(builder->namer, image));

	for (size_t i = 0; i < id.left; i++)
		op_buffer_printf(&text, "%02x", id.next[i]);
	builder->failed |= text.failed;
	return passing_string(builder, op_buffer_text(&text));
}

static Pprof__Mapping *mapping_of(struct builder *builder, uint32_t image)
{
	if (builder->mapping_ids[image])
		return builder->mappings.items[builder->mapping_ids[image] - 1];

	Pprof__Mapping *mapping = allocate(builder, 1, sizeof(*mapping));

	if (!mapping || !op_array_push(&builder->mappings, mapping))
		return NULL;
	pprof__mapping__init(mapping);
	mapping->id = builder->mapping_ids[image] = (uint32_t)builder->mappings.count;
	mapping->file = string(builder, namer_image(builder->namer, image));
	mapping->build_id = build_id(builder, image);
	/* Or a reader would name the addresses from whatever file has that path now. */
	mapping->has_functions = true;
	return mapping;
}

/* A mapping is as wide as the pages that have locations. */
static void widen(Pprof__Mapping *mapping, uint64_t address, uint64_t offset)
{
	uint64_t within = MIN(address % PAGE, offset);

	if (!mapping->end || address - within < mapping->start) {
		mapping->start = address - within;
		mapping->file_offset = offset - within;
	}
	mapping->end = MAX(mapping->end, MIN(address | (PAGE - 1), UINT64_MAX - 1) + 1);
}

static int add_lines(struct builder *builder, Pprof__Location *location,
		     const struct frame_name *name)
{
	op_source_frames *calls = &builder->calls;

	if (export_calls(builder->namer, name, calls))
		return -ENOMEM;

	Pprof__Line *lines = allocate(builder, calls->count, sizeof(*lines));

	location->lines = allocate(builder, calls->count, sizeof(Pprof__Line *));
	if (!lines || !location->lines)
		return -ENOMEM;
	OP_FOR_EACH (call, calls) {
		bool is_outermost = call == &calls->items[calls->count - 1];
		Pprof__Line *line = &lines[location->n_lines];

		if (!is_outermost && (!call->function || builder->profile->query.without_inlined))
			continue;
		pprof__line__init(line);
		line->function =
			function_id(builder, call, is_outermost ? name->place.function : NULL);
		line->line = call->line;
		location->lines[location->n_lines++] = line;
	}
	return 0;
}

static int add_place(struct builder *builder, Pprof__Location *location,
		     const struct frame_name *name)
{
	if (export_is_mark(&builder->profile->sum.images.items[name->image]))
		return 0;

	Pprof__Mapping *mapping = mapping_of(builder, name->image);

	if (!mapping)
		return -ENOMEM;
	location->mapping = mapping->id;
	if (name->place.precision == CODE_FOLDED)
		return 0;
	location->address = export_address(builder->profile, name);
	widen(mapping, location->address, export_offset(&name->place));
	if (builder->calls.items[builder->calls.count - 1].file) {
		mapping->has_files = mapping->has_lines = true;
		mapping->has_inlines = !builder->profile->query.without_inlined;
	}
	return 0;
}

/* The frame after the last stands for any stack. */
static uint64_t location_id(struct builder *builder, size_t frame)
{
	static const struct frame_name any = { .symbol = NAMES_FOLDED };

	if (builder->location_ids[frame])
		return builder->location_ids[frame];

	const struct frame_name *name = frame < builder->profile->sum.frames.count
						? namer_frame(builder->namer, (uint32_t)frame)
						: &any;
	Pprof__Location *location = allocate(builder, 1, sizeof(*location));

	if (location)
		pprof__location__init(location);
	if (!location || !name || !op_array_push(&builder->locations, location) ||
	    add_lines(builder, location, name) ||
	    (name != &any && add_place(builder, location, name))) {
		builder->failed = true;
		return 0;
	}
	return location->id = builder->location_ids[frame] = (uint32_t)builder->locations.count;
}

static void add_stack(struct builder *builder, Pprof__Sample *sample, uint32_t innermost)
{
	const struct odb_samples *sum = &builder->profile->sum;
	size_t depth = 0;

	for (uint32_t node = innermost; node != ODB_NONE; node = sum->nodes.items[node].caller)
		depth++;
	sample->locations = allocate(builder, depth, sizeof(uint64_t));
	if (sample->locations && !depth)
		sample->locations[sample->n_locations++] = location_id(builder, sum->frames.count);
	for (uint32_t node = innermost; sample->locations && node != ODB_NONE;
	     node = sum->nodes.items[node].caller)
		sample->locations[sample->n_locations++] =
			location_id(builder, sum->nodes.items[node].frame);
}

static bool has_value(const struct group_key *key, struct group_value value)
{
	if (key->kind == GROUP_NUMBER)
		return value.number != ODB_NONE;
	return *value.text && strcmp(value.text, GROUP_NONE) != 0 &&
	       !(key->aspect == PROFILE_CGROUP && !strcmp(value.text, GROUP_UNKNOWN));
}

static void add_labels(struct builder *builder, Pprof__Sample *sample, uint32_t group)
{
	const struct groups *groups = builder->content->groups;

	if (builder->labelled[group]) {
		sample->labels = builder->labelled[group]->labels;
		sample->n_labels = builder->labelled[group]->n_labels;
		return;
	}

	Pprof__Label *labels = allocate(builder, groups->keys.count, sizeof(*labels));

	builder->labelled[group] = sample;
	sample->labels = allocate(builder, groups->keys.count, sizeof(Pprof__Label *));
	for (size_t i = 0; labels && sample->labels && i < groups->keys.count; i++) {
		const struct group_key *key = groups->keys.items[i];
		struct group_value value = groups->all.items[group].values[i];
		Pprof__Label *label = &labels[i];

		if (!has_value(key, value))
			continue;
		pprof__label__init(label);
		label->key = string(builder, key->name);
		if (key->kind == GROUP_NUMBER) {
			label->number = (int64_t)value.number;
			/* What pprof assumes anyway; but without one it would not see a 0. */
			label->unit = label->key;
		} else {
			label->text = string(builder, value.text);
		}
		sample->labels[sample->n_labels++] = label;
	}
}

static uint32_t busiest_application(struct builder *builder)
{
	const struct odb_samples *sum = &builder->profile->sum;
	uint64_t *weights = allocate(builder, sum->images.count, sizeof(*weights));
	uint32_t busiest = 0;

	if (!weights)
		return ODB_NONE;
	OP_FOR_EACH (count,
		     &sum->counters.items[builder->content->first_counter].counts[ODB_STACKS]) {
		uint32_t image = sum->contexts.items[count->context].application;

		weights[image] += count->weight;
		busiest = weights[image] > weights[busiest] ? image : busiest;
	}
	return busiest;
}

/* pprof takes the first mapping for the program. */
static void put_program_first(struct builder *builder)
{
	const struct odb_samples *sum = &builder->profile->sum;
	uint32_t program = busiest_application(builder);

	for (size_t i = 0; !builder->failed && i < builder->content->count; i++) {
		uint32_t node = builder->content->samples[i].node;

		while (node != ODB_NONE && odb_samples_leaf(sum, node)->image != program)
			node = sum->nodes.items[node].caller;
		if (node != ODB_NONE) {
			location_id(builder, sum->nodes.items[node].frame);
			return;
		}
	}
}

static void add_samples(struct builder *builder, Pprof__Profile *message)
{
	const struct pprof_content *content = builder->content;
	Pprof__Sample *samples = allocate(builder, content->count, sizeof(*samples));

	message->samples = allocate(builder, content->count, sizeof(Pprof__Sample *));
	message->n_samples = content->count;
	for (size_t i = 0; samples && !builder->failed && i < content->count; i++) {
		Pprof__Sample *sample = message->samples[i] = &samples[i];

		pprof__sample__init(sample);
		sample->values = content->samples[i].values;
		sample->n_values = message->n_measures;
		add_stack(builder, sample, content->samples[i].node);
		if (content->samples[i].group != ODB_NONE)
			add_labels(builder, sample, content->samples[i].group);
	}
}

static void add_measures(struct builder *builder, Pprof__Profile *message)
{
	const struct pprof_content *content = builder->content;
	const struct odb_event *first =
		&builder->profile->sum.counters.items[content->first_counter].event;
	size_t count = 2 * (size_t)content->counters;
	Pprof__Measure *measures = allocate(builder, count, sizeof(*measures));

	message->measures = allocate(builder, count, sizeof(Pprof__Measure *));
	if (builder->failed)
		return;
	for (; message->n_measures < count; message->n_measures++) {
		Pprof__Measure *measure = &measures[message->n_measures];
		struct column_name name =
			column_name(builder->profile, content->first_counter, message->n_measures);

		pprof__measure__init(measure);
		measure->name = passing_string(builder, name.text);
		measure->unit = string(builder, name.is_time ? "nanoseconds" : "count");
		message->measures[message->n_measures] = measure;
	}
	message->period_measure = &measures[1];
	message->default_measure = measures[1].name;

	const struct profile_event *totals =
		&builder->profile->events.items[content->first_counter];

	message->period = (int64_t)(first->period ?: totals->weight / (totals->samples ?: 1));
	message->duration_ns = (int64_t)totals->duration;
	if (builder->profile->covered.count)
		message->start_ns = (int64_t)coverage_extent(&builder->profile->covered).since;
}

static void mark_if_partial(struct builder *builder, Pprof__Profile *message)
{
	if (!builder->profile->is_partial)
		return;
	message->comments = allocate(builder, 1, sizeof(*message->comments));
	if (message->comments)
		message->comments[message->n_comments++] = string(builder, PROFILE_PARTIAL);
}

int pprof_message_pack(const struct pprof_content *content, struct op_buffer *out)
{
	const struct groups *groups = content->groups;
	const struct odb_samples *sum = &groups->profile->sum;
	OP_AUTO(builder_free)
	struct builder builder = { content, groups->profile, groups->namer, .failed = false };
	Pprof__Profile message;

	pprof__profile__init(&message);
	builder.mapping_ids = allocate(&builder, sum->images.count, sizeof(uint32_t));
	builder.location_ids = allocate(&builder, sum->frames.count + 1, sizeof(uint32_t));
	builder.labelled = allocate(&builder, groups->all.count, sizeof(Pprof__Sample *));
	string(&builder, "");
	add_measures(&builder, &message);
	mark_if_partial(&builder, &message);
	put_program_first(&builder);
	add_samples(&builder, &message);
	if (builder.failed)
		return -ENOMEM;
	message.mappings = builder.mappings.items;
	message.n_mappings = builder.mappings.count;
	message.locations = builder.locations.items;
	message.n_locations = builder.locations.count;
	message.functions = builder.functions.items;
	message.n_functions = builder.functions.count;
	message.strings = (char **)builder.strings.items;
	message.n_strings = builder.strings.count;

	uint8_t *bytes = op_buffer_extend(out, pprof__profile__get_packed_size(&message));

	if (bytes)
		pprof__profile__pack(&message, bytes);
	return bytes ? 0 : -ENOMEM;
}

#else

int pprof_message_pack(const struct pprof_content *content, struct op_buffer *out)
{
	(void)content;
	(void)out;
	return -ENOTSUP;
}

#endif
