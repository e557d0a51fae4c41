/* For the system tests: answers each line of the input with one of tab-separated fields.
 *
 * lookup FILE [PATH]   as if FILE had run at PATH
 * lookup --id HEX      the debug file with that build id
 *	ADDRESS, +OFFSET or =SYMBOL gives the function's name, address and size, the first bytes of
 *	code, the line as FILE:LINE, and for each frame its function and FILE:LINE. What is unknown
 *	is empty, and numbers other than lines are hexadecimal.
 * lookup --demangle
 *	A name gives its full, short and brief form. */
#include <fcntl.h>
#include <inttypes.h>
#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/symbols/binary.h"
#include "libop/symbols/demangle.h"

static void warn(void *context, const char *message)
{
	(void)context;
	fprintf(stderr, "lookup: %s\n", message);
}

static void print_line(const struct op_source_frame *frame)
{
	putchar('\t');
	if (frame->file)
		printf("%s:%" PRIu32, frame->file, frame->line);
}

static bool find_offset(struct op_binary *binary, const char *question, uint64_t *ret)
{
	uint64_t number = strtoull(question, NULL, 16);

	*ret = number;
	if (*question == '=' && op_binary_symbol(binary, question + 1, &number))
		return false;
	return *question == '+' || op_binary_offset(binary, 0, number, ret);
}

static void describe(struct op_binary *binary, const char *question)
{
	struct op_source_frame line;
	struct op_function function;
	struct op_code_bytes code;
	op_source_frames frames = { 0 };
	uint64_t offset;

	if (!find_offset(binary, question, &offset)) {
		printf("\t\t\t\t");
		return;
	}
	if (op_binary_function(binary, offset, &function))
		printf("\t\t\t");
	else
		printf("%s\t%" PRIx64 "\t%" PRIx64 "\t", function.name ? function.name : "",
		       op_binary_address(binary, function.offset), function.size);
	if (!op_binary_code(binary, offset, 4, &code))
		for (size_t i = 0; i < code.size; i++)
			printf("%02x", code.bytes[i]);
	op_binary_line(binary, offset, &line);
	print_line(&line);
	op_binary_source(binary, offset, &frames);
	OP_FOR_EACH (frame, &frames) {
		printf("\t%s", frame->function ? frame->function : "");
		print_line(frame);
	}
	op_array_free(&frames);
}

static void demangle(const char *name)
{
	OP_AUTO(op_freep) char *full = op_demangle(name);
	OP_AUTO(op_freep) char *shorter = op_demangle_short(name);
	OP_AUTO(op_freep) char *brief = op_demangle_brief(name);

	printf("%s\t%s\t%s", full ? full : "", shorter ? shorter : "", brief ? brief : "");
}

static int open_by_id(const char *hex, struct op_binary **ret)
{
	uint8_t id[64];
	size_t size = 0;

	for (; size < sizeof(id) && hex[0] && hex[1]; hex += 2)
		id[size++] = (uint8_t)strtoul((char[]){ hex[0], hex[1], 0 }, NULL, 16);
	return op_binary_open_by_build_id(id, size,
					  &(struct op_binary_origin){ .warner.warn = warn }, ret);
}

static int open_file(const char *name, const char *path, struct op_binary **ret)
{
	OP_AUTO(op_closep) int fd = open(name, O_RDONLY | O_CLOEXEC);
	struct op_binary_origin origin = { .path = path ? path : name, .warner.warn = warn };

	return fd < 0 ? op_errno() : op_binary_open(fd, &origin, ret);
}

int main(int argc, char **argv)
{
	OP_AUTO(op_freep) char *question = NULL;
	struct op_binary *binary = NULL;
	size_t capacity = 0;
	int err = argc < 2 ? -EINVAL : 0;

	if (argc == 3 && !strcmp(argv[1], "--id"))
		err = open_by_id(argv[2], &binary);
	else if (!err && strcmp(argv[1], "--demangle") != 0)
		err = open_file(argv[1], argv[2], &binary);
	if (err) {
		warn(NULL, strerror(-err));
		return 1;
	}
	while (getline(&question, &capacity, stdin) > 0) {
		question[strcspn(question, "\n")] = '\0';
		if (binary)
			describe(binary, question);
		else
			demangle(question);
		putchar('\n');
	}
	op_binary_close(binary);
	return 0;
}
