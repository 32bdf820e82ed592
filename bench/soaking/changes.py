"""Random changes. Each is a request, and the state that the host has if it succeeds."""

import itertools
import random
from dataclasses import dataclass, replace

from .model import HOST_CEILING, Grant, Policy, Sandbox, State, now
from .targets import EVERY_PORT, TARGETS, rules
from .traffic import Guests

CEILINGS, SHARED = (HOST_CEILING, "tier"), ("team", "base")


@dataclass
class Change:
    method: str
    path: str
    body: object
    after: State
    may_refuse: int = 0  # A status that is no fault.
    grant: Grant | None = None


def marker(serial: int) -> str:
    """A rule that matches no traffic, and tells each policy from every other."""
    return f"serial-{serial}.invalid:9"


def document(policy: Policy | str) -> object:
    if isinstance(policy, str):
        return policy
    return {"default": policy.default, "include": policy.include, "allow": rules(policy.allow),
            "deny": [marker(policy.serial), *rules(policy.deny)]}


class Changes:
    def __init__(self, dice: random.Random, guests: Guests) -> None:
        self.dice, self.guests, self.serials = dice, guests, itertools.count(1)
        self.left_out: frozenset[int] = frozenset()

    def _some(self, share: float) -> frozenset[int]:
        return frozenset(index for index in range(len(TARGETS))
                         if self.dice.random() < share) - self.left_out

    def _own_policy(self) -> Policy | str:
        if self.dice.random() < 0.2:
            return "team"
        return Policy(next(self.serials), self._some(0.55), self._some(0.08),
                      ("base",) * (self.dice.random() < 0.4))

    def named(self, state: State, name: str) -> Change:
        policy = Policy(next(self.serials), self._some(0.5), self._some(0.05))
        if name in CEILINGS:
            policy = (replace(policy, allow=self._some(0.9)) if self.dice.random() < 0.3
                      else replace(policy, allow=frozenset(), default="allow"))
        return Change("PUT", f"/v1/policies/{name}", document(policy),
                      replace(state, named=state.named | {name: policy}))

    def _put(self, state: State, slot: int, sandbox: Sandbox, query: str = "") -> Change:
        body = self.guests.slots[slot].attachment(
            policy=document(sandbox.policy), ceilings=sandbox.ceilings)
        return Change("PUT", f"/v1/sandboxes/{sandbox.id}{query}", body,
                      with_slot(state, slot, sandbox))

    def _ceilings(self) -> tuple[str, ...]:
        return ("tier",) * (self.dice.random() < 0.4)

    def attach(self, state: State, slot: int) -> Change:
        """An id, too, is used again as soon as it is free."""
        holder = state.slots.get(slot)
        name = f"slot{slot}-" + ("b" if holder and holder.id.endswith("a") else "a")
        return self._put(state, slot, Sandbox(name, now(), self._own_policy(), self._ceilings()),
                         "?replace=true" * bool(holder))

    def _update(self, state: State, slot: int) -> Change:
        return self._put(state, slot, replace(state.slots[slot], policy=self._own_policy(),
                                              ceilings=self._ceilings()))

    def _set(self, state: State, slot: int) -> Change:
        sandbox = replace(state.slots[slot], policy=self._own_policy())
        body = document(sandbox.policy)
        return Change("PUT", f"/v1/sandboxes/{sandbox.id}/policy",
                      f'"{body}"' if isinstance(body, str) else body,
                      with_slot(state, slot, sandbox))

    def _detach(self, state: State, slot: int) -> Change:
        return Change("DELETE", f"/v1/sandboxes/{state.slots[slot].id}", None,
                      with_slot(state, slot, None))

    def _grant(self, state: State, slot: int) -> Change:
        sandbox, name = state.slots[slot], self.dice.choice("xyz")
        ms = self.dice.choice((50, 200, 500, 2000, 20000))
        opened = frozenset(self.dice.sample(range(len(TARGETS)), 3))
        grant = Grant(next(self.serials), opened, ms * 1000, now() + ms * 1000)
        body = {"allow": rules(opened), "ttl": f"{ms}ms", "reason": str(grant.serial)}
        after = with_slot(state, slot, replace(sandbox, grants=sandbox.grants | {name: grant}))
        return Change("PUT", f"/v1/sandboxes/{sandbox.id}/grants/{name}", body, after, 409, grant)

    def _revoke(self, state: State, slot: int) -> Change:
        sandbox = state.slots[slot]
        name = self.dice.choice(sorted(sandbox.grants) or ["x"])
        left = {key: grant for key, grant in sandbox.grants.items() if key != name}
        return Change("DELETE", f"/v1/sandboxes/{sandbox.id}/grants/{name}", None,
                      with_slot(state, slot, replace(sandbox, grants=left)), 404)

    def _rename(self, state: State, slot: int) -> Change:
        return self.named(state, self.dice.choice(CEILINGS + SHARED))

    def any(self, state: State) -> Change:
        """In long spells, no new policy has a rule that takes forwarded TCP from the kernel."""
        if self.dice.random() < 0.01:
            self.left_out ^= EVERY_PORT
        slot = self.dice.randrange(len(self.guests.slots))
        if slot not in state.slots:
            return self.attach(state, slot)
        weights = {self.attach: 1, self._detach: 1, self._update: 2, self._set: 4, self._grant: 7,
                   self._revoke: 3, self._rename: 3}
        return self.dice.choices(list(weights), list(weights.values()))[0](state, slot)


def with_slot(state: State, slot: int, sandbox: Sandbox | None) -> State:
    others = {key: each for key, each in state.slots.items() if key != slot}
    return replace(state, slots=others | ({slot: sandbox} if sandbox else {}))
