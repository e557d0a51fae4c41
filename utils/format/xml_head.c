/* The start of an XML report: what was asked for, and what was counted. */
#include <elf.h>
#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "utils/format/heading.h"
#include "utils/format/xml_document.h"

void xml_command_free(struct xml_command *command)
{
	op_buffer_free(&command->image_paths);
	op_buffer_free(&command->merged);
	op_buffer_free(&command->excluded);
	op_buffer_free(&command->included);
}

static void add_item(struct op_buffer *list, const char *item)
{
	op_buffer_printf(list, "%s%s", list->size ? "," : "", item);
}

void xml_command_note(struct xml_command *command, int option, const char *argument)
{
	if (option == 'p')
		add_item(&command->image_paths, argument);
	else if (option == 'm')
		add_item(&command->merged, argument);
	else if (option == 'e')
		add_item(&command->excluded, argument);
	else if (option == 'i')
		add_item(&command->included, argument);
	else if (option == 'r')
		command->is_reversed = true;
}

static void write_list(struct xml_document *document, const char *name,
		       const struct op_buffer *list)
{
	OP_AUTO(op_freep) char *text = list->size ? strndup(list->data, list->size) : NULL;

	if (text)
		xml_attribute(document, name, text);
	document->failed |= list->failed || (list->size && !text);
}

static void write_flag(struct xml_document *document, const char *name, bool is_set)
{
	if (is_set)
		xml_attribute(document, name, "true");
}

/* A session does not say, but its code does. */
static const char *cpu_family(const struct xml_document *document)
{
	static const struct {
		unsigned machine;
		const char *name;
	} families[] = {
		{ EM_X86_64, "x86-64" }, { EM_AARCH64, "arm" }, { EM_PPC64, "ppc64" },
		{ EM_S390, "s390" },	 { EM_386, "i386" },	{ EM_ARM, "arm" },
		{ EM_PPC, "ppc" },	 { EM_MIPS, "mips" },
	};
	size_t best = OP_COUNT_OF(families);

	OP_FOR_EACH (row, &document->rows) {
		const struct code_place *place = &(*row)->frame->place;
		struct op_code_bytes code;

		if (!place->binary || op_binary_code(place->binary, place->binary_offset, 1, &code))
			continue;
		for (size_t i = 0; i < best; i++)
			if (families[i].machine == code.machine)
				best = i;
	}
	return best < OP_COUNT_OF(families) ? families[best].name : "unknown";
}

/* 0 unless CPUs are separated. */
static uint32_t last_cpu(const struct xml_document *document)
{
	uint32_t last = 0;

	OP_FOR_EACH (class, &document->classes)
		if (class->cpu != ODB_NONE && class->cpu > last)
			last = class->cpu;
	return last;
}

static void write_profile(struct xml_document *document)
{
	const struct odb_info *info = &document->report->profile->sum.info;
	OP_AUTO(op_buffer_free) struct op_buffer title = { 0 };
	uint32_t last = last_cpu(document);

	fprintf(document->out,
		"<?xml version=\"1.0\" ?>\n<profile  schemaversion=\"3.1\" cputype=\"%s\"\n",
		cpu_family(document));
	xml_attribute(document, "processor", info->cpu_model);
	if (last)
		fprintf(document->out, "\n separatedcpus=\"%u\"", last + 1);
	fprintf(document->out, "\n mhz=\"%g\"\n", info->cpu_khz / 1000.0);
	op_buffer_printf(&title, "opreport ");
	for (const char *const *next = document->options->command->arguments; *next; next++)
		op_buffer_printf(&title, "%s ", *next);
	write_list(document, "title", &title);
	fputs(">\n", document->out);
}

