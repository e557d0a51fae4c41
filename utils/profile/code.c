#include "utils/profile/code.h"

#include <fcntl.h>
#include <sys/stat.h>

#include "libdb/odb_images.h"
#include "libdb/odb_jit_names.h"
#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "libop/elf/notes.h"
#include "utils/profile/named.h"
#include "utils/profile/oprofile_code.h"
#include "utils/profile/original.h"
#include "utils/profile/saved.h"
#include "utils/profile/vmlinux.h"

struct code {
	const struct profile *profile;
	const struct odb_image *image;
	struct op_binary *binary;
	uint64_t modified;
	struct saved saved;
	/* If not NULL, the binary is at most an outline: this says why. */
	char *why_shed;
	struct vmlinux vmlinux;
	struct odb_jit_names *jit;
	struct jit_lines *jit_lines;
	/* In place of all those, for an image that OProfile recorded. */
	struct oprofile_code oprofile;
	/* Some address had several names at about the time of its sample. */
	bool has_doubts;
	/* Why no symbols could be read, or NULL. */
	char *problem;
};

/* @error says why the file itself is not to be had, and @cause is its code. */
static int load_shed(struct code *code, uint32_t number, const struct op_binary_origin *origin,
		     int cause, struct op_error *error)
{
	const struct op_buffer *outline = &code->saved.extra;
	struct op_error problem;
	int err = saved_load(&code->saved, code->profile, number, &problem);

	if (err == -ENOENT || (!err && !outline->size && !code->saved.has_functions))
		return cause;
	if (err == -EACCES)
		return op_fail(error, err, "its symbols are private to the user who recorded it");
	if (err)
		return op_fail(error, err, "%s", problem.message);
	op_error_prefix(error,
			"only its symbols are kept, so lines and instructions need the binary");
	code->why_shed = strdup(error->message);
	err = op_binary_open_outline(op_cursor_over(outline->data, outline->size), origin,
				     &code->binary);
	return !code->why_shed || err == -ENOMEM ? -ENOMEM : 0;
}

static int load_file(struct code *code, uint32_t number, struct op_warner warner,
		     struct op_error *error)
{
	const struct profile *profile = code->profile;
	OP_AUTO(op_closep) int fd = original_open(profile, code->image, error);
	OP_AUTO(op_buffer_free) struct op_buffer place = { 0 };
	bool is_file = code->image->kind == ODB_IMAGE_FILE;
	struct op_binary_origin origin = original_origin(
		profile, code->image,
		is_file ? original_place(profile, code->image->name, 0, &place) : code->image->name,
		warner);
	struct stat status;

	if (!origin.path)
		return -ENOMEM;
	if (fd < 0)
		return load_shed(code, number, &origin, fd, error);
	if (is_file && !fstat(fd, &status))
		code->modified = op_from_timespec(status.st_mtim);

	int err = op_binary_open(fd, &origin, &code->binary);

	return err ? op_fail_system(error, err, "its symbols cannot be read") : 0;
}

static int load_jit(struct code *code, struct op_warner warner, struct op_error *error)
{
	int err = -ENOENT;

	OP_FOR_EACH (fd, &code->profile->image_dirs) {
		err = odb_jit_names_load(*fd, code->image->id, &code->jit, error);
		if (!err)
			return jit_lines_create(*fd, code->image->id, warner, &code->jit_lines);
		if (err != -ENOENT)
			break;
	}
	if (err == -EACCES)
		return op_fail(error, err,
			       "its JIT's names are private to the user who recorded them");
	if (err && err != -ENOENT)
		op_error_prefix(error, "images/%s",
				odb_kept_name(code->image->id, ODB_KEPT_JIT).text);
	return err == -ENOENT ? 0 : err;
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
	struct op_binary_origin origin = original_origin(code->profile, code->image, NULL, warner);
	struct op_error errors[2] = { 0 };
	const char *path;

	for (size_t i = 0;
	     is_given && (path = original_place(code->profile, code->image->name, i, &place));
	     i++) {
		OP_AUTO(op_closep) int fd = op_open_regular(AT_FDCWD, path);
		struct stat status;

		origin.path = path;
		if (!vmlinux_open(&code->vmlinux, fd, &origin, notes, &errors[i > 0])) {
			op_binary_tell(code->vmlinux.binary);
			code->modified = fstat(fd, &status) ? 0 : op_from_timespec(status.st_mtim);
			return;
		}
		close_vmlinux(code);
	}
	/* Only if need be, since it may take a download. */
	if (!code->profile->query.needs_source || !vmlinux_find(&code->vmlinux, notes, &origin))
		return;
	close_vmlinux(code);
	if (is_given)
		op_warn(&warner, "%s is not used: %s", code->image->name, errors[0].message);
}

