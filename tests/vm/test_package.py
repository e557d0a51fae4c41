"""The Debian package and its service, in a guest with systemd as PID 1."""

import json
import re
import shutil
import unittest
from pathlib import Path
from unittest import mock

from guest import CACHE, DISK, Guest, ask
from harness import Run, compiled

# Whatever is left out need not be unpacked or run by the emulator.
UNWANTED = re.compile(r"/usr/share/(doc|info|lintian|locale|man|zoneinfo)/"
                      r"|.*/(gconv|system-generators|(sysinit|timers).target.wants)/")

# The guest's files are copies of this host's, but for these.
FILES = {
    "etc/passwd": "root:x:0:0::/root:/bin/sh\nuser:x:1000:1000::/home/user:/bin/sh\n",
    "etc/group": "root:x:0:\nadm:x:4:\nuser:x:1000:\n",
    "etc/machine-id": "",
    # Its cgroup is gone when systemctl start returns.
    "etc/systemd/system/work@.service": """
[Service]
Type=oneshot
CPUAffinity=1
ExecStart=named 1000
""",
    "etc/systemd/system/test.service": f"""
[Unit]
Wants=systemd-journald.service
After=basic.target systemd-journald.service
[Service]
Type=oneshot
WorkingDirectory=/out
StandardOutput=tty
TTYPath=/dev/ttyS0
ExecStart=sh -c '(sh -eux /script; echo $$? >status) 2>&1 | tee trace'
ExecStart=sh -c 'journalctl -u opsight -u opserve -u opship >>trace; tar -cf {DISK} .; sync'
ExecStart=systemctl poweroff -ff
""",
}

SCRIPT = """
pid() { systemctl show -P MainPID opsight; }
as_user() { setpriv --reuid=1000 --regid=1000 --clear-groups "$@"; }
get() {
    printf 'GET %s HTTP/1.0\\r\\nHost: localhost\\r\\nAuthorization: Bearer %s\\r\\n\\r\\n' "$1" \\
        "$(cat /etc/oprofile/opserve.token)" |
        bash -c 'exec 3<>/dev/tcp/127.0.0.1/7097 && cat >&3 && cat <&3'
}

[ "$(cat /proc/sys/kernel/perf_event_paranoid)" = 3 ]
dpkg -i /opsight.deb
systemctl is-enabled opsight
systemctl is-active opsight
[ "$(readlink /proc/"$(pid)"/ns/mnt)" = "$(readlink /proc/1/ns/mnt)" ]
opcontrol --status --format=json | grep '"unwinding": *"bpf"'

first=$(pid)
echo 'frequency = fast' >>/etc/oprofile/daemonrc
systemctl reload opsight && exit 1
printf 'frequency = 49\\ngroup = adm\\n' >/etc/oprofile/daemonrc
systemctl reload opsight
[ "$(pid)" = "$first" ]

# A user's private program on a file system that goes away, and a JIT's names in /tmp.
mount -t tmpfs -o mode=700,uid=1000 none /home/user
install -o 1000 -m 700 /usr/local/bin/named /home/user
as_user /home/user/named 1500 </dev/null
umount /home/user
as_user jit anon 'map:@0 100 compiled_code
' run:0:1500
opcontrol --dump
opreport -l >report
setpriv --reuid=1000 --regid=4 --clear-groups opreport -l >groups_report

systemctl start work@first
echo 0 >/sys/devices/system/cpu/cpu1/online
opcontrol --dump
echo 1 >/sys/devices/system/cpu/cpu1/online
opcontrol --dump
systemctl start work@online
opcontrol --dump
[ "$(pid)" = "$first" ]

opcontrol --off-cpu
for _ in 1 2 3 4 5; do
    awkward plain 20000 wide
    waits partners 500
    opcontrol --dump
    opreport --format=folded event:cpu-clock comm:awkward >running
    opreport --format=folded event:off-cpu comm:waits >waiting
    grep -q 'main;wide;wide' running && grep -q 'main;measure;slumber' waiting && break
done

kill -9 "$first"
until sleep 3 && systemctl -q is-active opsight; do :; done
[ "$(pid)" != "$first" ]
systemctl start work@restarted
opcontrol --dump
opreport --by=unit,symbol --format=json image:/usr/local/bin/named >units
opreport --by=cgroup unit:work@online | grep ' /system.slice/system-work.slice/work@online.service$'

# As the README has it.
now=$(date +%H:%M)
systemctl start work@now
opcontrol --dump
opreport --by=unit,app "since:$now" | grep work@now

# As opserve(8) and opship(8) have it. Nothing listens where opship sends.
systemctl is-enabled opserve opship && exit 1
echo opsight:x:900:opship >>/etc/group
echo opship:x:900:900::/:/bin/false >>/etc/passwd
echo GROUP=opsight >>/etc/oprofile/daemonrc
systemctl reload opsight
(umask 077; echo 0123456789abcdefghijklmn >/etc/oprofile/opserve.token)
printf 'clickhouse=http://127.0.0.1:8123\\nhost=guest\\n' >/etc/oprofile/opship.conf
systemctl enable --now opserve opship
until get /metrics >metrics; do systemctl is-active opserve; sleep 1; done
get "/?unit=work@now" >page
until journalctl -u opship | grep 127.0.0.1; do systemctl is-active opship; sleep 1; done
ls /var/lib/oprofile/samples/.ship >shipping
systemctl disable --now opship

opcontrol --shutdown
[ "$(systemctl show -P ActiveState opsight)" = inactive ]
opcontrol --start
systemctl is-active opsight

before=$(pid)
dpkg -i /opsight.deb
[ "$(pid)" != "$before" ]
opcontrol --status --format=json | grep '"frequency": *49'
opreport -l image:/home/user/named | grep private_work

dpkg --remove opsight
[ "$(pid)" = 0 ]
systemctl is-active opserve && exit 1
ls /var/lib/oprofile/samples/current/*.slice
rm /etc/oprofile/opserve.token
dpkg --purge opsight
[ ! -e /var/lib/oprofile ]
[ ! -e /etc/oprofile ]
"""


