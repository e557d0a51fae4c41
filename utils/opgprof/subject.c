#include "utils/opgprof/subject.h"

#include <elf.h>
#include <fcntl.h>
#include <inttypes.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/elf/identity.h"
#include "utils/profile/original.h"
#include "utils/profile/waits.h"

enum { MOST_NAMED = 4 };

struct candidate {
	const char *name;
	uint64_t samples;
	bool is_program;
};

struct candidates {
	/* These two are numbered alike. */
	OP_SET(const char *) names;
	OP_ARRAY(struct candidate) all;
};

static void candidates_free(struct candidates *candidates)
{
	op_set_free(&candidates->names);
	op_array_free(&candidates->all);
}

void subject_free(struct subject *subject)
{
	free(subject->has_image);
	op_buffer_free(&subject->path);
}

uint32_t subject_image_of(const struct subject *subject, const struct odb_count *stack)
{
	const struct odb_samples *sum = &subject->profile->sum;

	return sum->frames.items[waits_frame(sum, stack->node)].image;
}

static int add_candidate(struct candidates *candidates, const struct subject *subject,
			 const struct odb_count *stack)
{
	const struct odb_context *who = &subject->profile->sum.contexts.items[stack->context];
	const char *name = namer_image(subject->namer, subject_image_of(subject, stack));
	uint32_t number;

	if (op_set_intern(&candidates->names, &name, &number) ||
	    (number == candidates->all.count &&
	     !op_array_push(&candidates->all, (struct candidate){ .name = name })))
		return -ENOMEM;
	candidates->all.items[number].samples += stack->samples;
	candidates->all.items[number].is_program |=
		name == namer_image(subject->namer, who->application);
	return 0;
}

static int by_fitness(const void *left, const void *right)
{
	const struct candidate *a = left;
	const struct candidate *b = right;

	if (a->is_program != b->is_program)
		return OP_COMPARE(b->is_program, a->is_program);
	return a->samples != b->samples ? OP_COMPARE(b->samples, a->samples)
					: strcmp(a->name, b->name);
}

static int choose_name(struct subject *subject, struct op_error *error)
{
	OP_AUTO(candidates_free) struct candidates candidates = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer names = { 0 };

	OP_FOR_EACH (counter, &subject->profile->sum.counters)
		OP_FOR_EACH (stack, &counter->counts[ODB_STACKS])
			if (add_candidate(&candidates, subject, stack))
				return op_fail_memory(error);
	op_array_sort(&candidates.all, by_fitness);

	const struct candidate *all = candidates.all.items;
	size_t count = candidates.all.count;

	if (!count)
		return op_fail(error, -ENODATA, "the specification chooses no samples");
	if (count == 1 || (all[0].is_program && !all[1].is_program)) {
		subject->name = all[0].name;
		return 0;
	}
	for (size_t i = 0; i < count && i < MOST_NAMED; i++)
		op_buffer_printf(&names, "%s%s", i ? ", " : "", all[i].name);
	return op_fail(
		error, -EINVAL,
		"gprof takes one binary, and %zu have samples here; name one by its path: %s%s",
		count, op_buffer_text(&names), count > MOST_NAMED ? ", ..." : "");
}

static bool has_samples(const struct subject *subject, const struct odb_counter *counter)
{
	OP_FOR_EACH (stack, &counter->counts[ODB_STACKS])
		if (subject->has_image[subject_image_of(subject, stack)])
			return true;
	return false;
}

static int choose_counter(struct subject *subject, struct op_error *error)
{
	const struct odb_samples *sum = &subject->profile->sum;
	OP_AUTO(op_buffer_free) struct op_buffer names = { 0 };
	size_t count = 0;

	for (uint32_t i = 0; i < sum->counters.count; i++) {
		const struct odb_event *event = &sum->counters.items[i].event;

		if (!has_samples(subject, &sum->counters.items[i]))
			continue;
		op_buffer_printf(&names, "%sevent:%s", count++ ? ", " : "", event->name);
		if (event->period)
			op_buffer_printf(&names, " count:%" PRIu64, event->period);
		subject->counter = i;
	}
	if (count > 1)
		return op_fail(error, -EINVAL,
			       "gprof takes one event, and %zu have samples in %s; choose one: %s",
			       count, subject->name, op_buffer_text(&names));
	if (sum->counters.items[subject->counter].event.flags & ODB_EVENT_IS_CALLS)
		return op_fail(error, -EINVAL,
			       "these are traced calls, not samples; opreport --calls shows them");
	return 0;
}

