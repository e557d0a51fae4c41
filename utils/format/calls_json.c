/* Traced calls as a list of paths, each of which names its parent's row. */
#include "libop/base/cleanup.h"
#include "utils/format/format.h"
#include "utils/format/json_parts.h"
#include "utils/profile/calls.h"

static void put_row(struct json_writer *writer, json_object *object, const struct call_path *row)
{
	const struct odb_call_cost *cost = &row->cost;

	if (row->depth)
		json_put_count(writer, object, "parent", row->parent);
	json_put_count(writer, object, "depth", row->depth);
	json_put_text(writer, object, "symbol", row->symbol);
	if (row->image)
		json_put_text(writer, object, "image", row->image);
	json_put_count(writer, object, "calls", cost->calls);
	if (!cost->calls)
		return;
	json_put_count(writer, object, "unreturned", cost->unreturned);
	json_put_count(writer, object, "total", cost->total);
	json_put_count(writer, object, "self", cost->self);
	json_put_count(writer, object, "branches", cost->branches);
	json_put_count(writer, object, "mean", cost->total / cost->calls);
	json_put_count(writer, object, "p50", row->median);
	json_put_count(writer, object, "p99", row->p99);
	json_put_count(writer, object, "max", cost->longest);
}

int format_json_calls(FILE *out, const struct profile *profile, struct namer *namer,
		      const struct format_options *options)
{
	OP_AUTO(call_paths_free) struct call_paths paths = { 0 };
	struct json_writer writer = { 0 };

	if (call_paths_build(&paths, profile, namer, options->report.threshold))
		return -ENOMEM;

	const struct odb_event *event = &profile->sum.counters.items[paths.counter].event;
	json_object *root = json_new_report(&writer, profile);

	json_put_text(&writer, root, "event", event->name);
	json_put_text(&writer, root, "unit", odb_event_call_unit(event));
	json_put_count(&writer, root, "hidden_rows", paths.hidden);

	json_object *rows = json_put(&writer, root, "rows", json_object_new_array());

	OP_FOR_EACH (row, &paths.rows)
		put_row(&writer, json_put(&writer, rows, NULL, json_object_new_object()), row);
	return json_print(&writer, root, out);
}
