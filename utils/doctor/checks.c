#include "utils/doctor/checks.h"

#include <stdarg.h>

#include "libop/base/cleanup.h"

/* The names are in opcontrol(1), and scripts match on them. */
static const struct {
	const char *name;
	doctor_check_fn *run;
} checks[] = {
	{ "kernel", doctor_check_kernel },
	{ "permissions", doctor_check_permissions },
	{ "kernel-symbols", doctor_check_kernel_symbols },
	{ "namespaces", doctor_check_namespaces },
	{ "cgroups", doctor_check_cgroups },
	{ "events", doctor_check_events },
	{ "sample-rate", doctor_check_sample_rate },
	{ "unwinding", doctor_check_unwinding },
	{ "stack-depth", doctor_check_stack_depth },
	{ "locked-memory", doctor_check_locked_memory },
	{ "descriptors", doctor_check_descriptors },
	{ "disk", doctor_check_disk },
	{ "daemon", doctor_check_daemon },
	{ "samples", doctor_check_samples },
	{ "stacks", doctor_check_stacks },
	{ "names", doctor_check_names },
};

const char *doctor_level_name(enum doctor_level level)
{
	static const char *const names[DOCTOR_LEVELS] = { "ok", "note", "warning", "problem" };

	return names[level];
}

OP_PRINTF(3, 0)
static void append(struct doctor_report *report, struct op_buffer *to, const char *format,
		   va_list arguments)
{
	char *text;

	if (vasprintf(&text, format, arguments) < 0) {
		report->failed = true;
		return;
	}
	op_buffer_printf(to, "%s", text);
	free(text);
	report->failed |= to->failed;
}

static struct doctor_finding *last_finding(const struct doctor_report *report)
{
	return &report->findings.items[report->findings.count - 1];
}

void doctor_find(struct doctor_report *report, enum doctor_level level, const char *format, ...)
{
	struct doctor_finding finding = { .check = report->check, .level = level };
	va_list arguments;

	report->failed |= !op_array_push(&report->findings, finding);
	va_start(arguments, format);
	if (!report->failed)
		append(report, &last_finding(report)->text, format, arguments);
	va_end(arguments);
}

void doctor_fix(struct doctor_report *report, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	if (!report->failed)
		append(report, &last_finding(report)->fix, format, arguments);
	va_end(arguments);
}

int doctor_judge(const struct doctor_facts *facts, struct doctor_report *report)
{
	for (size_t i = 0; i < OP_COUNT_OF(checks); i++) {
		report->check = checks[i].name;
		checks[i].run(facts, report);
	}
	return report->failed ? -ENOMEM : 0;
}

void doctor_report_free(struct doctor_report *report)
{
	OP_FOR_EACH (finding, &report->findings) {
		op_buffer_free(&finding->text);
		op_buffer_free(&finding->fix);
	}
	op_array_free(&report->findings);
}
