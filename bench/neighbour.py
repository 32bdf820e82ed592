#!/usr/bin/python3
"""Measures a quiet sandbox while another floods connections, silent sockets and DNS.

The quiet one makes one connection at a time, and then one lookup at a time. The flooder is pinned
to the last processor at the lowest priority, as a runtime's CPU limit would hold it, and the rest
run anywhere: so the figures show what weir shares, and not what the scheduler does. It exits 1 if a
request fails, or a p99 is more than three times the quiet one.
"""

import argparse
import json
import os
import socket
import subprocess
import sys
import time
from contextlib import closing
from statistics import median

import dns.message

from rig.contenders import CONTENDERS, POLICY, Weir
from rig.jobs import Figures, latency
from rig.site import LIGHT, ORIGINS, RESOLVER, Site

from lab.guests import Guest
from lab.node import HERE, PYTHON

TARGET = 3
Rounds = dict[str, list[Figures]]


def lookups(site: Site, seconds: float) -> Figures:
    """About 500 a second."""
    query, times, failures = dns.message.make_query(LIGHT, "A").to_wire(), [], 0
    end = time.monotonic() + seconds
    with site.guest.node.socket(socket.AF_INET, socket.SOCK_DGRAM) as asker:
        asker.settimeout(1)
        while time.monotonic() < end:
            began = time.perf_counter()
            try:
                asker.sendto(query, (RESOLVER, 53))
                failures += asker.recv(512)[3] & 15 != 0
            except OSError:
                failures += 1
            times.append((time.perf_counter() - began) * 1e6)
            time.sleep(0.002)
    return {"p99_us": sorted(times)[len(times) * 99 // 100], "failures": failures}


def measure(weir: Weir, seconds: float, rounds: Rounds) -> None:
    rounds["connection"].append(latency(weir, 2 * seconds))
    rounds["lookup"].append(lookups(weir.site, seconds))


def compare(weir: Weir, options: argparse.Namespace) -> bool:
    greedy = Guest(weir.lab, "greedy")
    weir.daemon.attach(greedy, policy=POLICY)
    greedy.resolve(LIGHT)
    quiet: Rounds = {"connection": [], "lookup": []}
    flooded: Rounds = {"connection": [], "lookup": []}
    command = ["taskset", "-c", max(os.sched_getaffinity(0)), "chrt", "--idle", 0, PYTHON, "-ISc",
               (HERE / "flood.py").read_text(), ORIGINS[LIGHT], 2 * options.seconds + 0.5,
               options.silent, options.pace]
    for _ in range(options.rounds):
        measure(weir, options.seconds, quiet)
        with greedy.start(command, stdout=subprocess.PIPE) as flood:
            flood.stdout.readline()
            measure(weir, options.seconds, flooded)
            sent = json.loads(flood.stdout.readline())
        time.sleep(0.5)  # weir closes what the flood left.
    met = True
    for what in quiet:
        calm, busy = (median(each["p99_us"] for each in side[what]) for side in (quiet, flooded))
        failures = sum(each["failures"] for each in quiet[what] + flooded[what])
        met = met and not failures and busy <= TARGET * calm
        print(f"| {weir.title} | {what} | {calm:.0f} | {busy:.0f} | {busy / calm:.1f} | "
              f"{failures:.0f} | {sent['silent']:,}; {sent['connections']:,}; {sent['queries']:,} |")
    return met


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seconds", type=float, default=1, help="of each measurement (1)")
    parser.add_argument("--rounds", type=int, default=3, help="of which the median is shown (3)")
    parser.add_argument("--silent", type=int, default=9000, help="sockets held (9000)")
    parser.add_argument("--pace", type=int, default=0,
                        help="the flood's connections a second, each with 8 queries (no limit)")
    options = parser.parse_args()
    if not 0 < options.seconds <= 10 or options.rounds < 1:
        parser.error("--seconds must be above 0 and at most 10, and --rounds at least 1")
    print("| Path | Request | Quiet p99, µs | Flooded | Ratio | Failed | "
          "Last flood: silent; connections; queries |\n|---|---|---|---|---|---|---|")
    met = True
    for who in "weir", "weir-proxy":
        with closing(Site()) as site:
            weir = CONTENDERS[who](site)
            assert isinstance(weir, Weir)
            weir.start()
            met = compare(weir, options) and met
    return int(not met)


if __name__ == "__main__":
    sys.exit(main())
