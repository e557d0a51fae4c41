#include "libop/perf/data/reader.h"

#include <inttypes.h>
#include <sys/mman.h>
#include <sys/param.h>
#include <sys/stat.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/perf/data/input.h"
#include "libop/perf/data/queue.h"

enum { DIRECTORY_FORMAT = 24, FEATURE_BITS = 256, LARGEST_SECTION = 256 << 20 };

struct section {
	uint64_t offset;
	uint64_t size;
};

/* A pipe has only the first two. */
struct file_header {
	char magic[8];
	uint64_t size;
	uint64_t attr_size;
	struct section attrs;
	struct section data;
	struct section event_types;
	uint8_t features[FEATURE_BITS / 8];
};

#define PIPE_HEADER_SIZE offsetof(struct file_header, attr_size)

struct op_data {
	struct op_warner warner;
	struct op_data_facts facts;
	/* Holds a file that came through a pipe; or -1. */
	int copy_fd;
	uint64_t file_size;
	struct section records;
	struct op_data_queue queue;
	/* perf empties each ring once in a round. So when one ends, all is in up to the last time
	 * that the one before had. */
	uint64_t last_time;
	uint64_t last_time_of_round;
	bool has_ended;
	struct op_data_input input;
};

void op_data_close(struct op_data *data)
{
	if (!data)
		return;
	op_data_facts_free(&data->facts);
	op_data_queue_free(&data->queue);
	op_data_input_free(&data->input);
	op_closep(&data->copy_fd);
	free(data);
}

static ssize_t read_fully(int fd, void *to, size_t size)
{
	size_t done = 0;

	for (ssize_t piece = 1; piece && done < size; done += (size_t)MAX(piece, 0))
		if ((piece = read(fd, (char *)to + done, size - done)) < 0 && errno != EINTR)
			return op_errno();
	return (ssize_t)done;
}

static int copy_pipe(struct op_data *data, const struct file_header *header)
{
	char block[64 << 10];

	data->copy_fd = memfd_create("perf.data", MFD_CLOEXEC);

	int err = data->copy_fd < 0 ? op_errno()
				    : op_write_all(data->copy_fd, header, PIPE_HEADER_SIZE);

	for (ssize_t size; !err && (size = read_fully(data->input.fd, block, sizeof(block)));)
		err = size < 0 ? (int)size : op_write_all(data->copy_fd, block, (size_t)size);
	data->input.fd = data->copy_fd;
	return err;
}

static bool is_in_file(const struct op_data *data, struct section section)
{
	return section.offset <= data->file_size &&
	       section.size <= data->file_size - section.offset;
}

static int read_section(const struct op_data *data, struct section section, struct op_buffer *ret)
{
	ret->size = 0;
	if (!is_in_file(data, section) || section.size > LARGEST_SECTION)
		return -EBADMSG;
	if (!op_buffer_extend(ret, section.size + 1))
		return -ENOMEM;
	ret->size = section.size;
	return pread(data->input.fd, ret->data, ret->size, (off_t)section.offset) ==
			       (ssize_t)ret->size
		       ? 0
		       : -EBADMSG;
}

static int read_events(struct op_data *data, const struct file_header *header)
{
	OP_AUTO(op_buffer_free) struct op_buffer all = { 0 };
	OP_AUTO(op_buffer_free) struct op_buffer ids = { 0 };
	/* Lists that overlap would be read again and again. */
	uint64_t budget = data->file_size;
	int err = header->attr_size > sizeof(struct section) &&
				  header->attr_size <= header->attrs.size
			  ? read_section(data, header->attrs, &all)
			  : -EBADMSG;

	for (struct op_cursor rest = op_cursor_over(all.data, all.size);
	     !err && rest.left >= header->attr_size;) {
		size_t size = header->attr_size - sizeof(struct section);
		struct op_cursor attr = op_cursor_over(op_cursor_take(&rest, 1, size), size);
		struct section list;

		op_cursor_copy(&rest, &list, sizeof(list));
		err = __builtin_sub_overflow(budget, list.size, &budget)
			      ? -EBADMSG
			      : read_section(data, list, &ids);
		if (!err)
			err = op_data_facts_add_event(&data->facts, attr,
						      op_cursor_over(ids.data, ids.size));
	}
	return err;
}

static bool has_feature(const struct file_header *header, unsigned number)
{
	return header->features[number / 8] >> number % 8 & 1;
}

