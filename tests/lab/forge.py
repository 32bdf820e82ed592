"""A code host in `net`: the lab's site with smart HTTP for git, which notes who is logged in."""

import json

from .node import HERE, program
from .servers import Server

# An address of its own, since scripted origins take the ports of the others.
NAME, ADDRESS = "forge.example.net", "203.0.113.130"


class Forge(Server):
    def __init__(self, lab):
        super().__init__(lab, "forge")
        script, self.site = self.folder / "forge.js", self.folder / "site"
        script.write_text((HERE / "forge.js").read_text())
        lab.net.run(["cp", "-r", lab.nginx.site, self.site])
        self.start([program("node"), script, ADDRESS, lab.tls.cert, lab.tls.key, self.site],
                   ADDRESS, 443)

    def requests(self):
        return [json.loads(line) for line in self.log().splitlines()]

    def branches(self):
        return self.lab.net.run(["git", "-C", self.site / "repo.git", "for-each-ref",
                                 "--format=%(refname:short)"]).stdout.split()
