#include "libdb/oprofile/session.h"

#include <fcntl.h>
#include <inttypes.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "libdb/oprofile/file.h"
#include "libdb/oprofile/losses.h"
#include "libdb/oprofile/name.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/text.h"

#define ABI_PATH "../../abi"
#define JIT_SUFFIX ".jo"

struct entry {
	const char *path;
	/* The name's strings. */
	char *pieces;
	struct odb_oprofile_name name;
};

struct reader {
	const struct odb_session *session;
	struct odb_oprofile_session *result;
	OP_ARRAY(struct entry) entries;
	bool has_abi;
	struct odb_oprofile_abi abi;
	/* enum op_separate, as far as it is about images. */
	unsigned separate;
	struct op_buffer bytes;
};

/* Where the keys of a file count from. */
struct base {
	uint32_t image;
	uint64_t offset;
};

static void reader_free(struct reader *reader)
{
	OP_FOR_EACH (entry, &reader->entries)
		free(entry->pieces);
	op_array_free(&reader->entries);
	op_buffer_free(&reader->bytes);
}

void odb_oprofile_session_free(struct odb_oprofile_session *session)
{
	odb_samples_free(&session->samples);
	op_array_free(&session->parts);
	odb_oprofile_listing_free(&session->listing);
}

static void skip(const struct reader *reader, const char *path, const char *reason)
{
	const char *leaf = strrchr(path, '/');

	/* The reason comes first, since a long message is cut. */
	op_warn(&reader->session->warner, "skipping %s, as %s: %s/%s", leaf + 1, reason,
		reader->session->path, path);
}

static bool is_same_image(const struct odb_image *a, const struct odb_image *b)
{
	return a->kind == b->kind && a->start == b->start && !strcmp(a->name, b->name);
}

static int add_entry(struct reader *reader, const char *path)
{
	const char *suffix = strrchr(path, '.');
	OP_AUTO(op_freep) char *pieces = strdup(path);
	struct entry entry = { .path = path, .pieces = pieces };
	const struct odb_oprofile_name *name = &entry.name;

	if (!pieces)
		return -ENOMEM;
	if (!odb_oprofile_name_parse(pieces, &entry.name)) {
		if (!suffix || strcmp(suffix, JIT_SUFFIX) != 0)
			skip(reader, path, "its path is not that of a sample file");
		return 0;
	}
	if (name->image.kind != ODB_IMAGE_ANON && !is_same_image(&name->image, &name->application))
		reader->separate = OP_SEPARATE_LIB | OP_SEPARATE_KERNEL;
	if (!op_array_push(&reader->entries, entry))
		return -ENOMEM;
	pieces = NULL;
	return 0;
}

static int compare_events(const struct odb_oprofile_name *a, const struct odb_oprofile_name *b,
			  bool ignores_masks)
{
	int order = ignores_masks ? 0 : OP_COMPARE(a->unit_mask, b->unit_mask);

	if (!order)
		order = strcmp(a->event, b->event);
	if (!order)
		order = OP_COMPARE(a->count, b->count);
	return order ? order : OP_COMPARE(a->unit_mask, b->unit_mask);
}

static int by_event(const void *left, const void *right, void *ignores_masks)
{
	const struct entry *a = left;
	const struct entry *b = right;
	int order = compare_events(&a->name, &b->name, *(bool *)ignores_masks);

	return order ? order : strcmp(a->path, b->path);
}

static const char *cpu_name(uint64_t version, uint64_t type)
{
	static const struct {
		/* From version 0x13 on, and before it; 0 is not known. */
		uint8_t type;
		uint8_t old_type;
		const char *name;
	} known[] = {
		{ 4, 4, "CPU with timer interrupt" },
		{ 6, 0, "x86-64/hammer" },
		{ 32, 0, "i386/core_2" },
		{ 35, 44, "x86-64/family10" },
		{ 41, 52, "i386/arch_perfmon" },
		{ 44, 0, "i386/core_i7" },
		{ 45, 0, "i386/atom" },
		{ 47, 0, "i386/nehalem" },
		{ 53, 0, "x86-64/family15h" },
		{ 54, 0, "i386/westmere" },
		{ 57, 0, "i386/sandybridge" },
		{ 63, 0, "i386/ivybridge" },
		{ 67, 79, "i386/haswell" },
		{ 69, 81, "AMD64 generic" },
		{ 74, 0, "i386/silvermont" },
		{ 77, 0, "i386/broadwell" },
		{ 78, 0, "arm/armv8-ca57" },
		{ 79, 0, "arm/armv8-ca53" },
		{ 80, 0, "i386/skylake" },
	};

	for (size_t i = 0; type && i < OP_COUNT_OF(known); i++)
		if (type == (version == ODB_OPROFILE_NEWEST ? known[i].type : known[i].old_type))
			return known[i].name;
	return NULL;
}

