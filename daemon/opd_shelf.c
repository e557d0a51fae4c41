#include "daemon/opd_shelf.h"

#include <string.h>
#include <sys/param.h>
#include <sys/sysmacros.h>

#include "libop/base/cleanup.h"
#include "libop/base/clock.h"

#define LONGEST_IDLE (10 * OP_MINUTE)
/* No table gives way sooner after its use, and none that found no room is tried again sooner. So
 * when they do not all fit, some stay and the others' stacks are copied. */
#define SETTLING_TIME (10 * OP_SECOND)

enum { KERNEL_MINOR_BITS = 20 };

_Static_assert((size_t)OPD_BPF_PAGE_ROWS *OPD_BPF_PAGE_ROWS *OPD_BPF_PAGE_ROWS >
		       OP_MOST_UNWIND_ROWS,
	       "three levels hold any table");

typedef OP_ARRAY(struct opd_bpf_row) row_list;

static void row_list_free(row_list *rows)
{
	op_array_free(rows);
}

static void forget(struct opd_shelved *shelved)
{
	shelved->image->shelved = NULL;
	opd_image_release(shelved->image);
	LIST_REMOVE(shelved, link);
	free(shelved);
}

void opd_shelf_free(struct opd_shelf *shelf)
{
	for (struct opd_shelved *shelved = LIST_FIRST(&shelf->all), *next; shelved;
	     shelved = next) {
		next = LIST_NEXT(shelved, link);
		forget(shelved);
	}
}

/* The files first, so that no walk starts on a table that is going. */
static void withdraw(struct opd_shelf *shelf, struct opd_shelved *shelved)
{
	struct opd_bpf_page_key key = { .table = shelved->table.id };

	for (; shelved->file_count; shelf->file_count--)
		opd_bpf_set_table(shelf->bpf, &shelved->files[--shelved->file_count], NULL);
	for (; shelved->row_pages || shelved->rule_pages; shelf->bytes -= OPD_BPF_PAGE_BYTES) {
		key.number = shelved->row_pages ? --shelved->row_pages
						: OPD_BPF_RULE_PAGES + --shelved->rule_pages;
		opd_bpf_set_page(shelf->bpf, key, NULL);
	}
	shelved->table.id = 0;
}

static void evict(struct opd_shelf *shelf, struct opd_shelved *shelved)
{
	if (shelved->table.id)
		OPD_TRACE(shelf->log, OP_VERBOSE_MISC, "misc: unwind table of %s leaves the kernel",
			  shelved->image->stored.name);
	withdraw(shelf, shelved);
	forget(shelved);
}

static struct opd_shelved *least_recently_used(const struct opd_shelf *shelf)
{
	struct opd_shelved *oldest = NULL;
	struct opd_shelved *shelved;

	LIST_FOREACH (shelved, &shelf->all, link)
		if (!oldest || shelved->used_at < oldest->used_at)
			oldest = shelved;
	return oldest;
}

static bool make_room(struct opd_shelf *shelf, size_t bytes)
{
	while (shelf->bytes + bytes > shelf->most_bytes ||
	       shelf->file_count + OPD_SHELVED_FILES > OPD_BPF_MOST_FILES) {
		struct opd_shelved *oldest = least_recently_used(shelf);

		if (bytes > shelf->most_bytes || !oldest ||
		    oldest->used_at + SETTLING_TIME > shelf->now)
			return false;
		evict(shelf, oldest);
	}
	return true;
}

/* With the row and the rule for what comes before the table's first row. */
static size_t count_pages(const struct op_unwind_table *table)
{
	size_t pages = howmany(table->rules.count + 1, OPD_BPF_PAGE_RULES);
	size_t rows = table->rows.count + 1;

	do {
		rows = howmany(rows, OPD_BPF_PAGE_ROWS);
		pages += rows;
	} while (rows > 1);
	return pages;
}

static int put_page(struct opd_shelf *shelf, const struct opd_shelved *shelved, uint32_t first,
		    uint32_t *count, const union opd_bpf_page *page)
{
	int err = opd_bpf_set_page(
		shelf->bpf, (struct opd_bpf_page_key){ shelved->table.id, first + *count }, page);

	if (!err) {
		shelf->bytes += OPD_BPF_PAGE_BYTES;
		++*count;
	}
	return err;
}

/* They are followed by one of all zeros, which is for code without a description. */
static int put_rules(struct opd_shelf *shelf, struct opd_shelved *shelved,
		     const struct op_unwind_table *table)
{
	int err = 0;

	for (size_t first = 0; first <= table->rules.count && !err; first += OPD_BPF_PAGE_RULES) {
		union opd_bpf_page page = { 0 };

		for (size_t i = first; i < MIN(table->rules.count, first + OPD_BPF_PAGE_RULES); i++)
			page.rules[i - first] = table->rules.items[i];
		err = put_page(shelf, shelved, OPD_BPF_RULE_PAGES, &shelved->rule_pages, &page);
	}
	return err;
}

/* Put in a level of pages, and replace @rows by those that lead to them. */
static int put_level(struct opd_shelf *shelf, struct opd_shelved *shelved, row_list *rows)
{
	size_t count = rows->count;
	int err = 0;

	rows->count = 0;
	for (size_t first = 0; first < count && !err; first += OPD_BPF_PAGE_ROWS) {
		union opd_bpf_page page;

		memset(&page, 0xff, sizeof(page));
		memcpy(page.rows, &rows->items[first],
		       MIN(count - first, OPD_BPF_PAGE_ROWS) * sizeof(*page.rows));
		rows->items[rows->count++] =
			(struct opd_bpf_row){ page.rows[0].start, shelved->row_pages };
		err = put_page(shelf, shelved, 0, &shelved->row_pages, &page);
	}
	return err;
}

