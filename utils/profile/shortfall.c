#include "utils/profile/shortfall.h"

#include "libop/base/cleanup.h"
#include "utils/profile/waits.h"

enum { MOST_EXPLANATIONS = 8, LEAST_PERCENT = 1 };

struct share {
	uint32_t image;
	uint64_t samples;
};

struct tally {
	const struct namer *namer;
	struct op_warner warner;
	/* What follows a percentage, with the verb "have" and with "be". */
	const char *having;
	const char *being;
	/* For waits, samples are nanoseconds here. */
	uint64_t total;
	/* By enum code_precision. */
	uint64_t of_precision[CODE_FOLDED + 1];
	/* By image, until they are sorted; with an empty one at the end. */
	struct share *unnamed;
	struct share *shed;
};

static void add_samples(struct tally *tally, const struct frame_name *name, uint64_t samples)
{
	tally->total += samples;
	if (!name)
		return;
	tally->of_precision[name->place.precision] += samples;
	tally->unnamed[name->image].image = tally->shed[name->image].image = name->image;
	if (name->place.precision != CODE_FOLDED && !name->place.function)
		tally->unnamed[name->image].samples += samples;
	if (name->place.precision == CODE_EXACT &&
	    code_why_shed(namer_code(tally->namer, name->image)))
		tally->shed[name->image].samples += samples;
}

static double percent_of(const struct tally *tally, uint64_t samples)
{
	return samples ? 100.0 * (double)samples / (double)tally->total : 0;
}

static int by_samples(const void *a, const void *b)
{
	return OP_COMPARE(((const struct share *)b)->samples, ((const struct share *)a)->samples);
}

static void explain_unnamed(const struct tally *tally)
{
	size_t explained = 0;

	for (const struct share *next = tally->unnamed; next->samples; next++) {
		double percent = percent_of(tally, next->samples);
		const char *reason = code_explain(namer_code(tally->namer, next->image), percent);

		if (reason && explained++ < MOST_EXPLANATIONS)
			op_warn(&tally->warner, "%.1f%% of the %s no name in %s: %s", percent,
				tally->having, namer_image(tally->namer, next->image), reason);
	}
	if (explained > MOST_EXPLANATIONS)
		op_warn(&tally->warner, "%zu more images lack names",
			explained - MOST_EXPLANATIONS);
}

static void explain_shed(const struct tally *tally)
{
	const struct share *next = tally->shed;
	uint64_t rest = 0;

	for (; next < tally->shed + MOST_EXPLANATIONS &&
	       percent_of(tally, next->samples) >= LEAST_PERCENT;
	     next++)
		op_warn(&tally->warner, "%.1f%% of the %s in %s: %s",
			percent_of(tally, next->samples), tally->being,
			namer_image(tally->namer, next->image),
			code_why_shed(namer_code(tally->namer, next->image)));
	for (const struct share *other = next; other->samples; other++)
		rest += other->samples;
	if (percent_of(tally, rest) >= LEAST_PERCENT)
		op_warn(&tally->warner,
			"%.1f%% of the %s in %sfiles of which only the symbols are kept; "
			"source lines and instructions need the binaries",
			percent_of(tally, rest), tally->being,
			next > tally->shed ? "further " : "");
}

static void explain_precision(const struct tally *tally, bool shows_places, bool shows_stacks)
{
	double folded = percent_of(tally, tally->of_precision[CODE_FOLDED]);
	double widened = percent_of(tally, tally->of_precision[CODE_FUNCTION]);

	if (folded >= LEAST_PERCENT)
		op_warn(&tally->warner,
			"%.1f%% of the %s " NAMES_FOLDED ": their %s were too rare to keep. A "
			"higher --max-disk, or a later --roll-up, keeps more from now on",
			folded, tally->being, shows_stacks ? "stacks" : "functions");
	if (shows_places && widened >= LEAST_PERCENT)
		op_warn(&tally->warner,
			"%.1f%% of the %s no address, source line or inlined call: a "
			"roll-up kept only their function",
			widened, tally->having);
}

static void explain(const struct profile *profile, struct tally tally, bool of_waits,
		    bool shows_places)
{
	const struct odb_samples *sum = &profile->sum;
	OP_AUTO(op_freep) struct share *unnamed = calloc(sum->images.count + 1, sizeof(*unnamed));
	OP_AUTO(op_freep) struct share *shed = calloc(sum->images.count + 1, sizeof(*shed));

	if (!unnamed || !shed)
		return;
	tally.unnamed = unnamed;
	tally.shed = shed;
	for (uint32_t i = 0; i < sum->counters.count; i++) {
		if (profile_is_wait(profile, i) != of_waits)
			continue;
		OP_FOR_EACH (count, &sum->counters.items[i].counts[ODB_STACKS])
			add_samples(&tally,
				    namer_known_frame(tally.namer, waits_frame(sum, count->node)),
				    waits_measure(of_waits, amount_of(count)));
	}
	qsort(unnamed, sum->images.count, sizeof(*unnamed), by_samples);
	qsort(shed, sum->images.count, sizeof(*shed), by_samples);
	explain_unnamed(&tally);
	explain_shed(&tally);
	explain_precision(&tally, shows_places, profile->query.with_callers);
}

void shortfall_explain(const struct profile *profile, const struct namer *namer, bool shows_places,
		       struct op_warner warner)
{
	explain(profile, (struct tally){ namer, warner, "samples have", .being = "samples are" },
		false, shows_places);
	explain(profile,
		(struct tally){ namer, warner, WAITS_NAME " has", .being = WAITS_NAME " is" }, true,
		shows_places);
}
