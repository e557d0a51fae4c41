#include "daemon/opd_keeper.h"

#include <fcntl.h>
#include <string.h>

#include "libdb/odb_symbols.h"
#include "libop/base/cleanup.h"
#include "libop/base/worker.h"
#include "libop/elf/identity.h"
#include "libop/symbols/kallsyms.h"

typedef OP_ARRAY(struct opd_image *) image_list;

enum {
	/* Larger files have a worker of their own, so that they hold up only each other. */
	LARGE_FILE = 128 << 20,
	/* Beyond this, a file has to wait for its next slice. */
	MOST_JOBS = 4096,
};

struct opd_keeper {
	struct op_worker *worker;
	struct op_worker *large_file_worker;
	int images_fd;
	struct opd_log *log;
	/* Collected, because one pass over the kernel's symbols serves them all. */
	image_list kernel_images;
};

/* A job may outlive the recorder, so it works on copies. Only finish() touches an image. */
struct file_job {
	struct op_job job;
	struct opd_log *log;
	struct opd_image *image;
	struct opd_version version;
	uint64_t hash_seed;
	struct op_id id;
	int result;
	char path[];
};

struct kernel_job {
	struct op_job job;
	struct opd_log *log;
	int images_fd;
	int result;
	struct op_pool names;
	size_t count;
	struct {
		struct opd_image *image;
		struct odb_image stored;
		struct op_buffer file;
	} wanted[];
};

int opd_keeper_create(int images_fd, struct opd_log *log, struct opd_keeper **ret)
{
	struct opd_keeper *keeper = calloc(1, sizeof(*keeper));
	int err = keeper ? op_worker_create("op-keeper", &keeper->worker) : -ENOMEM;

	if (!err)
		err = op_worker_create("op-keeper-large", &keeper->large_file_worker);
	if (err) {
		opd_keeper_destroy(keeper);
		return err;
	}
	keeper->images_fd = images_fd;
	keeper->log = log;
	*ret = keeper;
	return 0;
}

void opd_keeper_destroy(struct opd_keeper *keeper)
{
	if (!keeper)
		return;
	op_worker_destroy(keeper->worker);
	op_worker_destroy(keeper->large_file_worker);
	op_array_free(&keeper->kernel_images);
	free(keeper);
}

static void conclude(struct opd_image *image, int result)
{
	image->keeping = result ? OPD_KEEPING_FAILED : OPD_KEPT;
	opd_image_release(image);
}

static int hash_file(struct file_job *file)
{
	struct opd_found found;
	OP_AUTO(op_closep) int path_fd = opd_locate(file->path, &file->version.sighting, &found);

	if (path_fd < 0)
		return path_fd;
	if (found.is_unlinked)
		found.stamp.changed = file->version.stamp.changed;
	if (memcmp(&found.stamp, &file->version.stamp, sizeof(found.stamp)) != 0)
		return -ESTALE;

	OP_AUTO(op_closep) int fd = opd_open_located(path_fd);

	return fd < 0 ? fd : op_file_identity(fd, file->hash_seed, &file->id);
}

static void run_file_job(struct op_job *job)
{
	struct file_job *file = (struct file_job *)job;

	file->result = hash_file(file);
}

static void finish_file_job(struct op_job *job)
{
	struct file_job *file = (struct file_job *)job;

	OPD_TRACE(file->log, OP_VERBOSE_MISC, "misc: hashing %s: %s", file->path,
		  strerror(-file->result));
	file->image->stored.id = file->id;
	conclude(file->image, file->result);
	free(file);
}

static bool submit_file(struct opd_keeper *keeper, struct opd_image *image)
{
	size_t path_size = strlen(image->stored.name) + 1;
	struct op_worker *worker =
		image->version.stamp.size > LARGE_FILE ? keeper->large_file_worker : keeper->worker;
	struct file_job *file =
		op_worker_collect(worker) < MOST_JOBS ? malloc(sizeof(*file) + path_size) : NULL;

	if (!file)
		return false;
	*file = (struct file_job){
		.job = { .run = run_file_job, .finish = finish_file_job },
		.log = keeper->log,
		.image = image,
		.version = image->version,
		.hash_seed = image->stored.hash_seed,
	};
	memcpy(file->path, image->stored.name, path_size);
	op_worker_submit(worker, &file->job);
	return true;
}

