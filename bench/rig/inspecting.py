"""Contenders that end TLS, add a token and encrypt again, and the origins behind them."""

import subprocess
from pathlib import Path

from lab.node import PYTHON, program
from lab.wait import wait_for

from .contenders import POLICY, TLS_PORT, WORKERS, Nginx, Weir
from .site import NAMES, NGINX_TEMP, Site, listens

FAST, SLOW = "service0.example.com", "service1.example.com"
TOKEN = "a-token-for-the-benchmark-0123456789abcd"
KEPT = "keepalive_requests 100000000;"

# Each answer of 200 shows that the token was added.
ORIGIN = f"""
daemon off; master_process off; pid nginx.pid; error_log stderr;
events {{ worker_connections 1024; }}
http {{
    {NGINX_TEMP} access_log off; {KEPT} open_file_cache max=4;
    server {{
        listen {NAMES[FAST]}:443 ssl; root .;
        ssl_protocols TLSv1.3; ssl_certificate CERT; ssl_certificate_key KEY;
        ssl_conf_command Ciphersuites TLS_AES_128_GCM_SHA256;
        if ($http_authorization != "Bearer {TOKEN}") {{ return 401; }}
    }}
}}
"""

PROXY = f"""
daemon off; pid nginx.pid; error_log stderr crit;
worker_processes {WORKERS};
events {{ worker_connections 1024; }}
http {{
    {NGINX_TEMP} access_log off; {KEPT}
    upstream origin {{ server {NAMES[FAST]}:443; keepalive 128; {KEPT} }}
    server {{
        listen {TLS_PORT} ssl http2 reuseport; server_name {FAST};
        ssl_protocols TLSv1.3; ssl_certificate CERT; ssl_certificate_key KEY;
        location / {{ return 403; }}
        location /v1/ {{
            limit_except GET PUT {{ deny all; }}
            proxy_pass https://origin; proxy_http_version 1.1;
            proxy_buffer_size 16k; proxy_buffers 8 16k;
            proxy_set_header Host $host; proxy_set_header Connection "";
            proxy_set_header Authorization "Bearer {TOKEN}";
            proxy_ssl_protocols TLSv1.3; proxy_ssl_server_name on; proxy_ssl_name {FAST};
            proxy_ssl_verify on; proxy_ssl_trusted_certificate ROOTS;
        }}
    }}
}}
"""


def with_certificates(config: str, site: Site) -> str:
    for word, path in ("CERT", site.tls.cert), ("KEY", site.tls.key), ("ROOTS", site.tls.ca):
        config = config.replace(f" {word};", f" {path};")
    return config


def start_origins(site: Site) -> None:
    net, folder = site.lab.net, site.lab.new_folder("origin")
    (folder / "v1").mkdir()
    (folder / "v1/small").write_bytes(bytes(4096))
    (folder / "nginx.conf").write_text(with_certificates(ORIGIN, site))
    net.start([program("nginx"), "-e", "stderr", "-p", folder, "-c", "nginx.conf"])
    net.start([PYTHON, "-c", Path(__file__).with_name("slow_origin.py").read_text(), NAMES[SLOW],
               site.tls.cert, site.tls.key], stdout=subprocess.DEVNULL)
    for name in FAST, SLOW:
        wait_for(lambda: listens(net, NAMES[name], 443), name)


class InspectingNginx(Nginx):
    def start(self) -> None:
        self.config = with_certificates(PROXY, self.site)
        super().start()


class InspectingWeir(Weir):
    def start(self) -> None:
        self.daemon.config = {
            "inspection": {"roots": self.site.tls.ca},
            "secrets": [{"name": "token", "file": self.lab.write("token", TOKEN),
                         "hosts": [FAST, SLOW]}]}
        super().start()
        rules = [{"host": name, "methods": ["GET", "PUT"], "paths": ["/v1/**"],
                  "inject": {"Authorization": "Bearer ${secret:token}"}} for name in (FAST, SLOW)]
        others = [rule for rule in POLICY["allow"] if rule not in (FAST, SLOW)]
        self.daemon.set(self.site.guest, **POLICY | {"allow": [*others, *rules]})
        self.ca = self.lab.write("weir.crt", self.daemon.command("ca", check=True).stdout)
