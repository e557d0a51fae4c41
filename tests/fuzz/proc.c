/* The kernel's text files, in a /proc that is made up. Users choose the names in them. */
#include "daemon/opd_cmdline.h"
#include "daemon/opd_moves.h"
#include "daemon/opd_scan.h"
#include "daemon/opd_scheduler.h"
#include "libop/symbols/kallsyms.h"
#include "tests/fuzz/fuzz.h"
#include "utils/profile/cgroup.h"

static int check_batch(void *context, const struct op_symtab *batch)
{
	(void)context;
	OP_FOR_EACH (symbol, &batch->symbols) {
		fuzz_touch_text(op_symtab_name(batch, symbol));
		expect(symbol == batch->symbols.items || symbol[-1].offset < symbol->offset);
		op_symtab_find(batch, symbol->offset + 1);
	}
	return 0;
}

static void run_kallsyms(struct op_cursor input)
{
	OP_AUTO(op_fclosep) FILE *file = fmemopen((void *)input.next, input.left, "r");

	if (!file)
		return;

	struct op_kallsyms_request requests[] = {
		{ NULL, op_kallsyms_text_start(file), 0, check_batch },
		{ "loop", 0xffffffffc0000000, 0x1000, check_batch },
	};

	rewind(file);
	op_kallsyms_read(file, requests, OP_COUNT_OF(requests));
	rewind(file);

	struct opd_scheduler scheduler = opd_scheduler_find(file);

	fuzz_touch_text(scheduler.function);
}

static void touch_record(void *context, const struct op_record *record)
{
	(void)context;
	if (record->type == PERF_RECORD_MMAP2)
		fuzz_touch_text(record->mmap.path);
	if (record->type == PERF_RECORD_COMM)
		fuzz_touch_text(record->comm);
	if (record->type == OP_RECORD_MODULE)
		fuzz_touch_text(record->ksymbol.name);
}

static void deliver(struct opd_findings *findings)
{
	while (opd_findings_next_time(findings) != UINT64_MAX)
		opd_findings_deliver_next(findings, &(struct op_sink){ .record = touch_record });
}

static void run_processes(struct op_cursor input)
{
	static const char *const paths[] = { "proc/7/task/7/stat", "proc/7/task/7/maps",
					     "proc/7/task/8/stat", "proc/7/task/7/cgroup" };
	OP_AUTO(opd_findings_free) struct opd_findings findings = { .with_cgroups = true };
	OP_AUTO(op_closep) int fd = fuzz_open_directory("proc");

	for (size_t i = 0; i < OP_COUNT_OF(paths); i++)
		fuzz_write(paths[i], fuzz_part(&input));
	opd_scan_processes(&findings, fd, 0);
	deliver(&findings);
}

/* Each part is the list at one time. */
static void run_modules(struct op_cursor input)
{
	OP_AUTO(opd_findings_free) struct opd_findings findings = { 0 };
	OP_AUTO(op_closep) int fd = fuzz_open_directory("proc");
	struct opd_modules modules = { 0 };

	for (int scans = 0; scans < 3; scans++) {
		fuzz_write("proc/modules", fuzz_part(&input));
		opd_scan_modules(&findings, fd, &modules);
		opd_scan_modules_stamp(fd);
		deliver(&findings);
	}
	op_array_free(&modules.loaded);
}

static void run_cmdline(struct op_cursor input)
{
	OP_AUTO(op_buffer_free) struct op_buffer text = { 0 };
	size_t limit = 16 << input.left % 5;

	fuzz_write("cmdline", input);

	OP_AUTO(op_closep) int fd = open("cmdline", O_RDONLY | O_CLOEXEC);

	opd_cmdline_read(fd, limit, &text);
	expect(text.size <= limit && strlen(op_buffer_text(&text)) == text.size);
}

static void run_hierarchy(struct op_cursor input)
{
	static const char *const files[] = { "root/proc/self/cgroup", "root/proc/self/mountinfo",
					     "root/proc/cgroups",
					     "root/cg/cgroup.subtree_control" };
	OP_AUTO(op_freep) char *text = fuzz_text(input);
	struct opd_hierarchy hierarchy;
	const char *paths[OPD_TREES];

	for (size_t i = 0; i < OP_COUNT_OF(files); i++)
		fuzz_write(files[i], fuzz_part(&input));
	opd_hierarchy_probe("root", &hierarchy);
	opd_hierarchy_parse(text, paths);
	fuzz_touch_text(paths[OPD_UNIFIED]);
	fuzz_touch_text(paths[OPD_SYSTEMD]);
}

/* The tracepoint's description, and then one of its records. */
static void run_moves(struct op_cursor input)
{
	OP_AUTO(op_freep) char *text = fuzz_text(fuzz_part(&input));
	struct opd_move_format format;
	struct opd_move move;

	if (opd_moves_parse_format(text, &format) &&
	    opd_moves_decode(&format, (struct op_bytes){ input.next, input.left }, &move))
		fuzz_touch_text(move.path);
}

/* A path, and a user's pattern. */
static void run_cgroup_path(struct op_cursor input)
{
	OP_AUTO(op_freep) char *path = fuzz_text(fuzz_part(&input));
	OP_AUTO(op_freep) char *pattern = fuzz_text(input);
	OP_AUTO(op_buffer_free) struct op_buffer name = { 0 };
	char normal[PATH_MAX];

	cgroup_container(path, &name);
	expect(strstr(path, op_buffer_text(&name)));
	cgroup_unit(path, &name);
	cgroup_pod(path, &name);
	cgroup_is_within(path, pattern);
	cgroup_is_in_unit(path, pattern);
	cgroup_is_in_container(path, pattern);
	cgroup_is_in_pod(path, pattern);
	opd_hierarchy_path(pattern, normal);
	expect(!strstr(normal, "/../"));
}

const struct fuzz_target proc_targets[] = {
	{ "kallsyms", run_kallsyms },	    { "proc-tasks", run_processes },
	{ "proc-modules", run_modules },    { "proc-cmdline", run_cmdline },
	{ "cgroup-layout", run_hierarchy }, { "cgroup-moves", run_moves },
	{ "cgroup-path", run_cgroup_path }, { 0 },
};
