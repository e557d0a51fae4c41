/* Which cgroup a sample gets: from its id, or from forks and moves. */
#include "daemon/opd_moves.h"
#include "tests/unit/rig.h"
#include "tests/unit/subjects.h"

static void make_cgroup(struct rig *rig, uint64_t id, const char *path)
{
	rig_send(rig, (struct op_record){ PERF_RECORD_CGROUP, .cgroup = { id, path } });
}

static void sample_in(struct rig *rig, uint64_t id, uint64_t offset)
{
	rig_send_sample(rig, (struct op_sample){
				     .pid = 10, .tid = 10, .ip = PROGRAM + offset, .cgroup = id });
}

START_TEST(each_sample_has_the_cgroup_of_its_id)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG();

	rig_exec(rig, 10, "/a");
	make_cgroup(rig, 5, "/one");
	make_cgroup(rig, 6, "/two");
	make_cgroup(rig, 7, "//enametoolong");
	sample_in(rig, 5, 1);
	sample_in(rig, 6, 2);
	sample_in(rig, 7, 3);
	sample_in(rig, 8, 4);
	rig_wait(rig, 10 * OP_SECOND);
	sample_in(rig, 5, 5);
	rig_expect(rig, "10 a /a {/one|} /a+1", "10 a /a {/two|} /a+2", "10 a /a /a+3",
		   "10 a /a /a+4", "10 a /a {/one|} /a+5");
}
END_TEST

START_TEST(excluded_cgroups_go_by_path_and_take_the_unknown_with_them)
{
	static const char *const paths[] = { "/secret", "/secret/below", "/secret", "/x/y/z",
					     NULL,	"/secretary",	 "/x",	    "/" };
	OP_AUTO(rig_destroyp)
	struct rig *rig = RIG(.excluded_cgroups = "secret/, /sys/fs/cgroup//x/./y");

	rig_exec(rig, 10, "/a");
	for (size_t i = 0; i < OP_COUNT_OF(paths); i++) {
		if (paths[i])
			make_cgroup(rig, i + 1, paths[i]);
		sample_in(rig, i + 1, 0);
	}
	rig_expect(rig, "10 a /a {/secretary|} /a+0", "10 a /a {/x|} /a+0", "10 a /a {/|} /a+0");
	ck_assert_uint_eq(rig_status(rig).stats.of[ODB_FILTERED], 5);
}
END_TEST

START_TEST(churn_pushes_out_the_cgroups_that_are_not_sampled)
{
	enum { CGROUPS = 50000 };
	OP_AUTO(rig_destroyp) struct rig *rig = RIG(.max_memory = 16 << 20);
	OP_AUTO(tally_free) struct tally found = { 0 };
	char path[64];

	rig_exec(rig, 10, "/a");
	make_cgroup(rig, 1, "/steady");
	for (uint64_t id = 2; id < CGROUPS; id++) {
		snprintf(path, sizeof(path), "/system.slice/run-%" PRIu64 ".scope", id);
		make_cgroup(rig, id, path);
		if (id % 500 == 0) {
			sample_in(rig, 1, 0);
			rig_wait(rig, 1);
		}
	}
	ck_assert_uint_lt(rig_status(rig).cgroups, 2000);
	sample_in(rig, CGROUPS - 100, 0);
	rig_read(rig, &found);
	ck_assert_uint_eq(tally_of(&found, "10 a /a {/steady|} /a+0"), CGROUPS / 500 - 1);
	ck_assert_uint_eq(tally_of(&found, "10 a /a {/system.slice/run-49900.scope|} /a+0"), 1);
}
END_TEST

enum { SYSTEMD = 9, MEMORY = 4 };

static const struct opd_hierarchy hybrid = { .has = { true, true },
					     .systemd_number = SYSTEMD,
					     .moves = { 1, 4, 8, 12 } };

static void move(struct rig *rig, uint32_t root, uint32_t tid, const char *path)
{
	uint32_t fields[32] = { 0, root, tid, (uint32_t)(strlen(path) + 1) << 16 | 16 };

	memcpy(fields + 4, path, strlen(path));
	rig_send(rig, (struct op_record){ OP_RECORD_TRACEPOINT,
					  .raw = { (uint8_t *)fields, sizeof(fields) } });
}

static void find_running(struct rig *rig, const char *cgroups)
{
	rig_send(rig, (struct op_record){ OP_RECORD_PROCESS, .pid = 10, .tid = 10,
					  .process.cgroups = cgroups });
	rig_exec(rig, 10, "/a");
}

