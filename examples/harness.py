#!/usr/bin/env python3
"""An agent harness: it opens a package host for one step, and shows the model what weir denied.

    harness.py SANDBOX PACKAGE_HOST EXEC...

SANDBOX is attached to weir already, and EXEC is what runs a command in it, such as
`docker exec agent`. The model here is a plain function; a real one takes its place.
"""

import subprocess
import sys
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass

import weir


@dataclass(frozen=True)
class Step:
    """What the model wants to run. Only an install gets the package host."""

    command: str
    is_install: bool = False


Model = Callable[[list[str]], Step | None]  # From the results so far, the next step or the end.


@dataclass
class Harness:
    sandbox: weir.Sandbox
    package_host: str
    exec_prefix: Sequence[str]

    def shell(self, command: str) -> tuple[int, str]:
        done = subprocess.run([*self.exec_prefix, "sh", "-c", command], stdin=subprocess.DEVNULL,
                              stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True,
                              errors="replace", timeout=600, check=False)
        return done.returncode, done.stdout

    def perform(self, step: Step) -> str:
        """Runs one step, and returns what the model reads."""
        # The grant ends with the block, and its flows are cut; if this process dies, it lapses.
        with ExitStack() as this_step:
            if step.is_install:
                this_step.enter_context(self.sandbox.grant(self.package_host, reason="install"))
            status, output = self.shell(step.command)
        if status != 0:
            # To the tool a denial looks like an outage. This page says what it was, and what to do.
            output += self.shell("curl -sS --noproxy '*' http://weir.internal/denials")[1]
        return f"$ {step.command}\n{output}exit status {status}\n"

    def run(self, model: Model, max_steps: int = 20) -> list[str]:
        results: list[str] = []
        while len(results) < max_steps and (step := model(results)):
            results.append(self.perform(step))
        return results


def scripted_model(package_host: str) -> Model:
    """It installs, then tries the host again; when that is denied, it does as weir advises."""
    download = f"curl -fsS https://{package_host}/"

    def model(results: list[str]) -> Step | None:
        if len(results) < 2:
            return Step(download, is_install=not results)
        for line in results[-1].splitlines():
            advice, _, command = line.strip().partition(": ")
            if advice in ("To open it at once", "To ask for approval"):
                return Step(command.replace("WHY", "one more package"))
        return None

    return model


def main(sandbox_id: str, package_host: str, *exec_prefix: str) -> None:
    harness = Harness(weir.Client().sandbox(sandbox_id), package_host, exec_prefix)
    print(*harness.run(scripted_model(package_host)), sep="\n")


if __name__ == "__main__":
    if len(sys.argv) < 4:
        sys.exit(__doc__)
    main(*sys.argv[1:])
