"""opserve, with real clients and bad ones. Each test starts its own, on the loopback address."""

import base64
import gzip
import http.client
import os
import re
import select
import shutil
import socket
import time
from pathlib import Path

from harness import EVERY_FAULT, PATIENCE, PROGRAMS, Test, stat_of

TOKEN = "0123456789abcdef-token"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
PPROF = "/debug/pprof/profile"
ALL = "since=@0"
# The group that the stores are shared with.
READERS = 4242


class Server(Test):
    def setUp(self):
        super().setUp()
        self.token = self.dir / "token"
        self.token.write_text(TOKEN + "\n")
        self.token.chmod(0o600)
        self.environment["TZ"] = "UTC"
        if "without libmicrohttpd" in self.command("opserve", status=1).err:
            self.skipTest("this build is without libmicrohttpd")

    def store(self, name="session"):
        formats = PROGRAMS.parent / "formats/v1"
        shutil.copytree(formats / name, self.session, copy_function=shutil.copyfile)
        shutil.copyfile(formats / "program", self.dir / "program")
        for path in self.session.glob("**"):
            path.chmod(0o755)

    def serve(self, *options):
        token = [] if "--no-token" in options else [f"--token-file={self.token}"]
        self.server = self.spawn(*self.command_line("opserve", "--listen=0", *token, *options))
        line = self.server.stderr.readline()
        found = re.search(r"http://127\.0\.0\.1:(\d+)/", line)
        self.assertTrue(found, line)
        self.port = int(found[1])

    def stop(self):
        self.server.terminate()
        self.assertEqual(self.finish(self.server).err, "")

    def ask(self, target, headers=BEARER, method="GET", body=None):
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=PATIENCE)
        self.addCleanup(connection.close)
        connection.request(method, target, body, headers)
        return connection

    def get(self, target, headers=BEARER, status=200, saying=None, **more):
        answer = self.ask(target, headers, **more).getresponse()
        answer.body = answer.read()
        self.assertEqual(answer.status, status, f"{target[:99]} {headers}: {answer.body[:300]}")
        if saying:
            self.assertRegex(answer.body.decode(), saying)
        return answer

    def idler(self):
        connection = socket.create_connection(("127.0.0.1", self.port), PATIENCE)
        self.addCleanup(connection.close)
        connection.sendall(b"GET / HTTP/1.1\r\nEndless: ")
        return connection

    def metrics(self):
        lines = self.get("/metrics").body.decode().splitlines()
        return {name.removeprefix("opsight_"): float(value)
                for name, value in (line.rsplit(" ", 1) for line in lines if line[0] != "#")}

    def reports(self):
        return Path(f"/proc/{self.server.pid}/task/{self.server.pid}/children").read_text().split()

    def need_pprof(self):
        answer = self.ask(f"{PPROF}?{ALL}").getresponse()
        if answer.status == 501:
            self.skipTest(answer.read().decode())

    def pprof(self, source):
        """Samples by function, and all of them under None."""
        self.environment.update(HOME=str(self.dir), GOPROXY="off", no_proxy="*")
        out = self.execute("go", "tool", "pprof", "-symbolize=none", "-sample_index=0", "-top",
                           "-nodefraction=0", source).out
        rows = re.findall(r"^ *(\d+) +\S+% +\S+% +\d+ +\S+% +(.*)$", out, re.M)
        return {None: int(re.search(r"of (\d+) total", out)[1]),
                **{name: int(samples) for samples, name in rows}}

    def url(self, target):
        return f"http://anyone:{TOKEN}@127.0.0.1:{self.port}{target}"


