/* The recorder parses no user's file itself. A child does: without privileges, under seccomp and
 * resource limits, with nothing open but what it is sent. Whoever asks must check its answers. */
#pragma once

#include "libop/jit/parse.h"

enum opd_parser_task {
	/* These two parse the piece that is sent. */
	OPD_PARSE_PERF_MAP,
	OPD_PARSE_JITDUMP,
	/* Answers with the build id of the file that is sent. */
	OPD_PARSE_BUILD_ID,
	/* Answers with runs of the file that is sent, from the position on, and moves that on: to
	 * UINT64_MAX after the last. A child serves one file, whatever is sent later. */
	OPD_PARSE_FUNCTIONS,
	/* Answers with the outline of that file. */
	OPD_PARSE_OUTLINE,
	/* These two answer with as many bytes of its unwind table as fit, from the position on. */
	OPD_PARSE_UNWIND_RULES,
	OPD_PARSE_UNWIND_ROWS,
};

enum {
	OPD_LARGEST_PIECE = 64 << 10,
	OPD_LARGEST_ANSWER = OP_JIT_ENOUGH + OPD_LARGEST_PIECE + 1024,
};

/** As struct odb_run. It is followed by a name and its NUL. */
struct opd_parsed_run {
	uint64_t offset;
	uint64_t size;
	uint64_t before;
	uint64_t after;
};

/** The start of each message, in both directions. */
struct opd_parser_header {
	uint32_t task;
	/* In an answer: 0 or -errno. */
	int32_t result;
	struct op_jit_progress progress;
};

/** The child's argv[0]. It finds its socket as its standard input. */
#define OPD_PARSER_NAME "opsight-parser"

/** The first thing that a program with a recorder does. If it was started as the child, this does
 *  not return. */
void opd_parser_serve_if_asked(char **argv);

struct opd_parser;

/** The child is started when it is first needed, and again if it has died or hung. */
int opd_parser_create(struct opd_parser **ret);

/** Accepts NULL. */
void opd_parser_destroy(struct opd_parser *parser);

/** Send @piece, and @fd unless that is -1; replace @answer and update @header. Returns the child's
 *  result, -ECHILD if it gave none, or -ENOTSUP in a build without it. Thread-safe. */
int opd_parser_ask(struct opd_parser *parser, struct opd_parser_header *header,
		   struct op_cursor piece, int fd, struct op_buffer *answer);
