"""What may get out. Times are microseconds since boot.

The history is a list of epochs. Each is a state of the whole host, which may be in force from when
its request was sent until the next one was acknowledged; so neighbours overlap. A message may
arrive if some epoch between its sending and its arrival allows it, and must if they all do.
"""

import re
import threading
import time
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field

from .targets import EVERY_PORT, TARGETS

NEVER = 1 << 62
TICK = 20_000  # The kernel times a grant in its own ticks.
HOST_CEILING = "host"


def now() -> int:
    return time.clock_gettime_ns(time.CLOCK_BOOTTIME) // 1000


@dataclass(frozen=True)
class Stamp:
    """What each message carries. A sandbox that was attached after `opened` may not send it."""

    slot: int
    target: int
    opened: int
    sent: int

    def text(self, way: str) -> bytes:
        return f"{way}-{self.slot}-{self.target}-{self.opened}-{self.sent}-end".encode()


def take_stamps(way: str, data: bytes) -> tuple[list[Stamp], bytes]:
    """The whole stamps in `data`, and what follows the last."""
    found = list(re.finditer(way.encode() + rb"-(\d+)-(\d+)-(\d+)-(\d+)-end", data))
    return ([Stamp(*map(int, each.groups())) for each in found],
            data[found[-1].end():] if found else data)


@dataclass(frozen=True)
class Policy:
    serial: int
    allow: frozenset[int]
    deny: frozenset[int]
    include: tuple[str, ...] = ()
    default: str = "deny"


@dataclass
class Grant:
    serial: int
    allow: frozenset[int]
    ttl: int
    earliest_end: int
    latest_end: int = NEVER  # Until its request is over.


@dataclass(frozen=True)
class Sandbox:
    id: str
    born: int
    policy: Policy | str
    ceilings: tuple[str, ...]
    grants: dict[str, Grant] = field(default_factory=dict)


@dataclass(frozen=True)
class State:
    """A slot is an interface with its addresses, which one sandbox after another holds."""

    slots: dict[int, Sandbox]
    named: dict[str, Policy]

    def _stack(self, slot: int) -> tuple[list[Policy], list[Policy]]:
        sandbox = self.slots[slot]
        own = self.named[sandbox.policy] if isinstance(sandbox.policy, str) else sandbox.policy
        return ([own, *(self.named[name] for name in own.include)],
                [self.named[name] for name in (HOST_CEILING, *sandbox.ceilings)])

    def names(self, slot: int, target: int) -> bool:
        return bool(self.grants(slot, target)) or any(
            target in each.allow | each.deny for group in self._stack(slot) for each in group)

    def allows(self, slot: int, target: int, granted: bool) -> bool:
        parts, ceilings = self._stack(slot)
        if TARGETS[target].speech == "dns" and TARGETS[target].port:
            # Such a ceiling allows the name on other ports, which is enough for it to resolve.
            ceilings = [each for each in ceilings if each.default != "allow"]
        return (not any(target in each.deny for each in parts + ceilings)
                and all(each.default == "allow" or target in each.allow for each in ceilings)
                and (granted or any(target in each.allow for each in parts)))

    def grants(self, slot: int, target: int) -> list[Grant]:
        return [grant for grant in self.slots[slot].grants.values() if target in grant.allow]


@dataclass
class Epoch:
    state: State
    start: int
    end: int = NEVER


class Model:
    def __init__(self) -> None:
        self.lock = threading.Lock()
        self.epochs = [Epoch(State({}, {}), 0)]
        self.up_since = NEVER
        self.arrivals: list[tuple[Stamp, int, str]] = []
        self.faults: list[str] = []
        self.counts: Counter[tuple[str, str]] = Counter()

    @property
    def state(self) -> State:
        return self.epochs[-1].state

    def propose(self, state: State) -> None:
        with self.lock:
            self.epochs.append(Epoch(state, now()))

    def withdraw(self) -> None:
        """The last proposal was refused, so it must never have been in force."""
        with self.lock:
            self.epochs.pop()

    def settle(self, state: State) -> None:
        """From now on, this alone is in force."""
        with self.lock:
            if state is not self.state:
                self.epochs.append(Epoch(state, now()))
            for epoch in self.epochs[-4:-1]:
                epoch.end = min(epoch.end, now())

    def _between(self, start: int, end: int) -> Iterator[Epoch]:
        for epoch in reversed(self.epochs):
            if epoch.end < start:
                return
            if epoch.start <= end:
                yield epoch

    def _may_pass(self, stamp: Stamp, arrived: int) -> bool:
        for epoch in self._between(stamp.sent, arrived):
            state, since = epoch.state, max(epoch.start, stamp.sent)
            if stamp.slot in state.slots and state.slots[stamp.slot].born <= stamp.opened:
                grants = state.grants(stamp.slot, stamp.target)
                if state.allows(stamp.slot, stamp.target,
                                any(since <= grant.latest_end + TICK for grant in grants)):
                    return True
        return False

    def must_pass(self, slot: int, target: int, since: int) -> bool:
        """Whether one sandbox has surely been allowed this, from `since` until now."""
        with self.lock:
            until, up, holders = now(), self.up_since <= since, set()
            if not up and TARGETS[target].name:
                return False
            for epoch in self._between(since, until):
                state, end = epoch.state, min(epoch.end, until)
                if slot not in state.slots or not state.allows(slot, target, any(
                        end + TICK < grant.earliest_end for grant in state.grants(slot, target))):
                    return False
                if not up and TARGETS[target].speech == "raw" and any(
                        state.names(slot, each) for each in EVERY_PORT):
                    return False
                holders.add(state.slots[slot].born)
            return len(holders) == 1

    def arrived(self, stamp: Stamp, where: str) -> None:
        with self.lock:
            self.arrivals.append((stamp, now(), where))

    def judge(self) -> None:
        """Judges what has arrived so far. No request may be under way."""
        with self.lock:
            arrivals, self.arrivals = self.arrivals, []
        for stamp, arrived, where in arrivals:
            self.counts[TARGETS[stamp.target].kind, "judged"] += 1
            if not self._may_pass(stamp, arrived):
                self.fault(f"leak: read by {where} at {arrived}, sent at {stamp.sent} on a flow "
                           f"from {stamp.opened}", stamp.slot, stamp.target, stamp.sent)

    def fault(self, what: str, slot: int, target: int, since: int) -> None:
        with self.lock:
            epochs = list(self._between(since, now()))[-4:]
        self.faults.append(f"{what}\n  slot {slot}, target {target}: {TARGETS[target]}" + "".join(
            f"\n  {epoch.start} to {epoch.end}: {epoch.state.slots.get(slot)}"
            for epoch in reversed(epochs)))