static void describe_machine(struct odb_info *info, const uint64_t *header)
{
	const char *name = cpu_name(header[ODB_OPROFILE_VERSION], header[ODB_OPROFILE_CPU_TYPE]);
	double megahertz;

	memcpy(&megahertz, &header[ODB_OPROFILE_MEGAHERTZ], sizeof(megahertz));
	if (megahertz > 0 && megahertz < 1e6)
		info->cpu_khz = (uint32_t)(megahertz * 1000 + 0.5);
	if (name)
		op_text_fill(info->cpu_model, sizeof(info->cpu_model), name);
	else
		snprintf(info->cpu_model, sizeof(info->cpu_model), "OProfile's type %" PRIu64,
			 header[ODB_OPROFILE_CPU_TYPE]);
}

/* The entries are sorted by event, so it is the last counter or a new one. */
static int find_counter(struct odb_samples *samples, const struct odb_oprofile_name *name,
			uint32_t *ret)
{
	struct odb_counter counter = { .event = { .period = name->count,
						  .unit_mask = name->unit_mask,
						  .flags = ODB_EVENT_IN_KERNEL |
							   ODB_EVENT_IN_USER } };
	size_t count = samples->counters.count;

	op_text_fill(counter.event.name, sizeof(counter.event.name), name->event);
	if ((!count || memcmp(&samples->counters.items[count - 1].event, &counter.event,
			      sizeof(counter.event)) != 0) &&
	    !op_array_push(&samples->counters, counter))
		return -ENOMEM;
	*ret = (uint32_t)samples->counters.count - 1;
	return 0;
}

static int find_base(struct reader *reader, const struct entry *entry, struct odb_image image,
		     bool is_kernel, struct base *ret)
{
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };

	ret->offset = 0;
	if (is_kernel && image.kind == ODB_IMAGE_FILE)
		image.kind = ODB_IMAGE_KERNEL;
	if (image.kind == ODB_IMAGE_ANON && image.name[0] != '[') {
		op_buffer_printf(&path, "%s/", reader->session->path);

		size_t below = path.size;

		op_buffer_printf(&path, "%.*s/{dep}/{anon:anon}/%u" JIT_SUFFIX,
				 (int)strlen(entry->pieces), entry->path, image.tgid);
		op_buffer_text(&path);
		if (path.failed)
			return -ENOMEM;
		if (op_pool_find(&reader->result->listing.strings, path.data + below)) {
			ret->offset = image.start;
			image.name = path.data;
			image.start = image.size = 0;
		}
	}
	return odb_samples_image(&reader->result->samples, image, &ret->image);
}

static int find_context(struct reader *reader, const struct odb_oprofile_name *name,
			struct odb_oprofile_part *part)
{
	struct odb_samples *samples = &reader->result->samples;
	struct odb_context who = { .application = part->image,
				   .tgid = name->tgid,
				   .tid = name->tid,
				   .cpu = name->cpu,
				   .separate = reader->separate };

	if (name->tgid != ODB_NONE || name->tid != ODB_NONE)
		who.separate |= OP_SEPARATE_THREAD;
	if (name->cpu != ODB_NONE)
		who.separate |= OP_SEPARATE_CPU;
	/* It has no names of threads. This is the one that the kernel gives them at first. */
	op_text_fill(who.comm, sizeof(who.comm), op_base_name(name->application.name));
	if (!is_same_image(&name->application, &name->image) &&
	    odb_samples_image(samples, name->application, &who.application))
		return -ENOMEM;
	return odb_samples_context(samples, &who, &part->context);
}

static int add_frame(struct odb_samples *samples, uint32_t caller, struct base base, uint64_t key,
		     uint32_t *ret)
{
	return odb_samples_node(
		samples, caller,
		(struct odb_frame){ .offset = base.offset + key, .image = base.image }, ret);
}