static bool is_familiar(const struct opd_image *image)
{
	return image->stored.kind == ODB_IMAGE_VDSO || image->version.is_familiar;
}

static int put_table(struct opd_shelf *shelf, struct opd_shelved *shelved,
		     const struct op_unwind_table *table)
{
	OP_AUTO(row_list_free) row_list rows = { 0 };

	rows.items = calloc(table->rows.count + 1, sizeof(*rows.items));
	if (!rows.items)
		return -ENOMEM;
	rows.items[rows.count++].next = (uint32_t)table->rules.count;
	OP_FOR_EACH (row, &table->rows)
		rows.items[rows.count++] = (struct opd_bpf_row){ row->start, row->rule };
	shelved->table.id = ++shelf->last_id;
	shelved->table.is_familiar = is_familiar(shelved->image);

	int err = put_rules(shelf, shelved, table);

	for (; !err && (!shelved->table.levels || rows.count > 1); shelved->table.levels++)
		err = put_level(shelf, shelved, &rows);
	shelved->table.root = (uint16_t)(shelved->row_pages - 1);
	return err;
}

/* Another image has the file if two paths lead to it, and then its table serves. */
static void put_file(struct opd_shelf *shelf, struct opd_shelved *shelved,
		     const struct opd_bpf_file *file)
{
	for (uint32_t i = 0; i < shelved->file_count; i++)
		if (!memcmp(&shelved->files[i], file, sizeof(*file)))
			return;
	if (shelved->file_count == OPD_SHELVED_FILES ||
	    opd_bpf_set_table(shelf->bpf, file, &shelved->table))
		return;
	shelved->files[shelved->file_count++] = *file;
	shelf->file_count++;
}

static struct opd_bpf_file file_of(const struct opd_image *image)
{
	const struct opd_version *version = &image->version;

	if (image->stored.kind == ODB_IMAGE_VDSO)
		return (struct opd_bpf_file){ 0 };
	return (struct opd_bpf_file){
		.inode = version->sighting.inode,
		.size = version->stamp.size,
		.changed = version->stamp.changed,
		.device = (uint64_t)major(version->sighting.device) << KERNEL_MINOR_BITS |
			  minor(version->sighting.device),
	};
}

void opd_shelf_add(struct opd_shelf *shelf, struct opd_image *image,
		   const struct op_unwind_table *table)
{
	if (image->shelved)
		return;

	size_t bytes = count_pages(table) * OPD_BPF_PAGE_BYTES;
	bool has_room = make_room(shelf, bytes);
	struct opd_shelved *shelved = calloc(1, sizeof(*shelved));
	struct opd_bpf_file file = file_of(image);

	if (!shelved)
		return;
	shelved->image = opd_image_hold(image);
	shelved->used_at = shelf->now;
	image->shelved = shelved;
	LIST_INSERT_HEAD(&shelf->all, shelved, link);

	int err = has_room ? put_table(shelf, shelved, table) : -ENOSPC;

	if (err)
		withdraw(shelf, shelved);
	else
		put_file(shelf, shelved, &file);
	OPD_TRACE(shelf->log, OP_VERBOSE_MISC,
		  "misc: unwind table of %s for the kernel: %zu bytes; %s", image->stored.name,
		  bytes, strerror(-err));
}

/* Our mappings alone will not do: the kernel does not report mremap(), with which a user could put
 * a file of everybody's where we have one of theirs. Only FUSE lets them choose a time of change,
 * and deleting a file sets it. */
static bool is_same(const struct opd_bpf_file *ours, const struct opd_bpf_file *theirs,
		    bool is_deleted)
{
	if (ours->size != theirs->size || (uint32_t)ours->inode != (uint32_t)theirs->inode)
		return false;
	return ours->changed == theirs->changed ||
	       (is_deleted && ours->inode == theirs->inode && ours->device == theirs->device);
}

void opd_shelf_recognise(struct opd_shelf *shelf, struct opd_image *image,
			 const struct opd_bpf_handover *handover)
{
	struct opd_bpf_file ours = file_of(image);

	if (image->shelved && image->shelved->table.id &&
	    is_same(&ours, &handover->file,
		    handover->modified_if_deleted == image->version.stamp.modified))
		put_file(shelf, image->shelved, &handover->file);
}

static void renew_familiarity(struct opd_shelf *shelf, struct opd_shelved *shelved)
{
	shelved->table.is_familiar = is_familiar(shelved->image);
	for (uint32_t i = 0; i < shelved->file_count; i++) {
		opd_bpf_set_table(shelf->bpf, &shelved->files[i], NULL);
		opd_bpf_set_table(shelf->bpf, &shelved->files[i], &shelved->table);
	}
}

void opd_shelf_advance(struct opd_shelf *shelf, uint64_t now)
{
	for (struct opd_shelved *shelved = LIST_FIRST(&shelf->all), *next; shelved;
	     shelved = next) {
		next = LIST_NEXT(shelved, link);
		if (shelved->used_at + (shelved->table.id ? LONGEST_IDLE : SETTLING_TIME) < now)
			evict(shelf, shelved);
		else if (shelved->table.is_familiar != is_familiar(shelved->image))
			renew_familiarity(shelf, shelved);
	}
	shelf->now = now;
}
