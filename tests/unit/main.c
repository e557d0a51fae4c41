/* Runs the unit tests. CK_RUN_CASE=NAME picks one subject, and CK_FORK=no suits a debugger. */
#include <ftw.h>
#include <limits.h>
#include <sys/stat.h>

#include "daemon/opd_parser.h"
#include "tests/unit/subjects.h"
#include "tests/unit/support.h"

/* In seconds. It is there to end a hang, not to judge speed. */
enum { TIMEOUT = 120 };

static const struct {
	const char *name;
	void (*add)(TCase *tests);
} subjects[] = {
	{ "calls", add_calls_tests },
	{ "cgroup", add_cgroup_tests },
	{ "cgroup_names", add_cgroup_names_tests },
	{ "cmdline", add_cmdline_tests },
	{ "containers", add_containers_tests },
	{ "damage", add_damage_tests },
	{ "details", add_details_tests },
	{ "doctor", add_doctor_tests },
	{ "folding", add_folding_tests },
	{ "functions", add_functions_tests },
	{ "governor", add_governor_tests },
	{ "jit", add_jit_tests },
	{ "jit_lines", add_jit_lines_tests },
	{ "maps", add_maps_tests },
	{ "order", add_order_tests },
	{ "parse", add_parse_tests },
	{ "proc", add_proc_tests },
	{ "profile", add_profile_tests },
	{ "record", add_record_tests },
	{ "recorder", add_recorder_tests },
	{ "ring", add_ring_tests },
	{ "rollup", add_rollup_tests },
	{ "sample", add_sample_tests },
	{ "scan", add_scan_tests },
	{ "session", add_session_tests },
	{ "sfile", add_sfile_tests },
	{ "stack_views", add_stack_views_tests },
	{ "store", add_store_tests },
	{ "symbols", add_symbols_tests },
	{ "text", add_text_tests },
	{ "thread_stack", add_thread_stack_tests },
	{ "truncation", add_truncation_tests },
	{ "unwind", add_unwind_tests },
	{ "upkeep", add_upkeep_tests },
	{ "vault", add_vault_tests },
	{ "verify", add_verify_tests },
	{ "event", add_event_tests },
	{ "exports", add_exports_tests },
	{ "when", add_when_tests },
	{ "worker", add_worker_tests },
};

static void enter_scratch(void)
{
	char name[] = "XXXXXX";

	require(mkdtemp(name));
	require_ok(chdir(name));
}

static void leave_scratch(void)
{
	require_ok(chdir(".."));
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
	(void)status;
	(void)type;
	(void)walk;
	return remove(path);
}

static bool run_tests(void)
{
	Suite *suite = suite_create("unit");

	for (size_t i = 0; i < OP_COUNT_OF(subjects); i++) {
		TCase *tests = tcase_create(subjects[i].name);

		tcase_set_timeout(tests, TIMEOUT);
		tcase_add_checked_fixture(tests, enter_scratch, leave_scratch);
		subjects[i].add(tests);
		suite_add_tcase(suite, tests);
	}

	SRunner *runner = srunner_create(suite);

	srunner_run_all(runner, CK_ENV);

	bool has_passed = srunner_ntests_run(runner) && !srunner_ntests_failed(runner);

	srunner_free(runner);
	return has_passed;
}

int main(int argc, char **argv)
{
	(void)argc;
	opd_parser_serve_if_asked(argv);

	const char *parent = getenv("TMPDIR");
	char template[PATH_MAX];
	char root[PATH_MAX];

	snprintf(template, sizeof(template), "%s/opsight-unit.XXXXXX", parent ? parent : "/tmp");
	if (!mkdtemp(template) || !realpath(template, root) || chdir(root) < 0) {
		perror(template);
		return EXIT_FAILURE;
	}

	bool has_passed = run_tests();

	/* Here rather than after each test, which may have crashed. */
	nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
	return has_passed ? EXIT_SUCCESS : EXIT_FAILURE;
}
