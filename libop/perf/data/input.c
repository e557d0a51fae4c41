#include "libop/perf/data/input.h"

#include <stdlib.h>
#include <sys/param.h>
#include <unistd.h>
#include <zstd.h>

#include "libop/perf/data/facts.h"

/* More than any record, and within the CPU's cache. */
enum { WINDOW = 256 << 10 };

void op_data_input_free(struct op_data_input *input)
{
	free(input->file.bytes);
	free(input->unpacked.bytes);
	ZSTD_freeDCtx(input->unpacker);
	op_buffer_free(&input->payload);
}

static size_t size_of(const struct op_data_window *window)
{
	return window->end - window->start;
}

static int make_room(struct op_data_window *window)
{
	if (!window->bytes && !(window->bytes = malloc(WINDOW)))
		return -ENOMEM;
	memmove(window->bytes, window->bytes + window->start, size_of(window));
	window->end -= window->start;
	window->start = 0;
	return 0;
}

/* Returns -ENODATA at the end. */
static int read_more(struct op_data_input *input)
{
	struct op_data_window *window = &input->file;
	ssize_t size;

	if (make_room(window))
		return -ENOMEM;
	do
		size = read(input->fd, window->bytes + window->end,
			    MIN(WINDOW - window->end, input->left));
	while (size < 0 && errno == EINTR);
	if (size <= 0)
		return size ? op_errno() : -ENODATA;
	window->end += (size_t)size;
	input->left -= (size_t)size;
	return 0;
}

/* The size of the window's first record, 0 if that is not all there, or -EBADMSG. */
static int first_size(const struct op_data_window *window)
{
	struct perf_event_header header;

	if (size_of(window) < sizeof(header))
		return 0;
	memcpy(&header, window->bytes + window->start, sizeof(header));
	if (header.size < sizeof(header))
		return -EBADMSG;
	return header.size <= size_of(window) ? header.size : 0;
}

static const struct perf_event_header *take(struct op_data_input *input,
					    struct op_data_window *window, size_t size)
{
	const void *record = window->bytes + window->start;

	window->start += size;
	return (uintptr_t)record % sizeof(uint64_t) ? memcpy(input->record, record, size) : record;
}

/* All compressed records are one stream, which may break anywhere. */
static int unpack_more(struct op_data_input *input)
{
	struct op_data_window *window = &input->unpacked;

	if (make_room(window) || (!input->unpacker && !(input->unpacker = ZSTD_createDCtx())))
		return -ENOMEM;

	ZSTD_inBuffer from = { input->packed.data, input->packed.size, 0 };
	ZSTD_outBuffer to = { window->bytes, WINDOW, window->end };

	if (ZSTD_isError(ZSTD_decompressStream(input->unpacker, &to, &from)))
		return -EBADMSG;
	window->end = to.pos;
	input->packed = (struct op_bytes){ input->packed.data + from.pos, from.size - from.pos };
	input->has_more_to_unpack = input->packed.size || to.pos == WINDOW;
	return 0;
}

static int start_unpacking(struct op_data_input *input, const struct perf_event_header *header)
{
	struct op_cursor body = op_cursor_over(header + 1, header->size - sizeof(*header));
	uint64_t size = header->type == OP_DATA_COMPRESSED2 ? op_cursor_u64(&body) : body.left;

	if (body.failed || size > body.left)
		return -EBADMSG;
	/* The header may be a copy, which the records within would overwrite. */
	input->packed =
		(struct op_bytes){ input->file.bytes + input->file.start - body.left, size };
	input->has_more_to_unpack = true;
	return 0;
}

/* Its size is outside that of its record. Memory is spent only as the bytes come. */
static int take_payload(struct op_data_input *input, uint64_t size, bool is_wanted)
{
	if (is_wanted && size > OP_DATA_LARGEST_PAYLOAD)
		return -EBADMSG;
	for (int err; size;) {
		if (!size_of(&input->file) && (err = read_more(input)))
			return err;

		size_t piece = MIN(size, size_of(&input->file));

		if (is_wanted)
			op_buffer_add(&input->payload, input->file.bytes + input->file.start,
				      piece);
		input->file.start += piece;
		input->position += piece;
		size -= piece;
	}
	return input->payload.failed ? -ENOMEM : 0;
}

/* Leaves *ret NULL for a compressed one. */
static int take_from_file(struct op_data_input *input, size_t size,
			  const struct perf_event_header **ret)
{
	const struct perf_event_header *header = take(input, &input->file, size);
	struct op_cursor body = op_cursor_over(header + 1, size - sizeof(*header));

	input->position += size;
	if (header->type == OP_DATA_COMPRESSED || header->type == OP_DATA_COMPRESSED2)
		return start_unpacking(input, header);
	*ret = header;
	if (header->type != OP_DATA_AUXTRACE && header->type != OP_DATA_TRACING_DATA)
		return 0;

	bool is_trace = header->type == OP_DATA_AUXTRACE;
	uint64_t payload_size = is_trace ? op_cursor_u64(&body) : op_cursor_u32(&body);

	*ret = memmove(input->record, header, size);
	return take_payload(input, payload_size,
			    is_trace ? input->wants_payloads
				     : payload_size <= OP_DATA_LARGEST_FORMATS);
}

int op_data_input_next(struct op_data_input *input, const struct perf_event_header **ret)
{
	int err = 0;

	input->payload.size = 0;
	for (*ret = NULL; !*ret && !err;) {
		int size = first_size(&input->unpacked);

		if (size > 0)
			*ret = take(input, &input->unpacked, (size_t)size);
		else if (size < 0 || input->has_more_to_unpack)
			err = size ? size : unpack_more(input);
		else if ((size = first_size(&input->file)))
			err = size < 0 ? size : take_from_file(input, (size_t)size, ret);
		else if ((err = read_more(input)) == -ENODATA && !size_of(&input->file) &&
			 !size_of(&input->unpacked))
			return 0;
	}
	return err;
}
