"""On the fast path, whatever segments a sandbox sends, the origin reads no unjudged name.

The sandbox's end is scripted, and the origin's is the kernel's own TCP unless a test says so.
"""

import mmap
import os
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from lab.flows import QUIET, waiting
from lab.origins import readable
from lab.segments import ACK, FIN, RST, SCRIPTED, SHORT_LIVED, SYN, URG, Script, table
from lab.tls import ACCESS_DENIED, client_hello, extension, records, server_hello
from lab.wait import wait_for

ALLOWED, DENIED = "example.net", "example.org"  # Of one length.
GOOD, EVIL = client_hello(ALLOWED), client_hello(DENIED)
NAME_AT = GOOD.index(ALLOWED.encode())
# An allowed hello with a denied one inside it, for a server that starts to read in the wrong place.
NESTED = client_hello(ALLOWED, extra=extension(21, EVIL))
NESTED_AT = NESTED.index(EVIL)


class Bench:
    def __init__(self, daemon, guest, origin, address):
        self.daemon, self.guest, self.origin, self.address = daemon, guest, origin, address

    def script(self, *port, **options):
        return Script.client(self.guest, self.address, *port, **options)

    def opened(self):
        """Both ends of a connection that the kernel has taken over."""
        client = self.script().open()
        client.send(GOOD)
        server = self.origin.accept()
        assert server.read(len(GOOD)) == GOOD
        server.send(server_hello())
        assert client.read(len(server_hello())) == server_hello()
        client.send(at=len(GOOD))
        return client, server

    def assert_refused(self, reason):
        event = self.daemon.wait_for_event(verdict="deny", via="fast")
        assert reason in event["reason"]


@pytest.fixture
def bench(lab, serve, guest, listen, family, cleanup):
    daemon = serve("--fast-path", "on")
    daemon.attach(guest, ALLOWED)
    guest.node.run(["nft", SCRIPTED], root=True)
    cleanup.enter_context(table(lab.net, SHORT_LIVED))
    return Bench(daemon, guest, listen(443), guest.resolve(ALLOWED, ("A", "AAAA")[family])[0])


@pytest.fixture
def cookies(lab, cleanup):
    """The origin answers every SYN with a cookie, and so keeps no memory of it."""
    lab.net.configure("echo 2 >/proc/sys/net/ipv4/tcp_syncookies")
    cleanup.callback(lab.net.configure, "echo 1 >/proc/sys/net/ipv4/tcp_syncookies")


def test_reordered_and_overlapping_segments_are_judged_whole(bench):
    for hello in EVIL, GOOD:
        client = bench.script().open()
        server = bench.origin.accept()
        for start, end in (900, None), (0, 500), (900, None), (300, 1000):
            client.send(hello[start:end], start)
        assert client.expect(lambda segment: segment.ack == 1000), "weir acknowledges what it keeps"
        assert not readable([server.socket])
        client.send(hello[900:], 900)
        assert server.read(len(hello)) == (GOOD if hello == GOOD else b"")
    assert bench.daemon.wait_for_event(host=ALLOWED, kind="tls", verdict="allow", via="fast")
    assert bench.daemon.wait_for_event(host=DENIED, verdict="deny", via="fast")


@pytest.mark.parametrize("family", [0])
def test_a_hello_that_weir_sends_gets_through_a_narrow_path(router, bench):
    router.load("table ip x { chain c { type filter hook postrouting priority 0; "
                "ip length > 576 drop; }; }")
    client = bench.script().open()
    for at in range(0, len(GOOD), 500):
        client.send(GOOD[at:at + 500], at)
    assert bench.origin.accept().read(len(GOOD)) == GOOD


def test_an_overlap_that_differs_ends_the_connection(bench):
    client = bench.script().open()
    client.send(GOOD[:-1])
    client.send(EVIL[NAME_AT:], NAME_AT)
    assert client.was_reset() and bench.origin.everything_received() == b""
    bench.assert_refused("other bytes")