static bool is_saved(int images_fd, struct op_id id)
{
	OP_AUTO(op_symtab_free) struct op_symtab table = { 0 };
	struct op_error ignored;

	return !odb_symbols_load(images_fd, id, &(odb_offsets){ 0 }, &table, &ignored);
}

static int add_symbols(void *file, const struct op_symtab *batch)
{
	return odb_symbols_add(file, batch);
}

static int save_symbols(struct kernel_job *kernel)
{
	bool has_all = true;

	for (size_t i = 0; i < kernel->count && has_all; i++)
		has_all = is_saved(kernel->images_fd, kernel->wanted[i].stored.id);
	if (has_all)
		return 0;

	char buffer[16 << 10];
	OP_AUTO(op_fclosep) FILE *file = fopen("/proc/kallsyms", "re");
	OP_AUTO(op_freep)
	struct op_kallsyms_request *requests = calloc(kernel->count, sizeof(*requests));

	if (!file || !requests)
		return op_errno();
	/* /proc suggests a buffer of a quarter of what it hands out at once. */
	setvbuf(file, buffer, _IOFBF, sizeof(buffer));
	for (size_t i = 0; i < kernel->count; i++) {
		const struct odb_image *image = &kernel->wanted[i].stored;

		requests[i].module = image->kind == ODB_IMAGE_MODULE ? image->name : NULL;
		requests[i].start = image->start;
		requests[i].size = image->size;
		requests[i].take = add_symbols;
		requests[i].context = &kernel->wanted[i].file;
	}

	int err = op_kallsyms_read(file, requests, kernel->count);

	for (size_t i = 0; i < kernel->count; i++) {
		if (!err && kernel->wanted[i].file.size)
			err = odb_symbols_save(kernel->images_fd, kernel->wanted[i].stored.id,
					       &kernel->wanted[i].file);
		op_buffer_free(&kernel->wanted[i].file);
	}
	return err;
}

static void run_kernel_job(struct op_job *job)
{
	struct kernel_job *kernel = (struct kernel_job *)job;

	kernel->result = save_symbols(kernel);
}

static void finish_kernel_job(struct op_job *job)
{
	struct kernel_job *kernel = (struct kernel_job *)job;

	if (kernel->result)
		opd_log_warn(kernel->log, "cannot save the kernel's symbols: %s",
			     strerror(-kernel->result));
	for (size_t i = 0; i < kernel->count; i++) {
		conclude(kernel->wanted[i].image, kernel->result);
		/* A full disk may have room again by the next slice. */
		if (kernel->result)
			kernel->wanted[i].image->keeping = OPD_UNKEPT;
	}
	op_pool_free(&kernel->names);
	free(kernel);
}

/* If memory is short, the images wait for the next poll. */
static void submit_kernel(struct opd_keeper *keeper)
{
	image_list *images = &keeper->kernel_images;
	struct kernel_job *kernel =
		calloc(1, sizeof(*kernel) + images->count * sizeof(*kernel->wanted));

	if (!kernel)
		return;
	*kernel = (struct kernel_job){
		.job = { .run = run_kernel_job, .finish = finish_kernel_job },
		.log = keeper->log,
		.images_fd = keeper->images_fd,
	};
	while (images->count) {
		struct opd_image *image = images->items[images->count - 1];
		struct odb_image stored = image->stored;

		stored.name = op_pool_intern(&kernel->names, stored.name);
		if (!stored.name)
			break;
		kernel->wanted[kernel->count].image = image;
		kernel->wanted[kernel->count++].stored = stored;
		images->count--;
	}
	op_worker_submit(keeper->worker, &kernel->job);
}

void opd_keeper_request(struct opd_keeper *keeper, struct opd_image *image)
{
	if (image->stored.kind == ODB_IMAGE_FILE ? submit_file(keeper, image)
						 : op_array_push(&keeper->kernel_images, image))
		opd_image_hold(image)->keeping = OPD_BEING_KEPT;
}

static bool is_idle(struct op_worker *worker, uint64_t timeout)
{
	return timeout ? op_worker_wait(worker, 0, timeout) : !op_worker_collect(worker);
}

bool opd_keeper_poll(struct opd_keeper *keeper, uint64_t timeout)
{
	if (keeper->kernel_images.count)
		submit_kernel(keeper);

	bool has_small_ones = is_idle(keeper->worker, timeout / 2);

	return is_idle(keeper->large_file_worker, timeout / 2) && has_small_ones;
}
