"""A seeded corpus of oddly framed requests, and two real servers that say what they made of it.

Every request has a label, "c7r2", which is its path. Each body is itself a request, labelled
"c7r2x", so a server that takes a body for a request says so.
"""

import json
import random
import re
import socket
from collections import defaultdict

from .network import RAW
from .node import program
from .servers import Server

CL, TE = "Content-Length", "Transfer-Encoding"
CHUNKED = f"{TE}: chunked"

# For each part of a request: the usual form, then odd ones. {n} is a length, and {less} is smaller.
METHODS = ["POST", "GET", "PUT", "DELETE", "HEAD", "OPTIONS", "PATCH", "post", "G\0T", " POST"]
LEADS = ["", "\r\n", "\r\n\r\n", "\n", "\r", " ", "\t", "\0"]
GAPS = [" ", "  ", "\t", "\x0b", "\r", " \t"]
TARGETS = ["/{label}", "{scheme}://{host}/{label}", "/{label}?a=b", "/{label}?a b", "/{label}?\xff",
           "/{label}?\r", "/{label} HTTP/1.1"]
VERSIONS = ["HTTP/1.1", "HTTP/1.0", "HTTP/1.0\r\nConnection: keep-alive", "HTTP/1.2", "HTTP/2.0",
            "HTTP/0.9", "http/1.1", "HTTP/1.1 ", "HTTP/01.1", "HTTP/1.10", ""]
ENDS = ["\r\n", "\n", "\r", "\r\r\n", "\n\r", " \r\n", "\r\n ", "\r\n\t", "\0\r\n", "\r\n\r\n", ""]
LENGTHS = [
    CL + ": {n}", CL + ":{n}", CL + ":\t{n}\t", CL + ":   {n}  ", CL + ": 000{n}",
    CL + ": " + "0" * 30 + "{n}", CL.upper() + ": {n}", CL + ": 0", CL + ": {less}",
    CL + ": +{n}", CL + ": -{n}", CL + ": -0", CL + ": 0x{n:x}", CL + ": {n}.0", CL + ": {n}e0",
    CL + ": {n}, {n}", CL + ": 0, {n}", CL + ": {n};a", CL + ": 0 {n}", CL + ":", CL + ': "{n}"',
    CL + ": {wraps}", CL + ": {wraps32}", CL + " : {n}", CL + "\t: {n}", " " + CL + ": {n}",
    CL + ":\r\n {n}", CL + ": \x0b{n}", CL + ": {n}\x0c", CL + ": {n}\xa0", CL + "\0: {n}",
    "Content_Length: {n}", "Content\rLength: {n}", CL + "x: {n}", f"{CL}: {{n}}\r\n{CL}: {{n}}",
    f"{CL}: 0\r\n{CL}: {{n}}", f"{CL}: {{n}}\r\n{CL}: 0", f"{CL}: {{n}}\r\n{CHUNKED}",
    f"{CL}: {{n}}\r\n{TE}: identity", f"{CL}: {{n}}\r\nTransfer_Encoding: chunked",
    f"{CL}: {{n}}\r\nConnection: {CL}", f"A: b\n{CL}: {{n}}", f"A: b\r{CL}: {{n}}",
    f"A: b\r\n {CL}: {{n}}", "A: no length"]
CODINGS = [
    CHUNKED, f"{TE}:chunked", f"{TE}:\tchunked ", f"{TE}: chunked\t", CHUNKED.upper(),
    f"{TE}: Chunked", f"{TE}: gzip, chunked", f"{TE}: chunked, gzip", f"{TE}: chunked, chunked",
    f"{TE}: identity, chunked", f"{TE}: ,chunked", f"{TE}: chunked,", f"{TE}: chunked;a=b",
    f'{TE}: "chunked"', f"{TE}: xchunked", f"{TE}: identity", f"{TE}:", f"{TE} : chunked",
    f"{TE}:\r\n chunked", f"{TE}: \x0bchunked", f"{TE}: chunked\0", f"{TE}: chun\xe2\x84\xaaed",
    f" {CHUNKED}", f"{CHUNKED}\r\n{CHUNKED}", f"{CHUNKED}\r\n{TE}: identity", f"{TE}:\r\n{CHUNKED}",
    f"{CHUNKED}\r\n{CL}: 4", f"{CL}: 0\r\n{CHUNKED}", f"{CHUNKED}\r\nContent_Length: 4",
    f"{CHUNKED}\r\nConnection: {TE}", "Transfer_Encoding: chunked", f"A: b\n{CHUNKED}"]
SIZES = ["{n:x}", "{n:X}", "00{n:x}", "{n:016x}", "{n:040x}", "0x{n:x}", "+{n:x}", "-{n:x}",
         " {n:x}", "{n:x} ", "{n:x}\t", "{n:x}g", "0_{n:x}", "{n:x}.0", "{wraps:x}", "{wraps32:x}",
         "{less:x}", ""]
