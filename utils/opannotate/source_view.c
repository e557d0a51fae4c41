#include "utils/opannotate/source_view.h"

#include <fnmatch.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"
#include "utils/opannotate/output_dir.h"

/* What goes beside a line: the samples of an address, or the total of a function that starts
 * there. */
struct mark {
	struct source *source;
	const struct report_row *row;
};

/* The marks of one source, by line. */
struct file {
	const struct mark *marks;
	const struct mark *end;
	/* Its largest in any column. */
	double share;
};

struct view {
	struct listing *listing;
	const struct source_options *options;
	struct sources *sources;
	OP_ARRAY(struct mark) marks;
	OP_ARRAY(struct file) files;
	struct op_buffer interpretation;
};

static void view_free(struct view *view)
{
	op_array_free(&view->marks);
	op_array_free(&view->files);
	op_buffer_free(&view->interpretation);
}

static bool is_function(const struct mark *mark)
{
	return mark->row->parent == ODB_NONE;
}

static uint32_t line_of(const struct mark *mark)
{
	return mark->row->source.line;
}

static int add_mark(struct view *view, const struct report_row *row)
{
	struct mark mark = { sources_find(view->sources, row->source.file), row };

	return mark.source && op_array_push(&view->marks, mark) ? 0 : -ENOMEM;
}

static int by_place(const void *left, const void *right)
{
	const struct mark *a = left;
	const struct mark *b = right;

	if (a->source != b->source)
		return strcmp(a->source->path, b->source->path);
	return line_of(a) != line_of(b) ? OP_COMPARE(line_of(a), line_of(b))
					: OP_COMPARE(a->row, b->row);
}

static int find_marks(struct view *view, struct gaps *gaps)
{
	const struct report *report = view->listing->report;

	for (size_t i = 0; i < report->row_count; i++) {
		const struct report_row *function = &report->rows[i];

		if (function->source.file && function->source.line && add_mark(view, function))
			return -ENOMEM;
		for (size_t nested = 0; nested < function->nested_count; nested++) {
			const struct report_row *row = &function->nested[nested];

			if (row->source.file ? add_mark(view, row)
					     : gaps_add(gaps, row, GAP_NO_LINES))
				return -ENOMEM;
		}
	}
	op_array_sort(&view->marks, by_place);
	return 0;
}

static bool matches(const word_list *patterns, const char *path)
{
	OP_FOR_EACH (pattern, patterns) {
		if (!fnmatch(*pattern, path, 0))
			return true;
		for (const char *rest = path; rest; rest = strchr(rest + 1, '/'))
			if (!fnmatch(*pattern, rest + (*rest == '/'),
				     FNM_PATHNAME | FNM_LEADING_DIR))
				return true;
	}
	return false;
}

static void count_addresses(struct listing *listing, const struct mark *mark,
			    const struct mark *end)
{
	for (; mark < end; mark++)
		if (!is_function(mark))
			listing_count(listing, mark->row);
}

static int consider_file(struct view *view, struct file file)
{
	const struct source_options *options = view->options;
	struct listing *listing = view->listing;
	const char *path = file.marks->source->path;

	count_addresses(listing, file.marks, file.end);
	for (uint32_t column = 0; column < listing->report->columns.count; column++)
		file.share = MAX(file.share, listing_share(listing, column));
	listing_clear_tally(listing);
	if (file.share < options->threshold ||
	    (options->included.count && !matches(&options->included, path)) ||
	    matches(&options->excluded, path))
		return 0;
	return op_array_push(&view->files, file) ? 0 : -ENOMEM;
}

static int by_share(const void *left, const void *right)
{
	const struct file *a = left;
	const struct file *b = right;
	int order = OP_COMPARE(b->share, a->share);

	return order ? order : OP_COMPARE(a->marks, b->marks);
}

static int find_files(struct view *view)
{
	const struct mark *first = view->marks.items;

	OP_FOR_EACH (mark, &view->marks) {
		if (mark + 1 < view->marks.items + view->marks.count &&
		    mark[1].source == mark->source)
			continue;
		if (consider_file(view, (struct file){ .marks = first, .end = mark + 1 }))
			return -ENOMEM;
		first = mark + 1;
	}
	op_array_sort(&view->files, by_share);
	return 0;
}

/* The first of the file's marks, from @mark on, that is beyond @line. */
static const struct mark *skip_line(const struct file *file, const struct mark *mark, size_t line)
{
	while (mark < file->end && line_of(mark) <= line)
		mark++;
	return mark;
}

static void print_file_total(struct listing *listing, const struct file *file)
{
	op_buffer_printf(&listing->line, "/* \n * Total samples for file : \"");
	listing_add_name(listing, file->marks->source->path);
	op_buffer_printf(&listing->line, "\"\n * \n * ");
	count_addresses(listing, file->marks, file->end);
	listing_add_tally(listing);
	/* Compilers give this line to code that they cannot trace to any one. */
	count_addresses(listing, file->marks, skip_line(file, file->marks, 0));
	if (listing_has_tally(listing)) {
		op_buffer_printf(&listing->line, "\n * <credited to line zero> ");
		listing_add_tally(listing);
	}
	op_buffer_printf(&listing->line, "\n */\n\n");
	listing_end_line(listing);
}