@pytest.mark.parametrize("start", [0, NAME_AT])
def test_a_hello_that_was_made_to_get_lost_cannot_be_replaced(bench, start):
    client = bench.script().open()
    server = bench.origin.accept()
    client.send(GOOD, hops=2)
    bench.daemon.wait_for_event(host=ALLOWED, kind="tls", verdict="allow", via="fast")
    assert not readable([server.socket]), "the first copy is lost"
    client.send(EVIL[start:], start)
    assert client.was_reset() and server.read_to_end() == b""

    client = bench.script().open()
    client.send(GOOD, hops=2)
    client.send(GOOD)
    assert bench.origin.accept().read(len(GOOD)) == GOOD


def test_bytes_before_the_start_of_the_stream_do_not_pass(bench):
    client = bench.script().open()
    server = bench.origin.accept()
    client.send(NESTED, -NESTED_AT)
    client.send(GOOD)
    assert server.read(len(GOOD)) == GOOD


@pytest.mark.parametrize("shift, ack", [(NESTED_AT, NESTED_AT), (NESTED_AT, 0), (1, 0)])
def test_a_syn_cookie_cannot_move_the_start_of_the_stream(bench, cookies, shift, ack):
    client = bench.script().open(complete=False)
    for _ in range(2):
        client.send(at=shift, ack=ack)
    client.send(NESTED[:1200], hops=2)
    client.send(NESTED[1200:], 1200, hops=2)
    client.send(NESTED[shift:shift + 1200], shift, ack=ack)
    assert bench.origin.accept().read(len(NESTED)) == NESTED


@pytest.mark.parametrize("ending", ["reset", "fins"])
def test_a_syn_cookie_cannot_start_afresh_where_a_connection_ended(bench, cookies, ending):
    client, server = bench.opened()
    if ending == "reset":
        client.send(at=len(GOOD), flags=RST | ACK)
        assert server.read_to_end() == b"" and server.was_reset
    else:
        client.send(at=len(GOOD), flags=FIN | ACK)
        assert server.read_to_end() == b""
        server.close()
        assert client.expect(lambda segment: segment.flags & FIN)
        client.send(at=len(GOOD) + 1, ack=client.heard + 1)
    assert bench.daemon.wait_for_event(end=True, via="fast", bytes_out=len(GOOD),
                                       bytes_in=len(server_hello()))
    client.send(EVIL, ack=0)
    assert not readable(bench.origin.listeners, QUIET)


@pytest.mark.parametrize("family", [0])
def test_fins_before_a_server_hello_open_nothing(bench):
    """The server still reads, since the client's FIN was made to get lost."""
    client = bench.script().open()
    client.send(GOOD)
    server = bench.origin.accept()
    assert server.read(len(GOOD)) == GOOD
    server.finish()
    assert client.expect(lambda segment: segment.flags & FIN)
    client.send(at=len(GOOD), flags=FIN | ACK, hops=2)
    for _ in range(2):
        client.send(EVIL, len(GOOD))
        assert not readable([server.socket], QUIET)


def test_a_second_syn_with_another_number_ends_the_connection(bench):
    client = bench.script().open(complete=False)
    client.send(at=-1, flags=SYN)
    assert client.expect(lambda segment: segment.flags & SYN), "the same SYN may come again"
    client.send(at=NESTED_AT - 1, flags=SYN)
    bench.assert_refused("second SYN")
    client.send(NESTED)
    assert not readable(bench.origin.listeners, QUIET)


@pytest.fixture
def scripted_ends(lab, bench, cleanup):
    """The server is scripted too, and has had the client's SYN."""
    bench.origin.close()
    lab.net.run(["nft", SCRIPTED], root=True)
    raw = cleanup.enter_context(lab.net.socket(
        socket.AF_INET6 if ":" in bench.address else socket.AF_INET, socket.SOCK_RAW, 6))
    client = bench.script()
    server = Script(raw, client.peer, client.own, start=5000)
    server.peer_start = client.start
    client.send(at=-1, flags=SYN)
    assert server.expect(lambda segment: segment.flags == SYN)
    return client, server


