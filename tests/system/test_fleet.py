"""opship and opreport --from, on made-up stores: against two real shards, and against mocks."""

import collections
import gzip
import json
import os
import shutil
import signal
import struct
import subprocess
import threading
import time

import harness
import servers

# A midnight, with the three hosts' first ten minutes around it.
START = 20000 * 86400 - 300
HOSTS = ("web-1", "web-2", "o'db \\é")
WHOLE_REPLY = b"\x00\x13the end of the rows"


def moment(seconds):
    return time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime(START + seconds))


def role(host):
    return f"--label=role={host[:3]}"


class FleetTest(harness.Test):
    def setUp(self):
        super().setUp()
        self.tool = self.commands.parent / "tests/tools/host"
        if not self.tool.exists():
            self.skipTest("needs tests/tools/host from the build")
        if "without libcurl" in self.ask("none", status=1).err:
            self.skipTest("this build is without libcurl")

    def host(self, name, *words):
        self.execute(self.tool, self.dir / name, *words)

    def record(self, name, start, count, *more):
        self.host(name, "record", len(name) + ord(name[-1]), START + start, count, *more)

    def names(self, name):
        """Each file's sequence numbers."""
        return [tuple(int(number) for number in path.name.split(".")[0].split("-"))
                for path in sorted((self.dir / name / "samples/current").glob("0*"))]

    def shipping(self, name, *arguments):
        return (self.commands / "opship", f"--session-dir={self.dir / name}", f"--host={name}",
                *arguments)

    def ship(self, name, *arguments, status=0):
        return self.execute(*self.shipping(name, "--once", *arguments), status=status)

    def ask(self, url, *arguments, status=0):
        return self.execute(self.commands / "opreport", f"--from={url}", *arguments, status=status)

    def mock(self, answer, **options):
        mock = servers.Mock(answer, **options)
        self.addCleanup(mock.close)
        return mock

    def secret(self, text):
        path = self.dir / "secret"
        path.write_text(text + "\n")
        path.chmod(0o600)
        return path


class Refusals(FleetTest):
    def test_nothing_is_sent_without_a_destination(self):
        self.record("a", 0, 1)
        config = self.dir / "opship.conf"
        config.write_text("# clickhouse=http://127.0.0.1:1\n")
        self.assertIn("no destination", self.ship("a", f"--config={config}", status=1).err)
        self.assertFalse((self.dir / "a/samples/.ship").exists())
        config.write_text("\nhunter2\n")
        said = self.ship("a", f"--config={config}", status=1).err
        self.assertIn("opship.conf:2", said)
        self.assertNotIn("hunter2", said)

    def test_what_a_fleet_cannot_answer(self):
        mock = self.mock(lambda _: None)
        for words in ("-d", "-lg", "-lw", "--calls", "--by=line", "--by=cmdline", "--by=latency",
                      "-l --sort=vma", "session:x", "archive:x", "--root=/", "--session-dir=x"):
            self.assertRegex(self.ask(mock.url, *words.split(), status=1).err, "fleet|--from")
        said = self.ask(mock.url.replace("//", "//me:hunter2@"), status=1).err
        self.assertIn("from a file", said)
        self.assertNotIn("hunter2", said)
        self.assertEqual(mock.requests, [])
        self.record("session", 0, 1)
        for word in ("host:a", "--by=host", "--partial"):
            self.assertIn("--from", self.opreport(word, status=1).err)

    def test_a_reply_must_be_whole(self):
        for reply, saying in (((200, WHOLE_REPLY), "has no samples"),
                              ((200, b""), "cut short"),
                              ((200, WHOLE_REPLY[:-1]), "cut short"),
                              ((200, b"\x01" + WHOLE_REPLY[1:]), "cut short"),
                              ((200, b"\x02\0\0Code: 241, full"), "too much.*Code: 241"),
                              ((200, WHOLE_REPLY + b"Code: 279, gone"), "--partial.*shard"),
                              ((307, b"", ("Location", "/else")), "redirects are not")):
            mock = self.mock(lambda _: reply)
            done = self.ask(mock.url, status=1)
            self.assertRegex(done.err, saying)
            self.assertEqual((done.out, len(mock.requests)), ("", 1))


