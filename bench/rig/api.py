"""A light client for weir's API, and policies to send it."""

import json
import random
import re
import socket
import sys
import time
from collections import defaultdict
from pathlib import Path

from lab.network import Lab


class Client:
    """HTTP with nothing but a socket, since http.client would add its own time."""

    def __init__(self, path: Path) -> None:
        self.socket = socket.socket(socket.AF_UNIX)
        self.socket.connect(str(path))
        self.times: dict[str, list[float]] = defaultdict(list)

    def call(self, what: str, method: str, path: str, document: object = None) -> None:
        body = "" if document is None else json.dumps(document)
        request = (f"{method} {path} HTTP/1.1\r\nHost: localhost\r\n"
                   f"Content-Type: application/json\r\nContent-Length: {len(body)}\r\n\r\n{body}")
        began = time.perf_counter()
        self.socket.sendall(request.encode())
        answer = self.read_answer()
        self.times[what].append((time.perf_counter() - began) * 1e3)
        if not answer.startswith(b"HTTP/1.1 20"):
            sys.exit(f"{method} {path} failed:\n{answer.decode()}")

    def read_answer(self) -> bytes:
        answer = b""
        while data := self.socket.recv(65536):
            answer += data
            head, end, body = answer.partition(b"\r\n\r\n")
            length = re.search(rb"(?i)\ncontent-length: *(\d+)", head)
            if end and len(body) >= (int(length[1]) if length else 0):
                break
        return answer


def address_rules(dice: random.Random) -> list[str]:
    """They only go into the kernel's sets: no packet is sent."""
    return [f"203.0.113.{dice.randrange(256)}:{dice.randrange(1024, 65536)}",
            f"198.51.100.{16 * dice.randrange(16)}/28",
            f"[2001:db8:{dice.randrange(0x1000, 0x10000):x}::/48]:443"]


def policy(dice: random.Random, same_addresses: bool) -> dict[str, list[str]]:
    """Its names are its own. So are its address rules, unless `same_addresses`."""
    team = f"team{dice.getrandbits(32)}"
    names = ["example.com", "*.example.org", f"{team}.example.net", f"git.{team}.example.net:22",
             *(f"api{index}.{team}.example.com" for index in range(6))]
    places = random.Random(0) if same_addresses else dice
    return {"allow": names + address_rules(places),
            "deny": [f"{team}.example.org", f"198.51.100.{places.randrange(256)}"]}


def make_links(lab: Lab, count: int) -> None:
    """Both ends of a pair stand for sandboxes, which halves the time to make them."""
    links = "".join(f"link add sbs{number} numtxqueues 1 numrxqueues 1 type veth "
                    f"peer sbs{number + 1} numtxqueues 1 numrxqueues 1\n"
                    for number in range(0, count, 2))
    lab.host.configure(f"ip -batch {lab.write('links', links)}")


def attachment(number: int, rules: dict[str, list[str]]) -> dict[str, object]:
    return {"interface": f"sbs{number}", "policy": rules, "labels": {"number": str(number)},
            "addresses": [f"10.76.{number >> 8}.{number & 255}", f"fd00:76::{number:x}"]}
