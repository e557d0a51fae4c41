#include "daemon/opd_scheduler.h"

#include <string.h>

#include "libop/base/cleanup.h"
#include "libop/base/text.h"

static bool is_switch_end(const char *name)
{
	static const char stem[] = "finish_task_switch";
	const char *suffix = name + sizeof(stem) - 1;

	return !strncmp(name, stem, sizeof(stem) - 1) &&
	       (!*suffix || (*suffix == '.' && !strstr(suffix, ".cold")));
}

struct opd_scheduler opd_scheduler_find(FILE *kallsyms)
{
	struct opd_scheduler found = { 0 };
	OP_AUTO(op_freep) char *line = NULL;
	size_t size = 0;

	/* They are in order of address, and the scheduler's code is the last that we need. */
	while (getline(&line, &size, kallsyms) > 0) {
		char *name = strrchr(line, ' ');

		if (!name)
			continue;
		name++;
		name[strcspn(name, "\n")] = '\0';
		if (!strcmp(name, "__traceiter_sched_exit_tp")) {
			found.has_tracepoint = true;
		} else if (is_switch_end(name)) {
			op_text_fill(found.function, sizeof(found.function), name);
		} else if (!strcmp(name, "__sched_text_start")) {
			found.start = strtoull(line, NULL, 16);
		} else if (!strcmp(name, "__sched_text_end")) {
			found.end = strtoull(line, NULL, 16);
			break;
		}
	}
	return found;
}
