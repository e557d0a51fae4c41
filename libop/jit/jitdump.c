#include "libop/jit/jitdump.h"

#include <sys/param.h>

#include "libop/jit/parse.h"

/* The state is the writer's pid and these. */
#define HAS_OTHER_CLOCK (UINT64_C(1) << 32)
#define IS_FROM_V8 (UINT64_C(1) << 33)

/* V8 pads its header with this. It adds the size of an ELF header to the address of each line,
 * for the sake of the files that perf makes of its code. */
#define V8_PADDING 0xdeadbeef
enum { V8_LINE_SHIFT = 64 };

enum { FLAG_CPU_CLOCK = 1, LONGEST_LINE = 8 << 10 };

static int parse_header(struct op_cursor piece, struct op_jit_progress *progress)
{
	struct op_jitdump_header header;

	op_cursor_copy(&piece, &header, sizeof(header));
	if (!header.magic)
		return 0;
	if (header.magic != OP_JITDUMP_MAGIC || header.size < sizeof(header))
		return -EBADMSG;
	progress->position = header.size;
	progress->state = header.pid | (header.flags & FLAG_CPU_CLOCK ? HAS_OTHER_CLOCK : 0) |
			  (header.padding == V8_PADDING ? IS_FROM_V8 : 0);
	return 0;
}

static void advance(struct op_cursor *piece, struct op_jit_progress *progress, uint64_t size)
{
	progress->position += size;
	op_cursor_take(piece, size, 1);
}

/* Returns false if @body ends before what we need of it. The instructions come last. */
static bool parse_code(struct op_jitdump_record record, struct op_cursor body, uint64_t state,
		       struct op_buffer *out)
{
	struct op_jit_code code = { .time = state & HAS_OTHER_CLOCK ? 0 : record.time };
	uint32_t pid = op_cursor_u32(&body);
	const char *name = "";

	/* The thread, and an address that writers do not agree on. */
	op_cursor_take(&body, 1, sizeof(uint32_t) + sizeof(uint64_t));
	if (record.type == OP_JITDUMP_MOVE)
		code.moved_from = op_cursor_u64(&body);
	code.address = op_cursor_u64(&body);
	code.size = op_cursor_u64(&body);
	op_cursor_take(&body, 1, sizeof(uint64_t));
	if (record.type == OP_JITDUMP_LOAD)
		name = op_cursor_string(&body);
	/* A child that inherited the file writes of another address space. */
	if (!body.failed && (!pid || !(uint32_t)state || pid == (uint32_t)state))
		op_jit_put(out, code, name, strlen(name));
	return !body.failed;
}

static bool has_control_characters(const char *text)
{
	while ((unsigned char)*text >= ' ')
		text++;
	return *text;
}

/* These three return 1 if they got further, and 0 if the piece ends too soon. */

static int begin_lines(struct op_jitdump_record record, struct op_cursor *piece,
		       struct op_jit_progress *progress)
{
	struct op_jitdump_lines lines;

	if (piece->left < sizeof(record) + sizeof(lines))
		return 0;
	memcpy(&lines, piece->next + sizeof(record), sizeof(lines));
	progress->lines = (struct op_jit_lines){
		lines.code, lines.count, progress->position + record.size,
		OP_JIT_LINE | OP_JIT_FIRST_LINE |
			(record.type == OP_JITDUMP_LATE_LINES ? OP_JIT_LATE_LINE : 0)
	};
	advance(piece, progress, sizeof(record) + sizeof(lines));
	return 1;
}

/* Damage costs only the rest of the record, since its size leads on to the names. */
static int parse_line(struct op_cursor *piece, struct op_jit_progress *progress,
		      struct op_buffer *out)
{
	struct op_jit_lines *lines = &progress->lines;
	uint64_t rest = lines->end - progress->position;
	size_t room = lines->count ? MIN(rest, LONGEST_LINE) : 0;
	struct op_cursor body = op_cursor_over(piece->next, MIN(room, piece->left));
	struct op_jitdump_line line;

	op_cursor_copy(&body, &line, sizeof(line));

	const char *file = op_cursor_string(&body);

	if (body.failed && piece->left < room)
		return 0;
	if (body.failed) {
		advance(piece, progress, rest);
		return 1;
	}

	/* Node 20 at times writes freed memory for a file, and NULs in that garble the rest. */
	if ((progress->state & IS_FROM_V8) && has_control_characters(file)) {
		file = "";
		lines->count = 1;
	}

	bool is_same = !strcmp(file, OP_JITDUMP_SAME_FILE);
	uint64_t shift = progress->state & IS_FROM_V8 ? V8_LINE_SHIFT : 0;
	struct op_jit_code code = { lines->code, .line_offset = line.address - shift - lines->code,
				    .line = line.line, .line_flags = (uint32_t)lines->flags };

	if (is_same && !(lines->flags & OP_JIT_FIRST_LINE))
		code.line_flags |= OP_JIT_SAME_FILE;
	op_jit_put(out, code, file, is_same ? 0 : strlen(file));
	lines->flags &= ~(uint64_t)OP_JIT_FIRST_LINE;
	lines->count--;
	advance(piece, progress, sizeof(line) + strlen(file) + 1);
	return 1;
}

/* This one may also return -EBADMSG. */
static int parse_record(struct op_cursor *piece, struct op_jit_progress *progress,
			struct op_buffer *out)
{
	struct op_cursor body = *piece;
	struct op_jitdump_record record;

	op_cursor_copy(&body, &record, sizeof(record));
	/* Also what is in a file that was sized in advance. */
	if (!record.size)
		return 0;
	if (record.size < sizeof(record))
		return -EBADMSG;

	size_t size = record.size - sizeof(record);
	bool is_whole = size <= body.left;

	if ((record.type == OP_JITDUMP_LINES || record.type == OP_JITDUMP_LATE_LINES) &&
	    size > sizeof(struct op_jitdump_lines))
		return begin_lines(record, piece, progress);
	body.left = MIN(size, body.left);
	if ((record.type == OP_JITDUMP_LOAD || record.type == OP_JITDUMP_MOVE) &&
	    !parse_code(record, body, progress->state, out))
		return is_whole ? -EBADMSG : 0;
	advance(piece, progress, record.size);
	return 1;
}

int op_jitdump_parse(struct op_cursor piece, struct op_jit_progress *progress,
		     struct op_buffer *out)
{
	int result = 1;

	if (!progress->position)
		return parse_header(piece, progress);
	while (result > 0 && out->size < OP_JIT_ENOUGH)
		result = progress->position < progress->lines.end
				 ? parse_line(&piece, progress, out)
				 : parse_record(&piece, progress, out);
	return MIN(result, 0);
}
