/* The PMUs in sysfs: their types and CPUs, the bits of their terms, and their named events. */
#include <fcntl.h>
#include <inttypes.h>
#include <limits.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "libop/perf/event_sources.h"

enum { LARGEST_FILE = 64 << 10, PMU_NAME_SIZE = sizeof(((struct op_event_part *)0)->pmu) };

struct pmu {
	char name[PMU_NAME_SIZE];
	uint32_t type;
	/* It has a file "cpus", or "cpumask". */
	bool is_core;
	bool is_uncore;
};

struct machine {
	struct op_event_site site;
	OP_ARRAY(struct pmu) pmus;
	size_t core_count;
};

struct path {
	char text[PATH_MAX];
};

static struct path path_of(struct op_event_site site, const char *pmu, const char *folder,
			   const char *file)
{
	struct path path;

	snprintf(path.text, sizeof(path.text), "%s/%s/%s%s", site.pmus ? site.pmus : OP_PMU_DIR,
		 pmu, folder, file);
	return path;
}

/* The file's first line, to be freed; or NULL. @folder is empty or ends with a slash. */
static char *read_line(struct op_event_site site, const char *pmu, const char *folder,
		       const char *file)
{
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };

	if (op_read_file(AT_FDCWD, path_of(site, pmu, folder, file).text, LARGEST_FILE, &content))
		return NULL;

	const char *text = op_buffer_text(&content);

	return strndup(text, strcspn(text, "\n"));
}

static void add_pmu(void *context, const char *name)
{
	struct machine *machine = context;
	OP_AUTO(op_freep) char *text = read_line(machine->site, name, "", "type");
	uint64_t type;

	if (!text || !op_parse_number(text, UINT32_MAX, &type) || strlen(name) >= PMU_NAME_SIZE)
		return;

	struct pmu pmu = { .type = (uint32_t)type };

	op_text_fill(pmu.name, sizeof(pmu.name), name);
	pmu.is_core = !access(path_of(machine->site, name, "", "cpus").text, F_OK);
	pmu.is_uncore =
		!pmu.is_core && !access(path_of(machine->site, name, "", "cpumask").text, F_OK);
	if (op_array_push(&machine->pmus, pmu))
		machine->core_count += pmu.is_core;
}

static struct machine survey(struct op_event_site site)
{
	struct machine machine = { .site = site };

	op_each_entry(AT_FDCWD, site.pmus ? site.pmus : OP_PMU_DIR, add_pmu, &machine);
	return machine;
}

static void free_machine(struct machine *machine)
{
	op_array_free(&machine->pmus);
}

static bool is_hybrid(const struct machine *machine)
{
	return machine->core_count > 1;
}

static void bind_part(const struct machine *machine, const struct pmu *pmu, struct op_event *event,
		      struct op_event_part *part)
{
	bool is_one_kind = pmu->is_core && is_hybrid(machine);

	if (is_one_kind || pmu->is_uncore)
		op_text_fill(part->pmu, sizeof(part->pmu), pmu->name);
	event->is_uncore = pmu->is_uncore;
	event->is_partial = is_one_kind && event->part_count < machine->core_count;
}

static int add_part(const struct machine *machine, const struct pmu *pmu, struct op_event_part part,
		    struct op_event *event, struct op_error *error)
{
	if (event->part_count == OP_MAX_EVENT_PARTS)
		return op_fail(error, -EINVAL,
			       "there are more than %d kinds of cores; name one, as in %s/.../",
			       OP_MAX_EVENT_PARTS, pmu->name);
	event->parts[event->part_count++] = part;
	bind_part(machine, pmu, event, &event->parts[event->part_count - 1]);
	return 1;
}

/* A generic or raw event, for one kind of core. */
static struct op_event_part aimed_at(const struct pmu *pmu, struct op_event_part part)
{
	if (part.type == PERF_TYPE_RAW)
		part.type = pmu->type;
	else
		part.config[0] |= (uint64_t)pmu->type << PERF_PMU_TYPE_SHIFT;
	return part;
}

int op_pmu_spread(struct op_event_site site, struct op_event *event, struct op_error *error)
{
	OP_AUTO(free_machine) struct machine machine = survey(site);
	struct op_event_part common = event->parts[0];

	if (!is_hybrid(&machine))
		return 1;
	event->part_count = 0;
	OP_FOR_EACH (pmu, &machine.pmus)
		if (pmu->is_core &&
		    add_part(&machine, pmu, aimed_at(pmu, common), event, error) < 0)
			return -EINVAL;
	return 1;
}

