#include "utils/opserve/health.h"

#include <inttypes.h>
#include <sys/param.h>
#include <sys/statvfs.h>

#include "libdb/odb_history.h"
#include "libdb/odb_store.h"
#include "libdb/odb_table.h"
#include "libop/base/cleanup.h"
#include "libop/base/text.h"

struct health_row {
	uint64_t first;
	uint64_t last;
	struct when_range time;
	size_t event;
	bool is_sealed;
	struct odb_stats stats;
};

struct health_event {
	char name[sizeof(((struct odb_event *)0)->name)];
	/* Since we began to count. */
	struct odb_stats counted;
	/* Of all that the session has now. */
	struct odb_stats kept;
};

void health_free(struct health *health)
{
	op_closep(&health->dir.fd);
	op_array_free(&health->rows);
	op_array_free(&health->events);
}

/* One look at the session: the old rows are moved to the new ones, or left behind. */
struct look {
	struct health *health;
	__typeof__(((struct health *)0)->rows) rows;
	size_t next_old;
	/* Where the rows of the entry at hand begin. */
	size_t start;
};

static void look_free(struct look *look)
{
	op_array_free(&look->rows);
}

static struct health_row *row_for(struct look *look, size_t event)
{
	for (size_t i = look->start; i < look->rows.count; i++)
		if (look->rows.items[i].event == event)
			return &look->rows.items[i];
	return op_array_push(&look->rows, (struct health_row){ .event = event })
		       ? &look->rows.items[look->rows.count - 1]
		       : NULL;
}

static int find_event(struct health *health, const char *name, size_t *ret)
{
	struct health_event event = { 0 };

	for (*ret = 0; *ret < health->events.count; ++*ret)
		if (!strcmp(health->events.items[*ret].name, name))
			return 0;
	op_text_fill(event.name, sizeof(event.name), name);
	return op_array_push(&health->events, event) ? 0 : -ENOMEM;
}

/* Move the rows that @entry stands for. Returns 1 if they are all that it has, 0 or -ENOMEM. */
static int inherit(struct look *look, const struct odb_entry *entry)
{
	bool is_known = false;

	look->start = look->rows.count;
	for (; look->next_old < look->health->rows.count; look->next_old++) {
		const struct health_row *old = &look->health->rows.items[look->next_old];

		if (old->first > entry->last)
			break;
		if (old->first < entry->first)
			continue;

		struct health_row *row = row_for(look, old->event);

		if (!row)
			return -ENOMEM;
		odb_stats_add(&row->stats, &old->stats);
		row->time = old->time;
		is_known = old->is_sealed && old->first == entry->first && old->last == entry->last;
	}
	return is_known;
}

static int count_news(struct look *look, const struct odb_samples *samples)
{
	OP_FOR_EACH (counter, &samples->counters) {
		struct odb_stats sum = { 0 };
		size_t event;

		OP_FOR_EACH (other, &samples->counters)
			if (!strcmp(other->event.name, counter->event.name))
				odb_stats_add(&sum, &other->stats);

		struct health_row *row = find_event(look->health, counter->event.name, &event)
						 ? NULL
						 : row_for(look, event);

		if (!row)
			return -ENOMEM;
		row->time = (struct when_range){ samples->info.wall_start, samples->info.wall_end };
		for (size_t i = 0; i < ODB_STAT_COUNT; i++) {
			uint64_t news = MAX(sum.of[i], row->stats.of[i]) - row->stats.of[i];

			row->stats.of[i] += news;
			look->health->events.items[event].counted.of[i] += news;
		}
	}
	return 0;
}

static int read_stats(int dir_fd, const struct odb_entry *entry, struct odb_samples *samples)
{
	struct op_error ignored;
	int err = 0;

	if (odb_entry_is_sealed(entry))
		return odb_session_load(dir_fd, entry, ODB_STATS_ONLY, samples, &ignored);
	for (uint32_t counter = entry->counter; counter < ODB_MAX_COUNTERS && !err; counter++)
		err = odb_table_read(dir_fd, odb_live_name(entry->first, counter).text, samples,
				     &ignored);
	return err == -ENOENT && samples->counters.count ? 0 : err;
}

