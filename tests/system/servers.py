"""Servers for the tests of fleets, all on the loopback address: real ClickHouse, and mocks."""

import contextlib
import gzip
import http.server
import re
import socket
import ssl
import subprocess
import threading
import time
import urllib.error
import urllib.request

from harness import PATIENCE

CONFIG = """<yandex>
<logger><level>warning</level><log>{dir}/log</log></logger>
<listen_host>127.0.0.1</listen_host><http_port>{http}</http_port><tcp_port>{tcp}</tcp_port>
<path>{dir}/data/</path><tmp_path>{dir}/tmp/</tmp_path><mark_cache_size>99999999</mark_cache_size>
<users_config>{dir}/users.xml</users_config><default_profile>default</default_profile>
<remote_servers><opsight>{shards}</opsight></remote_servers>
</yandex>"""
SHARD = "<shard><replica><host>127.0.0.1</host><port>{}</port></replica></shard>"
USER = """<{0}><password>{1}</password><networks><ip>127.0.0.1</ip></networks>
<profile>{0}</profile><quota>default</quota></{0}>"""
# The user "capped" has a limit that, left alone, cuts results short and says nothing.
USERS = f"""<yandex>
<profiles>
<default><connect_timeout_with_failover_ms>5000</connect_timeout_with_failover_ms></default>
<reader><readonly>2</readonly></reader>
<capped><max_rows_to_read>10</max_rows_to_read><read_overflow_mode>break</read_overflow_mode>
</capped>
</profiles>
<users>{USER.format("default", "")}{USER.format("reader", "hunter2")}{USER.format("capped", "x")}
</users><quotas><default/></quotas>
</yandex>"""


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [stack.enter_context(socket.create_server(("127.0.0.1", 0)))
                   for _ in range(count)]
        return [each.getsockname()[1] for each in sockets]


def post(url, body, headers=()):
    opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
    try:
        with opener.open(urllib.request.Request(url, body, dict(headers)),
                         timeout=PATIENCE) as reply:
            return reply.status, reply.read()
    except urllib.error.HTTPError as refusal:
        with refusal:
            return refusal.code, refusal.read()


class Shard:
    def __init__(self, directory, http_port, tcp_port, tcp_ports):
        directory.mkdir()
        self.config = directory / "config.xml"
        self.config.write_text(CONFIG.format(dir=directory, http=http_port, tcp=tcp_port,
                                             shards="".join(map(SHARD.format, tcp_ports))))
        (directory / "users.xml").write_text(USERS)
        self.url = f"http://127.0.0.1:{http_port}"
        self.tcp_port = tcp_port
        self.launch()

    def launch(self):
        with open(self.config.with_name("output"), "w") as output:
            self.process = subprocess.Popen(["clickhouse-server", f"--config-file={self.config}"],
                                            stdout=output, stderr=output, cwd=self.config.parent)

    def wait(self):
        deadline = time.monotonic() + PATIENCE
        while self.process.poll() is None and time.monotonic() < deadline:
            with contextlib.suppress(OSError):
                return self.sql("SELECT 1")
            time.sleep(0.02)
        raise AssertionError(self.config.with_name("output").read_text())

    def kill(self):
        self.process.kill()
        self.process.wait()

    def sql(self, statement):
        status, reply = post(self.url, statement.encode())
        assert status == 200, reply
        return reply.decode(errors="replace").strip()


def start_cluster(directory, schema, count=2):
    ports = free_ports(2 * count)
    shards = [Shard(directory / f"shard{i}", ports[i], ports[count + i], ports[count:])
              for i in range(count)]
    for shard in shards:
        shard.wait()
        # As docs/fleet.md has it.
        subprocess.run(["clickhouse-client", "--multiquery", "--host=127.0.0.1",
                        f"--port={shard.tcp_port}"],
                       input=schema, text=True, check=True, timeout=PATIENCE)
    return shards