/* Their table follows the records. */
static int read_features(struct op_data *data, const struct file_header *header)
{
	OP_AUTO(op_buffer_free) struct op_buffer content = { 0 };
	struct section entry = { header->data.offset + header->data.size, sizeof(entry) };
	int worst = 0;

	for (unsigned number = 0; number < FEATURE_BITS && worst != -ENOMEM; number++) {
		struct section section;

		if (!has_feature(header, number))
			continue;

		int err = read_section(data, entry, &content);

		entry.offset += sizeof(entry);
		if (!err && op_data_facts_want(number)) {
			memcpy(&section, content.data, sizeof(section));
			err = read_section(data, section, &content);
			if (!err)
				err = op_data_facts_add_feature(
					&data->facts, number,
					op_cursor_over(content.data, content.size));
		}
		worst = err ? err : worst;
	}
	return worst;
}

static int find_records(struct op_data *data, const struct file_header *header,
			struct op_error *error)
{
	data->records = header->data;
	if (header->data.offset > data->file_size)
		return op_fail(error, -EBADMSG, "it ends before its first record");
	if (!header->data.size || !is_in_file(data, header->data)) {
		op_warn(&data->warner, "%s, so it lacks its build ids and the names of its events",
			header->data.size ? "it is cut short" : "perf did not finish it");
		data->records.size = data->file_size - header->data.offset;
	} else if (read_features(data, header)) {
		op_warn(&data->warner,
			"the end of it is damaged or missing, so it may lack build ids "
			"and the names of its events");
	}
	data->input.left = data->records.size;
	return lseek(data->input.fd, (off_t)header->data.offset, SEEK_SET) < 0
		       ? op_fail_system(error, op_errno(), "cannot read it")
		       : 0;
}

static int open_file(struct op_data *data, struct file_header *header, struct op_error *error)
{
	struct stat status;
	int err = fstat(data->input.fd, &status) ? op_errno() : 0;

	if (!err && !S_ISREG(status.st_mode) && !(err = copy_pipe(data, header)))
		err = fstat(data->input.fd, &status) ? op_errno() : 0;
	if (err)
		return op_fail_system(error, err, "cannot read it");
	data->file_size = (uint64_t)status.st_size;

	/* The oldest have no features. */
	size_t size = MIN(header->size, sizeof(*header));

	if (size < offsetof(struct file_header, features) ||
	    pread(data->input.fd, header, size, 0) != (ssize_t)size)
		return op_fail(error, -EBADMSG, "its header is damaged or cut short");
	if (has_feature(header, DIRECTORY_FORMAT))
		return op_fail(
			error, -ENOTSUP,
			"it is part of a directory from perf record --threads; join the parts "
			"with perf inject");
	err = read_events(data, header);
	if (err)
		return err == -ENOMEM
			       ? op_fail_memory(error)
			       : op_fail(error, err, "its list of events is damaged or cut short");
	return find_records(data, header, error);
}

static int check_magic(const struct file_header *header, ssize_t size, struct op_error *error)
{
	if (size < 0)
		return op_fail_system(error, (int)size, "cannot read it");
	if (!size)
		return op_fail(error, -EBADMSG, "it is empty");
	if (!memcmp(header->magic, "2ELIFREP", sizeof(header->magic)))
		return op_fail(error, -ENOTSUP, "it is from a big-endian machine");
	if (!memcmp(header->magic, "PERFFILE", sizeof(header->magic)))
		return op_fail(error, -ENOTSUP, "it is from a perf before version 3.4");
	if (memcmp(header->magic, "PERFILE2", sizeof(header->magic)) != 0)
		return op_fail(error, -EBADMSG, "it is not a recording of perf's");
	return size == PIPE_HEADER_SIZE ? 0 : op_fail(error, -EBADMSG, "its header is cut short");
}

OP_DEFINE_CLEANUP(struct op_data, op_data_close)

int op_data_open(int fd, struct op_data_options options, struct op_data **ret,
		 struct op_error *error)
{
	OP_AUTO(op_data_closep) struct op_data *data = calloc(1, sizeof(*data));
	struct file_header header = { 0 };
	struct stat status;

	if (!data)
		return op_fail_memory(error);
	data->warner = options.warner;
	data->copy_fd = -1;
	data->input.fd = fd;
	data->input.left = UINT64_MAX;
	data->input.wants_payloads = options.wants_payloads;

