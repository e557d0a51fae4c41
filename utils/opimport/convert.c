#include "utils/opimport/convert.h"

#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <sys/stat.h>

#include "libdb/oprofile/file.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

struct conversion {
	const char *program;
	const char *abi;
	const char *output;
	bool replaces;
	bool is_verbose;
};

const struct poptOption convert_options[] = {
	OP_VALUED("abi", 'a', 'a', "FILE", "the file abi of the machine that recorded"),
	OP_VALUED("output", 'o', 'o', "FILE", "write it here, in the local layout"),
	OP_FLAG("force", 'f', 'f', "replace that file if it exists"),
	OP_FLAG("verbose", 'V', 'V', "say what was converted"),
	POPT_TABLEEND,
};

bool convert_is_asked(char **argv)
{
	for (argv++; *argv && strcmp(*argv, "--") != 0; argv++)
		if (!strncmp(*argv, "--abi", 5) || !strncmp(*argv, "--output", 8) ||
		    (**argv == '-' && (*argv)[1 + strspn(*argv + 1, "fV")] == 'o'))
			return true;
	return false;
}

static int take_option(void *context, int option, const char *argument, struct op_error *error)
{
	struct conversion *conversion = context;

	(void)error;
	if (option == 'a')
		conversion->abi = argument;
	if (option == 'o')
		conversion->output = argument;
	conversion->replaces |= option == 'f';
	conversion->is_verbose |= option == 'V';
	return 0;
}

/* It keeps the input's times, by which reports tell in which boot it was recorded. */
static int write_output(const struct conversion *conversion, const struct op_buffer *content,
			const struct stat *input, struct op_error *error)
{
	const char *path = conversion->output;
	OP_AUTO(op_freep) char *copy = strdup(path);
	const char *slash = strrchr(path, '/');
	const char *name = slash ? slash + 1 : path;
	struct stat status;

	if (!copy || content->failed)
		return op_fail_memory(error);
	if (!lstat(path, &status) && !(conversion->replaces && S_ISREG(status.st_mode)))
		return op_fail(error, -EEXIST, "%s exists%s", path,
			       S_ISREG(status.st_mode) ? "; --force replaces it"
						       : ", and is no regular file");

	OP_AUTO(op_closep) int dir_fd = open(dirname(copy), O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	int err = dir_fd < 0 ? op_errno() : op_publish(dir_fd, name, content->data, content->size);

	if (!err &&
	    utimensat(dir_fd, name, (struct timespec[]){ input->st_atim, input->st_mtim }, 0))
		err = op_errno();
	return err ? op_fail_system(error, err, "cannot write %s", path) : 0;
}

static int convert(const struct conversion *conversion, const char **operands,
		   struct op_error *error)
{
	OP_AUTO(op_buffer_free) struct op_buffer input = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer output = { 0 };
	const char *path = operands[0];
	struct odb_oprofile_abi abi;
	struct odb_oprofile_file file;
	struct stat status;

	if (!conversion->abi || !conversion->output || !path || operands[1])
		return op_fail(error, -EINVAL, "a conversion takes --abi, --output and one file");

	int err = odb_oprofile_abi_load(AT_FDCWD, conversion->abi, &abi, error);

	if (err) {
		op_error_prefix(error, "%s", conversion->abi);
		return err;
	}
	err = stat(path, &status) ? op_errno()
				  : op_read_file(AT_FDCWD, path, ODB_OPROFILE_LARGEST_FILE, &input);
	if (err)
		return op_fail_system(error, err, "cannot read %s", path);
	err = odb_oprofile_file_parse(op_cursor_over(input.data, input.size), &abi, &file, error);
	if (err) {
		op_error_prefix(error, "%s, by %s", path, conversion->abi);
		return err;
	}
	odb_oprofile_file_encode(&file, &output);
	err = write_output(conversion, &output, &status, error);
	if (!err && conversion->is_verbose)
		op_text_say(stderr, conversion->program,
			    "%zu keys of format 0x%" PRIx64 ", from a %s-endian machine, are in %s",
			    file.count, file.header[ODB_OPROFILE_VERSION],
			    abi.is_big_endian ? "big" : "little", conversion->output);
	return err;
}

int convert_main(const char *program, int argc, char **argv)
{
	struct conversion conversion = { .program = program };
	struct op_command command = { program,	       "--abi=FILE --output=FILE [OPTION...] FILE",
				      convert_options, OP_OPERANDS,
				      take_option,     &conversion };
	OP_AUTO(op_options_free) struct op_options options = { 0 };
	struct op_error error;
	int err = op_options_parse(&command, argc, argv, stdout, &options, &error);

	if (!err && !options.answered)
		err = convert(&conversion, options.operands, &error);
	return op_exit_status(program, err, &error);
}
