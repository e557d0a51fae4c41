#include "daemon/opd_findings.h"

#include <errno.h>

void opd_findings_free(struct opd_findings *findings)
{
	op_array_free(&findings->records);
	op_pool_free(&findings->strings);
	findings->delivered = 0;
}

int opd_findings_add(struct opd_findings *findings, struct op_record record)
{
	if (!op_array_reserve(&findings->records, 1))
		return -ENOMEM;

	struct op_record *records = findings->records.items;
	size_t at = findings->records.count++;

	for (; at > findings->delivered && records[at - 1].time > record.time; at--)
		records[at] = records[at - 1];
	records[at] = record;
	records[at].counter = OP_NO_COUNTER;
	return 0;
}

uint64_t opd_findings_next_time(const struct opd_findings *findings)
{
	return findings->delivered < findings->records.count
		       ? findings->records.items[findings->delivered].time
		       : UINT64_MAX;
}

void opd_findings_deliver_next(struct opd_findings *findings, const struct op_sink *sink)
{
	sink->record(sink->context, &findings->records.items[findings->delivered++]);
	if (findings->delivered == findings->records.count)
		opd_findings_free(findings);
}
