#include "daemon/opd_tables.h"

#include <fcntl.h>
#include <sys/param.h>

#include "daemon/opd_keep.h"
#include "daemon/opd_rules.h"
#include "libop/base/cleanup.h"

#define LONGEST_IDLE (10 * OP_MINUTE)
/* Another process, or the keeper's copy, may lead to a file that was out of reach. */
#define RETRY_INTERVAL (5 * OP_SECOND)
#define LONGEST_WAIT OP_SECOND
/* A compiler's table takes a quarter of a second, and a build leaves us a fraction of a CPU. */
#define PATIENCE (4 * OP_SECOND)
/* For so long after its use, a table counts as in use. */
#define SETTLING_TIME (10 * OP_SECOND)
#define RELOAD_CREDIT (20 * OP_SECOND)

enum {
	/* Loading a table anew counts this many times its length against that credit. */
	RELOAD_PENALTY = 100,
	LEAST_NS_PER_BYTE = 1,
	/* About what an entry takes beside its rules, with the image that it holds. */
	ENTRY_BYTES = 1024,
};

/* What a table's job works with. */
struct opd_table_order {
	struct opd_rules_order rules;
	struct opd_keep_source source;
	int held_fd;
	uint64_t given_at;
	char path[];
};

int opd_tables_start(struct opd_tables *tables)
{
	tables->now = op_now();
	tables->memos = calloc(OPD_RULE_MEMOS, sizeof(*tables->memos));

	int err = tables->memos ? op_worker_create("op-unwinder", &tables->worker) : -ENOMEM;

	if (!err)
		op_worker_set_longest_await(tables->worker, PATIENCE);
	return err;
}

static void free_rules(struct opd_tables *tables, struct opd_table *table)
{
	for (size_t i = 0; table->rules.rows.count && i < OPD_RULE_MEMOS; i++)
		if (tables->memos[i].image == table->image)
			tables->memos[i].image = NULL;
	tables->bytes -= op_unwind_table_bytes(&table->rules);
	op_unwind_table_free(&table->rules);
}

static void drop(struct opd_tables *tables, struct opd_table *table)
{
	free_rules(tables, table);
	tables->bytes -= ENTRY_BYTES;
	table->image->table = NULL;
	opd_image_release(table->image);
	LIST_REMOVE(table, link);
	free(table->order);
	free(table);
}

bool opd_tables_free(struct opd_tables *tables)
{
	if (tables->worker)
		op_worker_settle(tables->worker, LONGEST_WAIT, LONGEST_WAIT);

	bool is_idle = op_worker_destroy(tables->worker);

	for (struct opd_table *table = LIST_FIRST(&tables->all), *next; table; table = next) {
		next = LIST_NEXT(table, link);
		if (!table->is_loading)
			drop(tables, table);
	}
	free(tables->memos);
	return is_idle;
}

static void run_load(struct op_job *job)
{
	struct opd_table *table = (struct opd_table *)job;
	struct opd_table_order *order = table->order;
	uint64_t start = op_now();
	OP_AUTO(op_closep) int fd = opd_keep_open_source(&order->source, order->held_fd);

	op_closep(&order->held_fd);
	order->rules.fd = fd;
	table->failure = opd_rules_get(&order->rules, &table->rules);

	uint64_t elapsed = op_now() - start;

	/* Freeing it, and what it pushes out of the caches, are not in that time. */
	table->cost = MAX(elapsed, op_unwind_table_bytes(&table->rules) * LEAST_NS_PER_BYTE);
}

static void finish_load(struct op_job *job)
{
	struct opd_table *table = (struct opd_table *)job;

	table->is_loading = false;
	table->owner->bytes += ENTRY_BYTES + op_unwind_table_bytes(&table->rules);
	OPD_TRACE(table->owner->keeper->log, OP_VERBOSE_MISC,
		  "misc: unwind table of %s: %zu rows; %s", table->image->stored.name,
		  table->rules.rows.count, strerror(-table->failure));
}

static struct opd_table_order *make_order(const struct opd_tables *tables,
					  const struct opd_image *image)
{
	size_t path_size = strlen(image->stored.name) + 1;
	struct opd_table_order *order = malloc(sizeof(*order) + path_size);

	if (!order)
		return NULL;
	*order = (struct opd_table_order){
		.rules = { tables->keeper->vault, .id = image->stored.id },
		.source = opd_keep_source_of(tables->keeper, image),
		.held_fd = -1,
		.given_at = tables->now,
	};
	order->source.target.path = memcpy(order->path, image->stored.name, path_size);
	order->rules.user = opd_keep_payer(&order->source);
	return order;
}