static int load_kernel(struct code *code, uint32_t number, struct op_warner warner,
		       struct op_error *error)
{
	const struct op_buffer *notes = &code->saved.extra;

	if (!op_id_is_set(code->image->id))
		return op_fail(error, -EACCES,
			       "kernel addresses were hidden from the recorder; that takes "
			       "CAP_SYSLOG and the sysctl kernel.kptr_restrict below 2");

	int err = saved_load(&code->saved, code->profile, number, error);

	if (err == -ENOENT && code->image->kind == ODB_IMAGE_MODULE)
		return op_fail(error, err,
			       "it was unloaded before its symbols could be saved, or is of an "
			       "imported recording");
	if (err == -ENOENT)
		return op_fail(error, err,
			       "the symbols of that boot are not in the session's images/");
	if (!err && code->image->kind == ODB_IMAGE_KERNEL)
		load_vmlinux(code, op_cursor_over(notes->data, notes->size), warner);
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
	if (code->image->origin == ODB_FROM_FLEET)
		err = 0;
	else if (code->image->origin == ODB_FROM_OPROFILE)
		err = oprofile_code_open(&code->oprofile, profile, code->image, warner, &error);
	else if (code->image->kind == ODB_IMAGE_FILE || code->image->kind == ODB_IMAGE_VDSO)
		err = load_file(code, image, warner, &error);
	else if (code->image->kind == ODB_IMAGE_ANON && op_id_is_set(code->image->id))
		err = load_jit(code, warner, &error);
	else if (code->image->kind == ODB_IMAGE_KERNEL || code->image->kind == ODB_IMAGE_MODULE)
		err = load_kernel(code, image, warner, &error);
	if (err == -ENOMEM || (err && !(code->problem = strdup(error.message))))
		return -ENOMEM;
	*ret = OP_TAKE(code);
	return 0;
}

void code_close(struct code *code)
{
	if (!code)
		return;
	op_binary_close(code->binary);
	close_vmlinux(code);
	odb_jit_names_destroy(code->jit);
	jit_lines_destroy(code->jit_lines);
	saved_free(&code->saved);
	oprofile_code_close(&code->oprofile);
	free(code->why_shed);
	free(code->problem);
	free(code);
}

/* These three find the function that has all from @offset to @span further, or return -ERANGE. */

/* A process's regions are one image here, in which offsets are addresses. */
static int find_generated(struct code *code, uint64_t address, uint32_t span,
			  struct odb_jit_span time, struct code_place *place,
			  struct op_function *ret)
{
	struct odb_jit_function function;
	int err = odb_jit_names_find_range(
		code->jit, (struct odb_jit_range){ address, address + span }, time, &function);

	code->has_doubts |= err == -ENOTUNIQ;
	if (!err && function.birth.number) {
		place->jit_lines = code->jit_lines;
		place->birth = function.birth;
	}
	*ret = err ? (struct op_function){ .offset = address }
		   : (struct op_function){ function.name, function.address, function.size };
	return err;
}

static int find_in_binary(struct op_binary *binary, uint64_t offset, uint32_t span,
			  struct op_function *ret)
{
	uint64_t end = UINT64_MAX;
	int err = span ? op_binary_run(binary, offset, ret, &end)
		       : op_binary_function(binary, offset, ret);

	return !err && span && span >= end - offset ? -ERANGE : err;
}

