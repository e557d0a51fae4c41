#include "utils/profile/derived.h"

#include <strings.h>

#include "libdb/odb_details.h"
#include "libop/base/text.h"
#include "libop/perf/ibs.h"

bool derived_are_wanted(const struct spec *spec)
{
	OP_FOR_EACH (name, &spec->values[SPEC_EVENT])
		if (!strncasecmp(name->text, OP_IBS_PREFIX, strlen(OP_IBS_PREFIX)))
			return true;
	return false;
}

static bool is_named(const struct spec *spec, const char *event)
{
	OP_FOR_EACH (name, &spec->values[SPEC_EVENT])
		if (!strcasecmp(name->text, event))
			return true;
	return false;
}

static int add_counter(struct derived *derived, const struct odb_counter *source, uint32_t image)
{
	struct odb_samples *view = &derived->view;
	struct odb_counter counter = { .event = source->event };
	odb_counts *stacks = &counter.counts[ODB_STACKS];
	int err = 0;

	counter.event.depth = 0;
	op_text_fill(counter.event.name, sizeof(counter.event.name),
		     view->images.items[image].name);
	OP_FOR_EACH (detail, &source->counts[ODB_DETAILS]) {
		uint32_t trait = odb_detail_trait(view, detail->node, ODB_TRAIT_DERIVED);

		if (err || trait == ODB_NONE || odb_samples_leaf(view, trait)->image != image)
			continue;
		err = odb_counts_add(stacks, *detail);
		counter.stats.of[ODB_RECEIVED] += detail->samples;
		counter.stats.of[ODB_STORED] += detail->samples;
	}
	if (!stacks->count || (!err && op_array_push(&view->counters, counter)))
		return err;
	op_array_free(stacks);
	return -ENOMEM;
}

int derived_find(struct derived *derived, const struct odb_samples *samples,
		 const struct spec *spec)
{
	struct odb_samples *view = &derived->view;

	*view = *samples;
	memset(&view->counters, 0, sizeof(view->counters));
	derived->first = samples->counters.count;
	OP_FOR_EACH (counter, &samples->counters)
		if (!op_array_push(&view->counters, *counter))
			return -ENOMEM;
	for (uint32_t i = 0; i < samples->images.count; i++) {
		const struct odb_image *image = &samples->images.items[i];

		if (image->kind != ODB_TRAIT_DERIVED || !is_named(spec, image->name))
			continue;
		OP_FOR_EACH (counter, &samples->counters)
			if (add_counter(derived, counter, i))
				return -ENOMEM;
	}
	return 0;
}

void derived_free(struct derived *derived)
{
	for (size_t i = derived->first; i < derived->view.counters.count; i++)
		op_array_free(&derived->view.counters.items[i].counts[ODB_STACKS]);
	op_array_free(&derived->view.counters);
}
