"""opcontrol --doctor on this machine. tests/unit has it on made-up ones."""

import json
import shutil
import subprocess

import harness


def complaints(output, check):
    """The check's findings that are not ok, as lines of 'LEVEL: FINDING -> FIX'."""
    return "\n".join(f"{found['level']}: {found['finding']} -> {found.get('fix')}"
                     for found in json.loads(output)["findings"]
                     if found["check"] == check and found["level"] != "ok")


class Doctor(harness.Test):
    def doctor(self, check, *prefix):
        line = self.command_line("opcontrol", "--doctor", "--format=json")
        return complaints(self.execute(*prefix, *line).out, check)

    def test_without_a_store_it_makes_none_and_text_says_what_json_does(self):
        report = json.loads(self.opcontrol("--doctor", "--format=json").out)
        text = self.opcontrol("--doctor").out
        self.assertFalse(self.session.exists())
        for found in report["findings"]:
            self.assertRegex(text, f"(?m)^{found['level']} +{found['check']} ")
            self.assertIn(found.get("fix", ""), text)
        self.assertRegex(text, f"{report['warnings']} warnings?, {report['notes']} notes?\n$")
        self.assertIn("there are no samples", self.doctor("samples"))

    def test_it_follows_the_daemon_and_its_settings(self):
        self.assertIn("none runs", self.doctor("daemon"))
        self.start("--callgraph=0", action="--start-daemon")
        self.assertIn("sampling off", self.doctor("daemon"))
        self.assertIn("no call stacks", self.doctor("stack-depth"))
        self.opcontrol("--start")
        self.assertEqual(self.doctor("daemon"), "")
        self.opcontrol("--shutdown")
        (self.session / "samples/.settings").write_text("damaged")
        self.assertRegex(self.doctor("daemon"), r"problem: none can start: .*\.settings")

    def test_it_knows_how_the_daemon_unwinds(self):
        self.start("--unwind=fp", "--callgraph=64")
        self.assertRegex(self.doctor("unwinding"), "follow frame pointers.* -> set --unwind=auto")

    def test_code_without_unwind_information_is_named(self):
        self.named("bare", "-fomit-frame-pointer", "-fno-asynchronous-unwind-tables", "-g0")
        self.named("frameless", "-fomit-frame-pointer")
        self.operf("-g", "--unwind=tables", "--event=cpu-clock:500000:0:0:1", "sh", "-c",
                   "./bare 200 </dev/null; ./frameless 200 </dev/null")
        stacks = self.doctor("stacks")
        self.assertRegex(stacks, r"warning: .* in \S+/bare\b")
        self.assertNotRegex(stacks, r"warning: .* in \S+/frameless\b")

    def test_another_user_learns_what_is_out_of_reach(self):
        self.need_root()
        self.start("--callgraph=0")
        self.drop_privileges()
        self.assertIn("may not ask", self.doctor("daemon"))
        self.assertIn("Permission denied", self.doctor("samples"))
        self.assertEqual("may sample only" in self.doctor("permissions")
                         or "may sample nothing" in self.doctor("permissions"),
                         not harness.may_sample("system", **self.user))

    def test_low_limits_and_namespaces_are_found(self):
        self.assertIn("the limit is 40", self.doctor("descriptors", "prlimit", "--nofile=40"))
        self.need_root()
        unshare = ("unshare", "--pid", "--cgroup", "--fork")
        if not shutil.which("unshare") or subprocess.run([*unshare, "true"]).returncode:
            self.skipTest("cannot make namespaces")
        self.assertRegex(self.doctor("namespaces", *unshare), "--pid=host.*\n.*--cgroupns=host")

    def test_the_programs_with_poor_stacks_or_names_are_named_and_no_others(self):
        self.named("sound")
        self.named("frameless", "-fomit-frame-pointer")
        self.named("stripped", "-s")
        self.build("anonymous.c")
        self.operf("-g", "--unwind=fp", "--event=cpu-clock:500000:0:0:1", "sh", "-c",
                   "for p in sound frameless stripped anonymous; do ./$p 100 </dev/null; done")
        stacks, names = self.doctor("stacks"), self.doctor("names")
        self.assertRegex(stacks, r"break off in \S+/frameless -> .*--unwind=auto")
        self.assertRegex(names, r"the stripped \S+/stripped -> install its debug symbols")
        self.assertRegex(names, r"code that \S+/anonymous generated .* -> .*perf-PID.map")
        self.assertNotRegex(stacks, r"warning: .* in \S+/(sound|stripped) ")
        self.assertNotRegex(names, r"/(sound|frameless) ")
