/* Reads one process's perf map and jitdump file as they grow, and appends what they say to its log
 * in images/. A look may wait for a file system; one thread at a time takes one. */
#pragma once

#include "daemon/opd_locate.h"
#include "daemon/opd_parser.h"
#include "daemon/opd_vault.h"
#include "libdb/odb_jit.h"

struct opd_jit_dump {
	/* The one in its name. */
	uint64_t pid;
	struct opd_sighting sighting;
	char path[PATH_MAX];
};

/** What the recorder knows of the process. */
struct opd_jit_facts {
	struct op_id id;
	uint32_t pid;
	struct odb_jit_header header;
	/* When it exited or started another program; 0 until then. */
	uint64_t ended_at;
	/* A jitdump file that it has announced since the last look, or NULL. */
	struct opd_jit_dump *dump;
	/* Until then its files are only held. */
	bool has_samples;
	/* The log is synced and the files are closed, unless names wait for room. */
	bool is_last;
};

struct opd_jit_look {
	struct opd_jit_facts facts;
	/* The results. */
	bool has_names;
	/* Names wait for room in images/, so there has to be another look. */
	bool is_paused;
	struct op_error warning;
};

struct opd_jit_reader;

/** @vault and @parser must outlive it. */
int opd_jit_reader_create(struct opd_vault *vault, struct opd_parser *parser,
			  struct opd_jit_reader **ret);

/** Accepts NULL. */
void opd_jit_reader_destroy(struct opd_jit_reader *reader);

void opd_jit_reader_look(struct opd_jit_reader *reader, struct opd_jit_look *look);