class Mocked(FleetTest):
    is_slow = True

    def certificate(self, name, address, *signer):
        path = self.dir / f"{name}.pem"
        subprocess.run(["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt",
                        "ec_paramgen_curve:prime256v1", "-nodes", "-subj", f"/CN={name}",
                        "-addext", f"subjectAltName=IP:{address}", "-keyout", path, "-out", path,
                        *signer], check=True, capture_output=True)
        return path

    def test_tls_and_credentials(self):
        self.need_tools("openssl")
        self.record("a", 0, 1)
        authority = self.certificate("authority", "127.0.0.9")
        stranger = self.certificate("stranger", "127.0.0.9")
        good, misnamed = (self.mock(lambda _: (200, b""),
                                    certificate=self.certificate(name, address, "-CA", authority))
                          for name, address in (("good", "127.0.0.1"), ("other", "127.0.0.2")))
        secret = f"--clickhouse-credentials={self.secret('me:hunter2')}"
        for mock, *trust in ((good,), (good, f"--ca-file={stranger}"),
                             (misnamed, f"--ca-file={authority}")):
            self.assertIn("certificate",
                          self.ship("a", f"--clickhouse={mock.url}", secret, *trust, status=1).err)
            self.assertEqual(mock.requests, [])
        echo = self.mock(lambda request: (500, b"hunter2 " + bytes(request.headers)))
        self.assertNotRegex(self.ship("a", f"--clickhouse={echo.url}", secret, status=1).err,
                            "hunter2|bWU6")
        self.ship("a", f"--clickhouse={good.url}", secret, f"--ca-file={authority}")
        self.assertEqual([request.headers["Authorization"] for request in good.requests],
                         ["Basic bWU6aHVudGVyMg=="] * 3)
        (self.dir / "secret").chmod(0o644)
        self.assertIn("chmod", self.ship("a", f"--clickhouse={good.url}", secret, status=1).err)

    def test_pyroscope(self):
        pushes, faults, script = [], [], []

        def answer(request):
            if script and script[0] != 200:
                status = script.pop(0)
                return status and (status, b'{"code": "scripted"}')
            del script[:1]
            try:
                assert request.headers["X-Scope-OrgID"] == "us"
                assert request.headers["Authorization"] == "Bearer t0ken"
                pushes.append(servers.Push(request))
            except Exception as fault:
                faults.append(fault)
            return 200, b""

        now = int(time.time()) - START
        self.record("session", now - 7200, 2)
        self.record("session", now - 100, 3)
        self.record("session", now - 70, 1, 40000)
        options = (f"--pyroscope={self.mock(answer).url}", "--pyroscope-tenant=us",
                   f"--pyroscope-credentials={self.secret('Bearer t0ken')}", "--label=role=web")
        script += [200, 429, 200, 503, 401]
        first = self.ship("session", *options, status=1).err
        if "--without-protobuf" in first:
            self.skipTest("this build is without protobuf")
        self.assertRegex(first, "(?s)not sending 2 slices that are too old.*status 429")
        for status in (503, 401):
            self.assertIn(f"status {status}", self.ship("session", *options, status=1).err)
        self.ship("session", *options)
        self.assertEqual(faults, [])
        self.assertEqual(len({push.id for push in pushes}), 8)
        for name, event in (("process_cpu", "cpu-clock"), ("off_cpu", "off-cpu")):
            self.assertEqual(
                sum(push.samples for push in pushes if push.labels["__name__"] == name),
                self.total("--since=10m", f"event:{event}"))
        self.assertEqual(pushes[0].labels, {"__name__": "process_cpu", "host": "session",
                                            "role": "web", "service_name": "opsight"})
        if shutil.which("go"):
            (self.dir / "push.pb.gz").write_bytes(pushes[0].pprof)
            self.environment["HOME"] = str(self.dir)
            self.assertIn(" of 150 total", self.execute("go", "tool", "pprof", "-symbolize=none",
                                                        "-sample_index=0", "-top",
                                                        "push.pb.gz").out)

        # What is refused for good, or may have arrived, is not sent again.
        self.record("session", now - 60, 2)
        script += [400, None]
        self.assertRegex(self.ship("session", *options).err,
                         "giving up.*status 400.*\n.*giving up.*may have arrived")
        self.assertEqual((len(pushes), faults), (10, []))

    def test_pyroscope_gets_nothing_twice_from_a_killed_opship(self):
        def answer(_):
            if len(mock.requests) == 1:
                started.wait()
                shipper.kill()
            return 200, b""

        started = threading.Event()
        mock = self.mock(answer)
        self.record("a", int(time.time()) - START - 60, 1)
        shipper = self.spawn(*self.shipping("a", "--once", f"--pyroscope={mock.url}"))
        started.set()
        if "--without-protobuf" in self.finish(shipper, None).err:
            self.skipTest("this build is without protobuf")
        self.assertIn("may have arrived", self.ship("a", f"--pyroscope={mock.url}").err)
        self.assertEqual([servers.Push(request).labels["__name__"] for request in mock.requests],
                         ["process_cpu", "off_cpu"])

    def test_each_destination_has_its_fence(self):
        url = self.mock(lambda _: (200, b"")).url
        for count, destination in ((2, "clickhouse"), (2, "pyroscope"), (2, None)):
            self.record("a", 10 * len(self.names("a")), count)
            if destination and "protobuf" in self.ship("a", f"--{destination}={url}",
                                                       status=None).err:
                self.skipTest("this build is without protobuf")
        self.host("a", "upkeep", START + 9999)
        self.assertEqual(self.names("a"), [(1, 2), (3, 4), (5, 6)])

    def test_a_batch_does_not_end_within_a_claim(self):
        mock = self.mock(lambda _: (200, b""))
        self.record("a", 0, 2)
        claim = self.dir / "a/samples/current/.new-claim-0000000001-0000000003.slice"
        claim.touch()
        self.ship("a", f"--clickhouse={mock.url}", status=1)
        self.assertEqual(mock.requests, [])
        claim.unlink()
        self.ship("a", f"--clickhouse={mock.url}")
        self.assertEqual(len(mock.requests), 3)

    def test_a_damaged_cursor_stops_its_destination(self):
        refusing = self.mock(lambda _: (503, b""))
        for suffix in ("cursor", "outbox"):
            mock = self.mock(lambda _: (200, b""))
            self.record(suffix, 0, 2)
            self.ship(suffix, f"--clickhouse={refusing.url}", status=1)
            path = self.dir / suffix / f"samples/.ship/clickhouse.{suffix}"
            path.write_bytes(path.read_bytes()[:-1])
            self.assertIn(path.name, self.ship(suffix, f"--clickhouse={mock.url}", status=1).err)
            self.assertEqual(mock.requests, [])
            path.with_suffix(".cursor").unlink()
            self.ship(suffix, f"--clickhouse={mock.url}")
            self.assertEqual(len(mock.requests), 3)

    def test_upkeep_bears_whatever_the_follower_leaves(self):
        def fence(*numbers):
            return b"OPSFENCE" + struct.pack("<IIQQ", 1, 0, *numbers)

        self.record("a", 0, 30)
        state = self.dir / "a/samples/.ship"
        state.mkdir()
        os.mkfifo(state / "pipe.fence")
        os.mkfifo(state / "0000000001-0000000001.slice")
        (self.dir / "elsewhere").write_bytes(fence(29, 29))
        (state / "link.fence").symlink_to(self.dir / "elsewhere")
        (state / "short.fence").write_bytes(fence(29, 29)[:-1])
        (state / "directory.fence").mkdir()
        for i in range(1, 28, 2):
            (state / f"{i}.fence").write_bytes(fence(i, i + 1))
            os.truncate(state / f"{i}.fence", 1 << 32)
        self.host("a", "upkeep", START + 9999)
        self.assertEqual(len(self.names("a")), 1 + 4 * 2)
        self.assertNotIn(29, [last for _, last in self.names("a")])
        self.host("a", "upkeep", START + 9999, 600)
        self.assertEqual(self.names("a"), [])


