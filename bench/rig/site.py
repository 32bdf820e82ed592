"""A sandbox, its host and their origins. Each contender has a site to itself."""

import os
import shutil
import socket
import subprocess
from pathlib import Path
from typing import Any

import dns.message
import dns.query
from lab.guests import Guest, Router
from lab.network import GATEWAY, MANY, OTHER, WEB, Lab
from lab.node import program
from lab.tls import Certificates
from lab.wait import wait_for

from . import ROOT

# LIGHT is the name in the recorded hellos, and leads to the origin without ciphers. REAL is nginx.
LIGHT, REAL = "api.example.com", "www.example.org"
ORIGINS = {LIGHT: WEB.v4, REAL: OTHER.v4}
NAMES = ORIGINS | {f"service{number}.example.com": MANY[number] for number in range(48)}
RESOLVER = GATEWAY.v4

NGINX_TEMP = ("client_body_temp_path .; proxy_temp_path .; fastcgi_temp_path .; "
              "uwsgi_temp_path .; scgi_temp_path .;")
NGINX_ORIGIN = """
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 1024; }}
http {{
    {temp} access_log off; keepalive_requests 100000000; open_file_cache max=4;
    server {{
        listen {address}:80; listen {address}:443 ssl; root .;
        ssl_protocols TLSv1.3; ssl_certificate {tls.cert}; ssl_certificate_key {tls.key};
        ssl_session_tickets off; ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
    }}
}}
"""


def built(name: str) -> Path:
    """A program beside the weir that is measured."""
    path = Path(os.environ.get("WEIR_BIN", ROOT / "build/weir")).with_name(name)
    if not path.exists():
        raise SystemExit(f"{path} is missing: build it with `ninja -C {path.parent} {name}`")
    return path


def listens(node: Any, address: str, port: int) -> bool:
    with node.socket(socket.AF_INET) as probe:
        return bool(probe.connect_ex((address, port)) == 0)


class Site:
    def __init__(self, hello: str = "curl") -> None:
        generator = built("bench_load")
        self.lab = lab = Lab()
        self.router, self.guest, self.tls = Router(lab), Guest(lab), Certificates(lab)
        self.router.masquerade()
        lab.net.configure("nft delete table inet lab")
        for node in lab.host, self.guest.node:
            node.configure("echo 1024 65535 >/proc/sys/net/ipv4/ip_local_port_range\n"
                           "echo 1 >/proc/sys/net/ipv4/tcp_tw_reuse")
        lab.hosts.write_text("127.0.0.1 localhost\n")
        self.generator = shutil.copy(generator, lab.folder)
        self.hello = shutil.copy(ROOT / f"tests/data/hellos/{hello}.bin", lab.folder)
        self.denied_hello = lab.folder / "denied.bin"
        self.denied_hello.write_bytes(Path(self.hello).read_bytes().replace(b"api.", b"bad."))
        self.queries = lab.write("queries", "".join(f"{name} A\n" for name in NAMES))
        self._start_origins()

    def _start_origins(self) -> None:
        net, folder = self.lab.net, self.lab.new_folder("origin")
        self.origin = net.start([self.generator, "origin", ORIGINS[LIGHT], 443],
                                stdin=subprocess.PIPE, stdout=subprocess.DEVNULL)
        (folder / "small").write_bytes(bytes(4096))
        (folder / "large").write_bytes(bytes(4 << 20))
        (folder / "nginx.conf").write_text(
            NGINX_ORIGIN.format(temp=NGINX_TEMP, address=ORIGINS[REAL], tls=self.tls))
        net.start([program("nginx"), "-e", "stderr", "-p", folder, "-c", "nginx.conf"])
        net.start([program("dnsmasq"), "--keep-in-foreground", "--conf-file=/dev/null",
                   "--pid-file=", "--no-resolv", "--no-hosts", "--local=/#/", "--local-ttl=3600",
                   "--log-facility=/dev/null", "--bind-interfaces", f"--listen-address={RESOLVER}",
                   *(f"--host-record={name},{address}" for name, address in NAMES.items())])
        for place in (ORIGINS[LIGHT], 443), (ORIGINS[REAL], 80), (RESOLVER, 53):
            wait_for(lambda: listens(net, *place), f"the origin at {place}")
        self.lab.write("guest-resolv.conf", f"nameserver {RESOLVER}\n")
        self.guest.node.cover("/etc/resolv.conf", self.lab.folder / "guest-resolv.conf")

    def resolve(self) -> None:
        """Asks for the origins' names from inside the sandbox, as its clients would."""
        for name, address in ORIGINS.items():
            with self.guest.node.socket(socket.AF_INET, socket.SOCK_DGRAM) as channel:
                channel.setblocking(False)
                answer = dns.query.udp(dns.message.make_query(name, "A"), RESOLVER, 10,
                                       sock=channel)
            assert address in str(answer.answer[0]), answer

    def load(self, mode: str, connections: int, seconds: float,
             denied: bool = False) -> list[object]:
        """The generator's command."""
        hello = self.denied_hello if denied else self.hello
        return [self.generator, mode, ORIGINS[LIGHT], 443, hello, connections, seconds]

    def close(self) -> None:
        self.lab.close()
