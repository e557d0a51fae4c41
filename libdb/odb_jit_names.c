#include "libdb/odb_jit_names.h"

#include <string.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"

#define NO_FUNCTION ((struct odb_jit_function){ .name = "" })

enum { SIZE_CLASSES = 64 };

/* An entry in force. A move also gives one for the address that it left. */
struct claim {
	struct odb_jit_function function;
	uint64_t since;
	uint64_t until;
	/* Its entry's place in the log. */
	uint32_t number;
};

struct restart {
	uint64_t time;
	uint32_t number;
};

/* What a perf map or a jitdump file said. Claims are sorted by address within classes of size, so
 * those around an address are found without looking far back. */
struct account {
	OP_ARRAY(struct claim) classes[SIZE_CLASSES];
	OP_ARRAY(struct restart) restarts;
	/* All zeros if there is none. No entry that is yet to come starts before it. */
	struct odb_jit_entry last;
};

enum { DUMP, MAP, ACCOUNTS };

struct odb_jit_names {
	struct odb_jit_log log;
	struct odb_jit_names *parent;
	struct account accounts[ACCOUNTS];
};

void odb_jit_names_destroy(struct odb_jit_names *names)
{
	for (struct odb_jit_names *parent; names; names = parent) {
		parent = names->parent;
		for (struct account *account = names->accounts;
		     account < names->accounts + ACCOUNTS; account++) {
			for (size_t i = 0; i < SIZE_CLASSES; i++)
				op_array_free(&account->classes[i]);
			op_array_free(&account->restarts);
		}
		odb_jit_free(&names->log);
		free(names);
	}
}

/* The claims on any address of a range, one by one. */
struct walk {
	const struct account *account;
	struct odb_jit_range range;
	size_t class;
	/* Counts down in the class; SIZE_MAX before it has been searched. */
	size_t position;
};

static struct walk claims_in(const struct account *account, struct odb_jit_range range)
{
	return (struct walk){ account, range, 0, SIZE_MAX };
}

static struct walk claims_on(const struct account *account, uint64_t address)
{
	return claims_in(account, (struct odb_jit_range){ address, address });
}

static size_t first_after(const struct claim *claims, size_t count, uint64_t address)
{
	size_t low = 0;

	for (size_t high = count; low < high;) {
		size_t middle = low + (high - low) / 2;

		if (claims[middle].function.address <= address)
			low = middle + 1;
		else
			high = middle;
	}
	return low;
}

static struct claim *next_claim(struct walk *walk)
{
	for (; walk->class < SIZE_CLASSES; walk->class ++, walk->position = SIZE_MAX) {
		struct claim *claims = walk->account->classes[walk->class].items;

		if (walk->position == SIZE_MAX)
			walk->position =
				first_after(claims, walk->account->classes[walk->class].count,
					    walk->range.last);
		while (walk->position) {
			struct claim *claim = &claims[--walk->position];
			uint64_t distance = walk->range.first - claim->function.address;

			if (claim->function.address >= walk->range.first)
				return claim;
			if (distance >> walk->class > 1)
				break;
			if (distance < claim->function.size)
				return claim;
		}
	}
	return NULL;
}

static bool is_later(const struct claim *a, const struct claim *b)
{
	return a->until != b->until ? a->until > b->until : a->number > b->number;
}

/* The number of the first entry that is not void at @time. */
static uint32_t first_in_force(const struct account *account, uint64_t time)
{
	for (size_t i = account->restarts.count; i--;)
		if (account->restarts.items[i].time <= time)
			return account->restarts.items[i].number;
	return 0;
}

/* The latest claim on @address that is certain to hold at @time, of the entries before @end. */
static const struct claim *holder(const struct account *account, uint64_t address, uint64_t time,
				  uint32_t end)
{
	uint32_t first = first_in_force(account, time);
	struct walk walk = claims_on(account, address);
	const struct claim *latest = NULL;

	for (const struct claim *claim; (claim = next_claim(&walk));)
		if (claim->until <= time && claim->number >= first && claim->number < end &&
		    (!latest || is_later(claim, latest)))
			latest = claim;
	return latest;
}

static bool is_same_birth(struct odb_jit_birth a, struct odb_jit_birth b)
{
	return a.number == b.number && a.depth == b.depth;
}

/* Replace *ret by what the account has to say, if anything. An empty name says that there is none.
 */
static int consult(const struct account *account, uint64_t address, struct odb_jit_span span,
		   struct odb_jit_function *ret)
{
	const struct claim *held = holder(account, address, span.first, UINT32_MAX);
	struct odb_jit_function found = held ? held->function : *ret;
	struct walk walk = claims_on(account, address);
	bool has_spoken = held;

