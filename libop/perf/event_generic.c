/* The events that have the same name on every machine, and raw codes. */
#include <string.h>
#include <strings.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/base/text.h"
#include "libop/perf/event_sources.h"

#define SOFTWARE(code) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##code
#define HARDWARE(code) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##code

static const struct generic {
	const char *name;
	uint32_t type;
	uint32_t config;
	const char *description;
} generics[] = {
	{ "cpu-clock", SOFTWARE(CPU_CLOCK), "Nanoseconds on a CPU" },
	{ "task-clock", SOFTWARE(TASK_CLOCK), "Nanoseconds on a CPU, by the task's own clock" },
	{ OP_WAIT_EVENT, SOFTWARE(BPF_OUTPUT), "Nanoseconds blocked or waiting for a CPU" },
	{ "page-faults", SOFTWARE(PAGE_FAULTS), "Page faults" },
	{ "minor-faults", SOFTWARE(PAGE_FAULTS_MIN), "Page faults served from memory" },
	{ "major-faults", SOFTWARE(PAGE_FAULTS_MAJ), "Page faults that had to read" },
	{ "context-switches", SOFTWARE(CONTEXT_SWITCHES), "Times that a task left its CPU" },
	{ "cpu-migrations", SOFTWARE(CPU_MIGRATIONS), "Moves of a task to another CPU" },
	{ "cgroup-switches", SOFTWARE(CGROUP_SWITCHES), "Switches to a task of another cgroup" },
	{ "alignment-faults", SOFTWARE(ALIGNMENT_FAULTS), "Unaligned accesses that trapped" },
	{ "emulation-faults", SOFTWARE(EMULATION_FAULTS), "Instructions that the kernel emulated" },
	{ "cycles", HARDWARE(CPU_CYCLES), "Clock cycles of a core that is not halted" },
	{ "instructions", HARDWARE(INSTRUCTIONS), "Instructions retired" },
	{ "cache-references", HARDWARE(CACHE_REFERENCES), "Accesses to a cache, mostly the last" },
	{ "cache-misses", HARDWARE(CACHE_MISSES), "Misses in that cache" },
	{ "branches", HARDWARE(BRANCH_INSTRUCTIONS), "Branches retired" },
	{ "branch-misses", HARDWARE(BRANCH_MISSES), "Mispredicted branches" },
	{ "bus-cycles", HARDWARE(BUS_CYCLES), "Cycles of the bus clock" },
	{ "ref-cycles", HARDWARE(REF_CPU_CYCLES), "Cycles at the nominal frequency" },
	{ "stalled-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND), "Cycles stalled at issue" },
	{ "stalled-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND),
	  "Cycles stalled at retirement" },
};

static const struct alias {
	const char *name;
	const char *meaning;
	/* OProfile's names are kept in reports, where scripts look for them. */
	bool is_kept;
	/* The one that OProfile gives it by default. */
	uint8_t unit_mask;
} aliases[] = {
	{ "default", OP_DEFAULT_EVENT, false, 0 },
	{ "faults", "page-faults", false, 0 },
	{ "cs", "context-switches", false, 0 },
	{ "migrations", "cpu-migrations", false, 0 },
	{ "cpu-cycles", "cycles", false, 0 },
	{ "branch-instructions", "branches", false, 0 },
	{ "idle-cycles-frontend", "stalled-cycles-frontend", false, 0 },
	{ "idle-cycles-backend", "stalled-cycles-backend", false, 0 },
	{ "TIMER", "cpu-clock", true, 0 },
	{ "CPU_CLK_UNHALTED", "cycles", true, 0 },
	{ "CPU_CYCLES", "cycles", true, 0 },
	{ "INST_RETIRED", "instructions", true, 0 },
	{ "RETIRED_INSTRUCTIONS", "instructions", true, 0 },
	{ "LLC_REFS", "cache-references", true, 0x4f },
	{ "LLC_MISSES", "cache-misses", true, 0x41 },
	{ "BR_INST_RETIRED", "branches", true, 0 },
	{ "RETIRED_BRANCH_INSTRUCTIONS", "branches", true, 0 },
	{ "BR_MISS_PRED_RETIRED", "branch-misses", true, 0 },
	{ "RETIRED_MISPREDICTED_BRANCH_INSTRUCTIONS", "branch-misses", true, 0 },
};

/* These two are in the order of the kernel's numbers. */
static const struct {
	const char *name;
	const char *description;
} caches[] = {
	{ "L1-dcache", "Level 1 data cache" },
	{ "L1-icache", "Level 1 instruction cache" },
	{ "LLC", "Last-level cache" },
	{ "dTLB", "Data TLB" },
	{ "iTLB", "Instruction TLB" },
	{ "branch", "Branch predictor" },
	{ "node", "Memory of the local NUMA node" },
};

static const char *const accesses[][2] = {
	{ "loads", "load-misses" },
	{ "stores", "store-misses" },
	{ "prefetches", "prefetch-misses" },
};

enum { CACHE_EVENTS = OP_COUNT_OF(caches) * OP_COUNT_OF(accesses) * 2 };

struct cache_event {
	char name[32];
	char description[64];
	uint64_t config;
};

static struct cache_event cache_event(size_t number)
{
	size_t result = number % 2;
	size_t access = number / 2 % OP_COUNT_OF(accesses);
	size_t cache = number / 2 / OP_COUNT_OF(accesses);
	struct cache_event event = { .config = cache | access << 8 | result << 16 };

	snprintf(event.name, sizeof(event.name), "%s-%s", caches[cache].name,
		 accesses[access][result]);
	snprintf(event.description, sizeof(event.description), "%s: %s%s",
		 caches[cache].description, accesses[access][0], result ? " that missed" : "");
	return event;
}

static bool parse_raw(const char *name, uint64_t *code)
{
	char number[sizeof("0x") + 16];

	if (*name++ != 'r')
		return false;
	name += strncmp(name, "0x", 2) ? 0 : 2;
	return snprintf(number, sizeof(number), "0x%s", name) < (int)sizeof(number) &&
	       op_parse_number(number, UINT64_MAX, code);
}

static int find_plain(const char *name, struct op_event *event)
{
	uint64_t code;

	for (size_t i = 0; i < OP_COUNT_OF(generics); i++) {
		if (!strcasecmp(name, generics[i].name)) {
			op_text_fill(event->name, sizeof(event->name), generics[i].name);
			return op_event_found(event, generics[i].type, generics[i].config);
		}
	}
	for (size_t i = 0; i < CACHE_EVENTS; i++) {
		struct cache_event cache = cache_event(i);

		if (!strcasecmp(name, cache.name)) {
			op_text_fill(event->name, sizeof(event->name), cache.name);
			return op_event_found(event, PERF_TYPE_HW_CACHE, cache.config);
		}
	}
	return parse_raw(name, &code) ? op_event_found(event, PERF_TYPE_RAW, code) : 0;
}

int op_generic_find(const char *name, uint64_t unit_mask, struct op_event *event)
{
	for (const struct alias *alias = aliases; alias < aliases + OP_COUNT_OF(aliases); alias++) {
		if (strcasecmp(name, alias->name) != 0 ||
		    (unit_mask && unit_mask != alias->unit_mask))
			continue;

		int found = find_plain(alias->meaning, event);

		if (alias->is_kept)
			event->name[0] = '\0';
		return found;
	}
	return unit_mask ? 0 : find_plain(name, event);
}

uint64_t op_events_default_mask(const char *name)
{
	for (size_t i = 0; i < OP_COUNT_OF(aliases); i++)
		if (!strcasecmp(name, aliases[i].name))
			return aliases[i].unit_mask;
	return 0;
}

static void offer(unsigned kinds, struct op_event_visitor visitor, struct op_event_entry entry)
{
	if (kinds & entry.kind)
		visitor.visit(visitor.context, &entry);
}

void op_generic_list(unsigned kinds, struct op_event_visitor visitor)
{
	for (const struct generic *event = generics; event < generics + OP_COUNT_OF(generics);
	     event++)
		offer(kinds, visitor,
		      (struct op_event_entry){ event->type == PERF_TYPE_SOFTWARE
						       ? OP_EVENT_SOFTWARE
						       : OP_EVENT_HARDWARE,
					       event->name, event->description });
	for (size_t i = 0; i < CACHE_EVENTS; i++) {
		struct cache_event cache = cache_event(i);

		offer(kinds, visitor,
		      (struct op_event_entry){ OP_EVENT_CACHE, cache.name, cache.description });
	}
	for (size_t i = 0; i < OP_COUNT_OF(aliases); i++)
		offer(kinds, visitor,
		      (struct op_event_entry){ OP_EVENT_ALIAS, aliases[i].name,
					       aliases[i].meaning });
}
