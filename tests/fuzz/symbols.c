/* Functions that are saved in images/: as the parser's child lists them, and as they are read. */
#include <sys/param.h>

#include "daemon/opd_functions.h"
#include "daemon/opd_parser.h"
#include "daemon/opd_symbols.h"
#include "libdb/odb_file.h"
#include "libdb/odb_images.h"
#include "libdb/odb_symbols.h"
#include "libop/base/file.h"
#include "libop/symbols/binary.h"
#include "tests/fuzz/fuzz.h"

#define SYMBOLS_MAGIC "OPSNAMES"
#define SYMBOLS_ID ((struct op_id){ 1, 2 })

enum { SECTION_OUTLINE = 3 };

void fuzz_coarsen(int images_fd, const struct odb_image *image, uint64_t offset)
{
	struct odb_frame frame = { offset };
	struct opd_functions *functions;

	expect(!opd_functions_create(images_fd, &functions));
	opd_functions_widen(functions, image, &frame);
	expect(offset - frame.offset <= frame.span);
	opd_functions_settle(functions, image, &frame);
	opd_functions_destroy(functions);
}

static int use_outline(int images_fd)
{
	OP_AUTO(op_buffer_free) struct op_buffer outline = { 0 };
	struct op_binary *binary;
	struct op_error error;
	int err = odb_symbols_read(images_fd, SYMBOLS_ID,
				   &(struct odb_symbols_reader){ .extra = &outline }, &error);

	fuzz_coarsen(images_fd,
		     &(struct odb_image){ "program", SYMBOLS_ID, .kind = ODB_IMAGE_FILE }, 0x48);
	if (!err &&
	    !op_binary_open_outline(bytes_of(&outline),
				    &(struct op_binary_origin){ "/no/such/program" }, &binary))
		fuzz_binary(binary, 64);
	return err;
}

static void add_own_outline(struct op_buffer *out)
{
	OP_AUTO(op_closep) int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);
	struct op_binary *binary;

	expect(!op_binary_open(fd, &(struct op_binary_origin){ "" }, &binary));
	op_binary_outline(binary, OPD_LARGEST_ANSWER, out);
	op_binary_close(binary);
}

static void run_symbols(struct op_cursor input)
{
	uint64_t offsets[] = { 0, 0x48, 0x88, 0x1000, UINT64_MAX };
	const odb_offsets wanted = { offsets, OP_COUNT_OF(offsets) };
	OP_AUTO(op_symtab_free) struct op_symtab table = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer notes = { 0 };
	OP_AUTO(op_closep) int images_fd = fuzz_open_directory("images");
	struct op_error error;

	fuzz_seal(input, SYMBOLS_MAGIC, &file);
	expect(!op_publish(images_fd, odb_kept_name(SYMBOLS_ID, ODB_KEPT_SYMBOLS).text, file.data,
			   file.size));
	use_outline(images_fd);
	if (odb_symbols_load(images_fd, SYMBOLS_ID, &wanted, &table, &notes, &error))
		return;
	OP_FOR_EACH (offset, &wanted) {
		const struct op_symbol *symbol = op_symtab_find(&table, *offset);

		expect(!symbol || *offset - symbol->offset < symbol->size);
		fuzz_touch_text(symbol ? op_symtab_name(&table, symbol) : NULL);
	}
}

static void seed_symbols(void)
{
	OP_AUTO(op_symtab_free) struct op_symtab table = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer notes = { 0 };

	for (uint64_t i = 0; i < 4; i++)
		expect(!op_symtab_add(&table, (struct op_symbol){ 0x40 * i, i ? 0x20 : 0x100 },
				      "function", 4 + i));
	op_symtab_finish(&table);
	add_own_outline(&notes);
	expect(!odb_symbols_add(&file, &table));
	odb_symbols_add_notes(&file, &notes);
	expect(!odb_file_end(&file));
	fuzz_seed_sealed(&file, SYMBOLS_MAGIC);

	struct odb_run runs[] = { { 0x40, 0x10, 0, 0x20, "outer" }, { 0x50, 0x10, .name = "" } };

	expect(!odb_symbols_encode_runs(&(odb_runs){ runs, OP_COUNT_OF(runs) }, &file));
	add_own_outline(&notes);
	odb_file_add(&file, (struct odb_section){ SECTION_OUTLINE }, &notes);
	expect(!odb_file_end(&file));
	fuzz_seed_sealed(&file, SYMBOLS_MAGIC);
}

/* A child for each input would be slow, so the linker sends the questions about functions here. An
 * answer is its size (2 bytes), its position (8) and its bytes. */
static struct op_cursor answers;

__typeof__(opd_parser_ask) ask_child __asm__("__real_opd_parser_ask");
__typeof__(opd_parser_ask) ask_input __asm__("__wrap_opd_parser_ask");

int ask_input(struct opd_parser *parser, struct opd_parser_header *header, struct op_cursor piece,
	      int fd, struct op_buffer *answer)
{
	if (header->task < OPD_PARSE_FUNCTIONS)
		return ask_child(parser, header, piece, fd, answer);

	size_t size = op_cursor_u16(&answers);

	header->progress.position = op_cursor_u64(&answers);
	size = MIN(size, answers.left);
	answer->size = 0;
	op_buffer_add(answer, op_cursor_take(&answers, size, 1), size);
	return answers.failed ? -ENOEXEC : 0;
}

/* Whatever the child says, what is saved can be read. */
static void run_lists(struct op_cursor input)
{
	OP_AUTO(op_closep) int fd = fuzz_open_directory("images");

	answers = input;
	expect(!opd_symbols_save(&(struct opd_symbols_order){ fd, SYMBOLS_ID, fd, ODB_NO_GROUP }));
	expect(!use_outline(fd));
}

static void add_answer(struct op_buffer *seed, uint64_t position, struct op_buffer *answer)
{
	op_buffer_add(seed, &(uint16_t){ (uint16_t)answer->size }, sizeof(uint16_t));
	op_buffer_add(seed, &position, sizeof(position));
	op_buffer_add(seed, answer->data, answer->size);
	answer->size = 0;
}

static void seed_lists(void)
{
	OP_AUTO(op_buffer_free) struct op_buffer seed = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer answer = { 0 };

	for (uint64_t i = 0; i < 2; i++) {
		struct opd_parsed_run run = { 0x40 * i, 0x20, 0x40 * i, 0x40 - 0x40 * i };

		op_buffer_add(&answer, &run, sizeof(run));
		op_buffer_add_string(&answer, "function");
		add_answer(&seed, i ? UINT64_MAX : 0x40, &answer);
	}
	add_own_outline(&answer);
	add_answer(&seed, 0, &answer);
	fuzz_seed(seed.data, seed.size);
}

const struct fuzz_target symbols_targets[] = {
	{ "saved-symbols", run_symbols, seed_symbols },
	{ "function-lists", run_lists, seed_lists },
	{ 0 },
};
