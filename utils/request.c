#include "utils/request.h"

#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "utils/profile/folds.h"
#include "utils/profile/through.h"

enum {
	OPTION_SESSION_DIR = OP_OPTION_OWN,
	OPTION_SINCE,
	OPTION_UNTIL,
	OPTION_THROUGH,
	OPTION_NOT_THROUGH
};

const struct poptOption request_options[] = {
	OP_VALUED("session-dir", 0, OPTION_SESSION_DIR, "DIR",
		  "./" OP_LOCAL_SESSION_DIR " if it exists, else " OP_SERVICE_SESSION_DIR),
	OP_VALUED("since", 0, OPTION_SINCE, "TIME",
		  "from then on: 10m, 03:12, yesterday, ISO 8601"),
	OP_VALUED("until", 0, OPTION_UNTIL, "TIME", "up to then"),
	OP_VALUED("image-path", 'p', 'p', "DIRS",
		  "also look here for files of which no copy was kept"),
	OP_VALUED("root", 'R', 'R', "DIR", "look for those, and first for debug files, here"),
	OP_VALUED("include-symbols", 'i', 'i', "LIST", "only samples in these symbols"),
	OP_VALUED("exclude-symbols", 'e', 'e', "LIST", "no samples in these symbols"),
	OP_VALUED("through", 0, OPTION_THROUGH, "LIST", "only stacks with one of these functions"),
	OP_VALUED("not-through", 0, OPTION_NOT_THROUGH, "LIST",
		  "no stacks with one of these functions"),
	OP_FLAG("exclude-dependent", 'x', 'x', "only samples in each application's own image"),
	OP_VALUED("merge", 'm', 'm', "LIST", "add up cpu, tid, tgid, lib, unitmask, all"),
	OP_VALUED("threshold", 't', 't', "PERCENT", "hide what has a smaller share"),
	OP_VALUED("demangle", 'D', 'D', "STYLE", "none, normal or smart"),
	OP_VALUED("verbose", 'V', 'V', "LIST", "list what was read: stats, sfile, all"),
	POPT_TABLEEND,
};

void request_free(struct request *request)
{
	namer_destroy(request->namer);
	profile_free(&request->profile);
	named_frames_free(&request->fleet.names);
	spec_free(&request->spec);
	symbol_filter_free(&request->symbols);
	symbol_filter_free(&request->through);
}

static int take_merge(struct request *request, const char *item, struct op_error *error)
{
	bool all = !strcmp(item, "all");
	bool cpu = !strcmp(item, "cpu");
	bool tid = !strcmp(item, "tid");
	bool tgid = !strcmp(item, "tgid");
	bool lib = !strcmp(item, "lib") || !strcmp(item, "library");
	bool masks = !strcmp(item, "unitmask");

	if (!all && !cpu && !tid && !tgid && !lib && !masks)
		return op_fail(error, -EINVAL,
			       "--merge: '%s' is none of cpu, tid, tgid, lib, unitmask, all", item);
	request->report.merges_cpus |= all || cpu;
	request->report.merges_threads |= tid;
	request->report.merges_processes |= all || tgid;
	request->profile.query.merges_libraries |= all || lib;
	request->profile.query.merges_unit_masks |= all || masks;
	return 0;
}

static int take_verbose(struct request *request, const char *item, struct op_error *error)
{
	bool all = !strcmp(item, "all") || !strcmp(item, "debug") || !strcmp(item, "level1");
	bool statistics = !strcmp(item, "stats");
	bool images = !strcmp(item, "sfile") || !strcmp(item, "bfd");

	if (!all && !statistics && !images && strcmp(item, "xml") != 0)
		return op_fail(error, -EINVAL,
			       "--verbose: '%s' is none of stats, sfile, bfd, debug, level1, xml, "
			       "all",
			       item);
	request->tells_statistics |= all || statistics;
	request->tells_images |= all || images;
	return 0;
}

static int take_list(struct request *request, const char *text,
		     int (*take)(struct request *, const char *, struct op_error *),
		     struct op_error *error)
{
	OP_AUTO(op_freep) char *copy = strdup(text);
	char *list = copy;
	int err = copy ? 0 : op_fail_memory(error);

	for (const char *item; !err && (item = op_next_item(&list));)
		err = take(request, item, error);
	return err;
}

static int take_threshold(struct request *request, const char *text, struct op_error *error)
{
	char *end;
	double percent = strtod(text, &end);

	if (end == text || (*end && strcmp(end, "%") != 0) || !(percent >= 0 && percent <= 100))
		return op_fail(error, -EINVAL,
			       "--threshold: '%s' is not a percentage from 0 to 100", text);
	request->report.threshold = percent;
	request->has_chosen_threshold = true;
	return 0;
}