EXTENSIONS = ["", ";a", ";a=b", ";a=b;c=d", ';a="b c"', ';a="b\\"c"', ';a=";"', ';a="\xff"', " ;a",
              "; a = b", ";a=" + "b" * 5000, ";", ";=b", ";a=", ';a="b', ';a="\r\n"', ';a="\n"',
              ";a\nb", ";a\rb", ";a\0", " a"]
TRAILERS = ["", "A: b\r\n", "A: b\r\nA: c\r\n", "A:\r\n", "Connection: close\r\n", f"{CL}: 5\r\n",
            "Expect: 100-continue\r\n", f"{CHUNKED}\r\n", "Host: a\r\n", "A: b\r\n c\r\n", "A\r\n",
            "A: b\n", "A : b\r\n", " \r\n", "\n", "GET /a:b HTTP/1.1\r\n"]
FIELDS = ["A: b", "Expect: 100-continue", "Expect: 100-Continue", "Expect: other", "A:", "A: \xff",
          "Connection: keep-alive", "Connection: close", "Connection: a", "TE: trailers",
          "Proxy-Connection: close", "Trailer: A", "Upgrade: h2c", "Upgrade: websocket",
          "Connection: upgrade", "Connection: upgrade\r\nUpgrade: websocket", "Host: {host}",
          "Sec-WebSocket-Key1: a", "A: b\r\n c", "A", ": b", "A b: c", "A: \0", " ", "\t"]

# A corpus for plain HTTP begins with each odd form alone, so that none is left to chance.
OF_CHUNKS = [CODINGS, SIZES, EXTENSIONS, TRAILERS]
SINGLES = [(forms, form) for forms in [METHODS, LEADS, GAPS, TARGETS, VERSIONS, ENDS, LENGTHS,
                                       FIELDS, *OF_CHUNKS] for form in forms[1:]]

H2_FIELDS = [
    ("a", "b"), ("expect", "100-continue"), ("te", "trailers"), ("a", ""), ("cookie", "a=b"),
    ("content_length", "0"), ("transfer_encoding", "chunked"), ("te", "chunked"),
    ("transfer-encoding", "chunked"), ("Transfer-Encoding", "chunked"), ("connection", "close"),
    ("content-length", "0"), ("content-length ", "0"), ("a", f"b\r\n{CL}: 0"), ("a", "b\r\n\r\n"),
    ("a", f"b\n{CHUNKED}"), ("a", "b\0"), (f"a: b\r\n{CL.lower()}", "0"), ("a:b", "c"), (" a", "b"),
    ("", "b"), ("a", " b"), ("host", "example.org"), (":path", "/other")]
H2_LENGTHS = ["{n}", None, None, None, "00{n}", "0", "{less}", "{n}0", "+{n}", "{n}, {n}", " {n}",
              "", "{wraps}"]


def case_of(label):
    return label.removesuffix("end").partition("r")[0]


