"""Reads all that a host and port send, directly or through the proxy, and prints its size."""

import os
import socket
import sys

way, host, port = sys.argv[1:]
if way == "proxy":
    proxy_host, proxy_port = (
        os.environ["HTTPS_PROXY"].removeprefix("http://").split(":")
    )
    connection = socket.create_connection((proxy_host, int(proxy_port)))
    connection.sendall(f"CONNECT {host}:{port} HTTP/1.1\r\n\r\n".encode())
    head = b""
    while not head.endswith(b"\r\n\r\n"):
        head += connection.recv(1) or sys.exit("the proxy hung up")
else:
    connection = socket.create_connection((host, int(port)))

buffer, total = bytearray(1 << 20), 0
while size := connection.recv_into(buffer):
    total += size
print(total)
