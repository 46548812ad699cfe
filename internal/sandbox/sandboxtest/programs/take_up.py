"""Spends 0.2 s of CPU and 48 MiB of disk, and prints the id of a child that stays.

The child has three threads and 48 MiB. A preview would reach its ports 8001 and 8002.
"""

import os
import socket
import threading
import time

SIZE = 48 << 20

while time.process_time() < 0.2:
    pass
with open("big", "wb") as big:
    big.write(b"x" * SIZE)

ready, tell_ready = os.pipe()
if child := os.fork():
    os.close(tell_ready)
    os.read(ready, 1)
    print(child)
else:
    held = b"x" * SIZE
    addresses = [("0.0.0.0", 8002), ("127.0.0.1", 8001), ("127.0.0.9", 8003)]
    listeners = [socket.create_server(address) for address in addresses]
    connection = socket.create_connection(("127.0.0.1", 8001))
    for _ in range(2):
        threading.Thread(target=time.sleep, args=(600,)).start()
    for stream in range(3):
        os.dup2(os.open(os.devnull, os.O_RDWR), stream)
    os.close(tell_ready)
    time.sleep(600)