/* @callee is NULL for flat samples. */
static int add_nodes(struct odb_samples *samples, const struct odb_oprofile_file *file,
		     const struct odb_oprofile_part *part, struct base base,
		     const struct base *callee)
{
	struct odb_counter *counter = &samples->counters.items[part->counter];

	for (size_t i = 0; i < file->count; i++) {
		struct odb_oprofile_node node = odb_oprofile_file_node(file, i);
		/* The timer has no count. */
		struct odb_count count = { part->context, 0, node.samples,
					   node.samples * MAX(counter->event.period, 1) };

		if (!node.samples)
			continue;
		if (add_frame(samples, ODB_NONE, base, callee ? node.key >> 32 : node.key,
			      &count.node) ||
		    (callee &&
		     add_frame(samples, count.node, *callee, (uint32_t)node.key, &count.node)) ||
		    odb_counts_add(&counter->counts[callee ? ODB_ARCS : ODB_STACKS], count))
			return -ENOMEM;
	}
	return 0;
}

static int add_file(struct reader *reader, const struct entry *entry,
		    const struct odb_oprofile_file *file)
{
	struct odb_samples *samples = &reader->result->samples;
	const struct odb_oprofile_name *name = &entry->name;
	struct odb_oprofile_part part = { .path = entry->path,
					  .image_modified = file->header[ODB_OPROFILE_MTIME] };
	struct base base;
	struct base callee;
	struct stat status;

	if (!reader->result->parts.count)
		describe_machine(&samples->info, file->header);
	if (!fstatat(reader->session->dir_fd, entry->path, &status, 0))
		part.written = (uint64_t)MAX(status.st_mtime, 0);
	if (find_base(reader, entry, name->image, file->header[ODB_OPROFILE_IS_KERNEL], &base) ||
	    (name->callee.name && find_base(reader, entry, name->callee,
					    file->header[ODB_OPROFILE_CALLEE_IS_KERNEL], &callee)))
		return -ENOMEM;
	part.image = base.image;
	if (find_counter(samples, name, &part.counter) || find_context(reader, name, &part) ||
	    !op_array_push(&reader->result->parts, part))
		return -ENOMEM;
	return add_nodes(samples, file, &part, base, name->callee.name ? &callee : NULL);
}

/* A session's files may have been converted, or be of another release than its abi. */
static int parse_file(const struct reader *reader, struct odb_oprofile_file *file,
		      struct op_error *error)
{
	struct op_cursor bytes = op_cursor_over(reader->bytes.data, reader->bytes.size);
	struct op_error local_error;
	int err =
		odb_oprofile_file_parse(bytes, reader->has_abi ? &reader->abi : NULL, file, error);

	return err && reader->has_abi ? odb_oprofile_file_parse(bytes, NULL, file, &local_error)
				      : err;
}

static int read_entry(struct reader *reader, const struct entry *entry)
{
	struct odb_oprofile_file file;
	struct op_error error;
	int err = op_read_file(reader->session->dir_fd, entry->path, ODB_OPROFILE_LARGEST_FILE,
			       &reader->bytes);

	if (err == -ENOMEM)
		return err;
	if (err)
		op_error_set(&error, 0, "it cannot be read (%s)",
			     err == -EINVAL ? "not a regular file" : strerror(-err));
	if (!err && !parse_file(reader, &file, &error))
		return add_file(reader, entry, &file);
	skip(reader, entry->path, error.message);
	return 0;
}

static void load_abi(struct reader *reader)
{
	struct op_error error;
	int err = odb_oprofile_abi_load(reader->session->dir_fd, ABI_PATH, &reader->abi, &error);

	reader->has_abi = !err;
	if (err && err != -ENOENT)
		op_warn(&reader->session->warner, "skipping %s/" ABI_PATH ": %s",
			reader->session->path, error.message);
}

int odb_oprofile_read(const struct odb_session *session, struct odb_oprofile_session *ret)
{
	OP_AUTO(reader_free) struct reader reader = { .session = session, .result = ret };

	if (odb_oprofile_list(session, ODB_OPROFILE_FILES, &ret->listing) ||
	    odb_oprofile_list(session, ODB_OPROFILE_MODULES, &ret->listing))
		return -ENOMEM;
	OP_FOR_EACH (path, &ret->listing.paths)
		if (add_entry(&reader, *path))
			return -ENOMEM;
	if (reader.entries.count)
		qsort_r(reader.entries.items, reader.entries.count, sizeof(struct entry), by_event,
			&ret->orders_events_by_name);
	load_abi(&reader);
	OP_FOR_EACH (entry, &reader.entries)
		if (read_entry(&reader, entry))
			return -ENOMEM;
	return odb_samples_compact(&ret->samples)
		       ? -ENOMEM
		       : odb_oprofile_count_losses(session, &ret->samples);
}