static void write_options(struct xml_document *document)
{
	const struct xml_command *command = document->options->command;
	OP_AUTO(op_buffer_free) struct op_buffer words = { 0 };

	for (const char *const *word = command->words; word && *word; word++)
		add_item(&words, *word);
	fputs("<options ", document->out);
	write_list(document, "session", &words);
	write_flag(document, "debuginfo", document->options->report.has_lines);
	write_flag(document, "details", document->report->view == REPORT_DETAILS);
	write_list(document, "imagepath", &command->image_paths);
	write_list(document, "merge", &command->merged);
	write_flag(document, "excludedependent",
		   document->report->profile->query.excludes_dependent);
	write_list(document, "excludesymbols", &command->excluded);
	write_list(document, "includesymbols", &command->included);
	fputs("/>\n", document->out);
}

static const struct odb_event *event_of(const struct xml_document *document, uint32_t counter)
{
	return &document->report->profile->sum.counters.items[counter].event;
}

static bool differ_only_in_mask(const struct odb_event *a, const struct odb_event *b)
{
	return a->unit_mask != b->unit_mask && !strcmp(a->name, b->name) &&
	       a->period == b->period && a->flags == b->flags;
}

static void write_event(struct xml_document *document, uint32_t counter, uint32_t id)
{
	const struct profile *profile = document->report->profile;
	const struct odb_event *event = event_of(document, counter);

	if (profile->sum.counters.count == 1 && !strcmp(event->name, TIMER_EVENT)) {
		fprintf(document->out, "<timersetup  rtcinterrupts=\"%" PRIu64 "\"/>\n",
			event->period);
		return;
	}
	fprintf(document->out, "<eventsetup  id=\"%u\"", id);
	xml_attribute(document, "eventname", event->name);
	fprintf(document->out, " unitmask=\"%" PRIu64 "\" setupcount=\"%" PRIu64 "\"/>\n",
		event->unit_mask, shown_period(profile, counter));
}

/* Puts the id of each counter that has a class in @ids, and returns how many ids there are. The
 * unit masks of one event share theirs. */
static uint32_t write_setup(struct xml_document *document, uint32_t *ids)
{
	size_t counters = document->report->profile->sum.counters.count;
	uint32_t count = 0;

	memset(ids, 0xff, counters * sizeof(*ids));
	fputs("<setup>\n", document->out);
	OP_FOR_EACH (class, &document->classes) {
		uint32_t *id = &ids[class->counter];

		for (uint32_t other = 0; *id == ODB_NONE && other < counters; other++)
			if (differ_only_in_mask(event_of(document, other),
						event_of(document, class->counter)))
				*id = ids[other];
		if (*id == ODB_NONE) {
			*id = count++;
			write_event(document, class->counter, *id);
		}
	}
	fputs("</setup>\n\n", document->out);
	return count;
}

static void write_classes(struct xml_document *document, const uint32_t *ids, bool by_event)
{
	bool by_cpu = last_cpu(document);
	bool by_mask = false;

	OP_FOR_EACH (class, &document->classes)
		by_mask |= event_of(document, class->counter)->unit_mask &&
			   !document->report->profile->query.merges_unit_masks;
	document->has_classes = by_cpu || by_mask || document->classes.count > 1;
	if (!document->has_classes)
		return;
	fputs("<classes>\n", document->out);
	OP_FOR_EACH (class, &document->classes) {
		fprintf(document->out, "<class  name=\"c%td\"", class - document->classes.items);
		if (by_cpu && class->cpu != ODB_NONE)
			fprintf(document->out, " cpu=\"%u\"", class->cpu);
		if (by_event)
			fprintf(document->out, " event=\"%u\"", ids[class->counter]);
		if (by_mask)
			fprintf(document->out, " mask=\"%" PRIu64 "\"",
				event_of(document, class->counter)->unit_mask);
		fputs("/>\n", document->out);
	}
	fputs("</classes>\n", document->out);
}

void xml_head(struct xml_document *document)
{
	OP_AUTO(op_freep)
	uint32_t *ids = calloc(document->report->profile->sum.counters.count + 1, sizeof(*ids));

	if (!ids) {
		document->failed = true;
		return;
	}
	write_profile(document);
	write_options(document);
	write_classes(document, ids, write_setup(document, ids) > 1);
}
