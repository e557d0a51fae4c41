/* Checks of the recent profile. */
#include <inttypes.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"
#include "utils/doctor/checks.h"
#include "utils/doctor/unwinding.h"
#include "utils/profile/when.h"

/* Percentages of all samples. */
#define HARMFUL_LOSS 0.01
#define NOTABLE_SHARE 1.0
#define HARMFUL_SHARE 5.0

enum { MOST_CULPRITS = 8 };

static double percent(uint64_t part, uint64_t whole)
{
	return whole ? 100.0 * (double)part / (double)whole : 0;
}

/* Advice that reports give reads "CAUSE; FIX", or only "CAUSE". */
static int cause_length(const char *advice)
{
	return (int)strcspn(advice, ";");
}

static void fix_as_advised(struct doctor_report *report, const char *advice)
{
	const char *fix = strstr(advice, "; ");

	if (fix)
		doctor_fix(report, "%s", fix + 2);
}

static void check_losses(const uint64_t *of, struct doctor_report *report)
{
	for (enum odb_stat loss = ODB_FIRST_LOSS; loss < ODB_FIRST_NOTE; loss++) {
		double share = percent(of[loss], of[ODB_RECEIVED] - of[ODB_FILTERED]);
		const char *advice = odb_loss_advice(loss);

		if (!of[loss])
			continue;
		doctor_find(report, share > HARMFUL_LOSS ? DOCTOR_PROBLEM : DOCTOR_NOTE,
			    "%" PRIu64 " samples (%.2f%%) were lost: %.*s", of[loss], share,
			    cause_length(advice), advice);
		fix_as_advised(report, advice);
	}
}

static void check_notes(const uint64_t *of, struct doctor_report *report)
{
	uint64_t due = of[ODB_RECEIVED] + of[ODB_SKIPPED_BY_KERNEL];
	double skipped = percent(of[ODB_SKIPPED_BY_KERNEL], due);
	double unmapped = percent(of[ODB_UNMAPPED_SAMPLES], of[ODB_STORED]);

	if (skipped > NOTABLE_SHARE) {
		doctor_find(report, DOCTOR_WARNING,
			    "the kernel skipped %.1f%% of the samples that were due", skipped);
		doctor_fix(report, "sample less often");
	}
	if (of[ODB_SIDE_RECORDS_LOST]) {
		doctor_find(report, DOCTOR_WARNING,
			    "%" PRIu64
			    " records of processes and mappings were lost, and %.1f%% of "
			    "the samples are [unknown]",
			    of[ODB_SIDE_RECORDS_LOST], unmapped);
		doctor_fix(report, "raise --ring-size");
	} else if (unmapped > NOTABLE_SHARE) {
		doctor_find(
			report, DOCTOR_WARNING,
			"%.1f%% of the samples are [unknown]: their process was hidden from the "
			"recorder, or their code was moved with mremap",
			unmapped);
		doctor_fix(report, "record as root on the host");
	}
}

static void check_budgets(const uint64_t *of, struct doctor_report *report)
{
	double slowed = percent(of[ODB_SLOWED_SAMPLES], of[ODB_STORED]);
	double folded = percent(of[ODB_FOLDED_SAMPLES], of[ODB_STORED]);

	if (slowed > NOTABLE_SHARE) {
		doctor_find(report, DOCTOR_WARNING,
			    "%.1f%% of the samples were taken at a lowered rate", slowed);
		doctor_fix(report, "raise --max-cpu");
	}
	if (folded > NOTABLE_SHARE) {
		doctor_find(report, DOCTOR_WARNING,
			    "%.1f%% of the samples had their stacks folded for want of memory",
			    folded);
		doctor_fix(report, "raise --max-memory");
	}
}

void doctor_check_samples(const struct doctor_facts *facts, struct doctor_report *report)
{
	const struct doctor_recent *recent = &facts->recent;

	if (recent->reading) {
		doctor_find(report, DOCTOR_NOTE, "stacks and names are not checked: %s",
			    recent->error.message);
		doctor_fix(report, "%s",
			   recent->reading == -EACCES	 ? "run as root, or as a member of --group"
			   : recent->reading == -ENODATA ? "record for a while, and ask again"
							 : "see opcontrol --verify");
		return;
	}
	doctor_find(report, DOCTOR_OK, "%" PRIu64 " were stored in the %s up to %s",
		    recent->stats.of[ODB_STORED],
		    when_length(recent->wall_end - recent->wall_start).text,
		    when_for_people(recent->wall_end).text);
	check_losses(recent->stats.of, report);
	check_notes(recent->stats.of, report);
	check_budgets(recent->stats.of, report);
}

/* What to tell the runtimes that we know, by the start of their program's name. */
static const struct runtime {
	const char *program;
	const char *for_names;
	const char *for_stacks;
} runtimes[] = {
	{ "java",
	  "run it with -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit, or now and then: "
	  "jcmd PID Compiler.perfmap",
	  "run it with -XX:+PreserveFramePointer" },
	{ "node", "run it with --perf-basic-prof", NULL },
	{ "dotnet", "run it with DOTNET_PerfMapEnabled=1", NULL },
	{ "beam", "run erl with +JPperf true", NULL },
	{ "ruby", "run it with --yjit-perf", NULL },
	{ "julia", "run it with ENABLE_JITPROFILING=1", NULL },
};