class Guards(Server):
    def test_token_and_host(self):
        def basic(words):
            return {"Authorization": "Basic " + base64.b64encode(words.encode()).decode()}

        self.store()
        self.serve("--host=profiles.test")
        for target in ("/", PPROF, "/metrics", "/nothing"):
            self.assertIn("Basic", self.get(target, {}, 401).headers["WWW-Authenticate"])
        for wrong in ("", TOKEN[:-1], TOKEN + "x", TOKEN.upper(), "x" * 300):
            self.get("/metrics", {"Authorization": f"Bearer {wrong}"}, 401)
            self.get("/metrics", basic(f"{TOKEN}:{wrong}"), 401)
        self.get("/metrics", {"Authorization": "Basic !"}, 401)
        self.get("/metrics", basic(f"anyone:{TOKEN}"))
        self.get("/metrics", basic(f":{TOKEN}"))
        for host in ("localhost", "LOCALHOST:1", "[::1]:80", "profiles.test:443"):
            self.get("/metrics", {**BEARER, "Host": host})
        for host in ("", "other.test", "localhost.other.test", "127.0.0.1.test", "localhost:1@a"):
            self.get("/metrics", {**BEARER, "Host": host}, 403, "--host")
        foreign = {**BEARER, "Sec-Fetch-Site": "cross-site"}
        self.get("/metrics", {**foreign, "Sec-Fetch-Dest": "image"}, 403)
        self.get("/metrics", {**foreign, "Sec-Fetch-Dest": "document"})
        self.assertEqual(self.metrics()['serve_errors_total{code="403"}'], 6)
        self.stop()

        self.serve("--no-token")
        self.get("/metrics", {})
        self.get("/metrics", {"Host": "other.test"}, 403)

    def test_bad_requests(self):
        self.store()
        self.serve()
        elsewhere = self.session / "samples/current"
        for query, saying in (
            (f"session={elsewhere}", "not paths"), ("session=current,..", "not paths"),
            ("session=.%2Fsession", "not paths"), (f"archive={self.dir}", "no parameter"),
            (f"session:{elsewhere}=", "no parameter"), ("session-dir=a", "no parameter"),
            ("app=a%00b", "NUL"), ("app=a&app=b", "twice"), ("since=soon", "not a time"),
            ("tgid=x", "takes numbers"), ("seconds=0", "seconds"), ("seconds=301", "seconds"),
            ("seconds=1&since=1h", "seconds"),
        ):
            for path in ("/", PPROF):
                self.get(f"{path}?{query}", status=400, saying=saying)
        self.get("/../token", status=404)
        (self.session / "samples/file").touch()
        for name in "absent", "file", "x" * 300:
            self.get(f"/?session={name}", status=404)
        self.get("/?since=1m", status=404, saying="no samples are from that time")
        self.get("/", status=405, method="DELETE")
        self.get("/", status=413, body="x")
        self.get("/?app=" + "x" * 33000, status=414)
        self.get("/", {**BEARER, "Padding": "x" * 33000}, 431)
        self.get("/?<script>", {**BEARER, "Accept": "text/html"}, 400,
                 r"(?s)&lt;script&gt;.*href=\"\?since=1h")
        self.stop()

    def test_limits(self):
        self.store()
        self.serve("--max-size=4K")
        self.get("/", status=422, saying="larger than 4K.*--max-size")
        self.stop()
        if b"__asan_init" not in (self.commands / "opserve").read_bytes():
            self.serve("--max-memory=4K")
            self.get("/", status=422, saying="more than 4K of memory.*--max-memory")
            self.stop()

        self.serve("--max-reports=1")
        self.need_pprof()
        self.wait_until(lambda: not self.metrics()["serve_reports"], "it is idle")
        waiting = self.ask(f"{PPROF}?seconds=300")
        self.wait_until(self.reports, "the scrape has begun")
        self.assertEqual(self.get("/", status=503, saying="--max-reports").headers["Retry-After"],
                         "5")
        waiting.close()
        self.wait_until(lambda: not self.metrics()["serve_reports"], "it has noticed")
        self.assertEqual(self.reports(), [])
        self.get("/")
        self.ask(f"{PPROF}?seconds=300")
        self.wait_until(self.reports, "the scrape has begun")
        self.stop()

    def test_refusals_to_start(self):
        token = f"--token-file={self.token}"
        self.assert_refused("opserve", saying="--token-file=FILE.*--no-token")
        self.assert_refused("opserve", token, "--no-token", saying="does not go with")
        self.assert_refused("opserve", token, "--listen=0", saying="nothing has been recorded")
        self.assert_refused("opserve", token, "--listen=:", saying="--listen")
        self.assert_refused("opserve", token, "--listen=0", "--user=root", saying="not run as root")
        self.assert_refused("opserve", token, "--max-reports=0", saying="from 1 to 64")
        for text in ("", "short", f"{TOKEN} {TOKEN}", "x" * 256):
            self.token.write_text(text)
            self.assert_refused("opserve", token, saying="one word of 16 to 255")
        self.token.chmod(0o644)
        self.assert_refused("opserve", token, saying="chmod 600")

    def test_root_becomes_nobody_in_the_stores_group(self):
        self.need_root()
        self.store()
        self.session.chmod(0o750)
        self.assert_refused("opserve", "--no-token", "--listen=0", saying="no permission.*--group")
        for path in (self.session, self.session / "samples"):
            os.chown(path, -1, READERS)
        self.serve()
        self.get("/")
        status = Path(f"/proc/{self.server.pid}/status").read_text()
        for line in (r"Uid:(\t65534){4}", r"Gid:(\t65534){4}", rf"Groups:\t{READERS} ",
                     r"CapPrm:\t0+", r"NoNewPrivs:\t1"):
            self.assertRegex(status, rf"(?m)^{line}$")


