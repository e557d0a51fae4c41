#include "utils/profile/oprofile_code.h"

#include <sys/stat.h>

#include "libdb/oprofile/session.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/symbols/kallsyms.h"
#include "utils/profile/oprofile_original.h"
#include "utils/profile/original.h"

void oprofile_code_close(struct oprofile_code *code)
{
	op_landmarks_free(&code->landmarks);
	op_binary_close(code->binary);
}

static int take_batch(void *context, const struct op_symtab *batch)
{
	OP_FOR_EACH (symbol, &batch->symbols) {
		const char *name = op_symtab_name(batch, symbol);

		if (op_symtab_add(context, *symbol, name, strlen(name)))
			return -ENOMEM;
	}
	return 0;
}

static int load_kallsyms(struct op_landmarks *landmarks, int *fd, struct op_error *error)
{
	OP_AUTO(op_fclosep) FILE *file = fdopen(*fd, "r");
	struct op_kallsyms_request request = { .take = take_batch,
					       .context = &landmarks->functions };

	if (!file)
		return op_fail_memory(error);
	op_take_fd(fd);
	request.start = op_kallsyms_text_start(file);
	if (!request.start || fseek(file, 0, SEEK_SET))
		return op_fail(error, -EACCES,
			       "the kernel's addresses are hidden; reading them takes root and the "
			       "sysctl kernel.kptr_restrict below 2");

	int err = op_kallsyms_read(file, &request, 1);

	OP_FOR_EACH (symbol, &landmarks->functions.symbols)
		symbol->offset += request.start;
	landmarks->text_address = request.start;
	op_symtab_finish(&landmarks->functions);
	return err ? op_fail_system(error, err, "its symbols cannot be read") : 0;
}

int oprofile_code_open(struct oprofile_code *code, const struct profile *profile,
		       const struct odb_image *image, struct op_warner warner,
		       struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer place = { 0 };
	struct stat status;

	if (image->kind == ODB_IMAGE_ANON && !odb_oprofile_is_jit_file(image))
		return 0;

	OP_AUTO(op_closep) int fd = oprofile_original_open(profile, image, &place, warner, error);

	if (fd < 0)
		return fd;
	if (!strcmp(image->name, ODB_KERNEL_NAME))
		return load_kallsyms(&code->landmarks, &fd, error);
	if (!fstat(fd, &status))
		code->modified = op_from_timespec(status.st_mtim);

	struct op_binary_origin origin =
		original_origin(profile, image, op_buffer_text(&place), warner);
	int err = op_landmarks_load(&code->landmarks, fd, &origin);

	/* A relocatable file has no segments, and its debug information no addresses yet. */
	if (!err && code->landmarks.segments.count &&
	    op_binary_open(fd, &origin, &code->binary) == -ENOMEM)
		err = -ENOMEM;
	return err ? op_fail_system(error, err, "its symbols cannot be read") : 0;
}

static uint64_t address_of(const struct oprofile_code *code, const struct odb_image *image,
			   uint64_t key)
{
	if (image->kind == ODB_IMAGE_FILE)
		return op_landmarks_address(&code->landmarks, key);
	return key + (image->kind == ODB_IMAGE_ANON ? image->start : code->landmarks.text_address);
}

/* The nearest symbol is no name for what the file shows to be another function: a stub of the PLT,
 * or one whose symbol was stripped. Returns 0 or -ENOMEM. */
static int correct_function(struct op_binary *binary, struct code_place *place)
{
	struct op_function function;
	int err = op_binary_function(binary, place->binary_offset, &function);

	if (err)
		return err == -ENOMEM ? err : 0;

	uint64_t start = place->address - (place->binary_offset - function.offset);

	if (!place->function || start > place->function_address) {
		place->function = function.name;
		place->function_address = start;
		place->function_size = function.size;
	}
	return 0;
}

int oprofile_code_find(struct oprofile_code *code, const struct odb_image *image, uint64_t key,
		       struct code_place *ret)
{
	const struct op_symtab *functions = &code->landmarks.functions;
	uint64_t address = address_of(code, image, key);
	const struct op_symbol *symbol = op_symtab_find(functions, address);
	int err = 0;

	*ret = (struct code_place){
		.function = symbol ? op_symtab_name(functions, symbol) : NULL,
		.is_in_bare_image = !functions->symbols.count,
		.function_address = symbol ? symbol->offset : address,
		.function_size = symbol ? symbol->size : 0,
		.address = address,
	};
	if (code->binary && op_binary_offset(code->binary, 0, address, &ret->binary_offset)) {
		ret->binary = code->binary;
		ret->is_in_binary = true;
		err = ret->is_in_bare_image ? 0 : correct_function(code->binary, ret);
	}
	ret->function_offset =
		(ret->binary ? ret->binary_offset : key) - (address - ret->function_address);
	return err;
}
