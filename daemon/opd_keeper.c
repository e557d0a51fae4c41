#include "daemon/opd_jit.h"
#include "daemon/opd_keep.h"
#include "libop/base/cleanup.h"

int opd_keeper_start(struct opd_keeper *keeper)
{
	return op_worker_create("op-keeper", &keeper->worker);
}

bool opd_keeper_free(struct opd_keeper *keeper)
{
	op_array_free(&keeper->kernel_images);
	return op_worker_destroy(keeper->worker);
}

const struct opd_mapping *opd_keep_mapping(const struct opd_keeper *keeper,
					   const struct opd_image *image)
{
	const struct opd_proc *proc = opd_procs_process(keeper->procs, image->sampled_pid);

	for (size_t i = 0; proc && i < proc->maps.count; i++)
		if (proc->maps.items[i].image == image)
			return &proc->maps.items[i];
	return NULL;
}

bool opd_keep_submit(struct opd_keeper *keeper, struct op_job *job, struct opd_image *image)
{
	if (op_worker_is_behind(keeper->worker, job->lane, OPD_KEEPER_PATIENCE))
		return false;
	opd_image_hold(image)->keeping = OPD_BEING_KEPT;
	op_worker_submit(keeper->worker, job);
	return true;
}

void opd_keep_conclude(struct opd_image *image, enum opd_keeping keeping)
{
	image->keeping = keeping;
	opd_image_release(image);
}

void opd_keeper_request(struct opd_keeper *keeper, struct opd_image *image)
{
	if (image->stored.kind == ODB_IMAGE_ANON)
		opd_keep_remapped(keeper, image);
	else if (!odb_image_is_kernel(&image->stored))
		opd_keep_file(keeper, image);
	else if (op_array_push(&keeper->kernel_images, image))
		opd_image_hold(image)->keeping = OPD_BEING_KEPT;
}

void opd_keeper_compare(struct opd_keeper *keeper, struct opd_image *region)
{
	opd_keep_remapped(keeper, region);
	op_worker_await(keeper->worker, op_now(), &region->is_being_compared);
}

int opd_keeper_start_over(struct opd_keeper *keeper, const struct odb_store *store)
{
	struct opd_image *image;

	keeper->prunings++;
	LIST_FOREACH (image, &keeper->images->all, link)
		if (image->keeping == OPD_KEPT && op_id_is_set(image->stored.id) &&
		    image->stored.kind != ODB_IMAGE_ANON)
			image->keeping = OPD_UNKEPT;
	return opd_vault_move(keeper->vault, store);
}

static bool is_in_use(const struct opd_keeper *keeper, const struct opd_image *image)
{
	for (size_t i = 0; i < keeper->images->counter_count; i++)
		if (image->handles[i])
			return true;
	return image->users || image->stored.kind != ODB_IMAGE_FILE;
}

/* The log of a JIT's parent names the code that it inherited. */
static struct op_id parent_log(const struct opd_keeper *keeper, const struct opd_image *image)
{
	const struct opd_proc *proc = image->stored.kind == ODB_IMAGE_ANON
					      ? opd_procs_process(keeper->procs, image->stored.tgid)
					      : NULL;

	return proc && proc->jit ? proc->jit->facts.header.parent : (struct op_id){ 0 };
}

/* A file that nothing uses is relied on for the last time, and is looked for again if it returns.
 */
static void renew_reliance(struct opd_keeper *keeper)
{
	OP_AUTO(op_freep) struct op_id *ids = calloc(2 * keeper->images->count + 1, sizeof(*ids));
	struct opd_image *image;
	size_t count = 0;

	if (!ids)
		return;
	LIST_FOREACH (image, &keeper->images->all, link) {
		if (image->keeping == OPD_KEPT || is_in_use(keeper, image))
			ids[count++] = image->stored.id;
		ids[count] = parent_log(keeper, image);
		count += op_id_is_set(ids[count]);
	}
	if (!opd_vault_renew(keeper->vault, ids, count))
		return;
	LIST_FOREACH (image, &keeper->images->all, link)
		if (image->keeping == OPD_KEPT && op_id_is_set(image->stored.id) &&
		    !is_in_use(keeper, image))
			image->keeping = OPD_UNKEPT;
}

bool opd_keeper_poll(struct opd_keeper *keeper, uint64_t timeout)
{
	if (opd_vault_wants_renewal(keeper->vault))
		renew_reliance(keeper);
	if (keeper->kernel_images.count)
		opd_keep_kernel(keeper);
	return op_worker_settle(keeper->worker, OPD_KEEPER_PATIENCE, timeout);
}
