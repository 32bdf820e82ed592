"""Which connections take the fast path, and that updates, grants and restarts hold on it."""

import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import pytest

from lab.content import GREETING
from lab.flows import QUIET, fetch, open_stream, waiting
from lab.guests import FORWARDING, Bridge
from lab.network import DEAD, HOST, OTHER, RAW, SPARE, WEB
from lab.origins import readable
from lab.tls import ACCESS_DENIED, client_hello, server_hello
from lab.wait import wait_for

NAME = "example.net"


@pytest.fixture
def daemon(serve):
    return serve("--fast-path", "on")


@pytest.fixture
def origin(listen):
    return listen(443)


def opened(guest, origin, name=NAME, family=0):
    address = guest.resolve(name, ("A", "AAAA")[family])[0]
    client, server = open_stream(guest, origin, address, 443, client_hello(name))
    server.pass_to(client, server_hello())
    assert_alive(client, server)
    return client, server


def assert_alive(client, server):
    client.pass_to(server, b"up")
    server.pass_to(client, b"down")


def assert_reset(*ends):
    for end in ends:
        assert end.read_to_end() == b"" and end.was_reset


def assert_cut(client, server):
    with pytest.raises(ConnectionError):
        wait_for(lambda: client.send(b"late"), "a reset")
    assert waiting(server.socket) == b""


def paths(daemon, count, **fields):
    def logged():
        events = [each for each in daemon.events(kind="tls", **fields) if "end" not in each]
        return len(events) >= count and events
    return [event["via"] for event in wait_for(logged, f"{count} events")]


@pytest.mark.parametrize("link", ["routed", "nat", "tap", "bridge", "br_netfilter"])
def test_tls_goes_through_the_kernel_and_is_counted(lab, router, daemon, new_guest, origin, family,
                                                    link, cleanup):
    bridge = Bridge(lab, netfilter=link != "bridge") if link.startswith("br") else None
    if bridge:
        cleanup.callback(bridge.close)
    guest = new_guest(tap=link == "tap", bridge=bridge)
    if link != "routed":
        router.masquerade()
    daemon.attach(guest, NAME)
    client, server = opened(guest, origin, family=family)
    assert server.socket.getpeername()[0] == (guest.addresses if link == "routed" else HOST)[family]
    refused = guest.exchange(RAW[family], 443, client_hello("example.org"))
    assert refused.received.endswith(ACCESS_DENIED)
    assert not readable(origin.listeners) or origin.accept().read_to_end() == b""

    # With Nagle's algorithm the second piece waits until the first is acknowledged.
    slow, hello = guest.socket(RAW[family]), client_hello(NAME)
    slow.connect((RAW[family], 443))
    slow.send(hello[:100])
    slow.send(hello[100:])
    assert origin.accept().read(len(hello)) == hello

    with ThreadPoolExecutor() as pool:
        pool.submit(lambda: (server.send(bytes(1 << 20)), server.finish()))
        client.read_to_end()
    client.finish()
    server.read_to_end()
    assert daemon.wait_for_event(end=True, via="fast", host=NAME, addr=RAW[family],
                                 bytes_out=len(server.received), bytes_in=len(client.received))
    assert 'weir_flows_total{via="fast"} 3\n' in daemon.request("GET", "/metrics").text


@pytest.mark.parametrize("config, flags", [({"fast_path": "off"}, []),
                                           ("fast_path: false", []),
                                           ({"fast_path": "on"}, ["--fast-path", "off"])])
def test_it_can_be_turned_off(serve, guest, origin, config, flags):
    daemon = serve(*flags, config=config)
    daemon.attach(guest, NAME)
    opened(guest, origin)
    assert paths(daemon, 1) == ["proxy"]
    assert "weir_fast_path 0\n" in daemon.request("GET", "/metrics").text


