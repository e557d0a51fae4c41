/* Saves the symbols of the kernel and its modules. */
#include <fcntl.h>
#include <string.h>

#include "daemon/opd_keep.h"
#include "daemon/opd_scan.h"
#include "libdb/odb_symbols.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/elf/notes.h"
#include "libop/symbols/kallsyms.h"

enum { MOST_ATTEMPTS = 3 };

struct kernel_job {
	struct op_job job;
	struct opd_log *log;
	struct opd_vault *vault;
	uint8_t boot_id[16];
	int result;
	struct op_pool names;
	size_t count;
	struct {
		struct opd_image *image;
		struct odb_image stored;
		bool is_saved;
		struct op_buffer file;
	} wanted[];
};

static bool is_saved(struct opd_vault *vault, struct op_id id)
{
	struct op_error ignored;

	opd_vault_rely(vault, id);
	return !odb_symbols_read(opd_vault_directory(vault), id, &(struct odb_symbols_reader){ 0 },
				 &ignored);
}

static int publish(struct opd_vault *vault, struct op_id id, struct op_buffer *file)
{
	struct opd_booking booking = { OPD_KERNEL_USER, .kind = ODB_KEPT_SYMBOLS };
	int err = opd_vault_reserve(vault, &booking, 0, file->size);

	if (!err)
		err = odb_symbols_save(opd_vault_directory(vault), id, file);
	opd_vault_settle(vault, &booking, err ? (struct op_id){ 0 } : id);
	return err;
}

static int add_symbols(void *file, const struct op_symtab *batch)
{
	return odb_symbols_add(file, batch);
}

static int read_symbols(struct kernel_job *kernel)
{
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

	return op_kallsyms_read(file, requests, kernel->count);
}

static void forget_symbols(struct kernel_job *kernel)
{
	for (size_t i = 0; i < kernel->count; i++)
		op_buffer_free(&kernel->wanted[i].file);
}

/* Lines are skipped if a module comes or goes meanwhile, and a function would then seem to cover
 * the next. The kernel's own come first, and are safe. */
static int read_steadily(struct kernel_job *kernel, int proc_fd, bool *is_steady)
{
	int err = 0;

	*is_steady = false;
	for (int attempt = 0; attempt < MOST_ATTEMPTS && !*is_steady && !err; attempt++) {
		uint64_t stamp = opd_scan_modules_stamp(proc_fd);

		forget_symbols(kernel);
		err = read_symbols(kernel);
		*is_steady = stamp == opd_scan_modules_stamp(proc_fd);
	}
	return err;
}

/* The build id among these tells whether a vmlinux is that of the kernel that ran. */
static void add_notes(struct op_buffer *file)
{
	OP_AUTO(op_buffer_free) struct op_buffer notes = { 0 };

	if (!op_read_file(AT_FDCWD, OP_KERNEL_NOTES, OP_LARGEST_NOTES, &notes))
		odb_symbols_add_notes(file, &notes);
}

static int save_symbols(struct kernel_job *kernel)
{
	bool has_all = true;
	bool is_steady;

	for (size_t i = 0; i < kernel->count; i++) {
		kernel->wanted[i].is_saved = is_saved(kernel->vault, kernel->wanted[i].stored.id);
		has_all &= kernel->wanted[i].is_saved;
	}
	if (has_all)
		return 0;
	if (opd_vault_refuses_symbols(kernel->vault, OPD_KERNEL_USER))
		return -EAGAIN;

	OP_AUTO(op_closep) int proc_fd = open("/proc", O_PATH | O_DIRECTORY | O_CLOEXEC);
	int err = read_steadily(kernel, proc_fd, &is_steady);

	for (size_t i = 0; i < kernel->count && !err; i++) {
		const struct odb_image *image = &kernel->wanted[i].stored;
		struct op_buffer *file = &kernel->wanted[i].file;

		if (!file->size || kernel->wanted[i].is_saved)
			continue;
		if (image->kind == ODB_IMAGE_KERNEL)
			add_notes(file);
		else if (!is_steady || !opd_kernel_is_loaded(proc_fd, kernel->boot_id, image))
			continue;
		err = publish(kernel->vault, image->id, file);
	}
	forget_symbols(kernel);
	return err ? err : is_steady ? 0 : -EAGAIN;
}

static void run_kernel_job(struct op_job *job)
{
	struct kernel_job *kernel = (struct kernel_job *)job;

	kernel->result = save_symbols(kernel);
}

static void finish_kernel_job(struct op_job *job)
{
	struct kernel_job *kernel = (struct kernel_job *)job;

	if (kernel->result && kernel->result != -EAGAIN)
		opd_log_warn(kernel->log, "cannot save the kernel's symbols: %s",
			     strerror(-kernel->result));
	/* What failed is tried again with the next slice. */
	for (size_t i = 0; i < kernel->count; i++)
		opd_keep_conclude(kernel->wanted[i].image, kernel->result ? OPD_UNKEPT : OPD_KEPT);
	op_pool_free(&kernel->names);
	free(kernel);
}

void opd_keep_kernel(struct opd_keeper *keeper)
{
	opd_image_list *images = &keeper->kernel_images;
	struct kernel_job *kernel =
		calloc(1, sizeof(*kernel) + images->count * sizeof(*kernel->wanted));

	if (!kernel)
		return;
	*kernel = (struct kernel_job){
		.job = { .run = run_kernel_job, .finish = finish_kernel_job },
		.log = keeper->log,
		.vault = keeper->vault,
	};
	memcpy(kernel->boot_id, keeper->kernel->boot_id, sizeof(kernel->boot_id));
	while (images->count) {
		struct opd_image *image = images->items[images->count - 1];
		struct odb_image stored = image->stored;

		if (keeper->kernel->foreign)
			stored.start = keeper->kernel->foreign->kernel_start;
		stored.name = op_pool_intern(&kernel->names, stored.name);
		if (!stored.name)
			break;
		kernel->wanted[kernel->count].image = image;
		kernel->wanted[kernel->count++].stored = stored;
		images->count--;
	}
	op_worker_submit(keeper->worker, &kernel->job);
}
