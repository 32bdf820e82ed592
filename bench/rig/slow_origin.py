"""slow_origin.py ADDRESS CERTIFICATE KEY: takes uploads slowly, and answers with their size."""

import http.server
import socketserver
import ssl
import sys
import time

BYTES_A_SECOND, STALL_SECONDS = 300e6, 0.5


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_PUT(self) -> None:
        size, taken = int(self.headers["Content-Length"]), 0
        time.sleep(STALL_SECONDS)
        began = time.monotonic()
        while taken < size and (piece := self.rfile.read(min(size - taken, 1 << 20))):
            taken += len(piece)
            time.sleep(max(0, began + taken / BYTES_A_SECOND - time.monotonic()))
        self.send_response_only(200)
        self.send_header("Content-Length", str(len(str(taken))))
        self.send_header("Connection", "close")
        self.end_headers()
        self.wfile.write(str(taken).encode())


context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
context.load_cert_chain(*sys.argv[2:4])
server = socketserver.TCPServer((sys.argv[1], 443), Handler)
server.socket = context.wrap_socket(server.socket, server_side=True)
server.serve_forever()
