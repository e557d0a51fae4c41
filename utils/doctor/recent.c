/* Facts from the newest samples: what was lost, and whose stacks and names are wanting. */
#include <fcntl.h>
#include <sys/param.h>

#include "libdb/odb_session.h"
#include "libdb/odb_store.h"
#include "libop/base/cleanup.h"
#include "utils/doctor/facts.h"
#include "utils/profile/names.h"
#include "utils/profile/waits.h"

/* Of all samples. Less is not worth a line, nor the reading of an image's symbols. */
#define NOTABLE_PERCENT 1.0

/* The strings are the namer's or constant, so they can be told apart by their address. */
struct suspect {
	uint64_t flaw;
	const char *image;
	const char *program;
	const char *reason;
};

struct inquiry {
	struct profile profile;
	struct namer *namer;
	/* Of the event that is examined. */
	uint64_t weight;
	/* By image. */
	uint64_t *leaf_weights;
	OP_SET(struct suspect) suspects;
	/* By suspect. */
	OP_ARRAY(uint64_t) blamed;
};

static void inquiry_free(struct inquiry *inquiry)
{
	namer_destroy(inquiry->namer);
	profile_free(&inquiry->profile);
	free(inquiry->leaf_weights);
	op_set_free(&inquiry->suspects);
	op_array_free(&inquiry->blamed);
}

void doctor_recent_free(struct doctor_recent *recent)
{
	op_array_free(&recent->culprits);
	op_pool_free(&recent->strings);
}

static bool note_end(void *newest, const struct odb_info *info, bool is_rollup)
{
	(void)is_rollup;
	/* Slices come in the order of their making, whatever was done to the clock. */
	*(uint64_t *)newest = info->wall_end;
	return false;
}

static int take_nothing(void *context, const struct odb_samples *samples)
{
	(void)context;
	(void)samples;
	return 0;
}

