/* The chosen samples, added up over all that the report does not show; and their frames' names. */
#include <inttypes.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/fleet/inquiry.h"
#include "utils/profile/choice.h"

enum { IDS_PER_QUERY = 100 * 1000, MOST_COLUMNS = 20 };

/* A row that waits for the names of its frames. */
struct sum {
	struct odb_samples *part;
	uint32_t counter;
	enum odb_counts_kind kind;
	struct odb_count count;
	/* Its ids are so many of the next in the fetcher's list. */
	size_t depth;
};

struct fetcher {
	struct inquiry *inquiry;
	struct fleet_sample row;
	uint64_t step;
	uint64_t is_leaf;
	struct fleet_frame frame;

	OP_ARRAY(struct sum) sums;
	OP_SET(uint64_t) ids;
	/* Positions among those. */
	OP_ARRAY(uint32_t) stacks;
	struct op_buffer events;
	struct op_buffer waits;
	struct op_buffer stack;
	char separate[32];
	struct column columns[MOST_COLUMNS];
	size_t column_count;
};

static void fetcher_free(struct fetcher *fetcher)
{
	op_array_free(&fetcher->sums);
	op_set_free(&fetcher->ids);
	op_array_free(&fetcher->stacks);
	op_buffer_free(&fetcher->events);
	op_buffer_free(&fetcher->waits);
	op_buffer_free(&fetcher->stack);
}

static void list_events(struct fetcher *fetcher)
{
	struct inquiry *inquiry = fetcher->inquiry;

	OP_FOR_EACH (setup, &inquiry->setups) {
		struct odb_samples view = { .counters = { setup->counters, setup->count, 0 } };

		for (size_t i = 0; i < setup->count; i++) {
			bool is_wait = setup->counters[i].event.flags & ODB_EVENT_IS_WAIT;

			if (!choice_has_event(&inquiry->rest, &view, i))
				continue;
			op_buffer_printf(&fetcher->events, "%s%" PRIu64,
					 fetcher->events.size ? "," : "", setup->event + i);
			if (is_wait)
				op_buffer_printf(&fetcher->waits, "%s%" PRIu64,
						 fetcher->waits.size ? "," : "", setup->event + i);
		}
	}
}

/* Only its callers tell where a wait was. */
static const char *stack_column(struct fetcher *fetcher)
{
	if (fetcher->inquiry->profile->query.with_callers)
		return "stack";
	if (!fetcher->waits.size)
		return "arraySlice(stack, -1)";
	op_buffer_printf(&fetcher->stack, "if(event IN (%s), stack, arraySlice(stack, -1))",
			 op_buffer_text(&fetcher->waits));
	return op_buffer_text(&fetcher->stack);
}

#define FETCH(sql, member, type)                                                                   \
	(fetcher->columns[fetcher->column_count++] =                                               \
		 (struct column)COLUMN_AS(sql, struct fetcher, member, type))

#define OF_ROLLUPS(column, otherwise) "if(kind = 'slice', " otherwise ", " column ")"