static void add_function_totals(struct listing *listing, const struct mark *marks,
				const struct mark *end)
{
	size_t functions = 0;

	for (const struct mark *mark = marks; mark < end; mark++) {
		if (is_function(mark)) {
			listing_add_total(listing, mark->row);
			functions++;
		}
	}
	if (functions < 2)
		return;
	for (const struct mark *mark = marks; mark < end; mark++)
		if (is_function(mark))
			listing_count(listing, mark->row);
	op_buffer_printf(&listing->line, " /* total: ");
	listing_add_tally(listing);
	op_buffer_printf(&listing->line, " */");
}

/* Beyond the end of the text, only the lines that have marks. */
static void print_lines(struct listing *listing, const struct file *file)
{
	struct source *source = file->marks->source;
	const struct mark *marks = skip_line(file, file->marks, 0);

	count_addresses(listing, file->marks, file->end);
	listing->scope = listing->tallied;
	source->samples = listing->tallied.samples;
	listing_clear_tally(listing);
	for (size_t line = 1; line <= source->starts.count || marks < file->end; line++) {
		if (line > source->starts.count)
			line = line_of(marks);

		const struct mark *end = skip_line(file, marks, line);

		count_addresses(listing, marks, end);
		listing_add_margin(listing);
		if (line <= source->starts.count) {
			size_t size;
			const char *text = source_line(source, line, &size);

			listing_add_text(listing, text, size);
		} else {
			op_buffer_printf(&listing->line, "/* line %zu%s */", line,
					 source->problem ? "" : ", beyond the end of the file");
		}
		add_function_totals(listing, marks, end);
		listing_end_line(listing);
		marks = end;
	}
}

/* Each image whose samples are in the file may be older than it. */
static int load(struct view *view, const struct file *file)
{
	const struct namer *namer = view->listing->namer;

	for (const struct mark *mark = file->marks; mark < file->end; mark++)
		if (sources_load(view->sources, mark->source,
				 namer_code(namer, mark->row->frame->image), mark->row->image))
			return -ENOMEM;
	return 0;
}

/* The comments come last, so that each line keeps its number. */
static int write_file(struct view *view, int dir_fd, const struct file *file)
{
	struct listing *listing = view->listing;
	int err = output_dir_create(dir_fd, file->marks->source, &listing->out);

	if (err)
		return err;
	print_lines(listing, file);
	print_file_total(listing, file);
	listing_print_heading(listing, op_buffer_text(&view->interpretation));
	err = fflush(listing->out) || ferror(listing->out) ? op_errno() : 0;
	return fclose(OP_TAKE(listing->out)) ? op_errno() : err;
}

/* One file that cannot be written does not keep back the others. */
static int write_files(struct view *view, struct op_error *error)
{
	const char *directory = view->options->output_dir;
	OP_AUTO(op_closep) int dir_fd = output_dir_open(directory);
	size_t failures = 0;

	if (dir_fd < 0)
		return op_fail_system(error, dir_fd, "cannot create the directory %s", directory);
	OP_FOR_EACH (file, &view->files) {
		if (load(view, file))
			return op_fail_memory(error);

		int err = write_file(view, dir_fd, file);

		if (err)
			op_warn(&view->listing->warner, "cannot write the listing of %s: %s",
				file->marks->source->path,
				err == -EEXIST	  ? "a file that is no listing is in its place"
				: err == -ENOTDIR ? "a file or symbolic link is in its way"
						  : strerror(-err));
		failures += err != 0;
	}
	return failures ? op_fail(error, -EIO, "%zu of %zu files were not written to %s", failures,
				  view->files.count, directory)
			: 0;
}

static int print_files(struct view *view, struct op_error *error)
{
	listing_print_heading(view->listing, op_buffer_text(&view->interpretation));
	OP_FOR_EACH (file, &view->files) {
		if (load(view, file))
			return op_fail_memory(error);
		print_file_total(view->listing, file);
		print_lines(view->listing, file);
	}
	return 0;
}

int source_view_print(struct listing *listing, const struct source_options *options,
		      struct sources *sources, struct gaps *gaps, struct op_error *error)
{
	OP_AUTO(view_free) struct view view = { listing, options, .sources = sources };

	op_buffer_printf(&view.interpretation, "Output annotated source file with samples\n");
	if (options->threshold > 0)
		op_buffer_printf(&view.interpretation,
				 " * Output files where samples count reach %g%% of the samples\n",
				 options->threshold);
	else
		op_buffer_printf(&view.interpretation, " * Output all files\n");
	if (view.interpretation.failed || find_marks(&view, gaps) || find_files(&view))
		return op_fail_memory(error);
	if (!view.marks.count)
		return op_fail(error, -ENODATA, "none of the samples has a source line");
	if (!view.files.count)
		return op_fail(error, -ENODATA,
			       "--threshold, --include-file and --exclude-file leave no file");
	return options->output_dir ? write_files(&view, error) : print_files(&view, error);
}
