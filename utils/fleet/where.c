/* A specification as conditions in SQL.
 *
 * The engine lists the values that a column has, each with a hash. They are matched here by the
 * very rules of a local report, and the hashes go back. So no user's text is ever part of a
 * statement. */
#include <fnmatch.h>
#include <inttypes.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/fleet/inquiry.h"
#include "utils/profile/choice.h"

#define IMAGES_HASH "cityHash64(sipHash64(image), image_kind, sipHash64(app), app_kind, separate)"
/* Labels are printable. */
#define LABELS_HASH "cityHash64(sipHash64(host), sipHash64(arrayStringConcat(labels, '\\n')))"

struct values {
	const struct profile *profile;
	/* Returns 1 for a row that is chosen, 0 or -errno. */
	int (*judge)(const struct values *values);
	struct fleet_sample row;
	struct op_cursor labels;
	uint64_t hash;
	struct op_buffer *condition;
	size_t chosen;
};

#define HASH(sql) COLUMN_AS(sql, struct values, hash, COLUMN_NUMBER)
#define VALUE(sql, member, type) COLUMN_AS(sql, struct values, member, type)

static int judge_host(const struct values *values)
{
	const struct spec *spec = values->profile->query.spec;

	for (struct op_cursor labels = values->labels; labels.left;) {
		const char *label = op_cursor_string(&labels);

		/* Or host:*a would choose by the label zone=a. */
		OP_FOR_EACH (pattern, &spec->values[SPEC_HOST])
			if (strchr(pattern->text, '=') && !fnmatch(pattern->text, label, 0))
				return 1;
	}
	return spec_matches(spec, SPEC_HOST, values->row.key.host);
}

static int judge_cgroup(const struct values *values)
{
	return spec_allows_cgroup(values->profile->query.spec, values->row.cgroup);
}

static int judge_comm(const struct values *values)
{
	return spec_matches(values->profile->query.spec, SPEC_COMM, values->row.comm);
}

static int judge_app(const struct values *values)
{
	const struct spec *spec = values->profile->query.spec;

	return spec_matches(spec, SPEC_APP, values->row.app) ||
	       spec_matches(spec, SPEC_APP, op_base_name(values->row.app));
}

static int judge_images(const struct values *values)
{
	const struct fleet_sample *row = &values->row;
	struct spec of_images = { 0 };
	struct profile profile = { .query = values->profile->query };
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	OP_AUTO(choice_free) struct choice choice = { &profile, &samples, NULL, NULL };
	struct odb_context who = { .separate = (uint32_t)row->separate };
	uint32_t context;
	uint32_t image;

	for (enum spec_tag tag = SPEC_IMAGE; tag <= SPEC_IMAGE_EXCLUDE; tag++)
		of_images.values[tag] = profile.query.spec->values[tag];
	profile.query.spec = &of_images;
	if (named_image_in(&samples, row->app, (uint32_t)row->app_kind, &who.application) ||
	    named_image_in(&samples, row->image, (uint32_t)row->image_kind, &image) ||
	    odb_samples_context(&samples, &who, &context) || choice_make(&choice))
		return -ENOMEM;
	return choice_has(&choice, context, image);
}

static int take_value(void *context)
{
	struct values *values = context;
	int is_chosen = values->judge(values);

	if (is_chosen > 0)
		op_buffer_printf(values->condition, "%s%" PRIu64, values->chosen++ ? "," : "",
				 values->hash);
	return MIN(is_chosen, 0);
}

/* Add a condition on the first of @columns, which is a hash of the others. */
static int choose(struct inquiry *inquiry, const char *table, const struct column *columns,
		  int (*judge)(const struct values *values), struct op_buffer *condition,
		  struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer list = { 0 };
	struct values values = { inquiry->profile, judge, .condition = &list };
	struct row_reader reader = { columns, &values, take_value, &values, MOST_ROWS / 2 };
	int err = inquiry_select(inquiry, table, inquiry_kinds(inquiry), "", &reader, error);

	if (err)
		return err;
	if (values.chosen)
		op_buffer_printf(condition, " AND %s IN (%s)", columns->sql, op_buffer_text(&list));
	else
		op_buffer_printf(condition, " AND %s", NO_ROWS);
	return list.failed ? op_fail_memory(error) : 0;
}

/* As profile_wants_time(). The minutes only let the engine use its index. */
static void choose_time(struct when_range range, struct op_buffer *condition)
{
	uint64_t since = MIN(range.since / OP_SECOND, INT32_MAX);

	if (range.until && range.until != UINT64_MAX)
		op_buffer_printf(condition,
				 " AND minute <= toDateTime(%" PRIu64 ") AND start_ns < %" PRIu64,
				 MIN(range.until / OP_SECOND, UINT32_MAX),
				 range.until - MIN(range.until, PROFILE_CLOCK_JITTER));
	if (range.until && range.since)
		op_buffer_printf(condition,
				 " AND (is_long = 1 OR minute >= toDateTime(%" PRIu64
				 ")) AND end_ns > %" PRIu64,
				 since - MIN(since, (FLEET_LONG + OP_MINUTE) / OP_SECOND),
				 range.since + PROFILE_CLOCK_JITTER);
}

static bool asks_for_labels(const struct spec *spec)
{
	OP_FOR_EACH (pattern, &spec->values[SPEC_HOST])
		if (strchr(pattern->text, '='))
			return true;
	return false;
}

