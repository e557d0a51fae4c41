/* What to record. One table serves the command lines, the control socket and the saved settings;
 * between them, settings travel as words. */
#pragma once

#include <limits.h>
#include <popt.h>

#include "libop/base/retention.h"
#include "libop/base/separate.h"
#include "libop/control/words.h"
#include "libop/perf/event.h"

enum {
	OP_MAX_EVENTS = 24,
	OP_MAX_DEPTH = 1024,
	OP_DEFAULT_DEPTH = 512,
	/* Room for op_settings_options(). */
	OP_SETTINGS_OPTIONS = 40,
};

enum op_verbose {
	OP_VERBOSE_SFILE = 1,
	OP_VERBOSE_SAMPLES = 2,
	OP_VERBOSE_ARCS = 4,
	OP_VERBOSE_MODULE = 8,
	OP_VERBOSE_MISC = 16,
	OP_VERBOSE_ALL = 31,
};

enum op_unwinding { OP_UNWIND_AUTO, OP_UNWIND_BPF, OP_UNWIND_TABLES, OP_UNWIND_FP };

const char *op_unwinding_name(enum op_unwinding unwinding);

/** Holds no memory of its own, so it can be copied. */
struct op_settings {
	struct op_event events[OP_MAX_EVENTS];
	size_t event_count;
	/* For the events that have no period. */
	uint64_t frequency;
	uint64_t depth;
	uint64_t slice;
	uint64_t ring_size;
	/* enum op_separate, enum op_verbose */
	unsigned separate;
	unsigned verbose;
	/* enum op_extra, for the events that can supply them. */
	unsigned extras;
	/* Full paths, as a list for op_next_item(); empty for all. */
	char images[4 * PATH_MAX];
	/* Empty for all. */
	char cgroup[PATH_MAX];
	/* A list for op_next_item(); empty for none. */
	char excluded_cgroups[4 * PATH_MAX];
	/* These two are empty for none. */
	char vmlinux[PATH_MAX];
	char group[256];
	bool records_cmdline;
	/* Beside the events; see op_settings_in_force(). */
	bool times_waits;
	enum op_unwinding unwinding;
	struct op_retention retention;
	/* In bytes, and in millionths of the machine; 0 for no limit. */
	uint64_t max_memory;
	uint64_t max_cpu;
};

/** The daemon's defaults. */
void op_settings_init(struct op_settings *settings);

/** Apply @words in order; the first event replaces the earlier ones. Changes nothing on failure. */
int op_settings_apply(struct op_settings *settings, struct op_cursor words, struct op_error *error);

/** Set one by its option's name; events replace the earlier ones. A failure's message does not
 *  name the setting, which may have been changed in part. */
int op_settings_set(struct op_settings *settings, const char *name, const char *value,
		    struct op_error *error);

bool op_is_setting(const char *name);

/** Replace @words with ones that mean the same in any working directory. */
int op_settings_resolve(struct op_buffer *words, struct op_error *error);

/** The same, with a clock for cycles that this machine cannot count, the event that --off-cpu
 *  stands for among the others, and each event with its extras. */
struct op_settings op_settings_in_force(const struct op_settings *settings);

/** Of settings as they were given: name each event that a clock will stand in for. */
void op_settings_warn_of_stand_ins(const struct op_settings *settings, struct op_warner warner);

/** Of settings in force: name each word of --sample that no event can supply. */
void op_settings_warn_of_extras(const struct op_settings *settings, struct op_warner warner);

/** The number of the event OP_WAIT_EVENT, or the count of events. */
size_t op_settings_wait_event(const struct op_settings *settings);

bool op_settings_equal(const struct op_settings *a, const struct op_settings *b);

/** The id of the group; UINT32_MAX if there is none. */
int op_settings_group(const struct op_settings *settings, uint32_t *ret, struct op_error *error);

/** Append the words that give these settings. */
void op_settings_write(const struct op_settings *settings, struct op_buffer *words);

/** Fill a popt table. operf has its own --callgraph and its own uses for some letters. */
void op_settings_options(struct poptOption options[OP_SETTINGS_OPTIONS], bool for_operf);

/** If @option is from that table, append its word and return true. */
bool op_settings_take(int option, const char *argument, struct op_buffer *words);