@pytest.mark.parametrize("policy", [
    {"allow": [f"{NAME}:443/tcp"]},
    {"default": "allow", "deny": ["example.org"]},
    {"mode": "audit"},
], ids=["tcp-rule", "default-allow", "audit"])
def test_where_any_stream_may_pass_the_proxy_takes_it(daemon, guest, origin, policy):
    daemon.attach(guest, policy=policy)
    opened(guest, origin)
    open_stream(guest, origin, RAW.v4, 443, b"SSH-2.0-client\r\n")
    assert paths(daemon, 1) == ["proxy"]


def test_an_address_that_was_not_resolved_hears_nothing(lab, daemon, guest):
    daemon.attach(guest, "example.com")
    assert fetch(guest, "https://example.com/", "--connect-to", f"::{SPARE.v4}:") == GREETING
    assert paths(daemon, 1) == ["proxy"] and lab.contacted() <= set(WEB)


def test_a_name_that_shares_the_address_is_looked_up(daemon, guest, origin):
    daemon.attach(guest, f".{NAME}")
    guest.resolve(NAME)
    client, server = open_stream(guest, origin, RAW.v4, 443, client_hello(f"cached.{NAME}"))
    server.pass_to(client, server_hello())
    assert_alive(client, server)
    assert paths(daemon, 1) == ["fast"]


@pytest.mark.parametrize("first", [client_hello("example.com"),
                                   b"GET / HTTP/1.1\r\nHost: example.net\r\n\r\n"],
                         ids=["another-name", "plain-http"])
def test_what_only_the_proxy_can_carry_is_reset_once(daemon, guest, origin, first):
    daemon.attach(guest, NAME, "example.com")
    guest.resolve(NAME)
    assert guest.exchange(RAW.v4, 443, first).was_reset
    assert origin.everything_received() == b""
    assert "goes to the proxy" in daemon.wait_for_event(via="fast")["error"]
    assert fetch(guest, "https://example.com/", "--connect-to", f"::{RAW.v4}:") == GREETING
    assert daemon.wait_for_event(via="proxy", host="example.com", addr=WEB.v4)


@pytest.mark.parametrize("fault", ["dead", "refusing", "no-forwarding", "rejected", "dnat"])
def test_a_syn_that_gets_nowhere_finds_the_proxy(lab, router, upstream, serve, guest, fault):
    first = {"dead": DEAD, "refusing": SPARE}.get(fault, WEB).v4
    upstream.zone["example.com"] = [f"A {address}" for address in dict.fromkeys([first, WEB.v4])]
    daemon = serve("--fast-path", "on")
    if fault == "no-forwarding":
        lab.host.configure(FORWARDING.format(0))
    if fault == "rejected":
        router.load("table inet x { chain c { type filter hook forward priority 0; reject; }; }")
    if fault == "dnat":
        router.load("table ip x { chain c { type nat hook prerouting priority 0; "
                    f"tcp dport 443 dnat to {OTHER.v4}; }}; }}")
    daemon.attach(guest, "example.com")
    guest.resolve("example.com")
    for _ in range(2):
        assert fetch(guest, "https://example.com/", "--connect-to", f"::{first}:") == GREETING
    assert paths(daemon, 2) == ["proxy", "proxy"]
    assert OTHER.v4 not in lab.contacted()


@pytest.mark.parametrize("change, nat", [("policy", False), ("address", True), ("revoke", True),
                                         ("expiry", False), ("request-rule", True)])
