"""Both ends of an inspected connection, played by the test in HTTP/1 or HTTP/2.

Either version gives and takes the same Message, so one test covers every pair of them.
"""

import json
import os
import signal
import socket
import ssl
from collections import defaultdict
from contextlib import closing
from dataclasses import dataclass, field

import h2.config
import h2.connection
import h2.events

from .network import RAW
from .node import children
from .origins import TcpOrigin
from .wait import TIMEOUT, wait_for

HOST = "api.example.net"
TOKEN = "s3cret-t0ken"
BROKEN = (ConnectionError, ssl.SSLError)


@dataclass
class Message:
    """`start` is "GET /path" or a status. `whole` is None while the body is still open."""

    start: object = None
    headers: list = field(default_factory=list)
    body: bytes = b""
    trailers: list = field(default_factory=list)
    interims: list = field(default_factory=list)
    whole: bool = None
    reset: int = None

    def values(self, name):
        return [value for found, value in self.headers if found.lower() == name]


class Http1:
    """One end of a connection. `stream` arguments are there for Http2's sake."""

    def __init__(self, connected, host=HOST):
        self.socket, self.host, self.chunks = connected, host, False
        self.input = connected.makefile("rb")

    def send(self, data):
        self.socket.sendall(data)

    def _head(self, line, headers, body, end):
        names = {name.lower() for name, _ in headers}
        self.chunks = not end and "content-length" not in names
        if self.chunks:
            headers = [*headers, ("Transfer-Encoding", "chunked")]
        elif "content-length" not in names and (body or line.startswith("HTTP")):
            headers = [*headers, ("Content-Length", len(body))]
        self.send(f"{line}\r\n{self._lines(headers)}\r\n".encode() + self._framed(body))

    def _framed(self, data):
        return b"%x\r\n%s\r\n" % (len(data), data) if self.chunks and data else data

    def _lines(self, headers):
        return "".join(f"{name}: {value}\r\n" for name, value in headers)

    def request(self, start, headers=(), body=b"", end=True):
        self._head(f"{start} HTTP/1.1", [("Host", self.host), *headers], body, end)

    def respond(self, status, headers=(), body=b"", end=True, stream=None):
        if status < 200:
            self.send(f"HTTP/1.1 {status} Interim\r\n{self._lines(headers)}\r\n".encode())
        else:
            self._head(f"HTTP/1.1 {status} Final", headers, body, end)

    def data(self, data, stream=None):
        self.send(self._framed(data))

    def finish(self, trailers=(), stream=None):
        if self.chunks:
            self.send(f"0\r\n{self._lines(trailers)}\r\n".encode())

    def _fields(self):
        fields = []
        while (line := self.input.readline()) != b"\r\n":
            if not line:
                raise ConnectionError("it ended early")
            fields.append(tuple(line.decode()[:-2].split(": ", 1)))
        return fields

    def _advance(self, message):
        if message.start is None:
            words = self.input.readline().decode().split(" ")
            message.headers = self._fields()
            start = int(words[1]) if words[0] == "HTTP/1.1" else " ".join(words[:2])
            if start in (100, 102, 103):
                message.interims.append(start)
            else:
                message.start = start
        elif message.values("transfer-encoding"):
            size = int(self.input.readline() or b"-1", 16)
            if size <= 0:
                message.trailers, message.whole = self._fields(), True
            message.body += self.input.read(size + 2)[:size] if size > 0 else b""
        else:
            unbounded = isinstance(message.start, int) and message.start not in (204, 304)
            [length] = message.values("content-length") or [1 << 40 if unbounded else 0]
            left = int(length) - len(message.body)
            data = self.input.read1(min(left, 1 << 20)) if left else b""
            message.body += data
            if not data:
                message.whole = not left or length == 1 << 40

    def read(self, until=lambda message: False, stream=None):
        """The message that is arriving, once it has ended or `until` holds."""
        if getattr(self, "message", None) is None or self.message.whole is not None:
            self.message = Message()
        try:
            while self.message.whole is None and not until(self.message):
                self._advance(self.message)
        except BROKEN:
            self.message.whole = False
        return self.message

    def rest(self):
        """All that still comes, until the connection ends in any way."""
        data = b""
        try:
            while piece := self.input.read1():
                data += piece
        except BROKEN:
            pass
        return data

    def close(self):
        self.input.close()
        self.socket.close()


