"""Chromium on the lab's host, steered over WebDriver through a socket that the host lends."""

import base64
import json
import os
import subprocess
from contextlib import closing

from .console import Web
from .node import program
from .wait import TIMEOUT, wait_for

DRIVER = ("127.0.0.1", 9515)
FLAGS = ["--headless", "--disable-gpu", "--disable-quic", "--no-first-run", "--disable-sync",
         "--disable-background-networking", "--disable-component-update",
         "--disable-dev-shm-usage", "--enable-precise-memory-info",
         "--blink-settings=primaryHoverType=2,availableHoverTypes=2"]  # as with a mouse
TAB, ENTER, ESCAPE, DOWN, END = "\ue004", "\ue007", "\ue00c", "\ue015", "\ue010"


class Browser:
    def __init__(self, lab):
        self.lab, self.session = lab, ""
        folder = lab.new_folder("browser")
        self.driver = lab.host.start(
            [program("chromedriver"), f"--port={DRIVER[1]}"], stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL, env={"HOME": folder, "TMPDIR": folder})

        def listening():
            with lab.host.socket() as probe:
                return probe.connect_ex(DRIVER) == 0

        wait_for(listening, "chromedriver")
        options = {
            "binary": os.environ.get("WEIR_CHROMIUM") or program("google-chrome", "chromium"),
            "args": [*FLAGS, f"--ignore-certificate-errors-spki-list={lab.tls.fingerprint}",
                     "--host-resolver-rules=MAP *.example.com 127.0.0.1"]}
        wanted = {"goog:chromeOptions": options, "goog:loggingPrefs": {"browser": "ALL"}}
        made = self.call("POST", "/session", {"capabilities": {"alwaysMatch": wanted}})
        self.session = f"/session/{made['sessionId']}"
        self.resize(1280, 800)

    def call(self, method, path, body=None):
        with closing(Web(self.lab.host, DRIVER)) as web:
            web.connect()
            web.sock.settimeout(3 * TIMEOUT)
            answer = web.ask(method, self.session + path, body)
        assert answer.status == 200, answer.text[:500]
        return answer.json["value"]

    def devtools(self, command, **parameters):
        return self.call("POST", "/goog/cdp/execute", {"cmd": command, "params": parameters})

    def resize(self, width, height):
        self.devtools("Emulation.setDeviceMetricsOverride", width=width, height=height,
                      deviceScaleFactor=1, mobile=False)

    def prefer(self, scheme):
        self.devtools("Emulation.setEmulatedMedia",
                      features=[{"name": "prefers-color-scheme", "value": scheme}])

    def open(self, url):
        self.call("POST", "/url", {"url": url})

    def run(self, script, *arguments):
        """Runs the body of a function in the page; a promise is waited for."""
        return self.call("POST", "/execute/sync", {"script": script, "args": arguments})

    def go(self, view):
        self.run("location.hash = arguments[0]", f"#/{view}")

    def texts(self, selector):
        return self.run("return [...document.querySelectorAll(arguments[0])]"
                        ".map((each) => each.textContent)", selector)

    def wait_for(self, selector, text=""):
        """Returns the whole text of the first such element that has this text in it."""
        return wait_for(lambda: [each for each in self.texts(selector) if text in each],
                        f"{text!r} in {selector}")[0]

    def _act(self, source, actions):
        self.call("POST", "/actions", {"actions": [
            {"type": source, "id": source, "actions": actions}]})

    def point(self, x, y):
        self._act("pointer", [{"type": "pointerMove", "x": x, "y": y, "duration": 0}])

    def point_at(self, selector):
        self.wait_for(selector)
        self.point(*self.run("""const box = document.querySelector(arguments[0])
            .getBoundingClientRect(); return [box.x + box.width / 2 | 0, box.y + box.height / 2 | 0]
            """, selector))

    def press(self):
        self._act("pointer", [{"type": "pointerDown", "button": 0}])

    def release(self):
        self._act("pointer", [{"type": "pointerUp", "button": 0}])

    def click(self, selector):
        """A real click, once the element is enabled."""
        self.point_at(f"{selector}:not(.unsettled, :disabled)")
        self.press()
        self.release()

    def type(self, keys):
        self._act("key", [{"type": kind, "value": key}
                          for key in keys for kind in ("keyDown", "keyUp")])

    def screenshot(self):
        return base64.b64decode(self.call("GET", "/screenshot"))

    def faults(self):
        """What the page has logged since the last call, but for answers of 4xx and 5xx."""
        return [json.dumps(entry) for entry in self.call("POST", "/se/log", {"type": "browser"})
                if entry["source"] != "network"]

    def close(self):
        self.call("DELETE", "")
        self.session = ""
        self.call("GET", "/shutdown")
        self.driver.wait(TIMEOUT)
