#include "daemon/opd_findings.h"

#include <errno.h>
#include <string.h>
#include <xxhash.h>

/* While it waits, one MMAP2 record stands for all of a list, whose key is its id. */
struct list {
	size_t count;
	struct op_mmap items[];
};

void opd_findings_free(struct opd_findings *findings)
{
	size_t position = 0;

	for (struct list *list; (list = op_map_next(&findings->lists, &position));)
		free(list);
	op_map_free(&findings->lists);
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

int opd_findings_add_mappings(struct opd_findings *findings, struct op_record record,
			      const struct op_mmap *mmaps, size_t count)
{
	size_t size = count * sizeof(*mmaps);
	struct list *list;

	if (!count)
		return 0;
	for (record.id = XXH3_64bits(mmaps, size); (list = op_map_get(&findings->lists, record.id));
	     record.id++)
		if (list->count == count && !memcmp(list->items, mmaps, size))
			return opd_findings_add(findings, record);
	list = malloc(sizeof(*list) + size);
	if (!list || op_map_put(&findings->lists, record.id, list)) {
		free(list);
		return -ENOMEM;
	}
	list->count = count;
	memcpy(list->items, mmaps, size);
	return opd_findings_add(findings, record);
}

static void deliver_list(const struct opd_findings *findings, struct op_record record,
			 const struct op_sink *sink)
{
	const struct list *list = op_map_get(&findings->lists, record.id);

	record.id = 0;
	for (size_t i = 0; i < list->count; i++) {
		record.mmap = list->items[i];
		sink->record(sink->context, &record);
	}
}

uint64_t opd_findings_next_time(const struct opd_findings *findings)
{
	return findings->delivered < findings->records.count
		       ? findings->records.items[findings->delivered].time
		       : UINT64_MAX;
}

void opd_findings_preview(struct opd_findings *findings, const struct op_sink *sink)
{
	OP_FOR_EACH (record, &findings->records) {
		if (record->type == OP_RECORD_PROCESS && sink->preview &&
		    record->time >= findings->previewed_until) {
			sink->preview(sink->context, record);
			findings->previewed_until = record->time + 1;
		}
	}
}

static void preview_mappings(const struct opd_findings *findings, uint64_t time,
			     const struct op_sink *sink)
{
	for (size_t i = findings->delivered; i < findings->records.count; i++) {
		struct op_record record = findings->records.items[i];

		if (record.type != PERF_RECORD_MMAP2 || (record.misc & PERF_RECORD_MISC_MMAP_DATA))
			continue;
		record.type = OP_RECORD_STILL_MAPPED;
		record.time = time;
		deliver_list(findings, record, sink);
	}
}

void opd_findings_deliver_next(struct opd_findings *findings, const struct op_sink *sink)
{
	const struct op_record *next = &findings->records.items[findings->delivered++];

	if (next->type == PERF_RECORD_MMAP2)
		deliver_list(findings, *next, sink);
	else
		sink->record(sink->context, next);
	if (next->type == OP_RECORD_GAP && next->gap.has_scan)
		preview_mappings(findings, next->time, sink);
	if (findings->delivered == findings->records.count)
		opd_findings_free(findings);
}
