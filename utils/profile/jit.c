#include "utils/profile/jit.h"

#include <string.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"

#define NO_FUNCTION ((struct jit_function){ .name = "" })

enum { MOST_ANCESTORS = 16, SIZE_CLASSES = 64 };

/* An entry in force. A move also gives one for the address that it left. */
struct claim {
	struct jit_function function;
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
};

enum { DUMP, MAP, ACCOUNTS };

struct jit_names {
	struct odb_jit_log log;
	struct jit_names *parent;
	struct account accounts[ACCOUNTS];
};

void jit_names_destroy(struct jit_names *names)
{
	for (struct jit_names *parent; names; names = parent) {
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

/* The claims on one address, one by one. */
struct walk {
	const struct account *account;
	uint64_t address;
	size_t class;
	/* Counts down in the class; SIZE_MAX before it has been searched. */
	size_t position;
};

static struct walk claims_on(const struct account *account, uint64_t address)
{
	return (struct walk){ account, address, 0, SIZE_MAX };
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
			walk->position = first_after(
				claims, walk->account->classes[walk->class].count, walk->address);
		while (walk->position) {
			struct claim *claim = &claims[--walk->position];
			uint64_t distance = walk->address - claim->function.address;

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

/* Replace *ret by what the account has to say, if anything. An empty name says that there is none.
 */
static int consult(const struct account *account, uint64_t address, struct jit_span span,
		   struct jit_function *ret)
{
	const struct claim *held = holder(account, address, span.first, UINT32_MAX);
	struct jit_function found = held ? held->function : *ret;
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
		has_spoken = true;
	}
	*ret = found;
	return has_spoken && *found.name ? 0 : -ENOENT;
}

/* What was certain to be at @address when the process forked. */
static struct jit_function inheritance(const struct jit_names *child, uint64_t address)
{
	for (; child->parent; child = child->parent) {
		uint64_t time = child->log.header.origin;

		for (size_t i = 0; i < ACCOUNTS; i++) {
			const struct account *account = &child->parent->accounts[i];
			struct jit_function function = NO_FUNCTION;

			if (holder(account, address, time, UINT32_MAX))
				return consult(account, address, (struct jit_span){ time, time },
					       &function)
					       ? NO_FUNCTION
					       : function;
		}
	}
	return NO_FUNCTION;
}

int jit_names_find(const struct jit_names *names, uint64_t address, struct jit_span span,
		   struct jit_function *ret)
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

struct jit_span jit_names_span(const struct jit_names *names, uint32_t generation)
{
	const struct odb_jit_header *header = &names->log.header;

	if (!generation)
		return (struct jit_span){ 0, header->timed_from - 1 };

	uint64_t first = header->origin + (generation - 1) * header->tick;

	return (struct jit_span){ first, generation == ODB_LAST_GENERATION
						 ? UINT64_MAX
						 : first + header->tick - 1 };
}

static struct account *account_of(struct jit_names *names, const struct odb_jit_entry *entry)
{
	return &names->accounts[entry->flags & ODB_JIT_FROM_DUMP ? DUMP : MAP];
}

static int add_claims(struct jit_names *names, uint32_t number)
{
	const struct odb_jit_entry *entry = &names->log.entries.items[number];
	struct account *account = account_of(names, entry);
	struct claim claim = { { names->log.names.data + entry->name, entry->address, entry->size },
			       entry->since,
			       entry->until,
			       number };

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

	claim.function = (struct jit_function){ "", entry->moved_from, entry->size };
	return !entry->moved_from || distance < entry->size ||
			       op_array_push(&account->classes[class], claim)
		       ? 0
		       : -ENOMEM;
}

static void follow_move(struct jit_names *names, uint32_t number)
{
	const struct odb_jit_entry *move = &names->log.entries.items[number];
	const struct account *account = account_of(names, move);
	const struct claim *before = holder(account, move->moved_from, move->until, number);
	struct walk walk = claims_on(account, move->address);

	for (struct claim *claim; before && (claim = next_claim(&walk));)
		if (claim->number == number)
			claim->function.name = before->function.name;
}

static int by_address(const void *a, const void *b)
{
	return OP_COMPARE(((const struct claim *)a)->function.address,
			  ((const struct claim *)b)->function.address);
}

OP_DEFINE_CLEANUP(struct jit_names, jit_names_destroy)

int jit_names_create(struct odb_jit_log *log, struct jit_names *parent, struct jit_names **ret)
{
	OP_AUTO(jit_names_destroyp) struct jit_names *names = calloc(1, sizeof(*names));

	if (!names) {
		odb_jit_free(log);
		jit_names_destroy(parent);
		return -ENOMEM;
	}
	names->log = *log;
	names->parent = parent;
	*log = (struct odb_jit_log){ 0 };
	for (uint32_t i = 0; i < names->log.entries.count; i++)
		if (add_claims(names, i))
			return -ENOMEM;
	for (size_t i = 0; i < (size_t)ACCOUNTS * SIZE_CLASSES; i++)
		op_array_sort(&names->accounts[i / SIZE_CLASSES].classes[i % SIZE_CLASSES],
			      by_address);
	for (uint32_t i = 0; i < names->log.entries.count; i++)
		if (names->log.entries.items[i].moved_from)
			follow_move(names, i);
	*ret = OP_TAKE(names);
	return 0;
}

static int load_one(int images_fd, struct op_id id, struct jit_names **ret, struct op_error *error)
{
	OP_AUTO(odb_jit_free) struct odb_jit_log log = { 0 };
	int err = odb_jit_load(images_fd, id, &log, error);

	return err ? err : jit_names_create(&log, NULL, ret);
}

int jit_names_load(int images_fd, struct op_id id, struct jit_names **ret, struct op_error *error)
{
	struct op_error ignored;
	int err = load_one(images_fd, id, ret, error);
	struct jit_names *child = err ? NULL : *ret;

	for (int depth = 0;
	     child && op_id_is_set(child->log.header.parent) && depth < MOST_ANCESTORS; depth++) {
		load_one(images_fd, child->log.header.parent, &child->parent, &ignored);
		child = child->parent;
	}
	return err;
}