static int find_newest(const char *session_dir, uint64_t *newest, struct op_error *error)
{
	char path[PATH_MAX + 32];

	snprintf(path, sizeof(path), "%s/" ODB_SAMPLES_DIR "/" ODB_CURRENT, session_dir);

	OP_AUTO(op_closep) int fd = open(path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	struct odb_session session = { .dir_fd = fd, .path = path };
	struct odb_reader reader = { note_end, take_nothing, newest, .extent = ODB_TOTALS_ONLY };
	int err = fd < 0 ? op_errno() : odb_session_read_some(&session, &reader);

	if (err == -ENOENT || (!err && !*newest))
		return op_fail(error, -ENODATA, "there are no samples in %s", session_dir);
	return err ? op_fail_system(error, err, "cannot read %s", path) : 0;
}

static int blame(struct inquiry *inquiry, const struct odb_count *count, uint32_t image,
		 enum doctor_flaw flaw, const char *reason)
{
	const struct odb_samples *sum = &inquiry->profile.sum;
	uint32_t program = sum->contexts.items[count->context].application;
	/* Anonymous regions are many, and say less than the program that made them. */
	bool is_anonymous = sum->images.items[image].kind == ODB_IMAGE_ANON;
	struct suspect suspect = { flaw,
				   namer_image(inquiry->namer, is_anonymous ? program : image),
				   namer_image(inquiry->namer, program), reason };
	uint32_t number;

	if (op_set_intern(&inquiry->suspects, &suspect, &number) ||
	    (number == inquiry->blamed.count && !op_array_push(&inquiry->blamed, 0)))
		return -ENOMEM;
	inquiry->blamed.items[number] += count->weight;
	return 0;
}

/* The file of the last good frame is at fault. A walk by frame pointers is not always marked as cut
 * when the code has none. */
static int examine_stack(struct inquiry *inquiry, const struct odb_count *count)
{
	const struct odb_samples *sum = &inquiry->profile.sum;
	const struct odb_frame *cut = NULL;
	uint32_t outermost = ODB_NONE;
	size_t user_frames = 0;

	for (uint32_t node = count->node; node != ODB_NONE; node = sum->nodes.items[node].caller) {
		const struct odb_frame *frame = odb_samples_leaf(sum, node);
		const struct odb_image *image = &sum->images.items[frame->image];

		if (image->kind == ODB_IMAGE_CUT) {
			cut = frame;
		} else if (!odb_image_is_kernel(image) && image->kind != ODB_IMAGE_UNKNOWN &&
			   image->kind != ODB_IMAGE_WAIT) {
			outermost = frame->image;
			user_frames++;
		}
	}
	if (cut && cut->offset == ODB_CUT_AT_DEPTH_LIMIT)
		return blame(inquiry, count, sum->contexts.items[count->context].application,
			     DOCTOR_DEEP_STACKS, NULL);
	if (cut && cut->offset > ODB_CUT_FOR_ROOM && user_frames)
		return blame(inquiry, count, outermost, DOCTOR_STACKS_CUT_OTHERWISE,
			     cut_cause_of((unsigned)MIN(cut->offset, WHOLENESS_CAUSES)).advice);
	return (cut ? cut->offset == ODB_CUT_AT_UNMAPPED_CALLER && user_frames : user_frames == 1)
		       ? blame(inquiry, count, outermost, DOCTOR_BROKEN_STACKS, NULL)
		       : 0;
}

static double percent_of(const struct inquiry *inquiry, uint64_t weight)
{
	return 100.0 * (double)weight / (double)inquiry->weight;
}

static int examine_name(struct inquiry *inquiry, const struct odb_count *count)
{
	const struct odb_samples *sum = &inquiry->profile.sum;
	uint32_t frame = waits_frame(sum, count->node);
	uint32_t number = sum->frames.items[frame].image;
	const struct odb_image *image = &sum->images.items[number];

	if (image->kind == ODB_IMAGE_ANON && !profile_has_jit_names(&inquiry->profile, image))
		return blame(inquiry, count, number, DOCTOR_JIT_WITHOUT_MAP, NULL);
	if (image->kind != ODB_IMAGE_ANON &&
	    percent_of(inquiry, inquiry->leaf_weights[number]) < NOTABLE_PERCENT)
		return 0;

	const struct frame_name *name = namer_frame(inquiry->namer, frame);

	if (!name)
		return -ENOMEM;
	if (name->place.function)
		return 0;
	if (image->kind == ODB_IMAGE_FILE && name->place.binary)
		return blame(inquiry, count, number, DOCTOR_STRIPPED, NULL);

	const char *reason = code_explain(namer_code(inquiry->namer, number), 100);

	return reason ? blame(inquiry, count, number, DOCTOR_UNNAMED_OTHERWISE, reason) : 0;
}

static int by_percent(const void *first, const void *second)
{
	const struct doctor_culprit *a = first, *b = second;

	return a->percent != b->percent ? OP_COMPARE(b->percent, a->percent)
					: strcmp(a->image, b->image);
}

/* One library may fail many programs, and needs one fix. */
static int name_culprits(const struct inquiry *inquiry, struct doctor_recent *recent)
{
	struct op_pool *strings = &recent->strings;
	size_t notable = 0;

	for (size_t i = 0; i < inquiry->suspects.count; i++) {
		const struct suspect *suspect = &inquiry->suspects.items[i];
		struct doctor_culprit culprit = {
			(enum doctor_flaw)suspect->flaw, op_pool_intern(strings, suspect->image),
			op_pool_intern(strings, suspect->program),
			op_pool_intern(strings, suspect->reason ? suspect->reason : ""),
			percent_of(inquiry, inquiry->blamed.items[i])
		};

		if (!culprit.image || !culprit.program || !culprit.reason ||
		    !op_array_push(&recent->culprits, culprit))
			return -ENOMEM;
	}
	op_array_sort(&recent->culprits, by_percent);
	OP_FOR_EACH (culprit, &recent->culprits) {
		struct doctor_culprit *first = recent->culprits.items;

		while (first->flaw != culprit->flaw || first->image != culprit->image ||
		       first->reason != culprit->reason)
			first++;
		if (first != culprit) {
			first->percent += culprit->percent;
			culprit->percent = 0;
		}
	}
	op_array_sort(&recent->culprits, by_percent);
	OP_FOR_EACH (culprit, &recent->culprits)
		notable += culprit->percent >= NOTABLE_PERCENT;
	recent->culprits.count = notable;
	return 0;
}

static const struct odb_counter *choose_counter(const struct profile *profile)
{
	uint32_t chosen = 0;

	for (uint32_t i = 0; i < profile->events.count; i++) {
		if (!profile->events.items[i].samples)
			continue;
		chosen = i;
		if (!profile_is_wait(profile, i))
			break;
	}
	return &profile->sum.counters.items[chosen];
}

static int find_culprits(struct inquiry *inquiry, struct doctor_recent *recent)
{
	const struct odb_samples *sum = &inquiry->profile.sum;
	const struct odb_counter *counter = choose_counter(&inquiry->profile);
	const odb_counts *counts = &counter->counts[ODB_STACKS];

	recent->depth = counter->event.depth;
	inquiry->leaf_weights = calloc(sum->images.count + 1, sizeof(*inquiry->leaf_weights));
	if (!inquiry->leaf_weights || namer_create(&inquiry->profile, NAMES_MANGLED,
						   (struct op_warner){ 0 }, &inquiry->namer))
		return -ENOMEM;
	OP_FOR_EACH (count, counts) {
		inquiry->weight += count->weight;
		inquiry->leaf_weights[odb_samples_leaf(sum, waits_place(sum, count->node))
					      ->image] += count->weight;
	}
	if (!inquiry->weight)
		return 0;
	/* What was folded says nothing of its program. */
	OP_FOR_EACH (count, counts)
		if (odb_samples_leaf(sum, count->node)->span != ODB_ANYWHERE &&
		    ((recent->depth && examine_stack(inquiry, count)) ||
		     examine_name(inquiry, count)))
			return -ENOMEM;
	return name_culprits(inquiry, recent);
}

int doctor_examine_recent(struct doctor_recent *recent, const char *session_dir)
{
	OP_AUTO(spec_free) struct spec spec = { 0 };
	OP_AUTO(inquiry_free)
	struct inquiry inquiry = { .profile.query = { .spec = &spec,
						      .with_callers = true,
						      .ignored =
							      PROFILE_ASPECTS & ~PROFILE_CODE } };
	struct profile *profile = &inquiry.profile;
	uint64_t newest = 0;
	int err = find_newest(session_dir, &newest, &recent->error);

	if (!err)
		err = spec_parse((const char *[]){ "session:" ODB_CURRENT, NULL }, &spec,
				 &recent->error);
	profile->query.range =
		(struct when_range){ newest - MIN(newest, DOCTOR_RECENT), newest + OP_SECOND };
	if (!err)
		err = profile_load(profile, session_dir, (struct op_warner){ 0 }, &recent->error);
	/* Even if no sample was stored, since the losses say why. */
	OP_FOR_EACH (counter, &profile->sum.counters)
		odb_stats_add(&recent->stats, &counter->stats);
	if (profile->covered.count) {
		recent->wall_start = coverage_extent(&profile->covered).since;
		recent->wall_end = coverage_extent(&profile->covered).until;
	}
	recent->reading = recent->stats.of[ODB_RECEIVED] ? 0 : err;
	if (!err)
		err = find_culprits(&inquiry, recent);
	return err == -ENOMEM ? err : 0;
}
