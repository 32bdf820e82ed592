"""`weir console` on the lab's host, and plain HTTP to it."""

import json
import os
import signal
import subprocess
from contextlib import closing
from urllib.parse import urlsplit

from .daemon import Connection
from .node import children
from .wait import TIMEOUT


class Web(Connection):
    """HTTP to an (address, port) from one of the lab's nodes."""

    def __init__(self, node, address):
        super().__init__("")
        self.node, self.address, (self.host, self.port) = node, address, address

    def connect(self):
        self.sock = self.node.socket()
        self.sock.connect(self.address)


def bearer(token):
    return {"Authorization": f"Bearer {token}"}


class Console:
    """It shows `daemon`; or, without one, the lab's user's run called `name`."""

    def __init__(self, lab, binary, daemon=None, name=None):
        self.lab = lab
        self.process = lab.host.start(
            [binary, "console", "--json", *([name] if name else [])], root=bool(daemon),
            env={"WEIR_SOCKET": daemon.socket} if daemon else {},
            stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
        line = self.process.stdout.readline()
        assert line, self.process.stderr.read()
        self.url = json.loads(line)["url"]
        parts = urlsplit(self.url)
        self.address, self.ticket = (parts.hostname, parts.port), parts.fragment.split("=")[1]
        [self.pid] = children(self.process.pid)

    def ask(self, *request):
        with closing(Web(self.lab.host, self.address)) as web:
            return web.ask(*request)

    def sign_in(self):
        """Spends the ticket, and returns the headers that a page would then send."""
        return bearer(self.ask("POST", "/console/session", None, bearer(self.ticket)).json["token"])

    def close(self):
        """Fails unless it ends cleanly, having printed nothing but its link."""
        if self.process.returncode is None:
            os.kill(self.pid, signal.SIGTERM)
            output = self.process.communicate(timeout=TIMEOUT)
            assert (*output, self.process.returncode) == ("", "", 0)


def ask_for(guest, *allow, **fields):
    """The guest asks weir.internal for a grant. Returns the answer's status."""
    return int(guest.run(["curl", "-so", "/dev/null", "-w", "%{http_code}", "--data-binary",
                          json.dumps({"allow": allow} | fields),
                          "http://weir.internal/grants"]).stdout)
