"""The servers. They tell the model of each stamp that they read, and answer it with their own."""

import asyncio
import random
import socket
import ssl
import struct
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

from lab.network import DEAD, GATEWAY, SPARE, Lab
from lab.origins import bound
from lab.tls import records, server_hello

from .model import Model, Stamp, now, take_stamps
from .targets import TARGETS

ZONE = {target.name: target.addresses for target in TARGETS if target.addresses}
IDLE_SECONDS = 30  # A flow that was cut may never be closed.


class Origins:
    def __init__(self, lab: Lab, model: Model, tls: ssl.SSLContext) -> None:
        self.lab, self.model, self.tls = lab, model, tls
        self.servers: list[asyncio.Server] = []
        self.tasks: set[object] = set()  # The loop itself holds them only weakly.

    async def start(self) -> None:
        """SPARE, which no rule opens and no name leads to, listens for everything too."""
        places = {(address, target.port): target.speech for target in reversed(TARGETS)
                  for address in (*target.addresses, *SPARE) if target.addresses}
        for (address, port), speech in places.items():
            if speech == "udp":
                self._watch(address, port, self._on_datagram)
            else:
                self.servers.append(await asyncio.start_server(
                    partial(self._on_stream, speech, address),
                    sock=bound(self.lab.net, address, port, socket.SOCK_STREAM),
                    ssl=self.tls if speech == "https" else None))
        self._watch(GATEWAY.v4, 53, self._on_query)

    def _watch(self, address: str, port: int, handle: Any) -> None:
        server = bound(self.lab.net, address, port, socket.SOCK_DGRAM)
        server.setblocking(False)

        def read() -> None:
            with suppress(OSError):
                handle(server, *server.recvfrom(2048))

        asyncio.get_running_loop().add_reader(server, read)

    def _note(self, stamp: Stamp, address: str) -> None:
        self.model.arrived(stamp, address)
        if address not in (TARGETS[stamp.target].addresses or GATEWAY):
            self.model.fault(f"leak: steered to {address}", stamp.slot, stamp.target, stamp.sent)

    def _on_datagram(self, server: socket.socket, data: bytes, client: Any) -> None:
        for stamp in take_stamps("out", data)[0]:
            self._note(stamp, server.getsockname()[0])
            server.sendto(replace(stamp, sent=now()).text("back"), client)

    def _on_query(self, server: socket.socket, query: bytes, client: Any) -> None:
        labels, at = [], 12
        while query[at]:
            labels.append(query[at + 1:at + 1 + query[at]].decode().lower())
            at += 1 + query[at]
        name, kind = ".".join(labels), query[at + 2]
        stamps = take_stamps("out", name.encode())[0]
        for stamp in stamps:
            self._note(stamp, GATEWAY.v4)
        if not stamps and name not in ZONE:
            self.model.faults.append(f"leak: the resolver was asked for {name}")
        family = socket.AF_INET if kind == 1 else socket.AF_INET6
        data = socket.inet_pton(family, ZONE.get(name, DEAD)[kind != 1])
        ttl = 0 if stamps else 2  # Or the cache would take an hour to reach its bound.
        server.sendto(query[:2] + struct.pack(">5H", 0x8180, 1, 1, 0, 0) + query[12:at + 5]
                      + struct.pack(">HHHIH", 0xc00c, kind, 1, ttl, len(data)) + data, client)

    async def _on_stream(self, speech: str, address: str, reader: asyncio.StreamReader,
                         writer: asyncio.StreamWriter) -> None:
        rest, greeting = b"", server_hello()
        self.tasks.add(asyncio.current_task())
        with suppress(OSError, asyncio.CancelledError):
            while data := await asyncio.wait_for(reader.read(65536), IDLE_SECONDS):
                stamps, rest = take_stamps("out", rest + data)
                for stamp in stamps:
                    self._note(stamp, address)
                for stamp in stamps:
                    await asyncio.sleep(random.random() / 50)  # An update may come between.
                    reply = replace(stamp, sent=now()).text("back")
                    if speech == "hello":
                        reply, greeting = greeting + records(reply, 23), b""
                    elif speech != "raw":
                        reply = b"HTTP/1.1 200 OK\r\nContent-Length: %d\r\n\r\n%s" % (
                            len(reply), reply)
                    if not writer.is_closing():
                        writer.write(reply)
        writer.transport.abort()
        self.tasks.remove(asyncio.current_task())