class Mock(http.server.ThreadingHTTPServer):
    """`answer(request)` gives a status, a body and maybe headers; or None, to hang up."""

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_POST(self):
            self.body = self.rfile.read(int(self.headers["Content-Length"]))
            self.server.requests.append(self)
            if answer := self.server.answer(self):
                status, body, *headers = answer
                self.send_response(status)
                for header in (*headers, ("Content-Length", len(body))):
                    self.send_header(*header)
                self.end_headers()
                self.wfile.write(body)

        def log_message(self, *_):
            pass

    def __init__(self, answer, certificate=None):
        super().__init__(("127.0.0.1", 0), self.Handler)
        self.answer = answer
        self.requests = []
        self.url = f"{'https' if certificate else 'http'}://127.0.0.1:{self.server_port}"
        if certificate:
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
            context.load_cert_chain(certificate)
            self.socket = context.wrap_socket(self.socket, server_side=True)
        threading.Thread(target=self.serve_forever, args=(0.01,), daemon=True).start()

    def handle_error(self, *_):
        """Clients are killed on purpose."""

    def close(self):
        self.shutdown()
        self.server_close()


def relay(request, url):
    kept = [(name, value) for name, value in request.headers.items() if name == "Content-Encoding"]
    return post(url + request.path, request.body, kept)


def take_varint(data, at):
    value = shift = 0
    while True:
        value |= (data[at] & 0x7f) << shift
        shift += 7
        at += 1
        if data[at - 1] < 0x80:
            return value, at


def fields(message, number):
    """The values of one field in a protocol buffer."""
    found = []
    at = 0
    while at < len(message):
        key, at = take_varint(message, at)
        value, at = take_varint(message, at)
        assert key & 7 in (0, 2), "unexpected wire type"
        if key & 7 == 2:
            value, at = message[at:at + value], at + value
        if key >> 3 == number:
            found.append(value)
    assert at == len(message), "cut short"
    return found


def field(message, number):
    return (fields(message, number) or [0])[-1]


def numbers(message, number):
    found = []
    for value in fields(message, number):
        at = 0
        while not isinstance(value, int) and at < len(value):
            one, at = take_varint(value, at)
            found.append(one)
        found += [value] * isinstance(value, int)
    return found


class Push:
    """A request to Pyroscope, held to that server's rules and default limits."""

    def __init__(self, request):
        assert request.path == "/push.v1.PusherService/Push"
        assert request.headers["Content-Type"] == "application/proto"
        series, = fields(request.body, 1)
        pairs = [(field(label, 1).decode(), field(label, 2).decode())
                 for label in fields(series, 1)]
        self.labels = dict(pairs)
        assert len(self.labels) == len(pairs) <= 30 and "__name__" in self.labels
        assert all(re.fullmatch(r"[A-Za-z_]\w{,1023}", name) and len(value) <= 2048
                   for name, value in pairs)
        sample, = fields(series, 2)
        self.id = field(sample, 2).decode()
        assert re.fullmatch(r"[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}", self.id)
        self.pprof = field(sample, 1)
        self.check_profile(gzip.decompress(self.pprof))

    def check_profile(self, profile):
        assert len(profile) < 2_000_000
        strings = [text.decode() for text in fields(profile, 6)]
        assert strings[0] == ""
        types = [strings[field(each, 1)] for each in fields(profile, 1)]
        assert types and not any("-" in name for name in types)
        assert all(field(each, 1) for table in (4, 5) for each in fields(profile, table))
        assert -600 < time.time() - field(profile, 9) / 1e9 < 3600
        samples = fields(profile, 2)
        assert len(samples) <= 16000
        self.samples = 0
        for sample in samples:
            values = numbers(sample, 2)
            assert len(values) == len(types) and all(numbers(sample, 1))
            self.samples += values[0]
            assert not {strings[field(label, 1)] for label in fields(sample, 3)} & {
                "pid", "tid", *self.labels}
