"""One end of a TCP connection that a test plays segment by segment, on a raw socket."""

import itertools
import socket
import struct
from collections import namedtuple
from contextlib import contextmanager

from .node import family_of
from .origins import readable
from .wait import TIMEOUT

FIN, SYN, RST, PSH, ACK, URG = 1, 2, 4, 8, 16, 32
PORTS = itertools.count(20000)
Segment = namedtuple("Segment", "port seq ack flags data")

# The kernel would reset a connection that it knows nothing of.
SCRIPTED = """
table inet scripted {
    chain resets { type filter hook output priority 0; tcp flags & rst != 0 meta mark 0 drop; }
}
"""

# As a router beyond the host would.
SHORT_LIVED = """
table inet scripted {
    chain expired {
        type filter hook prerouting priority -10; ip ttl 1 drop; ip6 hoplimit 1 drop;
    }
}
"""


@contextmanager
def table(node, rules):
    node.run(["nft", rules], root=True)
    try:
        yield
    finally:
        node.run(["nft", "delete table inet scripted"], root=True)


def checksum(data):
    total = int.from_bytes(data + b"\0" * (len(data) % 2), "big") % 0xffff
    return 0xffff - total


class Script:
    """`own` and `peer` are (address, port). Offsets count from each stream's first byte."""

    def __init__(self, raw, own, peer, start=0xffffff00):
        self.raw, self.own, self.peer, self.start, self.peer_start = raw, own, peer, start, 0
        self.ipv6, self.heard = ":" in own[0], 0
        raw.setsockopt(socket.SOL_SOCKET, socket.SO_MARK, 1)
        raw.bind((own[0], 0))

    @classmethod
    def client(cls, guest, address, port=None, **options):
        own = guest.addresses[":" in address], port or next(PORTS)
        return cls(guest.socket(address, socket.SOCK_RAW, socket.IPPROTO_TCP), own, (address, 443),
                   **options)

    def send(self, data=b"", at=0, flags=ACK, *, ack=None, options=b"", hops=64, window=65535):
        seq = (self.start + at) % 2**32
        ack = (self.peer_start + (self.heard if ack is None else ack)) % 2**32 * bool(flags & ACK)
        header = struct.pack(">HHIIBBHxxH", self.own[1], self.peer[1], seq, ack,
                             (20 + len(options)) << 2, flags, window, bool(flags & URG))
        segment = header + options + data
        ends = b"".join(socket.inet_pton(family_of(end[0]), end[0])
                        for end in (self.own, self.peer))
        total = checksum(ends + struct.pack(">HH", socket.IPPROTO_TCP, len(segment)) + segment)
        self.raw.setsockopt(*((socket.IPPROTO_IPV6, socket.IPV6_UNICAST_HOPS) if self.ipv6
                              else (socket.IPPROTO_IP, socket.IP_TTL)), hops)
        self.raw.sendto(segment[:16] + struct.pack(">H", total) + segment[18:], (self.peer[0], 0))

    def expect(self, wanted, timeout=TIMEOUT):
        """The next segment for this end that `wanted` likes; None after a silence."""
        while readable([self.raw], timeout):
            packet = self.raw.recv(65536)
            packet = packet if self.ipv6 else packet[(packet[0] & 15) * 4:]
            source, port, seq, ack, words, flags = struct.unpack(">HHIIBB", packet[:14])
            segment = Segment(source, seq, (ack - self.start) % 2**32, flags,
                              packet[(words >> 4) * 4:])
            if port == self.own[1] and wanted(segment):
                return segment
        return None

    def open(self, data=b"", *, complete=True, **options):
        """Sends a SYN, takes the answer, and with `complete` acknowledges it."""
        self.send(data, -1, SYN, **options)
        answer = self.expect(lambda segment: segment.flags & SYN and segment.ack <= len(data))
        assert answer, "the SYN got no answer"
        self.peer_start, self.heard = answer.seq + 1, 0
        for _ in range(2 * complete):  # The fast path spares the server the first.
            self.send()
        return self

    def read(self, count):
        """Waits for that many more bytes from the peer."""
        data = b""
        while len(data) < count:
            segment = self.expect(
                lambda each: each.data and each.seq == (self.peer_start + self.heard) % 2**32)
            assert segment, f"only {data!r} came"
            data, self.heard = data + segment.data, self.heard + len(segment.data)
        return data

    def was_reset(self):
        return bool(self.expect(lambda segment: segment.flags & RST))
