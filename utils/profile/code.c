#include "utils/profile/code.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "libdb/odb_symbols.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/elf/identity.h"

struct code {
	const struct odb_image *image;
	struct op_binary *binary;
	uint64_t modified;
	struct op_symtab saved;
	/* Why no symbols could be read, or NULL. */
	char *problem;
};

static int load_file(struct code *code, struct op_warner warner, struct op_error *error)
{
	const struct odb_image *image = code->image;
	struct stat status;

	if (!op_id_is_set(image->id))
		return op_fail(error, -ESTALE,
			       "the recorder could not identify it: it had changed or gone, or was "
			       "too slow to read");

	OP_AUTO(op_closep) int fd = op_open_regular(AT_FDCWD, image->name);
	struct op_id id = { 0 };
	int err = fd < 0 ? fd : op_file_identity(fd, image->hash_seed, &id);

	if (err && err != -EINVAL && err != -ESTALE && err != -EFBIG)
		return op_fail_system(error, err, "it cannot be read");
	if (!op_id_equal(id, image->id))
		return op_fail(error, -ESTALE, "it has changed and is no longer the file that ran");
	code->modified = fstat(fd, &status) ? 0 : op_from_timespec(status.st_mtim);
	err = op_binary_open(fd,
			     &(struct op_binary_origin){ .path = image->name, .warner = warner },
			     &code->binary);
	return err ? op_fail_system(error, err, "its symbols cannot be read") : 0;
}

static void offsets_free(odb_offsets *offsets)
{
	op_array_free(offsets);
}

static int ascending(const void *a, const void *b)
{
	return OP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int load_kernel(const struct profile *profile, uint32_t number, struct op_symtab *table,
		       struct op_error *error)
{
	const struct odb_image *image = &profile->sum.images.items[number];
	OP_AUTO(offsets_free) odb_offsets wanted = { 0 };
	int err = -ENOENT;

	if (!op_id_is_set(image->id))
		return op_fail(error, -EACCES,
			       "kernel addresses were hidden from the recorder; that takes "
			       "CAP_SYSLOG and the sysctl kernel.kptr_restrict below 2");
	OP_FOR_EACH (frame, &profile->sum.frames)
		if (frame->image == number && !op_array_push(&wanted, frame->offset))
			return -ENOMEM;
	op_array_sort(&wanted, ascending);
	OP_FOR_EACH (fd, &profile->image_dirs)
		if (err == -ENOENT)
			err = odb_symbols_load(*fd, image->id, &wanted, table, error);
	if (err == -ENOENT)
		return op_fail(error, err,
			       "the symbols of that boot are not in the session's images/");
	if (err)
		op_error_prefix(error, "images/%s", odb_symbols_name(image->id).text);
	return err;
}

OP_DEFINE_CLEANUP(struct code, code_close)

int code_open(const struct profile *profile, uint32_t image, struct op_warner warner,
	      struct code **ret)
{
	OP_AUTO(code_closep) struct code *code = calloc(1, sizeof(*code));
	struct op_error error;
	int err = 0;

	if (!code)
		return -ENOMEM;
	code->image = &profile->sum.images.items[image];
	if (code->image->kind == ODB_IMAGE_FILE)
		err = load_file(code, warner, &error);
	else if (code->image->kind == ODB_IMAGE_KERNEL || code->image->kind == ODB_IMAGE_MODULE)
		err = load_kernel(profile, image, &code->saved, &error);
	if (err == -ENOMEM || (err && !(code->problem = strdup(error.message))))
		return -ENOMEM;
	if (err)
		op_symtab_free(&code->saved);
	*ret = OP_TAKE(code);
	return 0;
}

void code_close(struct code *code)
{
	if (!code)
		return;
	op_binary_close(code->binary);
	op_symtab_free(&code->saved);
	free(code->problem);
	free(code);
}

static int find_function(struct code *code, uint64_t offset, struct op_function *ret)
{
	const struct op_symbol *symbol = op_symtab_find(&code->saved, offset);

	if (code->binary)
		return op_binary_function(code->binary, offset, ret);
	if (code->image->kind == ODB_IMAGE_KERNEL_FUNCTION)
		*ret = (struct op_function){ code->image->name, 0, code->image->size };
	else if (symbol)
		*ret = (struct op_function){ op_symtab_name(&code->saved, symbol), symbol->offset,
					     symbol->size };
	else
		return code->saved.symbols.count ? -ENOENT : -ENODATA;
	return 0;
}

int code_find(struct code *code, uint64_t offset, struct code_place *ret)
{
	struct op_function function = { .offset = offset };
	int err = find_function(code, offset, &function);
	uint64_t address = code->binary ? op_binary_address(code->binary, offset)
					: code->image->start + offset;

	*ret = (struct code_place){
		.function = function.name,
		.is_in_bare_image = err == -ENODATA,
		.function_offset = function.offset,
		.function_address = address - (offset - function.offset),
		.function_size = function.size,
		.address = address,
		.binary = code->binary,
		.binary_offset = offset,
	};
	return err == -ENOMEM ? err : 0;
}

uint64_t code_modified(const struct code *code)
{
	return code->modified;
}

const char *code_explain(const struct code *code, double percent)
{
	if (code->problem)
		return percent < 0.1 ? NULL : code->problem;
	return code->image->kind == ODB_IMAGE_FILE && percent >= 5
		       ? "it is stripped; install its debug symbols"
		       : NULL;
}