static void choose_columns(struct fetcher *fetcher, const struct group_keys *keys)
{
	const struct profile *profile = fetcher->inquiry->profile;
	const struct profile_query *query = &profile->query;
	bool by_thread = group_keys_have(keys, "tid");
	bool by_cpu = group_keys_have(keys, "cpu");
	/* What a fold went through is judged for each context, so those stay as on their hosts. */
	bool parts_folds = query->sifts_stacks && profile->longest_rollup;

	fetcher->row = (struct fleet_sample){ .key.host = "",
					      .app = "",
					      .comm = "",
					      .cgroup = "",
					      .tid = ODB_NONE,
					      .cpu = ODB_NONE };
	snprintf(fetcher->separate, sizeof(fetcher->separate), "bitAnd(separate, %d)",
		 OP_SEPARATE_LIB | OP_SEPARATE_KERNEL | (by_thread ? OP_SEPARATE_THREAD : 0) |
			 (by_cpu ? OP_SEPARATE_CPU : 0));
	FETCH("event", row.key.event, COLUMN_NUMBER);
	FETCH(op_buffer_text(&fetcher->inquiry->step), step, COLUMN_NUMBER);
	FETCH(fetcher->separate, row.separate, COLUMN_NUMBER);
	FETCH(by_thread || !(query->ignored & PROFILE_PROCESS) ? "tgid"
							       : "if(" IS_FOLDED ", tgid, 0)",
	      row.tgid, COLUMN_NUMBER);
	if (!keys->count || group_keys_have(keys, "app") || query->with_callers ||
	    query->excludes_dependent) {
		FETCH("app", row.app, COLUMN_TEXT);
		FETCH("app_kind", row.app_kind, COLUMN_NUMBER);
	}
	/* It also tells a folded process from one that was all but gone. */
	FETCH(group_keys_have(keys, "comm") || query->with_callers ? "comm"
								   : "if(" IS_FOLDED ", comm, '')",
	      row.comm, COLUMN_TEXT);
	if (!(query->ignored & PROFILE_HOST) || parts_folds)
		FETCH(query->ignored & PROFILE_HOST ? OF_ROLLUPS("host", "''") : "host",
		      row.key.host, COLUMN_TEXT);
	if (!(query->ignored & PROFILE_CGROUP))
		FETCH("cgroup", row.cgroup, COLUMN_TEXT);
	if (by_thread || parts_folds)
		FETCH(by_thread ? "tid" : OF_ROLLUPS("tid", "4294967295"), row.tid, COLUMN_NUMBER);
	if (by_cpu || parts_folds)
		FETCH(by_cpu ? "cpu" : OF_ROLLUPS("cpu", "4294967295"), row.cpu, COLUMN_NUMBER);
	if (!(query->ignored & PROFILE_CODE) || query->excludes_dependent) {
		FETCH(stack_column(fetcher), row.stack, COLUMN_NUMBERS);
		FETCH("kind = 'leaf'", is_leaf, COLUMN_NUMBER);
	}
	FETCH("sum(samples)", row.samples, COLUMN_NUMBER);
	FETCH("sum(weight)", row.weight, COLUMN_NUMBER);
	fetcher->columns[fetcher->column_count - 2].is_aggregate = true;
	fetcher->columns[fetcher->column_count - 1].is_aggregate = true;
}

static int add_context(struct odb_samples *samples, const struct fleet_sample *row, uint32_t *ret)
{
	struct odb_context who = { .tgid = (uint32_t)row->tgid,
				   .tid = (uint32_t)row->tid,
				   .cpu = (uint32_t)row->cpu,
				   .separate = (uint32_t)row->separate & OP_SEPARATE_ALL };

	op_text_fill(who.comm, sizeof(who.comm), row->comm);
	if (named_image_in(samples, row->app, (uint32_t)row->app_kind, &who.application) ||
	    odb_samples_labels(samples, (struct odb_labels){ row->cgroup, "", row->key.host },
			       &who.labels))
		return -ENOMEM;
	return odb_samples_context(samples, &who, ret);
}

static int take_sum(void *context)
{
	struct fetcher *fetcher = context;
	const struct fleet_sample *row = &fetcher->row;
	struct odb_samples **part = inquiry_part(fetcher->inquiry, row->key.event, fetcher->step);
	struct op_cursor stack = row->stack;

	if (row->app_kind >= ODB_FIRST_TRAIT || stack.left > UINT16_MAX * sizeof(uint64_t))
		return -EBADMSG;
	/* It has arrived since the slices were asked for. */
	if (!part || !*part)
		return 0;

	struct sum sum = { *part,
			   (uint32_t)(row->key.event & FLEET_COUNTER_MASK),
			   fetcher->is_leaf ? ODB_LEAVES : ODB_STACKS,
			   { .node = ODB_NONE, .samples = row->samples, .weight = row->weight },
			   stack.left / sizeof(uint64_t) };

	while (stack.left) {
		uint64_t id = op_cursor_u64(&stack);
		uint32_t number;

		if (op_set_intern(&fetcher->ids, &id, &number) ||
		    !op_array_push(&fetcher->stacks, number))
			return -ENOMEM;
	}
	return add_context(sum.part, row, &sum.count.context) || !op_array_push(&fetcher->sums, sum)
		       ? -ENOMEM
		       : 0;
}

static int fetch_sums(struct fetcher *fetcher, struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer more = { 0 };
	struct inquiry *inquiry = fetcher->inquiry;
	const struct profile_query *query = &inquiry->profile->query;
	struct row_reader reader = { fetcher->columns, fetcher, take_sum, fetcher, MOST_ROWS };

	op_buffer_printf(&more, " AND event IN (%s)%s", op_buffer_text(&fetcher->events),
			 op_buffer_text(&inquiry->choice));
	if ((query->ignored & PROFILE_CODE) && !query->excludes_dependent)
		op_buffer_printf(&more, " AND kind != 'leaf'");
	if (more.failed || fetcher->events.failed || fetcher->waits.failed || fetcher->stack.failed)
		return op_fail_memory(error);
	return inquiry_select(inquiry, SAMPLES, inquiry_kinds(inquiry), op_buffer_text(&more),
			      &reader, error);
}

