#include "libdb/odb_ageing.h"

#include <sys/param.h>

#include "libdb/odb_budget.h"
#include "libdb/odb_fence.h"
#include "libdb/odb_rollup.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"

/* Shedding would leave so small a roll-up in as many blocks. */
enum { TOO_SMALL_TO_SHED = 4096 };

static bool is_sound(const struct odb_piece *piece)
{
	return odb_entry_is_sealed(&piece->entry) && piece->wall_end && !piece->is_replaced &&
	       !piece->is_gone;
}

/* Returns -EBADMSG for whatever keeps it from being read, but for a lack of memory. */
static int load(struct odb_pass *pass, const struct odb_piece *piece, struct odb_samples *samples)
{
	const struct odb_session *session = &pass->chores->current;
	size_t known = pass->upkeep->unreadable.count;
	struct op_error error;
	uint32_t number;
	int err = odb_session_load(session->dir_fd, &piece->entry, ODB_WHOLE, samples, &error);

	if (!err || err == -ENOMEM)
		return err;
	if (op_set_intern(&pass->upkeep->unreadable, &piece->entry.last, &number))
		return -ENOMEM;
	if (number >= known && err != -ENOENT)
		op_warn(&session->warner, "%s/%s is not rolled up: %s", session->path,
			odb_entry_name(&piece->entry).text, error.message);
	return -EBADMSG;
}

void odb_remove_replaced(struct odb_pass *pass)
{
	const struct odb_piece *replacement = NULL;
	const struct odb_piece *proven = NULL;

	OP_FOR_EACH (piece, &pass->history.pieces) {
		OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };

		if (!piece->is_replaced && odb_entry_is_sealed(&piece->entry))
			replacement = piece;
		if (!piece->is_replaced || !replacement)
			continue;
		/* Readers fall back on these while the replacement is damaged. */
		if (proven != replacement && load(pass, replacement, &samples)) {
			replacement = NULL;
			continue;
		}
		proven = replacement;
		odb_history_remove(&pass->history, pass->chores->current.dir_fd, piece);
	}
}

/* Write the roll-up of the pieces from @first up to @end. It takes the place of the first. */
static int replace(struct odb_pass *pass, struct odb_rollup *rollup, struct odb_piece *first,
		   struct odb_piece *end)
{
	OP_AUTO(op_buffer_free) struct op_buffer file = { 0 };
	int dir_fd = pass->chores->current.dir_fd;
	struct odb_piece made = { .dated = end[-1].dated };
	int err = odb_rollup_finish(rollup, &file, &made.entry);
	struct odb_name name = odb_entry_name(&made.entry);

	if (!err)
		err = odb_pass_is_cancelled(pass)
			      ? -ECANCELED
			      : op_publish(dir_fd, name.text, file.data, file.size);
	if (err)
		return err;
	for (struct odb_piece *piece = first; piece < end; piece++)
		if (is_sound(piece) && strcmp(odb_entry_name(&piece->entry).text, name.text) != 0)
			piece->is_replaced = odb_history_remove(&pass->history, dir_fd, piece);
	made.bytes = odb_file_bytes(dir_fd, name.text);
	made.wall_start = made.entry.wall_start;
	made.wall_end = made.entry.wall_end;
	pass->history.bytes += made.bytes - first->bytes;
	*first = made;
	return 0;
}

/* What no roll-up may cover, since it would hide samples that it does not have. */
static bool is_in_the_way(const struct odb_piece *piece)
{
	return !is_sound(piece) && !piece->is_gone && piece->entry.kind != ODB_ENTRY_DAMAGED;
}

struct target {
	uint64_t length;
	bool is_flat;
};

static bool is_as_wanted(const struct odb_piece *piece, struct target target)
{
	return piece->entry.length >= target.length &&
	       (!target.is_flat || piece->entry.kind == ODB_ENTRY_FLAT);
}

/* Make one roll-up of as many pieces from *first on as go together, and step past them. */
static int roll_up_run(struct odb_pass *pass, struct target target, struct odb_piece **first,
		       struct odb_piece *end)
{
	const struct odb_chores *chores = pass->chores;
	OP_AUTO(odb_rollup_free)
	struct odb_rollup rollup = { target.length,
				     odb_rollup_size(&chores->retention, chores->max_memory,
						     target.is_flat),
				     target.is_flat, .outliner = &chores->outliner };
	struct odb_piece *start = *first;
	struct odb_piece *piece = start;
	size_t added = 0;

	for (; piece < end && !is_in_the_way(piece); piece++) {
		OP_AUTO(odb_samples_free) struct odb_samples samples = { 0 };

		if (!is_sound(piece))
			continue;

		int err = odb_pass_is_cancelled(pass) ? -ECANCELED : load(pass, piece, &samples);

		if (err == -EBADMSG || (!err && !odb_rollup_takes(&rollup, &samples)))
			break;
		if (err || odb_rollup_add(&rollup, &samples))
			return err ? err : -ENOMEM;
		added++;
	}
	*first = MAX(piece, start + 1);
	return !added || (added == 1 && is_as_wanted(start, target))
		       ? 0
		       : replace(pass, &rollup, start, piece);
}

