#!/usr/bin/python3
"""Measures the console in Chromium, with 10,000 sandboxes attached and 1,000 events a second.

One sandbox asks DNS at that rate, each time for a new name, of which a quarter are denied. Each
view is open for some seconds. "Stall" is how late the page's thread runs a 10 ms timer, which is
what a click or a key would wait; "behind" is the age of the newest event that the page has. It runs
in the tests' sealed namespaces, and exits 1 if a target is missed. WEIR_BIN names another build.
"""

import argparse
import random
import sys
import time
from contextlib import ExitStack, closing
from statistics import quantiles

from rig.api import Client, attachment, make_links, policy  # This puts the lab on the path.
from lab.browser import Browser
from lab.console import Console
from lab.daemon import Daemon
from lab.guests import Guest, Router
from lab.network import Lab
from lab.servers import start_servers
from lab.weir import install

STALL_MS, BEHIND_MS, HEAP_MB = 100, 1000, 100
VIEWS = {"overview": ".ranking", "traffic": ".sheet .event", "traffic?search=7.example": ".subject",
         "sandboxes": "tbody tr", "sandboxes?search=s99": "tbody tr", "sandbox?id=s1": ".facts",
         "requests": ".empty"}

LOAD = r"""
import socket, sys, time
server, rate, seconds = sys.argv[1], int(sys.argv[2]), float(sys.argv[3])
client, began = socket.socket(type=socket.SOCK_DGRAM), time.monotonic()
for n in range(int(rate * seconds)):
    time.sleep(max(0, began + n / rate - time.monotonic()))
    name = b"\x08%08d\x07example\x03%s\0" % (n, b"com" if n % 4 else b"org")
    client.sendto(b"\0\1\1\0\0\1\0\0\0\0\0\0" + name + b"\0\1\0\1", (server, 53))
"""

WATCH = """
const {live, eventsAfter} = await import("/console/live.js");
const stalls = [], began = performance.now(), first = live.last;
while (performance.now() - began < arguments[0] * 1000) {
  const before = performance.now();
  await new Promise((resolve) => setTimeout(resolve, 10));
  stalls.push(performance.now() - before - 10);
}
return {stalls, rate: (live.last - first) / arguments[0], nodes: document.all.length,
        behind: Date.now() - eventsAfter(live.last - 1).at(-1).at};
"""


def fill(lab: Lab, daemon: Daemon, size: int) -> None:
    make_links(lab, size)
    client, dice = Client(daemon.start().socket), random.Random(1)
    for number in range(size):
        client.call("attach", "PUT", f"/v1/sandboxes/s{number}",
                    attachment(number, policy(dice, same_addresses=True)))


def measure(browser: Browser, view: str, seconds: int) -> bool:
    began = time.perf_counter()
    browser.run("document.querySelector('main').replaceChildren()")
    browser.go(view)
    browser.wait_for(VIEWS[view])
    opened = (time.perf_counter() - began) * 1e3
    found = browser.run(WATCH, seconds)
    browser.devtools("HeapProfiler.collectGarbage")
    heap = browser.devtools("Runtime.getHeapUsage")["usedSize"] / 1e6
    stall = quantiles(found["stalls"], n=100)[-1]
    print(f"| `{view}` | {found['rate']:.0f} | {opened:.0f} | {stall:.0f} | "
          f"{max(found['stalls']):.0f} | {found['behind']} | {heap:.0f} | {found['nodes']} |")
    return bool(stall < STALL_MS and found["behind"] < BEHIND_MS and heap < HEAP_MB)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--sandboxes", type=int, default=10000, help="from 100 (10000)")
    parser.add_argument("--rate", type=int, default=1000, help="events a second (1000)")
    parser.add_argument("--seconds", type=int, default=10, choices=range(1, 26), metavar="1-25",
                        help="for each view (10)")
    options = parser.parse_args()
    with ExitStack() as stack:
        lab = stack.enter_context(closing(Lab()))
        start_servers(lab)
        Router(lab)
        guest, daemon = Guest(lab), Daemon(lab, install(lab))
        browser = stack.enter_context(closing(Browser(lab)))
        fill(lab, daemon, options.sandboxes)
        daemon.attach(guest, "*.example.com")
        guest.start(["/usr/bin/python3", "-c", LOAD, guest.gateway.v4, options.rate,
                     len(VIEWS) * (options.seconds + 10)])
        browser.open(Console(lab, daemon.binary, daemon).url)
        browser.wait_for(".state", "Live")
        print("| View | Events/s | Opens in, ms | Stall at p99, ms | Longest | Behind, ms | "
              "Heap, MB | Elements |\n" + "|---" * 8 + "|")
        met = [measure(browser, view, options.seconds) for view in VIEWS]
    print(f"\nTargets: a stall under {STALL_MS} ms at p99, less than {BEHIND_MS} ms behind, and a "
          f"heap under {HEAP_MB} MB: {'met' if all(met) else 'missed'}.")
    return int(not all(met))


if __name__ == "__main__":
    sys.exit(main())