static int find_function(struct code *code, uint64_t offset, uint32_t span, struct op_function *ret)
{
	uint64_t end = code->image->size;
	int err = code->binary ? find_in_binary(code->binary, offset, span, ret) : -ENODATA;

	/* An outline has what its debug file says, which may be nothing. */
	if ((code->binary && !code->why_shed) || (err != -ENOENT && err != -ENODATA))
		return err;
	if (code->image->kind == ODB_IMAGE_KERNEL_FUNCTION) {
		*ret = (struct op_function){ code->image->name, 0, code->image->size };
	} else {
		int saved = saved_find(&code->saved, offset, ret, &end);

		if (saved)
			return saved == -ENODATA ? err : saved;
	}
	return span && offset + span >= end ? -ERANGE : 0;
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
	int err = -ERANGE;

	if (image->origin == ODB_FROM_OPROFILE)
		return oprofile_code_find(&code->oprofile, image, offset, ret);
	if (image->origin == ODB_FROM_FLEET) {
		named_frames_find(code->profile->named, frame, ret);
		return 0;
	}
	if (frame->span != ODB_ANYWHERE && code->jit) {
		uint32_t generation = (uint32_t)(frame->offset >> ODB_GENERATION_SHIFT);

		offset = place.address;
		err = find_generated(code, offset, frame->span,
				     is_timed ? odb_jit_names_span(code->jit, generation)
					      : ODB_JIT_ANY_TIME,
				     &place, &function);
	} else if (frame->span != ODB_ANYWHERE) {
		err = find_function(code, offset, frame->span, &function);
	}
	if (err && frame->span) {
		*ret = (struct code_place){ .precision = CODE_FOLDED };
		return err == -ENOMEM ? err : 0;
	}
	if (!err && vmlinux_offset(&code->vmlinux, offset, function.offset, &place.binary_offset))
		place.binary = code->vmlinux.binary;
	if (place.binary)
		place.address = op_binary_address(place.binary, place.binary_offset);
	place.is_in_binary = place.binary;
	place.function = function.name;
	place.is_in_bare_image = err == -ENODATA;
	place.function_offset = function.offset;
	place.function_address = place.address - (offset - function.offset);
	place.function_size = function.size;
	if (frame->span) {
		place.precision = CODE_FUNCTION;
		place.address = place.function_address;
		place.binary = NULL;
	}
	*ret = place;
	return err == -ENOMEM ? err : 0;
}

int code_calls(const struct code_place *place, op_source_frames *calls)
{
	calls->count = 0;
	if (place->binary)
		return op_binary_source(place->binary, place->binary_offset, calls) == -ENOMEM
			       ? -ENOMEM
			       : 0;
	if (!place->named || !place->named->inlined.left)
		return 0;
	for (struct op_cursor rest = place->named->inlined; rest.left;)
		if (!op_array_push(calls,
				   (struct op_source_frame){ .function = op_cursor_string(&rest) }))
			return -ENOMEM;
	return op_array_push(calls, (struct op_source_frame){ .function = place->function })
		       ? 0
		       : -ENOMEM;
}

int code_find_variable(struct code *code, const struct odb_frame *frame, const char **name)
{
	return code->binary && !frame->span ? op_binary_variable(code->binary, frame->offset, name)
					    : -ENOENT;
}

struct op_cursor code_build_id(const struct code *code)
{
	struct op_binary *binary = code->binary ? code->binary : code->oprofile.binary;
	const struct op_buffer *notes = &code->saved.extra;
	struct op_cursor id = { 0 };

	if (binary)
		id.left = op_binary_build_id(binary, &id.next);
	else if (code->image->kind == ODB_IMAGE_KERNEL)
		id = op_notes_build_id(op_cursor_over(notes->data, notes->size));
	return id;
}

const char *code_why_shed(const struct code *code)
{
	return code->why_shed;
}

uint64_t code_modified(const struct code *code)
{
	return code->image->origin == ODB_FROM_OPROFILE ? code->oprofile.modified : code->modified;
}

const char *code_explain(const struct code *code, double percent)
{
	if (code->problem)
		return percent < 0.1 ? NULL : code->problem;
	if (percent < 5)
		return NULL;
	if (code->image->origin == ODB_FROM_FLEET)
		return code->image->kind == ODB_IMAGE_UNKNOWN || code->image->kind == ODB_IMAGE_WAIT
			       ? NULL
			       : "opship found none; opreport, run on the host as its user, says "
				 "why";
	if (code->image->kind == ODB_IMAGE_FILE)
		return "it is stripped; install its debug symbols";
	if (code->image->origin == ODB_FROM_OPROFILE)
		return NULL;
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
