#include "utils/opannotate/assembly_view.h"

#include <inttypes.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "libop/symbols/disassemble.h"

enum {
	LONGEST_INSTRUCTION = 15,
	BYTES_WIDTH = 21,
	/* How many lines may come before the one that an instruction is from. */
	CONTEXT_LINES = 5,
};

struct view {
	struct listing *listing;
	const struct objdump_options *options;
	const char *dialect;
	struct sources *sources;
	struct gaps *gaps;
	/* The image whose heading was printed last. */
	const char *image;
	bool has_lines;
	struct op_buffer text;
	op_source_frames calls;
};

/* How far a source has been shown. */
struct progress {
	const struct source *source;
	uint32_t line;
};

/* A run of instructions: a function, or if its extent is unknown, one that has samples. */
struct run {
	struct view *view;
	const struct report_row *function;
	struct code_place start;
	struct op_code_bytes code;
	struct op_disassembler *disassembler;
	/* The rows of its addresses that are still to come. */
	const struct report_row *next;
	const struct report_row *end;
	/* Of the instruction before. */
	struct op_source_frame source;
	struct source *file;
	OP_ARRAY(struct progress) shown;
};

static void view_free(struct view *view)
{
	op_buffer_free(&view->text);
	op_array_free(&view->calls);
}

static void run_free(struct run *run)
{
	op_disassembler_close(run->disassembler);
	op_array_free(&run->shown);
}

/* The function or variable around @address, and how far into it that is. Returns -ENOMEM, or
 * another error if there is none. */
static int find_target(const struct code_place *code, uint64_t address, struct op_function *ret,
		       uint64_t *into)
{
	struct op_variable variable = { 0 };
	uint64_t offset;
	int err;

	if (op_binary_offset(code->binary, code->binary_offset, address, &offset)) {
		err = op_binary_function(code->binary, offset, ret);
		*into = offset - ret->offset;
	} else {
		err = op_binary_operand(code->binary, code->binary_offset, address, &variable);
		ret->name = variable.name;
		*into = address - variable.address;
	}
	return err;
}

static void add_target(void *context, uint64_t address, struct op_buffer *text)
{
	const struct run *run = context;
	struct op_function target = { 0 };
	uint64_t into;
	int err = find_target(&run->start, address, &target, &into);

	op_buffer_printf(text, "%" PRIx64, address);
	text->failed |= err == -ENOMEM;
	if (err)
		return;

	const char *name =
		namer_function(run->view->listing->namer, run->function->frame->image, &target);

	if (!name)
		text->failed = true;
	else if (into)
		op_buffer_printf(text, " <%s+0x%" PRIx64 ">", name, into);
	else
		op_buffer_printf(text, " <%s>", name);
}

static void print_between(struct listing *listing, const char *before, const char *name,
			  const char *after)
{
	listing_add_margin(listing);
	op_buffer_printf(&listing->line, "%s", before);
	listing_add_name(listing, name);
	op_buffer_printf(&listing->line, "%s", after);
	listing_end_line(listing);
}

static void print_blank(struct listing *listing)
{
	print_between(listing, "", "", "");
}

static void print_label(const struct run *run)
{
	struct listing *listing = run->view->listing;
	const struct report_row *function = run->function;

	if (run->view->image != function->image)
		listing_print_heading(listing, "Output annotated assembly listing with samples\n");
	run->view->image = function->image;
	print_blank(listing);
	listing_add_margin(listing);
	listing_add_name(listing, function->image);
	op_buffer_printf(&listing->line, ":     file format %s",
			 op_disassembler_format(run->disassembler));
	listing_end_line(listing);
	print_blank(listing);
	print_blank(listing);
	print_between(listing, "Disassembly of section ",
		      *run->code.section ? run->code.section : "(unnamed)", ":");
	print_blank(listing);
	op_buffer_printf(&listing->line, "%0*" PRIx64 " <", run->code.is_64_bit ? 16 : 8,
			 run->start.address);
	listing_add_name(listing, function->symbol);
	op_buffer_printf(&listing->line, ">:");
	listing_add_total(listing, function);
	listing_end_line(listing);
}

