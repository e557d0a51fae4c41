/* A call tree as a list, since parsers limit how deep objects may nest. */
#include "libop/base/cleanup.h"
#include "utils/format/format.h"
#include "utils/format/json_parts.h"
#include "utils/profile/tree.h"

static void put_hidden(struct json_writer *writer, json_object *parent,
		       const struct profile *profile, const struct tree_hidden *hidden)
{
	json_put_count(writer,
		       json_put_amount(writer, parent, "hidden", profile, 0, hidden->amount),
		       "rows", hidden->rows);
}

static void put_row(struct json_writer *writer, json_object *object, const struct tree *tree,
		    const struct tree_row *row)
{
	const struct groups *groups = &tree->paths.groups;

	if (row->depth)
		json_put_count(writer, object, "parent", row->parent);
	json_put_count(writer, object, "depth", row->depth);
	if (row->group) {
		json_put_group(writer, object, &groups->keys, row->group);
	} else {
		json_put_text(writer, object, "symbol", row->function->symbol);
		if (row->function->image)
			json_put_text(writer, object, "image", row->function->image);
	}
	if (row->is_recursive)
		json_put(writer, object, "is_recursive", json_object_new_boolean(true));
	json_put_amount(writer, object, "self", groups->profile, 0, row->self);
	json_put_amount(writer, object, "total", groups->profile, 0, row->total);
	if (row->hidden.rows)
		put_hidden(writer, object, groups->profile, &row->hidden);
}

int format_json_tree(FILE *out, const struct profile *profile, struct namer *namer,
		     const struct format_options *options)
{
	OP_AUTO(tree_free) struct tree tree = { 0 };
	struct json_writer writer = { 0 };

	if (tree_build(&tree, profile, namer, &options->report))
		return -ENOMEM;

	json_object *root = json_new_report(&writer, profile);

	json_put_text(&writer, root, "tree",
		      options->report.tree == REPORT_TREE_OF_CALLERS ? "callers" : "callees");
	json_put_ratio(&writer, root, "threshold", options->report.threshold);
	put_hidden(&writer, root, profile, &tree.hidden);

	json_object *rows = json_put(&writer, root, "rows", json_object_new_array());

	OP_FOR_EACH (row, &tree.rows)
		put_row(&writer, json_put(&writer, rows, NULL, json_object_new_object()), &tree,
			row);
	return json_print(&writer, root, out);
}