void op_pmu_bind(struct op_event_site site, struct op_event *event)
{
	OP_AUTO(free_machine) struct machine machine = survey(site);

	OP_FOR_EACH (pmu, &machine.pmus)
		if (pmu->type == event->parts[0].type)
			bind_part(&machine, pmu, event, &event->parts[0]);
}

static bool serves(struct op_event_site site, const struct op_event *event, const char *pmu,
		   uint32_t wanted)
{
	OP_AUTO(op_freep)
	char *text = read_line(site, pmu, "", event->is_uncore ? "cpumask" : "cpus");
	op_cpu_list cpus = { 0 };
	bool is_listed = false;

	if (text && op_parse_cpus(text, &cpus))
		OP_FOR_EACH (cpu, &cpus)
			is_listed |= *cpu == wanted;
	op_array_free(&cpus);
	return is_listed;
}

int op_event_part_for(struct op_event_site site, const struct op_event *event, uint32_t cpu)
{
	for (uint32_t i = 0; i < event->part_count; i++)
		if (!event->parts[i].pmu[0] || serves(site, event, event->parts[i].pmu, cpu))
			return (int)i;
	return event->part_count ? -ENODEV : 0;
}

/* One PMU's terms on their way into a part. */
struct encoding {
	const struct machine *machine;
	const struct pmu *pmu;
	struct op_event *event;
	struct op_event_part part;
	/* The terms that a named event leaves to the user, each between commas. */
	char wanting[OP_EVENT_TEXT_SIZE];
};

static uint64_t *config_named(struct op_event_part *part, const char *name)
{
	static const char *const names[] = { "config", "config1", "config2" };

	for (size_t i = 0; i < OP_COUNT_OF(names); i++)
		if (!strcmp(name, names[i]))
			return &part->config[i];
	return NULL;
}

/* @format is like "config:0-7,32-35". The value's bits go to those places, the lowest first. */
static int place_bits(struct op_event_part *part, const char *term, char *format, uint64_t value,
		      struct op_error *error)
{
	uint64_t *config = config_named(part, strsep(&format, ":"));
	op_cpu_list bits = { 0 };
	bool is_usable = config && format && op_parse_cpus(format, &bits);
	uint64_t rest = value;
	size_t width = bits.count;

	OP_FOR_EACH (bit, &bits) {
		is_usable &= *bit < 64;
		if (is_usable)
			*config = (*config & ~(UINT64_C(1) << *bit)) | (rest & 1) << *bit;
		rest >>= 1;
	}
	op_array_free(&bits);
	if (!is_usable)
		return op_fail(error, -ENOTSUP,
			       "the term '%s' is not in config, config1 or config2", term);
	if (rest)
		return op_fail(error, -EINVAL, "%#" PRIx64 " does not fit the %zu bits of '%s'",
			       value, width, term);
	return 0;
}

/* Files such as NAME.scale and NAME.unit describe an event. */
static bool is_event_file(const char *name)
{
	const char *dot = strrchr(name, '.');

	return !dot || (strcmp(dot, ".scale") != 0 && strcmp(dot, ".unit") != 0 &&
			strcmp(dot, ".per-pkg") != 0 && strcmp(dot, ".snapshot") != 0);
}

static void offer_name(void *guess, const char *name)
{
	if (is_event_file(name))
		op_guess_offer(guess, name);
}

static void add_to_list(void *context, const char *name)
{
	struct op_buffer *list = context;

	op_buffer_printf(list, "%s, ", name);
}

static int fail_unknown_term(const struct encoding *encoding, const char *term,
			     struct op_error *error)
{
	const char *pmu = encoding->pmu->name;
	struct path formats = path_of(encoding->machine->site, pmu, "format", "");
	OP_AUTO(op_buffer_free) struct op_buffer terms = { 0 };
	struct op_guess guess = { .wanted = term };

	op_each_entry(AT_FDCWD, formats.text, offer_name, &guess);
	op_each_entry(AT_FDCWD, path_of(encoding->machine->site, pmu, "events", "").text,
		      offer_name, &guess);
	if (guess.best[0])
		return op_fail(error, -EINVAL, "%s has no event or term '%s'; did you mean '%s'?",
			       pmu, term, guess.best);
	op_each_entry(AT_FDCWD, formats.text, add_to_list, &terms);
	return op_fail(error, -EINVAL,
		       "%s has no event or term '%s'; its terms are %sconfig, config1, config2, "
		       "period and name",
		       pmu, term, op_buffer_text(&terms));
}