START_TEST(child_starts_where_its_parent_is_until_it_moves)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG(.hierarchy = &hybrid);

	find_running(rig, "9:name=systemd:/init.scope\n4:memory:/m\n0::/init.scope\n");
	rig_fork(rig, 10, 10, 11, 11);
	rig_sample(rig, 11, 11, PROGRAM + 1);
	move(rig, SYSTEMD, 11, "/web.service");
	move(rig, 0, 11, "/web.service");
	move(rig, MEMORY, 11, "/other");
	rig_sample(rig, 11, 11, PROGRAM + 2);
	rig_sample(rig, 10, 10, PROGRAM + 3);
	rig_fork(rig, 11, 11, 12, 12);
	move(rig, SYSTEMD, 12, "/docker/c");
	rig_sample(rig, 12, 12, PROGRAM + 4);
	move(rig, 0, 11, "/by:hand");
	rig_sample(rig, 11, 11, PROGRAM + 5);
	rig_expect(rig, "11 a /a {/init.scope|} /a+1", "11 a /a {/web.service|} /a+2",
		   "10 a /a {/init.scope|} /a+3", "12 a /a {/docker/c|} /a+4",
		   "11 a /a {/by:hand|} /a+5");
}
END_TEST

START_TEST(move_may_be_missing_from_a_gap_until_the_scan)
{
	OP_AUTO(rig_destroyp) struct rig *rig = RIG(.hierarchy = &hybrid);

	find_running(rig, "9:name=systemd:/old\n0::/\n");
	rig_sample(rig, 10, 10, PROGRAM);
	rig_send(rig, (struct op_record){ .type = OP_RECORD_GAP });
	rig_sample(rig, 10, 10, PROGRAM);
	find_running(rig, "9:name=systemd:/\n0::/new\n");
	rig_sample(rig, 10, 10, PROGRAM);
	rig_expect(rig, "10 a /a {/old|} /a+0", "10 a /a [unknown]+1000", "10 a /a {/new|} /a+0");
}
END_TEST

START_TEST(moves_are_decoded_by_the_kernels_description)
{
	static const uint32_t fields[] = { 0, 0, 3, 0, 0, 42, 3 << 16 | 28, '/' | 'x' << 8 };
	struct opd_move_format format;
	struct opd_move found;

	require(!opd_moves_parse_format("name: other\nID: 7\nformat:\n", &format));
	require(opd_moves_parse_format("name: cgroup_attach_task\nID: 77\nformat:\n"
				       "\tfield:int common_pid;\toffset:4;\tsize:4;\n"
				       "\tfield:int dst_root;\toffset:8;\tsize:4;\n"
				       "\tfield:int pid;\toffset:20;\tsize:4;\n"
				       "\tfield:__data_loc char[] dst_path;\toffset:24;\tsize:4;\n",
				       &format));
	require(format.id == 77);
	for (size_t size = 0; size <= sizeof(fields); size++)
		require(opd_moves_decode(&format,
					 (struct op_bytes){ (const uint8_t *)fields, size },
					 &found) == (size >= 31));
	require(found.root == 3 && found.tid == 42 && !strcmp(found.path, "/x"));
}
END_TEST

static const struct {
	const char *own;
	const char *controllers;
	char is_enabled;
	bool samples_tell;
	bool needs_moves;
} layouts[] = {
	{ "0::/a\n", "cpu memory\n", '1', true, false },
	{ "0::/a\n", "cpu memory\n", '0', false, true },
	/* Freshly mounted. */
	{ "0::/\n", "\n", '1', false, true },
	{ "5:perf_event:/\n1:name=systemd:/a\n0::/a\n", "\n", '1', false, true },
	{ "2:cpu:/\n1:name=systemd:/a\n0::/a\n", "\n", '1', true, true },
	{ "2:cpu:/\n0::/a\n", "\n", '1', true, false },
};

START_TEST(ids_are_trusted_only_where_they_are_the_unified_hierarchys)
{
	char controllers[] = "#subsys_name\nperf_event\t0\t1\t?\n";
	struct opd_hierarchy found;

	*strchr(controllers, '?') = layouts[_i].is_enabled;
	write_text("./proc/cgroups", controllers);
	write_text("./proc/self/cgroup", layouts[_i].own);
	write_text("./proc/self/mountinfo", "30 20 0:9 /part /bound rw - cgroup2 none rw\n"
					    "31 20 0:9 / /c\\040g rw shared:4 - cgroup2 none rw\n");
	write_text("./c g/cgroup.subtree_control", layouts[_i].controllers);
	opd_hierarchy_probe(".", &found);
	ck_assert_str_eq(found.mount, "./c g");
	ck_assert_int_eq(found.samples_tell, layouts[_i].samples_tell);
	ck_assert_int_eq(opd_hierarchy_needs_moves(&found), layouts[_i].needs_moves);
}
END_TEST

void add_cgroup_tests(TCase *tests)
{
	tcase_add_test(tests, each_sample_has_the_cgroup_of_its_id);
	tcase_add_test(tests, excluded_cgroups_go_by_path_and_take_the_unknown_with_them);
	tcase_add_test(tests, churn_pushes_out_the_cgroups_that_are_not_sampled);
	tcase_add_test(tests, child_starts_where_its_parent_is_until_it_moves);
	tcase_add_test(tests, move_may_be_missing_from_a_gap_until_the_scan);
	tcase_add_test(tests, moves_are_decoded_by_the_kernels_description);
	add_table_test(tests, ids_are_trusted_only_where_they_are_the_unified_hierarchys, layouts);
}
