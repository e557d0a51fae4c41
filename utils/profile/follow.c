#include "utils/profile/follow.h"

#include <fcntl.h>
#include <sys/param.h>
#include <sys/stat.h>
#include <xxhash.h>

#include "libdb/odb_store.h"
#include "libop/base/cleanup.h"
#include "utils/profile/amount.h"

#define CURRENT ODB_SAMPLES_DIR "/" ODB_CURRENT
#define WAIT_FOR_ID (3 * OP_SECOND / 2)

struct follow_counter {
	uint64_t sequence;
	uint64_t number;
	uint64_t end;
	struct odb_stats stats;
};

struct follow_seen {
	uint64_t sequence;
	uint64_t first_met;
	uint64_t samples;
	uint64_t weight;
};

static uint64_t inode_of(int fd)
{
	struct stat status;

	return fstat(fd, &status) ? 0 : status.st_ino;
}

int follow_dir_open(const struct follow_dir *dir, const char *name)
{
	OP_AUTO(op_buffer_free) struct op_buffer path = { 0 };

	op_buffer_printf(&path, "%s/%s", dir->store, name);

	int fd = open(op_buffer_text(&path), O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	return fd < 0 ? op_errno() : fd;
}

int follow_dir_renew(struct follow_dir *dir, struct op_error *error)
{
	OP_AUTO(op_closep) int fd = follow_dir_open(dir, CURRENT);

	if (fd < 0 && dir->fd >= 0)
		return 0;
	/* A store may have only saved sessions. Their directory stands in as an empty one. */
	if (fd == -ENOENT)
		fd = follow_dir_open(dir, ODB_SAMPLES_DIR);
	if (fd == -EACCES)
		return op_fail(error, -EACCES,
			       "no permission to read %s; opcontrol --group=GROUP, or GROUP in the "
			       "service's daemonrc, opens a store to a group",
			       dir->store);
	if (fd == -ENOENT)
		return op_fail(error, -ENOENT,
			       "nothing has been recorded in %s; start the daemon with opcontrol "
			       "--start, or give --session-dir",
			       dir->store);
	if (fd < 0)
		return op_fail_system(error, fd, "cannot open %s/" CURRENT, dir->store);
	if (inode_of(fd) == inode_of(dir->fd))
		return 0;
	op_closep(&dir->fd);
	dir->fd = op_take_fd(&fd);
	return 1;
}

static void mark_free(struct follow_mark *mark)
{
	op_array_free(&mark->counters);
	op_set_free(&mark->keys);
	op_array_free(&mark->seen);
}

void follower_free(struct follower *follower)
{
	op_closep(&follower->dir.fd);
	mark_free(&follower->mark);
}

/* The last sequence number before the first slice that has no file of its own yet. */
static uint64_t last_settled(const odb_entries *entries)
{
	uint64_t settled = 0;

	OP_FOR_EACH (entry, entries) {
		if (entry->kind == ODB_ENTRY_LIVE && entry->first > settled)
			break;
		if (odb_entry_is_sealed(entry))
			settled = MAX(settled, entry->last);
	}
	return settled;
}

int follower_open(struct follower *follower, const char *session_dir, struct op_warner warner,
		  struct op_error *error)
{
	OP_AUTO(odb_entries_free) odb_entries entries = { 0 };

	*follower = (struct follower){ { session_dir, -1 }, .warner = warner };

	int err = follow_dir_renew(&follower->dir, error);

	if (err < 0)
		return err;
	err = odb_list(follower->dir.fd, &entries);
	follower->mark.at.inode = inode_of(follower->dir.fd);
	follower->mark.at.sequence = last_settled(&entries);
	return err ? op_fail_system(error, err, "cannot read %s/" CURRENT, session_dir) : 0;
}

static uint64_t hash_text(uint64_t hash, const char *text)
{
	return XXH3_64bits_withSeed(text, strlen(text), hash);
}

/* Each reading numbers a slice's parts anew, and an image gets its id only after a while. So a
 * stack is known by a hash of all else. Stacks that collide are still counted once. */
struct hashes {
	uint64_t *images;
	uint64_t *contexts;
	uint64_t *nodes;
	/* By node. */
	bool *is_early;
};

static void hashes_free(struct hashes *hashes)
{
	free(hashes->images);
	free(hashes->contexts);
	free(hashes->nodes);
	free(hashes->is_early);
}

static int hash_parts(const struct odb_samples *samples, struct hashes *hashes)
{
	hashes->images = calloc(samples->images.count + 1, sizeof(uint64_t));
	hashes->contexts = calloc(samples->contexts.count + 1, sizeof(uint64_t));
	hashes->nodes = calloc(samples->nodes.count + 1, sizeof(uint64_t));
	hashes->is_early = calloc(samples->nodes.count + 1, sizeof(bool));
	if (!hashes->images || !hashes->contexts || !hashes->nodes || !hashes->is_early)
		return -ENOMEM;
	for (size_t i = 0; i < samples->images.count; i++) {
		const struct odb_image *image = &samples->images.items[i];

		hashes->images[i] = hash_text(op_hash_mix(image->start, image->tgid), image->name);
	}
	for (size_t i = 0; i < samples->contexts.count; i++) {
		struct odb_context who = samples->contexts.items[i];
		uint64_t hash = hash_text(hashes->images[who.application],
					  odb_labels_of(samples, &who).cgroup);

		who.application = who.labels = 0;
		hashes->contexts[i] = XXH3_64bits_withSeed(&who, sizeof(who), hash);
	}
	for (uint32_t i = 0; i < samples->nodes.count; i++) {
		const struct odb_frame *frame = odb_samples_leaf(samples, i);
		uint32_t caller = samples->nodes.items[i].caller;

		hashes->nodes[i] =
			op_hash_mix(caller == ODB_NONE ? 0 : hashes->nodes[caller],
				    op_hash_mix(hashes->images[frame->image], frame->offset));
	}
	return 0;
}

/* One pass over the session. */
struct reading {
	struct follow_mark *mark;
	/* By key: how much has been met in this pass. A key may occur more than once in a slice. */
	OP_ARRAY(struct amount) met;
	uint64_t now;
	struct odb_entry entry;
	bool has_met_open;
	odb_slice_fn *take;
	void *context;
};

static void reading_free(struct reading *reading)
{
	op_array_free(&reading->met);
}

static int find_key(struct reading *reading, uint64_t key, uint32_t *number)
{
	struct follow_mark *mark = reading->mark;

	if (!op_array_reserve(&mark->seen, 1) || op_set_intern(&mark->keys, &key, number))
		return -ENOMEM;
	if (*number == mark->seen.count)
		mark->seen.items[mark->seen.count++] =
			(struct follow_seen){ reading->entry.first, .first_met = reading->now };
	return 0;
}

/* A new program has samples a moment before it has the id that it is named by. Mark the stacks
 * that had better wait for that. */
static int find_early(struct reading *reading, const struct odb_samples *samples,
		      const struct hashes *hashes)
{
	if (reading->entry.kind != ODB_ENTRY_LIVE || !reading->take)
		return 0;
	for (uint32_t i = 0; i < samples->nodes.count; i++) {
		uint32_t caller = samples->nodes.items[i].caller;
		uint32_t within = odb_samples_leaf(samples, i)->image;
		const struct odb_image *image = &samples->images.items[within];
		uint32_t number;

		hashes->is_early[i] = caller != ODB_NONE && hashes->is_early[caller];
		if (op_id_is_set(image->id) || image->kind != ODB_IMAGE_FILE)
			continue;
		if (find_key(reading, op_hash_mix(reading->entry.first, hashes->images[within]),
			     &number))
			return -ENOMEM;
		hashes->is_early[i] |=
			reading->now < reading->mark->seen.items[number].first_met + WAIT_FOR_ID;
	}
	return 0;
}

/* Cut @count down to what is new of it. */
static int take_count(struct reading *reading, uint64_t key, struct odb_count *count)
{
	struct follow_mark *mark = reading->mark;
	uint32_t number;

	if (find_key(reading, key, &number))
		return -ENOMEM;
	while (reading->met.count <= number)
		if (!op_array_push(&reading->met, (struct amount){ 0 }))
			return -ENOMEM;

	struct follow_seen *seen = &mark->seen.items[number];
	struct amount *met = &reading->met.items[number];

	amount_add(met, amount_of(count));
	count->samples = met->samples - MIN(met->samples, seen->samples);
	count->weight = count->samples ? met->weight - MIN(met->weight, seen->weight) : 0;
	seen->samples += count->samples;
	seen->weight += count->weight;
	return 0;
}

static struct follow_counter *find_counter(struct follow_mark *mark, uint64_t sequence,
					   uint64_t number)
{
	OP_FOR_EACH (known, &mark->counters)
		if (known->sequence == sequence && known->number == number)
			return known;
	return op_array_push(&mark->counters, (struct follow_counter){ sequence, .number = number })
		       ? &mark->counters.items[mark->counters.count - 1]
		       : NULL;
}

/* Add to @news what is new of one of the counters of @samples. */
static int take_counter(struct reading *reading, const struct odb_samples *samples, size_t number,
			const struct hashes *hashes, struct odb_samples *news)
{
	const struct odb_counter *counter = &samples->counters.items[number];
	struct follow_counter *known = find_counter(reading->mark, reading->entry.first, number);
	uint64_t salt = op_hash_mix(reading->entry.first, number);

	if (!known ||
	    !op_array_push(&news->counters, (struct odb_counter){ .event = counter->event }))
		return -ENOMEM;

	struct odb_counter *new = &news->counters.items[number];

	news->info.start = MIN(MAX(news->info.start, known->end), news->info.end);
	known->end = MAX(known->end, samples->info.end);
	for (size_t i = 0; i < ODB_STAT_COUNT; i++) {
		new->stats.of[i] =
			MAX(counter->stats.of[i], known->stats.of[i]) - known->stats.of[i];
		known->stats.of[i] += new->stats.of[i];
	}
	OP_FOR_EACH (whole, &counter->counts[ODB_STACKS]) {
		struct odb_count count = *whole;
		uint64_t key = op_hash_mix(op_hash_mix(salt, hashes->contexts[count.context]),
					   hashes->nodes[count.node]);

		if (hashes->is_early[count.node])
			continue;
		if (take_count(reading, key, &count) ||
		    (count.samples && !op_array_push(&new->counts[ODB_STACKS], count)))
			return -ENOMEM;
	}
	return 0;
}

/* It borrows all but its counters. */
static void news_free(struct odb_samples *news)
{
	OP_FOR_EACH (counter, &news->counters)
		op_array_free(&counter->counts[ODB_STACKS]);
	op_array_free(&news->counters);
}

static int take_news(struct reading *reading, const struct odb_samples *samples)
{
	OP_AUTO(hashes_free) struct hashes hashes = { 0 };
	OP_AUTO(news_free) struct odb_samples news = *samples;
	bool has_any = false;

	memset(&news.counters, 0, sizeof(news.counters));
	if (hash_parts(samples, &hashes) || find_early(reading, samples, &hashes))
		return -ENOMEM;
	for (size_t i = 0; i < samples->counters.count; i++) {
		if (take_counter(reading, samples, i, &hashes, &news))
			return -ENOMEM;
		has_any |= news.counters.items[i].stats.of[ODB_RECEIVED] ||
			   news.counters.items[i].counts[ODB_STACKS].count;
	}
	news.info.wall_start += news.info.start - samples->info.start;
	has_any |= news.info.end > news.info.start;
	return has_any && reading->take ? reading->take(reading->context, &news) : 0;
}

static bool has_seen_part(const struct follow_mark *mark, const struct odb_info *info)
{
	OP_FOR_EACH (known, &mark->counters)
		if (known->sequence >= info->first_sequence &&
		    known->sequence <= info->last_sequence)
			return true;
	return false;
}

static int take_slice(void *context, const struct odb_samples *samples)
{
	struct reading *reading = context;
	struct follow_mark *mark = reading->mark;

	reading->has_met_open |= reading->entry.kind == ODB_ENTRY_LIVE;
	if (!reading->has_met_open)
		mark->at.sequence = samples->info.last_sequence;
	mark->at.wall_end = samples->info.wall_end;
	if (!odb_is_rollup(samples))
		return take_news(reading, samples);
	/* Its stacks are no longer those that were seen. */
	if (reading->has_met_open || has_seen_part(mark, &samples->info) || !reading->take)
		return 0;
	return reading->take(reading->context, samples);
}

static void forget_settled(struct follow_mark *mark)
{
	size_t kept = 0;

	OP_FOR_EACH (counter, &mark->counters)
		if (counter->sequence > mark->at.sequence)
			mark->counters.items[kept++] = *counter;
	if (kept == mark->counters.count)
		return;
	mark->counters.count = kept;
	kept = 0;
	for (size_t i = 0; i < mark->seen.count; i++) {
		mark->keys.items[kept] = mark->keys.items[i];
		mark->seen.items[kept] = mark->seen.items[i];
		kept += mark->seen.items[i].sequence > mark->at.sequence;
	}
	mark->keys.count = mark->seen.count = kept;
	op_set_forget_index(&mark->keys.index);
}

static int read_held(struct follower *follower, odb_slice_fn *take, void *context)
{
	OP_AUTO(reading_free)
	struct reading reading = { &follower->mark, .now = op_now(), .take = take,
				   .context = context };
	struct odb_session session = { follower->dir.fd, CURRENT, follower->warner };
	struct odb_reader reader = { .take = take_slice,
				     .context = &reading,
				     .entry = &reading.entry,
				     .after = follower->mark.at.sequence };
	int err = odb_session_read_some(&session, &reader);

	forget_settled(&follower->mark);
	/* It was removed, or rolled up under our hands; the next reading goes on from here. */
	return err == -ENOENT || err == -ESTALE ? 0 : err;
}

int follower_read(struct follower *follower, odb_slice_fn *take, void *context,
		  struct op_error *error)
{
	struct follow_dir next = { follower->dir.store,
				   fcntl(follower->dir.fd, F_DUPFD_CLOEXEC, 0) };
	/* In this order, since a session is complete by the time that it has a successor. */
	bool has_moved = follow_dir_renew(&next, error) > 0;
	int err = read_held(follower, take, context);

	if (!err && has_moved) {
		follower_free(follower);
		follower->dir.fd = op_take_fd(&next.fd);
		follower->mark = (struct follow_mark){ .at.inode = inode_of(follower->dir.fd) };
		err = read_held(follower, take, context);
	}
	op_closep(&next.fd);
	return err ? op_fail_system(error, err, "cannot read %s/" CURRENT, next.store) : 0;
}

bool follower_is_live(const struct follower *follower)
{
	return follower->mark.counters.count &&
	       follower->mark.at.wall_end + FOLLOW_SILENCE > op_clock(CLOCK_REALTIME);
}

int follower_lend_images(const struct follower *follower, struct profile *profile)
{
	OP_AUTO(op_closep) int fd = follow_dir_open(&follower->dir, ODB_IMAGES_DIR);

	if (fd >= 0 && !op_array_push(&profile->image_dirs, fd))
		return -ENOMEM;
	op_take_fd(&fd);
	return 0;
}

void follower_save(const struct follower *follower, struct op_buffer *out)
{
	const struct follow_mark *mark = &follower->mark;
	const size_t counts[] = { mark->counters.count, mark->seen.count };

	op_buffer_add(out, &mark->at, sizeof(mark->at));
	op_buffer_add(out, counts, sizeof(counts));
	OP_FOR_EACH (counter, &mark->counters)
		op_buffer_add(out, counter, sizeof(*counter));
	for (size_t i = 0; i < mark->seen.count; i++) {
		op_buffer_add(out, &mark->keys.items[i], sizeof(uint64_t));
		op_buffer_add(out, &mark->seen.items[i], sizeof(struct follow_seen));
	}
}

bool follower_restore(struct follower *follower, struct op_cursor saved)
{
	OP_AUTO(mark_free) struct follow_mark mark = { 0 };
	size_t counts[2] = { 0 };

	op_cursor_copy(&saved, &mark.at, sizeof(mark.at));
	op_cursor_copy(&saved, counts, sizeof(counts));
	if (saved.failed || mark.at.inode != follower->mark.at.inode ||
	    !op_array_reserve(&mark.counters, counts[0]) ||
	    !op_array_reserve(&mark.keys, counts[1]) || !op_array_reserve(&mark.seen, counts[1]))
		return false;
	while (mark.counters.count < counts[0])
		op_cursor_copy(&saved, &mark.counters.items[mark.counters.count++],
			       sizeof(struct follow_counter));
	while (mark.seen.count < counts[1]) {
		op_cursor_copy(&saved, &mark.keys.items[mark.keys.count++], sizeof(uint64_t));
		op_cursor_copy(&saved, &mark.seen.items[mark.seen.count++],
			       sizeof(struct follow_seen));
	}
	if (saved.failed)
		return false;
	mark_free(&follower->mark);
	follower->mark = mark;
	mark = (struct follow_mark){ 0 };
	return true;
}