static void print_location(struct listing *listing, const struct op_source_frame *source,
			   bool is_caller)
{
	listing_add_margin(listing);
	op_buffer_printf(&listing->line, "%s", is_caller ? "inlined by " : "");
	listing_add_name(listing, source->file ? source->file : "??");
	op_buffer_printf(&listing->line, ":%u", source->line);
	if (is_caller && source->function) {
		op_buffer_printf(&listing->line, " (");
		listing_add_name(listing, source->function);
		op_buffer_printf(&listing->line, ")");
	}
	listing_end_line(listing);
}

/* Print @line after those of the lines just before it that this function has not yet got to. */
static int print_source_lines(struct run *run, const struct source *source, uint32_t line)
{
	struct listing *listing = run->view->listing;
	size_t at = 0;

	while (at < run->shown.count && run->shown.items[at].source != source)
		at++;
	if (at == run->shown.count && !op_array_push(&run->shown, (struct progress){ source, 0 }))
		return -ENOMEM;

	struct progress *progress = &run->shown.items[at];
	uint32_t first = MAX(line > CONTEXT_LINES ? line - CONTEXT_LINES : 1, progress->line + 1);

	for (uint32_t number = MIN(first, line); number <= line; number++) {
		size_t size;
		const char *text = source_line(source, number, &size);

		listing_add_margin(listing);
		listing_add_text(listing, text, size);
		listing_end_line(listing);
	}
	progress->line = MAX(progress->line, line);
	return 0;
}

/* The source of the line at hand, in *ret if it has that line. */
static int find_source(struct run *run, const struct source **ret)
{
	struct view *view = run->view;
	struct source *source = sources_find(view->sources, run->source.file);
	const struct code *code = namer_code(view->listing->namer, run->function->frame->image);

	if (!source || sources_load(view->sources, source, code, run->function->image))
		return -ENOMEM;
	run->file = source;
	if (run->source.line <= source->starts.count)
		*ret = source;
	return 0;
}

static bool needs_lines(const struct objdump_options *options)
{
	return options->shows_source || options->shows_lines || options->shows_inlined;
}

/* Say where an instruction is from, if that is not where the one before was from. */
static int print_origin(struct run *run, uint64_t address)
{
	struct view *view = run->view;
	const struct objdump_options *options = view->options;
	struct code_place place = place_at(&run->start, address);
	struct op_source_frame source = { 0 };
	const struct source *text = NULL;

	if (needs_lines(options) && namer_line(view->listing->namer, &place, &source))
		return -ENOMEM;
	if (!source.file || !source.line ||
	    (source.file == run->source.file && source.line == run->source.line))
		return 0;
	run->source = source;
	view->has_lines = true;
	if (options->shows_source && find_source(run, &text))
		return -ENOMEM;
	/* Where the text of the line is not to be had, its file and number stand for it. */
	if (options->shows_lines || (options->shows_source && !text))
		print_location(view->listing, &source, false);
	if (options->shows_inlined && namer_calls(view->listing->namer, &place, &view->calls))
		return -ENOMEM;
	for (size_t i = 1; i < view->calls.count; i++)
		print_location(view->listing, &view->calls.items[i], true);
	return text ? print_source_lines(run, text, source.line) : 0;
}

/* As in objdump: groups of four digits, with room for one more digit than the last address has. */
static int address_width(const struct op_code_bytes *code)
{
	int digits = snprintf(NULL, 0, "%" PRIx64, code->address + code->size);

	return MIN(MAX(digits / 4 * 4 + 4, 8), 16);
}

