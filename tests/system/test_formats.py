"""What a released version has stored opens whole in this one. tests/formats is never rewritten."""

import shutil

from harness import PROGRAMS, Test


class Formats(Test):
    def setUp(self):
        super().setUp()
        shutil.copytree(PROGRAMS.parent / "formats/v1", self.dir, dirs_exist_ok=True,
                        copy_function=shutil.copyfile)
        for path in (self.dir, *self.session.glob("**")):
            path.chmod(0o755)

    def assert_whole(self, *session):
        """One sealed slice and one left as live tables, each with the same samples."""
        self.assertEqual(self.folded(*session), {
            "worker;outer;inner": 2 * 50,
            "worker;outer;inner;enter_kernel_[k]": 2 * 20,
            "worker;[truncated];inner": 2 * 10,
            "worker;module_work_[k]": 2 * 6,
            "worker;bpf_prog_filter_[k]": 2 * 5,
            "worker;[vdso]+0x900": 2 * 4,
            "worker;anon+0x40": 2 * 3,
            "worker;[unknown]": 2 * 2,
        })
        self.assertEqual(self.folded(*session, "event:page-faults", "tid:43", "cpu:5", "tgid:42"),
                         {"worker;inner": 2 * 2})
        report = self.report(*session)
        self.assertEqual(
            [(event["name"], event["samples"], event["weight"], event["duration_ns"])
             for event in report["events"]],
            [("cpu-clock", 200, 200 * 250_000, 20 * 10**9), ("page-faults", 4, 2 * 13, 20 * 10**9)])
        self.assertEqual((report["filtered"], report["lost"]["ring_full"]), (2 * 8, 2 * 9))
        self.assert_accounted(report)

    def test_version_1_is_read(self):
        self.assert_whole()
        for word in ("--by=unit", "container:0123"):
            self.assertIn("a recording with cgroups", self.opreport(word, status=1).err)

    def test_version_1_is_recovered_and_keeps_its_settings(self):
        done = self.opcontrol("--save=old")
        self.assertRegex(done.err, r"\A[^\n]*recovered 1 unsealed slice[^\n]*\n\Z")
        self.assertEqual(self.files("*.live", "old"), [])
        self.assert_whole("session:old")
        settings = self.status()["settings"]
        self.assertEqual(settings, settings | {
            "events": ["cpu-clock:250000:0:1:1", "page-faults:0:0:0:1"], "frequency": 199,
            "separate": "lib,kernel,thread,cpu", "callgraph": 16, "image": "all", "cgroup": "all",
            "slice_ns": 10**10, "ring_size": 64 << 10, "group": "none", "vmlinux": "none"})

    def test_version_1_is_read_after_it_has_aged(self):
        self.session = self.dir / "aged"
        self.assertEqual(self.folded(), {";file_function": 10, ";jit_function": 12,
                                         ";kernel_function_[k]": 6})

        def rows(*words):
            keys = ("application", "cgroup", "cmdline")
            return {tuple(row[key] for key in keys if key in row):
                    row["samples"] for row in self.report("session:folded", *words)["rows"]}

        self.assertEqual(rows("--by=app,cgroup"), {
            ("/bin/server", "/web"): 1200, ("/bin/compiler", "/ci/a"): 611,
            ("/bin/compiler", "/ci/b"): 589, ("/bin/linker", "/ci/a"): 600,
            ("/bin/linker", "/ci/b"): 600})
        self.assertEqual(rows("--by=app", "since:@1728000070", "until:@1728000080"),
                         {("/bin/linker",): 207, ("/bin/server",): 200, ("/bin/compiler",): 193})
        self.assertEqual(rows("--by=cmdline", "-t10"), {("run 1",): 1200, ("[folded]",): 1076})
        stacks = self.folded("session:folded")
        self.assertEqual((stacks.total(), stacks["thread;linker+0x0;[folded]"]), (3600, 307))
        self.opcontrol("--verify")

    def test_version_1_details_are_read(self):
        self.session = self.dir / "details"

        def rows(keys):
            return {tuple(row[key] for key in keys.split(","))
                    for row in self.report(f"--by={keys}")["rows"]}

        self.assertEqual(rows("mapping,address,latency,level,abort"), {
            ("/a", "0x1388", "16-31", "L1 hit", "outside event, may retry, conflict")})
        self.assertEqual(rows("arc"), {("a+0x4 -> a+0x68",)})
        self.assertEqual(rows("field,value"), {("%0", "5"), ("%1", "6"), ("a", "-1")})
        self.assertEqual(self.total("event:IBS_OP_ALL"), 1)
