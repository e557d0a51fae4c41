#include "utils/profile/order.h"

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "utils/profile/path.h"
#include "utils/profile/report.h"

static const struct {
	const char *name;
	/* The keys of --by that stand for it. */
	const char *groups[2];
} sort_keys[SORT_KEYS] = {
	[SORT_SAMPLE] = { .name = "sample" },
	[SORT_IMAGE] = { "image", { "image" } },
	[SORT_APPLICATION] = { "app-name", { "app" } },
	[SORT_SYMBOL] = { "symbol", { "symbol" } },
	[SORT_SOURCE] = { "debug", { "line", "file" } },
	[SORT_ADDRESS] = { .name = "vma" },
};

bool row_order_has(const struct row_order *order, enum sort_key key)
{
	for (size_t i = 0; i < order->count; i++)
		if (order->keys[i] == key)
			return true;
	return false;
}

static int add_key(struct row_order *order, const char *name, struct op_error *error)
{
	for (enum sort_key key = 0; key < SORT_KEYS; key++) {
		if (strcmp(name, sort_keys[key].name) != 0)
			continue;
		if (!row_order_has(order, key))
			order->keys[order->count++] = key;
		return 0;
	}
	return op_fail(error, -EINVAL,
		       "--sort: '%s' is none of sample, image, app-name, symbol, debug, vma", name);
}

int row_order_parse(struct row_order *order, const char *text, struct op_error *error)
{
	OP_AUTO(op_freep) char *copy = strdup(text);
	char *rest = copy;
	int err = copy ? 0 : op_fail_memory(error);

	for (const char *name; !err && (name = op_next_item(&rest));)
		err = add_key(order, name, error);
	return err;
}

/* Its position among @keys, or their count. */
static size_t group_key_for(enum sort_key key, const struct group_keys *keys)
{
	const char *const *names = sort_keys[key].groups;

	for (size_t name = 0; name < OP_COUNT_OF(sort_keys->groups) && names[name]; name++)
		for (size_t i = 0; i < keys->count; i++)
			if (!strcmp(keys->items[i]->name, names[name]))
				return i;
	return keys->count;
}

int row_order_check(const struct row_order *order, const struct group_keys *keys,
		    struct op_error *error)
{
	for (size_t i = 0; i < order->count; i++) {
		enum sort_key key = order->keys[i];

		if (key == SORT_ADDRESS)
			return op_fail(error, -EINVAL, "--sort=vma needs --symbols");
		if (keys->count && key != SORT_SAMPLE && group_key_for(key, keys) == keys->count)
			return op_fail(error, -EINVAL, "--sort=%s needs --symbols or --by=%s",
				       sort_keys[key].name, sort_keys[key].groups[0]);
	}
	return 0;
}

/* As they are shown: through @shorten, unless that is NULL. A missing name comes first. */
static int compare_names(const char *a, const char *b, const char *(*shorten)(const char *))
{
	if (a == b)
		return 0;
	if (!a || !b)
		return a ? 1 : -1;
	return shorten ? strcmp(shorten(a), shorten(b)) : strcmp(a, b);
}

static int compare_groups(const struct group *a, const struct group *b, enum sort_key key,
			  const struct report_options *options)
{
	size_t at = group_key_for(key, &options->keys);

	if (at == options->keys.count)
		return 0;

	int order = compare_names(a->values[at].text, b->values[at].text,
				  options->has_whole_paths ? NULL
				  : key == SORT_SOURCE	   ? path_last
							   : op_base_name);

	return order ? order : OP_COMPARE(a->values[at].number, b->values[at].number);
}

static int compare_by(enum sort_key key, const struct report_row *a, const struct report_row *b,
		      const struct report_options *options)
{
	bool is_whole = options->has_whole_paths;
	int order;

	if (key == SORT_SAMPLE)
		return report_rank_compare(b->rank, a->rank);
	if (a->group)
		return compare_groups(a->group, b->group, key, options);
	switch (key) {
	case SORT_IMAGE:
		return compare_names(a->image, b->image, is_whole ? NULL : op_base_name);
	case SORT_APPLICATION:
		return compare_names(a->application, b->application,
				     is_whole ? NULL : op_base_name);
	case SORT_SYMBOL:
		return compare_names(a->symbol, b->symbol, NULL);
	case SORT_SOURCE:
		order = compare_names(a->source.file, b->source.file, is_whole ? NULL : path_last);
		return order ? order : OP_COMPARE(a->source.line, b->source.line);
	default:
		order = OP_COMPARE(a->has_no_address, b->has_no_address);
		return order ? order : OP_COMPARE(a->address, b->address);
	}
}

static int break_tie(const struct report_row *a, const struct report_row *b,
		     const struct report_options *options)
{
	int order = compare_by(SORT_SAMPLE, a, b, options);

	if (a->group)
		return order ? order : group_compare(a->group, b->group);
	for (enum sort_key key = SORT_IMAGE; !order && key < SORT_KEYS; key++)
		order = compare_by(key, a, b, options);
	if (!order)
		order = compare_names(a->image, b->image, NULL);
	return order ? order : compare_names(a->application, b->application, NULL);
}

int row_compare(const struct report_row *a, const struct report_row *b,
		const struct report_options *options)
{
	const struct report_row *first = options->order.is_reversed ? b : a;
	const struct report_row *second = options->order.is_reversed ? a : b;
	int order = 0;

	for (size_t i = 0; !order && i < options->order.count; i++)
		order = compare_by(options->order.keys[i], first, second, options);
	return order ? order : break_tie(first, second, options);
}

static int by_keys(const void *a, const void *b, void *options)
{
	return row_compare(a, b, options);
}

static int by_address(const void *a, const void *b, void *options)
{
	return compare_by(SORT_ADDRESS, a, b, options);
}

/* How OProfile lists equal images: the program, generated code, modules, and then files. */
static int kind_of_image(const struct report_row *row)
{
	if (row->image == row->application)
		return 0;
	return row->image[0] != '/' ? 1 : !strchr(row->image + 1, '/') ? 2 : 3;
}

/* A summary has no keys, and its ties are not reversed. */
static int by_size(const void *left, const void *right, void *context)
{
	const struct report_options *options = context;
	const struct report_row *a = left;
	const struct report_row *b = right;
	int order = report_rank_compare(b->rank, a->rank);

	if (order)
		return options->order.is_reversed ? -order : order;
	if (!a->image)
		return strcmp(a->application, b->application);
	order = OP_COMPARE(kind_of_image(a), kind_of_image(b));
	return order ? order : strcmp(a->image, b->image);
}

void rows_sort(struct report *report, const struct report_options *options)
{
	bool is_summary = report->view == REPORT_SUMMARY;

	if (!report->row_count)
		return;
	qsort_r(report->rows, report->row_count, sizeof(*report->rows),
		is_summary ? by_size : by_keys, (void *)options);
	for (struct report_row *row = report->rows; row < report->rows + report->row_count; row++)
		if (row->nested_count)
			qsort_r(row->nested, row->nested_count, sizeof(*row),
				is_summary ? by_size : by_address, (void *)options);
}