def test_a_server_that_starts_with_no_window_is_left_to_the_proxy(bench, scripted_ends):
    """As a SYN proxy does. It would wait for ever for the ACK that the fast path spares it."""
    client, server = scripted_ends
    server.send(at=-1, flags=SYN | ACK, window=0)
    assert not client.expect(lambda segment: segment.flags & SYN, QUIET)
    client.open()
    client.send(EVIL)
    assert bench.daemon.wait_for_event(host=DENIED)["via"] == "proxy"


def test_a_second_answer_with_another_number_ends_the_connection(bench, scripted_ends):
    client, server = scripted_ends
    server.send(at=-1, flags=SYN | ACK)
    client.peer_start = client.expect(lambda segment: segment.flags & SYN).seq + 1
    server.send(at=99, flags=SYN | ACK)
    bench.assert_refused("two ways")
    client.send(GOOD)
    assert not server.expect(lambda segment: segment.data, QUIET)


def test_a_reset_ends_a_connection_that_is_not_yet_open(bench):
    client = bench.script().open()
    server = bench.origin.accept()
    client.send(flags=RST)
    client.send(GOOD)
    assert server.read_to_end() == b"" and server.was_reset


def test_urgent_data_ends_the_connection(bench):
    client = bench.script().open()
    client.send(GOOD, flags=ACK | URG)
    assert client.was_reset() and bench.origin.everything_received() == b""
    bench.assert_refused("urgent")


@pytest.mark.parametrize("syn", [{"data": GOOD[:500]}, {"options": b"\x22\x02\1\1"},
                                 {"options": b"\x1e\x04\x01\x01"}],
                         ids=["data", "fast-open", "mptcp"])
def test_an_unusual_syn_goes_to_the_proxy(lab, bench, syn):
    client = bench.script().open(**syn)
    assert lab.contacted() == set()
    client.send(GOOD)
    assert bench.origin.accept().read(len(GOOD)) == GOOD
    assert bench.daemon.wait_for_event(kind="tls")["via"] == "proxy"


@pytest.mark.parametrize("eager", [False, True], ids=["after-the-retry", "before-the-retry"])
def test_a_second_hello_is_judged(bench, eager):
    for second in EVIL, GOOD:
        client = bench.script().open()
        client.send(GOOD)
        server = bench.origin.accept()
        assert server.read(len(GOOD)) == GOOD
        if eager:
            client.send(second, len(GOOD))
        server.send(server_hello(retry=True))
        client.read(len(server_hello(retry=True)))
        client.send(second, len(GOOD))
        assert server.read(len(second)) == (GOOD if second == GOOD else b"")


def test_nothing_but_records_passes_until_a_real_server_hello(bench):
    client = bench.script().open()
    client.send(GOOD)
    server, early = bench.origin.accept(), records(b"early", kind=23)
    server.send(b"not a server's hello")
    client.read(20)
    client.send(early, len(GOOD))
    client.send(EVIL, len(GOOD + early))
    assert server.read_to_end() == GOOD + early
    bench.assert_refused("no ServerHello")


@pytest.mark.parametrize("closed", [False, True], ids=["while-open", "after-a-reset"])
def test_a_reused_port_is_judged_anew(bench, closed):
    old, server = bench.opened()
    if closed:
        old.send(at=len(GOOD), flags=RST | ACK)
    else:
        server.reset()
        bench.origin.peers.remove(server)
    client = bench.script(old.own[1], start=77777)

    def answered():
        client.send(at=-1, flags=SYN)
        return client.expect(lambda segment: segment.flags & SYN and segment.ack == 0, QUIET)

    client.peer_start = wait_for(answered, "an answer to the SYN").seq + 1
    client.send(EVIL)
    assert client.read(7).endswith(ACCESS_DENIED)
    assert DENIED.encode() not in bench.origin.everything_received()


