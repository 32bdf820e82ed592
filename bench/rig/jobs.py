"""The loads. Each returns its figures by name, `failures` among them."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable, Mapping
from typing import NamedTuple

from lab.node import program

from . import meters
from .contenders import Contender
from .site import REAL, RESOLVER

AT_ONCE, HANDSHAKES, STREAMS, IDLE = 64, 4, 16, 4000
Figures = dict[str, float]

WRK_REPORT = """
function done(run)
    local e = run.errors
    print(string.format('{"requests": %d, "bytes": %d, "seconds": %f, "failures": %d}',
        run.requests, run.bytes, run.duration / 1e6,
        e.connect + e.read + e.write + e.status + e.timeout))
end
"""


class Run(NamedTuple):
    output: str
    machine: float  # Processor seconds.
    own: float

    def cost(self, units: float) -> Figures:
        """Processor time for each unit."""
        return {"cpu": units and self.machine / units, "own_cpu": units and self.own / units}

    def json(self) -> Figures:
        return dict(json.loads(self.output.splitlines()[-1]))


def run(contender: Contender, command: list[object]) -> Run:
    pids = contender.pids()
    machine, own = meters.machine_seconds(), meters.own_seconds(pids)
    output = contender.site.guest.node.run(command).stdout
    return Run(output, meters.machine_seconds() - machine, meters.own_seconds(pids) - own)


def rate(done: Run, count: float, seconds: float, failures: float) -> Figures:
    return {"rate": count / seconds,
            "failures": failures or int(not count)} | done.cost(count / 1e6)


def bulk(done: Run, size: float, seconds: float, failures: float) -> Figures:
    return {"rate": size * 8 / 1e9 / seconds,
            "failures": failures or int(not size)} | done.cost(size / 1e9)


def connections(contender: Contender, seconds: float) -> Figures:
    done = run(contender, contender.site.load("short", AT_ONCE, seconds))
    return rate(done, done.json()["connections"], seconds, done.json()["failures"])


def filters(contender: Contender) -> bool:
    """Whether a name that is not on its list fails to get through."""
    found = run(contender, contender.site.load("short", 1, 0.1, denied=True)).json()
    return found["failures"] > 0 and found["p99_us"] == 0


def latency(contender: Contender, seconds: float) -> Figures:
    found = run(contender, contender.site.load("short", 1, seconds / 2)).json()
    return {name: found[name] for name in ("p50_us", "p99_us", "failures")}


def streams(count: int) -> Callable[[Contender, float], Figures]:
    def measure(contender: Contender, seconds: float) -> Figures:
        done = run(contender, contender.site.load("bulk", count, seconds))
        return bulk(done, done.json()["bytes"], seconds, done.json()["failures"])

    return measure


def idle(contender: Contender, _: float) -> Figures:
    """In a fresh process, since one that has freed memory would use that first."""
    contender.stop()
    contender.start()
    warmed = 0.0
    while warmed < contender.warm_up and not (found := connections(contender, 0.5))["failures"]:
        warmed += found["rate"] * 0.5
    pids = contender.pids()
    before = meters.own_kilobytes(pids)
    with contender.site.guest.node.start(contender.site.load("idle", IDLE, 20), text=True,
                                         stdin=subprocess.PIPE, stdout=subprocess.PIPE) as holder:
        failures = json.loads(holder.stdout.readline())["failures"]
        grown = meters.own_kilobytes(pids) - before
    time.sleep(0.2)  # The contender closes them all, which the next job should not pay for.
    return {"kB": max(grown, 0) / IDLE, "failures": failures}


def wrk(contender: Contender, seconds: float, *words: object) -> Run:
    script = contender.lab.write("report.lua", WRK_REPORT)
    return run(contender, [program("wrk"), "-t1", f"-d{max(1, round(seconds))}", "-s", script,
                           *words])


def requests(at_once: int, *words: object) -> Callable[[Contender, float], Figures]:
    def measure(contender: Contender, seconds: float) -> Figures:
        done = wrk(contender, seconds, f"-c{at_once}", *words)
        return rate(done, *(done.json()[name] for name in ("requests", "seconds", "failures")))

    return measure


def tls_stream(contender: Contender, seconds: float) -> Figures:
    done = wrk(contender, seconds, "-c1", f"https://{REAL}/large")
    return bulk(done, *(done.json()[name] for name in ("bytes", "seconds", "failures")))


def dns(contender: Contender, seconds: float) -> Figures:
    done = run(contender, [program("dnsperf"), "-s", RESOLVER, "-d", contender.site.queries,
                           "-l", seconds, "-c", 8, "-q", AT_ONCE, "-t", 1])
    sent, good = (int((re.findall(rf"{label}\s+(\d+)", done.output) or [0])[0])
                  for label in ("Queries sent:", "NOERROR"))
    return rate(done, good, seconds, sent - good)


class Job(NamedTuple):
    title: str
    measure: Callable[[Contender, float], Figures]
    columns: dict[str, str]
    most_rounds: int = 1000


def take_turns(name: str, job: Job, contenders: Mapping[str, Contender], rounds: int,
               seconds: float) -> dict[str, list[Figures]]:
    order = list(contenders)
    found: dict[str, list[Figures]] = {who: [] for who in order}
    for turn in range(min(rounds, job.most_rounds)):
        print(f"{name}, round {turn + 1}", file=sys.stderr)
        # Each round starts with another, so that none always follows the same one.
        for who in order[turn % len(order):] + order[:turn % len(order)]:
            found[who].append(job.measure(contenders[who], seconds))
    return found


def per(unit: str) -> dict[str, str]:
    return {"rate": f"{unit}s/s", "cpu": "Machine's CPU, µs each",
            "own_cpu": "In its own processes"}


PER_GB = {"rate": "Gbit/s", "cpu": "Machine's CPU, s a GB", "own_cpu": "In its own processes"}
JOBS = {
    "connections": Job(f"New connections, {AT_ONCE} at once", connections, per("Connection")),
    "latency": Job("One connection at a time, from connect to close", latency,
                   {"p50_us": "Median, µs", "p99_us": "p99, µs"}),
    "stream": Job("One stream", streams(1), PER_GB),
    "streams": Job(f"{STREAMS} streams", streams(STREAMS), PER_GB),
    "http": Job(f"Plain HTTP, on {AT_ONCE} kept connections",
                requests(AT_ONCE, f"http://{REAL}/small"), per("Request")),
    "dns": Job("Cached DNS", dns, per("Answer")),
    "tls": Job(f"Real TLS: new connections, {HANDSHAKES} at once",
               requests(HANDSHAKES, "-H", "Connection: close", f"https://{REAL}/small"),
               per("Connection"), 3),
    "tls-stream": Job("Real TLS: one stream", tls_stream, PER_GB, 3),
    "idle": Job(f"{IDLE:,} idle connections", idle, {"kB": "Its own memory, kB each"}, 2),
}