/* Returns the size of the instruction. */
static size_t print_instruction(struct run *run, size_t at)
{
	struct listing *listing = run->view->listing;
	struct op_buffer *text = &run->view->text;
	uint64_t address = run->start.address + at;

	text->size = 0;

	size_t size = op_disassemble(run->disassembler, at, text);

	/* Code may jump over a prefix, and so have samples within an instruction. */
	for (; run->next < run->end && run->next->address - run->start.address < at + size;
	     run->next++)
		listing_count(listing, run->next);
	if (run->file)
		run->file->samples += listing->tallied.samples;
	listing_add_margin(listing);
	op_buffer_printf(&listing->line, "%*" PRIx64 ":\t", address_width(&run->code), address);
	if (run->view->options->shows_bytes) {
		for (size_t i = 0; i < size; i++)
			op_buffer_printf(&listing->line, "%02x ", run->code.bytes[at + i]);
		op_buffer_printf(&listing->line, "%*s\t", MAX(BYTES_WIDTH - 3 * (int)size, 0), "");
	}
	while (text->size && text->data[text->size - 1] == ' ')
		text->size--;
	listing_add_text(listing, text->data, text->size);
	listing_end_line(listing);
	return size;
}

/* Print the run that starts at @address, or only its first instruction if @size is 0. */
static int print_run(struct run *run, uint64_t address, uint64_t size, bool *has_label)
{
	struct op_disassembler_options options = { run->view->dialect, add_target, run };
	int err = -ENOENT;

	run->start = place_at(&run->function->frame->place, address);
	if (run->start.binary)
		err = op_binary_code(run->start.binary, run->start.binary_offset,
				     size ? size : LONGEST_INSTRUCTION, &run->code);
	if (!err)
		err = op_disassembler_open(&run->code, &options, &run->disassembler);
	if (!err && !*has_label) {
		print_label(run);
		*has_label = true;
	}
	for (size_t at = 0; !err && at < run->code.size && (size || !at);) {
		if (print_origin(run, address + at))
			return -ENOMEM;
		at += print_instruction(run, at);
	}
	for (; err != -ENOMEM && run->next < run->end; run->next++)
		if (gaps_add(run->view->gaps, run->next,
			     err == -ENOTSUP ? GAP_NO_DISASSEMBLER : GAP_NO_BYTES))
			return -ENOMEM;
	return err == -ENOMEM ? err : 0;
}

static int print_function(struct view *view, const struct report_row *function)
{
	const struct code_place *place = &function->frame->place;
	size_t step = place->function_size ? function->nested_count : 1;
	bool has_label = false;

	view->listing->scope = listing_heat(view->listing->report, function);
	for (size_t i = 0; i < function->nested_count; i += step) {
		const struct report_row *first = &function->nested[i];
		OP_AUTO(run_free)
		struct run run = { view, function, .next = first, .end = first + step };

		if (print_run(&run, place->function_size ? place->function_address : first->address,
			      place->function_size, &has_label))
			return -ENOMEM;
	}
	return 0;
}

/* Within an image, the order of the report. */
static int by_image(const void *left, const void *right)
{
	const struct report_row *a = *(const struct report_row *const *)left;
	const struct report_row *b = *(const struct report_row *const *)right;

	return a->image != b->image ? strcmp(a->image, b->image) : OP_COMPARE(a, b);
}

int assembly_view_print(struct listing *listing, struct objdump_options *options,
			struct sources *sources, struct gaps *gaps, struct op_error *error)
{
	const struct report *report = listing->report;
	OP_AUTO(view_free)
	struct view view = { listing, options, .sources = sources, .gaps = gaps };
	OP_AUTO(op_freep)
	const struct report_row **functions = calloc(report->row_count + 1, sizeof(void *));

	if (!functions)
		return op_fail_memory(error);
	if (!report->row_count)
		return op_fail(error, -ENODATA, "--threshold leaves no function");
	view.dialect = options->dialect.size ? op_buffer_text(&options->dialect) : NULL;
	for (size_t i = 0; i < report->row_count; i++)
		functions[i] = &report->rows[i];
	qsort(functions, report->row_count, sizeof(void *), by_image);
	for (size_t i = 0; i < report->row_count; i++)
		if (print_function(&view, functions[i]) || view.text.failed)
			return op_fail_memory(error);
	if (view.image && needs_lines(options) && !view.has_lines)
		op_warn(&listing->warner, "none of this code has source lines; build with -g, or "
					  "install the debug symbols");
	return view.image ? 0 : op_fail(error, -ENODATA, "none of the samples has code to show");
}
