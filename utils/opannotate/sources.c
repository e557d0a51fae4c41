#include "utils/opannotate/sources.h"

#include <fcntl.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"
#include "libop/base/file.h"
#include "utils/profile/path.h"

enum {
	LARGEST_FILE_MB = 64,
	MOST_LOADED_BYTES = 128 << 20,
	MOST_WARNINGS = 8,
};

#define BYTE_ORDER_MARK "\xef\xbb\xbf"

static void unload_all(struct sources *sources)
{
	size_t position = 0;

	for (struct source *source; (source = op_map_next(&sources->by_path, &position));) {
		free(OP_TAKE(source->text));
		op_array_free(&source->starts);
	}
	sources->loaded_bytes = 0;
}

void sources_free(struct sources *sources)
{
	size_t position = 0;

	unload_all(sources);
	for (struct source *source; (source = op_map_next(&sources->by_path, &position));)
		free(source);
	op_map_free(&sources->by_name);
	op_map_free(&sources->by_path);
	op_pool_free(&sources->paths);
	op_array_free(&sources->findings);
}

/* These return a real path, to be freed, or NULL. */
static char *search(const struct sources *sources, const char *name)
{
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };

	OP_FOR_EACH (directory, sources->search_dirs) {
		path.size = 0;
		op_buffer_printf(&path, "%s/%s", *directory, name);

		char *real = realpath(op_buffer_text(&path), NULL);

		if (real)
			return real;
	}
	return NULL;
}

static char *search_below_bases(const struct sources *sources, const char *name)
{
	OP_AUTO(op_freep) char *tidy = path_tidy(name);
	char *real = NULL;

	OP_FOR_EACH (directory, sources->base_dirs) {
		OP_AUTO(op_freep) char *base = path_tidy(*directory);
		size_t length = base ? strlen(base) : 0;

		if (!real && tidy && length && !strncmp(tidy, base, length) &&
		    (tidy[length] == '/' || base[length - 1] == '/'))
			real = search(sources, tidy + length);
	}
	return real;
}

/* Leaves in errno why the name as recorded leads nowhere. */
static char *locate(const struct sources *sources, const char *name)
{
	char *real = search_below_bases(sources, name);

	if (!real)
		real = search(sources, name);
	return real ? real : realpath(name, NULL);
}

struct source *sources_find(struct sources *sources, const char *name)
{
	struct source *source = op_map_get(&sources->by_name, (uintptr_t)name);

	if (source)
		return source;

	OP_AUTO(op_freep) char *real = locate(sources, name);
	int problem = real ? 0 : op_errno();
	const char *path = op_pool_intern(&sources->paths, real ? real : name);

	if (!path)
		return NULL;
	source = op_map_get(&sources->by_path, (uintptr_t)path);
	if (!source) {
		source = calloc(1, sizeof(*source));
		if (!source || op_map_put(&sources->by_path, (uintptr_t)path, source)) {
			free(source);
			return NULL;
		}
		source->path = path;
		source->problem = problem;
	}
	return op_map_put(&sources->by_name, (uintptr_t)name, source) ? NULL : source;
}

/* Lines end as compilers have it: in LF, CR LF or a lone CR. */
static int find_lines(struct source *source)
{
	const char *text = source->text;
	size_t at = source->size >= 3 && !memcmp(text, BYTE_ORDER_MARK, 3) ? 3 : 0;

	while (at < source->size) {
		if (!op_array_push(&source->starts, (uint32_t)at))
			return -ENOMEM;
		while (at < source->size && text[at] != '\n' && text[at] != '\r')
			at++;
		at += text[at] == '\r' && text[at + 1] == '\n' ? 2 : 1;
	}
	return 0;
}

static int read_source(struct source *source)
{
	OP_AUTO(op_closep) int fd = op_open_regular(AT_FDCWD, source->path);

	if (fd < 0)
		return fd;
	if (fstat(fd, &source->status) < 0)
		return op_errno();

	/* No more than the file claims to have: reading one in /proc can take its content away. */
	size_t size = (size_t)source->status.st_size;

	if (size > (size_t)LARGEST_FILE_MB << 20)
		return -EFBIG;
	source->text = calloc(size + 1, 1);
	if (!source->text)
		return -ENOMEM;
	for (source->size = 0; source->size < size;) {
		ssize_t got = TEMP_FAILURE_RETRY(
			read(fd, source->text + source->size, size - source->size));

		if (got < 0)
			return op_errno();
		if (!got)
			break;
		source->size += (size_t)got;
	}
	return find_lines(source);
}

static void warn_of_problem(const struct sources *sources, const struct source *source)
{
	if (source->problem == -EFBIG)
		op_warn(&sources->warner, "cannot read the source %s: it is larger than %d MiB",
			source->path, LARGEST_FILE_MB);
	else if (source->problem == -EINVAL)
		op_warn(&sources->warner, "cannot read the source %s: it is not a regular file",
			source->path);
	else
		op_warn(&sources->warner, "cannot read the source %s: %s%s", source->path,
			strerror(-source->problem),
			source->problem == -ENOENT ? "; see --search-dirs and --base-dirs" : "");
}

int sources_load(struct sources *sources, struct source *source, const struct code *code,
		 const char *image)
{
	uint64_t built = code_modified(code);

	if (!source->problem && !source->text) {
		if (sources->loaded_bytes > MOST_LOADED_BYTES)
			unload_all(sources);
		source->problem = read_source(source);
		sources->loaded_bytes += source->size + source->starts.count * sizeof(uint32_t);
	}
	if (source->problem == -ENOMEM)
		return -ENOMEM;
	if (source->has_finding)
		return 0;
	source->has_finding =
		source->problem || (built && op_from_timespec(source->status.st_mtim) > built);
	if (source->has_finding &&
	    !op_array_push(&sources->findings, (struct finding){ source, image }))
		return -ENOMEM;
	return 0;
}

const char *source_line(const struct source *source, size_t line, size_t *size)
{
	const char *start = source->text + source->starts.items[line - 1];
	const char *end = source->text +
			  (line < source->starts.count ? source->starts.items[line] : source->size);

	while (end > start && (end[-1] == '\n' || end[-1] == '\r'))
		end--;
	*size = (size_t)(end - start);
	return start;
}

static int by_samples(const void *left, const void *right)
{
	const struct source *a = ((const struct finding *)left)->source;
	const struct source *b = ((const struct finding *)right)->source;

	return a->samples != b->samples ? OP_COMPARE(b->samples, a->samples)
					: strcmp(a->path, b->path);
}

void sources_explain(struct sources *sources)
{
	size_t unreadable = 0;
	size_t newer = 0;

	op_array_sort(&sources->findings, by_samples);
	OP_FOR_EACH (finding, &sources->findings) {
		if (finding->source->problem && unreadable++ < MOST_WARNINGS)
			warn_of_problem(sources, finding->source);
		if (!finding->source->problem && newer++ < MOST_WARNINGS)
			op_warn(&sources->warner,
				"the source %s is newer than %s, so samples may be beside the "
				"wrong lines",
				finding->source->path, finding->image);
	}
	if (unreadable > MOST_WARNINGS)
		op_warn(&sources->warner, "further sources that cannot be read: %zu",
			unreadable - MOST_WARNINGS);
	if (newer > MOST_WARNINGS)
		op_warn(&sources->warner, "further sources that are newer than their binaries: %zu",
			newer - MOST_WARNINGS);
}
