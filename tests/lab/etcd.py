"""Real etcd members in `net`, and the hosts and publishers of a fleet that uses them."""

import base64
import http.client
import itertools
import json
import os
import re
import shutil
import signal
import subprocess
from contextlib import closing, suppress

from .network import GATEWAY
from .node import children, program
from .wait import TIMEOUT, wait_for

PORTS = itertools.cycle(range(23790, 23990, 2))
PREFIXES = itertools.count()


def coded(text):
    return base64.b64encode(text.encode()).decode()


class Member:
    def __init__(self, lab, flags, context):
        self.lab, self.flags, self.context, self.port = lab, flags, context, next(PORTS)
        self.url = f"{'https' if context else 'http'}://{GATEWAY.v4}:{self.port}"
        self.peer, self.folder = f"http://{GATEWAY.v4}:{self.port + 1}", lab.new_folder("etcd")
        self.name, self.process, self.token = f"m{self.port}", None, None

    def start(self, cluster):
        peers = ",".join(f"{each.name}={each.peer}" for each in cluster)
        with open(self.folder / "output", "a") as output:
            self.process = self.lab.net.start(
                [program("etcd"), "--name", self.name, "--data-dir", self.folder / "data",
                 "--listen-client-urls", self.url, "--advertise-client-urls", self.url,
                 "--listen-peer-urls", self.peer, "--initial-advertise-peer-urls", self.peer,
                 "--initial-cluster", peers, "--heartbeat-interval", 40, "--election-timeout", 400,
                 "--pre-vote", "--unsafe-no-fsync", *self.flags], stdout=output, stderr=output)

    def call(self, method, **request):
        """The gateway's answer, or None if there is none or it is a failure."""
        with suppress(OSError, http.client.HTTPException), self.lab.net.socket() as raw:
            raw.connect((GATEWAY.v4, self.port))
            with closing(http.client.HTTPConnection(GATEWAY.v4)) as connection:
                connection.sock = (self.context.wrap_socket(raw, server_hostname=GATEWAY.v4)
                                   if self.context else raw)
                connection.request("POST", f"/v3/{method}", json.dumps(request),
                                   {"Authorization": self.token} if self.token else {})
                response = connection.getresponse()
                return json.load(response) if response.status == 200 else None
        return None

    @property
    def alive(self):
        return self.process.poll() is None

    @property
    def leads(self):
        status = self.call("maintenance/status")
        return bool(status) and status.get("leader") == status["header"]["member_id"]

    def signal(self, number):
        for pid in children(self.process.pid) if self.alive else []:
            os.kill(pid, number)

    def kill(self):
        self.signal(signal.SIGKILL)
        self.process.send_signal(signal.SIGCONT)  # nsenter stops when its child does.
        self.process.wait(TIMEOUT)


class Cluster:
    """With a `context`, for the test's own connections, it speaks TLS."""

    def __init__(self, lab, size=1, flags=(), context=None):
        self.members = [Member(lab, flags, context) for _ in range(size)]
        self.urls = [member.url for member in self.members]
        for member in self.members:
            member.start(self.members)
        self.leader()

    def leader(self):
        return wait_for(lambda: next((each for each in self.members if each.alive and each.leads),
                                     None), "etcd's leader")

    def call(self, method, **request):
        return wait_for(lambda: self.leader().call(method, **request), f"etcd's {method}")

    def dump(self, prefix):
        """The keys that start with a prefix, which ends in a slash, and their values."""
        answer = self.call("kv/range", key=coded(prefix), range_end=coded(prefix[:-1] + "0"))
        return {base64.b64decode(pair["key"]).decode(): base64.b64decode(pair["value"]).decode()
                for pair in answer.get("kvs", [])}

    def put(self, key, value):
        return self.call("kv/put", key=coded(key), value=coded(value))

    def clear(self, prefix):
        self.call("kv/deleterange", key=coded(prefix), range_end=coded(prefix[:-1] + "0"))

    def compact(self):
        self.call("kv/compaction", revision=self.put("/other", "x")["header"]["revision"],
                  physical=True)

    def close(self):
        for member in self.members:
            member.kill()
            print(f"--- etcd\n{(member.folder / 'output').read_text(errors='replace')[-1000:]}")
            shutil.rmtree(member.folder)


class Fleet:
    """A prefix of its own in a cluster, and a folder of files to publish there."""

    def __init__(self, lab, binary, cluster, **settings):
        self.lab, self.binary, self.cluster = lab, binary, cluster
        self.prefix, self.folder = f"/fleet{next(PREFIXES)}/", lab.new_folder("policies")
        self.settings = {"etcd": cluster.urls, "prefix": self.prefix, "lease": "3s"} | settings

    def config(self, name="host", **settings):
        return {"fleet": self.settings | {"name": name} | settings, "workers": 1}

    def write(self, **files):
        """A dict is a policy, a string a list, and None deletes the file."""
        for name, content in files.items():
            for path in self.folder.glob(f"{name}.*"):
                path.unlink()
            if isinstance(content, dict):
                (self.folder / f"{name}.yaml").write_text(json.dumps(content))
            elif content is not None:
                (self.folder / f"{name}.list").write_text(content)

    def start(self, action, *words, env=None, **settings):
        config = self.lab.new_folder("publisher") / "weir.yaml"
        config.write_text(json.dumps(self.config(**settings), default=str))
        return self.lab.net.start([self.binary, "fleet", action, "--config", config, *words],
                                  env=env, text=True, stdout=subprocess.PIPE,
                                  stderr=subprocess.PIPE)

    def run(self, *words, status=0, **options):
        process = self.start(*words, **options)
        stdout, stderr = process.communicate(timeout=3 * TIMEOUT)
        assert process.returncode == status and "Sanitizer" not in stderr, stdout + stderr
        return subprocess.CompletedProcess(words, status, stdout, stderr)

    def publish(self, *flags, status=0, **files):
        self.write(**files)
        return self.run("publish", self.folder, *flags, status=status)

    def status(self):
        return json.loads(self.run("status", "--json").stdout)

    def stored(self, folder="policy/"):
        return self.cluster.dump(self.prefix + folder)


def standing(daemon):
    return daemon.call("GET", "/v1/status")["fleet"]


def wait_until(daemon, **fields):
    """Waits for the daemon's standing in its fleet to have these fields, and returns it."""
    return wait_for(lambda: fields.items() <= (now := standing(daemon)).items() and now,
                    f"a standing with {fields}")


def metric(daemon, name):
    return int(re.search(rf"^weir_fleet_{name} (\d+)$", daemon.request("GET", "/metrics").text,
                         flags=re.M)[1])