static void want(struct encoding *encoding, const char *term, bool is_wanted)
{
	char *list = encoding->wanting;
	char item[OP_EVENT_TEXT_SIZE];
	size_t length = (size_t)snprintf(item, sizeof(item), ",%.200s,", term);
	char *at = strstr(list, item);

	if (at && !is_wanted)
		memmove(at, at + length, strlen(at + length) + 1);
	else if (!at && is_wanted && strlen(list) + length < sizeof(encoding->wanting))
		memcpy(list + strlen(list), item, length + 1);
}

/* TERM[=VALUE]. Returns 1, or 0 if the PMU has no such term. */
static int apply_term(struct encoding *encoding, const char *term, const char *text,
		      struct op_error *error)
{
	OP_AUTO(op_freep)
	char *format = read_line(encoding->machine->site, encoding->pmu->name, "format/", term);
	uint64_t *config = config_named(&encoding->part, term);
	bool is_period = !strcmp(term, "period");
	bool is_open = text && !strcmp(text, "?");
	uint64_t value = 1;

	if (!format && !config && !is_period)
		return 0;
	want(encoding, term, is_open);
	if (is_open)
		return 1;
	if (text && !op_parse_number(text, is_period ? INT64_MAX : UINT64_MAX, &value))
		return op_fail(error, -EINVAL, "%s: '%s' is not a number", term, text);
	if (format)
		return place_bits(&encoding->part, term, format, value, error) ? -EINVAL : 1;
	*(config ? config : &encoding->event->period) = value;
	return 1;
}

/* Returns 1, or 0 if the PMU has no such event. */
static int apply_event(struct encoding *encoding, const char *name, struct op_error *error)
{
	const struct pmu *pmu = encoding->pmu;
	OP_AUTO(op_freep)
	char *terms = is_event_file(name)
			      ? read_line(encoding->machine->site, pmu->name, "events/", name)
			      : NULL;

	for (char *rest = terms, *value; (value = strsep(&rest, ","));) {
		const char *term = strsep(&value, "=");
		int found = apply_term(encoding, term, value, error);

		if (found <= 0)
			return found ? found : fail_unknown_term(encoding, term, error);
	}
	return terms != NULL;
}

/* As in cpu_atom/cycles/ and cpu/r1a8/. */
static int apply_generic(struct encoding *encoding, const char *name)
{
	const struct pmu *pmu = encoding->pmu;
	struct op_event generic = { 0 };
	const struct op_event_part *part = &generic.parts[0];

	if (!op_generic_find(name, 0, &generic) || part->type == PERF_TYPE_SOFTWARE)
		return 0;
	if (part->type == PERF_TYPE_RAW)
		encoding->part.config[0] = part->config[0];
	else if (pmu->is_core || pmu->type == PERF_TYPE_RAW)
		encoding->part = is_hybrid(encoding->machine) ? aimed_at(pmu, *part) : *part;
	else
		return 0;
	return 1;
}

static int finish(struct encoding *encoding, struct op_error *error)
{
	const char *term = encoding->wanting + 1;

	if (encoding->wanting[0])
		return op_fail(error, -EINVAL, "the term '%.*s' needs a value",
			       (int)strcspn(term, ","), term);
	return add_part(encoding->machine, encoding->pmu, encoding->part, encoding->event, error);
}

static int encode(const struct machine *machine, const struct pmu *pmu, const char *terms,
		  struct op_event *event, struct op_error *error)
{
	struct encoding encoding = { machine, pmu, event, { .type = pmu->type }, "" };
	char copy[OP_EVENT_TEXT_SIZE];

	op_text_fill(copy, sizeof(copy), terms);
	for (char *rest = *copy ? copy : NULL, *value; (value = strsep(&rest, ","));) {
		const char *term = strsep(&value, "=");

		if (value && *value && !strcmp(term, "name")) {
			op_text_fill(event->name, sizeof(event->name), value);
			continue;
		}

		int found = apply_term(&encoding, term, value, error);

		if (!found && !value)
			found = apply_event(&encoding, term, error);
		if (!found && !value)
			found = apply_generic(&encoding, term);
		if (found <= 0)
			return found ? found : fail_unknown_term(&encoding, term, error);
	}
	return finish(&encoding, error);
}