	for (const struct claim *claim; (claim = next_claim(&walk));) {
		if (claim->until <= span.first || claim->since > span.last ||
		    !*claim->function.name)
			continue;
		if (*found.name && strcmp(found.name, claim->function.name) != 0)
			return -ENOTUNIQ;
		if (!*found.name)
			found = claim->function;
		else if (!is_same_birth(found.birth, claim->function.birth))
			found.birth = (struct odb_jit_birth){ 0 };
		has_spoken = true;
	}
	*ret = found;
	return has_spoken && *found.name ? 0 : -ENOENT;
}

/* What was certain to be at @address when the process forked. */
static struct odb_jit_function inheritance(const struct odb_jit_names *child, uint64_t address)
{
	for (uint32_t depth = 1; child->parent; child = child->parent, depth++) {
		uint64_t time = child->log.header.origin;

		for (size_t i = 0; i < ACCOUNTS; i++) {
			const struct account *account = &child->parent->accounts[i];
			struct odb_jit_function function = NO_FUNCTION;

			if (!holder(account, address, time, UINT32_MAX))
				continue;
			if (consult(account, address, (struct odb_jit_span){ time, time },
				    &function))
				return NO_FUNCTION;
			function.birth.depth = function.birth.number ? depth : 0;
			return function;
		}
	}
	return NO_FUNCTION;
}

int odb_jit_names_find(const struct odb_jit_names *names, uint64_t address,
		       struct odb_jit_span span, struct odb_jit_function *ret)
{
	*ret = inheritance(names, address);
	/* A jitdump has exact times, so its word is the better. */
	for (size_t i = 0; i < ACCOUNTS; i++) {
		int err = consult(&names->accounts[i], address, span, ret);

		if (err != -ENOENT)
			return err;
	}
	return *ret->name ? 0 : -ENOENT;
}

struct odb_jit_span odb_jit_names_span(const struct odb_jit_names *names, uint32_t generation)
{
	const struct odb_jit_header *header = &names->log.header;

	if (!generation)
		return (struct odb_jit_span){ 0, header->timed_from - 1 };

	uint64_t first = header->origin + (generation - 1) * header->tick;

	return (struct odb_jit_span){ first, generation == ODB_LAST_GENERATION
						     ? UINT64_MAX
						     : first + header->tick - 1 };
}

static bool has_name_at(const struct odb_jit_names *names, uint64_t address,
			struct odb_jit_span span, const char *name)
{
	struct odb_jit_function found;

	return !odb_jit_names_find(names, address, span, &found) && !strcmp(found.name, name);
}

/* The answer can change only where a claim starts or ends. */
static bool has_name_throughout(const struct odb_jit_names *names, const struct account *account,
				struct odb_jit_range range, struct odb_jit_span span,
				const char *name)
{
	struct walk walk = claims_in(account, range);

	for (const struct claim *claim; (claim = next_claim(&walk));) {
		uint64_t start = claim->function.address;
		uint64_t end = start + claim->function.size;

		if ((start > range.first && !has_name_at(names, start, span, name)) ||
		    (end <= range.last && !has_name_at(names, end, span, name)))
			return false;
	}
	return true;
}

int odb_jit_names_find_range(const struct odb_jit_names *names, struct odb_jit_range range,
			     struct odb_jit_span span, struct odb_jit_function *ret)
{
	int err = odb_jit_names_find(names, range.first, span, ret);

	if (err || range.first == range.last)
		return err;
	for (const struct odb_jit_names *author = names; author; author = author->parent)
		for (size_t i = 0; i < ACCOUNTS; i++)
			if (!has_name_throughout(names, &author->accounts[i], range, span,
						 ret->name))
				return -ERANGE;
	return 0;
}

/* The first generation that starts at @time or later. */
static uint32_t generation_from(const struct odb_jit_header *header, uint64_t time)
{
	uint64_t ticks = time > header->origin ? (time - header->origin - 1) / header->tick + 1 : 0;

	return ticks < ODB_LAST_GENERATION ? (uint32_t)ticks + 1 : ODB_LAST_GENERATION;
}

/* Raise *start past @event, unless that comes after @span. */
static void pass_event(uint64_t event, struct odb_jit_span span, uint64_t *start)
{
	if (event <= span.last)
		*start = MAX(*start, event);
}

/* Since when, by the end of @span, nothing has happened in @range. Lines that are yet to come are
 * dated from the last entry or from about now, so they treat all ticks since then alike. */
static uint64_t quiet_since(const struct odb_jit_names *names, struct odb_jit_range range,
			    struct odb_jit_span span)
{
	uint64_t start = 0;

	for (const struct account *account = names->accounts; account < names->accounts + ACCOUNTS;
	     account++) {
		struct walk walk = claims_in(account, range);

		for (const struct claim *claim; (claim = next_claim(&walk));) {
			pass_event(claim->since, span, &start);
			pass_event(claim->until, span, &start);
		}
		OP_FOR_EACH (restart, &account->restarts)
			pass_event(restart->time, span, &start);
		pass_event(account->last.since, span, &start);
		pass_event(account->last.until, span, &start);
	}
	return start;
}