/* A host's labels change, as with each release, so they choose its slices one by one. Those are on
 * the same shard as their samples. */
static int choose_by_labels(struct inquiry *inquiry, struct op_error *error)
{
	static const struct column columns[] = { HASH(LABELS_HASH),
						 VALUE("host", row.key.host, COLUMN_TEXT),
						 VALUE("labels", labels, COLUMN_TEXTS),
						 { 0 } };
	OP_AUTO(op_buffer_free) struct op_buffer chosen = { 0 };
	int err = choose(inquiry, SLICES_WITH_RESENDS, columns, judge_host, &chosen, error);

	op_buffer_printf(
		&inquiry->hosts,
		" AND (host, slice) IN (SELECT host, slice FROM " SLICES_OF_SHARD " WHERE %s%s%s)",
		inquiry_kinds(inquiry), op_buffer_text(&inquiry->time), op_buffer_text(&chosen));
	return !err && chosen.failed ? op_fail_memory(error) : err;
}

int where_slices(struct inquiry *inquiry, struct op_error *error)
{
	static const struct column columns[] = { HASH("sipHash64(host)"),
						 VALUE("host", row.key.host, COLUMN_TEXT),
						 { 0 } };
	const struct spec *spec = inquiry->profile->query.spec;

	choose_time(inquiry->profile->query.range, &inquiry->time);
	if (asks_for_labels(spec))
		return choose_by_labels(inquiry, error);
	return spec_has(spec, SPEC_HOST) ? choose(inquiry, SLICES_WITH_RESENDS, columns, judge_host,
						  &inquiry->hosts, error)
					 : 0;
}

static void choose_numbers(struct inquiry *inquiry, enum spec_tag tag, const char *column)
{
	const struct spec *spec = inquiry->profile->query.spec;

	if (!spec_has(spec, tag))
		return;
	op_buffer_printf(&inquiry->choice, " AND toUInt64(%s) IN ", column);
	OP_FOR_EACH (value, &spec->values[tag])
		op_buffer_printf(&inquiry->choice, "%c%" PRIu64,
				 value == spec->values[tag].items ? '(' : ',', value->number);
	op_buffer_printf(&inquiry->choice, ")");
}

/* As profile_add() counts them, which does not get to see these. */
static int count_folded_away(struct inquiry *inquiry, struct op_error *error)
{
	static const struct column columns[] = {
		{ "sum(samples)", .type = COLUMN_NUMBER, .is_aggregate = true }, { 0 }
	};
	const struct spec *spec = inquiry->profile->query.spec;
	bool asks_task = spec_has(spec, SPEC_TGID) || spec_has(spec, SPEC_TID);
	struct row_reader reader = { columns, &inquiry->profile->folded_away, .most_rows = 1 };

	if (!asks_task && !spec_has(spec, SPEC_COMM) && !spec_has(spec, SPEC_CPU))
		return 0;
	return inquiry_select(
		inquiry, SAMPLES,
		profile_takes_totals(inquiry->profile) ? "kind = 'moment'" : "kind = 'rollup'",
		asks_task ? " AND " IS_FOLDED : " AND " IS_FOLDED " AND comm = ''", &reader, error);
}

int where_samples(struct inquiry *inquiry, struct op_error *error)
{
	static const enum spec_tag left[] = { SPEC_EVENT, SPEC_COUNT, SPEC_UNIT_MASK };
	const struct profile_query *query = &inquiry->profile->query;
	const struct spec *spec = query->spec;
	const struct {
		bool is_asked;
		int (*judge)(const struct values *values);
		struct column columns[7];
	} facets[] = {
		{ spec_has_cgroups(spec),
		  judge_cgroup,
		  { HASH("sipHash64(cgroup)"), VALUE("cgroup", row.cgroup, COLUMN_TEXT) } },
		{ spec_has(spec, SPEC_COMM),
		  judge_comm,
		  { HASH("sipHash64(comm)"), VALUE("comm", row.comm, COLUMN_TEXT) } },
		{ spec_has(spec, SPEC_APP),
		  judge_app,
		  { HASH("sipHash64(app)"), VALUE("app", row.app, COLUMN_TEXT) } },
		{ choice_is_by_image(spec) || query->excludes_dependent,
		  judge_images,
		  { HASH(IMAGES_HASH), VALUE("image", row.image, COLUMN_TEXT),
		    VALUE("image_kind", row.image_kind, COLUMN_NUMBER),
		    VALUE("app", row.app, COLUMN_TEXT),
		    VALUE("app_kind", row.app_kind, COLUMN_NUMBER),
		    VALUE("separate", row.separate, COLUMN_NUMBER) } },
	};
	int err = count_folded_away(inquiry, error);

	for (size_t i = 0; !err && i < OP_COUNT_OF(facets); i++)
		if (facets[i].is_asked)
			err = choose(inquiry, SAMPLES_WITH_RESENDS, facets[i].columns,
				     facets[i].judge, &inquiry->choice, error);
	choose_numbers(inquiry, SPEC_TGID, "tgid");
	choose_numbers(inquiry, SPEC_TID, "tid");
	choose_numbers(inquiry, SPEC_CPU, "cpu");
	for (size_t i = 0; i < OP_COUNT_OF(left); i++)
		inquiry->rest.values[left[i]] = spec->values[left[i]];
	return err;
}