int op_pmu_find(struct op_event_site site, const char *name, const char *terms,
		struct op_event *event, struct op_error *error)
{
	OP_AUTO(free_machine) struct machine machine = survey(site);
	OP_AUTO(op_buffer_free) struct op_buffer names = { 0 };
	struct op_guess guess = { .wanted = name };

	OP_FOR_EACH (pmu, &machine.pmus) {
		if (!strcmp(pmu->name, name))
			return encode(&machine, pmu, terms, event, error);
		op_guess_offer(&guess, pmu->name);
		op_buffer_printf(&names, "%s%s", names.size ? ", " : "", pmu->name);
	}
	/* Where the cores' PMUs have other names, this one stands for them all. */
	if (!strcmp(name, "cpu") && machine.core_count) {
		OP_FOR_EACH (pmu, &machine.pmus)
			if (pmu->is_core && encode(&machine, pmu, terms, event, error) < 0)
				return -EINVAL;
		return 1;
	}
	if (guess.best[0])
		return op_fail(error, -EINVAL, "there is no PMU '%s'; did you mean '%s'?", name,
			       guess.best);
	return op_fail(error, -EINVAL, "there is no PMU '%s'; this machine has %s", name,
		       names.size ? op_buffer_text(&names) : "none");
}

int op_pmu_find_bare(struct op_event_site site, const char *name, struct op_event *event,
		     struct op_error *error)
{
	OP_AUTO(free_machine) struct machine machine = survey(site);
	const struct pmu *first = NULL;

	OP_FOR_EACH (pmu, &machine.pmus) {
		struct encoding encoding = { &machine, pmu, event, { .type = pmu->type }, "" };
		int found = apply_event(&encoding, name, error);

		if (found > 0 && first && !(first->is_core && pmu->is_core))
			return op_fail(error, -EINVAL, "several PMUs have it; say %s/%s/ or %s/%s/",
				       first->name, name, pmu->name, name);
		if (found > 0)
			found = finish(&encoding, error);
		if (found < 0)
			return found;
		if (found && !first)
			first = pmu;
	}
	return first != NULL;
}

struct walk {
	struct op_event_site site;
	const char *pmu;
	struct op_event_visitor visitor;
};

static char *read_detail(const struct walk *walk, const char *name, const char *suffix)
{
	char file[NAME_MAX + sizeof(".scale")];

	snprintf(file, sizeof(file), "%s%s", name, suffix);
	return read_line(walk->site, walk->pmu, "events/", file);
}

static void visit_event(void *context, const char *name)
{
	const struct walk *walk = context;
	OP_AUTO(op_freep) char *terms = is_event_file(name) ? read_detail(walk, name, "") : NULL;
	OP_AUTO(op_freep) char *scale = terms ? read_detail(walk, name, ".scale") : NULL;
	OP_AUTO(op_freep) char *unit = terms ? read_detail(walk, name, ".unit") : NULL;
	OP_AUTO(op_buffer_free) struct op_buffer description = { 0 };
	char text[PATH_MAX];

	if (!terms)
		return;
	snprintf(text, sizeof(text), "%s/%s/", walk->pmu, name);
	op_buffer_printf(&description, "%s", terms);
	if (unit)
		op_buffer_printf(&description, "; one is %s %s", scale ? scale : "1", unit);
	walk->visitor.visit(
		walk->visitor.context,
		&(struct op_event_entry){ OP_EVENT_PMU, text, op_buffer_text(&description) });
}

void op_pmu_list(struct op_event_site site, struct op_event_visitor visitor)
{
	OP_AUTO(free_machine) struct machine machine = survey(site);

	OP_FOR_EACH (pmu, &machine.pmus)
		op_each_entry(AT_FDCWD, path_of(site, pmu->name, "events", "").text, visit_event,
			      &(struct walk){ site, pmu->name, visitor });
}

bool op_pmu_core_name(struct op_event_site site, char name[OP_EVENT_NAME_SIZE])
{
	OP_AUTO(free_machine) struct machine machine = survey(site);

	OP_FOR_EACH (pmu, &machine.pmus) {
		if (!pmu->is_core && pmu->type != PERF_TYPE_RAW)
			continue;

		OP_AUTO(op_freep) char *model = read_line(site, pmu->name, "caps/", "pmu_name");

		op_text_fill(name, OP_EVENT_NAME_SIZE, model ? model : pmu->name);
		return true;
	}
	return false;
}