class Stored(Server):
    def test_metrics(self):
        self.store()
        self.serve()
        report = self.report()
        metrics = self.metrics()
        event = report["events"][0]
        self.assertEqual(metrics[f'history_samples{{event="{event["name"]}"}}'], event["samples"])
        self.assertEqual(sum(value for name, value in metrics.items() if "history_lost" in name),
                         sum(report["lost"].values()))
        self.assertEqual((metrics["recording"], metrics["store_unreadable_files"]), (0, 0))
        self.files("*.slice")[0].with_name("0000000099-0000000099.slice").write_text("torn")
        self.assertEqual(self.metrics()["store_unreadable_files"], 1)

    def test_the_same_as_opreport(self):
        self.store()
        self.serve()
        self.need_pprof()
        self.opreport("--format=pprof", "--since=@0", "comm:worker", "-o", "expected")
        self.assertEqual(gzip.decompress(self.get(f"{PPROF}?{ALL}&comm=worker").body),
                         gzip.decompress((self.dir / "expected").read_bytes()))
        self.assertIn(b"enter_kernel", self.get("/").body)
        self.assertNotIn(b"module_work", self.get("/?through=outer").body)

    def test_only_saved_sessions(self):
        self.store()
        (self.session / "samples/current").rename(self.session / "samples/old")
        self.serve()
        self.assertIn(b"enter_kernel", self.get("/").body)
        self.assertIn(b"enter_kernel", self.get("/?session=old").body)
        self.assertEqual(self.metrics()["recording"], 0)

    def test_a_large_store_opens_on_its_end(self):
        self.store()
        self.serve()
        self.assertNotIn(b"This is the last", self.get("/").body)
        start = self.metrics()["history_start_timestamp_seconds"]
        old = int(start - 2 * 3600) * 10**9
        saved = self.session / "samples/old"
        saved.mkdir()
        (saved / f"0000000001-0000000002.{old}-{old + 10**9}.60000.rollup").write_bytes(
            os.urandom(9 << 20))
        self.assertIn(b"This is the last 1h of a history", self.get("/").body)
        self.assertNotIn(b"This is the last", self.get(f"/?{ALL}").body)


