#include "utils/profile/saved.h"

#include "libdb/odb_images.h"
#include "libop/base/cleanup.h"

struct loader {
	struct saved *saved;
	odb_offsets wanted;
	/* The first of those that is not before the last run. */
	size_t next;
	bool wants_all;
};

static void loader_free(struct loader *loader)
{
	op_array_free(&loader->wanted);
}

void saved_free(struct saved *saved)
{
	op_array_free(&saved->runs);
	op_pool_free(&saved->names);
	op_buffer_free(&saved->extra);
	*saved = (struct saved){ 0 };
}

static int ascending(const void *a, const void *b)
{
	return OP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int by_offset(const void *a, const void *b)
{
	return OP_COMPARE(((const struct odb_run *)a)->offset, ((const struct odb_run *)b)->offset);
}

/* Runs ascend, but for a few batches, and a kernel has very many. */
static bool is_wanted(struct loader *loader, const struct odb_run *run)
{
	const uint64_t *wanted = loader->wanted.items;

	if (loader->next && wanted[loader->next - 1] >= run->offset)
		return odb_run_has_any(run, &loader->wanted);
	while (loader->next < loader->wanted.count && wanted[loader->next] < run->offset)
		loader->next++;
	return loader->next < loader->wanted.count &&
	       wanted[loader->next] - run->offset < run->size;
}

static int take_run(void *context, const struct odb_run *run)
{
	struct loader *loader = context;
	struct odb_run kept = *run;

	loader->saved->has_functions = true;
	if (!loader->wants_all && !is_wanted(loader, run))
		return 0;
	kept.name = op_pool_intern(&loader->saved->names, run->name);
	return kept.name && op_array_push(&loader->saved->runs, kept) ? 0 : -ENOMEM;
}

int saved_load(struct saved *saved, const struct profile *profile, uint32_t number,
	       struct op_error *error)
{
	struct op_id id = profile->sum.images.items[number].id;
	OP_AUTO(loader_free) struct loader loader = { .saved = saved };
	struct odb_symbols_reader reader = { take_run, &loader, &saved->extra };
	int err = -ENOENT;

	loader.wants_all = profile->query.needs_all_symbols;
	OP_FOR_EACH (frame, &profile->sum.frames)
		if (frame->image == number && !op_array_push(&loader.wanted, frame->offset))
			return op_fail_memory(error);
	op_array_sort(&loader.wanted, ascending);
	OP_FOR_EACH (fd, &profile->image_dirs)
		if (err == -ENOENT)
			err = odb_symbols_read(*fd, id, &reader, error);
	if (err)
		saved_free(saved);
	if (err && err != -ENOENT)
		op_error_prefix(error, "images/%s", odb_kept_name(id, ODB_KEPT_SYMBOLS).text);
	op_array_sort(&saved->runs, by_offset);
	return err;
}

static int against_run(const void *key, const void *item)
{
	uint64_t offset = *(const uint64_t *)key;
	const struct odb_run *run = item;

	return offset < run->offset ? -1 : offset - run->offset >= run->size;
}

int saved_find(const struct saved *saved, uint64_t offset, struct op_function *ret, uint64_t *end)
{
	const struct odb_run *run = saved->runs.count
					    ? bsearch(&offset, saved->runs.items, saved->runs.count,
						      sizeof(*run), against_run)
					    : NULL;

	if (!run)
		return saved->has_functions ? -ENOENT : -ENODATA;
	*ret = (struct op_function){ *run->name ? run->name : NULL, run->offset - run->before,
				     run->before + run->size + run->after };
	*end = run->offset + run->size;
	return 0;
}
