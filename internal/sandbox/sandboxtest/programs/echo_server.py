"""Listens on ADDRESS and PORT, leaves a child there, and exits.

Each connection begins with a line: a number of bytes to echo before closing, or "reset".
"""

import os
import socket
import struct
import sys
import threading


def serve(connection: socket.socket) -> None:
    with connection, connection.makefile("rb") as incoming:
        order = incoming.readline().strip()
        if order == b"reset":
            connection.setsockopt(
                socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0)
            )
            return
        left = int(order or 0)
        while left and (data := incoming.read1(min(left, 1 << 16))):
            connection.sendall(data)
            left -= len(data)


# Where memory is limited by an rlimit, every stack counts in full.
threading.stack_size(256 << 10)
address, port = sys.argv[1], int(sys.argv[2])
listener = socket.create_server(
    (address, port),
    family=socket.AF_INET6 if ":" in address else socket.AF_INET,
    backlog=256,
)
if os.fork() == 0:
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    while True:
        threading.Thread(target=serve, args=(listener.accept()[0],)).start()