static int take_entry(struct look *look, const struct odb_entry *entry)
{
	OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };
	int is_known = inherit(look, entry);
	int err = is_known ? 0 : read_stats(look->health->dir.fd, entry, &samples);

	if (is_known < 0 || err == -ENOMEM || (!err && count_news(look, &samples)))
		return -ENOMEM;
	/* What has just been replaced is counted at the next look. */
	look->health->unreadable += err && err != -ENOENT;
	for (size_t i = look->start; i < look->rows.count; i++) {
		look->rows.items[i].first = entry->first;
		look->rows.items[i].last = entry->last;
		look->rows.items[i].is_sealed = !err && odb_entry_is_sealed(entry);
	}
	return 0;
}

static int look_at_session(struct health *health)
{
	OP_AUTO(odb_entries_free) odb_entries entries = { 0 };
	OP_AUTO(look_free) struct look look = { .health = health };
	int err = odb_list(health->dir.fd, &entries);
	uint64_t covered = 0;

	if (err && err != -ENOENT)
		return err;
	health->unreadable = 0;
	OP_FOR_EACH (entry, &entries) {
		health->unreadable += entry->kind == ODB_ENTRY_DAMAGED;
		if (entry->kind == ODB_ENTRY_DAMAGED || entry->first <= covered)
			continue;
		covered = entry->last;
		if (take_entry(&look, entry))
			return -ENOMEM;
	}
	op_array_free(&health->rows);
	health->rows = look.rows;
	look = (struct look){ 0 };
	return 0;
}

static int look_again(struct health *health, struct op_error *error)
{
	int err = look_at_session(health);

	if (!err && follow_dir_renew(&health->dir, error) > 0) {
		health->rows.count = 0;
		err = look_at_session(health);
	}
	return err ? op_fail_system(error, err, "cannot read %s", health->dir.store) : 0;
}

int health_open(struct health *health, const char *session_dir, struct op_error *error)
{
	*health = (struct health){ .dir = { session_dir, -1 } };

	int err = follow_dir_renew(&health->dir, error);

	if (err > 0)
		err = look_again(health, error);
	OP_FOR_EACH (event, &health->events)
		event->counted = (struct odb_stats){ 0 };
	return err;
}

void metric_head(struct op_buffer *out, const char *name, const char *type, const char *help)
{
	op_buffer_printf(out, "# HELP opsight_%s %s\n# TYPE opsight_%s %s\n", name, help, name,
			 type);
}

/* Leaves the braces open. */
static void begin_series(struct op_buffer *out, const char *name, const struct health_event *event)
{
	OP_AUTO(op_buffer_free) struct op_buffer label = { 0 };

	op_text_add(&label, event->name, OP_TEXT_TERMINAL);
	op_buffer_printf(out, "opsight_%s{event=\"", name);
	for (const char *at = op_buffer_text(&label); *at; at++)
		op_buffer_printf(out, "%s%c", *at == '"' || *at == '\\' ? "\\" : "", *at);
	op_buffer_printf(out, "\"");
}

static const struct family {
	const char *name;
	const char *help;
	/* ODB_FIRST_LOSS stands for each of the losses. */
	enum odb_stat stat;
	bool is_gauge;
} families[] = {
	{ "samples_received_total", "Samples that were stored, filtered or lost.",
	  .stat = ODB_RECEIVED },
	{ "samples_stored_total", "Samples that were stored.", .stat = ODB_STORED },
	{ "samples_filtered_total", "Samples that the settings leave out.", .stat = ODB_FILTERED },
	{ "samples_lost_total", "Samples that were lost, by cause.", .stat = ODB_FIRST_LOSS },
	{ "samples_unmapped_total", "Stored samples in no known mapping.",
	  .stat = ODB_UNMAPPED_SAMPLES },
	{ "samples_slowed_total", "Stored samples taken at a lower rate, for --max-cpu.",
	  .stat = ODB_SLOWED_SAMPLES },
	{ "samples_folded_total", "Stored samples whose stacks were folded, for --max-memory.",
	  .stat = ODB_FOLDED_SAMPLES },
	{ "samples_skipped_total", "Samples that were due, and that the kernel did not take.",
	  .stat = ODB_SKIPPED_BY_KERNEL },
	{ "stacks_cut_total", "Stored samples whose stacks were cut.", .stat = ODB_CUT_STACKS },
	{ "side_records_lost_total", "Records of processes and mappings that were lost.",
	  .stat = ODB_SIDE_RECORDS_LOST },
	{ "throttles_total", "Times that the kernel throttled sampling.", .stat = ODB_THROTTLES },
	{ "history_samples", "Samples that the current session has now.", ODB_STORED, true },
	{ "history_lost_samples", "Samples lost in the time that it has now, by cause.",
	  ODB_FIRST_LOSS, true },
};