class Http2:
    """With no `stream`, a call is about the newest one."""

    def __init__(self, connected, host=HOST, client=True):
        self.socket, self.host, self.client = connected, host, client
        self.h2 = h2.connection.H2Connection(h2.config.H2Configuration(
            client_side=client, validate_outbound_headers=False, normalize_outbound_headers=False,
            normalize_inbound_headers=False))
        self.messages, self.stream, self.goaway, self.ended = defaultdict(Message), -1, None, False
        self.unindexed, self.stalled = set(), set()
        self.h2.initiate_connection()
        self.h2.increment_flow_control_window(1 << 30)
        self.flush()

    def flush(self):
        self.socket.sendall(self.h2.data_to_send())

    def _head(self, stream, fields, body, end):
        fields = [(name.lower(), str(value)) for name, value in fields]
        self.h2.send_headers(stream, fields, end_stream=end and not body)
        self.data(body, stream, end)

    def request(self, start, headers=(), body=b"", end=True):
        method, path = start.split(" ", 1)
        self.stream = self.h2.get_next_available_stream_id()
        self._head(self.stream, [(":method", method), (":scheme", "https"),
                                 (":authority", self.host), (":path", path), *headers], body, end)
        return self.stream

    def respond(self, status, headers=(), body=b"", end=True, stream=None):
        self._head(stream or self.stream, [(":status", status), *headers], body,
                   end and status >= 200)

    def data(self, data, stream=None, end=False):
        stream, data = stream or self.stream, memoryview(data)
        while data:
            self.pump(lambda: self.h2.local_flow_control_window(stream))
            size = min(self.h2.local_flow_control_window(stream), 16384)
            self.h2.send_data(stream, bytes(data[:size]), end_stream=end and size >= len(data))
            data = data[size:]
            self.flush()
        self.flush()

    def finish(self, trailers=(), stream=None):
        if trailers:
            self._head(stream or self.stream, trailers, b"", True)
        else:
            self.h2.end_stream(stream or self.stream)
            self.flush()

    def _take_head(self, event, message):
        self.unindexed |= {pair[0].decode() for pair in event.headers if not pair.indexable}
        fields = [(name.decode(), value.decode()) for name, value in event.headers]
        found = dict(fields)
        if isinstance(event, h2.events.TrailersReceived):
            message.trailers = fields
        elif isinstance(event, h2.events.InformationalResponseReceived):
            message.interims.append(int(found[":status"]))
        else:
            message.headers = fields
            message.start = (int(found[":status"]) if self.client
                             else f"{found[':method']} {found[':path']}")

    def _take(self, event):
        message = self.messages[getattr(event, "stream_id", 0)]
        if hasattr(event, "headers"):
            self._take_head(event, message)
        elif isinstance(event, h2.events.DataReceived):
            message.body += event.data
            if event.stream_id not in self.stalled:
                self.h2.acknowledge_received_data(event.flow_controlled_length, event.stream_id)
        elif isinstance(event, h2.events.StreamEnded):
            message.whole = True
        elif isinstance(event, h2.events.StreamReset):
            message.whole, message.reset = bool(message.whole), event.error_code
        elif isinstance(event, h2.events.ConnectionTerminated):
            self.goaway = event.error_code

    def pump(self, condition):
        """Reads until the condition holds, or the connection has ended."""
        while not condition() and not self.ended:
            try:
                data = self.socket.recv(1 << 16)
                for event in self.h2.receive_data(data):
                    self._take(event)
                self.ended = not data or self.goaway is not None
                self.flush()
            except BROKEN:
                self.ended = True

    def read(self, until=lambda message: False, stream=None):
        if not self.client and not stream and (
                self.stream < 0 or self.messages[self.stream].whole is not None):
            self.stream += 2
        message = self.messages[stream or self.stream]
        self.pump(lambda: message.whole is not None or until(message))
        if self.ended and message.whole is None and not until(message):
            message.whole = False
        return message

    def close(self):
        self.socket.close()


def has_head(message):
    return message.start is not None


def has_bytes(count):
    return lambda message: has_head(message) and len(message.body) >= count


