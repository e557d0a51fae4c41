#include "daemon/opd_details.h"

#include "daemon/opd_regions.h"
#include "libdb/odb_details.h"
#include "libop/base/cleanup.h"

/* Returns false if memory is short. */
static bool add_trait(struct opd_details *details, enum odb_image_kind kind, const char *name,
		      struct opd_image **ret)
{
	*ret = opd_image_hold(
		opd_images_add(details->images, &(struct odb_image){ name, .kind = kind }));
	return *ret;
}

static bool add_fields(struct opd_details *details, const struct op_extras *extras,
		       struct opd_field_images *fields)
{
	char name[OP_FIELD_NAME_SIZE];
	size_t count = 0;

	for (size_t i = 0; i < extras->field_count; i++)
		if (!add_trait(details, ODB_TRAIT_FIELD, extras->fields[i].name, &fields->raw[i]))
			return false;
	for (uint64_t mask = extras->register_mask; mask; mask &= mask - 1) {
		op_register_name(extras->register_set, (unsigned)__builtin_ctzll(mask), name);
		if (!add_trait(details, ODB_TRAIT_FIELD, name, &fields->registers[count++]))
			return false;
	}
	for (uint32_t i = 0; extras->raw_kind != OP_RAW_FIELDS && i < OP_IBS_EVENTS; i++)
		if (!details->derived[i] && !add_trait(details, ODB_TRAIT_DERIVED,
						       op_ibs_event_name(i), &details->derived[i]))
			return false;
	return true;
}

int opd_details_start(struct opd_details *details, const struct op_extras *extras)
{
	static const char *const names[] = {
		[ODB_TRAIT_ADDRESS] = "[unknown]",    [ODB_TRAIT_LATENCY] = "[latency]",
		[ODB_TRAIT_SOURCE] = "[data source]", [ODB_TRAIT_TRANSACTION] = "[transaction]",
		[ODB_TRAIT_BRANCH] = "[branch]",
	};
	size_t count = details->slices->counter_count;
	unsigned present = 0;

	for (size_t i = 0; extras && i < count; i++)
		present |= extras[i].present;
	if (!present)
		return 0;
	details->has_addresses = present & OP_EXTRA_ADDR;
	details->extras = calloc(count, sizeof(*details->extras));
	details->fields = calloc(count, sizeof(*details->fields));
	details->stack = opd_image_hold(opd_region_image(details->images, "[stack]"));
	if (!details->extras || !details->fields || !details->stack ||
	    !add_trait(details, ODB_TRAIT_ADDRESS, "[kernel]", &details->kernel_data))
		return -ENOMEM;
	for (enum odb_image_kind kind = ODB_FIRST_TRAIT; kind < OP_COUNT_OF(names); kind++)
		if (!add_trait(details, kind, names[kind], &details->traits[kind]))
			return -ENOMEM;
	for (size_t i = 0; i < count; i++) {
		details->extras[i] = extras[i];
		if (!add_fields(details, &extras[i], &details->fields[i]))
			return -ENOMEM;
	}
	return 0;
}

void opd_details_free(struct opd_details *details)
{
	free(details->extras);
	free(details->fields);
}

/* One sample's details on their way into a table. */
struct writer {
	struct opd_details *details;
	struct opd_detailed *detailed;
	const struct op_sample *sample;
	const struct op_extras *extras;
	uint32_t place;
	size_t written;
	bool is_full;
	/* The detail at hand, innermost first. */
	struct opd_frame frames[ODB_LONGEST_DETAIL];
	size_t length;
};

static void begin(struct writer *writer, struct opd_frame code)
{
	writer->frames[0] = code;
	writer->length = 1;
}

static void add(struct writer *writer, struct opd_frame frame)
{
	writer->frames[writer->length++] = frame;
}

/* A value of 0 is the CPU's way of saying nothing. */
static void add_value(struct writer *writer, enum odb_image_kind kind, uint64_t value)
{
	if (value)
		add(writer, (struct opd_frame){ writer->details->traits[kind], value });
}

static void finish(struct writer *writer, uint64_t weight)
{
	struct opd_slices *slices = writer->details->slices;
	uint32_t counter = writer->sample->counter;
	struct odb_table *table = slices->counters[counter].table;
	uint32_t node = 0;

	if (writer->length < 2 || writer->written++ < writer->detailed->stored)
		return;
	for (size_t i = writer->length; i-- && !writer->is_full;) {
		const struct opd_frame *frame = &writer->frames[i];
		uint32_t image =
			opd_slices_image(slices, counter, frame->image, writer->sample->pid);

		node = image ? odb_table_add_node(table, node, image, frame->offset) : 0;
		writer->is_full = !node;
	}
	writer->is_full =
		writer->is_full || !odb_table_add_detail(table, writer->place, node, weight);
	writer->detailed->stored += !writer->is_full;
}