class Sharded(FleetTest):
    is_slow = True

    def setUp(self):
        super().setUp()
        self.need_tools("clickhouse-server", "clickhouse-client")
        self.shards = servers.start_cluster(self.dir,
                                            self.execute(self.commands / "opship", "--schema").out)
        self.processes += [shard.process for shard in self.shards]
        self.url = self.shards[0].url
        self.to_fleet = f"--clickhouse={self.url}"

    def local(self, name, *arguments, status=0):
        return self.execute(self.commands / "opreport", f"--session-dir={self.dir / name}",
                            "--since=2000-01-01", *arguments, status=status)

    def sums(self, text, arguments):
        """The numbers of a report, by all else that its lines or rows say."""
        found = collections.Counter()
        if "--format=folded" in arguments:
            for line in text.splitlines():
                stack, count = line.rsplit(" ", 1)
                found[stack] += int(count)
            return found
        report = json.loads(text)
        found["lost"] = sum(report["lost"].values())
        for row in report["events"] + report["rows"]:
            name = tuple((key, value) for key, value in row.items() if isinstance(value, str)
                         and "address" not in key or key in ("tgid", "cpu"))
            for column in row.get("counts", [row]):
                for unit in ("samples", "weight"):
                    found[name, column.get("event"), unit] += column[unit]
        return +found

    def assert_sum(self, hosts, *arguments, chosen=()):
        if "--format=folded" not in arguments:
            arguments = ("--format=json", "--merge=cpu", *arguments)
        expected = sum((self.sums(self.local(name, *arguments).out, arguments) for name in hosts),
                       collections.Counter())
        self.assertGreater(len(expected), 3)
        self.assertEqual(self.sums(self.ask(self.url, *arguments, *chosen).out, arguments),
                         expected, arguments)

    def ship_and_kill(self, name):
        """The samples arrive, and opship never hears of it."""
        def answer(request):
            reply = servers.relay(request, self.url)
            if "opsight.samples" in request.path:
                started.wait()
                shipper.kill()
            return reply

        started = threading.Event()
        shipper = self.spawn(*self.shipping(name, f"--clickhouse={self.mock(answer).url}",
                                            role(name)))
        started.set()
        self.finish(shipper, -signal.SIGKILL)

    def rows(self, table):
        return int(self.shards[0].sql(f"SELECT count() FROM opsight.{table}"))

    def test_three_hosts_through_an_outage_and_a_kill(self):
        for shard in self.shards:
            shard.sql("SYSTEM STOP MERGES")
        for name in HOSTS:
            self.record(name, 0, 12)
            self.ship(name, self.to_fleet, role(name))
        far = [name for name in HOSTS if self.shards[1].sql(
            "SELECT count() FROM opsight.slices_shard "
            f"WHERE hex(host) = '{name.encode().hex().upper()}'") != "0"]
        near = [name for name in HOSTS if name not in far]
        self.assertTrue(far and near, far)

        self.record(near[0], 120, 3)
        self.ship_and_kill(near[0])
        self.shards[1].kill()
        self.assertRegex(self.ask(self.url, status=1).err, "--partial.*shard cannot be reached")
        partial = self.ask(self.url, "--partial", "--by=host", "--format=json")
        self.assertIn("PARTIAL", partial.err)
        self.assertIs(json.loads(partial.out)["partial"], True)
        self.assertEqual({row["host"] for row in json.loads(partial.out)["rows"]}, set(near))
        for name in ("text", "svg", "callgrind", "speedscope"):
            self.assertIn("PARTIAL", self.ask(self.url, "--partial", f"--format={name}").out)
        if "protobuf" not in self.ask(self.url, "--partial", "--format=pprof", "-o", "partial.gz",
                                      status=None).err:
            self.assertIn(b"PARTIAL", gzip.decompress((self.dir / "partial.gz").read_bytes()))
        page = self.ask(self.url, "--partial", "--format=html").out
        data = json.loads(page.rpartition('id="data">')[2].removesuffix("</script>\n"))
        self.assertTrue(data["sides"][0]["isPartial"])
        self.assertEqual((data["keys"][0]["name"], set(data["keys"][0]["values"])),
                         ("host", set(near)))
        for name in HOSTS:
            self.record(name, 10 * len(self.names(name)), 60 - len(self.names(name)))
        self.ship(far[0], self.to_fleet, role(far[0]), status=1)
        waiting = self.spawn(*self.shipping(far[0], self.to_fleet, role(far[0]), "--interval=50ms"))
        self.expect_line(waiting.stderr, "a shard cannot be reached")
        self.shards[1].launch()
        self.processes.append(self.shards[1].process)
        self.shards[1].wait()
        self.wait_until(lambda: self.shards[1].sql("SELECT max(end_ns) FROM opsight.samples_shard")
                        == str((START + 600) * 10**9), "opship catches up")
        waiting.terminate()
        self.finish(waiting)
        for name in HOSTS:
            self.ship(name, self.to_fleet, role(name))
        self.assertGreater(self.rows("samples_shard"), self.rows("samples_shard FINAL"))
        self.assertNotIn("PARTIAL", self.ask(self.url, "--partial").out)
        self.compare_reports()
        self.compare_views()
        self.change_a_label()

    def compare_reports(self):
        some_time = f"--since={moment(95)}", f"--until={moment(430)}"
        for arguments in (["-l"], ["-c"], ["--by=unit"], ["--by=app,image,comm,pid,cpu"],
                          ["--by=unit", *some_time], ["--format=folded"],
                          ["--format=folded", "event:off-cpu", *some_time],
                          ["--by=symbol", "unit:queue", "comm:w*", "app:o'b*", "cpu:1"],
                          ["--by=cgroup", "unit:x');*", "tgid:103"],
                          ["--by=image", "-x"], ["--by=symbol", "image-exclude:*/host"]):
            self.assert_sum(HOSTS, *arguments)
        self.assert_sum(HOSTS[:2], "--by=symbol", chosen=["host:role=web"])
        self.assert_sum(HOSTS[2:], "--by=unit", chosen=["host:o'db*"])
        by_host = json.loads(self.ask(self.url, "--by=host", "--format=json",
                                      "event:cpu-clock").out)
        self.assertEqual({row["host"]: row["samples"] for row in by_host["rows"]},
                         dict.fromkeys(HOSTS, 60 * 150))
        self.assertIn("no samples of those hosts", self.ask(self.url, "host:' OR 1", status=1).err)
        self.assertIn("no samples match", self.ask(self.url, "comm:' OR 1", status=1).err)

    def compare_views(self):
        for arguments in (["--tree"], ["--tree=callers", "--by=unit"], ["--timeline"],
                          ["--by=unit", "--format=csv"],
                          ["--by=symbol", "{", f"until:{moment(300)}", "}",
                           "{", f"since:{moment(300)}", "}"]):
            self.assertEqual(self.ask(self.url, "host:web-1", *arguments).out,
                             self.local("web-1", *arguments).out)
        self.assertEqual(self.ask(self.url, "host:web-1").out, self.local("web-1", "-mcpu").out)
        for name in ("xml", "speedscope", "callgrind", "svg", "html"):
            self.assertIn("brien", self.ask(self.url, f"--format={name}", "event:cpu-clock").out)
        self.assertIn("were refused", self.ask(
            self.url, f"--credentials={self.secret('reader:wrong')}", status=1).err)
        self.ask(self.url, f"--credentials={self.secret('reader:hunter2')}")
        self.assertIn("too much", self.ask(
            self.url, f"--credentials={self.secret('capped:x')}", status=1).err)

    def change_a_label(self):
        for name in HOSTS:
            self.record(name, 600, 2)
            self.ship(name, self.to_fleet, "--label=role=spare")
        for pattern, slices in (("role=spare", dict.fromkeys(HOSTS, 2)),
                                ("role=web", dict.fromkeys(HOSTS[:2], 60)),
                                ("role=spare,web-1", {**dict.fromkeys(HOSTS, 2), "web-1": 62})):
            report = json.loads(self.ask(self.url, "--by=host", "--format=json", "event:cpu-clock",
                                         f"host:{pattern}").out)
            self.assertEqual({row["host"]: row["samples"] / 150 for row in report["rows"]}, slices)
        self.assertIn("no samples of those hosts", self.ask(self.url, "host:role=x", status=1).err)

    def test_roll_ups_before_between_and_after_sends(self):
        self.record("a", 0, 34, 1000)
        self.host("a", "upkeep", START + 901)
        self.assertEqual(self.names("a"), [(1, 30), (31, 34)])
        self.ship("a", self.to_fleet)
        self.assertGreater(self.rows("samples WHERE kind = 'leaf'"), 0)
        for arguments in (["--by=symbol"], ["--format=folded"], ["--by=unit,pid"],
                          ["--by=unit", f"--since={moment(70)}", f"--until={moment(90)}"],
                          ["--by=image", f"--since={moment(200)}"]):
            self.assert_sum("a", *arguments)
        self.assertEqual(self.ask(self.url, "--timeline").out, self.local("a", "--timeline").out)

        self.record("a", 340, 5)
        self.ship_and_kill("a")
        self.record("a", 390, 21)
        self.host("a", "upkeep", START + 9999)
        self.assertEqual(self.names("a"), [(1, 30), (31, 34), (35, 39), (40, 60)])
        self.assertEqual(self.ship("a", self.to_fleet).err, "")
        # These the fleet has from before they were folded.
        self.assert_sum("a", "--by=unit,app")
        self.assert_sum("a", "--by=unit,image", "image-exclude:anon*")
        self.assertNotIn("twice", self.ask(self.url).err)

        shutil.rmtree(self.dir / "a/samples/.ship")
        self.ship("a", self.to_fleet)
        self.assertIn("may count twice: a sent", self.ask(self.url).err)

    def test_folded_stacks_are_sifted_as_on_their_hosts(self):
        for name in "ab":
            self.record(name, 0, 34, 600)
            self.host(name, "upkeep", START + 901)
            self.ship(name, self.to_fleet)
        rows = json.loads(self.local("a", "--by=symbol", "--format=json", "image:*/host",
                                     "event:cpu-clock").out)["rows"]
        # Those of middling weight are among the callers of some folds, and not of others.
        for name in [row["symbol"] for row in rows if row["symbol"].isidentifier()][20:26]:
            self.assert_sum("ab", "--by=app", f"through:{name}")

    def test_saving_restoring_cloning_and_expiry(self):
        def samples(*arguments):
            return json.loads(self.ask(self.url, "--format=json", *arguments).out
                              )["events"][0]["samples"] // 150

        self.record("a", 0, 2)
        self.ship("a", self.to_fleet)
        shutil.copytree(self.dir / "a", self.dir / "clone")
        shutil.copy(self.dir / "a/samples/.store", self.dir)
        self.record("a", 20, 2)
        self.host("a", "save", "kept")
        self.record("a", 40, 2)
        self.record("other", 1000, 9)
        shutil.copytree(self.dir / "other/samples/current", self.dir / "a/samples/foreign")
        self.assertEqual(self.ship("a", self.to_fleet).err, "")
        self.assertEqual(samples(), 6)

        # The same store, numbers and times; and even the same name.
        self.record("clone", 20, 3)
        self.ship("clone", self.to_fleet, "--host=a")
        self.assertEqual(samples(), 9)

        shutil.rmtree(self.dir / "a/samples/current")
        shutil.copy(self.dir / ".store", self.dir / "a/samples")
        self.record("a", 100, 4)
        self.assertEqual(self.names("a")[0], (3, 3))
        self.assertEqual(self.ship("a", self.to_fleet).err, "")
        self.assertEqual(samples(), 13)

        self.record("a", 140, 3)
        self.record("a", 2000, 3)
        self.host("a", "upkeep", START + 2030, 600)
        os.truncate(self.dir / "a/samples/current/0000000011-0000000011.slice", 300)
        self.assertRegex(self.ship("a", self.to_fleet).err,
                         "slices 7 to 9, .* expired.*\n.*not sending 0000000011")
        self.assertEqual(samples(), 15)
        self.assertIn("4 slices", self.ask(self.url).err)

    def test_beside_a_daemon_that_rolls_up_all_the_time(self):
        def run(faults):
            for _ in range(5):
                self.fault(faults // 5)
                self.opcontrol("--status")

        settings = "--slice=100ms", "--roll-up=1s:1s", f"--image={self.build('faults.c')}"
        self.start_counting(*settings)
        shipper = self.spawn(*self.shipping("session", self.to_fleet, "--interval=200ms"))
        run(1000)
        self.wait_until(lambda: self.files("*.rollup"), "there is a roll-up")
        self.opcontrol("--save=first")
        run(1000)
        self.opcontrol("--shutdown")
        self.start_counting(*settings)
        run(1000)
        self.opcontrol("--shutdown")
        shipper.terminate()
        self.assertEqual(self.finish(shipper).err + self.ship("session", self.to_fleet).err, "")
        self.assert_sum(["session"], "--by=app,pid")
        self.assertNotIn("twice", self.ask(self.url).err)
        self.opcontrol("--verify")
