#!/usr/bin/python3
"""Takes a picture of each of the console's views: light, dark and in a narrow window.

Four sandboxes make real traffic in the tests' sealed namespaces, which Chromium runs in too.

usage: [WEIR_BIN=build/weir] bench/screenshots.py FOLDER [SECONDS]    (of traffic; 20 unless given)
"""

import random
import sys
import time
from contextlib import ExitStack, closing
from pathlib import Path

import rig  # noqa: F401 (it puts the lab on the path)
from lab.browser import ESCAPE, Browser
from lab.console import Console, ask_for
from lab.daemon import Daemon
from lab.guests import Guest, Router
from lab.network import Lab
from lab.servers import start_servers
from lab.weir import install

TEAMS = {"coder-1": "platform", "coder-2": "platform", "analyst": "data", "reviewer": "security"}
POLICY = {"allow": ["api.example.com", "git.example.com", "*.cdn.example.com", "docs.example.org",
                    {"host": "db.corp.test", "private": True, "reason": "staging data"}],
          "deny": ["upload.example.org"]}
URLS = {"https://api.example.com": 30, "https://git.example.com": 14, "https://docs.example.org": 8,
        "http://eu.cdn.example.com": 6, "https://db.corp.test": 3, "https://pkg.example.org": 14,
        "https://telemetry.example.net": 8, "https://upload.example.org": 3,
        "http://198.51.100.20:8080": 2}
VIEWS = {"overview": ".tile", "traffic": ".sheet .event", "sandboxes": "tbody tr",
         "sandbox?id=coder-1": ".grant", "requests": ".approve"}
LOOKS = {"light": ("light", 1200, 760), "dark": ("dark", 1200, 760), "narrow": ("light", 390, 760)}


def make_traffic(guests: list[Guest], seconds: float) -> None:
    dice, end = random.Random(1), time.monotonic() + seconds
    while time.monotonic() < end:
        urls = dice.choices(list(URLS), list(URLS.values()), k=dice.choice([1, 2, 3, 12]))
        dice.choices(guests, [5, 3, 2, 1])[0].run(["curl", "-s", *urls])
        time.sleep(dice.expovariate(2))


def populate(daemon: Daemon, guests: list[Guest], seconds: float) -> None:
    daemon.call("PUT", "/v1/policies/coding", POLICY)
    daemon.call("PUT", "/v1/policies/company", {"default": "allow", "deny": ["*.example.net:25"]})
    for guest in guests:
        daemon.attach(guest, policy="coding" if "coder" in guest.name else POLICY,
                      ceilings=["company"], labels={"team": TEAMS[guest.name]})
    make_traffic(guests, seconds)
    daemon.grant(guests[0], "files.example.org", ttl="25m", name="fixtures", reason="test data")
    ask_for(guests[1], "wiki.example.org", ttl="5m", reason="read the style guide")
    ask_for(guests[3], "paste.example.net", ttl="1h", reason="share the report")
    for request in daemon.call("GET", "/v1/requests")["requests"]:
        answer = "approve" if request["sandbox"] == guests[1].name else "reject"
        daemon.call("POST", f"/v1/requests/{request['id']}/{answer}", {})
    for _ in range(3):
        ask_for(guests[0], "pkg.example.org", ttl="10m", reason="install the test dependencies")
    ask_for(guests[2], "data.example.net", "bücher.example.org", ttl="30m",
            reason="download the catalogue for the quarterly report")


def shoot(browser: Browser, folder: Path, name: str) -> None:
    for look, (scheme, width, height) in LOOKS.items():
        browser.prefer(scheme)
        browser.resize(width, height)
        time.sleep(1.2)  # Buttons that have moved are faint for a moment.
        (folder / f"{name}-{look}.png").write_bytes(browser.screenshot())
    browser.resize(*LOOKS["light"][1:])


def tour(browser: Browser, folder: Path) -> None:
    for view, ready in VIEWS.items():
        browser.go(view)
        browser.wait_for(ready)
        shoot(browser, folder, view.split("?")[0])
    browser.go("traffic?verdict=deny,would_deny&search=pkg")
    browser.click(".sheet .event")
    browser.wait_for("dialog .actions")
    shoot(browser, folder, "why")
    browser.type(ESCAPE)


def main(folder: Path, seconds: float) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    with ExitStack() as stack:
        lab = stack.enter_context(closing(Lab()))
        start_servers(lab)
        Router(lab)
        daemon = Daemon(lab, install(lab)).start()
        console = Console(lab, daemon.binary, daemon)
        browser = stack.enter_context(closing(Browser(lab)))
        browser.open(console.url)
        browser.wait_for(".tile")
        shoot(browser, folder, "empty")
        populate(daemon, [Guest(lab, name) for name in TEAMS], seconds)
        tour(browser, folder)
        daemon.stop()
        browser.go("sandboxes")
        browser.wait_for(".notice", "Not live")
        shoot(browser, folder, "down")
        daemon.start()
        browser.run("sessionStorage.clear(); location.reload()")
        browser.wait_for(".signin")
        shoot(browser, folder, "signin")
        print(*browser.faults(), sep="\n", end="")


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    main(Path(sys.argv[1]), float(sys.argv[2]) if sys.argv[2:] else 20)
