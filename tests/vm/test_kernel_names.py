"""Names of kernel code, where that takes loading modules, changing sysctls or a reboot."""

import collections
import re

import harness
from guest import Guest
from harness import matching

# `digest MILLISECONDS md4` then runs as the thread md4, in the module md4.
PRELUDE = """
insmod /modules/af_alg.ko
insmod /modules/algif_hash.ko
# Their start-up code is freed late, and its addresses only with an unloading.
sleep 0.5
insmod /modules/md4.ko
rmmod md4
control() { opcontrol --session-dir=/out/session "$@"; }
record() { control --start --frequency=500 --callgraph=0; }
report() { opreport --session-dir=/out/session "$@"; }
load() { insmod "/modules/$1.ko"; awk -v name="$1" '$1 == name { print $6 }' /proc/modules >>at; }
"""
UNNAMED = r"kallsyms\+0x\w+_\[k\]$"


def read_folded(path):
    lines = (line.rsplit(" ", 1) for line in path.read_text().splitlines())
    return collections.Counter({stack: int(count) for stack, count in lines})


class Kernel(harness.Test):
    def setUp(self):
        super().setUp()
        self.guest = Guest(self.dir)
        for name in harness.COMMANDS:
            self.guest.add_program(self.commands / name)
        for name in ("bpf", "digest"):
            self.guest.add_program(harness.compiled(f"{name}.c"), name)
        self.guest.add_modules("af_alg", "algif_hash", "md4", "rmd160", "raid6_pq")

    def profile(self, script):
        """The stacks of a script that calls `record`. Its files are then in `out`."""
        self.out = self.guest.run(
            f"{PRELUDE}{script}\ncontrol --shutdown\nreport --format=folded >folded 2>warnings")
        return read_folded(self.out / "folded")

    def words(self, name):
        return (self.out / name).read_text().split()

    def assert_mostly_in(self, stacks, module):
        """The thread of that name spent most of its time in the module's functions."""
        self.assertGreater(matching(stacks, f"^{module};{module}_"),
                           max(100, matching(stacks, f"^{module};") / 2), stacks.most_common(20))

    def assert_none(self, stacks, pattern):
        self.assertEqual([stack for stack in stacks if re.search(pattern, stack)], [])

    def test_modules_that_share_an_address_keep_their_own_names_after_they_have_gone(self):
        stacks = self.profile("""
            record
            for module in md4 rmd160; do
                load $module
                digest 2000 $module
                control --dump
                rmmod $module
            done
            for module in $(yes md4 rmd160 | head -n 10); do
                load $module
                digest 70 $module
                rmmod $module
            done
        """)
        self.assertEqual(len(set(self.words("at")[:2])), 1, "they did not share an address")
        self.assert_mostly_in(stacks, "md4")
        self.assert_mostly_in(stacks, "rmd160")
        self.assert_none(stacks, "^md4;rmd160|^rmd160;md4")

    def test_what_ran_around_an_unseen_swap_has_no_name(self):
        stacks = self.profile("""
            load md4
            record
            control --dump
            killall -STOP oprofiled
            digest 1500 md4
            rmmod md4
            load rmd160
            digest 1500 rmd160
            killall -CONT oprofiled
        """)
        self.assertEqual(len(set(self.words("at"))), 1, "they did not share an address")
        self.assert_none(stacks, "^md4;rmd160|^rmd160;md4")
        for module in ("md4", "rmd160"):
            self.assertGreater(matching(stacks, f"^{module};{UNNAMED}"), 100)

    def test_code_outside_the_text_takes_no_neighbours_name(self):
        stacks = self.profile("""
            mount -t tracefs tracefs /sys/kernel/tracing
            echo vfs_read >/sys/kernel/tracing/set_ftrace_filter
            echo function >/sys/kernel/tracing/current_tracer
            load md4
            record
            digest 1500 md4
            # This one runs benchmarks before it goes live.
            insmod /modules/raid6_pq.ko
            dd if=/dev/zero of=/dev/null bs=1 count=500000
        """)
        self.assert_mostly_in(stacks, "md4")
        self.assertGreater(matching(stacks, f"^insmod;{UNNAMED}"), 30)
        self.assertGreater(matching(stacks, f"^dd;{UNNAMED}"), 0, "the trampoline")
        self.assert_none(stacks, "^(dd|insmod);(md4|af_alg|algif_hash|_etext)")

    def test_bpf_programs_have_the_names_that_this_kernel_gives_them(self):
        stacks = self.profile("""
            mkfifo /tmp/go
            for name in short longer_than_a_program_may_be_called; do
                bpf 500 -w $name </tmp/go >/tmp/$name &
            done
            exec 3>/tmp/go
            until [ "$(cat /tmp/short /tmp/longer* | grep -c ready)" = 2 ]; do sleep 0.1; done
            record 3>&-
            exec 3>&-
            wait
            bpf 500 late | cat - /tmp/short /tmp/longer* | grep -v ready >names
        """)
        self.assertEqual(len(set(self.words("names"))), 6)
        for name in self.words("names"):
            self.assertGreater(stacks[f"bpf;{name}_[k]"], 20, name)

    def test_hidden_addresses_give_one_row_and_a_warning(self):
        stacks = self.profile("""
            echo 2 >/proc/sys/kernel/kptr_restrict
            record
            load md4
            digest 1000 md4
        """)
        self.assertEqual({stack.split(";")[-1] for stack in stacks if stack.endswith("_[k]")},
                         {"[kernel]_[k]"})
        self.assertGreater(stacks["md4;[kernel]_[k]"], 100)
        self.assertIn("kernel.kptr_restrict", (self.out / "warnings").read_text())

    def test_session_keeps_its_names_in_a_boot_with_other_addresses(self):
        work = """
            grep -m 1 ' _stext$' /proc/kallsyms >text
            load {0}
            record
            digest 1000 {0}
            dd if=/dev/zero of=/dev/null bs=1 count=100000
        """
        first = self.profile(work.format("md4"))
        first_text = self.words("text")
        self.guest.add(self.out / "session", "/out/session")
        # One boot in some hundreds draws the same offset.
        for _ in range(3):
            both = self.profile("report --format=folded >before" + work.format("rmd160"))
            if self.words("text") != first_text:
                break
        self.assertNotEqual(self.words("text"), first_text)
        self.assertEqual(read_folded(self.out / "before"), first)
        self.assertEqual(first - both, {})
        for stacks, module in ((first, "md4"), (both - first, "rmd160")):
            self.assert_mostly_in(stacks, module)
            self.assertGreater(matching(stacks, "^dd;(vfs_read|vfs_write|read_zero)_"), 5)