class Origin(TcpOrigin):
    """A scripted server. `version` is "h1", "h2" or "plain"."""

    def __init__(self, lab, version, port=None, node=None, addresses=RAW):
        super().__init__(node or lab.net, addresses, port or (80 if version == "plain" else 443))
        self.version, self.context, self.ends = version, lab.tls.server(), []
        self.context.set_alpn_protocols(["h2" if version == "h2" else "http/1.1"])

    def take(self):
        """The next connection."""
        connected = self.accept().socket
        if self.version != "plain":
            connected = self.context.wrap_socket(connected, server_side=True,
                                                 suppress_ragged_eofs=False)
        self.ends.append(Http2(connected, client=False) if self.version == "h2"
                         else Http1(connected))
        return self.ends[-1]

    def close(self):
        for end in self.ends:
            end.close()
        super().close()


class Inspected:
    """A sandbox with request rules, under `weir run` or `weir serve`. It has the secret "token"."""

    def __init__(self, request, mode, policy, handlers):
        self.lab, self.cleanup = map(request.getfixturevalue, ["lab", "cleanup"])
        self.policy, self.daemon = policy, None
        secret = self.lab.new_folder("secret") / "token"
        secret.write_text(TOKEN)
        if mode == "serve":
            self._serve(request, secret, handlers)
            return
        flags = ["--name", "agent", "--secret", f"token=file:{secret}"]
        flags += [f"--handler={each['name']}={each['url']}" for each in handlers]
        self.weir = request.getfixturevalue("weir")
        self.options = {"policy": json.dumps(policy), "flags": flags}
        self.client = self.weir.sandbox(**self.options)

    def _serve(self, request, secret, handlers):
        config = {"secrets": [{"name": "token", "file": secret, "hosts": [HOST, "example.com"]}],
                  "handlers": list(handlers)}
        self.daemon = request.getfixturevalue("serve")(config=config)
        self.client = request.getfixturevalue("guest")
        self.daemon.attach(self.client, policy=self.policy, labels={"team": "a"})

    def connect(self, version, host=HOST, port=None, address=RAW.v4):
        """The certificate is not checked here: the tests with real clients do that."""
        port = port or (80 if version == "plain" else 443)
        connected = self.client.connect(address, port).socket
        if version != "plain":
            context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
            context.options &= ~ssl.OP_IGNORE_UNEXPECTED_EOF
            context.set_alpn_protocols(["h2" if version == "h2" else "http/1.1"])
            connected = context.wrap_socket(connected, server_hostname=host,
                                            suppress_ragged_eofs=False)
        authority = host if port in (80, 443) else f"{host}:{port}"
        end = (Http2 if version == "h2" else Http1)(connected, authority)
        return self.cleanup.enter_context(closing(end))

    def origin(self, version, **options):
        return self.cleanup.enter_context(closing(Origin(self.lab, version, **options)))

    def pair(self, front, back, start="GET /", *arguments, **options):
        """A client that has sent a request, and the origin's end of the connection for it."""
        self.listener = self.origin(back)
        client = self.connect(front)
        client.request(start, *arguments, **options)
        return client, self.listener.take()

    def run(self, script):
        """Runs a shell script that trusts weir's CA, and returns its output."""
        if not self.daemon:
            self.client.close()
            done = self.weir.run(["sh", "-ec", script], **self.options)
            assert done.status == 0, done.stderr
            return done.stdout
        ca = self.lab.write("weir-ca.pem", self.daemon.command("ca", check=True).stdout)
        return self.client.run(["sh", "-ec", script], check=True,
                               env=dict.fromkeys(self.lab.tls.env, ca)).stdout

    def event(self, **fields):
        log = self.daemon or self.client.run
        return wait_for(lambda: log.events(**fields), f"an event with {fields}")[0]

    def all_output(self):
        log = self.daemon or self.client.run
        return log.audit_log.read_text() + log.stderr


def unix_listener(path):
    listener = socket.socket(socket.AF_UNIX)
    listener.bind(str(path))
    listener.listen()
    listener.settimeout(TIMEOUT)
    path.chmod(0o666)
    return listener


def stop(process):
    """Ends what Node.start() started."""
    for pid in children(process.pid):
        os.kill(pid, signal.SIGTERM)
    process.wait(TIMEOUT)