/* Whether no entry that is yet to come can speak of @span. */
static bool is_final(const struct odb_jit_names *names, struct odb_jit_span span)
{
	for (size_t i = 0; i < ACCOUNTS; i++)
		if (names->accounts[i].last.until && names->accounts[i].last.since <= span.last)
			return false;
	return true;
}

/* Another load of the same name may have other lines. */
static bool has_name_in(const struct odb_jit_names *names, struct odb_jit_range range,
			uint32_t generation, const struct odb_jit_function *function)
{
	struct odb_jit_function found;

	return !odb_jit_names_find_range(names, range, odb_jit_names_span(names, generation),
					 &found) &&
	       !strcmp(found.name, function->name) && is_same_birth(found.birth, function->birth);
}

/* The first generation from @least to @best in which @range has @function. A name comes with the
 * tick in which a claim may start, or else with the first after that has surely happened. */
static uint32_t first_with_name(const struct odb_jit_names *names, struct odb_jit_range range,
				const struct odb_jit_function *function, uint32_t least,
				uint32_t best)
{
	const struct odb_jit_header *header = &names->log.header;

	for (size_t i = 0; i < ACCOUNTS; i++) {
		struct walk walk = claims_on(&names->accounts[i], range.first);

		for (const struct claim *claim; (claim = next_claim(&walk));) {
			uint32_t sooner =
				MAX((uint32_t)odb_jit_generation(header, claim->since), least);
			uint32_t later = MAX(generation_from(header, claim->until), least);

			if (sooner < best && has_name_in(names, range, sooner, function))
				best = sooner;
			else if (later < best && has_name_in(names, range, later, function))
				best = later;
		}
	}
	return best;
}

/* Whether entries are still to come that have times of their own, which may be any up to @span's:
 * records in the writer's buffer, or what there was no room for. */
static bool awaits_dated_entries(const struct odb_jit_names *names, struct odb_jit_span span)
{
	const uint32_t flags[ACCOUNTS] = {
		[DUMP] = ODB_JIT_PAUSES | ODB_JIT_IS_BEHIND, [MAP] = ODB_JIT_PAUSES
	};

	for (size_t i = 0; i < ACCOUNTS; i++)
		if ((names->accounts[i].last.flags & flags[i]) &&
		    names->accounts[i].last.since <= span.last)
			return true;
	return false;
}

uint32_t odb_jit_names_settle(const struct odb_jit_names *names, struct odb_jit_range range,
			      uint32_t generation, uint64_t earliest)
{
	struct odb_jit_span span = odb_jit_names_span(names, generation);
	struct odb_jit_function function;

	if (!generation || !names->log.header.tick || awaits_dated_entries(names, span))
		return generation;

	uint32_t least = generation_from(&names->log.header, earliest);
	uint32_t quiet = generation_from(&names->log.header, quiet_since(names, range, span));
	uint32_t best = MIN(generation, MAX(quiet, least));

	return is_final(names, span) && !odb_jit_names_find_range(names, range, span, &function)
		       ? first_with_name(names, range, &function, least, best)
		       : best;
}

static struct account *account_of(struct odb_jit_names *names, const struct odb_jit_entry *entry)
{
	return &names->accounts[entry->flags & ODB_JIT_FROM_DUMP ? DUMP : MAP];
}

static int add_claims(struct odb_jit_names *names, uint32_t number)
{
	const struct odb_jit_entry *entry = &names->log.entries.items[number];
	struct account *account = account_of(names, entry);
	struct claim claim = { { names->log.names.data + entry->name, entry->address,
				 .size = entry->size },
			       entry->since,
			       entry->until,
			       number };

	if ((entry->flags & ODB_JIT_FROM_DUMP) && !entry->moved_from)
		claim.function.birth.number = number + 1;
	account->last = *entry;
	if ((entry->flags & ODB_JIT_STARTS_OVER) &&
	    !op_array_push(&account->restarts, (struct restart){ entry->until, number }))
		return -ENOMEM;
	if (!entry->size)
		return 0;

	int class = SIZE_CLASSES - 1 - __builtin_clzll(entry->size);

	if (!op_array_push(&account->classes[class], claim))
		return -ENOMEM;
	/* Where the two places overlap, the function stays. */
	uint64_t distance =
		MAX(entry->address, entry->moved_from) - MIN(entry->address, entry->moved_from);

	claim.function = (struct odb_jit_function){ "", entry->moved_from, .size = entry->size };
	return !entry->moved_from || distance < entry->size ||
			       op_array_push(&account->classes[class], claim)
		       ? 0
		       : -ENOMEM;
}

