#!/usr/bin/env python3
"""A handler for `forward` rules. Each sandbox may make so many GET requests, which are fetched on
its behalf; the handler answers all others itself.

usage: handler.py SOCKET BUDGET
       weir run --handler budget=unix:SOCKET --policy FILE -- COMMAND

The policy has a rule such as {host: api.example.com, forward: budget}. Whoever can connect to the
socket can pass for any sandbox, so keep it where only weir reaches it.
"""

import http.client
import socketserver
import sys
import threading
from collections import Counter
from contextlib import closing
from http.server import BaseHTTPRequestHandler

BODY_MAX = 16 << 20


class Budget:
    def __init__(self, limit: int) -> None:
        self.limit, self.lock = limit, threading.Lock()
        self.used: Counter[str] = Counter()

    def take(self, sandbox: str) -> bool:
        with self.lock:
            self.used[sandbox] += 1
            return self.used[sandbox] <= self.limit


class Handler(BaseHTTPRequestHandler):
    """Methods without a do_METHOD get a 501."""

    budget: Budget

    def do_GET(self) -> None:
        sandbox = self.headers["Weir-Sandbox"]
        if not self.budget.take(sandbox):
            self.answer(429, f"{sandbox} has had its {self.budget.limit} requests\n".encode())
            return
        try:
            self.fetch()
        except (OSError, http.client.HTTPException) as error:
            self.answer(502, f"the handler could not fetch it: {error}\n".encode())

    def fetch(self) -> None:
        """weir's guards do not cover what a handler fetches, so this follows no redirect."""
        secure = self.headers["Weir-Scheme"] == "https"
        connect = http.client.HTTPSConnection if secure else http.client.HTTPConnection
        host, port = self.headers["Weir-Host"], int(self.headers["Weir-Port"])
        with closing(connect(host, port, timeout=20)) as origin:
            origin.request("GET", self.path, headers={"Accept": self.headers.get("Accept", "*/*")})
            response = origin.getresponse()
            body = response.read(BODY_MAX + 1)
        if len(body) > BODY_MAX or response.length:
            self.answer(502, b"the response is too large, or was cut short\n")
        else:
            self.answer(response.status, body, response.headers.get("Content-Type", "text/plain"))

    def answer(self, status: int, body: bytes, kind: str = "text/plain") -> None:
        self.send_response(status)
        self.send_header("Content-Type", kind)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: object) -> None:
        """weir's audit log has each request."""


def main() -> None:
    if len(sys.argv) != 3 or not sys.argv[2].isdigit():
        sys.exit(__doc__)
    Handler.budget = Budget(int(sys.argv[2]))
    with socketserver.ThreadingUnixStreamServer(sys.argv[1], Handler) as server:
        server.serve_forever()


if __name__ == "__main__":
    main()
