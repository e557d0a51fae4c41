#include "utils/profile/choice.h"

#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "libop/perf/event.h"

bool choice_is_by_image(const struct spec *spec)
{
	for (enum spec_tag tag = SPEC_IMAGE; tag <= SPEC_IMAGE_EXCLUDE; tag++)
		if (spec_has(spec, tag))
			return true;
	return false;
}

static int match_images(struct choice *choice)
{
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };
	bool has_patterns = choice_is_by_image(choice->profile->query.spec);

	for (size_t i = 0; has_patterns && i < choice->samples->images.count; i++) {
		name.size = 0;
		profile_image_name(choice->profile, &choice->samples->images.items[i], &name);
		for (enum spec_tag tag = SPEC_IMAGE; tag <= SPEC_IMAGE_EXCLUDE; tag++)
			if (spec_matches(choice->profile->query.spec, tag, op_buffer_text(&name)))
				choice->matches[i] |= 1U << tag;
	}
	return name.failed ? -ENOMEM : 0;
}

static void match_contexts(struct choice *choice)
{
	const struct spec *spec = choice->profile->query.spec;
	bool asks_cgroup = spec_has_cgroups(spec);

	for (size_t i = 0; i < choice->samples->contexts.count; i++) {
		const struct odb_context *who = &choice->samples->contexts.items[i];
		const char *program = choice->samples->images.items[who->application].name;

		choice->allowed[i] =
			spec_allows(spec, SPEC_CPU, who->cpu) &&
			spec_allows(spec, SPEC_TID, who->tid) &&
			spec_allows(spec, SPEC_TGID, who->tgid) &&
			(!asks_cgroup ||
			 spec_allows_cgroup(spec, odb_labels_of(choice->samples, who).cgroup)) &&
			(!spec_has(spec, SPEC_COMM) || spec_matches(spec, SPEC_COMM, who->comm)) &&
			(!spec_has(spec, SPEC_APP) || spec_matches(spec, SPEC_APP, program) ||
			 spec_matches(spec, SPEC_APP, op_base_name(program)));
	}
}

static bool passes(const struct spec *spec, enum spec_tag tag, unsigned matches)
{
	return !spec_has(spec, tag) || (matches & 1U << tag);
}

int choice_make(struct choice *choice)
{
	choice->matches = calloc(choice->samples->images.count + 1, sizeof(*choice->matches));
	choice->allowed = calloc(choice->samples->contexts.count + 1, sizeof(*choice->allowed));
	if (!choice->matches || !choice->allowed)
		return -ENOMEM;
	match_contexts(choice);
	return match_images(choice);
}

void choice_free(struct choice *choice)
{
	free(choice->matches);
	free(choice->allowed);
}

bool choice_has(const struct choice *choice, uint32_t context, uint32_t image)
{
	const struct profile_query *query = &choice->profile->query;
	const struct spec *spec = query->spec;
	const struct odb_context *who = &choice->samples->contexts.items[context];
	/* A specification speaks of how samples were filed, before any merging. */
	bool is_dependent = odb_image_is_filed_under_application(
		&choice->samples->images.items[image], who->separate);
	uint32_t application = is_dependent ? who->application : image;
	unsigned either = choice->matches[application] | choice->matches[image];

	return choice->allowed[context] && passes(spec, SPEC_IMAGE, choice->matches[application]) &&
	       passes(spec, SPEC_LIB_IMAGE, choice->matches[image]) &&
	       passes(spec, SPEC_ANY_IMAGE, either) && !(either & 1U << SPEC_IMAGE_EXCLUDE) &&
	       (!query->excludes_dependent || application == image);
}

/* A script that asked for cycles asks for them again here, and a clock may have stood in. */
static bool is_called(const struct odb_samples *samples, const struct odb_event *event,
		      const char *name)
{
	for (size_t i = 0; i < samples->counters.count; i++)
		if (!strcasecmp(name, samples->counters.items[i].event.name))
			return !strcasecmp(name, event->name);
	return !strcmp(event->name, "cpu-clock") && op_event_names_cycles(name);
}

bool choice_has_event(const struct spec *spec, const struct odb_samples *samples, size_t counter)
{
	const struct odb_event *event = &samples->counters.items[counter].event;
	bool is_named = !spec_has(spec, SPEC_EVENT);

	OP_FOR_EACH (name, &spec->values[SPEC_EVENT])
		is_named |= is_called(samples, event, name->text);
	return is_named && spec_allows(spec, SPEC_COUNT, event->period) &&
	       spec_allows(spec, SPEC_UNIT_MASK, event->unit_mask);
}