def installed_closure(depends):
    """The essential packages of this host, those of a Depends field, and all that they need."""
    rows = [line.split("\t") for line in ask(
        "dpkg-query", "-W", "-f", "${db:Status-Status}\t${binary:Package}\t${Essential}\t"
        "${Package},${Provides}\t${Pre-Depends},${Depends}\n").splitlines()]
    providers, needs = {}, {}
    for status, name, essential, provides, needed in rows:
        if status == "installed":
            needs[name] = needed
            depends += f",{name}" if essential == "yes" else ""
            for provided in re.findall(r"(?:^|, ?)([^\s,]+)", provides):
                providers.setdefault(provided, name)
    providers.update({name.split(":")[0]: name for name in needs})
    found, wanted = set(), depends.split(",")
    while wanted:
        choices = re.findall(r"(?:^|\|) ?([^\s:|]+)", wanted.pop())
        name = next((providers[choice] for choice in choices if choice in providers), None)
        if name and name not in found:
            found.add(name)
            wanted += needs[name].split(",")
    return sorted(found)


def install_debian(root, depends):
    """A Debian system made of this host's own packages, so that nothing has to be fetched."""
    for name in ("bin", "sbin", "lib", "lib64"):
        (root / "usr" / name).mkdir(parents=True)
        (root / name).symlink_to(f"usr/{name}")
    packages = installed_closure(depends)
    for path in map(Path, re.findall(r"(?m)^/.+", ask("dpkg-query", "-L", *packages))):
        target = root / path.relative_to("/")
        if UNWANTED.match(str(path)) or target.is_symlink() or not path.exists():
            continue
        target.parent.mkdir(parents=True, exist_ok=True)
        if path.is_dir() and not path.is_symlink():
            target.mkdir(exist_ok=True)
        elif not target.exists():
            shutil.copy(path, target, follow_symlinks=False)
    for name in ("out", "home/user", "var/lib/dpkg/info", "var/lib/dpkg/updates"):
        (root / name).mkdir(parents=True, exist_ok=True)
    (root / "tmp").chmod(0o1777)
    (root / "var/lib/dpkg/info/format").write_text("1\n")
    (root / "var/lib/dpkg/status").write_text(ask("dpkg-query", "-s", *packages))
    for name in packages:
        (root / f"var/lib/dpkg/info/{name}.list").write_text("/.\n")
    for name, text in FILES.items():
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_text(text)
    for name in ("init", "sbin/init"):
        (root / name).symlink_to("/lib/systemd/systemd")
    root.chmod(0o755)


class Package(unittest.TestCase):
    @mock.patch("guest.PATIENCE", 400)
    def test_from_installation_to_purge(self):
        debs = list((CACHE.parent / "package").glob("opsight_*.deb"))
        if not debs or not Path("/lib/systemd/systemd").exists():
            self.skipTest("needs the package that scripts/package builds, and systemd's files")
        guest = Guest(Run.scratch)
        install_debian(guest.root, "systemd,mount," + ask("dpkg-deb", "-f", debs[0], "Depends"))
        guest.add(debs[0], "/opsight.deb")
        guest.add(compiled("named.c", "-DNAME=private_work"), "/usr/local/bin/named")
        guest.add(compiled("jit.c"), "/usr/local/bin/jit")
        for name in ("awkward", "waits"):
            guest.add(compiled(f"{name}.c", "-O2", "-fomit-frame-pointer"),
                      f"/usr/local/bin/{name}")
        (guest.root / "script").write_text(SCRIPT)
        # At fixed addresses, the emulator translates each library only once.
        out = guest.boot("systemd.unit=test.service", "systemd.show_status=0", "norandmaps",
                         "mitigations=off")
        trace = (out / "trace").read_text(errors="replace")
        self.assertEqual((out / "status").read_text(), "0\n", trace)
        for name in ("report", "groups_report"):
            report = (out / name).read_text()
            self.assertRegex(report, r"(?m) (do|__?x64_sys)_\w+$")
        self.assertRegex((out / "report").read_text(), r"(?s)(?=.*private_work)(?=.*compiled_code)")
        self.assertRegex((out / "running").read_text(), r";_start;.*;main;wide;wide;plain;touch")
        self.assertRegex((out / "waiting").read_text(),
                         r";_start;.*;slumber;.*;__schedule_\[k\];\[blocked\] \d{6}")
        rows = json.loads((out / "units").read_text())["rows"]
        units = {row["unit"]: row["samples"] for row in rows if row["symbol"] == "private_work"}
        self.assertEqual(set(units), {"work@first.service", "work@online.service",
                                      "work@restarted.service"})
        self.assertGreater(min(units.values()), 15, units)
        self.assertRegex((out / "metrics").read_text(), r"(?s)\AHTTP/1.. 200 .*\nopsight_")
        self.assertRegex((out / "page").read_text(), r"(?s)\AHTTP/1.. 200 .*private_work")
        self.assertRegex((out / "shipping").read_text(), r"(?s)(?=.*fence)(?=.*outbox)", trace)