static void follow_move(struct odb_jit_names *names, uint32_t number)
{
	const struct odb_jit_entry *move = &names->log.entries.items[number];
	const struct account *account = account_of(names, move);
	const struct claim *before = holder(account, move->moved_from, move->until, number);
	struct walk walk = claims_on(account, move->address);

	for (struct claim *claim; before && (claim = next_claim(&walk));) {
		if (claim->number != number)
			continue;
		claim->function.name = before->function.name;
		if (before->function.address == move->moved_from)
			claim->function.birth = before->function.birth;
	}
}

static int by_address(const void *a, const void *b)
{
	return OP_COMPARE(((const struct claim *)a)->function.address,
			  ((const struct claim *)b)->function.address);
}

OP_DEFINE_CLEANUP(struct odb_jit_names, odb_jit_names_destroy)

int odb_jit_names_create(struct odb_jit_log *log, struct odb_jit_names *parent,
			 struct odb_jit_names **ret)
{
	OP_AUTO(odb_jit_names_destroyp) struct odb_jit_names *names = calloc(1, sizeof(*names));

	if (!names) {
		odb_jit_free(log);
		odb_jit_names_destroy(parent);
		return -ENOMEM;
	}
	names->log = *log;
	names->parent = parent;
	*log = (struct odb_jit_log){ 0 };
	for (uint32_t i = 0; i < names->log.entries.count; i++)
		if (add_claims(names, i))
			return -ENOMEM;
	for (struct account *account = names->accounts; account < names->accounts + ACCOUNTS;
	     account++)
		if ((account->last.flags & ODB_JIT_PAUSES) &&
		    !op_array_push(&account->restarts,
				   (struct restart){ account->last.until,
						     (uint32_t)names->log.entries.count }))
			return -ENOMEM;
	for (size_t i = 0; i < (size_t)ACCOUNTS * SIZE_CLASSES; i++)
		op_array_sort(&names->accounts[i / SIZE_CLASSES].classes[i % SIZE_CLASSES],
			      by_address);
	for (uint32_t i = 0; i < names->log.entries.count; i++)
		if (names->log.entries.items[i].moved_from)
			follow_move(names, i);
	op_array_free(&names->log.entries);
	*ret = OP_TAKE(names);
	return 0;
}

static int load_one(int images_fd, struct op_id id, struct odb_jit_names **ret,
		    struct op_error *error)
{
	OP_AUTO(odb_jit_free) struct odb_jit_log log = { 0 };
	int err = odb_jit_load_entries(images_fd, id, &log, error);

	return err ? err : odb_jit_names_create(&log, NULL, ret);
}

int odb_jit_names_load(int images_fd, struct op_id id, struct odb_jit_names **ret,
		       struct op_error *error)
{
	struct op_error ignored;
	int err = load_one(images_fd, id, ret, error);
	struct odb_jit_names *child = err ? NULL : *ret;

	for (int depth = 0;
	     child && op_id_is_set(child->log.header.parent) && depth < ODB_JIT_MOST_ANCESTORS;
	     depth++) {
		load_one(images_fd, child->log.header.parent, &child->parent, &ignored);
		child = child->parent;
	}
	return err;
}

int odb_jit_names_load_excerpt(int images_fd, struct op_id id, struct odb_jit_excerpt *excerpt,
			       struct odb_jit_names **ret)
{
	OP_AUTO(odb_jit_names_destroyp) struct odb_jit_names *names = NULL;
	struct odb_jit_names **next = &names;
	struct odb_jit_excerpt part = *excerpt;
	struct op_error ignored;

	for (int depth = 0; op_id_is_set(id) && depth <= ODB_JIT_MOST_ANCESTORS; depth++) {
		OP_AUTO(odb_jit_free) struct odb_jit_log log = { 0 };
		int err = odb_jit_load_excerpt(images_fd, id, &part, &log, &ignored);

		if (err == -ENOENT && depth)
			break;
		if (!err && depth && part.time >= part.valid_until)
			err = -EFBIG;
		if (!depth)
			*excerpt = part;
		id = log.header.parent;
		part.time = log.header.origin;
		part.most_entries -= log.entries.count;
		if (err || (err = odb_jit_names_create(&log, NULL, next)))
			return err;
		next = &(*next)->parent;
	}
	*ret = OP_TAKE(names);
	return 0;
}

size_t odb_jit_names_size(const struct odb_jit_names *names)
{
	size_t size = 0;

	for (; names; names = names->parent) {
		size += sizeof(*names) + names->log.names.size;
		for (size_t i = 0; i < (size_t)ACCOUNTS * SIZE_CLASSES; i++)
			size += names->accounts[i / SIZE_CLASSES].classes[i % SIZE_CLASSES].count *
				sizeof(struct claim);
	}
	return size;
}