static int take_style(struct request *request, const char *name, struct op_error *error)
{
	static const char *const names[] = {
		[NAMES_MANGLED] = "none",
		[NAMES_FULL] = "normal",
		[NAMES_SHORT] = "smart",
	};

	for (enum name_style style = 0; style < OP_COUNT_OF(names); style++) {
		if (!strcmp(name, names[style])) {
			request->style = style;
			request->has_chosen_style = true;
			return 0;
		}
	}
	return op_fail(error, -EINVAL, "--demangle: '%s' is none of none, normal, smart", name);
}

int request_take(struct request *request, int option, const char *argument, struct op_error *error)
{
	struct symbol_filter *symbols = &request->symbols;

	switch (option) {
	case 'i':
	case 'e':
		if (symbol_list_add(option == 'i' ? &symbols->included : &symbols->excluded,
				    argument))
			return op_fail_memory(error);
		break;
	case OPTION_THROUGH:
	case OPTION_NOT_THROUGH:
		if (symbol_list_add(option == OPTION_THROUGH ? &request->through.included
							     : &request->through.excluded,
				    argument))
			return op_fail_memory(error);
		break;
	case 'x':
		request->profile.query.excludes_dependent = true;
		break;
	case OPTION_SINCE:
		request->since = argument;
		break;
	case OPTION_UNTIL:
		request->until = argument;
		break;
	case 'p':
		request->profile.query.image_paths = argument;
		break;
	case 'R':
		request->profile.query.root = argument;
		break;
	case 'm':
		return take_list(request, argument, take_merge, error);
	case 't':
		return take_threshold(request, argument, error);
	case 'D':
		return take_style(request, argument, error);
	case 'V':
		return take_list(request, argument, take_verbose, error);
	default:
		request->session_dir = argument;
	}
	return 0;
}

static bool is_directory(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISDIR(status.st_mode);
}

static const char *default_session_dir(void)
{
	const char *path = is_directory(OP_LOCAL_SESSION_DIR) ? "./" OP_LOCAL_SESSION_DIR
							      : OP_SERVICE_SESSION_DIR;

	fprintf(stderr, "Using %s for the session directory.\n", path);
	return path;
}

static int find_samples(struct request *request, struct op_error *error)
{
	const char *archive = spec_single(&request->spec, SPEC_ARCHIVE, NULL);
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };

	if (!archive) {
		if (!request->session_dir)
			request->session_dir = default_session_dir();
		request->loaded_dir = request->session_dir;
		return 0;
	}
	op_buffer_printf(&path, "%s" OP_SERVICE_SESSION_DIR, archive);
	/* Before OProfile 1.0, an archive had the session under its own path. */
	if (!is_directory(op_buffer_text(&path)) && request->session_dir) {
		path.size = 0;
		op_buffer_printf(&path, "%s/%s", archive, request->session_dir);
	}
	if (access(op_buffer_text(&path), F_OK) && errno != EACCES)
		return op_fail(error, -ENOENT,
			       "%s is no archive: it has no " OP_SERVICE_SESSION_DIR, archive);
	request->profile.query.root = archive;
	request->loaded_dir = op_pool_intern(&request->spec.strings, op_buffer_text(&path));
	return request->loaded_dir ? 0 : op_fail_memory(error);
}

static int load_profile(struct request *request, struct op_warner warner, struct op_error *error)
{
	if (request->fleet.server.url)
		return fleet_load(&request->fleet, &request->profile, &request->report.keys, warner,
				  error);
	if (spec_has(&request->spec, SPEC_HOST))
		return op_fail(error, -EINVAL, "host: needs a fleet: opreport --from");

	int err = find_samples(request, error);

	if (err)
		return err;
	return request->load ? request->load(request->load_context, &request->profile, error)
			     : profile_load(&request->profile, request->loaded_dir, warner, error);
}

static void tell(const struct request *request)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	const struct odb_samples *sum = &request->profile.sum;

	for (size_t i = 0; request->tells_statistics && i < sum->counters.count; i++) {
		text.size = 0;
		odb_stats_describe(&sum->counters.items[i].stats, &text);
		op_text_say(stderr, "event", "%s: %s", sum->counters.items[i].event.name,
			    op_buffer_text(&text));
	}
	for (uint32_t i = 0; request->tells_images && i < sum->images.count; i++)
		op_text_say(stderr, "image", "%s", namer_image(request->namer, i));
}

bool request_asks_through(const struct request *request)
{
	return symbol_filter_is_set(&request->through) || spec_has(&request->spec, SPEC_THROUGH) ||
	       spec_has(&request->spec, SPEC_NOT_THROUGH);
}

static bool has_any_stacks(const struct profile *profile)
{
	OP_FOR_EACH (counter, &profile->sum.counters)
		if (counter->event.depth)
			return true;
	return false;
}

static int check_stacks(const struct request *request, struct op_warner warner,
			struct op_error *error)
{
	const struct profile *profile = &request->profile;
	const char *asker = request->needs_stacks;
	bool has_arcs = false;