static void request(struct opd_tables *tables, struct opd_image *image, uint32_t pid)
{
	OP_AUTO(op_freep) struct opd_table *table = calloc(1, sizeof(*table));

	image->sampled_pid = pid;

	OP_AUTO(op_freep) struct opd_table_order *order = make_order(tables, image);

	if (!table || !order || op_worker_is_behind(tables->worker, order->source.lane, PATIENCE))
		return;
	if (image->fd >= 0)
		order->held_fd = fcntl(image->fd, F_DUPFD_CLOEXEC, 0);
	*table = (struct opd_table){ { run_load, finish_load, .lane = order->source.lane },
				     .is_loading = true,
				     .owner = tables,
				     .image = opd_image_hold(image),
				     .order = order };
	order = NULL;
	image->table = OP_TAKE(table);
	LIST_INSERT_HEAD(&tables->all, image->table, link);
	op_worker_submit(tables->worker, &image->table->job);
}

static bool book_reload(struct opd_tables *tables, const struct opd_table *table)
{
	if (tables->reloaded_until > tables->now + RELOAD_CREDIT)
		return false;
	tables->reloaded_until =
		MAX(tables->reloaded_until, tables->now) + RELOAD_PENALTY * table->cost;
	return true;
}

static bool may_retry(struct opd_tables *tables, const struct opd_table *table)
{
	bool is_due = tables->now > table->order->given_at + RETRY_INTERVAL;

	switch (table->is_loading ? 0 : -table->failure) {
	case ENOENT:
	case EMFILE:
		return is_due || !op_id_equal(table->order->rules.id, table->image->stored.id);
	case ENOSPC:
		return book_reload(tables, table);
	case EAGAIN:
	case ECHILD:
	case ENFILE:
	case ENOMEM:
		return is_due && book_reload(tables, table);
	default:
		return false;
	}
}

const struct op_rule *opd_tables_search(struct opd_tables *tables, struct opd_image *image,
					uint64_t offset, uint32_t pid)
{
	static const struct op_rule frame_pointer = { .kind = OP_RULE_FRAME_POINTER };

	if (image->stored.kind != ODB_IMAGE_FILE && image->stored.kind != ODB_IMAGE_VDSO)
		return &frame_pointer;
	if (image->table && may_retry(tables, image->table))
		drop(tables, image->table);
	if (!image->table && !image->version.is_unknown)
		request(tables, image, pid);

	struct opd_table *table = image->table;

	if (!table)
		return NULL;
	table->used_at = tables->now;
	/* Nothing is lost while an import waits. */
	if (table->is_loading && image->version.is_held_only)
		op_worker_wait(tables->worker, 0, OP_MINUTE);
	else if (table->is_loading)
		op_worker_await(tables->worker, table->job.submitted_at, &table->is_loading);
	if (table->is_loading || table->failure)
		return NULL;

	const struct op_rule *rule = op_unwind_rule(&table->rules, offset);

	if (offset <= UINT32_MAX && table->rules.rows.count &&
	    offset >= table->rules.rows.items[0].start)
		*opd_tables_memo(tables, image, offset) =
			(struct opd_rule_memo){ image, (uint32_t)offset,
						(uint32_t)(rule - table->rules.rules.items) };
	return rule;
}

struct candidates {
	/* The least recently used, or NULL. */
	struct opd_table *oldest;
	/* Of those in use, or NULL. */
	struct opd_table *largest;
	size_t largest_bytes;
};

static bool is_in_use(const struct opd_table *table, uint64_t now)
{
	return table->used_at + SETTLING_TIME > now;
}

static struct candidates find_candidates(const struct opd_tables *tables, uint64_t now)
{
	struct candidates found = { 0 };
	struct opd_table *table;

	LIST_FOREACH (table, &tables->all, link) {
		size_t bytes = table->is_loading ? 0 : op_unwind_table_bytes(&table->rules);

		if (!table->is_loading && (!found.oldest || table->used_at < found.oldest->used_at))
			found.oldest = table;
		if (bytes > found.largest_bytes && is_in_use(table, now))
			found = (struct candidates){ found.oldest, table, bytes };
	}
	return found;
}

/* Returns false if all can stay. Of those in use the largest goes, so that nobody's large program
 * takes the C library's table from everybody. */
static bool evict_one(struct opd_tables *tables, uint64_t now)
{
	struct candidates found = find_candidates(tables, now);
	bool is_full = tables->bytes - found.largest_bytes > tables->most_bytes;

	if (found.oldest && (is_full ? !is_in_use(found.oldest, now)
				     : found.oldest->used_at + LONGEST_IDLE <= now)) {
		drop(tables, found.oldest);
		return true;
	}
	if (!is_full || !found.largest)
		return false;
	free_rules(tables, found.largest);
	found.largest->failure = -ENOSPC;
	return true;
}

void opd_tables_advance(struct opd_tables *tables, uint64_t now)
{
	if (!tables->worker)
		return;
	op_worker_collect(tables->worker);
	while (evict_one(tables, now))
		continue;
	tables->now = now;
}
