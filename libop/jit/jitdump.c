#include <sys/param.h>

#include "libop/jit/parse.h"

#define MAGIC 0x4a695444

/* The state is the writer's pid and this. */
#define HAS_OTHER_CLOCK (UINT64_C(1) << 32)

enum { FLAG_CPU_CLOCK = 1 };
enum { CODE_LOAD, CODE_MOVE };

struct file_header {
	uint32_t magic;
	uint32_t version;
	uint32_t size;
	uint32_t machine;
	uint32_t padding;
	uint32_t pid;
	uint64_t time;
	uint64_t flags;
};

struct record_header {
	uint32_t type;
	uint32_t size;
	uint64_t time;
};

static int parse_header(struct op_cursor piece, struct op_jit_progress *progress)
{
	struct file_header header;

	op_cursor_copy(&piece, &header, sizeof(header));
	if (!header.magic)
		return 0;
	if (header.magic != MAGIC || header.size < sizeof(header))
		return -EBADMSG;
	progress->position = header.size;
	progress->state = header.pid | (header.flags & FLAG_CPU_CLOCK ? HAS_OTHER_CLOCK : 0);
	return 0;
}

/* Returns false if @body ends before what we need of it. The instructions come last. */
static bool parse_record(struct record_header header, struct op_cursor body, uint64_t state,
			 struct op_buffer *out)
{
	if (header.type != CODE_LOAD && header.type != CODE_MOVE)
		return true;

	struct op_jit_code code = { .time = state & HAS_OTHER_CLOCK ? 0 : header.time };
	uint32_t pid = op_cursor_u32(&body);
	const char *name = "";

	/* The thread, and an address that writers do not agree on. */
	op_cursor_take(&body, 1, sizeof(uint32_t) + sizeof(uint64_t));
	if (header.type == CODE_MOVE)
		code.moved_from = op_cursor_u64(&body);
	code.address = op_cursor_u64(&body);
	code.size = op_cursor_u64(&body);
	op_cursor_take(&body, 1, sizeof(uint64_t));
	if (header.type == CODE_LOAD)
		name = op_cursor_string(&body);
	/* A child that inherited the file writes of another address space. */
	if (!body.failed && (!pid || !(uint32_t)state || pid == (uint32_t)state))
		op_jit_put(out, code, name, strlen(name));
	return !body.failed;
}

int op_jitdump_parse(struct op_cursor piece, struct op_jit_progress *progress,
		     struct op_buffer *out)
{
	if (!progress->position)
		return parse_header(piece, progress);
	while (out->size < OP_JIT_ENOUGH) {
		struct record_header header;

		op_cursor_copy(&piece, &header, sizeof(header));
		/* Also what is in a file that was sized in advance. */
		if (!header.size)
			return 0;
		if (header.size < sizeof(header))
			return -EBADMSG;

		size_t size = header.size - sizeof(header);
		bool is_whole = size <= piece.left;

		if (!parse_record(header, op_cursor_over(piece.next, MIN(size, piece.left)),
				  progress->state, out))
			return is_whole ? -EBADMSG : 0;
		progress->position += header.size;
		op_cursor_take(&piece, 1, size);
	}
	return 0;
}