static void add_address(struct writer *writer, uint64_t address)
{
	const struct opd_details *details = writer->details;
	const struct opd_thread *thread = writer->detailed->thread;
	struct opd_region region = thread ? opd_region_at(thread->proc, details->stack, address)
					  : (struct opd_region){ 0 };

	if (!region.image)
		region.image = op_is_kernel_address(address) ? details->kernel_data
							     : details->traits[ODB_TRAIT_ADDRESS];
	add(writer, (struct opd_frame){ region.image, address });
	if (region.code)
		add(writer, (struct opd_frame){ region.code->image, address - region.code->start +
									    region.code->offset });
}

static bool tells_of_memory(uint64_t value)
{
	union perf_mem_data_src source = { .val = value };

	return source.mem_op > PERF_MEM_OP_NA || source.mem_lvl > PERF_MEM_LVL_NA ||
	       (source.mem_lvl_num && source.mem_lvl_num != PERF_MEM_LVLNUM_NA);
}

static void write_access(struct writer *writer)
{
	const struct op_sample *sample = writer->sample;
	unsigned present = writer->extras->present;

	begin(writer, writer->detailed->code);
	if ((present & OP_EXTRA_ADDR) && writer->detailed->address)
		add_address(writer, writer->detailed->address);
	if (present & OP_EXTRA_WEIGHT)
		add_value(writer, ODB_TRAIT_LATENCY,
			  writer->extras->has_weight_struct ? sample->weight.var1_dw
							    : sample->weight.full);
	if (present & OP_EXTRA_TRANSACTION)
		add_value(writer, ODB_TRAIT_TRANSACTION, sample->transaction);
	if ((present & OP_EXTRA_DATA_SRC) && tells_of_memory(sample->data_source))
		add_value(writer, ODB_TRAIT_SOURCE, sample->data_source);
	finish(writer, writer->detailed->weight);
}

static struct opd_frame code_at(const struct writer *writer, uint64_t address)
{
	const struct opd_thread *thread = writer->detailed->thread;
	struct opd_frame frame = opd_callers_place(writer->details->callers, thread,
						   op_is_kernel_address(address), address);

	if (thread && opd_is_timed(thread, frame.image))
		frame.offset |= opd_generation_of(thread, writer->sample);
	return frame;
}

static void write_branch(struct writer *writer, const struct perf_branch_entry *branch)
{
	uint64_t flags = (branch->mispred ? ODB_BRANCH_MISPREDICTED : 0U) |
			 (branch->predicted ? ODB_BRANCH_PREDICTED : 0U) |
			 (branch->in_tx ? ODB_BRANCH_IN_TRANSACTION : 0U) |
			 (branch->abort ? ODB_BRANCH_ABORTED : 0U);

	/* An entry that the CPU had not filled yet. */
	if (!branch->from && !branch->to)
		return;
	begin(writer, code_at(writer, branch->from));
	add(writer, (struct opd_frame){ writer->details->traits[ODB_TRAIT_BRANCH], flags });
	add(writer, code_at(writer, branch->to));
	finish(writer, 1);
}

static void write_field(struct writer *writer, struct opd_image *field, uint64_t value)
{
	begin(writer, writer->detailed->code);
	add(writer, (struct opd_frame){ field, value });
	finish(writer, writer->detailed->weight);
}

static void write_fields(struct writer *writer)
{
	const struct op_sample *sample = writer->sample;
	const struct op_extras *extras = writer->extras;
	const struct opd_field_images *fields = &writer->details->fields[sample->counter];
	struct op_words values = extras->has_user_registers ? sample->user_registers.values
							    : sample->interrupt_registers.values;
	uint64_t value;

	for (size_t i = 0; i < MIN(values.count, OPD_MOST_REGISTERS) && fields->registers[i]; i++)
		write_field(writer, fields->registers[i], values.words[i]);
	for (size_t i = 0; i < extras->field_count; i++)
		if (op_raw_field_value(&extras->fields[i], sample->raw, &value))
			write_field(writer, fields->raw[i], value);
}

static void write_derived(struct writer *writer)
{
	struct op_ibs_finding findings[OP_IBS_EVENTS];
	size_t count = op_ibs_derive(writer->extras->raw_kind, writer->sample->raw, findings);

	for (size_t i = 0; i < count; i++) {
		begin(writer, writer->detailed->code);
		add(writer, (struct opd_frame){ writer->details->derived[findings[i].event], 0 });
		add_value(writer, ODB_TRAIT_LATENCY, findings[i].cycles);
		finish(writer, writer->detailed->weight);
	}
}

bool opd_details_store(struct opd_details *details, struct opd_detailed *detailed, uint32_t place)
{
	const struct op_sample *sample = detailed->sample;
	struct writer writer = { .details = details,
				 .detailed = detailed,
				 .sample = sample,
				 .extras = &details->extras[sample->counter],
				 .place = place };

	if (!writer.extras->present)
		return true;
	write_access(&writer);
	for (size_t i = 0;
	     (writer.extras->present & OP_EXTRA_BRANCHES) && i < sample->branches.count; i++)
		write_branch(&writer, &sample->branches.entries[i]);
	write_fields(&writer);
	write_derived(&writer);
	return !writer.is_full;
}