	if ((!asker && !request_asks_through(request)) || has_any_stacks(profile))
		return 0;
	OP_FOR_EACH (counter, &profile->sum.counters)
		has_arcs |= counter->counts[ODB_ARCS].count > 0;
	if (profile_is_of_oprofile(profile) &&
	    (request->report.tree || request_asks_through(request)))
		return op_fail(
			error, -ENODATA,
			"%s needs whole call stacks, and OProfile kept at most single calls, "
			"which --callgraph shows",
			request->report.tree ? asker : "choosing by through or not-through");
	/* OProfile's scripts count on an answer. */
	if (profile_is_of_oprofile(profile) && !has_arcs)
		op_warn(&warner, "these samples were recorded without --callgraph, so they have no "
				 "callers");
	if (has_arcs || profile_is_of_oprofile(profile))
		return 0;
	return op_fail(error, -ENODATA,
		       "%s needs call stacks, and these samples have none; record with operf "
		       "--callgraph, or opcontrol --callgraph=DEPTH",
		       asker ? asker : "choosing by through or not-through");
}

/* If the specification has @tag, fill @list from it and let that replace *chosen. */
static int take_tag(const struct spec *spec, enum spec_tag tag, struct symbol_list *list,
		    struct symbol_list *chosen)
{
	list->is_given = spec_has(spec, tag);
	OP_FOR_EACH (value, &spec->values[tag])
		if (!op_pool_intern(&list->names, value->text))
			return -ENOMEM;
	if (list->is_given)
		*chosen = *list;
	return 0;
}

static int choose_stacks(struct request *request, struct op_warner warner, struct op_error *error)
{
	OP_AUTO(symbol_filter_free) struct symbol_filter tags = { 0 };
	struct symbol_filter borrowed = request->through;

	if (take_tag(&request->spec, SPEC_THROUGH, &tags.included, &borrowed.included) ||
	    take_tag(&request->spec, SPEC_NOT_THROUGH, &tags.excluded, &borrowed.excluded))
		return op_fail_memory(error);
	return through_apply(&borrowed, &request->profile, request->namer, warner, error);
}

/* Of a folded stack, a report can have the function or all the callers that were kept. */
static int choose_samples(struct request *request, bool prefers_callers, struct op_warner warner,
			  struct op_error *error)
{
	struct profile *profile = &request->profile;
	int err = request_asks_through(request) ? choose_stacks(request, warner, error) : 0;

	if (!err && symbol_filter_is_set(&request->symbols) && folds_open_all(profile))
		return op_fail_memory(error);
	if (!err)
		err = symbol_filter_apply(&request->symbols, profile, request->namer, error);
	if (err || !profile->query.with_callers)
		return err;
	if ((has_any_stacks(profile) || !profile_is_of_oprofile(profile)) &&
	    wholeness_measure(profile))
		return op_fail_memory(error);
	if (!prefers_callers && folds_open_all(profile))
		return op_fail_memory(error);
	return 0;
}

int request_load(struct request *request, const char *const *words, struct op_warner warner,
		 struct op_error *error)
{
	struct profile *profile = &request->profile;
	int err = spec_parse(words, &request->spec, error);
	const char *since = spec_single(&request->spec, SPEC_SINCE, request->since);
	const char *until = spec_single(&request->spec, SPEC_UNTIL, request->until);
	bool prefers_callers =
		profile->query.with_callers && request->report.tree != REPORT_TREE_OF_CALLERS;

	profile->query.spec = &request->spec;
	if (!err && spec_has(&request->spec, SPEC_FIELD) && profile->query.details != ODB_FIELDS)
		err = op_fail(error, -EINVAL, "field: goes with opreport --by=value");
	if (!err && request_asks_through(request) && profile->query.details)
		err = op_fail(error, -EINVAL,
			      "what --sample adds is stored without callers, so its keys do not go "
			      "with through or not-through");
	if (request_asks_through(request)) {
		profile->query.with_callers = profile->query.sifts_stacks = true;
		profile->query.ignored &= ~(unsigned)PROFILE_CODE;
	}
	if (!err && (since || until))
		err = when_parse_range(since, until, op_clock(CLOCK_REALTIME),
				       &profile->query.range, error);
	if (!err)
		err = load_profile(request, warner, error);
	if (!err)
		err = check_stacks(request, warner, error);
	if (err)
		return err;
	if (namer_create(profile, request->style, warner, &request->namer))
		return op_fail_memory(error);
	tell(request);
	if (profile_is_timed(profile) && !request->load) {
		struct when_range extent = coverage_extent(&profile->covered);

		op_text_say(stderr, "Samples", "from %s to %s, in %s",
			    when_for_people(extent.since).text, when_for_people(extent.until).text,
			    op_buffer_text(&profile->sources));
		coverage_explain(&profile->covered, profile->query.range, warner);
	}
	return choose_samples(request, prefers_callers, warner, error);
}
