"""Programs whose true profile is known get that profile, from the daemon and from operf."""

import re
from pathlib import Path

from harness import Test, matching

SPLIT = {";six$": 60, ";three$": 30, ";one$": 10}
THREAD_NAMES = ("a b) (c", "x;y\nz")
THREADS = {r"^a b\) \(c;(.*;)?left$": 50, "^x:y z;(.*;)?right$": 50}


class Cases:
    """For both recorders. Each has a profile() that returns the stacks of one command."""

    def test_pie(self):
        self.assert_shares(self.profile(self.build("split.c", "-fPIE", "-pie"), 300), SPLIT)

    def test_no_pie(self):
        self.assert_shares(self.profile(self.build("split.c", "-no-pie"), 300), SPLIT)

    def test_static(self):
        self.assert_shares(self.profile(self.build("split.c", "-static"), 300), SPLIT)

    def test_odd_path(self):
        program = self.build("split.c", name="é {a};b/my app")
        self.assert_shares(self.profile(program, 300), {**SPLIT, "^my app;": 100})
        self.assertIn(str(program), [row["image"] for row in self.report()["rows"]])

    def test_renamed_threads_outlive_the_main_thread(self):
        self.assert_shares(self.profile(self.build("threads.c"), 200, *THREAD_NAMES), THREADS)

    def test_two_libraries_at_one_address(self):
        for name in ("aaa", "bbb"):
            self.named(name, "-shared", "-fPIC", name=f"lib{name}.so")
        self.assert_shares(self.profile(self.build("reload.c"), 400), {";aaa$": 50, ";bbb$": 50})

    def check_short_lived(self, processes, hertz):
        self.need_to_sample("system")
        program = self.named("brief", "-static")
        self.profile("sh", "-c", f"for i in $(seq {processes}); do ./brief 4; done", hertz=hertz)
        samples = matching(self.folded(program), "^brief;(.*;)?brief$")
        self.assert_rate(samples, 4 * processes, hertz)

    def test_short_lived_processes(self):
        self.check_short_lived(100, 4000)

    def test_processes_shorter_than_the_period(self):
        self.check_short_lived(400, 97)

    def test_call_chains(self):
        self.assert_shares(self.profile(self.build("stacks.c"), 300), {
            ";main;heavy;leaf$": 60, ";main;light;leaf$": 20, ";main(;recurse){20};leaf$": 20})


class Operf(Cases, Test):
    def profile(self, *argv, hertz=4000):
        self.operf("--callgraph", f"--frequency={hertz}", *argv)
        return self.folded()


class Daemon(Cases, Test):
    def profile(self, *argv, hertz=4000, settings=()):
        self.start(f"--frequency={hertz}", *settings)
        return self.stacks_of(self.spawn(*argv))

    def stacks_of(self, process):
        self.process = self.finish(process)
        self.opcontrol("--dump")
        return self.folded(f"tgid:{process.pid}")

    def test_process_older_than_the_daemon(self):
        process = self.hold(self.build("split.c", name="a dir/elder"), 300)
        self.start("--frequency=4000")
        self.assert_shares(self.stacks_of(process), {**SPLIT, "^elder;": 100})

    def test_older_process_without_its_main_thread(self):
        process = self.hold(self.build("threads.c"), 200, *THREAD_NAMES)
        self.start("--frequency=4000")
        self.assert_shares(self.stacks_of(process), THREADS)

    def test_kernel_symbols(self):
        symbols = [line.split() for line in Path("/proc/kallsyms").read_text().splitlines()]
        if not any(int(symbol[0], 16) for symbol in symbols):
            self.skipTest("the kernel hides its addresses")
        stacks = self.profile(self.build("faults.c"), 200_000)
        self.assertGreater(matching(stacks, r";main;touch;.*;handle_mm_fault_\[k\]"), 10, stacks)
        self.assertGreater(matching(stacks, r"sys_madvise_\[k\]"), 10, stacks)
        self.assertEqual(matching(stacks, r"_\[k\];.*(?<!_\[k\])$"), 0, "kernel calls user")

    def test_anonymous_code(self):
        stacks = self.profile(self.build("anonymous.c"), 200)
        self.assert_shares(stacks, {r"anon\+0x[0-9a-f]$": 100})
        pid, address = self.process.pid, self.process.out.strip()
        row = max(self.report(f"tgid:{pid}")["rows"], key=lambda row: row["samples"])
        self.assertEqual(row["application"], str(self.dir / "anonymous"))
        self.assertIn(f"anon (tgid:{pid} range:{address}-", row["image"])

    def test_chains_are_cut_at_the_depth_limit(self):
        stacks = self.profile(self.build("stacks.c"), 300, settings=["--callgraph=10"])
        self.assert_shares(stacks, {r"^stacks;\[truncated\](;recurse){9};leaf$": 20,
                                    ";main;heavy;leaf$": 60})

    def test_depth_zero_is_flat(self):
        stacks = self.profile(self.build("stacks.c"), 100, settings=["--callgraph=0"])
        self.assert_shares(stacks, {"^stacks;leaf$": 100})

    def test_demangling(self):
        stacks = self.profile(self.build("mangled.cc"), 200)
        self.assert_shares(stacks, {re.escape(";main;shop::Till<long>::total(long)") + "$": 100})
        self.assert_shares(self.folded("--demangle=none", f"tgid:{self.process.pid}"),
                           {";_ZN4shop4TillIlE5totalEl$": 100})

    def test_two_events_at_once(self):
        split = self.build("split.c")
        self.start("--event=cpu-clock", "--frequency=2000", "--event=page-faults:10",
                   "--callgraph=0", "--ring-size=8M")
        faulter = self.fault(20_000)
        stacks = self.stacks_of(self.spawn(split, 300))
        self.assert_shares(stacks, SPLIT)
        self.assert_rate(stacks.total(), 300, 2000)
        self.assertAlmostEqual(self.touches(faulter, "event:page-faults"), 2000, delta=200)
        clock, faults = self.report()["events"]
        self.assertEqual((clock["name"], faults["name"]), ("cpu-clock", "page-faults"))
        self.assertEqual(clock["weight"], clock["samples"] * 500_000)
        self.assertEqual(faults["weight"], faults["samples"] * 10)

    def test_weights_add_up_when_the_period_varies(self):
        stacks = self.profile(self.build("faults.c"), 200_000, hertz=1000,
                              settings=["--event=page-faults", "--callgraph=0"])
        event, = self.report(f"tgid:{self.process.pid}")["events"]
        self.assertLess(stacks.total(), 100_000)
        self.assertAlmostEqual(event["weight"], 200_000, delta=50_000)