static bool is_at_its_path(const struct odb_image *image)
{
	OP_AUTO(op_closep) int fd = op_open_regular(AT_FDCWD, image->name);
	struct op_id id;

	return fd >= 0 && !op_file_identity(fd, image->hash_seed, &id) &&
	       op_id_equal(id, image->id);
}

/* Of several files that ran from one path, the one that is there now is what gprof will be given.
 * OProfile does not tell them apart. */
static int choose_version(struct subject *subject, uint32_t *ret, struct op_error *error)
{
	const struct odb_samples *sum = &subject->profile->sum;
	OP_AUTO(op_freep) bool *is_gone = calloc(sum->images.count + 1, sizeof(bool));
	size_t versions = 0;
	bool has_present = false;

	if (!is_gone)
		return op_fail_memory(error);
	for (uint32_t i = 0; i < sum->images.count; i++) {
		const struct odb_image *image = &sum->images.items[i];

		if (!subject->has_image[i])
			continue;
		versions++;
		is_gone[i] = image->kind == ODB_IMAGE_FILE && image->origin == ODB_FROM_OPSIGHT &&
			     !is_at_its_path(image);
		if (!has_present)
			*ret = i;
		has_present |= !is_gone[i];
	}
	if (!has_present && versions > 1)
		return op_fail(error, -EINVAL,
			       "%zu versions of %s have samples, and none of them is there now; "
			       "choose one with --since, --until or session:",
			       versions, subject->name);
	for (uint32_t i = 0; has_present && i < sum->images.count; i++)
		subject->has_image[i] &= !is_gone[i];
	if (has_present && sum->images.items[*ret].origin == ODB_FROM_OPSIGHT)
		op_buffer_printf(&subject->path, "%s", subject->name);
	return 0;
}

static int find_binary(struct subject *subject, const struct odb_image *image,
		       struct op_error *error)
{
	bool is_ours = image->origin == ODB_FROM_OPSIGHT;
	unsigned char ident[EI_NIDENT];

	if (image->kind == ODB_IMAGE_KERNEL && !strcmp(image->name, ODB_KERNEL_NAME))
		return op_fail(error, -ENOEXEC,
			       "gprof needs the kernel's file; record with --vmlinux=FILE");
	if (is_ours && image->kind == ODB_IMAGE_KERNEL) {
		subject->machine.is_64_bit = image->start > UINT32_MAX;
		return 0;
	}
	if (is_ours ? image->kind != ODB_IMAGE_FILE : image->kind == ODB_IMAGE_ANON)
		return op_fail(error, -ENOEXEC, "its code is in no file that gprof could read");

	OP_AUTO(op_closep) int fd = original_open(subject->profile, image, error);

	if (fd < 0)
		return fd;
	if (pread(fd, ident, sizeof(ident), 0) != sizeof(ident) ||
	    memcmp(ident, ELFMAG, SELFMAG) != 0)
		return op_fail(error, -ENOEXEC, "it is not an ELF file");
	subject->machine = (struct gmon_machine){ ident[EI_CLASS] == ELFCLASS64,
						  ident[EI_DATA] == ELFDATA2MSB };
	if (!subject->path.size) {
		OP_AUTO(op_freep) char *path = op_path_of(fd);

		op_buffer_printf(&subject->path, "%s", path ? path : subject->name);
	}
	return 0;
}

int subject_choose(struct subject *subject, struct op_error *error)
{
	const struct odb_samples *sum = &subject->profile->sum;
	uint32_t image = 0;
	int err = choose_name(subject, error);

	if (err)
		return err;
	subject->has_image = calloc(sum->images.count + 1, sizeof(bool));
	if (!subject->has_image)
		return op_fail_memory(error);
	OP_FOR_EACH (counter, &sum->counters) {
		OP_FOR_EACH (stack, &counter->counts[ODB_STACKS]) {
			uint32_t sampled = subject_image_of(subject, stack);

			subject->has_image[sampled] =
				namer_image(subject->namer, sampled) == subject->name;
		}
	}
	err = choose_version(subject, &image, error);
	if (!err)
		err = choose_counter(subject, error);
	if (!err && (err = find_binary(subject, &sum->images.items[image], error)))
		op_error_prefix(error, "%s", subject->name);
	return err;
}