	int err = check_magic(&header, read_fully(fd, &header, PIPE_HEADER_SIZE), error);

	if (!err && header.size != PIPE_HEADER_SIZE)
		err = open_file(data, &header, error);
	else if (!err && !fstat(fd, &status) && status.st_size > (off_t)PIPE_HEADER_SIZE)
		data->records = (struct section){ PIPE_HEADER_SIZE,
						  (uint64_t)status.st_size - PIPE_HEADER_SIZE };
	if (!err)
		*ret = OP_TAKE(data);
	return err;
}

const struct op_data_facts *op_data_facts(const struct op_data *data)
{
	return &data->facts;
}

struct op_data_progress op_data_progress(const struct op_data *data)
{
	return (struct op_data_progress){ data->input.position, data->records.size };
}

static int end_round(struct op_data *data)
{
	uint64_t until = data->last_time_of_round;

	data->last_time_of_round = data->last_time;
	return op_data_queue_release(&data->queue, until);
}

static int end_input(struct op_data *data, int cause)
{
	uint64_t offset = MAX(data->records.offset, PIPE_HEADER_SIZE) + data->input.position;

	if (cause == -ENODATA)
		op_warn(&data->warner, "it ends within a record, at byte %" PRIu64, offset);
	else if (cause == -EBADMSG)
		op_warn(&data->warner, "it is damaged at byte %" PRIu64 "; the rest is left out",
			offset);
	else if (cause)
		return cause;
	data->has_ended = true;
	return op_data_queue_release(&data->queue, UINT64_MAX);
}

static int take_own_record(struct op_data *data, const struct perf_event_header *header)
{
	const struct op_buffer *payload = &data->input.payload;

	if (header->type == OP_DATA_TRACING_DATA)
		return op_data_facts_add_formats(&data->facts,
						 op_cursor_over(payload->data, payload->size));

	int err = header->type == OP_DATA_FINISHED_ROUND
			  ? end_round(data)
			  : op_data_facts_add_record(&data->facts, header);

	if (err == -EBADMSG)
		op_warn(&data->warner, "one of its records of type %u is damaged", header->type);
	return err == -EBADMSG ? 0 : err;
}

static struct op_data_item item_of(const struct op_data *data,
				   const struct perf_event_header *header, int event)
{
	return (struct op_data_item){ header, event < 0 ? NULL : &data->facts.events.items[event],
				      .event_number = event };
}

/* Leaves ret->header NULL if the record has to wait. */
static int read_record(struct op_data *data, struct op_data_item *ret)
{
	const struct perf_event_header *header;
	int err = op_data_input_next(&data->input, &header);

	if (err || !header)
		return end_input(data, err);
	if (header->type >= OP_DATA_ATTR) {
		*ret = item_of(data, header, -1);
		ret->payload = (struct op_bytes){ (const uint8_t *)data->input.payload.data,
						  data->input.payload.size };
		return take_own_record(data, header);
	}

	struct op_data_item item = item_of(data, header, op_data_event_of(&data->facts, header));

	item.time = item.event ? op_record_time(&item.event->layout, header) : 0;
	item.time = item.time == UINT64_MAX ? 0 : item.time;
	/* Where only samples have times, the order of the file is all there is. */
	if (!item.time || !item.event->layout.sample_id_all) {
		*ret = item;
		return 0;
	}
	data->last_time = MAX(data->last_time, item.time);
	err = op_data_queue_add(&data->queue, header, item.time, (uint32_t)item.event_number);
	if (err || data->queue.bytes.size < OP_DATA_LARGEST_QUEUE)
		return err;
	return op_data_queue_release(&data->queue, UINT64_MAX);
}

int op_data_next(struct op_data *data, struct op_data_item *ret, struct op_error *error)
{
	for (*ret = (struct op_data_item){ 0 }; !ret->header;) {
		const struct perf_event_header *header;
		const struct op_data_queued *due = op_data_queue_take(&data->queue, &header);

		if (due) {
			*ret = item_of(data, header, (int)due->event);
			ret->time = due->time;
		} else if (data->has_ended) {
			break;
		} else {
			int err = read_record(data, ret);

			if (err)
				return op_fail_system(error, err, "cannot read it");
		}
	}
	return 0;
}
