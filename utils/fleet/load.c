#include "utils/fleet/load.h"

#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "utils/fleet/inquiry.h"
#include "utils/profile/derived.h"

static void inquiry_free(struct inquiry *inquiry)
{
	for (size_t i = 0; inquiry->parts && i < inquiry->setups.count * inquiry->steps; i++) {
		if (inquiry->parts[i])
			odb_samples_free(inquiry->parts[i]);
		free(inquiry->parts[i]);
		if (inquiry->covered_by)
			op_array_free(&inquiry->covered_by[i]);
	}
	for (size_t i = 0; inquiry->covered_in && i < inquiry->steps; i++)
		op_array_free(&inquiry->covered_in[i]);
	free(inquiry->parts);
	free(inquiry->covered_in);
	free(inquiry->covered_by);
	op_array_free(&inquiry->covered);
	op_array_free(&inquiry->setups);
	op_buffer_free(&inquiry->time);
	op_buffer_free(&inquiry->hosts);
	op_buffer_free(&inquiry->choice);
	op_buffer_free(&inquiry->step);
	op_buffer_free(&inquiry->clause);
}

const char *inquiry_kinds(const struct inquiry *inquiry)
{
	return profile_takes_totals(inquiry->profile) ? "kind IN ('slice', 'moment')"
						      : "kind != 'moment'";
}

int inquiry_select(struct inquiry *inquiry, const char *table, const char *condition,
		   const char *more, const struct row_reader *reader, struct op_error *error)
{
	struct op_buffer *clause = &inquiry->clause;

	clause->size = 0;
	op_buffer_printf(clause, "WHERE %s%s%s%s", condition, op_buffer_text(&inquiry->time),
			 op_buffer_text(&inquiry->hosts), more);

	const char *text = op_buffer_text(clause);

	if (clause->failed || inquiry->time.failed || inquiry->hosts.failed ||
	    inquiry->choice.failed || inquiry->step.failed)
		return op_fail_memory(error);
	return engine_select(&inquiry->engine, table, text, reader, error);
}

struct odb_samples **inquiry_part(const struct inquiry *inquiry, uint64_t event, uint64_t step)
{
	for (size_t i = 0; step < inquiry->steps && i < inquiry->setups.count; i++)
		if (event - inquiry->setups.items[i].event < inquiry->setups.items[i].count)
			return &inquiry->parts[i * inquiry->steps + step];
	return NULL;
}

static uint64_t length_of(const coverage *covered)
{
	uint64_t length = 0;

	OP_FOR_EACH (range, covered)
		length += range->until - range->since;
	return length;
}

/* Hosts record side by side, so cores are those of the fleet over the time that passed. */
static void settle_time(struct inquiry *inquiry)
{
	struct profile *profile = inquiry->profile;
	coverage of_parts = profile->covered;

	OP_FOR_EACH (event, &profile->events) {
		event->duration = MIN(event->duration, length_of(&inquiry->covered));
		for (size_t i = 0; i < event->recorded.count; i++)
			event->recorded.items[i] =
				MIN(event->recorded.items[i], length_of(&inquiry->covered_in[i]));
	}
	for (size_t i = 0; i < profile->steps.recorded.count; i++)
		profile->steps.recorded.items[i] =
			MIN(profile->steps.recorded.items[i], length_of(&inquiry->covered_in[i]));
	profile->covered = inquiry->covered;
	inquiry->covered = of_parts;
}

static int add_parts(struct inquiry *inquiry)
{
	struct profile *profile = inquiry->profile;
	const struct spec *whole = profile->query.spec;
	int err = 0;

	profile->query.spec = &inquiry->rest;
	for (size_t i = 0; !err && i < inquiry->setups.count * inquiry->steps; i++) {
		if (!inquiry->parts[i])
			continue;
		inquiry->parts[i]->info.end = length_of(&inquiry->covered_by[i]);
		err = profile_add(profile, inquiry->parts[i]);
		odb_samples_free(inquiry->parts[i]);
	}
	profile->query.spec = whole;
	profile->sum.info = inquiry->machine;
	settle_time(inquiry);
	return err;
}

static int load_once(struct fleet *fleet, struct engine engine, struct profile *profile,
		     const struct group_keys *keys, struct op_warner warner, struct op_error *error)
{
	OP_AUTO(inquiry_free)
	struct inquiry inquiry = { engine, profile, &fleet->names, .warner = warner };
	int err = where_slices(&inquiry, error);

	profile->named = &fleet->names;
	profile->is_partial = engine.skips_shards;
	op_buffer_printf(&profile->sources, "%s", fleet->server.url);
	if (err || (err = recordings_find(&inquiry, error)) ||
	    (err = where_samples(&inquiry, error)) || (err = sums_fetch(&inquiry, keys, error)))
		return err;
	return add_parts(&inquiry) ? op_fail_memory(error) : profile_finish(profile, error);
}

static int check_query(const struct profile_query *query, const struct group_keys *keys,
		       struct op_error *error)
{
	const struct spec *spec = query->spec;

	if (spec_has(spec, SPEC_ARCHIVE) || spec_has(spec, SPEC_SESSION) ||
	    spec_has(spec, SPEC_SESSION_EXCLUDE))
		return op_fail(error, -EINVAL,
			       "a fleet has no sessions or archives; choose by host: and by time");
	if (query->root || query->image_paths)
		return op_fail(error, -EINVAL,
			       "a fleet's samples were named on their hosts, so --root and "
			       "--image-path do not go with --from");
	if (query->details || derived_are_wanted(spec))
		return op_fail(error, -EINVAL,
			       "what --sample adds is not sent to a fleet; ask on the host");
	for (size_t i = 0; i < keys->count; i++)
		if (keys->items[i]->aspect == PROFILE_CMDLINE ||
		    keys->items[i]->kind == GROUP_SOURCE)
			return op_fail(error, -EINVAL,
				       "what --by=%s needs is not sent to a fleet; ask on the host",
				       keys->items[i]->name);
	return 0;
}

OP_DEFINE_CLEANUP(struct http, http_close)

int fleet_load(struct fleet *fleet, struct profile *profile, const struct group_keys *keys,
	       struct op_warner warner, struct op_error *error)
{
	OP_AUTO(http_closep) struct http *http = NULL;
	struct profile_query query = profile->query;
	int err = check_query(&query, keys, error);

	if (err || (err = http_open(&fleet->server, warner, &http, error)))
		return err;
	err = load_once(fleet, (struct engine){ http, false }, profile, keys, warner, error);
	if (err != -EHOSTUNREACH)
		return err;
	if (!fleet->allows_partial) {
		op_error_prefix(error, "only --partial gives a report");
		return err;
	}
	op_warn(&warner, "%s", error->message);
	profile_free(profile);
	*profile = (struct profile){ .query = query };
	return load_once(fleet, (struct engine){ http, true }, profile, keys, warner, error);
}
