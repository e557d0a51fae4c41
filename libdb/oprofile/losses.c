#include "libdb/oprofile/losses.h"

#include <string.h>

#include "libdb/oprofile/listing.h"
#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/base/parse.h"

#define THROTTLED "stats/throttled/"

/* operf's, and then the kernel driver's. Lost callers are no lost samples. */
static const struct {
	const char *file;
	enum odb_stat stat;
} losses[] = {
	{ "lost_records_by_kernel", ODB_LOST_RING_FULL },
	{ "lost_samplefile", ODB_LOST_NO_TABLE },
	{ "lost_invalid_domain", ODB_LOST_BY_OPROFILE },
	{ "lost_invalid_hypervisor_addr", ODB_LOST_BY_OPROFILE },
	{ "lost_kernel", ODB_LOST_BY_OPROFILE },
	{ "lost_no_app_for_kernel_sample", ODB_LOST_BY_OPROFILE },
	{ "lost_no_app_for_user_sample", ODB_LOST_BY_OPROFILE },
	{ "lost_no_mapping", ODB_LOST_BY_OPROFILE },
	{ "event_lost_overflow", ODB_LOST_RING_FULL },
	{ "sample_lost_overflow", ODB_LOST_RING_FULL },
	{ "sample_invalid_eip", ODB_LOST_BY_OPROFILE },
	{ "sample_lost_no_mapping", ODB_LOST_BY_OPROFILE },
	{ "sample_lost_no_mm", ODB_LOST_BY_OPROFILE },
};

static uint64_t number_in(const struct odb_session *session, const char *path)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	char digits[24];
	uint64_t number = 0;

	if (op_read_file(session->dir_fd, path, sizeof(digits), &text) ||
	    sscanf(op_buffer_text(&text), "%23s", digits) != 1 ||
	    !op_parse_number(digits, UINT64_MAX >> 16, &number))
		op_warn(&session->warner, "skipping %s/%s: it holds no number", session->path,
			path);
	return number;
}

static void take_file(const struct odb_session *session, const char *path,
		      struct odb_samples *samples)
{
	const char *name = strrchr(path, '/') + 1;

	if (!strncmp(path, THROTTLED, strlen(THROTTLED))) {
		OP_FOR_EACH (counter, &samples->counters)
			counter->stats.of[ODB_THROTTLES] |= !strcmp(name, counter->event.name);
		return;
	}
	for (size_t i = 0; i < OP_COUNT_OF(losses); i++)
		if (!strcmp(name, losses[i].file))
			samples->counters.items[0].stats.of[losses[i].stat] +=
				number_in(session, path);
}

int odb_oprofile_count_losses(const struct odb_session *session, struct odb_samples *samples)
{
	OP_AUTO(odb_oprofile_listing_free) struct odb_oprofile_listing listing = { 0 };

	if (samples->counters.count && odb_oprofile_list(session, "stats", &listing))
		return -ENOMEM;
	OP_FOR_EACH (path, &listing.paths)
		take_file(session, *path, samples);
	OP_FOR_EACH (counter, &samples->counters) {
		uint64_t *of = counter->stats.of;

		OP_FOR_EACH (count, &counter->counts[ODB_STACKS])
			of[ODB_STORED] += count->samples;
		of[ODB_RECEIVED] = of[ODB_STORED] + odb_stats_lost(&counter->stats);
	}
	return 0;
}