/* Which of the clock's intervals of this length has the piece's middle. */
static uint64_t interval_of(const struct odb_piece *piece, uint64_t length)
{
	return (piece->wall_start / 2 + piece->wall_end / 2) / length;
}

/* The end of the pieces from @first on that are in its interval, and short of @limit. */
static struct odb_piece *end_of_interval(struct odb_piece *first, const struct odb_piece *limit,
					 uint64_t length)
{
	struct odb_piece *end = first;

	while (end < limit &&
	       (!is_sound(end) || (end->entry.length <= length &&
				   interval_of(end, length) == interval_of(first, length))))
		end++;
	return MAX(end, first + 1);
}

/* The end of the pieces from @first on that no fence divides, and short of @limit. */
static struct odb_piece *end_at_fence(const struct odb_claim *claim, struct odb_piece *first,
				      const struct odb_piece *limit)
{
	struct odb_piece *end = first + 1;

	while (end < limit &&
	       (!is_sound(end) || odb_claim_allows(claim, first->entry.last, end->entry.first)))
		end++;
	return end;
}

static int roll_up_interval(struct odb_pass *pass, struct target target, struct odb_piece *first,
			    struct odb_piece *end)
{
	OP_AUTO(odb_claim_release)
	struct odb_claim claim = { .dir_fd = pass->chores->current.dir_fd };
	uint64_t last = first->entry.last;

	for (const struct odb_piece *piece = first; piece < end; piece++) {
		if (!is_sound(piece))
			continue;
		last = piece->entry.last;
		/* Stacks that are missing from a part would mislead about the whole. */
		target.is_flat |= piece->entry.kind == ODB_ENTRY_FLAT;
	}

	int err = odb_claim_take(&claim, pass->chores->samples_fd, first->entry.first, last);

	while (!err && first < end) {
		if (is_sound(first))
			err = roll_up_run(pass, target, &first, end_at_fence(&claim, first, end));
		else
			first++;
	}
	return err;
}

/* The longest tier whose age all of the piece's interval has; NULL if there is none. */
static const struct op_tier *tier_of(const struct odb_pass *pass, const struct odb_piece *piece)
{
	const struct op_retention *retention = &pass->chores->retention;

	for (size_t i = retention->tier_count; i--;) {
		const struct op_tier *tier = &retention->tiers[i];
		uint64_t end = piece->dated == piece->wall_end
				       ? (interval_of(piece, tier->length) + 1) * tier->length
				       : piece->dated + tier->length;

		if (MAX(end, piece->dated) + tier->age <= pass->history.now)
			return tier;
	}
	return NULL;
}

int odb_roll_up_aged(struct odb_pass *pass)
{
	struct odb_piece *limit = pass->history.pieces.items + pass->history.pieces.count;
	int err = 0;

	OP_FOR_EACH (piece, &pass->history.pieces) {
		const struct op_tier *tier = is_sound(piece) ? tier_of(pass, piece) : NULL;

		if (!tier || piece->entry.length >= tier->length)
			continue;

		struct odb_piece *end = end_of_interval(piece, limit, tier->length);

		err = roll_up_interval(pass, (struct target){ .length = tier->length }, piece, end);
		if (err)
			break;
		piece = end - 1;
	}
	return err;
}

int odb_shed_stacks(struct odb_pass *pass, uint64_t bytes, uint64_t spared)
{
	struct odb_history *history = &pass->history;
	struct odb_piece *limit = history->pieces.items + history->pieces.count;
	uint64_t goal = history->bytes - MIN(history->bytes, bytes);
	uint64_t before = history->bytes;
	uint64_t shortest = odb_shedding_length(&pass->chores->retention);

	for (; history->pieces.count && limit > history->pieces.items; limit--) {
		uint64_t size = is_sound(limit - 1) ? limit[-1].bytes : 0;

		if (size > spared)
			break;
		spared -= size;
	}
	for (struct odb_piece *piece = history->pieces.items;
	     piece < limit && history->bytes > goal;) {
		struct target target = { MAX(piece->entry.length, shortest), true };
		struct odb_piece *end = piece + 1;
		bool is_slice = piece->entry.kind == ODB_ENTRY_SLICE;
		int err = 0;

		if (is_sound(piece) && (is_slice || (piece->entry.kind == ODB_ENTRY_ROLLUP &&
						     piece->bytes > TOO_SMALL_TO_SHED))) {
			if (is_slice)
				end = end_of_interval(piece, limit, target.length);
			err = roll_up_interval(pass, target, piece, end);
		}
		if (err)
			return err;
		piece = end;
	}
	return history->bytes < before;
}