class Clients(Server):
    is_slow = True

    def test_pprof_and_promtool(self):
        self.need_tools("go", "promtool")
        self.store()
        self.serve()
        self.need_pprof()
        samples = self.pprof(self.url(f"{PPROF}?{ALL}"))
        self.assertEqual(samples[None], self.report()["events"][0]["samples"])
        self.assertEqual(samples["inner"], 120)
        self.get(f"{PPROF}?seconds=1", status=503, saying="no daemon was sampling")
        (self.dir / "metrics").write_bytes(self.get("/metrics").body)
        self.execute("sh", "-c", "promtool check metrics <metrics")

    def test_a_report_that_hangs_is_ended(self):
        self.store()
        self.serve("--max-time=200ms")
        self.need_pprof()
        scrape = self.ask(f"{PPROF}?seconds=1")
        self.wait_until(self.reports, "the scrape has begun")
        child = int(self.reports()[0])
        self.wait_until(lambda: stat_of(child)[1] == "S", "it has set its limits, and waits")
        with self.stopped(child):
            time.sleep(1.3)
        answer = scrape.getresponse()
        self.assertEqual(answer.status, 422)
        self.assertRegex(answer.read().decode(), "longer than 200ms.*--max-time")

    def test_a_connection_too_many_waits_its_turn(self):
        self.store()
        self.serve()
        idlers = [self.idler() for _ in range(256)]
        waiting = self.ask("/metrics")
        self.assertEqual(select.select([waiting.sock], [], [], 0.2)[0], [])
        idlers[0].close()
        self.assertEqual(waiting.getresponse().status, 200)
        self.stop()


class Live(Server):
    is_slow = True

    def record(self, *settings):
        self.need_root()
        self.start(*EVERY_FAULT, "--callgraph=8", "--group=nogroup", *settings)
        self.serve()

    def test_successive_scrapes_have_each_sample_once(self):
        self.need_tools("go")
        program = self.build("faults.c", name=self.dir.name)
        app = f"app:{program.name}"
        self.record("--slice=1s")
        self.need_pprof()
        self.execute(program, 7000)
        self.opcontrol("--dump")
        before = self.total(app)
        target = f"{PPROF}?seconds=1&app={program.name}"
        files = [self.get(target).body]
        # Much of this comes between two scrapes.
        for _ in range(2):
            self.execute(program, 20000)
            self.opcontrol("--dump")
            scrape = self.ask(target)
            self.execute(program, 10000)
            files.append(scrape.getresponse().read())
        self.opcontrol("--dump")
        files.append(self.get(target).body)
        totals = []
        for content in files:
            (self.dir / "scrape").write_bytes(content)
            totals.append(self.pprof("scrape")[None])
        self.assertEqual(totals[0], 0)
        self.assertGreaterEqual(sum(totals), 60000)
        self.assertEqual(sum(totals), self.total(app) - before)

        busy = self.spawn(program, 10**12)
        busy.stdin.close()
        self.get(f"{PPROF}?seconds=1&cpu=0", status=404, saying="needs .* --separate=cpu")
        busy.kill()

        # Whether a path is a link, and where to, is not a client's to find out.
        link = self.dir / "link"
        link.symlink_to(program)
        self.assertGreater(self.total(f"lib-image:{link}"), 0)
        self.get(f"/?lib-image={program}")
        self.get(f"/?lib-image={link}", status=404, saying="no samples match")

    def test_counters_outlast_roll_ups_and_saving(self):
        stored = 'samples_stored_total{event="page-faults"}'
        kept = 'history_samples{event="page-faults"}'
        self.record("--slice=1s", "--roll-up=1s:2s")
        idler = self.idler()
        self.wait_until(lambda: kept in self.metrics(), "it has a table")
        first = last = self.metrics()

        def has_rolled_up():
            nonlocal last
            self.fault(100)
            self.status()
            now = self.metrics()
            self.assertGreaterEqual(now[stored], last[stored])
            last = now
            return self.files("*.rollup")

        self.wait_until(has_rolled_up, "there is a roll-up")
        self.assertEqual(last["recording"], 1)
        self.opcontrol("--save=old")
        self.fault(1000)
        self.opcontrol("--shutdown")
        last = self.metrics()
        self.assertEqual(last["recording"], 0)
        self.assertEqual(last[kept], self.total())
        self.assertEqual(last[stored] - first[stored], self.total("--since=1h") - first[kept])

        # Here, since ten seconds have nearly passed anyway: a request that trickles in is ended.
        with self.assertRaises(ConnectionError):
            for _ in range(10 * PATIENCE):
                idler.sendall(b"a")
                time.sleep(0.1)
