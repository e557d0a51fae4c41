#include "utils/ocount/meters.h"

#include <sys/param.h>

int meters_add(struct meters *meters, const struct op_event *event, const meter_ids *ids,
	       unsigned flags, struct op_error *error)
{
	size_t before = meters->counters.count;
	int err = 0;

	OP_FOR_EACH (id, ids) {
		struct meter new = { .event = event, .id = *id };
		struct op_scope scope = { meters->are_cpus ? -1 : (int)*id,
					  meters->are_cpus ? (int)*id : -1, -1 };

		err = op_counter_open(&new.counter, event, scope, flags, error);
		if (!err && !op_array_push(&meters->counters, new))
			err = op_fail_memory(error);
		if (err)
			op_counter_close(&new.counter);
		/* A thread may just have ended, and a CPU may be of another kind. */
		if (err && err != (meters->are_cpus ? -ENODEV : -ESRCH))
			return err;
	}
	if (meters->counters.count > before)
		return 0;
	return meters->are_cpus
		       ? op_fail(error, -ENODEV, "none of these CPUs can count '%s'", event->name)
		       : err;
}

void meters_start(const struct meters *meters)
{
	OP_FOR_EACH (each, &meters->counters)
		op_counter_start(&each->counter);
}

void meter_row_add(struct meter_row *row, struct op_count count, bool is_cpu)
{
	/* Time on a kind of core that lacks the event is not time in which it went uncounted. */
	bool scales = (is_cpu || !row->event->is_partial) && count.running < count.enabled;
	uint64_t value = scales ? op_count_estimate(count) : count.value;

	row->count.value += MIN(value, UINT64_MAX - row->count.value);
	row->count.enabled += count.enabled;
	row->count.running += MIN(count.running, count.enabled);
	row->is_scaled |= scales;
}

int meters_read(struct meters *meters, bool keeps_apart, struct meter_reading *reading,
		struct op_error *error)
{
	struct meter_row *row = NULL;

	if (!op_array_reserve(&reading->rows, meters->counters.count))
		return op_fail_memory(error);
	OP_FOR_EACH (each, &meters->counters) {
		struct op_count now;
		int err = op_counter_read(&each->counter, &now);

		if (err)
			return op_fail_system(error, err, "cannot read '%s'", each->event->name);

		struct op_count change = { now.value - MIN(each->last.value, now.value),
					   now.enabled - MIN(each->last.enabled, now.enabled),
					   now.running - MIN(each->last.running, now.running) };

		each->last = now;
		if (!row || keeps_apart || row->event != each->event) {
			row = &reading->rows.items[reading->rows.count++];
			*row = (struct meter_row){ .event = each->event, .id = each->id };
		}
		meter_row_add(row, change, meters->are_cpus);
		reading->duration = MAX(reading->duration, change.enabled);
	}
	return 0;
}

void meters_free(struct meters *meters)
{
	OP_FOR_EACH (each, &meters->counters)
		op_counter_close(&each->counter);
	op_array_free(&meters->counters);
}
