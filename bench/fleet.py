#!/usr/bin/python3
"""Measures how long a publish takes to be in force on 50 daemons.

Three etcd members and the daemons run on this machine, each daemon in a network namespace of its
own with one sandbox, and with its state on the disk of /tmp. etcd does not wait for the disk. Each
round adds a name and an address to the fleet's ceiling. Its time runs from the start of
`weir fleet publish --wait` to its end, and so covers the checks, etcd, each daemon's store and
kernel, and the reports. Then every daemon is asked whether it denies the name. It runs in the
tests' sealed namespaces, and exits 1 if the slowest round misses the target.

usage: [WEIR_BIN=build/weir] bench/fleet.py [DAEMONS]
"""

import copy
import io
import statistics
import sys
import time
from contextlib import ExitStack, closing, redirect_stdout
from pathlib import Path
from typing import Any

DAEMONS = 50
ROUNDS = 20
TARGET_S = 1


def add_host(lab: Any, number: int) -> Any:
    """A lab whose host is a new one, with a link to `net` and one for a sandbox."""
    host, network = copy.copy(lab), f"10.99.{number}"
    host.host = lab.new_node()
    lab.net.configure(f"ip link add up{number} up type veth peer eth0 netns {host.host.pid_in_lab}"
                      f"\nip addr add {network}.1/24 dev up{number}")
    host.host.configure(f"ip link set eth0 up; ip addr add {network}.2/24 dev eth0\n"
                        f"ip route add default via {network}.1; ip link add sb0 type veth")
    host.host.cover("/etc/resolv.conf", lab.resolv_conf)
    return host


def measure(fleet: Any, daemons: list[Any]) -> list[float]:
    times, denied = [], []
    flags = ["--ceiling", "org", "--min-hosts", len(daemons)]
    fleet.publish(*flags, org={"default": "allow"})
    for number in range(ROUNDS):
        name = f"bad{number}.example.com"
        denied += [name, f"203.0.113.{number}"]
        fleet.write(org={"default": "allow", "deny": denied})
        began = time.perf_counter()
        fleet.publish(*flags)
        times.append(time.perf_counter() - began)
        for daemon in daemons:
            if daemon.call("GET", f"/v1/sandboxes/s/explain?target={name}")["verdict"] != "deny":
                sys.exit(f"a daemon still allows {name}")
    return times


def main() -> int:
    sys.path.insert(0, str(Path(__file__).resolve().parents[1] / "tests"))
    from lab.daemon import Daemon
    from lab.etcd import Cluster, Fleet
    from lab.network import Lab
    from lab.weir import install

    count = int(sys.argv[1]) if len(sys.argv) > 1 else DAEMONS
    with redirect_stdout(io.StringIO()), closing(Lab()) as lab, ExitStack() as cleanup:
        binary, daemons = install(lab), []
        fleet = Fleet(lab, binary, cleanup.enter_context(closing(Cluster(lab, 3))), lease="15s")
        for number in range(count):
            daemon = Daemon(add_host(lab, number), binary, config=fleet.config(f"host{number}"))
            daemons.append(cleanup.enter_context(closing(daemon)).start())
            daemon.call("PUT", "/v1/sandboxes/s", {"interface": "sb0", "addresses": ["10.76.0.2"],
                                                   "policy": {"default": "allow"}})
        times = measure(fleet, daemons)
    print(f"in force on {count} daemons: p50 {statistics.median(times):.3f} s   "
          f"slowest {max(times):.3f} s  (target {TARGET_S})")
    return int(max(times) >= TARGET_S)


if __name__ == "__main__":
    sys.exit(main())
