"""A web server on port 8000 that does what each test asks. It leaves a child there, and exits."""

import base64
import hashlib
import json
import os
import threading
from collections.abc import Callable, Iterator
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __getattr__(self, name: str) -> Callable[[], None]:
        if not name.startswith("do_"):
            raise AttributeError(name)
        routes = {
            "/raw": self.raw,
            "/echo": self.echo,
            "/events": self.events,
            "/socket": self.socket,
            "/refuse": self.refuse,
        }
        return routes.get(self.path, self.describe)

    def body(self) -> Iterator[bytes]:
        if "Content-Length" in self.headers:
            yield self.rfile.read(int(self.headers["Content-Length"]))
        elif "Transfer-Encoding" in self.headers:
            while size := int(self.rfile.readline(), 16):
                yield self.rfile.read(size + 2)[:size]
            self.rfile.readline()

    def describe(self) -> None:
        size = sum(map(len, self.body()))
        seen = {"Line": self.requestline, "Header": dict(self.headers), "Size": size}
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n" + json.dumps(seen).encode())

    def raw(self) -> None:
        self.wfile.write(b"".join(self.body()))

    def echo(self) -> None:
        self.wfile.write(b"HTTP/1.1 200 OK\r\n\r\n")
        for piece in self.body():
            self.wfile.write(piece)

    def refuse(self) -> None:
        self.wfile.write(b"HTTP/1.1 413 Too Large\r\nContent-Length: 0\r\n\r\n")
        self.rfile.read()

    def events(self) -> None:
        self.wfile.write(
            b"HTTP/1.1 200 OK\r\nContent-Type: text/event-stream\r\n\r\ndata: first\n\n"
        )
        threading.Event().wait()

    def socket(self) -> None:
        """Echoes frames of under 126 bytes."""
        digest = hashlib.sha1(
            (
                self.headers["Sec-WebSocket-Key"]
                + "258EAFA5-E914-47DA-95CA-C5AB0DC85B11"
            ).encode()
        ).digest()
        self.wfile.write(
            b"HTTP/1.1 101 OK\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSet-Cookie: a=b; Domain=localhost\r\n"
        )
        self.wfile.write(
            b"Sec-WebSocket-Accept: " + base64.b64encode(digest) + b"\r\n\r\n"
        )
        while head := self.rfile.read(6):
            data = self.rfile.read(head[1] & 127)
            self.wfile.write(
                bytes(
                    [
                        head[0],
                        len(data),
                        *(byte ^ head[2 + i % 4] for i, byte in enumerate(data)),
                    ]
                )
            )


server = ThreadingHTTPServer(("127.0.0.1", 8000), Handler)
if os.fork() == 0:
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    server.serve_forever()
