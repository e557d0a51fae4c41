/* A record of the histogram has 16 bits for every bin of a range. gprof takes any number of ranges
 * that do not overlap, and adds up the records of the very same range. So long gaps are left out,
 * and a bin that overflows is a range of its own, which is written as often as it takes. */
#include "utils/opgprof/gmon.h"

#include <errno.h>
#include <string.h>
#include <sys/gmon_out.h>
#include <sys/param.h>

#include "libop/base/cleanup.h"

enum {
	/* In bytes. */
	SHORTEST_GAP = 1024,
	/* gprof goes through its symbols for each range. */
	MOST_GAPS = 4096,
	UNIT_SIZE = sizeof(((struct gmon_hist_hdr *)NULL)->dimen),
};

/* Keeps the number of bins in a range within an int. */
#define LONGEST_RANGE (UINT64_C(1) << 30)

void gmon_free(struct gmon *gmon)
{
	op_array_free(&gmon->bins);
	op_array_free(&gmon->arcs);
}

static void put_number(const struct gmon *gmon, uint64_t number, size_t size, FILE *out)
{
	for (size_t i = 0; i < size; i++)
		putc((uint8_t)(number >> 8 * (gmon->machine.is_big_endian ? size - 1 - i : i)),
		     out);
}

static void put_address(const struct gmon *gmon, uint64_t address, FILE *out)
{
	put_number(gmon, address, gmon->machine.is_64_bit ? 8 : 4, out);
}

static void put_zeros(uint64_t size, FILE *out)
{
	static const char zeros[512];

	for (; size; size -= MIN(size, sizeof(zeros)))
		fwrite(zeros, 1, MIN(size, sizeof(zeros)), out);
}

static void put_record(const struct gmon *gmon, const struct gmon_bin *bins, size_t count,
		       FILE *out)
{
	uint64_t next = bins[0].address;
	uint64_t end = bins[count - 1].address + GMON_BIN_SIZE;

	putc(GMON_TAG_TIME_HIST, out);
	put_address(gmon, next, out);
	put_address(gmon, end, out);
	put_number(gmon, (end - next) / GMON_BIN_SIZE, 4, out);
	/* A count is one unit, which is abbreviated as 1. */
	put_number(gmon, 1, 4, out);
	fwrite(gmon->unit, 1, UNIT_SIZE, out);
	putc('1', out);
	for (size_t i = 0; i < count; i++) {
		put_zeros((bins[i].address - next) / GMON_BIN_SIZE * sizeof(uint16_t), out);
		put_number(gmon, bins[i].count, sizeof(uint16_t), out);
		next = bins[i].address + GMON_BIN_SIZE;
	}
}

static void put_overflowing(const struct gmon *gmon, struct gmon_bin bin, FILE *out)
{
	for (uint32_t left = bin.count; left; left -= bin.count) {
		bin.count = MIN(left, UINT16_MAX);
		put_record(gmon, &bin, 1, out);
	}
}

static int by_descending(const void *a, const void *b)
{
	return OP_COMPARE(*(const uint64_t *)b, *(const uint64_t *)a);
}

/* Puts in *ret how far apart two bins of one range may be. */
static int find_widest_step(const struct gmon *gmon, uint64_t *ret)
{
	const struct gmon_bin *bins = gmon->bins.items;
	size_t count = gmon->bins.count - 1;
	OP_AUTO(op_freep) uint64_t *steps = calloc(count + 1, sizeof(*steps));

	if (!steps)
		return -ENOMEM;
	for (size_t i = 0; i < count; i++)
		steps[i] = bins[i + 1].address - bins[i].address;
	qsort(steps, count, sizeof(*steps), by_descending);
	*ret = MAX(count > MOST_GAPS ? steps[MOST_GAPS] : 0, SHORTEST_GAP);
	return 0;
}

static int put_histogram(const struct gmon *gmon, FILE *out)
{
	const struct gmon_bin *end = gmon->bins.items + gmon->bins.count;
	uint64_t widest;

	if (find_widest_step(gmon, &widest))
		return -ENOMEM;
	for (const struct gmon_bin *first = gmon->bins.items, *next; first < end; first = next) {
		next = first + 1;
		if (first->count > UINT16_MAX) {
			put_overflowing(gmon, *first, out);
			continue;
		}
		while (next < end && next->count <= UINT16_MAX &&
		       next->address - next[-1].address <= widest &&
		       next->address - first->address < LONGEST_RANGE)
			next++;
		put_record(gmon, first, (size_t)(next - first), out);
	}
	return 0;
}

int gmon_write(const struct gmon *gmon, FILE *out)
{
	fputs(GMON_MAGIC, out);
	put_number(gmon, GMON_VERSION, 4, out);
	put_zeros(sizeof(((struct gmon_hdr *)NULL)->spare), out);
	if (put_histogram(gmon, out))
		return -ENOMEM;
	OP_FOR_EACH (arc, &gmon->arcs) {
		putc(GMON_TAG_CG_ARC, out);
		put_address(gmon, arc->from, out);
		put_address(gmon, arc->to, out);
		put_number(gmon, arc->count, 4, out);
	}
	return 0;
}
