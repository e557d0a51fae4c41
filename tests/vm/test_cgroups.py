"""The layouts on which a sample's cgroup id says nothing, and the one on which it does."""

import collections

import harness
from guest import Guest

SCRIPT = """
U=/sys/fs/cgroup/unified
S=/sys/fs/cgroup/systemd
EVENT=--event=page-faults:1:0:0:1
enter() { for top in $TOPS; do mkdir -p $top/$1; echo $$ >$top/$1/cgroup.procs; done; }
leave() { enter .; for top in $TOPS; do rmdir $top/$1; done; }

record() {
    enter old.service
    mkfifo go
    faults 100 <go &
    exec 3>go
    enter .
    opcontrol --session-dir=$1 --start $EVENT --callgraph=0 --exclude-cgroup=/hidden 3>&-
    exec 3>&-
    wait $!
    leave old.service
    rm go
    for step in web.service:200 hidden:400 db.service:800; do
        enter ${step%:*}
        faults ${step#*:}
        leave ${step%:*}
    done
    opcontrol --session-dir=$1 --shutdown
}

mount -t tmpfs none /sys/fs/cgroup
mkdir $U $S /sys/fs/cgroup/perf_event
mount -t cgroup2 none $U
TOPS=$U
record fresh
echo +memory >$U/cgroup.subtree_control
record unified

mount -t cgroup -o none,name=systemd none $S
until mount -t cgroup -o perf_event none /sys/fs/cgroup/perf_event; do sleep 0.2; done
TOPS="$U $S"
record hybrid

# In a pid namespace the kernel's reports of moves are of no use, as they are closed to a user.
enter first.service
mkdir $U/second.service $S/second.service
unshare -pf --mount-proc operf --session-dir=polled --event=cpu-clock:2000000:0:0:1 sh -ec "
    before 1500
    sh -ec 'for top in $TOPS; do echo \\$\\$ >\\$top/second.service/cgroup.procs; done
            exec after 1500'"
"""


class Cgroups(harness.Test):
    def samples(self, session, function):
        self.session = session
        found = collections.Counter()
        for row in self.report("--by=unit,symbol")["rows"]:
            if row["symbol"] == function:
                found[row["unit"]] += row["samples"]
        return found

    def test_every_layout(self):
        guest = Guest(self.dir)
        for name in ("oprofiled", "opcontrol", "operf"):
            guest.add_program(self.commands / name)
        for program in (self.build("faults.c"), self.named("before"), self.named("after")):
            guest.add_program(program)
        out = guest.run(SCRIPT)

        for layout in ("fresh", "unified", "hybrid"):
            with self.subTest(layout):
                found = self.samples(out / layout, "touch")
                self.assertEqual({unit: count // 100 for unit, count in found.items()},
                                 {"old.service": 1, "web.service": 2, "db.service": 8})
        for function, unit in (("before", "first.service"), ("after", "second.service")):
            found = self.samples(out / "polled", function)
            self.assertLessEqual(set(found), {unit, "[unknown]"})
            self.assertGreater(found[unit], found.total() / 2, found)
