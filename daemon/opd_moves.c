#include "daemon/opd_moves.h"

#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/file.h"
#include "libop/perf/event_catalog.h"

#define FORMAT_FILE "events/cgroup/cgroup_attach_task/format"

enum { LARGEST_FORMAT = 16 << 10, TRACED_PATH_SIZE = 1024 };

/* The number after @before, which follows @name; 0 if there is none. */
static uint32_t number_after(const char *text, const char *name, const char *before)
{
	text = strstr(text, name);
	text = text ? strstr(text, before) : NULL;
	return text ? (uint32_t)strtoul(text + strlen(before), NULL, 10) : 0;
}

bool opd_moves_parse_format(const char *text, struct opd_move_format *format)
{
	struct opd_move_format found = {
		.id = number_after(text, "\nID:", ":"),
		.root_at = number_after(text, ":int dst_root;", "offset:"),
		.pid_at = number_after(text, ":int pid;", "offset:"),
		.path_at = number_after(text, ":__data_loc char[] dst_path;", "offset:"),
	};

	if (!found.id || !found.root_at || !found.pid_at || !found.path_at)
		return false;
	*format = found;
	return true;
}

bool opd_moves_probe(struct opd_move_format *format)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };

	/* A tracepoint's ids and paths take no notice of namespaces. */
	if (!op_is_in_first_namespace("pid") || !op_is_in_first_namespace("cgroup"))
		return false;

	OP_AUTO(op_closep) int fd = op_tracefs_open((struct op_event_site){ 0 });

	return fd >= 0 && !op_read_file(fd, FORMAT_FILE, LARGEST_FORMAT, &text) &&
	       opd_moves_parse_format(op_buffer_text(&text), format);
}

struct perf_event_attr opd_moves_attr(const struct opd_move_format *format,
				      const struct perf_event_attr *side)
{
	return (struct perf_event_attr){
		.size = side->size,
		.type = PERF_TYPE_TRACEPOINT,
		.config = format->id,
		.sample_period = 1,
		.sample_type = side->sample_type | PERF_SAMPLE_RAW,
		.read_format = side->read_format,
		.disabled = 1,
		.sample_id_all = 1,
		.use_clockid = 1,
		.clockid = side->clockid,
	};
}

static bool take_field(struct op_bytes raw, uint32_t at, uint32_t *value)
{
	if ((uint64_t)at + sizeof(*value) > raw.size)
		return false;
	memcpy(value, raw.data + at, sizeof(*value));
	return true;
}

bool opd_moves_decode(const struct opd_move_format *format, struct op_bytes raw,
		      struct opd_move *move)
{
	uint32_t location;

	if (!format->id || !take_field(raw, format->root_at, &move->root) ||
	    !take_field(raw, format->pid_at, &move->tid) ||
	    !take_field(raw, format->path_at, &location))
		return false;

	uint32_t start = location & 0xffff;
	uint32_t size = location >> 16;

	if (!size || start + size > raw.size || raw.data[start + size - 1])
		return false;
	move->path = size < TRACED_PATH_SIZE ? (const char *)raw.data + start : NULL;
	return true;
}