def numbers(size):
    return {"n": size, "less": size // 2, "wraps": size + 2**64, "wraps32": size + 2**32}


class Corpus:
    """`host` is the one that every request names; with None, each connection has its own."""

    def __init__(self, seed, scheme, host):
        self.random, self.scheme, self.host, self.oddness = random.Random(seed), scheme, host, 0
        self.single = None

    def pick(self, forms, weight=1):
        if self.single:
            return self.single[1] if forms is self.single[0] else forms[0]
        odd = self.random.random() < self.oddness * weight
        return self.random.choice(forms[1:]) if odd else forms[0]

    def host_of(self, label):
        return self.host or f"{case_of(label)}.example.net"

    def plain(self, label):
        return f"GET /{label} HTTP/1.1\r\nHost: {self.host_of(label)}\r\n\r\n"

    def pieces(self, body):
        cut = self.random.randrange(len(body))
        return [piece for piece in (body[:cut], body[cut:]) if piece]

    def chunks(self, body):
        text = ""
        for piece in [*self.pieces(body), ""]:
            text += (self.pick(SIZES).format(**numbers(len(piece))) + self.pick(EXTENSIONS)
                     + self.pick(ENDS, 0.2) + (piece or self.pick(TRAILERS, 3))
                     + self.pick(ENDS, 0.2))
        return text

    def request(self, label):
        body, chunked = self.plain(f"{label}x"), self.random.random() < 0.5
        if self.single:
            chunked = self.single[0] in OF_CHUNKS
        words = {"label": label, "host": self.host_of(label), "scheme": self.scheme}
        fields = ["Host: {host}", self.pick(CODINGS if chunked else LENGTHS, 3),
                  self.pick(FIELDS, 3)]
        self.random.shuffle(fields)
        start = (self.pick(LEADS, 0.5) + self.pick(METHODS, 4) + self.pick(GAPS, 0.2)
                 + self.pick(TARGETS, 0.5) + self.pick(GAPS, 0.2) + self.pick(VERSIONS))
        head = "".join(line + self.pick(ENDS, 0.15) for line in [start, *fields, ""])
        return head.format(**words, **numbers(len(body))) + (self.chunks(body) if chunked else body)

    def labels(self, case):
        count = self.random.randint(1, 3)
        self.oddness = 0.1 / count
        return [f"c{case}r{number}" for number in range(count)]

    def pipeline(self, case):
        """The bytes of one connection. Its last request is plain, and labelled "c7end"."""
        self.single = SINGLES[case] if self.scheme == "http" and case < len(SINGLES) else None
        requests = [self.request(label) for label in self.labels(case)]
        return ("".join(requests) + self.plain(f"c{case}end")).encode("latin-1")

    def stream(self, label):
        """The fields, the pieces of the body, and the trailers of an HTTP/2 request."""
        body, length = self.plain(f"{label}x"), self.pick(H2_LENGTHS, 5)
        path = self.pick([f"/{label}", f"/{label} HTTP/1.1\r\n\r\n", f"/{label}?a b", label])
        fields = [(":method", self.pick([*METHODS, "GET /a HTTP/1.1\r\nA:"], 5)), (":path", path),
                  (":scheme", "https"), (":authority", self.host + self.pick(["", ":443", "\r\n"])),
                  self.pick(H2_FIELDS, 4)]
        if length is not None:
            fields.append(("content-length", length.format(**numbers(len(body)))))
        trailers = [self.pick(H2_FIELDS, 4)] if self.random.random() < 0.3 else []
        return fields, self.pieces(body), trailers


NGINX_CONF = """
daemon off; master_process off; pid nginx.pid; error_log stderr crit;
events {{ worker_connections 512; }}
http {{
    client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .;
    uwsgi_temp_path .; scgi_temp_path .;
    log_format json escape=json '["$request_uri", $status, "$request_body"]';
    upstream sink {{ server unix:sink; keepalive 4; }}
    server {{ listen unix:sink; access_log off; return 200; }}
    server {{
        listen {address}:{plain}; listen {address}:{secure} ssl; access_log record json;
        ssl_certificate {tls.cert}; ssl_certificate_key {tls.key};
        client_body_buffer_size 64k; proxy_ignore_client_abort on; proxy_http_version 1.1;
        proxy_pass_request_headers off; proxy_set_header Connection "";
        location / {{ proxy_pass http://sink/; }}
    }}
}}
"""

NODE = """
const fs = require("fs"), [address, plain, secure, cert, key] = process.argv.slice(1);
const record = fs.openSync("record", "a");
const note = (...fields) => fs.writeSync(record, JSON.stringify(fields) + "\\n");
function serve(request, response) {
    let body = "";
    note(request.url, 0, "");
    request.setEncoding("latin1").on("data", piece => body += piece).on("error", () => {});
    request.on("end", () => { note(request.url, 200, body); response.end(); });
}
const keys = {cert: fs.readFileSync(cert), key: fs.readFileSync(key)};
const servers = [require("https").createServer(keys, serve), require("http").createServer(serve)];
// Without a time-out, Node waits for ever when the body of an upgrade is cut short.
for (const server of servers)
    server.setTimeout(5000).on("checkExpectation", serve).httpAllowHalfOpen = true;
servers[0].listen(secure, address, () => servers[1].listen(plain, address));
"""


class Witness(Server):
    """Notes each request that it sees. It listens on `ports`, for each scheme."""

    def __init__(self, lab, name):
        super().__init__(lab, name)
        first_port = 7080 if name == "nginx" else 7090
        self.ports = {"http": first_port, "https": first_port + 1}
        if name == "nginx":
            (self.folder / "nginx.conf").write_text(NGINX_CONF.format(
                address=RAW.v4, plain=first_port, secure=first_port + 1, tls=lab.tls))
            command = [program("nginx"), "-e", "stderr", "-p", self.folder, "-c", "nginx.conf"]
        else:
            command = [program("node"), "-e", NODE, RAW.v4, *self.ports.values(), lab.tls.cert,
                       lab.tls.key]
        self.start(command, RAW.v4, first_port)

    def seen(self):
        """Each label, in order, with its body; or with None if the request did not end well."""
        with self.lab.net.socket(socket.AF_INET) as last:  # It has logged the rest by then.
            last.connect((RAW.v4, self.ports["http"]))
            last.sendall(b"GET / HTTP/1.0\r\n\r\n")
            last.recv(1)
        found = {}
        for line in self.record.read_bytes()[self.start_of_test:].split(b"\n")[:-1]:
            target, status, body = json.loads(line.decode("latin-1").replace(", 000,", ", 0,"))
            if label := target.split("?")[0].rpartition("/")[2]:
                body = re.sub(r":70\d*", ":PORT", body)  # The one way in which they differ.
                found[label] = body if status == 200 else None
        return found


def by_case(labelled):
    cases = defaultdict(dict)
    for label, value in labelled.items():
        cases[case_of(label)][label] = value
    return cases