static const struct runtime *runtime_of(const char *path)
{
	static const struct runtime unknown = { 0 };

	for (size_t i = 0; i < OP_COUNT_OF(runtimes); i++)
		if (!strncmp(op_base_name(path), runtimes[i].program, strlen(runtimes[i].program)))
			return &runtimes[i];
	return &unknown;
}

/* Samples do not say how they were unwound, and without a daemon they may be operf's. */
static const char *fix_for_broken_stacks(const struct doctor_facts *facts)
{
	if (!facts->build.has_tables)
		return "build it with -fno-omit-frame-pointer";
	if (facts->unwinding == OP_UNWIND_FP)
		return "set --unwind=auto, which needs no frame pointers";
	return facts->unwinding == OP_UNWIND_AUTO
		       ? "if that was recorded with --unwind=fp, use --unwind=auto"
		       : "unless its processes are very short, check its unwind information";
}

static void tell_of(const struct doctor_facts *facts, const struct doctor_culprit *culprit,
		    struct doctor_report *report)
{
	enum doctor_level level = culprit->percent >= HARMFUL_SHARE ? DOCTOR_WARNING : DOCTOR_NOTE;
	const struct runtime *runtime = runtime_of(culprit->image);
	uint32_t deeper = MIN(4 * facts->recent.depth, OP_MAX_DEPTH);
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	op_buffer_printf(&text, "%s", culprit->image);
	if (strcmp(culprit->image, culprit->program) != 0)
		op_buffer_printf(&text, " (most under %s)", op_base_name(culprit->program));

	const char *where = op_buffer_text(&text);

	switch (culprit->flaw) {
	case DOCTOR_BROKEN_STACKS:
		doctor_find(report, level, "%.1f%% of the stacks break off in %s", culprit->percent,
			    where);
		doctor_fix(report, "%s",
			   runtime->for_stacks ? runtime->for_stacks
					       : fix_for_broken_stacks(facts));
		break;
	case DOCTOR_STACKS_CUT_OTHERWISE:
		doctor_find(report, level, "%.1f%% of the stacks are cut in %s: %.*s",
			    culprit->percent, where, cause_length(culprit->reason),
			    culprit->reason);
		fix_as_advised(report, culprit->reason);
		break;
	case DOCTOR_DEEP_STACKS:
		doctor_find(report, level, "%.1f%% of the stacks are cut at %u frames, in %s",
			    culprit->percent, facts->recent.depth, where);
		if (deeper > facts->recent.depth)
			doctor_fix(report, "set --callgraph=%u", deeper);
		if (doctor_unwinding(facts) == OP_UNWIND_FP &&
		    deeper > MAX(facts->recent.depth, facts->kernel.perf_event_max_stack))
			doctor_fix(report, ", after: sysctl kernel.perf_event_max_stack=%u",
				   deeper);
		break;
	case DOCTOR_STRIPPED:
		doctor_find(report, level, "%.1f%% of the samples have no name in the stripped %s",
			    culprit->percent, where);
		doctor_fix(report, "install its debug symbols or set DEBUGINFOD_URLS, which also "
				   "names the samples so far");
		break;
	case DOCTOR_JIT_WITHOUT_MAP:
		doctor_find(report, level,
			    "%.1f%% of the samples are in code that %s generated and did not name",
			    culprit->percent, where);
		doctor_fix(report, "%s",
			   runtime->for_names
				   ? runtime->for_names
				   : "have it write /tmp/perf-PID.map or a jitdump file");
		break;
	case DOCTOR_UNNAMED_OTHERWISE:
		doctor_find(report, level, "%.1f%% of the samples have no name in %s: %.*s",
			    culprit->percent, where, cause_length(culprit->reason),
			    culprit->reason);
		fix_as_advised(report, culprit->reason);
	}
}

static void tell_of_all(const struct doctor_facts *facts, bool of_stacks,
			struct doctor_report *report)
{
	size_t count = 0;
	double untold = 0;

	OP_FOR_EACH (culprit, &facts->recent.culprits) {
		if (of_stacks != (culprit->flaw <= DOCTOR_STACKS_CUT_OTHERWISE))
			continue;
		if (count++ < MOST_CULPRITS)
			tell_of(facts, culprit, report);
		else
			untold += culprit->percent;
	}
	if (count > MOST_CULPRITS)
		doctor_find(report, DOCTOR_NOTE, "another %.1f%% are in %zu more file%s", untold,
			    count - MOST_CULPRITS, count - MOST_CULPRITS == 1 ? "" : "s");
	if (!count)
		doctor_find(report, DOCTOR_OK, "no file %s 1%% of the %s",
			    of_stacks ? "cuts" : "lacks names for",
			    of_stacks ? "stacks short" : "samples");
}

void doctor_check_stacks(const struct doctor_facts *facts, struct doctor_report *report)
{
	if (facts->recent.stats.of[ODB_STORED] && facts->recent.depth)
		tell_of_all(facts, true, report);
}

void doctor_check_names(const struct doctor_facts *facts, struct doctor_report *report)
{
	if (facts->recent.stats.of[ODB_STORED])
		tell_of_all(facts, false, report);
}