def test_an_update_cuts_what_it_denies_and_nothing_else(router, daemon, guest, origin, family,
                                                        change, nat):
    kept, other = [f"kept.{NAME}"], f"cut.{NAME}"
    if nat:
        router.masquerade()
    daemon.attach(guest, *kept, *[other] * (change not in ("revoke", "expiry")))
    grant = daemon.grant(guest, other, name="step") if change in ("revoke", "expiry") else None
    lives, ends = opened(guest, origin, kept[0], family), opened(guest, origin, other, 1 - family)
    if change == "policy":
        daemon.set(guest, allow=kept)
    elif change == "address":
        daemon.set(guest, allow=[*kept, other], deny=[RAW[1 - family]])
    elif change == "request-rule":
        daemon.set(guest, allow=[*kept, {"host": other, "methods": ["GET"]}])
    elif change == "revoke":
        daemon.revoke(guest, grant)
    else:
        daemon.grant(guest, other, name="step", ttl="100ms")
    assert_reset(*ends)
    assert_alive(*lives)
    assert daemon.wait_for_event(cut=True, via="fast", host=other, bytes_in=len(ends[0].received))


@pytest.mark.parametrize("how", ["policy", "detach"])
def test_no_byte_more_arrives_after_the_call(daemon, guest, origin, how):
    daemon.attach(guest, NAME)
    client, server = opened(guest, origin)
    daemon.set(guest) if how == "policy" else daemon.detach(guest)
    for end in client, server:
        with suppress(ConnectionError):
            end.send(b"late")
    assert client.read_to_end() + server.read_to_end() == b""


@pytest.mark.parametrize("stop", ["stop", "kill"])
def test_open_connections_outlive_the_daemon_and_keep_their_names(daemon, guest, origin, family,
                                                                  stop):
    daemon.attach(guest, f".{NAME}")
    lives, ends = (opened(guest, origin, f"{name}.{NAME}", family) for name in ("kept", "cut"))
    getattr(daemon, stop)()
    assert_alive(*lives)
    daemon.start()
    assert_alive(*ends)
    daemon.set(guest, allow=[f".{NAME}"], deny=[f"cut.{NAME}"])
    assert_reset(*ends)
    assert_alive(*lives)
    lives[0].close()
    lives[1].read_to_end()
    lives[1].close()
    assert daemon.wait_for_event(end=True, host=f"kept.{NAME}", bytes_out=len(lives[1].received))


@pytest.mark.parametrize("loss", ["deleted", "garbage", "turned-off"])
def test_a_connection_whose_name_is_lost_is_cut(daemon, guest, origin, loss):
    daemon.attach(guest, NAME)
    client, server = opened(guest, origin)
    daemon.kill()
    ledger = daemon.socket.with_name(daemon.socket.name + ".flows")
    if loss == "deleted":
        ledger.unlink()
    elif loss == "garbage":
        ledger.write_bytes(ledger.read_bytes()[:320] + b"\xff" * 1000)
    else:
        daemon.flags = ["--fast-path", "off"]
    daemon.start()
    assert_cut(client, server)
    opened(guest, origin)


def test_a_grant_ends_on_time_with_the_daemon_dead(daemon, guest, origin):
    daemon.attach(guest, f"ruled.{NAME}", f"then-granted.{NAME}")
    daemon.grant(guest, f"granted.{NAME}", f"then-ruled.{NAME}", f"then-granted.{NAME}", name="g")
    flows = {name: opened(guest, origin, f"{name}.{NAME}")
             for name in ("ruled", "granted", "then-ruled", "then-granted")}
    daemon.set(guest, allow=[f"ruled.{NAME}", f"then-ruled.{NAME}"])
    daemon.grant(guest, f"granted.{NAME}", f"then-granted.{NAME}", name="g", ttl="1s")
    deadline = time.monotonic() + 1
    daemon.kill()
    wait_for(lambda: time.monotonic() > deadline + 0.05, "the grant's end")
    for name, (client, server) in flows.items():
        if name.endswith("ruled"):
            assert_alive(client, server)
        else:
            client.send(b"late")
            server.send(b"late")
            assert not readable([client.socket, server.socket], QUIET)


def test_a_successor_inherits_no_open_connection(daemon, new_guest, origin):
    first = new_guest()
    daemon.attach(first, NAME)
    client, server = opened(first, origin)
    daemon.detach(first)
    daemon.attach(first, NAME)
    assert_cut(client, server)