static void add_family(struct op_buffer *out, const struct health *health,
		       const struct family *family)
{
	bool is_losses = family->stat == ODB_FIRST_LOSS;
	enum odb_stat end = is_losses ? ODB_LOST_BY_OPROFILE : family->stat + 1;

	metric_head(out, family->name, family->is_gauge ? "gauge" : "counter", family->help);
	OP_FOR_EACH (event, &health->events) {
		for (enum odb_stat stat = family->stat; stat < end; stat++) {
			if (!odb_stat_name(stat))
				continue;
			begin_series(out, family->name, event);
			if (is_losses)
				op_buffer_printf(out, ",cause=\"%s\"", odb_stat_name(stat));
			op_buffer_printf(
				out, "} %" PRIu64 "\n",
				(family->is_gauge ? &event->kept : &event->counted)->of[stat]);
		}
	}
}

static void add_gauge(struct op_buffer *out, const char *name, double value, const char *help)
{
	metric_head(out, name, "gauge", help);
	op_buffer_printf(out, "opsight_%s %.15g\n", name, value);
}

static void add_times(struct op_buffer *out, const struct health *health)
{
	const struct health_row *rows = health->rows.items;
	const struct health_row *newest = health->rows.count ? &rows[health->rows.count - 1] : NULL;
	uint64_t now = op_clock(CLOCK_REALTIME);

	add_gauge(out, "recording",
		  newest && !newest->is_sealed && newest->time.until + FOLLOW_SILENCE > now,
		  "1 if a daemon is adding to the store.");
	if (!newest)
		return;
	add_gauge(out, "history_start_timestamp_seconds", (double)rows->time.since / OP_SECOND,
		  "The time from which the current session has samples.");
	add_gauge(out, "history_end_timestamp_seconds", (double)newest->time.until / OP_SECOND,
		  "The time up to which it has them.");
}

static void add_disk(struct op_buffer *out, const struct health *health)
{
	OP_AUTO(op_closep) int images_fd = follow_dir_open(&health->dir, ODB_IMAGES_DIR);
	struct statvfs disk;

	metric_head(out, "store_bytes", "gauge",
		    "What the current session and the kept images take on the disk.");
	op_buffer_printf(out, "opsight_store_bytes{part=\"samples\"} %" PRIu64 "\n",
			 odb_directory_bytes(health->dir.fd, NULL));
	op_buffer_printf(out, "opsight_store_bytes{part=\"images\"} %" PRIu64 "\n",
			 odb_directory_bytes(images_fd, NULL));
	if (!fstatvfs(health->dir.fd, &disk))
		add_gauge(out, "store_free_bytes", (double)disk.f_bavail * (double)disk.f_frsize,
			  "What is left of the store's file system.");
	add_gauge(out, "store_unreadable_files", (double)health->unreadable,
		  "Files of the current session that are damaged or cannot be read.");
}

int health_report(struct health *health, struct op_buffer *out, struct op_error *error)
{
	int err = look_again(health, error);

	if (err)
		return err;
	OP_FOR_EACH (event, &health->events)
		event->kept = (struct odb_stats){ 0 };
	OP_FOR_EACH (row, &health->rows)
		odb_stats_add(&health->events.items[row->event].kept, &row->stats);
	add_times(out, health);
	for (size_t i = 0; i < OP_COUNT_OF(families); i++)
		add_family(out, health, &families[i]);
	add_disk(out, health);
	return 0;
}