def test_a_syn_on_an_open_connection_leaves_nothing_open(lab, bench):
    client, server = bench.opened()
    client.send(b"passes", len(GOOD))
    assert server.read(6) == b"passes"
    client.send(at=4999, flags=SYN)
    listing = f"conntrack -L -f ipv{6 if client.ipv6 else 4} 2>&1"
    wait_for(lambda: f"sport={client.own[1]}" not in lab.host.configure(listing), "its entry to go")
    client.send(EVIL, len(GOOD) + 6)  # It is now picked up in mid-stream.
    assert not readable(bench.origin.listeners, QUIET) and waiting(server.socket) == b""


@pytest.mark.parametrize("family", [0])
def test_a_reset_leaves_nothing_open_even_if_its_mark_is_undone(lab, router, bench):
    """A FIN on another processor can do that. This reset is inexact, so the server ignores it."""
    client, server = bench.opened()
    listing = lab.host.configure(f"conntrack -L -p tcp --sport {client.own[1]}")
    router.load(f"""table inet x {{ chain c {{ type filter hook prerouting priority -195;
        ip ttl 33 ct mark set {listing.split("mark=")[1].split()[0]}; }}; }}""")
    bench.daemon.signal(signal.SIGSTOP)
    try:
        nsenter = Path(f"/proc/{bench.daemon.process.pid}/status")  # It stops once its child has.
        wait_for(lambda: "(stopped)" in nsenter.read_text(), "the daemon to stop")
        client.send(at=len(GOOD) + 100, flags=RST | ACK)
        client.send(b"passes", len(GOOD), hops=33)
        assert server.read(6) == b"passes"
    finally:
        bench.daemon.signal(signal.SIGCONT)
        bench.daemon.process.send_signal(signal.SIGCONT)
    bench.daemon.wait_for_event(end=True, via="fast")
    client.send(b"forgotten", len(GOOD) + 6)
    assert client.was_reset() and waiting(server.socket) == b""


def test_with_no_listener_on_the_queue_nothing_passes(bench):
    client = bench.script().open()
    server = bench.origin.accept()
    bench.daemon.kill()
    client.send(EVIL)
    assert not readable([server.socket], QUIET)
    bench.daemon.start()
    client.send(GOOD)
    assert client.was_reset() and not readable([server.socket])


@pytest.mark.parametrize("family", [0])
def test_what_one_sandbox_has_unjudged_is_bounded(bench):
    endless = records(b"\1\0\xff\0" + bytes(60000))
    for _ in range(300):
        client = bench.guest.connect(bench.address, 443)
        client.socket.setsockopt(socket.SOL_SOCKET, socket.SO_SNDBUF, 1 << 20)
        client.send(endless)
    assert bench.daemon.wait_for_event(code="limit", via="fast")
    assert len(bench.daemon.events(code="limit")) < 200
    while readable(bench.origin.listeners):
        assert waiting(bench.origin.accept().socket) == b""


def test_a_hello_cannot_change_after_it_was_judged(lab, bench, cleanup):
    """sendfile() lends the kernel a page that the sender can still write to."""
    file = os.memfd_create("hello")
    cleanup.callback(os.close, file)
    os.write(file, GOOD)
    page = mmap.mmap(file, len(GOOD))
    client = bench.guest.connect(bench.address, 443)
    os.sendfile(client.socket.fileno(), file, 0, len(GOOD))
    server = bench.origin.accept()
    assert readable([server.socket], 5)
    page[:] = EVIL
    assert server.read(len(GOOD)) == GOOD


def test_it_works_where_the_network_belongs_to_a_user_namespace():
    """Newer kernels take no copy of a packet there. A lab that root does not run is in one."""
    run = subprocess.run(["unshare", "--map-user=1", "--map-group=1", sys.executable, "-m",
                          "pytest", "-q", "-p", "no:cacheprovider",
                          f"{__file__}::test_a_hello_cannot_change_after_it_was_judged"],
                         capture_output=True, text=True)
    assert run.returncode == 0, run.stdout + run.stderr
