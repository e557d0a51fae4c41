#include "utils/profile/code.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "libdb/odb_images.h"
#include "libdb/odb_symbols.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "utils/profile/jit.h"
#include "utils/profile/original.h"
#include "utils/profile/vmlinux.h"

struct code {
	const struct profile *profile;
	const struct odb_image *image;
	struct op_binary *binary;
	uint64_t modified;
	struct op_symtab saved;
	struct vmlinux vmlinux;
	struct jit_names *jit;
	/* Some address had several names at about the time of its sample. */
	bool has_doubts;
	/* Why no symbols could be read, or NULL. */
	char *problem;
};

static int load_file(struct code *code, const struct profile *profile, struct op_warner warner,
		     struct op_error *error)
{
	OP_AUTO(op_closep) int fd = original_open(profile, code->image, error);
	OP_AUTO(op_buffer_free) struct op_buffer place = { 0 };
	bool is_file = code->image->kind == ODB_IMAGE_FILE;
	struct op_binary_origin origin = {
		is_file ? original_place(profile, code->image->name, 0, &place) : code->image->name,
		warner
	};
	struct stat status;

	if (fd < 0)
		return fd;
	if (!origin.path)
		return -ENOMEM;
	if (is_file && !fstat(fd, &status))
		code->modified = op_from_timespec(status.st_mtim);

	int err = op_binary_open(fd, &origin, &code->binary);

	return err ? op_fail_system(error, err, "its symbols cannot be read") : 0;
}

static int load_jit(struct code *code, const struct profile *profile, struct op_error *error)
{
	int err = -ENOENT;

	OP_FOR_EACH (fd, &profile->image_dirs)
		if (err == -ENOENT)
			err = jit_names_load(*fd, code->image->id, &code->jit, error);
	if (err == -EACCES)
		return op_fail(error, err,
			       "its JIT's names are private to the user who recorded them");
	if (err && err != -ENOENT)
		op_error_prefix(error, "images/%s",
				odb_kept_name(code->image->id, ODB_KEPT_JIT).text);
	return err == -ENOENT ? 0 : err;
}

static void offsets_free(odb_offsets *offsets)
{
	op_array_free(offsets);
}

static int ascending(const void *a, const void *b)
{
	return OP_COMPARE(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int load_saved(const struct profile *profile, uint32_t number, struct op_symtab *table,
		      struct op_buffer *notes, struct op_error *error)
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
			err = odb_symbols_load(*fd, image->id, &wanted, table, notes, error);
	if (err == -ENOENT && image->kind == ODB_IMAGE_MODULE)
		return op_fail(error, err, "it was unloaded before its symbols could be saved");
	if (err == -ENOENT)
		return op_fail(error, err,
			       "the symbols of that boot are not in the session's images/");
	if (err)
		op_error_prefix(error, "images/%s",
				odb_kept_name(image->id, ODB_KEPT_SYMBOLS).text);
	return err;
}

static void close_vmlinux(struct code *code)
{
	op_binary_close(code->vmlinux.binary);
	code->vmlinux = (struct vmlinux){ 0 };
}

static void load_vmlinux(struct code *code, struct op_cursor notes, struct op_warner warner)
{
	OP_AUTO(op_buffer_free) struct op_buffer place = { 0 };
	bool is_given = strcmp(code->image->name, ODB_KERNEL_NAME) != 0;
	struct op_error errors[2] = { 0 };
	const char *path;

	for (size_t i = 0;
	     is_given && (path = original_place(code->profile, code->image->name, i, &place));
	     i++) {
		OP_AUTO(op_closep) int fd = op_open_regular(AT_FDCWD, path);
		struct stat status;

		if (!vmlinux_open(&code->vmlinux, fd, &(struct op_binary_origin){ path, warner },
				  notes, &errors[i > 0])) {
			code->modified = fstat(fd, &status) ? 0 : op_from_timespec(status.st_mtim);
			return;
		}
		close_vmlinux(code);
	}
	/* Only if need be, since it may take a download. */
	if (!code->profile->query.needs_source || !vmlinux_find(&code->vmlinux, notes, warner))
		return;
	close_vmlinux(code);
	if (is_given)
		op_warn(&warner, "%s is not used: %s", code->image->name, errors[0].message);
}

static int load_kernel(struct code *code, uint32_t number, struct op_warner warner,
		       struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer notes = { 0 };
	int err = load_saved(code->profile, number, &code->saved, &notes, error);

	if (!err && code->image->kind == ODB_IMAGE_KERNEL)
		load_vmlinux(code, op_cursor_over(notes.data, notes.size), warner);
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
	code->profile = profile;
	code->image = &profile->sum.images.items[image];
	if (code->image->kind == ODB_IMAGE_FILE || code->image->kind == ODB_IMAGE_VDSO)
		err = load_file(code, profile, warner, &error);
	else if (code->image->kind == ODB_IMAGE_ANON && op_id_is_set(code->image->id))
		err = load_jit(code, profile, &error);
	else if (code->image->kind == ODB_IMAGE_KERNEL || code->image->kind == ODB_IMAGE_MODULE)
		err = load_kernel(code, image, warner, &error);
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
	close_vmlinux(code);
	jit_names_destroy(code->jit);
	op_symtab_free(&code->saved);
	free(code->problem);
	free(code);
}

/* A process's regions are one image here, in which offsets are addresses. */
static int find_generated(struct code *code, uint64_t address, struct jit_span span,
			  struct op_function *ret)
{
	struct jit_function function;
	int err = jit_names_find(code->jit, address, span, &function);

	code->has_doubts |= err == -ENOTUNIQ;
	*ret = err ? (struct op_function){ .offset = address }
		   : (struct op_function){ function.name, function.address, function.size };
	return err;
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

int code_find(struct code *code, const struct odb_frame *frame, struct code_place *ret)
{
	const struct odb_image *image = &code->profile->sum.images.items[frame->image];
	bool is_timed = odb_image_has_generations(image);
	uint64_t offset = is_timed ? (uint32_t)frame->offset : frame->offset;
	struct op_function function = { .offset = offset };
	struct code_place place = { .address = image->start + offset,
				    .binary = code->binary,
				    .binary_offset = offset };
	int err;

	if (code->jit) {
		uint32_t generation = (uint32_t)(frame->offset >> ODB_GENERATION_SHIFT);

		offset = place.address;
		err = find_generated(
			code, offset,
			is_timed ? jit_names_span(code->jit, generation) : JIT_ANY_TIME, &function);
	} else {
		err = find_function(code, offset, &function);
	}
	if (!err && vmlinux_offset(&code->vmlinux, offset, function.offset, &place.binary_offset))
		place.binary = code->vmlinux.binary;
	if (place.binary)
		place.address = op_binary_address(place.binary, place.binary_offset);
	place.function = function.name;
	place.is_in_bare_image = err == -ENODATA;
	place.function_offset = function.offset;
	place.function_address = place.address - (offset - function.offset);
	place.function_size = function.size;
	*ret = place;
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
	if (percent < 5)
		return NULL;
	if (code->image->kind == ODB_IMAGE_FILE)
		return "it is stripped; install its debug symbols";
	if (code->has_doubts)
		return "its JIT reused their addresses at about that time";
	if (code->jit)
		return "its JIT has not named that code";
	return code->image->kind == ODB_IMAGE_ANON
		       ? "have its JIT write a perf map or jitdump, as with node --perf-basic-prof "
			 "or "
			 "java -XX:+UnlockDiagnosticVMOptions -XX:+DumpPerfMapAtExit"
		       : NULL;
}