static int take_frame(void *context)
{
	const struct fetcher *fetcher = context;
	const struct fleet_frame *row = &fetcher->frame;
	struct named_frame frame = { row->id,
				     row->image,
				     row->symbol,
				     row->inlined,
				     (uint32_t)row->image_kind,
				     (uint32_t)row->flags,
				     .cause = (uint32_t)row->cause };

	if (row->image_kind >= ODB_FIRST_TRAIT)
		return -EBADMSG;
	return named_frames_add(fetcher->inquiry->names, frame) ? 0 : -ENOMEM;
}

#define FRAME(name, type) COLUMN_AS(#name, struct fleet_frame, name, type)

static int fetch_frames(struct fetcher *fetcher, size_t first, struct op_error *error)
{
	static const struct column columns[] = {
		FRAME(id, COLUMN_NUMBER),	  FRAME(image, COLUMN_TEXT),
		FRAME(image_kind, COLUMN_NUMBER), FRAME(symbol, COLUMN_TEXT),
		FRAME(inlined, COLUMN_TEXTS),	  FRAME(flags, COLUMN_NUMBER),
		FRAME(cause, COLUMN_NUMBER),	  { 0 },
	};
	OP_AUTO(op_buffer_free) struct op_buffer clause = { 0 };
	const struct inquiry *inquiry = fetcher->inquiry;
	struct row_reader reader = { columns, &fetcher->frame, take_frame, fetcher, MOST_ROWS };
	uint64_t day = inquiry->machine.wall_start / OP_DAY * (OP_DAY / OP_SECOND);

	op_buffer_printf(&clause, "WHERE day >= toDateTime(%" PRIu64 ") AND id IN ", day);
	for (size_t i = first; i < MIN(first + IDS_PER_QUERY, fetcher->ids.count); i++)
		op_buffer_printf(&clause, "%c%" PRIu64, i == first ? '(' : ',',
				 fetcher->ids.items[i]);
	op_buffer_printf(&clause, ")");
	return clause.failed ? op_fail_memory(error)
			     : engine_select(&inquiry->engine, fleet_frames.name,
					     op_buffer_text(&clause), &reader, error);
}

/* Returns -ENOENT if a frame has no name. */
static int add_sum(const struct fetcher *fetcher, struct sum sum, size_t position)
{
	struct odb_samples *samples = sum.part;
	uint32_t program = samples->contexts.items[sum.count.context].application;

	for (size_t i = position; i < position + sum.depth; i++) {
		const struct named_frame *frame =
			op_map_get(&fetcher->inquiry->names->by_id,
				   fetcher->ids.items[fetcher->stacks.items[i]]);
		struct odb_node node = { .caller = sum.count.node };

		if (!frame)
			return -ENOENT;
		if (named_frame_in(samples, frame, &node.frame) ||
		    odb_samples_call(samples, node, &sum.count.node))
			return -ENOMEM;
	}
	if (!sum.depth &&
	    odb_samples_node(samples, ODB_NONE, odb_anywhere_in(program), &sum.count.node))
		return -ENOMEM;
	return odb_counts_add(&samples->counters.items[sum.counter].counts[sum.kind], sum.count);
}

int sums_fetch(struct inquiry *inquiry, const struct group_keys *keys, struct op_error *error)
{
	OP_AUTO(fetcher_free) struct fetcher fetcher = { .inquiry = inquiry };
	size_t position = 0;

	list_events(&fetcher);
	if (!fetcher.events.size && !fetcher.events.failed)
		return 0;
	choose_columns(&fetcher, keys);

	int err = fetch_sums(&fetcher, error);

	for (size_t first = 0; !err && first < fetcher.ids.count; first += IDS_PER_QUERY)
		err = fetch_frames(&fetcher, first, error);
	if (err)
		return err;
	OP_FOR_EACH (sum, &fetcher.sums) {
		err = add_sum(&fetcher, *sum, position);
		if (err == -ENOENT)
			return op_fail(error, err,
				       "%s lacks the names of some samples; keep its days for as "
				       "long as those of %s",
				       fleet_frames.name, fleet_samples.name);
		if (err)
			return op_fail_memory(error);
		position += sum->depth;
	}
	return 0;
}
