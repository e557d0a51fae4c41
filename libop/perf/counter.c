#include "libop/perf/counter.h"

#include <sys/ioctl.h>
#include <sys/param.h>
#include <unistd.h>

uint64_t op_count_estimate(struct op_count count)
{
	if (!count.running || count.running >= count.enabled)
		return count.value;

	long double estimate = (long double)count.value * count.enabled / count.running + 0.5L;

	return estimate < 0x1p64L ? (uint64_t)estimate : UINT64_MAX;
}

double op_count_percent(struct op_count count)
{
	return count.running < count.enabled ? 100.0 * (double)count.running / (double)count.enabled
					     : 100;
}

void op_count_join(struct op_count *sum, struct op_count part)
{
	sum->value += part.value;
	sum->running += part.running;
	sum->enabled = MAX(sum->enabled, part.enabled);
}

int op_counter_open(struct op_counter *counter, const struct op_event *event, struct op_scope scope,
		    unsigned flags, struct op_error *error)
{
	bool is_task = scope.cpu < 0;
	struct perf_event_attr attr;
	int err = op_event_counting_attr(event, &attr, error);

	if (err)
		return err;
	if (is_task && event->is_uncore)
		return op_fail(error, -EINVAL,
			       "'%s' belongs to no task; count it with --system-wide", event->name);
	attr.inherit = (flags & OP_COUNT_CHILDREN) != 0;
	attr.enable_on_exec = (flags & OP_COUNT_FROM_EXEC) != 0;
	/* A task can run on any kind of core. */
	do {
		int fd = is_task ? op_event_open_part(event, counter->fd_count, &attr, scope)
				 : op_event_open_on_cpu(event, &attr, scope);

		if (fd < 0)
			return op_event_explain(fd, event->name, &attr, scope, error);
		counter->fds[counter->fd_count++] = fd;
	} while (is_task && counter->fd_count < event->part_count);
	return 0;
}

void op_counter_start(const struct op_counter *counter)
{
	for (uint32_t i = 0; i < counter->fd_count; i++)
		ioctl(counter->fds[i], PERF_EVENT_IOC_ENABLE, 0);
}

int op_counter_read(const struct op_counter *counter, struct op_count *ret)
{
	struct op_count sum = { 0 };

	for (uint32_t i = 0; i < counter->fd_count; i++) {
		struct op_count part;
		ssize_t size = read(counter->fds[i], &part, sizeof(part));

		if (size != sizeof(part))
			return size < 0 ? op_errno() : -EIO;
		op_count_join(&sum, part);
	}
	*ret = sum;
	return 0;
}

void op_counter_close(struct op_counter *counter)
{
	while (counter->fd_count)
		close(counter->fds[--counter->fd_count]);
}
