#include "libop/control/retired.h"

#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/parse.h"
#include "libop/control/options.h"
#include "libop/perf/event.h"

#define NO_EFFECT "no effect; "
#define RINGS NO_EFFECT "samples wait in the kernel's rings, whose size is --ring-size"
#define HYPERVISOR NO_EFFECT "only this domain is sampled, and not the hypervisor"
#define S390 NO_EFFECT "the kernel sizes the buffers of s390's sampler"
#define HEX_DIGITS "0123456789abcdefABCDEF"

enum form { ANYTHING, NUMBER, RANGE, REFUSED };

static const struct retired {
	/* The option, or NULL if there is only a key. */
	const char *name;
	/* Not for opcontrol. */
	char letter;
	unsigned owners;
	const char *argument;
	enum form form;
	/* In daemonrc, or NULL. */
	const char *key;
	const char *instead;
} table[] = {
	{ "buffer-size", 0, OP_OF_OPCONTROL, "N", NUMBER, "buf-size", RINGS },
	{ "cpu-buffer-size", 0, OP_OF_OPCONTROL, "N", NUMBER, "cpu-buf-size", RINGS },
	{ "buffer-watershed", 0, OP_OF_OPCONTROL, "N", NUMBER, "buf-watershed",
	  NO_EFFECT "the daemon wakes when a ring is a quarter full" },
	{ "note-table-size", 0, OP_OF_OPCONTROL, "N", NUMBER, "note-size", RINGS },
	{ "kernel-range", 'r', OP_OF_OPCONTROL | OP_OF_OPROFILED, "START,END", RANGE,
	  "kernel-range", NO_EFFECT "the running kernel is asked where its code is" },
	{ "xen", 0, OP_OF_OPCONTROL, "FILE", ANYTHING, "xenimage", HYPERVISOR },
	{ "xen-image", 0, OP_OF_OPROFILED, "FILE", ANYTHING, NULL, HYPERVISOR },
	{ "xen-range", 0, OP_OF_OPCONTROL | OP_OF_OPROFILED, "START,END", RANGE, "xen-range",
	  HYPERVISOR },
	{ "active-domains", 0, OP_OF_OPCONTROL, "LIST", REFUSED, "active-domains",
	  "other Xen domains cannot be sampled from this one; run a daemon in each" },
	{ "s390hwsampbufsize", 0, OP_OF_OPCONTROL, "N", NUMBER, "s390-hw-sampler-bufsize", S390 },
	{ .key = "s390-hw-sampler", .instead = S390 },
	{ "ext-feature", 'x', OP_OF_OPROFILED, "ibs:ARGS", REFUSED, NULL,
	  "there are no extended features; " OP_IBS_ADVICE },
	{ "lazy-conversion", 'l', OP_OF_OPERF, NULL, ANYTHING, NULL,
	  NO_EFFECT "samples are stored as they come, so that no stack bytes reach the disk" },
};

_Static_assert(OP_COUNT_OF(table) < OP_RETIRED_OPTIONS, "the popt table has room for its end");

void op_retired_options(struct poptOption options[OP_RETIRED_OPTIONS], enum op_retired_owner owner)
{
	for (const struct retired *row = table; row < table + OP_COUNT_OF(table); row++)
		if (row->owners & owner)
			*options++ = (struct poptOption){
				.longName = row->name,
				.shortName = (char)(owner == OP_OF_OPCONTROL ? 0 : row->letter),
				.argInfo = row->argument ? POPT_ARG_STRING : POPT_ARG_NONE,
				.val = OP_OPTION_RETIRED + (int)(row - table),
				.descrip = row->form == REFUSED ? "refused" : "no effect",
				.argDescrip = row->argument,
			};
	*options = (struct poptOption)POPT_TABLEEND;
}

/* What follows the address that @text starts with, or NULL. */
static const char *after_address(const char *text)
{
	text += strncmp(text, "0x", 2) ? 0 : 2;

	size_t digits = strspn(text, HEX_DIGITS);

	return digits ? text + digits : NULL;
}

static bool is_range(const char *text)
{
	const char *comma = after_address(text);
	const char *end = comma && *comma == ',' ? after_address(comma + 1) : NULL;

	return end && !*end;
}

int op_retired_take(int option, const char *argument, struct op_warner warner,
		    struct op_error *error)
{
	size_t index = (size_t)(option - OP_OPTION_RETIRED);
	uint64_t number;

	if (index >= OP_COUNT_OF(table))
		return 0;

	const struct retired *row = &table[index];

	if (row->form == REFUSED)
		return op_fail(error, -EINVAL, "--%s: %s", row->name, row->instead);
	if (row->form == NUMBER && !op_parse_number(argument, UINT64_MAX, &number))
		return op_fail(error, -EINVAL, "--%s: '%s' is not a number", row->name, argument);
	if (row->form == RANGE && !is_range(argument))
		return op_fail(error, -EINVAL, "--%s: '%s' is not START,END in hexadecimal",
			       row->name, argument);
	op_warn(&warner, "--%s: %s", row->name, row->instead);
	return 1;
}

const char *op_retired_key(const char *name)
{
	for (size_t i = 0; i < OP_COUNT_OF(table); i++)
		if (table[i].key && !strcmp(name, table[i].key))
			return table[i].instead;
	return NULL;
}
